"""The rows of the user's own log that an incident may have harmed. Nothing is stored."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from monitor.auditing.sample import among
from monitor.config.durations import HOUR, MINUTE, WEEK, Span, parse_moment
from monitor.config.model import Attribute, Model
from monitor.config.reading import FileOptions
from monitor.config.records import Kind
from monitor.config.settings import Settings
from monitor.counting.breakdown import Breakdown, scale_of
from monitor.counting.checks import ALREADY_LOADED
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.inputs import OnProgress, read_inputs
from monitor.counting.values import Categories, Columns, as_text, group_key, version_key
from monitor.errors import InputError
from monitor.incidents.impact import tolls_of, with_tolls
from monitor.incidents.incident import Incident
from monitor.incidents.stored import find_alert, incident_of, models_of
from monitor.signals.incidents import Scope
from monitor.signals.report import DI, Alert, Key
from monitor.signals.table import signal_named
from monitor.sources.batch import Batch
from monitor.sources.files import Location, column_names, parts_of
from monitor.stats.arrays import Bools, Floats
from monitor.store.store import Store

OUTSIDE = "outside_period"


class Search:
    """`rows`, `listed` and `decisions` are filled in while the log is read."""

    def __init__(
        self, store: Store, settings: Settings, name: str, now: float, start: str | None
    ) -> None:
        """An incident's own id stands for all the groups that its impact counts."""
        self.alert = alert = find_alert(store, name)
        incident = incident_of(store, alert)
        if alert.id != incident.leader.id or not incident.harms:
            incident = Incident(alert, [alert])
        alerts = incident.harms or [alert]
        model = models_of(store, settings, alerts).get(alerts[0].id)
        if model is None:
            raise InputError("these settings do not read its decisions: give those of its time")
        self.scope = scope = Scope.of(alerts[0])
        if signal_named(alerts[0].signal).is_of_traffic or not (
            model.outcome or scope.quantity != DI
        ):
            raise InputError(
                "this alert is not about what people got, so no rows went against them"
            )
        settings.model_copy(update={"models": (model,)}).require_times()
        (self.incident,) = with_tolls(store, settings, [incident], now, of_all=False)
        began = parse_moment(start, model.timezone) if start else None
        self.periods = {
            Scope.of(one).group: (began or one.onset, one.until or now) for one in alerts
        }
        """By group, which is empty for everybody."""
        starts, ends = zip(*self.periods.values(), strict=True)
        self.span: Span = min(starts), max(ends)
        self.ranked_by = _ranking(store, model, scope, self.span)
        self.rows = Rows()
        self.listed = 0.0
        """The decisions that the rows stand for."""
        self.decisions = 0.0
        """Those in scope in the period's whole hours. Older counts are no finer."""
        self.counted = _counted(store, settings, alerts, self.periods, now)
        """The same by the store."""
        self.joins_groups = Kind.GROUPS in model.joins.by_kind
        self.is_probable = any(one.probabilities for one in _attributes_of(model, scope))
        self._model = _narrowed(model, scope, self.periods)

    @property
    def lacking(self) -> int:
        return max(round(self.counted - self.decisions), 0)

    def read(
        self,
        sources: Sequence[Location],
        joins: Sequence[tuple[Kind, Location]],
        options: FileOptions,
        progress: OnProgress,
    ) -> tuple[list[str], Iterator[tuple[pa.Table, Floats]]]:
        """The log's columns, and parts of it as text, with each row's rank: the lowest first."""
        # A lake's later files may have more columns.
        names = (name for part in parts_of(sources) for name in column_names(part, options))
        columns = list(dict.fromkeys(names))
        facets = {Facet.TOTAL, Facet.STRATUM, Facet.OUTCOME, *(self.ranked_by or ())[:1]}
        counter = Counter(
            [self._model], facets | ({Facet.VERSION} if self.scope.version else set())
        )
        batches = read_inputs(counter, sources, joins, options, progress, texts=columns)
        return columns, self._ranked(counter, batches, columns)

    def _ranked(
        self, counter: Counter, batches: Iterable[Batch], columns: list[str]
    ) -> Iterator[tuple[pa.Table, Floats]]:
        hours = {group: _whole_hours(span) for group, span in self.periods.items()}
        first, last = (int(time // MINUTE) for time in _whole_hours(self.span))
        only = {ledger.key: [(first, last)] for ledger in counter.state.ledgers.values()}
        for batch in batches:
            intake = counter.read(batch, only=only)
            self.rows += intake.rows if batch.kind is Kind.DECISIONS else Rows()
            for found in intake.decisions:
                found = found.take(_went_against(found, self.scope))
                found = found.take(_in_scope(found, self.scope, hours))
                self.decisions += len(found.rows) if found.weight is None else found.weight.sum()
                found = found.take(_in_scope(found, self.scope, self.periods))
                rows, places = np.unique(found.rows, return_index=True)
                ranks = np.zeros(len(rows))
                if self.ranked_by:
                    ranks = self.ranked_by[1] * found.numbers[self.ranked_by[0]][places]
                self.listed += len(found.rows) if found.weight is None else found.weight.sum()
                cells = Columns(batch).raw
                yield (
                    pa.table([as_text(cells(name).take(rows)) for name in columns], columns),
                    ranks,
                )
        counter.check_outcomes()
        if ALREADY_LOADED in self.rows.rejected:
            self.rows.rejected[OUTSIDE] = self.rows.rejected.pop(ALREADY_LOADED)


def _counted(
    store: Store, settings: Settings, alerts: Sequence[Alert], spans: Mapping[str, Span], now: float
) -> float:
    hours = (_whole_hours(spans[Scope.of(alert).group]) for alert in alerts)
    widened = [
        replace(alert, onset=start, start=start, end=end)
        for alert, (start, end) in zip(alerts, hours, strict=True)
    ]
    impacts = [toll.impact for toll in tolls_of(store, settings, widened, now).values()]
    return sum(
        one.decisions if one.unfavorable is None else one.unfavorable for one in impacts if one
    )


def _attributes_of(model: Model, scope: Scope) -> list[Attribute]:
    fields = dict(Key(scope.attribute, scope.group).parts)
    return [one for one in model.attributes if one.field in fields]


def _whole_hours(span: Span) -> Span:
    return span[0] // HOUR * HOUR, math.ceil(span[1] / HOUR) * HOUR


def _ranking(store: Store, model: Model, scope: Scope, span: Span) -> tuple[Facet, int] | None:
    """The number that orders the rows, and 1 if the lowest comes first or -1 if the highest."""
    for measure in model.measures:
        if measure.field == scope.quantity:
            return Facet.measure(measure.field), -1 if measure.better == "lower" else 1
    if not model.score_field:
        return None
    scores = store.read(model, Facet.SCORE, span[0] - 4 * WEEK, span[1])
    scale = scale_of(model, Breakdown.of(scores, model.attributes[0].field))
    return (Facet.SCORE, -1 if scale.higher_is_better else 1) if scale else None


def _narrowed(model: Model, scope: Scope, groups: Iterable[str]) -> Model:
    """It reads only what tells the scope, and never takes one of its groups for a rare value."""
    parts = [part for group in groups for part in Key(scope.attribute, group).parts]
    attributes = [
        one.model_copy(update={"groups": (*one.groups, *(g for f, g in parts if f == one.field))})
        for one in _attributes_of(model, scope)
    ]
    strata = (scope.stratum.partition(" = ")[0],) if scope.stratum else ()
    kept = {"attributes": tuple(attributes) or model.attributes[:1], "strata": strata}
    return model.model_copy(update=kept | {"intersections": ()})


def _in_scope(decisions: Decisions, scope: Scope, periods: Mapping[str, Span]) -> Bools:
    chosen = np.zeros(len(decisions.rows), bool)
    for group, (start, end) in periods.items():
        its = (decisions.time >= start) & (decisions.time < end)
        for attribute, value in Key(scope.attribute, group).parts:
            if shares := decisions.shares.get(attribute):
                its &= (_are(shares.groups, group_key(value)) & (shares.weight > 0)).any(0)
            else:
                its &= _are(decisions.groups[attribute], group_key(value))
        chosen |= its
    if scope.stratum:
        chosen &= _are(
            decisions.levels[Facet.STRATUM], group_key(scope.stratum.partition(" = ")[2])
        )
    if scope.version:  # without a field for versions, it is a shadow
        versions = decisions.levels.get(Facet.VERSION, Categories.all("", len(chosen)))
        chosen &= _are(versions, version_key(scope.version))
    return chosen if decisions.weight is None else chosen & (decisions.weight > 0)


def _are(values: Categories, key: str) -> Bools:
    matches: Bools = np.array([*(version_key(one) == key for one in values.labels), False])
    return matches[values.codes]


def _went_against(decisions: Decisions, scope: Scope) -> Bools:
    """Any price may hold an overcharge, so for a measure those are all that have one."""
    outcome, numbers = decisions.model.outcome, decisions.numbers.get(Facet.measure(scope.quantity))
    if numbers is not None:
        return np.isfinite(numbers)
    if outcome and scope.quantity in outcome.order:
        worse = outcome.order[: outcome.order.index(scope.quantity)]
        return among(decisions.levels[Facet.OUTCOME], worse)
    return ~decisions.favorable
