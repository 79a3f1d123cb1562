"""Each group against its reference, and what the evidence allows one to say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.auditing.sample import Sample, favorable_step
from monitor.config.model import Grouping, Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, UNKNOWN, Facet
from monitor.counting.parsing.values import group_key
from monitor.counting.references import Reference, choose_reference
from monitor.stats.floor import FloorStanding, judge_floor
from monitor.stats.intervals import (
    Interval,
    difference_interval,
    drawn_bounds,
    ratio_bounds,
    ratio_interval,
)
from monitor.stats.mixtures import unmixed_rates, unmixed_ratio
from monitor.stats.rates import (
    Rate,
    Rates,
    difference,
    disparate_impact,
    is_below,
    range_with_unknowns,
)
from monitor.stats.releases import TOLERANCE
from monitor.stats.significance import ALPHA, holm, permutation_p

_NOBODY = Rate(0, 0)
_WIDE = 0.25
"""An interval wider than this says little of a gap's size, whichever side of the floor it is."""
_GROWTH = 1.1 ** np.arange(1, 74)
"""Sample sizes to try, up to a thousand times the present one."""


class FloorVerdict(StrEnum):
    """The gravest first."""

    BELOW_FLOOR = "below_floor"
    ADVERSE_GAP = "adverse_gap"
    INCONCLUSIVE = "inconclusive"
    TOO_FEW = "too_few"
    UNDEFINED = "undefined"
    CLEAR = "clear"
    NOT_A_GROUP = "not_a_group"


_UNJUDGED = FloorVerdict.TOO_FEW, FloorVerdict.UNDEFINED, FloorVerdict.NOT_A_GROUP


@dataclass(frozen=True)
class Subject:
    """Whose DI it is."""

    model: str
    attribute: str
    group: str


@dataclass(frozen=True)
class RateComparison:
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
class Comparison(RateComparison, _Pair):
    """A group against its reference. The order of the bases puts the names first in JSON."""

    p_value: float | None
    below_floor: bool | None
    verdict: FloorVerdict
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
    adverse_ratio: float | None
    """The group's unfavourable rate over the reference's."""
    adverse_ci: Interval | None
    adverse: bool
    """Harm is rare, and that whole interval is above 1 / floor, whatever the verdict on DI is."""
    adjusted_di: float | None = None
    adjusted_ci: Interval | None = None
    step: str | None = None
    """Of an ordered outcome, the worst that counts as favourable here."""
    doubt: str | None = None
    """Why the figures may mislead."""

    @property
    def judged(self) -> bool:
        return self.verdict not in _UNJUDGED

    @property
    def differs(self) -> bool:
        """Whether the two rates differ beyond chance."""
        return self.judged and self.p_adjusted is not None and self.p_adjusted < ALPHA

    @property
    def harmed(self) -> bool:
        return self.verdict is FloorVerdict.BELOW_FLOOR or self.adverse


class GroupComparisons(NamedTuple):
    references: dict[str, Reference]
    """By attribute."""
    comparisons: list[Comparison]


def compare_all(
    sample: Sample, wanted: Mapping[str, str], seed: int, step: str | None = None
) -> GroupComparisons:
    """Every group of every attribute, against the reference that is `wanted` for it.

    With `step`, that value of an ordered outcome and all better ones count as favourable.
    """
    model, references, comparisons = sample.model, {}, []
    for grouping in model.groupings:
        name = grouping.name
        totals = _at_step(sample, name, step) if step else sample.breakdown(Facet.TOTAL, name)
        # How probabilities overlap is counted only for the favourable outcome.
        overlap = sample.breakdown(Facet.OVERLAP, name) if grouping.estimated and not step else None
        references[name] = choose_reference(totals, wanted[name], model.min_sample)
        comparisons += compare_groups(model, grouping, totals, references[name], seed, overlap)
    adjusted = holm([_p_of_any_pair(row, references[row.attribute]) for row in comparisons])
    step = step or favorable_step(model)
    rows = zip((_doubted(row, sample) for row in comparisons), adjusted, strict=True)
    return GroupComparisons(references, [replace(row, p_adjusted=p, step=step) for row, p in rows])


def _doubted(row: Comparison, sample: Sample) -> Comparison:
    """Where one side lacks outcomes far more often than the other, those may be its refusals."""
    if not (row.judged and row.attribute in sample.undecided):
        return row
    blank = sample.undecided[row.attribute]
    decided = {row.group: row.n, row.reference or "": row.reference_n}
    shares = {
        group: Rate(n, n + round(blank.get(group_key(group), 0))) for group, n in decided.items()
    }
    fewer, more = sorted(shares, key=lambda group: shares[group].value or 0)
    limits = ratio_interval(shares[fewer], shares[more], seed=0)
    if not limits or limits[1] >= 1 - TOLERANCE:
        return row
    its, theirs = (1 - (shares[group].value or 0) for group in (fewer, more))
    doubt = f"{its:.0%} of the rows of {fewer} have no outcome, against {theirs:.0%} for {more}"
    verdict = FloorVerdict.INCONCLUSIVE if row.verdict is FloorVerdict.CLEAR else row.verdict
    return replace(row, verdict=verdict, doubt=doubt)


def compare_groups(
    model: Model,
    grouping: Grouping,
    counts: Breakdown,
    reference: Reference,
    seed: int,
    overlap: Breakdown | None = None,
) -> list[Comparison]:
    """One attribute's groups. `overlap` is that facet's counts, if groups are probabilities."""
    totals = counts.totals
    declared = grouping.parts[0].groups if len(grouping.parts) == 1 else ()
    groups = [group for group in totals if group not in NO_GROUP]
    groups += [group for group in dict.fromkeys(declared) if counts.spelling(group) is None]
    evidence = _weigh_all(model, groups, totals, reference, seed)
    divisor = totals.get(reference.group or "", _NOBODY)
    for group in NO_GROUP:
        if group in totals:
            advice = "no group recorded" if group == UNKNOWN else "rare values"
            ci = ratio_interval(totals[group], divisor, seed)
            evidence[group] = _Evidence(FloorVerdict.NOT_A_GROUP, advice, ci)
    unmixed = _unmixed(overlap, reference.group) if overlap else {}
    pairs = [_Pair(model.name, grouping.name, group, reference.group) for group in evidence]
    return [
        _compare(model, pair, totals, evidence[pair.group], unmixed.get(pair.group), seed)
        for pair in pairs
        if pair.group != reference.group
    ]


class _Evidence(NamedTuple):
    verdict: FloorVerdict
    advice: str
    ci: Interval | None
    adverse_ci: Interval | None = None
    adverse: bool = False


class _Unmixed(NamedTuple):
    di: float | None
    ci: Interval


def _at_step(sample: Sample, attribute: str, step: str) -> Breakdown:
    assert sample.model.outcome
    order, outcomes = sample.model.outcome.order, sample.breakdown(Facet.OUTCOME, attribute)
    n = outcomes.onto(order).n
    reached = n[:, order.index(step) :].sum(axis=1, keepdims=True)
    return Breakdown(outcomes.groups, [""], reached, n.sum(axis=1, keepdims=True))


def _p_of_any_pair(comparison: Comparison, reference: Reference) -> float | None:
    """Where any of several groups could have been the reference, every pair of them counts."""
    if comparison.verdict is FloorVerdict.NOT_A_GROUP or comparison.p_value is None:
        return None
    return comparison.p_value * max(reference.contenders / 2, 1)


def _weigh_all(
    model: Model, groups: list[str], totals: Mapping[str, Rate], reference: Reference, seed: int
) -> dict[str, _Evidence]:
    if not groups:
        return {}
    named = groups.index(reference.group) if reference.group in groups else -1
    rates = Rates.of(totals.get(group, _NOBODY) for group in groups)
    standing = judge_floor(
        rates,
        model.floor,
        model.min_sample,
        None if reference.contenders else named,
        bounds=partial(drawn_bounds, seed=seed),
    )
    divisor = totals.get(reference.group or "", _NOBODY)
    return {
        group: _weigh(standing, index, rates.at(index), divisor)
        for index, group in enumerate(groups)
    }


def _weigh(standing: FloorStanding, index: int, group: Rate, reference: Rate) -> _Evidence:
    if not group.n:
        return _Evidence(FloorVerdict.UNDEFINED, "group absent", None)
    if not reference.favorable:
        cause = "reference rate is zero" if reference.n else "reference absent"
        return _Evidence(FloorVerdict.UNDEFINED, cause, None)
    low, high = float(standing.low[index]), float(standing.high[index])
    adverse = bool(standing.adverse[index])
    if standing.below[index]:
        verdict, advice = FloorVerdict.BELOW_FLOOR, "investigate"
        if high - low > _WIDE:
            advice = "read the interval"
    elif standing.enough[index] and not standing.clear[index]:
        verdict, advice = FloorVerdict.INCONCLUSIVE, "read the interval"
    elif adverse:
        verdict, advice = FloorVerdict.ADVERSE_GAP, "investigate"
    elif standing.clear[index]:
        verdict, advice = FloorVerdict.CLEAR, ""
    else:
        verdict, advice = FloorVerdict.TOO_FEW, "keep observing"
    adverse_ci = float(standing.adverse_low[index]), float(standing.adverse_high[index])
    return _Evidence(verdict, advice, (low, high), adverse_ci, adverse)


def _compare(
    model: Model,
    pair: _Pair,
    totals: Mapping[str, Rate],
    evidence: _Evidence,
    unmixed: _Unmixed | None,
    seed: int,
) -> Comparison:
    group, reference = totals.get(pair.group, _NOBODY), totals.get(pair.reference or "", _NOBODY)
    verdict, advice, ci, adverse_ci, adverse = evidence
    if ci and unmixed:
        ci = min(ci[0], unmixed.ci[0]), max(ci[1], unmixed.ci[1])
        was_settled = verdict in (FloorVerdict.BELOW_FLOOR, FloorVerdict.CLEAR)
        if was_settled and ci[0] < model.floor <= ci[1]:
            verdict, advice = FloorVerdict.INCONCLUSIVE, "read the interval"
    needed = None
    if verdict is FloorVerdict.TOO_FEW:
        needed = math.ceil(model.min_sample - min(group.n, reference.n))
    elif verdict is FloorVerdict.INCONCLUSIVE and not unmixed:
        needed = _needed_to_settle(model.floor, group, reference)
    unknown = totals.get(UNKNOWN) if ci and pair.group not in NO_GROUP else None
    return Comparison(
        **vars(pair),
        n=group.n,
        favorable=group.favorable,
        reference_n=reference.n,
        reference_favorable=reference.favorable,
        di=disparate_impact(group, reference),
        ci=ci,
        p_value=permutation_p(group, reference),
        below_floor=is_below(model.floor, group, reference),
        verdict=verdict,
        stratified_di=None,
        p_adjusted=None,
        rate=group.value,
        reference_rate=reference.value,
        rate_difference=difference(group.value, reference.value),
        rate_difference_ci=difference_interval(group, reference, seed),
        advice=advice,
        more_needed=needed,
        unknown_range=range_with_unknowns(group, reference, unknown) if unknown else None,
        unmixed_di=unmixed.di if unmixed else None,
        adverse_ratio=disparate_impact(group.flipped(), reference.flipped()),
        adverse_ci=adverse_ci,
        adverse=adverse,
    )


def _needed_to_settle(floor: float, group: Rate, reference: Rate) -> int | None:
    """The group's further decisions, if both grow alike. None if DI is too near the floor."""
    low, high = ratio_bounds(
        Rates(group.favorable * _GROWTH, group.n * _GROWTH),
        Rates(reference.favorable * _GROWTH, reference.n * _GROWTH),
    )
    settled = np.flatnonzero((high < floor) | (low >= floor))
    if not len(settled):
        return None
    return math.ceil(float(f"{group.n * (_GROWTH[settled[0]] - 1):.2g}"))


def _unmixed(overlap: Breakdown, reference: str | None) -> dict[str, _Unmixed]:
    if reference not in overlap.groups:
        return {}
    square = overlap.onto(overlap.groups)
    solved = unmixed_rates(Rates(square.favorable, square.n))
    if solved is None:
        return dict.fromkeys(square.groups, _Unmixed(None, (0.0, math.inf)))
    rates, covariance = solved
    divisor = square.groups.index(reference)
    return {
        group: _Unmixed(*unmixed_ratio(rates, covariance, row, divisor))
        for row, group in enumerate(square.groups)
    }
