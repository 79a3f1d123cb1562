"""Keeps the store small: sums segments, coarsens old buckets and deletes what has expired."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.config.settings import Settings
from monitor.counting.buckets import BANDED, as_stored, fine_since
from monitor.counting.counts import KEYS, Facet, add
from monitor.store import receipts, rejections, seen_ids, segments, tables
from monitor.store.segments import SeriesKey, to_rows
from monitor.store.store import Store

log = logging.getLogger(__name__)

_segment = tables.segments.c
_PLACE = (_segment.step, _segment.period, _segment.ledger, _segment.facet, _segment.meaning)
_CROWD = 8
_AT_ONCE = 5000


def roll_up(
    store: Store,
    settings: Settings,
    now: float,
    through: int | None = None,
    stopping: Callable[[], bool] = lambda: False,
) -> None:
    """Changes no sum. Any number of processes may run it, beside writers and readers.

    Segments after the revision `through` are left for readers who follow the news.
    """
    with store.transaction() as connection:
        expired_before = int(now - (settings.retention or now)) // MINUTE
        seen_ids.tidy(connection, settings.remember_ids, expired_before)
        rejections.tidy(connection)
        receipts.tidy(connection, now)
    if settings.retention:
        # The last bucket may be a day long.
        expired = _segment.last_bucket < int(now - settings.retention) - DAY
        with store.transaction() as connection:
            connection.execute(tables.segments.delete().where(expired))

    hours_since, minutes_since = fine_since(Facet.SCORE, now)
    banded = sa.or_(*(_segment.facet.startswith(kind) for kind in BANDED))
    hours_end = sa.case((banded, fine_since(Facet.VERSION, now)[0]), else_=hours_since)
    aged = sa.or_(
        (_segment.step == MINUTE) & (_segment.period < minutes_since),
        (_segment.step == HOUR) & (_segment.facet != Facet.TOTAL) & (_segment.period < hours_end),
    )
    closed = _segment.period < int(now) // HOUR * HOUR
    count = sa.func.count()
    due = sa.or_(aged, count >= _CROWD, closed & (_segment.step == MINUTE) & (count > 1))
    old_enough = sa.true() if through is None else _segment.revision <= through
    crowded = sa.select(*_PLACE, aged).where(old_enough).group_by(*_PLACE).having(due)
    with store.reading() as connection:
        places = connection.execute(crowded).all()
        definitions = connection.execute(sa.select(tables.ledgers)).all()
    zones = {row.ledger: json.loads(row.definition)["timezone"] for row in definitions}
    models, damaged = {row.ledger: row.model for row in definitions}, set()
    for *place, is_aged in places:
        is_done = False
        try:
            while not is_done and not stopping():
                is_done = _merge(store, place, old_enough, zones[place[2]], now, is_aged)
        except segments.DamagedCountsError:
            damaged.add(models[place[2]])
    for name in sorted(damaged):
        log.error("Damaged counts cannot be rolled up", extra={"model": name})


def _merge(
    store: Store,
    place: Sequence[Any],
    old_enough: sa.ColumnElement[bool],
    timezone: str,
    now: float,
    aged: bool,
) -> bool:
    """False if there were more segments than it takes at once."""
    _, _, ledger, facet, meaning = place
    series = SeriesKey(ledger, Facet(facet), meaning)
    here = [old_enough, *(column == value for column, value in zip(_PLACE, place, strict=True))]
    with store.reading() as connection:
        listing = sa.select(_segment.id, _segment.cells).where(*here).order_by(_segment.cells)
        sizes = connection.execute(listing.limit(_AT_ONCE)).all()
        is_all = len(sizes) < _AT_ONCE
        # Rewriting a large segment for the sake of a few small ones would cost quadratic time.
        if (
            not aged
            and len(sizes) >= _CROWD
            and sizes[-1].cells > 4 * sum(s.cells for s in sizes[:-1]) + 5000
        ):
            sizes = sizes[:-1]
        chosen = _segment.id.in_([size.id for size in sizes])
        columns = segments.FIRST_REVISION.label("first"), _segment.revision, _segment.counts
        parts = connection.execute(sa.select(*columns).where(chosen)).all()
    if not parts:
        return True
    counts = segments.decode(part.counts for part in parts)
    buckets = as_stored(now)(counts["time"].to_numpy(), timezone, series.facet)
    counts = add([counts.set_column(0, "time", pa.array(buckets))])
    counts = counts.sort_by([(key, "ascending") for key in (*KEYS[1:], "time")])
    rows = list(to_rows(series, counts, now))
    with store.transaction() as connection:
        connection.execute(sa.select(tables.head).with_for_update())  # waits for a deletion
        if connection.execute(tables.segments.delete().where(chosen)).rowcount != len(parts):
            connection.rollback()  # another process was quicker
            return True
        first, last = min(part.first for part in parts), max(part.revision for part in parts)
        insert = tables.segments.insert().values(first_revision=first, revision=last)
        if rows:
            connection.execute(insert, rows)
    return is_all
