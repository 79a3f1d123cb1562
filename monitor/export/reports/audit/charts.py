"""The audit's curves."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from monitor.auditing.analyses.thresholds import ThresholdCurve
from monitor.auditing.analyses.truth import ErrorRates
from monitor.export.rendering.charts import ACCENT, BAND, GOOD, INK, WARN, figure, svg
from monitor.export.rendering.forest import Colour, Symbol, key

_COLOURS: dict[Colour, str] = {"ink": INK, "accent": ACCENT, "warn": WARN, "good": GOOD}
_SIZE = 4.6, 2.3


def threshold_chart(curve: ThresholdCurve, floor: float) -> Markup:
    points = [point for point in curve.points if point.ci]
    canvas, axes = figure(*_SIZE)
    thresholds, ratios = [point.threshold for point in points], [point.di or 0 for point in points]
    low, high = np.array([point.ci for point in points], float).reshape(-1, 2).T
    top = 1.15 * max(1, float(np.quantile(ratios or [1], 0.9)))
    axes.fill_between(thresholds, low, np.minimum(high, top), color=BAND, lw=0)
    axes.plot(thresholds, ratios, color=ACCENT, lw=1.4)
    axes.axhline(floor, color=WARN, lw=1, linestyle="--")
    symbols = [
        Symbol("line", "accent", "DI"),
        Symbol("area", "band", "95% interval"),
        Symbol("dashed", "warn", "The floor"),
    ]
    for point in points:
        if point.live:
            axes.plot(point.threshold, point.di or 0, "o", color=INK, markersize=5)
            symbols.append(Symbol("dot", "ink", "The threshold in use"))
    axes.set(ylim=(0, top), ylabel="DI", xlabel=f"Favourable if the score is {curve.favorable_if}")
    return svg(canvas) + key(symbols)


def calibration_chart(groups: Sequence[ErrorRates]) -> Markup:
    """Draws at most four groups."""
    canvas, axes = figure(*_SIZE)
    symbols = []
    for group, (name, colour) in zip(groups, _COLOURS.items(), strict=False):
        scores = [band.score for band in group.calibration]
        low, high = np.array([band.ci for band in group.calibration]).T
        axes.fill_between(scores, low, high, color=colour, alpha=0.08, lw=0)
        axes.plot(scores, [band.merited for band in group.calibration], ".-", color=colour, lw=1.2)
        symbols.append(Symbol("line", name, group.group))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylim=(0, 1), xlabel="Score", ylabel="Merited it")
    return svg(canvas) + key([*symbols, Symbol("area", "band", "Shaded: 95% intervals")])
