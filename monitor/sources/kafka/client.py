"""What the consumer loop needs of a Kafka client.

Reading and group membership use separate connections. The group only divides the partitions, and
a reader is opened at the stored offsets and never moved, so no rebalance can make it skip a record.
Every method raises SourceUnavailableError for what may pass, and InputError for wrong options.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

from monitor.errors import InputError, SourceUnavailableError

TIMEOUT = 5
"""Seconds that any one request may take."""
SESSION_TIMEOUT_MS = 10_000

Message = Any
"""The client's own object, read through `MessageParts`: a wrapper would cost more than counting."""


class Partition(NamedTuple):
    topic: str
    number: int


class Topic(NamedTuple):
    id: str
    """Differs once the topic is re-created. Empty before Kafka 2.8."""
    led: list[Partition]
    """The partitions that have a leader."""
    leaderless: list[Partition]

    @classmethod
    def of(cls, name: str, topic_id: str, has_leader: Mapping[int, bool]) -> "Topic":
        led = [Partition(name, number) for number in has_leader if has_leader[number]]
        leaderless = [Partition(name, number) for number in has_leader if not has_leader[number]]
        return cls(topic_id, led, leaderless)


class Letter(NamedTuple):
    """A message apart from any client or topic."""

    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


class MessageParts(NamedTuple):
    """How to read each part of one client's messages."""

    topic: Callable[[Message], str]
    partition: Callable[[Message], int]
    offset: Callable[[Message], int]
    key: Callable[[Message], bytes | None]
    value: Callable[[Message], bytes | None]
    headers: Callable[[Message], Sequence[tuple[str, bytes | None]] | None]
    size: Callable[[Message], int]
    milliseconds: Callable[[Sequence[Message]], Any]
    """An iterable of the messages' timestamps."""

    def copy(self, message: Message) -> Letter:
        return Letter(self.key(message), self.value(message), self.headers(message) or ())


class Unreadable(NamedTuple):
    """A record that the client could not unpack, and has passed over."""

    partition: Partition
    offset: int
    reason: str


class Polled(NamedTuple):
    messages: list[Message]
    unreadable: Sequence[Unreadable] = ()


class PartitionReader(Protocol):
    """Reads committed records in order. An offset out of range is an error, never a jump."""

    def poll(self, seconds: float) -> Polled: ...

    def positions(self) -> dict[Partition, int]:
        """The offsets past all that `poll` returned, and the markers and aborts that it hid."""

    def close(self) -> None: ...


class Client(Protocol):
    """A connection to Kafka, for one thread at a time."""

    parts: MessageParts

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """The topics that exist. It creates none. One that an ACL hides is an error."""

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        """Each log's first offset, and the one after its last, uncommitted records included."""

    def share(self, topics: Collection[str]) -> set[Partition]:
        """Joins the group and stays in it. Returns the partitions that are this member's now."""

    def report(self, offsets: Mapping[Partition, int]) -> None:
        """Tells Kafka the group's progress, for lag tools. It neither waits nor raises."""

    def open(self, offsets: Mapping[Partition, int]) -> PartitionReader: ...

    def send(self, topic: str, letters: Sequence[Letter]) -> None:
        """Returns once all are in the log."""

    def close(self) -> None: ...


def denied(topics: Collection[str]) -> SourceUnavailableError:
    return SourceUnavailableError(
        f"Kafka's ACLs deny this user the topic '{min(topics)}'; grant Read on the topics to"
        " count, and Write on the dead-letter topic"
    )


def denied_group(group: str) -> SourceUnavailableError:
    return SourceUnavailableError(
        f"Kafka's ACLs deny this user the group '{group}', by which replicas divide the"
        " partitions; grant Read on it, or set `group_id` to one that is allowed"
    )


def imported(option: str, name: str) -> Any:
    """What an option names as `package.module:name`, where a client wants code and not text."""
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        # The text is not shown: it may be a token that was written here by mistake.
        raise InputError(
            f"source.kafka.options.{option}: this cannot be imported; write"
            " `package.module:name`, for a module that is installed or on PYTHONPATH"
        ) from None
