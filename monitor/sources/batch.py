"""What every source yields."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.joins import Kind
from monitor.sources.cells import concatenate_columns
from monitor.stats.arrays import Floats


class Halves(NamedTuple):
    key: pa.Array
    """The same text in both halves of a record."""
    is_response: NDArray[np.bool_]


class EarlierQuery(NamedTuple):
    table: str
    first: float
    last: float


@dataclass(frozen=True)
class Batch:
    """Records as columns, under the field names that the settings use."""

    size: int
    columns: Mapping[str, pa.Array]
    """Each `size` long, of any scalar type, dictionary-encoded or not. An absent one is null."""
    unreadable: Mapping[int, str] = field(default_factory=dict)
    """The reason, by row, for each record that could not be decoded. Its cells are null."""
    arrived: Floats | None = None
    """When each record reached the source, in epoch seconds. Files have no such time."""
    origin: NDArray[np.intp] | None = None
    """The message that each row came from, where a message is not always one row."""
    rescan: Callable[[str], Iterable[pa.Array]] | None = None
    """Yields one column of the whole input again, to settle what this part leaves ambiguous."""
    kind: Kind = Kind.DECISIONS
    """What the records are."""
    halves: Halves | None = None
    """It is given if each row is half of a record: a request, or its response."""
    topic: str | None = None
    """A joined record from a topic is only for the models that list that topic."""
    table: str | None = None
    """Names the partition or query that is being read whole, and may have been read before."""
    former_tables: tuple[str, ...] = ()
    """Other names under which some of its rows have been loaded."""
    other_queries: tuple[EarlierQuery, ...] = ()
    """Those that are worded like its own, and may or may not have read the same records."""


def concatenate(parts: Sequence[Batch]) -> Batch:
    """One decoder's batches as one. Their `origin`s must count from the same first message."""
    first = parts[0]
    if len(parts) == 1:
        return first
    *starts, size = accumulate((part.size for part in parts), initial=0)
    halves = None
    sides = [part.halves for part in parts if part.halves]
    if sides:
        keys, responses = zip(*sides, strict=True)
        halves = Halves(pa.concat_arrays(keys), np.concatenate(responses))
    return Batch(
        size,
        {
            name: concatenate_columns([part.columns[name] for part in parts])
            for name in first.columns
        },
        {
            start + row: reason
            for start, part in zip(starts, parts, strict=True)
            for row, reason in part.unreadable.items()
        },
        arrived=_stacked([part.arrived for part in parts]),
        origin=_stacked([part.origin for part in parts]),
        halves=halves,
    )


def _stacked(arrays: list[Any]) -> NDArray[Any] | None:
    return None if arrays[0] is None else np.concatenate(arrays)
