"""Gaps between groups in a number that people receive, such as a price."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress

import numpy as np

from monitor.auditing.comparisons import Subject
from monitor.auditing.sample import Sample
from monitor.config.model import Measure, Model
from monitor.counting.breakdown import HIGHEST, Breakdown, choose_reference
from monitor.counting.counts import NO_GROUP, UNKNOWN, Facet
from monitor.stats.arrays import Bools
from monitor.stats.floor import may_be_reference
from monitor.stats.means import Moments, absurd_values, mean_gap
from monitor.stats.rates import TAIL, Interval, Z, difference, whole
from monitor.stats.significance import ALPHA, holm

_NOBODY = Moments(0, 0, 0)
_VALUES_SHOWN = 5
_LEAST_SETTLED = 10
"""The spread of fewer values is too uncertain to settle anything."""


class GapVerdict(StrEnum):
    WORSE = "worse"
    BETTER = "better"
    NONE_SHOWN = "none_shown"
    TOO_FEW = "too_few"
    UNDEFINED = "undefined"
    NOT_A_GROUP = "not_a_group"


@dataclass(frozen=True)
class MeasureComparison(Subject):
    reference: str | None
    field: str
    better: str
    n: float
    """The decisions that have a number, without the absurd ones."""
    reference_n: float
    mean: float | None
    reference_mean: float | None
    difference: float | None
    ci: Interval | None
    smd: float | None
    """The difference in pooled standard deviations."""
    smd_ci: Interval | None
    freedom: float | None
    """Welch's degrees of freedom."""
    p_adjusted: float | None
    """By Holm's method, over all of the model's groups and measures."""
    verdict: GapVerdict
    missing: float
    absurd: float
    adjusted_difference: float | None = None
    adjusted_ci: Interval | None = None

    @property
    def quantity(self) -> str:
        return self.field

    @property
    def judged(self) -> bool:
        return self.verdict in (GapVerdict.WORSE, GapVerdict.BETTER, GapVerdict.NONE_SHOWN)

    @property
    def decimals(self) -> int:
        return decimals_for(self.ci, self.difference or (self.mean or 0) / 100)

    @property
    def harm(self) -> float:
        """The standardized gap, positive where the group is worse off."""
        size = self.smd or 0
        if self.smd is None and self.difference:  # where nothing varies, any gap is a vast one
            size = self.difference * 1e300
        return size if self.better == "lower" else -size


def decimals_for(ci: Interval | None, value: float | None) -> int:
    """Enough to show the interval's width to two digits, on any scale."""
    size = (ci[1] - ci[0] if ci else 0) or abs(value or 0) or 1
    return min(max(1 - math.floor(math.log10(size)), 0), 12)


def compare_measures(
    sample: Sample, wanted: Mapping[str, str]
) -> tuple[list[MeasureComparison], list[str]]:
    """Every measure's gaps under every attribute, and notes on the values that were set aside."""
    model, gaps, notes = sample.model, [], []
    for measure in model.measures:
        for grouping in model.groupings:
            counts = sample.breakdown(Facet.measure(measure.field), grouping.name)
            found, said = measure_gaps(model, grouping.name, measure, counts, wanted[grouping.name])
            gaps += found
            if len(grouping.parts) == 1:  # an intersection would name the same values again
                notes += said
    # All of a model's gaps share one chance of a false finding.
    tested = [gap.p_adjusted if gap.verdict is not GapVerdict.NOT_A_GROUP else None for gap in gaps]
    return [_settled(gap, p) for gap, p in zip(gaps, holm(tested), strict=True)], notes


def measure_gaps(
    model: Model, attribute: str, measure: Measure, counts: Breakdown, wanted: str
) -> tuple[list[MeasureComparison], list[str]]:
    """One attribute's gaps, and notes. None is `worse` or `better` yet: see `compare_measures`."""
    given = (counts.n > 0) & (np.array(counts.levels, str) != UNKNOWN)
    absurd = np.zeros_like(given)
    bin_means = counts.sum[given] / counts.n[given]
    absurd[given] = absurd_values(bin_means, counts.n[given], np.nonzero(given)[0])
    sums = np.where(given & ~absurd, [counts.n, counts.sum, counts.squares], 0).sum(axis=2)
    moments = dict(zip(counts.groups, map(Moments._make, sums.T.tolist()), strict=True))
    contenders: list[str] = []
    if wanted == HIGHEST:
        contenders = _contenders(moments, measure, model.min_sample)
        reference = next(iter(contenders), None)
    else:
        reference = choose_reference(counts, wanted, model.min_sample).group
    theirs = moments.get(reference or "", _NOBODY)
    gaps = []
    for row, (group, mine) in enumerate(moments.items()):
        if group == reference:
            continue
        gap = mean_gap(mine, theirs)
        verdict = GapVerdict.NONE_SHOWN
        if group in NO_GROUP:
            verdict = GapVerdict.NOT_A_GROUP
        elif not mine.n or not theirs.n:
            verdict = GapVerdict.UNDEFINED
        elif not gap or min(mine.n, theirs.n) < model.min_sample:
            verdict = GapVerdict.TOO_FEW
        # The best of several means is partly luck, so the limit nearer to no gap reaches further.
        near_tail = TAIL / max(len(set(contenders) - {group}), 1)
        tails = (near_tail, TAIL) if measure.better == "lower" else (TAIL, near_tail)
        gaps.append(
            MeasureComparison(
                model=model.name,
                attribute=attribute,
                group=group,
                reference=reference,
                field=measure.field,
                better=measure.better,
                n=whole(mine.n),
                reference_n=whole(theirs.n),
                mean=mine.mean,
                reference_mean=theirs.mean,
                difference=gap.difference if gap else difference(mine.mean, theirs.mean),
                ci=gap and gap.interval(tails),
                smd=gap and gap.smd,
                smd_ci=gap and gap.smd_ci,
                freedom=gap and gap.freedom,
                p_adjusted=gap and gap.p_value * max(len(contenders) / 2, 1),
                verdict=verdict,
                missing=whole(counts.n[row, ~given[row]].sum()),
                absurd=whole(counts.n[row, absurd[row]].sum()),
            )
        )
    return gaps, list(_notes(attribute, measure.field, counts, absurd))


def _settled(gap: MeasureComparison, p_adjusted: float | None) -> MeasureComparison:
    """A group under `min_sample` gets a verdict too, if it is worse off beyond chance."""
    verdict = gap.verdict
    if p_adjusted is not None and p_adjusted < ALPHA:
        if gap.harm > 0 and (gap.judged or gap.n >= _LEAST_SETTLED):
            verdict = GapVerdict.WORSE
        elif gap.judged:
            verdict = GapVerdict.BETTER
    return replace(gap, p_adjusted=p_adjusted, verdict=verdict)


def _contenders(moments: Mapping[str, Moments], measure: Measure, min_sample: int) -> list[str]:
    """The best-off group, then those whose interval reaches its."""
    known = {group: mine for group, mine in moments.items() if group not in NO_GROUP and mine.n}
    n = np.array([mine.n for mine in known.values()])
    eligible = may_be_reference(n, min_sample)
    eligible = eligible if eligible.any() else may_be_reference(n, 0)
    sign = 1 if measure.better == "higher" else -1
    merit, reach = {}, {}
    for group, mine in compress(known.items(), eligible):
        merit[group] = sign * mine.total / mine.n
        reach[group] = Z * math.sqrt(mine.variance / mine.n) if mine.n > 1 else 0
    bar = max((merit[group] - reach[group] for group in merit), default=0)
    reaching = [group for group in merit if merit[group] + reach[group] >= bar]
    return sorted(reaching, key=lambda group: -merit[group])


def _notes(attribute: str, field: str, counts: Breakdown, absurd: Bools) -> Iterator[str]:
    if not absurd.any():
        return
    cells = list(zip(*np.nonzero(absurd), strict=True))
    shown = "; ".join(
        f"{counts.sum[cell] / counts.n[cell]:,.6g} in {attribute} = {counts.groups[cell[0]]}"
        for cell in cells[:_VALUES_SHOWN]
    )
    n = counts.n[absurd].sum()
    yield (
        f"{field} has {n:,.0f} absurd value{'' if n == 1 else 's'}, far from all others and left"
        f" out of the means: {shown}{'; and more' if len(cells) > _VALUES_SHOWN else ''}."
    )
