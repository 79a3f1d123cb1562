"""Tests of whether rates differ."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.stats.rates import Rate

ALPHA = 0.05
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


def chi_square_p(statistic: float, freedom: int) -> float:
    from scipy.special import chdtrc  # Slow to import, and most audits have no strata.

    return float(chdtrc(freedom, max(statistic, 0)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts for asking several times, so that the chance of any false finding keeps its level."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.asarray(p_values, dtype=np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    return [float(p) for p in adjusted]


def log_rate_variance(rate: Rate) -> float:
    """By the delta method, with half a decision added to each outcome so that it is finite."""
    return 1 / (rate.favorable + 0.5) - 1 / (rate.n + 1)


def log_rate(rate: Rate) -> float:
    return math.log((rate.favorable + 0.5) / (rate.n + 1))


def change_p(before: tuple[Rate, Rate], after: tuple[Rate, Rate]) -> float | None:
    """Whether DI differs between two independent samples, each a group and its reference."""
    rates = (*before, *after)
    if not all(rate.n for rate in rates):
        return None
    change = log_rate(after[0]) - log_rate(after[1]) - log_rate(before[0]) + log_rate(before[1])
    return normal_p(change / math.sqrt(sum(map(log_rate_variance, rates))))
