"""Gauges in Prometheus's text format, put together as Arrow arrays.

prometheus-client formats one sample at a time, which at 100,000 series takes longer than the
evaluation, and holds the interpreter meanwhile.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.stats.arrays import Floats

Text = bytes | memoryview
_LONG = 100_000
"""Copying fewer bytes is quicker than sending them as a part of their own."""
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def labels_of(model: str, /, **others: str) -> str:
    """As they stand between a metric's name and its value."""
    return _labels(model, tuple(others), tuple(others.values()))


def written(
    model: str, names: tuple[str, ...], series: Iterable[tuple[str, ...]]
) -> pa.StringArray:
    """The labels of each series, for `lines_of`."""
    return pa.array([_labels(model, names, values) for values in series], pa.string())


def _labels(model: str, names: tuple[str, ...], values: tuple[str, ...]) -> str:
    return f"{{{_pairs(('model',), (model,))[1:]}{_pairs(names, values)}}} "


@lru_cache(maxsize=16_384)
def _pairs(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    """Most are the same for many metrics and models."""
    escaped = (value.translate(_ESCAPES) for value in values)
    return "".join(map(',{}="{}"'.format, names, escaped))


class Gauges:
    """Gathers each metric's lines under its header. What is not a finite number is left out."""

    def __init__(self) -> None:
        self._families: dict[str, list[Text]] = {}

    def add(self, name: str, description: str, labels: str, value: float | None) -> None:
        """For a metric with a few series a model, which is not worth an array."""
        if value is not None and math.isfinite(value):
            self.add_lines(name, description, line_of(name, labels, value))

    def add_lines(self, name: str, description: str, lines: Text) -> None:
        if lines and name in self._families:
            self._families[name].append(lines)
        elif lines:
            header = f"# HELP fairmon_{name} {description}\n# TYPE fairmon_{name} gauge"
            self._families[name] = [header.encode(), lines]

    def render(self) -> list[Text]:
        """In parts, since a copy of them all would take as long as writing them."""
        parts: list[Text] = []
        for family in self._families.values():
            is_long = len(family[-1]) > _LONG
            parts += [*family, b"\n"] if is_long else [b"".join([*family, b"\n"])]
        return parts


def line_of(name: str, labels: str, value: float) -> bytes:
    """It begins with its line break."""
    return f"\nfairmon_{name}{labels}{value:.15g}".encode()


def lines_of(
    name: str, labels: pa.StringArray, values: Floats, times: pa.Array | None = None
) -> Text:
    """Each begins with its line break."""
    numbers = pa.array(values, mask=~np.isfinite(values))
    if numbers.null_count == len(values):
        return b""
    stamps = () if times is None else (" ", times.cast(pa.string()))
    parts = f"\nfairmon_{name}", labels, numbers.cast(pa.string()), *stamps
    lines = pc.binary_join_element_wise(*parts, "")
    _, ends, text = lines.buffers()
    return memoryview(text)[: np.frombuffer(ends, np.int32)[len(lines)]]
