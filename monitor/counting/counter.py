"""Hands each record of a batch to the models that it belongs to, and accounts for every one."""

import time
from collections import Counter as Multiset
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.durations import DAY, HOUR, YEAR
from monitor.config.joins import DatedJoin, Kind
from monitor.config.model import Fields, Model
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.extraction import (
    ABSENT,
    FAVORABLE,
    IS_FAVORABLE,
    REVIEW_TIME,
    TIME,
    UNEXPECTED,
    WEIGHT,
    Entries,
    Extractor,
    Facts,
    OutcomeReader,
    ratings,
)
from monitor.counting.ids import (
    NO_ID,
    Fingerprints,
    Hashes,
    MinuteRanges,
    Minutes,
    minutes_of,
    mixed,
    salt_of,
    within,
)
from monitor.counting.joining import halves
from monitor.counting.joining.join import Joiner
from monitor.counting.ledger import Trait, local_times
from monitor.counting.parsing.times import TimeReader
from monitor.counting.parsing.values import MISSING, Columns, as_text, first_present, version_key
from monitor.counting.shares import read_probabilities
from monitor.counting.state import CounterState
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.stats.arrays import Codes, Floats

EARLIEST = YEAR
"""What is dated 1970 is a timestamp that was never set, or one in the wrong unit."""
MAX_AHEAD = DAY
"""No clock or time zone is wrong by more."""
MAX_COUNT = 1e12
RETRY_WITHIN = 8 * HOUR
"""A record without a time is a repeat only this soon after its like, and never twice as late."""
ALREADY_LOADED, ALREADY_STREAMED = "already_loaded", "already_streamed"
REPEATS = ("duplicate", ALREADY_LOADED, ALREADY_STREAMED)


@dataclass
class Rows:
    """What became of the records: read = counted + rejected."""

    read: int = 0
    counted: int = 0
    rejected: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, size: int, reasons: Collection[str]) -> "Rows":
        return cls(size, size - len(reasons), dict(sorted(Multiset(reasons).items())))

    def __str__(self) -> str:
        reasons = "".join(f", {count:,} {reason}" for reason, count in self.rejected.items())
        return f"{self.read:,} rows read, {self.counted:,} counted{reasons}"

    def __add__(self, other: "Rows") -> "Rows":
        rejected = dict(sorted((Multiset(self.rejected) + Multiset(other.rejected)).items()))
        return Rows(self.read + other.read, self.counted + other.counted, rejected)


class Screened(NamedTuple):
    """A model's records in a batch: those that count, and by reason those that do not."""

    model: Model
    accepted: Codes
    rejected: dict[str, Codes]
    entries: list[Decisions]
    """All that is to be counted. In a batch of decisions, the first is the live decisions."""
    batch_time: Floats
    columns: Columns
    """The batch as this model reads it, with its aliases followed."""

    @property
    def decisions(self) -> Decisions:
        return self.entries[0]

    def example(self, reason: str) -> str | None:
        """An outcome or a time that was rejected for this reason."""
        fields = self.model.fields.time if reason.endswith(("_time", "_old")) else ()
        if reason.endswith("_outcome") and self.model.outcome:
            fields = (self.model.outcome.field,)
        rows = self.rejected[reason][:100]
        cells = [as_text(self.columns.raw(name).take(rows)).to_pylist() for name in fields]
        texts = (" ".join(filter(None, row)).strip()[:80] for row in zip(*cells, strict=True))
        return next(filter(None, texts), None)


@dataclass(frozen=True)
class Intake:
    """A batch, read."""

    batch: Batch
    models: list[Screened]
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
    def entries(self) -> list[Decisions]:
        """All that the batch adds to the counts: its decisions, and what it joined."""
        return [entry for screened in self.models for entry in screened.entries]

    @property
    def examples(self) -> dict[str, str]:
        """By reason, a value that was at fault. For a user's own terminal: never store or log."""
        models = self.models if self.batch.kind is Kind.DECISIONS else []
        found = ((reason, part.example(reason)) for part in models for reason in part.rejected)
        return {reason: example for reason, example in found if example}

    @property
    def rows(self) -> Rows:
        return Rows.of(self.batch.size, self.rejected.values())


class Counter:
    """Remembers spellings, ids and joins between batches: give it one stream, or a set of files."""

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
        self.models, self.facets = list(models), facets
        self.state = state = state or CounterState(self.models)
        self._retention = retention or np.inf
        self._readers = [ModelReader(model, facets, state, stream) for model in self.models]
        self._pairing = halves.Pairing(
            {name for r in self._readers for name in r.names_of(r.fields(Kind.DECISIONS))},
            {name for r in self._readers for name in r.names_of(r.id_fields[Kind.DECISIONS])},
            state.waiting[halves.SCOPE],
            state.hasher,
        )

    @property
    def kinds(self) -> set[Kind]:
        """The kinds of record that some model takes."""
        return {kind for reader in self._readers for kind in reader.kinds}

    @property
    def fields(self) -> set[str]:
        return self.fields_of(Kind.DECISIONS)

    def fields_of(self, kind: Kind) -> set[str]:
        """Every name that is read, aliases included."""
        return {
            name
            for reader in self._takers(kind)
            for name in reader.names_of([*reader.fields(kind), *reader.id_fields[kind]])
        }

    def optional_fields_of(self, kind: Kind) -> set[str]:
        """Those of `fields_of` that a file may lack."""
        required = (r.required_fields(kind) - set(r.model.aliases) for r in self._takers(kind))
        return self.fields_of(kind).difference(*required)

    def require_names(self, batch: Batch) -> None:
        """Raise if a file has a field that it needs under none of its names."""
        for reader in self._takers(batch.kind):
            for needed in reader.required_fields(batch.kind) & set(reader.model.aliases):
                names = reader.names_of([needed])
                if batch.columns.keys().isdisjoint(names):
                    raise InputError(f"there is no column {' or '.join(map(repr, names))}")

    def read(
        self, batch: Batch, now: float | None = None, only: MinuteRanges | None = None
    ) -> Intake:
        """With `only`, records of other times are passed over as loaded already."""
        now = time.time() if now is None else now
        if batch.halves is None:
            return self._read(Columns(batch), now, only)
        return self._read(self._pairing.pair(batch, batch.halves, self.state.ids, now), now, only)

    def expire(self, through: float, now: float) -> Intake:
        """Give up on what should have been joined by `through`. Lone responses count now."""
        for reader in self._readers:
            if reader.join:
                reader.join.waiting.expire(through)
        return self._read(self._pairing.expire(through), now, None)

    def forget_draft(self) -> None:
        """Go back to what the store has confirmed."""
        self.state.vocabulary.forget_draft()
        self.state.ids.forget_draft()
        for waiting in self.state.waiting.values():
            if waiting.changed:
                waiting.confirm(waiting.stored)

    def outcome_values(self, model: Model) -> dict[str, list[str]]:
        """The first values read as `favorable`, `unfavorable`, `missing` and `unexpected`."""
        outcome = self._readers[self.models.index(model)].outcome
        return outcome.values if outcome else {}

    def check_outcomes(self) -> None:
        """Raise if a model's `favorable` matches nothing in all that was read."""
        for reader in self._readers:
            reader.check()

    def _takers(self, kind: Kind) -> Iterator["ModelReader"]:
        return (reader for reader in self._readers if kind in reader.kinds)

    def _read(self, columns: Columns, now: float, only: MinuteRanges | None) -> Intake:
        batch = columns.batch
        allowed = Allowed(now, now - self._retention, only)
        found = (reader.read(columns, allowed) for reader in self._takers(batch.kind))
        models = [screened for screened in found if screened]
        for waiting in self.state.waiting.values():
            if waiting.changed:
                waiting.compact(now)
        left = np.zeros(batch.size, bool)
        left[columns.selection(columns.rows)] = True
        for screened in models:
            left[columns.selection(screened.accepted)] = False
        rejected = dict.fromkeys(np.flatnonzero(left).tolist(), "no_model")
        for screened in reversed(models):
            for reason, rows in screened.rejected.items():
                rejected |= dict.fromkeys(rows[left[rows]].tolist(), reason)
        return Intake(batch, models, rejected | dict(batch.unreadable), now)


class Allowed(NamedTuple):
    """The times that a record may have."""

    now: float
    earliest: float
    only: MinuteRanges | None


class Screen:
    """Sets records aside, each with its first reason. Arrays have an entry for each of `rows`."""

    def __init__(self, rows: Codes) -> None:
        self.rows = rows
        self.sound = np.ones(len(rows), bool)
        self.rejected: dict[str, Codes] = {}

    def reject(self, reason: str, faulty: NDArray[np.bool_]) -> None:
        faulty = faulty & self.sound
        if faulty.any():
            earlier = self.rejected.get(reason, self.rows[:0])
            self.rejected[reason] = np.concatenate([earlier, self.rows[faulty]])
            self.sound = self.sound & ~faulty

    def outcomes(self, kind: NDArray[np.int8]) -> None:
        self.reject("missing_outcome", kind == ABSENT)
        self.reject("unexpected_outcome", kind == UNEXPECTED)

    def times(self, times: Floats, allowed: Allowed) -> None:
        self.reject("bad_time", ~(times >= EARLIEST))
        self.reject("future_time", times > allowed.now + MAX_AHEAD)
        self.reject("too_old", times < allowed.earliest)
        if allowed.only is not None:
            minutes = minutes_of(np.where(self.sound, times, 0))
            self.reject(ALREADY_LOADED, ~within(minutes, allowed.only))

    def counts(self, count: Floats) -> None:
        is_whole = np.floor(count) == count
        self.reject("bad_count", ~((count >= 0) & (count <= MAX_COUNT) & is_whole))


class ModelReader:
    """Reads one model's records out of a batch: screens them, joins them, says what to count."""

    def __init__(
        self, model: Model, facets: Collection[Facet] | None, state: CounterState, stream: bool
    ) -> None:
        self.model, self._state, self._stream = model, state, stream
        self._ledger, traits = state.ledgers[model.name]
        self._extractor = extractor = Extractor(model, facets, state.vocabulary, self._ledger)
        self._entries = Entries(model, extractor.names, state.vocabulary, self._ledger)
        self.outcome = OutcomeReader(model.outcome, extractor.missing) if model.outcome else None
        self._joins = joins = model.joins.by_kind
        self.kinds = [Kind.DECISIONS, *joins]
        self.join = None
        if joins:
            self.join = Joiner(model, extractor.names, self._entries, state.waiting[self._ledger])
        ids = {Kind.DECISIONS: None} | {kind: join.id for kind, join in joins.items()}
        self.id_fields = {k: [*filter(None, [name or model.fields.id])] for k, name in ids.items()}
        """By kind, the field of the id, or none."""
        renamed = {alias: name for name, aliases in model.aliases.items() for alias in aliases}
        self._traits = [(renamed.get(trait.field, trait.field), trait) for trait in traits]
        self._local_times = local_times(self._ledger)
        dated = {kind: join for kind, join in joins.items() if isinstance(join, DatedJoin)}
        self._dating: dict[Kind, Fields | DatedJoin] = {Kind.DECISIONS: model.fields, **dated}
        self._times = {
            kind: TimeReader(model.timezone, dating.time_format, stream=stream)
            for kind, dating in self._dating.items()
        }

    def names_of(self, fields: Iterable[str]) -> list[str]:
        return [name for first in fields for name in (first, *self.model.aliases.get(first, ()))]

    def fields(self, kind: Kind) -> set[str]:
        """Those whose values are read: all but the id."""
        traits = self._traits if kind is Kind.DECISIONS else ()
        return self._counted_fields(kind) | {name for name, _ in traits}

    def required_fields(self, kind: Kind) -> set[str]:
        """Those that a file of this kind must have, under one of their names."""
        optional = set(self.model.match) if self._lenient(kind) else set()
        if kind in (Kind.DECISIONS, Kind.GROUPS):
            optional |= {a.field for a in self.model.attributes if a.probabilities}
            optional |= self._extractor.fields(Kind.GROUPS) if self.model.joins.groups else set()
        return {*self._counted_fields(kind), *self.id_fields[kind]} - optional

    def read(self, shared: Columns, allowed: Allowed) -> Screened | None:
        """None if the model has no records in the batch."""
        columns, kind = self._with_aliases(shared), shared.batch.kind
        rows, shadow_rows = self._rows(columns)
        if not len(rows):
            return None
        screen = Screen(rows)
        batch_time = self._read_times(columns, allowed.now)
        times = batch_time[columns.selection(rows)]
        numbers = self._screen(columns, screen, times, allowed)
        is_shadow = np.zeros(columns.batch.size, bool)
        is_shadow[shadow_rows] = True
        is_shadow = is_shadow[columns.selection(rows)]
        ids = self._ids(shared)[columns.selection(rows)]
        # Last, so that a rejected record can be sent again, mended.
        if kind is not Kind.DECISIONS:
            screen.reject("missing_id", ids == NO_ID)
            self._screen_repeats(screen, kind, ids, ids, np.full(len(rows), 0.0))
        elif self.model.fields.id or columns.batch.table:
            # A shadow's record is another decision, even where it agrees with the live one.
            marks = numbers.numbers(IS_FAVORABLE) + 0.5 * is_shadow
            self._screen_resent(columns, screen, ids, times, marks)

        live, shadow = screen.sound & ~is_shadow, screen.sound & is_shadow
        facts, places = self._facts(columns, rows[live], numbers.take(live), shadow=False)
        if self.join:
            entries, repeated = self.join.take(kind, ids[live], facts, places, allowed.now)
            screen.reject("duplicate", np.isin(rows, places[repeated]))
            if kind is not Kind.DECISIONS and np.isfinite(allowed.earliest):
                entries = [entry.take(entry.time >= allowed.earliest) for entry in entries]
        else:
            entries = self._entries.of(facts, places, self._extractor.names.live_facets)
        if shadow.any():
            facts, places = self._facts(columns, rows[shadow], numbers.take(shadow), shadow=True)
            entries += self._entries.of(facts, places, [Facet.SHADOW])
        accepted = rows[screen.sound] if screen.rejected else rows
        return Screened(self.model, accepted, screen.rejected, entries, batch_time, columns)

    def check(self) -> None:
        for reader in (self.outcome, self._extractor.truth, self._extractor.verdict):
            if reader:
                reader.check()

    def _counted_fields(self, kind: Kind) -> set[str]:
        model = self.model
        fields: list[str | None] = [*self._extractor.fields(kind), *self._match(kind)]
        if kind in self._dating:
            fields += self._dating[kind].time
        if kind is Kind.DECISIONS:
            fields += [*model.shadow, model.fields.count]
        if kind is Kind.DECISIONS and model.outcome:
            fields += [model.outcome.field, model.outcome.unfavorable_count]
        return set(filter(None, fields))

    def _with_aliases(self, shared: Columns) -> Columns:
        """The batch with each field's empty cells filled from its aliases."""
        cells = shared.batch.columns
        filled: dict[str, pa.Array] = {}
        for name in self.model.aliases:
            present = [cells[alias] for alias in self.names_of([name]) if alias in cells]
            filled |= {name: first_present(present)} if present else {}
        if not filled:
            return shared
        return Columns(replace(shared.batch, columns={**cells, **filled}), shared.rows)

    def _rows(self, columns: Columns) -> tuple[Codes, Codes]:
        """The model's records, and those of them that are a shadow's."""
        kind, topic, none = columns.batch.kind, columns.batch.topic, columns.rows[:0]
        if kind in self._joins and topic is not None and topic not in self._joins[kind].topics:
            return none, none
        rows = columns.matching(self._match(kind), or_missing=self._lenient(kind))
        if kind is not Kind.DECISIONS or not self.model.shadow:
            return rows, none
        shadows = columns.matching(self.model.match | self.model.shadow)
        return (rows if rows is columns.rows else np.union1d(rows, shadows)), shadows

    def _match(self, kind: Kind) -> dict[str, tuple[str, ...]]:
        stated = self._joins[kind].match if kind in self._joins else None
        return self.model.match if stated is None else stated

    def _lenient(self, kind: Kind) -> bool:
        return kind in self._joins and self._joins[kind].match is None

    def _read_times(self, columns: Columns, now: float) -> Floats:
        batch, dating = columns.batch, self._dating.get(columns.batch.kind)
        if not (dating and dating.time):
            return np.zeros(batch.size) if batch.arrived is None else np.minimum(batch.arrived, now)
        reader = self._times[batch.kind]

        def read() -> tuple[Floats, bool]:
            rescan = batch.rescan and partial(batch.rescan, dating.time[0])
            times = reader.read([columns.raw(name) for name in dating.time], rescan, batch.arrived)
            return times, reader.used_zone

        key = "times", dating.time, dating.time_format, self.model.timezone
        times, used_zone = columns.once(key, read)
        if used_zone:
            self._state.vocabulary.note(self._local_times)
        return times

    def _screen(self, columns: Columns, screen: Screen, times: Floats, allowed: Allowed) -> Facts:
        """Rejects the records that say nothing, or nonsense. Gives the time, outcome and weight."""
        model, extractor, kind = self.model, self._extractor, columns.batch.kind
        chosen = columns.selection(screen.rows)
        numbers: dict[str, Floats] = {}
        if kind is Kind.DECISIONS:
            numbers = self._screen_decisions(columns, screen)
        elif kind is Kind.OUTCOMES and extractor.truth:
            screen.outcomes(extractor.truth.read(columns, chosen))
        elif kind is Kind.REVIEWS:
            self._screen_reviews(columns, screen)
        elif kind is Kind.GROUPS:
            screen.reject("missing_groups", extractor.lacks_groups(columns)[chosen])
        for attribute in model.attributes if kind in (Kind.DECISIONS, Kind.GROUPS) else ():
            if attribute.probabilities:
                wrong = read_probabilities(attribute, columns)[1]
                screen.reject("bad_probabilities", wrong[chosen])
        if kind in self._dating:
            if self._dating[kind].time or columns.batch.arrived is not None:
                screen.times(times, allowed)
            names = {Kind.REVIEWS: REVIEW_TIME, Kind.OUTCOMES: extractor.names.outcome_time}
            numbers[names.get(kind, TIME)] = times
        return Facts(len(screen.rows), numbers)

    def _screen_decisions(self, columns: Columns, screen: Screen) -> dict[str, Floats]:
        outcome, chosen = self.model.outcome, columns.selection(screen.rows)
        favorable, weight = np.zeros(len(screen.rows)), None
        if self.model.fields.count:
            weight = columns.numbers(self.model.fields.count)[chosen]
        if outcome and outcome.favorable_count:
            favorable = columns.numbers(outcome.favorable_count)[chosen]
            if weight is None:
                weight = favorable + columns.numbers(str(outcome.unfavorable_count))[chosen]
            screen.counts(favorable)
            screen.counts(weight - favorable)
        elif self.outcome:
            kinds = self.outcome.read(columns, chosen)
            screen.outcomes(kinds)
            favorable = (kinds == FAVORABLE).astype(np.float64)
        if weight is None:
            return {IS_FAVORABLE: favorable}
        screen.counts(weight)
        return {IS_FAVORABLE: favorable, WEIGHT: weight}

    def _screen_reviews(self, columns: Columns, screen: Screen) -> None:
        review, chosen = self.model.review, columns.selection(screen.rows)
        verdict = np.full(len(screen.rows), ABSENT, np.int8)
        if self._extractor.verdict:
            verdict = self._extractor.verdict.read(columns, chosen)
        silent = verdict == ABSENT
        if review and review.rating:
            silent &= np.isnan(ratings(columns, review.rating)[chosen])
        screen.reject("missing_review", silent)
        screen.reject("unexpected_outcome", verdict == UNEXPECTED)

    def _ids(self, columns: Columns) -> Hashes:
        """Each row's hashed id, from the first of its names that has one."""
        ids = np.zeros(columns.batch.size, np.uint64)
        for name in self.names_of(self.id_fields[columns.batch.kind]):
            found = columns.once(("ids", name), partial(self._state.hasher.hash, columns.raw(name)))
            ids = np.where(ids == NO_ID, found, ids) if ids.any() else found
        return ids

    def _screen_resent(
        self, columns: Columns, screen: Screen, ids: Hashes, times: Floats, marks: Floats
    ) -> None:
        """A decision is a repeat if its id, second, outcome and traits are another's.

        In a table, a row without an id goes by the table's name and its number among its likes.
        """
        if not screen.sound.any():
            return
        seen, scope = self._state.ids, f"{self._ledger}/{Kind.DECISIONS}"
        table = columns.batch.table
        times = np.where(screen.sound, times, times[screen.sound.argmax()])
        unnamed = np.flatnonzero(screen.sound & (ids == NO_ID) if table else False)
        if table:
            ids = np.where(ids == NO_ID, salt_of(table), ids)
        hashes = mixed(ids, self._contents(columns, screen.rows, times, marks))
        if self.model.fields.time:
            hashes = mixed(hashes, times.astype(np.int64).view(np.uint64))
        elif columns.batch.arrived is not None:
            slot = (times // RETRY_WITHIN).astype(np.int64).view(np.uint64)
            a_slot_ago = mixed(hashes, slot - np.uint64(1)) ^ salt_of(scope)
            screen.reject("duplicate", (ids != NO_ID) & seen.holds(a_slot_ago, minutes_of(times)))
            hashes = mixed(hashes, slot)
        if len(unnamed):
            hashes[unnamed] = seen.numbered(hashes[unnamed] ^ salt_of(scope))
        if seen.spans:
            self._screen_spans(columns, screen, scope, minutes_of(times))
        self._screen_repeats(screen, Kind.DECISIONS, ids, hashes, times)

    def _contents(self, columns: Columns, rows: Codes, times: Floats, marks: Floats) -> Hashes:
        contents = marks.view(np.uint64).copy()
        for name, trait in self._traits:
            read = partial(_as_numbers, columns, name, trait)
            numbers = columns.once(("trait", name, trait.field, trait.kind), read)
            numbers = numbers[columns.selection(rows)]
            contents += numbers * (times >= trait.since) if trait.since else numbers
        return contents

    def _screen_spans(self, columns: Columns, screen: Screen, scope: str, minutes: Minutes) -> None:
        """For the times of which the store has the ids alone, or not even those."""
        seen, id_field = self._state.ids, self.model.fields.id
        sealed = seen.spans.get((scope, "sealed"))
        if sealed and id_field and minutes.min() < sealed[-1][1]:
            bare = self._state.hasher.hash(columns.raw(id_field).take(screen.rows), salt_of(scope))
            is_held = seen.holds(bare, np.zeros_like(minutes))
            screen.reject("duplicate", within(minutes, sealed) & is_held)
        forgotten = seen.spans.get((scope, "forgotten"))
        if forgotten and not self._stream:
            screen.reject(ALREADY_STREAMED, within(minutes, forgotten))

    def _screen_repeats(
        self, screen: Screen, kind: Kind, ids: Hashes, hashes: Hashes, times: Floats
    ) -> None:
        scope, named = f"{self._ledger}/{kind}", screen.sound & (ids != NO_ID)
        chosen = slice(None) if named.all() else named
        new = Fingerprints(scope, hashes[chosen] ^ salt_of(scope), minutes_of(times[chosen]))
        repeated = np.zeros(len(ids), bool)
        # A joined record has no time to be looked up by, and does no harm if it comes twice.
        recent_only = self._stream and kind is not Kind.DECISIONS
        repeated[chosen] = self._state.ids.find_repeats(new, recent_only)
        screen.reject("duplicate", repeated)

    def _facts(
        self, columns: Columns, rows: Codes, numbers: Facts, shadow: bool
    ) -> tuple[Facts, Codes]:
        """With the row of each. A row of counts becomes its favourable ones, and the rest."""
        weight = numbers.numbers(WEIGHT) if WEIGHT in numbers.columns else None
        if shadow:
            facts = self._extractor.read_shadow(columns, rows, weight) | numbers
        else:
            facts = self._extractor.read(columns.batch.kind, columns, rows, weight) | numbers
        if weight is None or not (self.model.outcome and self.model.outcome.favorable_count):
            return facts, rows
        favorable = facts.numbers(IS_FAVORABLE)
        facts = facts.at(np.repeat(np.arange(len(rows)), 2))
        facts.columns[IS_FAVORABLE] = np.tile([1.0, 0.0], len(rows))
        facts.columns[WEIGHT] = np.column_stack([favorable, weight - favorable]).ravel()
        return facts, np.repeat(rows, 2)


def _as_numbers(columns: Columns, name: str, trait: Trait) -> Hashes:
    """A number for each row's value that is the same in every format, and zero for none."""
    if trait.kind == "number":
        # Warehouses often keep only 32 bits of a number.
        narrow = columns.numbers(name).clip(-1e38, 1e38).astype(np.float32) + np.float32(0)
        numbers = np.where(np.isnan(narrow), 0, narrow.view(np.uint32)).astype(np.uint64)
        return numbers * (salt_of(trait.field) | np.uint64(1))
    codes, labels = (columns.as_written if trait.kind == "version" else columns.categories)(name)
    keys = map(version_key, labels)
    by_code = [NO_ID if key in MISSING else salt_of(f"{trait.field}={key}") for key in keys]
    return np.array(by_code, np.uint64)[codes]
