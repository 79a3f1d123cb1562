"""A backtest as JSON, and as a document for someone who must decide whether to take the pager."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from monitor.backtest.injection import Injected
from monitor.backtest.results import Backtest, ModelBacktest
from monitor.config.durations import DAY, HOUR, WEEK, format_duration
from monitor.counting.checks import MEANINGS
from monitor.export import alerts, numbers
from monitor.export.alerts import alert_json, finding, headline
from monitor.export.charts import Mark, Shade
from monitor.export.document import Document, rfc3339
from monitor.export.reports.band_charts import alerts_of_di, band_plot, chart_of, curve_plot, key
from monitor.incidents.incident import Incident
from monitor.signals.curves import Curve
from monitor.signals.report import Alert
from monitor.stats.arrays import Floats

_POINTS = 500
_LEAST_DRAWN = 0.03


def as_json(result: Backtest) -> dict[str, Any]:
    return {
        "rows": result.log.tally.rows,
        "alerts": [alert_json(alert) for tested in result.models for alert in tested.alerts],
        "every": format_duration(result.every),
        "models": [_model_json(tested) for tested in result.models],
        "models_without_decisions": result.without_decisions,
    }


def _model_json(tested: ModelBacktest) -> dict[str, Any]:
    holidays = tested.holidays
    return {
        "model": tested.model.name,
        "start": rfc3339(tested.span[0]),
        "end": rfc3339(tested.span[1]),
        "outcome_values": tested.outcome_values,
        "pages": len(tested.pages),
        "tickets": len(tested.tickets),
        "drift_page_days": tested.drift_days,
        "four_fifths_page_days": tested.four_fifths_days,
        "smallest_fall": tested.sensitivities,
        "injected": [_injected_json(injected) for injected in tested.injected],
        "versions": [release._asdict() for release in tested.replayed.releases],
        "proposed": holidays and {"holidays": holidays.setting, "quiet_days": holidays.quiet_days},
    }


def _injected_json(injected: Injected) -> dict[str, Any]:
    trials = [
        {"start": rfc3339(trial.start), "hours": trial.hours, "pages_anyway": trial.pages_anyway}
        for trial in injected.trials
    ]
    summary = {"fall": injected.fall, "median_hours": injected.median_hours, "trials": trials}
    return injected.target._asdict() | summary


def document(result: Backtest, config: Path) -> Document:
    context = {"result": result, "config": config, "every": format_duration(result.every)}
    view = {"view": sys.modules[__name__], "alerts": alerts, "reasons": MEANINGS}
    return Document("backtest.html", context | view)


def as_incidents(incidents: Sequence[list[Alert]]) -> list[Incident]:
    return [Incident(its_alerts[0], its_alerts) for its_alerts in incidents]


def charts_of(tested: ModelBacktest) -> Iterator[tuple[str, list[tuple[str, Markup]]]]:
    """Under each title, charts with their captions."""
    if tested.sensitivities:
        first, last = tested.span
        window, name = (WEEK, "week") if last - first > 4 * WEEK else (DAY, "day")
        curves = tested.replayed.curves(window, np.linspace(first, last, _POINTS))
        yield (
            f"Each group's DI over the {name} before, through the whole log",
            list(_group_charts(curves, tested)),
        )
    for noun, incidents in (("page", tested.pages), ("ticket", tested.tickets)):
        if incidents:
            yield (
                f"What raised each {noun}",
                [_alert_chart(one[0], tested.model.floor) for one in incidents],
            )


def _group_charts(curves: Sequence[Curve], tested: ModelBacktest) -> Iterator[tuple[str, Markup]]:
    """Groups with alerts come first."""
    of_di = alerts_of_di(tested.alerts)
    outages = [Shade(start, end, "muted") for start, end in tested.replayed.outages]
    references = {(curve.key[0], curve.reference) for curve in curves if _is_a_line(curve.values)}
    for curve in sorted(curves, key=lambda curve: curve.key[:2] not in of_di):
        attribute, group = curve.key[:2]
        caption = f"{attribute}: {group} against {curve.reference}"
        if _is_a_line(curve.values):
            plot = curve_plot(curve, tested.model.floor, of_di.get((attribute, group), ()), outages)
            yield caption, plot + key("DI", outage=bool(outages))
        elif (attribute, group) not in references:  # or it was compared only until it became one
            yield caption, Markup('<p class="muted">It has too few decisions for a line.</p>')


def _is_a_line(values: Floats) -> bool:
    """A figure that stands for a few of the chart's points would be a dot."""
    return bool(np.isfinite(values).mean() > _LEAST_DRAWN)


def _alert_chart(alert: Alert, floor: float) -> tuple[str, Markup]:
    """Over the window that raised it, in the band of that time. An outage has no line to draw."""
    caption = f"{numbers.moment(alert.start)}: {headline(alert)}"
    if not alert.chart or not _is_a_line(np.array(alert.chart.values, float)):
        return caption, Markup("<p>{}.</p>").format(finding(alert.evidence))
    return caption, chart_of(alert, floor=floor)[1]


def fall_chart(injected: Injected, tested: ModelBacktest) -> Iterator[tuple[str, Markup]]:
    """The typical trial over the window that paged, beside the log as it is."""
    trial, page = injected.typical, injected.typical.page
    window = page.evidence.window if page else WEEK
    reach = 2 * max(page.start - trial.start, window, HOUR) if page else trial.end - trial.start
    start, end = max(trial.start - reach, tested.span[0]), min(trial.start + reach, trial.end)
    times = np.linspace(start, max(end, page.start) if page else end, _POINTS)
    against = page.evidence.reference if page else None
    fallen, real = (
        injected.target.curve_among(replayed.curves(window, times), against)
        for replayed in (trial.replayed, tested.replayed)
    )
    if fallen and real:
        plot = band_plot(
            fallen.times,
            fallen.values,
            fallen.lower,
            fallen.upper,
            spans=[Shade(page.start, page.end)] if page else [],
            beside=np.interp(fallen.times, real.times, real.values),
            marks=[Mark(trial.start, "The fall begins")],
        )
        line = f"DI over the {numbers.length(window)} before, with the fall"
        caption = f"{injected.target.group} against {fallen.reference}"
        yield caption, plot + key(line, floor=False, beside="Without it")
