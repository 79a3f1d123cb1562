"""Whether a new version is worse for a group than the one that runs beside it.

Within each group, the versions' rates are compared bucket by bucket and pooled as Mantel and
Haenszel pool them, so seasons and a changing canary share cancel. That ratio over the reference's
is new DI / old DI. Its limits are a confidence sequence (Robbins's normal mixture, in the one-sided
form of Waudby-Smith and others 2024): they hold however often one looks. A measure's means are
compared likewise, by their differences.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places, Times
from monitor.stats.rates import lowest_ratio

ERROR = 0.05
TOLERANCE = 0.1
"""`no_worse` rules out a loss of this share of DI, or of a measure's standard deviation."""
_ADVERSE_TOLERANCE = 0.5
"""Where harm is rare, it also rules out this much more harm,"""
_LEAST_TOLERANCE = 0.005
"""but no sample has to resolve less than this share of DI."""
_MANY = 30
"""From so many numbers on, their mean is about normal."""
_LIKELY_CHANGE = 0.25
"""The mixture's spread, in log DI or standard deviations. Such changes are caught soonest."""
_BUCKETS = 3600, 86_400, 7 * 86_400
_FILLED = 20
"""The decisions in a typical bucket. In emptier ones, the versions would seldom meet."""
_GROWTH = 1.2 ** np.arange(1, 39)
"""Sample sizes to try, up to a thousand times the present one."""


class ReleaseVerdict(StrEnum):
    WORSE = "worse"
    NO_WORSE = "no_worse"
    INCONCLUSIVE = "inconclusive"


class VersionChanges(NamedTuple):
    """An entry for each group. The reference is compared with all other groups together."""

    change: Floats
    """New DI / old DI, or the new gap in a measure minus the old. NaN where undefined."""
    low: Floats
    high: Floats
    old: Floats
    new: Floats
    """Each version's DI or gap, with each bucket weighted alike for the two."""
    edge: Floats
    """The new figure beyond which it would be called worse."""
    least_change: Floats
    """The sure change for the worse, below zero: a share of DI, or standard deviations."""
    error: Floats | None
    """A gap's standard error."""
    new_n: Floats
    """The new version's decisions, in the buckets that it shares with the old."""
    fewest: Floats
    """The fewest decisions in any of the four rates, as an effective size."""
    worse: Bools
    no_worse: Bools
    slight: Bools
    """Worse, but surely by less than the tolerance."""
    grave: Bools
    """Worse, and surely by more."""

    def verdict(self, at: int | tuple[int, ...]) -> ReleaseVerdict:
        if self.worse[at]:
            return ReleaseVerdict.WORSE
        return ReleaseVerdict.NO_WORSE if self.no_worse[at] else ReleaseVerdict.INCONCLUSIVE


def shared_sums(old: Floats, new: Floats) -> Floats:
    """What each bucket adds to a comparison, on a new last axis. Zero unless both versions ran.

    Along a first axis, each has n and the favourable decisions, or a measure's n, sum and sum of
    squares. Sum the result over the buckets, or take its running sum to judge after each.
    """
    total = np.maximum(old[0] + new[0], 1e-100)
    old_part, new_part = old[0] / total, new[0] / total
    terms = (
        old[0] * new_part,  # the bucket's weight
        old[1] * new_part,  # each version's mean, times the weight
        new[1] * old_part,
        old[0] * new_part**2,  # the squared weight, over each version's decisions
        new[0] * old_part**2,
        *(old[2:] * new_part),
        *(new[2:] * old_part),
        new[0] * (old[0] > 0),
    )
    return np.stack(terms, axis=-1)


def bucket_length(times: Floats | Times, decisions: float) -> int:
    """The shortest of an hour, a day and a week that is well filled by these decisions."""
    for length in _BUCKETS[:-1]:
        if decisions >= _FILLED * len(np.unique(times // length)):
            return length
    return _BUCKETS[-1]


def compare_versions(
    sums: Floats, reference: Places | int, error: float = ERROR, comparisons: int | None = None
) -> VersionChanges:
    """From `shared_sums` added over the buckets, shaped (..., groups, terms).

    `error` bounds the chance that a release which is no worse is ever called worse for any of
    `comparisons` groups: by default these, but pass all of the model's. It also bounds the chance
    that a loss past the tolerance is ever called `no_worse`.

    A group whose DI stays above 1 is worse off only if its own rate fell. So a release that only
    lifts the groups that were behind is not worse for those that were ahead.
    """
    groups, others = sums.shape[-2], _others(sums, reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        group, divisor = _RateChange.of(sums), _RateChange.of(others)
        information = 1 / (group.log_variance + divisor.log_variance)
        z_low = _boundary(information, error)
        z_high = _boundary(information, error / (comparisons or groups))
        group_low, group_high = group.low(z_low), group.high(z_high)
        low = lowest_ratio(group.ratio, group_low, divisor.ratio, divisor.high(z_low))
        high = 1 / lowest_ratio(divisor.ratio, divisor.low(z_high), group.ratio, group_high)
        old_di, new_di = group.old_rate / divisor.old_rate, group.new_rate / divisor.new_rate
        harm = _ADVERSE_TOLERANCE * (1 - group.old_rate) / group.old_rate
        margin = 1 - np.clip(harm, _LEAST_TOLERANCE, TOLERANCE)
        worse = (high < 1) & ((high * old_di < 1) | (group_high < 1))
        stays_ahead = (low * old_di >= margin) & (group_low >= margin)
        tolerated = (low >= margin) | stays_ahead
        ratio = group.ratio / divisor.ratio
        edge = old_di * ratio / high
    return VersionChanges(
        change=ratio,
        low=low,
        high=high,
        old=old_di,
        new=new_di,
        edge=edge,
        least_change=high - 1,
        error=None,
        new_n=sums[..., -1],
        fewest=np.nan_to_num(np.min([group.old_n, group.new_n, divisor.old_n, divisor.new_n], 0)),
        worse=worse,
        no_worse=tolerated & ~worse,
        slight=tolerated & worse,
        grave=worse & ~tolerated & (high < margin),
    )


def compare_means(
    sums: Floats, reference: Places | int, error: float, comparisons: int, worse_side: int
) -> VersionChanges:
    """As `compare_versions`, for a measure. `worse_side` is 1 if more is worse, and else -1."""
    with np.errstate(all="ignore"):
        group, other = _MeanChange.of(sums), _MeanChange.of(_others(sums, reference))
        fewest = np.nan_to_num(np.minimum(group.fewest, other.fewest))
        deviation, spread = (
            np.sqrt((group.variance + other.variance) / 2),
            np.hypot(group.error, other.error),
        )
        information = np.where(fewest >= _MANY, (deviation / spread) ** 2, np.nan)
        z_least, z_most = _boundary(information, error / comparisons), _boundary(information, error)
        old, new = group.old - other.old, group.new - other.new
        harm, own_harm = worse_side * (new - old), worse_side * (group.new - group.old)
        least, most, behind = harm - z_least * spread, harm + z_most * spread, worse_side * old
        worse = (least > 0) & ((behind + least > 0) | (own_harm > z_least * group.error))
        margin = TOLERANCE * deviation
        stays_ahead = (behind + most <= margin) & (own_harm + z_most * group.error <= margin)
        tolerated = (most <= margin) | stays_ahead
        low, high = (least, most) if worse_side > 0 else (-most, -least)
        return VersionChanges(
            change=new - old,
            low=low,
            high=high,
            old=old,
            new=new,
            edge=old + worse_side * z_least * spread,
            least_change=-least / deviation,
            error=spread,
            new_n=sums[..., -1],
            fewest=fewest,
            worse=worse,
            no_worse=tolerated & ~worse,
            slight=tolerated & worse,
            grave=worse & ~tolerated & (least > margin),
        )


def more_needed(sums: Floats, compare: Callable[[Floats], VersionChanges]) -> Floats:
    """About how many more of each group's decisions the new version must make for a verdict.

    At the present rates and shares. Zero where there is a verdict; NaN where none is in sight.
    """
    growth = np.concatenate([[1], _GROWTH])
    grown = compare(np.multiply.outer(growth, sums))
    settled = grown.worse | grown.no_worse
    more = np.ceil((growth[settled.argmax(axis=0)] - 1) * sums[..., -1])
    return np.where(settled.any(axis=0), more, np.nan)


def _others(sums: Floats, reference: Places | int) -> Floats:
    """Beside each group the reference's sums, and beside the reference those of all others."""
    is_reference = (np.arange(sums.shape[-2]) == np.asarray(reference)[..., None])[..., None]
    references = (sums * is_reference).sum(axis=-2, keepdims=True)
    rest = (sums * ~is_reference).sum(axis=-2, keepdims=True)
    others: Floats = np.where(is_reference, rest, references)
    return others


class _MeanChange(NamedTuple):
    """One group's mean under each version."""

    old: Floats
    new: Floats
    variance: Floats
    """Between people, under the old version."""
    error: Floats
    """Of the difference."""
    fewest: Floats

    @classmethod
    def of(cls, sums: Floats) -> "_MeanChange":
        terms = np.moveaxis(sums, -1, 0)
        means, sizes = terms[1:3] / terms[0], terms[0] ** 2 / terms[3:5]
        # A price that is the same for all still differs by rounding.
        variances = np.maximum(terms[5:7] / terms[0] - means**2, 1e-12 * means**2 + 1e-100)
        # Few skewed numbers that are low by luck have a low variance too.
        error = np.sqrt(variances.max(0) * (1 / sizes).sum(0))
        return cls(means[0], means[1], variances[0], error, sizes.min(0))


class _RateChange(NamedTuple):
    """One group's rate under the new version over its rate under the old."""

    old_rate: Floats
    new_rate: Floats
    old_n: Floats
    new_n: Floats
    """Both are effective sizes (Kish 1965), since buckets have unequal weights."""

    @classmethod
    def of(cls, sums: Floats) -> "_RateChange":
        weight, old, new, old_squares, new_squares, _ = np.moveaxis(sums, -1, 0)
        old_rate, new_rate = np.minimum(old / weight, 1), np.minimum(new / weight, 1)
        return cls(old_rate, new_rate, weight**2 / old_squares, weight**2 / new_squares)

    @property
    def ratio(self) -> Floats:
        return self.new_rate / self.old_rate

    @property
    def log_variance(self) -> Floats:
        """If the versions are alike, so that it stays finite when the new one grants nothing."""
        favorable = self.old_rate * self.old_n + self.new_rate * self.new_n
        odds = (self.old_n + self.new_n - favorable + 0.5) / (favorable + 0.5)
        return odds * (1 / self.old_n + 1 / self.new_n)

    def low(self, z: Floats) -> Floats:
        old, new = self.old_rate, self.new_rate
        return lowest_ratio(new, _limit(new, self.new_n, -z), old, _limit(old, self.old_n, z))

    def high(self, z: Floats) -> Floats:
        return 1 / _RateChange(self.new_rate, self.old_rate, self.new_n, self.old_n).low(z)


def _limit(rate: Floats, n: Floats, z: Floats) -> Floats:
    """A rate's limit; the lower one for a negative `z`.

    The variance is taken two thirds of the way to the limit, which gives the likelihood ratio's
    interval to second order. Wilson's, this far into the tail, is too narrow for rare outcomes.
    """
    bend, lean = n + 4 * z**2 / 9, z**2 * (1 - 2 * rate) / 3
    reach = np.sqrt(lean**2 + bend * z**2 * rate * (1 - rate))
    limit: Floats = np.clip(rate + (lean + np.sign(z) * reach) / bend, 0, 1)
    return limit


def _boundary(information: Floats, error: float) -> Floats:
    """The standard errors that an estimate ever strays to one side with chance at most `error`."""
    time = information * _LIKELY_CHANGE**2
    return np.sqrt(2 * (1 + 1 / time) * np.log1p(np.sqrt(1 + time) / (2 * error)))
