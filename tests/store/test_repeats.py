"""A record that is sent again counts once, and any other counts, whatever its id."""

from dataclasses import replace

import pyarrow as pa
import pytest
import sqlalchemy as sa

from monitor.config.records import Kind
from monitor.counting.counts import Facet
from monitor.counting.ids import IdHasher
from monitor.errors import InputError
from monitor.store import fingerprints, tables
from monitor.store.rollup import roll_up
from tests.store.ingesting import DAY, NOW, decisions, recount

SHORT_MEMORY = {"remember_ids": 1000}
WITH_OUTCOMES = {
    "truth": {"field": "paid", "favorable": [1], "due": "30d"},
    "joins": {"outcomes": {}},
}


def send_in_parts(site, records):
    stream = site.stream()
    return sum(stream.send(records[at : at + 500]).counted for at in range(0, len(records), 500))


@pytest.mark.parametrize("stream_runs_first", [False, True])
def test_a_stream_repeats_a_backfill_far_larger_than_its_memory(any_site, stream_runs_first):
    records = decisions(9000)
    stream = any_site.configure(SHORT_MEMORY).stream() if stream_runs_first else None
    any_site.configure(SHORT_MEMORY).backfill(records[:8000])
    if stream:
        assert stream.send(records[:10]).counted == 0
    roll_up(any_site.store, any_site.settings, NOW)
    assert send_in_parts(any_site, records) == 1000
    assert any_site.counts() == recount(records)


def test_a_backfill_repeats_a_stream_far_longer_than_its_memory(site):
    records = decisions(9000)
    send_in_parts(site.configure(SHORT_MEMORY), records[::-2])
    roll_up(site.store, site.settings, NOW)
    assert site.backfill(records)["rejected"] == {"duplicate": 4500}
    assert site.counts() == recount(records)
    assert not len(site.store.read(site.model, Facet.REJECTED))


def test_where_a_streams_ids_are_forgotten_a_backfill_leaves_its_minutes(site, monkeypatch):
    monkeypatch.setattr(fingerprints, "STREAMED_KEPT", 0)
    records = decisions(4000)
    send_in_parts(site.configure(SHORT_MEMORY), records[1000:])
    roll_up(site.store, site.settings, NOW)
    assert site.backfill(records)["rejected"] == {"already_streamed": 2000, "duplicate": 1000}
    assert site.counts() == recount(records)
    site.delete("2024-01-01", "2024-01-04")
    assert site.backfill(records)["counted"] == 4000


def test_small_commits_keep_their_ids_when_their_rows_are_joined(any_site):
    records, stream, behind = decisions(40), any_site.stream(), any_site.stream()
    for record in records:
        stream.send([record])
    roll_up(any_site.store, any_site.settings, NOW)
    with any_site.store.reading() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(tables.seen_ids)) == 1
    assert behind.send(records).counted == any_site.stream().send(records).counted == 0


@pytest.mark.parametrize("joins", [{}, WITH_OUTCOMES])
def test_ids_that_restart_each_day_all_count_and_a_retry_does_not(site, joins):
    records = [record | {"id": number % 100} for number, record in enumerate(decisions())]
    stream = site.configure(**joins).stream()
    assert stream.send(records[:150]).counted == stream.send(records[150:]).counted == 150
    assert stream.send(records).rejected == {"duplicate": 300}


def test_an_outcome_goes_to_the_latest_decision_of_its_id(site):
    first, second = decisions(2, id=7)
    stream = site.configure(**WITH_OUTCOMES).stream()
    stream.send([first])
    stream.send([second])
    stream.send([{"id": 7, "paid": 1}], Kind.OUTCOMES)
    assert site.store.read(site.model, Facet.TRUTH)["time"].to_pylist() == [second["ts"]]


@pytest.mark.parametrize(
    "change", [{"v": "1.10"}, {"score": 0.6}, {"sex": "M"}, {"decision": "yes"}]
)
def test_another_decision_of_the_same_id_and_second_counts(site, change):
    stream = site.configure(
        fields={"time": "ts", "id": "id", "version": "v", "score": "score"}
    ).stream()
    (record,) = decisions(1, v="1.1", score=0.5)
    respelled = record | {
        "id": str(record["id"]),
        "sex": " f",
        "score": "0.50",
        "ts": record["ts"] * 1000,
    }
    assert stream.send([record, record | change]).counted == 2
    assert stream.send([respelled]).rejected == {"duplicate": 1}


def test_without_times_a_retry_comes_within_hours_and_the_next_days_record_counts(site):
    records, stream = decisions(100), site.configure(fields={"id": "id"}).stream()
    counted = []
    for hours in (7.9, 8.1, 15, 24 + 7.9):
        stream.now = NOW + hours * 3600
        counted.append(stream.send(records).counted)
    assert counted == [100, 0, 0, 100]


def test_a_retry_is_known_after_attributes_are_added_and_removed(site):
    records = decisions(age=30)
    site.stream().send(records)
    assert site.configure(attributes=["age"]).stream(NOW + DAY).send(records).counted == 0


def test_a_copy_of_the_store_gives_no_id_away(site, tmp_path, fairmon):
    records = decisions(90)
    site.configure(**WITH_OUTCOMES).stream().send(records)
    done = fairmon("backup", tmp_path / "copy.db", "-c", site.config)
    copy, path = (tmp_path / "copy.db").read_bytes(), fingerprints.secret_path(site.store)
    ids = pa.array([record["id"] for record in records])
    assert all(value.tobytes() in copy for value in IdHasher(path.read_text().strip()).hash(ids))
    assert not any(value.tobytes() in copy for value in IdHasher().hash(ids))
    assert path.read_bytes().strip() not in copy
    assert path.stat().st_mode & 0o077 == 0
    assert "fairmon.db.secret" in "".join(done.error.split())


def test_a_missing_or_wrong_secret_is_refused_until_the_ids_are_forgotten(any_site):
    any_site.configure({"secret": "the first of two secrets"}).stream().send(decisions())
    for top in ({}, {"secret": "the second of two secrets"}):
        with pytest.raises(InputError, match=r"^secret: .*forget-ids") as refusal:
            any_site.configure(top).stream()
        assert "two secrets" not in str(refusal.value)
    assert any_site.run("counts", "forget-ids", "--by", "ops", "--reason", "lost").status == 0
    assert any_site.stream().send(decisions(1, ts=NOW)).counted == 1
    assert any_site.backfill(decisions())["rejected"] == {"already_streamed": 300}


def test_without_ids_no_secret_is_needed(site):
    site.configure(fields={"time": "ts"}).stream().send(decisions())
    assert not fingerprints.secret_path(site.store).exists()


@pytest.mark.parametrize(
    ("time", "table", "expected"),
    [
        ("ts", None, [14415317845005216444, 7710999361342764625]),
        (None, None, [14554928700094983798, 6653736177105198586]),
        ("ts", "loans", [14415317845005216444, 7710999361342764625, 12929931459055431396]),
    ],
)
def test_fingerprints_are_those_in_existing_stores(site, time, table, expected):
    fields = {"time": time, "id": "id", "score": "score", "version": "v"}
    attributes = ["sex", {"field": "age", "bins": [30]}]
    site.configure({"secret": "x" * 16}, fields=fields, attributes=attributes, shadow={"v": "next"})
    (live,) = decisions(1, score=0.25, v="1.10", age=41)
    stream = site.stream()
    batch = stream.batch([live, live | {"v": "next"}, live | {"id": None}])
    stream.ingest.write(replace(batch, table=table))
    with site.store.reading() as connection:
        assert fingerprints.hashes(connection, 0, 3).tolist() == expected
