"""The confluent-kafka adapter."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from operator import itemgetter, methodcaller
from typing import Any

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined, unused-ignore]

from monitor.config.settings import Kafka
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.kafka.client import (
    SESSION_TIMEOUT_MS,
    TIMEOUT,
    Letter,
    Message,
    MessageParts,
    Partition,
    Polled,
    Topic,
    Unreadable,
    denied,
    denied_group,
    imported,
)

_AT_ONCE = 1000
_MESSAGE: Any = ck.Message
"""Its methods are mapped over many messages, which runs no Python code for each."""
_read_headers = methodcaller("headers")
_ELAPSED = re.compile(r" \(after \d+ms in state .*")
_ROOMY = {"receive.message.max.bytes": 1 << 30}
"""How far the client unpacks a batch. Its default is 100 MB."""


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as error:
        raise SourceUnavailableError(f"Kafka: {error.args[0].str()}") from None


def _unavailable(error: Any, topic: str) -> SourceUnavailableError:
    if error.code() == ck.KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return denied([topic])
    return SourceUnavailableError(f"Kafka: {error.str()}")


def _listed(offsets: Mapping[Partition, int]) -> list[ck.TopicPartition]:
    return [ck.TopicPartition(*partition, offset) for partition, offset in offsets.items()]


def _headers(message: Message) -> Any:
    """A message with a header's name that is not UTF-8 is taken to have no headers.

    The client then returns a broken list and leaves an error set. Only a call from C, such as
    methodcaller's, is sure to notice that.
    """
    try:
        return _read_headers(message)
    except (UnicodeDecodeError, SystemError):
        message.set_headers([])
        return None


def _as_hex(topic_id: Any) -> str:
    """The same text as kafka-python gives, so that a store can change its client."""
    halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else ""


def _is_packed_too_far(message: Message) -> bool:
    return bool(message.error()) and message.error().code() == ck.KafkaError._BAD_COMPRESSION


class ConfluentReader:
    def __init__(self, config: dict[str, Any], offsets: Mapping[Partition, int]) -> None:
        self._open(config | {"auto.offset.reset": "error"}, offsets)

    def _open(self, config: dict[str, Any], offsets: Mapping[Partition, int]) -> None:
        self._config = config
        self._start = dict(offsets)
        self._consumer = ck.Consumer(config)
        self._consumer.assign(_listed(offsets))

    def poll(self, seconds: float) -> Polled:
        with _translated():
            messages = self._consumer.consume(_AT_ONCE, seconds)
            if not any(map(_MESSAGE.error, messages)):
                return Polled(messages)
            stuck = {}
            for message in filter(_MESSAGE.error, messages):
                if message.error().code() == ck.KafkaError.GROUP_AUTHORIZATION_FAILED:
                    continue  # the client looks the group up, but reading does not need it
                if not _is_packed_too_far(message):
                    raise _unavailable(message.error(), str(message.topic()))
                stuck[Partition(_MESSAGE.topic(message), _MESSAGE.partition(message))] = message
            readable = [message for message in messages if not message.error()]
            return Polled(readable, self._pass_over(stuck) if stuck else ())

    def _pass_over(self, stuck: Mapping[Partition, Message]) -> list[Unreadable]:
        """The client cannot unpack these partitions' next batches, and would try for ever.

        A record alone in its batch is rejected unread. For a batch of several, the client gets
        more room. If that is too little, its records are rejected one by one.
        """
        positions = self.positions()
        config = self._config
        passed = []
        for partition, failure in stuck.items():
            first = failure.offset()
            alone = self._is_alone(partition, first)
            if alone or _ROOMY.items() <= self._config.items():
                offset = max(first, positions[partition])
                positions[partition] = offset + 1
                reason = "too_large" if alone else "unreadable_batch"
                passed.append(Unreadable(partition, offset, reason))
            else:
                config = config | _ROOMY
        self.close()
        self._open(config, positions)
        return passed

    def _is_alone(self, partition: Partition, first: int) -> bool:
        """Asked for the next offset, the broker sends the same batch only if that holds it."""
        settings = {"enable.partition.eof": True, "isolation.level": "read_uncommitted"}
        with closing(ck.Consumer(self._config | settings)) as probe:
            probe.assign(_listed({partition: first + 1}))
            answer = probe.poll(TIMEOUT)
        if answer is None:
            raise SourceUnavailableError("Kafka: no answer in time")
        return not (_is_packed_too_far(answer) and answer.offset() == first)

    def positions(self) -> dict[Partition, int]:
        with _translated():
            found = self._consumer.position(_listed(self._start))
        # Until something is read, the client's position is a negative code.
        return {
            partition: max(start, reached.offset)
            for (partition, start), reached in zip(self._start.items(), found, strict=True)
        }

    def close(self) -> None:
        with suppress(ck.KafkaException):
            self._consumer.close()


class ConfluentClient:
    parts = MessageParts(
        topic=_MESSAGE.topic,
        partition=_MESSAGE.partition,
        offset=_MESSAGE.offset,
        key=_MESSAGE.key,
        value=_MESSAGE.value,
        headers=_headers,
        size=len,
        milliseconds=lambda messages: map(itemgetter(1), map(_MESSAGE.timestamp, messages)),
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
        if "oauth_cb" in settings.options:
            self._common["oauth_cb"] = imported("oauth_cb", settings.options["oauth_cb"])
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
        self._group_denied = False
        self._failure = ""
        """Why the last login failed. The request that needed it only times out."""
        watching: dict[str, Any] = {"error_cb": self._note_failure}
        try:
            self._admin = AdminClient(self._common | watching)
            self._member = ck.Consumer(self._consuming)
        except ck.KafkaException as error:
            raise InputError(f"source.kafka.options: {error.args[0].str()}") from None

    def _note_failure(self, error: ck.KafkaError) -> None:
        if error.code() in (ck.KafkaError._AUTHENTICATION, ck.KafkaError._SSL):
            self._failure = _ELAPSED.sub("", error.str())

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        asked = self._admin.describe_topics(ck.TopicCollection([*topics]), request_timeout=TIMEOUT)
        found = {}
        for name, answer in asked.items():
            error: Any = answer.exception()
            if error and error.args[0].code() == ck.KafkaError.UNKNOWN_TOPIC_OR_PART:
                continue
            self._admin.poll(0)  # delivers its log and its failures
            if error and self._failure:
                raise SourceUnavailableError(f"Kafka: {self._failure}")
            if error:
                raise _unavailable(error.args[0], name)
            self._failure = ""
            topic = answer.result()
            has_leader = {part.id: part.leader is not None for part in topic.partitions}
            found[name] = Topic.of(name, _as_hex(topic.topic_id), has_leader)
        return found

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        if not partitions:
            return {}
        wanted = [ck.TopicPartition(*partition) for partition in partitions]
        with _translated():
            starts, ends = (
                self._admin.list_offsets(dict.fromkeys(wanted, edge), request_timeout=TIMEOUT)
                for edge in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
            )
            return {
                partition: (starts[asked].result().offset, ends[asked].result().offset)
                for partition, asked in zip(partitions, wanted, strict=True)
            }

    def share(self, topics: Collection[str]) -> set[Partition]:
        with _translated():
            if not self._subscribed:
                self._member.subscribe([*topics])
                self._subscribed = True
            errors = map(_MESSAGE.error, self._member.consume(_AT_ONCE, 0))
            codes = {error.code() for error in errors if error}
            assigned = self._member.assignment()
            self._member.pause(assigned)
        # The client says so only once, and goes on trying.
        self._group_denied |= ck.KafkaError.GROUP_AUTHORIZATION_FAILED in codes
        self._group_denied &= not assigned
        if self._group_denied:
            raise denied_group(self._consuming["group.id"])
        return {Partition(part.topic, part.partition) for part in assigned}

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
                raise _unavailable(error, topic)

    def close(self) -> None:
        with suppress(ck.KafkaException):
            self._member.close()
