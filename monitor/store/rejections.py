"""Where the latest rejected records were, and why. Their contents are never kept."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.store.tables import rejections

KEPT = 10_000
PER_COMMIT = 100
"""The most of each reason, so that a flood of one neither slows a commit nor hides another."""


class Rejection(NamedTuple):
    time: float
    position: str
    reason: str


def record(
    connection: Connection,
    reasons: Mapping[int, str],
    position_of: Callable[[int], str],
    now: float,
) -> None:
    by_reason: dict[str, list[int]] = {}
    for row, reason in reasons.items():
        by_reason.setdefault(reason, []).append(row)
    sample = sorted(row for rows in by_reason.values() for row in rows[-PER_COMMIT:])
    if sample:
        entries = [Rejection(now, position_of(row), reasons[row])._asdict() for row in sample]
        connection.execute(rejections.insert(), entries)


def latest(connection: Connection, limit: int, reason: str | None = None) -> list[Rejection]:
    row = rejections.c
    query = sa.select(row.time, row.position, row.reason).order_by(row.id.desc()).limit(limit)
    if reason:
        query = query.where(row.reason == reason)
    return [Rejection(*found) for found in connection.execute(query)]


def tidy(connection: Connection) -> None:
    newest = connection.scalar(sa.select(sa.func.max(rejections.c.id))) or 0
    connection.execute(rejections.delete().where(rejections.c.id <= newest - KEPT))
