"""Commits counts, with everything that keeps them from being counted again, or nothing."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.counting.buckets import as_stored
from monitor.counting.counter import Counter, Intake
from monitor.counting.counts import Counts, Facet
from monitor.counting.extracting.vocabulary import Spelling
from monitor.counting.ledger import definition_of, ledger_of
from monitor.counting.parsing.ids import Hashes
from monitor.counting.summing.totals import Totals
from monitor.sources.batch import Batch
from monitor.store import joins, rejections, seen_ids, tables
from monitor.store.names import stored_names
from monitor.store.packing import to_rows
from monitor.store.store import Store, series_of

log = logging.getLogger(__name__)

_head = tables.head.c
_LOCK = tables.head.update().values(revision=_head.revision + 1).returning(*_head)
_ADD_SEGMENT = tables.segments.insert()


class Draft(NamedTuple):
    """What a commit is to hold."""

    counts: Mapping[tuple[str, Facet], Counts]
    checkpoint: Callable[[Connection], None]
    """Records the source's progress in the same transaction, or raises to refuse it."""


class _Prepared(NamedTuple):
    segments: list[dict[str, Any]]
    ids: Hashes
    checkpoint: Callable[[Connection], None]


class Writer:
    """Counts outside the store's lock, and counts again if another writer's commit matters.

    Its memory of ids, spellings and joins only ever mirrors what the store has confirmed.
    """

    def __init__(self, store: Store, settings: Settings, *, stream: bool = True) -> None:
        self._store = store
        self._settings = settings
        self._stream = stream
        self._models = {model.name: model for model in settings.models}
        self._turn = threading.Lock()
        self._joins_shared = False
        self._start_afresh()
        self._look()

    def write(
        self,
        batch: Batch,
        now: float,
        position_of: Callable[[int], str],
        checkpoint: Callable[[Connection, Intake], None] | None = None,
    ) -> Intake:
        """Count a stream's batch. When this returns, it is durable."""
        intakes = []

        def draft() -> Draft:
            intakes.append(intake := self.counter.read(batch, now))

            def record(connection: Connection) -> None:
                if checkpoint:
                    checkpoint(connection, intake)
                rejections.record(connection, intake.rejected, position_of, now)

            return Draft(self._counts(intake, now), record)

        self.commit(draft, now)
        return intakes[-1]

    def expire(self, through: float, now: float | None = None) -> None:
        """Give up on joins whose time ran out by `through`, up to which all has been read."""
        now = time.time() if now is None else now
        with self._store.reading() as connection:
            if not joins.any_waiting(connection):
                return

        def draft() -> Draft:
            counts = self._counts(self.counter.expire(through, now), now)
            scopes = [waiting.scope for waiting in self.counter.waiting]
            return Draft(
                counts, lambda connection: joins.expire_others(connection, scopes, through)
            )

        with self._turn:
            self._look()
        self.commit(draft, now)

    def commit(self, draft: Callable[[], Draft], now: float) -> None:
        """`draft` counts with `self.counter`. It may run twice, once with the store locked."""
        with self._turn:
            # Replicas that share a join would spoil nearly every draft made outside the lock.
            prepared = None if self._joins_shared else self._prepare(draft, now)
            with self._store.transaction() as connection:
                revision, ids_seen = connection.execute(_LOCK).one()
                if not self._catch_up(connection, revision - 1, ids_seen) or prepared is None:
                    prepared = self._prepare(draft, now)
                prepared.checkpoint(connection)
                spellings = self._insert(connection, prepared, revision, now)
                seen_ids.append(connection, prepared.ids, ids_seen)
                saved = [
                    (waiting, joins.save(connection, waiting, revision))
                    for waiting in self.counter.waiting
                    if waiting.changed
                ]
            self.counter.vocabulary.learn(spellings)
            self.counter.ids.stored.add(prepared.ids)
            for waiting, stored in saved:
                waiting.confirm(stored)
            self._revision, self._ids_seen = revision, ids_seen + len(prepared.ids)
            self._ledgers_open = True

    def _start_afresh(self) -> None:
        self.counter = Counter(
            self._settings.models,
            remember_ids=self._settings.remember_ids,
            retention=self._settings.retention,
            stream=self._stream,
        )
        self._revision = self._ids_seen = 0
        self._ledgers_open = False

    def _look(self) -> None:
        """Catch up without the lock, so that little is left to read while holding it."""
        with self._store.reading() as connection:
            self._catch_up(connection, *connection.execute(sa.select(tables.head)).one())

    def _counts(self, intake: Intake, now: float) -> Mapping[tuple[str, Facet], Counts]:
        totals = Totals(self.counter, as_stored(now))
        totals.add(intake)
        return totals.packed()

    def _prepare(self, draft: Callable[[], Draft], now: float) -> _Prepared:
        self.counter.forget_draft()
        counts, checkpoint = draft()
        return _Prepared(
            list(self._segment_rows(counts, now)),
            self.counter.ids.drafted.oldest_first(),
            checkpoint,
        )

    def _insert(
        self, connection: Connection, prepared: _Prepared, revision: int, now: float
    ) -> list[Spelling]:
        if not self._ledgers_open:
            self._open_ledgers(connection, now)
        if prepared.segments:
            rows = [row | {"revision": revision} for row in prepared.segments]
            connection.execute(_ADD_SEGMENT, rows)
        if spellings := list(self.counter.vocabulary.drafted()):
            insert = tables.spellings.insert().values(revision=revision)
            connection.execute(insert, [spelling._asdict() for spelling in spellings])
        return spellings

    def _catch_up(self, connection: Connection, revision: int, ids_seen: int) -> bool:
        """Learn what others committed. False if that spoils the draft."""
        self._joins_shared = False
        if revision == self._revision and ids_seen == self._ids_seen:
            return True
        holds = revision >= self._revision and ids_seen >= self._ids_seen
        if not holds:
            log.warning("The store has gone back to an earlier state, and is being read again.")
            self._start_afresh()
        counter, spelling = self.counter, tables.spellings.c
        news = sa.select(spelling.scope, spelling.label).where(spelling.revision > self._revision)
        holds &= counter.vocabulary.learn(Spelling(*row) for row in connection.execute(news).all())
        changed = joins.changed_since(connection, self._revision)
        for waiting in counter.waiting:
            if waiting.scope in changed:
                holds &= not waiting.changed
                waiting.confirm(joins.load(connection, waiting, self._revision))
                self._joins_shared = self._revision > 0
        since = max(self._ids_seen, ids_seen - counter.ids.stored.capacity)
        for ids in seen_ids.between(connection, since, ids_seen):
            holds &= not counter.ids.drafted.holds(np.sort(ids)).any()
            counter.ids.stored.add(ids)
        self._revision, self._ids_seen = revision, ids_seen
        return bool(holds)

    def _segment_rows(
        self, counts: Mapping[tuple[str, Facet], Counts], now: float
    ) -> Iterable[dict[str, Any]]:
        for (name, facet), table in counts.items():
            model = self._models[name]
            yield from to_rows(series_of(model, facet), table, now, stored_names(model))

    def _open_ledgers(self, connection: Connection, now: float) -> None:
        ledger = tables.ledgers.c
        known = dict(connection.execute(sa.select(ledger.ledger, ledger.model)).all())
        for name, model in self._models.items():
            if ledger_of(model) in known:
                continue
            if name in known.values():
                log.warning(
                    "The settings changed what this model's counts mean, so they start afresh."
                    " Backfill to restore its history; the old settings still find the old counts.",
                    extra={"model": name},
                )
            definition = json.dumps(definition_of(model))
            row = {"ledger": ledger_of(model), "model": name, "definition": definition}
            connection.execute(tables.ledgers.insert().values(opened=now, **row))
