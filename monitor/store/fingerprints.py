"""The fingerprints of the records that were counted, and the secret that they are hashed with.

Those that a backfill loaded are kept as long as its counts. Those of streams are kept for the
latest records, and then only their minutes are.
"""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.counting.ids import Fingerprints, Hashes, IdHasher, MinuteRanges, Page, joined, salt_of
from monitor.errors import InputError
from monitor.stats.arrays import Bools
from monitor.store import joins, tables
from monitor.store.segments import fingerprint_row, fingerprint_table, from_bytes
from monitor.store.store import Store, lock
from monitor.store.tables import head, id_spans, seen_ids

STREAMED_KEPT = 20_000_000
"""How many of the streams' fingerprints stay in the store at least, for backfills to find."""
_SMALL = 4096
_SMALL_ROWS = 16
_GAP_MINUTES = 10
"""A stream that paused for longer is taken to have missed that time."""
_ASIDE = " before a deletion"
"""Added to a scope. No record is looked up there."""
_row = seen_ids.c
TIMELESS = _row.last == 0
"""Selects the fingerprints of joined records, and those that release 0.1.0 stored."""
_PAGES = sa.select(_row.through - _row.size, _row.through, _row.first, _row.last)

_LOST = "If it is lost, `fairmon counts forget-ids` keeps the counts and starts the ids afresh"


def pages(connection: Connection, loaded: bool, after: int, through: int) -> list[Page]:
    """The pages of backfills or of streams, oldest first, cut to (after, through]."""
    query = _PAGES.where(_row.loaded == loaded, _row.through > after).order_by(_row.through)
    return [
        Page(max(start, after), min(end, through), first, last)
        for start, end, first, last in connection.execute(query).all()
        if start < through
    ]


def hashes(connection: Connection, after: int, through: int) -> Hashes:
    """The fingerprints numbered in (after, through] that are still kept."""
    last = sa.select(sa.func.min(_row.through)).where(_row.through >= through).scalar_subquery()
    query = sa.select(_row.through, _row.size, _row.hashes).where(
        _row.through > after, _row.through <= sa.func.coalesce(last, through)
    )
    parts = [np.empty(0, np.uint64)]
    for end, size, payload in connection.execute(query).all():
        held = from_bytes(payload)["hash"].to_numpy()
        start = end - size
        parts.append(held[max(after - start, 0) : max(through - start, 0)])
    return np.concatenate(parts)


def any_timeless(connection: Connection) -> bool:
    return connection.scalar(sa.select(_row.through).where(TIMELESS).limit(1)) is not None


def spans(connection: Connection) -> dict[tuple[str, str], MinuteRanges]:
    """The minutes whose ids are `sealed` or `forgotten`, by scope and by that word."""
    rows = connection.execute(sa.select(id_spans)).all()
    return {(scope, kind): [(a, b) for a, b in json.loads(text)] for scope, kind, text in rows}


def rewrite(
    connection: Connection, change: Callable[[pa.Table], pa.Table], *where: sa.ColumnElement[bool]
) -> None:
    """Changes each of these rows. The caller holds the store's lock, and sets `ids_rewritten`."""
    for through, table in _tables(connection, *where):
        changed = change(table)
        this = _row.through == through
        if not len(changed):
            connection.execute(seen_ids.delete().where(this))
        elif changed is not table:
            connection.execute(seen_ids.update().where(this), fingerprint_row(changed))


def free(connection: Connection, scope: str, start: int, end: int) -> None:
    """Forgets a scope's records of the minutes in [start, end), so that they may count again."""

    def without(table: pa.Table) -> pa.Table:
        minute = table["minute"].to_numpy()
        freed = _is_of(table, scope) & (minute >= start) & (minute < end)
        return table.filter(~freed) if freed.any() else table

    rewrite(connection, without, _row.first < end, _row.last >= start)
    for (spanned, kind), held in spans(connection).items():
        if spanned == scope:
            before = [(first, min(last, start)) for first, last in held if first < start]
            after = [(max(first, end), last) for first, last in held if last > end]
            _save_spans(connection, scope, kind, before + after)


def any_set_aside(connection: Connection, scope: str, ids: Hashes) -> Bools:
    """Which of these joined records had come before an earlier deletion."""
    found = np.zeros(len(ids), bool)
    for _, table in _tables(connection, _row.first == 0) if len(ids) else ():
        found |= np.isin(ids ^ salt_of(scope + _ASIDE), table["hash"].to_numpy())
    return found


def set_aside(connection: Connection, scope: str, but: Hashes) -> None:
    """Lets a scope's joined records count again, but for those with these ids."""

    def moved(table: pa.Table) -> pa.Table:
        ids = table["hash"].to_numpy() ^ salt_of(scope)
        goes = _is_of(table, scope) & ~np.isin(ids, but)
        if not goes.any():
            return table
        aside = scope + _ASIDE
        part = Fingerprints(aside, ids[goes] ^ salt_of(aside), table["minute"].to_numpy()[goes])
        return pa.concat_tables([table.filter(~goes), fingerprint_table([part])]).combine_chunks()

    rewrite(connection, moved, _row.first == 0)


def tidy(connection: Connection, keep: int, expired_before: int) -> None:
    """Drops what is past keeping, and joins the small rows at the end into one."""
    total = connection.execute(sa.select(head.c.ids_seen).with_for_update()).scalar_one()
    expired = _row.loaded == sa.true(), ~TIMELESS, _row.last < expired_before
    connection.execute(seen_ids.delete().where(*expired))
    streamed = pages(connection, False, 0, total)
    held_by_newest = np.cumsum([page.size for page in reversed(streamed)])
    needed = int(held_by_newest.searchsorted(max(keep, STREAMED_KEPT))) + 1
    surplus, kept = streamed[:-needed], streamed[-needed:]
    if surplus:
        forget(connection, _row.loaded == sa.false(), _row.through <= surplus[-1].through)
    _join_small_rows(connection, kept, total)


def _join_small_rows(connection: Connection, streamed: list[Page], total: int) -> None:
    """Each commit adds a row, and a commit may hold a single record."""
    small, after = 0, total
    for page in reversed(streamed):
        if page.through != after or page.size >= _SMALL:
            break
        small += 1
        after = page.after
    if small > _SMALL_ROWS:
        query = sa.select(_row.hashes).where(_row.through > after).order_by(_row.through)
        table = pa.concat_tables(map(from_bytes, connection.scalars(query))).combine_chunks()
        connection.execute(seen_ids.delete().where(_row.through > after))
        row = fingerprint_row(table) | {"through": total, "loaded": False}
        connection.execute(seen_ids.insert(), row)


def forget(connection: Connection, *where: sa.ColumnElement[bool]) -> None:
    """Deletes these rows, and notes the minutes of their decisions as `forgotten`."""
    known = spans(connection)
    changed = set()
    for _, table in _tables(connection, *where):
        occupied = table.group_by(["scope", "minute"], use_threads=False).aggregate([])
        for scope, minute in zip(*occupied.to_pydict().values(), strict=True):
            if scope.endswith("/decisions"):
                known.setdefault((scope, "forgotten"), []).append((minute, minute + 1))
                changed.add(scope)
    for scope in changed:
        _save_spans(connection, scope, "forgotten", joined(known[scope, "forgotten"], _GAP_MINUTES))
    connection.execute(seen_ids.delete().where(*where))


def _tables(
    connection: Connection, *where: sa.ColumnElement[bool]
) -> Iterator[tuple[int, pa.Table]]:
    for through in connection.scalars(sa.select(_row.through).where(*where)).all():
        query = sa.select(_row.hashes).where(_row.through == through)
        yield through, from_bytes(connection.execute(query).scalar_one())


def _is_of(table: pa.Table, scope: str) -> np.ndarray:
    is_of: np.ndarray = pc.equal(table["scope"].cast(pa.string()), scope).to_numpy()
    return is_of


def _save_spans(connection: Connection, scope: str, kind: str, held: MinuteRanges) -> None:
    connection.execute(id_spans.delete().where(id_spans.c.scope == scope, id_spans.c.kind == kind))
    if held:
        row = {"scope": scope, "kind": kind, "spans": json.dumps(held)}
        connection.execute(id_spans.insert(), row)


def secret_path(store: Store) -> Path:
    """Where the secret is kept unless the settings give it."""
    if store.path:
        return store.path.with_name(f"{store.path.name}.secret")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "fairmon/secret"


def has_secret(store: Store) -> bool:
    with store.reading() as connection:
        return connection.scalar(sa.select(tables.head.c.secret_check)) is not None


def hasher_for(store: Store, settings: Settings) -> IdHasher:
    """Makes the secret when ids first need one. Refuses one that is not the store's."""
    with store.reading() as connection:
        head = connection.execute(sa.select(tables.head)).one()
    if head.secret_check is None:
        if not any(model.fields.id for model in settings.models):
            return IdHasher()
        head = _set_secret(store, settings)
    secret = _read(store, settings)
    if secret is None:
        raise InputError(
            f"secret: this store's ids are hashed with a secret, and {secret_path(store)} is"
            " missing. Put that file back, or give its text as `secret: ${FAIRMON_SECRET}`."
            f" {_LOST}"
        )
    if _check_of(secret) != head.secret_check:
        given = "the settings' one" if settings.secret else f"the one in {secret_path(store)}"
        raise InputError(
            f"secret: this store's ids are hashed with another secret than {given}. Every replica"
            f" and every backfill needs the one that the store began with. {_LOST}"
        )
    return IdHasher(secret, head.sealed)


def _set_secret(store: Store, settings: Settings) -> sa.Row[Any]:
    """Makes the store recognise a secret, unless another process just has. Returns `head`."""
    with store.transaction() as connection:
        head = lock(connection)
        if head.secret_check is not None:
            return head
        secret = _read(store, settings) or _make(secret_path(store))
        sealed = any_timeless(connection) or joins.any_waiting(connection)
        if sealed:
            _seal(connection, IdHasher(secret))
        values = {"secret_check": _check_of(secret), "sealed": sealed}
        connection.execute(tables.head.update(), values | {"ids_rewritten": head.revision})
        head = connection.execute(sa.select(tables.head)).one()
    if sealed:
        erase_free_pages(store)
    return head


def _seal(connection: Connection, hasher: IdHasher) -> None:
    """Hashes under the public key are hashed once more, since the ids themselves are not known."""

    def sealed(table: pa.Table) -> pa.Table:
        return table.set_column(0, "hash", [hasher.seal(table["hash"].to_numpy())])

    rewrite(connection, sealed, TIMELESS)
    joins.rehash(connection, hasher.seal)


def erase_free_pages(store: Store) -> None:
    """Rewrites a SQLite file, in which what was deleted would otherwise stay."""
    if store.is_sqlite:
        with store.reading() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _check_of(secret: str) -> str:
    return f"{IdHasher(secret).hash(pa.array(['the check of the secret']))[0]:016x}"


def _read(store: Store, settings: Settings) -> str | None:
    if settings.secret:
        return settings.secret.get_secret_value().strip()
    path = secret_path(store)
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").strip() or None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"secret: {path} cannot be read: {error.strerror}") from None


def _make(path: Path) -> str:
    secret = secrets.token_urlsafe(32)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with path.open("w") as file:
            print(secret, file=file, flush=True)
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(
            f"secret: {path} cannot be created: {error.strerror}. Give 32 or more random"
            " characters as `secret: ${FAIRMON_SECRET}`"
        ) from None
    return secret
