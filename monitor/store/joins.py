"""The records that wait for a partner. Writers mirror these runs in memory."""

import json
from collections import Counter as Multiset
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Connection, Double, Integer, LargeBinary, Table, Text

from monitor.config.model import Model
from monitor.config.records import Kind
from monitor.counting.facts import TIME
from monitor.counting.ids import Hashes
from monitor.counting.joins import (
    BIT,
    DECISION,
    HALVES,
    HASH,
    ID_PREFIX,
    REQUEST,
    JoinStatus,
    Run,
    Stored,
    Waiting,
)
from monitor.stats.arrays import Bools
from monitor.store import ledgers
from monitor.store.segments import from_bytes, to_bytes, without_unused_text
from monitor.store.tables import ROW_ID, head, metadata

scopes = Table(
    "join_scopes",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("figures", Text, nullable=False),
)
runs = Table(
    "join_runs",
    metadata,
    # Never updated: a merge replaces runs, and rows that leave one are noted in join_departures.
    Column("id", ROW_ID, primary_key=True),
    Column("scope", Text, nullable=False, index=True),
    Column("parts", Integer, nullable=False),
    Column("since", Double, nullable=False),
    Column("expires", Double, nullable=False),
    Column("records", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
departures = Table(
    "join_departures",
    metadata,
    Column("run", BigInteger, primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    Column("positions", LargeBinary, nullable=False),
)

_run, _departure, _scope = runs.c, departures.c, scopes.c
_CHANGED = sa.select(_scope.scope).where(_scope.revision > sa.bindparam("since"))
_ADD_RUN = runs.insert()
_UPDATE_SCOPE = scopes.update().where(_scope.scope == sa.bindparam("of_scope"))


def status(connection: Connection, models: Iterable[Model]) -> list[JoinStatus]:
    """What has matched, waits and has expired, over all replicas."""
    rows = connection.execute(sa.select(_scope.scope, _scope.figures)).all()
    figures = defaultdict(dict, {scope: json.loads(text) for scope, text in rows})
    lines = []
    for model in models:
        if kinds := model.joins.by_kind:
            own = figures[ledgers.recorded(connection, model)]
            lines += [JoinStatus.of(model.name, kind, BIT[kind], own) for kind in kinds]
    if figures[HALVES]:
        lines.append(JoinStatus.of("", "requests", REQUEST, figures[HALVES]))
    return lines


def any_waiting(connection: Connection) -> bool:
    return connection.scalar(sa.select(_run.id).limit(1)) is not None


def changed_since(connection: Connection, revision: int) -> set[str]:
    return set(connection.scalars(_CHANGED, {"since": revision}))


def load(connection: Connection, waiting: Waiting, revision: int) -> Stored:
    """The scope as it is now, reading only what changed after `revision`.

    Without the store's lock it may miss a later commit, which the next call then makes up for.
    """
    listed = sa.select(_run.id).where(_run.scope == waiting.scope)
    present: dict[int, Run] = {}
    for run_id in connection.scalars(listed).all():
        run = waiting.stored.runs.get(run_id) or _read_run(connection, run_id)
        if run:
            present[run_id] = run
    left = defaultdict(list)
    news = sa.select(_departure.run, _departure.positions).where(_departure.revision > revision)
    for run_id, positions in connection.execute(news.where(_departure.run.in_(list(present)))):
        left[run_id].append(positions)
    for run_id, parts in left.items():
        present[run_id] = present[run_id].without(np.frombuffer(b"".join(parts), "<i4"))
    figures = _figures(connection, waiting.scope)
    history = {name: n for name, n in figures.items() if not name.startswith("waiting")}
    return Stored(present, history)


def save(connection: Connection, waiting: Waiting, revision: int) -> Stored:
    """Writes what the draft changed. The caller holds the store's lock, and has caught up."""
    before = waiting.stored.runs
    present: dict[int, Run] = {}
    left = []  # the rows that have left each stored run
    _delete(connection, before.keys() - {run.id for run in waiting.runs})
    for run in waiting.runs:
        run_id = run.id
        if run_id is None:
            row = {
                "scope": waiting.scope,
                "parts": run.parts,
                "since": run.since,
                "expires": run.since + waiting.keep(run.parts),
                "records": to_bytes(run.table),
            }
            run_id = cast(Sequence[int], connection.execute(_ADD_RUN, row).inserted_primary_key)[0]
        elif run.size < before[run_id].size:
            positions = np.flatnonzero(before[run_id].alive != run.alive).astype("<i4")
            left.append({"run": run_id, "revision": revision, "positions": positions.tobytes()})
        present[run_id] = run if run.id else replace(run, id=run_id)
    if left:
        connection.execute(departures.insert(), left)
    _write_figures(connection, waiting.scope, waiting.figures, revision)
    return Stored(present, dict(waiting.history))


def expire_others(connection: Connection, in_use: Collection[str], through: float) -> None:
    """Deletes what waits under settings that are no longer in use. The caller holds the lock."""
    expired = _run.expires < through, _run.scope.not_in(in_use)
    _rewrite(connection, lambda run: run.table[:0], *expired, expiring=True)


def drop_decisions(connection: Connection, scope: str, start: float, end: float) -> None:
    """Stops the decisions of [start, end) from waiting. The caller holds the lock."""

    def rest_of(run: Run) -> pa.Table | None:
        made = run.table[TIME].to_numpy()
        return _without(run, (made >= start) & (made < end))

    _rewrite(connection, rest_of, _run.scope == scope, _run.parts.bitwise_and(DECISION) != 0)


def without_decision(connection: Connection, scope: str, kind: Kind) -> Hashes:
    """The ids of the records of this kind that wait for their decision."""
    is_lone = _run.parts.bitwise_and(DECISION | BIT[kind]) == BIT[kind]
    names = connection.scalars(sa.select(_run.id).where(_run.scope == scope, is_lone)).all()
    found = (_as_it_stands(connection, name) for name in names)
    return np.concatenate([np.empty(0, np.uint64), *(run.hashes[run.alive] for run in found)])


def drop_records(connection: Connection, scope: str, ids: Hashes) -> None:
    """Stops these ids from waiting. The caller holds the lock."""

    def rest_of(run: Run) -> pa.Table | None:
        return _without(run, np.isin(run.hashes, ids))

    _rewrite(connection, rest_of, _run.scope == scope, _run.parts.bitwise_and(DECISION) == 0)


def _without(run: Run, goes: Bools) -> pa.Table | None:
    """A new run's records, since a run that only notes their departure would keep their values."""
    return without_unused_text(run.without(np.flatnonzero(goes)).living()) if goes.any() else None


def rehash(connection: Connection, change: Callable[[Hashes], Hashes]) -> None:
    """Replaces each run by one with other hashes. The caller holds the lock."""

    def rehashed(run: Run) -> pa.Table:
        table = run.living()
        for place, name in enumerate(table.column_names):
            if name == HASH or name.startswith(ID_PREFIX):
                old = table[name].fill_null(0).to_numpy()
                table = table.set_column(place, name, pa.array(change(old), mask=old == 0))
        return table.sort_by(HASH)

    _rewrite(connection, rehashed)


def forget_all(connection: Connection, revision: int) -> None:
    """Drops every waiting record. The caller holds the lock."""
    connection.execute(runs.delete())
    connection.execute(departures.delete())
    connection.execute(scopes.update().values(revision=revision, figures="{}"))


def _figures(connection: Connection, scope: str) -> dict[str, int]:
    text = connection.scalar(sa.select(_scope.figures).where(_scope.scope == scope))
    figures: dict[str, int] = json.loads(text or "{}")
    return figures


def _write_figures(
    connection: Connection, scope: str, figures: Mapping[str, int], revision: int
) -> None:
    row = {"revision": revision, "figures": json.dumps(figures)}
    if not connection.execute(_UPDATE_SCOPE, row | {"of_scope": scope}).rowcount:
        connection.execute(scopes.insert(), row | {"scope": scope})


def _delete(connection: Connection, run_ids: Collection[int | None]) -> None:
    if run_ids:
        connection.execute(runs.delete().where(_run.id.in_(list(run_ids))))
        connection.execute(departures.delete().where(_departure.run.in_(list(run_ids))))


def _rewrite(
    connection: Connection,
    change: Callable[[Run], pa.Table | None],
    *where: sa.ColumnElement[bool],
    expiring: bool = False,
) -> None:
    """Replaces each of these runs by the records that `change` gives, unless that is None."""
    revision = connection.execute(sa.select(head.c.revision)).scalar_one()
    listing = sa.select(_run.id, _run.scope, _run.parts, _run.since, _run.expires).where(*where)
    for run_id, scope, parts, since, expires in connection.execute(listing).all():
        run = _as_it_stands(connection, run_id)
        if (records := change(run)) is None:
            continue
        _delete(connection, [run_id])
        if len(records):
            row = {"scope": scope, "parts": parts, "since": since, "expires": expires}
            connection.execute(_ADD_RUN, row | {"records": to_bytes(records.combine_chunks())})
        figures, gone = Multiset(_figures(connection, scope)), run.size - len(records)
        figures.update({f"waiting {parts}": -gone, f"expired {parts}": gone * expiring})
        _write_figures(connection, scope, figures, revision)


def _as_it_stands(connection: Connection, run_id: int) -> Run:
    run = _read_run(connection, run_id)
    assert run
    left = connection.scalars(sa.select(_departure.positions).where(_departure.run == run_id))
    return run.without(np.frombuffer(b"".join(left), "<i4"))


def _read_run(connection: Connection, run_id: int) -> Run | None:
    query = sa.select(_run.parts, _run.since, _run.records).where(_run.id == run_id)
    row = connection.execute(query).first()
    if row is None:
        return None
    return Run.of(row.parts, row.since, from_bytes(row.records), run_id)
