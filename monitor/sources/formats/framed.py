"""Messages that name their schema in a Schema Registry: Avro, Protobuf or JSON Schema."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Protocol
from uuid import UUID

from monitor.config.formats import SchemaRegistry
from monitor.errors import SourceUnavailableError
from monitor.sources.batch import Batch, concatenate
from monitor.sources.cells import Cells, scatter, to_columns
from monitor.sources.formats.avro import AvroReader
from monitor.sources.formats.plain_json import JsonDecoder, small_parts
from monitor.sources.formats.protobuf import ProtobufReader
from monitor.sources.formats.registry import Registry
from monitor.sources.records import MAX_RECORD_BYTES, AllHeaders, Headers, Record, UnreadableError

_HEADER = "__value_schema_id"
_PREFIX_BYTES = {0: 1 + 4, 1: 1 + 16}
"""By first byte: an id follows it, or a GUID."""
_SCHEMAS_KEPT = 1000


class SchemaReader(Protocol):
    def cells(self, payloads: Sequence[bytes], /) -> tuple[Cells, dict[int, str]]:
        """The fields' values, and by row the reason for each payload that cannot be read."""

    def records(self, payloads: Sequence[bytes], /) -> list[Record]:
        """The readable records in full."""


class FramedDecoder:
    """Reads each message by the schema that it was written with, whatever that schema's type."""

    needs_headers = True

    def __init__(
        self, settings: SchemaRegistry, fields: list[str], plain: JsonDecoder, optional: set[str]
    ) -> None:
        """`optional` is as for `ProtobufReader`."""
        self._registry = Registry(settings)
        self._fields, self._json, self._optional = fields, plain, optional
        self._reader = lru_cache(_SCHEMAS_KEPT)(self._new_reader)

    def decode(self, values: Sequence[Any], headers: AllHeaders = None) -> Batch:
        messages = _with_prefixes(values, headers)
        return concatenate([self._batch(messages[part]) for part in small_parts(messages)])

    def records(self, values: Sequence[Any], headers: AllHeaders = None) -> list[Record]:
        groups = self._by_schema(_with_prefixes(values, headers), unreadable={})
        return [record for reader, _, payloads in groups for record in reader.records(payloads)]

    def _batch(self, messages: Sequence[Any]) -> Batch:
        parts = []
        unreadable: dict[int, str] = {}
        for reader, rows, payloads in self._by_schema(messages, unreadable):
            cells, failed = reader.cells(payloads)
            unreadable |= {rows[index]: reason for index, reason in failed.items()}
            parts.append((rows, cells))
        columns = to_columns(scatter(parts, self._fields, len(messages)))
        return Batch(len(messages), columns, unreadable)

    def _by_schema(
        self, messages: Sequence[Any], unreadable: dict[int, str]
    ) -> Iterator[tuple[SchemaReader, list[int], list[bytes]]]:
        """Each schema's reader, rows and payloads. Rows without one are added to `unreadable`."""
        by_prefix = defaultdict(list)
        for row, message in enumerate(messages):
            if not message:
                unreadable[row] = "empty"
            elif len(message) < (size := _PREFIX_BYTES.get(message[0], 0)):
                unreadable[row] = "malformed"
            elif len(message) > MAX_RECORD_BYTES:
                unreadable[row] = "too_large"
            else:
                by_prefix[message[:size]].append(row)
        for prefix, rows in by_prefix.items():
            start = len(prefix)
            try:
                yield self._reader(prefix), rows, [messages[row][start:] for row in rows]
            except UnreadableError as error:
                unreadable |= dict.fromkeys(rows, str(error))

    def _new_reader(self, prefix: bytes) -> SchemaReader:
        if not prefix:
            return self._json  # a topic on its way from plain JSON holds both
        name = UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:])
        schema = self._registry.schema(name)
        if schema.schema_type == "JSON":
            return self._json
        try:
            if schema.schema_type == "PROTOBUF":
                return ProtobufReader(schema, self._registry, self._fields, self._optional)
            return AvroReader(schema, self._registry, self._fields)
        except (SourceUnavailableError, UnreadableError):
            raise
        except Exception:  # the registry accepted a schema that the parser does not
            raise UnreadableError("bad_schema") from None


def _with_prefixes(values: Sequence[Any], headers: AllHeaders) -> Sequence[Any]:
    return list(map(_with_prefix, values, headers)) if headers and any(headers) else values


def _with_prefix(value: bytes | None, headers: Headers) -> bytes | None:
    """The header holds the very bytes that would otherwise lead the value."""
    for name, prefix in reversed(headers or ()):
        if name == _HEADER and prefix and value is not None:
            return prefix + value
    return value
