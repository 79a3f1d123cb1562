"""Counts one topic's Kafka messages, moving its positions in the same transaction."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import Connection

from monitor.config.formats import Format
from monitor.config.joins import Kind
from monitor.config.kafka import Kafka
from monitor.counting.counter import Intake
from monitor.daemon.ingest import Ingest
from monitor.errors import SourceUnavailableError
from monitor.export.health import KafkaHealth
from monitor.sources.formats import decoder_for
from monitor.sources.kafka.client import Client, Letter, Partition
from monitor.sources.kafka.gathering import Gathered
from monitor.store import positions
from monitor.store.positions import Position

log = logging.getLogger(__name__)

_NO_FAULT = ("duplicate", "no_model")


class MessageWriter:
    def __init__(
        self,
        settings: Kafka,
        topics: Mapping[str, Kind],
        client: Client,
        ingest: Ingest,
        health: KafkaHealth,
    ) -> None:
        self.has_dead_letter_topic = False
        self._dead_letter_topic = settings.dead_letter_topic
        self._client, self._ingest, self._health = client, ingest, health
        self._topics = topics
        self._decoders = {
            kind: decoder_for(_format_of(kind, settings.format), ingest.fields[kind])
            for kind in set(topics.values())
        }

    def gather(self, topic: str) -> Gathered:
        decoder = self._decoders[self._topics[topic]]
        return Gathered(topic, self._client.parts, decoder, keeps=bool(self._dead_letter_topic))

    def write(
        self,
        messages: Gathered,
        old: Mapping[Partition, Position],
        new: Mapping[Partition, Position],
    ) -> None:
        batch = replace(messages.batch(self._ingest.clock()), kind=self._topics[messages.topic])

        def index_of(row: int) -> int:
            return row if batch.origin is None else int(batch.origin[row])

        def checkpoint(connection: Connection, intake: Intake) -> None:
            positions.move(connection, old, new)
            if self._dead_letter_topic:
                rejected = intake.rejected.items()
                faulty = {index_of(row): why for row, why in rejected if why not in _NO_FAULT}
                letters = [_letter(messages, i, faulty[i]) for i in sorted(faulty)]
                # Before the commit, so that a crash may repeat a letter but cannot lose one.
                self._send(self._dead_letter_topic, letters)

        self._ingest.write(batch, lambda row: messages.position(index_of(row)), checkpoint)

    def _send(self, topic: str, letters: list[Letter]) -> None:
        """A dead-letter topic that fails must not stop the good records."""
        if not letters:
            return
        try:
            if not self.has_dead_letter_topic:
                raise SourceUnavailableError(f"Kafka has no topic '{topic}'")
            self._client.send(topic, letters)
        except SourceUnavailableError as error:
            self._health.dead_letters_lost += len(letters)
            log.error("Dead letters were not sent: %s", error, extra={"records": len(letters)})


def _letter(messages: Gathered, index: int, reason: str) -> Letter:
    key, value, headers = messages.copy(index)
    notes = {"fairmon-reason": reason, "fairmon-position": messages.position(index)}
    return Letter(key, value, [*headers, *((k, v.encode()) for k, v in notes.items())])


def _format_of(kind: Kind, stated: Format) -> Format:
    """KServe logs decisions alone; what is joined to them is plain JSON."""
    return Format() if stated.type == "kserve" and kind is not Kind.DECISIONS else stated
