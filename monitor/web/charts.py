"""Which period, window and groups the pages draw."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, YEAR, format_duration
from monitor.config.model import Model
from monitor.errors import InputError
from monitor.export.rendering import numbers
from monitor.export.reports.band_charts import alert_spans, curve_plot, key
from monitor.export.reports.explanation import chart_of
from monitor.export.reports.status import BandedValue, nearest_window, readings_of
from monitor.incidents.events import Event
from monitor.signals.report import GROUP_DECISIONS, Incident, ModelReport
from monitor.signals.stored import incidents_of
from monitor.web.model_view import GroupRow, group_rows
from monitor.web.monitor import Monitor

_POINTS = 120
_WINDOWS: tuple[float, ...] = (MINUTE, 4 * MINUTE, 15 * MINUTE, HOUR, 4 * HOUR, DAY, WEEK, 4 * WEEK)
_MOST_WINDOWS = 48
"""More windows than this in one chart would be a blur."""


class ChartPeriod(NamedTuple):
    name: str
    title: str
    length: float


PERIODS = (
    ChartPeriod("1h", "The last hour", HOUR),
    ChartPeriod("6h", "The last 6 hours", 6 * HOUR),
    ChartPeriod("1d", "The last 24 hours", DAY),
    ChartPeriod("7d", "The last 7 days", WEEK),
    ChartPeriod("4w", "The last 4 weeks", 4 * WEEK),
    ChartPeriod("13w", "The last 13 weeks", 13 * WEEK),
    ChartPeriod("1y", "The last year", YEAR),
    ChartPeriod("all", "All of its history", math.inf),
)


class GroupChart(NamedTuple):
    row: GroupRow
    reference: str
    plot: Markup


class GroupCharts(NamedTuple):
    window: float
    drawn: list[GroupChart]
    left_out: int = 0
    too_thin: int = 0


class PeriodView(NamedTuple):
    """One model over the period that was chosen."""

    period: ChartPeriod
    window: float
    """The exported window that `groups` is of."""
    groups: list[GroupRow]
    charts: GroupCharts
    alerts: list[Incident]
    events: list[Event]
    """Those that are open."""
    has_counts: bool


def period_view(
    monitor: Monitor,
    model: Model,
    report: ModelReport,
    name: str | None,
    most: int | None,
    now: float,
) -> PeriodView:
    """For the period of this name, with charts of at most so many groups."""
    events = [event for event in monitor.evaluation.events if event.leader.model == model.name]
    span = monitor.store.span(model)
    period = _chosen_period(name, events, now - span[0] if span else 0, now)
    window = nearest_window(monitor.settings.windows, period.length)
    rows = group_rows(model, report, window)
    alerts = incidents_of(monitor.store, model.name, now - period.length)
    charts = GroupCharts(window, [])
    if span and model.outcome and not report.failure:
        charts = _group_charts(
            monitor, model, report, rows, alerts, (now - period.length, now), most
        )
    return PeriodView(period, window, rows, charts, alerts, events, bool(span))


def _chosen_period(
    name: str | None, events: Sequence[Event], age: float, now: float
) -> ChartPeriod:
    """By default one that shows an open page from well before it began, or else a week.

    `age` is that of the model's first decision, which limits all of history.
    """
    if name:
        period = next((period for period in PERIODS if period.name == name), None)
        if period is None:
            names = ", ".join(period.name for period in PERIODS)
            raise InputError(f"'{name}' is no period; choose one of {names}")
        return period._replace(length=max(age, HOUR)) if math.isinf(period.length) else period
    paging = [event.foremost for event in events if event.severity == "page"]
    wanted = min(_reach(paging[0], now) if paging else WEEK, age, YEAR)
    return next(period for period in PERIODS if period.length >= wanted)


def _group_charts(
    monitor: Monitor,
    model: Model,
    report: ModelReport,
    rows: Sequence[GroupRow],
    alerts: Sequence[Incident],
    span: tuple[float, float],
    most: int | None,
) -> GroupCharts:
    """In the order of `rows`."""
    window = _window(monitor, model, report, span[1] - span[0])
    curves = monitor.curves(model.name, np.linspace(*span, _POINTS + 1), window)
    spans, points = alert_spans(alerts), [np.isfinite(curve.values).sum() for curve in curves]
    defined = {
        curve.key[:2]: curve
        for curve, count in zip(curves, points, strict=True)
        if count > (0 if curve.key[:2] in spans else max(points) / 4)
    }
    places = {row[:2]: row for row in rows}
    gone = [
        GroupRow(attribute, group, BandedValue(), None, 0, [("Absent now", "")], "")
        for attribute, group in defined
        if (attribute, group) not in places
    ]
    drawable = [row for row in (*rows, *gone) if row[:2] in defined]
    drawn = []
    for row in drawable[:most]:
        curve = defined[row[:2]]
        plot = curve_plot(curve, model.floor, spans.get(row[:2], ()))
        drawn.append(GroupChart(row, curve.reference, plot))
    window = curves[0].window if curves else window
    return GroupCharts(window, drawn, len(drawable) - len(drawn), len(curves) - len(defined))


def alert_charts(
    monitor: Monitor, model: Model | None, alert: Incident, now: float
) -> list[tuple[str, Markup]]:
    """With their captions: its DI until now while it fires, and the chart that raised it."""
    charts = [chart_of(alert)] if alert.chart else []
    evidence = alert.evidence
    of_di = alert.signal.startswith("di_") and not evidence.stratum
    if model is None or not of_di or (alert.chart and alert.end is not None):
        return charts
    end = min(now, alert.end + evidence.window) if alert.end else now
    length = _reach(alert, end)
    window = next((size for size in _WINDOWS if size >= length / _MOST_WINDOWS), _WINDOWS[-1])
    window = max(window, min(evidence.window, WEEK))
    for curve in monitor.curves(model.name, np.linspace(end - length, end, _POINTS + 1), window):
        if (
            curve.key[:2] == (alert.attribute, alert.group)
            and curve.reference == evidence.reference
        ):
            plot = curve_plot(curve, model.floor, [(alert.start, alert.end)])
            what = "DI of the favourable outcome" if evidence.detail else "DI"
            caption = f"Until now: {what} over {numbers.length(curve.window)}"
            charts.insert(0, (caption, plot + key("DI")))
    return charts


def _reach(alert: Incident, end: float) -> float:
    """How far back a chart must go to show what was usual before the alert."""
    return max(3 * (end - (alert.onset or alert.start)), 6 * alert.evidence.window, HOUR / 2)


def _window(monitor: Monitor, model: Model, report: ModelReport, length: float) -> float:
    """The shortest in which most groups have enough decisions, up to a quarter of `length`."""
    pace = 0.0
    for window in monitor.settings.windows:
        sizes = readings_of(report, GROUP_DECISIONS, format_duration(window)).values()
        pace = max(pace, median([size.value for size in sizes if size.value] or [0]) / window)
    fitting = [window for window in _WINDOWS if window <= length / 4]
    for window in fitting:
        if window >= length / _MOST_WINDOWS and pace * window >= 4 * model.min_sample:
            return window
    return fitting[-1]
