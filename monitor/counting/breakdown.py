"""One attribute's counts over a period, as a table of groups by levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from monitor.counting.count_rows import CountRows
from monitor.counting.counts import SUMS, Counts
from monitor.counting.parsing.values import group_key
from monitor.stats.arrays import Codes, Floats, compact
from monitor.stats.rates import Rate, Rates


@dataclass(frozen=True)
class Breakdown:
    """One attribute's counts: a row for each group, largest first, and a column for each level."""

    groups: list[str]
    levels: list[str]
    favorable: Floats
    n: Floats
    moments: Floats | None = None
    """`sum` and `squares`, each shaped like `n`. It is set by `of`, and kept by `onto`."""

    @classmethod
    def of(cls, counts: Counts, attribute: str) -> "Breakdown":
        its = counts.filter(pc.equal(counts["attribute"], attribute))
        return cls.of_rows(CountRows.of(its), attribute)

    @classmethod
    def of_rows(cls, rows: CountRows, attribute: str) -> "Breakdown":
        rows = rows.take(
            np.array([name == attribute for name in rows.attributes], bool)[rows.attribute]
        )
        groups, row = _in_order(rows.group, rows.groups)
        levels, column = _in_order(rows.level, rows.levels)
        shape = len(groups), len(levels)
        cell = row * len(levels) + column
        sums = [np.bincount(cell, getattr(rows, name), shape[0] * shape[1]) for name in SUMS]
        tables = np.array(sums, float).reshape(len(SUMS), *shape)
        order = np.argsort(-tables[0].sum(axis=1), kind="stable")
        tables = tables[:, order]
        groups = [groups[index] for index in order]
        return cls(groups, levels, n=tables[0], favorable=tables[1], moments=tables[2:])

    def __getitem__(self, group: str) -> Rates:
        """The group's counts by level. They are zeros for a group that is absent."""
        if group not in self.groups:
            return Rates(np.zeros(len(self.levels)), np.zeros(len(self.levels)))
        row = self.groups.index(group)
        return Rates(self.favorable[row], self.n[row])

    @property
    def sum(self) -> Floats:
        return np.zeros_like(self.n) if self.moments is None else self.moments[0]

    @property
    def squares(self) -> Floats:
        return np.zeros_like(self.n) if self.moments is None else self.moments[1]

    @property
    def everyone(self) -> Rates:
        return Rates(self.favorable.sum(axis=0), self.n.sum(axis=0))

    @property
    def sizes(self) -> dict[str, float]:
        return dict(zip(self.groups, self.n.sum(axis=1).tolist(), strict=True))

    @property
    def totals(self) -> dict[str, Rate]:
        sums = Rates(self.favorable.sum(axis=1), self.n.sum(axis=1))
        return {group: sums.at(row) for row, group in enumerate(self.groups)}

    def onto(self, levels: Sequence[str], rename: Callable[[str], str] = str) -> "Breakdown":
        """Sums the levels into new ones. `rename` names the new level of each old one."""
        place = {level: column for column, level in enumerate(levels)}
        target = np.array([place.get(rename(level), -1) for level in self.levels], np.intp)

        def moved(table: Floats) -> Floats:
            summed = np.zeros((*table.shape[:-1], len(levels) + 1))
            np.add.at(summed.T, target, table.T)
            return summed[..., :-1]

        moments = None if self.moments is None else moved(self.moments)
        return Breakdown(self.groups, list(levels), moved(self.favorable), moved(self.n), moments)

    def spelling(self, group: str) -> str | None:
        """The data's spelling of a group that the settings name."""
        return next((name for name in self.groups if group_key(name) == group_key(group)), None)


def _in_order(codes: Codes, names: list[str]) -> tuple[list[str], Codes]:
    """The names that occur, sorted, and each row's place among them."""
    codes, used = compact(codes, len(names))
    ordered, places = np.unique(np.array(names, object)[used], return_inverse=True)
    return ordered.tolist(), places[codes]
