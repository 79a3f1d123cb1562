"""The stored counts behind one alert, in the periods before its change and during it."""

from collections.abc import Callable, Sequence
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Span
from monitor.config.model import Model, intersect
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import CountRows, Facet, bucket_length, day_starts, fine_since
from monitor.counting.values import Categories
from monitor.signals import privacy
from monitor.signals.census import Census
from monitor.signals.report import Alert
from monitor.signals.stored import alerts_between, pinned_references
from monitor.signals.table import Topic, signal_named
from monitor.stats.arrays import Floats
from monitor.stats.rates import Rate, Rates, disparate_impact
from monitor.stats.significance import log_di
from monitor.store import record
from monitor.store.store import Store

When = Literal["before", "during", "lead_up", "before_sample", "during_sample"]
"""`before` is what was usual, and `during` is the change.

`lead_up` is the last days of `before`. A sample is the last few thousand decisions of its period,
so that reading many features is quick.
"""

_BEFORE = 2 * WEEK
_SAMPLE_SIZE = 3000


def by_time(rows: CountRows, attribute: str, group: str | None) -> tuple[Floats, Rates]:
    """The attribute's buckets in order, and in each the counts of the group, or of everyone."""
    rows = rows.take(Categories(rows.attribute, rows.attributes).equals(attribute))
    times, bucket = np.unique(rows.time, return_inverse=True)
    chosen = group is None or Categories(rows.group, rows.groups).equals(group)
    return times.astype(float), Rates(rows.favorable * chosen, rows.n * chosen).summed(bucket)


def start_of_rise(shares: Rates) -> int:
    """The bucket from which a share is higher: the single step up of greatest likelihood."""
    later = Rates(np.cumsum(shares.favorable[::-1])[::-1], np.cumsum(shares.n[::-1])[::-1])
    earlier = Rates(later.favorable[0] - later.favorable, later.n[0] - later.n)
    fit = _log_likelihood(earlier) + _log_likelihood(later)
    rose = (later.favorable * earlier.n > earlier.favorable * later.n) & (shares.n > 0)
    return int(np.where(rose, fit, -np.inf).argmax())


def furthest_stretch(
    group: Rates, reference: Rates, usual: tuple[Rate, Rate], alerted: int, fell: bool
) -> tuple[int, int]:
    """The buckets, as a half-open range, in which DI lies furthest from its usual level.

    The range starts before the bucket `alerted`, and reaches at least that far.
    """
    group_expected = group.n * (usual[0].value or 0)
    reference_expected = reference.n * (usual[1].value or 0)
    weight = group_expected * reference_expected / _nonzero(group_expected + reference_expected)
    # The reference's own surprise is taken off, so that what moves both is no change.
    excess = group.favorable / _nonzero(group_expected)
    excess -= reference.favorable / _nonzero(reference_expected)
    running_excess = np.r_[0, np.cumsum(weight * (-excess if fell else excess))]
    running_weight = np.r_[0, np.cumsum(weight)]

    def strongest(first: np.ndarray | int, last: np.ndarray | int) -> int:
        spread = np.sqrt(running_weight[last] - running_weight[first] + 1)
        return int(np.argmax((running_excess[last] - running_excess[first]) / spread))

    starts, ends = np.arange(alerted), np.arange(alerted, len(running_excess))
    rough_start = strongest(starts, alerted)
    last = alerted + strongest(rough_start, ends)
    return strongest(starts, last), last


def _log_likelihood(rates: Rates) -> Floats:
    """Of each entry's counts at their own rate."""
    fit = np.zeros(len(rates.n))
    for count in (rates.favorable, rates.n - rates.favorable):
        fit += count * np.log(_nonzero(count) / _nonzero(rates.n))
    return fit


def _nonzero(counts: Floats) -> Floats:
    return np.maximum(counts, 1e-9)


def read_period(
    store: Store, model: Model, facet: Facet, span: Span, now: float, by_minute: bool
) -> CountRows:
    """Includes the bucket that holds the start, which is an hour or a day long once it is old."""
    hours_since, minutes_since = fine_since(facet, now)

    def bucket_of(time: float) -> float:
        if time >= minutes_since:
            return time
        hour = time // HOUR * HOUR
        if time >= hours_since:
            return hour
        return float(day_starts(np.array([hour], np.int64), ZoneInfo(model.timezone))[0])

    start, end = span
    first, limit = bucket_of(start), bucket_of(end)
    # A period that lies within one bucket gets that bucket.
    limit = limit if limit > first else end
    parts = store.read_parts(model, facet, first, limit, None, 0 if by_minute else limit)
    return CountRows.of(pa.concat_tables(parts))


def find_periods(
    store: Store,
    model: Model,
    alert: Alert,
    di_pair: Sequence[str],
    now: float,
    read: Callable[[Facet, Span], CountRows],
) -> dict[When, Span]:
    """`di_pair` is the group and its reference if the alert is about their whole DI."""
    attribute = alert.attribute or model.attributes[0].field
    # True outcomes come late, so the decisions that raised such an alert are that much older.
    signal = signal_named(alert.signal)
    lag = model.outcomes_due if signal.topic is Topic.ERRORS else 0
    raised = alert.start - lag
    window = alert.evidence.window
    onset = min(alert.onset, raised - MINUTE) // MINUTE * MINUTE
    # A fault that has been mended would be thinned by the healthy days before its alert ended.
    end = max(min((alert.until or now) - lag, raised + max(window, DAY)), raised)
    earliest, _ = _usual_period(store, model, alert, onset)
    totals = read(Facet.TOTAL, (earliest, end))
    times, decisions = by_time(totals, attribute, alert.group if alert.attribute else None)

    if signal.topic is Topic.OUTAGE:
        before_silence = times[times < raised - window / 2]
        if len(before_silence):
            onset = float(before_silence[-1]) + bucket_length(onset, now)
        end = raised
    elif signal.sees_gaps and di_pair:
        end = _end_of_drift(totals, alert, di_pair, onset, end)

    start, stop = _usual_period(store, model, alert, onset)
    if len(times) and start < times[0] < stop:
        start = float(times[0])
    lead_up = max(3 * (end - onset), 2 * DAY)
    return {
        "before": (start, stop),
        "during": (onset, end),
        "lead_up": (max(stop - lead_up, start), stop),
        "before_sample": _sample(times, decisions.n, (start, stop)),
        "during_sample": _sample(times, decisions.n, (onset, end)),
    }


def _usual_period(store: Store, model: Model, alert: Alert, onset: float) -> Span:
    """The weeks before the change. For a slow drift, the first ones at the accepted level."""
    if not alert.evidence.slow:
        return onset - _BEFORE, onset
    start = min(_level_accepted_from(store, model, alert) or onset, onset - _BEFORE)
    return start, start + _BEFORE


def _level_accepted_from(store: Store, model: Model, alert: Alert) -> float | None:
    """By the last `baseline accept` or closing as intended, or else from the first decision."""
    with store.reading() as connection:
        entries = record.entries(connection, model.name, end=alert.start)
    acceptances = [
        (entry.time, entry.start or entry.time) for entry in entries if entry.action == "baseline"
    ]
    for other in alerts_between(store, model.name, end=alert.start):
        is_intended = other.ended_as == "intended" and signal_named(other.signal).has_level
        if is_intended and _figure_of(other) == _figure_of(alert):
            acceptances.append((other.end or other.start, other.start))
    if acceptances:
        _, start = max(acceptances)
        return start
    span = store.span(model)
    return span[0] if span else None


def _figure_of(alert: Alert) -> tuple[str | None, ...]:
    return alert.attribute, alert.group, alert.evidence.measure, alert.evidence.detail


def _end_of_drift(
    totals: CountRows, alert: Alert, pair: Sequence[str], onset: float, end: float
) -> float:
    """That of the stretch in which DI lies furthest from its usual level."""
    times, group = by_time(totals, alert.attribute, pair[0])
    _, reference = by_time(totals, alert.attribute, pair[1])
    usual = group.where(times < onset).total, reference.where(times < onset).total
    usual_di, alerted_di = disparate_impact(*usual), alert.evidence.value
    if not usual_di or alerted_di is None:
        return end
    alerted = max(int(times.searchsorted(alert.start)), 1)
    _, last = furthest_stretch(group, reference, usual, alerted, fell=alerted_di < usual_di)
    return float(np.append(times, end)[last])


def _sample(times: Floats, decisions: Floats, span: Span) -> Span:
    """The last part of the span that holds a sample's decisions, given those of each bucket."""
    start, end = span
    earlier = np.r_[0, decisions.cumsum()]
    skipped = earlier[times.searchsorted(end)] - _SAMPLE_SIZE
    first = max(int(earlier.searchsorted(skipped, "right")) - 1, 0)
    return float(np.clip(np.append(times, end)[first], start, end)), end


def shown_di(group: Rate, reference: Rate) -> float | None:
    """DI, unless it would tell the outcomes of a few people."""
    return privacy.figure(disparate_impact(group, reference), min(group.n, reference.n))


def shown_rate(rate: Rate) -> float | None:
    return privacy.figure(rate.value, rate.n)


class AlertCounts:
    """Reads each facet of each period at most once, when a cause first asks for it."""

    def __init__(self, store: Store, model: Model, alert: Alert, now: float) -> None:
        self.store, self.model, self.alert, self.now = store, model, alert, now
        self.topic = signal_named(alert.signal).topic
        self.attribute = alert.attribute or model.attributes[0].field
        self.group = alert.group if alert.attribute else None
        """None for an alert about the whole model."""
        self.pair = _group_and_reference(store, model, alert)
        """The group and its reference. It is empty unless the alert has both."""
        self.step = _step_of(model, alert) if self.topic is Topic.DI else None
        is_narrowed = alert.evidence.stratum or self.step
        self.is_whole_di = bool(self.topic is Topic.DI and self.pair and not is_narrowed)
        """Whether it is about the DI of all of the group's decisions, as every facet counts it."""
        self._census = Census.of_store(store, model)
        di_pair = self.pair if self.is_whole_di else ()
        self.periods = find_periods(store, model, alert, di_pair, now, self.read)
        self._read: dict[tuple[When, Facet], Breakdown] = {}

    def read(self, facet: Facet, span: Span, by_minute: bool = True) -> CountRows:
        """Any period's counts, with rare values under one name."""
        rows = read_period(self.store, self.model, facet, span, self.now, by_minute)
        return self._census.named(facet, rows)

    def of(self, when: When, facet: Facet = Facet.TOTAL) -> Breakdown:
        if (when, facet) not in self._read:
            rows = self.read(facet, self.periods[when], by_minute=False)
            attribute = self.attribute if self._is_by_group(facet) else ""
            self._read[when, facet] = Breakdown.of_rows(rows, attribute)
        return self._read[when, facet]

    def both(
        self, facet: Facet, before: When = "before", during: When = "during"
    ) -> tuple[Breakdown, Breakdown]:
        """The counts before and during the change, with the same levels."""
        then, now = self.of(before, facet), self.of(during, facet)
        levels = sorted({*then.levels, *now.levels})
        return then.onto(levels), now.onto(levels)

    def alerted(self, when: When, facet: Facet = Facet.TOTAL) -> Rates:
        """The counts of those whom the alert is about: its group, or everyone."""
        return self.alerted_in(self.of(when, facet))

    def alerted_in(self, counts: Breakdown) -> Rates:
        return _of_group(counts, self.group)

    def rate(self, when: When, group: str | None) -> Rate:
        """A group's rate or everyone's, in the stratum or at the step that the alert is about."""
        if self.step and self.model.outcome:
            order = self.model.outcome.order
            by_step = _of_group(self.of(when, Facet.OUTCOME).onto(order), group).n
            return Rate(float(by_step[order.index(self.step) :].sum()), float(by_step.sum()))
        stratum = self.alert.evidence.stratum
        if stratum:
            counts = self.of(when, Facet.STRATUM).onto([stratum], self._stratum_of)
            return _of_group(counts, group).total
        return _of_group(self.of(when), group).total

    def rates(self, when: When) -> tuple[Rate, Rate]:
        """The rates of the group and its reference. The alert must have both."""
        group, reference = self.pair
        return self.rate(when, group), self.rate(when, reference)

    def share_explained(self, group: Rate, reference: Rate) -> float:
        """The part of the change in DI that would be gone, had the rates since been these."""
        usual = log_di(*self.rates("before"))
        change = log_di(*self.rates("during")) - usual
        left = log_di(group, reference) - usual
        return float(np.clip(1 - left / change, 0, 1)) if change else 0

    def _is_by_group(self, facet: Facet) -> bool:
        if facet is Facet.OUTCOME:
            return bool(self.model.outcome and self.model.outcome.order)
        return facet not in (Facet.REJECTED, Facet.DELAY)

    def _stratum_of(self, level: str) -> str:
        """The alert's stratum, as in `region = North`, if the level's joined values lie in it."""
        fields, stratum = self.model.strata, self.alert.evidence.stratum or ""
        values = level.split(intersect("", ""), len(fields) - 1)
        named = [f"{field} = {value}" for field, value in zip(fields, values, strict=False)]
        return stratum if stratum in named else ""


def _of_group(counts: Breakdown, group: str | None) -> Rates:
    return counts.everyone if group is None else counts[group]


def _group_and_reference(store: Store, model: Model, alert: Alert) -> tuple[str, ...]:
    if not alert.attribute:
        return ()
    named = {grouping.name: grouping.reference for grouping in model.groupings}
    reference = (
        alert.evidence.reference
        or named.get(alert.attribute)
        or pinned_references(store, model).get(alert.attribute)
    )
    return (alert.group, reference) if reference and reference != alert.group else ()


def _step_of(model: Model, alert: Alert) -> str | None:
    """The step of an ordered outcome that the alert is about, unless it is the favourable one."""
    detail = alert.evidence.detail
    return detail if model.outcome and detail in model.outcome.other_steps else None
