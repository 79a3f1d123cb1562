"""Signs that a column's numbers are not all amounts in one unit."""

import re

import numpy as np

from monitor.stats.arrays import Floats

_FEW, _FEW_SHARE = 2, 0.005
_GAP = 5
_SPREAD_OUT = 10
"""Fewer distinct values may be tiers, between which any gap is usual."""
_LIKE_A_CODE = re.compile(r"-?(9+[6-9]|8{3,}|7{3,}|1{4,})(\.9+)?|-[1-9]")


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
