"""Who did what to a model, and why, under one SHA-256 chain so that tampering shows.

A link holds the digest of a row as fairmon wrote it, and no names, which may have to be erased.
What is hashed here is part of the store's format.
"""

import hashlib
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Connection, Double, Table, Text

from monitor.config.durations import MINUTE
from monitor.errors import InputError
from monitor.store.tables import ROW_ID, head, metadata

Kind = Literal["entry", "alert"]
Event = Literal["added", "amended", "withdrawn", "found altered"]

chain = Table(
    "chain",
    metadata,
    Column("place", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False, index=True),
    Column("event", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("start", Double),
    Column("end", Double),
    Column("digest", Text),
    Column("hash", Text, nullable=False),
)

_BOTH = "id", "model", "start", "end", "attribute", "group", "signal"
_OF_ENTRIES = "time", "by", "action", "text", "incident", "value", "plan", "settings"
_OF_ALERTS = (
    "ledger", "evidence", "baseline_version", "settings_hash", "severity", "part_of", "ended_as",
    "planned", "onset", "noticed", "chart", "since", "follows", "seen_until",
)  # fmt: skip
_SEALED: dict[Kind, sa.TableClause] = {
    "entry": sa.table("record", *map(sa.column, _BOTH + _OF_ENTRIES)),
    "alert": sa.table("incidents", *map(sa.column, _BOTH + _OF_ALERTS)),
}
_EMPTY = hashlib.sha256().hexdigest()
_SHORTEST_SEAL = 16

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


class State(NamedTuple):
    """What the chain keeps of a row."""

    model: str
    start: float | None
    end: float | None
    digest: str | None
    """None once the row is withdrawn."""


class Link(NamedTuple):
    place: int
    kind: Kind
    name: str
    event: Event
    state: State
    hash: str

    @property
    def subject(self) -> str:
        return _subject(self.kind, self.name, self.state)


class Verification(NamedTuple):
    seal: str
    links: int
    problems: list[str]
    amendments: list[Link]
    """The withdrawals, and what changed after the earlier seal in alerts that had ended by then."""


def seal(connection: Connection) -> str:
    """The chain's head."""
    return _head(connection)[1]


def lock(connection: Connection) -> None:
    connection.execute(sa.select(head).with_for_update())


def link_new(connection: Connection, kind: Kind, ids: Collection[object] | None = None) -> None:
    """Links these new rows, or all. The caller holds the lock."""
    rows = _states(connection, kind, ids)
    _append(connection, kind, [(name, "added", state) for name, state in rows.items()])


@contextmanager
def amending(connection: Connection, alerts: Collection[str]) -> Iterator[None]:
    """Links whatever the block does to the alerts with these ids."""
    lock(connection)
    before = _states(connection, "alert", alerts)
    links = _links(connection, chain.c.kind == "alert", chain.c.name.in_(alerts))
    linked = {link.name: link.state for link in links}
    yield
    after = _states(connection, "alert", alerts)
    events: list[tuple[str, Event, State]] = []
    for name in alerts:
        old, new, last = before.get(name), after.get(name), linked.get(name)
        # Or fairmon's next write would vouch for what someone else did.
        if (found := old or last) and (old and old.digest) != (last and last.digest):
            events.append((name, "found altered", old or found._replace(digest=None)))
        if new and new != old:
            events.append((name, "amended" if old else "added", new))
        elif old and not new:
            events.append((name, "withdrawn", old._replace(digest=None)))
    _append(connection, "alert", events)


def verify(connection: Connection, since: str | None = None) -> Verification:
    """Holds the chain against itself, the rows, and a seal that was taken earlier."""
    while True:  # until no writer came between the reads
        links = _links(connection)
        rows = {kind: _states(connection, kind) for kind in _SEALED}
        strays = list(_unrecorded_acceptances(connection))
        if (last := links[-1].hash if links else _EMPTY) == seal(connection):
            break
    problems = [*_breaks(links), *_differences(links, rows), *strays]
    sealed = 0 if since is None else _links_under(since, links)
    if sealed is None:
        problems.append(
            "No link has that seal: the chain was rewritten, or cut at its end, since the seal was"
            " taken. Or the seal is another store's, or mistyped."
        )
    ended = {link.name: link.state.end for link in links[: sealed or 0] if link.kind == "alert"}
    amendments = [
        link
        for link in links[sealed or 0 :]
        if link.event == "withdrawn" or (link.event == "amended" and ended.get(link.name))
    ]
    return Verification(last, len(links), problems, amendments)


def _breaks(links: Iterable[Link]) -> Iterator[str]:
    previous, entries = _EMPTY, set()
    for link in links:
        if link.hash != _hash_of(previous, link):
            yield (
                f"The chain breaks at link {link.place}, {link.subject}: that link was changed, or"
                " the one before it removed."
            )
        if link.event == "found altered":
            yield f"At link {link.place}, {link.subject} was found altered."
        if link.kind == "entry":
            if link.name in entries or link.event != "added":
                yield f"At link {link.place}, {link.subject} was replaced. Entries never are."
            entries.add(link.name)
        previous = link.hash


def _differences(links: Iterable[Link], rows: Mapping[Kind, dict[str, State]]) -> Iterator[str]:
    linked = {(link.kind, link.name): link for link in links}
    for (kind, name), link in linked.items():
        row = rows.get(kind, {}).get(name)
        if (row and row.digest) != link.state.digest:
            yield f"After link {link.place}, {link.subject} was {'changed' if row else 'removed'}."
    for kind, states in rows.items():
        for name, state in states.items():
            if (kind, name) not in linked:
                yield f"No link has {_subject(kind, name, state)}: fairmon did not write it."


def _unrecorded_acceptances(connection: Connection) -> Iterator[str]:
    """The engine reads accepted baselines from a table of its own, which must match the record."""
    accepted = sa.table("acceptances", *map(sa.column, ("time", "start", "end", "reason")))
    entry = _SEALED["entry"].c
    recorded = sa.select(entry.time, entry.start, entry.end, entry.text)
    in_force = set(connection.execute(sa.select(accepted)))
    on_record = set(connection.execute(recorded.where(entry.action == "baseline")))
    for *_, reason in in_force - on_record:
        yield f"The baseline that was accepted as '{reason}' is not on record."
    for *_, reason in on_record - in_force:
        yield f"The baseline that is on record as '{reason}' was changed or removed."


def _links_under(seal: str, links: Iterable[Link]) -> int | None:
    """How many links the chain had when the seal was taken. Its first digits will do."""
    digits = "".join(seal.lower().split())
    if len(digits) < _SHORTEST_SEAL or digits.strip("0123456789abcdef"):
        raise InputError(f"--since: give a seal, or at least its first {_SHORTEST_SEAL} characters")
    heads = enumerate([_EMPTY, *(str(link.hash) for link in links)])
    return next((count for count, one in heads if one.startswith(digits)), None)


def _subject(kind: Kind, name: str, state: State) -> str:
    return f"{'entry' if kind == 'entry' else 'incident'} {name} of {state.model}"


def _append(connection: Connection, kind: Kind, events: list[tuple[str, Event, State]]) -> None:
    (place, previous), rows = _head(connection), []
    for name, event, state in events:
        place += 1
        previous = _hash_of(previous, Link(place, kind, name, event, state, ""))
        link = {"place": place, "kind": kind, "name": name, "event": event, "hash": previous}
        rows.append(link | state._asdict())
    if rows:
        connection.execute(chain.insert(), rows)


def _head(connection: Connection) -> tuple[int, str]:
    newest = sa.select(chain.c.place, chain.c.hash).order_by(chain.c.place.desc()).limit(1)
    place, last = connection.execute(newest).first() or (0, _EMPTY)
    return place, last


def _links(connection: Connection, *where: sa.ColumnElement[bool]) -> list[Link]:
    rows = connection.execute(chain.select().where(*where).order_by(chain.c.place))
    return [
        Link(place, kind, name, event, State(*state), last)
        for place, kind, name, event, *state, last in rows
    ]


def _states(
    connection: Connection, kind: Kind, ids: Collection[object] | None = None
) -> dict[str, State]:
    table = _SEALED[kind]
    query = sa.select(table).order_by(table.c.id)
    rows = connection.execute(query if ids is None else query.where(table.c.id.in_(ids)))
    return {str(row.id): State(row.model, row.start, row.end, _digest(*row)) for row in rows}


def _hash_of(previous: str, link: Link) -> str:
    return _digest(previous, *link[:4], *link.state)


def _digest(*values: object) -> str:
    """SQLite gives 1 where PostgreSQL gives true."""
    plain = [int(value) if isinstance(value, bool) else value for value in values]
    return hashlib.sha256(json.dumps(plain, default=repr).encode()).hexdigest()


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
    lock(connection)
    if twin := repeated(connection, entry):
        return twin
    values = {name: value for name, value in entry._asdict().items() if name != "id"}
    (name,) = connection.execute(record.insert().values(values)).inserted_primary_key or (None,)
    link_new(connection, "entry", [name])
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
