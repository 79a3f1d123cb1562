"""From one model's records to the facts of each decision, and from those to what is counted.

A fact's name changes with the settings that define it. So a decision that has waited through a
change of settings is never counted under a definition that it was not read by.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.joins import Kind
from monitor.config.model import Attribute, Model, Outcome
from monitor.config.outcomes import DecisionOutcome
from monitor.counting.bins import LARGEST, bins_of
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.decisions import Decisions, Shares
from monitor.counting.ledger import attribute_meaning, facet_meaning, facets_of
from monitor.counting.parsing.numbers import is_numeric, to_numbers
from monitor.counting.parsing.values import (
    MISSING,
    Categories,
    Columns,
    Vocabulary,
    categorize,
    key_of,
    missing_keys,
)
from monitor.counting.ratings import as_sums
from monitor.counting.shares import ESTIMATED, OTHER, overlaps, read_probabilities, shares_of
from monitor.errors import InputError
from monitor.stats.arrays import Codes, Floats

UNFAVORABLE, FAVORABLE, ABSENT, UNEXPECTED = range(4)

# JSON's booleans, and what people write for them in YAML.
_ALSO = {
    "yes": ["true"],
    "no": ["false"],
    "1": ["true"],
    "0": ["false"],
    "true": ["yes", "1"],
    "false": ["no", "0"],
}
_NUMERIC = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false")
_VALUES_SHOWN = 20


class OutcomeReader:
    """Tells which records are favourable."""

    def __init__(self, outcome: Outcome, missing: Collection[str] = MISSING) -> None:
        self._missing = missing
        self._missing_codes = to_numbers(pa.array(list(set(missing) - MISSING), pa.string()))
        self._outcome = outcome
        declared = {key_of(value): UNFAVORABLE for value in outcome.unfavorable}
        declared |= {key_of(value): FAVORABLE for value in outcome.favorable}
        implied = {also: kind for key, kind in declared.items() for also in _ALSO.get(key, [])}
        # Beside `given`, `not given` is an answer and no missing mark.
        opposites = ["-" if key == "+" else f"not{gap}{key}" for key in declared for gap in " _-"]
        answers = [] if outcome.unfavorable else [key for key in opposites if key in MISSING]
        self._kinds = dict.fromkeys(answers, UNFAVORABLE) | implied | declared
        self._numeric = all(_NUMERIC.fullmatch(key) for key in declared)
        self._seen: dict[str, tuple[str, int]] = {}
        self._any_favorable = False

    def read(self, columns: Columns, rows: Codes | slice) -> NDArray[np.int8]:
        """FAVORABLE, UNFAVORABLE, ABSENT or UNEXPECTED for each row."""
        outcome = self._outcome
        if outcome.threshold is not None:
            # 45% must not pass a threshold of 0.5.
            scores = columns.numbers(outcome.field, units=not 0 < outcome.threshold < 1)[rows]
            beyond = np.greater_equal if outcome.favorable_if == "at_least" else np.less_equal
            kinds: NDArray[np.int8] = beyond(scores, outcome.threshold).astype(np.int8)
            kinds[np.isnan(scores)] = ABSENT
            if len(self._missing_codes):
                kinds[np.isin(scores, self._missing_codes)] = ABSENT
            return kinds
        codes, labels = columns.categories(outcome.field).take(rows)
        by_code = np.zeros(len(labels), np.int8)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            key = key_of(labels[code])
            by_code[code] = kind = self.kind_of(key)
            self._any_favorable |= kind == FAVORABLE
            if len(self._seen) < _VALUES_SHOWN or kind == FAVORABLE:
                self._seen.setdefault(key, (labels[code], kind))
        return by_code[codes]

    @property
    def values(self) -> dict[str, list[str]]:
        """The first values that were read, by what each was taken for."""
        seen = self._seen.values()
        return {
            name: [label for label, kind in seen if kind == wanted]
            for wanted, name in enumerate(("unfavorable", "favorable", "missing", "unexpected"))
        }

    def check(self) -> None:
        """Refuse `favorable` if all that was read says that it is mistaken.

        One other value alone may just be a run of refusals.
        """
        values = self.values
        if not self._any_favorable and (len(values["unfavorable"]) > 1 or values["unexpected"]):
            seen = ", ".join(f"'{label}'" for label, kind in self._seen.values() if kind != ABSENT)
            raise InputError(
                f"no record has {' or '.join(map(repr, self._outcome.favorable))} in"
                f" '{self._outcome.field}'; the values seen are {seen}."
                " Name the favourable ones among these instead"
            )

    def kind_of(self, key: str) -> int:
        if key in self._kinds:
            return self._kinds[key]
        if key in self._missing or key == "none":
            return ABSENT
        if self._outcome.unfavorable or (self._numeric and not _NUMERIC.fullmatch(key)):
            return UNEXPECTED
        return UNFAVORABLE


TIME, REVIEW_TIME, IS_FAVORABLE, WEIGHT = "time", "time of review", "favorable", "weight"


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

    def take(self, chosen: NDArray[np.bool_]) -> "Facts":
        return self if chosen.all() else self.at(np.flatnonzero(chosen))

    def where(self, known: NDArray[np.bool_]) -> "Facts":
        """With nothing known of the other rows."""
        columns = {
            name: c.where(known) if isinstance(c, Categories) else np.where(known, c, np.nan)
            for name, c in self.columns.items()
        }
        return Facts(self.size, columns)

    def at(self, rows: Codes) -> "Facts":
        return Facts(len(rows), {name: column.take(rows) for name, column in self.columns.items()})

    def to_arrow(self, names: Collection[str]) -> dict[str, pa.Array]:
        """In the narrowest types that lose nothing that is counted."""
        return {name: _packed(name, self.columns[name]) for name in self.columns if name in names}

    @classmethod
    def from_arrow(cls, table: pa.Table, size: int, names: Collection[str]) -> "Facts":
        present = (name for name in table.column_names if name in names)
        return cls(size, {name: _unpacked(table[name].chunk(0)) for name in present})


class FactNames:
    """The names of one model's facts, but for the four constants above."""

    def __init__(self, model: Model, facets: Collection[Facet] | None) -> None:
        self.facets = {
            facet: f"{facet}#{facet_meaning(model, facet)}"
            for facet in facets_of(model)
            if facets is None or facet in facets
        }
        self.live_facets = set(self.facets) - {Facet.SHADOW}
        self.numbers = {f: f"number {name}" for f, name in self.facets.items() if f.has_moments}
        self.groupings = {g.name: attribute_meaning(g) for g in model.groupings}
        self.shares = {
            self.groupings[attribute.field]: [
                f"share {group} of {self.groupings[attribute.field]}"
                for group in attribute.probabilities
            ]
            for attribute in model.attributes
        }
        """By attribute's fact, those of its probabilities."""
        strata = model.strata if Facet.STRATUM in self.facets else ()
        self.strata = {field: f"stratum {field}" for field in strata}
        self.outcome_time = f"time of {self.facets.get(Facet.TRUTH_DUE)}"
        self.truth = f"truth#{facet_meaning(model, Facet.TRUTH)}"
        self.verdict = f"review#{facet_meaning(model, Facet.REVIEW)}"
        self.model_rating = f"model's {self.facets.get(Facet.RATING)}"
        self.rater = f"maker of {self.facets.get(Facet.RATING)}"

        self.joinable = [*self.shares, *self.strata.values()]
        """What a record of groups can fill in."""
        shares = (name for names in self.shares.values() for name in names)
        self.lasting = {TIME, IS_FAVORABLE, WEIGHT, self.model_rating, *shares}
        """What a decision needs once it has its groups, to count its review and outcome."""
        self.lasting |= set(self.groupings.values())
        self.all = self.lasting | {*self.facets.values(), *self.numbers.values(), *self.joinable}
        self.all |= {REVIEW_TIME, self.outcome_time, self.truth, self.verdict, self.rater}


def _packed(name: str, column: Categories | Floats) -> pa.Array:
    if isinstance(column, Categories):
        used = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:] > 0
        labels = [column.labels[code] for code in np.flatnonzero(used).tolist()]
        recoded = np.r_[np.cumsum(used) - 1, 0].astype(np.int16)
        indices = pa.array(recoded[column.codes], mask=column.codes < 0)
        return pa.DictionaryArray.from_arrays(indices, pa.array(labels, pa.string()))
    narrow = {TIME: pa.uint32(), IS_FAVORABLE: pa.bool_(), "share": pa.float32()}
    kind = narrow.get(name.partition(" ")[0], pa.float64())
    return pa.array(column, from_pandas=True).cast(kind, safe=False)


def _unpacked(column: pa.Array) -> Categories | Floats:
    if pa.types.is_dictionary(column.type):
        codes = column.indices.fill_null(-1).to_numpy().astype(np.intp)
        return Categories(codes, column.dictionary.to_pylist())
    numbers: Floats = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


Read = dict[str, Categories | Floats]
Chosen = Codes | slice

MAX_RATING = 1e15
"""Past it a number is no rating, and its fourth power would drown every sum."""

_OF_REVIEWS = {Facet.REVIEW, Facet.REVIEWER, Facet.RATING}
_OF_OUTCOMES = {Facet.TRUTH, Facet.TRUTH_DUE}
FACETS_OF = {Kind.REVIEWS: _OF_REVIEWS, Kind.OUTCOMES: _OF_OUTCOMES}
"""The facets that a decision cannot be counted in without a record of this kind."""


class Extractor:
    """Takes the facts of one model out of records of any kind."""

    def __init__(
        self, model: Model, facets: Collection[Facet] | None, vocabulary: Vocabulary, ledger: str
    ) -> None:
        self.names = FactNames(model, facets)
        self.missing = missing_keys(model.missing)
        self.truth = OutcomeReader(model.truth, self.missing) if model.truth else None
        verdict = model.review and model.review.verdict
        self.verdict = OutcomeReader(verdict, self.missing) if verdict else None
        self._model = model
        self._vocabulary = vocabulary
        self._ledger = ledger
        self._number_fields = {f: f.field or str(model.score_field) for f in self.names.numbers}
        self._features = set(map(Facet.feature, model.features))
        self._declared = {a.field: set(map(key_of, a.declared)) for a in model.attributes}
        self._inline = [
            kind
            for kind, needing in FACETS_OF.items()
            if needing & set(self.names.facets) and kind not in model.joins.by_kind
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
            by_facet = {
                Facet.VERSION: model.fields.version,
                Facet.SHADOW: model.fields.version,
                Facet.SCORE: model.score_field,
                Facet.RATING: model.model_rating_field,
            }
            fields += [field for facet, field in by_facet.items() if facet in facets]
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
        for part in self._inline if kind is Kind.DECISIONS else [kind]:
            if part is Kind.REVIEWS:
                read |= self._review(columns, chosen, len(rows))
            if part is Kind.OUTCOMES and self.truth:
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
                self._declared[attribute.field],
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
            numbers = columns.recorded_numbers(self._number_fields[facet], model.missing)
            read[name] = numbers = numbers[rows].clip(-LARGEST, LARGEST)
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
        versions = columns.as_written(field).take(rows)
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

    def _non_numbers(
        self, facet: Facet, columns: Columns, rows: Chosen, absent: NDArray[np.bool_]
    ) -> Categories:
        """The level of each record that has no number. The others' is left to the bins."""
        field = self._number_fields[facet]
        column = columns.raw(field)
        if facet not in self._features or is_numeric(column.type) or not absent.any():
            return Categories.all(UNKNOWN, len(absent))
        if absent.all():
            return self._admit(field, columns, rows)
        texts = categorize(column.take(np.arange(len(column))[rows][absent]))
        scope = f"{self._ledger}/{field}"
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


def ratings(columns: Columns, field: str) -> Floats:
    numbers = columns.numbers(field)
    return np.where(abs(numbers) <= MAX_RATING, numbers, np.nan)


def _zero_or_one(reader: OutcomeReader, columns: Columns, rows: Chosen) -> Categories:
    kind = reader.read(columns, rows).astype(np.intp)
    return Categories(np.where(kind <= FAVORABLE, kind, -1), ["0", "1"])


def _values_of(attribute: Attribute, columns: Columns, missing: tuple[str, ...]) -> Categories:
    if not attribute.bins:
        return columns.categories(attribute.field)

    def binned() -> Categories:
        numbers = columns.recorded_numbers(attribute.field, missing)
        codes = np.searchsorted(attribute.bins, numbers, side="right")
        codes[np.isnan(numbers)] = len(attribute.bin_names)
        return Categories(codes, [*attribute.bin_names, ""])

    return columns.once(("bins", attribute.field, attribute.bins, missing), binned)


class Entries:
    """Turns the facts of decisions into what each facet counts."""

    def __init__(self, model: Model, names: FactNames, vocabulary: Vocabulary, ledger: str) -> None:
        self._model = model
        self._names = names
        self._vocabulary = vocabulary
        self._ledger = ledger
        self._bins = {facet: bins_of(model, facet) for facet in names.numbers}
        self._intersections = [(g.name, g.parts) for g in model.groupings if len(g.parts) > 1]

    def of(self, facts: Facts, rows: Codes, facets: Collection[Facet]) -> list[Decisions]:
        """First the decisions themselves; then those counted at another time or weight."""
        wanted = [facet for facet in self._names.facets if facet in facets]
        weight = None
        if WEIGHT in facts.columns:
            weight = np.nan_to_num(facts.numbers(WEIGHT), nan=1)
        groups, shares = self._groups(facts)
        levels = {facet: self._levels(facet, facts) for facet in wanted}
        decisions = Decisions(
            self._model,
            rows,
            facts.numbers(TIME),
            weight,
            facts.numbers(IS_FAVORABLE) == 1,
            groups,
            {facet: found for facet, found in levels.items() if found is not None},
            shares,
            numbers={f: facts.numbers(n) for f, n in self._names.numbers.items() if f in wanted},
        )
        return [
            decisions,
            *(overlaps(decisions) if Facet.OVERLAP in wanted else ()),
            *self._reviews(decisions, facts, wanted),
        ]

    def _groups(self, facts: Facts) -> tuple[dict[str, Categories], dict[str, Shares]]:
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
            estimated = next((part for part in parts if part.probabilities), None)
            if estimated:
                shares[name] = Shares(combined, shares[estimated.field].weight)
            else:
                groups[name] = combined
        return groups, shares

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
            Categories(spread.ravel(), part.labels).filled(UNKNOWN)
            for spread, part in zip(codes, parts, strict=True)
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
        given = verdicts.codes >= 0
        if given.any():
            if Facet.REVIEW in facets:
                yield replace(reviewed, levels={Facet.REVIEW: verdicts}).take(given)
            if Facet.REVIEWER in facets:
                levels = {Facet.REVIEWER: facts.categories(names.facets[Facet.REVIEWER])}
                overridden = verdicts.equals("1") != decisions.favorable
                yield replace(reviewed, favorable=overridden, levels=levels).take(given)
        if Facet.RATING in facets:
            x, y = facts.numbers(names.model_rating), facts.numbers(names.facets[Facet.RATING])
            rated = ~np.isnan(x + y)
            if rated.any():
                raters = facts.categories(names.rater).take(rated)
                yield as_sums(reviewed.take(rated), x[rated], y[rated], raters)
