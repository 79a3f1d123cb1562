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
    # The commas bound the elements, and with them the memory that the parser may take.
    if body.startswith(b"[") and (len(body) < _MAX_COMMAS or body.count(b",") < _MAX_COMMAS):
        with suppress(ValueError, RecursionError):
            return _limited(_elements(body))
    with suppress(ValueError, RecursionError):
        if body.startswith(b"{"):
            return [msgspec.json.decode(body, type=msgspec.Raw)]
    if _is_structured(body) and not _is_json_lines(body):
        try:
            return _limited(_values(body))
        except _UnbalancedError:
            if body.startswith(b"["):
                raise InputError(
                    "the array's brackets or quotes do not match, so its records cannot be told"
                    " apart; nothing was counted"
                ) from None
            return _limited(re.split(rb"\n(?=\{)", body, maxsplit=MAX_BODY_RECORDS))
    if body.count(b"\n") < MAX_BODY_RECORDS:
        return list(filter(bytes.strip, body.split(b"\n")))
    return _limited(line[0] for line in _LINE.finditer(body))


class _UnbalancedError(Exception):
    pass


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
    """Cuts by brackets alone, so that an element may be as malformed inside as it likes."""
    start, level = 0, 0
    for offset, text, depth in depths(body):
        if depth.min() < 0:
            raise _UnbalancedError
        opens = (text == ord("[")) | (text == ord("{"))
        closes = (text == ord("]")) | (text == ord("}"))
        cuts = ((depth == 1) & (opens | (text == ord(",")))) | ((depth == 0) & closes)
        for at in np.flatnonzero(cuts).tolist():
            position, mark = offset + at, text[at]
            if level == 0:
                if stray := body[start:position].strip(b", \t\r\n"):
                    yield from (line[0] for line in _LINE.finditer(stray))
                level, in_array = 1, mark == ord("[")
                start = position + in_array
            elif in_array or closes[at]:
                value = body[start : position + (not in_array)].strip()
                if value or mark == ord(","):
                    yield value
                start, level = position + 1, int(depth[at])
    if level:
        raise _UnbalancedError
    yield from (line[0] for line in _LINE.finditer(body, start))


def _limited(records: Iterable[Any]) -> list[Any]:
    taken = list(islice(records, MAX_BODY_RECORDS + 1))
    if len(taken) > MAX_BODY_RECORDS:
        raise TooLargeError(f"the body holds over {MAX_BODY_RECORDS:,} records; send it in parts")
    return taken
