"""Commits counts, with everything that keeps them from being counted again, or nothing."""

import json
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.counting.buckets import as_stored
from monitor.counting.counter import Counter, Intake
from monitor.counting.counts import Counts, Facet
from monitor.counting.ledger import definition_of, ledger_of
from monitor.counting.totals import Totals
from monitor.counting.vocabulary import Spelling
from monitor.sources.batch import Batch
from monitor.store import rejections, seen_ids, segments, tables
from monitor.store.store import Store, series_of, stored_names

log = logging.getLogger(__name__)

_head = tables.head.c
_LOCK = tables.head.update().values(revision=_head.revision + 1).returning(*_head)


class Draft(NamedTuple):
    """What a commit is to hold."""

    counts: Mapping[tuple[str, Facet], Counts]
    checkpoint: Callable[[Connection], None]
    """Records the source's progress in the same transaction, or raises to refuse it."""


class Writer:
    """Counts outside the store's lock, and counts again if another writer's commit matters.

    Its memory of ids and spellings only ever mirrors what the store has confirmed.
    """

    def __init__(self, store: Store, settings: Settings, *, stream: bool = True) -> None:
        self.counter = Counter(
            settings.models,
            remember_ids=settings.remember_ids,
            retention=settings.retention,
            stream=stream,
        )
        self._store = store
        self._models = {model.name: model for model in settings.models}
        self._turn = threading.Lock()
        self._revision = self._ids_seen = 0
        self._ledgers_open = False
        with store.reading() as connection:
            self._catch_up(connection, *connection.execute(sa.select(tables.head)).one())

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
            totals = Totals(self.counter, as_stored(now))
            totals.add(intake)

            def record(connection: Connection) -> None:
                if checkpoint:
                    checkpoint(connection, intake)
                rejections.record(connection, intake.rejected, position_of, now)

            return Draft(totals.tally().counts, record)

        self.commit(draft, now)
        return intakes[-1]

    def commit(self, draft: Callable[[], Draft], now: float) -> None:
        """`draft` counts with `self.counter`, and may be called more than once."""
        with self._turn:
            while True:
                self.counter.forget_draft()
                if self._try(draft(), now):
                    return

    def _try(self, draft: Draft, now: float) -> bool:
        rows = list(self._segment_rows(draft.counts, now))
        ids = self.counter.drafted_ids.oldest_first()
        with self._store.transaction() as connection:
            revision, ids_seen = connection.execute(_LOCK).one()
            if not self._catch_up(connection, revision - 1, ids_seen):
                return False
            draft.checkpoint(connection)
            if not self._ledgers_open:
                self._open_ledgers(connection, now)
            if rows:
                connection.execute(tables.segments.insert().values(revision=revision), rows)
            if spellings := list(self.counter.vocabulary.drafted()):
                insert = tables.spellings.insert().values(revision=revision)
                connection.execute(insert, [spelling._asdict() for spelling in spellings])
            seen_ids.append(connection, ids, ids_seen)
        self.counter.vocabulary.learn(spellings)
        self.counter.stored_ids.add(ids)
        self._revision, self._ids_seen = revision, ids_seen + len(ids)
        self._ledgers_open = True
        return True

    def _catch_up(self, connection: Connection, revision: int, ids_seen: int) -> bool:
        """Learn what others committed. False if the draft counted something that they did."""
        if revision == self._revision:
            return True
        counter, spelling = self.counter, tables.spellings.c
        news = sa.select(spelling.scope, spelling.label).where(spelling.revision > self._revision)
        holds = counter.vocabulary.learn(Spelling(*row) for row in connection.execute(news).all())
        since = max(self._ids_seen, ids_seen - counter.stored_ids.capacity)
        for ids in seen_ids.between(connection, since, ids_seen):
            holds &= not counter.drafted_ids.holds(np.sort(ids)).any()
            counter.stored_ids.add(ids)
        self._revision, self._ids_seen = revision, ids_seen
        return holds

    def _segment_rows(
        self, counts: Mapping[tuple[str, Facet], Counts], now: float
    ) -> Iterable[dict[str, Any]]:
        for (name, facet), table in counts.items():
            model = self._models[name]
            if len(table := segments.rename_attributes(table, stored_names(model))):
                yield from segments.to_rows(series_of(model, facet), table, now)

    def _open_ledgers(self, connection: Connection, now: float) -> None:
        ledger = tables.ledgers.c
        known = dict(connection.execute(sa.select(ledger.ledger, ledger.model)).tuples().all())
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
