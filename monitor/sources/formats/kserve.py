"""The CloudEvents of KServe's inference logger: a request, and apart from it its response."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from monitor.sources.batch import Batch, Halves
from monitor.sources.formats.inference import event_of_each, payload_of, read_calls, sample_calls
from monitor.sources.formats.plain_json import parse_json
from monitor.sources.records import MAX_RECORD_BYTES, AllHeaders, Headers, Record, UnreadableError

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
