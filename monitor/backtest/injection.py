"""A made-up fall in one group's favourable rate, and how soon it would have paged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from monitor.backtest.replay import Schedule, replay
from monitor.config.durations import HOUR, WEEK
from monitor.config.model import Model
from monitor.config.periods import parse_moment
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import Counts, Facet
from monitor.errors import InputError
from monitor.signals.report import Incident
from monitor.signals.series.keys import Key
from monitor.stats.arrays import Floats

HORIZON = 4 * WEEK
_DATES = 7
_FORM = re.compile(r"(?P<group>.+):\s*(?P<fall>\d*\.?\d+)\s*(?P<percent>%?)(@(?P<time>.+))?", re.S)


class Injection(NamedTuple):
    group: str
    """`GROUP`, or `ATTRIBUTE=GROUP`."""
    fall: float
    time: str | None

    @classmethod
    def parse(cls, text: str) -> "Injection":
        found = _FORM.fullmatch(text.strip())
        fall = float(found["fall"]) / (100 if found["percent"] else 1) if found else 0
        if not found or not 0 < fall <= 1:
            raise InputError(f"--inject {text}: write GROUP:FALL[@TIME], as in race=Black:50%")
        return cls(found["group"], fall, found["time"])


@dataclass(frozen=True)
class Trial:
    start: float
    hours: float | None
    """Until a page named the group; None if none did within four weeks, or before the end."""


@dataclass(frozen=True)
class Injected:
    attribute: str
    group: str
    fall: float
    median_hours: float | None
    trials: list[Trial]


def find_group(model: Model, totals: Counts, named: str) -> Key | None:
    found = [
        Key(grouping.name, group)
        for grouping in model.groupings
        if (
            group := Breakdown.of(totals, grouping.name).spelling(
                named.removeprefix(f"{grouping.name}=")
            )
        )
    ]
    if len(found) > 1:
        raise InputError(
            f"--inject: several attributes have '{named}'; write {found[0].attribute}={named}"
        )
    return next(iter(found), None)


def inject(
    model: Model,
    counts: Mapping[Facet, Counts],
    schedule: Schedule,
    times: Floats,
    key: Key,
    injection: Injection,
    real: list[Incident],
) -> Injected:
    """At the time given, or at several on which the group was not already being paged."""
    if injection.time:
        starts = [parse_moment(injection.time, model.timezone) // HOUR * HOUR]
        if not times[0] <= starts[0] < times[-1]:
            raise InputError(f"--inject: {injection.time} is not within the decisions' period")
    else:
        first = times[0] + min(model.history, (times[-1] - times[0]) / 2)
        last = max(times[-1] - HORIZON, (first + times[-1]) / 2)
        starts = np.unique(np.linspace(first, last, _DATES) // HOUR * HOUR).tolist()
        starts = [start for start in starts if not _pages(real, key, start, start)] or starts
    trials = []
    for start in starts:
        fallen = {Facet.TOTAL: _fallen(counts[Facet.TOTAL], key, injection.fall, start)}
        alerts = replay(model, fallen, schedule, times[times <= start + HORIZON], only="di_drift")
        paged = _pages(alerts, key, start, np.inf)
        trials.append(Trial(start, max(paged[0].start - start, 0) / HOUR if paged else None))
    middle = median(np.inf if own.hours is None else own.hours for own in trials)
    return Injected(*key, injection.fall, middle if np.isfinite(middle) else None, trials)


def _pages(alerts: list[Incident], key: Key, start: float, end: float) -> list[Incident]:
    own = [
        alert
        for alert in alerts
        if (alert.signal, alert.attribute, alert.group) == ("di_drift", *key)
    ]
    return [alert for alert in own if alert.start <= end and (alert.end or np.inf) > start]


def _fallen(totals: Counts, key: Key, fall: float, start: float) -> Counts:
    hit = pc.and_(
        pc.equal(totals["attribute"], key.attribute), pc.equal(totals["group"], key.group)
    )
    chance = fall * (hit.to_numpy() & (totals["time"].to_numpy() >= start))
    favorable = totals["favorable"].to_numpy()
    whole = np.maximum(favorable, 0).astype(np.int64)
    lost = np.random.default_rng(int(start)).binomial(whole, chance) + (favorable - whole) * chance
    return totals.set_column(
        totals.column_names.index("favorable"), "favorable", [favorable - lost]
    )
