"""Counts as arrays over time, and the ways in which a facet's rows become their sums."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config.durations import HOUR
from monitor.counting.counts import SUMS, UNKNOWN, Counts, Facet
from monitor.signals.report import Key, Keys
from monitor.stats.arrays import Floats, Places, Times


@dataclass(frozen=True, eq=False)
class Timeline:
    """Only buckets that hold something take room."""

    times: Times
    """The start of each bucket, in order."""
    keys: Keys
    sums: Floats
    """Shaped (term, key, bucket)."""

    def of(self, keys: Keys) -> Floats:
        """The sums of these keys. Those that it lacks are zero."""
        if keys == self.keys:
            return self.sums
        places = places_of(self.keys, keys)
        if not self.keys:
            return np.zeros((len(self.sums), len(keys), len(self.times)))
        chosen = self.sums.take(places, axis=1)
        chosen[:, places < 0] = 0
        return chosen

    def between(self, start: float, end: float) -> "Timeline":
        first, last = self.times.searchsorted(np.ceil([start, end]).astype(np.int64))
        return Timeline(self.times[first:last], self.keys, self.sums[..., first:last])

    def total(self, start: float, end: float) -> Floats:
        total: Floats = self.between(start, end).sums.sum(-1)
        return total

    def on(self, times: Times) -> "Timeline":
        """With these buckets, which include its own."""
        if len(times) == len(self.times):
            return self
        sums = np.zeros((*self.sums.shape[:2], len(times)))
        sums[..., times.searchsorted(self.times)] = self.sums
        return Timeline(times, self.keys, sums)

    def plus(self, other: "Timeline") -> "Timeline":
        known = (places_of(self.keys, other.keys) >= 0).all()
        keys = self.keys if known else tuple(sorted({*self.keys, *other.keys}))
        # What is added is mostly new, so that only the last few buckets have to be merged.
        kept = self.times.searchsorted(other.times[0]) if len(other.times) else len(self.times)
        times = np.union1d(self.times[kept:], other.times)
        sums = self.of(keys)
        tail = Timeline(self.times[kept:], keys, sums[..., kept:]).on(times).sums
        tail = tail + other.on(times).of(keys)
        times = np.concatenate([self.times[:kept], times])
        return Timeline(times, keys, np.concatenate([sums[..., :kept], tail], axis=-1))

    def in_hours(self, until: float = np.inf) -> "Timeline":
        """With the buckets before `until` summed by the hour."""
        starts = np.where(self.times < until, self.times // HOUR * HOUR, self.times)
        firsts = np.flatnonzero(np.diff(starts, prepend=-1))
        if len(firsts) == len(starts):
            return replace(self, times=starts)
        return Timeline(starts[firsts], self.keys, np.add.reduceat(self.sums, firsts, axis=-1))

    def occupied(self) -> "Timeline":
        """Without the keys that hold nothing."""
        used = np.asarray(self.sums.any(axis=(0, 2)))
        keys = tuple(key for key, is_used in zip(self.keys, used, strict=True) if is_used)
        return self if used.all() else Timeline(self.times, keys, self.sums[:, used])


@lru_cache(maxsize=16_384)
def places_of(keys: Keys, wanted: Keys) -> Places:
    """Where each wanted key stands among `keys`, or -1."""
    known = {key: place for place, key in enumerate(keys)}
    return np.array([known.get(key, -1) for key in wanted], np.intp)


@dataclass(frozen=True)
class CountRows:
    """Rows of counts as plain arrays, with their text as places in short lists."""

    time: Times
    attribute: Places
    group: Places
    level: Places
    numbers: Floats
    """Shaped (4, row): n, favourable, the sum and the sum of squares."""
    attributes: list[str]
    groups: list[str]
    levels: list[str]

    @classmethod
    def of(cls, counts: Counts) -> "CountRows":
        (attributes, attribute), (groups, group), (levels, level) = (
            _encoded(counts[name]) for name in ("attribute", "group", "level")
        )
        numbers = np.array([counts[name].to_numpy() for name in SUMS], float)
        time = counts["time"].to_numpy()
        return cls(time, attribute, group, level, numbers, attributes, groups, levels)

    def take(self, rows: slice | Places) -> "CountRows":
        return replace(
            self,
            time=self.time[rows],
            attribute=self.attribute[rows],
            group=self.group[rows],
            level=self.level[rows],
            numbers=self.numbers[:, rows],
        )

    def renamed(self, names: Mapping[str, str]) -> "CountRows":
        """Without the attributes that `names` lacks. Counts of no attribute stay."""
        known = np.array([not name or name in names for name in self.attributes])[self.attribute]
        rows = self if known.all() else self.take(np.flatnonzero(known))
        return replace(rows, attributes=[names.get(name, "") for name in self.attributes])


def _encoded(column: pa.ChunkedArray) -> tuple[list[Any], Places]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.intp)


def _compact(codes: Places, limit: int) -> tuple[Places, Places]:
    """The codes that occur, and each one's place among them."""
    if limit > 8 * len(codes) + 10_000:
        used, places = np.unique(codes, return_inverse=True)
        return used, places
    occurs = np.bincount(codes, minlength=limit) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[codes]


@dataclass(frozen=True)
class Source:
    """A facet, summed to the terms `n` and `favorable`."""

    facet: Facet
    by_level: bool = False
    """Each level is a key of its own."""

    def terms(self, rows: CountRows) -> Iterable[Floats]:
        return rows.numbers[:2]

    def timeline(self, rows: CountRows, minutes_since: float = -np.inf) -> Timeline:
        """In buckets of an hour, or from `minutes_since` on as fine as the rows are."""
        time = np.where(rows.time < minutes_since, rows.time // HOUR * HOUR, rows.time) // 60
        first, last = (int(time.min()), int(time.max())) if len(time) else (0, 0)
        minutes, bucket = _compact(time - first, last - first + 1)
        shape = len(rows.attributes), len(rows.groups), len(rows.levels) if self.by_level else 1
        codes = (rows.attribute * shape[1] + rows.group) * shape[2] + rows.level * self.by_level
        used, key = _compact(codes, shape[0] * shape[1] * shape[2])
        keys = [
            Key(rows.attributes[attribute], rows.groups[group], rows.levels[level] * self.by_level)
            for attribute, group, level in zip(
                *(
                    part.tolist()
                    for part in (
                        used // shape[2] // max(shape[1], 1),
                        used // shape[2] % max(shape[1], 1),
                        used % max(shape[2], 1),
                    )
                ),
                strict=True,
            )
        ]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        cell = np.argsort(order)[key] * len(minutes) + bucket
        sums = [np.bincount(cell, term, len(keys) * len(minutes)) for term in self.terms(rows)]
        table = np.array(sums, float).reshape(len(sums), len(keys), len(minutes))
        return Timeline((minutes + first) * 60, tuple(sorted(keys)), table)


@dataclass(frozen=True)
class Classes(Source):
    """`n` for each of some classes of level, and then `favorable` for each if it is asked for."""

    classes: tuple[str, ...] = ()
    with_favorable: bool = False

    def class_of(self, level: str) -> str:
        return level

    def terms(self, rows: CountRows) -> Iterable[Floats]:
        places = {name: place for place, name in enumerate(self.classes)}
        of_level = np.full(len(rows.levels), -1)
        for level in np.flatnonzero(np.bincount(rows.level)).tolist():
            of_level[level] = places.get(self.class_of(rows.levels[level]), -1)
        of_row = of_level[rows.level]
        for numbers in rows.numbers[: 1 + self.with_favorable]:
            for place in range(len(self.classes)):
                yield numbers * (of_row == place)


@dataclass(frozen=True)
class Fenced(Source):
    """The count, sum and sum of squares of a number. Bins beyond a fence count as at the fence."""

    fences: tuple[float, float] = (-np.inf, np.inf)

    def terms(self, rows: CountRows) -> Iterable[Floats]:
        known = np.array([level != UNKNOWN for level in rows.levels], bool)[rows.level]
        n, _, total, squares = np.where(known, rows.numbers, 0)
        mean = np.divide(total, n, out=np.zeros(len(n)), where=n != 0)
        fenced = np.clip(mean, *self.fences)
        moved = fenced != mean
        return n, np.where(moved, n * fenced, total), np.where(moved, n * fenced**2, squares)


@dataclass(frozen=True)
class Binned(Source):
    """`n` of the bins up to each edge in turn, and of those beyond the last."""

    edges: tuple[float, ...] = ()

    def terms(self, rows: CountRows) -> Iterable[Floats]:
        places = np.searchsorted(self.edges, np.array(rows.levels, float))[rows.level]
        return (rows.numbers[0] * (places == place) for place in range(len(self.edges) + 1))


TOTALS = Source(Facet.TOTAL)
