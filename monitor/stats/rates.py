"""A favourable rate as its two counts, and exact arithmetic on it."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places, defined


class Rate(NamedTuple):
    """So many favourable decisions of `n`."""

    favorable: float
    n: float

    @property
    def value(self) -> float | None:
        return ratio(self.favorable, self.n)

    @property
    def unfavorable(self) -> float:
        return max(self.n - self.favorable, 0)

    def flipped(self) -> "Rate":
        """The rate of unfavourable decisions."""
        return Rate(self.unfavorable, self.n)


class Rates(NamedTuple):
    """One group's counts, with an entry for each stratum, threshold or other level."""

    favorable: Floats
    n: Floats

    @classmethod
    def of(cls, rates: Iterable[Rate]) -> "Rates":
        favorable, n = np.array(list(rates), float).reshape(-1, 2).T
        return cls(favorable, n)

    def where(self, kept: Bools | Places | slice) -> "Rates":
        return Rates(self.favorable[kept], self.n[kept])

    def summed(self, into: Places) -> "Rates":
        """Fewer entries: each one is added to the new entry that `into` gives for it."""
        favorable, n = (np.bincount(into, counts).astype(np.float64) for counts in self)
        return Rates(favorable, n)

    def flipped(self) -> "Rates":
        """The rates of unfavourable decisions."""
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


def rate_ratio(group: Rates | Rate, reference: Rates | Rate) -> Floats:
    """DI, at any number of levels. NaN if a group is absent or the reference's rate is zero."""
    # One division rounds once: 60/100 against 75/100 is 0.8, not 0.7999999999999999.
    divisor = np.multiply(group.n, reference.favorable, dtype=float)
    dividend = np.multiply(group.favorable, reference.n, dtype=float)
    ratio: Floats = dividend / np.where(divisor > 0, divisor, np.nan)
    return ratio


def disparate_impact(group: Rate, reference: Rate) -> float | None:
    return defined(float(rate_ratio(group, reference)))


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
    return weighted_quantiles(values, weights, [share])[0]


def weighted_quantiles(values: Floats, weights: Floats, shares: Sequence[float]) -> list[float]:
    """Halfway between two values where a share falls between them, as a median is.

    Some weight must be above zero.
    """
    if weights.min() == weights.max():  # as for single decisions, which may be too many to sort
        return list(map(float, np.quantile(values, shares, method="averaged_inverted_cdf")))
    order = np.flatnonzero(weights)
    order = order[np.argsort(values[order])]
    reached = np.cumsum(weights[order])
    targets = np.multiply(shares, reached[-1])
    first = order[np.searchsorted(reached, targets, side="left")]
    last = order[np.searchsorted(reached[:-1], targets, side="right")]
    return list(map(float, (values[first] + values[last]) / 2))
