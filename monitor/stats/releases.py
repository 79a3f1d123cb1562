"""Whether a new version is worse for a group than the one that runs beside it.

Within each group, the versions' rates are compared bucket by bucket and pooled as Mantel and
Haenszel pool them, so seasons and a changing canary share cancel. That ratio over the reference's
is new DI / old DI. Its limits are a confidence sequence (Robbins's normal mixture, in the one-sided
form of Waudby-Smith and others 2024): they hold however often one looks.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats, Places, Times
from monitor.stats.intervals import lowest_ratio
from monitor.stats.rates import Rates

ERROR = 0.05
TOLERANCE = 0.1
"""`no_worse` rules out a loss of this share of DI. No sample could rule out every loss."""
_ADVERSE_TOLERANCE = 0.5
"""Where harm is rare, it also rules out this much more harm,"""
_LEAST_TOLERANCE = 0.005
"""but no sample has to resolve less than this share of DI."""
_LIKELY_CHANGE = 0.25
"""The mixture's spread, on the scale of log DI. The sequence is tightest for such changes."""
_BUCKETS = 3600, 86_400, 7 * 86_400
_FILLED = 20
"""The decisions in a typical bucket. In emptier ones, the versions would seldom meet."""
_GROWTH = 1.2 ** np.arange(1, 39)
"""Sample sizes to try, up to a thousand times the present one."""


class ReleaseVerdict(StrEnum):
    WORSE = "worse"
    NO_WORSE = "no_worse"
    INCONCLUSIVE = "inconclusive"


class VersionRatios(NamedTuple):
    """An entry for each group. The reference is compared with all other groups together."""

    ratio: Floats
    """New DI / old DI. NaN where undefined, as are the limits."""
    low: Floats
    high: Floats
    old_di: Floats
    new_di: Floats
    """Both with each bucket weighted alike for the two versions."""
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


def shared_sums(old: Rates, new: Rates) -> Floats:
    """What each bucket adds to a comparison, on a new last axis. Zero unless both versions ran.

    Sum these over the buckets, or take their running sum to judge after each.
    """
    total = np.maximum(old.n + new.n, 1e-100)
    old_part, new_part = old.n / total, new.n / total
    terms = (
        old.n * new_part,  # the bucket's weight
        old.favorable * new_part,  # each version's rate, times the weight
        new.favorable * old_part,
        old.n * new_part**2,  # the squared weight, over each version's decisions
        new.n * old_part**2,
        new.n * (old.n > 0),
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
) -> VersionRatios:
    """From `shared_sums` added over the buckets, shaped (..., groups, terms).

    `error` bounds the chance that a release which is no worse is ever called worse for any of
    `comparisons` groups: by default these, but pass all of the model's. It also bounds the chance
    that a loss past the tolerance is ever called `no_worse`.

    A group whose DI stays above 1 is worse off only if its own rate fell. So a release that only
    lifts the groups that were behind is not worse for those that were ahead.
    """
    groups = sums.shape[-2]
    is_reference = (np.arange(groups) == np.asarray(reference)[..., None])[..., None]
    references = (sums * is_reference).sum(axis=-2, keepdims=True)
    others = np.where(is_reference, (sums * ~is_reference).sum(axis=-2, keepdims=True), references)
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
    return VersionRatios(
        ratio=ratio,
        low=low,
        high=high,
        old_di=old_di,
        new_di=new_di,
        new_n=sums[..., -1],
        fewest=np.nan_to_num(np.min([group.old_n, group.new_n, divisor.old_n, divisor.new_n], 0)),
        worse=worse,
        no_worse=tolerated & ~worse,
        slight=tolerated & worse,
        grave=worse & ~tolerated & (high < margin),
    )


def more_needed(
    sums: Floats, reference: Places | int, error: float = ERROR, comparisons: int | None = None
) -> Floats:
    """About how many more of each group's decisions the new version must make for a verdict.

    At the present rates and shares. Zero where there is a verdict; NaN where none is in sight.
    """
    growth = np.concatenate([[1], _GROWTH])
    grown = compare_versions(np.multiply.outer(growth, sums), reference, error, comparisons)
    settled = grown.worse | grown.no_worse
    more = np.ceil((growth[settled.argmax(axis=0)] - 1) * sums[..., -1])
    return np.where(settled.any(axis=0), more, np.nan)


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
