"""Messages, in the formats that model servers write, as batches."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from monitor.config.formats import Format
from monitor.sources.batch import Batch
from monitor.sources.formats.body import MAX_BODY_BYTES, TooLargeError, split_body
from monitor.sources.records import Headers, JsonDecoder

__all__ = ["MAX_BODY_BYTES", "Decoder", "Headers", "TooLargeError", "decoder_for", "split_body"]


class Decoder(Protocol):
    needs_headers: bool

    def decode(self, values: Sequence[Any], headers: Sequence[Headers] | None = None) -> Batch:
        """A message that cannot be read becomes an unreadable row, and harms no other.

        Raises SourceUnavailableError while a schema registry is out of reach: call again with
        the same messages.
        """


def decoder_for(settings: Format, fields: Iterable[str]) -> Decoder:
    return JsonDecoder(fields)
