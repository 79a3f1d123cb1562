"""Turns the facts of decisions into what each facet counts."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from monitor.config.model import Attribute, Model
from monitor.counting.bins import bins_of
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.decisions import Decisions, Shares
from monitor.counting.extracting.facts import FAVORABLE, REVIEW_TIME, TIME, WEIGHT, Facts, Names
from monitor.counting.extracting.ratings import as_sums
from monitor.counting.extracting.shares import OTHER, overlaps, shares_of
from monitor.counting.extracting.vocabulary import Vocabulary
from monitor.counting.ledger import ledger_of
from monitor.counting.parsing.values import Categories, Codes, key_of


class Entries:
    def __init__(self, model: Model, names: Names, vocabulary: Vocabulary) -> None:
        self._model = model
        self._names = names
        self._vocabulary = vocabulary
        self._ledger = ledger_of(model)
        self._bins = {facet: bins_of(model, facet) for facet in names.numbers}
        self._intersections = [(g.name, g.parts) for g in model.groupings if len(g.parts) > 1]

    def of(self, facts: Facts, rows: Codes, facets: Collection[Facet]) -> list[Decisions]:
        """First the decisions themselves; then those counted at another time or weight."""
        wanted = [facet for facet in self._names.facets if facet in facets]
        weight = None
        if WEIGHT in facts.columns:
            weight = np.nan_to_num(facts.numbers(WEIGHT), nan=1)
        decisions = Decisions(
            self._model,
            rows,
            facts.numbers(TIME),
            weight,
            facts.numbers(FAVORABLE) == 1,
            levels={f: levels for f in wanted if (levels := self._levels(f, facts)) is not None},
            numbers={f: facts.numbers(n) for f, n in self._names.numbers.items() if f in wanted},
            **self._groups(facts),
        )
        return [
            decisions,
            *(overlaps(decisions) if Facet.OVERLAP in wanted else ()),
            *self._reviews(decisions, facts, wanted),
        ]

    def _groups(self, facts: Facts) -> dict[str, dict]:  # type: ignore[type-arg]
        names = self._names.groupings
        groups: dict[str, Categories] = {}
        shares: dict[str, Shares] = {}
        for attribute in self._model.attributes:
            if attribute.probabilities:
                shares[attribute.field] = self._shares(attribute, facts)
            else:
                groups[attribute.field] = facts.categories(names[attribute.field])
        for name, parts in self._intersections:
            members = [
                shares[part.field].groups if part.probabilities else groups[part.field]
                for part in parts
            ]
            combined = self._combine(name, members, facts.categories(names[name]))
            if estimated := next((part for part in parts if part.probabilities), None):
                shares[name] = Shares(combined, shares[estimated.field].weight)
            else:
                groups[name] = combined
        return {"groups": groups, "shares": shares}

    def _shares(self, attribute: Attribute, facts: Facts) -> Shares:
        name = self._names.groupings[attribute.field]
        labels = [*attribute.probabilities, OTHER]
        groups = self._vocabulary.admit(
            f"{self._ledger}/{attribute.field}",
            Categories(np.arange(len(labels)), labels),
            declared=set(map(key_of, labels)),
        )
        probabilities = np.stack([facts.numbers(share) for share in self._names.shares[name]])
        return shares_of(facts.categories(name), probabilities, groups)

    def _combine(self, name: str, parts: list[Categories], counted: Categories) -> Categories:
        codes = np.broadcast_arrays(*(part.codes for part in parts))
        flat = [
            Categories(own.ravel(), part.labels).filled(UNKNOWN)
            for own, part in zip(codes, parts, strict=True)
        ]
        combined = self._vocabulary.combine(f"{self._ledger}/{name}", flat) if flat[1:] else flat[0]
        shaped = Categories(combined.codes.reshape(codes[0].shape), combined.labels)
        return shaped.where(counted.codes >= 0)

    def _levels(self, facet: Facet, facts: Facts) -> Categories | None:
        names = self._names
        if facet in self._bins:
            binned = self._bins[facet].of(facts.numbers(names.numbers[facet]))
            if facet is Facet.SCORE or binned.codes.min(initial=0) >= 0:
                return binned
            codes, labels = facts.categories(names.facets[facet])
            others = np.where(codes < 0, -1, codes + len(binned.labels))
            codes = np.where(binned.codes < 0, others, binned.codes)
            return Categories(codes, [*binned.labels, *labels])
        match facet:
            case Facet.TOTAL:
                return Categories.all("", facts.size)
            case Facet.VERSION | Facet.OUTCOME | Facet.SHADOW:
                return facts.categories(names.facets[facet])
            case Facet.STRATUM:
                parts = [facts.categories(name) for name in names.strata.values()]
                scope = "/".join([facet, *names.strata])
                return self._combine(scope, parts, facts.categories(names.facets[facet]))
            case Facet.TRUTH:
                return facts.categories(names.truth)
            case Facet.TRUTH_DUE:
                # Whole seconds are what a waiting record keeps; zero is a time that is not known.
                decided = np.floor(facts.numbers(TIME))
                delay = (np.floor(facts.numbers(names.outcome_time)) - decided) * (decided > 0)
                return facts.categories(names.truth).where(delay <= self._model.outcomes_due)
        return None

    def _reviews(
        self, decisions: Decisions, facts: Facts, facets: Collection[Facet]
    ) -> Iterator[Decisions]:
        if not self._model.review:
            return
        names = self._names
        reviewed = replace(decisions, time=np.fmax(decisions.time, facts.numbers(REVIEW_TIME)))
        verdicts = facts.categories(names.verdict)
        if (given := verdicts.codes >= 0).any():
            if Facet.REVIEW in facets:
                yield replace(reviewed, levels={Facet.REVIEW: verdicts}).take(given)
            if Facet.REVIEWER in facets:
                levels = {Facet.REVIEWER: facts.categories(names.facets[Facet.REVIEWER])}
                overridden = verdicts.equals("1") != decisions.favorable
                yield replace(reviewed, favorable=overridden, levels=levels).take(given)
        if Facet.RATING in facets:
            x, y = facts.numbers(names.model_rating), facts.numbers(names.facets[Facet.RATING])
            if (rated := ~np.isnan(x + y)).any():
                raters = facts.categories(names.rater).take(rated)
                yield as_sums(reviewed.take(rated), x[rated], y[rated], raters)
