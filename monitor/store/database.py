"""Connects to SQLite or PostgreSQL, and brings the schema up to date."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.errors import InputError, StoreUnavailableError

_MIGRATIONS = Path(__file__).parent / "migrations"
_MIGRATION_LOCK = 0x6661_6972
_WAIT_SECONDS = 30
# A replica that freezes inside a transaction must not hold the others' lock for long. They are
# set for each transaction, since PgBouncer refuses start-up options and shares its sessions.
_SET_TIMEOUTS = f"""
    SELECT set_config(name, timeout, true)
    FROM (VALUES ('idle_in_transaction_session_timeout', '15s'),
                 ('statement_timeout', '{_WAIT_SECONDS}s')) AS wanted (name, timeout)
    WHERE current_setting(name) = '0'
"""


class Database:
    """Any thread may use it. Whatever keeps it from answering raises StoreUnavailableError."""

    def __init__(self, url: str, *, create: bool = True, migrate: bool = True) -> None:
        """`migrate=False` leaves an older format as it is, for a daemon that still uses it."""
        self.is_sqlite = url.startswith("sqlite:")
        self.path = Path(sa.make_url(url).database or "") if self.is_sqlite else None
        self.engine = _sqlite(url, self.path, create) if self.path else _postgresql(url)
        try:
            self._check_format(migrate)
        except Exception:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Each statement sees one committed state."""
        try:
            with self.engine.connect() as connection:
                if not self.is_sqlite:
                    connection.exec_driver_sql(_SET_TIMEOUTS)
                yield connection
        except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", "it is busy")).partition("\n")[0]
            raise StoreUnavailableError(f"the store cannot be used: {cause}") from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits on leaving. After StoreUnavailableError, it may or may not have committed."""
        with self.reading() as connection:
            if self.is_sqlite:
                # A transaction that begins by reading could not wait for the write lock later.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def back_up(self, target: Path) -> None:
        if not self.is_sqlite:
            raise InputError("store: back up PostgreSQL with its own tools, such as pg_dump")
        try:
            target.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise InputError(f"{target} cannot be created: {error.strerror}") from None
        try:
            with self.reading() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(target.resolve()),))
        except BaseException:
            target.unlink()  # half a backup must not pass for one
            raise

    def close(self) -> None:
        self.engine.dispose()

    def _check_format(self, migrate: bool) -> None:
        known = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
        with self.reading() as connection:
            found = _schema_version(connection)
        if found is not None and found < known[0]:
            raise InputError(
                f"store: its format ({found}) is from before the first release; start a new store."
                " This one was not changed"
            )
        if found is not None and found not in known:
            raise InputError(
                f"store: its format ({found}) is from a newer fairmon, and this one reads up to"
                f" {known[-1]}; upgrade fairmon. The store was not changed"
            )
        if migrate and found != known[-1]:
            self._migrate(is_new=found is None)

    def _migrate(self, is_new: bool) -> None:
        # Alembic takes a third of a second to import, and is rarely needed.
        from alembic import command, config

        with self.transaction() as connection:
            if not self.is_sqlite:
                if is_new:
                    _require_unicode(connection)
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(alembic, "head")


def _schema_version(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return version


def _require_unicode(connection: Connection) -> None:
    """Else one group's name in another script could never be written, and would stop all counts."""
    encoding = connection.scalar(sa.text("SHOW server_encoding"))
    if encoding not in ("UTF8", "SQL_ASCII"):  # which keeps any bytes as they are
        raise InputError(
            f"store: the database's encoding is {encoding}, which cannot hold every name;"
            " create one with ENCODING 'UTF8'"
        )


def _sqlite(url: str, path: Path, create: bool) -> sa.Engine:
    if not path.is_file():
        if not create:
            raise InputError(f"store: {path} does not exist; `fairmon run` or `backfill` makes it")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
        except OSError as error:
            raise InputError(f"store: {path} cannot be created: {error.strerror}") from None
    engine = sa.create_engine(
        url,
        connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def _durable(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _postgresql(url: str) -> sa.Engine:
    try:
        parameters = _libpq_parameters(url)
    except ImportError:
        raise InputError("store: PostgreSQL needs fairmon's `postgres` extra installed") from None
    defaults: dict[str, Any] = {"connect_timeout": 5, "tcp_user_timeout": _WAIT_SECONDS * 1000}
    if "," in parameters.get("host", ""):
        defaults["target_session_attrs"] = "read-write"  # pass over a standby
    # Behind PgBouncer, the next transaction may get a session that lacks a prepared statement.
    fixed = {"client_encoding": "utf8", "prepare_threshold": None}
    return sa.create_engine(
        "postgresql+psycopg://",
        connect_args=defaults | parameters | fixed,
        pool_pre_ping=True,
        hide_parameters=True,
    )


def _libpq_parameters(url: str) -> dict[str, Any]:
    """libpq reads the URL, so any that psql takes will do. Its errors may quote the password."""
    import psycopg

    mistake = InputError(
        "store: write postgresql://user:password@host:5432/database, with any @, / or % in the"
        " password as %40, %2F or %25"
    )
    try:
        parameters = psycopg.conninfo.conninfo_to_dict(re.sub(r"^[\w+]+:", "postgresql:", url))
    except (psycopg.ProgrammingError, UnicodeError):
        raise mistake from None
    host, port, database = (str(parameters.get(name, "")) for name in ("host", "port", "dbname"))
    if "@" in host + database or not re.fullmatch(r"[\d,]*", port):
        raise mistake
    return parameters
