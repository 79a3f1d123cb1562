"""What a rule is given to judge a model, and what it finds. No rule starts or ends an alert.

A look is a time at which the model is judged. The daemon has one or two at each evaluation, and a
backtest thousands at once.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.config.model import Model
from monitor.counting.breakdown import LARGEST, fixed_reference, wanted_reference
from monitor.counting.counts import NO_GROUP, CountRows, Facet
from monitor.counting.ledger import attribute_meaning
from monitor.counting.values import group_key
from monitor.signals.cube import TOTALS, Cube, Source, whole_of
from monitor.signals.report import (
    WHOLE,
    Alert,
    Chart,
    Evidence,
    Key,
    Keys,
    Metric,
    Reading,
    Release,
    Severity,
    Sight,
    Verdict,
)
from monitor.signals.rhythm import TrafficClock, Volumes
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


def references_of(model: Model, totals: Cube, pins: dict[str, str]) -> dict[str, str]:
    """By attribute: the named group in the data's spelling, else the pinned one or the largest."""
    references = {}
    for grouping in model.groupings:
        found = None if grouping.reference else pins.get(attribute_meaning(grouping))
        if not found:
            sizes = _sizes(totals, totals.total()[0], grouping.name)
            found = fixed_reference(sizes, wanted_reference(grouping))
        if found:
            references[grouping.name] = found
    return references


def pinned(model: Model, totals: Cube, pins: dict[str, str], now: float) -> dict[str, str]:
    """Pins the largest group where none is pinned, or that one has dwindled to a tenth of it."""
    pins = dict(pins)
    age = now - totals.times[0] if len(totals.times) else 0
    recent = totals.total(now - max(min(age / 2, 2 * WEEK), tuning.NEARLY_A_DAY), now)[0]
    for grouping in model.groupings:
        if grouping.reference is None:
            sizes, name = _sizes(totals, recent, grouping.name), attribute_meaning(grouping)
            largest, of_pinned = (
                fixed_reference(sizes, LARGEST) or "",
                sizes.get(pins.get(name, ""), 0),
            )
            if sizes.get(largest, 0) >= max(model.min_sample, 10 * of_pinned):
                pins[name] = largest
    return pins


def _sizes(totals: Cube, sizes: Floats, attribute: str) -> dict[str, float]:
    by_key = zip(totals.keys, sizes.tolist(), strict=True)
    return {key.group: size for key, size in by_key if key.attribute == attribute}


class Breach(NamedTuple):
    """A subject is surely outside what is expected of it."""

    signal: str
    key: Key
    time: float
    evidence: Evidence
    since: float
    """Where the window of its evidence starts."""
    onset: float
    """When the change most likely began."""
    severity: Severity = "page"
    chart: Chart | None = None


class Status(Enum):
    UNWATCHED = auto()
    """It was a gap to another reference, and the present one shows none."""
    ACCEPTED = auto()
    """It is inside the band of a period that a person has accepted."""
    CLEAR = auto()
    """It is surely back, or its evidence was weak and it is halfway back."""
    LINGERS = auto()
    """It is still out after a week, but too weakly or too plainly to wake anybody."""
    UNKNOWN = auto()
    """It has had no decisions for weeks."""
    VOID = auto()
    """The decisions that showed it were deleted, and those that there are now do not."""


class Outlook(NamedTuple):
    """What has become of an alert's subject."""

    alert: str
    time: float
    status: Status


Finding = Breach | Outlook


@dataclass
class Observation:
    """What a rule shows at the last look."""

    verdicts: list[Verdict] = field(default_factory=list)
    readings: list[tuple[Metric, Reading]] = field(default_factory=list)
    present: dict[str, Evidence] = field(default_factory=dict)
    """By id, the figures of each firing alert."""
    charts: dict[str, Chart] = field(default_factory=dict)
    releases: list[Release] = field(default_factory=list)
    sights: list[Sight] = field(default_factory=list)


class Check(Protocol):
    """A rule in one situation, given the alerts so far."""

    def findings(self) -> list[Finding]:
        """The earliest ones. It may give later ones too, which are not kept."""

    def observe(self) -> Observation: ...


class Rule(Protocol):
    @property
    def signals(self) -> tuple[str, ...]: ...

    @property
    def heeds(self) -> tuple[str, ...]:
        """The signals whose alerts its checks depend on, its own included."""

    def watches(self, alert: Alert) -> bool:
        """Whether the alert is about a figure of this rule's."""

    def check(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> Check:
        """It finds things only at `looks`: those of the situation that are still to judge."""


def absence(
    alert: Alert, situation: Situation, decided: Iterable[Times], looks: Floats
) -> Iterator[Outlook]:
    """`decided` has the buckets with decisions, for each side of the alert's comparison."""
    baseline, longest = situation.state.baseline, float(tuning.UNJUDGED_AFTER)
    if baseline and baseline.traffic.longest_pause < math.inf:  # batches that come seldom
        longest = max(longest, baseline.traffic.longest_pause)
    stopped, back = situation.state.progress.downtime
    looks = looks[(looks >= alert.start + longest) & ((looks <= stopped) | (looks >= back + DAY))]
    is_absent = np.zeros(len(looks), bool)
    for times in decided if len(looks) else ():
        is_absent |= times.searchsorted(looks - longest) == times.searchsorted(looks)
    if is_absent.any():
        yield Outlook(alert.id, float(looks[is_absent.argmax()]), Status.UNKNOWN)


def deletions_under(alert: Alert, situation: Situation) -> list[tuple[float, float]]:
    """For each deletion among the alert's evidence, where its period ends and when it was."""
    deletions = situation.state.deletions
    return [(end, at) for start, end, at in deletions if start < alert.start and alert.since < end]


def look_after(alert: Alert, change: float, looks: Floats) -> Floats:
    """The look, if any, at which a change under the alert has it judged again: for a week."""
    later: Floats = looks[(looks >= change) & (looks < change + WEEK) & (alert.start <= change)]
    return later[:1]


def decided_sides(alert: Alert, cube: Cube) -> Iterator[Times]:
    """When the alert's group had decisions, and when any other of its attribute did."""
    known = [key.attribute == alert.attribute and key.group not in NO_GROUP for key in cube.keys]
    own = np.array([key.group == alert.group for key in cube.keys], bool)
    for side in (own, ~own):
        yield cube.times[cube.sums[:, side & np.array(known, bool)].any((0, 1))]
