"""SageMaker's data capture: JSON Lines, each with an endpoint's input and its output."""

import base64
import csv
import re
from collections.abc import Iterable, Sequence
from io import StringIO
from itertools import chain, islice
from typing import Any

from monitor.sources.batch import Batch
from monitor.sources.formats.inference import MAX_CASES, Record, as_batch, cases_in, events, limited
from monitor.sources.formats.plain_json import parse_json
from monitor.sources.records import Headers, UnreadableError, read_each

_NUMBER = re.compile(r"\s*+[-+]?[\d.]++(e[-+]?\d++)?\s*", re.IGNORECASE)
_ATTRIBUTES = {
    "id": "eventId",
    "inference_id": "inferenceId",
    "time": "inferenceTime",
    "custom_attributes": "customAttributes",
}


class CaptureDecoder:
    needs_headers = False

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = sorted(fields)

    def decode(self, values: Sequence[Any], headers: Sequence[Headers] | None = None) -> Batch:
        return as_batch(*read_each(_records, values, [{}]), self._fields)


def is_capture(line: bytes) -> bool:
    return re.search(rb'"captureData"\s*:\s*\{\s*"endpoint(In|Out)put"', line) is not None


def sample_records(lines: Sequence[Any]) -> list[Record]:
    return list(chain.from_iterable(read_each(_records, lines, [])[0]))


def _records(line: Any) -> list[Record]:
    document = parse_json(line)
    capture, metadata = document["captureData"], document.get("eventMetadata") or {}
    requests, responses = _paired(
        _cases(capture.get("endpointInput")), _cases(capture.get("endpointOutput"))
    )
    attributes = {name: metadata.get(key) for name, key in _ATTRIBUTES.items()}
    shared = events(attributes, ["id", "inference_id"], len(requests))
    return [
        {"request": request, "response": response, "event": event}
        for request, response, event in zip(requests, responses, shared, strict=True)
    ]


def _cases(payload: Record | None) -> list[Any]:
    """Goes by the content, since containers commonly label JSON as HTML or plain text."""
    if not payload:
        return []
    text = payload["data"]
    if payload.get("encoding") == "BASE64":
        try:
            text = base64.b64decode(text).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UnreadableError("binary_payload") from None
    if not text.lstrip().startswith(("{", "[")):
        rows = filter(None, csv.reader(StringIO(text, newline="")))
        return limited(list(islice(rows, MAX_CASES + 1)))
    try:
        return cases_in(parse_json(text.encode()))
    except UnreadableError as error:
        if str(error) != "malformed":
            raise
    return [parse_json(row) for row in limited(text.encode().splitlines()) if row.strip()]


def _paired(requests: list[Any], responses: list[Any]) -> tuple[list[Any], list[Any]]:
    """A flat list may be one case's values or one value for each case: the other side tells."""
    if requests and not any(isinstance(case, list | dict) for case in requests):
        requests = [requests]
    if len(requests) > len(responses) > 0 and _starts_with_names(requests):
        names, *rows = requests
        if len(rows) == len(responses) or len(responses) == 1:
            requests = [dict(zip(map(str.strip, names), row, strict=False)) for row in rows]
    if not requests or not responses:
        return requests or [None] * len(responses), responses or [None] * len(requests)
    if len(requests) == len(responses):
        return requests, responses
    if len(requests) == 1 and not any(isinstance(case, list | dict) for case in responses):
        return requests, [responses]
    if len(responses) == 1 and type(responses[0]) is list and len(responses[0]) == len(requests):
        return requests, responses[0]
    raise UnreadableError("rows_differ")


def _starts_with_names(rows: list[Any]) -> bool:
    """Whether the first row has no number and no empty cell, and the second has a number."""

    def has_number(row: Any) -> bool:
        return type(row) is not list or any(_NUMBER.fullmatch(str(cell)) for cell in row)

    return not has_number(rows[0]) and all(rows[0]) and has_number(rows[1])
