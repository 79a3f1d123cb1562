"""The gap between two groups in a number, such as a price, from counts and moments."""

import math
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.intervals import TAIL, Interval, Z
from monitor.stats.rates import weighted_quantile

_LEAP = 5
"""An absurd value is this many times as far from the median as any ordinary one."""
_FEW, _FEW_SHARE = 2, 0.005
"""More such values than both of these are a pattern in a group, and no slip."""


class Moments(NamedTuple):
    n: float
    total: float
    squares: float

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None

    @property
    def variance(self) -> float:
        return max(self.squares - self.total**2 / self.n, 0) / (self.n - 1)


class MeanGap(NamedTuple):
    """A group's mean minus its reference's."""

    difference: float
    error: float
    """The standard error."""
    freedom: float
    smd: float | None
    """The difference in pooled standard deviations: Cohen's d."""
    smd_ci: Interval | None

    def interval(self, tails: Interval = (TAIL, TAIL)) -> Interval:
        """Welch's, with these chances left below and above it."""
        from scipy.special import stdtrit  # Slow to import, and most audits have no measure.

        below, above = (-float(stdtrit(self.freedom, tail)) * self.error for tail in tails)
        return self.difference - below, self.difference + above

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        if not self.error:
            return float(not self.difference)
        return 2 * float(stdtr(self.freedom, -abs(self.difference) / self.error))


def mean_gap(group: Moments, reference: Moments) -> MeanGap | None:
    """None unless each has two values or more."""
    if min(group.n, reference.n) < 2:
        return None
    difference = group.total / group.n - reference.total / reference.n
    first, second = group.variance / group.n, reference.variance / reference.n
    n = group.n + reference.n
    if not first + second:
        return MeanGap(_exactly(difference, group), 0, n - 2, None, None)
    share = first / (first + second)
    freedom = 1 / (share**2 / (group.n - 1) + (1 - share) ** 2 / (reference.n - 1))
    pooled = ((group.n - 1) * group.variance + (reference.n - 1) * reference.variance) / (n - 2)
    smd = difference / math.sqrt(pooled)
    reach = Z * math.sqrt((first + second) / pooled + smd**2 / (2 * n))
    return MeanGap(difference, math.sqrt(first + second), freedom, smd, (smd - reach, smd + reach))


def _exactly(difference: float, group: Moments) -> float:
    """Without the rounding error of a sum, which would pass for a gap where nothing varies."""
    return 0 if abs(difference) < 1e-9 * abs(group.total / group.n) else difference


def absurd_values(values: Floats, n: Floats, group: Places) -> Bools:
    """Which values to set aside, where each stands for `n` decisions of one group.

    Absurd values are few, and are cut off from all others by a leap. So a long tail stays whole,
    and so does a high price that many in one group pay.
    """
    absurd = np.zeros(len(values), bool)
    if not n.any():
        return absurd
    median = weighted_quantile(values, n, 0.5)
    order = np.argsort(-np.abs(values - median))
    distance, beyond = np.abs(values[order] - median), np.cumsum(n[order])[:-1]
    leaps = (distance[:-1] / _LEAP > distance[1:]) & (10 * beyond <= n.sum())
    leaps &= beyond <= max(_FEW, 2 * _FEW_SHARE * n.sum())
    # Where all others are equal, any value is a leap away.
    leaps &= (distance[1:] > 1e-9 * abs(median)) | (beyond <= _FEW)
    allowed = np.maximum(_FEW, _FEW_SHARE * np.bincount(group, n))
    for last in np.flatnonzero(leaps):
        far = order[: last + 1]
        few = np.bincount(group[far], n[far], len(allowed)) <= allowed
        absurd[far[few[group[far]]]] = True
    return absurd
