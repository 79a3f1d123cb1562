"""Counts as plain arrays: the one step between their tables and anything dense."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from monitor.counting.counts import PACKED, SUMS, UNKNOWN, Counts, add_packed, packed_text, unpack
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


def merged(codes: Codes, names: list[str]) -> tuple[Codes, list[str]]:
    """The codes of these names, with one code for each that stands several times."""
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}
    if len(code_of) == len(names):
        return codes, names
    return np.array([code_of[name] for name in names], np.intp)[codes], list(code_of)


def _encoded(column: pa.ChunkedArray) -> tuple[list[Any], Codes]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.intp)
