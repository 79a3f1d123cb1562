"""Takes the facts of one model out of records of any kind."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.joins import Kind
from monitor.config.model import Attribute, Model
from monitor.config.outcomes import DecisionOutcome
from monitor.counting.bins import LARGEST
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.extracting import outcomes
from monitor.counting.extracting.facts import Facts, Names
from monitor.counting.extracting.shares import ESTIMATED, read_probabilities
from monitor.counting.extracting.vocabulary import Vocabulary
from monitor.counting.ledger import ledger_of
from monitor.counting.parsing.columns import Columns
from monitor.counting.parsing.numbers import is_numeric, to_numbers
from monitor.counting.parsing.values import MISSING, Categories, Codes, categorize, key_of
from monitor.stats.arrays import Floats

Read = dict[str, Categories | Floats]
Chosen = Codes | slice

MAX_RATING = 1e15
"""Past it a number is no rating, and its fourth power would drown every sum."""

_OF_REVIEWS = {Facet.REVIEW, Facet.REVIEWER, Facet.RATING}
_OF_OUTCOMES = {Facet.TRUTH, Facet.TRUTH_DUE}
FACETS_OF = {Kind.REVIEWS: _OF_REVIEWS, Kind.OUTCOMES: _OF_OUTCOMES}
"""The facets that a decision cannot be counted in without a record of this kind."""


class Extractor:
    def __init__(
        self, model: Model, facets: Collection[Facet] | None, vocabulary: Vocabulary
    ) -> None:
        self.names = Names(model, facets)
        self.missing = MISSING | set(map(key_of, model.missing))
        self.truth = outcomes.OutcomeReader(model.truth, self.missing) if model.truth else None
        verdict = model.review and model.review.verdict
        self.verdict = outcomes.OutcomeReader(verdict, self.missing) if verdict else None
        self._model = model
        self._vocabulary = vocabulary
        self._ledger = ledger_of(model)
        self._inline = [
            kind
            for kind, own in FACETS_OF.items()
            if own & set(self.names.facets) and kind not in model.joins.by_kind
        ]

    def fields(self, kind: Kind) -> set[str]:
        """Those that `read` looks at."""
        model, facets, review = self._model, self.names.facets, self._model.review
        fields: list[str | None] = []
        if kind in (Kind.DECISIONS, Kind.GROUPS):
            fields += self.names.strata
            for attribute in model.attributes:
                fields += [attribute.field, *attribute.probabilities.values()]
        if kind is Kind.DECISIONS:
            own = {
                Facet.VERSION: model.fields.version,
                Facet.SHADOW: model.fields.version,
                Facet.SCORE: model.score_field,
                Facet.RATING: model.model_rating_field,
            }
            fields += [field for facet, field in own.items() if facet in facets]
            fields += [facet.field for facet in facets]
            fields += [field for inline in self._inline for field in self.fields(inline)]
        if kind is Kind.REVIEWS and review:
            fields += [review.verdict.field if review.verdict else None]
            fields += [review.rating, review.reviewer]
        if kind is Kind.OUTCOMES and model.truth:
            fields += [model.truth.field]
        return set(filter(None, fields))

    def read(self, kind: Kind, columns: Columns, rows: Codes, weight: Floats | None) -> Facts:
        chosen = columns.selection(rows)
        read: Read = {}
        if kind in (Kind.DECISIONS, Kind.GROUPS):
            read |= self._groups(columns, chosen, weight)
        if kind is Kind.DECISIONS:
            read |= self._decision(columns, chosen, len(rows))
        for own in self._inline if kind is Kind.DECISIONS else [kind]:
            if own is Kind.REVIEWS:
                read |= self._review(columns, chosen, len(rows))
            if own is Kind.OUTCOMES and self.truth:
                read[self.names.truth] = _zero_or_one(self.truth, columns, chosen)
                read[self.names.outcome_time] = np.zeros(len(rows))
        return Facts(len(rows), read)

    def lacks_groups(self, columns: Columns) -> NDArray[np.bool_]:
        """Which records give no attribute and no stratum at all."""
        lacks = np.ones(columns.batch.size, bool)
        for field in self.fields(Kind.GROUPS) & set(columns.batch.columns):
            lacks &= columns.raw(field).is_null().to_numpy(zero_copy_only=False)
        return lacks

    def _groups(self, columns: Columns, rows: Chosen, weight: Floats | None) -> Read:
        read: Read = {
            name: self._admit(field, columns, rows) for field, name in self.names.strata.items()
        }
        for attribute in self._model.attributes:
            name = self.names.groupings[attribute.field]
            groups = self._vocabulary.admit(
                f"{self._ledger}/{attribute.field}",
                _values_of(attribute, columns, self._model.missing).take(rows),
                weight,
                {key_of(group) for group in attribute.declared},
                self.missing,
            )
            if attribute.probabilities:
                shares = read_probabilities(attribute, columns)[0][:, rows]
                estimated = groups.equals(UNKNOWN) & ~np.isnan(shares[0])
                codes = np.where(estimated, len(groups.labels), groups.codes)
                groups = Categories(codes, [*groups.labels, ESTIMATED])
                read |= dict(zip(self.names.shares[name], shares, strict=True))
            read[name] = groups
        return read

    def _decision(self, columns: Columns, rows: Chosen, size: int) -> Read:
        model, facets = self._model, self.names.facets
        # Combinations are formed when they are counted. These say that the decision was.
        combined = [name for name in self.names.groupings.values() if name not in self.names.shares]
        combined += [facets[Facet.STRATUM]] if Facet.STRATUM in facets else []
        read: Read = dict.fromkeys(combined, Categories.all("", size))
        if Facet.OUTCOME in facets and model.outcome:
            read[facets[Facet.OUTCOME]] = self._outcome_values(model.outcome, columns, rows)
        if Facet.VERSION in facets:
            read[facets[Facet.VERSION]] = self._versions(columns, rows, size)
        for facet, name in self.names.numbers.items():
            field = facet.field or str(model.score_field)
            read[name] = numbers = self._numbers(field, columns)[rows].clip(-LARGEST, LARGEST)
            if facet is not Facet.SCORE:
                read[facets[facet]] = self._non_numbers(facet, columns, rows, np.isnan(numbers))
        if Facet.RATING in facets and model.model_rating_field:
            read[self.names.model_rating] = ratings(columns, model.model_rating_field)[rows]
        return read

    def read_shadow(self, columns: Columns, rows: Codes, weight: Floats | None) -> Facts:
        """Shadow records are counted by group and version alone."""
        read = self._groups(columns, rows, weight)
        combined = [name for name in self.names.groupings.values() if name not in self.names.shares]
        read |= dict.fromkeys(combined, Categories.all("", len(rows)))
        if Facet.SHADOW in self.names.facets:
            read[self.names.facets[Facet.SHADOW]] = self._versions(columns, rows, len(rows))
        return Facts(len(rows), read)

    def _versions(self, columns: Columns, rows: Chosen, size: int) -> Categories:
        field = self._model.fields.version
        if field is None:
            return Categories.all(Facet.SHADOW.value, size)
        versions = as_written(columns, field).take(rows)
        return self._vocabulary.admit(f"{self._ledger}/{field}", versions, missing=self.missing)

    def _outcome_values(
        self, outcome: DecisionOutcome, columns: Columns, rows: Chosen
    ) -> Categories:
        declared = {key_of(value) for value in (*outcome.favorable, *outcome.unfavorable)}
        values = columns.categories(outcome.field).take(rows)
        scope = f"{self._ledger}/{outcome.field}"
        codes, labels = self._vocabulary.admit(scope, values, None, declared, missing=())
        steps = {key_of(step): step for step in outcome.order}
        return Categories(codes, [steps.get(key_of(label), label) for label in labels])

    def _numbers(self, field: str, columns: Columns) -> Floats:
        return _recorded_numbers(columns, field, self._model.missing)

    def _non_numbers(
        self, facet: Facet, columns: Columns, rows: Chosen, absent: NDArray[np.bool_]
    ) -> Categories:
        """The level of each record that has no number. The others' is left to the bins."""
        column = columns.raw(facet.field)
        if facet.kind == "measure" or is_numeric(column.type) or not absent.any():
            return Categories.all(UNKNOWN, len(absent))
        if absent.all():
            return self._admit(facet.field, columns, rows)
        texts = categorize(column.take(np.arange(len(column))[rows][absent]))
        scope = f"{self._ledger}/{facet.field}"
        admitted = self._vocabulary.admit(scope, texts, missing=self.missing)
        codes = np.zeros(len(absent), np.intp)
        codes[absent] = admitted.codes
        return Categories(codes, admitted.labels)

    def _review(self, columns: Columns, rows: Chosen, size: int) -> Read:
        review, facets = self._model.review, self.names.facets
        read: Read = {}
        reviewers = Categories.all(UNKNOWN, size)
        if review and review.reviewer:
            reviewers = self._admit(review.reviewer, columns, rows)
        if self.verdict:
            read[self.names.verdict] = _zero_or_one(self.verdict, columns, rows)
        if Facet.REVIEWER in facets:
            read[facets[Facet.REVIEWER]] = reviewers
        if Facet.RATING in facets and review and review.rating:
            read[facets[Facet.RATING]] = ratings(columns, review.rating)[rows]
            read[self.names.rater] = reviewers
        return read

    def _admit(self, field: str, columns: Columns, rows: Chosen) -> Categories:
        values = columns.categories(field).take(rows)
        return self._vocabulary.admit(f"{self._ledger}/{field}", values, missing=self.missing)


def as_written(columns: Columns, field: str) -> Categories:
    return columns.once(("written", field), lambda: categorize(columns.raw(field), as_written=True))


def _recorded_numbers(columns: Columns, field: str, missing: tuple[str, ...]) -> Floats:
    """NaN also for a code that the settings list as missing, such as 9999."""
    numbers = columns.numbers(field)
    if not missing:
        return numbers
    return np.where(np.isin(numbers, to_numbers(pa.array(missing))), np.nan, numbers)


def ratings(columns: Columns, field: str) -> Floats:
    numbers = columns.numbers(field)
    return np.where(abs(numbers) <= MAX_RATING, numbers, np.nan)


def _zero_or_one(reader: outcomes.OutcomeReader, columns: Columns, rows: Chosen) -> Categories:
    kind = reader.read(columns, rows).astype(np.intp)
    return Categories(np.where(kind <= outcomes.FAVORABLE, kind, -1), ["0", "1"])


def _values_of(attribute: Attribute, columns: Columns, missing: tuple[str, ...]) -> Categories:
    if not attribute.bins:
        return columns.categories(attribute.field)

    def binned() -> Categories:
        numbers = _recorded_numbers(columns, attribute.field, missing)
        codes = np.searchsorted(attribute.bins, numbers, side="right")
        codes[np.isnan(numbers)] = len(attribute.bin_names)
        return Categories(codes, [*attribute.bin_names, ""])

    return columns.once(("bins", attribute.field, attribute.bins, missing), binned)
