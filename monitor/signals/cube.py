"""Counts as arrays: the one dense shape, and its sums over any stretch of time."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.config.durations import FOR_EVER, HOUR
from monitor.config.model import Model
from monitor.signals.report import WHOLE, Keys
from monitor.stats.arrays import Bools, Floats, Places, Times, distinct, run_starts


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
        self,
        times: Times,
        keys: Keys,
        sums: Floats,
        running: RunningSums | None = None,
        edition: object = None,
    ) -> None:
        """`times` are the buckets' starts, in order, and `sums` is shaped (term, key, bucket).

        Cubes of one `edition` have the same keys, and the same sums in all hours that are over.
        """
        self.times, self.keys, self.sums = times, keys, sums
        self._running, self.edition = running, edition or object()

    @property
    def running(self) -> RunningSums:
        self._running = self._running or RunningSums.of(self.times, self.sums)
        return self._running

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
        times, sums = self.times[first:last], self.sums[..., first:last]
        running = self._running and RunningSums(times, self._running.totals[..., first : last + 1])
        return Cube(times, self.keys, sums, running, self.edition)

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
