"""Messages, in the formats that model servers write, as batches."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from monitor.config.formats import Format, SchemaRegistry
from monitor.config.model import Model
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.formats.body import MAX_BODY_BYTES, TooLargeError, split_body
from monitor.sources.formats.kserve import KServeDecoder, paired_records
from monitor.sources.formats.plain_json import JsonDecoder
from monitor.sources.formats.roles import verbatim_fields, worded_fields
from monitor.sources.records import Headers, Record

if TYPE_CHECKING:
    from monitor.sources.formats.framed import FramedDecoder

__all__ = [
    "MAX_BODY_BYTES",
    "Decoder",
    "Headers",
    "TooLargeError",
    "decoder_for",
    "posted_decoder",
    "sample_records",
    "split_body",
]


class Decoder(Protocol):
    needs_headers: bool

    def decode(self, values: Sequence[Any], headers: Sequence[Headers] | None = None) -> Batch:
        """A message that cannot be read becomes an unreadable row, and harms no other.

        Raises SourceUnavailableError while a schema registry is out of reach: call again with
        the same messages.
        """


def decoder_for(settings: Format, fields: Iterable[str], models: Sequence[Model] = ()) -> Decoder:
    """`models` say what the fields are for, where a format leaves a value open to two readings."""
    if settings.schema_registry:
        return _framed(settings.schema_registry, fields, models)
    if settings.type == "kserve":
        return KServeDecoder(fields)
    return JsonDecoder(fields, verbatim_fields(models))


def posted_decoder(fields: Iterable[str], models: Sequence[Model]) -> Decoder:
    """Decodes JSON that comes by HTTP, where `DecisionLog` sends an Enum's name and its value."""
    return JsonDecoder(fields, verbatim_fields(models), worded_fields(models))


def sample_records(
    settings: Format, values: Sequence[Any], headers: Sequence[Headers] | None = None
) -> list[Record]:
    """The readable records in full, for finding out which fields there are."""
    if settings.schema_registry:
        return _framed(settings.schema_registry, (), ()).records(values, headers)
    if settings.type == "kserve":
        return paired_records(values, headers)
    return JsonDecoder(()).records(values)


def _framed(
    registry: SchemaRegistry, fields: Iterable[str], models: Sequence[Model]
) -> "FramedDecoder":
    try:
        from monitor.sources.formats.framed import FramedDecoder
    except ImportError:
        raise InputError("`schema_registry` needs: pip install 'fairmon[confluent]'") from None
    return FramedDecoder(registry, fields, models)
