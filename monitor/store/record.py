"""Who did what to a model, and why. The record is only ever added to."""

import math
import re
from typing import Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Connection, Double, Table, Text

from monitor.config.durations import MINUTE
from monitor.errors import InputError
from monitor.store import chain
from monitor.store.tables import ROW_ID, metadata

Action = Literal[
    "note",
    "ack",
    "worse",
    "fixed",
    "intended",
    "false_alarm",
    "plan",
    "cancel",
    "baseline",
    "settings",
    "delete",
    "drill",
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
    *(Column(name, Text) for name in ("attribute", "group", "signal")),
    Column("plan", BigInteger),
    Column("settings", Text),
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
    attribute: str | None = None
    group: str | None = None
    signal: str | None = None
    """These three limit what a plan covers."""
    plan: int | None = None
    """The id of the plan that is cancelled."""
    settings: str | None = None
    """All of the model's settings from now on, as JSON."""
    id: int | None = None
    """The store gives it."""


def add(connection: Connection, entry: Entry) -> Entry:
    """Gives the entry with its id; or if it repeats one, that one, and adds nothing."""
    if re.search("[\0\ud800-\udfff]", entry.by + entry.text):
        raise InputError("the name or the text holds bytes that are not UTF-8 text")
    chain.lock(connection)
    if twin := repeated(connection, entry):
        return twin
    values = {name: value for name, value in entry._asdict().items() if name != "id"}
    (name,) = connection.execute(record.insert().values(values)).inserted_primary_key or (None,)
    chain.link_new(connection, "entry", [name])
    return entry._replace(id=name)


def repeated(connection: Connection, entry: Entry) -> Entry | None:
    """The last entry about its incident or plan, if that said the same under a minute ago."""
    if not (entry.incident or entry.plan):
        return None
    about = record.c.incident == entry.incident, record.c.plan == entry.plan
    for last in _select(connection, entry.model, *about)[-1:]:
        is_alike = (last.by, last.action, last.text) == (entry.by, entry.action, entry.text)
        if is_alike and abs(entry.time - last.time) < MINUTE:
            return last
    return None


def entries(
    connection: Connection, model: str | None = None, start: float = 0, end: float = math.inf
) -> list[Entry]:
    """The entries that were made in the period, oldest first. `model` defaults to all."""
    return _select(connection, model, record.c.time >= start, record.c.time < end)


def periods(connection: Connection, model: str | None = None) -> list[Entry]:
    """The plans, their cancellations and the deletions, oldest first."""
    return _select(connection, model, record.c.action.in_(["plan", "cancel", "delete"]))


def with_settings(connection: Connection, model: str) -> list[Entry]:
    """The entries that hold the model's settings, oldest first."""
    return _select(connection, model, record.c.settings.is_not(None))


def _select(
    connection: Connection, model: str | None, *where: sa.ColumnElement[bool]
) -> list[Entry]:
    query = sa.select(*(record.c[name] for name in Entry._fields)).where(*where)
    if model is not None:
        query = query.where(record.c.model == model)
    return list(map(Entry._make, connection.execute(query.order_by(record.c.id))))
