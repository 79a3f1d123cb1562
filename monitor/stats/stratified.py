"""A group against its reference, like for like: within strata, and pooled over them."""

import math
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Floats
from monitor.stats.intervals import Interval, Z
from monitor.stats.rates import Rates, ratio
from monitor.stats.significance import normal_p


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
