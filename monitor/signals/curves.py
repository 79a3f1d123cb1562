"""Figures in their bands over time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.config.durations import HOUR
from monitor.counting.counts import NO_GROUP
from monitor.signals import privacy
from monitor.signals.last_look import as_exported, window_labels
from monitor.signals.lifecycle import as_faults
from monitor.signals.report import (
    DISPARATE_IMPACT,
    Alert,
    Chart,
    Evidence,
    Key,
    Labels,
    Metric,
    Reading,
)
from monitor.signals.rules import Situation
from monitor.signals.series import Series
from monitor.signals.silence import outage_chart
from monitor.signals.statistic import Statistic
from monitor.signals.table import DRIFT, Topic, signal_named, statistics_of
from monitor.signals.windows import Windows
from monitor.stats.arrays import Floats

_LOOKS = 100


class Curve(NamedTuple):
    """NaN is undefined."""

    key: Key
    reference: str
    times: Floats
    values: Floats
    lower: Floats
    upper: Floats
    expected: Floats
    window: float
    """The length of the ladder that is nearest to the one asked for."""


@np.errstate(all="ignore")
def curves_of(situation: Situation, window: float) -> list[Curve]:
    """At the situation's looks, for the window of the ladder nearest to `window`."""
    statistics = statistics_of(situation.model, {})
    statistic = next((one for one in statistics if one.metric is DISPARATE_IMPACT), None)
    if statistic is None:
        return []
    series = Series((statistic,), situation, as_faults(situation.state.alerts, situation))
    keys, lengths = series.rows.keys[statistic], series.rows.lengths
    length = float(lengths[np.abs(np.log(lengths / window)).argmin()])
    traced, references = series.trace(situation.looks, length), situation.references
    return [
        Curve(
            key, references[key.attribute], situation.looks, values, lower, upper, expected, length
        )
        for key, values, lower, upper, expected in zip(keys, *traced, strict=True)
        if key.attribute in references and key.group not in NO_GROUP
    ]


@np.errstate(all="ignore")
def readings_of(situation: Situation) -> list[tuple[Metric, Reading]]:
    """Each exported figure in its band, with a column for each look. Old counts are hours."""
    state, looks, found = situation.state, situation.looks, []
    statistics = statistics_of(situation.model, state.baseline.fences if state.baseline else {})
    for statistic in (one for one in statistics if one.exported):
        series = Series((statistic,), situation, as_faults(state.alerts, situation))
        keys, lengths = series.rows.keys[statistic], series.rows.lengths
        for length in (one for one in situation.schedule.exported if keys and one >= HOUR):
            rungs = np.full(len(looks), lengths.searchsorted(length))
            figures, people, error = series.shown(
                series.judge(Windows.ending(looks - series.lag, rungs, lengths))
            )
            figures = as_exported(series, figures, Windows.ending(looks, rungs, lengths))
            labels = Labels(keys, window_labels((length,), *statistic.labels))
            reading = Reading(labels, figures, None if statistic.is_of_counts else people, error)
            found.append((statistic.metric, privacy.of_reading(reading)))
    return found


@np.errstate(all="ignore")
def chart_of(situation: Situation, alert: Alert, window: float) -> Chart | None:
    """The alert's own figure at the situation's looks, in windows of about this length."""
    signal, references = signal_named(alert.signal), situation.references
    if signal.topic is Topic.OUTAGE:
        return outage_chart(situation, alert.onset, situation.now)
    if signal.is_standing:
        alert = replace(alert, signal=DRIFT.name)
    if not (found := _series_of(situation, alert)):
        return None
    series, statistic, row = found
    key = series.rows.all[row].key
    if statistic.reference(key, references) not in (None, alert.group, alert.evidence.reference):
        return None
    (length,) = series.rows.lengths[series.nearest_rungs(row, np.array([window]))].tolist()
    chart = series.chart(row, situation.looks, length)._replace(window=length)
    return chart if key.group == alert.group else statistic.turned_chart(chart)


def worst_of(situation: Situation, alert: Alert) -> Evidence | None:
    """The window like its own that lay furthest out, up to the situation's last look."""
    if not (found := _series_of(situation, alert)):
        return None
    series, statistic, row = found
    ends = np.linspace(alert.start, situation.now, _LOOKS) - series.lag
    rungs = series.nearest_rungs(row, np.full(_LOOKS, alert.evidence.window))
    judged = series.judge(Windows.ending(ends, rungs, series.rows.lengths))
    scores = statistic.side_of(alert, situation.references) * judged.scores[row]
    if np.isnan(scores).all():
        return None
    return privacy.of_evidence(series.evidence(judged, row, int(np.nanargmax(scores))))


def _series_of(situation: Situation, alert: Alert) -> tuple[Series, Statistic, int] | None:
    """With the statistic and the row that raised the alert, if a band did."""
    state = situation.state
    statistics = statistics_of(situation.model, state.baseline.fences if state.baseline else {})
    statistic = next((one for one in statistics if one.raised(alert)), None)
    if statistic is None:
        return None
    series = Series((statistic,), situation, as_faults(state.alerts, situation))
    keys, key = series.rows.keys[statistic], statistic.key_of(alert, situation.references)
    return (series, statistic, keys.index(key)) if key in keys else None
