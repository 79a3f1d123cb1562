"""Rates of groups whose members are known only by probability, as BISG gives them."""

import math

import numpy as np

from monitor.stats.arrays import Floats
from monitor.stats.intervals import Interval, Z
from monitor.stats.rates import Rates

_WORST_CONDITION = 1e8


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
