"""What a rule is given to judge a model.

A look is a time at which the model is judged. The daemon has one or two at each evaluation, and a
backtest thousands at once.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.config.model import Model
from monitor.counting.count_rows import CountRows
from monitor.counting.counts import Facet
from monitor.counting.parsing.values import group_key
from monitor.signals.cube import Cube, whole_of
from monitor.signals.references import references_of
from monitor.signals.report import (
    WHOLE,
    Key,
    Keys,
)
from monitor.signals.rhythm import TrafficClock, Volumes
from monitor.signals.sources import TOTALS, Source
from monitor.signals.state import ModelState
from monitor.signals.windows import FINE, LONGEST, QUARTER
from monitor.stats import tuning
from monitor.stats.arrays import Floats, Times

Value = TypeVar("Value")


class CountsReader(Protocol):
    """One model's counts: from the store for the daemon, and from memory for a backtest."""

    kept: dict[Hashable, tuple[object, Any]]
    """For `Situation.kept`."""

    def cube(self, source: Source, start: float, end: float, minutes_since: float) -> Cube:
        """The buckets that start in the period: hours, and from `minutes_since` minutes."""

    def summed(self, facet: Facet, start: float, end: float) -> CountRows:
        """The period as one bucket."""

    def for_history(self) -> "CountsReader":
        """A reader for long periods that are not worth keeping."""


class Schedule(NamedTuple):
    every: float
    exported: tuple[float, ...]
    """The lengths of the windows that metrics show."""

    @property
    def step(self) -> float:
        """Counts are kept by the minute, so looking more often would see nothing more."""
        return math.ceil(self.every / MINUTE) * MINUTE


@dataclass(frozen=True)
class Situation:
    """A model at a run of looks, under one baseline."""

    model: Model
    schedule: Schedule
    counts: CountsReader
    state: ModelState
    looks: Floats
    """In order."""
    past: float = 0
    """How far back to read, if that is further than the windows need: for learning."""
    in_hours: bool = False
    """No minutes are read, since only long windows are asked for that end on the hour or now."""
    _cubes: dict[tuple[Source, float], tuple[float, Cube]] = field(default_factory=dict, init=False)

    @cached_property
    def now(self) -> float:
        return float(self.looks[-1])

    def kept(self, slot: Hashable, inputs: object, make: Callable[[], Value]) -> Value:
        """What `make` gave at an earlier evaluation, while all its `inputs` are equal."""
        known = self.counts.kept.get(slot)
        if known is None or known[0] != inputs:
            known = self.counts.kept[slot] = inputs, make()
        value: Value = known[1]
        return value

    def cube(self, source: Source, reach: float, lag: float = 0) -> Cube:
        """At least the counts for windows of up to `reach` that end `lag` before the looks."""
        if source is TOTALS:
            return self.totals
        reach, (held, cube) = max(reach, self.past), self._cubes.get((source, lag), (0, None))
        if not cube or held < reach:
            cube = self._read(source, reach, lag)
            self._cubes[source, lag] = reach, cube
        return cube

    @cached_property
    def totals(self) -> Cube:
        """Each group's decisions. Groups that the settings name are there even while absent."""
        cube = self._read(TOTALS, max(self._usual_reach, self.past), self.model.groups_due)
        return cube.select(_with_declared(self.model, cube.keys))

    @cached_property
    def references(self) -> dict[str, str]:
        """The reference group of each attribute that has one."""
        recent = self.totals.between(self.looks[0] - self._usual_reach, self.now)
        return references_of(self.model, recent, self.state.progress.pins)

    @cached_property
    def decisions(self) -> Cube:
        """The whole model's totals."""
        totals, hour = self.totals, self.now // HOUR * HOUR
        over, present = totals.between(0, hour), totals.between(hour, self.now)
        known = totals.edition, over.times[:1].tolist(), hour
        sums = self.kept(whole_of, known, lambda: whole_of(over, self.model).sums)
        sums = np.concatenate([sums, whole_of(present, self.model).sums], -1)
        return Cube(totals.times, (WHOLE,), sums)

    @cached_property
    def decided(self) -> Times:
        """The buckets that hold a decision."""
        times: Times = self.decisions.times[self.decisions.sums[0, 0] > 0]
        return times

    @property
    def last_decision(self) -> float | None:
        """The start of the last bucket that holds one."""
        return float(self.decided[-1]) if len(self.decided) else None

    @property
    def waiting(self) -> bool:
        """Whether all of its decisions are from before the daemon first saw it."""
        started = self.state.progress.watching_since
        return started is not None and (self.last_decision or 0) < min(started, self.now - HOUR)

    @cached_property
    def volumes(self) -> Volumes | None:
        """How many decisions to expect when. None until there is a baseline."""
        if not self.state.baseline:
            return None
        rhythm, times = self.state.baseline.traffic.rhythm, self.totals.times
        start, end = min([self.looks[0] - LONGEST, *times[:1]]), self.now + 2 * HOUR
        hours = [time // HOUR for time in (start, end, *times[-1:])]
        clock = self.kept(
            TrafficClock,
            (self.state.baseline, self.totals.edition, hours),
            lambda: TrafficClock.of(self.model, rhythm, times, start, end),
        )
        return Volumes(self.decisions, clock)

    @property
    def _usual_reach(self) -> float:
        """As far back as any rule needs the totals."""
        level = max(self.model.history, tuning.VOLUME_WEEKS * WEEK)
        return max(LONGEST + level, QUARTER) + DAY

    @cached_property
    def _needs_minutes(self) -> bool:
        return not self.in_hours and (self.schedule.step < HOUR or bool((self.looks % HOUR).any()))

    def _read(self, source: Source, reach: float, lag: float) -> Cube:
        first, minutes_since = float(self.looks[0]) - lag, math.inf
        if lag % HOUR or self._needs_minutes:
            minutes_since = (first - FINE - HOUR) // HOUR * HOUR
        return self.counts.cube(source, (first - reach) // HOUR * HOUR, self.now, minutes_since)


@lru_cache(maxsize=4096)
def _with_declared(model: Model, keys: Keys) -> Keys:
    seen = {(key.attribute, group_key(key.group)) for key in keys}
    declared = (
        Key(attribute.field, group)
        for attribute in model.attributes
        for group in attribute.declared
        if (attribute.field, group_key(group)) not in seen
    )
    return tuple(sorted({*keys, *declared})) if keys else keys
