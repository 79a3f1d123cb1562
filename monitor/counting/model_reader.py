"""One model's way through a batch: select its records, screen them, join them, make entries."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.entries import EntryBuilder
from monitor.counting.extraction import Extractor
from monitor.counting.facts import IS_FAVORABLE, TIME, WEIGHT, FactNames, Facts
from monitor.counting.fields import ModelFields
from monitor.counting.ids import NO_ID, Hashes
from monitor.counting.joining.join import Joiner
from monitor.counting.ledger import local_times
from monitor.counting.outcomes import OutcomeReaders
from monitor.counting.parsing.times import TimeReader
from monitor.counting.parsing.values import Columns, Selection, as_text, first_present
from monitor.counting.parsing.vocabulary import Sightings
from monitor.counting.reasons import DUPLICATE
from monitor.counting.repeats import RepeatFinder
from monitor.counting.screening import RecordChecks, Screen, TimeLimits, reject_undeleted
from monitor.counting.state import CounterState
from monitor.stats.arrays import Codes, Floats


class Screened(NamedTuple):
    """A model's records in a batch: those that count, and by reason those that do not."""

    model: Model
    accepted: Codes
    rejected: dict[str, Codes]
    entries: list[Decisions]
    """All that is to be counted. In a batch of decisions, the first is the live decisions."""
    batch_time: Floats
    """The time of every row in the batch, as this model reads it."""
    columns: Columns
    """The batch as this model reads it, with its aliases followed."""

    @property
    def decisions(self) -> Decisions:
        return self.entries[0]

    def example(self, reason: str) -> str | None:
        """An outcome or a time that was rejected for this reason."""
        fields: tuple[str, ...] = ()
        if reason in ("bad_time", "future_time", "too_old"):
            fields = self.model.fields.time
        elif reason in ("missing_outcome", "unexpected_outcome") and self.model.outcome:
            fields = (self.model.outcome.field,)
        rows = self.rejected[reason][:100]
        cells = [as_text(self.columns.raw(name).take(rows)).to_pylist() for name in fields]
        texts = (" ".join(filter(None, row)).strip()[:80] for row in zip(*cells, strict=True))
        return next(filter(None, texts), None)


class ModelReader:
    def __init__(
        self, model: Model, facets: Collection[Facet] | None, state: CounterState, stream: bool
    ) -> None:
        self.model = model
        self._state = state
        self._ledger = ledger = state.ledgers[model.name].key
        self._names = names = FactNames(model, facets)
        self._repeats = RepeatFinder(model, state, stream)
        self.fields = ModelFields(model, names, (field for field, _ in self._repeats.traits))
        self.outcomes = OutcomeReaders.of(model)
        self._checks = RecordChecks(model, self.fields, self.outcomes, names.outcome_time)
        self._extractor = Extractor(model, names, self.outcomes, state.vocabulary, ledger)
        self._entries = EntryBuilder(model, names, state.vocabulary, ledger)
        self._time_readers = {
            kind: TimeReader(model.timezone, dating.time_format, stream=stream)
            for kind, dating in self.fields.dating.items()
        }
        self.joiner = None
        if model.joins.by_kind:
            self.joiner = Joiner(model, names, self._entries, state.waiting[ledger])

    def read(self, shared: Columns, limits: TimeLimits) -> Screened | None:
        """Returns None if the model has no records in the batch, which all models share."""
        columns = self._with_aliases(shared)
        rows, is_shadow = self._select(columns)
        if not len(rows):
            return None

        screen = Screen(columns, rows)
        batch_time = self._read_times(columns, limits.now)
        times = batch_time[screen.selection]
        checked = self._checks.apply(screen, times, limits)
        if limits.only is not None:
            reject_undeleted(screen, times, limits.only.get(self._ledger, []))
        # Repeats are looked for last, so that a rejected record can be mended and sent again.
        ids = self._read_ids(shared, screen.selection, len(rows))
        if columns.batch.kind is Kind.DECISIONS:
            favorable = checked.numbers(IS_FAVORABLE)
            self._repeats.reject_decisions(screen, ids, times, favorable, is_shadow)
        else:
            self._repeats.reject_joined(screen, ids)

        entries = self._live_entries(screen, screen.sound & ~is_shadow, checked, ids, limits)
        entries += self._shadow_entries(screen, screen.sound & is_shadow, checked, limits.now)
        accepted = rows[screen.sound] if screen.rejected else rows
        return Screened(self.model, accepted, screen.rejected, entries, batch_time, columns)

    def _with_aliases(self, shared: Columns) -> Columns:
        """The batch with each field's empty cells filled from its aliases."""
        if not self.model.aliases:
            return shared

        def fill() -> Columns:
            given = shared.batch.columns
            filled = dict(given)
            for field in self.model.aliases:
                names = [name for name in self.fields.with_aliases([field]) if name in given]
                if names:
                    filled[field] = first_present([given[name] for name in names])
            return Columns(replace(shared.batch, columns=filled), shared.rows)

        return shared.once(("aliases", *self.model.aliases.items()), fill)

    def _select(self, columns: Columns) -> tuple[Codes, NDArray[np.bool_]]:
        """The rows of the model's records, and which of those are a shadow's."""
        model, kind, topic = self.model, columns.batch.kind, columns.batch.topic
        is_joined = kind is not Kind.DECISIONS
        if is_joined and topic is not None and topic not in model.joins.by_kind[kind].topics:
            return columns.rows[:0], np.zeros(0, bool)
        rows = columns.matching(self.fields.match(kind), self.fields.may_lack_match(kind))
        if is_joined or not model.shadow:
            return rows, np.zeros(len(rows), bool)
        shadow_rows = columns.matching(model.match | model.shadow)
        if model.match:
            rows = np.union1d(rows, shadow_rows)
        return rows, np.isin(rows, shadow_rows)

    def _read_times(self, columns: Columns, now: float) -> Floats:
        """The time that each row of the batch states; or else its arrival; or else zero."""
        batch, dating = columns.batch, self.fields.dating.get(columns.batch.kind)
        if not (dating and dating.time):
            arrived = batch.arrived
            if arrived is None:
                return np.zeros(batch.size)
            return columns.once("arrivals", lambda: arrived.clip(max=now))
        reader = self._time_readers[batch.kind]

        def read() -> tuple[Floats, bool]:
            rescan = partial(batch.rescan, dating.time[0]) if batch.rescan else None
            times = reader.read([columns.raw(name) for name in dating.time], rescan, batch.arrived)
            return times, reader.used_zone

        key = "times", dating.time, dating.time_format, self.model.timezone
        times, used_zone = columns.once(key, read)
        if used_zone:
            self._state.vocabulary.note(local_times(self._ledger))
        return times

    def _read_ids(self, shared: Columns, rows: Selection, size: int) -> Hashes:
        """Each record's hashed id, from the first of the id's names that has one."""
        ids = np.full(size, NO_ID)
        for name in self.fields.id_names(shared.batch.kind):
            hashes = shared.once(("ids", name), partial(self._state.hasher.hash, shared.raw(name)))
            ids = np.where(ids == NO_ID, hashes[rows], ids) if ids.any() else hashes[rows]
        return ids

    def _live_entries(
        self,
        screen: Screen,
        live: NDArray[np.bool_],
        checked: Facts,
        ids: Hashes,
        limits: TimeLimits,
    ) -> list[Decisions]:
        kind = screen.columns.batch.kind
        rows = screen.rows[live]
        checked = checked.filter(live)
        facts = self._extractor.read(screen.columns, rows, _seen(checked, limits.now)) | checked
        if not self.joiner:
            return self._build(facts, rows, self._names.live_facets)
        entries, repeated = self.joiner.take(kind, ids[live], facts, rows, limits.now)
        if repeated.any():
            screen.reject(DUPLICATE, np.isin(screen.rows, rows[repeated]))
        if kind is not Kind.DECISIONS and np.isfinite(limits.retained_since):
            entries = [entry.take(entry.time >= limits.retained_since) for entry in entries]
        return entries

    def _shadow_entries(
        self, screen: Screen, shadow: NDArray[np.bool_], checked: Facts, now: float
    ) -> list[Decisions]:
        if not shadow.any():
            return []
        rows = screen.rows[shadow]
        checked = checked.filter(shadow)
        facts = self._extractor.read_shadow(screen.columns, rows, _seen(checked, now)) | checked
        return self._build(facts, rows, self._names.shadow_facets)

    def _build(self, facts: Facts, rows: Codes, facets: Collection[Facet]) -> list[Decisions]:
        if self.model.outcome and self.model.outcome.favorable_count:
            facts, rows = _split_by_outcome(facts), np.repeat(rows, 2)
        return self._entries.build(facts, rows, facets)


def _seen(facts: Facts, now: float) -> Sightings:
    """A joined record lacks its decision's time."""
    times = facts.numbers(TIME) if TIME in facts.columns else np.full(facts.size, now)
    return Sightings(times, facts.numbers(WEIGHT) if WEIGHT in facts.columns else None)


def _split_by_outcome(counted: Facts) -> Facts:
    """Makes two rows of each in a table of counts: its favourable decisions, and the rest."""
    favorable, total = counted.numbers(IS_FAVORABLE), counted.numbers(WEIGHT)
    split = counted.take(np.repeat(np.arange(counted.size), 2))
    split.columns[IS_FAVORABLE] = np.tile([1.0, 0.0], counted.size)
    split.columns[WEIGHT] = np.column_stack([favorable, total - favorable]).ravel()
    return split
