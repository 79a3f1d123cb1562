"""Agreement of two raters from running sums, for many series at once. NaN is undefined."""

import numpy as np

from monitor.stats.arrays import Floats


def paired_kappa(n: Floats, first: Floats, second: Floats, agreed: Floats) -> Floats:
    """Cohen's, from how often each said yes and how often they said the same."""
    chance = (first * second + (n - first) * (n - second)) / n**2
    return (agreed / n - chance) / (1 - chance)


def paired_icc(
    n: Floats, x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats
) -> tuple[Floats, Floats]:
    """ICC(2,1) and ICC(3,1), from the sums of two raters' ratings, squares and products."""
    freedom = np.where(n > 1, n - 1, np.nan)
    variances = (xx - x * x / n + yy - y * y / n) / freedom
    # Rounding leaves a trace of variance in constant ratings.
    variances = np.where(variances > 1e-12 * (xx + yy) / n, variances, np.nan)
    shared = 2 * (xy - x * y / n) / freedom
    of_raters = ((y - x) / n) ** 2 - (variances - shared) / n
    return shared / (variances + of_raters), shared / variances


def icc_error(icc: Floats, n: Floats) -> Floats:
    """Its standard error, taken as that of a correlation."""
    return (1 - icc**2) / np.sqrt(n)
