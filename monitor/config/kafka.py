"""Where decisions are in Kafka, and how to connect."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from monitor.config.base import Section, listed
from monitor.config.formats import Format
from monitor.config.outcomes import Values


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
