"""Turns the facts of decisions into entries: the groups and levels that they are counted under."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from monitor.config.model import Attribute, Model
from monitor.counting.bins import bins_of
from monitor.counting.counts import BY, UNKNOWN, Facet
from monitor.counting.decisions import Decisions, Shares
from monitor.counting.facts import IS_FAVORABLE, REVIEW_TIME, TIME, WEIGHT, FactNames, Facts
from monitor.counting.parsing.values import Categories, key_of
from monitor.counting.parsing.vocabulary import Sightings, Vocabulary
from monitor.counting.ratings import as_sums
from monitor.counting.shares import OTHER, overlaps, shares_of
from monitor.stats.arrays import Codes, compact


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
            entries += self._reviews(decisions, facts, wanted)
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
        versions = facts.categories(names[Facet(facet.kind)])
        known = (np.minimum(levels.codes, versions.codes) >= 0) & (
            facts.categories(names[facet]).codes >= 0
        )
        width = len(versions.labels)
        codes, used = compact(
            (levels.codes * width + versions.codes)[known], len(levels.labels) * width
        )
        labels = [
            levels.labels[at // width] + BY + versions.labels[at % width] for at in used.tolist()
        ]
        placed = np.full(facts.size, -1)
        placed[known] = codes
        return Categories(placed, labels)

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


def _split_by_outcome(counted: Facts) -> Facts:
    """Makes two rows of each in a table of counts: its favourable decisions, and the rest."""
    favorable, total = counted.numbers(IS_FAVORABLE), counted.numbers(WEIGHT)
    split = counted.take(np.repeat(np.arange(counted.size), 2))
    split.columns[IS_FAVORABLE] = np.tile([1.0, 0.0], counted.size)
    split.columns[WEIGHT] = np.column_stack([favorable, total - favorable]).ravel()
    return split
