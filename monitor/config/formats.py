"""How the messages of a topic are written."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from monitor.config.base import Section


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
