"""One contract, on SQLite and on PostgreSQL."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from monitor.errors import InputError
from monitor.sources.kafka.client import Partition
from monitor.store import positions, record, tables, watches
from monitor.store.positions import Position, PositionMovedError
from monitor.store.store import Store
from tests.simulation import MODEL, MONDAY, Traffic, load, settings_of, stored
from tests.store.ingesting import Stream

SETTINGS, NOW = settings_of(), MONDAY + 86_400
LOANS, PARTITION = SETTINGS.models[0], Partition("decisions", 0)


DECISION = {"ts": MONDAY, "group": "r", "approved": 1, "n": 1}


def test_the_migrations_make_the_tables_that_the_code_uses(any_store):
    assert watches.alerts.metadata is record.record.metadata is tables.metadata
    with any_store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_counts_are_kept_only_if_the_position_is_still_where_the_batch_began(any_store):
    start, end = {PARTITION: Position("t", 0, 0)}, {PARTITION: Position("t", 1, NOW)}
    with any_store.transaction() as connection:
        positions.move(connection, {}, start)

    def write():
        stream = Stream(any_store, SETTINGS, NOW)
        with stream.ingest.counting(stream.batch([DECISION]), str) as (connection, _):
            positions.move(connection, start, end)

    write()
    with pytest.raises(PositionMovedError):
        write()
    assert stored(any_store, LOANS) == {("group", "r"): (1, 1)}


def test_writers_in_several_processes_lose_nothing(any_store, store_url):
    def write_ten(_):
        with closing(Store(store_url)) as store:
            stream = Stream(store, SETTINGS, NOW)
            for _ in range(10):
                stream.send([DECISION])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_ten, range(4)))
    assert stored(any_store, LOANS) == {("group", "r"): (40, 40)}


def test_a_store_from_a_newer_release_is_refused_and_left_alone(any_store, store_url):
    with any_store.transaction() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer fairmon"):
        Store(store_url)
    with any_store.reading() as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == "9999"


def test_counts_of_another_meaning_are_kept_apart_and_found_again(any_store):
    load(any_store, SETTINGS, Traffic(24).frame(), NOW)
    before, other = (
        stored(any_store, LOANS),
        settings_of(outcome={"field": "approved", "favorable": [0]}),
    )
    assert stored(any_store, other.models[0]) == {}
    load(any_store, other, Traffic(2).frame(), NOW)
    assert stored(any_store, settings_of(floor=0.9, owner="risk").models[0]) == before


def test_a_sqlite_backup_restores(store, fairmon, write, tmp_path):
    load(store, SETTINGS, Traffic(24).frame(), NOW)
    path = write("f.yaml", {"store": f"sqlite:///{tmp_path}/fairmon.db", "models": [MODEL]})
    assert fairmon("backup", tmp_path / "copy.db", "-c", path).status == 0
    with closing(Store(f"sqlite:///{tmp_path}/copy.db")) as copy:
        assert stored(copy, LOANS) == stored(store, LOANS) != {}
    assert fairmon("backup", tmp_path / "copy.db", "-c", path).status == 2


def test_a_postgresql_dump_restores(postgres, postgres_url):

    target = postgres.create_database()
    with closing(Store(postgres_url)) as store:
        load(store, SETTINGS, Traffic(24).frame(), NOW)
        dump = subprocess.check_output(
            [postgres.programs / "pg_dump", "--format=custom", postgres_url]
        )
        subprocess.run(
            [postgres.programs / "pg_restore", "--dbname", target], input=dump, check=True
        )
        with closing(Store(target)) as copy:
            assert stored(copy, LOANS) == stored(store, LOANS) != {}
