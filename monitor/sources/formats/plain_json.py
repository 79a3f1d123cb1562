"""JSON messages, each with one record, and the HTTP bodies that hold them."""

import codecs
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from operator import iadd, length_hint
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.sources.batch import (
    MAX_RECORD_BYTES,
    AllHeaders,
    Batch,
    Cells,
    UnreadableError,
    concatenate,
    pick,
    pick_keys,
    read_each,
    slot_of,
    to_columns,
)

MAX_DEPTH = 500

_CHUNK = 1 << 18
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


def depths(document: bytes) -> Iterator[tuple[int, NDArray[np.uint8], NDArray[np.int32]]]:
    """Chunk by chunk: its offset, its bytes with strings zeroed, and the depth after each byte."""
    unescaped = np.frombuffer(document.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    in_string, level = False, 0
    for offset in range(0, len(unescaped), _CHUNK):
        chunk = unescaped[offset : offset + _CHUNK]
        quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ in_string
        text = chunk * ~quoted
        depth = np.cumsum(_STEP.take(text), dtype=np.int32) + level
        in_string, level = bool(quoted[-1]), int(depth[-1])
        yield offset, text, depth


def is_too_deep(document: bytes) -> bool:
    if document.count(b"[") + document.count(b"{") <= MAX_DEPTH:
        return False
    return any(depth.max() > MAX_DEPTH for _, _, depth in depths(document))


_PART_MESSAGES = 1000
"""How many messages are decoded at once. Their objects then fit the processor's cache."""
_PART_BYTES = 1 << 20
"""Parsed JSON can take 25 times its size, so only this much is held as objects at a time."""
_MANY = 100
"""The fewest messages in one call for which the order of their keys is worth learning."""
_SURELY_WITHIN_LIMITS = 2 * MAX_DEPTH
_ENUM_NAME = ":name"
"""`DecisionLog` gives an Enum's name under the field's name with this ending."""


class JsonDecoder:
    """Decodes one message at a time, so that a bad one harms no other.

    In the `verbatim` fields a number keeps its text, so that 1.10 stays apart from 1.1. In the
    `worded` fields an Enum's name takes the place of its value.
    """

    needs_headers = False

    def __init__(
        self, fields: Iterable[str], verbatim: Collection[str] = (), worded: Collection[str] = ()
    ) -> None:
        self._fields = sorted(fields)
        self._verbatim = [field for field in self._fields if field in verbatim]
        self._worded = [field for field in self._fields if field in worded]
        self._picker = _Picker([*self._fields, *(f + _ENUM_NAME for f in self._worded)], float)
        self._text_picker = _Picker(self._verbatim, str)

    def decode(self, values: Sequence[Any], headers: AllHeaders = None) -> Batch:
        """Each of `values` is a buffer, or None."""
        batches = []
        for start in range(0, len(values) or 1, _PART_MESSAGES):
            run = values[start : start + _PART_MESSAGES]
            if _are_small(run):
                batches.append(self._batch(run, {}))
            else:
                parts = (run[part] for part in small_parts(run))
                batches += (self._batch(part, _past_limits(part)) for part in parts)
        return concatenate(batches)

    def cells(self, values: Sequence[Any]) -> tuple[Cells, dict[int, str]]:
        """The fields' values, and by row the reason for each message that cannot be read."""
        return self._cells(values, {} if _are_small(values) else _past_limits(values))

    def records(self, values: Sequence[Any], headers: AllHeaders = None) -> list[dict[str, Any]]:
        documents, _ = read_each(parse_json, values)
        return [document for document in documents if type(document) is dict]

    def _batch(self, values: Sequence[Any], refused: dict[int, str]) -> Batch:
        cells, unreadable = self._cells(values, refused)
        return Batch(len(values), to_columns(cells), unreadable)

    def _cells(
        self, values: Sequence[Any], refused: dict[int, str]
    ) -> tuple[Cells, dict[int, str]]:
        if refused:
            values = [b"{}" if row in refused else value for row, value in enumerate(values)]
        cells, unreadable = self._picker.cells(values)
        # Versions are mostly text, and then this second reading is not needed.
        if any(not {float, list}.isdisjoint(map(type, cells[field])) for field in self._verbatim):
            cells |= self._text_picker.cells(values)[0]
        for field in self._worded:
            names = cells.pop(field + _ENUM_NAME)
            if any(names):
                cells[field] = [name or v for name, v in zip(names, cells[field], strict=True)]
        return cells, refused | unreadable


class _Picker:
    """Reads some fields of each message. `fractions` is the type for numbers such as 1.5."""

    def __init__(self, fields: Sequence[str], fractions: type) -> None:
        self._fields = fields
        self._fractions = fractions
        self._paths = {path for field in fields for path in ((field,), tuple(field.split(".")))}
        self._has_order = False
        self._expect([])

    def _expect(self, keys: Sequence[str]) -> None:
        """Makes the decoder for keys in this order: msgspec finds a key soonest if it is next."""
        self._struct = _struct_for(self._paths, keys)
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(
            self._struct or dict, float_hook=None if self._fractions is float else self._fractions
        )

    def cells(self, values: Sequence[Any]) -> tuple[Cells, dict[int, str]]:
        if not self._has_order and len(values) >= _MANY:
            self._has_order = True
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                self._expect(list(msgspec.json.decode(values[0], type=dict[str, msgspec.Raw])))
        if self._struct is None:
            records, unreadable = self._decoded(values, {})
            return pick_keys(records, self._fields), unreadable
        records, unreadable = self._decoded(values, self._struct())
        # One flat list, then a slice for each key: no Python code runs for a record.
        slots = self._struct.__struct_fields__
        flat: list[Any] = reduce(iadd, map(astuple, records), [])
        cells = pick(self._fields, lambda key: flat[slots.index(slot_of(key)) :: len(slots)])
        return cells, unreadable

    def _decoded(self, values: Sequence[Any], blank: Any) -> tuple[list[Any], dict[int, str]]:
        """The records, with `blank` for each that cannot be read; and by row the reasons."""
        records: list[Any] = []
        unreadable = {}
        decoded = map(self._decoder.decode, values)
        while len(records) < len(values):
            try:
                # What was decoded before a failure stays, and the next round goes on after it.
                records.extend(decoded)
            except (ValueError, RecursionError, msgspec.DecodeError):
                try:
                    document = _parse_leniently(values[len(records)], self._fractions)
                    records.append(_converted(document, self._decoder.type))
                except UnreadableError as error:
                    unreadable[len(records)] = str(error)
                    records.append(blank)
        return records, unreadable


def small_parts(values: Sequence[Any]) -> Iterator[slice]:
    """Cuts messages into runs that are small enough to hold as objects. There is at least one."""
    start = size = 0
    for row, length in enumerate(map(length_hint, values)):
        size += length
        if size > _PART_BYTES and row > start:
            yield slice(start, row)
            start, size = row, length
    yield slice(start, None)


def parse_json(message: Any) -> Any:
    """One whole document, under the decoder's limits and leniency, or UnreadableError."""
    if reason := _limit_passed(message):
        raise UnreadableError(reason)
    try:
        return msgspec.json.decode(message)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return _parse_leniently(message)


def _struct_for(
    paths: Iterable[tuple[str, ...]], order: Sequence[str] = ()
) -> type[msgspec.Struct] | None:
    """A struct of these paths, which skips all other keys. None unless the names are plain."""
    below = defaultdict(set)
    for key, *rest in paths:
        below[key].add(tuple(rest))
    if not all(key.isprintable() and not {'"', "\\"} & set(key) for key in below):
        return None
    keys = dict.fromkeys([*filter(below.__contains__, order), *sorted(below)])
    return msgspec.defstruct(
        "Record",
        [(slot_of(key), _type_for(below[key]), None) for key in keys],
        rename={slot_of(key): key for key in below},
        gc=False,
    )


def _type_for(paths: set[tuple[str, ...]]) -> Any:
    if any(not path or path[0].isdecimal() for path in paths):
        return Any
    struct: Any = _struct_for(paths)
    return struct | list | str | float | bool | None if struct else Any


def _are_small(values: Sequence[Any]) -> bool:
    with suppress(TypeError):  # None has no length
        return max(map(len, values), default=0) <= _SURELY_WITHIN_LIMITS
    return False


def _past_limits(values: Sequence[Any]) -> dict[int, str]:
    return {row: reason for row, reason in enumerate(map(_limit_passed, values)) if reason}


def _limit_passed(message: Any) -> str | None:
    if not message:
        return "empty"
    if len(message) <= _SURELY_WITHIN_LIMITS:
        return None
    if len(message) > MAX_RECORD_BYTES:
        return "too_large"
    return "too_deep" if is_too_deep(bytes(message)) else None


def _parse_leniently(message: Any, fractions: type = float) -> Any:
    """Also takes NaN, which Python's `json` writes for a missing number, and a leading BOM."""
    try:
        return json.loads(
            str(message, "utf-8-sig"), parse_float=fractions, parse_constant=lambda _: None
        )
    except RecursionError:
        raise UnreadableError("too_deep") from None
    except ValueError:
        raise UnreadableError("malformed" if len(message) else "empty") from None


def _converted(document: Any, record_type: Any) -> Any:
    try:
        return msgspec.convert(document, record_type)
    except (ValueError, msgspec.ValidationError):
        raise UnreadableError("malformed") from None


MAX_BODY_BYTES = 32 << 20
MAX_BODY_RECORDS = 500_000
_MAX_COMMAS = 4 * MAX_BODY_RECORDS

_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_LINE = re.compile(rb"\S[^\n]*+")
_OPEN_ENDED = (b"{", b"[", b",", b":")


class TooLargeError(InputError):
    """The request is past a limit on its size."""


def split_body(body: bytes) -> list[Any]:
    """The records of an object, an array or JSON Lines, each as a buffer for a decoder to judge.

    Raises InputError only where the records cannot be told apart, or are too many.
    """
    if len(body) > MAX_BODY_BYTES:
        raise TooLargeError(f"the body is over {MAX_BODY_BYTES >> 20} MiB; send it in parts")
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    with suppress(ValueError, RecursionError):
        if body.startswith(b"{"):
            return [msgspec.json.decode(body, type=msgspec.Raw)]
        # The commas bound the elements, and with them the memory that the parser may take.
        if body.startswith(b"[") and (len(body) < _MAX_COMMAS or body.count(b",") < _MAX_COMMAS):
            return _limited(_elements(body))
    # It is not one valid document, but a malformed record must cost no other.
    if _is_structured(body) and not _is_json_lines(body):
        return _split_by_brackets(body)
    if body.count(b"\n") < MAX_BODY_RECORDS:
        return list(filter(bytes.strip, body.split(b"\n")))
    return _limited(_lines(body))


class _UnbalancedError(Exception):
    pass


def _split_by_brackets(body: bytes) -> list[bytes]:
    try:
        return _limited(_values(body))
    except _UnbalancedError:
        if body.startswith(b"["):
            raise InputError(
                "the array's brackets or quotes do not match, so its records cannot be told"
                " apart; nothing was counted"
            ) from None
        return _limited(re.split(rb"\n(?=\{)", body, maxsplit=MAX_BODY_RECORDS))


def _is_structured(body: bytes) -> bool:
    """Whether lines may not be records: the first one opens an array or leaves a value open."""
    end = body.find(b"\n")
    return body.startswith(b"[") or (end > 0 and not body[:end].rstrip().endswith(b"}"))


def _is_json_lines(body: bytes) -> bool:
    """Whether a whole object stands on the second line, after a first that does not lead to it."""
    first, second, *_ = [*body.split(b"\n", 2), b""]
    second = second.strip()
    leads_on = first.rstrip().endswith(_OPEN_ENDED) and body.endswith(b"]")
    return second.startswith(b"{") and second.endswith(b"}") and not leads_on


def _values(body: bytes) -> Iterator[bytes]:
    """The objects at the top, and the elements of arrays there, however malformed inside."""
    start, is_open, in_array = 0, False, False
    for position, mark, is_closing in _outer_marks(body):
        if not is_open:
            yield from _lines(body[start:position].strip(b", \t\r\n"))
            is_open, in_array = True, mark == "["
            start = position + 1 if in_array else position
        elif in_array or is_closing:
            end = position if in_array else position + 1
            value = body[start:end].strip()
            if value or mark == ",":
                yield value
            start, is_open = position + 1, not is_closing
    if is_open:
        raise _UnbalancedError
    yield from _lines(body[start:])


def _outer_marks(body: bytes) -> Iterator[tuple[int, str, bool]]:
    """The outermost brackets, and the commas just inside them, with whether each closes."""
    for offset, text, depth in depths(body):
        if depth.min() < 0:
            raise _UnbalancedError
        opens = (depth == 1) & ((text == ord("[")) | (text == ord("{")))
        separates = (depth == 1) & (text == ord(","))
        closes = (depth == 0) & ((text == ord("]")) | (text == ord("}")))
        for at in np.flatnonzero(opens | separates | closes).tolist():
            yield offset + at, chr(text[at]), closes[at]


def _lines(text: bytes) -> Iterator[bytes]:
    return (line[0] for line in _LINE.finditer(text))


def _limited(records: Iterable[Any]) -> list[Any]:
    taken = list(islice(records, MAX_BODY_RECORDS + 1))
    if len(taken) > MAX_BODY_RECORDS:
        raise TooLargeError(f"the body holds over {MAX_BODY_RECORDS:,} records; send it in parts")
    return taken
