"""The periods that an explanation compares. A change begins before its alert, and may end first."""

from collections.abc import Callable, Sequence
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Span
from monitor.config.model import Model
from monitor.counting.buckets import day_starts, fine_since
from monitor.counting.count_rows import CountRows
from monitor.counting.counts import Facet
from monitor.explaining.change_points import by_time, furthest_stretch
from monitor.signals.report import Alert
from monitor.signals.stored import alerts_between
from monitor.signals.table import Topic, signal_named
from monitor.stats.arrays import Floats
from monitor.stats.rates import disparate_impact
from monitor.store import record
from monitor.store.store import Store

When = Literal["before", "during", "lead_up", "before_sample", "during_sample"]
"""`before` is what was usual, and `during` is the change.

`lead_up` is the last days of `before`. A sample is the last few thousand decisions of its period,
so that reading many features is quick.
"""

_BEFORE = 2 * WEEK
_SAMPLE_SIZE = 3000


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
    end = max(min((alert.end or now) - lag, raised + max(window, DAY)), raised)
    earliest, _ = _usual_period(store, model, alert, onset)
    totals = read(Facet.TOTAL, (earliest, end))
    times, decisions = by_time(totals, attribute, alert.group if alert.attribute else None)

    if signal.topic is Topic.OUTAGE:
        bucket = MINUTE if onset >= fine_since(Facet.TOTAL, now)[1] else HOUR
        before_silence = times[times < raised - window / 2]
        if len(before_silence):
            onset = float(before_silence[-1]) + bucket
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
