"""The Kafka loop: gather for a moment, then commit counts and offsets together."""

import logging
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from typing import NamedTuple, get_args

import numpy as np

from monitor.config.formats import Format
from monitor.config.joins import Kind
from monitor.config.kafka import Kafka
from monitor.daemon.ingest import Ingest, OutdatedError
from monitor.daemon.places import LogEnds, Survey, plan, survey
from monitor.errors import InputError, SourceUnavailableError, StoreUnavailableError
from monitor.export.health import KafkaHealth
from monitor.sources.batch import Batch, concatenate
from monitor.sources.formats import Decoder, decoder_for
from monitor.sources.kafka import connect
from monitor.sources.kafka.client import (
    Letter,
    Message,
    MessageParts,
    Partition,
    PartitionReader,
    Unreadable,
)
from monitor.stats.arrays import Floats
from monitor.store import positions
from monitor.store.positions import GapKind, Position, PositionMovedError

log = logging.getLogger(__name__)

COMMIT_EVERY = 1.0
MAX_MESSAGES = 100_000
MAX_BYTES = 32 << 20

_NO_FAULT = ("duplicate", "no_model")
_NO_CONTENT = Letter(None, b"")


class Consumer:
    """Whatever goes wrong, it drops what it holds and starts again from the stored positions."""

    def __init__(self, settings: Kafka, topics: Mapping[str, Kind], ingest: Ingest) -> None:
        self.health = KafkaHealth(client=settings.client)
        self._settings, self._ingest, self._store = settings, ingest, ingest.store
        self._topics = topics
        self._client = connect(settings)
        self._decoders = {
            kind: decoder_for(_format_of(kind, settings.format), ingest.fields[kind], ingest.models)
            for kind in set(topics.values())
        }
        self._ends = LogEnds()
        self._survey: Survey | None = None
        self._sound = False
        self._last_problem = ""

    def complete_through(self) -> float:
        """The time up to which all replicas together have counted everything; 0 if unknown."""
        with self._store.reading() as connection:
            stored = positions.read(connection)
            gaps = positions.gap_summary(connection)
        none = dict.fromkeys(product(self._topics, get_args(GapKind)), 0)
        self.health.gaps = {**none, **{key: count for key, (count, _) in gaps.items()}}
        self.health.last_gap = {key: last for key, (_, last) in gaps.items()}
        partitions = self._survey.partitions if self._survey else list(stored)
        times: dict[str, list[float]] = defaultdict(list)
        for partition in partitions:
            position = stored.get(partition)
            times[partition.topic].append(position.complete_through if position else 0)
        return min(min(times[topic], default=0) for topic in self._topics)

    def run(self, stopping: threading.Event) -> None:
        with closing(self._client):
            while not stopping.is_set():
                try:
                    self._consume(stopping)
                    continue
                except PositionMovedError:
                    log.info("Another process counted these records first")
                except OutdatedError as error:
                    self._log_once(str(error))
                except StoreUnavailableError as error:
                    self._ingest.health.note_store("writing", str(error))
                    self._log_once(str(error))
                except (SourceUnavailableError, InputError) as error:
                    self.health.problem = str(error)
                    self._log_once(str(error))
                except Exception:
                    self.health.problem = "the consumer failed; see the log"
                    log.exception("The consumer failed, and starts again from the stored offsets")
                stopping.wait(COMMIT_EVERY)

    def _consume(self, stopping: threading.Event) -> None:
        """Read until this replica's share of the partitions, or one of their logs, is another."""
        share = self._share(self._look())
        if not share:
            stopping.wait(COMMIT_EVERY / 2)
            return
        at = self._place(share)
        offsets = {partition: position.next_offset for partition, position in at.items()}
        log.info("Reading", extra={"offsets": {f"{t}/{n}": o for (t, n), o in offsets.items()}})
        with closing(self._client.open(offsets)) as reader:
            while not stopping.is_set():
                gathered = self._gather(reader, stopping)
                reached = reader.positions()
                # Taken after reading, so it shows that the records are not a re-created topic's.
                found = self._look()
                if not all(found.holds(p, at[p].topic_id, reached[p]) for p in at):
                    return
                at = self._commit(gathered, at, reached, found)
                if self._share(found) != share:
                    return

    def _look(self) -> Survey:
        self._survey = found = survey(self._client, self._topics, self._ingest.clock())
        self._ends.note(found)
        # Reviews and outcomes come when they come.
        self.health.silent = _labelled(self._ends.silence(found, self._settings.topics))
        problems = [f"Kafka has no topic '{t}'" for t in self._topics if t not in found.topics]
        problems += [f"{t}/{n} has no leader" for t, n in {*found.partitions} - {*found.logs}]
        if problems:
            self.health.problem = min(problems)
            self._log_once(min(problems))
        self._sound = not problems
        return found

    def _share(self, found: Survey) -> set[Partition]:
        # Nobody shares a SQLite file's counts, so a group could only take partitions away.
        if self._store.is_sqlite:
            return set(found.logs)
        share = self._client.share(self._topics) & found.logs.keys()
        if not share:
            self.health.lag = {}
            self._recovered()
        return share

    def _place(self, share: set[Partition]) -> dict[Partition, Position]:
        with self._store.reading() as connection:
            stored = positions.read(connection)
        # Surveyed second, or another replica's newer offset would look like a truncation.
        found = self._look()
        placed, gaps = plan(stored, found, share, self._settings.start == "latest")
        with self._store.transaction() as connection:
            positions.move(connection, stored, placed)
            for gap in gaps:
                positions.record_gap(connection, gap)
        for gap in gaps:
            log.error("Records left Kafka before they were counted", extra=gap._asdict())
        return {partition: placed[partition] for partition in placed if partition in share}

    def _gather(self, reader: PartitionReader, stopping: threading.Event) -> list["TopicMessages"]:
        parts, keeps = self._client.parts, bool(self._settings.dead_letter_topic)
        gathered = {
            topic: TopicMessages(topic, kind, parts, self._decoders[kind], keeps)
            for topic, kind in self._topics.items()
        }
        deadline = time.monotonic() + COMMIT_EVERY
        while time.monotonic() < deadline and not _is_enough(gathered.values()):
            polled = reader.poll(0.1)
            for topic, messages in self._by_topic(polled.messages).items():
                gathered[topic].add(messages)
            for record in polled.unreadable:
                gathered[record.partition.topic].reject(record)
            if stopping.is_set():
                break
        return [messages for messages in gathered.values() if messages.count]

    def _commit(
        self,
        gathered: list["TopicMessages"],
        at: dict[Partition, Position],
        reached: dict[Partition, int],
        found: Survey,
    ) -> dict[Partition, Position]:
        moved = {p: self._ends.advance(p, at[p], reached[p], found) for p in at}
        idle = dict(moved)
        for messages in gathered:
            self._write(messages, at, {p: idle.pop(p) for p in moved if p.topic == messages.topic})
        if idle:
            with self._store.transaction() as connection:
                positions.move(connection, at, idle)
            self._ingest.health.note_store("writing", None)
        if any(reached[partition] != at[partition].next_offset for partition in at):
            self._client.report(reached)
        self.health.lag = _labelled({p: found.logs[p].end - reached[p] for p in at})
        self._recovered()
        return moved

    def _write(
        self,
        messages: "TopicMessages",
        old: Mapping[Partition, Position],
        new: Mapping[Partition, Position],
    ) -> None:
        batch = messages.batch(self._ingest.clock())
        position_of = partial(messages.position, batch)
        with self._ingest.counting(batch, position_of) as (connection, intake):
            positions.move(connection, old, new)
            if topic := self._settings.dead_letter_topic:
                # Before the commit, so that a crash may repeat a letter but cannot lose one.
                self._send(topic, messages.dead_letters(batch, intake.rejected))

    def _send(self, topic: str, letters: list[Letter]) -> None:
        """A dead-letter topic that is missing or forbidden must not stop the good records."""
        if not letters:
            return
        try:
            if not self._client.describe([topic]):
                raise SourceUnavailableError(f"Kafka has no topic '{topic}'")
            self._client.send(topic, letters)
        except SourceUnavailableError as error:
            self.health.dead_letters_lost += len(letters)
            log.error("Dead letters were not sent: %s", error, extra={"records": len(letters)})

    def _by_topic(self, messages: list[Message]) -> Mapping[str, list[Message]]:
        if len(self._topics) == 1:
            return dict.fromkeys(self._topics, messages) if messages else {}
        by_topic: dict[str, list[Message]] = defaultdict(list)
        for topic, run in groupby(messages, self._client.parts.topic):
            by_topic[topic] += run
        return by_topic

    def _recovered(self) -> None:
        if self._sound:
            if self._last_problem:
                log.info("Kafka is being read again")
            self.health.problem, self._last_problem = None, ""

    def _log_once(self, problem: str) -> None:
        if problem != self._last_problem:
            log.warning("Waiting: %s", problem)
        self._last_problem = problem


class _Poll(NamedTuple):
    """Where the messages of one poll stand in Kafka."""

    first: int
    """How many messages came before."""
    partitions: list[int]
    offsets: Sequence[int]


class TopicMessages:
    """Decodes each poll at once, while its messages are in the processor's cache.

    The messages are then let go, unless `keeps` says that they may become dead letters.
    """

    def __init__(
        self, topic: str, kind: Kind, parts: MessageParts, decoder: Decoder, keeps: bool
    ) -> None:
        self.topic = topic
        self.count = self.held_bytes = 0
        self._kind, self._parts, self._decoder, self._keeps = kind, parts, decoder, keeps
        self._batches: list[Batch] = []
        self._polls: list[_Poll] = []
        self._kept: list[Message | None] = []

    def add(self, messages: list[Message]) -> None:
        parts = self._parts
        values = list(map(parts.value, messages))
        if not all(values):  # a tombstone deletes a key; it is no record
            messages = [message for message in messages if parts.value(message) is not None]
            values = list(map(parts.value, messages))
        if not messages:
            return
        headers = list(map(parts.headers, messages)) if self._decoder.needs_headers else None
        batch = self._decoder.decode(values, headers)
        sent = np.fromiter(parts.milliseconds(messages), np.int64, len(messages)) / 1000
        self._append(batch, sent, self._poll_of(messages))
        if self._keeps:
            self._kept += messages
            self.held_bytes += sum(map(parts.size, messages))

    def reject(self, record: Unreadable) -> None:
        """Adds a row for a record that the client could not read."""
        blank = replace(self._decoder.decode([None]), unreadable={0: record.reason})
        poll = _Poll(self.count, [record.partition.number], [record.offset])
        self._append(blank, np.zeros(1), poll)
        self._kept.append(None)

    def batch(self, now: float) -> Batch:
        """A message arrived when it says that it was sent, even if that is after `now`."""
        batch = concatenate(self._batches)
        sent = batch.arrived
        assert sent is not None
        arrived = np.where(sent > 0, sent, now)
        return replace(batch, arrived=arrived, kind=self._kind, topic=self.topic)

    def position(self, batch: Batch, row: int) -> str:
        """`topic/partition/offset` of the message that a row of the batch came from."""
        index = _message_of(batch, row)
        poll = self._polls[bisect_right(self._polls, index, key=lambda poll: poll.first) - 1]
        at = index - poll.first
        return f"{self.topic}/{poll.partitions[at]}/{poll.offsets[at]}"

    def dead_letters(self, batch: Batch, rejected: Mapping[int, str]) -> list[Letter]:
        """A copy of each message with a faulty row. One that is too large to send goes empty."""
        faults = {_message_of(batch, r): r for r, why in rejected.items() if why not in _NO_FAULT}
        letters = []
        for index, row in sorted(faults.items()):
            message, reason = self._kept[index], rejected[row]
            whole = message is not None and reason != "too_large"
            key, value, headers = self._parts.copy(message) if whole else _NO_CONTENT
            notes = {"fairmon-reason": reason, "fairmon-position": self.position(batch, row)}
            noted = [*headers, *((name, text.encode()) for name, text in notes.items())]
            letters.append(Letter(key, value, noted))
        return letters

    def _append(self, batch: Batch, sent: Floats, poll: _Poll) -> None:
        if batch.origin is None:
            self._batches.append(replace(batch, arrived=sent))
        else:
            origin = batch.origin + self.count
            self._batches.append(replace(batch, arrived=sent[batch.origin], origin=origin))
        self._polls.append(poll)
        self.count += len(sent)
        self.held_bytes += sum(column.get_total_buffer_size() for column in batch.columns.values())

    def _poll_of(self, messages: list[Message]) -> _Poll:
        offset, partitions = self._parts.offset, list(map(self._parts.partition, messages))
        span = range(offset(messages[0]), offset(messages[-1]) + 1)
        unbroken = len(span) == len(messages) == partitions.count(partitions[0])
        return _Poll(self.count, partitions, span if unbroken else list(map(offset, messages)))


def _message_of(batch: Batch, row: int) -> int:
    return row if batch.origin is None else int(batch.origin[row])


def _format_of(kind: Kind, stated: Format) -> Format:
    """KServe logs decisions alone; what is joined to them is plain JSON."""
    return Format() if stated.type == "kserve" and kind is not Kind.DECISIONS else stated


def _is_enough(gathered: Collection[TopicMessages]) -> bool:
    return (
        sum(messages.count for messages in gathered) >= MAX_MESSAGES
        or sum(messages.held_bytes for messages in gathered) >= MAX_BYTES
    )


def _labelled(values: Mapping[Partition, float]) -> dict[tuple[str, ...], float]:
    return {(topic, str(number)): value for (topic, number), value in values.items()}
