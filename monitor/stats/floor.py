"""The floor rule that the audit and `di_floor` share.

Counts have one entry for each known group on their last axis, and any axes before it. A DI is
judged by its whole interval. With no reference named, the divisor is the best-off group, and the
upper limit allows for that choice: the highest of several rates is partly luck.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.rates import TAIL, Rates, Z, rate_limit, rate_ratio, ratio_bounds
from monitor.stats.significance import log_rates

LEAST_PERCENT = 2
"""A smaller share of the decisions cannot be the best-off group (as in 6 RCNY 5-301)."""
ABSENT = -1
"""The place of a reference that is not among the groups."""
RARE = 0.2
"""Where the reference's unfavourable rate is lower, DI can hardly reach the floor."""

Bounds = Callable[[Rates, Rates, Floats, Floats], tuple[Floats, Floats]]
"""The limits of a ratio of rates, given the normal quantiles of the lower and the upper one."""


class FloorStanding(NamedTuple):
    """Arrays shaped like the counts. For the reference itself, figures are NaN and flags false."""

    reference: Places
    """Without the last axis. -1 where no group qualifies."""
    di: Floats
    low: Floats
    high: Floats
    adverse_ratio: Floats
    """The group's unfavourable rate over the reference's."""
    adverse_low: Floats
    adverse_high: Floats
    enough: Bools
    """The group and the reference both have `min_sample` decisions."""
    below: Bools
    """The whole interval is under the floor. This can hold without `enough`."""
    adverse: Bools
    """Harm is rare, and the whole interval of `adverse_ratio` is above 1 / floor. As can this."""
    clear: Bools
    """There are enough decisions, and the whole interval is at or above the floor."""


def may_be_reference(n: Floats, min_sample: float | Floats) -> Bools:
    """Which groups are large enough to be taken for the best off."""
    large = 100 * n >= LEAST_PERCENT * n.sum(axis=-1, keepdims=True)
    large |= ~large.any(axis=-1, keepdims=True)  # as among sixty groups of one size
    eligible: Bools = large & (n >= min_sample) & (n > 0)
    return eligible


def best_off(rates: Rates, min_sample: float | Floats) -> Places:
    """The group with the highest rate, of those with `min_sample` and 2% of the decisions.

    -1 where there is none. Of equal rates, the first is taken.
    """
    return _highest(
        rates.favorable / np.maximum(rates.n, 1e-300), may_be_reference(rates.n, min_sample)
    )


def contenders(rates: Rates, min_sample: float | Floats) -> Bools:
    """The groups that could be the best off: eligible, with an interval that reaches the rest's."""
    eligible = may_be_reference(rates.n, min_sample)
    bar = np.where(eligible, rate_limit(rates, -Z), 0).max(axis=-1, keepdims=True, initial=0)
    reaching: Bools = eligible & (rate_limit(rates, Z) >= bar)
    return reaching


def may_fail(rates: Rates, floor: float | Floats, min_sample: float | Floats) -> Bools:
    """Without the last axis: whether `judge_floor` could find any group below or adverse.

    It takes each possible reference's rate as exact, so it is quick and errs only towards yes.
    """
    rate, solid = rates.favorable / np.maximum(rates.n, 1e-300), rates.n >= min_sample
    best = np.where(solid, rate, 0).max(axis=-1, keepdims=True)
    highest = rate_limit(rates, Z)
    below = highest < floor * best
    adverse = (1 - best < RARE) & ((1 - highest) * floor > 1 - best)
    suspect: Bools = (below | adverse).any(axis=-1)
    return suspect


def judge_floor(
    rates: Rates,
    floor: float | Floats,
    min_sample: float | Floats,
    reference: Places | int | None = None,
    tail: float = TAIL,
    bounds: Bounds = ratio_bounds,
) -> FloorStanding:
    """Each group against `reference`, by default the best off. There must be at least one group.

    `tail` is the chance that a limit is on the wrong side, for one group at one look. Groups under
    `min_sample` share one such chance, since an intersection can have hundreds of them.
    """
    places = np.arange(rates.n.shape[-1])
    quantiles = np.array([-NormalDist().inv_cdf(tail / max(k, 1)) for k in range(len(places) + 1)])
    if reference is None:
        chosen, rivals = best_off(rates, min_sample), contenders(rates, min_sample)
        # A small group that is best off by luck must not hide a gap from a large one just behind.
        surest = _highest(rate_limit(rates, -Z), rivals)
    else:
        chosen = surest = np.broadcast_to(reference, rates.n.shape[:-1])
        rivals = places == chosen[..., None]
    others = rivals.sum(axis=-1, keepdims=True) - rivals
    divisors = [_beside(rates, chosen)]
    if (surest != chosen).any():
        divisors.append(_beside(rates, np.where(chosen < 0, -1, surest)))
    divisor, allowance = divisors[0], quantiles[others] - quantiles[1]

    def limits(z: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        lows, highs, adverse_lows, adverse_highs = [], [], [], []
        for rival in divisors:
            low, high = bounds(rates, rival, z, z + allowance * _share_of_luck(rates, rival))
            lows.append(low)
            highs.append(high)
            harmed, spared = rates.flipped(), rival.flipped()
            low, high = bounds(harmed, spared, z + allowance * _share_of_luck(harmed, spared), z)
            adverse_lows.append(low)
            adverse_highs.append(high)
        high = np.where(divisor.n > 0, np.fmin.reduce(highs), np.nan)
        adverse_low = np.where(divisor.n > 0, np.fmax.reduce(adverse_lows), np.nan)
        return lows[0], high, adverse_low, adverse_highs[0]

    low, high, adverse_low, adverse_high = limits(np.full(rates.n.shape, quantiles[1]))
    solid = (divisor.n >= min_sample) & (divisor.favorable > 0)
    rare = divisor.flipped().favorable < RARE * divisor.n
    below, adverse = solid & (high < floor), solid & rare & (adverse_low * floor > 1)
    small = (rates.n > 0) & (rates.n < min_sample)
    if (small & (below | adverse)).any():
        shared = np.where(small, small.sum(axis=-1, keepdims=True), 1)
        _, strict_high, strict_adverse_low, _ = limits(quantiles[shared])
        below, adverse = below & (strict_high < floor), adverse & (strict_adverse_low * floor > 1)
    enough = np.minimum(rates.n, divisor.n) >= min_sample
    return FloorStanding(
        reference=chosen,
        di=rate_ratio(rates, divisor),
        low=low,
        high=high,
        adverse_ratio=rate_ratio(rates.flipped(), divisor.flipped()),
        adverse_low=adverse_low,
        adverse_high=adverse_high,
        enough=enough,
        below=below,
        adverse=adverse,
        clear=enough & solid & (low >= floor) & ~below,
    )


def _highest(values: Floats, among: Bools) -> Places:
    return np.where(among.any(axis=-1), np.where(among, values, -1).argmax(axis=-1), -1)


def _beside(rates: Rates, chosen: Places) -> Rates:
    """The chosen group's counts beside every other group's, and no decisions beside its own."""
    at = chosen[..., None]
    other = (at >= 0) & (at != np.arange(rates.n.shape[-1]))
    favorable, n = (np.take_along_axis(counts, at, axis=-1) * other for counts in rates)
    return Rates(favorable, n)


def _share_of_luck(group: Rates, reference: Rates) -> Floats:
    """How much of Bonferroni's allowance for several references is needed.

    None where all the noise is the group's, and all where it is the reference's. Between them this
    follows Dunnett's (1955) critical values to within 0.1.
    """
    variance, reference_variance = log_rates(group)[1], log_rates(reference)[1]
    part: Floats = np.sqrt(reference_variance / (variance + reference_variance))
    return part * (2 - part)
