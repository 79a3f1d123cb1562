"""What the signals remember of each ledger: baselines, alerts, and who accepted what."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Connection, Double, Integer, LargeBinary, Table, Text

from monitor.store import record
from monitor.store.tables import metadata

Row = dict[str, Any]

DELETED = "(deleted)"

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
    # The one in use. Each alert keeps the figures and the chart that it was raised with.
    Column("ledger", Text, primary_key=True),
    Column("baseline", LargeBinary, nullable=False),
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
alerts = Table(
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
    Column("severity", Text, nullable=False),
    Column("part_of", Text),
    Column("ended_as", Text),
    Column("planned", sa.Boolean, nullable=False),
    Column("onset", Double),
    Column("noticed", Double),
    Column("chart", Text),
    Column("since", Double),
    Column("follows", Text),
    Column("seen_until", Double),
)


class Watch(NamedTuple):
    revision: int
    state: str | None
    baseline: bytes | None
    alerts: list[Row]
    acceptances: list[Row]
    withdrawn: Collection[str] = ()
    """The ids of alerts to take out."""


def revisions(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(sa.select(watches.c.ledger, watches.c.revision)).all())


def state(connection: Connection, ledger: str) -> str | None:
    found: str | None = connection.scalar(
        sa.select(watches.c.state).where(watches.c.ledger == ledger)
    )
    return found


def load(connection: Connection, ledger: str) -> Watch:
    watch = connection.execute(watches.select().where(watches.c.ledger == ledger)).first()
    if watch is None:
        return Watch(0, None, None, [], [])
    its_alerts = alerts.select().where(alerts.c.ledger == ledger)
    return Watch(
        watch.revision,
        watch.state,
        connection.scalar(sa.select(baselines.c.baseline).where(baselines.c.ledger == ledger)),
        _rows(connection, its_alerts.order_by(alerts.c.start, alerts.c.id)),
        accepted(connection, ledger),
    )


def save(connection: Connection, ledger: str, changes: Watch) -> bool:
    """False, with nothing written, unless the stored revision is still that of `changes`."""
    record.lock(connection)
    watch = watches.c.ledger == ledger
    if (connection.scalar(sa.select(watches.c.revision).where(watch)) or 0) != changes.revision:
        return False
    connection.execute(watches.delete().where(watch))
    if changes.baseline is not None:
        connection.execute(baselines.delete().where(baselines.c.ledger == ledger))
    if names := [*(row["id"] for row in changes.alerts), *changes.withdrawn]:
        with record.amending(connection, names):
            connection.execute(alerts.delete().where(alerts.c.id.in_(names)))
            if changes.alerts:
                connection.execute(alerts.insert().values(ledger=ledger), changes.alerts)
    for table, rows in (
        (watches, [{"revision": changes.revision + 1, "state": changes.state}]),
        (baselines, [{"baseline": changes.baseline}] if changes.baseline else []),
        (acceptances, changes.acceptances),
    ):
        if rows:
            connection.execute(table.insert().values(ledger=ledger), rows)
    return True


def forget_baseline_with(connection: Connection, ledger: str, values: Iterable[str]) -> None:
    """Drops a baseline that holds one of these values. The daemon then learns it again."""
    of_ledger = baselines.c.ledger == ledger
    baseline = connection.scalar(sa.select(baselines.c.baseline).where(of_ledger)) or b""
    if any(msgspec.msgpack.encode(value) in baseline for value in values):
        connection.execute(baselines.delete().where(of_ledger))
        outdate(connection, ledger)


def erase_from_alerts(connection: Connection, ledger: str, values: set[str], now: float) -> None:
    """Those that name one of these groups or strata end, and stay on record without the name."""

    def erased(name: str | None) -> str | None:
        return DELETED if name in values else name

    for row in _rows(connection, alerts.select().where(alerts.c.ledger == ledger)):
        old = msgspec.json.decode(row["evidence"])
        new = old | {"reference": erased(old["reference"])} if old.get("reference") else dict(old)
        field, is_stratum, value = (old.get("stratum") or "").partition(" = ")
        if is_stratum:
            new["stratum"] = f"{field} = {erased(value)}"
        if new != old or row["group"] in values:
            changes = {"group": erased(row["group"]), "evidence": msgspec.json.encode(new).decode()}
            ending = {} if row["end"] else {"end": max(now, row["start"]), "ended_as": "deleted"}
            amend(connection, changes | ending, alerts.c.id == row["id"])
            outdate(connection, ledger)


def outdate(connection: Connection, ledger: str) -> None:
    """Has every daemon read the ledger's state again, and drop what it judged without that."""
    record.lock(connection)
    of_ledger = watches.update().where(watches.c.ledger == ledger)
    if not connection.execute(of_ledger.values(revision=watches.c.revision + 1)).rowcount:
        connection.execute(watches.insert().values(ledger=ledger, revision=1, state="{}"))


def end(connection: Connection, name: str, time: float, ended_as: str) -> None:
    """Ends an alert and its parts, where they still fire."""
    incident = sa.or_(alerts.c.id == name, alerts.c.part_of == name)
    amend(connection, {"end": time, "ended_as": ended_as}, incident, alerts.c.end.is_(None))


def amend(connection: Connection, values: Row, *where: sa.ColumnElement[bool]) -> None:
    names = connection.scalars(sa.select(alerts.c.id).where(*where)).all()
    if names:
        with record.amending(connection, names):
            connection.execute(alerts.update().where(alerts.c.id.in_(names), *where).values(values))


def accepted(connection: Connection, ledger: str) -> list[Row]:
    query = acceptances.select().where(acceptances.c.ledger == ledger)
    return _rows(connection, query.order_by(acceptances.c.time))


def alerts_between(
    connection: Connection, model: str | None, start: float, end: float
) -> list[Row]:
    """Under whichever settings they were raised. Without a model, those of all."""
    lasted = sa.or_(alerts.c.end.is_(None), alerts.c.end >= start)
    query = alerts.select().where(lasted, alerts.c.start < end)
    if model is not None:
        query = query.where(alerts.c.model == model)
    return _rows(connection, query.order_by(alerts.c.start, alerts.c.id))


def ledgers_of(connection: Connection, names: Collection[str]) -> dict[str, str]:
    """By id, the ledger whose counts raised each of these alerts."""
    query = sa.select(alerts.c.id, alerts.c.ledger).where(alerts.c.id.in_(names))
    return dict(connection.execute(query).all())


def ended_unwatched(connection: Connection, since: float) -> list[Row]:
    """The leaders that notified, and have ended by an edit of the settings since then."""
    notified = alerts.c.part_of.is_(None), ~alerts.c.planned
    ended = alerts.c.ended_as == "settings", alerts.c.end >= since
    return _rows(connection, alerts.select().where(*notified, *ended))


def alert(connection: Connection, name: str) -> Row | None:
    return next(iter(_rows(connection, alerts.select().where(alerts.c.id == name))), None)


def _rows(connection: Connection, query: sa.Select[Any]) -> list[Row]:
    return [dict(row) for row in connection.execute(query).mappings()]
