"""A figure in its band over time, as SVG that the stylesheet colours. A chart takes a millisecond.

The lines stretch with the page, and the text, which is placed in percent, keeps its size.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.export.rendering import numbers
from monitor.export.rendering.charts import Axis
from monitor.export.rendering.document import Charts
from monitor.export.reports.alerts import measure_name
from monitor.signals.report import Alert, Chart
from monitor.signals.table import DRIFT
from monitor.stats.arrays import Floats

if TYPE_CHECKING:  # It imports all the signals, which `fairmon explain` does not need.
    from monitor.signals.curves import Curve

ShadedSpans = Iterable[tuple[float, float | None]]

_STEPS = [
    *(MINUTE * minutes for minutes in (1, 2, 5, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY * days for days in (1, 2, 4)),
    *(WEEK * weeks for weeks in (1, 2, 4)),
]
_MOST_TICKS = 5
_HIGHEST_BAND = 2
"""A chart of DI is not stretched beyond this for its band's sake."""


def band_charts(curves: Sequence["Curve"], floor: float, alerts: Sequence[Alert]) -> Charts:
    """Each group's DI with a key. Groups with alerts come first."""
    spans = alert_spans(alerts)
    figures = []
    for curve in sorted(curves, key=lambda curve: curve.key[:2] not in spans):
        attribute, group = curve.key[:2]
        chart = curve_plot(curve, floor, spans.get((attribute, group), ())) + key("DI")
        figures.append((f"{attribute}: {group} against {curve.reference}", chart))
    return Charts(figures)


def alert_spans(
    alerts: Iterable[Alert],
) -> dict[tuple[str, str], list[tuple[float, float | None]]]:
    """By attribute and group, when DI was out of its band."""
    spans: dict[tuple[str, str], list[tuple[float, float | None]]] = {}
    for alert in alerts:
        if alert.signal == DRIFT.name:
            spans.setdefault((alert.attribute, alert.group), []).append((alert.start, alert.end))
    return spans


def chart_of(alert: Alert, until_now: Chart | None = None) -> tuple[str, Markup]:
    """The caption and the chart that raised it, in the band of that time; or the one given."""
    chart, evidence = until_now or alert.chart, alert.evidence
    assert chart
    when, measure = "Until now" if until_now else "When it was raised", measure_name(evidence)
    times, values, lower, upper = np.array(chart[:4], float)
    beside = np.array(chart.beside, float) if chart.beside else None
    plot = band_plot(times, values, lower, upper, spans=[(alert.start, alert.end)], beside=beside)
    if chart.beside:
        names = key(f"Version {evidence.detail}, since it began", False, "The older version")
        return f"{when}: {measure} of {alert.group}, by version", plot + names
    caption = f"{when}: {measure} over {numbers.length(evidence.window)}"
    return caption, plot + key(measure, floor=False)


def curve_plot(curve: "Curve", floor: float, spans: ShadedSpans) -> Markup:
    return band_plot(curve.times, curve.values, curve.lower, curve.upper, floor, spans)


def key(measure: str, floor: bool = True, beside: str = "") -> Markup:
    """`measure` names the line, and `beside` a second one."""
    names = {"value": measure, "beside": beside, "band": "Expected band"}
    names |= {"floor": "Floor" if floor else "", "alert": "Alert"}
    marks = [
        f'<span><i class="{mark}"></i>{escape(name)}</span>' for mark, name in names.items() if name
    ]
    return Markup(f'<div class="key">{"".join(marks)}<span>Times in UTC</span></div>')


def band_plot(
    times: ArrayLike,
    values: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    floor: float | None = None,
    spans: ShadedSpans = (),
    beside: ArrayLike | None = None,
    marks: Iterable[tuple[float, str]] = (),
) -> Markup:
    """Times are epoch seconds, and `spans` are marked as alerts. NaN or None leaves a gap.

    `beside` is a second, grey line, and `marks` are labelled upright lines.
    """
    times, line = np.asarray(times, float), np.asarray(values, float)
    low, high = np.asarray(lower, float), np.asarray(upper, float)
    second = np.full(len(line), np.nan) if beside is None else np.asarray(beside, float)
    defined = np.isfinite(line)
    if not defined.any():
        return Markup('<p class="muted">Too few decisions in this period to draw.</p>')
    first, last = float(times[0]), float(times[-1])
    bottom, top = _limits(np.concatenate([line, second]), low, high, floor)

    def across(time: ArrayLike) -> Floats:
        return _percent(time, first, max(last, first + 1))

    def down(value: ArrayLike) -> Floats:
        return _percent(value, top, bottom)

    x, y = across(times), down(line)
    axis = Axis(bottom, top)
    parts = [_rule("rule", float(down(level)), axis.label(level)) for level in axis.ticks]
    parts += [_tick(float(across(time)), label) for time, label in _ticks(first, last)]
    curves = _band(x, down(low), down(high)) + _line("beside", x, down(second))
    curves += _line("value", x, y)
    parts.append(
        f'<svg viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible">{curves}</svg>'
    )
    stripes = [
        _stripe(float(across(start)), float(across(end or last)))
        for start, end in spans
        if start <= last and (end or last) >= first
    ]
    parts.append(f'<g class="alert">{"".join(stripes)}</g>')
    parts += [_upright(float(across(time)), label) for time, label in marks]
    if floor is not None:
        parts.append(_rule("floor", float(down(floor)), ""))
    x, y, line = x[defined], y[defined], line[defined]
    parts.append(f'<circle class="last" cx="{x[-1]:.1f}%" cy="{y[-1]:.1f}%" r="3"/>')
    told = f"From {line[0]:.3g} to {line[-1]:.3g}, lowest {line.min():.3g}"
    return Markup(
        f'<div class="plot"><svg role="img" aria-label="{told}">{"".join(parts)}</svg></div>'
    )


def _percent(values: ArrayLike, start: float, end: float) -> Floats:
    placed: Floats = np.clip(100 * (np.asarray(values, float) - start) / (end - start), 0, 100)
    return placed


def _band(x: Floats, low: Floats, high: Floats) -> str:
    """Where it has one edge only, it reaches to the chart's other side."""
    bottom, top = np.nan_to_num(low, nan=100), np.nan_to_num(high, nan=0)
    outlines = [
        _path(np.r_[x[run], x[run][::-1]], np.r_[top[run], bottom[run][::-1]]) + "z"
        for run in _runs(np.isfinite(low) | np.isfinite(high))
    ]
    return f'<path class="band" d="{"".join(outlines)}"/>'


def _tick(x: float, label: str) -> str:
    return f'<text x="{x:.1f}%" y="100%" dy="18" text-anchor="middle">{label}</text>'


def _rule(kind: str, y: float, label: str) -> str:
    line = f'<line class="{kind}" x2="100%" y1="{y:.1f}%" y2="{y:.1f}%"/>'
    text = f'<text x="-7" y="{y:.1f}%" dy="4" text-anchor="end">{label}</text>'
    return line + text if label else line


def _stripe(left: float, right: float) -> str:
    """Wide enough to be seen, however short the alert."""
    return f'<rect x="{min(left, 99.2):.1f}%" width="{max(right - left, 0.8):.1f}%" height="100%"/>'


def _upright(x: float, label: str) -> str:
    side = 'dx="-4" text-anchor="end"' if x > 50 else 'dx="4"'
    line = f'<line class="mark" x1="{x:.1f}%" x2="{x:.1f}%" y2="100%"/>'
    return f'{line}<text x="{x:.1f}%" y="10" {side}>{escape(label)}</text>'


def _line(kind: str, x: Floats, y: Floats) -> str:
    # A step of no length shows a lone point as a dot.
    path = "".join(_path(x[run], y[run]) + "h0" for run in _runs(np.isfinite(y)))
    return f'<path class="{kind}" d="{path}"/>'


def _path(x: Floats, y: Floats) -> str:
    return "M" + " ".join(map("{:.1f},{:.1f}".format, x.tolist(), y.tolist()))


def _runs(defined: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(np.r_[False, defined, False]))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]


def _limits(line: Floats, low: Floats, high: Floats, floor: float | None) -> tuple[float, float]:
    """The scale holds the line and the band's usual extent. Where data is thin, a band is vast."""
    values = line[np.isfinite(line)]
    shown = [values.min(), values.max(), *([] if floor is None else [floor])]
    shown += [np.median(edge[np.isfinite(edge)]) for edge in (low, high) if np.isfinite(edge).any()]
    bottom, top = float(min(shown)), float(max(shown))
    if floor is not None:
        top = min(top, max(float(values.max()), _HIGHEST_BAND))
    margin = 0.12 * (top - bottom) or 0.1 * max(abs(top), 1)
    return (max(bottom - margin, 0) if bottom >= 0 else bottom - margin), top + margin


def _ticks(first: float, last: float) -> list[tuple[float, str]]:
    """Round times with their labels, which keep clear of the chart's right edge."""
    length = last - first
    step = next((step for step in _STEPS if length / step <= _MOST_TICKS), None)
    if step:
        times = np.arange(math.ceil(first / step) * step, last, step)
    else:
        start, end = np.array([first, last], np.int64).astype("M8[s]").astype("M8[M]")
        months = np.arange(start + 1, end + 1).astype("M8[s]").astype(float)
        times = months[:: math.ceil(len(months) / (_MOST_TICKS - 1))]
    ticks = []
    for time in times[times <= last - 0.04 * length]:
        moment = datetime.fromtimestamp(time, UTC)
        label = f"{moment:%H:%M}" if time % DAY else f"{moment.day} {moment:%b}"
        ticks.append((float(time), label if step else f"{moment:%b %Y}"))
    return ticks
