"""Records that wait for each other: requests, decisions, groups, reviews and outcomes."""

from collections import Counter as Multiset
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.config.durations import HOUR, WEEK
from monitor.config.model import Model
from monitor.config.records import Kind
from monitor.counting.checks import DUPLICATE, Screened, TimeLimits
from monitor.counting.counts import UNKNOWN
from monitor.counting.decisions import Decisions
from monitor.counting.entries import EntryBuilder
from monitor.counting.facts import IS_FAVORABLE, JOINED_FACETS, TIME, FactNames, Facts
from monitor.counting.ids import NO_ID, Fingerprints, Hashes, IdHasher, SeenIds, minutes_of, salt_of
from monitor.counting.values import Categories, Columns
from monitor.sources.batch import Batch, Halves
from monitor.stats.arrays import Bools, Codes

BIT = {kind: 1 << index for index, kind in enumerate(Kind)}
DECISION = BIT[Kind.DECISIONS]

HASH = "#"
_MAX_RUN = 500_000
"""Bounds the memory of a merge, and the size of a row in the store."""
_LARGE_RUN = 100_000
_AGES = 16
"""A run expires whole, so it spans at most this fraction of the time that it is kept."""

Parts = NDArray[np.uint8]
"""For each id, a bit for each kind of record that has come."""


class JoinStatus(NamedTuple):
    """What became of one model's records of one kind."""

    model: str
    kind: str
    matched: int
    decisions_waiting: int
    """Decisions that have no such record yet."""
    records_waiting: int
    """Such records that have no decision yet."""
    decisions_expired: int
    records_expired: int

    @classmethod
    def of(cls, model: str, kind: str, bit: int, figures: Mapping[str, int]) -> "JoinStatus":
        """`figures` are those of `Waiting`, and `bit` is the kind's."""

        def total(event: str, side: int) -> int:
            """Counts the ids that have this side of the join and lack the other."""
            lonely = (parts for parts in range(2 ** len(Kind)) if parts & (DECISION | bit) == side)
            return sum(figures.get(f"{event} {parts}", 0) for parts in lonely)

        return cls(
            model=model,
            kind=kind,
            matched=figures.get(f"matched {bit}", 0),
            decisions_waiting=total("waiting", DECISION),
            records_waiting=total("waiting", bit),
            decisions_expired=total("expired", DECISION),
            records_expired=total("expired", bit),
        )


@dataclass(frozen=True, eq=False)
class Run:
    """Records that have the same parts and began to wait at about the same time."""

    parts: int
    since: float
    """When its latest row began to wait."""
    table: pa.Table
    alive: NDArray[np.bool_]
    size: int
    """How many rows are alive."""
    id: int | None = None
    """Its row in the store, once it has one."""

    @classmethod
    def of(cls, parts: int, since: float, table: pa.Table, id: int | None = None) -> "Run":
        everyone = np.broadcast_to(True, len(table))  # takes no memory until a row leaves
        return cls(parts, since, table, everyone, len(table), id)

    @property
    def hashes(self) -> Hashes:
        hashes: Hashes = self.table[HASH].chunk(0).to_numpy()
        return hashes

    def living(self) -> pa.Table:
        return self.table if self.size == len(self.table) else self.table.filter(self.alive)

    def without(self, positions: Codes) -> "Run":
        alive = self.alive.copy()
        alive[positions] = False
        return replace(self, alive=alive, size=int(np.count_nonzero(alive)))


@dataclass(frozen=True)
class Stored:
    """What the store holds of one scope."""

    runs: Mapping[int, Run] = field(default_factory=dict)
    history: Mapping[str, int] = field(default_factory=dict)
    """How many have matched and have expired, under keys such as `expired 3`."""


@dataclass(frozen=True)
class Lookup:
    parts: Parts
    """Zero for an id that is not waiting."""
    table: pa.Table
    """A row for each id, null where it is not waiting. No columns if none is."""
    places: list[tuple[Run, Codes, Codes]]
    """For each run with any of the ids: which ids, and their positions in it."""


class Waiting:
    """A draft, on top of what the store has confirmed. Each id stands in one run at most.

    Looking a batch up takes one binary search a run. The store holds the same runs, so a commit
    writes only those that are new, and marks the rows that left the others.
    """

    def __init__(self, scope: str, keep: Callable[[int], float]) -> None:
        """`keep` gives the seconds for which an id with these parts waits."""
        self.scope = scope
        self.keep = keep
        self.stored = Stored()
        self.confirm(self.stored)

    def confirm(self, stored: Stored) -> None:
        """Takes this as the store's state, and drops the draft."""
        news = stored.runs.keys() - self.stored.runs.keys()
        is_large = any(stored.runs[run_id].size > _LARGE_RUN for run_id in news)
        self.stored = stored
        self.runs = list(stored.runs.values())
        self.history = Multiset(stored.history)
        self.changed = False
        if is_large:
            # Making it took several times its size, which the allocator would keep.
            pa.default_memory_pool().release_unused()

    @property
    def figures(self) -> dict[str, int]:
        """How many are `waiting`, have `expired` and have `matched`, each by parts."""
        figures = self.history.copy()
        for run in self.runs:
            figures[f"waiting {run.parts}"] += run.size
        return dict(figures)

    def note(self, event: str, parts: int, number: int) -> None:
        if number:
            self.history[f"{event} {parts}"] += int(number)
            self.changed = True

    def find(self, hashes: Hashes) -> Lookup:
        parts = np.zeros(len(hashes), np.uint8)
        order = np.argsort(hashes)
        ordered = hashes[order]
        places = []
        for run in self.runs:
            held = run.hashes
            positions = np.searchsorted(held, ordered)
            hits = np.flatnonzero(held.take(positions, mode="clip") == ordered)
            hits = hits[run.alive[positions[hits]]]
            if len(hits):
                places.append((run, order[hits], positions[hits]))
                parts[order[hits]] = run.parts
        if not places:
            return Lookup(parts, pa.table({}), places)
        table = stack(run.table.take(positions) for run, _, positions in places)
        rows = np.concatenate([ids for _, ids, _ in places])
        return Lookup(parts, spread(table, rows, len(parts)), places)

    def remove(self, found: Lookup, chosen: NDArray[np.bool_]) -> None:
        """`found` is from the latest `find`."""
        for run, ids, positions in found.places:
            leaving = positions[chosen[ids]]
            if len(leaving):
                self.runs[self.runs.index(run)] = run.without(leaving)
                self.changed = True

    def add(self, parts: int, hashes: Hashes, columns: Mapping[str, pa.Array], now: float) -> None:
        kept = {name: column for name, column in columns.items() if column.null_count < len(column)}
        table = pa.table({HASH: hashes, **kept})
        for start in range(0, len(table), _MAX_RUN):
            self.runs.append(Run.of(parts, now, _sorted(table.slice(start, _MAX_RUN))))
            self.changed = True

    def expire(self, through: float) -> list[Run]:
        expired = [run for run in self.runs if run.since + self.keep(run.parts) < through]
        for run in expired:
            self.runs.remove(run)
            self.note("expired", run.parts, run.size)
        return expired

    def compact(self, now: float) -> None:
        """Keeps the runs few and mostly alive, rewriting a row a logarithmic number of times."""
        if not self.changed:
            return
        by_age: dict[tuple[int, float], list[Run]] = defaultdict(list)
        for run in sorted(self.runs, key=lambda run: run.size):
            if run.size:
                by_age[run.parts, self._age(run.parts, run.since)].append(run)
        self.runs = []
        for (parts, age), runs in by_age.items():
            self.runs += map(_merged, _to_merge(runs, growing=age >= self._age(parts, now)))

    def _age(self, parts: int, since: float) -> float:
        return since // (self.keep(parts) / _AGES)


def stack(tables: Iterable[pa.Table]) -> pa.Table:
    """Puts one table under the other, with nulls where a table lacks a column."""
    stacked = pa.concat_tables(tables, promote_options="default")
    return stacked.unify_dictionaries().combine_chunks()


def spread(table: pa.Table, rows: Codes, size: int) -> pa.Table:
    """The table's rows at these places, and nulls elsewhere."""
    source = np.full(size, -1)
    source[rows] = np.arange(len(rows))
    return table.take(pa.array(source, mask=source < 0))


def _to_merge(smallest_first: list[Run], growing: bool) -> Iterator[list[Run]]:
    """While more runs of this age may come, one is merged only with those of about its size."""
    alike: list[Run] = []
    size = 0
    for run in smallest_first:
        if alike and (size + run.size > _MAX_RUN or (growing and run.size > 2 * size)):
            yield alike
            alike, size = [], 0
        alike.append(run)
        size += run.size
    yield alike


def _merged(runs: list[Run]) -> Run:
    first = runs[0]
    # The store never receives a dead row, and is rid of them once they are the majority.
    enough_alive = len(first.table) if first.id is None else len(first.table) / 2
    if len(runs) == 1 and first.size >= enough_alive:
        return first
    table = _sorted(stack(run.living() for run in runs))
    return Run.of(first.parts, max(run.since for run in runs), table)


def _sorted(table: pa.Table) -> pa.Table:
    return table.take(np.argsort(table[HASH].to_numpy(), kind="stable"))


HALVES = "halves"
"""The scope in which requests and responses wait for each other."""
HALVES_KEEP = HOUR

_RESPONSE, REQUEST = DECISION, 2
ID_PREFIX = "id "
"""The start of the name of a column of hashed ids."""
_ARRIVED, _FIELD = "arrived", "field "


@dataclass(frozen=True)
class Pairing:
    """A half waits with the text of the fields that the models read, and its ids hashed."""

    fields: Collection[str]
    id_fields: Collection[str]
    waiting: Waiting
    hasher: IdHasher

    def pair(self, batch: Batch, halves: Halves, seen: SeenIds, now: float) -> Columns:
        """The batch with each whole record in the row that completed it, and the rest skipped."""
        keys = self.hasher.hash(halves.key)
        unreadable = dict.fromkeys(np.flatnonzero(keys == NO_ID).tolist(), "missing_id")
        unreadable |= batch.unreadable
        readable = np.delete(np.arange(batch.size), list(unreadable))
        table = self._table(batch)
        pairs = [table.slice(0, 0)]
        completing = [readable[:0]]
        for side, salt in ((REQUEST, "request"), (_RESPONSE, "response")):
            rows = readable[halves.is_response[readable] == (side == _RESPONSE)]
            minutes = minutes_of(np.full(len(rows), now))
            repeated = seen.find_repeats(Fingerprints(HALVES, keys[rows] ^ salt_of(salt), minutes))
            found = self.waiting.find(keys[rows])
            repeated |= found.parts == side
            unreadable |= dict.fromkeys(rows[repeated].tolist(), "duplicate")
            met = ~repeated & (found.parts != 0)
            if met.any():
                self.waiting.remove(found, met)
                self.waiting.note("matched", REQUEST, int(np.count_nonzero(met)))
                new, other = table.take(rows[met]), found.table.filter(met)
                pairs.append(_whole(new, other) if side == _RESPONSE else _whole(other, new))
                completing.append(rows[met])
            alone = rows[~repeated & ~met]
            columns = dict(zip(table.column_names, table.take(alone).columns, strict=True))
            self.waiting.add(side, keys[alone], columns, now)
        whole = np.concatenate(completing)
        paired = replace(batch, unreadable=unreadable, halves=None)
        return _columns(paired, spread(stack(pairs), whole, batch.size), whole)

    def expire(self, through: float) -> Columns:
        """The responses whose request never came: decisions all the same."""
        runs = [run for run in self.waiting.expire(through) if run.parts == _RESPONSE]
        table = stack([pa.table({}), *(run.living() for run in runs)])
        batch = Batch(len(table), {}, arrived=np.full(len(table), through))
        return _columns(batch, table, np.arange(len(table)))

    def _table(self, batch: Batch) -> pa.Table:
        columns = {_ARRIVED: pa.nulls(batch.size, pa.float64())}
        if batch.arrived is not None:
            columns[_ARRIVED] = pa.array(batch.arrived, pa.float64())
        for name, column in batch.columns.items():
            if name in self.id_fields:
                ids = self.hasher.hash(column)
                columns[ID_PREFIX + name] = pa.array(ids, mask=ids == NO_ID)
            if name in self.fields:
                columns[_FIELD + name] = column.cast(pa.string())
        return pa.table(columns)


def _whole(response: pa.Table, request: pa.Table) -> pa.Table:
    """The columns of both. Where both have a value, it is the response's."""
    columns = {name: response[name] for name in response.column_names}
    for name in request.column_names:
        columns[name] = (
            pc.coalesce(columns[name], request[name]) if name in columns else request[name]
        )
    return pa.table(columns).drop_columns(HASH)


def _columns(batch: Batch, table: pa.Table, rows: Codes) -> Columns:
    """The table as the batch's columns, of which only `rows` are to be read."""

    def named(prefix: str) -> dict[str, pa.Array]:
        names = (name for name in table.column_names if name.startswith(prefix))
        return {name.removeprefix(prefix): table[name].combine_chunks() for name in names}

    arrived = batch.arrived
    if arrived is not None and _ARRIVED in table.column_names:
        arrived = pc.coalesce(table[_ARRIVED], pa.array(arrived, pa.float64())).to_numpy()
    ids: dict[Hashable, object] = {
        ("ids", field): column.fill_null(int(NO_ID)).to_numpy()
        for field, column in named(ID_PREFIX).items()
    }
    return Columns(replace(batch, columns=named(_FIELD), arrived=arrived), np.sort(rows), ids)


_GROUPS = BIT[Kind.GROUPS]


class Joiner:
    """Joins one model's decisions with what comes for them later.

    The counts are always those of all that is known of each id so far. So a decision counts at
    once, under UNKNOWN if need be, and groups that come later take it out of there. An id is
    forgotten as soon as nothing more can come for it.
    """

    def __init__(
        self, model: Model, names: FactNames, entries: EntryBuilder, waiting: Waiting
    ) -> None:
        self._bits = [BIT[kind] for kind in model.joins.by_kind]
        self._complete = DECISION + sum(self._bits)
        self._names = names
        self._entries = entries
        self._waiting = waiting

    def take(
        self, screen: Screened, live: Bools, hashes: Hashes, facts: Facts, limits: TimeLimits
    ) -> list[Decisions]:
        """Joins the `live` records with what waits for them, and lets the incomplete ones wait.

        Only decisions may share a hash. The last of them is the one that waits. For a batch of
        decisions, the first entry is those decisions.
        """
        kind, rows = screen.columns.batch.kind, screen.rows[live]
        if kind is Kind.DECISIONS:
            hashes = np.where(pd.Index(hashes).duplicated(keep="last"), NO_ID, hashes)
        had, before, repeated = self._claim(kind, hashes, facts)
        if repeated.any():
            screen.reject(DUPLICATE, np.isin(screen.rows, rows[repeated]))
        fresh = ~repeated
        had, hashes, rows = had[fresh], hashes[fresh], rows[fresh]
        before, facts = before.filter(fresh), facts.filter(fresh)

        parts = had | np.uint8(BIT[kind])
        decided = parts & DECISION != 0
        after = before | facts
        if kind is Kind.DECISIONS:
            for bit in self._bits:
                self._waiting.note("matched", bit, int(np.count_nonzero(had & bit)))
            if _GROUPS in self._bits:
                after |= self._filled_in(facts, before, decided)
                known = [~facts.categories(name).equals(UNKNOWN) for name in self._names.joinable]
                parts[np.all(known, axis=0)] |= _GROUPS
        else:
            self._waiting.note("matched", BIT[kind], int(np.count_nonzero(decided)))
            if kind is Kind.GROUPS:
                after |= self._filled_in(before, facts, decided)
        self._hold(parts, hashes, after, limits.now)

        if kind is not Kind.DECISIONS and not decided.any():
            return []
        facets = JOINED_FACETS.get(kind, self._names.live_facets)
        entries = self._entries.build(after.filter(decided), rows[decided], facets)
        if kind is Kind.GROUPS:
            as_counted = self._entries.build(before.filter(decided), rows[decided], facets)
            entries += map(_undone, as_counted)
        if kind is not Kind.DECISIONS and np.isfinite(limits.retained_since):
            entries = [entry.take(entry.time >= limits.retained_since) for entry in entries]
        return entries

    def _claim(self, kind: Kind, hashes: Hashes, facts: Facts) -> tuple[Parts, Facts, Bools]:
        """Takes out what waits under these ids: its parts and its facts. Also marks the repeats.

        A record is a repeat if its like is waiting already, and that one stays.
        """
        found = self._waiting.find(hashes)
        had = found.parts
        before = Facts.from_arrow(found.table, len(hashes), self._names.all)
        repeated = had & BIT[kind] != 0
        if kind is Kind.DECISIONS and repeated.any():
            # Another decision under the id of one that waits takes its place.
            replaces = repeated & ~_is_same(before, facts)
            for bits, number in enumerate(np.bincount(had[replaces]).tolist()):
                self._waiting.note("expired", bits, number)
            had = had * ~replaces
            before = before.where(~replaces)
            repeated = repeated & ~replaces
        self._waiting.remove(found, ~repeated)
        return had, before, repeated

    def _filled_in(self, inline: Facts, joined: Facts, decided: Bools) -> Facts:
        """The decision's own groups and strata, and the joined ones where it has none."""
        filled = Facts(inline.size)
        for name in self._names.joinable:
            first, second = inline.categories(name), joined.categories(name)
            use = ~decided | (first.equals(UNKNOWN) & (second.codes >= 0))
            labels = list(dict.fromkeys([*first.labels, *second.labels]))
            codes = np.where(use, second.under(labels).codes, first.codes)
            filled.columns[name] = Categories(codes, labels)
            for share in self._names.shares.get(name, ()):
                filled.columns[share] = np.where(use, joined.numbers(share), inline.numbers(share))
        return filled

    def _hold(self, parts: Parts, hashes: Hashes, facts: Facts, now: float) -> None:
        """Lets each id that still lacks a part wait, with the facts that will be needed."""
        for bits in np.flatnonzero(np.bincount(parts)).tolist():
            missing = self._complete & ~bits
            if not missing:
                continue
            chosen = parts == bits
            nameless = chosen & (hashes == NO_ID)
            self._waiting.note("expired", bits, int(np.count_nonzero(nameless)))
            chosen &= ~nameless
            needed = self._names.all if missing & (DECISION | _GROUPS) else self._names.lasting
            self._waiting.add(bits, hashes[chosen], facts.filter(chosen).to_arrow(needed), now)


def keep_of(model: Model, parts: int) -> float:
    """A decision waits as long as anything that it lacks; other records, for their decision."""
    relevant = ~parts if parts & DECISION else parts
    kinds = (kind for kind in model.joins.by_kind if BIT[kind] & relevant)
    return max(map(model.keep, kinds), default=WEEK)


def _is_same(waiting: Facts, new: Facts) -> Bools:
    same: Bools = waiting.numbers(TIME) == np.floor(new.numbers(TIME))
    same &= waiting.numbers(IS_FAVORABLE) == new.numbers(IS_FAVORABLE)
    return same


def _undone(decisions: Decisions) -> Decisions:
    weight = np.ones(len(decisions.rows)) if decisions.weight is None else decisions.weight
    return replace(decisions, weight=-weight)
