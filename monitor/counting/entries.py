"""From columns to facts, and from facts to the groups and levels that are counted."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Attribute, Model
from monitor.config.records import DecisionOutcome, Kind
from monitor.counting.checks import FAVORABLE, OutcomeReader, OutcomeReaders
from monitor.counting.counts import BY, UNKNOWN, Facet, numbered
from monitor.counting.decisions import (
    ESTIMATED,
    LARGEST,
    OTHER,
    Decisions,
    Shares,
    as_sums,
    bins_of,
    overlaps,
    read_probabilities,
    read_ratings,
    shares_of,
)
from monitor.counting.facts import (
    IS_FAVORABLE,
    REVIEW_TIME,
    TIME,
    WEIGHT,
    FactColumns,
    FactNames,
    Facts,
)
from monitor.counting.values import (
    Categories,
    Columns,
    NoAnswers,
    Selection,
    categorize,
    group_key,
    is_numeric,
    key_of,
)
from monitor.counting.vocabulary import Sightings, Vocabulary
from monitor.stats.arrays import Codes, Floats, compact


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


class EntryBuilder:
    def __init__(self, model: Model, names: FactNames, vocabulary: Vocabulary, ledger: str) -> None:
        self._model = model
        self._names = names
        self._vocabulary = vocabulary
        self._ledger = ledger
        self._bins = {facet: bins_of(model, facet) for facet in names.facets if facet.has_moments}
        self._intersections = [one for one in model.groupings if len(one.parts) > 1]

    def build(self, facts: Facts, rows: Codes, facets: Collection[Facet]) -> list[Decisions]:
        """The first entry is the decisions themselves. The others have another time or weight."""
        if self._model.outcome and self._model.outcome.favorable_count:
            facts, rows = _split_by_outcome(facts), np.repeat(rows, 2)
        wanted = [facet for facet in self._names.facets if facet in facets]
        weight = None
        if WEIGHT in facts.columns:
            weight = np.nan_to_num(facts.numbers(WEIGHT), nan=1)
        groups, shares = self._groups(facts)
        levels = {facet: self._levels(facet, facts) for facet in wanted}
        numbers = {one: self._names.numbers[one.inner or one] for one in wanted if one.has_moments}
        decisions = Decisions(
            model=self._model,
            rows=rows,
            time=facts.numbers(TIME),
            weight=weight,
            favorable=facts.numbers(IS_FAVORABLE) == 1,
            groups=groups,
            levels={facet: found for facet, found in levels.items() if found is not None},
            shares=shares,
            numbers={facet: facts.numbers(name) for facet, name in numbers.items()},
        )
        entries = [decisions]
        if Facet.OVERLAP in wanted:
            entries += overlaps(decisions)
        if self._model.review:
            for reviews in self._reviews(decisions, facts, wanted):
                entries.append(reviews)
                if self._names.by_decision:
                    entries.append(_by_decision(reviews, decisions))
        return entries

    def _groups(self, facts: Facts) -> tuple[dict[str, Categories], dict[str, Shares]]:
        """The `groups` and the `shares` of the decisions, intersections included."""
        names = self._names.groupings
        groups: dict[str, Categories] = {}
        shares: dict[str, Shares] = {}
        for attribute in self._model.attributes:
            if attribute.probabilities:
                shares[attribute.field] = self._shares(attribute, facts)
            else:
                groups[attribute.field] = facts.categories(names[attribute.field])
        for intersection in self._intersections:
            name, fields = intersection.name, [part.field for part in intersection.parts]
            members = [shares[one].groups if one in shares else groups[one] for one in fields]
            combined = self._combine(name, members, facts, names[name])
            estimated = [shares[field] for field in fields if field in shares]  # one at most
            if estimated:
                shares[name] = Shares(combined, estimated[0].weight)
            else:
                groups[name] = combined
        return groups, shares

    def _shares(self, attribute: Attribute, facts: Facts) -> Shares:
        name = self._names.groupings[attribute.field]
        labels = [*attribute.probabilities, OTHER]
        groups = self._vocabulary.admit(
            f"{self._ledger}/{attribute.field}",
            Categories(np.arange(len(labels)), labels),
            Sightings(np.zeros(len(labels))),
            declared=set(map(key_of, labels)),
        )
        probabilities = np.stack([facts.numbers(share) for share in self._names.shares[name]])
        return shares_of(facts.categories(name), probabilities, groups)

    def _combine(self, name: str, parts: list[Categories], facts: Facts, fact: str) -> Categories:
        """The parts' intersection, for the decisions that have this fact."""
        codes = np.broadcast_arrays(*(part.codes for part in parts))  # shares have several rows
        flat = [
            Categories(spread.ravel(), part.labels).filled(UNKNOWN)
            for spread, part in zip(codes, parts, strict=True)
        ]
        combined = flat[0]
        if len(flat) > 1:
            times = np.broadcast_to(facts.numbers(TIME), codes[0].shape).ravel()
            combined = self._vocabulary.combine(f"{self._ledger}/{name}", flat, Sightings(times))
        shaped = Categories(combined.codes.reshape(codes[0].shape), combined.labels)
        return shaped.where(facts.categories(fact).codes >= 0)

    def _levels(self, facet: Facet, facts: Facts) -> Categories | None:
        """Each decision's level, or None for a facet that has entries of its own."""
        names = self._names
        if facet.inner:
            return self._by_version(facet, facet.inner, facts)
        if facet in self._bins:
            return self._binned(facet, facts)
        match facet:
            case Facet.TOTAL:
                return Categories.all("", facts.size)
            case Facet.VERSION | Facet.OUTCOME | Facet.SHADOW:
                return facts.categories(names.facets[facet])
            case Facet.STRATUM:
                parts = [facts.categories(name) for name in names.strata.values()]
                scope = "/".join([facet, *names.strata])
                return self._combine(scope, parts, facts, names.facets[facet])
            case Facet.TRUTH:
                return facts.categories(names.truth)
            case Facet.TRUTH_DUE:
                # Whole seconds are what a waiting record keeps; zero is a time that is not known.
                decided = np.floor(facts.numbers(TIME))
                delay = (np.floor(facts.numbers(names.outcome_time)) - decided) * (decided > 0)
                return facts.categories(names.truth).where(delay <= self._model.outcomes_due)
        return None

    def _by_version(self, facet: Facet, inner: Facet, facts: Facts) -> Categories:
        names = self._names.facets
        levels = self._binned(facet, facts) if facet.has_moments else facts.categories(names[inner])
        is_counted = facts.categories(names[facet]).codes >= 0
        return _divided(levels.where(is_counted), facts.categories(names[Facet(facet.kind)]))

    def _binned(self, facet: Facet, facts: Facts) -> Categories:
        """Each number's bin. A measure or feature that is no number has a level all the same."""
        bins, facet = self._bins[facet], facet.inner or facet
        binned = bins.of(facts.numbers(self._names.numbers[facet]))
        if facet is Facet.SCORE or binned.codes.min(initial=0) >= 0:
            return binned
        others = facts.categories(self._names.facets[facet])
        other_codes = np.where(others.codes < 0, -1, others.codes + len(binned.labels))
        codes = np.where(binned.codes < 0, other_codes, binned.codes)
        return Categories(codes, [*binned.labels, *others.labels])

    def _reviews(
        self, decisions: Decisions, facts: Facts, facets: Collection[Facet]
    ) -> Iterator[Decisions]:
        """The decisions that have a verdict or a rating, dated by their review."""
        names = self._names
        reviewed = replace(decisions, time=np.fmax(decisions.time, facts.numbers(REVIEW_TIME)))
        verdicts = facts.categories(names.verdict)
        given = verdicts.codes >= 0
        if given.any() and Facet.REVIEW in facets:
            yield replace(reviewed, levels={Facet.REVIEW: verdicts}).take(given)
        if given.any() and Facet.REVIEWER in facets:
            levels = {Facet.REVIEWER: facts.categories(names.facets[Facet.REVIEWER])}
            overridden = verdicts.equals("1") != decisions.favorable
            yield replace(reviewed, favorable=overridden, levels=levels).take(given)
        if Facet.RATING in facets:
            x, y = facts.numbers(names.model_rating), facts.numbers(names.facets[Facet.RATING])
            rated = ~np.isnan(x + y)
            if rated.any():
                raters = facts.categories(names.rater).take(rated)
                yield as_sums(reviewed.take(rated), x[rated], y[rated], raters)


def _by_decision(reviews: Decisions, decisions: Decisions) -> Decisions:
    """The same reviews, with the hour of each one's decision in its level."""
    times = decisions.time[decisions.rows.searchsorted(reviews.rows)]
    codes, starts = numbered(times.astype(np.int64) // HOUR)
    hours = Categories(codes, [str(start * HOUR) for start in starts.tolist()])
    levels = {facet.by_decision: _divided(own, hours) for facet, own in reviews.levels.items()}
    return replace(reviews, levels=levels)


def _divided(levels: Categories, by: Categories) -> Categories:
    """Each level, BY and then the other value, where both are known."""
    known, width = np.minimum(levels.codes, by.codes) >= 0, len(by.labels)
    codes, used = compact((levels.codes * width + by.codes)[known], len(levels.labels) * width)
    labels = [levels.labels[at // width] + BY + by.labels[at % width] for at in used.tolist()]
    placed = np.full(len(known), -1)
    placed[known] = codes
    return Categories(placed, labels)


def _split_by_outcome(counted: Facts) -> Facts:
    """Makes two rows of each in a table of counts: its favourable decisions, and the rest."""
    favorable, total = counted.numbers(IS_FAVORABLE), counted.numbers(WEIGHT)
    split = counted.take(np.repeat(np.arange(counted.size), 2))
    split.columns[IS_FAVORABLE] = np.tile([1.0, 0.0], counted.size)
    split.columns[WEIGHT] = np.column_stack([favorable, total - favorable]).ravel()
    return split
