"""Records that wait for a partner: immutable runs of columns, each sorted by hashed id.

Looking a batch up takes one binary search a run. The store holds the same runs, so a commit writes
only those that are new, and marks the rows that left the others.
"""

from collections import Counter as Multiset
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.counting.ids import Hashes
from monitor.stats.arrays import Codes

HASH = "#"
_MAX_RUN = 500_000
"""Bounds the memory of a merge, and the size of a row in the store."""
_LARGE_RUN = 100_000
_AGES = 16
"""A run expires whole, so it spans at most this fraction of the time that it is kept."""

Parts = NDArray[np.uint8]
"""For each id, a bit for each kind of record that has come."""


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
    """A draft, on top of what the store has confirmed. Each id stands in one run at most."""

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
