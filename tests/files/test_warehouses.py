"""History where it lives: Hive folders, Delta tables, object stores and databases."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from monitor.sources.files import Location, read_files
from tests.services.programs import free_port

MODEL = {
    "name": "m",
    "fields": {"time": "ts"},
    "outcome": {"field": "decision", "favorable": ["approved"]},
    "attributes": ["sex"],
}
ALL = "SELECT * FROM decisions"


def decisions(day, size=200):
    """Dated by the hour, so that many rows are exactly alike."""
    rng = np.random.default_rng([day, size])
    hours = pd.to_timedelta(rng.integers(24, size=size), "h")
    return pd.DataFrame(
        {
            "ts": pd.Timestamp(2026, 3, day, tz="UTC") + hours,
            "day": f"2026-03-{day:02}",
            "sex": rng.choice(["f", "m"], size),
            "decision": rng.choice(["approved", "denied"], size),
            "income": rng.integers(1, 9, size),
        }
    )


WEEK = pd.concat(map(decisions, range(1, 8)), ignore_index=True)


def recount(frame):
    approved = (frame.decision == "approved").groupby(frame.sex)
    return {group: (rows.sum(), len(rows)) for group, rows in approved}


@pytest.fixture
def config(write, tmp_path):
    return write("f.yaml", {"store": f"sqlite:///{tmp_path}/store.db", "models": [MODEL]})


@pytest.fixture
def audited(fairmon, config):
    """(favourable, all) by group, in the sources or else in the store."""

    def run(*sources):
        done = fairmon("audit", *sources, "-c", config, "--format", "json")
        assert done.status == 0, done.error
        (row,) = done.json["comparisons"]
        reference = row["reference_favorable"], row["reference_n"]
        return {row["group"]: (row["favorable"], row["n"]), row["reference"]: reference}

    return run


class Table:
    """A table `decisions` in PostgreSQL or SQLite."""

    def __init__(self, url):
        self.url, self.is_sqlite = url, url.startswith("sqlite")
        kind = "text" if self.is_sqlite else "timestamptz"
        self.run(
            f"CREATE TABLE decisions (ts {kind}, day date, sex text, decision text, income int)"
        )

    def run(self, statement):
        path = self.url.removeprefix("sqlite:///")
        with closing(sqlite3.connect(path) if self.is_sqlite else psycopg.connect(path)) as opened:
            opened.execute(statement)
            opened.commit()

    def add(self, frame):
        rows = map(repr, frame.astype(str).itertuples(index=False, name=None))
        self.run(f"INSERT INTO decisions VALUES {', '.join(rows)}")


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.server)])
def table(request, tmp_path):
    if request.param == "sqlite":
        return Table(f"sqlite:///{tmp_path}/warehouse.db")
    return Table(request.getfixturevalue("postgres_url"))


def test_folders_names_are_columns_however_the_files_are_named(audited, tmp_path):
    WEEK.to_parquet(lake := tmp_path / "lake", partition_cols=["day", "sex"])
    (lake / "_SUCCESS").write_text("{}")
    assert audited(lake) == audited(*lake.glob("*/*/*")) == recount(WEEK)
    assert audited(lake / "day=2026-03-02") == recount(decisions(2))


def test_folders_names_are_decoded_and_may_be_null(tmp_path):
    frame = pd.DataFrame({"race": ["A/B & c", None], "y": [1, 0]})
    frame.to_parquet(tmp_path / "lake", partition_cols=["race"])
    batches = read_files([tmp_path / "lake"], ["Race"])
    assert [batch.columns["Race"].to_pylist() for batch in batches] == [["A/B & c"], [None]]


def changed_delta(folder):
    """Updated, thinned, checkpointed and given a column; and its rows as they then are."""
    write_deltalake(folder, WEEK.drop(columns="income"), partition_by=["day", "sex"])
    DeltaTable(folder).update(
        {"decision": "'denied'"}, predicate="sex = 'f' AND day < '2026-03-03'"
    )
    DeltaTable(folder).create_checkpoint()
    DeltaTable(folder).delete("day = '2026-03-07'")
    write_deltalake(folder, decisions(8), mode="append", schema_mode="merge")
    return DeltaTable(folder).to_pandas()


def test_a_delta_table_is_its_live_files(audited, fairmon, config, tmp_path):
    live = changed_delta(delta := tmp_path / "lake" / "delta table")
    assert audited(delta) == recount(live)
    assert audited(delta / "day=2026-03-01") == recount(live[live.day == "2026-03-01"])
    incomes = [batch.columns["income"] for batch in read_files([delta], ["income"])]
    assert sum(len(column) - column.null_count for column in incomes) == 200
    assert "Delta table delta table/" in fairmon("audit", delta.parent, "-c", config).error


def test_tables_whose_files_would_be_misread_are_refused(fairmon, config, tmp_path):
    vectors = {"delta.enableDeletionVectors": "true"}
    write_deltalake(tmp_path / "delta", WEEK, configuration=vectors)
    assert "deletionVectors" in fairmon("audit", tmp_path / "delta", "-c", config).error
    (tmp_path / "ice" / "metadata").mkdir(parents=True)
    (tmp_path / "ice" / "metadata" / "v1.metadata.json").write_text("{}")
    assert "Iceberg" in fairmon("audit", tmp_path / "ice", "-c", config).error


@pytest.mark.slow
@pytest.mark.server
def test_an_object_store(audited, fairmon, config, object_store, tmp_path):
    WEEK.to_parquet(tmp_path / "lake" / "hive", partition_cols=["day", "sex"])
    live = changed_delta(tmp_path / "lake" / "delta")
    WEEK.to_csv(tmp_path / "lake" / "a week.csv.gz")
    lake = object_store.upload(tmp_path / "lake")
    hive = object_store.url(f"{lake}/hive")
    assert audited(hive) == audited(object_store.url(f"{lake}/a week.csv.gz")) == recount(WEEK)
    assert audited(object_store.url(f"{lake}/delta/")) == recount(live)
    assert "field: sex" in fairmon("init", hive).out

    page = tmp_path / "page.html"
    runs = [
        fairmon("audit", hive, "-c", config, "--html", page),
        fairmon("backtest", hive, "-c", config),
        fairmon("audit", object_store.url(f"{lake}/nothing"), "-c", config),
        fairmon("audit", object_store.url(f"{lake}/hive", "wrong-secret"), "-c", config),
        fairmon("audit", hive + "&unknown=secret", "-c", config),
    ]
    assert [done.status for done in runs] == [0, 0, 2, 2, 2]
    assert "secret" not in page.read_text() + "".join(done.out + done.error for done in runs)


def test_a_query(audited, fairmon, config, table):
    table.add(WEEK)
    assert audited(table.url, "--query", ALL) == recount(WEEK)
    odd = f"{ALL} WHERE decision LIKE '%e%' AND sex <> ':x' AND day = '2026-03-02'; -- a day\n"
    assert audited(table.url, "--query", odd) == recount(decisions(2))
    backtest = fairmon("backtest", table.url, "--query", ALL, "-c", config, "--format", "json")
    assert backtest.json["rows"]["counted"] == len(WEEK)
    assert "field: decision" in fairmon("init", table.url, "--query", ALL).out
    for query, cause in (
        ("SELECT sex, ts FROM decisions", "there is no column 'decision'"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("DELETE FROM decisions RETURNING *", "the query failed"),
    ):
        assert cause in fairmon("audit", table.url, "--query", query, "-c", config).error
    assert "needs --query" in fairmon("audit", table.url, "-c", config).error
    assert audited(table.url, "--query", ALL) == recount(WEEK)


def test_postgresql_sends_only_the_used_columns_as_they_are(postgres_url):
    query = """SELECT E'a,"b"\\n' AS "Odd ""name", i > 1 AS yes, nullif(i, 2) AS n,
        1 / (i - i) AS unused FROM generate_series(1, 2) i"""
    source = Location(postgres_url.replace("postgresql", "postgres"), query)
    (batch,) = read_files([source], ['odd "name', "yes", "n"])
    assert pa.table(dict(batch.columns)).to_pydict() == {
        'odd "name': ['a,"b"\n'] * 2,
        "yes": ["false", "true"],
        "n": ["1", None],
    }
    (batch,) = read_files([source], ["n"])
    assert batch.columns["n"].to_pylist() == ["1", None]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/db",
        "postgresql://me:a@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/a@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=a@hunter2",
        "nodialect://me:hunter2@127.0.0.1:{port}/db",
        "jdbc:postgresql://127.0.0.1:{port}/db;password=hunter2",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_message_holds_a_password(fairmon, config, url):
    done = fairmon("audit", url.format(port=free_port()), "--query", ALL, "-c", config)
    assert done.status == 2
    assert "hunter2" not in done.out + done.error
