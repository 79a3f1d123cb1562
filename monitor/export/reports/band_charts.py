"""A figure in its expected band over time."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from monitor.export import charts, numbers
from monitor.export.alerts import figure_name, is_share, measure_name
from monitor.export.charts import Axis, Line, Mark, Shade, Symbol
from monitor.signals.report import Alert, Chart
from monitor.signals.table import DRIFT, Topic, signal_named
from monitor.stats.arrays import Floats

if TYPE_CHECKING:  # It imports all the signals, which `fairmon explain` does not need.
    from monitor.signals.curves import Curve

_HIGHEST_BAND = 2
"""A chart of DI is not stretched beyond this for its band's sake."""
_HIGHEST_BATCH = 3
"""Nor one of decisions beyond so many times the usual number, for one batch's sake."""


def alerts_of_di(alerts: Iterable[Alert]) -> dict[tuple[str, str], list[Alert]]:
    """By attribute and group. The DI of a step or in a stratum is another figure."""
    found: dict[tuple[str, str], list[Alert]] = {}
    for alert in alerts:
        is_part = alert.evidence.detail or alert.evidence.stratum
        if signal_named(alert.signal).topic is Topic.DI and not is_part:
            found.setdefault((alert.attribute, alert.group), []).append(alert)
    return found


def chart_of(
    alert: Alert, until_now: Chart | None = None, floor: float | None = None
) -> tuple[str, Markup]:
    """The caption and the chart that raised it, in the band of that time; or the one given."""
    chart, evidence = until_now or alert.chart, alert.evidence
    assert chart
    when = "When it was raised" if not until_now else "Until it ended" if alert.end else "Until now"
    measure = measure_name(evidence)
    times, values, lower, upper = np.array(chart[:4], float)
    beside = np.array(chart.beside, float) if chart.beside else None
    floor = floor if measure == "DI" and beside is None else None
    spans, in_percent = [Shade(alert.start, alert.end)], is_share(evidence)
    plot = band_plot(times, values, lower, upper, floor, spans, beside, in_percent=in_percent)
    if signal_named(alert.signal).topic is Topic.RELEASE:
        names = key(f"Version {evidence.detail}, since it began", False, "The older version")
        return f"{when}: {measure} of {alert.group}, by version", plot + names
    line = f"{measure} over {numbers.length(chart.window or evidence.window)}"
    names = key(line, floor is not None, "Usual" if chart.beside else "", band=not chart.beside)
    return f"{when}: {figure_name(alert)}", plot + names


def curve_plot(
    curve: "Curve", floor: float, alerts: Iterable[Alert], outages: Iterable[Shade] = ()
) -> Markup:
    """A group's DI, shaded where its alerts say that it was out of its band."""
    spans = [Shade(alert.start, alert.end) for alert in alerts if alert.signal == DRIFT.name]
    return band_plot(curve.times, curve.values, curve.lower, curve.upper, floor, [*outages, *spans])


def key(
    measure: str, floor: bool = True, beside: str = "", outage: bool = False, band: bool = True
) -> Markup:
    """`measure` names the line, and `beside` a second one."""
    return charts.key(
        [
            Symbol("line", "accent", measure),
            Symbol("line", "muted", beside),
            Symbol("shade", "accent", "Expected band" * band),
            Symbol("dashed", "warn", "Floor" * floor),
            Symbol("shade", "bad", "Alert"),
            Symbol("shade", "muted", "No decisions" * outage),
            Symbol("", "muted", "Times in UTC"),
        ]
    )


def band_plot(
    times: ArrayLike,
    values: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    floor: float | None = None,
    spans: Iterable[Shade] = (),
    beside: ArrayLike | None = None,
    marks: Iterable[Mark] = (),
    in_percent: bool = False,
) -> Markup:
    """Times are epoch seconds. `beside` is a second, grey line."""
    times, line, low, high = (np.asarray(one, float) for one in (times, values, lower, upper))
    if not (defined := np.isfinite(line)).any():
        return Markup('<p class="muted">Too few decisions in this period to draw.</p>')
    lines = [Line(times, line, low, high)]
    lines += [] if beside is None else [Line(times, beside, colour="muted")]
    x = Axis(float(times[0]), float(times[-1]), unit="time")
    y = _scale(np.array([one.y for one in lines], float), low, high, floor)
    y = y._replace(unit="percent") if in_percent else y
    last = times[defined][-1], line[defined][-1]
    return charts.plot(lines, x, y, floor, spans, marks, dots=[(*last, "accent")])


def _scale(lines: Floats, low: Floats, high: Floats, floor: float | None) -> Axis:
    """It holds the lines and the band's usual extent. Where data is thin, a band is vast."""
    values = lines[np.isfinite(lines)]
    shown = [values.min(), values.max(), *([] if floor is None else [floor])]
    shown += [np.median(edge[np.isfinite(edge)]) for edge in (low, high) if np.isfinite(edge).any()]
    bottom, top = float(min(shown)), float(max(shown))
    if floor is not None:
        top = min(top, max(float(values.max()), _HIGHEST_BAND))
    if len(lines) > 1 and not np.isfinite([low, high]).any():
        top = min(top, _HIGHEST_BATCH * float(np.nan_to_num(lines[1]).max())) or top
    margin = 0.12 * (top - bottom) or 0.1 * max(abs(top), 1)
    return Axis(max(bottom - margin, 0) if bottom >= 0 else bottom - margin, top + margin)
