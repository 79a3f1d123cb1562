"""Each group's DI against its reference, its verdict, and how it differs in other data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

import numpy as np

from monitor.auditing.sample import Sample, favorable_step
from monitor.config.model import Grouping, Model
from monitor.counting.breakdown import Breakdown, Reference, choose_reference
from monitor.counting.counts import NO_GROUP, UNKNOWN, Facet
from monitor.counting.values import group_key
from monitor.signals.report import DI
from monitor.stats.floor import ABSENT, FloorStanding, judge_floor
from monitor.stats.rates import (
    Interval,
    Rate,
    Rates,
    difference,
    difference_interval,
    disparate_impact,
    drawn_bounds,
    is_below,
    range_with_unknowns,
    ratio_bounds,
    ratio_interval,
    unmixed_rates,
    unmixed_ratio,
)
from monitor.stats.releases import TOLERANCE
from monitor.stats.significance import ALPHA, change_p, holm, permutation_p

_NOBODY = Rate(0, 0)
_WIDE = 0.25
"""An interval wider than this says little of a gap's size, whichever side of the floor it is."""
_READ_THE_INTERVAL = "read the interval"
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


@dataclass(frozen=True, kw_only=True)
class Comparison(RateComparison, _Pair):
    """A group against its reference. The order of the bases puts the names first in JSON."""

    p_value: float | None
    below_floor: bool | None
    verdict: FloorVerdict = FloorVerdict.UNDEFINED
    stratified_di: float | None = None
    p_adjusted: float | None = None
    """By Holm's method, over all of the model's groups."""
    rate: float | None
    reference_rate: float | None
    rate_difference: float | None
    rate_difference_ci: Interval | None
    advice: str = ""
    more_needed: int | None = None
    """How many more of the group's decisions a verdict would take, at the present rates."""
    unknown_range: tuple[float | None, float | None] | None = None
    """The lowest and highest DI that the decisions of unknown group could make."""
    unmixed_di: float | None = None
    """Where groups are probabilities: the estimate that undoes their mixing."""
    adverse_ratio: float | None
    """The group's unfavourable rate over the reference's."""
    adverse_ci: Interval | None = None
    adverse: bool = False
    """Harm is rare, and that whole interval is above 1 / floor, whatever the verdict on DI is."""
    adjusted_di: float | None = None
    adjusted_ci: Interval | None = None
    step: str | None = None
    """Of an ordered outcome, the worst that counts as favourable here."""
    doubt: str | None = None
    """Why the figures may mislead."""

    @property
    def quantity(self) -> str:
        return self.step or DI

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


def compare_all(
    sample: Sample, wanted: Mapping[str, str], seed: int, step: str | None = None
) -> tuple[dict[str, Reference], list[Comparison]]:
    """Each attribute's reference, as `wanted`, and every group against it.

    With `step`, that value of an ordered outcome and all better ones count as favourable.
    """
    model, references, rows = sample.model, {}, []
    for grouping in model.groupings:
        name = grouping.name
        totals = _at_step(sample, name, step) if step else sample.breakdown(Facet.TOTAL, name)
        references[name] = choose_reference(totals, wanted[name], model.min_sample)
        its = compare_groups(model, grouping, totals, references[name], seed)
        # How probabilities overlap is counted only for the favourable outcome.
        if grouping.estimated and not step:
            its = _unmixed(its, sample.breakdown(Facet.OVERLAP, name), model.floor)
        rows += [_doubted(row, sample) for row in its]
    adjusted = holm([_p_of_any_pair(row, references[row.attribute]) for row in rows])
    step = step or favorable_step(model)
    pairs = zip(rows, adjusted, strict=True)
    return references, [replace(row, p_adjusted=p, step=step) for row, p in pairs]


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
    model: Model, grouping: Grouping, counts: Breakdown, reference: Reference, seed: int
) -> list[Comparison]:
    """One attribute's groups, with those that the settings declare, and then what is no group."""
    totals = counts.totals
    declared = grouping.parts[0].groups if len(grouping.parts) == 1 else ()
    groups = [group for group in totals if group not in NO_GROUP]
    groups += [group for group in dict.fromkeys(declared) if counts.spelling(group) is None]

    def counted(group: str) -> Comparison:
        pair = _Pair(model.name, grouping.name, group, reference.group)
        return _counted(pair, totals, model.floor, seed)

    rows = []
    if groups:
        rates = Rates.of(totals.get(group, _NOBODY) for group in groups)
        named = groups.index(reference.group) if reference.group in groups else ABSENT
        fixed, bounds = None if reference.contenders else named, partial(drawn_bounds, seed=seed)
        standing = judge_floor(rates, model.floor, model.min_sample, fixed, bounds=bounds)
        rows = [
            _judged(counted(group), standing, index, model, totals.get(UNKNOWN))
            for index, group in enumerate(groups)
            if index != named
        ]
    for row in [counted(name) for name in NO_GROUP if name in totals and name != reference.group]:
        advice = "no group recorded" if row.group == UNKNOWN else "rare values"
        ci = ratio_interval(*row.rates, seed)
        rows.append(replace(row, verdict=FloorVerdict.NOT_A_GROUP, advice=advice, ci=ci))
    return rows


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


def _counted(pair: _Pair, totals: Mapping[str, Rate], floor: float, seed: int) -> Comparison:
    """The figures that need no other group. It has no verdict yet."""
    group, reference = totals.get(pair.group, _NOBODY), totals.get(pair.reference or "", _NOBODY)
    return Comparison(
        **vars(pair),
        n=group.n,
        favorable=group.favorable,
        reference_n=reference.n,
        reference_favorable=reference.favorable,
        di=disparate_impact(group, reference),
        ci=None,
        p_value=permutation_p(group, reference),
        below_floor=is_below(floor, group, reference),
        rate=group.value,
        reference_rate=reference.value,
        rate_difference=difference(group.value, reference.value),
        rate_difference_ci=difference_interval(group, reference, seed),
        adverse_ratio=disparate_impact(group.flipped(), reference.flipped()),
    )


def _judged(
    row: Comparison, standing: FloorStanding, index: int, model: Model, unknown: Rate | None
) -> Comparison:
    if not row.n:
        return replace(row, advice="group absent")
    if not row.reference_favorable:
        cause = "reference rate is zero" if row.reference_n else "reference absent"
        return replace(row, advice=cause)
    low, high, needed = float(standing.low[index]), float(standing.high[index]), None
    if standing.below[index]:
        verdict = FloorVerdict.BELOW_FLOOR
        advice = _READ_THE_INTERVAL if high - low > _WIDE else "investigate"
    elif standing.enough[index] and not standing.clear[index]:
        verdict, advice = FloorVerdict.INCONCLUSIVE, _READ_THE_INTERVAL
        needed = _needed_to_settle(model.floor, *row.rates)
    elif standing.adverse[index]:
        verdict, advice = FloorVerdict.ADVERSE_GAP, "investigate"
    elif standing.clear[index]:
        verdict, advice = FloorVerdict.CLEAR, ""
    else:
        verdict, advice = FloorVerdict.TOO_FEW, "keep observing"
        needed = math.ceil(model.min_sample - min(row.n, row.reference_n))
    return replace(
        row,
        ci=(low, high),
        verdict=verdict,
        advice=advice,
        more_needed=needed,
        unknown_range=range_with_unknowns(*row.rates, unknown) if unknown else None,
        adverse_ci=(float(standing.adverse_low[index]), float(standing.adverse_high[index])),
        adverse=bool(standing.adverse[index]),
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


def _unmixed(rows: list[Comparison], overlap: Breakdown, floor: float) -> list[Comparison]:
    """Where groups are probabilities, each interval also takes in the unmixed estimate's."""
    if not rows or rows[0].reference not in overlap.groups:
        return rows
    groups, square = overlap.groups, overlap.onto(overlap.groups)
    solved = unmixed_rates(Rates(square.favorable, square.n))

    def widened(row: Comparison) -> Comparison:
        di, (low, high) = None, (0.0, math.inf)
        if solved:
            places = groups.index(row.group), groups.index(row.reference or "")
            di, (low, high) = unmixed_ratio(*solved, *places)
        ci = row.ci and (min(row.ci[0], low), max(row.ci[1], high))
        is_settled = row.verdict in (FloorVerdict.BELOW_FLOOR, FloorVerdict.CLEAR)
        if is_settled and ci and ci[0] < floor <= ci[1]:
            row = replace(row, verdict=FloorVerdict.INCONCLUSIVE, advice=_READ_THE_INTERVAL)
        needed = row.more_needed if row.verdict is FloorVerdict.TOO_FEW else None
        return replace(row, ci=ci, unmixed_di=di, more_needed=needed)

    return [widened(row) if row.group in groups else row for row in rows]


@dataclass(frozen=True)
class Change(Subject):
    di: float | None
    n: float
    other_di: float | None
    other_n: float
    p_adjusted: float | None
    """That DI is the same in both; by Holm's method, over all rows."""

    @property
    def compared(self) -> bool:
        """Whether it is a real group that has a DI on both sides."""
        return self.p_adjusted is not None and self.group not in NO_GROUP

    @property
    def differs(self) -> bool:
        return self.p_adjusted is not None and self.p_adjusted < ALPHA


def changes_in(
    comparisons: Sequence[Comparison], references: Mapping[str, Reference], other: Sample, seed: int
) -> list[Change]:
    """The other data is divided by the same references, however it spells them."""
    changes = []
    for grouping in other.model.groupings:
        here = {row.group: row for row in comparisons if row.attribute == grouping.name}
        totals = other.breakdown(Facet.TOTAL, grouping.name)
        reference = Reference(totals.spelling(references[grouping.name].group or ""), "as here")
        as_here = {totals.spelling(group): group for group in here}
        there = {
            as_here.get(row.group, row.group): row
            for row in compare_groups(other.model, grouping, totals, reference, seed)
        }
        for group in here | there:
            subject = Subject(other.model.name, grouping.name, group)
            changes.append(_change(subject, here.get(group), there.get(group)))
    adjusted = holm([change.p_adjusted for change in changes])
    return [replace(change, p_adjusted=p) for change, p in zip(changes, adjusted, strict=True)]


def _change(subject: Subject, here: Comparison | None, there: Comparison | None) -> Change:
    """Either side may lack the group."""
    di, n = (here.di, here.n) if here else (None, 0)
    other_di, other_n = (there.di, there.n) if there else (None, 0)
    p = change_p(here.rates, there.rates) if here and there and None not in (di, other_di) else None
    return Change(**vars(subject), di=di, n=n, other_di=other_di, other_n=other_n, p_adjusted=p)
