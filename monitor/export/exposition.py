"""Gauges in Prometheus's text format, put together as Arrow arrays.

prometheus-client formats one sample at a time, which at 100,000 series takes longer than the
evaluation, and holds the interpreter meanwhile.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.stats.arrays import Floats

Text = bytes | memoryview
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def written(model: str, names: Sequence[str], series: Iterable[Sequence[str]]) -> pa.StringArray:
    """The labels of each series, as they stand after its metric's name."""
    return pa.array([_labels(model, names, values) for values in series], type=pa.string())


def _labels(model: str, names: Iterable[str], values: Iterable[str]) -> str:
    return f"{{{_pair('model', model)[1:]}{''.join(map(_pair, names, values))}}} "


def _pair(name: str, value: str) -> str:
    return f',{name}="{value.translate(_ESCAPES)}"'


@dataclass
class _Family:
    description: str
    labels: list[pa.StringArray] = field(default_factory=list)
    values: list[Floats] = field(default_factory=list)


class Gauges:
    """A value that is not a finite number is left out."""

    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}
        self._singles: dict[str, list[str]] = {}

    def add(self, name: str, description: str, labels: pa.StringArray, values: Floats) -> None:
        """`labels` come from `written`."""
        family = self._families.get(name) or self._families.setdefault(name, _Family(description))
        family.labels.append(labels)
        family.values.append(values)

    def add_one(
        self,
        name: str,
        description: str,
        model: str,
        labels: Mapping[str, str],
        value: float | None,
    ) -> None:
        """For a metric with a few series a model, which is not worth an array."""
        if value is not None and math.isfinite(value):
            lines = self._singles.setdefault(name, [_header(name, description)])
            lines.append(f"\nfairmon_{name}{_labels(model, labels, labels.values())}{value:.15g}")

    def render(self) -> list[Text]:
        """In parts, since a copy of them all would take as long as writing them."""
        parts = [part for name, family in self._families.items() for part in _text(name, family)]
        singles = "".join("".join(lines) + "\n" for lines in self._singles.values())
        return [*parts, singles.encode()]


def _header(name: str, description: str) -> str:
    return f"# HELP fairmon_{name} {description}\n# TYPE fairmon_{name} gauge"


def _text(name: str, family: _Family) -> list[Text]:
    values = np.concatenate(family.values, axis=None)
    lines = lines_of(name, pa.concat_arrays(family.labels), values)
    return [_header(name, family.description).encode(), lines, b"\n"] if lines else []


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
