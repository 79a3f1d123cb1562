"""Gauges in Prometheus's text format, put together as Arrow arrays.

prometheus-client formats one sample at a time, which at 100,000 series takes longer than the
evaluation, and holds the interpreter meanwhile.
"""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.stats.arrays import Floats

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def written(names: Sequence[str], series: Iterable[Sequence[str]]) -> pa.StringArray:
    """The labels of each series, as they stand after its model's."""
    return pa.array([_labels(names, values) for values in series], type=pa.string())


def _labels(names: Iterable[str], values: Iterable[str]) -> str:
    return "".join(map(_pair, names, values)) + "} "


def _pair(name: str, value: str) -> str:
    return f',{name}="{value.translate(_ESCAPES)}"'


@dataclass
class _Family:
    description: str
    models: list[str] = field(default_factory=list)
    labels: list[pa.StringArray] = field(default_factory=list)
    values: list[Floats] = field(default_factory=list)


class Gauges:
    """A value that is not a finite number is left out."""

    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}
        self._singles: dict[str, list[str]] = {}

    def add(
        self,
        name: str,
        description: str,
        model: str,
        labels: pa.StringArray,
        values: Floats,
    ) -> None:
        """`labels` come from `written`."""
        family = self._families.get(name) or self._families.setdefault(name, _Family(description))
        family.models.append(model)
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
            lines.append(f"{_start(name, model)}{_labels(labels, labels.values())}{value:.15g}\n")

    def render(self) -> bytes:
        text = io.BytesIO()  # so that the parts and the whole are never held together
        for name, family in self._families.items():
            text.writelines(_text(name, family))
        for lines in self._singles.values():
            text.write("".join(lines).encode())
        return text.getvalue()


def _header(name: str, description: str) -> str:
    return f"# HELP fairmon_{name} {description}\n# TYPE fairmon_{name} gauge\n"


def _start(name: str, model: str) -> str:
    return f"fairmon_{name}{{{_pair('model', model)[1:]}"


def _text(name: str, family: _Family) -> list[bytes | pa.Buffer]:
    values = np.concatenate([np.asarray(part, float) for part in family.values])
    defined = np.flatnonzero(np.isfinite(values))
    if not len(defined):
        return []
    starts = pa.array([_start(name, model) for model in family.models])
    owners = np.repeat(np.arange(len(starts)), [len(part) for part in family.values])
    labels = pa.concat_arrays(family.labels)
    if len(defined) < len(values):
        owners, labels, values = owners[defined], labels.take(defined), values[defined]
    numbers = pa.array(values).cast(pa.string())
    lines = pc.binary_join_element_wise(starts.take(owners), labels, numbers, "\n", "")
    header = _header(name, family.description)
    return [header.encode(), lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]]
