"""The audit's charts."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from monitor.auditing.analyses.comparisons import Comparison, Verdict
from monitor.auditing.analyses.thresholds import ThresholdCurve
from monitor.auditing.analyses.truth import ErrorRates
from monitor.export.rendering.charts import ACCENT, BAD, BAND, GOOD, INK, MUTED, WARN, figure, svg

_COLOURS = {Verdict.BELOW_FLOOR: BAD, Verdict.CLEAR: GOOD, Verdict.INCONCLUSIVE: WARN}
_MOST_GROUPS, _LONGEST_NAME = 30, 40


def interval_chart(comparisons: Sequence[Comparison], floor: float) -> Markup:
    shown = [own for own in comparisons if own.ci][:_MOST_GROUPS]
    canvas, axes = figure(7, 0.65 + 0.27 * len(shown))
    highest = 1.15 * max(1, *(min(own.ci[1], 1.5 * (own.di or 0)) for own in shown if own.ci))
    for row, own in enumerate(shown):
        colour = _COLOURS.get(own.verdict, MUTED)
        axes.plot(np.minimum(own.ci or (), highest), [row, row], color=colour, lw=2)
        axes.plot(own.di or 0, row, "o", color=colour, markersize=5)
    axes.axvline(1, color=MUTED, lw=0.8)
    axes.axvline(floor, color=WARN, lw=1, linestyle="--")
    axes.set_yticks(range(len(shown)), [own.group[:_LONGEST_NAME] for own in shown])
    axes.set(xlim=(0, highest), ylim=(len(shown) - 0.4, -0.6))
    return svg(canvas)


def threshold_chart(curve: ThresholdCurve, floor: float) -> Markup:
    points = [own for own in curve.points if own.ci]
    canvas, axes = figure(5.6, 2.3)
    thresholds, ratios = [own.threshold for own in points], [own.di or 0 for own in points]
    low, high = np.array([own.ci for own in points], float).reshape(-1, 2).T
    top = 1.15 * max(1, float(np.quantile(ratios or [1], 0.9)))
    axes.fill_between(thresholds, low, np.minimum(high, top), color=BAND, lw=0)
    axes.plot(thresholds, ratios, color=ACCENT, lw=1.4)
    axes.axhline(floor, color=WARN, lw=1, linestyle="--")
    for own in points:
        if own.live:
            axes.plot(own.threshold, own.di or 0, "o", color=INK, markersize=5)
            axes.annotate(
                "live", (own.threshold, own.di or 0), (4, -12), textcoords="offset points"
            )
    axes.set(ylim=(0, top), ylabel="DI", xlabel=f"Favourable if the score is {curve.favorable_if}")
    return svg(canvas)


def calibration_chart(groups: Sequence[ErrorRates]) -> Markup:
    canvas, axes = figure(7, 2.6)
    lines = []
    for own, colour in zip(groups, (INK, ACCENT, WARN, GOOD), strict=False):
        scores = [band.score for band in own.calibration]
        low, high = np.array([band.ci for band in own.calibration]).T
        axes.fill_between(scores, low, high, color=colour, alpha=0.08, lw=0)
        lines += axes.plot(
            scores, [band.merited for band in own.calibration], ".-", color=colour, lw=1.2
        )
    axes.legend(lines, [own.group[:_LONGEST_NAME] for own in groups])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylim=(0, 1), xlabel="Score")
    return svg(canvas)
