"""One topic's messages between two commits: decoded as they come, and traced back to offsets."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.config.records import Kind
from monitor.sources.batch import Batch, concatenate
from monitor.sources.formats import Decoder
from monitor.sources.kafka.client import Letter, Message, MessageParts, Unreadable
from monitor.stats.arrays import Floats

_NO_FAULT = ("duplicate", "no_model")
"""A record that is rejected for these reasons makes no dead letter."""
_NO_CONTENT = Letter(None, b"")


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
        self.count = 0
        self.held_bytes = 0
        self._kind = kind
        self._parts = parts
        self._decoder = decoder
        self._keeps = keeps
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
        """All rows so far. Each arrived at its message's timestamp, or without one `now`."""
        batch = concatenate(self._batches)
        sent = batch.arrived
        assert sent is not None
        arrived = np.where(sent > 0, sent, now)
        return replace(batch, arrived=arrived, kind=self._kind, topic=self.topic)

    def position(self, batch: Batch, row: int) -> str:
        """`topic/partition/offset` of the message that a row of the batch came from."""
        index = _message_of(batch, row)
        poll = self._polls[bisect_right(self._polls, index, key=lambda poll: poll.first) - 1]
        in_poll = index - poll.first
        return f"{self.topic}/{poll.partitions[in_poll]}/{poll.offsets[in_poll]}"

    def dead_letters(self, batch: Batch, rejected: Mapping[int, str]) -> list[Letter]:
        """A copy of each message with a faulty row. One that is too large to send goes empty."""
        faulty_rows = (row for row, reason in rejected.items() if reason not in _NO_FAULT)
        faults = {_message_of(batch, row): row for row in faulty_rows}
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
        """Offsets that follow each other in one partition are kept as a range, unread."""
        offset = self._parts.offset
        partitions = list(map(self._parts.partition, messages))
        span = range(offset(messages[0]), offset(messages[-1]) + 1)
        unbroken = len(span) == len(messages) == partitions.count(partitions[0])
        return _Poll(self.count, partitions, span if unbroken else list(map(offset, messages)))


def _message_of(batch: Batch, row: int) -> int:
    return row if batch.origin is None else int(batch.origin[row])
