"""One model's way through a batch: select its records, screen them, join them, make entries."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.entries import EntryBuilder
from monitor.counting.extraction import Extractor
from monitor.counting.facts import IS_FAVORABLE, FactNames, Facts
from monitor.counting.fields import RecordFields, record_fields, with_aliases
from monitor.counting.ids import NO_ID, Hashes
from monitor.counting.joining.join import Joiner
from monitor.counting.ledger import local_times
from monitor.counting.outcomes import OutcomeReaders
from monitor.counting.parsing.times import TimeReader
from monitor.counting.parsing.values import Columns, Selection, first_present
from monitor.counting.repeats import RepeatFinder
from monitor.counting.screening import Screened as Screened
from monitor.counting.screening import TimeLimits, check_records, reject_undeleted
from monitor.counting.state import CounterState
from monitor.stats.arrays import Bools, Codes, Floats


class ModelReader:
    def __init__(
        self, model: Model, facets: Collection[Facet] | None, state: CounterState, stream: bool
    ) -> None:
        self.model = model
        self._state = state
        self._ledger = ledger = state.ledgers[model.name].key
        self._names = names = FactNames(model, facets)
        self._repeats = RepeatFinder(model, state, stream)
        traits = [field for field, _ in self._repeats.traits]
        self.fields = {
            kind: record_fields(model, names, kind, traits)
            for kind in (Kind.DECISIONS, *model.joins.by_kind)
        }
        self.outcomes = OutcomeReaders.of(model)
        self._extractor = Extractor(model, names, self.outcomes, state.vocabulary, ledger)
        self._entries = EntryBuilder(model, names, state.vocabulary, ledger)
        self._time_readers = {
            kind: TimeReader(model.timezone, fields.dating.time_format, stream=stream)
            for kind, fields in self.fields.items()
            if fields.dating
        }
        self._joiner = None
        if model.joins.by_kind:
            self._joiner = Joiner(model, names, self._entries, state.waiting[ledger])

    def read(self, shared: Columns, limits: TimeLimits) -> Screened | None:
        """Returns None if the model has no records in the batch, which all models share."""
        kind, now = shared.batch.kind, limits.now
        columns, fields = self._with_aliases(shared), self.fields[kind]
        rows, is_shadow = self._select(columns, fields)
        if not len(rows):
            return None

        screen = Screened(self.model, columns, rows, self._read_times(columns, now))
        checked = Facts(len(rows), check_records(screen, fields, self.outcomes, limits))
        if kind in self._names.times:
            checked.columns[self._names.times[kind]] = screen.times
        if limits.only is not None:
            reject_undeleted(screen, limits.only.get(self._ledger, []))
        # Repeats are looked for last, so that a rejected record can be mended and sent again.
        ids = self._read_ids(shared, screen.selection, len(rows))
        if kind is Kind.DECISIONS:
            self._repeats.reject_decisions(screen, ids, checked.numbers(IS_FAVORABLE), is_shadow)
        else:
            self._repeats.reject_joined(screen, ids)

        live, shadow = screen.sound & ~is_shadow, screen.sound & is_shadow
        facts = self._extractor.read(columns, rows[live], checked.filter(live), now)
        if self._joiner:
            screen.entries = self._joiner.take(screen, live, ids[live], facts, limits)
        else:
            screen.entries = self._entries.build(facts, rows[live], self._names.live_facets)
        if shadow.any():
            checked = checked.filter(shadow)
            facts = self._extractor.read(columns, rows[shadow], checked, now, shadow=True)
            screen.entries += self._entries.build(facts, rows[shadow], self._names.shadow_facets)
        return screen

    def _with_aliases(self, shared: Columns) -> Columns:
        """The batch with each field's empty cells filled from its aliases."""
        if not self.model.aliases:
            return shared

        def fill() -> Columns:
            given = shared.batch.columns
            filled = dict(given)
            for wanted in self.model.aliases:
                names = [name for name in with_aliases(self.model, [wanted]) if name in given]
                if names:
                    filled[wanted] = first_present([given[name] for name in names])
            return Columns(replace(shared.batch, columns=filled), shared.rows)

        return shared.once(("aliases", *self.model.aliases.items()), fill)

    def _select(self, columns: Columns, fields: RecordFields) -> tuple[Codes, Bools]:
        """The rows of the model's records, and which of those are a shadow's."""
        model, kind, topic = self.model, columns.batch.kind, columns.batch.topic
        is_joined = kind is not Kind.DECISIONS
        if is_joined and topic is not None and topic not in model.joins.by_kind[kind].topics:
            return columns.rows[:0], np.zeros(0, bool)
        rows = columns.matching(fields.match, fields.may_lack_match)
        if is_joined or not model.shadow:
            return rows, np.zeros(len(rows), bool)
        shadow_rows = columns.matching(model.match | model.shadow)
        if model.match:
            rows = np.union1d(rows, shadow_rows)
        return rows, np.isin(rows, shadow_rows)

    def _read_times(self, columns: Columns, now: float) -> Floats:
        """The time that each row of the batch states; or else its arrival; or else zero."""
        batch, dating = columns.batch, self.fields[columns.batch.kind].dating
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
        for name in self.fields[shared.batch.kind].ids:
            hashes = shared.once(("ids", name), partial(self._state.hasher.hash, shared.raw(name)))
            ids = np.where(ids == NO_ID, hashes[rows], ids) if ids.any() else hashes[rows]
        return ids
