"""The charts of reports, in HTML and SVG whose text keeps its size at any width.

`forest` draws intervals in rows, and `line_chart` lines with their intervals shaded.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from markupsafe import Markup

Colour = Literal["ink", "muted", "accent", "band", "good", "warn", "bad"]
"""The stylesheet's names, whose colours change in the dark."""
_SUFFIXES = (1e9, "bn"), (1e6, "m"), (1e3, "k")


class Symbol(NamedTuple):
    """One entry of a chart's key."""

    shape: Literal["line", "dashed", "area", "dot", "upright", "upright-dashed"]
    colour: Colour
    meaning: str


class Estimate(NamedTuple):
    name: str
    value: float | None
    limits: tuple[float, float] | None
    colour: Colour = "accent"
    shown: str = ""
    """The value as it is written beside the name."""


class Mark(NamedTuple):
    """A straight line through the whole chart at one value, such as the floor."""

    value: float
    meaning: str
    colour: Colour = "muted"
    dashed: bool = False


class Line(NamedTuple):
    """Its points from left to right, each with an interval."""

    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]
    colour: Colour


class Dot(NamedTuple):
    x: float
    y: float
    colour: Colour


class Axis(NamedTuple):
    low: float
    high: float
    title: str = ""
    percent: bool = False

    @property
    def ticks(self) -> list[float]:
        return [tick for tick in _round_span(self.low, self.high) if self.low <= tick <= self.high]

    def place(self, value: float, most: float = 1) -> float:
        """In percent of the axis, from its start to at `most` so many times its length."""
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(100 * min(max(share, 0), most), 2)

    def label(self, tick: float) -> str:
        """Short, so that six fit on a phone."""
        if self.percent:
            return f"{tick:.0%}"
        size, suffix = next((unit for unit in _SUFFIXES if abs(tick) >= unit[0]), (1, ""))
        return f"{tick / size:g}{suffix}"


def forest(
    estimates: Sequence[Estimate],
    marks: Sequence[Mark],
    symbols: Sequence[Symbol] = (),
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> Markup:
    """A row for every estimate, with a key. An arrow shows what runs past the axis or `bounds`."""
    low, high = _extent(estimates, marks)
    ticks = _round_span(max(low, bounds[0]), min(high, bounds[1]))
    axis = Axis(ticks[0], ticks[-1])
    uprights = [
        Symbol("upright-dashed" if mark.dashed else "upright", mark.colour, mark.meaning)
        for mark in marks
    ]
    chart = _render("forest.html", estimates=estimates, marks=marks, axis=axis, ticks=ticks)
    return chart + _render("key.html", symbols=[*symbols, *uprights])


def line_chart(
    lines: Sequence[Line],
    x: Axis,
    y: Axis,
    symbols: Sequence[Symbol],
    marks: Sequence[Mark] = (),
    dots: Sequence[Dot] = (),
) -> Markup:
    """Lines with their intervals shaded, and a key. `marks` are levels of `y`."""

    def points(across: Sequence[float], up: Sequence[float]) -> str:
        """A line that is too high leaves the chart: along its edge it would look level."""
        pairs = zip(across, up, strict=True)
        return " ".join(f"{x.place(a):g},{100 - y.place(b, most=10):g}" for a, b in pairs)

    levels = [Symbol("dashed" if m.dashed else "line", m.colour, m.meaning) for m in marks]
    chart = _render("lines.html", lines=lines, x=x, y=y, marks=marks, dots=dots, points=points)
    return chart + _render("key.html", symbols=[*symbols, *levels])


def _render(template: str, **context: object) -> Markup:
    from monitor.export.rendering.html import render  # slow to import, and only pages have charts

    return Markup(render(template, **context))


def _extent(estimates: Sequence[Estimate], marks: Sequence[Mark]) -> tuple[float, float]:
    """Holds every mark and value. A wide interval may stretch it by its own length each way."""
    values = [mark.value for mark in marks]
    values += [estimate.value for estimate in estimates if estimate.value is not None]
    low, high = min(values, default=0), max(values, default=0)
    reach = high - low or 1
    limits = [limit for estimate in estimates for limit in estimate.limits or ()]
    return max(min([low, *limits]), low - reach), min(max([high, *limits]), high + reach)


def _round_span(low: float, high: float) -> list[float]:
    """Round numbers that span the range in at most six steps."""
    span = high - low or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= span / 5)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [float(f"{n * step:.15g}") for n in range(first, last + 1)]
