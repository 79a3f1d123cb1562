"""Commits counts, with everything that keeps them from being counted again, or nothing."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counter import CounterState
from monitor.counting.counts import Counts, Facet
from monitor.counting.ids import Archive, Fingerprints, Hashes, Page, SeenIds
from monitor.counting.joins import Stored
from monitor.counting.ledger import attribute_meaning, facet_meaning
from monitor.counting.vocabulary import Spelling
from monitor.store import fingerprints, joins, ledgers, tables
from monitor.store.segments import SeriesKey, fingerprint_row, fingerprint_table, to_rows
from monitor.store.store import Store, lock

log = logging.getLogger(__name__)

_IDS_A_ROW = 100_000
_HEAD = sa.select(tables.head)
_UPDATE_HEAD = tables.head.update()
_ADD_SEGMENTS = tables.segments.insert()
_ADD_IDS = tables.seen_ids.insert()


class Delta(NamedTuple):
    """What one commit adds, ready to be written."""

    segments: list[dict[str, Any]]
    id_rows: list[dict[str, Any]]
    streamed_ids: list[Hashes]

    @property
    def id_minutes(self) -> tuple[int, int] | None:
        """The first and the last minute of the records whose ids it has."""
        if not self.id_rows:
            return None
        return min(row["first"] for row in self.id_rows), max(row["last"] for row in self.id_rows)


@dataclass
class Commit:
    """A transaction that holds the store's lock. It writes the `delta` that it is left with."""

    connection: Connection
    delta: Delta | None
    """None if another writer's commit has spoiled it: count again, and put the new one here."""
    replicas_changed: int
    """The revision at which a replica last came, left or changed its settings."""


class Writer:
    """Keeps a `CounterState` in step with the store, and commits what was drafted in it.

    A draft is made without the store's lock. It is spoiled if another writer meanwhile commits one
    of its ids, another spelling of one of its values, or a change to a join that it changes too.

    It is for one thread at a time. Making one opens the models' ledgers.
    """

    def __init__(
        self, store: Store, settings: Settings, *, stream: bool = True, now: float | None = None
    ) -> None:
        self._store = store
        self._stream = stream
        self._remember_ids = settings.remember_ids
        hasher = fingerprints.hasher_for(store, settings)
        now = time.time() if now is None else now
        with store.transaction() as connection:
            revision = lock(connection).revision
            opened = {
                model.name: ledgers.open_for(connection, model, revision, now)
                for model in settings.models
            }
        self.state = CounterState(settings.models, opened, hasher, watched=True)
        self.shares_joins = False
        """Whether a draft made outside the lock would nearly always be spoiled."""
        self._models = {model.name: model for model in settings.models}
        # How far `state` has followed these three columns of `head`.
        self._revision = 0
        self._ids_seen = 0
        self._ids_rewritten: int | None = None
        self.look()

    def look(self) -> None:
        """Catches up without the lock, so that little is left to read while holding it."""
        with self._store.reading() as connection:
            head = connection.execute(_HEAD).one()
            self._catch_up(connection, head, head.revision, delta=None)

    def pack(self, counts: Mapping[tuple[str, Facet], Counts], now: float) -> Delta:
        """Makes rows of the counts, which are in the buckets of `now`, and of the drafted ids."""
        segments: list[dict[str, Any]] = []
        for (name, facet), table in counts.items():
            model = self._models[name]
            series = SeriesKey(self.state.ledgers[name].key, facet, facet_meaning(model, facet))
            segments += to_rows(series, table, now, _stored_names(model))
        drafted = self.state.ids.log
        streamed = [part.hashes for part in drafted] if self._stream else []
        id_rows = [fingerprint_row(fingerprint_table(parts)) for parts in _drained(drafted)]
        return Delta(segments, id_rows, streamed)

    @contextmanager
    def committing(self, delta: Delta | None) -> Iterator[Commit]:
        """When the block is left without an error, its writes and the delta are durable."""
        with self._store.transaction() as connection:
            head = lock(connection)
            is_sound = self._catch_up(connection, head, head.revision - 1, delta)
            commit = Commit(connection, delta if is_sound else None, head.replicas_changed)
            yield commit
            assert commit.delta is not None
            ids_seen = self._insert(connection, commit.delta, head)
            spellings = list(self.state.vocabulary.drafted())
            if spellings:
                rows = [one._asdict() | {"revision": head.revision} for one in spellings]
                connection.execute(tables.spellings.insert(), rows)
            saved = [
                (waiting, joins.save(connection, waiting, head.revision))
                for waiting in self.state.waiting.values()
                if waiting.changed
            ]

        # Only now that it is durable does the draft become the confirmed state.
        self._revision = head.revision
        self.state.vocabulary.learn(spellings)
        for waiting, stored in saved:
            waiting.confirm(stored)
        if self._stream:  # a backfill finds its ids in the archive, at the next look
            self._ids_seen = ids_seen
            if commit.delta.streamed_ids:
                self.state.ids.recent.add(np.concatenate(commit.delta.streamed_ids))

    def add(self, counts: Mapping[tuple[str, Facet], Counts], now: float) -> None:
        """Commits counts that were made without this writer's state."""
        delta = self.pack(counts, now)
        with self.committing(delta) as commit:
            commit.delta = delta

    def _insert(self, connection: Connection, delta: Delta, head: sa.Row[Any]) -> int:
        """Numbers the ids on from `head`, and returns the last number."""
        if delta.segments:
            rows = [row | {"revision": head.revision} for row in delta.segments]
            connection.execute(_ADD_SEGMENTS, rows)
        ids_seen: int = head.ids_seen
        for row in delta.id_rows:
            ids_seen += row["size"]
            connection.execute(_ADD_IDS, row | {"through": ids_seen, "loaded": not self._stream})
        if delta.id_rows:
            connection.execute(_UPDATE_HEAD, {"ids_seen": ids_seen})
        return ids_seen

    def _catch_up(
        self, connection: Connection, head: sa.Row[Any], revision: int, delta: Delta | None
    ) -> bool:
        """Learns what others have committed, up to `revision`. False if that spoils the draft."""
        self.shares_joins = False
        if (revision, head.ids_seen) == (self._revision, self._ids_seen):
            return True
        was_restored = revision < self._revision or head.ids_seen < self._ids_seen
        if was_restored:
            log.warning("The store has gone back to an earlier state, and is being read again.")
            self._revision, self._ids_rewritten = 0, None
            for waiting in self.state.waiting.values():
                waiting.confirm(Stored())
        is_sound = not was_restored
        is_sound &= self._catch_up_spellings(connection, head)
        is_sound &= self._catch_up_joins(connection)
        is_sound &= self._catch_up_ids(connection, head, delta)
        self._revision = revision
        return is_sound

    def _catch_up_spellings(self, connection: Connection, head: sa.Row[Any]) -> bool:
        spelling, since = tables.spellings.c, self._revision
        if head.ids_rewritten != self._ids_rewritten:  # a deletion takes out spellings too
            self.state.vocabulary.forget_all()
            since = 0
        news = sa.select(spelling.scope, spelling.label).where(spelling.revision > since)
        return self.state.vocabulary.learn(map(Spelling._make, connection.execute(news).all()))

    def _catch_up_joins(self, connection: Connection) -> bool:
        is_sound = True
        for scope in joins.changed_since(connection, self._revision) & self.state.waiting.keys():
            waiting = self.state.waiting[scope]
            is_sound &= not waiting.changed
            waiting.confirm(joins.load(connection, waiting, self._revision))
            self.shares_joins = self._revision > 0
        return is_sound

    def _catch_up_ids(self, connection: Connection, head: sa.Row[Any], delta: Delta | None) -> bool:
        """A stream takes the ids of streams into memory. All others go to the archive, unread."""
        starts_afresh = head.ids_rewritten != self._ids_rewritten
        if starts_afresh:
            self.state.ids = SeenIds(self._remember_ids, Archive(self._read_page))
            self._ids_seen = 0
            self._ids_rewritten = head.ids_rewritten
        ids = self.state.ids
        assert ids.archive
        if starts_afresh or not self._stream:
            ids.spans = fingerprints.spans(connection)
        archived = fingerprints.pages(connection, True, self._ids_seen, head.ids_seen)
        streamed = fingerprints.pages(connection, False, self._ids_seen, head.ids_seen)
        if not self._stream:
            archived, streamed = archived + streamed, []
        ids.archive.add(archived)

        is_sound = not starts_afresh
        drafted = delta.id_minutes if delta else None
        for page in archived:
            if is_sound and drafted and page.overlaps(*drafted):
                hashes = fingerprints.hashes(connection, page.after, page.through)
                is_sound = not ids.drafted.holds_any(hashes)
        for page in _latest(streamed, self._remember_ids):
            hashes = fingerprints.hashes(connection, page.after, page.through)
            if is_sound and drafted:
                is_sound = not ids.drafted.holds_any(hashes)
            ids.recent.add(hashes)
        self._ids_seen = head.ids_seen
        return is_sound

    def _read_page(self, page: Page) -> Hashes:
        with self._store.reading() as connection:
            return fingerprints.hashes(connection, page.after, page.through)


@lru_cache(maxsize=4096)
def _stored_names(model: Model) -> dict[str, str]:
    return {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}


def _drained(drafted: list[Fingerprints]) -> Iterator[list[Fingerprints]]:
    """Takes a row's worth out of the list at a time, or a large load would be held twice."""
    while drafted:
        parts, size = [], 0
        while drafted and size < _IDS_A_ROW:
            parts.append(drafted.pop(0))
            size += len(parts[-1].hashes)
        yield parts


def _latest(pages: list[Page], wanted: int) -> list[Page]:
    """The pages that hold the last `wanted` ids, oldest first. Small neighbours are joined."""
    latest: list[Page] = []
    for page in reversed(pages):
        if wanted <= 0:
            break
        wanted -= page.size
        follows = bool(latest) and latest[-1].after == page.through
        if follows and latest[-1].size + page.size <= _IDS_A_ROW:
            latest[-1] = latest[-1]._replace(after=page.after)
        else:
            latest.append(page)
    return latest[::-1]
