"""Keeps the store small: sums segments, coarsens old buckets and deletes what has expired."""

import json
import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.config.settings import Settings
from monitor.counting.counts import BANDED, Facet, add_packed, as_stored, fine_since
from monitor.store import fingerprints, positions, record, rejections, segments, tables
from monitor.store.segments import SeriesKey, to_rows
from monitor.store.store import Store

log = logging.getLogger(__name__)

_CROWD = 8
"""The fewest segments of one series and period that are worth summing."""
_AT_ONCE = 5000
"""The most segments in one sum. It is also how many are gathered for one transaction."""
_BYTES_AT_ONCE = 8 << 20
_AGED_CELLS_AT_ONCE = 200_000

_segment = tables.segments.c
_SERIES = (_segment.step, _segment.ledger, _segment.facet, _segment.meaning)
_OLD_ENOUGH = _segment.revision <= sa.bindparam("through")
_CHOSEN = _segment.id.in_(sa.bindparam("ids", expanding=True))
_SIZES = (
    sa.select(_segment.id, _segment.cells)
    .where(_OLD_ENOUGH, *(column == sa.bindparam(column.name) for column in _SERIES))
    .where(_segment.period.in_(sa.bindparam("periods", expanding=True)))
    .order_by(_segment.period, _segment.cells)
)
_READ = sa.select(segments.FIRST_REVISION, _segment.revision, _segment.counts).where(_CHOSEN)
_DELETE = tables.segments.delete().where(_CHOSEN)


class _Place(NamedTuple):
    """Where segments lie that are summed together: one series, in one period or all aged ones."""

    step: int
    ledger: str
    facet: str
    meaning: str
    periods: list[int]
    is_aged: bool
    """Whether its buckets are due to become longer."""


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
    _delete_expired(store, settings, now)
    through = store.revision() if through is None else through
    with store.reading() as connection:
        places = _places_due(connection, now, through)
        ledgers = connection.execute(sa.select(tables.ledgers)).all()
    zones = {row.ledger: json.loads(row.definition)["timezone"] for row in ledgers}
    damaged = set()
    old: list[int] = []
    new: list[dict[str, Any]] = []
    new_bytes = 0
    while places and not stopping():
        place = places.pop()
        with store.reading() as connection:
            ids, is_all = _choose(connection, place, through)
            parts = connection.execute(_READ, {"ids": ids}).all()
        if not parts or len(parts) < len(ids):
            continue  # another process was quicker
        try:
            rows = _summed(parts, place, zones[place.ledger], now)
        except segments.DamagedCountsError:
            damaged.add(place.ledger)
            continue
        if not is_all:
            places.append(place)
        # Many sums share one wait for the disk.
        old += ids
        new += rows
        new_bytes += sum(len(row["counts"]) for row in rows)
        if len(old) >= _AT_ONCE or new_bytes >= _BYTES_AT_ONCE or not is_all:
            _replace(store, old, new)
            old, new, new_bytes = [], [], 0
    if old:
        _replace(store, old, new)
    for name in sorted({row.model for row in ledgers if row.ledger in damaged}):
        log.error("Damaged counts cannot be rolled up", extra={"model": name})


def _replace(store: Store, ids: list[int], rows: list[dict[str, Any]]) -> None:
    """Does nothing if another process has removed any of the segments since they were read."""
    with store.transaction() as connection:
        record.lock(connection)  # waits for a deletion
        if connection.execute(_DELETE, {"ids": ids}).rowcount != len(ids):
            connection.rollback()
        elif rows:
            connection.execute(tables.segments.insert(), rows)


def _delete_expired(store: Store, settings: Settings, now: float) -> None:
    retained_since = int(now - settings.retention) if settings.retention else 0
    with store.transaction() as connection:
        fingerprints.tidy(connection, settings.remember_ids, retained_since // MINUTE)
        rejections.tidy(connection)
        positions.tidy_receipts(connection, now)
    if settings.retention:
        expired = _segment.last_bucket < retained_since - DAY  # the last bucket may be a day long
        with store.transaction() as connection:
            connection.execute(tables.segments.delete().where(expired))


def _places_due(connection: Connection, now: float, through: int) -> list[_Place]:
    hours_since, minutes_since = fine_since(Facet.SCORE, now)
    banded_hours_since, _ = fine_since(Facet.VERSION, now)
    is_banded = sa.or_(*(_segment.facet.startswith(kind) for kind in BANDED))
    hours_start = sa.case((is_banded, banded_hours_since), else_=hours_since)
    has_minutes = _segment.step == MINUTE
    has_hours = (_segment.step == HOUR) & (_segment.facet != Facet.TOTAL)
    is_aged = sa.or_(
        has_minutes & (_segment.period < minutes_since),
        has_hours & (_segment.period < hours_start),
    )
    is_past_hour = has_minutes & (_segment.period < int(now) // HOUR * HOUR)
    count = sa.func.count()
    is_due = sa.or_(is_aged, count >= _CROWD, is_past_hour & (count > 1))
    query = sa.select(*_SERIES, _segment.period, is_aged).where(_OLD_ENOUGH).having(is_due)
    due = connection.execute(query.group_by(*_SERIES, _segment.period), {"through": through})
    # After downtime many periods have aged, and one sum of them costs hardly more than one of each.
    periods = defaultdict(list)
    for *series, period, has_aged in due:
        periods[tuple(series), None if has_aged else period].append(period)
    return [_Place._make([*series, its, only is None]) for (series, only), its in periods.items()]


def _choose(connection: Connection, place: _Place, through: int) -> tuple[list[int], bool]:
    """The ids of the segments to sum, and False if there are more than one sum takes."""
    sizes = connection.execute(_SIZES.limit(_AT_ONCE), place._asdict() | {"through": through}).all()
    ids = [size.id for size in sizes]
    if place.is_aged:
        cells_before = accumulate((size.cells for size in sizes), initial=0)
        ids = ids[: bisect_left(list(cells_before), _AGED_CELLS_AT_ONCE)]
        return ids, len(ids) == len(sizes) < _AT_ONCE
    if len(sizes) >= _CROWD:
        # Rewriting a large segment for the sake of a few small ones would cost quadratic time.
        *others, largest = (size.cells for size in sizes)
        if largest > 4 * sum(others) + 5000:
            ids.pop()
    return ids, len(sizes) < _AT_ONCE


def _summed(
    parts: Sequence[Sequence[Any]], place: _Place, timezone: str, now: float
) -> list[dict[str, Any]]:
    """The rows of the parts' sum, in the buckets of `now`."""
    first_revisions, revisions, payloads = zip(*parts, strict=True)
    series = SeriesKey(place.ledger, Facet(place.facet), place.meaning)
    counts = segments.decode(payloads)
    buckets = as_stored(now)(counts["time"].to_numpy(), timezone, series.facet)
    total = add_packed(counts.set_column(0, "time", pa.array(buckets)))
    covered = {"first_revision": min(first_revisions), "revision": max(revisions)}
    return [row | covered for row in to_rows(series, pa.Table.from_batches([total]), now)]
