"""One topic's messages, gathered for a commit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.sources.batch import Batch, concatenate
from monitor.sources.formats import Decoder
from monitor.sources.kafka.client import Letter, Message, MessageParts


class Gathered:
    """Decodes each poll at once, while its messages are in the processor's cache.

    The messages are then let go, unless `keeps` says that copies may be wanted.
    """

    def __init__(self, topic: str, parts: MessageParts, decoder: Decoder, keeps: bool) -> None:
        self.topic = topic
        self._parts, self._decoder, self._keeps = parts, decoder, keeps
        self._batches: list[Batch] = []
        self._places: list[NDArray[np.int64]] = []
        self._messages: list[Message] = []
        self._size = 0

    def add(self, messages: list[Message]) -> None:
        parts, decoder, size = self._parts, self._decoder, len(messages)
        headers = list(map(parts.headers, messages)) if decoder.needs_headers else None
        batch = decoder.decode(list(map(parts.value, messages)), headers)
        sent = np.fromiter(parts.milliseconds(messages), np.int64, size) / 1000
        if batch.origin is None:
            self._batches.append(replace(batch, arrived=sent))
        else:
            origin = batch.origin + self._size
            self._batches.append(replace(batch, arrived=sent[batch.origin], origin=origin))
        places = map(parts.partition, messages), map(parts.offset, messages)
        self._places.append(np.array([np.fromiter(own, np.int64, size) for own in places]))
        self._messages += messages if self._keeps else ()
        self._size += size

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
        if len(self._places) > 1:
            self._places = [np.concatenate(self._places, axis=1)]
        partition, offset = self._places[0][:, index]
        return f"{self.topic}/{partition}/{offset}"

    def copy(self, index: int) -> Letter:
        return self._parts.copy(self._messages[index])
