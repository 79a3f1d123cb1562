"""Tests of whether rates differ."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from monitor.stats.arrays import Bools, Floats
from monitor.stats.rates import Rate, Rates

ALPHA = 0.05
_COINCIDENCE = 1e-4
"""Two sources hold the same records if chance makes different ones agree so well this seldom."""
_EXACT_UP_TO_SPREAD = 10_000
"""A wider distribution takes 400 million decisions, and is normal to the digits shown."""


def permutation_p(group: Rate, reference: Rate) -> float | None:
    """The two-sided p-value over every shuffle of the group labels: Fisher's exact test.

    Shuffling makes the group's favourable count hypergeometric, so nothing needs to be drawn.
    Fractional counts are rounded.
    """
    observed, refused = round(group.favorable), round(group.unfavorable)
    n = observed + refused
    favorable = observed + round(reference.favorable)
    unfavorable = refused + round(reference.unfavorable)
    total = favorable + unfavorable
    if not 0 < n < total:
        return None
    mean = n * favorable / total
    spread = math.sqrt(mean * unfavorable / total * (total - n) / (total - 1))
    if spread > _EXACT_UP_TO_SPREAD:
        return normal_p((observed - mean) / spread)
    reach = 40 * spread + 500  # Beyond it, probabilities are too small for a float.
    first = max(0, n - unfavorable, int(mean - reach))
    last = min(n, favorable, int(mean + reach))
    if not first <= observed <= last:
        return 0.0
    k = np.arange(first, last, dtype=np.float64)
    steps = np.log((favorable - k) * (n - k) / ((k + 1) * (unfavorable - n + k + 1)))
    log_odds = np.concatenate([[0], np.cumsum(steps)])
    odds = np.exp(log_odds - log_odds.max())
    as_rare = log_odds <= log_odds[observed - first] + 1e-7
    return min(float(odds[as_rare].sum() / odds.sum()), 1.0)


def normal_p(z: float) -> float:
    """Two-sided."""
    return math.erfc(abs(z) / math.sqrt(2))


def match_beyond_chance(matches: Bools, sizes: ArrayLike, regularity: float = 0) -> bool:
    """Whether too many counts of these sizes equal another source's for that to be chance.

    Whatever its mean, a Poisson count is exactly k with a chance below 1 / sqrt(2 pi k). Counts
    that vary less agree as often as their `regularity` says.
    """
    if not matches.any():
        return False
    from scipy.special import bdtrc  # Slow to import, and few loads overlap.

    each = max(float(np.mean(np.multiply(2 * np.pi, sizes) ** -0.5)), regularity)
    return bool(bdtrc(matches.sum() - 1, len(matches), each) <= _COINCIDENCE)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusts for asking several times, so that the chance of any false finding keeps its level.

    None stands for a test that was not made, and stays None.
    """
    tested = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, place) in enumerate(tested):
        highest = max(highest, p * (len(tested) - rank))
        adjusted[place] = min(highest, 1.0)
    return adjusted


def log_rates(rates: Rate | Rates) -> tuple[Floats, Floats]:
    """Log rates and their variances, with half a decision added to each outcome to stay finite."""
    favorable, n = np.add(rates.favorable, 0.5), np.add(rates.n, 1)
    return np.log(favorable / n), 1 / favorable - 1 / n


def log_rate(rate: Rate) -> float:
    return float(log_rates(rate)[0])


def log_di(group: Rate, reference: Rate) -> float:
    return log_rate(group) - log_rate(reference)


def change_p(before: tuple[Rate, Rate], after: tuple[Rate, Rate]) -> float | None:
    """Whether DI differs between two independent samples, each a group and its reference."""
    rates = (*before, *after)
    if not all(rate.n for rate in rates):
        return None
    variance = sum(float(log_rates(rate)[1]) for rate in rates)
    return normal_p((log_di(*after) - log_di(*before)) / math.sqrt(variance))
