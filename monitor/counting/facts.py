"""What is known of each decision, as named columns, and the fields that it is read from.

Facts are what waits for a join, so their names are stored. A name changes with the settings that
define the fact. A decision that has waited through a change of settings is therefore never counted
under a definition that it was not read by.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.model import Fields, Model
from monitor.config.records import DatedJoin, Kind
from monitor.counting.counts import Facet
from monitor.counting.ledger import attribute_meaning, facet_meaning, facets_of
from monitor.counting.values import Categories
from monitor.stats.arrays import Codes, Floats

TIME = "time"
REVIEW_TIME = "time of review"
IS_FAVORABLE = "favorable"
WEIGHT = "weight"

JOINED_FACETS = {
    Kind.REVIEWS: {Facet.REVIEW, Facet.REVIEWER, Facet.RATING},
    Kind.OUTCOMES: {Facet.TRUTH, Facet.TRUTH_DUE},
}
"""The facets that a decision cannot be counted in without a record of this kind."""

FactColumns = dict[str, Categories | Floats]

_NARROW_TYPES = {TIME: pa.uint32(), IS_FAVORABLE: pa.bool_(), "share": pa.float32()}
"""By the first word of a fact's name, a type that loses nothing that is counted."""


class Facts:
    """Columns of equal length. What is not known is NaN or the code -1, as is an absent column."""

    def __init__(self, size: int, columns: Mapping[str, Categories | Floats] | None = None) -> None:
        self.size = size
        self.columns = dict(columns or {})

    def __or__(self, other: "Facts") -> "Facts":
        return Facts(self.size, self.columns | other.columns)

    def categories(self, name: str) -> Categories:
        column = self.columns.get(name)
        return column if isinstance(column, Categories) else Categories(np.full(self.size, -1), [])

    def numbers(self, name: str) -> Floats:
        column = self.columns.get(name)
        return column if isinstance(column, np.ndarray) else np.full(self.size, np.nan)

    def take(self, rows: Codes) -> "Facts":
        return Facts(len(rows), {name: column.take(rows) for name, column in self.columns.items()})

    def filter(self, kept: NDArray[np.bool_]) -> "Facts":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def where(self, known: NDArray[np.bool_]) -> "Facts":
        """The same rows, of which all but the `known` are blank."""
        blanked = Facts(self.size)
        for name, column in self.columns.items():
            if isinstance(column, Categories):
                blanked.columns[name] = column.where(known)
            else:
                blanked.columns[name] = np.where(known, column, np.nan)
        return blanked

    def to_arrow(self, names: Collection[str]) -> dict[str, pa.Array]:
        return {name: _packed(name, self.columns[name]) for name in self.columns if name in names}

    @classmethod
    def from_arrow(cls, table: pa.Table, size: int, names: Collection[str]) -> "Facts":
        present = (name for name in table.column_names if name in names)
        return cls(size, {name: _unpacked(table[name].chunk(0)) for name in present})


class FactNames:
    """The names of those facts of one model that depend on its settings."""

    def __init__(self, model: Model, facets: Collection[Facet] | None) -> None:
        self.facets = {
            facet: f"{facet}#{facet_meaning(model, facet)}"
            for facet in facets_of(model)
            if facets is None or facet in facets
        }
        """By each facet that is counted, the fact that holds its level."""
        self.shadow_facets = {facet for facet in self.facets if facet.kind == Facet.SHADOW}
        self.live_facets = set(self.facets) - self.shadow_facets
        self.by_decision = facets is None and Kind.REVIEWS in model.joins.by_kind
        """Whether reviews are counted by their decision's hour too, as a store needs."""
        self.numbers = {
            facet: f"number {name}"
            for facet, name in self.facets.items()
            if facet.has_moments and not facet.inner
        }
        self.groupings = {group.name: attribute_meaning(group) for group in model.groupings}
        self.shares: dict[str, list[str]] = {}
        """By the fact of each attribute, those of its probabilities."""
        for attribute in model.attributes:
            name = self.groupings[attribute.field]
            self.shares[name] = [f"share {group} of {name}" for group in attribute.probabilities]
        self.intersections = [name for name in self.groupings.values() if name not in self.shares]
        strata = model.strata if Facet.STRATUM in self.facets else ()
        self.strata = {field: f"stratum {field}" for field in strata}
        self.outcome_time = f"time of {self.facets.get(Facet.TRUTH_DUE)}"
        self.times = {
            Kind.DECISIONS: TIME,
            Kind.REVIEWS: REVIEW_TIME,
            Kind.OUTCOMES: self.outcome_time,
        }
        self.truth = f"truth#{facet_meaning(model, Facet.TRUTH)}"
        self.verdict = f"review#{facet_meaning(model, Facet.REVIEW)}"
        self.model_rating = f"model's {self.facets.get(Facet.RATING)}"
        self.rater = f"maker of {self.facets.get(Facet.RATING)}"

        self.inline_kinds = [
            kind
            for kind, needing in JOINED_FACETS.items()
            if needing & self.facets.keys() and kind not in model.joins.by_kind
        ]
        """The kinds of record whose facts stand in the decision's own record instead."""
        self.joinable = [*self.shares, *self.strata.values()]
        """What a record of groups can fill in."""
        self.lasting = {TIME, IS_FAVORABLE, WEIGHT, self.model_rating, *self.groupings.values()}
        """What a decision still needs once it has its groups, to count its review and outcome."""
        self.lasting.update(*self.shares.values())
        self.all = self.lasting | {*self.facets.values(), *self.numbers.values(), *self.joinable}
        self.all |= {REVIEW_TIME, self.outcome_time, self.truth, self.verdict, self.rater}


def _packed(name: str, column: Categories | Floats) -> pa.Array:
    if isinstance(column, Categories):
        used = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:] > 0
        labels = [column.labels[code] for code in np.flatnonzero(used).tolist()]
        recoded = np.r_[np.cumsum(used) - 1, 0].astype(np.int16)
        indices = pa.array(recoded[column.codes], mask=column.codes < 0)
        return pa.DictionaryArray.from_arrays(indices, pa.array(labels, pa.string()))
    narrow = _NARROW_TYPES.get(name.partition(" ")[0], pa.float64())
    return pa.array(column, from_pandas=True).cast(narrow, safe=False)


def _unpacked(column: pa.Array) -> Categories | Floats:
    if pa.types.is_dictionary(column.type):
        codes = column.indices.fill_null(-1).to_numpy().astype(np.intp)
        return Categories(codes, column.dictionary.to_pylist())
    numbers: Floats = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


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
