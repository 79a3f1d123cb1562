"""Intervals from counts, at a cost that does not depend on the number of rows.

Resampling rows gives an interval of no width at 0 of n and n of n. This is the Bayesian bootstrap
(Rubin 1981), whose random weights sum to a gamma draw for each outcome, with one imagined decision
added. Most of it leans towards the limit that is being found, and the outcomes share the rest.
With no leaning this is the Jeffreys interval, which covers too seldom in small groups; with all of
it leaning, Clopper and Pearson's, which is wider than it needs to be.
"""

from functools import lru_cache

import numpy as np

from monitor.stats.arrays import Floats
from monitor.stats.rates import Rate, Rates

DRAWS = 2000
TAIL = 0.025
Z = 1.959963984540054
"""The normal quantile that leaves `TAIL` above it."""
_LEANING = 0.75

Interval = tuple[float, float]
Draws = Floats
"""Two rows of plausible rates: leaning low, and leaning high."""


def draw_rates(rate: Rate, rng: np.random.Generator, draws: int = DRAWS) -> Draws:
    shared = (1 - _LEANING) / 2
    favorable = rng.standard_gamma(rate.favorable + shared, draws)
    unfavorable = rng.standard_gamma(rate.unfavorable + shared, draws)
    leaning = rng.standard_gamma(_LEANING, draws)
    rates = np.stack([favorable, favorable + leaning]) / (favorable + unfavorable + leaning)
    # A rate of none cannot be lower, nor a rate of all higher.
    if not rate.favorable:
        rates[0] = 0
    if not rate.unfavorable:
        rates[1] = 1
    return rates


def ratio_interval(group: Rate, reference: Rate, seed: int = 0) -> Interval | None:
    if not group.n or not reference.favorable:
        return None
    # A sliver of a favourable decision, as probabilities give, can draw a rate of zero.
    divisor = np.maximum(_seeded(reference, seed, 1)[::-1], 1e-300)
    return _limits(_seeded(group, seed, 0) / divisor)


def difference_interval(group: Rate, reference: Rate, seed: int = 0) -> Interval | None:
    if not group.n or not reference.n:
        return None
    return _limits(_seeded(group, seed, 0) - _seeded(reference, seed, 1)[::-1])


@lru_cache(maxsize=16)
def _seeded(rate: Rate, seed: int, side: int) -> Draws:
    """The same counts draw the same rates, whatever else is in the data."""
    entropy = [seed, side, round(rate.favorable), round(rate.n)]
    return draw_rates(rate, np.random.default_rng(entropy))


def _limits(draws: Draws) -> Interval:
    size = draws.shape[1]
    rank = max(int(TAIL * (size + 1)) - 1, 0)
    ordered = np.sort(draws)
    return float(ordered[0, rank]), float(ordered[1, size - 1 - rank])


def rate_limits(rates: Rates) -> tuple[Floats, Floats]:
    """Wilson's score interval for each rate, with the correction for continuity."""

    def limit(favorable: Floats, sign: int) -> Floats:
        favorable = np.clip(favorable + sign / 2, 0, rates.n)
        spread = np.sqrt(favorable * (1 - favorable / np.maximum(rates.n, 1e-300)) + Z**2 / 4)
        return np.clip((favorable + Z**2 / 2 + sign * Z * spread) / (rates.n + Z**2), 0, 1)

    return limit(rates.favorable, -1), limit(rates.favorable, 1)


def ratio_limits(group: Rates, reference: Rates) -> tuple[Floats, Floats, Floats]:
    """DI and its limits at many levels at once, NaN where undefined.

    In closed form, for curves and strata: Donner and Zou's (2012) recovery of variance estimates.
    """
    (low, high), (reference_low, reference_high) = rate_limits(group), rate_limits(reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        rate, reference_rate = group.favorable / group.n, reference.favorable / reference.n
        product = rate * reference_rate

        def root(own: Floats, other: Floats) -> tuple[Floats, Floats, Floats]:
            top, bottom = own * (2 * rate - own), other * (2 * reference_rate - other)
            return top, bottom, product + np.sqrt(np.maximum(product**2 - top * bottom, 0))

        top, _, lower_root = root(low, reference_high)
        _, bottom, upper_root = root(high, reference_low)
        di = group.favorable * reference.n / (group.n * reference.favorable)
        limits = di, np.where(rate > 0, top / lower_root, 0), upper_root / bottom
    di, lower, upper = (np.where(np.isfinite(di), values, np.nan) for values in limits)
    return di, lower, upper


def ratio_estimates(group: Rates, reference: Rates) -> list[tuple[float | None, Interval | None]]:
    """`ratio_limits` as a DI and an interval for each level, None where undefined."""
    columns = (values.tolist() for values in ratio_limits(group, reference))
    return [
        (None, None) if np.isnan(di) else (di, (low, high))
        for di, low, high in zip(*columns, strict=True)
    ]
