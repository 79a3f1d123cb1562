"""Commits counts, with everything that keeps them from being counted again, or nothing."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.counting.counts import Counts, Facet
from monitor.counting.ids import Archive, Fingerprints, Hashes, Page, SeenIds
from monitor.counting.joining.waiting import Stored
from monitor.counting.ledger import attribute_meaning, facet_meaning, facets_of
from monitor.counting.parsing.vocabulary import Spelling
from monitor.counting.state import CounterState
from monitor.store import joins, ledgers, secret, seen_ids, tables
from monitor.store.segments import SeriesKey, fingerprint_row, fingerprint_table, to_rows
from monitor.store.store import Store, lock

log = logging.getLogger(__name__)

_IDS_A_ROW = 100_000
_HEAD = sa.select(tables.head)
_LOCK = tables.head.update().values(revision=tables.head.c.revision + 1)
_ADD_SEGMENTS, _ADD_IDS = tables.segments.insert(), tables.seen_ids.insert()
_UPDATE_HEAD = tables.head.update()


class Delta(NamedTuple):
    """What one commit adds, ready to be written."""

    segments: list[dict[str, Any]]
    id_rows: list[dict[str, Any]]
    streamed_ids: list[Hashes]


@dataclass
class Commit:
    """A transaction that holds the store's lock. It writes the `delta` that it is left with."""

    connection: Connection
    delta: Delta | None
    """None if another writer's commit has spoiled it: count again, and put the new one here."""
    replicas_changed: int


class Writer:
    """Keeps a `CounterState` in step with the store, and commits what was drafted in it.

    It is for one thread at a time. Making one opens the models' ledgers.
    """

    def __init__(
        self, store: Store, settings: Settings, *, stream: bool = True, now: float | None = None
    ) -> None:
        self._store, self._stream, self._capacity = store, stream, settings.remember_ids
        models = {model.name: model for model in settings.models}
        hasher = secret.hasher_for(store, settings)
        with store.transaction() as connection:
            revision, opened = lock(connection).revision, time.time() if now is None else now
            opening = {
                name: ledgers.open_for(connection, model, revision, opened)
                for name, model in models.items()
            }
        self.state = CounterState(settings.models, opening, hasher)
        self.shares_joins = False
        """Whether a draft made outside the lock would nearly always be spoiled."""
        self._series = {
            (name, facet): SeriesKey(opening[name].key, facet, facet_meaning(model, facet))
            for name, model in models.items()
            for facet in {*Facet, *facets_of(model)}
        }
        self._stored_names = {
            name: {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}
            for name, model in models.items()
        }
        self._revision, self._ids_seen, self._ids_rewritten = 0, 0, -1
        self.look()

    def look(self) -> None:
        """Catch up without the lock, so that little is left to read while holding it."""
        with self._store.reading() as connection:
            self._catch_up(connection, connection.execute(_HEAD).one(), None)

    def pack(self, counts: Mapping[tuple[str, Facet], Counts], now: float) -> Delta:
        """The counts, in the buckets of `now`, with the ids in the draft."""
        rows: list[dict[str, Any]] = []
        for (name, facet), table in counts.items():
            rows += to_rows(self._series[name, facet], table, now, self._stored_names[name])
        drafted = self.state.ids.log
        streamed = [part.hashes for part in drafted] if self._stream else []
        id_rows = [fingerprint_row(fingerprint_table(parts)) for parts in _emptied(drafted)]
        return Delta(rows, id_rows, streamed)

    @contextmanager
    def committing(self, delta: Delta | None) -> Iterator[Commit]:
        """When the block is left without an error, its writes and the delta are durable."""
        with self._store.transaction() as connection:
            connection.execute(_LOCK)
            head = connection.execute(_HEAD).one()
            holds = self._catch_up(connection, head, delta, locked=True)
            commit = Commit(connection, delta if holds else None, head.replicas_changed)
            yield commit
            delta = commit.delta
            assert delta is not None
            ids_seen = self._insert(connection, delta, head.revision, head.ids_seen)
            spellings = list(self.state.vocabulary.drafted())
            if spellings:
                insert = tables.spellings.insert().values(revision=head.revision)
                connection.execute(insert, [spelling._asdict() for spelling in spellings])
            changed = (waiting for waiting in self.state.waiting.values() if waiting.changed)
            saved = [
                (waiting, joins.save(connection, waiting, head.revision)) for waiting in changed
            ]
        self.state.vocabulary.learn(spellings)
        for waiting, stored in saved:
            waiting.confirm(stored)
        self._revision = head.revision
        if self._stream:  # a backfill finds its ids in the archive, at the next look
            self._ids_seen = ids_seen
            for hashes in delta.streamed_ids:
                self.state.ids.recent.add(hashes)

    def add(self, counts: Mapping[tuple[str, Facet], Counts], now: float) -> None:
        """Commit counts that were made without this writer's state."""
        delta = self.pack(counts, now)
        with self.committing(delta) as commit:
            commit.delta = delta

    def _insert(self, connection: Connection, delta: Delta, revision: int, ids_seen: int) -> int:
        if delta.segments:
            rows = [row | {"revision": revision} for row in delta.segments]
            connection.execute(_ADD_SEGMENTS, rows)
        for row in delta.id_rows:
            ids_seen += row["size"]
            connection.execute(_ADD_IDS, row | {"through": ids_seen, "loaded": not self._stream})
        if delta.id_rows:
            connection.execute(_UPDATE_HEAD, {"ids_seen": ids_seen})
        return ids_seen

    def _catch_up(
        self, connection: Connection, head: sa.Row[Any], delta: Delta | None, locked: bool = False
    ) -> bool:
        """Learn what others committed. False if that spoils the draft."""
        self.shares_joins, state, revision = False, self.state, head.revision - locked
        if (revision, head.ids_seen) == (self._revision, self._ids_seen):
            return True
        holds = revision >= self._revision and head.ids_seen >= self._ids_seen
        if not holds:
            log.warning("The store has gone back to an earlier state, and is being read again.")
            self._revision, self._ids_rewritten = 0, -1
            state.vocabulary.forget_all()
            for waiting in state.waiting.values():
                waiting.confirm(Stored())
        spelling = tables.spellings.c
        news = sa.select(spelling.scope, spelling.label).where(spelling.revision > self._revision)
        holds &= state.vocabulary.learn(Spelling(*row) for row in connection.execute(news).all())
        for scope in joins.changed_since(connection, self._revision) & state.waiting.keys():
            waiting = state.waiting[scope]
            holds &= not waiting.changed
            waiting.confirm(joins.load(connection, waiting, self._revision))
            self.shares_joins = self._revision > 0
        holds &= self._catch_up_ids(connection, head, delta)
        self._revision = revision
        return bool(holds)

    def _catch_up_ids(self, connection: Connection, head: sa.Row[Any], delta: Delta | None) -> bool:
        holds = head.ids_rewritten == self._ids_rewritten
        if not holds:
            self.state.ids = SeenIds(self._capacity, Archive(self._read_page))
            self._ids_seen, self._ids_rewritten = 0, head.ids_rewritten
        ids, after = self.state.ids, self._ids_seen
        assert ids.archive
        if not (holds and self._stream):
            ids.spans = seen_ids.spans(connection)
        archived, streamed = (
            [
                page._replace(
                    after=max(page.after, after), through=min(page.through, head.ids_seen)
                )
                for page in seen_ids.pages(connection, loaded, after, head.ids_seen)
            ]
            for loaded in (True, False)
        )
        if not self._stream:
            archived, streamed = archived + streamed, []
        ids.archive.add(archived)
        times = [row[end] for row in (delta.id_rows if delta else ()) for end in ("first", "last")]
        for page in archived if holds and times else ():
            if page.first <= max(times) and page.last >= min(times):
                hashes = seen_ids.hashes(connection, page.after, page.through)
                holds &= not ids.drafted.holds(np.sort(hashes)).any()
        for start, end in _latest(streamed, self._capacity):
            hashes = seen_ids.hashes(connection, start, end)
            holds &= not (times and ids.drafted.holds(np.sort(hashes)).any())
            ids.recent.add(hashes)
        self._ids_seen = head.ids_seen
        return bool(holds)

    def _read_page(self, page: Page) -> Hashes:
        with self._store.reading() as connection:
            return seen_ids.hashes(connection, page.after, page.through)


def _emptied(log: list[Fingerprints]) -> Iterator[list[Fingerprints]]:
    """A row's worth at a time. Each leaves the list, or a large load would be held twice."""
    while log:
        parts = [log.pop(0)]
        size = len(parts[0].hashes)
        while log and size < _IDS_A_ROW:
            parts.append(log.pop(0))
            size += len(parts[-1].hashes)
        yield parts


def _latest(pages: list[Page], wanted: int) -> list[tuple[int, int]]:
    """Ranges of numbers that cover the last `wanted`, oldest first, each worth one read."""
    ranges: list[tuple[int, int]] = []
    for page in reversed(pages):
        if wanted <= 0:
            break
        wanted -= page.through - page.after
        if ranges and ranges[-1][0] == page.through and ranges[-1][1] - page.after <= _IDS_A_ROW:
            ranges[-1] = page.after, ranges[-1][1]
        else:
            ranges.append((page.after, page.through))
    return ranges[::-1]
