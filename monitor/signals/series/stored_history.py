"""A model's recent counts, read from the store once and then kept up with what is committed."""

from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from math import inf

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.counting.counts import Counts, Facet, over_time
from monitor.signals.series.cells import Cells
from monitor.signals.series.history import Extent, Recent
from monitor.signals.series.timeline import Terms, Timeline
from monitor.store.store import Store


@dataclass
class _Held:
    """Hours from `start`, then minutes from `fine` to `end`."""

    terms: Terms
    start: float
    fine: float
    end: float
    hours: Timeline
    minutes: Timeline
    edition: object = field(default_factory=object)
    relied_on: float = -inf
    """A change before this time makes a new edition."""

    def add(self, cells: Cells) -> None:
        if not (cells := cells.between(self.start, self.end)).keys:
            return
        self._changed(cells.times[0])
        if cells.times[0] >= self.fine:
            self.minutes = self.minutes.plus(cells, self.terms)
        else:
            line = self.hours.then(self.minutes).plus(cells.in_hours(self.fine), self.terms)
            self.hours = line.between(self.start, self.fine)
            self.minutes = line.between(self.fine, self.end)

    def drop_from(self, time: float) -> None:
        if time < self.end:
            self.end = max(time // HOUR * HOUR, self.start)
            self.hours = self.hours.between(self.start, self.end)
            self.minutes = self.minutes.between(self.fine, self.end)
            self._changed(self.end)

    def shrink_to(self, start: float, fine: float) -> None:
        fine = min(fine, self.end)
        if fine > self.fine:
            self.hours = self.hours.then(self.minutes.between(self.fine, fine).in_hours())
            self.minutes, self.fine = self.minutes.between(fine, self.end), fine
        if start > self.start:
            self.hours, self.start = self.hours.between(start, self.fine), start

    def _changed(self, since: float) -> None:
        if since < self.relied_on:
            self.edition = object()


class StoredHistory:
    """Unless its owner tells it the news, it is good for one look."""

    def __init__(self, store: Store, model: Model) -> None:
        self._revision: int | None = None
        self._store, self._model = store, model
        self._held: dict[Terms, _Held] = {}
        self._asked: dict[Terms, tuple[float, float]] = {}
        # Gauges that are learned together study the same counts.
        self._read = lru_cache(maxsize=8)(partial(store.read_packed, model))

    @property
    def facets(self) -> set[Facet]:
        """Those that it holds."""
        return {terms.facet for terms in self._held}

    def counts(self, facet: Facet, start: float, end: float) -> Counts:
        return self._read(facet, max(start, 0), end)

    def summed(self, facet: Facet, start: float, end: float) -> Counts:
        return over_time(self._store.read_parts(self._model, facet, max(start, 0), end))

    def recent(self, terms: Terms, extent: Extent) -> Recent:
        start, since, end = extent
        fine = since if since < end else inf
        earliest, finest = self._asked.get(terms, (inf, inf))
        self._asked[terms] = min(start, earliest), min(fine, finest)
        held = self._held.get(terms)
        if not held or not held.start <= start <= held.end:
            empty = Timeline.empty(terms)
            held = self._held[terms] = _Held(terms, start, since, start, empty, empty)
        elif fine < held.fine:
            held.drop_from(fine)
            held.fine = fine
        if held.end < end:
            held = self._held[terms] = self._read_on(held, (end // HOUR + 2) * HOUR)
        held.relied_on = max(held.relied_on, since)
        return Recent(held.hours, held.minutes, held.edition)

    def add(self, facet: Facet, cells: Cells) -> None:
        for held in self._held_of(facet):
            held.add(cells)

    def drop(self, facet: Facet, since: float) -> None:
        """What changed in ways that are not known is read again."""
        for held in self._held_of(facet):
            held.drop_from(since)

    def move_to(self, revision: int) -> None:
        """It has been told all the news up to this revision, and will be told the rest."""
        self._revision = revision
        self._read.cache_clear()

    def tidy(self) -> None:
        """Keeps only what was asked for since the last call, and no finer than that."""
        self._held = {terms: self._held[terms] for terms in self._asked}
        for terms, (start, fine) in self._asked.items():
            self._held[terms].shrink_to(start, fine)
        self._asked = {}
        self._read.cache_clear()

    def _held_of(self, facet: Facet) -> list[_Held]:
        return [held for terms, held in self._held.items() if terms.facet is facet]

    def _read_on(self, held: _Held, end: float) -> _Held:
        start, facet = max(held.end, 0), held.terms.facet
        parts = self._store.read_parts(self._model, facet, start, end, self._revision)
        # On a copy, so that a part that cannot be unpacked leaves none of them counted.
        grown = replace(held, end=end)
        for part in parts:
            grown.add(Cells.of(part))
        return grown
