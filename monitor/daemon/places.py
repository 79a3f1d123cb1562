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
