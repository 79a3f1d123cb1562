"""A made-up fall in one group's favourable rate, and how soon it would have paged."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from monitor.backtest.replay import Replayed, replay
from monitor.config.durations import DAY, HOUR, WEEK, parse_moment
from monitor.config.model import Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, Counts, Facet
from monitor.errors import InputError
from monitor.signals.curves import Curve
from monitor.signals.report import Alert
from monitor.signals.table import DRIFT
from monitor.stats.arrays import defined

HORIZON = 4 * WEEK
"""A fall that has not paged after this long is not caught."""
_DATES = 7
_LEAST_PART = 0.25
"""The part of a page's change in DI that the fall must make up, to be credited with it."""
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


class Target(NamedTuple):
    attribute: str
    group: str

    def curve_among(self, curves: Sequence[Curve], against: str | None) -> Curve | None:
        """The reference has no DI, so it gets another group's upside down: that of `against`."""
        by_group = {c.key.group: c for c in curves if c.key.attribute == self.attribute}
        if self.group in by_group or not by_group:
            return by_group.get(self.group)
        other = by_group.get(against or "") or next(iter(by_group.values()))
        if other.reference != self.group:
            return None
        with np.errstate(divide="ignore"):
            values, lower, upper = 1 / other.values, 1 / other.upper, 1 / other.lower
        return other._replace(reference=other.key.group, values=values, lower=lower, upper=upper)


@dataclass(frozen=True)
class Trial:
    start: float
    end: float
    page: Alert | None
    """The first page for the group that the log does not raise without the fall."""
    pages_anyway: bool
    """Whether the log as it is pages for the group between `start` and `end`."""
    replayed: Replayed

    @property
    def hours(self) -> float | None:
        return (self.page.start - self.start) / HOUR if self.page else None


@dataclass(frozen=True)
class Injected:
    target: Target
    fall: float
    trials: list[Trial]

    @property
    def median_hours(self) -> float | None:
        """None if half of the trials or more were not caught."""
        return defined(median(_hours_or_never(trial) for trial in self.trials))

    @property
    def typical(self) -> Trial:
        return sorted(self.trials, key=_hours_or_never)[(len(self.trials) - 1) // 2]


def _hours_or_never(trial: Trial) -> float:
    return np.inf if trial.hours is None else trial.hours


def find_targets(
    injections: Sequence[Injection], totals: Mapping[Model, Counts]
) -> dict[Model, list[tuple[Injection, Target]]]:
    """Each injection goes into every model that has an outcome and its group."""
    targets: dict[Model, list[tuple[Injection, Target]]] = {model: [] for model in totals}
    for injection in injections:
        found = {m: _find_target(m, totals[m], injection.group) for m in totals if m.outcome}
        if not found:
            raise InputError("--inject lowers a favourable rate, and no model has an `outcome`")
        if not any(found.values()):
            raise InputError(f"--inject: no attribute has the group '{injection.group}'")
        for model, target in found.items():
            if target:
                targets[model].append((injection, target))
    return targets


def _find_target(model: Model, totals: Counts, named: str) -> Target | None:
    """The group of this name, as the decisions spell it."""
    found = []
    for attribute in (grouping.name for grouping in model.groupings):
        group = Breakdown.of(totals, attribute).spelling(named.removeprefix(f"{attribute}="))
        if group and group not in NO_GROUP:
            found.append(Target(attribute, group))
    if len(found) > 1:
        raise InputError(
            f"--inject: several attributes have '{named}'; write {found[0].attribute}={named}"
        )
    return found[0] if found else None


def inject(
    model: Model,
    totals: Counts,
    every: float,
    span: tuple[float, float],
    outages: Sequence[tuple[float, float]],
    target: Target,
    injection: Injection,
) -> Injected:
    """Replays `di_drift` with and without the fall, from the time given or from several."""
    first, last = span

    def replay_drift(counts: Counts, end: float) -> Replayed:
        past = counts.filter(counts["time"].to_numpy() <= end)
        return replay(model, {Facet.TOTAL: past}, every, first, end, only=DRIFT.name)

    starts = _starts(model, span, injection.time)
    real = _pages(replay_drift(totals, min(starts[-1] + HORIZON, last)), target)
    # A fall shows nothing where the log pages anyway, or has no decisions to take away.
    busy = [*((page.start, page.end or np.inf) for page in real), *_long(outages)]
    calm = [one for one in starts if not any(start - WEEK <= one < end for start, end in busy)]
    trials = []
    for start in calm or starts:
        end = min(start + HORIZON, last)
        replayed = replay_drift(_fallen(totals, target, injection.fall, start), end)
        anyway = [page for page in real if start < page.start <= end + every]
        raised = [page for page in _pages(replayed, target) if start < page.start]
        added = added_pages(raised, anyway, start)
        page = next((page for page in added if _owes_to(page, injection.fall)), None)
        trials.append(Trial(start, end, page, bool(anyway), replayed))
    return Injected(target, injection.fall, trials)


def _long(outages: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    return [(start, end) for start, end in outages if end - start > DAY]


def added_pages(raised: Sequence[Alert], anyway: Sequence[Alert], start: float) -> list[Alert]:
    """Those of the pages `raised` with a fall from `start` that do not come `anyway`.

    Even a slight fall moves a real page by some hours. So each real page accounts for the nearest
    one that takes between half and twice as long.
    """
    added = list(raised)
    for real in anyway:
        delay = real.start - start
        distances = [abs(np.log2((page.start - start) / delay)) for page in added]
        if distances and min(distances) <= 1:
            del added[int(np.argmin(distances))]
    return added


def _owes_to(page: Alert, fall: float) -> bool:
    """A slight fall can tip a real change that nearly paged over the edge. That is no catch."""
    value, expected = page.evidence.value, page.evidence.expected
    if value is None or not expected:
        return True
    return fall >= _LEAST_PART * (1 - min(value, expected) / max(value, expected))


def _starts(model: Model, span: tuple[float, float], time: str | None) -> list[float]:
    """Without a time, they are spread from the end of the baseline to four weeks before the end."""
    first, last = span
    if time:
        start = parse_moment(time, model.timezone) // HOUR * HOUR
        if not first < start <= last:
            raise InputError(f"--inject: {time} is not within the decisions' period")
        return [start]
    earliest = first + min(model.history, (last - first) / 2)
    latest = max(last - HORIZON, (earliest + last) / 2)
    return sorted(set((np.linspace(earliest, latest, _DATES) // HOUR * HOUR).tolist()))


def _pages(replayed: Replayed, target: Target) -> list[Alert]:
    return [
        alert
        for alert in replayed.alerts
        if alert.severity == "page" and (alert.attribute, alert.group) == target
    ]


def _fallen(totals: Counts, target: Target, fall: float, start: float) -> Counts:
    """Each of the group's favourable decisions from `start` on is lost with the chance `fall`."""
    totals = totals.sort_by("time")
    of_target = pc.and_(
        pc.equal(totals["attribute"], target.attribute), pc.equal(totals["group"], target.group)
    )
    chance = fall * (of_target.to_numpy() & (totals["time"].to_numpy() >= start))
    favorable = totals["favorable"].to_numpy()
    whole = np.maximum(favorable, 0).astype(np.int64)
    lost = np.random.default_rng(int(start)).binomial(whole, chance) + (favorable - whole) * chance
    return totals.set_column(
        totals.column_names.index("favorable"), "favorable", [favorable - lost]
    )
