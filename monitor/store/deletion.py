"""Takes counts or ids out of the store, each time in one transaction and on the record."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import compress
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.config.model import intersect
from monitor.config.records import Kind
from monitor.counting.counts import (
    BY,
    DECIDED,
    NO_GROUP,
    Counts,
    Facet,
    add_packed,
    coded,
    day_starts,
)
from monitor.counting.values import to_numbers
from monitor.errors import InputError
from monitor.store import (
    fingerprints,
    joins,
    ledgers,
    loaded_files,
    record,
    replicas,
    segments,
    tables,
    watches,
)
from monitor.store.store import Store, lock

_segment = tables.segments.c
_BY_DECISION = _segment.facet.startswith(f"{DECIDED}:")
_PLACE = ("ledger", "facet", "meaning", "step", "period")
_ROUNDING = 1e-9
"""What is left of a sum of ratings once all of them are taken out again."""

_Segment = tuple[dict[str, Any], Counts]


def delete_period(store: Store, entry: record.Entry) -> float:
    """Deletes the entry's period from each of its model's ledgers. Gives the decisions deleted.

    The period's ids, files and requests may then be loaded again. The values that only it had
    are erased.
    """
    assert entry.start is not None
    assert entry.end is not None
    start, end = int(entry.start), int(entry.end)
    deleted, has_erased = 0.0, False
    with store.transaction() as connection:
        revision = lock(connection).revision
        found = ledgers.of_model(connection, entry.model)
        _require_whole_buckets(connection, found, entry.start, entry.end)
        for ledger in found:
            key = ledger.ledger
            crossing = list(_crossing_reviews(connection, key, start, end))
            _note(connection, key, start, end, revision, crossing)
            decisions, values = _delete_counts(connection, key, start, end)
            for row, counts in crossing:
                values |= _values_in(row["facet"], counts)
                _add_in_place(connection, row, counts)
            deleted = max(deleted, decisions)
            fingerprints.free(connection, f"{key}/{Kind.DECISIONS}", start // MINUTE, end // MINUTE)
            _free_joined(connection, key)
            joins.drop_decisions(connection, key, start, end)
            loaded_files.free(connection, key, start, end)
            watches.outdate(connection, key)
            has_erased |= _erase_values(connection, key, values, entry.time)
        connection.execute(tables.head.update(), {"ids_rewritten": revision})
        record.add(connection, entry)
    if has_erased:
        fingerprints.erase_free_pages(store)
    return deleted


def forget_ids(store: Store, entries: list[record.Entry]) -> None:
    """Drops every hashed id and waiting record, so that another secret can be used."""
    with store.transaction() as connection:
        revision = lock(connection).revision
        if replicas.any_running(connection):
            raise InputError("a daemon still hashes ids with the old secret; stop it first")
        fingerprints.forget(connection)
        connection.execute(tables.id_spans.delete().where(tables.id_spans.c.kind == "sealed"))
        joins.forget_all(connection, revision)
        values = {"ids_rewritten": revision, "secret_check": None, "sealed": False}
        connection.execute(tables.head.update(), values)
        for entry in entries:
            record.add(connection, entry)
    fingerprints.erase_free_pages(store)
    if store.path:
        fingerprints.secret_path(store).unlink(missing_ok=True)


def _free_joined(connection: Connection, ledger: str) -> None:
    """A joined record's id has no time, so all that have met their decision may come again.

    Those of other periods then find no decision, and wait. The next deletion drops these copies,
    or they would join its reloaded decisions in the place of the corrected records.
    """
    for kind in set(Kind) - {Kind.DECISIONS}:
        scope, waiting = f"{ledger}/{kind}", joins.without_decision(connection, ledger, kind)
        is_copy = fingerprints.any_set_aside(connection, scope, waiting)
        if is_copy.any():
            joins.drop_records(connection, ledger, waiting[is_copy])
        fingerprints.set_aside(connection, scope, but=waiting[~is_copy])


def _require_whole_buckets(
    connection: Connection, found: list[ledgers.Ledger], start: float, end: float
) -> None:
    """Part of a bucket cannot be taken out, and loading it again would count the rest twice."""
    of_model = _segment.ledger.in_([ledger.ledger for ledger in found])
    has_reviews = connection.scalar(sa.select(sa.exists().where(of_model, _BY_DECISION)))
    unit = HOUR if has_reviews else MINUTE
    first, last = math.floor(start / unit) * unit, math.ceil(end / unit) * unit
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


def _touched(ledger: str, start: int, end: int) -> tuple[sa.ColumnElement[bool], ...]:
    return _segment.ledger == ledger, _segment.first_bucket < end, _segment.last_bucket >= start


def _note(
    connection: Connection, ledger: str, start: int, end: int, revision: int, more: list[_Segment]
) -> None:
    """Tells readers which series change: those with counts in the period, and those of `more`."""
    query = sa.select(_segment.facet, _segment.meaning).where(*_touched(ledger, start, end))
    series = set(map(tuple, connection.execute(query.distinct())))
    series |= {(row["facet"], row["meaning"]) for row, _ in more}
    noting = tables.deletions.insert().values(
        revision=revision, ledger=ledger, start=start, end=end
    )
    if series:
        connection.execute(noting, [{"facet": one, "meaning": its} for one, its in series])


def _crossing_reviews(
    connection: Connection, ledger: str, start: int, end: int
) -> Iterator[_Segment]:
    """What to add once the period's buckets are gone, so that reviews go with their decisions.

    That puts back the period's reviews of earlier decisions, and takes out later ones of its own.
    """
    later = _segment.ledger == ledger, _BY_DECISION, _segment.last_bucket >= start
    for row, counts in _readable(connection, start, end, *later):
        codes, levels = coded(counts["level"])
        decided = np.array([int(level.rpartition(BY)[2]) for level in levels])[codes]
        reviewed = counts["time"].to_numpy()
        signs = 1.0 * ((reviewed >= start) & (reviewed < end))
        signs -= (decided >= start) & (decided < end)
        if signs.any():
            for name in ("n", "favorable"):
                signed = pa.array(counts[name].to_numpy() * signs)
                counts = counts.set_column(counts.schema.get_field_index(name), name, signed)
            (piece,) = counts.filter(signs != 0).to_batches()
            own = segments.relabelled(piece, "level", lambda level: level.rpartition(BY)[0])
            yield row, pa.Table.from_batches([piece])
            yield row | {"facet": Facet(row["facet"]).field}, pa.Table.from_batches([own])


def _add_in_place(connection: Connection, like: dict[str, Any], counts: Counts) -> None:
    """Sums them with the segments of that series and period, so that what cancels is gone."""
    place = [_segment[name] == like[name] for name in _PLACE]
    rows = list(_rows_where(connection, *place))
    total = add_packed(pa.concat_tables([segments.decode(row["counts"] for row in rows), counts]))
    total = total.filter(
        abs(total["n"].to_numpy()) + abs(total["favorable"].to_numpy()) > _ROUNDING
    )
    connection.execute(tables.segments.delete().where(*place))
    if len(total):
        revisions = [row[name] for row in (like, *rows) for name in ("first_revision", "revision")]
        revisions = list(filter(None, revisions))
        covered = {"first_revision": min(revisions), "revision": max(revisions)}
        row = _with_counts(like | covered, pa.Table.from_batches([total]))
        connection.execute(tables.segments.insert(), row)


def _readable(connection: Connection, start: int, end: int, *conditions: Any) -> Iterator[_Segment]:
    """Those segments with their counts. One that is damaged must lie within the period."""
    for row in _rows_where(connection, *conditions):
        try:
            yield row, segments.decode([row["counts"]])
        except segments.DamagedCountsError:
            if row["first_bucket"] < start or row["last_bucket"] >= end:
                raise


def _delete_counts(
    connection: Connection, ledger: str, start: int, end: int
) -> tuple[float, set[str]]:
    """Returns the number of decisions that were deleted, and the values that they had."""
    touched = _touched(ledger, start, end)
    by_attribute: dict[str, float] = defaultdict(float)
    rests, values = [], set[str]()
    for row, counts in _readable(connection, start, end, *touched):
        time = counts["time"].to_numpy()
        goes = (time >= start) & (time < end)
        values |= _values_in(row["facet"], counts.filter(goes))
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
    return max(by_attribute.values(), default=0), values


def _erase_values(connection: Connection, ledger: str, values: set[str], now: float) -> bool:
    """Erases the text of those values that no count has any more. False if there are none."""
    spare: dict[int, set[str]] = {}  # by segment, the values in its dictionaries
    for row in _rows_where(connection, _segment.ledger == ledger):
        if not values:
            return False
        with suppress(segments.DamagedCountsError):
            counts = segments.decode([row["counts"]])
            values = values - _values_in(row["facet"], counts)
            texts = (
                chunk.dictionary for name in ("group", "level") for chunk in counts[name].chunks
            )
            spare[row["id"]] = values & _with_parts(
                pa.chunked_array(texts, pa.string()).to_pylist()
            )
    for segment_id in (name for name, held in spare.items() if held & values):
        (row,) = _rows_where(connection, _segment.id == segment_id)
        connection.execute(tables.segments.delete().where(_segment.id == segment_id))
        connection.execute(
            tables.segments.insert(), _with_counts(row, segments.decode([row["counts"]]))
        )
    spelling = tables.spellings.c
    gone = [{"gone": value} for value in values]
    if gone:
        of_ledger = spelling.scope.startswith(f"{ledger}/")
        scopes = connection.scalars(sa.select(spelling.scope).where(of_ledger).distinct()).all()
        is_gone = (
            spelling.scope.in_(map(sa.literal, scopes)),
            spelling.label == sa.bindparam("gone"),
        )
        connection.execute(tables.spellings.delete().where(*is_gone), gone)
        watches.forget_baseline_with(connection, ledger, values)
        if spare:  # where the whole history goes, so do the real groups, which will be back
            watches.erase_from_alerts(connection, ledger, values, now)
    return bool(gone)


def _rows_where(connection: Connection, *conditions: Any) -> Iterator[dict[str, Any]]:
    """The segments one at a time, the latest first."""
    names = sa.select(_segment.id).where(*conditions).order_by(_segment.last_bucket.desc())
    for segment_id in connection.scalars(names).all():
        query = sa.select(tables.segments).where(_segment.id == segment_id)
        yield dict(connection.execute(query).mappings().one())


def _values_in(facet: str, counts: Counts) -> set[str]:
    """The text that came from records: groups, and levels but for the names of bins."""
    levels = counts["level"].unique().to_pylist()
    if Facet(facet).kind == DECIDED:
        facet, levels = Facet(facet).field, [level.rpartition(BY)[0] for level in levels]
    if Facet(facet).inner:  # a bin or a step of the settings, and a version
        levels = [level.partition(BY)[2] for level in levels]
    elif Facet(facet).has_moments:
        numbers = to_numbers(pa.array(levels, pa.string()))
        levels = list(compress(levels, np.isnan(numbers)))
    elif facet == Facet.RATING:  # the name of a sum, and a reviewer
        levels = [level.partition(" ")[2] for level in levels]
    elif facet in (Facet.REJECTED, Facet.DELAY):
        levels = []
    return _with_parts([*counts["group"].unique().to_pylist(), *levels]) - {"", *NO_GROUP}


def _with_parts(names: list[str]) -> set[str]:
    """The names, and those that the intersections among them are made of."""
    return {*names, *(part for name in names for part in name.split(intersect("", "")))}


def _with_counts(row: dict[str, Any], counts: Counts) -> dict[str, Any]:
    """A new segment like this one, which holds other counts."""
    (piece,) = counts.combine_chunks().to_batches()
    time = piece["time"].to_numpy()
    kept = {name: value for name, value in row.items() if name != "id"}
    return kept | {
        "first_bucket": int(time.min()),
        "last_bucket": int(time.max()),
        "cells": len(piece),
        "counts": segments.encode(segments.without_unused_text(piece), compress=True),
        "hourly": None,
    }
