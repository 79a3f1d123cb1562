"""The Kafka loop: gather for a moment, then commit counts and offsets together."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from contextlib import closing
from functools import partial
from itertools import groupby, product
from typing import NamedTuple, get_args

from monitor.config.records import Kind
from monitor.config.settings import Format, Kafka
from monitor.daemon.ingest import Ingest, OutdatedError
from monitor.errors import InputError, SourceUnavailableError, StoreUnavailableError
from monitor.export.status import KafkaHealth
from monitor.sources.formats import decoder_for
from monitor.sources.kafka import connect
from monitor.sources.kafka.client import Client, Letter, Message, Partition, PartitionReader, Topic
from monitor.sources.kafka.messages import TopicMessages
from monitor.store import positions
from monitor.store.positions import Gap, GapKind, Position, PositionMovedError

_SURVEYS_KEPT = 3600

log = logging.getLogger(__name__)

COMMIT_EVERY = 1.0
MAX_MESSAGES = 100_000
MAX_BYTES = 32 << 20

Positions = Mapping[Partition, Position]


class Log(NamedTuple):
    topic_id: str
    start: int
    end: int


class Survey(NamedTuple):
    """What the broker holds at one moment."""

    time: float
    """Every record sent before this lies below its log's end."""
    topics: dict[str, Topic]
    logs: dict[Partition, Log]
    """The log of each partition that has a leader."""

    @property
    def partitions(self) -> list[Partition]:
        return [part for topic in self.topics.values() for part in topic.led + topic.leaderless]

    def still_holds(
        self, committed: Mapping[Partition, Position], reached: Mapping[Partition, int]
    ) -> bool:
        """Whether each log has a leader, and was neither re-created nor cut below `reached`."""
        for partition, position in committed.items():
            log = self.logs.get(partition)
            if log is None or log.topic_id != position.topic_id or reached[partition] > log.end:
                return False
        return True


def take_survey(client: Client, names: Collection[str], now: float) -> Survey:
    topics = client.describe(names)
    bounds = client.bounds([partition for topic in topics.values() for partition in topic.led])
    logs = {
        partition: Log(topics[partition.topic].id, start, end)
        for partition, (start, end) in bounds.items()
    }
    return Survey(now, topics, logs)


def plan(
    stored: Mapping[Partition, Position], survey: Survey, share: Collection[Partition], latest: bool
) -> tuple[dict[Partition, Position], list[Gap]]:
    """Positions for a replica's share and for all new partitions, and the gaps that they skip.

    `latest` is for a new topic only: a partition that is added later holds nothing old.
    """
    started = {partition.topic for partition in stored}
    placed, gaps = {}, []
    for partition, log in survey.logs.items():
        if partition not in stored:
            first = log.end if latest and partition.topic not in started else log.start
            placed[partition] = Position(log.topic_id, first, 0)
        elif partition in share:
            placed[partition], lost = _resume(stored[partition], log)
            if lost:
                gap = Gap(
                    time=survey.time,
                    topic=partition.topic,
                    partition=partition.number,
                    kind=lost,
                    expected_offset=stored[partition].next_offset,
                    resumed_offset=placed[partition].next_offset,
                )
                gaps.append(gap)
    return placed, gaps


def _resume(stored: Position, log: Log) -> tuple[Position, GapKind | None]:
    """A position that the log still has, and what was lost if that is not the stored one."""
    if stored.topic_id != log.topic_id and stored.topic_id and log.topic_id:
        return stored._replace(topic_id=log.topic_id, next_offset=log.start), "recreated"
    stored = stored._replace(topic_id=log.topic_id)
    if stored.next_offset < log.start:
        return stored._replace(next_offset=log.start), "retention"
    if stored.next_offset > log.end:
        # What lies below the end may have been counted, and there is no telling from where.
        return stored._replace(next_offset=log.end), "truncated"
    return stored, None


class LogEnds:
    """Remembers where each log ended when, to turn an offset into a time.

    Records' own times are not used: one wrong clock would move them, and an idle partition none.
    """

    def __init__(self) -> None:
        self._seen: dict[Partition, deque[tuple[float, Log]]] = defaultdict(
            lambda: deque(maxlen=_SURVEYS_KEPT)
        )
        self._grew: dict[Partition, tuple[float, int]] = {}
        """When each log was last seen to grow, and its end then."""

    def note(self, survey: Survey) -> None:
        for partition, log in survey.logs.items():
            if partition not in self._grew or self._grew[partition][1] != log.end:
                self._grew[partition] = survey.time, log.end

    def advance(self, partition: Partition, old: Position, offset: int, survey: Survey) -> Position:
        """Moves `old` on to `offset`. It is complete through the last survey that it has passed."""
        seen = self._seen[partition]
        complete = old.complete_through
        if log := survey.logs.get(partition):
            seen.append((survey.time, log))
        while seen:
            time, log = seen[0]
            if log.topic_id == old.topic_id:
                if log.end > offset:
                    break
                complete = max(complete, time)
            seen.popleft()
        return Position(old.topic_id, offset, complete)

    def silence(self, survey: Survey, topics: Collection[str]) -> Mapping[Partition, float]:
        """The seconds since each log of these topics last grew, unless it never had a record."""
        return {
            partition: survey.time - self._grew[partition][0]
            for partition, log in survey.logs.items()
            if log.end and partition.topic in topics
        }


class Consumer:
    """Whatever goes wrong, it drops what it holds and starts again from the stored positions."""

    def __init__(self, settings: Kafka, topics: Mapping[str, Kind], ingest: Ingest) -> None:
        self.health = KafkaHealth(client=settings.client)
        self._settings = settings
        self._topics = topics
        self._ingest = ingest
        self._store = ingest.store
        self._client = connect(settings)
        self._decoders = {
            kind: decoder_for(_format_of(kind, settings.format), ingest.fields[kind], ingest.models)
            for kind in set(topics.values())
        }
        self._log_ends = LogEnds()
        self._last_survey: Survey | None = None
        self._has_all_partitions = False
        self._last_problem = ""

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
                    self._note_problem(str(error))
                except Exception:
                    self.health.problem = "the consumer failed; see the log"
                    log.exception("The consumer failed, and starts again from the stored offsets")
                stopping.wait(COMMIT_EVERY)

    def complete_through(self) -> float:
        """The time up to which all replicas together have counted everything; 0 if unknown.

        Any thread may call it. It also brings the gaps in `health` up to date.
        """
        with self._store.reading() as connection:
            stored = positions.read(connection)
            gaps = positions.gap_summary(connection)
        no_gaps = dict.fromkeys(product(self._topics, get_args(GapKind)), 0)
        self.health.gaps = {**no_gaps, **{key: count for key, (count, _) in gaps.items()}}
        self.health.last_gap = {key: last for key, (_, last) in gaps.items()}
        partitions = self._last_survey.partitions if self._last_survey else list(stored)
        times: dict[str, list[float]] = defaultdict(list)
        for partition in partitions:
            position = stored.get(partition)
            times[partition.topic].append(position.complete_through if position else 0)
        return min(min(times[topic], default=0) for topic in self._topics)

    def _consume(self, stopping: threading.Event) -> None:
        """Reads until this replica's share of the partitions changes, or a log is replaced."""
        share = self._share(self._survey())
        if not share:
            stopping.wait(COMMIT_EVERY / 2)
            return
        committed = self._starting_positions(share)
        offsets = {partition: position.next_offset for partition, position in committed.items()}
        shown = {f"{topic}/{number}": offset for (topic, number), offset in offsets.items()}
        log.info("Reading", extra={"offsets": shown})
        with closing(self._client.open(offsets)) as reader:
            while not stopping.is_set():
                gathered = self._gather(reader, stopping)
                reached = reader.positions()
                # Taken after reading, so it shows that the records are not a re-created topic's.
                survey = self._survey()
                if not survey.still_holds(committed, reached):
                    return
                committed = self._commit(gathered, committed, reached, survey)
                if self._share(survey) != share:
                    return

    def _gather(self, reader: PartitionReader, stopping: threading.Event) -> list[TopicMessages]:
        """Polls for COMMIT_EVERY seconds, or until it holds enough for one commit."""
        keeps = bool(self._settings.dead_letter_topic)
        gathered = {
            topic: TopicMessages(topic, kind, self._client.parts, self._decoders[kind], keeps)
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
        gathered: list[TopicMessages],
        old: Positions,
        reached: Mapping[Partition, int],
        survey: Survey,
    ) -> Positions:
        """Commits each topic's messages with its positions. Returns all the new positions."""
        new = {
            partition: self._log_ends.advance(partition, position, reached[partition], survey)
            for partition, position in old.items()
        }
        for messages in gathered:
            self._count(messages, old, _of_topics(new, [messages.topic]))
        # Their positions move too, since they say up to what time a partition is complete.
        idle = _of_topics(new, self._topics.keys() - {messages.topic for messages in gathered})
        if idle:
            with self._store.transaction() as connection:
                positions.move(connection, old, idle)
            self._ingest.health.note_store("writing", None)
        if any(reached[partition] != position.next_offset for partition, position in old.items()):
            self._client.report(reached)
        lag = {partition: survey.logs[partition].end - reached[partition] for partition in old}
        self.health.lag = _labelled(lag)
        self._note_recovery()
        return new

    def _count(self, messages: TopicMessages, old: Positions, new: Positions) -> None:
        batch = messages.batch(self._ingest.clock())
        position_of = partial(messages.position, batch)
        with self._ingest.counting(batch, position_of) as (connection, intake):
            positions.move(connection, old, new)
            if topic := self._settings.dead_letter_topic:
                # Before the commit, so that a crash may repeat a letter but cannot lose one.
                self._send_dead_letters(topic, messages.dead_letters(batch, intake.rejected))

    def _send_dead_letters(self, topic: str, letters: list[Letter]) -> None:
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

    def _survey(self) -> Survey:
        """Asks the broker what it holds, and notes what is missing or silent."""
        survey = self._last_survey = take_survey(self._client, self._topics, self._ingest.clock())
        self._log_ends.note(survey)
        # Only decisions can be silent: reviews and outcomes come when they come.
        self.health.silent = _labelled(self._log_ends.silence(survey, self._settings.topics))
        absent = self._topics.keys() - survey.topics.keys()
        leaderless = set(survey.partitions) - survey.logs.keys()
        problems = [f"Kafka has no topic '{topic}'" for topic in absent]
        problems += [f"{topic}/{number} has no leader" for topic, number in leaderless]
        if problems:
            self._note_problem(min(problems))
        self._has_all_partitions = not problems
        return survey

    def _share(self, survey: Survey) -> set[Partition]:
        """The partitions that this replica is to read."""
        # Nobody shares a SQLite file's counts, so a group could only take partitions away.
        if self._store.is_sqlite:
            return set(survey.logs)
        share = self._client.share(self._topics) & survey.logs.keys()
        if not share:
            self.health.lag = {}
            self._note_recovery()
        return share

    def _starting_positions(self, share: set[Partition]) -> Positions:
        """Stores where each partition is to be read from, and any gap that this skips."""
        with self._store.reading() as connection:
            stored = positions.read(connection)
        # Surveyed second, or another replica's newer offset would look like a truncation.
        placed, gaps = plan(stored, self._survey(), share, self._settings.start == "latest")
        with self._store.transaction() as connection:
            positions.move(connection, stored, placed)
            for gap in gaps:
                positions.record_gap(connection, gap)
        for gap in gaps:
            log.error("Records left Kafka before they were counted", extra=gap._asdict())
        return {partition: placed[partition] for partition in placed if partition in share}

    def _by_topic(self, messages: list[Message]) -> Mapping[str, list[Message]]:
        if len(self._topics) == 1:
            return dict.fromkeys(self._topics, messages) if messages else {}
        by_topic: dict[str, list[Message]] = defaultdict(list)
        for topic, run in groupby(messages, self._client.parts.topic):
            by_topic[topic] += run
        return by_topic

    def _note_problem(self, problem: str) -> None:
        self.health.problem = problem
        self._log_once(problem)

    def _note_recovery(self) -> None:
        if self._has_all_partitions:
            if self._last_problem:
                log.info("Kafka is being read again")
            self.health.problem = None
            self._last_problem = ""

    def _log_once(self, problem: str) -> None:
        if problem != self._last_problem:
            log.warning("Waiting: %s", problem)
        self._last_problem = problem


def _of_topics(by_partition: Positions, topics: Collection[str]) -> Positions:
    return {partition: at for partition, at in by_partition.items() if partition.topic in topics}


def _format_of(kind: Kind, stated: Format) -> Format:
    """KServe logs decisions alone; what is joined to them is plain JSON."""
    return Format() if stated.type == "kserve" and kind is not Kind.DECISIONS else stated


def _is_enough(gathered: Collection[TopicMessages]) -> bool:
    count = sum(messages.count for messages in gathered)
    held_bytes = sum(messages.held_bytes for messages in gathered)
    return count >= MAX_MESSAGES or held_bytes >= MAX_BYTES


def _labelled(values: Mapping[Partition, float]) -> dict[tuple[str, ...], float]:
    return {(topic, str(number)): value for (topic, number), value in values.items()}
