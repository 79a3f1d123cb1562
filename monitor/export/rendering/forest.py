"""Charts in plain HTML, whose text wraps and keeps its size: intervals in rows, and keys."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from markupsafe import Markup

from monitor.export.rendering.html import render

Colour = Literal["ink", "muted", "accent", "band", "good", "warn", "bad"]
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
    """An upright line through every row, such as the floor."""

    value: float
    meaning: str
    colour: Colour = "muted"
    dashed: bool = False


def key(symbols: Sequence[Symbol]) -> Markup:
    """To be added to a chart: `svg(canvas) + key(...)`."""
    return Markup(render("key.html", symbols=symbols))


def forest(
    estimates: Sequence[Estimate],
    marks: Sequence[Mark],
    symbols: Sequence[Symbol] = (),
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> Markup:
    """A row for every estimate, with a key. An arrow shows what runs past the axis or `bounds`."""
    low, high = _extent(estimates, marks)
    ticks = _ticks(max(low, bounds[0]), min(high, bounds[1]))

    def place(value: float) -> float:
        """In percent of the axis."""
        return round(100 * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1), 2)

    uprights = [
        Symbol("upright-dashed" if mark.dashed else "upright", mark.colour, mark.meaning)
        for mark in marks
    ]
    chart = render(
        "forest.html", estimates=estimates, marks=marks, ticks=ticks, place=place, label=_label
    )
    return Markup(chart) + key([*symbols, *uprights])


def _extent(estimates: Sequence[Estimate], marks: Sequence[Mark]) -> tuple[float, float]:
    """Holds every mark and value. A wide interval may stretch it by its own length each way."""
    values = [mark.value for mark in marks]
    values += [estimate.value for estimate in estimates if estimate.value is not None]
    low, high = min(values, default=0), max(values, default=0)
    reach = high - low or 1
    limits = [limit for estimate in estimates for limit in estimate.limits or ()]
    return max(min([low, *limits]), low - reach), min(max([high, *limits]), high + reach)


def _label(tick: float) -> str:
    """Short, so that six fit on a phone."""
    size, suffix = next((unit for unit in _SUFFIXES if abs(tick) >= unit[0]), (1, ""))
    return f"{tick / size:g}{suffix}"


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that span the range in at most six steps."""
    span = high - low or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= span / 5)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [float(f"{n * step:.15g}") for n in range(first, last + 1)]
