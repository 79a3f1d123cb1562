"""Intervals from counts, at a cost that does not depend on the number of rows."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from monitor.stats.arrays import Floats
from monitor.stats.rates import Rate, Rates, rate_ratio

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
