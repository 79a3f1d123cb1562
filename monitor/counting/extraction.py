"""Reads the facts of one model's records out of a batch's columns."""

import math
from collections.abc import Collection

import numpy as np

from monitor.config.joins import Kind
from monitor.config.model import Attribute, Model
from monitor.config.outcomes import DecisionOutcome
from monitor.counting.bins import LARGEST
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.facts import TIME, WEIGHT, FactColumns, FactNames, Facts
from monitor.counting.outcomes import FAVORABLE, OutcomeReader, OutcomeReaders
from monitor.counting.parsing.numbers import is_numeric
from monitor.counting.parsing.values import (
    Categories,
    Columns,
    NoAnswers,
    Selection,
    categorize,
    group_key,
    key_of,
)
from monitor.counting.parsing.vocabulary import Sightings, Vocabulary
from monitor.counting.ratings import read_ratings
from monitor.counting.shares import ESTIMATED, read_probabilities
from monitor.stats.arrays import Codes, Floats


class Extractor:
    """It expects records that have passed the screen, and drafts their new spellings."""

    def __init__(
        self,
        model: Model,
        names: FactNames,
        outcomes: OutcomeReaders,
        vocabulary: Vocabulary,
        ledger: str,
    ) -> None:
        self._model = model
        self._names = names
        self._outcomes = outcomes
        self._vocabulary = vocabulary
        self._ledger = ledger
        self._missing = NoAnswers.with_marks(model.missing)
        self._declared = {one.field: set(map(group_key, one.declared)) for one in model.attributes}

    def read(
        self, columns: Columns, rows: Codes, checked: Facts, now: float, shadow: bool = False
    ) -> Facts:
        """Adds the other facts to those that screening has read: time, outcome and weight."""
        kind, selection, size = columns.batch.kind, columns.selection(rows), len(rows)
        # A joined record lacks its decision's time.
        times = checked.numbers(TIME) if TIME in checked.columns else np.full(size, now)
        seen = Sightings(times, checked.numbers(WEIGHT) if WEIGHT in checked.columns else None)
        facts: FactColumns = {}
        inline = self._names.inline_kinds if kind is Kind.DECISIONS and not shadow else []
        if kind in (Kind.DECISIONS, Kind.GROUPS):
            facts |= self._groups(columns, selection, seen)
        if kind is Kind.DECISIONS:
            versions = Facet.SHADOW if shadow else Facet.VERSION
            facts |= self._decisions(columns, selection, seen, versions)
        if Kind.REVIEWS in (kind, *inline):
            facts |= self._reviews(columns, selection, seen)
        if Kind.OUTCOMES in (kind, *inline) and self._outcomes.truth:
            facts[self._names.truth] = _zero_or_one(self._outcomes.truth, columns, selection)
            facts[self._names.outcome_time] = np.zeros(size)
        return Facts(size, facts | checked.columns)

    def _groups(self, columns: Columns, rows: Selection, seen: Sightings) -> FactColumns:
        facts: FactColumns = {}
        for field, name in self._names.strata.items():
            facts[name] = self._admit(field, columns.groups(field).take(rows), seen)
        for attribute in self._model.attributes:
            name = self._names.groupings[attribute.field]
            values = _values_of(attribute, columns, self._model.missing).take(rows)
            groups = self._admit(attribute.field, values, seen, self._declared[attribute.field])
            if attribute.probabilities:
                shares = read_probabilities(attribute, columns)[0][:, rows]
                estimated = groups.equals(UNKNOWN) & ~np.isnan(shares[0])
                codes = np.where(estimated, len(groups.labels), groups.codes)
                groups = Categories(codes, [*groups.labels, ESTIMATED])
                facts |= dict(zip(self._names.shares[name], shares, strict=True))
            facts[name] = groups
        return facts

    def _decisions(
        self, columns: Columns, rows: Selection, seen: Sightings, versions: Facet
    ) -> FactColumns:
        model, facets = self._model, self._names.facets
        if versions is Facet.SHADOW:  # such records are counted only by version
            own = self._names.shadow_facets
            facets = {one: facets[one] for facet in own for one in (facet, facet.inner or facet)}
        # Combinations are formed only when they are counted. These blank facts say which ones the
        # settings had when the decision came.
        blank = Categories.all("", len(seen.times))
        facts: FactColumns = dict.fromkeys(self._names.intersections, blank)
        facts |= {name: blank for one, name in facets.items() if one.inner or one is Facet.STRATUM}
        if Facet.OUTCOME in facets and model.outcome:
            facts[facets[Facet.OUTCOME]] = self._outcome_values(model.outcome, columns, rows, seen)
        if versions in facets:
            facts[facets[versions]] = self._versions(columns, rows, seen)
        for facet, name in self._names.numbers.items():
            if facet not in facets:
                continue
            field = facet.field or str(model.score_field)
            numbers = columns.recorded_numbers(field, model.missing)[rows]
            facts[name] = numbers.clip(-LARGEST, LARGEST)
            if facet is not Facet.SCORE:
                facts[facets[facet]] = self._non_numbers(facet, columns, rows, seen, numbers)
        if Facet.RATING in facets and model.model_rating_field:
            facts[self._names.model_rating] = read_ratings(columns, model.model_rating_field)[rows]
        return facts

    def _reviews(self, columns: Columns, rows: Selection, seen: Sightings) -> FactColumns:
        review, facets = self._model.review, self._names.facets
        facts: FactColumns = {}
        reviewers = Categories.all(UNKNOWN, len(seen.times))
        if review and review.reviewer:
            names = columns.categories(review.reviewer).take(rows)
            reviewers = self._admit(review.reviewer, names, seen)
        if self._outcomes.verdict:
            facts[self._names.verdict] = _zero_or_one(self._outcomes.verdict, columns, rows)
        if Facet.REVIEWER in facets:
            facts[facets[Facet.REVIEWER]] = reviewers
        if Facet.RATING in facets and review and review.rating:
            facts[facets[Facet.RATING]] = read_ratings(columns, review.rating)[rows]
            facts[self._names.rater] = reviewers
        return facts

    def _versions(self, columns: Columns, rows: Selection, seen: Sightings) -> Categories:
        field = self._model.fields.version
        if field is None:
            return Categories.all(Facet.SHADOW.value, len(seen.times))
        # However many came before it, a version that can be judged has its own counts.
        versions = columns.as_written(field).take(rows)
        return self._admit(field, versions, seen, enough=self._model.min_sample)

    def _outcome_values(
        self, outcome: DecisionOutcome, columns: Columns, rows: Selection, seen: Sightings
    ) -> Categories:
        """The steps of `order` keep the spelling that they have in the settings."""
        codes, labels = self._vocabulary.admit(
            f"{self._ledger}/{outcome.field}",
            columns.categories(outcome.field).take(rows),
            seen,
            declared={key_of(value) for value in (*outcome.favorable, *outcome.unfavorable)},
            missing=(),
        )
        steps = {key_of(step): step for step in outcome.order}
        return Categories(codes, [steps.get(key_of(label), label) for label in labels])

    def _non_numbers(
        self, facet: Facet, columns: Columns, rows: Selection, seen: Sightings, numbers: Floats
    ) -> Categories:
        """The level of each record that has no number: a feature's text, or else UNKNOWN."""
        column, lacks_number = columns.raw(facet.field), np.isnan(numbers)
        if facet.kind != "feature" or is_numeric(column.type) or not lacks_number.any():
            return Categories.all(UNKNOWN, len(lacks_number))
        if lacks_number.all():
            return self._admit(facet.field, columns.categories(facet.field).take(rows), seen)
        text_rows = np.arange(len(column))[rows][lacks_number]
        texts = self._admit(
            facet.field, categorize(column.take(text_rows)), seen.take(lacks_number)
        )
        codes = np.zeros(len(lacks_number), np.intp)
        codes[lacks_number] = texts.codes
        return Categories(codes, texts.labels)

    def _admit(
        self,
        field: str,
        values: Categories,
        seen: Sightings,
        declared: Collection[str] = (),
        enough: float = math.inf,
    ) -> Categories:
        scope = f"{self._ledger}/{field}"
        return self._vocabulary.admit(scope, values, seen, declared, self._missing, enough)


def _zero_or_one(reader: OutcomeReader, columns: Columns, rows: Selection) -> Categories:
    kinds = reader.read(columns, rows).astype(np.intp)
    return Categories(np.where(kinds <= FAVORABLE, kinds, -1), ["0", "1"])


def _values_of(attribute: Attribute, columns: Columns, missing: tuple[str, ...]) -> Categories:
    if not attribute.bins:
        return columns.groups(attribute.field)

    def binned() -> Categories:
        numbers = columns.recorded_numbers(attribute.field, missing)
        codes = np.searchsorted(attribute.bins, numbers, side="right")
        codes[np.isnan(numbers)] = len(attribute.bin_names)
        return Categories(codes, [*attribute.bin_names, ""])

    return columns.once(("bins", attribute.field, attribute.bins, missing), binned)
