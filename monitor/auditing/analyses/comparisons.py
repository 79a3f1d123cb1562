"""Each group against its reference, and what the evidence allows one to say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from monitor.auditing.sample import Sample
from monitor.config.model import Grouping, Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, UNKNOWN, Facet
from monitor.stats.intervals import Interval, difference_interval, ratio_interval, ratio_limits
from monitor.stats.mixtures import unmixed_rates, unmixed_ratio
from monitor.stats.rates import (
    Rate,
    Rates,
    difference,
    disparate_impact,
    is_below,
    range_with_unknowns,
)
from monitor.stats.significance import ALPHA, holm, permutation_p

NOBODY = Rate(0, 0)
_WIDE = 0.25
"""An interval wider than this says little of a gap's size, whichever side of the floor it is."""
_GROWTH = 1.1 ** np.arange(1, 74)
"""Sample sizes to try, up to a thousand times the present one."""


class Verdict(StrEnum):
    BELOW_FLOOR = "below_floor"
    INCONCLUSIVE = "inconclusive"
    CLEAR = "clear"
    TOO_FEW = "too_few"
    UNDEFINED = "undefined"
    NOT_A_GROUP = "not_a_group"


@dataclass(frozen=True)
class Reference:
    group: str | None
    why: str


@dataclass(frozen=True)
class Subject:
    """Whose DI it is."""

    model: str
    attribute: str
    group: str


@dataclass(frozen=True)
class Contrast:
    """A group's counts beside its reference's, and the DI that they give."""

    n: float
    favorable: float
    reference_n: float
    reference_favorable: float
    di: float | None
    ci: Interval | None

    @property
    def rates(self) -> tuple[Rate, Rate]:
        return Rate(self.favorable, self.n), Rate(self.reference_favorable, self.reference_n)


@dataclass(frozen=True)
class _Pair(Subject):
    reference: str | None


@dataclass(frozen=True)
class Comparison(Contrast, _Pair):  # in this order, the names come first in JSON and in a frame
    p_value: float | None
    below_floor: bool | None
    verdict: Verdict
    stratified_di: float | None
    p_adjusted: float | None
    """By Holm's method, over all of the model's groups."""
    rate: float | None
    reference_rate: float | None
    rate_difference: float | None
    rate_difference_ci: Interval | None
    advice: str
    more_needed: int | None
    """How many more of the group's decisions a verdict would take, at the present rates."""
    unknown_range: tuple[float | None, float | None] | None
    """The lowest and highest DI that the decisions of unknown group could make."""
    unmixed_di: float | None
    """Where groups are probabilities: the estimate that undoes their mixing."""

    @property
    def judged(self) -> bool:
        return self.verdict in (Verdict.BELOW_FLOOR, Verdict.INCONCLUSIVE, Verdict.CLEAR)

    @property
    def differs(self) -> bool:
        return self.judged and self.p_adjusted is not None and self.p_adjusted < ALPHA


def choose_reference(sample: Sample, grouping: Grouping, highest: bool) -> Reference:
    breakdown = sample.breakdown(Facet.TOTAL, grouping.name)
    totals = {group: own for group, own in breakdown.totals.items() if group not in NO_GROUP}
    if highest and totals:
        least = sample.model.min_sample
        enough = [group for group, rate in totals.items() if rate.n >= least]
        best = max(enough or totals, key=lambda group: totals[group].value or 0)
        passed_over = any((rate.value or 0) > (totals[best].value or 0) for rate in totals.values())
        proviso = f" with at least {least:,} decisions" if passed_over else ""
        return Reference(best, f"the best off{proviso}")
    if grouping.reference is not None:
        return Reference(breakdown.spelling(grouping.reference) or grouping.reference, "as named")
    if pinned := sample.references.get(grouping.name):
        return Reference(pinned, "as the daemon pinned it")
    return Reference(next(iter(totals), None), "the largest")


def compare_groups(
    sample: Sample, grouping: Grouping, reference: str | None, seed: int
) -> list[Comparison]:
    breakdown = sample.breakdown(Facet.TOTAL, grouping.name)
    totals = breakdown.totals
    declared = grouping.parts[0].groups if len(grouping.parts) == 1 else ()
    groups = [group for group in totals if group not in NO_GROUP]
    groups += [group for group in declared if breakdown.spelling(group) is None]
    groups += [group for group in NO_GROUP if group in totals]
    unmixed = _unmixed(sample.breakdown(Facet.OVERLAP, grouping.name), reference)
    return [
        _compare(sample.model, grouping.name, group, reference, totals, seed, unmixed.get(group))
        for group in dict.fromkeys(groups)
        if group != reference
    ]


def with_adjusted_p(comparisons: list[Comparison]) -> list[Comparison]:
    p_values = [None if own.verdict is Verdict.NOT_A_GROUP else own.p_value for own in comparisons]
    return [replace(own, p_adjusted=p) for own, p in zip(comparisons, holm(p_values), strict=True)]


def _compare(
    model: Model,
    attribute: str,
    group: str,
    reference: str | None,
    totals: Mapping[str, Rate],
    seed: int,
    unmixed: tuple[float | None, Interval] | None,
) -> Comparison:
    own, other = totals.get(group, NOBODY), totals.get(reference or "", NOBODY)
    ci = ratio_interval(own, other, seed)
    if ci and unmixed:
        ci = min(ci[0], unmixed[1][0]), max(ci[1], unmixed[1][1])
    verdict, advice = _weigh(model, group, own, other, ci)
    needed = None
    if verdict is Verdict.TOO_FEW:
        needed = math.ceil(model.min_sample - min(own.n, other.n))
    elif verdict is Verdict.INCONCLUSIVE and not unmixed:
        needed = _needed_to_settle(model.floor, own, other)
    unknown = totals.get(UNKNOWN) if ci and group not in NO_GROUP else None
    return Comparison(
        model=model.name,
        attribute=attribute,
        group=group,
        reference=reference,
        n=own.n,
        favorable=own.favorable,
        reference_n=other.n,
        reference_favorable=other.favorable,
        di=disparate_impact(own, other),
        ci=ci,
        p_value=permutation_p(own, other),
        below_floor=is_below(model.floor, own, other),
        verdict=verdict,
        stratified_di=None,
        p_adjusted=None,
        rate=own.value,
        reference_rate=other.value,
        rate_difference=difference(own.value, other.value),
        rate_difference_ci=difference_interval(own, other, seed),
        advice=advice,
        more_needed=needed,
        unknown_range=range_with_unknowns(own, other, unknown) if unknown else None,
        unmixed_di=unmixed[0] if unmixed else None,
    )


def _weigh(
    model: Model, group: str, own: Rate, other: Rate, ci: Interval | None
) -> tuple[Verdict, str]:
    if group in NO_GROUP:
        return Verdict.NOT_A_GROUP, "no group recorded" if group == UNKNOWN else "rare values"
    if ci is None:
        if not own.n:
            return Verdict.UNDEFINED, "group absent"
        return Verdict.UNDEFINED, "reference rate is zero" if other.n else "reference absent"
    if min(own.n, other.n) < model.min_sample:
        return Verdict.TOO_FEW, "keep observing"
    low, high = ci
    if high < model.floor:
        return Verdict.BELOW_FLOOR, "read the interval" if high - low > _WIDE else "investigate"
    if low >= model.floor:
        return Verdict.CLEAR, ""
    return Verdict.INCONCLUSIVE, "read the interval"


def _needed_to_settle(floor: float, own: Rate, other: Rate) -> int | None:
    """With both groups growing alike. None if DI is too near the floor for any likely sample."""
    grown = (Rates(rate.favorable * _GROWTH, rate.n * _GROWTH) for rate in (own, other))
    _, low, high = ratio_limits(*grown)
    settled = np.flatnonzero((high < floor) | (low >= floor))
    return math.ceil(float(f"{own.n * (_GROWTH[settled[0]] - 1):.2g}")) if len(settled) else None


def _unmixed(overlap: Breakdown, reference: str | None) -> dict[str, tuple[float | None, Interval]]:
    if reference not in overlap.groups:
        return {}
    square = overlap.onto(overlap.groups)
    solved = unmixed_rates(Rates(square.favorable, square.n))
    return {
        group: unmixed_ratio(*solved, row, square.groups.index(reference))
        if solved
        else (None, (0.0, math.inf))
        for row, group in enumerate(square.groups)
    }
