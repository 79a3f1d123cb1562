"""JSON messages, each with one record."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from monitor.sources.batch import Batch, concatenate
from monitor.sources.cells import Cells, pick, pick_keys, slot_of, to_columns
from monitor.sources.formats.nesting import MAX_DEPTH, is_too_deep
from monitor.sources.records import MAX_RECORD_BYTES, Headers, UnreadableError, read_each

_IN_CACHE = 1000
"""So many records' objects fit the processor's cache, and are decoded much faster for it."""
_SURELY_WITHIN_LIMITS = 2 * MAX_DEPTH
_lenient = json.JSONDecoder(parse_constant=lambda _: None).decode


class JsonDecoder:
    """Decodes one message at a time, so that a bad one harms no other."""

    needs_headers = False

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = sorted(fields)
        paths = {path for field in self._fields for path in ((field,), tuple(field.split(".")))}
        self._struct = _struct_for(paths)
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(self._struct or dict)

    def decode(self, values: Sequence[Any], headers: Sequence[Headers] | None = None) -> Batch:
        """`values` are buffers, or None for a tombstone."""
        starts = range(0, len(values) or 1, _IN_CACHE)
        return concatenate([self._part(values[start : start + _IN_CACHE]) for start in starts])

    def _part(self, values: Sequence[Any]) -> Batch:
        cells, unreadable = self.cells(values)
        return Batch(len(values), to_columns(cells), unreadable)

    def cells(self, values: Sequence[Any]) -> tuple[Cells, dict[int, str]]:
        if self._struct is None:
            records, unreadable = self._decoded(values, {})
            return pick_keys(records, self._fields), unreadable
        records, unreadable = self._decoded(values, self._struct())
        # One flat list, then a slice for each key: no Python code runs for a record.
        slots = self._struct.__struct_fields__
        flat: list[Any] = reduce(iadd, map(astuple, records), [])
        cells = pick(self._fields, lambda key: flat[slots.index(slot_of(key)) :: len(slots)])
        return cells, unreadable

    def records(self, values: Sequence[Any]) -> list[dict[str, Any]]:
        documents, _ = read_each(parse_json, values, None)
        return [document for document in documents if type(document) is dict]

    def _decoded(self, values: Sequence[Any], blank: Any) -> tuple[list[Any], dict[int, str]]:
        unreadable = _past_limits(values)
        if unreadable:
            values = [b"{}" if row in unreadable else value for row, value in enumerate(values)]
        records: list[Any] = []
        decoded = map(self._decoder.decode, values)
        while len(records) < len(values):
            try:
                # What was decoded before a failure stays, and the next round goes on after it.
                records.extend(decoded)
            except (ValueError, RecursionError, msgspec.DecodeError):
                try:
                    document = _parse_leniently(values[len(records)])
                    records.append(_converted(document, self._decoder.type))
                except UnreadableError as error:
                    unreadable[len(records)] = str(error)
                    records.append(blank)
        return records, unreadable


def parse_json(message: Any) -> Any:
    """One whole document, under the decoder's limits and leniency, or UnreadableError."""
    if reason := _limit_passed(message):
        raise UnreadableError(reason)
    try:
        return msgspec.json.decode(message)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return _parse_leniently(message)


def _struct_for(paths: Iterable[tuple[str, ...]]) -> type[msgspec.Struct] | None:
    """A struct skips the unused keys without building them, but takes only plain names."""
    below = defaultdict(set)
    for key, *rest in paths:
        below[key].add(tuple(rest))
    if not all(key.isprintable() and not {'"', "\\"} & set(key) for key in below):
        return None
    return msgspec.defstruct(
        "Record",
        [(slot_of(key), _type_for(rests), None) for key, rests in sorted(below.items())],
        rename={slot_of(key): key for key in below},
        gc=False,
    )


def _type_for(paths: set[tuple[str, ...]]) -> Any:
    if any(not path or path[0].isdecimal() for path in paths):
        return Any
    struct: Any = _struct_for(paths)
    return struct | list | str | float | bool | None if struct else Any


def _past_limits(values: Sequence[Any]) -> dict[int, str]:
    with suppress(TypeError):  # a tombstone has no length
        if max(map(len, values), default=0) <= _SURELY_WITHIN_LIMITS:
            return {}
    return {row: reason for row, reason in enumerate(map(_limit_passed, values)) if reason}


def _limit_passed(message: Any) -> str | None:
    if not message:
        return "empty"
    if len(message) <= _SURELY_WITHIN_LIMITS:
        return None
    if len(message) > MAX_RECORD_BYTES:
        return "too_large"
    return "too_deep" if is_too_deep(bytes(message)) else None


def _parse_leniently(message: Any) -> Any:
    """Python's `json` writes NaN for a missing number: that must not cost the whole record."""
    try:
        return _lenient(str(message, "utf-8-sig"))
    except RecursionError:
        raise UnreadableError("too_deep") from None
    except ValueError:
        raise UnreadableError("malformed" if len(message) else "empty") from None


def _converted(document: Any, record_type: Any) -> Any:
    try:
        return msgspec.convert(document, record_type)
    except (ValueError, msgspec.ValidationError):
        raise UnreadableError("malformed") from None
