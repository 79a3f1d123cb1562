"""Coefficients of agreement with their intervals, against the usual reading."""

from collections.abc import Mapping

from markupsafe import Markup

from monitor.export.rendering import charts
from monitor.stats.icc import READINGS, Icc
from monitor.stats.kappa import Kappa


def interval_chart(coefficients: Mapping[str, Icc | Kappa]) -> Markup:
    canvas, axes = charts.figure(10, 0.8 + 0.26 * len(coefficients))
    for row, coefficient in enumerate(coefficients.values()):
        low, high = coefficient.ci or (None, None)
        if coefficient.value is not None and high is not None:
            axes.plot([-1 if low is None else low, high], [row, row], color=charts.ACCENT, lw=1.6)
            axes.plot(coefficient.value, row, "o", color=charts.ACCENT)
    left = max(min(axes.get_xlim()[0], 0), -1.02)
    starts = [max(least, left) for least, _ in READINGS]
    for (_, word), start, end in zip(READINGS, starts, [1, *starts], strict=False):
        axes.axvline(end, color=charts.MUTED, lw=0.6, linestyle=":")
        axes.text((start + end) / 2, -0.7, word, ha="center", color=charts.MUTED)
    axes.set_yticks(range(len(coefficients)), list(coefficients))
    axes.set(xlim=(left, 1.02), ylim=(len(coefficients) - 0.5, -0.6))
    axes.grid(axis="x", visible=False)
    return charts.svg(canvas)
