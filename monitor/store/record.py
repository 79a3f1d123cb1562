"""Who did what to a model, and why. The record is only ever added to."""

import math
from typing import Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Column, Connection, Double, Table, Text

from monitor.store.tables import ROW_ID, metadata

Action = Literal[
    "note",
    "ack",
    "worse",
    "fixed",
    "intended",
    "false_alarm",
    "plan",
    "baseline",
    "settings",
    "delete",
]

record = Table(
    "record",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    Column("time", Double, nullable=False),
    Column("model", Text, nullable=False, index=True),
    Column("by", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("incident", Text),
    Column("start", Double),
    Column("end", Double),
    Column("value", Double),
)


class Entry(NamedTuple):
    time: float
    model: str
    by: str
    action: Action
    text: str
    incident: str | None = None
    start: float | None = None
    end: float | None = None
    """`start` and `end` are the period that was planned, accepted or deleted."""
    value: float | None = None
    """The alert's value at an `ack`, so that a worse one can be told from it."""


_ENTRIES = sa.select(*(record.c[name] for name in Entry._fields))


def add(connection: Connection, entry: Entry) -> None:
    connection.execute(record.insert().values(entry._asdict()))


def entries(
    connection: Connection, model: str | None = None, start: float = 0, end: float = math.inf
) -> list[Entry]:
    """The entries that were made in the period, oldest first. `model` defaults to all."""
    query = _ENTRIES.where(record.c.time >= start, record.c.time < end).order_by(record.c.id)
    if model is not None:
        query = query.where(record.c.model == model)
    return list(map(Entry._make, connection.execute(query)))


def periods(connection: Connection, model: str) -> list[Entry]:
    """The plans and the deletions."""
    query = _ENTRIES.where(record.c.model == model, record.c.action.in_(["plan", "delete"]))
    return list(map(Entry._make, connection.execute(query)))
