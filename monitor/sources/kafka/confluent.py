"""The confluent-kafka adapter."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from operator import itemgetter
from typing import Any

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined, unused-ignore]

from monitor.config.kafka import Kafka
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.kafka.client import (
    SESSION_TIMEOUT_MS,
    TIMEOUT,
    Letter,
    Message,
    MessageParts,
    Partition,
    Topic,
)

_AT_ONCE = 1000
_MESSAGE: Any = ck.Message


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as error:
        raise SourceUnavailableError(f"Kafka: {error.args[0].str()}") from None


def _listed(offsets: Mapping[Partition, int]) -> list[ck.TopicPartition]:
    return [ck.TopicPartition(*partition, offset) for partition, offset in offsets.items()]


class ConfluentReader:
    def __init__(self, config: dict[str, Any], offsets: Mapping[Partition, int]) -> None:
        self._start = offsets
        self._consumer = ck.Consumer(config | {"auto.offset.reset": "error"})
        self._consumer.assign(_listed(offsets))

    def poll(self, seconds: float) -> list[Message]:
        with _translated():
            messages = self._consumer.consume(_AT_ONCE, seconds)
            for error in filter(None, map(_MESSAGE.error, messages)):
                raise ck.KafkaException(error)
        return messages

    def positions(self) -> dict[Partition, int]:
        with _translated():
            found = self._consumer.position(_listed(self._start))
        # Until something is read, the client's position is a negative code.
        return {
            partition: max(start, own.offset)
            for (partition, start), own in zip(self._start.items(), found, strict=True)
        }

    def close(self) -> None:
        with suppress(ck.KafkaException):
            self._consumer.close()


class ConfluentClient:
    parts = MessageParts(
        _MESSAGE.topic,
        _MESSAGE.partition,
        _MESSAGE.offset,
        _MESSAGE.key,
        _MESSAGE.value,
        _MESSAGE.headers,
        len,
        lambda messages: map(itemgetter(1), map(_MESSAGE.timestamp, messages)),
    )

    def __init__(self, settings: Kafka) -> None:
        self._common: dict[str, Any] = {
            "bootstrap.servers": ",".join(settings.bootstrap_servers),
            "client.id": "fairmon",
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 2000,
            "log_level": 3,
            "logger": logging.getLogger("confluent_kafka"),
            **settings.options,
        }
        self._consuming: dict[str, Any] = {
            "session.timeout.ms": SESSION_TIMEOUT_MS,
            "fetch.queue.backoff.ms": 10,
            "queued.max.messages.kbytes": 16_384,
            "topic.metadata.refresh.interval.ms": 30_000,
            **self._common,
            "group.id": settings.group_id,
            "enable.auto.commit": False,
            "enable.partition.eof": False,
            "isolation.level": "read_committed",
        }
        if settings.options.get("group.protocol") == "consumer":
            del self._consuming["session.timeout.ms"]  # the broker sets it
        self._subscribed = False
        try:
            self._admin = AdminClient(self._common)
            self._member = ck.Consumer(self._consuming)
        except ck.KafkaException as error:
            raise InputError(f"source.kafka.options: {error.args[0].str()}") from None

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        self._admin.poll(0)  # delivers its log
        asked = self._admin.describe_topics(ck.TopicCollection([*topics]), request_timeout=TIMEOUT)
        found = {}
        for name, answer in asked.items():
            error: Any = answer.exception()
            if error and error.args[0].code() == ck.KafkaError.UNKNOWN_TOPIC_OR_PART:
                continue
            with _translated():
                topic = answer.result()
            led = {part.id: part.leader is not None for part in topic.partitions}
            halves = (
                topic.topic_id.get_most_significant_bits(),
                topic.topic_id.get_least_significant_bits(),
            )
            id_ = "".join(f"{half % 2**64:016x}" for half in halves)
            found[name] = Topic(id_ if any(halves) else "", led)
        return found

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        wanted = [ck.TopicPartition(*partition) for partition in partitions]
        with _translated():
            starts, ends = (
                self._admin.list_offsets(dict.fromkeys(wanted, edge), request_timeout=TIMEOUT)
                for edge in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
            )
            return {
                partition: (starts[own].result().offset, ends[own].result().offset)
                for partition, own in zip(partitions, wanted, strict=True)
            }

    def share(self, topics: Collection[str]) -> set[Partition]:
        with _translated():
            if not self._subscribed:
                self._member.subscribe([*topics])
                self._subscribed = True
            self._member.consume(_AT_ONCE, 0)
            assigned = self._member.assignment()
            self._member.pause(assigned)
        return {Partition(own.topic, own.partition) for own in assigned}

    def report(self, offsets: Mapping[Partition, int]) -> None:
        with suppress(ck.KafkaException):
            self._member.commit(offsets=_listed(offsets), asynchronous=True)
            self._member.poll(0)

    def open(self, offsets: Mapping[Partition, int]) -> ConfluentReader:
        with _translated():
            return ConfluentReader(self._consuming, offsets)

    @cached_property
    def _producer(self) -> ck.Producer:
        unbounded = {"queue.buffering.max.messages": 0, "message.max.bytes": 16 << 20}
        return ck.Producer(self._common | unbounded | {"message.timeout.ms": TIMEOUT * 1000})

    def send(self, topic: str, letters: Sequence[Letter]) -> None:
        errors: list[ck.KafkaError | None] = []
        with _translated():
            for key, value, headers in letters:
                self._producer.produce(
                    topic, value, key, headers=[*headers], on_delivery=lambda e, _: errors.append(e)
                )
            self._producer.flush()
            for error in filter(None, errors):
                raise ck.KafkaException(error)

    def close(self) -> None:
        with suppress(ck.KafkaException):
            self._member.close()
