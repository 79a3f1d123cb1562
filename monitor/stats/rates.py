"""A favourable rate as its two counts, with exact arithmetic and intervals."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places, defined

DRAWS = 2000
TAIL = 0.025
Z = 1.959963984540054
"""The normal quantile that leaves `TAIL` above it."""
_LEANING = 0.75
_GROUP, _REFERENCE = 0, 1
"""The two sides of a comparison draw apart, even where their counts are equal."""

Interval = tuple[float, float]
Draws = Floats
"""Two rows of plausible rates: leaning low, and leaning high."""

_WORST_CONDITION = 1e8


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


@lru_cache(maxsize=256)
def _draw_rates(rate: Rate, seed: int, side: int) -> Draws:
    """The same counts draw the same rates, whatever else is in the data. Do not change them.

    Resampling rows gives an interval of no width at 0 of n and n of n. This is the Bayesian
    bootstrap (Rubin 1981), whose random weights sum to a gamma draw for each outcome, with one
    imagined decision added. Most of it leans towards the limit that is being found, and the
    outcomes share the rest. With no leaning this is the Jeffreys interval, which covers too seldom
    in small groups; with all of it leaning, Clopper and Pearson's, which is wider than it needs to
    be.
    """
    rng = np.random.default_rng([seed, side, round(rate.favorable), round(rate.n)])
    shared = (1 - _LEANING) / 2
    favorable = rng.standard_gamma(rate.favorable + shared, DRAWS)
    unfavorable = rng.standard_gamma(rate.unfavorable + shared, DRAWS)
    leaning = rng.standard_gamma(_LEANING, DRAWS)
    rates = np.stack([favorable, favorable + leaning]) / (favorable + unfavorable + leaning)
    # A rate of none cannot be lower, nor a rate of all higher.
    if not rate.favorable:
        rates[0] = 0
    if not rate.unfavorable:
        rates[1] = 1
    return rates


def ratio_interval(group: Rate, reference: Rate, seed: int = 0) -> Interval | None:
    """The 95% interval of DI. None where DI is undefined."""
    if not group.n or not reference.favorable:
        return None
    return _limits(_ratio_draws(group, reference, seed))


def _ratio_draws(group: Rate, reference: Rate, seed: int) -> Draws:
    # A sliver of a favourable decision, as probabilities give, can draw a rate of zero.
    divisor = np.maximum(_draw_rates(reference, seed, _REFERENCE)[::-1], 1e-300)
    return _draw_rates(group, seed, _GROUP) / divisor


def drawn_bounds(
    group: Rates, reference: Rates, z_low: Floats, z_high: Floats, seed: int = 0
) -> tuple[Floats, Floats]:
    """`ratio_bounds` by the bootstrap, for one row of groups."""
    bounds = np.full((2, len(group.n)), np.nan)
    for index in np.flatnonzero((group.n > 0) & (reference.n > 0)).tolist():
        tails = NormalDist().cdf(-z_low[index]), NormalDist().cdf(-z_high[index])
        bounds[:, index] = _limits(_ratio_draws(group.at(index), reference.at(index), seed), tails)
    return bounds[0], np.where(reference.favorable > 0, bounds[1], np.inf)


def difference_interval(group: Rate, reference: Rate, seed: int = 0) -> Interval | None:
    """The 95% interval of the group's rate minus the reference's. None if either is absent."""
    if not group.n or not reference.n:
        return None
    subtracted = _draw_rates(reference, seed, _REFERENCE)[::-1]
    return _limits(_draw_rates(group, seed, _GROUP) - subtracted)


def _limits(draws: Draws, tails: Interval = (TAIL, TAIL)) -> Interval:
    size = draws.shape[1]
    below, above = (max(int(tail * (size + 1)) - 1, 0) for tail in tails)
    ordered = np.sort(draws)
    return float(ordered[0, below]), float(ordered[1, size - 1 - above])


def rate_limit(rates: Rates, z: Floats | float) -> Floats:
    """Wilson's score limit with the correction for continuity: the lower one for a negative `z`."""
    favorable = np.clip(rates.favorable + np.sign(z) / 2, 0, rates.n)
    spread = np.sqrt(favorable * (1 - favorable / np.maximum(rates.n, 1e-300)) + z**2 / 4)
    return np.clip((favorable + z**2 / 2 + z * spread) / (rates.n + z**2), 0, 1)


def lowest_ratio(top: Floats, top_low: Floats, bottom: Floats, bottom_high: Floats) -> Floats:
    """The lower limit of `top / bottom`, from a limit of each (Donner and Zou 2012).

    The upper limit is one over the lower limit of `bottom / top`.
    """
    product = top * bottom
    above, below = top_low * (2 * top - top_low), bottom_high * (2 * bottom - bottom_high)
    root = product + np.sqrt(np.maximum(product**2 - above * below, 0))
    return np.where(top == 0, 0, above / root)


def ratio_bounds(
    group: Rates, reference: Rates, z_low: Floats | float = Z, z_high: Floats | float = Z
) -> tuple[Floats, Floats]:
    """The limits of a ratio of rates in closed form. NaN if either side has no decisions."""
    with np.errstate(divide="ignore", invalid="ignore"):
        rate, reference_rate = group.favorable / group.n, reference.favorable / reference.n
        low = lowest_ratio(
            rate, rate_limit(group, -z_low), reference_rate, rate_limit(reference, z_low)
        )
        high = 1 / lowest_ratio(
            reference_rate, rate_limit(reference, -z_high), rate, rate_limit(group, z_high)
        )
    present = (group.n > 0) & (reference.n > 0)
    return np.where(present, low, np.nan), np.where(present, high, np.nan)


def ratio_estimates(group: Rates, reference: Rates) -> list[tuple[float | None, Interval | None]]:
    """A DI and its 95% interval for each level, such as a stratum. None where undefined."""
    ratios, (lows, highs) = rate_ratio(group, reference), ratio_bounds(group, reference)
    return [
        (None, None) if math.isnan(di) else (di, (low, high))
        for di, low, high in zip(ratios.tolist(), lows.tolist(), highs.tolist(), strict=True)
    ]


def unmixed_rates(overlap: Rates) -> tuple[Floats, Floats] | None:
    """Each group's rate and their covariance; None if the probabilities cannot tell groups apart.

    `overlap` holds, for each pair of groups, the sum of the products of their probabilities.

    Weighting each decision by its probabilities mixes the groups, and so pulls DI towards 1 (Chen
    and others 2019). Regressing the outcome on the probabilities undoes the mixing, where they are
    calibrated and bear on the outcome only through the group. The truth usually lies between the
    two.
    """
    size = np.sqrt(np.diag(overlap.n))
    if np.linalg.cond(overlap.n / np.outer(size, size)) > _WORST_CONDITION:
        return None
    inverse = np.linalg.inv(overlap.n)
    rates = inverse @ overlap.favorable.sum(axis=1)
    # Each pair's residuals are taken about its own mean, which can only overstate them. The
    # imagined decisions keep a group with one outcome alone from seeming certain.
    padding = np.diag(np.diag(overlap.n) / overlap.n.sum(axis=1))
    mean = (overlap.favorable + 2 * padding) / np.maximum(overlap.n + 4 * padding, 1e-300)
    return rates, inverse @ (overlap.n * mean * (1 - mean)) @ inverse


def unmixed_ratio(
    rates: Floats, covariance: Floats, group: int, reference: int
) -> tuple[float | None, Interval]:
    """DI and Fieller's interval, which has no upper end if the reference's rate may be zero."""
    top, bottom = float(rates[group]), float(rates[reference])
    di = max(top, 0) / bottom if bottom > 0 else None
    a = bottom**2 - Z**2 * covariance[reference, reference]
    b = top * bottom - Z**2 * covariance[group, reference]
    c = top**2 - Z**2 * covariance[group, group]
    if di is None or a <= 0:
        return di, (0.0, math.inf)
    reach = math.sqrt(max(b**2 - a * c, 0))
    return di, (max(float((b - reach) / a), 0.0), max(float((b + reach) / a), 0.0))
