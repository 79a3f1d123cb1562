"""What every source yields: records, picked by field name, as a batch of columns."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.records import Kind
from monitor.stats.arrays import Floats

MAX_RECORD_BYTES = 4 << 20

Record = dict[str, Any]
"""One decision, or half of one, by the names of its fields."""

Headers = Sequence[tuple[str, bytes | None]] | None
"""One message's headers, as both Kafka clients give them."""
AllHeaders = Sequence[Headers] | None
"""Those of each message, if its decoder needs them."""

Cells = dict[str, list[Any]]
"""By field, its value in each record."""

BITS = {b"\0": b"0", b"\1": b"1"}
"""MySQL's BIT(1) comes as one byte."""
_NUMBERS = list[int | float | None]
# Arrow would cut 1.5 to 1 and read true as 1.0, so msgspec vouches for the values first.
_TYPED: dict[type, list[tuple[Any, pa.DataType]]] = {
    bool: [(list[bool | None], pa.bool_())],
    int: [(list[int | None], pa.int64()), (_NUMBERS, pa.float64())],
    float: [(_NUMBERS, pa.float64())],
}


class UnreadableError(Exception):
    """A message cannot be read. The argument is the reason under which it is rejected."""


def read_each(
    read: Callable[[Any], Any], messages: Iterable[Any], blank: Any = None
) -> tuple[list[Any], dict[int, str]]:
    """What `read` makes of each message, or `blank` and the reason where it cannot."""
    records: list[Any] = []
    unreadable = {}
    for message in messages:
        try:
            records.append(read(message))
        except Exception as error:  # parsers of binary formats raise all kinds on bad bytes
            reason = str(error) if isinstance(error, UnreadableError) else "malformed"
            unreadable[len(records)] = reason
            records.append(blank)
    return records, unreadable


def pick(fields: Iterable[str], values_of: Callable[[str], list[Any]]) -> Cells:
    """Each field's values. `values_of` gives those of one top-level key, for all records.

    `a.b` is the key of that name or, failing that, `b` inside `a`.
    """
    cells = {}
    for field in fields:
        values = values_of(field)
        if "." in field:
            head, *path = field.split(".")
            nested = follow(values_of(head), path)
            if values.count(None) == len(values):
                values = nested
            else:
                values = [b if a is None else a for a, b in zip(values, nested, strict=True)]
        cells[field] = values
    return cells


def pick_keys(records: Sequence[Mapping[str, Any]], fields: Iterable[str]) -> Cells:
    return pick(fields, lambda key: [record.get(key) for record in records])


def follow(values: list[Any], path: Iterable[str]) -> list[Any]:
    """What each value holds at a path of keys and list positions, or None."""
    for step in path:
        if step.isdecimal():
            values = [child(value, step) for value in values]
        else:
            slot = slot_of(step)
            values = [v.get(step) if type(v) is dict else getattr(v, slot, None) for v in values]
    return values


def slot_of(key: str) -> str:
    """The attribute under which a struct keeps a key."""
    return "key_" + key.encode(errors="replace").hex()


def scatter(parts: Sequence[tuple[list[int], Cells]], fields: Iterable[str], size: int) -> Cells:
    """Puts each part's cells at its rows, which are in order. Other rows are None."""
    if parts and len(parts[0][0]) == size:
        return parts[0][1]
    merged: Cells = {field: [None] * size for field in fields}
    for rows, cells in parts:
        for field, column in merged.items():
            for row, value in zip(rows, cells[field], strict=True):
                column[row] = value
    return merged


def as_written(values: list[Any]) -> list[Any]:
    """Reads each number that fits 32 bits as the shortest decimal that gives those bits.

    Widened directly, a 32-bit 0.7 is 0.699999988, and falls under a threshold of 0.7.
    """
    values = list(map(unwrapped, values))
    narrow = pa.array([v if type(v) is float else None for v in values], pa.float32())
    shortest = narrow.cast(pa.string()).cast(pa.float64()).to_pylist()
    forms = zip(values, narrow.to_pylist(), shortest, strict=True)
    return [short if value == narrowed else value for value, narrowed, short in forms]


def to_columns(cells: Cells) -> dict[str, pa.Array]:
    return {field: to_column(values) for field, values in cells.items()}


def to_column(values: list[Any]) -> pa.Array:
    """Values of one type keep it, and mixed ones become text, which counting reads alike."""
    if values and values[0] is None and values.count(None) == len(values):
        return pa.nulls(len(values), pa.string())
    kind = next((type(value) for value in values if value is not None), str)
    if kind is list:
        return to_column(list(map(unwrapped, values)))
    if kind is str:
        with suppress(TypeError, ValueError, OverflowError):
            return pa.array(values, pa.string())
    for python_type, arrow_type in _TYPED.get(kind, ()):
        with suppress(TypeError, ValueError, OverflowError):
            msgspec.convert(values, python_type)
            return pa.array(values, arrow_type)
    return pa.array(list(map(_text, values)), pa.string())


def concatenate_columns(columns: Sequence[pa.Array]) -> pa.Array:
    """The column that `to_column` would make of all their values together."""
    if all(column.type == columns[0].type for column in columns):
        return pa.concat_arrays(columns)
    return to_column([value for column in columns for value in column.to_pylist()])


def child(value: Any, step: str) -> Any:
    """What a dict holds under a key, or a list at a position, or None."""
    if type(value) is dict:
        return value.get(step)
    is_in_list = type(value) is list and step.isdecimal() and int(step) < len(value)
    return value[int(step)] if is_in_list else None


def unwrapped(value: Any) -> Any:
    """Model servers wrap a prediction in a list of one. A longer list is no single value."""
    while type(value) is list:
        value = value[0] if len(value) == 1 else None
    return value


def _text(value: Any) -> bytes | None:
    value = unwrapped(value)
    if value is None or isinstance(value, dict):
        return None
    if isinstance(value, bytes) and value in BITS:
        return BITS[value]
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            value = value.hex()
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text.encode(errors="backslashreplace")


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
    unreadable: Mapping[int, str] = dataclasses.field(default_factory=dict)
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
