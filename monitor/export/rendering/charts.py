"""Charts as inline SVG, in one style."""

import io
import re
import threading
import warnings

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
