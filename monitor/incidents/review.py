"""What happened in a period: its incidents, each model's figures by month, and what was changed."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from monitor.config.durations import WEEK, Span
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.config.settings import Settings
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, RARE, Counts, Facet
from monitor.errors import InputError
from monitor.incidents.incident import Incident
from monitor.incidents.monthly import (
    Month,
    MonthlyGap,
    MonthlyImpact,
    gaps_of,
    impacts_of,
    months_of,
)
from monitor.incidents.stored import incidents_between
from monitor.signals.census import Census
from monitor.signals.plans import LONGEST_PLAN
from monitor.signals.stored import judged_spans
from monitor.store import record
from monitor.store.record import Entry
from monitor.store.store import Store

_LATELY = 4 * WEEK
"""A version that made no decision for this long before the period went live in it."""


class VersionSeen(NamedTuple):
    version: str
    first: float
    last: float
    n: float
    went_live: bool
    """Whether it came in the period, after or beside another."""


@dataclass(frozen=True)
class ModelReview:
    name: str
    model: Model | None
    """None once it has left the settings. Only its incidents and its record are known then."""
    span: Span
    incidents: list[Incident]
    changes: list[Entry]
    months: list[Month] = field(default_factory=list)
    decisions: dict[str, float] = field(default_factory=dict)
    """By month."""
    ungrouped: dict[str, float] = field(default_factory=dict)
    """By attribute, the decisions whose group is unknown or too rare to keep apart."""
    impacts: list[MonthlyImpact] = field(default_factory=list)
    gaps: list[MonthlyGap] = field(default_factory=list)
    judged: list[Span] = field(default_factory=list)
    """The stretches of the period in which an alert could have been raised, in order."""
    versions: list[VersionSeen] = field(default_factory=list)

    @property
    def total_decisions(self) -> float:
        return sum(self.decisions.values())

    def judged_share(self, start: float, end: float) -> float:
        overlaps = (min(last, end) - max(first, start) for first, last in self.judged)
        return sum(max(overlap, 0) for overlap in overlaps) / (end - start)

    @property
    def unjudged(self) -> list[Span]:
        starts = [self.span[0], *(end for _, end in self.judged)]
        ends = [*(start for start, _ in self.judged), self.span[1]]
        return [(start, end) for start, end in zip(starts, ends, strict=True) if end > start]


def last_quarter(today: date) -> Period:
    """The latest calendar quarter that is over."""
    end = np.datetime64(today, "M") - (today.month - 1) % 3
    return Period(f"{end - 3}-01", f"{end}-01")


def review(
    store: Store, settings: Settings, only: str | None, period: Period, now: float
) -> list[ModelReview]:
    """Reviews each model, and each removed one that has an incident or a change in the period."""
    if period.start is None:
        raise InputError("--from: say when the period starts, as in 2026-01-01")
    incidents: dict[str, list[Incident]] = defaultdict(list)
    for incident in incidents_between(store, settings, only, period):
        incidents[incident.leader.model].append(incident)
    changes: dict[str, list[Entry]] = defaultdict(list)
    with store.reading() as connection:
        for entry in record.entries(connection, only):
            if entry.incident is None:
                changes[entry.model].append(entry)
    models = {model.name: model for model in settings.models if only in (None, model.name)}
    reviews = []
    for name in dict.fromkeys([*models, *incidents, *changes]):
        model = models.get(name)
        start, end = period.bounds(model.timezone if model else "UTC")
        if start >= now:
            raise InputError(f"the period from {period.start} has not begun")
        span = start, min(end, now)
        in_period = [entry for entry in changes[name] if _touches(entry, span)]
        found = ModelReview(name, model, span, incidents[name], in_period)
        if model:
            reviews.append(_with_counts(found, store, model))
        elif found.incidents or found.changes:
            reviews.append(found)
    return reviews


def _touches(entry: Entry, span: Span) -> bool:
    """Whether the entry was made in the period, or plans or deletes a part of it."""
    start, end = span
    first, last = entry.start or -math.inf, entry.end or math.inf
    if entry.action == "plan":
        last = min(last, first + LONGEST_PLAN)
    covers = entry.action in ("plan", "delete") and first < end and last > start
    return covers or start <= entry.time < end


def _with_counts(found: ModelReview, store: Store, model: Model) -> ModelReview:
    """Reads a month at a time, so that a long period takes no more memory."""
    start, end = found.span
    census = Census.of_store(store, model)

    def read(facet: Facet, start: float, end: float) -> Counts:
        return census.named_counts(facet, store.read(model, facet, start, end))

    months = list(months_of(found.span, model.timezone))
    decisions: dict[str, float] = {}
    ungrouped = {grouping.name: 0.0 for grouping in model.groupings}
    impacts: list[MonthlyImpact] = []
    gaps: list[MonthlyGap] = []
    for month in months:
        totals = read(Facet.TOTAL, month.start, month.end)
        for grouping in model.groupings:
            counts = Breakdown.of(totals, grouping.name)
            # An attribute that was added later has fewer decisions than the model.
            decisions[month.name] = max(decisions.get(month.name, 0.0), float(counts.n.sum()))
            ungrouped[grouping.name] += sum(counts[group].total.n for group in NO_GROUP)
            if model.outcome:
                impacts += impacts_of(model, grouping, month.name, counts)
        for measure in model.measures:
            rows = read(Facet.measure(measure.field), month.start, month.end)
            for grouping in model.groupings:
                values = Breakdown.of(rows, grouping.name)
                gaps += gaps_of(model, grouping, month.name, measure, values)
    judged = [
        (max(first, start), min(last, end))
        for first, last in judged_spans(store, model)
        if max(first, start) < min(last, end)
    ]
    return replace(
        found,
        months=months,
        decisions=decisions,
        ungrouped=ungrouped,
        impacts=impacts,
        gaps=gaps,
        judged=judged,
        versions=_versions(read, model, found.span) if model.fields.version else [],
    )


def _versions(
    read: Callable[[Facet, float, float], Counts], model: Model, span: Span
) -> list[VersionSeen]:
    """The versions that made the period's decisions, in the order of their first."""
    start, end = span
    counts = read(Facet.VERSION, start, end)
    rows = counts.filter(pc.equal(counts["attribute"], model.groupings[0].name))
    seen = rows.group_by("level").aggregate([("time", "min"), ("time", "max"), ("n", "sum")])
    in_order = seen.sort_by([("time_min", "ascending"), ("level", "ascending")]).to_pylist()
    running = read(Facet.VERSION, start - _LATELY, start)["level"].unique().to_pylist()
    if not running:  # The model's first decisions are no change.
        running = [row["level"] for row in in_order if row["time_min"] == in_order[0]["time_min"]]
    return [
        VersionSeen(
            version=row["level"],
            first=row["time_min"],
            last=row["time_max"],
            n=row["n_sum"],
            went_live=row["level"] not in (*running, RARE),
        )
        for row in in_order
    ]
