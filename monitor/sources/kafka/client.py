"""What the consumer loop needs of a Kafka client.

Reading and group membership use separate connections. The group only divides the partitions, and
a reader is opened at the stored offsets and never moved, so no rebalance can make it skip a record.
Every method raises SourceUnavailableError for what may pass, and InputError for wrong options.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from monitor.config.kafka import Kafka
from monitor.errors import InputError

TIMEOUT = 5
"""Seconds that any one request may take."""
SESSION_TIMEOUT_MS = 10_000

Message = Any
"""The client's own object, read through `MessageParts`: a wrapper would cost more than counting."""
Headers = Sequence[tuple[str, bytes | None]]


class Partition(NamedTuple):
    topic: str
    number: int


class Topic(NamedTuple):
    id: str
    """Differs once the topic is re-created. Empty before Kafka 2.8."""
    led: dict[int, bool]
    """Whether each partition has a leader."""


class Letter(NamedTuple):
    """A message apart from any client or topic."""

    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class MessageParts(NamedTuple):
    topic: Callable[[Message], str]
    partition: Callable[[Message], int]
    offset: Callable[[Message], int]
    key: Callable[[Message], bytes | None]
    value: Callable[[Message], bytes | None]
    headers: Callable[[Message], Headers | None]
    size: Callable[[Message], int]
    milliseconds: Callable[[Sequence[Message]], Any]
    """An iterable of the messages' timestamps."""

    def copy(self, message: Message) -> Letter:
        return Letter(self.key(message), self.value(message), self.headers(message) or ())


class Reader(Protocol):
    """Reads committed records in order. An offset out of range is an error, never a jump."""

    def poll(self, seconds: float) -> list[Message]: ...

    def positions(self) -> dict[Partition, int]:
        """Past all that `poll` returned, and past the markers and aborted records that it hid."""

    def close(self) -> None: ...


class Client(Protocol):
    """For one thread at a time."""

    parts: MessageParts

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Those that exist. It creates none."""

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        """Each log's first offset, and the one after its last, uncommitted records included."""

    def share(self, topics: Collection[str]) -> set[Partition]:
        """Joins the group and stays in it. Returns the partitions that are this member's now."""

    def report(self, offsets: Mapping[Partition, int]) -> None:
        """Tells Kafka the group's progress, for lag tools. It neither waits nor raises."""

    def open(self, offsets: Mapping[Partition, int]) -> Reader: ...

    def send(self, topic: str, letters: Sequence[Letter]) -> None:
        """Returns once all are in the log."""

    def close(self) -> None: ...


_FIXED = ("auto_offset_reset", "enable_auto_commit", "isolation_level", "group_id")


def connect(settings: Kafka) -> Client:
    """Checks the options. It does not wait for a broker."""
    for name in settings.options:
        if name.replace(".", "_") in _FIXED:
            raise InputError(f"source.kafka.options: remove '{name}'; exact counts depend on it")
    if settings.client == "kafka-python":
        from monitor.sources.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(settings)
    try:
        from monitor.sources.kafka.confluent import ConfluentClient
    except ImportError:
        raise InputError("source.kafka.client: install fairmon's `confluent` extra") from None
    return ConfluentClient(settings)
