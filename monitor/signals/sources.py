"""The ways in which a facet's stored rows become a cube."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.config.durations import HOUR, MINUTE
from monitor.config.model import Model
from monitor.counting.count_rows import CountRows, merged
from monitor.counting.counts import BY, UNKNOWN, Facet
from monitor.signals.cube import Cube
from monitor.signals.report import Key, Keys
from monitor.stats.arrays import Codes, Floats, Times, clipped, compact


@dataclass(frozen=True)
class Source:
    """A facet, summed to the terms `n` and `favorable`. Subclasses have other terms."""

    facet: Facet
    by_level: bool = False
    """Each level is a key of its own."""

    def cube(self, rows: CountRows, minutes_since: float = -np.inf, known: Keys = ()) -> Cube:
        """Buckets are hours, and from `minutes_since` on as fine as the rows are.

        It has the `known` keys too, so that it is quickly added to a cube of those.
        """
        times, bucket = _buckets(rows.time, minutes_since)
        keys, key = self._keys(rows, known)
        sums = self.add_up(rows, key * len(times) + bucket, len(keys) * len(times))
        return Cube(times, keys, np.asarray(sums, float).reshape(len(sums), len(keys), len(times)))

    def add_up(self, rows: CountRows, cell: Codes, cells: int) -> list[Any]:
        """Each term's sum in each cell, given each row's cell."""
        return [np.bincount(cell, term, cells) for term in (rows.n, rows.favorable)]

    def _keys(self, rows: CountRows, known: Keys) -> tuple[Keys, Codes]:
        """The keys in order, and each row's place among them."""
        attributes, groups, levels = rows.attributes, rows.groups, [""]
        codes = rows.attribute * len(groups) + rows.group
        if self.by_level:
            codes, levels = codes * len(rows.levels) + rows.level, rows.levels
        key, used = compact(codes, len(attributes) * len(groups) * len(levels))
        width, depth = len(groups), len(levels)
        found = [
            (
                attributes[code // depth // width],
                groups[code // depth % width],
                levels[code % depth],
            )
            for code in used.tolist()
        ]
        places: dict[tuple[str, ...], int] = {name: place for place, name in enumerate(known)}
        if not all(map(places.__contains__, found)):
            known = tuple(sorted({*known, *map(Key._make, found)}))
            places = {name: place for place, name in enumerate(known)}
        return known, np.array([places[name] for name in found], np.intp)[key]


def _buckets(time: Times, minutes_since: float) -> tuple[Times, Codes]:
    """The buckets' starts, and each row's place among them."""
    if not len(time):
        return time, time
    minute = time // MINUTE
    first, last = int(minute.min()), int(minute.max())
    bucket, minutes = compact(minute - first, last - first + 1)
    starts = (minutes + first) * MINUTE
    if starts[0] >= minutes_since:
        return starts, bucket
    coarse = np.where(starts < minutes_since, starts // HOUR * HOUR, starts)
    starts, places = np.unique(coarse, return_inverse=True)
    return starts, places[bucket]


@dataclass(frozen=True)
class Classes(Source):
    """`n` for each of some classes of level, and then `favorable` for each if it is asked for."""

    classes: tuple[str, ...] = ()
    with_favorable: bool = False

    def class_of(self, level: str) -> str:
        return level

    def add_up(self, rows: CountRows, cell: Codes, cells: int) -> list[Any]:
        count, places = len(self.classes), {name: at for at, name in enumerate(self.classes)}
        of_level = np.full(len(rows.levels), count)  # one more class takes all other levels
        for level in np.bincount(rows.level).nonzero()[0].tolist():
            of_level[level] = places.get(self.class_of(rows.levels[level]), count)
        cell = cell + (of_level * cells)[rows.level]
        sums: list[Any] = []
        for term in (rows.n, rows.favorable) if self.with_favorable else (rows.n,):
            by_class = np.bincount(cell, term, (count + 1) * cells).reshape(count + 1, cells)
            sums.extend(by_class[:count])
        return sums


@dataclass(frozen=True)
class Fenced(Source):
    """The count, sum and sum of squares of a number. Bins beyond a fence count as at the fence."""

    fences: tuple[float, float] = (-np.inf, np.inf)

    def add_up(self, rows: CountRows, cell: Codes, cells: int) -> list[Any]:
        n, total, squares = rows.n, rows.sum, rows.squares
        if UNKNOWN in rows.levels:
            known = rows.level != rows.levels.index(UNKNOWN)
            cell, n, total, squares = cell[known], n[known], total[known], squares[known]
        with np.errstate(all="ignore"):
            mean = total / n
        # A correction may leave a row without decisions, but with a difference in its sums.
        beyond = (n != 0) & ((mean < self.fences[0]) | (mean > self.fences[1]))
        if beyond.any():
            fence = clipped(mean, *self.fences)
            total = np.where(beyond, n * fence, total)
            squares = np.where(beyond, n * fence**2, squares)
        return [np.bincount(cell, term, cells) for term in (n, total, squares)]


@dataclass(frozen=True)
class Binned(Source):
    """`n` of the bins up to each edge in turn, and of those beyond the last."""

    edges: tuple[float, ...] = ()

    def add_up(self, rows: CountRows, cell: Codes, cells: int) -> list[Any]:
        bins = np.searchsorted(self.edges, np.array(rows.levels, float))[rows.level]
        count = len(self.edges) + 1
        return list(np.bincount(bins * cells + cell, rows.n, count * cells).reshape(count, cells))


TOTALS = Source(Facet.TOTAL)
ONLY_VERSION = "live"
"""That of live decisions, where the settings name no field for it."""


@dataclass(frozen=True)
class ByVersion(Source):
    """Another source's terms for each version, and then all of that version's decisions."""

    by_level: bool = True
    inner: Source = TOTALS

    def add_up(self, rows: CountRows, cell: Codes, cells: int) -> list[Any]:
        level, levels = merged(rows.level, [one.partition(BY)[0] for one in rows.levels])
        terms = self.inner.add_up(rows._replace(level=level, levels=levels), cell, cells)
        return [*terms, np.bincount(cell, rows.n, cells)]

    def _keys(self, rows: CountRows, known: Keys) -> tuple[Keys, Codes]:
        versions = [one.partition(BY)[2] or ONLY_VERSION for one in rows.levels]
        level, levels = merged(rows.level, versions)
        return super()._keys(rows._replace(level=level, levels=levels), known)


def steps_of(model: Model) -> list[tuple[Source, str | None]]:
    """The favourable outcome, and then each other step of an ordered one."""
    if not model.outcome:
        return []
    steps = Classes(Facet.OUTCOME, classes=model.outcome.order)
    return [(TOTALS, None), *((steps, step) for step in model.outcome.other_steps)]


def reaching(source: Source, step: str | None, sums: Floats) -> Floats:
    """n and favourable, where favourable is reaching this step if there is one."""
    if step is None or not isinstance(source, Classes):
        return sums
    return np.array([sums.sum(0), sums[source.classes.index(step) :].sum(0)])


def fences_of(rows: CountRows) -> tuple[float, float]:
    """The range of the middle 98%, and three times as much on each side."""
    means = rows.sum / rows.n
    spreads = 3 * np.sqrt(np.maximum(rows.squares / rows.n - means**2, 0))
    low = np.quantile(means - spreads, 0.01, weights=rows.n, method="inverted_cdf")
    high = np.quantile(means + spreads, 0.99, weights=rows.n, method="inverted_cdf")
    # Where nearly all numbers are one value, the others are not absurd for differing.
    width = 3 * (high - low) or max(abs(high), np.median(abs(means - high)))
    # Rounded outwards, so that they seldom change: counts are read again when they do.
    unit = 2.0 ** np.ceil(np.log2(width or 1) - 1)
    lowest, highest = np.floor((low - width) / unit), np.ceil((high + width) / unit)
    return float(lowest * unit), float(highest * unit)
