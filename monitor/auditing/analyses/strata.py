"""A gap like for like: is it in every stratum, in a few, or an effect of the mix?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison, Contrast
from monitor.counting.breakdown import Breakdown
from monitor.stats.intervals import Interval, ratio_estimates
from monitor.stats.rates import Rates, ratio
from monitor.stats.significance import ALPHA, log_rates
from monitor.stats.stratified import (
    MantelHaenszel,
    homogeneity_p,
    mantel_haenszel,
    split_difference,
)

_LITTLE = 1 / 3
"""What is left of a gap when it counts as accounted for."""


class Pattern(StrEnum):
    EVERY_STRATUM = "every_stratum"
    FEW_STRATA = "few_strata"
    MIX = "mix"
    HIDDEN_BY_MIX = "hidden_by_mix"
    NO_GAP = "no_gap"
    CANNOT_TELL = "cannot_tell"


@dataclass(frozen=True)
class Stratum(Contrast):
    stratum: str


@dataclass(frozen=True)
class Stratified:
    group: str
    pattern: Pattern
    di: float | None
    """Mantel and Haenszel's, as are the interval, the odds ratio and the p-value."""
    ci: Interval | None
    odds_ratio: float | None
    p_value: float | None
    homogeneity_p: float | None
    mix_share: float | None
    """The share of the difference in rates that comes of the groups' different mix of strata."""
    strata_with_gap: list[str]
    strata: list[Stratum]


def stratify(comparison: Comparison, strata: Breakdown) -> Stratified:
    own, other = strata[comparison.group], strata[comparison.reference or ""]
    rows = list(_each_stratum(strata.levels, own, other))
    pooled = mantel_haenszel(own, other)
    alike_p = _homogeneity_p(own, other)
    worse = (comparison.di if comparison.differs else pooled.di) or 0
    gapped = np.array(
        [row.ci is not None and (row.ci[1] < 1 if worse < 1 else row.ci[0] > 1) for row in rows],
        bool,
    )
    few = alike_p is not None and alike_p < ALPHA and _rest_is_level(own, other, gapped)
    return Stratified(
        comparison.group,
        _pattern(comparison, pooled, few),
        *pooled,
        alike_p,
        mix_share(own, other) if comparison.differs else None,
        [row.stratum for row, has_gap in zip(rows, gapped, strict=True) if has_gap],
        [row for row in rows if row.n or row.reference_n],
    )


def _each_stratum(names: list[str], own: Rates, other: Rates) -> Iterator[Stratum]:
    for index, (di, ci) in enumerate(ratio_estimates(own, other)):
        mine, theirs = own.at(index), other.at(index)
        yield Stratum(mine.n, mine.favorable, theirs.n, theirs.favorable, di, ci, names[index])


def _homogeneity_p(own: Rates, other: Rates) -> float | None:
    shared = (own.n > 0) & (other.n > 0) & (own.favorable + other.favorable > 0)
    own_log, own_variance = log_rates(own.where(shared))
    other_log, other_variance = log_rates(other.where(shared))
    return homogeneity_p(own_log - other_log, own_variance + other_variance)


def mix_share(own: Rates, other: Rates) -> float | None:
    if not own.n.any() or not other.n.any():
        return None
    mix, within = (float(part.sum()) for part in split_difference(own, other))
    return ratio(mix, round(mix + within, 12))


def _pattern(comparison: Comparison, pooled: MantelHaenszel, few: bool) -> Pattern:
    if not comparison.judged or pooled.di is None or comparison.di is None:
        return Pattern.CANNOT_TELL
    remains = pooled.p_value is not None and pooled.p_value < ALPHA
    moved = pooled.ci is not None and not pooled.ci[0] <= comparison.di <= pooled.ci[1]
    if not comparison.differs:
        if remains and moved:
            return Pattern.HIDDEN_BY_MIX
        return Pattern.FEW_STRATA if few else Pattern.NO_GAP
    if moved and _left(pooled.di, comparison.di) < (_LITTLE if remains else 1 / 2):
        return Pattern.MIX
    if few:
        return Pattern.FEW_STRATA
    return Pattern.EVERY_STRATUM if remains else Pattern.CANNOT_TELL


def _rest_is_level(own: Rates, other: Rates, gapped: np.ndarray) -> bool:
    """Whether the strata without a gap of their own, taken together, have little of one either."""
    inside, rest = (mantel_haenszel(own.where(k), other.where(k)).di for k in (gapped, ~gapped))
    return inside is not None and rest is not None and _left(rest, inside) < _LITTLE


def _left(di: float, gap: float) -> float:
    """How much of the gap `di` keeps, on the scale of logarithms."""
    return ratio(math.log(max(di, 1e-3)), math.log(max(gap, 1e-3))) or 0
