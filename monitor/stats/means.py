"""The gap between two groups in a number, such as a price, from counts and moments."""

import math
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.intervals import TAIL, Interval, Z
from monitor.stats.oddities import stray_few
from monitor.stats.rates import weighted_quantile

_ROUNDING = 1e-9
"""A difference under this share of the mean is the rounding error of a long sum, and no gap."""
_ENOUGH = 200_000
"""So many values tell where the middle and the tail of all lie."""
_CHANCE = 3
"""Standard deviations, of a group's share of the slips."""
_LEAP = 5
"""An absurd value is this many times as far from the median as any ordinary one."""


class Moments(NamedTuple):
    """How many numbers there are, their sum, and the sum of their squares."""

    n: float
    total: float
    squares: float

    @property
    def mean(self) -> float | None:
        return self.total / self.n if self.n else None

    @property
    def variance(self) -> float:
        return max(self.squares - self.total**2 / self.n, 0) / (self.n - 1)

    @property
    def error(self) -> float:
        """The mean's standard error."""
        return math.sqrt(self.variance / self.n) if self.n > 1 else math.nan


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
        from scipy.special import stdtrit  # slow to import, and most audits have no measure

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
    mean = group.total / group.n
    difference = mean - reference.total / reference.n
    if abs(difference) < _ROUNDING * abs(mean):
        difference = 0.0
    n = group.n + reference.n
    of_group = group.variance / group.n
    variance = of_group + reference.variance / reference.n
    if not variance:
        return MeanGap(difference, error=0, freedom=n - 2, smd=None, smd_ci=None)
    share = of_group / variance
    freedom = 1 / (share**2 / (group.n - 1) + (1 - share) ** 2 / (reference.n - 1))
    pooled = ((group.n - 1) * group.variance + (reference.n - 1) * reference.variance) / (n - 2)
    smd = difference / math.sqrt(pooled)
    reach = Z * math.sqrt(variance / pooled + smd**2 / (2 * n))
    return MeanGap(difference, math.sqrt(variance), freedom, smd, (smd - reach, smd + reach))


def absurd_values(values: Floats, n: Floats, group: Places) -> Bools:
    """Which values to set aside, where each stands for `n` decisions of one group.

    Absurd values are few, and are cut off from all others by a leap. So a long tail stays whole,
    and so does a high price that many in one group pay, or that falls on it beyond chance.
    """
    absurd = np.zeros(len(values), bool)
    total = float(n.sum())
    if not total:
        return absurd
    some = slice(None, None, len(values) // _ENOUGH | 1)
    median = weighted_quantile(values[some], n[some], 0.5)
    distance = np.abs(values - median)
    most_absurd = min(float(stray_few(2 * total)), total / 10)
    # Only the farthest values need sorting: those that could be absurd, and as many again.
    far_from = weighted_quantile(distance[some], n[some], 1 - 2 * most_absurd / total)
    farthest = np.flatnonzero(distance >= far_from)
    farthest = farthest[np.argsort(-distance[farthest])]
    outer, inner = distance[farthest[:-1]], distance[farthest[1:]]
    beyond = np.cumsum(n[farthest[:-1]])
    leaps = (outer / _LEAP > inner) & (beyond <= most_absurd)
    # Where all others are equal, any value is a leap away.
    leaps &= (inner > _ROUNDING * abs(median)) | (beyond <= stray_few(0))
    for last in np.flatnonzero(leaps):
        sizes, far = np.bincount(group, n).astype(float), farthest[: last + 1]
        due = beyond[last] * sizes / total
        by_chance = stray_few(0) + due + _CHANCE * np.sqrt(due * (1 - sizes / total).clip(0))
        few = np.bincount(group[far], n[far], len(sizes)) <= np.minimum(stray_few(sizes), by_chance)
        absurd[far[few[group[far]]]] = True
    return absurd
