"""Reads one model's records out of a batch: screens them, joins them, and says what to count."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from monitor.config.joins import DatedJoin, Kind
from monitor.config.model import Fields, Model
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.extracting import outcomes
from monitor.counting.extracting.entries import Entries
from monitor.counting.extracting.extraction import Extractor, as_written, ratings
from monitor.counting.extracting.facts import FAVORABLE, REVIEW_TIME, TIME, WEIGHT, Facts
from monitor.counting.extracting.repeats import SeenIds
from monitor.counting.extracting.screening import Period, Screen
from monitor.counting.extracting.shares import read_probabilities
from monitor.counting.extracting.vocabulary import Vocabulary
from monitor.counting.joining.join import Join
from monitor.counting.ledger import ledger_of
from monitor.counting.parsing.columns import Columns
from monitor.counting.parsing.ids import NO_ID, salt_of
from monitor.counting.parsing.times import TimeReader
from monitor.counting.parsing.values import Codes, first_present, version_key
from monitor.stats.arrays import Floats


class Screened(NamedTuple):
    """A model's records in a batch: those that count, and by reason those that do not."""

    model: Model
    accepted: Codes
    rejected: dict[str, Codes]
    entries: list[Decisions]
    """All that is to be counted. In a batch of decisions, the first is those decisions."""
    batch_time: Floats
    columns: Columns
    """The batch as this model reads it, with its aliases followed."""

    @property
    def decisions(self) -> Decisions:
        return self.entries[0]


class ModelReader:
    def __init__(
        self, model: Model, facets: Collection[Facet] | None, vocabulary: Vocabulary, stream: bool
    ) -> None:
        self.model = model
        self._extractor = Extractor(model, facets, vocabulary)
        missing = self._extractor.missing
        self.outcome = outcomes.OutcomeReader(model.outcome, missing) if model.outcome else None
        self._entries = Entries(model, self._extractor.names, vocabulary)
        self._joins = model.joins.by_kind
        self.join = Join(model, self._extractor.names, self._entries) if self._joins else None
        self.kinds = [Kind.DECISIONS, *self._joins]
        self._salts = {kind: salt_of(f"{ledger_of(model)}/{kind}") for kind in self.kinds}
        dated = {kind: join for kind, join in self._joins.items() if isinstance(join, DatedJoin)}
        self._dating: dict[Kind, Fields | DatedJoin] = {Kind.DECISIONS: model.fields, **dated}
        self._times = {
            kind: TimeReader(model.timezone, own.time_format, stream=stream)
            for kind, own in self._dating.items()
        }

    def id_field(self, kind: Kind) -> str | None:
        return (self._joins[kind].id if kind in self._joins else None) or self.model.fields.id

    def fields(self, kind: Kind) -> set[str]:
        """Those whose values are read: all but the id."""
        model = self.model
        fields = self._extractor.fields(kind) | set(self._match(kind))
        if kind in self._dating:
            fields |= set(self._dating[kind].time)
        if kind is Kind.DECISIONS:
            fields |= set(filter(None, [*model.shadow, model.fields.count]))
        if kind is Kind.DECISIONS and model.outcome:
            fields |= set(filter(None, [model.outcome.field, model.outcome.unfavorable_count]))
        return fields

    def with_aliases(self, fields: Iterable[str]) -> set[str]:
        return {name for field in fields for name in (field, *self.model.aliases.get(field, ()))}

    def columns(self, shared: Columns) -> Columns:
        """The batch with each field's empty cells filled from its aliases."""
        batch, aliases = shared.batch, self.model.aliases
        if not aliases:
            return shared
        filled = {
            field: first_present([batch.columns[n] for n in (field, *others) if n in batch.columns])
            for field, others in aliases.items()
            if batch.columns.keys() & {field, *others}
        }
        columns = Columns(replace(batch, columns={**batch.columns, **filled}), shared.rows)
        for field in filter(None, [self.id_field(batch.kind)]):
            names = field, *aliases.get(field, ())
            ids = reduce(lambda a, b: np.where(a == NO_ID, b, a), map(shared.ids, names))
            columns.once(("ids", field), ids.view)
        return columns

    def required_fields(self, kind: Kind) -> set[str]:
        """Those that a file of this kind must have, under one of their names."""
        optional = set(self.model.match) if self._lenient(kind) else set()
        if kind in (Kind.DECISIONS, Kind.GROUPS):
            optional |= {a.field for a in self.model.attributes if a.probabilities}
            optional |= self._extractor.fields(Kind.GROUPS) if self.model.joins.groups else set()
        return (self.fields(kind) | set(filter(None, [self.id_field(kind)]))) - optional

    def rows(self, columns: Columns) -> Codes | None:
        """The model's own records, if it has any."""
        kind, topic = columns.batch.kind, columns.batch.topic
        if kind not in self.kinds:
            return None
        if kind in self._joins and topic is not None and topic not in self._joins[kind].topics:
            return None
        rows = _matching(columns, self._match(kind), or_missing=self._lenient(kind))
        if kind is Kind.DECISIONS and self.model.shadow and len(rows) < len(columns.rows):
            rows = np.union1d(rows, self._shadow_rows(columns))
        return rows if len(rows) else None

    def read(
        self, columns: Columns, rows: Codes, period: Period, seen: SeenIds, now: float
    ) -> Screened:
        kind = columns.batch.kind
        chosen = columns.selection(rows)
        screen = Screen(rows)
        batch_time = self._read_times(kind, columns, now)
        own = self._screen(kind, columns, screen)
        if kind in self._dating and (self._dating[kind].time or columns.batch.arrived is not None):
            screen.times(batch_time[chosen], period)
        if kind in self._dating:
            names = {Kind.REVIEWS: REVIEW_TIME, Kind.OUTCOMES: self._extractor.names.outcome_time}
            own[names.get(kind, TIME)] = batch_time[chosen]
        is_shadow = np.zeros(len(rows), bool)
        if kind is Kind.DECISIONS and self.model.shadow:
            is_shadow = np.isin(rows, self._shadow_rows(columns), kind="table")
        if id_field := self.id_field(kind):
            hashes = columns.ids(id_field)[chosen]
            if kind is not Kind.DECISIONS:
                screen.reject("missing_id", hashes == NO_ID)
            screen.repeats(hashes + (is_shadow & (hashes != NO_ID)), self._salts[kind], seen)

        shadows = []
        passed = screen.passed
        if is_shadow.any():
            passed, unused = screen.sound & ~is_shadow, screen.sound & is_shadow
            numbers = {name: column[unused] for name, column in own.items()}
            facts = self._extractor.read_shadow(columns, rows[unused], numbers.get(WEIGHT))
            facts, places = self._split(facts | Facts(facts.size, numbers), rows[unused])
            shadows = self._entries.of(facts, places, [Facet.SHADOW])
        rows, own = rows[passed], {name: column[passed] for name, column in own.items()}
        facts = self._extractor.read(kind, columns, rows, own.get(WEIGHT)) | Facts(len(rows), own)
        facts, rows = self._split(facts, rows)
        if self.join:
            entries, repeated = self.join.take(kind, hashes[passed], facts, rows, now)
            if repeated.any():
                screen.reject("duplicate", np.isin(screen.rows, rows[repeated]))
            if kind is not Kind.DECISIONS and np.isfinite(period.earliest):
                entries = [entry.take(entry.time >= period.earliest) for entry in entries]
        else:
            entries = self._entries.of(facts, rows, self._extractor.names.live_facets)
        accepted = screen.rows[screen.passed]
        return Screened(
            self.model, accepted, screen.rejected, entries + shadows, batch_time, columns
        )

    def _shadow_rows(self, columns: Columns) -> Codes:
        return _matching(columns, self.model.match | self.model.shadow)

    def _split(self, facts: Facts, rows: Codes) -> tuple[Facts, Codes]:
        if self.model.outcome and self.model.outcome.favorable_count:
            return _by_outcome(facts), np.repeat(rows, 2)
        return facts, rows

    def check(self) -> None:
        for reader in (self.outcome, self._extractor.truth, self._extractor.verdict):
            if reader:
                reader.check()

    def _screen(self, kind: Kind, columns: Columns, screen: Screen) -> dict[str, Floats]:
        """Rejects the records that say nothing, or nonsense. Gives a decision's own numbers."""
        model, extractor, chosen = self.model, self._extractor, columns.selection(screen.rows)
        own: dict[str, Floats] = {}
        if kind is Kind.DECISIONS:
            own = self._screen_decisions(columns, screen)
        elif kind is Kind.OUTCOMES and extractor.truth:
            screen.outcomes(extractor.truth.read(columns, chosen))
        elif kind is Kind.REVIEWS and model.review:
            verdict = np.full(len(screen.rows), outcomes.ABSENT, np.int8)
            if extractor.verdict:
                verdict = extractor.verdict.read(columns, chosen)
            silent = verdict == outcomes.ABSENT
            if model.review.rating:
                silent &= np.isnan(ratings(columns, model.review.rating)[chosen])
            screen.reject("missing_review", silent)
            screen.reject("unexpected_outcome", verdict == outcomes.UNEXPECTED)
        elif kind is Kind.GROUPS:
            screen.reject("missing_groups", extractor.lacks_groups(columns)[chosen])
        for attribute in model.attributes if kind in (Kind.DECISIONS, Kind.GROUPS) else ():
            if attribute.probabilities:
                screen.reject(
                    "bad_probabilities", read_probabilities(attribute, columns)[1][chosen]
                )
        return own

    def _screen_decisions(self, columns: Columns, screen: Screen) -> dict[str, Floats]:
        outcome, chosen = self.model.outcome, columns.selection(screen.rows)
        own = {FAVORABLE: np.zeros(len(screen.rows))}
        if outcome and outcome.favorable_count:
            own[FAVORABLE] = columns.numbers(outcome.favorable_count)[chosen]
            screen.counts(own[FAVORABLE])
        elif self.outcome:
            screen.outcomes(kind := self.outcome.read(columns, chosen))
            own[FAVORABLE] = (kind == outcomes.FAVORABLE).astype(np.float64)
        if outcome and outcome.unfavorable_count:
            own[WEIGHT] = own[FAVORABLE] + columns.numbers(outcome.unfavorable_count)[chosen]
        elif self.model.fields.count:
            own[WEIGHT] = columns.numbers(self.model.fields.count)[chosen]
        if WEIGHT in own:
            summed = outcome and outcome.favorable_count
            screen.counts(own[WEIGHT] - own[FAVORABLE] if summed else own[WEIGHT])
        return own

    def _match(self, kind: Kind) -> dict[str, tuple[str, ...]]:
        own = self._joins[kind].match if kind in self._joins else None
        return self.model.match if own is None else own

    def _lenient(self, kind: Kind) -> bool:
        return kind in self._joins and self._joins[kind].match is None

    def _read_times(self, kind: Kind, columns: Columns, now: float) -> Floats:
        dating = self._dating.get(kind)
        if not (dating and dating.time):
            arrived = columns.batch.arrived
            return np.zeros(columns.batch.size) if arrived is None else np.minimum(arrived, now)
        rescan = columns.batch.rescan and partial(columns.batch.rescan, dating.time[0])
        return columns.once(
            ("times", dating.time, dating.time_format, self.model.timezone),
            lambda: self._times[kind].read([columns.raw(field) for field in dating.time], rescan),
        )


def _matching(
    columns: Columns, match: Mapping[str, tuple[str, ...]], or_missing: bool = False
) -> Codes:
    """The rows, in order, in which each field has one of its values."""
    rows = columns.rows
    for field, values in match.items():
        by_key = columns.once(("rows by key", field), partial(_rows_by_key, columns, field))
        keys = set(map(version_key, values)) | ({""} if or_missing else set())
        parts = [by_key[key] for key in keys if key in by_key]
        found = parts[0] if len(parts) == 1 else np.sort(np.concatenate([rows[:0], *parts]))
        rows = found if rows is columns.rows else np.intersect1d(rows, found, assume_unique=True)
    return rows


def _rows_by_key(columns: Columns, field: str) -> dict[str, Codes]:
    codes, labels = as_written(columns, field).take(columns.selection(columns.rows))
    # The narrowest type gets numpy's radix sort.
    order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
    parts = np.split(columns.rows[order], np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(map(version_key, labels), parts, strict=False))


def _by_outcome(summed: Facts) -> Facts:
    """Each row of a table of counts as two: its favourable decisions, then the others."""
    favorable, total = summed.numbers(FAVORABLE), summed.numbers(WEIGHT)
    facts = summed.at(np.repeat(np.arange(summed.size), 2))
    facts.columns[FAVORABLE] = np.tile([1.0, 0.0], summed.size)
    facts.columns[WEIGHT] = np.column_stack([favorable, total - favorable]).ravel()
    return facts
