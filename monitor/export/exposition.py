"""Gauges in Prometheus's text format, put together as Arrow arrays.

prometheus-client formats one sample at a time, which at 100,000 series takes longer than the
evaluation, and holds the interpreter meanwhile.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.stats.arrays import Floats

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def written(names: Sequence[str], series: Iterable[Sequence[str]]) -> pa.StringArray:
    """The labels of each series, as they stand after its model's."""
    return pa.array(
        ["".join(map(_pair, names, values)) + "} " for values in series], type=pa.string()
    )


def _pair(name: str, value: str) -> str:
    return f',{name}="{value.translate(_ESCAPES)}"'


@dataclass
class _Family:
    description: str
    models: list[str] = field(default_factory=list)
    labels: list[pa.StringArray] = field(default_factory=list)
    values: list[Floats | Sequence[float | None]] = field(default_factory=list)


class Gauges:
    """A value that is not a finite number is left out."""

    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}

    def add(
        self,
        name: str,
        description: str,
        model: str,
        labels: pa.StringArray,
        values: Floats | Sequence[float | None],
    ) -> None:
        """`labels` come from `written`."""
        family = self._families.get(name) or self._families.setdefault(name, _Family(description))
        family.models.append(model)
        family.labels.append(labels)
        family.values.append(values)

    def render(self) -> bytes:
        families = self._families.items()
        return b"".join(part for name, own in families for part in _text(f"fairmon_{name}", own))


def _text(name: str, family: _Family) -> list[bytes | pa.Buffer]:
    values = np.concatenate([np.asarray(own, float) for own in family.values])
    if not len(defined := np.flatnonzero(np.isfinite(values))):
        return []
    starts = pa.array([f"{name}{{{_pair('model', model)[1:]}" for model in family.models])
    owners = np.repeat(np.arange(len(starts)), [len(own) for own in family.values])
    labels = pa.concat_arrays(family.labels)
    if len(defined) < len(values):
        owners, labels, values = owners[defined], labels.take(defined), values[defined]
    numbers = pa.array(values).cast(pa.string())
    lines = pc.binary_join_element_wise(starts.take(owners), labels, numbers, "\n", "")
    header = f"# HELP {name} {family.description}\n# TYPE {name} gauge\n"
    return [header.encode(), lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]]
