"""Counts as dense arrays over time, which is the form that signals read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.config.durations import HOUR
from monitor.counting.counts import Counts, Facet
from monitor.counting.decisions import Times
from monitor.stats.arrays import Floats


class Key(NamedTuple):
    """What a series is about. Without a group, it is the sum over the attribute's groups."""

    attribute: str
    group: str


WHOLE = Key("", "")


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


def by_verdict(facet: Facet) -> Terms:
    """Decisions at level 0 and at level 1, then the favourable ones of each."""
    return Terms(facet, "verdicts", lambda level: [level == "0", level == "1"], 2, True)


@dataclass(frozen=True)
class Timeline:
    times: Times
    """The start of each bucket that holds anything, in order."""
    keys: list[Key]
    sums: Floats
    """Shaped (term, bucket, series)."""

    @classmethod
    def of(cls, counts: Counts, terms: Terms) -> "Timeline":
        times, bucket = np.unique(counts["time"].to_numpy(), return_inverse=True)
        attributes, attribute = _encoded(counts["attribute"])
        groups, group = _encoded(counts["group"])
        levels, level = _encoded(counts["level"])
        pair = attribute * len(groups) + group
        occurs = np.bincount(pair) > 0
        pairs = (divmod(own, len(groups)) for own in np.flatnonzero(occurs).tolist())
        keys = [Key(attributes[a], groups[g]) for a, g in pairs]
        cell = bucket * len(keys) + (np.cumsum(occurs) - 1)[pair]
        weights = np.array([terms.weigh(own) for own in levels], float).reshape(-1, terms.size)
        sums = [
            np.bincount(cell, counts[column].to_numpy() * weight[level], len(times) * len(keys))
            for column in ("n", "favorable")[: 1 + terms.favorable]
            for weight in weights.T
        ]
        stacked = np.array(sums, float).reshape(len(sums), len(times), len(keys))
        return cls(times, keys, stacked)._with_totals()

    @cached_property
    def groups(self) -> list[Key]:
        return sorted(key for key in self.keys if key.attribute and key.group)

    def of_keys(self, keys: Sequence[Key]) -> Floats:
        """`sums` for these series, with zeros for any that is absent."""
        places = np.array([self._places.get(key, -1) for key in keys], np.intp)
        if not self.keys:
            return np.zeros((*self.sums.shape[:2], len(keys)))
        sums = self.sums[:, :, places]
        sums[:, :, places < 0] = 0
        return sums

    def between(self, start: float, end: float) -> "Timeline":
        rows = slice(*self.times.searchsorted([start, end]))
        return Timeline(self.times[rows], self.keys, self.sums[:, rows])

    def then(self, later: "Timeline") -> "Timeline":
        keys = self.keys + [key for key in later.keys if key not in self._places]
        parts = [own.sums if own.keys == keys else own.of_keys(keys) for own in (self, later)]
        return Timeline(np.r_[self.times, later.times], keys, np.concatenate(parts, axis=1))

    def in_buckets(self, starts: Times) -> "Timeline":
        """With each bucket moved to its entry in `starts`, which must keep them in order."""
        firsts = np.flatnonzero(np.diff(starts, prepend=starts[:1] - 1))
        sums = self.sums if len(firsts) == len(starts) else np.add.reduceat(self.sums, firsts, 1)
        return Timeline(starts[firsts], self.keys, sums)

    def in_hours(self, until: float = np.inf) -> "Timeline":
        return self.in_buckets(np.where(self.times < until, self.times // HOUR * HOUR, self.times))

    def on_grid(self, grid: Times) -> "Timeline":
        """With a bucket, even if empty, for each start in `grid`. Nothing may lie before it."""
        coarse = self.in_buckets(grid[grid.searchsorted(self.times, side="right") - 1])
        sums = np.zeros((len(self.sums), len(grid), len(self.keys)))
        sums[:, grid.searchsorted(coarse.times)] = coarse.sums
        return Timeline(grid, self.keys, sums)

    @cached_property
    def _places(self) -> dict[Key, int]:
        return {key: place for place, key in enumerate(self.keys)}

    def _with_totals(self) -> "Timeline":
        attributes = sorted({key.attribute for key in self.keys} - {""})
        if not attributes:
            return self
        member = np.array([[key.attribute == own for own in attributes] for key in self.keys])
        totals = np.tensordot(self.sums, member.astype(float), 1)
        # An attribute that was added to the settings later lacks the earlier decisions.
        fullest = np.abs(totals).sum(0).argmax(1)
        whole = totals[:, np.arange(len(self.times)), fullest, None]
        keys = [*self.keys, *(Key(attribute, "") for attribute in attributes), WHOLE]
        return Timeline(self.times, keys, np.concatenate([self.sums, totals, whole], axis=2))


def _encoded(column: pa.ChunkedArray) -> tuple[list[str], np.typing.NDArray[np.intp]]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.intp)


def references_of(keys: list[Key], references: Mapping[str, str]) -> list[Key]:
    return [Key(key.attribute, references.get(key.attribute, "\0")) for key in keys]
