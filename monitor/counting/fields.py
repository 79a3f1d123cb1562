"""Which fields a model reads from each kind of record, so that a source decodes no others."""

from collections.abc import Iterable, Mapping

from monitor.config.joins import DatedJoin, Kind
from monitor.config.model import Fields, Model
from monitor.counting.counts import Facet
from monitor.counting.facts import FactNames


class ModelFields:
    def __init__(self, model: Model, names: FactNames, trait_fields: Iterable[str]) -> None:
        """`trait_fields` tell repeats apart. The settings may no longer name them all."""
        self._model = model
        self._names = names
        self._trait_fields = set(trait_fields)
        self._joins = model.joins.by_kind
        self.kinds = [Kind.DECISIONS, *self._joins]
        self.dating: dict[Kind, Fields | DatedJoin] = {Kind.DECISIONS: model.fields}
        """By each kind of record that has a time, the settings that say where it is."""
        for kind, join in self._joins.items():
            if isinstance(join, DatedJoin):
                self.dating[kind] = join

    def with_aliases(self, fields: Iterable[str]) -> list[str]:
        """Each field, followed by its other names."""
        return [name for field in fields for name in (field, *self._model.aliases.get(field, ()))]

    def id_names(self, kind: Kind) -> list[str]:
        """The id's field and its aliases. There are none for a model without ids."""
        return self.with_aliases(self._id_field(kind))

    def value_names(self, kind: Kind) -> list[str]:
        """Every other field that is read, and its aliases."""
        fields = self._counted(kind)
        if kind is Kind.DECISIONS:
            fields |= self._trait_fields
        return self.with_aliases(fields)

    def required(self, kind: Kind) -> set[str]:
        """The fields that a file of this kind must have, each under one of its names."""
        model = self._model
        optional = set(model.match) if self.may_lack_match(kind) else set()
        if kind in (Kind.DECISIONS, Kind.GROUPS):
            optional |= {one.field for one in model.attributes if one.probabilities}
            if model.joins.groups:
                optional |= self.of_groups()
        return (self._counted(kind) | set(self._id_field(kind))) - optional

    def match(self, kind: Kind) -> Mapping[str, tuple[str, ...]]:
        """The values that make a record of this kind the model's."""
        stated = self._joins[kind].match if kind in self._joins else None
        return self._model.match if stated is None else stated

    def may_lack_match(self, kind: Kind) -> bool:
        """A joined record is the model's unless it contradicts the model's own `match`."""
        return kind in self._joins and self._joins[kind].match is None

    def of_groups(self) -> set[str]:
        """The fields of the attributes, their probabilities and the strata."""
        fields = set(self._names.strata)
        for attribute in self._model.attributes:
            fields |= {attribute.field, *attribute.probabilities.values()}
        return fields

    def _id_field(self, kind: Kind) -> list[str]:
        stated = self._joins[kind].id if kind in self._joins else None
        field = stated or self._model.fields.id
        return [field] if field else []

    def _counted(self, kind: Kind) -> set[str]:
        fields = self._of_facts(kind) | set(self.match(kind))
        if kind in self.dating:
            fields.update(self.dating[kind].time)
        return fields

    def _of_facts(self, kind: Kind) -> set[str]:
        model, review = self._model, self._model.review
        fields: list[str | None] = []
        if kind is Kind.DECISIONS:
            fields += self._of_decisions()
        elif kind is Kind.GROUPS:
            fields += self.of_groups()
        elif kind is Kind.REVIEWS and review:
            fields += [review.verdict.field if review.verdict else None]
            fields += [review.rating, review.reviewer]
        elif kind is Kind.OUTCOMES and model.truth:
            fields += [model.truth.field]
        return set(filter(None, fields))

    def _of_decisions(self) -> list[str | None]:
        model = self._model
        fields: list[str | None] = [*self.of_groups(), *model.shadow, model.fields.count]
        if model.outcome:
            fields += [model.outcome.field, model.outcome.unfavorable_count]
        stated = {
            Facet.VERSION: model.fields.version,
            Facet.SHADOW: model.fields.version,
            Facet.SCORE: model.score_field,
            Facet.RATING: model.model_rating_field,
        }
        fields += [
            stated.get(facet, facet.field) for facet in self._names.facets if not facet.inner
        ]
        for kind in self._names.inline_kinds:
            fields += self._of_facts(kind)
        return fields
