"""Messages that name their schema in a Schema Registry: Avro, Protobuf or JSON Schema."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from monitor.config.formats import SchemaRegistry
from monitor.config.model import Model
from monitor.errors import SourceUnavailableError
from monitor.sources.batch import Batch, concatenate
from monitor.sources.cells import Cells, scatter, to_columns
from monitor.sources.formats.avro import AvroReader
from monitor.sources.formats.plain_json import JsonDecoder, small_parts
from monitor.sources.formats.protobuf import ProtobufReader
from monitor.sources.formats.registry import Registry
from monitor.sources.formats.roles import optional_fields, verbatim_fields
from monitor.sources.records import MAX_RECORD_BYTES, Headers, Record, UnreadableError

_HEADER = "__value_schema_id"
_PREFIX_BYTES = {0: 1 + 4, 1: 1 + 16}
"""By first byte: an id follows it, or a GUID."""
_SCHEMAS_KEPT = 1000


class SchemaReader(Protocol):
    def cells(self, payloads: Sequence[bytes], /) -> tuple[Cells, dict[int, str]]:
        """The fields' values, and by row the reason for each payload that cannot be read."""

    def records(self, payloads: Sequence[bytes], /) -> list[Record]:
        """The readable records in full."""


class _OfOneSchema(NamedTuple):
    reader: SchemaReader
    rows: list[int]
    payloads: list[bytes]


class FramedDecoder:
    """Reads each message by the schema that it was written with, whatever that schema's type."""

    needs_headers = True

    def __init__(
        self, settings: SchemaRegistry, fields: Iterable[str], models: Sequence[Model]
    ) -> None:
        self._fields = sorted(fields)
        self._registry = Registry(settings)
        self._json = JsonDecoder(self._fields, verbatim_fields(models))
        self._optional = optional_fields(models)
        self._reader = lru_cache(_SCHEMAS_KEPT)(self._new_reader)

    def decode(self, values: Sequence[Any], headers: Sequence[Headers] | None = None) -> Batch:
        parts = small_parts(values)
        return concatenate([self._part(values[part], headers and headers[part]) for part in parts])

    def _part(self, values: Sequence[Any], headers: Sequence[Headers] | None) -> Batch:
        groups, unreadable = self._by_schema(values, headers)
        parts = []
        for reader, rows, payloads in groups:
            cells, failed = reader.cells(payloads)
            unreadable |= {rows[index]: reason for index, reason in failed.items()}
            parts.append((rows, cells))
        columns = to_columns(scatter(parts, self._fields, len(values)))
        return Batch(len(values), columns, unreadable)

    def records(self, values: Sequence[Any], headers: Sequence[Headers] | None) -> list[Record]:
        groups, _ = self._by_schema(values, headers)
        return [record for reader, _, payloads in groups for record in reader.records(payloads)]

    def _by_schema(
        self, values: Sequence[Any], headers: Sequence[Headers] | None
    ) -> tuple[list[_OfOneSchema], dict[int, str]]:
        if headers and any(headers):
            values = list(map(_with_prefix, values, headers))
        by_prefix, unreadable = _by_prefix(values)
        groups = []
        for prefix, rows in by_prefix.items():
            start = len(prefix)
            payloads = [values[row][start:] for row in rows]
            try:
                groups.append(_OfOneSchema(self._reader(prefix), rows, payloads))
            except UnreadableError as error:
                unreadable |= dict.fromkeys(rows, str(error))
        return groups, unreadable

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


def _with_prefix(value: bytes | None, headers: Headers) -> bytes | None:
    """The header holds the very bytes that would otherwise lead the value."""
    for name, prefix in reversed(headers or ()):
        if name == _HEADER and prefix and value is not None:
            return prefix + value
    return value


def _by_prefix(values: Sequence[bytes | None]) -> tuple[dict[bytes, list[int]], dict[int, str]]:
    """The rows by the bytes that name their schema, and the reasons for those that have none."""
    rows = defaultdict(list)
    unreadable = {}
    for row, value in enumerate(values):
        if not value:
            unreadable[row] = "empty"
            continue
        size = _PREFIX_BYTES.get(value[0], 0)
        if len(value) < size:
            unreadable[row] = "malformed"
        elif len(value) > MAX_RECORD_BYTES:
            unreadable[row] = "too_large"
        else:
            rows[value[:size]].append(row)
    return rows, unreadable
