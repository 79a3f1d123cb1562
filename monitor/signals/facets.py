"""The ways in which a facet's stored rows become a timeline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config.durations import HOUR, MINUTE
from monitor.counting.counts import PACKED, SUMS, UNKNOWN, Counts, Facet, packed_text, unpack
from monitor.signals.report import Key
from monitor.signals.timeline import Timeline
from monitor.stats.arrays import Bools, Codes, Floats, Places, Times, clipped, compact


@dataclass(frozen=True)
class CountRows:
    """Rows of counts as plain arrays, with their text as codes."""

    time: Times
    attribute: Codes
    group: Codes
    level: Codes
    n: Floats
    favorable: Floats
    sum: Floats
    squares: Floats
    attributes: list[str]
    groups: list[str]
    levels: list[str]

    @classmethod
    def of(cls, counts: Counts) -> "CountRows":
        attributes, attribute = _encoded(counts["attribute"])
        groups, group = _encoded(counts["group"])
        levels, level = _encoded(counts["level"])
        n, favorable, total, squares = (counts[name].to_numpy() for name in SUMS)
        time = counts["time"].to_numpy()
        return cls(
            time, attribute, group, level, n, favorable, total, squares, attributes, groups, levels
        )

    def as_counts(self) -> Counts:
        texts = (
            (self.attribute, self.attributes),
            (self.group, self.groups),
            (self.level, self.levels),
        )
        keys = [
            packed_text(codes.astype(np.int32), pa.array(names, pa.string()))
            for codes, names in texts
        ]
        columns = [self.time, *keys, self.n, self.favorable, self.sum, self.squares]
        return unpack([pa.RecordBatch.from_arrays(columns, schema=PACKED)])

    def take(self, rows: slice | Places | Bools) -> "CountRows":
        return CountRows(
            self.time[rows],
            self.attribute[rows],
            self.group[rows],
            self.level[rows],
            self.n[rows],
            self.favorable[rows],
            self.sum[rows],
            self.squares[rows],
            self.attributes,
            self.groups,
            self.levels,
        )

    def renamed(self, names: Mapping[str, str]) -> "CountRows":
        """Drops the attributes that `names` lacks. Counts of no attribute stay."""
        known = np.array([not name or name in names for name in self.attributes])[self.attribute]
        rows = self if known.all() else self.take(known)
        shown = [names.get(name, "") for name in self.attributes]
        distinct = list(dict.fromkeys(shown))  # an attribute may be stored under two names
        codes = np.array([distinct.index(name) for name in shown], np.intp)
        return replace(rows, attribute=codes[rows.attribute], attributes=distinct)

    def with_number(self) -> "CountRows":
        """Drops the rows of decisions that lacked the facet's number."""
        if UNKNOWN not in self.levels:
            return self
        return self.take(self.level != self.levels.index(UNKNOWN))


def _encoded(column: pa.ChunkedArray) -> tuple[list[Any], Codes]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.intp)


@dataclass(frozen=True)
class Source:
    """A facet, summed to the terms `n` and `favorable`. Subclasses have other terms."""

    facet: Facet
    by_level: bool = False
    """Each level is a key of its own."""

    def timeline(self, rows: CountRows, minutes_since: float = -np.inf) -> Timeline:
        """Buckets are hours, and from `minutes_since` on as fine as the rows are."""
        times, bucket = _buckets(rows.time, minutes_since)
        keys, key = self._keys(rows)
        sums = self.add_up(rows, key * len(times) + bucket, len(keys) * len(times))
        table = np.asarray(sums, float).reshape(len(sums), len(keys), len(times))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return Timeline(times, tuple(sorted(keys)), table.take(order, axis=1))

    def add_up(self, rows: CountRows, cell: Codes, cells: int) -> list[Any]:
        """Each term's sum in each cell, given each row's cell."""
        return [np.bincount(cell, term, cells) for term in (rows.n, rows.favorable)]

    def _keys(self, rows: CountRows) -> tuple[list[Key], Codes]:
        levels = rows.levels if self.by_level else [""]
        codes = rows.attribute * len(rows.groups) + rows.group
        if self.by_level:
            codes = codes * len(levels) + rows.level
        key, used = compact(codes, len(rows.attributes) * len(rows.groups) * len(levels))
        keys = []
        for code in used.tolist():
            rest, level = divmod(code, len(levels))
            attribute, group = divmod(rest, len(rows.groups))
            keys.append(Key(rows.attributes[attribute], rows.groups[group], levels[level]))
        return keys, key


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
