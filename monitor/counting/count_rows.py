"""Counts as plain arrays: the one step between their tables and anything dense."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.counting.counts import (
    KEYS,
    PACKED,
    SUMS,
    UNKNOWN,
    Counts,
    add_packed,
    coded,
    packed_columns,
    unpack,
)
from monitor.counting.counts import merged as merged
from monitor.stats.arrays import Bools, Codes, Floats, Places, Times


class CountRows(NamedTuple):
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
        codes, names = zip(*(coded(counts[name]) for name in KEYS[1:]), strict=True)
        attribute, group, level = (one.astype(np.intp) for one in codes)
        n, favorable, total, squares = (counts[name].to_numpy() for name in SUMS)
        time = counts["time"].to_numpy()
        return cls(time, attribute, group, level, n, favorable, total, squares, *names)

    def as_counts(self) -> Counts:
        names = [pa.array(one, pa.string()) for one in (self.attributes, self.groups, self.levels)]
        texts = zip((self.attribute, self.group, self.level), names, strict=True)
        sums = self.n, self.favorable, self.sum, self.squares
        return unpack([packed_columns(self.time, texts, sums)])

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
        known = [not name or name in names for name in self.attributes]
        rows = self if all(known) else self.take(np.array(known)[self.attribute])
        # An attribute may be stored under two names.
        codes, shown = merged(rows.attribute, [names.get(name, "") for name in self.attributes])
        return rows._replace(attribute=codes, attributes=shown)

    def with_number(self) -> "CountRows":
        """Drops the rows of decisions that lacked the facet's number."""
        if UNKNOWN not in self.levels:
            return self
        return self.take(self.level != self.levels.index(UNKNOWN))


def over_time(tables: Iterable[Counts]) -> CountRows:
    """Their sum as one bucket, at time zero. It holds one of them at a time."""
    sums = [add_packed(part.set_column(0, "time", pa.repeat(0, len(part)))) for part in tables]
    if len(sums) > 1:
        sums = [add_packed(pa.Table.from_batches(sums))]
    return CountRows.of(pa.Table.from_batches(sums, PACKED))
