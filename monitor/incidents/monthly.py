"""A model's DI and its gaps in measures, month by month, by the audit's rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from monitor.auditing.analyses.measures import MeasureComparison, measure_gaps
from monitor.auditing.published import published_gap
from monitor.config.durations import Span
from monitor.config.model import Grouping, Model
from monitor.config.outcomes import Measure
from monitor.counting.breakdown import Breakdown
from monitor.counting.count_rows import CountRows
from monitor.counting.counts import NO_GROUP
from monitor.counting.references import fixed_reference, floor_reference, wanted_reference
from monitor.signals import privacy
from monitor.stats.floor import ABSENT, FloorStanding, judge_floor
from monitor.stats.rates import Rates

MonthVerdict = Literal[
    "reference", "clear", "inconclusive", "below_floor", "adverse_gap", "too_few"
]


class Month(NamedTuple):
    """A calendar month, as far as it lies in the period."""

    name: str
    start: float
    end: float


@dataclass(frozen=True)
class MonthlyImpact:
    month: str
    attribute: str
    group: str
    reference: str | None
    n: float
    di: float | None
    ci: tuple[float, float] | None
    verdict: MonthVerdict
    floor: float

    @property
    def is_failing(self) -> bool:
        return self.verdict in ("below_floor", "adverse_gap")


def months_of(span: Span, timezone: str) -> Iterator[Month]:
    (start, end), zone = span, ZoneInfo(timezone)
    while start < end:
        moment = datetime.fromtimestamp(start, zone)
        years, month = divmod(moment.month, 12)
        following = datetime(moment.year + years, month + 1, 1, tzinfo=zone).timestamp()
        yield Month(f"{moment:%Y-%m}", start, min(following, end))
        start = following


def impacts_of(
    model: Model, grouping: Grouping, month: str, counts: Breakdown
) -> Iterator[MonthlyImpact]:
    """Each known group against the floor."""
    totals = {
        group: rate for group, rate in counts.totals.items() if rate.n and group not in NO_GROUP
    }
    if not totals:
        return
    groups, wanted = list(totals), wanted_reference(grouping)
    named = floor_reference(groups, wanted, fixed_reference(counts.sizes, wanted))
    standing = judge_floor(Rates.of(totals.values()), model.floor, model.min_sample, named)
    reference = None if standing.reference == ABSENT else groups[int(standing.reference)]
    reference_n = totals[reference].n if reference else 0
    for place, group in enumerate(groups):
        di = privacy.figure(standing.di[place], min(totals[group].n, reference_n))
        ci = float(standing.low[place]), float(standing.high[place])
        verdict = "too_few" if di is None else _verdict(standing, place)
        yield MonthlyImpact(
            month=month,
            attribute=grouping.name,
            group=group,
            reference=reference,
            n=totals[group].n,
            di=di,
            ci=None if di is None else ci,
            verdict="reference" if group == reference else verdict,
            floor=model.floor,
        )


def _verdict(standing: FloorStanding, place: int) -> MonthVerdict:
    if standing.below[place]:
        return "below_floor"
    if standing.adverse[place]:
        return "adverse_gap"
    if standing.clear[place]:
        return "clear"
    return "inconclusive" if standing.enough[place] else "too_few"


def gaps_of(model: Model, measure: Measure, values: CountRows) -> Iterator[MeasureComparison]:
    """Each known group against its reference."""
    for grouping in model.groupings:
        its, wanted = Breakdown.of_rows(values, grouping.name), wanted_reference(grouping)
        gaps, _ = measure_gaps(model, grouping.name, measure, its, wanted)
        yield from (
            published_gap(gap) for gap in gaps if gap.reference and gap.group not in NO_GROUP
        )
