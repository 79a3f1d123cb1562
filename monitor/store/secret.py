"""The secret that ids are hashed with. It is never in the store, which only recognises it."""

import os
import secrets
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.counting.ids import IdHasher
from monitor.errors import InputError
from monitor.store import joins, seen_ids, tables
from monitor.store.store import Store, lock

_LOST = "If it is lost, `fairmon counts forget-ids` keeps the counts and starts the ids afresh"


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
        sealed = seen_ids.any_timeless(connection) or joins.any_waiting(connection)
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

    seen_ids.rewrite(connection, sealed, seen_ids.TIMELESS)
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
