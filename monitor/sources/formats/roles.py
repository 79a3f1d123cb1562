"""What the settings use each field for, where that decides how a message is read."""

import re
from collections.abc import Sequence

from monitor.config.model import Model

_NUMBER_OR_BOOLEAN = re.compile(r"[-+]?[\d.]+|true|false", re.IGNORECASE)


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
