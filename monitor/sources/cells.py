"""Python values, picked out of records by field name, as columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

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
