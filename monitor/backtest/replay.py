"""Takes a model through counts that are held in memory, as the daemon would have."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.config.model import Model
from monitor.counting.counts import SCHEMA, CountRows, Counts, Facet, over_time
from monitor.errors import InputError
from monitor.signals.census import Census
from monitor.signals.cube import TOTALS, Cube, Source, whole_of
from monitor.signals.curves import Curve, curves_of
from monitor.signals.releases import VersionGap, has_versions
from monitor.signals.report import Alert, Key, Release
from monitor.signals.rules import Schedule, Situation
from monitor.signals.silence import NoData
from monitor.signals.state import ModelState, Progress
from monitor.signals.table import Topic, signal_named
from monitor.signals.watcher import Watcher, looks_between, origin_of
from monitor.stats.arrays import Floats

MAX_LOOKS = 6_000_000


class CountsInMemory:
    """All of a file's counts. Signals never ask for more than the past."""

    def __init__(self, model: Model, counts: Mapping[Facet, Counts]) -> None:
        self._counts = defaultdict(SCHEMA.empty_table, counts)
        self._census = Census(model, lambda facet: [self._counts[facet]])
        self._rows: dict[Facet, CountRows] = {}
        self._hours: dict[Source, Cube] = {}
        self.kept: dict[Hashable, tuple[object, Any]] = {}

    def cube(self, source: Source, start: float, end: float, minutes_since: float) -> Cube:
        rows = self._rows_of(source.facet)
        if source not in self._hours:
            self._hours[source] = source.cube(rows, np.inf)
        minutes_since = max(minutes_since, start)
        hours = self._hours[source].between(start, min(minutes_since, end))
        if minutes_since >= end:
            return hours
        first, last = rows.time.searchsorted(np.ceil([minutes_since, end]).astype(np.int64))
        return Cube.sum_of([hours, source.cube(rows.take(slice(first, last)))])

    def summed(self, facet: Facet, start: float, end: float) -> CountRows:
        counts = self._counts[facet]
        time = counts["time"].to_numpy()
        return self._census.named(facet, over_time([counts.filter((time >= start) & (time < end))]))

    def for_history(self) -> "CountsInMemory":
        return self

    def _rows_of(self, facet: Facet) -> CountRows:
        if facet not in self._rows:
            rows = self._census.named(facet, CountRows.of(self._counts[facet]))
            self._rows[facet] = rows.take(np.argsort(rows.time, kind="stable"))
        return self._rows[facet]


@dataclass(frozen=True)
class Replayed:
    alerts: list[Alert]
    """In the order that they began."""
    runs: list[Situation]
    """Each run of looks, with the baseline that was in force."""

    @property
    def outages(self) -> list[tuple[float, float]]:
        """When decisions were due and none came. One that goes on has no end."""
        silent = (one for one in self.alerts if signal_named(one.signal).topic is Topic.OUTAGE)
        return [(alert.onset, alert.end or np.inf) for alert in silent]

    def curves(self, window: float, times: Floats) -> list[Curve]:
        """Each group's DI in its band, at the first look from each of these times on."""
        looks = np.concatenate([run.looks for run in self.runs])
        times = looks[np.minimum(looks.searchsorted(times), len(looks) - 1)]
        parts: dict[Key, list[Curve]] = {}
        for run in self.runs:
            if len(chosen := np.intersect1d(run.looks, times)):
                for curve in curves_of(replace(run, looks=chosen), window):
                    parts.setdefault(curve.key, []).append(curve)
        return [_joined(run) for _, run in sorted(parts.items())]

    @property
    @np.errstate(all="ignore")
    def releases(self) -> list[Release]:
        """The last verdict on each pair of versions that ran side by side."""
        latest: dict[tuple[str, ...], Release] = {}
        for run in self.runs if has_versions(self.runs[0].model) else ():
            for release in VersionGap(run.model).check(run, run.state.alerts, run.looks).releases():
                latest[release[:4]] = release
        return list(latest.values())


def _joined(parts: list[Curve]) -> Curve:
    times, values, lower, upper, expected = np.hstack([np.array(part[2:-1]) for part in parts])
    return parts[-1]._replace(
        times=times, values=values, lower=lower, upper=upper, expected=expected
    )


def bucket_for(every: float, models: Iterable[Model]) -> int:
    """The coarsest counts from which these looks see what the daemon's would."""
    lags = [lag for model in models for lag in (model.groups_due, model.outcomes_due)]
    return MINUTE if any(length % HOUR for length in (every, *lags)) else HOUR


def replay(
    model: Model,
    counts: Mapping[Facet, Counts],
    every: float,
    start: float,
    end: float,
    only: str | None = None,
) -> Replayed:
    """Judges a model from its first decision to `end`, with every signal or `only` one."""
    schedule, reader = Schedule(every, (HOUR, DAY, WEEK)), CountsInMemory(model, counts)
    totals = reader.cube(TOTALS, start - DAY, end + HOUR, np.inf)
    origin = origin_of(model, whole_of(totals, model))
    start = max(start, origin or end)
    if (end - start) / schedule.step > MAX_LOOKS:
        raise InputError(
            f"--every: that makes over {MAX_LOOKS:,} evaluations; choose a longer time"
        )
    looks = looks_between(schedule, start, end // schedule.step * schedule.step + schedule.step)
    state, runs = ModelState(Progress(origin=origin)), []
    for evaluation in Watcher(model, schedule, reader, only).advance(state, looks):
        state = evaluation.state
        runs.append(replace(evaluation.situation, state=state))
    # The last look comes after the last decision, where a file that just ends looks silent.
    alerts = [
        alert
        for alert in state.alerts
        if alert.signal != NoData.signal or alert.start <= end + MINUTE
    ]
    return Replayed(alerts, runs)
