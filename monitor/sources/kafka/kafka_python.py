"""The kafka-python adapter."""

import logging
import re
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from functools import cached_property
from io import BytesIO
from itertools import chain
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec
import pyarrow as pa
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import OffsetSpec
from kafka.consumer.fetcher import Fetcher
from kafka.errors import (
    CorruptRecordError,
    GroupAuthorizationFailedError,
    KafkaConfigurationError,
    KafkaError,
    KafkaTimeoutError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from monitor.config.settings import Kafka
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.batch import MAX_RECORD_BYTES
from monitor.sources.kafka.client import (
    SESSION_TIMEOUT_MS,
    TIMEOUT,
    Letter,
    MessageParts,
    Partition,
    Polled,
    Topic,
    Unreadable,
    denied,
    denied_group,
    imported,
)

_AHEAD = 2 * MAX_RECORD_BYTES
"""The bytes kept unpacked: enough for any record that may count, with its key and headers."""
_STREAMED = {1: "gzip", 3: "lz4", 4: "zstd"}
"""The codecs, by Kafka's number, that are unpacked in parts. Snappy packs too little to need it."""
_TINY = 1024
"""A batch this small unpacks to at most 32 MiB, and is quicker unpacked at once."""

_AT_ONCE = 1000
_TIMEOUT_MS = TIMEOUT * 1000


class RejectedValue(str):
    """Stands as the value of a record that cannot be read, and gives the reason."""


class PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Unpacks batches so that one bad record costs no other.

    The client's own reader fails for good on a header's name that is not UTF-8, and holds a whole
    batch in memory however far it unpacks. It has no setting for either.
    """

    def __init__(self, offset: int, partition: Any, records: Any, **options: Any) -> None:
        super().__init__(offset, partition, _Batches(records), **options)


class _Batches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        return _Batch(batch._buffer) if isinstance(batch, DefaultRecordBatch) else batch


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int

    def __iter__(self) -> Iterator[Any]:
        rest = self._stream()
        ended = False
        for _ in range(self.records_count):
            if not ended and len(self._buffer) - self._pos < _AHEAD:
                for unread in range(self._pos - len(self._buffer), 0, -_AHEAD):
                    rest.read(min(unread, _AHEAD))  # the end of a record that was too large
                more = rest.read(2 * _AHEAD)
                self._buffer, self._pos = self._buffer[self._pos :] + more, 0
                ended = len(more) < 2 * _AHEAD
            try:
                yield self._read_msg()
            except (ValueError, IndexError, CorruptRecordError):
                yield self._pass_over()

    def _stream(self) -> Any:
        """What is not in the buffer yet."""
        if self.compression_type not in _STREAMED or len(self._buffer) < _TINY:
            self._maybe_uncompress()
            return BytesIO()
        packed = pa.BufferReader(self._buffer[self._pos :])
        self._buffer, self._pos = bytearray(), 0
        return pa.CompressedInputStream(packed, _STREAMED[self.compression_type])

    def _pass_over(self) -> Any:
        """A record starts with its length, attributes, time and offset."""
        length, start = decode_varint(self._buffer, self._pos)
        _, after_time = decode_varint(self._buffer, start + 1)
        offset = self.base_offset + decode_varint(self._buffer, after_time)[0]
        self._pos = start + length
        reason = RejectedValue("too_large" if length > MAX_RECORD_BYTES else "bad_header")
        return DefaultRecord(length, offset, -1, self.timestamp_type, None, reason, [])


class _LastFailure(logging.Filter):
    """Why a connection failed, such as a refused login. The client says so only in its log."""

    cause, time = "", 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Bootstrap connection to") and record.args:
            cause = str(list(record.args)[1])
            # The last try is cut short by the deadline, which says less than the tries before it.
            if not re.search("(?i)timed? ?out", cause) or record.created > self.time + TIMEOUT:
                self.cause, self.time = cause, record.created
        return False  # it repeats with each retry, and the error that follows says it once


_last_failure = _LastFailure()
logging.getLogger("kafka.net.manager").addFilter(_last_failure)
logging.getLogger("kafka.net.manager").setLevel(logging.WARNING)


@contextmanager
def _translated() -> Iterator[None]:
    started = time.time()
    try:
        yield
    except KafkaTimeoutError as error:
        cause = f" ({_last_failure.cause})" if _last_failure.time > started else ""
        if "disconnected" in cause:  # over TLS, the client may miss the broker's last words
            cause += "; a broker hangs up on a failed authentication or a wrong security_protocol"
        raise SourceUnavailableError(f"Kafka: {error}{cause}") from None
    except TopicAuthorizationFailedError as error:
        topics = error.args[0] if error.args else "?"
        raise denied(topics if isinstance(topics, set) else [topics]) from None
    except KafkaConfigurationError as error:
        raise InputError(f"source.kafka.options: {error}") from None
    except (KafkaError, OSError) as error:
        raise SourceUnavailableError(f"Kafka: {error}") from None


def _typed(name: str, text: str) -> object:
    """Settings hold text, and this client wants the type of its default."""
    defaults = KafkaConsumer.DEFAULT_CONFIG
    if name not in defaults:
        close = get_close_matches(name.replace(".", "_"), defaults, 1)
        hint = f"; did you mean '{close[0]}'?" if close else ""
        raise InputError(f"source.kafka.options: kafka-python has no '{name}'{hint}")
    if name == "sasl_oauth_token_provider":
        return _token_provider(imported(name, text))
    if name == "api_version":
        return tuple(int(part) for part in text.split(".") if part.isdecimal())
    if not isinstance(defaults[name], int | float) and not name.endswith("_bytes"):
        return text
    try:
        return msgspec.json.decode(text.lower(), type=bool | int | float)
    except msgspec.DecodeError:
        raise InputError(f"source.kafka.options.{name}: write a number, or true or false") from None


def _token_provider(named: Any) -> Any:
    provider = named() if isinstance(named, type) else named
    if not isinstance(provider, AbstractTokenProvider):
        raise InputError(
            "source.kafka.options.sasl_oauth_token_provider: name a subclass of"
            " kafka.net.sasl.oauth.AbstractTokenProvider"
        )
    return provider


class KafkaPythonReader:
    def __init__(self, consumer: KafkaConsumer, offsets: Mapping[Partition, int]) -> None:
        self._consumer = consumer
        self._partitions = {partition: TopicPartition(*partition) for partition in offsets}
        consumer._fetcher.PartitionRecords = PartitionRecords
        consumer.assign(list(self._partitions.values()))
        for partition, offset in offsets.items():
            consumer.seek(self._partitions[partition], offset)

    def poll(self, seconds: float) -> Polled:
        with _translated():
            polled = self._consumer.poll(seconds * 1000, _AT_ONCE)
        messages, unreadable = [], []
        for message in chain.from_iterable(polled.values()):
            if type(message.value) is RejectedValue:
                partition = Partition(message.topic, message.partition)
                unreadable.append(Unreadable(partition, message.offset, str(message.value)))
            else:
                messages.append(message)
        return Polled(messages, unreadable)

    def positions(self) -> dict[Partition, int]:
        with _translated():
            return {
                name: self._consumer.position(known, 0) for name, known in self._partitions.items()
            }

    def close(self) -> None:
        with suppress(KafkaError):
            self._consumer.close(timeout_ms=1000)


class _Member(threading.Thread):
    """Stays in the group, and reports progress. It reads no records.

    It polls without a pause, since the client throws away a join that completes between two polls.
    """

    def __init__(self, consumer: KafkaConsumer, topics: Collection[str]) -> None:
        super().__init__(name="kafka group", daemon=True)
        self.share: set[Partition] = set()
        self.progress: Mapping[Partition, int] = {}
        self.problem: Exception | None = None
        self._consumer = consumer
        self._leaving = threading.Event()
        if topics:
            consumer.subscribe([*topics])

    def run(self) -> None:
        reported: Mapping[Partition, int] = {}
        while not self._leaving.is_set():
            try:
                self._consumer.poll(500, 1)
                assigned = self._consumer.assignment()
                self._consumer.pause(*assigned)
                self.share, self.problem = set(map(Partition._make, assigned)), None
                if reported != self.progress:
                    reported = self.progress
                    marks = {
                        TopicPartition(*partition): OffsetAndMetadata(offset, "", -1)
                        for partition, offset in reported.items()
                    }
                    self._consumer.commit_async(marks)
            except (KafkaError, OSError) as error:
                self.problem = error
                self._leaving.wait(1)
        with suppress(KafkaError):
            self._consumer.close(timeout_ms=2000)

    def leave(self) -> None:
        self._leaving.set()
        self.join(3)


class KafkaPythonClient:
    parts = MessageParts(
        topic=attrgetter("topic"),
        partition=attrgetter("partition"),
        offset=attrgetter("offset"),
        key=attrgetter("key"),
        value=attrgetter("value"),
        headers=attrgetter("headers"),
        size=attrgetter("serialized_value_size"),
        milliseconds=lambda messages: map(attrgetter("timestamp"), messages),
    )

    def __init__(self, settings: Kafka) -> None:
        self._group_id = settings.group_id
        self._open = ExitStack()
        self._member: _Member | None = None
        self._producer: KafkaProducer | None = None
        self._config: dict[str, Any] = {
            "bootstrap_servers": list(settings.bootstrap_servers),
            "client_id": "fairmon",
            "allow_auto_create_topics": False,
            "bootstrap_timeout_ms": _TIMEOUT_MS,
            "reconnect_backoff_max_ms": 2000,
            "session_timeout_ms": SESSION_TIMEOUT_MS,
            "fetch_max_bytes": 16 << 20,
            "metadata_max_age_ms": 30_000,
            "metrics_enabled": False,
            **{name: _typed(name, text) for name, text in settings.options.items()},
        }
        needs_provider = self._config.get("sasl_mechanism") == "OAUTHBEARER"
        if needs_provider and "sasl_oauth_token_provider" not in self._config:
            raise InputError(
                "source.kafka.options: OAUTHBEARER needs `sasl_oauth_token_provider:"
                " package.module:Class`"
            )

    # It connects as it is made, so it is made on first use.
    @cached_property
    def _admin(self) -> KafkaAdminClient:
        admin = self._make(KafkaAdminClient, request_timeout_ms=_TIMEOUT_MS)
        self._open.callback(admin.close)
        return admin

    def _make(self, kind: Any, **particular: object) -> Any:
        shared = {
            name: value for name, value in self._config.items() if name in kind.DEFAULT_CONFIG
        }
        return kind(**shared | particular)

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        found = {}
        with _translated():
            for topic in self._admin.describe_topics([*topics]):
                if topic["error_code"] == UnknownTopicOrPartitionError.errno:
                    continue
                if topic["error_code"]:
                    raise for_code(topic["error_code"])(topic["name"])
                name, parts = topic["name"], topic["partitions"]
                has_leader = {part["partition_index"]: part["leader_id"] >= 0 for part in parts}
                topic_id = UUID(str(topic["topic_id"])).hex if topic.get("topic_id") else ""
                found[name] = Topic.of(name, topic_id, has_leader)
        return found

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, tuple[int, int]]:
        if not partitions:
            return {}
        wanted = [TopicPartition(*partition) for partition in partitions]
        with _translated():
            starts, ends = (
                self._admin.list_partition_offsets(dict.fromkeys(wanted, edge))
                for edge in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
        return {
            partition: (starts[partition].offset, ends[partition].offset)
            for partition in partitions
        }

    def share(self, topics: Collection[str]) -> set[Partition]:
        member = self._in_group(topics)
        if isinstance(member.problem, GroupAuthorizationFailedError):
            raise denied_group(self._group_id)
        if member.problem:
            raise SourceUnavailableError(f"Kafka: {member.problem}")
        return member.share

    def report(self, offsets: Mapping[Partition, int]) -> None:
        with suppress(SourceUnavailableError):
            self._in_group(()).progress = offsets

    def _in_group(self, topics: Collection[str]) -> _Member:
        """Starts the member if need be. Without topics it only reports, and takes no partitions."""
        if self._member is None or not self._member.is_alive():
            with _translated():
                consumer = self._make(
                    KafkaConsumer, group_id=self._group_id, enable_auto_commit=False
                )
            self._member = _Member(consumer, topics)
            self._member.start()
        return self._member

    def open(self, offsets: Mapping[Partition, int]) -> KafkaPythonReader:
        with _translated():
            consumer = self._make(
                KafkaConsumer,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
            )
            return KafkaPythonReader(consumer, offsets)

    def send(self, topic: str, letters: Sequence[Letter]) -> None:
        with _translated():
            producer = self._producer or self._make(
                KafkaProducer, max_block_ms=_TIMEOUT_MS, max_request_size=16 << 20
            )
            self._producer = None
            with ExitStack() as on_failure:
                # One that was once denied stays so, though the ACL is granted later.
                on_failure.callback(producer.close, 0)
                sent = [
                    producer.send(topic, value, key, [(k, v or b"") for k, v in headers])
                    for key, value, headers in letters
                ]
                for answer in sent:
                    answer.get(TIMEOUT)
                on_failure.pop_all()
            self._producer = producer

    def close(self) -> None:
        if self._member:
            self._member.leave()
        with suppress(KafkaError), self._open:
            if self._producer:
                self._producer.close(1)
