"""Gaps between groups' means, and the signs of numbers that do not belong in one."""

import math
import re
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.rates import TAIL, Interval, Z, weighted_quantile

_FEW, _FEW_SHARE = 2, 0.005
_GAP = 5
_SPREAD_OUT = 10
"""Fewer distinct values may be tiers, between which any gap is usual."""
_LIKE_A_CODE = re.compile(r"-?(9+[6-9]|8{3,}|7{3,}|1{4,})(\.9+)?|-[1-9]")

_ROUNDING = 1e-9
"""A difference under this share of the mean is the rounding error of a long sum, and no gap."""
_ENOUGH = 200_000
"""So many values tell where the middle and the tail of all lie."""
_CHANCE = 3
"""Standard deviations, of a group's share of the slips."""
_LEAP = 5
"""An absurd value is this many times as far from the median as any ordinary one."""


def stray_few(n: Floats | float) -> Floats:
    """So many of `n` values are slips. More are a pattern."""
    few: Floats = np.maximum(_FEW, _FEW_SHARE * np.asarray(n, float))
    return few


def is_written_like_a_code(value: float) -> bool:
    return bool(_LIKE_A_CODE.fullmatch(f"{value:.12g}"))


def codes_among(values: Floats, n: Floats) -> list[float]:
    """The repeated values at either end that stand apart, as 8888 does among credit scores.

    Like `two_scales`, it takes the distinct values in order, and how often each occurs.
    """
    amounts = np.flatnonzero([not is_written_like_a_code(value) for value in values[-20:]])
    last = len(values) - min(len(values), 20) + int(amounts.max(initial=0))
    first = next((at for at in range(last) if not is_written_like_a_code(values[at])), last)
    suspects = [(at, values[first : last + 1]) for at in range(first)]
    suspects += [(at, values[first : last + 1]) for at in range(last + 1, len(values))]
    suspects += [(first, values[first + 1 : last + 1]), (last, values[first:last])]
    return _neighbouring_codes(values, n) or [
        float(values[at])
        for at, rest in suspects
        if len(rest) > 1 and n[at] > stray_few(n.sum()) and _stands_apart(values[at], rest)
    ]


def _neighbouring_codes(values: Floats, n: Floats) -> list[float]:
    """A few values at one end, a leap away from all others, as 9001, 9002 and 9003 are."""
    for size in range(min(_SPREAD_OUT - 1, len(values) - _SPREAD_OUT), 1, -1):
        for end, rest in (np.s_[-size:], values[:-size]), (np.s_[:size], values[size:]):
            gap = max(rest[0] - values[end][-1], values[end][0] - rest[-1])
            if gap > _GAP * np.ptp(rest) and n[end].sum() > max(stray_few(n.sum()), _FEW * size):
                return list(map(float, values[end]))
    return []


def _stands_apart(value: float, rest: Floats) -> bool:
    gap, extent = max(rest[0] - value, value - rest[-1]), rest[-1] - rest[0]
    is_spread_out = len(rest) >= _SPREAD_OUT
    if is_written_like_a_code(value):
        is_only_negative = is_spread_out and value < 0 <= rest[0]
        return bool(is_only_negative or gap > 10 * extent / min(len(rest) - 1, 100))
    return bool(is_spread_out and gap > (1 if value == 0 else _GAP) * extent)


def two_scales(values: Floats, n: Floats) -> tuple[float, float] | None:
    """The middle of each, if the sizes fall into two clusters, as 0.07 and 7 do among APRs."""
    sizes, n = values[values > 0], n[values > 0]
    below = np.cumsum(n)[:-1]
    places = np.arange(1, len(sizes))
    leaps = (sizes[1:] > _GAP * sizes[:-1]) & (np.minimum(places, places[::-1]) >= _SPREAD_OUT)
    leaps &= np.minimum(below, n.sum() - below) > stray_few(n.sum())
    if not leaps.any():
        return None
    lower, upper = np.split(sizes, places[leaps][:1])
    return float(lower[len(lower) // 2]), float(upper[len(upper) // 2])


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
