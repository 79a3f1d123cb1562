"""Counts as dense arrays over time, which is the form that signals read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.config.durations import HOUR
from monitor.counting.counts import Counts, Facet
from monitor.counting.decisions import Times
from monitor.signals.series.cells import Cells
from monitor.signals.series.keys import WHOLE, Key, Keys, groups_in, places_in, remembered, select
from monitor.stats.arrays import Floats, Places


@dataclass(frozen=True)
class Terms:
    """How a facet's levels are summed into a few numbers. Equal names mean equal weights."""

    facet: Facet
    name: str
    weigh: Callable[[str], Sequence[float]] = field(compare=False)
    """A level's weight in each sum."""
    size: int = 1
    favorable: bool = False
    """Whether the same sums of favourable decisions follow."""


TOTALS = Terms(Facet.TOTAL, "totals", lambda _: [1], favorable=True)


_PIECES_KEPT = 4


def by_verdict(facet: Facet) -> Terms:
    """Decisions at level 0 and at level 1, then the favourable ones of each."""
    return Terms(facet, "verdicts", lambda level: [level == "0", level == "1"], 2, True)


@dataclass(slots=True, eq=False)
class Timeline:
    """Never changed, so that its arrays can be shared."""

    times: Times
    """The start of each bucket that holds anything, in order."""
    keys: Keys
    sums: Floats
    """Shaped (term, bucket, series)."""
    _pieces: dict[bytes, "Timeline"] = field(default_factory=dict, init=False)

    @classmethod
    def empty(cls, terms: Terms) -> "Timeline":
        return cls(np.zeros(0, np.int64), (), np.zeros((terms.size * (1 + terms.favorable), 0, 0)))

    @classmethod
    def of(cls, counts: Counts, terms: Terms) -> "Timeline":
        return cls.empty(terms).plus(Cells.of(counts), terms)

    @property
    def groups(self) -> Keys:
        return groups_in(self.keys)

    def of_keys(self, keys: Iterable[Key]) -> Floats:
        """`sums` for these series, with zeros for any that is absent."""
        return select(self.sums, self.keys, keys)

    def with_keys(self, keys: Iterable[Key]) -> "Timeline":
        """With a series, even if empty, for each of these too."""
        known = places_in(self.keys)
        if not (new := [key for key in keys if key not in known]):
            return self
        totals = [Key(key.attribute, "") for key in new]
        every = tuple(dict.fromkeys([*self.keys, *new, *totals, WHOLE]))
        return Timeline(self.times, every, self.of_keys(every))

    def plus(self, cells: Cells, terms: Terms) -> "Timeline":
        if not cells.keys:
            return self
        line = self.with_keys(cells.keys)
        places = places_in(line.keys)
        column = np.array([places[key] for key in cells.keys])[cells.key]
        sums = _weighed(cells, terms, column, len(line.keys))
        _add_totals(sums, line.keys)
        return line._added(cells.times, sums)

    def between(self, start: float, end: float) -> "Timeline":
        rows = slice(*self.times.searchsorted((start, end)))
        return Timeline(self.times[rows], self.keys, self.sums[:, rows])

    def then(self, later: "Timeline") -> "Timeline":
        keys = self.with_keys(later.keys).keys
        parts = [own.sums if own.keys == keys else own.of_keys(keys) for own in (self, later)]
        return Timeline(np.r_[self.times, later.times], keys, np.concatenate(parts, axis=1))

    def in_buckets(self, starts: Times) -> "Timeline":
        """With each bucket moved to its entry in `starts`, which must keep them in order."""
        firsts = np.flatnonzero(np.diff(starts, prepend=starts[:1] - 1))
        sums = self.sums if len(firsts) == len(starts) else np.add.reduceat(self.sums, firsts, 1)
        return Timeline(starts[firsts], self.keys, sums)

    def in_hours(self) -> "Timeline":
        return self.in_buckets(self.times // HOUR * HOUR)

    def on_grid(self, grid: Times) -> "Timeline":
        """With a bucket, even if empty, for each start in `grid`. Nothing may lie before it."""
        coarse = self.in_buckets(grid[grid.searchsorted(self.times, side="right") - 1])
        sums = np.zeros((len(self.sums), len(grid), len(self.keys)))
        sums[:, grid.searchsorted(coarse.times)] = coarse.sums
        return Timeline(grid, self.keys, sums)

    def in_pieces(self, edges: Times) -> "Timeline":
        """With a bucket, even if empty, between each two of a few edges. Gauges share these."""
        if (found := self._pieces.get(edges.tobytes())) is None:
            firsts = self.times.searchsorted(edges)
            rows = np.arange(firsts[0], firsts[-1])
            inside = ((rows >= firsts[:-1, None]) & (rows < firsts[1:, None])).astype(float)
            found = Timeline(edges[:-1], self.keys, inside @ self.sums[:, firsts[0] : firsts[-1]])
            if len(self._pieces) > _PIECES_KEPT:
                self._pieces.clear()
            self._pieces[edges.tobytes()] = found
        return found

    def _added(self, times: Times, sums: Floats) -> "Timeline":
        """Only the buckets from the first of `times` on are touched, and those are mostly few."""
        if not len(self.times):
            return Timeline(times, self.keys, sums)
        first = self.times.searchsorted(times[0])
        later = self.times[first:]
        grid = np.array(sorted({*later.tolist(), *times.tolist()}))
        tail = np.zeros((len(sums), len(grid), len(self.keys)))
        tail[:, grid.searchsorted(times)] = sums
        tail[:, grid.searchsorted(later)] += self.sums[:, first:]
        every = np.concatenate([self.times[:first], grid])
        return Timeline(every, self.keys, np.concatenate([self.sums[:, :first], tail], axis=1))


def _weighed(cells: Cells, terms: Terms, column: Places, width: int) -> Floats:
    weights = np.array([terms.weigh(level) for level in cells.levels], float).T
    places, size = cells.time * width + column, len(cells.times) * width
    sums = [
        np.bincount(places, numbers * weight[cells.level], size)
        for numbers in (cells.n, cells.favorable)[: 1 + terms.favorable]
        for weight in weights
    ]
    return np.array(sums, float).reshape(len(sums), -1, width)


def _add_totals(sums: Floats, keys: Keys) -> None:
    places, member = _attributes_in(keys)
    if not places:
        return
    sums[..., places] = totals = sums @ member
    # An attribute that was added to the settings later lacks the earlier decisions.
    fullest = abs(totals).sum(0).argmax(1)
    sums[..., places_in(keys)[WHOLE]] += totals[:, np.arange(len(fullest)), fullest]


@remembered
def _attributes_in(keys: Keys) -> tuple[list[int], Floats]:
    """The place of each attribute's sum, and which series are in it."""
    totals = sorted(key for key in keys if key.attribute and not key.group)
    member = [[key.attribute == total.attribute for total in totals] for key in keys]
    return [places_in(keys)[total] for total in totals], np.array(member, float)
