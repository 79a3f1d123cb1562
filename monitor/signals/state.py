"""What is known of a model beyond its counts, and what a signal is given to judge it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Span
from monitor.config.model import Model
from monitor.counting.counts import Counts, Facet
from monitor.counting.parsing.values import key_of
from monitor.signals.calendar import TrafficClock
from monitor.signals.report import (
    Evidence,
    Incident,
    Key,
    Keys,
    Metric,
    Release,
    Series,
    Verdict,
)
from monitor.signals.timeline import TOTALS, Source, Timeline
from monitor.signals.windows import FINE
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats
from monitor.stats.bands import Noise

LONGEST = HOUR * tuning.LADDER_HOURS[-1]


class Acceptance(NamedTuple):
    """A period that a person took as the model's normal."""

    start: float
    end: float | None
    time: float
    reason: str


@dataclass(frozen=True, eq=False)
class Learned:
    """What history says of one statistic. Arrays have an entry for each key."""

    time: float
    keys: Keys
    effects: Floats
    """What each slot of the week adds to the value: a kind of day's, then a part of the day's."""
    noise: Noise
    recent: Floats
    recent_end: Floats
    """The sums of the latest healthy weeks and their end, for when there are none nearer."""
    accepted: Floats
    accepted_start: Floats
    accepted_end: Floats
    frozen: Bools
    """The sums of the accepted period, and whether that is over."""
    meanings: tuple[str, ...]
    """The settings under which each key's accepted sums hold."""


class Traffic(NamedTuple):
    """When a model's decisions come."""

    rhythm: Floats
    """The usual number in each slot of the week."""
    spacing: float = 1
    """The usual hours from one hour with decisions to the next: 24 for a nightly batch."""
    silence: float = math.inf
    """How many expected decisions must fail to come for an outage."""
    longest_pause: float = math.inf
    """For traffic that comes less often than weekly, the seconds of silence that are one too."""


class Deciles(NamedTuple):
    """The scores of the accepted period, for PSI."""

    edges: Floats
    keys: Keys
    counts: Floats
    """Shaped (key, decile)."""


@dataclass(frozen=True, eq=False)
class Baseline:
    version: int
    time: float
    """It was learned from the decisions before this."""
    settings_hash: str
    references: dict[str, str]
    traffic: Traffic
    fences: dict[str, tuple[float, float]]
    """By facet, the range outside which a number is absurd."""
    deciles: Deciles | None
    statistics: dict[str, Learned]


@dataclass(frozen=True)
class Progress:
    """How far a model has been watched."""

    origin: float | None = None
    """When its accepted period began, unless a person has accepted another."""
    judged_until: float | None = None
    counts_revision: int = 0
    """The store's revision then."""
    pins: dict[str, str] = field(default_factory=dict)
    """By an attribute's stored name, the reference where the settings name none."""
    pinned_at: float = 0
    last_version: int = 0
    watching_since: float | None = None
    """The daemon's first evaluation. What ended before it is history, and notifies nobody."""
    settings_since: float = 0
    """When its settings last changed."""
    last_decision: float | None = None
    delays: tuple[tuple[float, float], ...] = ()
    """For each of the last days, the longest silence that late decisions then filled."""
    judged: tuple[Span, ...] = ()

    @property
    def delay(self) -> float:
        """How late decisions usually come."""
        return float(np.median([delay for _, delay in self.delays])) if self.delays else 0


@dataclass(frozen=True)
class ModelState:
    progress: Progress = field(default_factory=Progress)
    baseline: Baseline | None = None
    incidents: tuple[Incident, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()
    plans: tuple[Span, ...] = ()
    deletions: tuple[tuple[float, float, float], ...] = ()
    """The start and end of each period that was deleted, and when that was."""


class CountsReader(Protocol):
    def timeline(self, source: Source, start: float, end: float, minutes_since: float) -> Timeline:
        """The buckets that start in the period: hours, and from `minutes_since` minutes."""

    def summed(self, facet: Facet, start: float, end: float) -> Counts:
        """The period as one bucket."""

    def for_history(self) -> "CountsReader":
        """A reader for long periods that are not worth keeping."""


class Schedule(NamedTuple):
    every: float
    exported: tuple[float, ...]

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
    references: dict[str, str]
    looks: Floats
    """The times at which it is judged, in order."""
    past: float = 0
    """How far back to read, if that is further than the windows need: for learning."""

    @property
    def now(self) -> float:
        return float(self.looks[-1])

    def timeline(self, source: Source, reach: float, lag: float = 0) -> Timeline:
        """What the windows need that end `lag` before the looks, up to the last look."""
        if source == TOTALS:
            return self.totals
        return self._read(source, max(reach, self.past), lag)

    @cached_property
    def totals(self) -> Timeline:
        """With the groups that the settings name, even while they are absent."""
        reach = LONGEST + max(self.model.history, tuning.VOLUME_WEEKS * WEEK) + DAY
        line = self._read(TOTALS, max(reach, self.past), self.model.groups_due)
        keys = _with_declared(self.model, line.keys)
        return Timeline(line.times, keys, line.of(keys))

    def _read(self, source: Source, reach: float, lag: float) -> Timeline:
        first = float(self.looks[0]) - lag
        by_minute = (
            lag % HOUR or (self.looks % HOUR).any() or (self.schedule.step < HOUR and not self.past)
        )
        minutes_since = (first - FINE - HOUR) // HOUR * HOUR if by_minute else math.inf
        return self.counts.timeline(source, (first - reach) // HOUR * HOUR, self.now, minutes_since)

    @cached_property
    def decisions(self) -> Timeline:
        """The whole model's totals."""
        return whole_of(self.totals, self.model)

    @cached_property
    def last_decision(self) -> float | None:
        """The start of its bucket."""
        times = self.decisions.times[self.decisions.sums[0, 0] > 0]
        return float(times[-1]) if len(times) else None

    @property
    def waiting(self) -> bool:
        """Whether all of its decisions are from before the daemon first saw it."""
        started = self.state.progress.watching_since
        return started is not None and (self.last_decision or 0) < min(started, self.now - HOUR)

    @cached_property
    def clock(self) -> TrafficClock | None:
        if not (baseline := self.state.baseline):
            return None
        start = min([self.looks[0] - LONGEST, *self.totals.times[:1]])
        return TrafficClock.of(
            self.model, baseline.traffic.rhythm, self.totals.times, start, self.now + 2 * HOUR
        )


@lru_cache(maxsize=4096)
def _with_declared(model: Model, keys: Keys) -> Keys:
    seen = {(key.attribute, key_of(key.group)) for key in keys}
    declared = (
        Key(attribute.field, group)
        for attribute in model.attributes
        for group in attribute.declared
        if (attribute.field, key_of(group)) not in seen
    )
    return tuple(sorted({*keys, *declared})) if keys else keys


def whole_of(line: Timeline, model: Model) -> Timeline:
    """The sum over all groups. Every decision stands once under each attribute."""
    by_attribute: dict[str, list[int]] = {}
    for place, key in enumerate(line.keys):
        by_attribute.setdefault(key.attribute, []).append(place)
    # An attribute that was added later lacks the past, so each bucket takes the fullest.
    sums = np.zeros((len(line.sums), 1, len(line.times)))
    for name in ("", *(attribute.field for attribute in model.attributes)):
        if places := by_attribute.get(name):
            its_sums = line.sums[:, places].sum(1, keepdims=True)
            sums = (
                np.where(its_sums[0] > sums[0] + 1e-6, its_sums, sums) if sums.any() else its_sums
            )
    return Timeline(line.times, (Key("", ""),), sums)


@dataclass
class Observation:
    """What a signal says at the last look."""

    verdicts: list[Verdict] = field(default_factory=list)
    readings: list[tuple[Metric, Series]] = field(default_factory=list)
    present: dict[str, Evidence] = field(default_factory=dict)
    releases: list[Release] = field(default_factory=list)


class Check(Protocol):
    """A detector's findings at a situation's looks, given the incidents so far."""

    def changes(self, after: float) -> list[Incident]:
        """For each of its series, the first alert to start or end later than `after`."""

    def observe(self) -> Observation: ...


class Detector(Protocol):
    @property
    def signal(self) -> str: ...

    @property
    def heeds(self) -> tuple[str, ...]:
        """The signals whose incidents its checks depend on, its own included."""

    def check(self, situation: Situation, incidents: Sequence[Incident]) -> Check: ...
