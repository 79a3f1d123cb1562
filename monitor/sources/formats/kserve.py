"""The CloudEvents of KServe's inference logger: a request, and apart from it its response."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.sources.batch import Batch, Halves
from monitor.sources.formats.inference import Record, as_batch, cases_in, events
from monitor.sources.formats.plain_json import parse_json
from monitor.sources.records import Headers, UnreadableError, read_each

_HALVES = {
    "org.kubeflow.serving.inference.request": "request",
    "org.kubeflow.serving.inference.response": "response",
}
_IDENTITY = ("id", "source", "namespace", "inferenceservicename", "component")
_KEY = ""  # no field can have this name


class KServeDecoder:
    """Yields each case's request and response as halves, for counting to pair."""

    needs_headers = True

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = sorted(fields)

    def decode(self, values: Sequence[Any], headers: Sequence[Headers] | None = None) -> Batch:
        by_message, unreadable = _read(values, headers)
        records = list(chain.from_iterable(by_message))
        halves = Halves(
            pa.array([record.get(_KEY) for record in records], pa.string()),
            np.array(["response" in record for record in records], bool),
        )
        return replace(as_batch(by_message, unreadable, self._fields), halves=halves)


def paired_records(values: Sequence[Any], headers: Sequence[Headers] | None) -> list[Record]:
    """A sample's cases, each with as many of its halves as the sample holds."""
    cases: dict[str, Record] = {}
    for half in filter(None, chain.from_iterable(_read(values, headers)[0])):
        case = cases.setdefault(half.pop(_KEY), {})
        case |= half | {"event": case.get("event", {}) | half["event"]}
    return list(cases.values())


def _read(
    values: Sequence[Any], headers: Sequence[Headers] | None
) -> tuple[list[list[Record]], dict[int, str]]:
    messages = zip(values, headers or [None] * len(values), strict=True)
    return read_each(lambda message: _halves(*message), messages, [{}])


def _halves(value: Any, headers: Headers) -> list[Record]:
    event, payload = _event(value, headers)
    half = _HALVES.get(event.get("type", ""))
    if half is None or not event.get("id"):
        raise UnreadableError("not_an_inference")
    document, binary = _parsed(payload) if isinstance(payload, bytes) else (payload, b"")
    cases = cases_in(document, binary)
    # With the count in the key, halves of unlike lengths never pair the wrong rows.
    identity = ascii([*map(event.get, _IDENTITY), len(cases)])
    call = hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()
    shared = events(_attributes(event, document), ["id", "request_id"], len(cases))
    return [
        {_KEY: f"{call}/{at}", half: case, "event": own}
        for at, (case, own) in enumerate(zip(cases, shared, strict=True))
    ]


def _event(value: Any, headers: Headers) -> tuple[Record, Any]:
    """The attributes stand in headers (`ce-` over HTTP, `ce_` in Kafka), or around the payload."""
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
    """The JSON, and any binary tensors after it. The logger drops the header that says where."""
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
