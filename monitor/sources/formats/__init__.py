"""The decoder for each format that model servers write, and what each field is used for."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from monitor.config.model import Model
from monitor.config.settings import Format
from monitor.errors import InputError
from monitor.sources.batch import AllHeaders, Batch, Headers, Record
from monitor.sources.formats.inference import KServeDecoder
from monitor.sources.formats.plain_json import (
    MAX_BODY_BYTES,
    JsonDecoder,
    TooLargeError,
    split_body,
)

_NUMBER_OR_BOOLEAN = re.compile(r"[-+]?[\d.]+|true|false", re.IGNORECASE)

__all__ = ["MAX_BODY_BYTES", "Headers", "TooLargeError", "decoder_for", "split_body"]


def verbatim_fields(models: Sequence[Model]) -> set[str]:
    """Fields whose numbers are names: the version 1.10 is not the version 1.1."""
    fields: set[str | None] = set()
    for model in models:
        fields |= {model.fields.version, *model.match, *model.shadow}
        for join in model.joins.by_kind.values():
            fields |= set(join.match or ())
    return _with_aliases(set(filter(None, fields)), models)


def worded_fields(models: Sequence[Model]) -> set[str]:
    """Fields whose values the settings give in words only, as in `favorable: [approved]`."""
    worded, numbered = set(), set()
    for model in models:
        outcomes = (model.outcome, model.truth, model.review and model.review.verdict)
        listed = [
            *((outcome.field, outcome.favorable) for outcome in outcomes if outcome),
            *((part.field, part.declared) for part in model.attributes if not part.bins),
            *model.match.items(),
            *model.shadow.items(),
        ]
        for field, values in listed:
            if any(map(_NUMBER_OR_BOOLEAN.fullmatch, values)):
                numbered.add(field)
            elif values:
                worded.add(field)
    return _with_aliases(worded - numbered, models)


def optional_fields(models: Sequence[Model]) -> set[str]:
    """Fields that a producer may not know yet, or at all, when it writes a decision."""
    optional: set[str | None] = set()
    valued = set()
    for model in models:
        optional |= {*model.fields.time, model.fields.id, model.fields.score, *model.features}
        optional |= {attribute.field for attribute in model.attributes if attribute.bins}
        # A record of its own exists only to give the truth or the review.
        if model.truth and not model.joins.outcomes:
            optional.add(model.truth.field)
        if model.review and not model.joins.reviews:
            verdict = model.review.verdict
            optional |= {model.review.rating, verdict.field if verdict else None}
        # Here a zero is a value, whatever another model uses the field for.
        valued |= {attribute.field for attribute in model.attributes if not attribute.bins}
        valued |= {part.field for part in (model.outcome, *model.measures) if part}
    return _with_aliases(set(filter(None, optional)) - valued, models)


def _with_aliases(fields: set[str], models: Sequence[Model]) -> set[str]:
    return fields.union(*(model.aliases.get(field, ()) for model in models for field in fields))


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
        from monitor.sources.formats.registry import FramedDecoder
    except ImportError:
        raise InputError("`schema_registry` needs: pip install 'fairmon[confluent]'") from None
    return FramedDecoder(settings.schema_registry, fields, plain, optional_fields(models))


def posted_decoder(fields: Iterable[str], models: Sequence[Model]) -> Decoder:
    """Decodes JSON that comes by HTTP, where `DecisionLog` sends an Enum's name and its value."""
    return JsonDecoder(fields, verbatim_fields(models), worded_fields(models))
