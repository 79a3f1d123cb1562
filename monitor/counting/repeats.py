"""Rejects the records that were sent before.

A decision's fingerprint is a keyed hash of its id, its second, its outcome and its traits, such as
its groups and score. A joined record's is that of its id alone. Stores hold the fingerprints, so
the way in which they are made must never change.
"""

from functools import partial

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.ids import (
    NO_ID,
    Fingerprints,
    Hashes,
    Minutes,
    minutes_of,
    mixed,
    salt_of,
    within,
)
from monitor.counting.ledger import Trait
from monitor.counting.parsing.values import MISSING, Columns, key_of, version_key
from monitor.counting.reasons import ALREADY_STREAMED, DUPLICATE
from monitor.counting.screening import Screened
from monitor.counting.state import CounterState
from monitor.sources.batch import Batch, EarlierQuery
from monitor.stats.arrays import Bools, Floats
from monitor.stats.significance import match_beyond_chance

RETRY_WITHIN = 8 * HOUR
"""A decision without a time is a repeat if it comes this soon after its like.

Arrivals are cut into slots of this length, and two slots are searched. So one that comes twice as
late is never a repeat.
"""


class RepeatFinder:
    """Looks one model's records up in `state.ids`, and adds the new ones to the draft there."""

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
