"""Takes counts or ids out of the store, each time in one transaction and on the record."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.config.joins import Kind
from monitor.counting.buckets import day_starts
from monitor.counting.counts import Counts, Facet
from monitor.errors import InputError
from monitor.store import (
    joins,
    ledgers,
    loaded_files,
    record,
    replicas,
    secret,
    seen_ids,
    segments,
    tables,
)
from monitor.store.store import Store, lock

_segment = tables.segments.c


def delete_period(store: Store, entry: record.Entry) -> float:
    """Deletes the entry's period from each of its model's ledgers. Gives the decisions deleted.

    The period's ids and files may then be loaded again.
    """
    assert entry.start is not None
    assert entry.end is not None
    start, end = int(entry.start), int(entry.end)
    deleted = 0.0
    with store.transaction() as connection:
        revision = lock(connection).revision
        found = ledgers.of_model(connection, entry.model)
        _require_whole_buckets(connection, found, entry.start, entry.end)
        for ledger in found:
            key = ledger.ledger
            deleted = max(deleted, _delete_counts(connection, key, start, end, revision))
            seen_ids.free(connection, f"{key}/{Kind.DECISIONS}", start // MINUTE, end // MINUTE)
            # A joined record's id has no time. One that comes twice finds no decision to count for.
            for kind in set(Kind) - {Kind.DECISIONS}:
                seen_ids.free(connection, f"{key}/{kind}", 0, 1)
            joins.drop_decisions(connection, key, start, end, revision)
            loaded_files.free(connection, key, start, end)
        connection.execute(tables.head.update(), {"ids_rewritten": revision})
        record.add(connection, entry)
    return deleted


def forget_ids(store: Store, entries: list[record.Entry]) -> None:
    """Drops every hashed id and waiting record, so that another secret can be used."""
    with store.transaction() as connection:
        revision = lock(connection).revision
        if replicas.any_running(connection):
            raise InputError("a daemon still hashes ids with the old secret; stop it first")
        seen_ids.forget(connection)
        connection.execute(tables.id_spans.delete().where(tables.id_spans.c.kind == "sealed"))
        joins.forget_all(connection, revision)
        values = {"ids_rewritten": revision, "secret_check": None, "sealed": False}
        connection.execute(tables.head.update(), values)
        for entry in entries:
            record.add(connection, entry)
    secret.erase_free_pages(store)
    if store.path:
        secret.path_of(store).unlink(missing_ok=True)


def _require_whole_buckets(
    connection: Connection, found: list[ledgers.Ledger], start: float, end: float
) -> None:
    """Part of a bucket cannot be taken out, and loading it again would count the rest twice."""
    first, last = math.floor(start / MINUTE) * MINUTE, math.ceil(end / MINUTE) * MINUTE
    for ledger in found:
        for moment in (first, last):
            for low, high in _buckets_across(connection, ledger, moment):
                first, last = min(first, low), max(last, high)
    if (first, last) != (start, end):
        since, until = datetime.fromtimestamp(first, UTC), datetime.fromtimestamp(last, UTC)
        raise InputError(
            "the period cuts through counts that are kept by the minute, hour or day. The nearest"
            f" that does not is --from {since:%Y-%m-%dT%H:%MZ} --to {until:%Y-%m-%dT%H:%MZ}"
        )


def _buckets_across(
    connection: Connection, ledger: ledgers.Ledger, moment: int
) -> Iterator[tuple[int, int]]:
    """The start and end of each stored hour or day that begins before the moment and holds it."""
    hour = moment // HOUR * HOUR
    zone = ZoneInfo(ledger.definition["timezone"])
    (day,) = day_starts(np.array([hour]), zone).tolist()
    (next_day,) = day_starts(np.array([day + DAY + 2 * HOUR]), zone).tolist()
    # Days that were stored under another `timezone` begin elsewhere. None is shorter than 23 hours.
    for step, low, high in ((HOUR, hour, hour + HOUR), (DAY, day, next_day)):
        earliest = min(low, moment - 23 * HOUR + 1) if step == DAY else low
        holding = _segment.first_bucket < moment, _segment.last_bucket >= earliest
        query = sa.select(_segment.counts).where(_segment.step == step, *holding)
        payloads = connection.scalars(query.where(_segment.ledger == ledger.ledger)).all()
        for start in segments.decode(payloads)["time"].unique().to_pylist():
            if earliest <= start < moment:
                yield start, high if start == low else start + step


def _delete_counts(
    connection: Connection, ledger: str, start: int, end: int, revision: int
) -> float:
    """Returns the number of decisions that were deleted."""
    touched = _segment.ledger == ledger, _segment.first_bucket < end, _segment.last_bucket >= start
    series = sa.select(_segment.ledger, _segment.facet, _segment.meaning).where(*touched).distinct()
    notes = [dict(row) for row in connection.execute(series).mappings()]
    if notes:
        connection.execute(tables.deletions.insert().values(revision=revision, start=start), notes)
    # A segment that lies wholly inside is read only to count its decisions.
    inside = (_segment.first_bucket >= start) & (_segment.last_bucket < end)
    to_read = sa.select(_segment.id).where(*touched, ~inside | (_segment.facet == Facet.TOTAL))
    by_attribute: dict[str, float] = defaultdict(float)
    rests = []
    for segment_id in connection.scalars(to_read).all():
        query = sa.select(tables.segments).where(_segment.id == segment_id)
        row = dict(connection.execute(query).mappings().one())
        try:
            counts = segments.decode([row["counts"]])
        except segments.DamagedCountsError:
            if start <= row["first_bucket"] and row["last_bucket"] < end:
                continue
            raise
        time = counts["time"].to_numpy()
        goes = (time >= start) & (time < end)
        if row["facet"] == Facet.TOTAL:
            sums = counts.filter(goes).group_by("attribute").aggregate([("n", "sum")])
            for cell in sums.to_pylist():
                by_attribute[cell["attribute"]] += cell["n_sum"]
        if not goes.all():
            rests.append(_with_counts(row, counts.filter(~goes)))
    # The rest gets new ids, so that a roll-up which has read the old rows gives up.
    connection.execute(tables.segments.delete().where(*touched))
    if rests:
        connection.execute(tables.segments.insert(), rests)
    return max(by_attribute.values(), default=0)


def _with_counts(row: dict[str, Any], counts: Counts) -> dict[str, Any]:
    """A new segment like this one, which holds other counts."""
    (piece,) = counts.combine_chunks().to_batches()
    time = piece["time"].to_numpy()
    kept = {name: value for name, value in row.items() if name != "id"}
    return kept | {
        "first_bucket": int(time.min()),
        "last_bucket": int(time.max()),
        "cells": len(piece),
        "counts": segments.encode(piece, compress=True),
        "hourly": None,
    }
