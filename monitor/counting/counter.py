"""Hands each record of a batch to its models, drops the repeats, and accounts for every one."""

import time
from collections import Counter as Multiset
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.config.records import Kind
from monitor.counting.checks import (
    ALREADY_STREAMED,
    DUPLICATE,
    Deleted,
    OutcomeReaders,
    Screened,
    TimeLimits,
    check_records,
    reject_undeleted,
)
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.entries import EntryBuilder, Extractor
from monitor.counting.facts import (
    IS_FAVORABLE,
    FactNames,
    Facts,
    RecordFields,
    record_fields,
    with_aliases,
)
from monitor.counting.ids import (
    NO_ID,
    Fingerprints,
    Hashes,
    IdHasher,
    Minutes,
    SeenIds,
    minutes_of,
    mixed,
    salt_of,
    within,
)
from monitor.counting.joins import HALVES, HALVES_KEEP, Joiner, Pairing, Waiting, keep_of
from monitor.counting.ledger import OpenLedger, Trait, ledger_of, local_times, traits_of
from monitor.counting.times import TimeReader
from monitor.counting.values import MISSING, Columns, Selection, first_present, key_of, version_key
from monitor.counting.vocabulary import Vocabulary
from monitor.errors import InputError
from monitor.sources.batch import Batch, EarlierQuery
from monitor.stats.arrays import Bools, Codes, Floats
from monitor.stats.significance import match_beyond_chance

RETRY_WITHIN = 8 * HOUR
"""A decision without a time is a repeat if it comes this soon after its like.

Arrivals are cut into slots of this length, and two slots are searched. So one that comes twice as
late is never a repeat.
"""


class CounterState:
    """Spellings, ids and waiting records. Each is a draft on top of what a store has confirmed.

    A `Counter` adds to the draft, and a store's `Writer` confirms it. Without a store, all that
    was read stays a draft.
    """

    def __init__(
        self,
        models: Iterable[Model],
        ledgers: Mapping[str, OpenLedger] | None = None,
        hasher: IdHasher | None = None,
        watched: bool = False,
    ) -> None:
        """Counts are `watched` if they are for the daemon or a backtest: see `Vocabulary`."""
        models = list(models)
        self.ledgers = ledgers or {
            model.name: OpenLedger(ledger_of(model), traits_of(model)) for model in models
        }
        self.hasher = hasher or IdHasher()
        self.vocabulary = Vocabulary(watched)
        self.ids = SeenIds()
        self.waiting = {HALVES: Waiting(HALVES, lambda parts: HALVES_KEEP)}
        """By scope: the halves of inference logs, and the ledger of each model with joins."""
        for model in models:
            if model.joins.by_kind:
                scope = self.ledgers[model.name].key
                self.waiting[scope] = Waiting(scope, partial(keep_of, model))


class RepeatFinder:
    """Looks one model's records up in `state.ids`, and adds the new ones to the draft there.

    A decision's fingerprint is a keyed hash of its id, its second, its outcome and its traits, such
    as its groups and score. A joined record's is that of its id alone. Stores hold the
    fingerprints, so the way in which they are made must never change.
    """

    def __init__(self, model: Model, state: CounterState, stream: bool) -> None:
        self._model = model
        self._state = state
        self._stream = stream
        self._ledger, traits = state.ledgers[model.name]
        self._scope = f"{self._ledger}/{Kind.DECISIONS}"
        self._salt = salt_of(self._scope)
        renamed = {alias: name for name, aliases in model.aliases.items() for alias in aliases}
        self.traits = [(renamed.get(trait.field, trait.field), trait) for trait in traits]
        """Each trait, with the name that its field has in the present settings."""
        self._same_records: set[tuple[str | None, str]] = set()
        """The pairs of queries whose rows have shown that they read the same records."""

    def reject_joined(self, screen: Screened, ids: Hashes) -> None:
        screen.reject("missing_id", ids == NO_ID)
        # A joined record has no time to be looked up by, and does no harm if it comes twice.
        timeless = np.zeros(len(ids), np.int32)
        self._reject_known(screen, screen.sound, ids, timeless)

    def reject_decisions(
        self, screen: Screened, ids: Hashes, favorable: Floats, is_shadow: Bools
    ) -> None:
        """Rejects the decisions whose fingerprint is known, or stands earlier in the batch.

        A decision without an id has no fingerprint, except in a table that is read whole. There the
        table's name stands for the id, and identical rows are numbered.
        """
        batch, seen = screen.columns.batch, self._state.ids
        if not (self._model.fields.id or batch.table) or not screen.sound.any():
            return
        times = screen.times
        if screen.rejected:
            times = np.where(screen.sound, times, times[screen.sound.argmax()])  # none is NaN now
        minutes = minutes_of(times)
        # A shadow's record is another decision, even where it agrees with the live one.
        facts = (favorable + 0.5 * is_shadow).view(np.uint64) + self._summed_traits(screen, times)
        has_id = (ids != NO_ID) | bool(batch.table)
        hashes = mixed(np.where(ids == NO_ID, salt_of(batch.table or ""), ids), facts)
        if self._model.fields.time:
            hashes = mixed(hashes, _seconds(times))
        elif batch.arrived is not None:
            slots = (times // RETRY_WITHIN).astype(np.int64).view(np.uint64)
            a_slot_ago = mixed(hashes, slots - np.uint64(1)) ^ self._salt
            screen.reject(DUPLICATE, has_id & seen.holds(a_slot_ago, minutes))
            hashes = mixed(hashes, slots)
        loaded_elsewhere = np.zeros(len(hashes), bool)
        if batch.table and len(rows := np.flatnonzero(screen.sound & (ids == NO_ID))):
            numbers = seen.numbered(hashes[rows] ^ self._salt)
            hashes[rows] = mixed(hashes[rows] ^ self._salt, numbers)
            loaded_elsewhere[rows] = self._in_other_tables(batch, facts[rows], times[rows], numbers)
        self._reject_without_fingerprints(screen, minutes)
        self._reject_known(screen, screen.sound & has_id, hashes, minutes)
        # These keep their new fingerprints, by which the next query knows this one.
        screen.reject(DUPLICATE, loaded_elsewhere)

    def _in_other_tables(
        self, batch: Batch, facts: Hashes, times: Floats, numbers: Hashes
    ) -> Bools:
        """Which of a table's rows without an id have been loaded under another name."""

        def held_by(table: str, numbers: Hashes) -> Bools:
            hashes = mixed(mixed(facts, np.full_like(facts, salt_of(table))), _seconds(times))
            hashes = mixed(hashes ^ self._salt, numbers)
            return self._state.ids.holds(hashes ^ self._salt, minutes_of(times))

        def has_same_records(query: EarlierQuery) -> bool:
            shared = (times >= query.first) & (times <= query.last)
            if self._model.fields.count or not shared.any():
                return False
            if (batch.table, query.table) not in self._same_records:
                alike = mixed(facts, _seconds(times))
                shared &= ~np.isin(alike + numbers + 1, alike + numbers)  # the last of each set
                had_as_many = held_by(query.table, numbers) & ~held_by(query.table, numbers + 1)
                if not match_beyond_chance(had_as_many[shared], numbers[shared] + 1):
                    return False
                self._same_records.add((batch.table, query.table))
            return True

        held = np.zeros(len(times), bool)
        same = [query.table for query in batch.other_queries if has_same_records(query)]
        for table in (*batch.former_tables, *same):
            held |= held_by(table, numbers)
        return held

    def _summed_traits(self, screen: Screened, times: Floats) -> Hashes:
        total = np.zeros(len(times), np.uint64)
        for name, trait in self.traits:
            read = partial(_trait_as_numbers, screen.columns, name, trait)
            numbers = screen.columns.once(("trait", name, trait.field, trait.kind), read)
            numbers = numbers[screen.selection]
            total += numbers * (times >= trait.since) if trait.since else numbers
        return total

    def _reject_without_fingerprints(self, screen: Screened, minutes: Minutes) -> None:
        """Covers the times of which the store has only the ids (`sealed`), or not even those."""
        seen, id_field = self._state.ids, self._model.fields.id
        sealed = seen.spans.get((self._scope, "sealed"))
        if sealed and id_field and minutes.min() < sealed[-1][1]:
            ids = screen.columns.raw(id_field).take(screen.rows)
            is_held = seen.holds(self._state.hasher.hash(ids, self._salt), np.zeros_like(minutes))
            screen.reject(DUPLICATE, within(minutes, sealed) & is_held)
        forgotten = seen.spans.get((self._scope, "forgotten"))
        if forgotten and not self._stream:
            screen.reject(ALREADY_STREAMED, within(minutes, forgotten))

    def _reject_known(
        self, screen: Screened, candidates: Bools, hashes: Hashes, minutes: Minutes
    ) -> None:
        kind = screen.columns.batch.kind
        scope, recent_only = f"{self._ledger}/{kind}", self._stream and kind is not Kind.DECISIONS
        rows = slice(None) if candidates.all() else candidates
        fingerprints = Fingerprints(scope, hashes[rows] ^ salt_of(scope), minutes[rows])
        repeated = np.zeros(len(hashes), bool)
        repeated[rows] = self._state.ids.find_repeats(fingerprints, recent_only)
        screen.reject(DUPLICATE, repeated)


def _seconds(times: Floats) -> Hashes:
    return times.astype(np.int64).view(np.uint64)


def _trait_as_numbers(columns: Columns, field: str, trait: Trait) -> Hashes:
    """A number for each row's value that is the same in every format, and zero for none."""
    if trait.kind == "number":
        # Warehouses often keep only 32 bits of a number. Adding zero turns -0 into 0.
        narrow = columns.numbers(field).clip(-1e38, 1e38).astype(np.float32) + np.float32(0)
        numbers = np.where(np.isnan(narrow), 0, narrow.view(np.uint32)).astype(np.uint64)
        return numbers * (salt_of(trait.field) | np.uint64(1))
    values = columns.as_written(field) if trait.kind == "version" else columns.groups(field)
    keys = map(version_key if trait.kind == "version" else key_of, values.labels)
    by_code = [NO_ID if key in MISSING else salt_of(f"{trait.field}={key}") for key in keys]
    return np.array(by_code, np.uint64)[values.codes]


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


@dataclass
class Rows:
    """What became of the records: read = counted + rejected."""

    read: int = 0
    counted: int = 0
    rejected: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, size: int, reasons: Collection[str]) -> "Rows":
        """`reasons` has one entry for each record that was rejected."""
        return cls(size, size - len(reasons), dict(sorted(Multiset(reasons).items())))

    def __str__(self) -> str:
        reasons = "".join(f", {count:,} {reason}" for reason, count in self.rejected.items())
        return f"{self.read:,} rows read, {self.counted:,} counted{reasons}"

    def __add__(self, other: "Rows") -> "Rows":
        rejected = dict(sorted((Multiset(self.rejected) + Multiset(other.rejected)).items()))
        return Rows(self.read + other.read, self.counted + other.counted, rejected)


@dataclass(frozen=True)
class Intake:
    """What all models made of one batch."""

    batch: Batch
    models: list[Screened]
    """One for each model that has records in the batch."""
    rejected: dict[int, str]
    """The reason, by row, for each record that no model counted."""
    now: float

    @property
    def decisions(self) -> list[Decisions]:
        """Each model's decisions. There are none in a batch of joined records."""
        if self.batch.kind is not Kind.DECISIONS:
            return []
        return [screened.decisions for screened in self.models]

    @property
    def examples(self) -> dict[str, str]:
        """A value that was at fault, for each reason. Show it, but never store or log it."""
        examples = {}
        for screened in self.models if self.batch.kind is Kind.DECISIONS else ():
            for reason in screened.rejected:
                if example := screened.example(reason):
                    examples[reason] = example
        return examples

    @property
    def rows(self) -> Rows:
        return Rows.of(self.batch.size, self.rejected.values())


class Counter:
    """Reads batches for all models. Give it one stream, or one set of files.

    It remembers spellings, ids and waiting records from batch to batch, in its `state`.
    """

    def __init__(
        self,
        models: Iterable[Model],
        facets: Collection[Facet] | None = None,
        *,
        state: CounterState | None = None,
        retention: float | None = None,
        stream: bool = False,
    ) -> None:
        """`facets` default to all. `state` is a store's, for counts that are to be stored."""
        self.models = list(models)
        self.facets = facets
        self.state = state or CounterState(self.models)
        self._retention = retention or np.inf
        self._readers: dict[Kind, dict[str, ModelReader]] = {Kind.DECISIONS: {}}
        """By each kind of record, those of the models that take it."""
        for model in self.models:
            reader = ModelReader(model, facets, self.state, stream)
            for kind in reader.fields:
                self._readers.setdefault(kind, {})[model.name] = reader
        self.kinds = set(self._readers)
        self.fields = self.fields_of(Kind.DECISIONS)
        self._pairing = Pairing(
            fields=self._value_names(Kind.DECISIONS),
            id_fields=self.id_names(Kind.DECISIONS),
            waiting=self.state.waiting[HALVES],
            hasher=self.state.hasher,
        )

    def read(self, batch: Batch, now: float | None = None, only: Deleted | None = None) -> Intake:
        """Give `only` for a batch that was counted before: all but what was deleted is rejected."""
        now = time.time() if now is None else now
        if batch.halves is None:
            columns = Columns(batch)
        else:
            columns = self._pairing.pair(batch, batch.halves, self.state.ids, now)
        return self._read(columns, TimeLimits(now, now - self._retention, only))

    def expire(self, through: float, now: float) -> Intake:
        """Gives up on what should have been joined by `through`. Lone responses count now."""
        for scope in self.state.waiting.keys() - {HALVES}:
            self.state.waiting[scope].expire(through)
        limits = TimeLimits(now, now - self._retention, only=None)
        return self._read(self._pairing.expire(through), limits)

    def forget_draft(self) -> None:
        """Goes back to what the store has confirmed."""
        self.state.vocabulary.forget_draft()
        self.state.ids.forget_draft()
        for waiting in self.state.waiting.values():
            if waiting.changed:
                waiting.confirm(waiting.stored)

    def fields_of(self, kind: Kind) -> set[str]:
        """Every name that is read, aliases included."""
        return self._value_names(kind) | self.id_names(kind)

    def optional_fields_of(self, kind: Kind) -> set[str]:
        """The names that a file may lack. `require_names` checks the fields with aliases."""
        optional = self.fields_of(kind)
        for reader in self._readers_of(kind):
            optional -= reader.fields[kind].required - reader.model.aliases.keys()
        return optional

    def require_names(self, batch: Batch) -> None:
        """Raises InputError if a file has a field that it needs under none of its names."""
        for reader in self._readers_of(batch.kind):
            for needed in reader.fields[batch.kind].required & reader.model.aliases.keys():
                names = with_aliases(reader.model, [needed])
                if batch.columns.keys().isdisjoint(names):
                    raise InputError(f"there is no column {' or '.join(map(repr, names))}")

    def outcome_values(self, model: Model) -> dict[str, list[str]]:
        """The first values read as `favorable`, `unfavorable`, `missing` and `unexpected`."""
        outcome = self._readers[Kind.DECISIONS][model.name].outcomes.decision
        return outcome.values if outcome else {}

    def check_outcomes(self) -> None:
        """Raises InputError if a model's `favorable` matches nothing in all that was read."""
        for reader in self._readers_of(Kind.DECISIONS):
            for outcome in filter(None, reader.outcomes):
                outcome.check()

    def _read(self, columns: Columns, limits: TimeLimits) -> Intake:
        found = (reader.read(columns, limits) for reader in self._readers_of(columns.batch.kind))
        models = [screened for screened in found if screened]
        for waiting in self.state.waiting.values():
            waiting.compact(limits.now)
        return Intake(columns.batch, models, _counted_by_none(columns, models), limits.now)

    def _readers_of(self, kind: Kind) -> Iterable[ModelReader]:
        return self._readers.get(kind, {}).values()

    def _value_names(self, kind: Kind) -> set[str]:
        return {name for one in self._readers_of(kind) for name in one.fields[kind].values}

    def id_names(self, kind: Kind) -> set[str]:
        return {name for one in self._readers_of(kind) for name in one.fields[kind].ids}


def _counted_by_none(columns: Columns, models: list[Screened]) -> dict[int, str]:
    """The reason for each such row. Where several models reject it, the first one's is given."""
    uncounted = np.zeros(columns.batch.size, bool)
    uncounted[columns.selection(columns.rows)] = True
    for screened in models:
        uncounted[columns.selection(screened.accepted)] = False
    reasons = dict.fromkeys(np.flatnonzero(uncounted).tolist(), "no_model")
    for screened in reversed(models):
        for reason, rows in screened.rejected.items():
            reasons |= dict.fromkeys(rows[uncounted[rows]].tolist(), reason)
    return reasons | dict(columns.batch.unreadable)
