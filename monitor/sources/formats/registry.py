"""Fetches schemas from a Schema Registry, and tells an outage from a schema that is not there."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from monitor.config.formats import SchemaRegistry
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.records import UnreadableError

T = TypeVar("T")

_LAST_ID = 2**31 - 1
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema
# The consumer does the waiting, and must not stop polling for long.
_DEFAULTS = {"timeout": 5, "max.retries": 0}
_BASE64 = re.compile(r"[A-Za-z0-9+/]*=*")
_NUMERIC = ("timeout", "retries", "cache.")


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
