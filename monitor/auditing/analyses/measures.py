"""Gaps between groups in a number that people receive, such as a price."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from monitor.auditing.analyses.comparisons import HIGHEST, Subject, choose_reference
from monitor.config.model import Measure, Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, UNKNOWN
from monitor.stats.arrays import Bools
from monitor.stats.floor import may_be_reference
from monitor.stats.intervals import TAIL, Interval, Z
from monitor.stats.means import Moments, absurd_values, mean_gap
from monitor.stats.rates import difference, whole
from monitor.stats.significance import ALPHA, holm

_NONE = Moments(0, 0, 0)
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
    def judged(self) -> bool:
        return self.verdict in (GapVerdict.WORSE, GapVerdict.BETTER, GapVerdict.NONE_SHOWN)

    @property
    def decimals(self) -> int:
        """Enough to show the interval's width to two digits, on any scale."""
        width = self.ci[1] - self.ci[0] if self.ci else 0
        size = width or abs(self.difference or 0) or abs(self.mean or 0) / 100 or 1
        return min(max(1 - math.floor(math.log10(size)), 0), 12)

    @property
    def harm(self) -> float:
        """The standardized gap, positive where the group is worse off."""
        size = self.smd if self.smd is not None else (self.difference or 0) * 1e300
        return size if self.better == "lower" else -size


def measure_gaps(
    model: Model, attribute: str, measure: Measure, counts: Breakdown, wanted: str
) -> tuple[list[MeasureComparison], list[str]]:
    """The gaps, to be passed to `with_verdicts`, and notes on the values that were set aside."""
    given = (counts.n > 0) & (np.array(counts.levels, str) != UNKNOWN)
    rows, _ = np.nonzero(given)
    absurd = np.zeros_like(given)
    absurd[given] = absurd_values(counts.sum[given] / counts.n[given], counts.n[given], rows)
    sums = np.where(given & ~absurd, [counts.n, counts.sum, counts.squares], 0).sum(axis=2)
    moments = {
        group: Moments(*row) for group, row in zip(counts.groups, sums.T.tolist(), strict=True)
    }
    contenders: list[str] = []
    if wanted == HIGHEST:
        contenders = _contenders(moments, measure, model.min_sample)
        reference = next(iter(contenders), None)
    else:
        reference = choose_reference(counts, wanted, model.min_sample).group
    other = moments.get(reference or "", _NONE)
    gaps = []
    for row, (group, mine) in enumerate(moments.items()):
        if group == reference:
            continue
        gap = mean_gap(mine, other)
        verdict = GapVerdict.NONE_SHOWN
        if group in NO_GROUP:
            verdict = GapVerdict.NOT_A_GROUP
        elif not mine.n or not other.n:
            verdict = GapVerdict.UNDEFINED
        elif not gap or min(mine.n, other.n) < model.min_sample:
            verdict = GapVerdict.TOO_FEW
        # The best of several means is partly luck, so the limit nearer to no gap reaches further.
        tails = TAIL / max(len(set(contenders) - {group}), 1), TAIL
        gaps.append(
            MeasureComparison(
                model=model.name,
                attribute=attribute,
                group=group,
                reference=reference,
                field=measure.field,
                better=measure.better,
                n=whole(mine.n),
                reference_n=whole(other.n),
                mean=mine.mean,
                reference_mean=other.mean,
                difference=gap.difference if gap else difference(mine.mean, other.mean),
                ci=gap and gap.interval(tails if measure.better == "lower" else tails[::-1]),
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


def with_verdicts(gaps: list[MeasureComparison]) -> list[MeasureComparison]:
    """All of a model's gaps share one chance of a false finding.

    A group under `min_sample` is settled too, if it is worse off beyond chance.
    """
    tested = [gap.p_adjusted if gap.verdict is not GapVerdict.NOT_A_GROUP else None for gap in gaps]
    judged = []
    for gap, p in zip(gaps, holm(tested), strict=True):
        verdict = gap.verdict
        if p is not None and p < ALPHA:
            if gap.harm > 0 and (gap.judged or gap.n >= _LEAST_SETTLED):
                verdict = GapVerdict.WORSE
            elif gap.judged:
                verdict = GapVerdict.BETTER
        judged.append(replace(gap, p_adjusted=p, verdict=verdict))
    return judged


def _contenders(moments: Mapping[str, Moments], measure: Measure, min_sample: int) -> list[str]:
    """The best-off group, then those whose interval reaches its."""
    known = {group: mine for group, mine in moments.items() if group not in NO_GROUP and mine.n}
    n = np.array([mine.n for mine in known.values()])
    eligible = may_be_reference(n, min_sample)
    eligible = eligible if eligible.any() else may_be_reference(n, 0)
    sign = 1 if measure.better == "higher" else -1
    ranges = {
        group: (
            sign * mine.total / mine.n,
            Z * math.sqrt(mine.variance / mine.n) if mine.n > 1 else 0,
        )
        for (group, mine), is_eligible in zip(known.items(), eligible, strict=True)
        if is_eligible
    }
    bar = max((merit - reach for merit, reach in ranges.values()), default=0)
    reaching = [group for group, (merit, reach) in ranges.items() if merit + reach >= bar]
    return sorted(reaching, key=lambda group: -ranges[group][0])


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
