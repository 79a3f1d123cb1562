"""An attribute's counts by group and level, and the reference and threshold that they show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from monitor.config.model import Grouping, Model, ReferenceRule
from monitor.counting.counts import NO_GROUP, SUMS, CountRows, Counts
from monitor.counting.decisions import closed_above, live_threshold
from monitor.counting.values import group_key
from monitor.stats.arrays import Codes, Floats, compact
from monitor.stats.floor import ABSENT, LEAST_PERCENT, best_off, contenders
from monitor.stats.rates import Rate, Rates

HIGHEST, LARGEST = "highest", "largest"

FOLLOWS = 0.9
"""The share of decisions that one threshold must reproduce to count as the rule in force."""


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


@dataclass(frozen=True)
class Reference:
    group: str | None
    why: str
    contenders: int = 0
    """Where it was chosen as the best off, how many groups could be that."""


def wanted_reference(grouping: Grouping, rule: ReferenceRule | None = None) -> str:
    """A group's name, HIGHEST or LARGEST. A `rule` overrides the settings."""
    return rule or grouping.reference or grouping.reference_rule or HIGHEST


def fixed_reference(sizes: Mapping[str, float], wanted: str) -> str | None:
    """The named group in the data's spelling, or else the largest. No luck has a say in it."""
    if wanted in (HIGHEST, LARGEST):
        known = [group for group, size in sizes.items() if size > 0 and group not in NO_GROUP]
        return max(known, key=sizes.__getitem__, default=None)
    named = group_key(wanted)
    return next((group for group in sizes if group_key(group) == named), wanted)


def floor_reference(groups: Sequence[str], wanted: str, fixed: str | None) -> int | None:
    """Its place as `judge_floor` takes it: None for the best off."""
    if wanted == HIGHEST:
        return None
    return groups.index(fixed) if fixed in groups else ABSENT


def choose_reference(totals: Breakdown, wanted: str, min_sample: int) -> Reference:
    groups, rates = known_groups(totals)
    if wanted != HIGHEST or not groups:
        why = "the largest" if wanted in (HIGHEST, LARGEST) else "as named"
        return Reference(fixed_reference(totals.sizes, wanted), why)
    best = int(best_off(rates, min_sample))
    if best < 0:  # every group is under `min_sample`
        return Reference(groups[int(best_off(rates, 0))] if rates.n.any() else None, "the best off")
    why = "the best off"
    if (rates.favorable * rates.n[best] > rates.favorable[best] * rates.n).any():
        why += f" with at least {min_sample:,} decisions and {LEAST_PERCENT}% of the known ones"
    return Reference(groups[best], why, int(contenders(rates, min_sample).sum()))


def known_groups(totals: Breakdown) -> tuple[list[str], Rates]:
    """Largest first, without UNKNOWN and OVERFLOW."""
    known = {group: rate for group, rate in totals.totals.items() if group not in NO_GROUP}
    return list(known), Rates.of(known.values())


class Scale(NamedTuple):
    """The score bins from best to worst. Threshold `i` grants the bins up to and including `i`."""

    levels: list[str]
    thresholds: list[float]
    operator: str
    """How a favourable score compares with the threshold."""
    live: int | None
    """The threshold that the settings state, or else the one that best fits the decisions."""
    agreement: float
    """The share of decisions that the live threshold reproduces."""

    @property
    def higher_is_better(self) -> bool:
        return self.operator.startswith(">")

    def granted(self, rates: Rates) -> Rates:
        """What each threshold would grant. `rates` must be in the order of `levels`."""
        reached = np.cumsum(rates.n)[: len(self.thresholds)]
        return Rates(reached, np.full(len(reached), rates.n.sum()))

    def rule(self, index: int) -> str:
        return f"{self.operator} {self.thresholds[index]:g}"


def scale_of(model: Model, scores: Breakdown) -> Scale | None:
    """Reads the scale off the counts by score bin. None if they allow no threshold."""
    if not scores.levels:
        return None
    stated = live_threshold(model)
    names = {float(level): level for level in scores.levels}
    if stated is not None:
        names.setdefault(stated, str(stated))
    edges = sorted(names)
    rising = scores.onto([names[edge] for edge in edges]).everyone
    falling = rising.where(slice(None, None, -1))
    if stated is None:
        higher = errors_by_threshold(falling).min() <= errors_by_threshold(rising).min()
    else:
        higher = not closed_above(model)
    ordered = edges[::-1] if higher else edges
    # A bin is named for the edge that it holds. Met from the other side, that edge is left out.
    inclusive = bool(higher) != closed_above(model)
    thresholds = ordered if inclusive else ordered[1:]
    errors = errors_by_threshold(falling if higher else rising)[: len(thresholds)]
    if not thresholds:
        return None
    live = int(errors.argmin()) if stated is None else thresholds.index(stated)
    operator = (">" if higher else "<") + "=" * inclusive
    agreement = 1 - float(errors[live] / rising.n.sum())
    return Scale([names[edge] for edge in ordered], thresholds, operator, live, agreement)


def errors_by_threshold(rates: Rates) -> Floats:
    """The decisions that each threshold fails to reproduce, from bins ordered best first."""
    errors: Floats = (
        np.cumsum(rates.n - rates.favorable) + rates.favorable.sum() - np.cumsum(rates.favorable)
    )
    return errors
