"""A gap like for like: is it in every stratum, in a few, or an effect of the mix?"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import compress

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison, RateComparison
from monitor.auditing.sample import Sample, strata_at
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP
from monitor.stats.arrays import Bools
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
class Stratum(RateComparison):
    stratum: str


@dataclass(frozen=True)
class Stratified:
    """One group against its reference, pooled over the strata."""

    group: str
    pattern: Pattern
    di: float | None
    """Mantel and Haenszel's, as are the interval, the odds ratio and the p-value."""
    ci: Interval | None
    odds_ratio: float | None
    p_value: float | None
    homogeneity_p: float | None
    mix_share: float | None
    strata_with_gap: list[str]
    shared: int
    """The strata in which both have decisions."""
    no_lower: int
    """Those of them in which the group's rate is at least the reference's."""
    in_hard_strata: tuple[float | None, float | None]
    """The group's and the reference's share of decisions in strata with an under-average rate."""
    strata: list[Stratum]


def strata_names(strata: Sequence[str], binned: Collection[str]) -> list[str]:
    return [f"band of {name}" if name in binned else name for name in strata]


def known_strata(sample: Sample, attribute: str, step: str | None) -> Breakdown | None:
    """Decisions without a stratum, or in one of too many, are not alike."""
    if (facet := strata_at(sample.model, step)) not in sample.counts:
        return None
    strata = sample.breakdown(facet, attribute)
    return strata.onto([level for level in strata.levels if level not in NO_GROUP])


def stratify(comparison: Comparison, strata: Breakdown) -> Stratified:
    group, reference = strata[comparison.group], strata[comparison.reference or ""]
    rows = list(_each_stratum(strata.levels, group, reference))
    pooled = mantel_haenszel(group, reference)
    alike_p = _homogeneity_p(group, reference)
    telling_di = (comparison.di if comparison.differs else pooled.di) or 0
    gapped = np.array([_shows_gap(row, under=telling_di < 1) for row in rows], bool)
    few = alike_p is not None and alike_p < ALPHA and _rest_is_level(group, reference, gapped)
    shared, everyone = (group.n > 0) & (reference.n > 0), strata.everyone
    no_lower = shared & (group.favorable * reference.n >= reference.favorable * group.n)
    hard = everyone.favorable * everyone.n.sum() < everyone.favorable.sum() * everyone.n
    return Stratified(
        group=comparison.group,
        pattern=_pattern(comparison, pooled, few),
        di=pooled.di,
        ci=pooled.ci,
        odds_ratio=pooled.odds_ratio,
        p_value=pooled.p_value,
        homogeneity_p=alike_p,
        mix_share=mix_share(group, reference) if comparison.differs else None,
        strata_with_gap=[row.stratum for row in compress(rows, gapped)],
        shared=int(shared.sum()),
        no_lower=int(no_lower.sum()),
        in_hard_strata=(_share(group, hard), _share(reference, hard)),
        strata=[row for row in rows if row.n or row.reference_n],
    )


def _shows_gap(stratum: Stratum, under: bool) -> bool:
    """Whether its whole interval lies on that side of 1."""
    if stratum.ci is None:
        return False
    return stratum.ci[1] < 1 if under else stratum.ci[0] > 1


def _share(rates: Rates, strata: Bools) -> float | None:
    return ratio(float(rates.n[strata].sum()), float(rates.n.sum()))


def _each_stratum(names: list[str], group: Rates, reference: Rates) -> Iterator[Stratum]:
    for index, (di, ci) in enumerate(ratio_estimates(group, reference)):
        mine, theirs = group.at(index), reference.at(index)
        yield Stratum(mine.n, mine.favorable, theirs.n, theirs.favorable, di, ci, names[index])


def _homogeneity_p(group: Rates, reference: Rates) -> float | None:
    shared = (group.n > 0) & (reference.n > 0) & (group.favorable + reference.favorable > 0)
    log, variance = log_rates(group.where(shared))
    reference_log, reference_variance = log_rates(reference.where(shared))
    return homogeneity_p(log - reference_log, variance + reference_variance)


def mix_share(group: Rates, reference: Rates) -> float | None:
    """The share of the difference in rates that comes of the groups' different mix of strata."""
    if not group.n.any() or not reference.n.any():
        return None
    mix, within = (float(part.sum()) for part in split_difference(group, reference))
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


def _rest_is_level(group: Rates, reference: Rates, gapped: Bools) -> bool:
    """Whether the strata without a gap of their own, taken together, have little of one either."""
    inside = mantel_haenszel(group.where(gapped), reference.where(gapped)).di
    rest = mantel_haenszel(group.where(~gapped), reference.where(~gapped)).di
    return inside is not None and rest is not None and _left(rest, inside) < _LITTLE


def _left(di: float, gap: float) -> float:
    """How much of the gap `di` keeps, on the scale of logarithms."""
    return ratio(math.log(max(di, 1e-3)), math.log(max(gap, 1e-3))) or 0
