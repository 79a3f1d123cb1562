"""The charts of reports and pages: lines in bands, and intervals in rows.

Lines stretch with the page, and text, which is placed in percent, keeps its size.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.stats.arrays import Bools, Floats

Colour = Literal["ink", "muted", "accent", "good", "warn", "bad"]
"""The stylesheet's names, whose colours change in the dark."""
_SUFFIXES = (1e9, "bn"), (1e6, "m"), (1e3, "k")
_TIME_STEPS = [
    *(MINUTE * minutes for minutes in (1, 2, 5, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY * days for days in (1, 2, 4)),
    *(WEEK * weeks for weeks in (1, 2, 4)),
]
_MOST_TICKS = 5


class Symbol(NamedTuple):
    """One entry of a chart's key."""

    shape: Literal["line", "dashed", "shade", "dot", "upright", "upright-dashed", ""]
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
    """Its points from left to right, perhaps in a band. NaN or None leaves a gap."""

    x: ArrayLike
    y: ArrayLike
    low: ArrayLike = np.nan
    high: ArrayLike = np.nan
    colour: Colour = "accent"


class Shade(NamedTuple):
    """A stretch of the horizontal axis. It reaches to the edge if it has no end."""

    start: float
    end: float | None
    colour: Colour = "bad"


class Axis(NamedTuple):
    low: float
    high: float
    title: str = ""
    unit: Literal["number", "percent", "time"] = "number"

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values with their labels, which are short enough for a phone."""
        if self.unit == "time":
            return _time_ticks(self.low, self.high)
        ticks = [tick for tick in _round_span(self.low, self.high) if self.low <= tick <= self.high]
        return [(tick, f"{tick:.0%}" if self.unit == "percent" else _short(tick)) for tick in ticks]

    def place(self, values: ArrayLike, most: float = 1) -> Floats:
        """In percent of the axis, from its start to at `most` so many times its length."""
        shares = (np.asarray(values, float) - self.low) / (self.high - self.low or 1)
        placed: Floats = np.round(100 * np.clip(shares, 0, most), 1)
        return placed


def key(symbols: Iterable[Symbol]) -> Markup:
    entry = Markup('<span><i class="{}" style="color: var(--{})"></i>{}</span>')
    entries = Markup(" ").join(entry.format(*symbol) for symbol in symbols if symbol.meaning)
    return Markup('<div class="key">{}</div>').format(entries)


def forest(
    estimates: Sequence[Estimate],
    marks: Sequence[Mark],
    symbols: Sequence[Symbol] = (),
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> Markup:
    """A row for every estimate, with a key. An arrow shows what runs past the axis or `bounds`."""
    from monitor.export.html import render  # slow to import, and JSON has no charts

    values = [mark.value for mark in marks]
    values += [estimate.value for estimate in estimates if estimate.value is not None]
    limits = [limit for estimate in estimates for limit in estimate.limits or ()]
    # A wide interval may stretch the axis by its own length each way.
    reach = max(values) - min(values) or 1
    low = max(min(values + limits), min(values) - reach, bounds[0])
    ticks = _round_span(low, min(max(values + limits), max(values) + reach, bounds[1]))
    chart = render("forest.html", estimates=estimates, marks=marks, axis=Axis(ticks[0], ticks[-1]))
    uprights = [
        Symbol("upright-dashed" if m.dashed else "upright", m.colour, m.meaning) for m in marks
    ]
    return chart + key([*symbols, *uprights])


def plot(
    lines: Sequence[Line],
    x: Axis,
    y: Axis,
    floor: float | None = None,
    shades: Iterable[Shade] = (),
    marks: Iterable[Mark] = (),
    dots: Iterable[tuple[float, float, Colour]] = (),
) -> Markup:
    """`marks` are labelled upright lines. A line that is too high leaves the chart."""
    parts = [_level(100 - y.place(tick), "rule", label) for tick, label in y.ticks]
    parts += [
        f'<text x="{x.place(tick)}%" y="100%" dy="18" text-anchor="middle">{label}</text>'
        for tick, label in x.ticks
    ]
    curves = "".join(_band(line, x, y) for line in lines if np.ndim(line.low) or np.ndim(line.high))
    for line in reversed(lines):
        across, down = x.place(line.x), 100 - y.place(line.y, most=10)
        # A step of no length shows a lone point as a dot.
        path = "".join(_path(across[run], down[run]) + "h0" for run in _runs(np.isfinite(down)))
        curves += f'<path class="value" style="stroke: var(--{line.colour})" d="{path}"/>'
    parts.append(f'<svg viewBox="0 0 100 100" preserveAspectRatio="none">{curves}</svg>')
    for start, end, colour in shades:
        if start <= x.high and (end or x.high) >= x.low:
            left, right = x.place([start, end or x.high]).tolist()
            size = f'x="{min(left, 99.2)}%" width="{max(right - left, 0.8):.1f}%"'  # always seen
            parts.append(
                f'<rect class="shade" style="fill: var(--{colour})" {size} height="100%"/>'
            )
    for mark in marks:
        at = x.place(mark.value)
        side = 'dx="-4" text-anchor="end"' if at > 50 else 'dx="4"'
        parts.append(f'<line class="mark" x1="{at}%" x2="{at}%" y2="100%"/>')
        parts.append(f'<text x="{at}%" y="10" {side}>{escape(mark.meaning)}</text>')
    parts += [] if floor is None else [_level(100 - y.place(floor), "floor", "")]
    parts += [
        f'<circle cx="{x.place(at)}%" cy="{100 - y.place(up):.1f}%" r="3" fill="var(--{colour})"/>'
        for at, up, colour in dots
    ]
    values = np.asarray(lines[0].y, float)
    values = values[np.isfinite(values)]
    told = (
        f"From {values[0]:.3g} to {values[-1]:.3g}, lowest {values.min():.3g}"
        if len(values)
        else ""
    )
    above, below = (f"<small>{escape(axis.title)}</small>" * bool(axis.title) for axis in (y, x))
    drawing = f'<svg role="img" aria-label="{told}">{"".join(parts)}</svg>'
    return Markup(f'<div class="plot">{above}{drawing}{below}</div>')


def _band(line: Line, x: Axis, y: Axis) -> str:
    """Where it has one edge only, it reaches to the chart's other side."""
    across, low, high = np.broadcast_arrays(x.place(line.x), y.place(line.low), y.place(line.high))
    bottom, top = 100 - np.nan_to_num(low, nan=0), 100 - np.nan_to_num(high, nan=100)
    outline = "".join(
        _path(np.r_[across[run], across[run][::-1]], np.r_[top[run], bottom[run][::-1]]) + "z"
        for run in _runs(np.isfinite(low) | np.isfinite(high))
    )
    return f'<path class="band" style="fill: var(--{line.colour})" d="{outline}"/>'


def _level(down: Floats, kind: str, label: str) -> str:
    line = f'<line class="{kind}" x2="100%" y1="{down:.1f}%" y2="{down:.1f}%"/>'
    text = f'<text x="-7" y="{down:.1f}%" dy="4" text-anchor="end">{label}</text>'
    return line + text if label else line


def _path(x: Floats, y: Floats) -> str:
    return "M" + " ".join(map("{:.1f},{:.1f}".format, x.tolist(), y.tolist()))


def _runs(defined: Bools) -> list[slice]:
    edges = np.flatnonzero(np.diff(np.r_[False, defined, False]))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]


def _short(tick: float) -> str:
    size, suffix = next((unit for unit in _SUFFIXES if abs(tick) >= unit[0]), (1, ""))
    return f"{tick / size:g}{suffix}"


def _round_span(low: float, high: float) -> list[float]:
    """Round numbers that span the range in at most six steps."""
    span = high - low or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= span / 5)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [float(f"{n * step:.15g}") for n in range(first, last + 1)]


def _time_ticks(first: float, last: float) -> list[tuple[float, str]]:
    """They keep clear of the chart's right edge."""
    length = last - first
    step = next((step for step in _TIME_STEPS if length / step <= _MOST_TICKS), None)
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
