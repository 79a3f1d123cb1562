"""The audit's curves: DI by threshold, and calibration."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from monitor.auditing.analyses.thresholds import ThresholdCurve
from monitor.auditing.analyses.truth import ErrorRates
from monitor.export.rendering.charts import Axis, Colour, Dot, Line, Mark, Symbol, line_chart

COLOURS: tuple[Colour, ...] = "ink", "accent", "warn", "good"


def threshold_chart(curve: ThresholdCurve, floor: float) -> Markup:
    points = [point for point in curve.points if point.ci]
    thresholds, ratios = [point.threshold for point in points], [point.di or 0 for point in points]
    low, high = np.array([point.ci for point in points], float).reshape(-1, 2).T.tolist()
    symbols = [Symbol("line", "accent", "DI"), Symbol("area", "band", "95% interval")]
    dots = [Dot(point.threshold, point.di or 0, "ink") for point in points if point.live]
    # At the strictest thresholds DI rests on a few decisions, and can be vast.
    top = 1.15 * max([1, float(np.quantile(ratios or [1], 0.9)), *(dot.y for dot in dots)])
    if dots:
        symbols.append(Symbol("dot", "ink", "The threshold in use"))
    title = f"Favourable if the score is {curve.favorable_if}"
    return line_chart(
        [Line(thresholds, ratios, low, high, "accent")],
        x=Axis(min(thresholds, default=0), max(thresholds, default=1), title),
        y=Axis(0, top, "DI"),
        symbols=symbols,
        marks=[Mark(floor, "The floor", "warn", dashed=True)],
        dots=dots,
    )


def calibration_chart(groups: Sequence[ErrorRates]) -> Markup:
    """Draws at most as many groups as there are `COLOURS`."""
    lines, symbols = [], []
    for group, colour in zip(groups, COLOURS, strict=False):
        bands = group.calibration
        scores, merited = [band.score for band in bands], [band.merited for band in bands]
        low, high = [band.ci[0] for band in bands], [band.ci[1] for band in bands]
        lines.append(Line(scores, merited, low, high, colour))
        symbols.append(Symbol("line", colour, group.group))
    dots = [Dot(x, y, line.colour) for line in lines for x, y in zip(line.x, line.y, strict=True)]
    return line_chart(
        lines,
        x=Axis(min(dot.x for dot in dots), max(dot.x for dot in dots), "Score"),
        y=Axis(0, 1, "Merited it", percent=True),
        symbols=[*symbols, Symbol("area", "band", "Shaded: 95% intervals")],
        dots=dots,
    )
