"""Counts as arrays: the one dense shape, and the ways in which stored rows become one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from monitor.config.durations import FOR_EVER, HOUR, MINUTE
from monitor.config.model import Model
from monitor.counting.counts import BY, UNKNOWN, CountRows, Facet, merged
from monitor.signals.report import WHOLE, Key, Keys
from monitor.stats.arrays import (
    Bools,
    Codes,
    Floats,
    Places,
    Times,
    clipped,
    compact,
    distinct,
    run_starts,
)


class RunningSums(NamedTuple):
    """The sums of buckets over any stretches of time, by one subtraction each."""

    times: Times | Floats
    totals: Floats
    """Along the last axis, what came before each bucket, and then all."""

    @classmethod
    def of(cls, times: Times | Floats, sums: Floats) -> "RunningSums":
        totals = np.zeros((*sums.shape[:-1], len(times) + 1))
        sums.cumsum(-1, out=totals[..., 1:])
        return cls(times, totals)

    def before(self, times: Times | Floats) -> Floats:
        """Times are the same for all keys, or shaped (key, time). Only differences mean much."""
        places = self.times.searchsorted(times)
        if places.ndim == 2:
            terms, keys, size = self.totals.shape
            cells = places + np.arange(0, keys * size, size)[:, None]
            return self.totals.reshape(terms, -1).take(cells, axis=-1)
        # `take` is the quicker, but would first copy all of an array that is a view.
        is_view = not self.totals.flags.c_contiguous
        return self.totals[..., places] if is_view else self.totals.take(places, axis=-1)

    def between(self, starts: Times | Floats, ends: Floats) -> Floats:
        return self.before(ends) - self.before(starts)


class Cube:
    """Sums for each key in each bucket of time. Only buckets that hold something take room."""

    def __init__(
        self, times: Times, keys: Keys, sums: Floats | RunningSums, edition: object = None
    ) -> None:
        """`times` are the buckets' starts, in order, and `sums` is shaped (term, key, bucket).

        Cubes of one `edition` have the same keys, and the same sums in all hours that are over.
        """
        self.times, self.keys, self._given = times, keys, sums
        self.edition = edition or object()

    @cached_property
    def sums(self) -> Floats:
        return np.diff(self._given.totals) if isinstance(self._given, RunningSums) else self._given

    @cached_property
    def running(self) -> RunningSums:
        given = self._given
        return given if isinstance(given, RunningSums) else RunningSums.of(self.times, given)

    def with_sums(self, sums: Floats) -> "Cube":
        return Cube(self.times, self.keys, sums)

    def select(self, keys: Keys) -> "Cube":
        if keys == self.keys:
            return self
        return Cube(self.times, keys, self.stacked(keys), edition=self.edition)

    def in_windows(self, starts: Floats, ends: Floats) -> "Cube":
        """A bucket for each of these stretches, which may overlap."""
        return Cube(starts.astype(np.int64), self.keys, self.running.between(starts, ends))

    def of(self, keys: Keys) -> Floats:
        """The sums of these keys. Those that it lacks are zero."""
        return self.sums if keys == self.keys else self.stacked(keys)

    def stacked(self, *sides: Keys) -> Floats:
        """The terms of each side's keys, one side after the other. Sides are equally long."""
        terms, places, absent = _rows_of(self.keys, sides, len(self.sums))
        if not self.keys:
            return np.zeros((*places.shape, len(self.times)))
        chosen: Floats = self.sums[terms, places]
        if absent is not None:
            chosen[absent] = 0
        return chosen

    def between(self, start: float, end: float) -> "Cube":
        """The buckets that start in this period."""
        first, last = self.times.searchsorted((math.ceil(start), math.ceil(end))).tolist()
        times, given = self.times[first:last], self._given
        if isinstance(given, RunningSums):
            running = RunningSums(times, given.totals[..., first : last + 1])
            return Cube(times, self.keys, running, self.edition)
        return Cube(times, self.keys, given[..., first:last], self.edition)

    def total(self, start: float = 0, end: float = FOR_EVER) -> Floats:
        """Shaped (term, key)."""
        first, last = self.times.searchsorted((math.ceil(start), math.ceil(max(start, end))))
        totals = self.running.totals
        total: Floats = totals[..., last] - totals[..., first]
        return total

    def on(self, times: Times) -> "Cube":
        """The same sums in these buckets, which must include its own."""
        if len(times) == len(self.times):
            return self
        sums = np.zeros((*self.sums.shape[:2], len(times)))
        sums[..., times.searchsorted(self.times)] = self.sums
        return Cube(times, self.keys, sums)

    @classmethod
    def sum_of(cls, cubes: Sequence["Cube"]) -> "Cube":
        """The sum of one cube or more, whatever their keys and buckets."""
        if len(cubes) == 1:
            return cubes[0]
        keys = cubes[0].keys
        if any(cube.keys != keys for cube in cubes):
            keys = tuple(sorted({key for cube in cubes for key in cube.keys}))
        times = distinct(*(cube.times for cube in cubes))
        sums = np.zeros((len(cubes[0].sums), len(keys), len(times)))
        for cube in cubes:
            is_full = len(cube.times) == len(times)
            sums[..., slice(None) if is_full else times.searchsorted(cube.times)] += cube.of(keys)
        return cls(times, keys, sums)

    def in_hours(self, until: float = np.inf) -> "Cube":
        """Sums the buckets before `until` by the hour."""
        starts = np.where(self.times < until, self.times // HOUR * HOUR, self.times)
        firsts = run_starts(starts)
        if len(firsts) == len(starts):
            return Cube(starts, self.keys, self.sums)
        # Summing a run of one costs several times as much as copying it, and most runs are such.
        first = int((np.append(firsts[1:], len(starts)) - firsts > 1).argmax())
        tail = np.add.reduceat(self.sums, firsts[first:], axis=-1)
        return Cube(starts[firsts], self.keys, np.concatenate([self.sums[..., :first], tail], -1))

    def occupied(self) -> "Cube":
        """Drops the keys that hold nothing."""
        used = np.asarray(self.sums.any(axis=(0, 2)))
        keys = tuple(key for key, is_used in zip(self.keys, used, strict=True) if is_used)
        return self if used.all() else Cube(self.times, keys, self.sums[:, used])


@lru_cache(maxsize=16_384)
def places_of(keys: Keys, wanted: Keys) -> Places:
    """Where each wanted key stands among `keys`, or -1."""
    known = {key: place for place, key in enumerate(keys)}
    return np.array([known.get(key, -1) for key in wanted], np.intp)


@lru_cache(maxsize=16_384)
def _rows_of(
    keys: Keys, sides: tuple[Keys, ...], terms: int
) -> tuple[Places, Places, Bools | None]:
    places = np.array([places_of(keys, side) for side in sides]).repeat(terms, axis=0)
    absent = places < 0 if (places < 0).any() else None
    return np.tile(np.arange(terms), len(sides))[:, None], places, absent


def whole_of(cube: Cube, model: Model) -> Cube:
    """The sum over all groups. Every decision stands once under each attribute."""
    sums = None
    for rows in _rows_by_attribute(cube.keys, model):
        of_attribute = cube.sums[:, rows].sum(1, keepdims=True)
        # An attribute that was added later lacks the past, so each bucket takes the fullest.
        if sums is None:
            sums = of_attribute
        else:
            sums = np.where(of_attribute[0] > sums[0] + 1e-6, of_attribute, sums)
    if sums is None:
        sums = np.zeros((len(cube.sums), 1, len(cube.times)))
    return Cube(cube.times, (WHOLE,), sums)


def with_whole(cube: Cube, model: Model) -> Cube:
    """Puts the sum over all groups before the groups."""
    sums = np.concatenate([whole_of(cube, model).sums, cube.sums], axis=1)
    return Cube(cube.times, (WHOLE, *cube.keys), sums)


@lru_cache(maxsize=16_384)
def _rows_by_attribute(keys: Keys, model: Model) -> list[slice]:
    """Keys are in order, so those of one attribute stand together."""
    attributes = [key.attribute for key in keys]
    names = "", *(attribute.field for attribute in model.attributes)
    return [
        slice(attributes.index(name), attributes.index(name) + attributes.count(name))
        for name in names
        if name in attributes
    ]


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
