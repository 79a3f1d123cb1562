"""A gauge is something that has a baseline. Signals define theirs, and `learning` keeps them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from monitor.config.durations import DAY, WEEK
from monitor.config.model import Model
from monitor.counting.buckets import KEEP_HOURS
from monitor.counting.counts import NO_GROUP, Facet
from monitor.signals.baseline import Arrays
from monitor.signals.check import Bools
from monitor.signals.history import History
from monitor.signals.timeline import Key, Terms, Timeline
from monitor.stats.arrays import Floats
from monitor.stats.rhythm import Slots

HOURLY_PAST = KEEP_HOURS - 2 * DAY
"""How far back every facet can be had by the hour, with room for a late refit."""


class Study(NamedTuple):
    """A period of history, with a bucket for each hour or day."""

    model: Model
    history: History
    now: float
    every: float
    line: Timeline
    slots: Slots
    keys: list[Key]
    references: Mapping[str, str]
    usable: Bools
    """Shaped (bucket, series): false during incidents."""
    shared: Arrays


class Gauge(ABC):
    name: str
    terms: Terms
    besides: tuple[Facet, ...] = ()
    """Other facets that it reads."""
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

    def terms_for(self, shared: Arrays) -> Terms:
        return self.terms

    def share(self, model: Model, history: History, start: float, end: float) -> Arrays:
        """What all series have in common, and their terms depend on."""
        return {}

    def timeline(self, history: History, shared: Arrays, start: float, end: float) -> Timeline:
        terms = self.terms_for(shared)
        return Timeline.of(history.counts(terms.facet, start, end), terms)

    def recent(self, history: History, shared: Arrays, extent: tuple[float, ...]) -> Timeline:
        return history.recent(self.terms_for(shared), *extent)

    def subjects(self, line: Timeline, references: Mapping[str, str]) -> list[Key]:
        """The series that are judged."""
        groups = [key for key in line.groups if key.group not in NO_GROUP]
        if not self.relative:
            return groups
        return [key for key in groups if references.get(key.attribute, key.group) != key.group]

    def sizes(self, line: Timeline, keys: list[Key]) -> Floats:
        """The records that each series rests on, shaped (bucket, series)."""
        sizes: Floats = line.of_keys(keys)[0]
        return sizes

    def is_hourly(self, start: float, now: float) -> bool:
        """Whether the store still has counts from `start` by the hour."""
        return self.terms.facet is Facet.TOTAL or start >= now - HOURLY_PAST

    @abstractmethod
    def fit(self, study: Study) -> Arrays:
        """Arrays whose last axis is `study.keys`."""
