"""Kafka, through either client."""

import time
from contextlib import closing

from monitor.config.settings import Kafka
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.kafka.client import TIMEOUT, Client, Letter, Message

_FIXED_OPTIONS = ("auto_offset_reset", "enable_auto_commit", "isolation_level", "group_id")


def connect(settings: Kafka) -> Client:
    """Checks the options. It does not wait for a broker."""
    for name in settings.options:
        if name.replace(".", "_") in _FIXED_OPTIONS:
            raise InputError(f"source.kafka.options: remove '{name}'; exact counts depend on it")
    if settings.client == "kafka-python":
        from monitor.sources.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(settings)
    try:
        from monitor.sources.kafka.confluent import ConfluentClient
    except ImportError:
        raise InputError("source.kafka.client: install fairmon's `confluent` extra") from None
    return ConfluentClient(settings)


def sample(settings: Kafka, limit: int) -> list[Letter]:
    """About `limit` of the latest messages, from all partitions. No group's offsets move."""
    try:
        with closing(connect(settings)) as client:
            letters = map(client.parts.copy, _latest(client, settings.topics, limit))
            return [letter for letter in letters if letter.value is not None]
    except SourceUnavailableError as error:
        raise InputError(f"{', '.join(settings.bootstrap_servers)}: {error}") from None


def _latest(client: Client, topics: tuple[str, ...], limit: int) -> list[Message]:
    found = client.describe(topics)
    if missing := set(topics) - set(found):
        raise InputError(f"Kafka has no topic '{min(missing)}'")
    bounds = client.bounds([partition for topic in found.values() for partition in topic.led])
    ends = {partition: end for partition, (start, end) in bounds.items() if end > start}
    if not ends:
        return []
    each = -(-limit // len(ends))
    starts = {partition: max(bounds[partition][0], end - each) for partition, end in ends.items()}
    messages: list[Message] = []
    deadline = time.monotonic() + 2 * TIMEOUT
    with closing(client.open(starts)) as reader:
        while time.monotonic() < deadline and len(messages) < limit:
            messages += reader.poll(0.2).messages
            if all(at >= ends[partition] for partition, at in reader.positions().items()):
                break
    return messages[:limit]
