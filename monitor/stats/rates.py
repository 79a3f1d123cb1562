"""A favourable rate as its two counts, and exact arithmetic on it."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.stats.arrays import Floats


class Rate(NamedTuple):
    favorable: float
    n: float

    @property
    def value(self) -> float | None:
        return ratio(self.favorable, self.n)

    @property
    def unfavorable(self) -> float:
        return max(self.n - self.favorable, 0)


class Rates(NamedTuple):
    """One group's counts, with an entry for each stratum, threshold or other level."""

    favorable: Floats
    n: Floats

    def where(self, kept: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "Rates":
        return Rates(self.favorable[kept], self.n[kept])

    def summed(self, into: NDArray[np.intp]) -> "Rates":
        """With each entry added to the one that `into` numbers."""
        favorable, n = (np.bincount(into, counts).astype(np.float64) for counts in self)
        return Rates(favorable, n)

    def flipped(self) -> "Rates":
        """With the unfavourable decisions in place of the favourable."""
        return Rates(np.maximum(self.n - self.favorable, 0), self.n)

    def at(self, index: int) -> Rate:
        return Rate(whole(self.favorable[index]), whole(self.n[index]))

    @property
    def total(self) -> Rate:
        return Rate(whole(self.favorable.sum()), whole(self.n.sum()))


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


def difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second


def pooled(rates: Iterable[Rate]) -> Rate:
    listed = list(rates)
    return Rate(sum(rate.favorable for rate in listed), sum(rate.n for rate in listed))


def disparate_impact(group: Rate, reference: Rate) -> float | None:
    """Undefined if the group is absent or the reference's rate is zero."""
    # One division rounds once: 60/100 against 75/100 is 0.8, not 0.7999999999999999.
    return ratio(group.favorable * reference.n, group.n * reference.favorable)


def is_below(floor: float, group: Rate, reference: Rate) -> bool | None:
    """Whether DI is under the floor as it was written in decimals, with no rounding."""
    if not group.n or not reference.favorable:
        return None
    left = Fraction(group.favorable) * Fraction(reference.n)
    return left < Fraction(str(floor)) * Fraction(group.n) * Fraction(reference.favorable)


def range_with_unknowns(
    group: Rate, reference: Rate, unknown: Rate
) -> tuple[float | None, float | None]:
    """The lowest and highest DI that any assignment of the unknowns to groups could give."""
    granted, refused = Rate(unknown.favorable, unknown.favorable), Rate(0, unknown.unfavorable)
    return (
        disparate_impact(pooled([group, refused]), pooled([reference, granted])),
        disparate_impact(pooled([group, granted]), pooled([reference, refused])),
    )


def whole(count: float) -> float:
    """An int where the count is whole, as it is unless groups are given as probabilities."""
    return int(count) if float(count).is_integer() else round(float(count), 6)


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """Halfway between two values where the share falls between them, as a median does."""
    order = np.flatnonzero(weights)
    order = order[np.argsort(values[order])]
    reached = np.cumsum(weights[order])
    first = np.searchsorted(reached, share * reached[-1], side="left")
    last = np.searchsorted(reached[:-1], share * reached[-1], side="right")
    return float(values[order[first]] + values[order[last]]) / 2
