"""Rows of counts as plain arrays, with places in short lists in place of their times and text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config.durations import HOUR
from monitor.counting.counts import Counts
from monitor.counting.decisions import Times
from monitor.counting.summing.memberships import compact
from monitor.signals.series.keys import Key
from monitor.stats.arrays import Bools, Floats, Places


@dataclass(slots=True)
class Cells:
    """Every entry of `times`, `keys` and `levels` occurs in some row."""

    times: Times
    """In order."""
    keys: list[Key]
    levels: list[str]
    time: Places
    key: Places
    level: Places
    n: Floats
    favorable: Floats

    @classmethod
    def of(cls, counts: Counts) -> "Cells":
        """The text may be packed as dictionaries."""
        (times, time), (attributes, attribute), (groups, group), (levels, level) = (
            _encoded(counts[name]) for name in ("time", "attribute", "group", "level")
        )
        in_order, place = np.unique(np.array(times, np.int64), return_inverse=True)
        key, pairs = compact(attribute * len(groups) + group, len(attributes) * len(groups))
        keys = [Key(attributes[pair // len(groups)], groups[pair % len(groups)]) for pair in pairs]
        level, used = compact(level, len(levels))
        numbers = counts["n"].to_numpy(), counts["favorable"].to_numpy()
        return cls(in_order, keys, [levels[own] for own in used], place[time], key, level, *numbers)

    def take(self, rows: slice | Bools) -> "Cells":
        time, times = compact(self.time[rows], len(self.times))
        key, keys = compact(self.key[rows], len(self.keys))
        level, levels = compact(self.level[rows], len(self.levels))
        lists = [self.keys[own] for own in keys], [self.levels[own] for own in levels]
        numbers = self.n[rows], self.favorable[rows]
        return Cells(self.times[times], *lists, time, key, level, *numbers)

    def between(self, start: float, end: float) -> "Cells":
        if not len(self.times) or (start <= self.times[0] and self.times[-1] < end):
            return self
        return self.take(((self.times >= start) & (self.times < end))[self.time])

    def in_hours(self, until: float) -> "Cells":
        """With the buckets before `until` summed by the hour."""
        starts = np.where(self.times < until, self.times // HOUR * HOUR, self.times)
        times, place = np.unique(starts, return_inverse=True)
        return replace(self, times=times, time=place[self.time])

    def renamed(self, names: Mapping[str, str]) -> "Cells":
        """Without the attributes that `names` lacks. Counts of no attribute stay."""
        known = [not attribute or attribute in names for attribute, _ in self.keys]
        cells = self if all(known) else self.take(np.array(known)[self.key])
        keys = [Key(names.get(attribute, ""), group) for attribute, group in cells.keys]
        return replace(cells, keys=keys)


def _encoded(column: pa.ChunkedArray) -> tuple[list[Any], Places]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.intp)
