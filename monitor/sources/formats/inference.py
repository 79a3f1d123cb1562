"""The inference calls that KServe and SageMaker log, as one record for each case."""

import base64
import csv
import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO, StringIO
from itertools import chain, islice, zip_longest
from math import prod
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa

from monitor.sources.batch import (
    MAX_RECORD_BYTES,
    AllHeaders,
    Batch,
    Halves,
    Headers,
    Record,
    UnreadableError,
    child,
    read_each,
    to_columns,
    unwrapped,
)
from monitor.sources.formats.plain_json import parse_json

_MAX_DIMENSIONS = 32

MAX_CASES = 100_000

_LONGEST_SHARED = 1000
_HOLDERS = ("instances", "predictions", "dataframe_records", "inputs", "outputs")
_MAX_CELLS = 2_000_000
"""Cases times keys. A value that all cases share would otherwise multiply without bound."""

_SIDES = {
    "org.kubeflow.serving.inference.request": "request",
    "org.kubeflow.serving.inference.response": "response",
}
_IDENTITY = ("id", "source", "namespace", "inferenceservicename", "component")
_KEY, _SIDE = "\0key", "\0side"  # no field has these names
_GZIP = b"\x1f\x8b"
_PROMETHEUS_TEXT = b"# HELP "
# The keys in the answers to health and metadata calls, in protocols v1 and v2.
_HEALTH = ({"live"}, {"ready"}, {"name", "ready"}, {"models"})
_SERVER_METADATA = {"name", "version", "extensions"}
_METADATA = _SERVER_METADATA | {"versions", "platform", "inputs", "outputs", "parameters"}
_MODEL_STATES = ("READY", "UNAVAILABLE", "LOADING", "UNLOADING")

_NUMBER = re.compile(r"\s*+[-+]?[\d.]++(e[-+]?\d++)?\s*", re.IGNORECASE)
_ATTRIBUTES = {
    "id": "eventId",
    "inference_id": "inferenceId",
    "time": "inferenceTime",
    "custom_attributes": "customAttributes",
}


def is_tensors(held: Any) -> TypeGuard[list[Any]]:
    first = held[0] if type(held) is list and held else None
    return type(first) is dict and "name" in first and "shape" in first


def tensor_rows(tensors: list[Any], binary: bytes, most: int) -> list[dict[str, Any]]:
    """Each row has its slice of each tensor, by name. The first tensor's length counts the rows."""
    appended = BytesIO(binary)
    flat = {tensor["name"]: _elements(tensor, appended) for tensor in tensors}
    size = _length(tensors[0])
    if size > most:
        raise UnreadableError("too_large")
    rows: list[dict[str, Any]] = [{} for _ in range(size)]
    for tensor in tensors:
        name = tensor["name"]
        elements = flat[name]
        if elements and size in (1, _length(tensor)):
            width = len(elements) // size
            for start, row in zip(range(0, len(elements), width), rows, strict=True):
                row[name] = elements[start : start + width]
    return rows if any(rows) else []


def _length(tensor: dict[str, Any]) -> int:
    return int(tensor["shape"][0]) if tensor["shape"] else 1


def _elements(tensor: dict[str, Any], appended: BytesIO) -> list[Any]:
    """In row-major order, whether they are written flat, nested, or in binary after the JSON."""
    length = (tensor.get("parameters") or {}).get("binary_data_size")
    if length is not None:
        elements = _unpacked(appended.read(length), tensor["datatype"])
    else:
        elements = [tensor["data"]]
        while elements and type(elements[0]) is list:
            elements = list(chain.from_iterable(elements))
    shape = tensor["shape"]
    sound = len(shape) <= _MAX_DIMENSIONS and all(type(n) is int and n >= 0 for n in shape)
    if not sound or len(elements) != prod(shape):
        raise UnreadableError("malformed")
    return elements


def _unpacked(binary: bytes, datatype: str) -> list[Any]:
    if datatype == "BYTES":
        stream, strings = BytesIO(binary), []
        while length := stream.read(4):
            strings.append(stream.read(int.from_bytes(length, "little")))
        return strings
    kind = np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")
    if kind.kind not in "biuf":
        raise UnreadableError("malformed")
    numbers = np.frombuffer(binary, kind)
    if kind.kind == "f" and kind.itemsize < 8:  # by way of text, a 32-bit 0.7 stays 0.7
        numbers = numbers.astype(str).astype(float)
    return list(numbers.tolist())


class Payload(NamedTuple):
    """A request or a response."""

    cases: list[Any]
    holder: str | None = None
    """The key that holds the cases, such as `predictions`."""
    beside: Mapping[str, Any] = {}
    """The payload's other keys."""

    def records(self, side: str) -> list[Record]:
        """Each case under `side`, and its share of every other key under `side.key`."""
        if self.holder is None:
            return [{side: case} for case in self.cases]
        columns: Record = {side: self.cases, f"{side}.{self.holder}": self.cases}
        columns |= {f"{side}.{key}": value for key, value in self.beside.items()}
        return rows_of(columns, len(self.cases))


def payload_of(document: Any, binary: bytes = b"") -> Payload:
    """Finds the cases. A document of no known layout is a single case."""
    if type(document) is not dict:
        return Payload(limited(document) if type(document) is list else [document])
    holder = next((key for key in ("dataframe_split", *_HOLDERS) if key in document), None)
    if holder is None:
        return Payload([document])
    held = document[holder]
    size = column_length(held) if type(held) is dict else None
    if is_tensors(held):
        return Payload(tensor_rows(held, binary, MAX_CASES))
    if holder == "dataframe_split":
        names = list(map(str, held["columns"]))
        cases = [dict(zip(names, row, strict=True)) for row in limited(held["data"])]
    elif size is not None:
        cases = rows_of(held, size)
    else:
        cases = limited(held) if type(held) is list else [held]
    return Payload(cases, holder, {key: document[key] for key in document if key != holder})


def column_length(document: Record) -> int | None:
    """The length of its values, if all are lists of one length."""
    lengths = {len(value) if type(value) is list else None for value in document.values()}
    return lengths.pop() if len(lengths) == 1 else None


def rows_of(document: Record, size: int) -> list[Record]:
    """Cuts columns into rows. A list of that size has an item for each; all share the rest."""
    if size > MAX_CASES or size * len(document) > _MAX_CELLS:
        raise UnreadableError("too_large")
    columns = [
        value if type(value) is list and len(value) == size else [_bounded(value)] * size
        for value in document.values()
    ]
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def limited(cases: list[Any]) -> list[Any]:
    """The same cases, unless they are too many for one call."""
    if len(cases) > MAX_CASES:
        raise UnreadableError("too_large")
    return cases


def event_of_each(attributes: Mapping[str, Any], ids: Iterable[str], cases: int) -> list[Record]:
    """Each case's `event`: its call's attributes. Of several cases, `ids` end in the position."""
    shared = _bounded(attributes)
    if cases == 1:
        return [shared]
    named = [(name, shared[name]) for name in ids if shared.get(name) is not None]
    return [shared | {name: f"{value}/{at}" for name, value in named} for at in range(cases)]


def read_calls(
    read: Callable[[Any], list[Record]], messages: Iterable[Any], fields: Sequence[str]
) -> Batch:
    """A row for each record that `read` finds, or one rejected row for a message that it cannot.

    Only the fields are kept of each message, so memory holds one parsed payload at a time.
    """
    getters = list(map(_getter, fields))

    def rows(message: Any) -> list[list[Any]]:
        return [[get(record) for get in getters] for record in read(message)]

    by_message, unreadable = read_each(rows, messages, [[None] * len(fields)])
    origin = np.repeat(np.arange(len(by_message)), np.fromiter(map(len, by_message), np.intp))
    first_rows = np.searchsorted(origin, list(unreadable)).tolist()
    table = list(chain.from_iterable(by_message))
    cells = {field: [row[at] for row in table] for at, field in enumerate(fields)}
    reasons = dict(zip(first_rows, unreadable.values(), strict=True))
    return Batch(len(table), to_columns(cells), reasons, origin=origin)


def sample_calls(read: Callable[[Any], list[Record]], messages: Iterable[Any]) -> list[Record]:
    """The records in full, but for a case's second name, such as `response.predictions`."""
    by_message, _ = read_each(read, messages, [])
    return [
        {key: value for key, value in record.items() if key.partition(".")[2] not in _HOLDERS}
        for record in chain.from_iterable(by_message)
    ]


def _getter(field: str) -> Callable[[Record], Any]:
    """`response.score` is `score` inside the case or, failing that, beside it."""
    if "." not in field:
        return lambda record: _single(record.get(field), ())
    side, key, *rest = field.split(".")
    inside, beside = [key, *rest], f"{side}.{key}"

    def get(record: Record) -> Any:
        value = _single(record.get(side), inside)
        return _single(record[beside], rest) if value is None and beside in record else value

    return get


def _single(value: Any, path: Sequence[str]) -> Any:
    """The one value at a path of keys and list positions, or None."""
    for step in path:
        value = child(value, step)
    value = unwrapped(value)
    return None if type(value) is dict else value


def _bounded(value: Any) -> Any:
    """What all cases share is copied into every row, so a long text would multiply."""
    if type(value) is dict:
        return {key: _bounded(inner) for key, inner in value.items() if inner is not None}
    if type(value) is list:
        return list(map(_bounded, value[:_LONGEST_SHARED]))
    return value[:_LONGEST_SHARED] if type(value) is str else value


class KServeDecoder:
    """Yields each case's request and response as halves, for counting to pair.

    Health and metadata calls, which the logger sends too, yield nothing.
    """

    needs_headers = True

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = sorted(fields)

    def decode(self, values: Sequence[Any], headers: AllHeaders = None) -> Batch:
        messages = zip_longest(values, headers or ())
        batch = read_calls(_halves, messages, [_KEY, _SIDE, *self._fields])
        columns = dict(batch.columns)
        keys, sides = columns.pop(_KEY).cast(pa.string()), columns.pop(_SIDE)
        halves = Halves(keys, sides.to_numpy(zero_copy_only=False) == "response")
        return replace(batch, columns=columns, halves=halves)

    def records(self, values: Sequence[Any], headers: AllHeaders = None) -> list[Record]:
        """A sample's cases, each with as many of its halves as the sample holds."""
        cases: dict[str, Record] = {}
        for half in sample_calls(_halves, zip_longest(values, headers or ())):
            del half[_SIDE]
            case = cases.setdefault(half.pop(_KEY), {})
            case |= half | {"event": case.get("event", {}) | half["event"]}
        return list(cases.values())


def _halves(message: tuple[Any, Headers]) -> list[Record]:
    """A record for each case in one request or response."""
    event, data = _event(*message)
    side = _SIDES.get(event.get("type", ""))
    if side is None or not event.get("id"):
        raise UnreadableError("not_an_inference")
    document, binary = _parsed(data) if isinstance(data, bytes) else (data, b"")
    if document in (None, {}, []) or (side == "response" and _is_status(document)):
        return []
    records = payload_of(document, binary).records(side)
    # With the count in the key, halves of unlike lengths never pair the wrong rows.
    identity = ascii([*map(event.get, _IDENTITY), len(records)])
    call = hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()
    events = event_of_each(_attributes(event, document), ["id", "request_id"], len(records))
    return [
        record | {_KEY: f"{call}/{at}", _SIDE: side, "event": events[at]}
        for at, record in enumerate(records)
    ]


def _is_status(document: Any) -> bool:
    """Whether it answers a call about the server's health or its models."""
    if type(document) is list:  # the index of a model repository
        return all(type(item) is dict and item.get("state") in _MODEL_STATES for item in document)
    keys = set(document) if type(document) is dict else set()
    describes = keys <= _METADATA and not keys.isdisjoint({"platform", "extensions"})
    return describes or keys in _HEALTH or document == {"status": "alive"}


def _event(value: Any, headers: Headers) -> tuple[Record, Any]:
    """The event's attributes, and its payload.

    The attributes stand in headers (`ce-` over HTTP, `ce_` in Kafka), or around the payload.
    """
    attributes = {
        name[3:].lower(): text.decode(errors="replace")
        for name, text in headers or ()
        if text and name[:3].lower() in ("ce-", "ce_")
    }
    if "type" in attributes:
        return attributes, bytes(value or b"")
    envelope = parse_json(value)
    if "data_base64" in envelope:
        return envelope, base64.b64decode(envelope["data_base64"], validate=True)
    data = envelope.get("data") or ""
    return envelope, data.encode() if isinstance(data, str) else data


def _parsed(payload: bytes) -> tuple[Any, bytes]:
    """The JSON, and any binary tensors after it.

    Only the bytes can tell: the logger drops the header that says where the JSON ends, and drops
    Content-Encoding too, though MLServer gzips every response of 500 bytes or more.
    """
    if payload.startswith(_GZIP):
        payload = zlib.decompressobj(wbits=31).decompress(payload, MAX_RECORD_BYTES + 1)
    if not payload or payload.startswith(_PROMETHEUS_TEXT):
        return None, b""
    try:
        return parse_json(payload), b""
    except UnreadableError as error:
        # Binary data can pass for brackets, so the JSON's own depth is checked below.
        if str(error) == "too_large" or b'"binary_data_size"' not in payload:
            raise
    _, end = json.JSONDecoder().raw_decode(payload.decode("latin-1"))
    return parse_json(payload[:end]), payload[end:]


def _attributes(event: Record, document: Any) -> Record:
    body = document if type(document) is dict else {}
    attributes = {name: event.get(name) for name in ("id", "time", "namespace", "component")}
    attributes["service"] = event.get("inferenceservicename")
    attributes |= {name: body.get(name) for name in ("model_name", "model_version", "parameters")}
    attributes["request_id"] = body.get("id")
    with suppress(UnreadableError, AttributeError):
        logged = parse_json(event.get("metadata", "").encode())
        attributes["metadata"] = {name.lower(): values for name, values in logged.items()} or None
    return attributes


def is_capture(line: bytes) -> bool:
    return re.search(rb'"captureData"\s*:\s*\{\s*"endpoint(In|Out)put"', line) is not None


def captured_cases(line: Any) -> list[Record]:
    document = parse_json(line)
    capture, metadata = document["captureData"], document.get("eventMetadata") or {}
    request = _payload(capture.get("endpointInput"))
    response = _payload(capture.get("endpointOutput"))
    request, response = _paired(request, response)
    attributes = {name: metadata.get(key) for name, key in _ATTRIBUTES.items()}
    shared = event_of_each(attributes, ["id", "inference_id"], len(request.cases))
    cases = zip(request.records("request"), response.records("response"), shared, strict=True)
    return [asked | answered | {"event": event} for asked, answered, event in cases]


def _payload(captured: Record | None) -> Payload:
    """Goes by the content, since containers commonly label JSON as HTML or plain text."""
    if not captured:
        return Payload([])
    text = captured["data"]
    if captured.get("encoding") == "BASE64":
        try:
            text = base64.b64decode(text).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UnreadableError("binary_payload") from None
    if not text.lstrip().startswith(("{", "[")):
        rows = filter(None, csv.reader(StringIO(text, newline="")))
        return Payload(limited(list(islice(rows, MAX_CASES + 1))))
    try:
        return payload_of(parse_json(text.encode()))
    except UnreadableError as error:
        if str(error) != "malformed":
            raise
    json_lines = limited(text.encode().splitlines())
    return Payload([parse_json(line) for line in json_lines if line.strip()])


def _paired(request: Payload, response: Payload) -> tuple[Payload, Payload]:
    """Gives both sides the same number of cases, or raises UnreadableError.

    A flat list may be one case's values, or one value for each case. The other side tells which.
    """
    requests, responses = request.cases, response.cases
    if _is_flat(requests) and not _is_one_value_a_case(request, responses):
        requests = [requests]
    if len(requests) > len(responses) > 0 and _starts_with_names(requests):
        names, *rows = requests
        if len(rows) == len(responses) or len(responses) == 1:
            requests = [dict(zip(map(str.strip, names), row, strict=False)) for row in rows]
    size = _number_of_cases(requests, responses)
    request = request._replace(cases=_fitted(requests, size))
    response = response._replace(cases=_fitted(responses, size))
    return request, response


def _is_flat(cases: list[Any]) -> bool:
    return bool(cases) and not any(isinstance(case, list | dict) for case in cases)


def _is_one_value_a_case(request: Payload, responses: list[Any]) -> bool:
    """As in {"inputs": ["a text", "another"]}, or where another key lists as many values."""
    size = len(request.cases)
    if request.holder is None or not _fits(responses, size):
        return False
    return all(type(case) is str for case in request.cases) or _has_list_of(request.beside, size)


def _number_of_cases(requests: list[Any], responses: list[Any]) -> int:
    if len(requests) != 1:
        return len(requests) or len(responses)
    [only] = requests
    # Several columns, as in {"sex": ["f", "m"], "age": [30, 40]}. One alone may be a case's values.
    size = column_length(only) if type(only) is dict and len(only) > 1 else None
    if size and _fits(responses, size):
        return size
    return len(responses) if responses and not _is_flat(responses) else 1


def _fits(cases: list[Any], size: int) -> bool:
    """Whether there are `size` cases, or a lone one that holds a list of so many."""
    if len(cases) != 1 or size == 1:
        return len(cases) == size
    [only] = cases
    return (
        _has_list_of(only, size) if type(only) is dict else type(only) is list and len(only) == size
    )


def _has_list_of(document: Mapping[str, Any], size: int) -> bool:
    return any(type(value) is list and len(value) == size for value in document.values())


def _fitted(cases: list[Any], size: int) -> list[Any]:
    """Exactly `size` cases: flat values are joined into one, or a lone case is cut into rows."""
    if len(cases) == size:
        return cases
    if not cases:
        return [None] * size
    if size == 1 and _is_flat(cases):
        return [cases]
    if not _fits(cases, size):
        raise UnreadableError("rows_differ")
    return rows_of(cases[0], size) if type(cases[0]) is dict else list(cases[0])


def _starts_with_names(rows: list[Any]) -> bool:
    """Whether the first row has no number and no empty cell, and the second has a number."""

    def has_number(row: Any) -> bool:
        return type(row) is not list or any(_NUMBER.fullmatch(str(cell)) for cell in row)

    return not has_number(rows[0]) and all(rows[0]) and has_number(rows[1])
