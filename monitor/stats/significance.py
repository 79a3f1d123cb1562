"""Tests of whether rates differ, overall and within strata."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monitor.stats.arrays import Bools, Floats
from monitor.stats.rates import Interval, Rate, Rates, Z, ratio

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


class MantelHaenszel(NamedTuple):
    di: float | None
    ci: Interval | None
    odds_ratio: float | None
    p_value: float | None


def mantel_haenszel(group: Rates, reference: Rates) -> MantelHaenszel:
    """The pooled rate ratio, with the interval of Greenland and Robins (1985).

    The p-value is the Cochran-Mantel-Haenszel test's, with the correction for continuity.
    """
    shared = (group.n > 0) & (reference.n > 0)
    (granted, n), (reference_granted, reference_n) = group.where(shared), reference.where(shared)
    total, favorable = n + reference_n, granted + reference_granted

    def pooled(by_stratum: Floats) -> float:
        return float((by_stratum / total).sum())

    above, below = pooled(granted * reference_n), pooled(reference_granted * n)
    di, ci = ratio(above, below), None
    scatter = pooled(n * reference_n * favorable / total - granted * reference_granted)
    variance = ratio(scatter, above * below)
    if di and variance and variance > 0:
        reach = math.exp(min(Z * math.sqrt(variance), 700))
        ci = (di / reach, di * reach)

    refused, reference_refused = n - granted, reference_n - reference_granted
    odds_ratio = ratio(pooled(granted * reference_refused), pooled(reference_granted * refused))

    excess = abs(above - below)  # the group's favourable decisions beyond those expected
    margins = n * reference_n * favorable * (total - favorable)
    excess_variance = pooled(margins / total / np.maximum(total - 1, 1))
    z = ratio(excess - 0.5 if excess >= 0.5 else excess, math.sqrt(max(excess_variance, 0)))
    return MantelHaenszel(di, ci, odds_ratio, None if z is None else normal_p(z))


def homogeneity_p(effects: Floats, variances: Floats) -> float | None:
    """Cochran's Q: whether the strata's effects differ by more than chance."""
    if len(effects) < 2:
        return None
    from scipy.special import chdtrc  # slow to import, and most audits have no strata

    common = np.average(effects, weights=1 / variances)
    return float(chdtrc(len(effects) - 1, max(((effects - common) ** 2 / variances).sum(), 0)))


def split_difference(first: Rates, second: Rates) -> tuple[Floats, Floats]:
    """Kitagawa's (1955) split of the first overall rate minus the second, stratum by stratum.

    Returns what comes of the mix of strata, and what comes of the rates within them. Together they
    sum to the difference. A stratum that only one side has belongs to the mix.
    """
    both = np.maximum(first.n + second.n, np.finfo(np.float64).tiny)
    common = (first.favorable + second.favorable) / both
    rate_1, rate_2 = (
        np.divide(side.favorable, side.n, out=common.copy(), where=side.n > 0)
        for side in (first, second)
    )
    share_1, share_2 = first.n / first.n.sum(), second.n / second.n.sum()
    return (share_1 - share_2) * (rate_1 + rate_2) / 2, (rate_1 - rate_2) * (share_1 + share_2) / 2
