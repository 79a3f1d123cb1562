"""Messages that name their schema in a Schema Registry: Avro, Protobuf or JSON Schema."""

import base64
import json
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from io import BytesIO
from operator import attrgetter, methodcaller
from typing import Any, Protocol, TypeVar
from uuid import UUID

import confluent_kafka.schema_registry.protobuf  # noqa: F401
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.serde import SchemaId
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from monitor.config.settings import SchemaRegistry
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.batch import (
    MAX_RECORD_BYTES,
    AllHeaders,
    Batch,
    Cells,
    Headers,
    Record,
    UnreadableError,
    as_written,
    concatenate,
    follow,
    pick_keys,
    read_each,
    scatter,
    to_columns,
)
from monitor.sources.formats.plain_json import JsonDecoder, small_parts

T = TypeVar("T")

_LAST_ID = 2**31 - 1
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema
# The consumer does the waiting, and must not stop polling for long.
_DEFAULTS = {"timeout": 5, "max.retries": 0}
_BASE64 = re.compile(r"[A-Za-z0-9+/]*=*")
_NUMERIC = ("timeout", "retries", "cache.")

# Counting reads these as they are stored, far faster than as objects.
_LEFT_RAW = ("timestamp-millis", "timestamp-micros", "timestamp-nanos", "uuid")

log = logging.getLogger(__name__)

_BUILT_IN = ("google/protobuf/", "google/type/", "confluent/")
_FREE_FORM = ("google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue")
# By convention these mean "not recorded", which is no group and no refusal.
_NO_ANSWER = re.compile(r"(^|_)(UNSPECIFIED|UNKNOWN)$", re.IGNORECASE)
_NEVER_SET = re.compile(r"(^|_)(UNSPECIFIED|UNKNOWN|UNSET|NOT_SET|UNDEFINED)(_|$)", re.IGNORECASE)
_AS_VALUE = {
    "google.protobuf.Timestamp": lambda time: time.seconds + time.nanos / 1e9,
    "google.type.Date": lambda date: f"{date.year:04}-{date.month:02}-{date.day:02}",
    "confluent.type.Decimal": lambda number: _decimal(number.value, number.scale),
}
"""How to read the message types that stand for a single value."""

_HEADER = "__value_schema_id"
_PREFIX_BYTES = {0: 1 + 4, 1: 1 + 16}
"""By first byte: an id follows it, or a GUID."""
_SCHEMAS_KEPT = 1000


class Registry:
    def __init__(self, settings: SchemaRegistry) -> None:
        options: dict[str, Any] = {**_DEFAULTS, "url": settings.url}
        try:
            for name, value in settings.options.items():
                options[name] = float(value) if any(part in name for part in _NUMERIC) else value
            # A client's cache does not tell a Protobuf schema's text from its descriptor.
            self._texts = SchemaRegistryClient(options)
            self._descriptors = SchemaRegistryClient(options)
        except (ValueError, TypeError, OSError) as error:
            unknown = str(error).startswith("Unrecognized")  # other messages may quote a secret
            cause = str(error) if unknown else f"a value is not usable ({type(error).__name__})"
            raise InputError(f"schema_registry.options: {cause}") from None

    def schema(self, name: int | UUID) -> Schema:
        """A Protobuf schema comes as a base64 descriptor."""
        if isinstance(name, int) and not 0 < name <= _LAST_ID:
            raise UnreadableError("unknown_schema")

        def fetch(client: SchemaRegistryClient, form: str | None) -> Schema:
            if isinstance(name, int):
                return client.get_schema(name, fmt=form)
            return client.get_schema_by_guid(str(name), form)

        schema = self._asking(lambda: fetch(self._texts, None))
        if schema.schema_type == "PROTOBUF":
            schema = self._asking(lambda: fetch(self._descriptors, "serialized"))
            self._require_descriptor(schema)
        return schema

    def references(
        self, schema: Schema, skip: Callable[[str], bool] = lambda _: False
    ) -> Iterator[tuple[str, str]]:
        """The name and text of each schema that this one builds on, once, the deepest first."""
        protobuf = schema.schema_type == "PROTOBUF"
        client, form = (self._descriptors, "serialized") if protobuf else (self._texts, None)
        seen = set()

        def fetch(reference: Any) -> Schema:
            subject, version = reference.subject, reference.version
            return self._asking(lambda: client.get_version(subject, version, True, form).schema)

        def walk(schema: Schema) -> Iterator[tuple[str, str]]:
            for reference in schema.references or ():
                name = str(reference.name)
                if name not in seen and not skip(name):
                    seen.add(name)
                    referenced = fetch(reference)
                    yield from walk(referenced)
                    yield name, str(referenced.schema_str)

        return walk(schema)

    def _require_descriptor(self, schema: Schema) -> None:
        if _BASE64.fullmatch(str(schema.schema_str)):
            return
        # The text must not stay in the cache, or an upgrade would go unnoticed.
        self._descriptors.clear_caches()  # type: ignore[no-untyped-call]
        raise SourceUnavailableError(
            "the schema registry gives Protobuf schemas only as text: it ignores"
            " `format=serialized`, as Redpanda does before 25.2. Upgrade it; the records wait"
        )

    def _asking(self, ask: Callable[[], T]) -> T:
        """Raises UnreadableError if there is no such schema, and else SourceUnavailableError."""
        try:
            return ask()
        except SchemaRegistryError as error:
            status = error.http_status_code
            if status == 404 and (error.error_code in _NOT_FOUND or self._is_a_registry()):
                raise UnreadableError("unknown_schema") from None
            hint = {401: "credentials", 403: "credentials", 404: "URL"}.get(status, "health")
            message = f"the schema registry answered {status}; check its {hint}"
        except Exception as error:  # the network, OAuth, or a proxy's page in place of JSON
            message = f"the schema registry is out of reach ({type(error).__name__})"
        raise SourceUnavailableError(message)

    def _is_a_registry(self) -> bool:
        """A bare 404 comes from a wrong URL, or from a registry too old to know GUIDs."""
        try:
            self._texts.get_schema(_LAST_ID)
        except Exception as error:
            return isinstance(error, SchemaRegistryError) and error.error_code in _NOT_FOUND
        return True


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


class ProtobufReader:
    """Reads the messages of one schema.

    Unless proto3 marks a number or boolean `optional`, it is the same unset as 0 or false. Such a
    zero is read as missing in the fields named by the argument `optional`, and else as a value.
    """

    def __init__(
        self, schema: Schema, registry: Registry, fields: Sequence[str], optional: Collection[str]
    ) -> None:
        self._fields, self._optional = fields, optional
        self._warned: set[str] = set()
        self._pool = descriptor_pool.DescriptorPool()
        references = registry.references(schema, skip=lambda name: name.startswith(_BUILT_IN))
        for name, text in (*references, ("<the schema>", str(schema.schema_str))):
            self._file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
            self._file.name = name
            self._add(self._file)
        self._first = self._class_at([0])

    def cells(self, payloads: Sequence[bytes], /) -> tuple[Cells, dict[int, str]]:
        messages, unreadable = read_each(self._read, payloads)
        by_type = defaultdict(list)
        for row, message in enumerate(messages):
            if message is not None:
                by_type[type(message)].append(row)
        parts = []
        for kind, rows in by_type.items():
            alike = [messages[row] for row in rows]
            read = partial(self._values, kind.DESCRIPTOR, alike)
            cells = {name: read(name.split("."), name) for name in self._fields}
            parts.append((rows, cells))
        return scatter(parts, self._fields, len(payloads)), unreadable

    def records(self, payloads: Sequence[bytes], /) -> list[dict[str, Any]]:
        def whole(payload: bytes) -> dict[str, Any]:
            return MessageToDict(
                self._read(payload),
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
            )

        return list(filter(None, _each_or_none(whole, payloads)))

    def _values(self, kind: Any, messages: list[Any], path: Sequence[str], name: str) -> list[Any]:
        """What each message, all of one type and none absent, holds at the rest of a path."""
        if kind.full_name in _FREE_FORM:
            return follow(_each_or_none(MessageToDict, messages), path)
        if not path and kind.file.name == "google/protobuf/wrappers.proto":
            return _scalars(kind.fields_by_name["value"], [each.value for each in messages])
        if not path:
            return _each_or_none(_AS_VALUE.get(kind.full_name, lambda _: None), messages)
        field = kind.fields_by_name.get(path[0])
        if field is None:
            return [None] * len(messages)
        values, rest = list(map(attrgetter(field.name), messages)), path[1:]
        if field.is_repeated:
            field, values = _elements(field, values, rest[0] if rest else None)
            rest = rest[1:]
        elif field.has_presence:
            present = map(methodcaller("HasField", field.name), messages)
            values = [value if has else None for value, has in zip(values, present, strict=True)]
        else:
            return self._with_zeros_judged(follow(_scalars(field, values), rest), name)
        if field.message_type:
            present_values = [value for value in values if value is not None]
            inner = iter(self._values(field.message_type, present_values, rest, name))
            return [None if value is None else next(inner) for value in values]
        return follow(_scalars(field, values), rest)

    def _with_zeros_judged(self, values: list[Any], name: str) -> list[Any]:
        """Of a field whose 0 or false is left off the wire, as if it were unset."""
        if 0 not in values:
            return values
        if name not in self._warned:
            self._warned.add(name)
            log.warning(
                "Protobuf cannot tell whether '%s' is unset or is 0 or false, so fairmon reads"
                " both as %s. Mark the field `optional` in the schema to tell them apart",
                name,
                "missing" if name in self._optional else "a value",
            )
        return [value or None for value in values] if name in self._optional else values

    def _read(self, payload: bytes) -> Any:
        """The payload starts with the path to its message type in the file; 0 is the first."""
        if payload[0] == 0:
            return self._first.FromString(payload[1:])
        framing = SchemaId("PROTOBUF")
        body = framing.from_bytes(BytesIO(bytes(5) + payload)).read()
        return self._class_at(framing.message_indexes or [0]).FromString(body)

    def _class_at(self, indexes: Sequence[int]) -> Any:
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            if index < 0:
                raise IndexError(index)
            names.append(types[index].name)
            types = types[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, names))))

    def _add(self, file: Any) -> None:
        for name in file.dependency:
            if name.startswith(_BUILT_IN):
                built_in = descriptor_pool.Default().FindFileByName(name)
                self._add(FileDescriptorProto.FromString(built_in.serialized_pb))
        self._pool.Add(file)


def _elements(field: Any, containers: list[Any], step: str | None) -> tuple[Any, list[Any]]:
    """One element of each map or list, and the field that describes it."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        return field.message_type.fields_by_name["value"], [_at_key(m, step) for m in containers]
    if step is None:
        return field, [values[0] if len(values) == 1 else None for values in containers]
    return field, follow(list(map(list, containers)), [step])


def _at_key(mapping: Any, step: str | None) -> Any:
    return next((mapping[key] for key in mapping if str(key) == step), None)


def _each_or_none(read: Callable[[Any], Any], messages: Sequence[Any]) -> list[Any]:
    values, _ = read_each(read, messages)
    return values


def _decimal(unscaled: bytes, scale: int) -> Decimal:
    return Decimal(int.from_bytes(unscaled, signed=True)).scaleb(-scale)


def _scalars(field: Any, values: list[Any]) -> list[Any]:
    """Gives an enum's values by their names, and 32-bit numbers as they were written."""
    if field.enum_type:
        names = {}
        for value in reversed(field.enum_type.values):
            missing = (_NO_ANSWER if value.number else _NEVER_SET).search(value.name)
            names[value.number] = None if missing else value.name
        return [names.get(value, value) for value in values]
    return as_written(values) if field.type == FieldDescriptor.TYPE_FLOAT else values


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
