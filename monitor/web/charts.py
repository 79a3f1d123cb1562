"""Which period, window and groups the pages draw."""

import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, YEAR, format_duration
from monitor.config.model import Model
from monitor.errors import InputError, StoreUnavailableError
from monitor.export.alerts import Level, level_of, signal_name
from monitor.export.document import Badge
from monitor.export.reports.band_charts import alerts_of_di, chart_of, curve_plot
from monitor.export.status import nearest_window, readings_of
from monitor.incidents.incident import Incident
from monitor.signals.curves import Curve
from monitor.signals.report import GROUP_DECISIONS, Alert, Chart, Evidence
from monitor.signals.stored import alerts_between
from monitor.signals.table import DRIFT, Topic, signal_named
from monitor.stats.arrays import Floats
from monitor.web.model_view import GroupRow, Levels, firing_levels, group_rows
from monitor.web.monitor import Snapshot

Figure = tuple[str, Markup]
"""A caption and its chart."""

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


class GroupCharts(NamedTuple):
    window: float
    drawn: Sequence[tuple[Curve, Markup, Badge | None]] = ()
    """The badge is the state of this very figure. A group may have alerts about others."""
    left_out: int = 0
    too_thin: int = 0


class PeriodView(NamedTuple):
    """One model over the period that was chosen."""

    period: ChartPeriod
    window: float
    """The exported window that `groups` is of."""
    levels: Levels
    groups: list[GroupRow]
    charts: GroupCharts
    alerts: list[Alert]
    incidents: list[Incident]
    """Those that are open."""
    has_counts: bool


def period_view(
    shown: Snapshot, model: Model, period_name: str | None, most_charts: int | None
) -> PeriodView:
    report, now = shown.reports[model.name], shown.now
    incidents = [incident for incident in shown.incidents if incident.leader.model == model.name]
    counted = shown.store.span(model)
    age = now - counted[0] if counted else 0
    period = (
        _named_period(period_name, age) if period_name else _default_period(incidents, age, now)
    )
    window = nearest_window(shown.settings.windows, period.length)
    levels = firing_levels(report, incidents)
    rows = group_rows(model, report, window, levels)
    alerts = alerts_between(shown.store, model.name, now - period.length)
    charts = GroupCharts(window)
    if counted and model.outcome and not report.failure:
        times, drawn_window = _times(period.length, now), _window(shown, model, period.length)
        if curves := shown.evaluator.curves(model.name, times, drawn_window):
            charts = _group_charts(curves, rows, alerts, model.floor, most_charts)
    return PeriodView(period, window, levels, rows, charts, alerts, incidents, bool(counted))


def _named_period(name: str, age: float) -> ChartPeriod:
    """`age` is that of the model's first decision, where all of history begins."""
    for period in PERIODS:
        if period.name == name:
            return period._replace(length=max(age, HOUR)) if math.isinf(period.length) else period
    names = ", ".join(period.name for period in PERIODS)
    raise InputError(f"'{name}' is no period; choose one of {names}")


def _default_period(incidents: Sequence[Incident], age: float, now: float) -> ChartPeriod:
    """One that shows an open page from well before it began, or else a week."""
    paging = [incident.foremost for incident in incidents if incident.severity == "page"]
    wanted = _reach(paging[0].onset, paging[0].evidence.window, now) if paging else WEEK
    return next(period for period in PERIODS if period.length >= min(wanted, age, YEAR))


def _group_charts(
    curves: Sequence[Curve],
    rows: Sequence[GroupRow],
    alerts: Sequence[Alert],
    floor: float,
    most: int | None,
) -> GroupCharts:
    """Charts in the order of `rows`. A curve of few points is drawn only if it has an alert."""
    of_di, states = alerts_of_di(alerts), {row.key: row.badges[0] for row in rows}
    firing = {(alert.attribute, alert.group) for alert in alerts if not alert.end}
    points = [np.isfinite(curve.values).sum() for curve in curves]
    enough = max(points) / 4
    drawable = {
        curve.key[:2]: curve
        for curve, count in zip(curves, points, strict=True)
        if count > enough or (count and curve.key[:2] in of_di)
    }
    drawn = []
    for group in [group for group in states | drawable if group in drawable][:most]:
        its_alerts = of_di.get(group, ())
        badges = (Badge(signal_name(one.signal), "bad") for one in its_alerts if not one.end)
        badge = next(badges, None) if group in firing else states.get(group, Badge("Absent now"))
        drawn.append((drawable[group], curve_plot(drawable[group], floor, its_alerts), badge))
    left_out, too_thin = len(drawable) - len(drawn), len(curves) - len(drawable)
    return GroupCharts(curves[0].window, drawn, left_out, too_thin)


def alert_charts(shown: Snapshot, alert: Alert, level: Level, most: int = 2) -> list[Figure]:
    """Its figure until now, and as it was raised. In the first, it is outside its range."""
    raised = [alert.chart] if alert.chart else []
    later = _until_now(shown, alert, level) if level.is_now or len(raised) < most else None
    if not later:
        return [chart_of(alert)] if raised else []
    leads = level.is_now and _ends_outside(later, alert, level.evidence)
    floor = shown.models[alert.model].floor
    return [
        chart_of(alert, later, floor) if chart is later else chart_of(alert)
        for chart in ([later, *raised] if leads else [*raised, later])[:most]
    ]


def _ends_outside(chart: Chart, alert: Alert, present: Evidence) -> bool:
    """It may have another window than the present figure, and no band in that."""
    last = present._replace(value=chart.values[-1])
    if signal_named(alert.signal).has_level:
        last = last._replace(lower=chart.lower[-1], upper=chart.upper[-1])
    return last.is_outside


def card_charts(shown: Snapshot, incident: Incident) -> list[Figure]:
    """One chart, and beside a release's that of the group's DI if it has left its band too."""
    first, figures = incident.foremost, []
    drifting = [one for one in incident.alerts if one.signal == DRIFT.name and not one.end]
    is_release = signal_named(first.signal).topic is Topic.RELEASE
    beside = [one for one in drifting if is_release and one.parts == first.parts]
    for alert in [first, *beside[:1]]:
        figures += alert_charts(shown, alert, level_of(incident, alert, shown.present(alert)), 1)
    return figures


def _until_now(shown: Snapshot, alert: Alert, level: Level) -> Chart | None:
    """Over the window of the figure that is shown, unless a chart of that would be a blur.

    None if the model is removed, or its counts cannot be read.
    """
    if not (report := shown.reports.get(alert.model)) or report.failure:
        return None
    window = level.evidence.window if level.is_now else alert.evidence.window
    end = min(shown.now, alert.end + window) if alert.end else shown.now
    length = _reach(alert.onset, window, end)
    fitting = next((size for size in _WINDOWS if size >= length / _MOST_WINDOWS), _WINDOWS[-1])
    with suppress(StoreUnavailableError):
        times = _times(length, end)
        return report.charts.get(alert.id) or shown.evaluator.chart(
            alert, times, max(window, fitting)
        )
    return None


def _times(length: float, end: float) -> Floats:
    """Counts are kept by the minute."""
    times = np.linspace(end - length, end, _POINTS + 1)
    return np.unique(np.minimum(np.ceil(times / MINUTE) * MINUTE, end))


def _reach(onset: float, window: float, end: float) -> float:
    """How far back a chart must go to show what was usual before the alert."""
    return max(3 * (end - onset), 4 * min(window, 2 * WEEK), HOUR / 2)


def _window(shown: Snapshot, model: Model, length: float) -> float:
    """The shortest window in which most groups have enough decisions, up to `length` / 4."""
    report = shown.reports[model.name]
    pace = 0.0  # the median group's decisions a second
    for window in shown.settings.windows:
        sizes = readings_of(report, GROUP_DECISIONS, format_duration(window)).values()
        decisions = [size.value for size in sizes if size.value]
        if decisions:
            pace = max(pace, median(decisions) / window)
    fitting = [window for window in _WINDOWS if window <= length / 4]
    for window in fitting:
        if window >= length / _MOST_WINDOWS and pace * window >= 4 * model.min_sample:
            return window
    return fitting[-1]
