"""What happened in a period: its incidents, each model's DI by month, and what was changed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.compute as pc

from monitor.auditing.analyses.comparisons import HIGHEST, LARGEST
from monitor.auditing.analyses.measures import measure_gaps
from monitor.config.durations import Span
from monitor.config.model import Grouping, Model
from monitor.config.outcomes import Measure
from monitor.config.periods import Period
from monitor.config.settings import Settings
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, Counts, Facet
from monitor.errors import InputError
from monitor.incidents.events import Event
from monitor.incidents.stored import events_between
from monitor.signals.report import SMALLEST_SHOWN
from monitor.signals.stored import judged_spans
from monitor.stats.floor import FloorStanding, judge_floor
from monitor.stats.rates import Rates
from monitor.store import record
from monitor.store.record import Entry
from monitor.store.store import Store

MonthVerdict = Literal[
    "reference", "clear", "inconclusive", "below_floor", "adverse_gap", "too_few"
]


class Month(NamedTuple):
    """As much of it as lies in the period."""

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


@dataclass(frozen=True)
class MonthlyGap:
    """The group's mean of a measure minus the reference's."""

    month: str
    attribute: str
    group: str
    reference: str
    field: str
    n: float
    difference: float | None
    ci: tuple[float, float] | None
    absurd: float
    """How many of the group's values were set aside."""


class VersionSeen(NamedTuple):
    version: str
    first: float
    last: float
    n: float


@dataclass(frozen=True)
class ModelReview:
    name: str
    model: Model | None
    """None once it has left the settings. Only its incidents and its record are known then."""
    span: Span
    events: list[Event]
    changes: list[Entry]
    months: list[Month] = field(default_factory=list)
    decisions: dict[str, float] = field(default_factory=dict)
    """By month."""
    ungrouped: dict[str, float] = field(default_factory=dict)
    """By attribute, the decisions whose group is unknown or too rare to keep apart."""
    impacts: list[MonthlyImpact] = field(default_factory=list)
    gaps: list[MonthlyGap] = field(default_factory=list)
    judged: list[Span] = field(default_factory=list)
    versions: list[VersionSeen] = field(default_factory=list)

    def judged_share(self, start: float, end: float) -> float:
        overlaps = (min(last, end) - max(first, start) for first, last in self.judged)
        return sum(max(overlap, 0) for overlap in overlaps) / (end - start)

    @property
    def unjudged(self) -> list[Span]:
        edges = [self.span[0], *(edge for span in self.judged for edge in span), self.span[1]]
        return [span for span in zip(edges[::2], edges[1::2], strict=True) if span[1] > span[0]]


def last_quarter(today: date) -> Period:
    """The latest calendar quarter that is over."""
    end = np.datetime64(today, "M") - (today.month - 1) % 3
    return Period(f"{end - 3}-01", f"{end}-01")


def review(
    store: Store, settings: Settings, only: str | None, period: Period, now: float
) -> list[ModelReview]:
    """Of each model, and of removed ones that have an incident or a change in the period."""
    if period.start is None:
        raise InputError("--from: say when the period starts, as in 2026-01-01")
    events = events_between(store, settings, only, period)
    with store.reading() as connection:
        entries = [entry for entry in record.entries(connection, only) if entry.incident is None]
    models = {model.name: model for model in settings.models if only in (None, model.name)}
    names = [*models, *(event.leader.model for event in events), *(each.model for each in entries)]
    reviews = []
    for name in dict.fromkeys(names):
        model = models.get(name)
        start, end = period.bounds(model.timezone if model else "UTC")
        if start >= now:
            raise InputError(f"the period from {period.start} has not begun")
        span = start, min(end, now)
        its_events = [event for event in events if event.leader.model == name]
        changes = [entry for entry in entries if entry.model == name and _touches(entry, span)]
        if model:
            reviews.append(_with_counts(store, model, span, its_events, changes))
        elif its_events or changes:
            reviews.append(ModelReview(name, None, span, its_events, changes))
    return reviews


def _touches(entry: Entry, span: Span) -> bool:
    """It was made in the period, or it plans or deletes a part of it."""
    first, last = entry.start or -math.inf, entry.end or math.inf
    covers = entry.action in ("plan", "delete") and first < span[1] and last > span[0]
    return covers or span[0] <= entry.time < span[1]


def _with_counts(
    store: Store, model: Model, span: Span, events: list[Event], changes: list[Entry]
) -> ModelReview:
    months = list(_months(span, ZoneInfo(model.timezone)))
    judged = [(max(start, span[0]), min(end, span[1])) for start, end in judged_spans(store, model)]
    found = ModelReview(
        model.name,
        model,
        span,
        events,
        changes,
        months,
        judged=[(start, end) for start, end in judged if end > start],
        versions=_versions(store, model, span) if model.fields.version else [],
    )
    for month in months:
        totals = store.read(model, Facet.TOTAL, month.start, month.end)
        measures = [
            store.read(model, Facet.measure(measure.field), month.start, month.end)
            for measure in model.measures
        ]
        for grouping in model.groupings:
            counts = Breakdown.of(totals, grouping.name)
            found.decisions.setdefault(month.name, float(counts.n.sum()))
            ungrouped = sum(counts[group].total.n for group in NO_GROUP)
            found.ungrouped[grouping.name] = found.ungrouped.get(grouping.name, 0) + ungrouped
            if model.outcome:
                found.impacts.extend(_impacts(model, grouping, month.name, counts))
            for measure, values in zip(model.measures, measures, strict=True):
                found.gaps.extend(_gaps(model, grouping, month.name, measure, values))
    return found


def _months(span: Span, zone: ZoneInfo) -> Iterator[Month]:
    start, end = span
    while start < end:
        moment = datetime.fromtimestamp(start, zone)
        years, month = divmod(moment.month, 12)
        following = datetime(moment.year + years, month + 1, 1, tzinfo=zone).timestamp()
        yield Month(f"{moment:%Y-%m}", start, min(following, end))
        start = following


def _impacts(
    model: Model, grouping: Grouping, month: str, counts: Breakdown
) -> Iterator[MonthlyImpact]:
    """By the floor rule that the audit and `di_floor` use."""
    totals = {
        group: rate for group, rate in counts.totals.items() if rate.n and group not in NO_GROUP
    }
    if not totals:
        return
    groups, named = list(totals), None
    if grouping.reference:
        spelling = counts.spelling(grouping.reference)
        named = groups.index(spelling) if spelling in groups else -1
    elif grouping.reference_rule == LARGEST:
        named = 0
    rates = Rates(*np.array(list(totals.values()), float).T)
    standing = judge_floor(rates, model.floor, model.min_sample, named)
    reference = groups[int(standing.reference)] if standing.reference >= 0 else None
    for place, group in enumerate(groups):
        n, di = totals[group].n, float(standing.di[place])
        shown = reference and min(n, totals[reference].n) >= SMALLEST_SHOWN and math.isfinite(di)
        verdict = _verdict(standing, place) if shown else "too_few"
        yield MonthlyImpact(
            month,
            grouping.name,
            group,
            reference,
            n,
            di if shown else None,
            (float(standing.low[place]), float(standing.high[place])) if shown else None,
            "reference" if group == reference else verdict,
        )


def _verdict(standing: FloorStanding, place: int) -> MonthVerdict:
    if standing.below[place]:
        return "below_floor"
    if standing.adverse[place]:
        return "adverse_gap"
    if standing.clear[place]:
        return "clear"
    return "inconclusive" if standing.enough[place] else "too_few"


def _gaps(
    model: Model, grouping: Grouping, month: str, measure: Measure, values: Counts
) -> Iterator[MonthlyGap]:
    """As the audit gives them."""
    wanted = grouping.reference or grouping.reference_rule or HIGHEST
    counts = Breakdown.of(values, grouping.name)
    for gap in measure_gaps(model, grouping.name, measure, counts, wanted)[0]:
        if gap.reference and gap.group not in NO_GROUP:
            shown = min(gap.n, gap.reference_n) >= SMALLEST_SHOWN
            difference, ci = (gap.difference, gap.ci) if shown else (None, None)
            yield MonthlyGap(
                month,
                gap.attribute,
                gap.group,
                gap.reference,
                gap.field,
                gap.n,
                difference,
                ci,
                gap.absurd,
            )


def _versions(store: Store, model: Model, span: Span) -> list[VersionSeen]:
    counts = store.read(model, Facet.VERSION, *span)
    rows = counts.filter(pc.equal(counts["attribute"], model.groupings[0].name))
    seen = rows.group_by("level").aggregate([("time", "min"), ("time", "max"), ("n", "sum")])
    columns = ("level", "time_min", "time_max", "n_sum")
    versions = map(VersionSeen, *(seen[name].to_pylist() for name in columns))
    return sorted(versions, key=lambda version: version.first)
