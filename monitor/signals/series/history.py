"""Where signals get a model's counts, and the form that this takes in a backtest."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from monitor.config.durations import HOUR
from monitor.counting.counts import SCHEMA, Counts, Facet, over_time
from monitor.signals.series.timeline import Terms, Timeline


class Extent(NamedTuple):
    """What a timeline must cover. Only the end may lie within an hour."""

    start: float
    minutes_since: float
    end: float


class Recent(NamedTuple):
    """Covers an extent, and perhaps more."""

    hours: Timeline
    minutes: Timeline
    """Follows `hours`, and has all of its keys."""
    edition: Hashable
    """Stays the same while no count before the extent's minutes changes."""

    def between(self, start: float, end: float) -> Timeline:
        return self.hours.between(start, end).then(self.minutes.between(start, end))


class History(Protocol):
    def counts(self, facet: Facet, start: float, end: float) -> Counts:
        """Their text may be packed as dictionaries."""

    def summed(self, facet: Facet, start: float, end: float) -> Counts:
        """As one bucket, without ever holding them all."""

    def recent(self, terms: Terms, extent: Extent) -> Recent:
        """For what is asked for again and again."""


class Replay:
    """All of a file's counts. Signals never look past the time that they judge."""

    def __init__(self, counts: Mapping[Facet, Counts]) -> None:
        self._counts = {
            facet: own.sort_by("time").combine_chunks() for facet, own in counts.items()
        }
        self._times = {facet: own["time"].to_numpy() for facet, own in self._counts.items()}
        self._by_minute = {facet for facet, own in self._times.items() if (own % HOUR).any()}
        self._hours: dict[Facet, tuple[Terms, Timeline]] = {}
        self._minutes: dict[Facet, tuple[Terms, float, float, Timeline]] = {}

    def counts(self, facet: Facet, start: float, end: float) -> Counts:
        if facet not in self._counts:
            return SCHEMA.empty_table()
        times = self._times[facet]
        first, last = times.searchsorted(np.ceil([max(start, 0), end]).astype(np.int64))
        return self._counts[facet].slice(first, max(last - first, 0))

    def summed(self, facet: Facet, start: float, end: float) -> Counts:
        return over_time([self.counts(facet, start, end)])

    def recent(self, terms: Terms, extent: Extent) -> Recent:
        hours, (start, since, end) = self._in_hours(terms), extent
        fine = terms.facet in self._by_minute and since < end
        minutes = self._in_minutes(terms, since, end).with_keys(hours.keys) if fine else hours
        return Recent(hours.between(start, since), minutes.between(since, end), None)

    def _in_hours(self, terms: Terms) -> Timeline:
        held = self._hours.get(terms.facet)
        if not held or held[0] != terms:
            counts = self._counts.get(terms.facet, SCHEMA.empty_table())
            counts = counts.set_column(0, "time", [counts["time"].to_numpy() // HOUR * HOUR])
            held = self._hours[terms.facet] = terms, Timeline.of(counts, terms)
        return held[1]

    def _in_minutes(self, terms: Terms, start: float, end: float) -> Timeline:
        held = self._minutes.get(terms.facet)
        if not held or held[0] != terms or start < held[1] or end > held[2]:
            line = Timeline.of(self.counts(terms.facet, start, end), terms)
            held = self._minutes[terms.facet] = terms, start, end, line
        return held[3]
