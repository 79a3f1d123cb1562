"""`fairmon counts delete` and `fairmon counts export`."""

import itertools

import pandas as pd
import pytest
import sqlalchemy as sa

from monitor.config.records import Kind
from monitor.counting.counts import Facet
from monitor.store import joins, record
from monitor.store.rollup import roll_up
from monitor.store.store import news_since
from tests.simulation import MONDAY
from tests.store.ingesting import DAY, NOW, decisions, recount

RIGHT = decisions()
SECOND_DAY = RIGHT[100:200]
WRONG = [*RIGHT[:100], *(r | {"decision": "no"} for r in SECOND_DAY), *RIGHT[200:]]
WITH_AND_WITHOUT_IDS = pytest.mark.parametrize(
    "fields", [{"time": "ts", "id": "id"}, {"time": "ts"}]
)


@WITH_AND_WITHOUT_IDS
def test_a_wrong_day_is_deleted_and_its_corrected_file_counts(any_site, fields):
    any_site.configure(fields=fields).backfill(WRONG)
    assert any_site.delete("2024-01-02", "2024-01-03").json["deleted"] == 100
    assert any_site.counts() == recount(RIGHT[:100] + RIGHT[200:])
    assert any_site.backfill(SECOND_DAY, name="corrected.csv")["counted"] == 100
    assert any_site.counts() == recount(RIGHT)
    with any_site.store.reading() as connection:
        (entry,) = record.periods(connection)
    assert entry[1:9] == (
        "loans",
        "risk",
        "delete",
        "wrong outcomes",
        None,
        MONDAY + DAY,
        MONDAY + 2 * DAY,
        None,
    )


@WITH_AND_WITHOUT_IDS
def test_a_longer_file_is_loaded_again_for_the_deleted_day_alone(site, fields):
    site.configure(fields=fields).backfill(RIGHT)
    site.delete("2024-01-02", "2024-01-03")
    assert [site.backfill(RIGHT)["counted"] for _ in range(2)] == [100, 0]
    assert site.counts() == recount(RIGHT)


@WITH_AND_WITHOUT_IDS
def test_a_copy_in_another_order_does_not_restore_the_day_twice(site, fields):
    copies = RIGHT, RIGHT[::-1], RIGHT[::2] + RIGHT[1::2]
    for records in copies[:2]:
        site.configure(fields=fields).backfill(records)
    site.delete("2024-01-02", "2024-01-03")
    assert sum(site.backfill(records)["counted"] for records in copies[::-1]) == 100
    assert site.counts() == recount(RIGHT)


def test_a_running_stream_and_its_readers_learn_of_a_deletion(any_site):
    stream, store, model = any_site.stream(), any_site.store, any_site.model
    stream.send(RIGHT)
    revision = store.revision()
    any_site.delete("2024-01-02", "2024-01-03")
    roll_up(store, any_site.settings, NOW)
    news = news_since(store, revision, [Facet.TOTAL])
    assert news.unknown_since[store.series_of(model, Facet.TOTAL)] == MONDAY + DAY
    assert store.changes_of(model, revision)[Facet.TOTAL] == MONDAY + DAY
    assert stream.send(RIGHT).counted == 100
    assert any_site.counts() == recount(RIGHT)


def test_deleted_decisions_wait_for_nothing_and_their_outcomes_can_come_again(site):
    truth = {"field": "paid", "favorable": [1], "due": "30d"}
    stream = site.configure(truth=truth, joins={"outcomes": {}}).stream()
    outcomes = [{"id": decision["id"], "paid": 1} for decision in RIGHT]

    def known():
        return site.store.read(site.model, Facet.TRUTH)["n"].to_numpy().sum()

    stream.send(WRONG)
    stream.send(outcomes[:150], Kind.OUTCOMES)
    site.delete("2024-01-02", "2024-01-03")
    stream.send(outcomes, Kind.OUTCOMES)
    assert known() == 200
    stream.send(SECOND_DAY)
    assert (known(), site.counts()) == (300, recount(RIGHT))


REVIEWED = {
    "fields": {"time": "ts", "id": "id", "score": "score"},
    "review": {"verdict": {"field": "verdict", "favorable": ["yes"]}, "rating": "rating"}
    | {"reviewer": "by"},
    "joins": {"reviews": {"time": "at"}},
}


def reviews_of(records):
    """They come up to two and a half days after their decisions."""
    return [
        {"id": one["id"], "at": one["ts"] + number * 7919 % (5 * DAY // 2)}
        | {"verdict": "yes" if number % 4 else "no", "rating": number % 7 / 10, "by": number % 3}
        for number, one in enumerate(records)
    ]


def review_counts(site):
    facets = Facet.REVIEW, Facet.REVIEWER, Facet.RATING
    cells = pd.concat({one: site.store.read(site.model, one).to_pandas() for one in facets})
    keys = [cells.index.get_level_values(0), "time", "group", "level"]
    return cells.groupby(keys)[["n", "favorable"]].sum().round(9).to_dict("index")


@pytest.mark.parametrize("now", [MONDAY + 6 * DAY, MONDAY + 38 * DAY])
def test_joined_reviews_are_deleted_and_loaded_again_with_their_decisions(any_site, now):
    def counts_of(name, *sent):
        stream = any_site.configure(name=name, **REVIEWED).stream(now)
        for records in sent:
            stream.send([one | {"score": 0.3} for one in records])
            ids = {one["id"] for one in records}
            stream.send([one for one in reviews_of(RIGHT) if one["id"] in ids], Kind.REVIEWS)
        return review_counts(any_site)

    right, rest = counts_of("right", RIGHT), counts_of("rest", RIGHT[:100], RIGHT[200:])
    assert counts_of("loans", WRONG[:150], WRONG[150:]) != right
    revision = any_site.store.revision()
    any_site.delete("2024-01-02", "2024-01-03")
    assert review_counts(any_site) == rest
    assert any_site.store.changes_of(any_site.model, revision)[Facet.RATING] == MONDAY + DAY
    assert counts_of("loans", RIGHT) == right
    any_site.delete("2024-01-01", "2024-01-04")
    assert review_counts(any_site) == {}


def test_copies_from_an_earlier_reload_do_not_take_the_place_of_corrected_records(any_site):
    stream = any_site.configure(joins={"groups": {}}).stream()
    right = [{"id": one["id"], "sex": one["sex"]} for one in RIGHT]
    wrong = [*right[:200], *(one | {"sex": "ann@example.com"} for one in right[200:])]
    early, late = {"id": 7, "sex": "F"}, RIGHT[0] | {"id": 7}

    def load(groups):
        stream.send([one | {"sex": None} for one in RIGHT])
        stream.send(groups, Kind.GROUPS)

    load([*wrong, early])
    any_site.delete("2024-01-02", "2024-01-03")
    load([*wrong, early])
    any_site.delete("2024-01-03", "2024-01-04")
    with any_site.store.reading() as connection:
        waiting = b"".join(connection.scalars(sa.select(joins.runs.c.records)))
    assert b"example.com" not in waiting
    load(right)
    stream.send([late | {"sex": None}])
    assert any_site.counts() == recount([*RIGHT, late])


def test_a_model_with_joined_reviews_is_deleted_by_whole_hours(site):
    stream = site.configure(**REVIEWED).stream(MONDAY + DAY)
    stream.send(RIGHT[:1])
    stream.send(reviews_of(RIGHT[:1]), Kind.REVIEWS)
    refusal = site.delete("2024-01-01T00:10", "2024-01-01T00:30")
    assert "--from 2024-01-01T00:00Z --to 2024-01-01T01:00Z" in refusal.error


def test_what_a_deletion_leaves_waiting_expires_no_sooner(site):
    site.configure(joins={"groups": {}}).stream().send(decisions(sex=None))
    site.delete("2024-01-02", "2024-01-03")

    def waiting_and_expired(time):
        with site.store.transaction() as connection:
            joins.expire_others(connection, [], time)  # as a daemon with other models does
            (status,) = joins.status(connection, [site.model])
        return status.decisions_waiting, status.decisions_expired

    assert waiting_and_expired(NOW + 6 * DAY) == (200, 0)
    assert waiting_and_expired(NOW + 8 * DAY) == (0, 200)


def test_an_entry_that_repeats_the_last_about_its_incident_or_plan_stands_once(any_store):
    cancel = record.Entry(NOW, "loans", "me", "cancel", "Not meant", plan=1)
    note = cancel._replace(action="note", plan=None, incident="a")
    later = [entry._replace(time=NOW + 59) for entry in (cancel, note)]
    others = [cancel._replace(plan=2), cancel._replace(by="you"), note._replace(time=NOW + 60)]
    with any_store.transaction() as connection:
        ids = [record.add(connection, entry).id for entry in (cancel, note, *later, *others)]
    assert ids == [1, 2, 1, 2, 3, 4, 5]


def test_a_name_that_is_not_text_is_refused_and_deletes_nothing(site):
    site.backfill(RIGHT)
    period = "--from", "2024-01-02", "--to", "2024-01-03"
    why = "--by", "\udcff", "--reason", "wrong outcomes"
    assert "not UTF-8" in site.run("counts", "delete", "--model", "loans", *period, *why).error
    assert site.counts() == recount(RIGHT)


def test_a_period_that_cuts_a_bucket_is_refused_with_one_that_does_not(site):
    site.backfill(RIGHT)
    done = site.delete("2024-01-02T09:30", "2024-01-03")
    assert "--from 2024-01-02T00:00Z --to 2024-01-03T00:00Z" in done.error
    assert site.counts() == recount(RIGHT)


def test_a_deletion_that_fails_at_any_statement_changes_nothing(any_site):
    any_site.backfill(RIGHT)
    for last in itertools.count(0, 4):
        statements = itertools.count()

        def interrupt(*_, statements=statements, last=last):
            if next(statements) == last:
                raise InterruptedError

        sa.event.listen(sa.Engine, "before_cursor_execute", interrupt)
        try:
            assert any_site.delete("2024-01-02", "2024-01-03").json["deleted"] == 100
            break
        except InterruptedError:
            pass
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", interrupt)
        assert any_site.backfill(RIGHT)["counted"] == 0
        assert any_site.counts() == recount(RIGHT)
    assert last > 20


@pytest.mark.parametrize(
    ("name", "read"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)]
)
def test_an_export_has_each_total_once(any_site, tmp_path, name, read):
    stream = any_site.stream()
    for part in (RIGHT[::2], RIGHT[1::4], RIGHT[3::4]):
        stream.send(part)
    done = any_site.run("counts", "export", "-o", tmp_path / name, "--from", "2024-01-02")
    frame = read(tmp_path / name)
    assert list(frame) == ["time", "model", "attribute", "group", "n", "favorable"]
    assert len(frame) == done.json["rows"] == len(frame.drop_duplicates(["time", "group"]))
    assert pd.Timestamp(frame.time[0]) == pd.Timestamp("2024-01-02", tz="UTC")
    sums = frame.groupby(["attribute", "group"])[["n", "favorable"]].sum()
    assert {key: tuple(row) for key, row in sums.iterrows()} == recount(RIGHT[100:])


def test_an_export_keeps_text_as_text_and_gives_moments(site, tmp_path):
    site.configure(measures=[{"field": "apr", "better": "lower"}])
    site.stream().send(decisions(2, days=0, sex="=HYPERLINK(1)", apr=-2.5))
    site.run("counts", "export", "-o", tmp_path / "out.csv", "--facet", "measure:apr")
    (row,) = pd.read_csv(tmp_path / "out.csv").itertuples()
    assert (row.group, row.level, row.n, row.sum, row.squares) == (
        "'=HYPERLINK(1)",
        -2.5,
        2,
        -5,
        12.5,
    )


def test_an_export_overwrites_no_input(site, tmp_path, write):
    site.backfill(RIGHT)
    (tmp_path / "link.csv").symlink_to(site.config)
    for target in (site.config, tmp_path / "link.csv", tmp_path / "fairmon.db.secret"):
        before = target.read_bytes()
        assert "would overwrite" in site.run("counts", "export", "-o", target).error
        assert target.read_bytes() == before
    assert "the settings give" in site.run("counts", "export", "-o", "x.csv", "--facet", "x").error


def test_days_that_were_stored_under_another_zone_are_not_cut(site):
    site.backfill(RIGHT)
    site.configure(timezone="America/New_York").stream()
    assert (
        "--from 2024-01-02T00:00Z --to 2024-01-04T00:00Z"
        in site.delete("2024-01-02", "2024-01-03").error
    )
