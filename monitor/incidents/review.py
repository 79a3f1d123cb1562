"""What happened in a period: its incidents, each model's figures by month, and what was changed."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache, partial
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.compute as pc

from monitor.auditing.investigation import published_gap
from monitor.auditing.measures import MeasureComparison, measure_gaps
from monitor.config.durations import WEEK, Period, Span
from monitor.config.model import Grouping, Model
from monitor.config.records import Measure
from monitor.config.settings import Settings
from monitor.counting.breakdown import Breakdown, fixed_reference, floor_reference, wanted_reference
from monitor.counting.counts import NO_GROUP, RARE, CountRows, Facet, over_time
from monitor.errors import InputError
from monitor.incidents.impact import with_tolls
from monitor.incidents.incident import Incident
from monitor.incidents.stored import incidents_between
from monitor.signals import privacy
from monitor.signals.census import Census
from monitor.signals.state import LONGEST_PLAN
from monitor.signals.stored import judged_spans
from monitor.stats.floor import ABSENT, FloorStanding, judge_floor
from monitor.stats.rates import Rates
from monitor.store import history, record
from monitor.store.history import InForce
from monitor.store.record import Entry, Verification
from monitor.store.store import Store

MonthVerdict = Literal[
    "reference", "clear", "inconclusive", "below_floor", "adverse_gap", "too_few"
]

_LATELY = 4 * WEEK
"""A version that made no decision for this long before the period went live in it."""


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


class VersionSeen(NamedTuple):
    version: str
    first: float
    last: float
    n: float
    went_live: bool
    """Whether it came in the period, after or beside another."""


@dataclass
class ModelReview:
    name: str
    model: Model | None
    """Its settings at the period's end. Without any, only its incidents and record are known."""
    span: Span
    incidents: list[Incident]
    changes: list[Entry]
    is_removed: bool = False
    months: list[Month] = field(default_factory=list)
    in_force: dict[str, Model] = field(default_factory=dict)
    """By month, the settings at its end."""
    decisions: dict[str, float] = field(default_factory=dict)
    """By month."""
    ungrouped: dict[str, float] = field(default_factory=dict)
    """By attribute, the decisions whose group is unknown or too rare to keep apart."""
    impacts: list[MonthlyImpact] = field(default_factory=list)
    gaps: list[tuple[str, MeasureComparison]] = field(default_factory=list)
    """Each with its month."""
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


class Review(NamedTuple):
    period: Period
    made: float
    owners: Sequence[str]
    """Empty for all."""
    models: list[ModelReview]
    record: Verification


def last_quarter(today: date) -> Period:
    """The latest calendar quarter that is over."""
    end = np.datetime64(today, "M") - (today.month - 1) % 3
    return Period(f"{end - 3}-01", f"{end}-01")


def review(
    store: Store,
    settings: Settings,
    period: Period,
    now: float,
    only: str | None = None,
    owners: Sequence[str] = (),
) -> Review:
    """Reviews each model, and each removed one that has anything to tell of the period."""
    if period.start is None:
        raise InputError("--from: say when the period starts, as in 2026-01-01")
    with store.reading() as connection:
        verified, entries = record.verify(connection), record.entries(connection, only)
    incidents: dict[str, list[Incident]] = defaultdict(list)
    for incident in incidents_between(store, settings, only, period):
        incidents[incident.leader.model].append(incident)
    changes: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.incident is None:
            changes[entry.model].append(entry)
    today = {model.name: model for model in settings.models if only in (None, model.name)}
    reviews, known_owners = [], set(settings.owners.values())
    for name in dict.fromkeys([*today, *incidents, *changes]):
        with store.reading() as connection:
            past = history.of_model(connection, name)
        past += [InForce(math.inf, today[name])] if name in today else []
        zone = history.at(past, period.bounds("UTC")[1]).timezone if past else "UTC"
        start, end = period.bounds(zone)
        if start >= now:
            raise InputError(f"the period from {period.start} has not begun")
        span = start, min(end, now)
        model = history.at(past, span[1]) if past else None
        its_owners = {one.owner for one in (model, today.get(name)) if one}
        known_owners |= its_owners
        if owners and its_owners.isdisjoint(owners):
            continue
        in_period = [entry for entry in changes[name] if _touches(entry, span)]
        its = with_tolls(store, settings, incidents[name], now, of_all=False)
        found = ModelReview(name, model, span, its, in_period, is_removed=name not in today)
        if past:
            _add_counts(found, store, past)
        if name in today or found.incidents or found.changes or found.total_decisions:
            reviews.append(found)
    _require_owned(owners, known_owners, None if reviews else only)
    return Review(period, now, owners, reviews, verified)


def _require_owned(owners: Sequence[str], known: set[str], missing: str | None) -> None:
    """An empty report must not read as "nothing happened"."""
    for owner in set(owners) - known:
        raise InputError(
            f"no model's owner is '{owner}'; the owners are {', '.join(sorted(known))}"
        )
    if owners and missing:
        raise InputError(f"the model '{missing}' has another owner")


def _touches(entry: Entry, span: Span) -> bool:
    """Whether the entry was made in the period, or plans or deletes a part of it."""
    start, end = span
    first, last = entry.start or -math.inf, entry.end or math.inf
    if entry.action == "plan":
        last = min(last, first + LONGEST_PLAN)
    covers = entry.action in ("plan", "delete") and first < end and last > start
    return covers or start <= entry.time < end


def _add_counts(found: ModelReview, store: Store, past: Sequence[InForce]) -> None:
    """Reads a month at a time, so that a long period takes no more memory."""
    census_of, models = cache(partial(Census.of_store, store)), [one.model for one in past]

    def summed(model: Model, month: Month, facet: Facet) -> CountRows:
        parts = store.read_parts(model, facet, month.start, month.end, minutes_since=month.end)
        return census_of(model).named(facet, over_time(parts))

    found.months = list(months_of(found.span, history.at(past, found.span[1]).timezone))
    for month in found.months:
        found.in_force[month.name] = history.at(past, month.end)
        model = _with_all_counted(found.in_force[month.name], models)
        _add_month(found, month.name, model, partial(summed, model, month))
    if model.fields.version:
        found.versions = _versions(store, census_of(model), model, found.span)
    by_ledger = {store.ledger_of(one): one for one in models}
    reached, end = found.span
    # Two ledgers may each have judged the same time.
    for first, last in sorted(
        span for one in by_ledger.values() for span in judged_spans(store, one)
    ):
        if max(first, reached) < min(last, end):
            found.judged.append((max(first, reached), min(last, end)))
            reached = last


def _add_month(
    found: ModelReview, month: str, model: Model, summed: Callable[[Facet], CountRows]
) -> None:
    totals = summed(Facet.TOTAL)
    for grouping in model.groupings:
        counts = Breakdown.of_rows(totals, grouping.name)
        # An attribute that was added later has fewer decisions than the model.
        found.decisions[month] = max(found.decisions.get(month, 0.0), float(counts.n.sum()))
        if counts.groups or grouping in found.in_force[month].groupings:
            ungrouped = sum(counts[group].total.n for group in NO_GROUP)
            found.ungrouped[grouping.name] = found.ungrouped.get(grouping.name, 0.0) + ungrouped
        if model.outcome:
            found.impacts += impacts_of(model, grouping, month, counts)
    for measure in model.measures:
        values = summed(Facet.measure(measure.field))
        found.gaps += [(month, gap) for gap in gaps_of(model, measure, values)]


def _with_all_counted(model: Model, others: Sequence[Model]) -> Model:
    """With the attributes and measures that it had before or since, whose counts may be there."""
    attributes = {one.field: one for other in (*others, model) for one in other.attributes}
    measures = {one.field: one for other in (*others, model) for one in other.measures}
    renamed = {name for names in model.aliases.values() for name in names} - model.named_fields
    kept = [*(one.field for one in model.attributes), *attributes]
    crossed = (one for other in (model, *others) for one in other.intersections)
    return model.model_copy(
        update={
            "attributes": tuple(
                attributes[one] for one in dict.fromkeys(kept) if one not in renamed
            ),
            "intersections": tuple(
                dict.fromkeys(one for one in crossed if renamed.isdisjoint(one))
            ),
            "measures": tuple(one for one in measures.values() if one.field not in renamed),
        }
    )


def _versions(store: Store, census: Census, model: Model, span: Span) -> list[VersionSeen]:
    """The versions that made the period's decisions, in the order of their first."""
    counts, lately = (
        census.named_counts(Facet.VERSION, store.read(model, Facet.VERSION, *period))
        for period in (span, (span[0] - _LATELY, span[0]))
    )
    rows = counts.filter(pc.equal(counts["attribute"], model.groupings[0].name))
    seen = rows.group_by("level").aggregate([("time", "min"), ("time", "max"), ("n", "sum")])
    in_order = seen.sort_by([("time_min", "ascending"), ("level", "ascending")]).to_pylist()
    running = lately["level"].unique().to_pylist()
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
