"""Which fields a model reads from each kind of record, so that a source decodes no others."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from monitor.config.joins import DatedJoin, Kind
from monitor.config.model import Fields, Model
from monitor.counting.counts import Facet
from monitor.counting.facts import FactNames


class RecordFields(NamedTuple):
    """What one model reads from one kind of record."""

    ids: list[str]
    """The id's field and its aliases. There are none for a model without ids."""
    values: list[str]
    """Every other field that is read, and its aliases."""
    of_facts: set[str]
    required: set[str]
    """The fields that a file must have, each under one of its names."""
    match: Mapping[str, tuple[str, ...]]
    """The values that make a record the model's."""
    may_lack_match: bool
    """A joined record is the model's unless it contradicts the model's own `match`."""
    dating: Fields | DatedJoin | None
    """The settings that say where its time is."""


def record_fields(
    model: Model, names: FactNames, kind: Kind, trait_fields: Iterable[str]
) -> RecordFields:
    """`trait_fields` tell repeated decisions apart. The settings may no longer name them all."""
    join = model.joins.by_kind.get(kind)
    may_lack_match = join is not None and join.match is None
    match = model.match if join is None or join.match is None else join.match
    dating = model.fields if join is None else join if isinstance(join, DatedJoin) else None
    id_field = list(filter(None, [(join and join.id) or model.fields.id]))
    of_facts = _of_facts(model, names, kind)
    counted = {*of_facts, *match, *(dating.time if dating else ())}
    optional = set(match) if may_lack_match else set()
    if kind in (Kind.DECISIONS, Kind.GROUPS):
        optional |= {one.field for one in model.attributes if one.probabilities}
        if model.joins.groups:
            optional |= _of_facts(model, names, Kind.GROUPS)
    return RecordFields(
        ids=with_aliases(model, id_field),
        values=with_aliases(model, counted if join else counted.union(trait_fields)),
        of_facts=of_facts,
        required=counted.union(id_field) - optional,
        match=match,
        may_lack_match=may_lack_match,
        dating=dating,
    )


def with_aliases(model: Model, fields: Iterable[str]) -> list[str]:
    """Each field, followed by its other names."""
    return [name for field in fields for name in (field, *model.aliases.get(field, ()))]


def _of_facts(model: Model, names: FactNames, kind: Kind) -> set[str]:
    fields: list[str | None] = []
    if kind is Kind.DECISIONS:
        fields += [*model.shadow, model.fields.count]
        if model.outcome:
            fields += [model.outcome.field, model.outcome.unfavorable_count]
        stated = {
            Facet.VERSION: model.fields.version,
            Facet.SHADOW: model.fields.version,
            Facet.SCORE: model.score_field,
            Facet.RATING: model.model_rating_field,
        }
        fields += [stated.get(facet, facet.field) for facet in names.facets if not facet.inner]
        for inline in (Kind.GROUPS, *names.inline_kinds):
            fields += _of_facts(model, names, inline)
    elif kind is Kind.GROUPS:
        fields += names.strata
        for attribute in model.attributes:
            fields += [attribute.field, *attribute.probabilities.values()]
    elif kind is Kind.REVIEWS and (review := model.review):
        fields += [review.verdict.field if review.verdict else None, review.rating, review.reviewer]
    elif kind is Kind.OUTCOMES and model.truth:
        fields += [model.truth.field]
    return set(filter(None, fields))
