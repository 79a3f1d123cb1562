"""SageMaker's data capture: JSON Lines, each with an endpoint's input and its output."""

import base64
import csv
import re
from collections.abc import Mapping
from io import StringIO
from itertools import islice
from typing import Any

from monitor.sources.formats.inference import (
    MAX_CASES,
    Payload,
    column_length,
    event_of_each,
    limited,
    payload_of,
    rows_of,
)
from monitor.sources.formats.plain_json import parse_json
from monitor.sources.records import Record, UnreadableError

_NUMBER = re.compile(r"\s*+[-+]?[\d.]++(e[-+]?\d++)?\s*", re.IGNORECASE)
_ATTRIBUTES = {
    "id": "eventId",
    "inference_id": "inferenceId",
    "time": "inferenceTime",
    "custom_attributes": "customAttributes",
}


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
