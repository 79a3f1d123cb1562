"""Messages, in the formats that model servers write, as batches."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from monitor.config.formats import Format
from monitor.config.model import Model
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.formats.body import MAX_BODY_BYTES, TooLargeError, split_body
from monitor.sources.formats.kserve import KServeDecoder
from monitor.sources.formats.plain_json import JsonDecoder
from monitor.sources.formats.roles import optional_fields, verbatim_fields, worded_fields
from monitor.sources.records import AllHeaders, Headers, Record

__all__ = ["MAX_BODY_BYTES", "Headers", "TooLargeError", "decoder_for", "split_body"]


class Decoder(Protocol):
    needs_headers: bool

    def decode(self, values: Sequence[Any], headers: AllHeaders = None) -> Batch:
        """A message that cannot be read becomes an unreadable row, and harms no other.

        Raises SourceUnavailableError while a schema registry is out of reach: call again with
        the same messages.
        """

    def records(self, values: Sequence[Any], headers: AllHeaders = None) -> list[Record]:
        """The readable records in full, for finding out which fields there are."""


def decoder_for(settings: Format, fields: Iterable[str], models: Sequence[Model] = ()) -> Decoder:
    """`models` say what the fields are for, where a format leaves a value open to two readings."""
    fields = sorted(fields)
    if settings.type == "kserve":
        return KServeDecoder(fields)
    plain = JsonDecoder(fields, verbatim_fields(models))
    if not settings.schema_registry:
        return plain
    try:
        from monitor.sources.formats.framed import FramedDecoder
    except ImportError:
        raise InputError("`schema_registry` needs: pip install 'fairmon[confluent]'") from None
    return FramedDecoder(settings.schema_registry, fields, plain, optional_fields(models))


def posted_decoder(fields: Iterable[str], models: Sequence[Model]) -> Decoder:
    """Decodes JSON that comes by HTTP, where `DecisionLog` sends an Enum's name and its value."""
    return JsonDecoder(fields, verbatim_fields(models), worded_fields(models))
