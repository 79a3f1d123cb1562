"""The stores that releases wrote open whole.

`release_*.json.gz` have the rows that each stored for DECISIONS and the first ten's outcomes, and
one made-up incident. Release 0.2.0 got the decisions under an Idempotency-Key, and also loaded
QUERY up to 4 January for the model CARDS.
"""

import base64
import gzip
import itertools
import json
import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
import yaml
from alembic import command, config

from monitor.config.load import load_settings, validate
from monitor.config.records import Kind
from monitor.config.settings import Settings
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import Facet
from monitor.counting.ids import IdHasher
from monitor.store import database, record, watches
from monitor.store.deletion import delete_period
from monitor.store.store import Store
from tests.cases.product import ClockedDaemon, pages
from tests.simulation import MONDAY, stored
from tests.store.ingesting import Stream
from tests.store.test_posts import answers_to, post

NOW = MONDAY + 5 * 86_400
MODEL = {
    "name": "loans",
    "fields": {"time": "ts", "id": "id", "score": "score"},
    "outcome": {"field": "decision", "favorable": ["approved"]},
    "attributes": ["sex"],
    "truth": {"field": "repaid", "favorable": [1], "due": "14d"},
    "joins": {"outcomes": {"keep": "5200w"}},
}
SECRET = "a secret for the tests"
SETTINGS = validate(Settings, {"models": [MODEL], "secret": SECRET})
(LOANS,) = SETTINGS.models
CARDS = {name: MODEL[name] for name in ("outcome", "attributes")}
CARDS |= {"name": "cards", "fields": {"time": "ts"}}
QUERY = "SELECT * FROM decisions WHERE date(ts, 'unixepoch') < '{}'"
RELEASES = {"0004": "release_0_1_0.json.gz", "0007": "release_0_2_0.json.gz"}
DECISIONS = [
    {
        "id": 100_000_000 + number,
        "ts": MONDAY + number * 3600,
        "sex": ["F", "M", "Decline to state"][number % 3],
        "score": (number % 50 + 25.5) / 100,
        "decision": "approved" if number % 50 >= 25 else "declined",
    }
    for number in range(120)
]
COUNTS = {
    ("sex", group): (40, sum(record["decision"] == "approved" for record in DECISIONS[first::3]))
    for first, group in enumerate(["F", "M", "unknown"])
}


@pytest.fixture
def store_format():
    return "0004"


@pytest.fixture
def old_store(store_url, store_format):
    """The URL of a store in that format."""
    tables = json.loads(
        gzip.decompress(Path(__file__).with_name(RELEASES[store_format]).read_bytes())
    )
    with closing(Store(store_url, migrate=False)) as store, store.transaction() as connection:
        alembic = config.Config(attributes={"connection": connection})
        alembic.set_main_option(
            "script_location", str(Path(database.__file__).with_name("migrations"))
        )
        command.upgrade(alembic, store_format)
        for name, rows in tables.items():
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(table.delete())
            for row in rows:
                blobs = {
                    k: base64.b64decode(v["base64"]) for k, v in row.items() if type(v) is dict
                }
                connection.execute(table.insert(), row | blobs)
            if not store.is_sqlite and "id" in table.c:
                sequence = sa.func.pg_get_serial_sequence(name, "id")
                connection.execute(sa.select(sa.func.setval(sequence, 1000)))
    return store_url


def true_outcomes(store, model):
    return Breakdown.of(store.read(model, Facet.TRUTH), model.attributes[0].field).totals


def assert_whole(url):
    with closing(Store(url)) as store:
        stream = Stream(store, SETTINGS, NOW)
        assert stream.send(DECISIONS).rejected == {"duplicate": 120}
        assert stored(store, LOANS) == COUNTS
        outcomes = [{"id": decision["id"], "repaid": 1} for decision in DECISIONS[:30]]
        stream.send(outcomes, Kind.OUTCOMES)
        assert [rate.n for rate in true_outcomes(store, LOANS).values()] == [10, 10, 10]
        scores = Breakdown.of(store.read(LOANS, Facet.SCORE), "sex")
        assert scores.sum.sum() == pytest.approx(sum(record["score"] for record in DECISIONS))
        with store.reading() as connection:
            assert watches.alert(connection, "0123456789ab")["ledger"] == store.ledger_of(LOANS)


@pytest.mark.parametrize("store_format", RELEASES)
def test_counts_ids_waiting_decisions_and_incidents_are_all_there(old_store):
    assert_whole(old_store)


@pytest.mark.parametrize("store_format", ["0007"])
def test_a_request_from_before_the_upgrade_counts_again_only_once_it_is_deleted(old_store):
    with closing(Store(old_store)) as store:
        ingest, request = Stream(store, SETTINGS, NOW).ingest, post(DECISIONS, key="first")
        assert answers_to(ingest, request)[0]["counted"] == 120
        day = MONDAY + 86_400, MONDAY + 2 * 86_400
        delete_period(store, record.Entry(NOW, "loans", "me", "delete", "bad", None, *day))
        assert answers_to(ingest, request)[0]["counted"] == 24
        assert stored(store, LOANS) == COUNTS


@pytest.mark.parametrize("store_format", ["0007"])
def test_a_query_knows_the_rows_that_it_loaded_before_the_upgrade(
    old_store, fairmon, write, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("warehouse.db")) as warehouse:
        pd.DataFrame(DECISIONS).to_sql("decisions", warehouse)
    config = write("f.yaml", {"store": old_store, "models": [CARDS], "secret": SECRET})
    backfill = "backfill", "sqlite:///warehouse.db", "-c", config, "--format", "json", "--query"
    for until, new in (("2024-01-04", 0), ("2024-01-05", 24), ("2024-01-06", 24)):
        assert fairmon(*backfill, QUERY.format(until)).json["rows"]["counted"] == new


def upgrade_until(url, statement):
    counted = itertools.count()

    @sa.event.listens_for(sa.Engine, "before_cursor_execute")
    def die(*_):
        if next(counted) == statement:
            os.kill(os.getpid(), signal.SIGKILL)

    Stream(Store(url), SETTINGS, NOW)


@pytest.mark.slow
def test_an_upgrade_that_is_killed_at_any_point_can_be_run_again(old_store):
    for kills in itertools.count():
        process = multiprocessing.get_context("fork").Process(
            target=upgrade_until, args=(old_store, 5 * kills)
        )
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, kills > 8) == (0, True)
    assert_whole(old_store)


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_no_hash_under_the_public_key_is_left_in_the_file(old_store, tmp_path):
    public = IdHasher().hash(pa.array([decision["id"] for decision in DECISIONS[10:]]))

    def recovered():
        content = b"".join(path.read_bytes() for path in tmp_path.glob("fairmon.db*"))
        return sum(value.tobytes() in content for value in public)

    assert recovered() == 110
    assert_whole(old_store)
    assert recovered() == 0


def test_a_period_from_before_the_upgrade_can_be_corrected(old_store):
    with closing(Store(old_store)) as store:
        stream = Stream(store, SETTINGS, NOW)
        day = MONDAY + 86_400, MONDAY + 2 * 86_400
        assert (
            delete_period(store, record.Entry(NOW, "loans", "me", "delete", "bad", None, *day))
            == 24
        )
        assert stream.send(DECISIONS).counted == 24
        assert stored(store, LOANS) == COUNTS


def test_check_reads_the_old_format_and_leaves_it(old_store, fairmon, write):
    def afresh(**outcome):
        model = MODEL | {"outcome": MODEL["outcome"] | outcome}
        path = write("new.yaml", {"store": old_store, "models": [model]})
        return fairmon("check", "-c", path, "--format", "json").json["starts_afresh"]

    assert afresh(unfavorable=["declined"]) == afresh(favorable=["approved", "yes"]) == {}
    assert "'approved' was counted as favourable" in afresh(favorable=["declined"])["loans"][0]
    with closing(Store(old_store, migrate=False)) as store, store.reading() as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == "0004"


def unpack_released(shared_data, store_format, tmp_path):
    """Puts the release's store in `tmp_path`, and gives the folder that it was kept in."""
    folder = shared_data.with_name("released") / store_format
    (tmp_path / "fairmon.db").write_bytes(gzip.decompress((folder / "fairmon.db.gz").read_bytes()))
    return folder


@pytest.mark.parametrize("store_format", RELEASES)
def test_the_store_that_was_kept_from_the_release(
    shared_data, tmp_path, monkeypatch, store_format, fairmon
):
    folder = unpack_released(shared_data, store_format, tmp_path)
    monkeypatch.chdir(tmp_path)
    settings = load_settings(folder / "fairmon.yaml")
    expected, (model,) = json.loads((folder / "expected.json").read_text()), settings.models
    with closing(Store(settings.store)) as store:
        stream = Stream(store, settings, expected["counted_already"]["ts"] + 60)
        assert stream.send([expected["counted_already"]]).rejected == {"duplicate": 1}
        counts = {"=".join(key): list(sums) for key, sums in stored(store, model).items()}
        assert expected["counts"].items() <= counts.items()
        before = {group: rate.n for group, rate in true_outcomes(store, model).items()}
        assert expected["true_outcomes"].items() <= before.items()
        stream.send(
            [{"id": id, "repaid": 1} for id in expected["waiting_for_outcomes"]], Kind.OUTCOMES
        )
        assert (
            sum(rate.n for rate in true_outcomes(store, model).values()) == sum(before.values()) + 5
        )
        with store.reading() as connection:
            assert all(watches.alert(connection, name) for name in expected["incidents"])
            texts = {entry.text for entry in record.entries(connection)}
        assert {expected["accepted"], *expected.get("record", ())} <= texts
    assert fairmon("record", "verify", "-c", folder / "fairmon.yaml").status == 0


@pytest.mark.parametrize(("store_format", "is_harm_open"), [("0004", False), ("0007", True)])
def test_harm_that_a_release_accepted_pages_if_it_lies_after_the_accepted_period(
    shared_data, tmp_path, store_format, is_harm_open
):
    folder = unpack_released(shared_data, store_format, tmp_path)
    settings = yaml.safe_load((folder / "fairmon.yaml").read_text())
    del settings["store"]
    last = json.loads((folder / "expected.json").read_text())["counted_already"]["ts"]
    daemon = ClockedDaemon(tmp_path, now=last + 3600, **settings).start()
    try:
        assert bool(pages(daemon.firing(), signal="di_drift")) == is_harm_open
    finally:
        daemon.stop()
