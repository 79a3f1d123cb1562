"""Avro records of one schema."""

import json
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from monitor.sources.cells import Cells, as_written, pick_keys
from monitor.sources.formats.registry import Registry
from monitor.sources.records import UnreadableError, read_each

# Counting reads these as they are stored, far faster than as objects.
_LEFT_RAW = ("timestamp-millis", "timestamp-micros", "timestamp-nanos", "uuid")


class AvroReader:
    """Calls fastavro as confluent-kafka's deserializer does, less its work for each message."""

    def __init__(self, schema: Schema, registry: Registry, fields: Sequence[str]) -> None:
        self._named: dict[str, Any] = {}
        referenced = [text for _, text in registry.references(schema)]
        for text in [*referenced, str(schema.schema_str)]:
            written = json.loads(text, object_hook=_with_lenient_logical_type)
            self._schema = parse_schema(written, self._named)
        self._fields = fields
        self._32_bit_fields = [
            field for field in fields if "float" in self._types_at(self._schema, field.split("."))
        ]

    def cells(self, payloads: Sequence[bytes], /) -> tuple[Cells, dict[int, str]]:
        records, unreadable = read_each(self._read, payloads, {})
        cells = pick_keys(records, self._fields)
        for field in self._32_bit_fields:
            cells[field] = as_written(cells[field])
        return cells, unreadable

    def records(self, payloads: Sequence[bytes], /) -> list[dict[str, Any]]:
        records, _ = read_each(self._read, payloads)
        return list(filter(None, records))

    def _read(self, payload: bytes) -> Any:
        stream = BytesIO(payload)
        record = schemaless_reader(stream, self._schema, None)
        # Avro has no marks of its own: bytes left over are the only sign of the wrong schema.
        if stream.read(1) or type(record) is not dict:
            raise UnreadableError("malformed")
        return record

    def _types_at(self, schema: Any, path: Sequence[str]) -> Iterator[str]:
        """The primitive types that a field may have."""
        if isinstance(schema, list):
            for branch in schema:
                yield from self._types_at(branch, path)
        elif isinstance(schema, str):
            if not path:
                yield schema
            elif schema in self._named:
                yield from self._types_at(self._named[schema], path)
        elif schema["type"] in ("array", "map"):
            yield from self._types_at(schema.get("items") or schema["values"], path[1:])
        elif not path:
            yield schema["type"]
        else:
            named = [field for field in schema.get("fields", ()) if field["name"] == path[0]]
            yield from self._types_at([field["type"] for field in named], path[1:])


def _with_lenient_logical_type(part: dict[str, Any]) -> dict[str, Any]:
    """fastavro looks logical types up by name, so a new name gets a reader of fairmon's."""
    logical = part.get("logicalType")
    convert = LOGICAL_READERS.get(f"{part.get('type')}-{logical}")
    if logical in _LEFT_RAW:
        del part["logicalType"]
    elif convert:
        part["logicalType"] = f"fairmon-{logical}"
        LOGICAL_READERS.setdefault(f"{part['type']}-fairmon-{logical}", _lenient(convert))
    return part


def _lenient(convert: Callable[[Any, Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    """A date that Python cannot hold is a missing value. It must not cost the whole record."""

    def read(raw: Any, writer_schema: Any, reader_schema: Any) -> Any:
        try:
            return convert(raw, writer_schema, reader_schema)
        except (ValueError, ArithmeticError):
            return None

    return read
