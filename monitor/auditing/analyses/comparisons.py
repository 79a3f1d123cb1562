"""Each group against its reference, and what the evidence allows one to say."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.config.model import Grouping, Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, UNKNOWN
from monitor.stats.floor import LEAST_PERCENT, FloorStanding, best_off, contenders, judge_floor
from monitor.stats.intervals import (
    Interval,
    difference_interval,
    drawn_bounds,
    ratio_interval,
    ratio_limits,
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
from monitor.stats.significance import ALPHA, holm, permutation_p

HIGHEST, LARGEST = "highest", "largest"
NOBODY = Rate(0, 0)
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


@dataclass(frozen=True)
class Reference:
    group: str | None
    why: str
    contenders: int = 0
    """Where it was chosen as the best off, how many groups could be that."""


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
class Comparison(
    RateComparison, _Pair
):  # in this order, the names come first in JSON and in a frame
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

    @property
    def judged(self) -> bool:
        return self.verdict not in (
            FloorVerdict.TOO_FEW,
            FloorVerdict.UNDEFINED,
            FloorVerdict.NOT_A_GROUP,
        )

    @property
    def differs(self) -> bool:
        return self.judged and self.p_adjusted is not None and self.p_adjusted < ALPHA

    @property
    def harmed(self) -> bool:
        return self.verdict is FloorVerdict.BELOW_FLOOR or self.adverse


def choose_reference(totals: Breakdown, wanted: str, min_sample: int) -> Reference:
    """`wanted` is a group, HIGHEST or LARGEST."""
    if wanted not in (HIGHEST, LARGEST):
        return Reference(totals.spelling(wanted) or wanted, "as named")
    groups, rates = known_groups(totals)
    if wanted == LARGEST or not groups:
        return Reference(next(iter(groups), None), "the largest")
    best = int(best_off(rates, min_sample))
    if best < 0:
        return Reference(groups[int(best_off(rates, 0))] if rates.n.any() else None, "the best off")
    why = "the best off"
    if (rates.favorable * rates.n[best] > rates.favorable[best] * rates.n).any():
        why += f" with at least {min_sample:,} decisions and {LEAST_PERCENT}% of the known ones"
    return Reference(groups[best], why, int(contenders(rates, min_sample).sum()))


def at_step(outcomes: Breakdown, order: Sequence[str], step: str) -> Breakdown:
    """The totals of an ordered outcome, with `step` and all that are better as favourable."""
    n = outcomes.onto(order).n
    reached = n[:, order.index(step) :].sum(axis=1, keepdims=True)
    return Breakdown(outcomes.groups, [""], reached, n.sum(axis=1, keepdims=True))


def known_groups(totals: Breakdown) -> tuple[list[str], Rates]:
    """Largest first, without UNKNOWN and OVERFLOW."""
    known = {group: rate for group, rate in totals.totals.items() if group not in NO_GROUP}
    return list(known), _stacked(known.values())


def compare_groups(
    model: Model,
    grouping: Grouping,
    counts: Breakdown,
    reference: Reference,
    seed: int,
    overlap: Breakdown | None = None,
) -> list[Comparison]:
    """`overlap` is that facet's counts, where groups are probabilities."""
    totals = counts.totals
    declared = grouping.parts[0].groups if len(grouping.parts) == 1 else ()
    groups = [group for group in totals if group not in NO_GROUP]
    groups += [group for group in dict.fromkeys(declared) if counts.spelling(group) is None]
    weighed = _weigh_all(model, groups, totals, reference, seed)
    weighed |= {
        group: _not_a_group(group, totals[group], totals.get(reference.group or "", NOBODY), seed)
        for group in NO_GROUP
        if group in totals
    }
    unmixed = _unmixed(overlap, reference.group) if overlap else {}
    return [
        _compare(
            model,
            _Pair(model.name, grouping.name, group, reference.group),
            totals,
            evidence,
            unmixed.get(group),
            seed,
        )
        for group, evidence in weighed.items()
        if group != reference.group
    ]


def with_adjusted_p(
    comparisons: list[Comparison], references: Mapping[str, Reference]
) -> list[Comparison]:
    """Where any of several groups could have been the reference, every pair of them counts."""
    p_values = [
        None
        if comparison.verdict is FloorVerdict.NOT_A_GROUP or comparison.p_value is None
        else comparison.p_value * max(references[comparison.attribute].contenders / 2, 1)
        for comparison in comparisons
    ]
    return [
        replace(comparison, p_adjusted=p)
        for comparison, p in zip(comparisons, holm(p_values), strict=True)
    ]


def worst_first(comparisons: Iterable[Comparison], min_sample: int) -> list[Comparison]:
    """The harmed, then the others that were judged, then the rest; each by their ratio."""

    def rank(comparison: Comparison) -> tuple[int, float]:
        if comparison.verdict is FloorVerdict.BELOW_FLOOR:
            # A handful of decisions ranks by what is sure of it, and not by its luck.
            small = comparison.n < min_sample
            return 0, comparison.ci[1] if small and comparison.ci else comparison.di or 0
        if comparison.adverse:
            return 1, -(comparison.adverse_ratio or math.inf)
        if comparison.di is None or comparison.verdict is FloorVerdict.NOT_A_GROUP:
            return 4, 0
        return 2 if comparison.judged else 3, comparison.di

    return sorted(comparisons, key=rank)


class _Evidence(NamedTuple):
    verdict: FloorVerdict
    advice: str
    ci: Interval | None
    adverse_ci: Interval | None = None
    adverse: bool = False


def _stacked(rates: Iterable[Rate]) -> Rates:
    favorable, n = np.array(list(rates), float).reshape(-1, 2).T
    return Rates(favorable, n)


def _weigh_all(
    model: Model, groups: list[str], totals: Mapping[str, Rate], reference: Reference, seed: int
) -> dict[str, _Evidence]:
    if not groups:
        return {}
    named = groups.index(reference.group) if reference.group in groups else -1
    rates = _stacked(totals.get(group, NOBODY) for group in groups)
    standing = judge_floor(
        rates,
        model.floor,
        model.min_sample,
        None if reference.contenders else named,
        bounds=partial(drawn_bounds, seed=seed),
    )
    divisor = totals.get(reference.group or "", NOBODY)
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


def _not_a_group(name: str, group: Rate, reference: Rate, seed: int) -> _Evidence:
    advice = "no group recorded" if name == UNKNOWN else "rare values"
    return _Evidence(FloorVerdict.NOT_A_GROUP, advice, ratio_interval(group, reference, seed))


def _compare(
    model: Model,
    pair: _Pair,
    totals: Mapping[str, Rate],
    evidence: _Evidence,
    unmixed: tuple[float | None, Interval] | None,
    seed: int,
) -> Comparison:
    group, reference = totals.get(pair.group, NOBODY), totals.get(pair.reference or "", NOBODY)
    verdict, advice, ci, adverse_ci, adverse = evidence
    if ci and unmixed:
        ci = min(ci[0], unmixed[1][0]), max(ci[1], unmixed[1][1])
        if (
            verdict in (FloorVerdict.BELOW_FLOOR, FloorVerdict.CLEAR)
            and ci[0] < model.floor <= ci[1]
        ):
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
        unmixed_di=unmixed[0] if unmixed else None,
        adverse_ratio=disparate_impact(
            Rate(group.unfavorable, group.n), Rate(reference.unfavorable, reference.n)
        ),
        adverse_ci=adverse_ci,
        adverse=adverse,
    )


def _needed_to_settle(floor: float, group: Rate, reference: Rate) -> int | None:
    """With both groups growing alike. None if DI is too near the floor for any likely sample."""
    grown = (Rates(rate.favorable * _GROWTH, rate.n * _GROWTH) for rate in (group, reference))
    _, low, high = ratio_limits(*grown)
    settled = np.flatnonzero((high < floor) | (low >= floor))
    return math.ceil(float(f"{group.n * (_GROWTH[settled[0]] - 1):.2g}")) if len(settled) else None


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
