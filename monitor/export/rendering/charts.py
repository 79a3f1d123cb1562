"""Charts as inline SVG, in one style."""

import io
import re
import threading
import warnings
from collections.abc import Iterable

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from monitor.stats.arrays import Floats

INK, MUTED, ACCENT, BAND, GOOD, WARN, BAD = (
    "#1c2430", "#5d6878", "#1f5fa8", "#cfe0f3", "#1a7044", "#b7791f", "#b3261e",
)  # fmt: skip

_EDGE, _GRID = "#c4cbd6", "#edf0f4"
_VARIABLES = {
    INK: "ink", MUTED: "muted", ACCENT: "accent", BAND: "band", GOOD: "good", WARN: "warn",
    BAD: "bad", _EDGE: "rule", _GRID: "wash",
}  # fmt: skip
"""The page's names for these colours, which change in the dark."""
_COLOUR = re.compile(f"({'|'.join(_VARIABLES)})")
_STYLE_ATTRIBUTE = re.compile(r'<[^<>]* style="[^"]*"')

_STYLE = {
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "svg.fonttype": "none",
    "svg.hashsalt": "fairmon",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": _EDGE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_drawing = threading.Lock()  # matplotlib's font cache is not thread-safe


def figure(width: float, height: float) -> tuple[Figure, Axes]:
    """Sizes are in inches. The page scales the result to fit: at 4.6 a phone can read it."""
    matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type, unused-ignore]
    canvas = Figure(figsize=(width, height), layout="constrained")
    return canvas, canvas.add_subplot()


def svg(canvas: Figure) -> Markup:
    output = io.StringIO()
    with _drawing, warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas.savefig(output, format="svg", metadata=_NO_METADATA)
    document = output.getvalue()
    drawing = document[document.index("<svg") :]
    return Markup(_STYLE_ATTRIBUTE.sub(lambda tag: _COLOUR.sub(_as_variable, tag[0]), drawing))


def _as_variable(colour: re.Match[str]) -> str:
    return f"var(--{_VARIABLES[colour[0]]}, {colour[0]})"


def band_chart(
    times: ArrayLike,
    values: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    floor: float,
    alerts: Iterable[tuple[float, float | None]],
) -> Markup:
    """DI in its shaded band over epoch times, with alerts marked. NaN leaves a gap."""
    canvas, axes = figure(5.6, 2)
    dates = _dates(times)
    line, low, high = (np.asarray(series, float) for series in (values, lower, upper))
    bottom, top = _limits(line, low, high, floor)
    axes.fill_between(
        dates, np.clip(low, bottom, top), np.clip(high, bottom, top), color=BAND, lw=0
    )
    axes.plot(dates, line, color=ACCENT, lw=1.3, marker="o", markersize=3, markevery=[-1])
    axes.axhline(floor, color=WARN, lw=1, linestyle="--")
    for start, end in alerts:
        since, until = np.clip(_dates([start, end or np.max(times)]), dates[0], dates[-1])
        axes.axvspan(since, until, facecolor=BAD, edgecolor=BAD, alpha=0.18, lw=1.5)
    locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.set(ylim=(bottom, top), ylabel="DI")
    axes.margins(x=0.01)
    return svg(canvas)


def _dates(times: ArrayLike) -> NDArray[np.datetime64]:
    return np.asarray(times).astype(np.int64).astype("datetime64[s]")


def _limits(line: Floats, low: Floats, high: Floats, floor: float) -> tuple[float, float]:
    """All of the line and the band's usual extent: where data is thin, a band is vast."""
    shown = [*line[np.isfinite(line)], floor]
    shown += [np.median(edge[np.isfinite(edge)]) for edge in (low, high) if np.isfinite(edge).any()]
    bottom, top = min(shown), max(shown)
    margin = 0.15 * (top - bottom) or 0.1
    return bottom - margin, top + margin
