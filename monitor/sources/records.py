"""Turns records, as JSON or as Python objects, into a batch of columns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa

from monitor.sources.batch import Batch

MAX_RECORD_BYTES = 4 << 20

Headers = Sequence[tuple[str, bytes | None]] | None
"""One message's headers, as both Kafka clients give them."""

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class JsonDecoder:
    """Decodes one message at a time, so that a bad one harms no other."""

    needs_headers = False

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = sorted(fields)
        keys = sorted({key for field in self._fields for key in (field, field.split(".")[0])})
        self._slots = {key: f"slot{index}" for index, key in enumerate(keys)}
        # A struct skips the unused keys without building them, but takes only plain names.
        self._plain = all(key.isprintable() and not {'"', "\\"} & set(key) for key in keys)
        record = msgspec.defstruct(
            "Record",
            [(slot, Any, None) for slot in self._slots.values()],
            rename={slot: key for key, slot in self._slots.items()} if self._plain else None,
            gc=False,
        )
        self._decode = msgspec.json.Decoder(record if self._plain else dict).decode
        self._blank = record() if self._plain else {}

    def decode(self, values: Sequence[Any], headers: Sequence[Headers] | None = None) -> Batch:
        """`values` are bytes, or None for a tombstone."""
        decode = self._decode
        records: list[Any] = []
        unreadable: dict[int, str] = {}
        for message in values:
            try:
                if len(message) <= MAX_RECORD_BYTES:
                    records.append(decode(message))
                    continue
                reason = "too_large"
            except RecursionError:
                reason = "too_deep"
            except (ValueError, TypeError, msgspec.DecodeError):
                reason = "malformed" if message else "empty"
            unreadable[len(records)] = reason
            records.append(self._blank)
        if not self._plain:
            return from_mappings(records, self._fields, unreadable)

        def values_of(key: str) -> list[Any]:
            return list(map(attrgetter(self._slots[key]), records))

        return Batch(len(records), _columns(self._fields, values_of), unreadable)


def from_mappings(
    records: Sequence[Mapping[str, Any]], fields: Collection[str], unreadable: Mapping[int, str]
) -> Batch:
    columns = _columns(fields, lambda key: [record.get(key) for record in records])
    return Batch(len(records), columns, unreadable)


def _columns(fields: Iterable[str], values_of: Callable[[str], list[Any]]) -> dict[str, pa.Array]:
    columns = {}
    for field in fields:
        values = values_of(field)
        if "." in field:
            head, *path = field.split(".")
            nested = values_of(head)
            for step in path:
                nested = _step_into(nested, step)
            values = [a if a is not None else b for a, b in zip(values, nested, strict=True)]
        columns[field] = to_column(values)
    return columns


def _step_into(values: list[Any], step: str) -> list[Any]:
    if not step.isdecimal():
        return [value.get(step) if type(value) is dict else None for value in values]
    index = int(step)
    return [
        value[index] if type(value) is list and index < len(value) else in_object
        for value in values
        for in_object in [value.get(step) if type(value) is dict else None]
    ]


def to_column(values: list[Any]) -> pa.Array:
    """Values of one type keep it, and mixed ones become text, which counting reads alike."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values), pa.string())
    arrow_type = _ARROW_TYPES.get(float if kinds == {int, float} else min(kinds, key=str))
    if arrow_type is not None and (len(kinds) == 1 or kinds == {int, float}):
        try:
            return pa.array(values, arrow_type)
        except (OverflowError, pa.ArrowInvalid):
            pass  # a whole number beyond 64 bits
    return pa.array([v if type(v) is str else _text(v) for v in values], pa.string())


def _text(value: Any) -> str | None:
    if type(value) is list and len(value) == 1:
        value = value[0]  # model servers wrap a prediction in a list
    if value is None or isinstance(value, list | dict):
        return None
    if isinstance(value, bytes):
        return value.hex()
    return str(value).lower() if isinstance(value, bool) else str(value)
