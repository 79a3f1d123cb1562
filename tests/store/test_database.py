"""The databases as they are really deployed: behind a pooler, in pairs, old, or oddly encoded."""

import os
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa

from monitor.errors import InputError, StoreUnavailableError
from monitor.store.database import Database
from tests.services.daemon import Fairmon
from tests.services.programs import ALL_REQUIRED, free_port, wait_for

MODEL = {
    "name": "貸付",
    "fields": {"id": "id"},
    "outcome": {"field": "ok", "favorable": [1]},
    "attributes": ["group"],
    "joins": {"groups": {}},
}


def ask(url, query):
    with closing(Database(url)) as database, database.reading() as connection:
        return connection.scalar(sa.text(query))


def count_and_join(folder, store, **popen):
    """Twelve commits: psycopg would prepare a statement at its sixth use."""
    with Fairmon(folder, {"store": store, "models": [MODEL]}, **popen) as daemon:
        for number in range(6):
            daemon.post({"id": number, "ok": number % 2})
            daemon.post({"id": number, "group": "女性"}, "groups")
        wait_for(lambda: daemon.value("fairmon_last_evaluation_timestamp_seconds"))
    assert '"level":"error"' not in daemon.log.read_text()
    return daemon.stored()[("group", "女性")]


@pytest.mark.slow
def test_counting_works_through_pgbouncer_in_a_sql_ascii_database(tmp_path, postgres, pgbouncer):
    url = pgbouncer.url_of(postgres.create_database("SQL_ASCII"))
    assert count_and_join(tmp_path, url.replace("postgresql:", "postgres:")) == (6, 3)


def test_timeouts_hold_through_pgbouncer_and_do_not_reach_its_other_clients(
    postgres_url, pgbouncer
):
    url = pgbouncer.url_of(postgres_url)
    assert ask(url, "SHOW idle_in_transaction_session_timeout") == "15s"
    with closing(Database(url)) as database:
        with database.transaction():
            pass
        for _ in range(4):
            with database.engine.connect() as other:
                assert other.scalar(sa.text("SHOW statement_timeout")) == "0"


def test_options_in_the_url_win_over_the_timeouts(postgres_url):
    url = f"{postgres_url}?options=-c%20statement_timeout%3D7s"
    assert ask(url, "SHOW statement_timeout") == "7s"


def test_of_several_hosts_one_that_answers_and_takes_writes_is_used(postgres_url):
    url = postgres_url.replace("@", f"@127.0.0.1:{free_port()},")
    assert ask(url, "SELECT count(*) FROM alembic_version") == 1
    with pytest.raises(StoreUnavailableError):
        Database(f"{url}?options=-c%20default_transaction_read_only%3Don")


def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    with pytest.raises(InputError, match="encoding is LATIN1"):
        Database(postgres.create_database("LATIN1"))


@pytest.mark.parametrize("password", ["a@s3cret", "a/s3cret", "s3cret/a", "%s3cret", "s3cret%00"])
def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(InputError, match="%40") as refusal:
        Database(f"postgresql://user:{password}@127.0.0.1:1/database")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.slow
def test_counting_works_on_sqlite_3_34(tmp_path):
    library = os.environ.get("FAIRMON_TEST_OLD_SQLITE")
    if not library:
        (pytest.fail if ALL_REQUIRED else pytest.skip)(
            "set FAIRMON_TEST_OLD_SQLITE to the libsqlite3.so.0 of SQLite 3.34"
        )
    # Python's module also links to newer functions, which fairmon never calls.
    maps = subprocess.check_output(
        [sys.executable, "-c", "import sqlite3; print(open('/proc/self/maps').read())"], text=True
    )
    newer = next(word for word in maps.split() if "libsqlite3" in word)
    env = os.environ | {"LD_PRELOAD": f"{library} {newer}"}
    show = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    assert subprocess.check_output(show, env=env, text=True).startswith("3.34.")
    assert count_and_join(tmp_path, f"sqlite:///{tmp_path}/old.db", env=env) == (6, 3)
