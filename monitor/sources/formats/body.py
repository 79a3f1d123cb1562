"""Cuts the body of an HTTP request into messages."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from monitor.errors import InputError
from monitor.sources.formats.nesting import depths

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
