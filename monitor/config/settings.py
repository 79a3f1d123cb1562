"""The settings file as a whole, with where decisions are in Kafka and how they are written."""

from collections.abc import Collection
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from monitor.config.base import Section, first_repeated, listed
from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Duration
from monitor.config.model import Model, topic_kinds
from monitor.config.reading import FileOptions
from monitor.config.records import Kind, Name, Values
from monitor.errors import InputError

REMEMBER_IDS = 2_000_000


class SchemaRegistry(Section):
    url: str = Field(repr=False)
    """The registry's address; commas separate several."""
    options: dict[str, str] = Field(default_factory=dict, repr=False)
    """Passed to confluent-kafka's client, such as `basic.auth.user.info`."""

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value

    @field_validator("url")
    @classmethod
    def _http(cls, urls: str) -> str:
        if not all(url.strip().startswith(("http://", "https://")) for url in urls.split(",")):
            raise ValueError("write an address like https://registry.example.com:8081")
        return urls


class Format(Section):
    type: Literal["json", "avro", "protobuf", "json_schema", "kserve"] = "json"
    """`avro`, `protobuf` and `json_schema` need `schema_registry`."""
    schema_registry: SchemaRegistry | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_type(cls, value: object) -> object:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("type", mode="before")
    @classmethod
    def _any_spelling(cls, name: object) -> object:
        return "_".join(name.lower().replace("-", " ").split()) if isinstance(name, str) else name

    @model_validator(mode="after")
    def _registry_fits(self) -> Self:
        registered = self.type in ("avro", "protobuf", "json_schema")
        if registered and self.schema_registry is None:
            raise ValueError(f"write {{type: {self.type}, schema_registry: <its URL>}}")
        if self.schema_registry and not registered:
            raise ValueError("with `schema_registry`, set `type` to avro, protobuf or json_schema")
        return self


class Kafka(Section):
    bootstrap_servers: Annotated[tuple[str, ...], BeforeValidator(listed), Field(min_length=1)]
    topics: Values = Field(min_length=1)
    group_id: str = "fairmon"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    """`confluent` is about three times as fast, and needs the extra of that name."""
    options: dict[str, str] = Field(default_factory=dict, repr=False)
    """Passed to the client, under the client's own names."""
    format: Format = Format()
    start: Literal["earliest", "latest"] = "earliest"
    """Where a topic is first read. `latest` suits one whose past you have backfilled."""
    dead_letter_topic: str | None = None
    """Where rejected records are copied, with the reason in a header."""


class SourceSection(Section):
    kafka: Kafka


Right = Literal["send", "read", "act"]


class Token(Section):
    """A token that may do one kind of thing."""

    name: Name
    """The record names it as the author of what it writes."""
    token: SecretStr = Field(min_length=16)
    may: Right
    """`send` posts records. `read` gets pages, metrics and JSON. `act` also writes the record."""
    name_from: str | None = Field(None, pattern=r"^[\w-]+$")
    """The header in which a sign-on proxy names the person, such as X-Forwarded-User."""

    def allows(self, right: Right) -> bool:
        return right == self.may or (right, self.may) == ("read", "act")


class Included(Section):
    """A file that `include` names."""

    models: tuple[Model, ...] = ()


class Settings(Section):
    source: SourceSection | None = None
    """Without it, decisions come by HTTP alone."""
    store: str = Field("sqlite:///fairmon.db", repr=False)
    """`sqlite:///path`, or `postgresql://...` for replicas."""
    listen: str = "127.0.0.1:11980"
    """`host:port`. Any host but loopback needs `token` or `tokens`."""
    token: SecretStr | None = Field(None, min_length=16)
    """What HTTP clients send, as a bearer token or as a password. It may do everything."""
    tokens: tuple[Token, ...] = ()
    """Further tokens, each with a name and a right."""
    secret: SecretStr | None = Field(None, min_length=16)
    """What ids are hashed with. Default: a file that is made on first use. Replicas share it."""
    grafana_url: str | None = Field(None, pattern=r"^https?://[^\s#]+$")
    """Where a browser reaches Grafana. The pages then link to their dashboards."""
    evaluate_every: Duration = 15
    windows: tuple[Duration, ...] = Field((HOUR, DAY, WEEK), min_length=1)
    """The windows that are exported as metrics."""
    remember_ids: int = Field(REMEMBER_IDS, ge=1000, le=100_000_000)
    """A record that a stream sends again is dropped while it is among this many latest."""
    retention: Duration | None = Field(None, ge=12 * WEEK)
    """Counts older than this are deleted, and such records rejected. Default: kept."""
    files: FileOptions = FileOptions()
    include: Values = ()
    """Files that hold more `models`, relative to this one, as in teams/*.yaml."""
    models: tuple[Model, ...] = Field(min_length=1)

    @field_validator("store")
    @classmethod
    def _known_store(cls, url: str) -> str:
        schemes = "sqlite:///", "postgresql://", "postgres://", "postgresql+psycopg://"
        if not url.startswith(schemes) or url.endswith(":memory:"):
            raise ValueError("write sqlite:///path/to/file.db or postgresql://user@host/database")
        return url

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError("write host:port, as in 127.0.0.1:11980")
        return listen

    @field_validator("windows")
    @classmethod
    def _whole_buckets(cls, windows: tuple[float, ...]) -> tuple[float, ...]:
        for window in windows:
            bucket = HOUR if window > HOUR else MINUTE
            if window % bucket or window > 4 * WEEK:
                raise ValueError("write whole minutes up to 1h, and whole hours from there to 4w")
        return tuple(sorted(set(windows)))

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if repeated := first_repeated(model.name for model in self.models):
            raise ValueError(f"models: the name '{repeated}' stands twice; rename one")
        return self

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        secrets = [self.token, *(one.token for one in self.tokens)]
        if first_repeated(one.get_secret_value() for one in secrets if one):
            raise ValueError("tokens: two are the same, so neither could be told; make each anew")
        if not any(secrets) and not is_loopback(self.address[0]):
            raise ValueError(
                "listen: beyond loopback a token is needed; add `token: ${FAIRMON_TOKEN}`"
            )
        return self

    @model_validator(mode="after")
    def _topics_fit(self) -> Self:
        if self.source is None and self.topics:
            raise ValueError("joins: `topics` needs `source.kafka`; add it, or remove them")
        if self.source and self.source.kafka.dead_letter_topic in self.topics:
            raise ValueError("source.kafka.dead_letter_topic: name a topic that is not read")
        return self

    def require_times(self) -> None:
        timeless = [model.name for model in self.models if not model.fields.time]
        if timeless:
            raise InputError(
                f"set `fields.time` for '{timeless[0]}': history needs each decision's time"
            )

    def with_only(self, names: Collection[str] | None) -> Self:
        """The same settings with just the models of these names, if any are given."""
        models = [model for name in dict.fromkeys(names or ()) for model in self.chosen(name)]
        return self.model_copy(update={"models": tuple(models)}) if models else self

    @property
    def owners(self) -> dict[str, str]:
        """By model."""
        return {model.name: model.owner for model in self.models}

    def token_to_send(self) -> str | None:
        tokens = [self.token, *(one.token for one in self.tokens if one.allows("send"))]
        return next((token.get_secret_value() for token in tokens if token), None)

    def chosen(self, name: str | None) -> tuple[Model, ...]:
        """The model of this name, or all models if none is named."""
        names = [model.name for model in self.models]
        if name is not None and name not in names:
            raise InputError(f"no model is named '{name}'; the settings have {', '.join(names)}")
        return tuple(model for model in self.models if name in (None, model.name))

    @property
    def topics(self) -> dict[str, Kind]:
        """Every Kafka topic to read, and what its records are."""
        return topic_kinds(self.source.kafka.topics if self.source else (), self.models)

    @property
    def sqlite_path(self) -> Path | None:
        is_sqlite = self.store.startswith("sqlite:///")
        return Path(self.store.removeprefix("sqlite:///").partition("?")[0]) if is_sqlite else None

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
