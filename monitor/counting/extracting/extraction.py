"""Takes the facts of one model out of records of any kind."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from monitor.config.joins import Kind
from monitor.config.model import Attribute, Model
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.extracting import outcomes
from monitor.counting.extracting.facts import Facts, Names
from monitor.counting.extracting.scores import score_bins
from monitor.counting.extracting.shares import ESTIMATED, read_probabilities
from monitor.counting.extracting.vocabulary import Vocabulary
from monitor.counting.ledger import ledger_of
from monitor.counting.parsing.columns import Columns
from monitor.counting.parsing.values import Categories, Codes, key_of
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
    def __init__(self, model: Model, facets: Collection[Facet], vocabulary: Vocabulary) -> None:
        self.names = Names(model, facets)
        self.truth = outcomes.OutcomeReader(model.truth) if model.truth else None
        verdict = model.review and model.review.verdict
        self.verdict = outcomes.OutcomeReader(verdict) if verdict else None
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
                Facet.SCORE: model.score_field,
                Facet.RATING: model.model_rating_field,
            }
            fields += [field for facet, field in own.items() if facet in facets]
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
                _values_of(attribute, columns).take(rows),
                weight,
                {key_of(group) for group in attribute.declared},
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
        if Facet.VERSION in facets and model.fields.version:
            read[facets[Facet.VERSION]] = self._admit(model.fields.version, columns, rows)
        if Facet.SCORE in facets and model.score_field:
            read[facets[Facet.SCORE]] = score_bins(columns.numbers(model.score_field)[rows], model)
        if Facet.RATING in facets and model.model_rating_field:
            read[self.names.model_rating] = ratings(columns, model.model_rating_field)[rows]
        return read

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
        return self._vocabulary.admit(f"{self._ledger}/{field}", values)


def ratings(columns: Columns, field: str) -> Floats:
    numbers = columns.numbers(field)
    return np.where(abs(numbers) <= MAX_RATING, numbers, np.nan)


def _zero_or_one(reader: outcomes.OutcomeReader, columns: Columns, rows: Chosen) -> Categories:
    kind = reader.read(columns, rows).astype(np.intp)
    return Categories(np.where(kind <= outcomes.FAVORABLE, kind, -1), ["0", "1"])


def _values_of(attribute: Attribute, columns: Columns) -> Categories:
    if not attribute.bins:
        return columns.categories(attribute.field)

    def binned() -> Categories:
        numbers = columns.numbers(attribute.field)
        codes = np.searchsorted(attribute.bins, numbers, side="right")
        codes[np.isnan(numbers)] = len(attribute.bin_names)
        return Categories(codes, [*attribute.bin_names, ""])

    return columns.once(("bins", attribute.field, attribute.bins), binned)
