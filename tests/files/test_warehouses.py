"""History where it lives: Hive folders, Delta tables, object stores and databases."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import fs

from monitor.backfill import loads
from monitor.backfill.loader import Loader
from monitor.sources.files import Location, queries, read_files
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
    races = [race for batch in batches for race in batch.columns["Race"].to_pylist()]
    assert races == ["A/B & c", None]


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


@pytest.mark.parametrize(
    ("storage", "place"),
    [("i", "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"), ("u", "ab^-aqEH.-t@S}K{vb[*k^")],
)
def test_deletion_vectors_are_refused_once_they_are_used(
    audited, fairmon, config, tmp_path, storage, place
):
    vectors = {"delta.enableDeletionVectors": "true"}
    write_deltalake(delta := tmp_path / "delta", WEEK, configuration=vectors)
    assert audited(delta) == recount(WEEK)
    log = delta / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    vector = {"storageType": storage, "pathOrInlineDv": place, "sizeInBytes": 40, "cardinality": 6}
    next(one["add"] for one in actions if "add" in one)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    assert "it has deletion vectors" in fairmon("audit", delta, "-c", config).error


def test_a_column_of_single_bits_is_read_as_numbers(audited, config, tmp_path):
    config.write_text(config.read_text().replace("approved", "1"))
    bits = WEEK.assign(decision=[bytes([one]) for one in WEEK.decision == "approved"])
    bits.to_parquet(tmp_path / "bits.parquet")
    with closing(sqlite3.connect(tmp_path / "bits.db")) as database:
        bits.to_sql("decisions", database)
    query = f"sqlite:///{tmp_path}/bits.db", "--query", "SELECT * FROM decisions"
    assert audited(tmp_path / "bits.parquet") == audited(*query) == recount(WEEK)


def test_tables_whose_files_would_be_misread_are_refused(fairmon, config, tmp_path):
    (tmp_path / "ice" / "metadata").mkdir(parents=True)
    (tmp_path / "ice" / "metadata" / "v1.metadata.json").write_text("{}")
    assert "Iceberg" in fairmon("audit", tmp_path / "ice", "-c", config).error


@pytest.mark.slow
@pytest.mark.server
def test_an_object_store(audited, loaded, fairmon, config, object_store, tmp_path):
    WEEK.to_parquet(tmp_path / "lake" / "hive", partition_cols=["day", "sex"])
    live = changed_delta(tmp_path / "lake" / "delta")
    WEEK.to_csv(tmp_path / "lake" / "a week.csv.gz")
    lake = object_store.upload(tmp_path / "lake")
    hive = object_store.url(f"{lake}/hive")
    assert audited(hive) == audited(object_store.url(f"{lake}/a week.csv.gz")) == recount(WEEK)
    assert audited(object_store.url(f"{lake}/delta/")) == recount(live)
    assert "field: sex" in fairmon("init", hive).out
    assert [loaded(object_store.url(f"{lake}/hive/day=2026-03-01")), loaded(hive)] == [200, 1200]
    assert audited() == recount(WEEK)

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


@pytest.fixture
def loaded(fairmon, config):
    """The number of rows that a backfill counts."""

    def run(*sources):
        done = fairmon("backfill", *sources, "-c", config, "--format", "json")
        assert done.status == 0, done.error
        rows = done.json["rows"]
        assert rows["read"] == rows["counted"] + sum(rows["rejected"].values())
        return rows["counted"]

    return run


def delete(fairmon, config, start, end):
    flags = "--model", "m", "--from", start, "--to", end, "--by", "Ann", "--reason", "wrong"
    assert fairmon("counts", "delete", "-c", config, *flags).status == 0


def test_each_nights_partition_counts_once_however_it_is_named(audited, loaded, tmp_path):
    lake = tmp_path / "lake"
    for day in range(1, 8):
        for half in np.split(np.arange(200), 2):
            decisions(day).iloc[half].to_parquet(lake, partition_cols=["day"])
        partition = lake / f"day=2026-03-{day:02}"
        ways = [[partition], [lake], list(partition.iterdir())]
        assert [loaded(*ways[(day + turn) % 3]) for turn in range(3)] == [200, 0, 0]
    copy, late = shutil.copytree(lake, tmp_path / "copy"), decisions(7)[:30]
    late.to_parquet(copy, partition_cols=["day"])
    assert loaded(copy) == 30
    assert audited() == recount(pd.concat([WEEK, late]))


def test_equal_files_in_different_partitions_all_count(audited, loaded, tmp_path):
    alike = [decisions(1).assign(sex=sex, region=region) for sex in "fm" for region in "ns"]
    pd.concat(alike).to_parquet(tmp_path / "lake", partition_cols=["sex", "region"])
    files = sorted(tmp_path.glob("lake/*/*/*"))
    assert [loaded(*files[:2]), loaded(tmp_path / "lake")] == [400, 400]
    assert audited() == recount(pd.concat(alike))


@pytest.mark.parametrize("partitions", [None, ["day"]])
def test_a_delta_table_that_grows_and_is_compacted(audited, loaded, tmp_path, partitions):
    delta, late = tmp_path / "delta", decisions(1)[:30]
    for part in (decisions(1), decisions(2), late, decisions(3)):
        write_deltalake(delta, part, mode="append", partition_by=partitions)
        DeltaTable(delta).optimize.compact()
        assert [loaded(delta), loaded(delta)] == [len(part), 0]
    assert audited() == recount(DeltaTable(delta).to_pandas())


def test_a_changed_partition_waits_for_its_period_to_be_deleted(
    audited, fairmon, config, loaded, tmp_path
):
    write_deltalake(delta := tmp_path / "delta", WEEK[:400], partition_by=["day"])
    loaded(delta)
    DeltaTable(delta).update({"decision": "'denied'"}, predicate="sex = 'f' AND day = '2026-03-01'")
    write_deltalake(delta, decisions(3), mode="append")
    done = fairmon("backfill", delta, "-c", config)
    assert (done.status, audited()) == (2, recount(WEEK[:600]))
    assert "day=2026-03-01: " in done.error
    assert "counts delete" in done.error
    delete(fairmon, config, "2026-03-01", "2026-03-02")
    assert loaded(delta) == 200
    assert audited() == recount(DeltaTable(delta).to_pandas())


@pytest.mark.parametrize("first", ["lake", "lake/*/*"])
@pytest.mark.parametrize("second", ["lake", "lake/*/*"])
def test_a_partly_deleted_partition_is_restored(
    audited, fairmon, config, loaded, tmp_path, first, second
):
    WEEK.assign(month=3).to_parquet(tmp_path / "lake", partition_cols=["month"])
    loaded(*tmp_path.glob(first))
    delete(fairmon, config, "2026-03-02", "2026-03-04")
    assert [loaded(*tmp_path.glob(way)) for way in (second, first, second)] == [400, 0, 0]
    assert audited() == recount(WEEK)


def test_overlapping_queries_count_each_row_once(audited, loaded, table):
    for day in range(1, 5):
        table.add(decisions(day)[:150])
        table.add(decisions(day - 1)[150:] if day > 1 else decisions(5))
        recent = f"{ALL} WHERE day BETWEEN '2026-03-{max(day - 1, 1):02}' AND '2026-03-{day:02}'"
        assert loaded(table.url, "--query", recent) == (200 if day > 1 else 150)
    table.add(decisions(4)[150:])
    assert [loaded(table.url, "--query", ALL) for _ in range(2)] == [250, 0]
    assert audited() == recount(WEEK[:1000])


def test_queries_for_different_people_are_added(audited, loaded, table):
    table.add(WEEK)
    for condition in ("income < 4", "income >= 4"):
        loaded(table.url, "--query", f"{ALL} WHERE {condition} AND day > '2026-01-01'")
    assert audited() == recount(WEEK)


def add_products(table, products, clock_times=False, twins=False):
    """The same days for each product, which stands in `income`. Gives all rows."""
    table.run("ALTER TABLE decisions ALTER income TYPE text" if not table.is_sqlite else "SELECT 1")
    frames = []
    for number, product in enumerate(products):
        frame = pd.concat(decisions(day, 200 + number * (not twins)) for day in range(1, 6))
        seconds = np.random.default_rng(number).integers(3600, size=len(frame))
        times = frame.ts + pd.to_timedelta(seconds, "s") if clock_times else frame.ts.dt.floor("D")
        frames.append(frame.assign(ts=times, income=product))
    table.add(rows := pd.concat(frames, ignore_index=True))
    return rows


@pytest.mark.parametrize(
    ("products", "kind"),
    [
        (["pay now", "buy now pay later"], {}),
        (["pay now", "buy now pay later"], {"twins": True}),
        (["2026-01-01", "2026-02-01"], {}),
        (["2026-01-01", "2026-02-01"], {"clock_times": True}),
    ],
)
def test_queries_that_only_look_like_conditions_on_time_all_count(
    audited, loaded, table, products, kind
):
    rows = add_products(table, products, **kind)
    for product in products:
        query = f"{ALL} WHERE income = '{product}'"
        size = (rows.income == product).sum()
        assert [loaded(table.url, "--query", query) for _ in range(2)] == [size, 0]
    assert audited() == recount(rows)


def test_other_queries_rows_count_even_where_their_times_and_groups_are_the_same(
    audited, loaded, table
):
    cards = add_products(table, ["card"], clock_times=True)
    loans = cards.assign(
        income="loan", decision=cards.decision.sample(frac=1, random_state=0).values
    )
    table.add(loans)
    for product in ("card", "loan"):
        assert loaded(table.url, "--query", f"{ALL} WHERE income = '{product}'") == 1000
    assert audited() == recount(pd.concat([cards, loans]))


@pytest.mark.parametrize("name", ["export.parquet", "later.parquet"])
@pytest.mark.parametrize("unit", ["h", "D"])
def test_an_export_that_was_written_anew_waits_for_its_period_to_be_deleted(
    audited, loaded, fairmon, config, tmp_path, name, unit
):
    rows = WEEK.assign(ts=WEEK.ts.dt.floor(unit))
    rows[:700].to_parquet(tmp_path / "export.parquet")
    assert loaded(tmp_path / "export.parquet") == 700
    rows.to_parquet(tmp_path / name)
    done = fairmon("backfill", tmp_path / name, "-c", config)
    assert (done.status, "repeats decisions" in done.error) == (2, True)
    assert audited() == recount(rows[:700])
    delete(fairmon, config, "2026-03-01", "2026-03-08")
    assert loaded(tmp_path / name) == len(rows)
    assert audited() == recount(rows)


@pytest.mark.parametrize("hourly", [1, 3, 50])
def test_two_regions_files_are_added_even_if_their_traffic_is_regular(
    audited, loaded, tmp_path, hourly
):
    times = pd.date_range("2026-03-01", periods=500, freq="h", tz="UTC").repeat(hourly)
    regions = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        sex = rng.choice(["f", "m"], len(times), p=[0.1, 0.9])
        decision = rng.choice(["denied", "approved"], len(times), p=[0.05, 0.95])
        regions.append(pd.DataFrame({"ts": times, "sex": sex, "decision": decision}))
        regions[-1].to_parquet(tmp_path / f"{seed}.parquet")
        assert loaded(tmp_path / f"{seed}.parquet") == len(times)
    assert audited() == recount(pd.concat(regions))


def test_a_query_whose_totals_repeat_a_day_asks_for_a_source(fairmon, write, table, tmp_path):
    model = MODEL | {"fields": {"time": "day", "count": "n"}}
    config = write("n.yaml", {"store": f"sqlite:///{tmp_path}/store.db", "models": [model]})
    table.add(WEEK)
    totals = "SELECT day, sex, decision, count(*) AS n FROM decisions WHERE day {} GROUP BY 1, 2, 3"
    first, second = (
        fairmon("backfill", table.url, "--query", totals.format(days), "-c", config)
        for days in ("<= '2026-03-03'", ">= '2026-03-03'")
    )
    assert (first.status, second.status, "--source" in second.error) == (0, 2, True)
    assert fairmon("audit", "-c", config, "--format", "json").json["rows"]["counted"] == 600


def test_queries_under_one_source_count_each_row_once(audited, loaded, table):
    rows = add_products(table, ["card"])
    first_days = "SELECT ts, sex, decision FROM decisions WHERE day < '2026-03-03'"
    assert loaded(table.url, "--query", first_days, "--source", "cards") == 400
    assert loaded(table.url, "--query", ALL, "--source", "cards") == 600
    assert audited() == recount(rows)


@pytest.mark.parametrize("partitions", [None, ["day"]])
def test_containers_with_like_file_names_all_count(
    audited, loaded, tmp_path, monkeypatch, partitions
):
    frames = {"eu": decisions(1, 300), "us": decisions(1, 500)}
    for container, frame in frames.items():
        lake = tmp_path / container / "decisions"
        names = {"basename_template": "part-{i}.parquet", "partition_cols": partitions}
        pq.write_to_dataset(pa.table(frame), lake, **names)

    def from_uri(url):
        container = url.removeprefix("abfss://").partition("@")[0]
        return fs.SubTreeFileSystem(str(tmp_path / container), fs.LocalFileSystem()), "decisions"

    monkeypatch.setattr(fs, "FileSystem", SimpleNamespace(from_uri=from_uri))
    urls = [f"abfss://{container}@acct/decisions" for container in frames]
    assert [loaded(url) for url in urls * 2] == [300, 500, 0, 0]
    assert audited() == recount(pd.concat(frames.values()))


def test_a_query_counts_nothing_again_after_an_attribute_is_added(loaded, table, write, tmp_path):
    table.add(WEEK)
    loaded(table.url, "--query", ALL)
    model = MODEL | {"attributes": ["sex", "income"]}
    write("f.yaml", {"store": f"sqlite:///{tmp_path}/store.db", "models": [model]})
    assert loaded(table.url, "--query", ALL) == 0


def test_backfill_says_what_it_took_each_value_for_and_stores_no_password(
    fairmon, config, postgres_url, tmp_path
):
    table = Table(postgres_url)
    table.add(WEEK)
    table.run("UPDATE decisions SET decision = '(null)' WHERE income = 1")
    done = fairmon("backfill", postgres_url.replace("@", ":hunter2@"), "--query", ALL, "-c", config)
    assert "Favourable: 'approved'. Unfavourable: 'denied'. Missing: '(null)'." in done.out
    rejected = fairmon("rejected", "-c", config).out
    assert "postgresql://127.0.0.1" in rejected
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*"))
    assert b"hunter2" not in stored + (done.out + done.error + rejected).encode()


def test_a_load_in_pieces_can_be_cut_short_and_repeated(audited, loaded, table, monkeypatch):
    monkeypatch.setattr(queries, "_ROWS", 100)
    monkeypatch.setattr(loads, "PIECE_ROWS", 300)
    table.add(WEEK.sample(frac=1, random_state=0))
    commit, calls = Loader.commit, itertools.count()

    def failing(*arguments):
        if next(calls) == 2:
            raise ConnectionError
        return commit(*arguments)

    monkeypatch.setattr(Loader, "commit", failing)
    with pytest.raises(ConnectionError):
        loaded(table.url, "--query", ALL)
    assert [loaded(table.url, "--query", f"{ALL} ORDER BY ts") for _ in range(2)] == [800, 0]
    assert audited() == recount(WEEK)
