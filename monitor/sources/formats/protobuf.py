"""Protobuf messages of one schema file, read by its descriptor: no generated code is needed."""

import base64
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from functools import partial
from io import BytesIO
from operator import attrgetter, methodcaller
from typing import Any

# Importing it registers the files that a schema may import without a reference.
import confluent_kafka.schema_registry.protobuf  # noqa: F401
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from monitor.sources.cells import Cells, as_written, follow, scatter
from monitor.sources.formats.registry import Registry
from monitor.sources.records import read_each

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
