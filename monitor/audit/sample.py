"""What an audit looks at: one model's counts over a period, from whichever source."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from monitor.config.model import Model
from monitor.counting.counter import Rows
from monitor.counting.counts import OVERFLOW, SCHEMA, UNKNOWN, Counts, Facet
from monitor.counting.values import key_of
from monitor.stats.rates import Rate, Rates, Vector

NO_GROUP = (UNKNOWN, OVERFLOW)
"""Counted and shown, but never a reference and never judged."""


@dataclass(frozen=True)
class Breakdown:
    """One attribute's counts: a row for each group, largest first, and a column for each level."""

    groups: list[str]
    levels: list[str]
    favorable: Vector
    n: Vector

    @classmethod
    def of(cls, counts: Counts, attribute: str) -> "Breakdown":
        own = counts.filter(pc.equal(counts["attribute"], attribute))
        (groups, row), (levels, column) = (_encoded(own, name) for name in ("group", "level"))
        shape = len(groups), len(levels)
        cell = row * len(levels) + column
        favorable, n = (
            np.bincount(cell, own[name].to_numpy(), shape[0] * shape[1])
            .astype(float)
            .reshape(shape)
            for name in ("favorable", "n")
        )
        order = np.argsort(-n.sum(axis=1), kind="stable")
        return cls([groups[index] for index in order], levels, favorable[order], n[order])

    def __getitem__(self, group: str) -> Rates:
        """Zeros for a group that is absent."""
        if group not in self.groups:
            return Rates(np.zeros(len(self.levels)), np.zeros(len(self.levels)))
        row = self.groups.index(group)
        return Rates(self.favorable[row], self.n[row])

    @property
    def everyone(self) -> Rates:
        return Rates(self.favorable.sum(axis=0), self.n.sum(axis=0))

    @property
    def totals(self) -> dict[str, Rate]:
        sums = Rates(self.favorable.sum(axis=1), self.n.sum(axis=1))
        return {group: sums.at(row) for row, group in enumerate(self.groups)}

    def onto(self, levels: Sequence[str], rename: Callable[[str], str] = str) -> "Breakdown":
        """With these columns, each the sum of the levels that `rename` gives its name."""
        place = {level: column for column, level in enumerate(levels)}
        target = np.array([place.get(rename(level), -1) for level in self.levels], np.intp)
        favorable, n = (np.zeros((len(self.groups), len(levels) + 1)) for _ in range(2))
        np.add.at(favorable, (slice(None), target), self.favorable)
        np.add.at(n, (slice(None), target), self.n)
        return Breakdown(self.groups, list(levels), favorable[:, :-1], n[:, :-1])

    def spelling(self, group: str) -> str | None:
        """The data's spelling of a group that the settings name."""
        return next((own for own in self.groups if key_of(own) == key_of(group)), None)


def _encoded(counts: Counts, column: str) -> tuple[list[str], np.ndarray]:
    values = pc.unique(counts[column]).sort()
    return values.to_pylist(), pc.index_in(counts[column], values).to_numpy().astype(np.intp)


class Feature(NamedTuple):
    """The counts by a column's values."""

    counts: Counts
    sums: Counts | None = None
    """For a number, its sum in `n`. The levels of `counts` are then rounded values."""


class MedianSplit(NamedTuple):
    """The counts with `favorable` meaning a score on the better side of the median."""

    median: float
    higher: Counts
    lower: Counts


@dataclass(frozen=True)
class Sample:
    model: Model
    source: str
    rows: Rows
    span: tuple[float, float] | None
    """The times of the first and the last decision."""
    counts: Mapping[Facet, Counts]
    features: Mapping[str, Feature] = field(default_factory=dict)
    median_split: MedianSplit | None = None
    references: Mapping[str, str] = field(default_factory=dict)
    """The groups that the daemon has pinned, by attribute."""
    notes: Sequence[str] = ()

    def breakdown(self, facet: Facet | str, attribute: str | None = None) -> Breakdown:
        """By default under the first attribute, which like any other holds every decision."""
        counts = self.counts.get(facet, SCHEMA.empty_table())  # type: ignore[call-overload]
        name = self.model.attributes[0].field if attribute is None else attribute
        return Breakdown.of(counts, name)
