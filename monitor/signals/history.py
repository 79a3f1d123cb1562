"""Where signals get a model's counts: the store for the daemon, and memory for a backtest."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.counting.counts import SCHEMA, Counts, Facet
from monitor.signals.timeline import Terms, Timeline
from monitor.store.store import Store

_SPARE = 2 * HOUR


class History(Protocol):
    def counts(self, facet: Facet, start: float, end: float) -> Counts: ...

    def recent(self, terms: Terms, start: float, minutes_since: float, end: float) -> Timeline:
        """For what is asked for again and again. `start` and `minutes_since` are whole hours."""


class _Held(NamedTuple):
    terms: Terms
    line: Timeline
    start: float
    minutes_since: float
    end: float


class StoredHistory:
    """Reads again only what has changed, which the owner must tell it."""

    def __init__(self, store: Store, model: Model) -> None:
        self._store, self._model = store, model
        self._held: dict[Facet, _Held] = {}

    def counts(self, facet: Facet, start: float, end: float) -> Counts:
        return self._store.read(self._model, facet, max(start, 0), end)

    def changed(self, facet: Facet, since: float) -> None:
        held = self._held.get(facet)
        if held and since < held.end:
            end = since if since >= held.minutes_since else since // HOUR * HOUR
            self._held[facet] = held._replace(line=held.line.between(held.start, end), end=end)

    def recent(self, terms: Terms, start: float, minutes_since: float, end: float) -> Timeline:
        held = self._held.get(terms.facet)
        if not held or held.terms != terms or not held.start <= start <= held.end:
            held = _Held(terms, Timeline.of(SCHEMA.empty_table(), terms), start, 0, start)
        elif minutes_since < held.minutes_since:
            self.changed(terms.facet, minutes_since)
            held = self._held[terms.facet]._replace(minutes_since=minutes_since)
        if held.end < end:
            # Several signals share a facet, each with a reach and a lag of its own.
            fine = max(held.minutes_since, minutes_since - _SPARE)
            news = Timeline.of(self.counts(terms.facet, held.end, end + HOUR), terms)
            line = held.line.then(news)
            if fine > held.minutes_since:
                line = line.in_hours(fine)
            held = _Held(terms, line, held.start, fine, end + HOUR)
        self._held[terms.facet] = held
        return held.line.between(start, end)

    def forget_before(self, reach: float) -> None:
        """Drop what lies more than `reach` before the end of what is held."""
        for facet, held in self._held.items():
            start = (held.end - reach) // HOUR * HOUR
            if start > held.start:
                line = held.line.between(start, held.end)
                self._held[facet] = held._replace(line=line, start=start)


class Replay:
    """All of a file's counts. Signals never look past the time that they judge."""

    def __init__(self, counts: Mapping[Facet, Counts]) -> None:
        self._counts = {
            facet: own.sort_by("time").combine_chunks() for facet, own in counts.items()
        }
        self._times = {facet: own["time"].to_numpy() for facet, own in self._counts.items()}
        self._minutes: dict[Facet, _Held] = {}
        self._hours: dict[Facet, tuple[Terms, Timeline, bool]] = {}

    def counts(self, facet: Facet, start: float, end: float) -> Counts:
        if facet not in self._counts:
            return SCHEMA.empty_table()
        times = self._times[facet]
        first, last = times.searchsorted(np.ceil([max(start, 0), end]).astype(np.int64))
        return self._counts[facet].slice(first, max(last - first, 0))

    def recent(self, terms: Terms, start: float, minutes_since: float, end: float) -> Timeline:
        held = self._hours.get(terms.facet)
        if held is None or held[0] != terms:
            counts = self._counts.get(terms.facet, SCHEMA.empty_table())
            times = counts["time"].to_numpy()
            hours = Timeline.of(counts.set_column(0, "time", [times // HOUR * HOUR]), terms)
            held = self._hours[terms.facet] = terms, hours, bool((times % HOUR).any())
        _, hours, has_minutes = held
        if not has_minutes:
            return hours.between(start, end)
        since, fine = max(start, minutes_since), self._minutes.get(terms.facet)
        if not fine or fine.terms != terms or since < fine.start or end > fine.end:
            line = Timeline.of(self.counts(terms.facet, since, end), terms)
            fine = self._minutes[terms.facet] = _Held(terms, line, since, since, end)
        return hours.between(start, minutes_since).then(fine.line.between(since, end))
