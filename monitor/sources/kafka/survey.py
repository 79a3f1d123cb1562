"""What the broker holds at one moment."""

from collections.abc import Collection
from typing import NamedTuple

from monitor.sources.kafka.client import Client, Partition, Topic


class Log(NamedTuple):
    topic_id: str
    start: int
    end: int


class Survey(NamedTuple):
    time: float
    """Every record sent before this lies below its log's end."""
    topics: dict[str, Topic]
    logs: dict[Partition, Log]
    """Of the partitions that have a leader."""

    @property
    def partitions(self) -> list[Partition]:
        return [Partition(name, n) for name, topic in self.topics.items() for n in topic.led]

    def of(self, topics: Collection[str]) -> "Survey":
        return Survey(
            self.time,
            {name: topic for name, topic in self.topics.items() if name in topics},
            {partition: log for partition, log in self.logs.items() if partition.topic in topics},
        )


def survey(client: Client, topics: Collection[str], now: float) -> Survey:
    found = client.describe(topics)
    led = [Partition(name, n) for name, topic in found.items() for n in topic.led if topic.led[n]]
    bounds = client.bounds(led) if led else {}
    return Survey(now, found, {own: Log(found[own.topic].id, *bounds[own]) for own in led})
