"""What the broker's logs hold, and where each partition is to be read from."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from typing import NamedTuple

from monitor.sources.kafka.client import Client, Partition, Topic
from monitor.store.positions import Gap, GapKind, Position

_SURVEYS_KEPT = 3600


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
    """Of the partitions that have a leader."""

    @property
    def partitions(self) -> list[Partition]:
        return [part for topic in self.topics.values() for part in topic.led + topic.leaderless]

    def holds(self, partition: Partition, topic_id: str, offset: int) -> bool:
        """False once the topic was re-created or the log truncated, or while it has no leader."""
        log = self.logs.get(partition)
        return log is not None and log.topic_id == topic_id and offset <= log.end


def survey(client: Client, names: Collection[str], now: float) -> Survey:
    topics = client.describe(names)
    bounds = client.bounds([partition for topic in topics.values() for partition in topic.led])
    logs = {
        partition: Log(topics[partition.topic].id, start, end)
        for partition, (start, end) in bounds.items()
    }
    return Survey(now, topics, logs)


def plan(
    stored: Mapping[Partition, Position], found: Survey, share: Collection[Partition], latest: bool
) -> tuple[dict[Partition, Position], list[Gap]]:
    """Positions for a replica's share and for all new partitions, and the gaps that they skip.

    `latest` is for a new topic only: a partition that is added later holds nothing old.
    """
    started = {partition.topic for partition in stored}
    placed, gaps = {}, []
    for partition, log in found.logs.items():
        if partition not in stored:
            first = log.end if latest and partition.topic not in started else log.start
            placed[partition] = Position(log.topic_id, first, 0)
        elif partition in share:
            placed[partition], lost = _resume(stored[partition], log)
            if lost:
                offsets = stored[partition].next_offset, placed[partition].next_offset
                gaps.append(Gap(found.time, *partition, lost, *offsets))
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

    def note(self, survey: Survey) -> None:
        for partition, log in survey.logs.items():
            if partition not in self._grew or self._grew[partition][1] != log.end:
                self._grew[partition] = survey.time, log.end

    def advance(self, partition: Partition, old: Position, offset: int, survey: Survey) -> Position:
        """`old` moved on to `offset`, and complete through the last survey that it has passed."""
        seen, complete = self._seen[partition], old.complete_through
        if log := survey.logs.get(partition):
            seen.append((survey.time, log))
        while seen and (seen[0][1].end <= offset or seen[0][1].topic_id != old.topic_id):
            time, log = seen.popleft()
            if log.topic_id == old.topic_id:
                complete = max(complete, time)
        return Position(old.topic_id, offset, complete)

    def silence(self, survey: Survey, topics: Collection[str]) -> Mapping[Partition, float]:
        """Seconds since each of their logs that has ever had a record was seen to grow."""
        return {
            partition: survey.time - self._grew[partition][0]
            for partition, log in survey.logs.items()
            if log.end and partition.topic in topics
        }
