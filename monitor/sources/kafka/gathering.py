"""One topic's messages, gathered for a commit."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.sources.batch import Batch, concatenate
from monitor.sources.formats import Decoder
from monitor.sources.kafka.client import Letter, Message, MessageParts


class _Places(NamedTuple):
    """Where the messages of one poll stand in Kafka."""

    first: int
    """How many messages came before."""
    partitions: list[int]
    offsets: Sequence[int]


class Gathered:
    """Decodes each poll at once, while its messages are in the processor's cache.

    The messages are then let go, unless `keeps` says that copies may be wanted.
    """

    def __init__(self, topic: str, parts: MessageParts, decoder: Decoder, keeps: bool) -> None:
        self.topic = topic
        self.count = self.held_bytes = 0
        self._parts, self._decoder, self._keeps = parts, decoder, keeps
        self._batches: list[Batch] = []
        self._places: list[_Places] = []
        self._messages: list[Message] = []

    def add(self, messages: list[Message]) -> None:
        parts, decoder, size = self._parts, self._decoder, len(messages)
        headers = list(map(parts.headers, messages)) if decoder.needs_headers else None
        batch = decoder.decode(list(map(parts.value, messages)), headers)
        sent = np.fromiter(parts.milliseconds(messages), np.int64, size) / 1000
        if batch.origin is None:
            self._batches.append(replace(batch, arrived=sent))
        else:
            origin = batch.origin + self.count
            self._batches.append(replace(batch, arrived=sent[batch.origin], origin=origin))
        self._places.append(self._places_of(messages))
        self.count += size
        self.held_bytes += sum(own.get_total_buffer_size() for own in batch.columns.values())
        if self._keeps:
            self._messages += messages
            self.held_bytes += sum(map(parts.size, messages))

    def batch(self, now: float) -> Batch:
        """A message arrived when it says that it was sent, if that can be so."""
        batch = concatenate(self._batches)
        sent = batch.arrived
        assert sent is not None
        return replace(
            batch, arrived=np.where((sent > 0) & (sent <= now), sent, now), topic=self.topic
        )

    def position(self, index: int) -> str:
        """Of the message that was added as this one, counting from zero."""
        poll = bisect_right(self._places, index, key=lambda own: own.first) - 1
        first, partitions, offsets = self._places[poll]
        return f"{self.topic}/{partitions[index - first]}/{offsets[index - first]}"

    def copy(self, index: int) -> Letter:
        return self._parts.copy(self._messages[index])

    def _places_of(self, messages: list[Message]) -> _Places:
        offset, partitions = self._parts.offset, list(map(self._parts.partition, messages))
        span = range(offset(messages[0]), offset(messages[-1]) + 1)
        unbroken = len(span) == len(messages) == partitions.count(partitions[0])
        return _Places(self.count, partitions, span if unbroken else list(map(offset, messages)))
