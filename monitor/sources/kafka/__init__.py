"""Kafka, through either client."""

import time
from contextlib import closing

from monitor.config.kafka import Kafka
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.kafka.client import TIMEOUT, Letter, Message, connect
from monitor.sources.kafka.survey import survey


def sample(settings: Kafka, limit: int) -> list[Letter]:
    """About `limit` of the latest messages, from all partitions. No group's offsets move."""
    try:
        with closing(connect(settings)) as client:
            found = survey(client, settings.topics, time.time())
            if missing := set(settings.topics) - set(found.topics):
                raise InputError(f"Kafka has no topic '{min(missing)}'")
            logs = {own: log for own, log in found.logs.items() if log.end > log.start}
            if not logs:
                return []
            each = -(-limit // len(logs))
            starts = {own: max(log.start, log.end - each) for own, log in logs.items()}
            messages: list[Message] = []
            deadline = time.monotonic() + 2 * TIMEOUT
            with closing(client.open(starts)) as reader:
                while time.monotonic() < deadline and len(messages) < limit:
                    messages += reader.poll(0.2)
                    if all(at >= logs[own].end for own, at in reader.positions().items()):
                        break
            return [client.parts.copy(message) for message in messages[:limit]]
    except SourceUnavailableError as error:
        raise InputError(f"{', '.join(settings.bootstrap_servers)}: {error}") from None
