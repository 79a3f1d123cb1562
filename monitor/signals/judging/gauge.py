"""A gauge is something that has a baseline. Signals define theirs, and `learning` keeps them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from monitor.config.durations import DAY, WEEK
from monitor.config.model import Model
from monitor.counting.buckets import KEEP_HOURS
from monitor.counting.counts import NO_GROUP, Facet
from monitor.signals.judging.baseline import Arrays
from monitor.signals.series.history import History
from monitor.signals.series.keys import Keys, groups_in, remembered
from monitor.signals.series.timeline import Terms, Timeline
from monitor.stats.arrays import Bools, Floats
from monitor.stats.rhythm import Slots

HOURLY_PAST = KEEP_HOURS - 2 * DAY
"""How far back every facet can be had by the hour, with room for a late refit."""


class Study(NamedTuple):
    """A period of history, with a bucket for each hour or day."""

    model: Model
    history: History
    end: float
    now: float
    every: float
    line: Timeline
    slots: Slots
    keys: Keys
    references: Mapping[str, str]
    usable: Bools
    """Shaped (bucket, series): false during incidents."""
    shared: Arrays


class Gauge(ABC):
    name: str
    terms: Terms
    signals: tuple[str, ...]
    """Their incidents are never learned from."""
    reach: float = 4 * WEEK
    """The longest window."""
    relative = False
    """Whether each group is judged against the reference."""
    follows = False
    """Whether the baseline goes on following history, where others are frozen."""

    def lag(self, model: Model) -> float:
        """How old counts must be to be complete."""
        return model.groups_due

    def sources(self, shared: Arrays) -> tuple[Terms, ...]:
        """What it reads."""
        return (self.terms,)

    @staticmethod
    def combine(*lines: Timeline) -> Timeline:
        """Its own timeline, from one for each source. It must be linear in their counts."""
        return lines[0]

    def share(self, model: Model, history: History, start: float, end: float) -> Arrays:
        """What all series have in common, and their terms depend on."""
        return {}

    def timeline(self, history: History, shared: Arrays, start: float, end: float) -> Timeline:
        sources = self.sources(shared)
        return self.combine(*(Timeline.of(history.counts(t.facet, start, end), t) for t in sources))

    def subjects(self, keys: Keys, references: Mapping[str, str]) -> Keys:
        """Of a timeline's keys, those that are judged."""
        return _judged(keys, tuple(references.items()) if self.relative else None)

    def sizes(self, line: Timeline, keys: Keys) -> Floats:
        """The records that each series rests on, shaped (bucket, series)."""
        sizes: Floats = line.of_keys(keys)[0]
        return sizes

    def is_hourly(self, start: float, now: float) -> bool:
        """Whether the store still has counts from `start` by the hour."""
        return self.terms.facet is Facet.TOTAL or start >= now - HOURLY_PAST

    @abstractmethod
    def fit(self, study: Study) -> Arrays:
        """Arrays whose last axis is `study.keys`."""


@remembered
def _judged(keys: Keys, references: tuple[tuple[str, str], ...] | None) -> Keys:
    groups = tuple(key for key in groups_in(keys) if key.group not in NO_GROUP)
    if references is None:
        return groups
    named = dict(references)
    return tuple(key for key in groups if named.get(key.attribute, key.group) != key.group)
