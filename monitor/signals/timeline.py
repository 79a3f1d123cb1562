"""Counts as arrays over time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.signals.report import WHOLE, Keys
from monitor.stats.arrays import Floats, Places, Times, run_starts


@dataclass(frozen=True, eq=False)
class Timeline:
    """Sums for each key in each bucket of time. Only buckets that hold something take room."""

    times: Times
    """The start of each bucket, in order."""
    keys: Keys
    sums: Floats
    """Shaped (term, key, bucket)."""

    def of(self, keys: Keys) -> Floats:
        """The sums of these keys. Those that it lacks are zero."""
        return self.sums if keys == self.keys else self.stacked(keys)

    def stacked(self, *sides: Keys) -> Floats:
        """The terms of each side's keys, one side after the other. Sides are equally long."""
        terms, places = _rows_of(self.keys, sides, len(self.sums))
        if not self.keys:
            return np.zeros((*places.shape, len(self.times)))
        chosen: Floats = self.sums[terms, places]
        if places.min(initial=0) < 0:
            chosen[places < 0] = 0
        return chosen

    def between(self, start: float, end: float) -> "Timeline":
        """The buckets that start in this period."""
        first, last = self.times.searchsorted((math.ceil(start), math.ceil(end))).tolist()
        return Timeline(self.times[first:last], self.keys, self.sums[..., first:last])

    def total(self, start: float, end: float) -> Floats:
        total: Floats = self.between(start, end).sums.sum(-1)
        return total

    def on(self, times: Times) -> "Timeline":
        """The same sums in these buckets, which must include its own."""
        if len(times) == len(self.times):
            return self
        sums = np.zeros((*self.sums.shape[:2], len(times)))
        sums[..., times.searchsorted(self.times)] = self.sums
        return Timeline(times, self.keys, sums)

    @classmethod
    def sum_of(cls, lines: Sequence["Timeline"]) -> "Timeline":
        """The sum of one timeline or more, whatever their keys and buckets."""
        if len(lines) == 1:
            return lines[0]
        keys = lines[0].keys
        if any(line.keys != keys for line in lines):
            keys = tuple(sorted({key for line in lines for key in line.keys}))
        times = np.unique(np.concatenate([line.times for line in lines]))
        sums = np.zeros((len(lines[0].sums), len(keys), len(times)))
        for line in lines:
            sums[..., times.searchsorted(line.times)] += line.of(keys)
        return cls(times, keys, sums)

    def in_hours(self, until: float = np.inf) -> "Timeline":
        """Sums the buckets before `until` by the hour."""
        starts = np.where(self.times < until, self.times // HOUR * HOUR, self.times)
        firsts = run_starts(starts)
        if len(firsts) == len(starts):
            return Timeline(starts, self.keys, self.sums)
        # Summing a run of one costs several times as much as copying it, and most runs are such.
        first = int((np.append(firsts[1:], len(starts)) - firsts > 1).argmax())
        tail = np.add.reduceat(self.sums, firsts[first:], axis=-1)
        return Timeline(
            starts[firsts], self.keys, np.concatenate([self.sums[..., :first], tail], -1)
        )

    def occupied(self) -> "Timeline":
        """Drops the keys that hold nothing."""
        used = np.asarray(self.sums.any(axis=(0, 2)))
        keys = tuple(key for key, is_used in zip(self.keys, used, strict=True) if is_used)
        return self if used.all() else Timeline(self.times, keys, self.sums[:, used])


@lru_cache(maxsize=16_384)
def places_of(keys: Keys, wanted: Keys) -> Places:
    """Where each wanted key stands among `keys`, or -1."""
    known = {key: place for place, key in enumerate(keys)}
    return np.array([known.get(key, -1) for key in wanted], np.intp)


@lru_cache(maxsize=16_384)
def _rows_of(keys: Keys, sides: tuple[Keys, ...], terms: int) -> tuple[Places, Places]:
    places = np.array([places_of(keys, side) for side in sides])
    return np.tile(np.arange(terms), len(sides))[:, None], places.repeat(terms, axis=0)


def whole_of(line: Timeline, model: Model) -> Timeline:
    """The sum over all groups. Every decision stands once under each attribute."""
    sums = None
    for rows in _rows_by_attribute(line.keys, model):
        of_attribute = line.sums[:, rows].sum(1, keepdims=True)
        # An attribute that was added later lacks the past, so each bucket takes the fullest.
        if sums is None:
            sums = of_attribute
        else:
            sums = np.where(of_attribute[0] > sums[0] + 1e-6, of_attribute, sums)
    if sums is None:
        sums = np.zeros((len(line.sums), 1, len(line.times)))
    return Timeline(line.times, (WHOLE,), sums)


def with_whole(line: Timeline, model: Model) -> Timeline:
    """Puts the sum over all groups before the groups."""
    sums = np.concatenate([whole_of(line, model).sums, line.sums], axis=1)
    return Timeline(line.times, (WHOLE, *line.keys), sums)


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
