"""What the signals remember of each ledger: baselines, incidents, and who accepted what."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Connection, Double, Integer, LargeBinary, Table, Text

from monitor.store.tables import head, metadata

Row = dict[str, Any]

watches = Table(
    "watches",
    metadata,
    Column("ledger", Text, primary_key=True),
    # A write goes through only at the revision that its writer read.
    Column("revision", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
)
baselines = Table(
    "baselines",
    metadata,
    Column("ledger", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("gauge", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("counts_revision", BigInteger, nullable=False),
    Column("header", Text, nullable=False),
    Column("arrays", LargeBinary, nullable=False),
)
acceptances = Table(
    "acceptances",
    metadata,
    Column("ledger", Text, primary_key=True),
    Column("time", Double, primary_key=True),
    Column("start", Double, nullable=False),
    Column("end", Double),
    Column("reason", Text, nullable=False),
)
incidents = Table(
    "incidents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("ledger", Text, nullable=False, index=True),
    *(Column(name, Text, nullable=False) for name in ("model", "signal", "attribute", "group")),
    Column("start", Double, nullable=False),
    Column("end", Double),
    Column("evidence", Text, nullable=False),
    Column("baseline_version", Integer),
    Column("settings_hash", Text, nullable=False),
    Column("settled", sa.Boolean, nullable=False),
    Column("severity", Text, nullable=False),
    Column("part_of", Text),
    Column("ended_as", Text),
    Column("planned", sa.Boolean, nullable=False),
    Column("onset", Double),
    Column("noticed", Double),
    Column("chart", Text),
)


class Watch(NamedTuple):
    revision: int
    state: str | None
    baselines: list[Row]
    incidents: list[Row]
    acceptances: list[Row]


def revisions(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(sa.select(watches.c.ledger, watches.c.revision)).all())


def state(connection: Connection, ledger: str) -> str | None:
    found: str | None = connection.scalar(
        sa.select(watches.c.state).where(watches.c.ledger == ledger)
    )
    return found


def load(connection: Connection, ledger: str, since: float) -> Watch:
    """With the baselines in use, and the incidents that lasted until `since` or later."""
    found = _rows(connection, watches.select().where(watches.c.ledger == ledger))
    if not found:
        return Watch(0, None, [], [], [])
    in_use = baselines.c.version.in_(json.loads(found[0]["state"])["in_use"])
    return Watch(
        found[0]["revision"],
        found[0]["state"],
        _rows(connection, baselines.select().where(baselines.c.ledger == ledger, in_use)),
        incidents_since(connection, ledger, since),
        accepted(connection, ledger),
    )


def save(connection: Connection, ledger: str, changes: Watch, in_use: Collection[int]) -> bool:
    """A baseline is kept while it is in use, and for good if an incident names it."""
    connection.execute(sa.select(head).with_for_update())
    own = watches.c.ledger == ledger
    if (connection.scalar(sa.select(watches.c.revision).where(own)) or 0) != changes.revision:
        return False
    connection.execute(watches.delete().where(own))
    connection.execute(
        incidents.delete().where(incidents.c.id.in_([r["id"] for r in changes.incidents]))
    )
    for table, rows in (
        (watches, [{"revision": changes.revision + 1, "state": changes.state}]),
        (baselines, changes.baselines),
        (incidents, changes.incidents),
        (acceptances, changes.acceptances),
    ):
        if rows:
            connection.execute(table.insert().values(ledger=ledger), rows)
    named = sa.select(incidents.c.id).where(
        incidents.c.ledger == ledger, incidents.c.baseline_version == baselines.c.version
    )
    unused = baselines.c.ledger == ledger, baselines.c.version.not_in(in_use), ~named.exists()
    connection.execute(baselines.delete().where(*unused))
    return True


def accepted(connection: Connection, ledger: str) -> list[Row]:
    own = acceptances.select().where(acceptances.c.ledger == ledger)
    return _rows(connection, own.order_by(acceptances.c.time))


def incidents_since(connection: Connection, ledger: str, since: float) -> list[Row]:
    lasted = sa.or_(incidents.c.end.is_(None), incidents.c.end >= since)
    own = incidents.select().where(incidents.c.ledger == ledger, lasted)
    return _rows(connection, own.order_by(incidents.c.start, incidents.c.id))


def incidents_between(
    connection: Connection, model: str | None, start: float, end: float
) -> list[Row]:
    """Under whichever settings they were raised. Without a model, those of all."""
    lasted = sa.or_(incidents.c.end.is_(None), incidents.c.end >= start)
    query = incidents.select().where(lasted, incidents.c.start < end)
    if model is not None:
        query = query.where(incidents.c.model == model)
    return _rows(connection, query.order_by(incidents.c.start, incidents.c.id))


def incident(connection: Connection, name: str) -> Row | None:
    return next(iter(_rows(connection, incidents.select().where(incidents.c.id == name))), None)


def baseline_header(connection: Connection, ledger: str, version: int | None) -> str | None:
    own = baselines.c.ledger == ledger, baselines.c.version == version
    header: str | None = connection.scalar(sa.select(baselines.c.header).where(*own))
    return header


def _rows(connection: Connection, query: sa.Select[Any]) -> list[Row]:
    return [dict(row) for row in connection.execute(query).mappings()]
