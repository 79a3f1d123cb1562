"""Odd times, huge counts and many small commits."""

import pytest
import sqlalchemy as sa

from monitor.counting.counts import Facet, add
from monitor.store import rollup, segments, tables
from tests.simulation import MONDAY
from tests.store.ingesting import DAY, NOW, decisions, recount


def levels(site, facet):
    return {
        row["level"]: row["time"] for row in add([site.store.read(site.model, facet)]).to_pylist()
    }


def test_one_round_of_roll_up_takes_every_segment_however_many(site, monkeypatch):
    monkeypatch.setattr(rollup, "_AT_ONCE", 10)
    records, stream = decisions(60, ts=NOW), site.stream()
    for record in records:
        stream.send([record])
    rollup.roll_up(site.store, site.settings, NOW)
    with site.store.reading() as connection:
        facets = connection.scalars(sa.select(tables.segments.c.facet)).all()
    assert (sorted(facets), site.counts()) == (["delay", "outcome", "total"], recount(records))


def test_what_bands_are_learned_from_stays_in_hours_for_thirteen_weeks(site):
    fields = {"time": "ts", "version": "v", "score": "apr"}
    site.configure(fields=fields, measures=[{"field": "apr", "better": "lower"}])
    site.stream().send(decisions(24, days=1, v="1", apr=7))

    def buckets(weeks):
        rollup.roll_up(site.store, site.settings, MONDAY + weeks * 7 * DAY)
        facets = Facet.VERSION, Facet.OUTCOME, Facet.measure("apr"), Facet.SCORE
        return [len(site.store.read(site.model, facet)["time"].unique()) for facet in facets]

    assert (buckets(13.5), buckets(15)) == ([24, 24, 24, 1], [1, 1, 1, 1])
    assert site.store.read(site.model, Facet.measure("apr"))["sum"].to_numpy().sum() == 24 * 7


def test_huge_counts_and_a_record_from_1980_are_counted_like_any(any_site):
    stream = any_site.configure(fields={"time": "ts", "id": "id", "count": "n"}).stream()
    first, second, third = decisions(3, n=2**31 - 1, sex="F", decision="yes")
    stream.send([first, second, third | {"ts": "1980-01-01T00:00:00Z", "n": 1}])
    rollup.roll_up(any_site.store, any_site.settings, NOW + 200 * DAY)
    assert any_site.counts() == {("sex", "F"): (2**32 - 1, 2**32 - 1)}
    assert len(any_site.store.read(any_site.model, Facet.TOTAL)) == 3


@pytest.mark.parametrize("fields", [{"time": "ts"}, {}])
def test_a_clock_that_is_nine_hours_ahead_shows_as_a_negative_delay(site, fields):
    ahead = NOW + 9 * 3600
    site.configure(fields=fields).stream().send(decisions(3, ts=ahead), arrived=ahead)
    assert levels(site, Facet.DELAY) == {"-32768": NOW}


def test_kafka_timestamps_in_seconds_are_rejected_unless_the_record_has_its_own_time(site):
    records, in_seconds = decisions(3, ts=NOW), NOW / 1000
    assert site.stream().send(records, arrived=in_seconds).counted == 3
    assert levels(site, Facet.DELAY) == {"1": NOW}
    site.configure(fields={}).stream().send(records, arrived=in_seconds)
    assert levels(site, Facet.REJECTED) == {"bad_time": NOW}


def test_segments_read_together_keep_their_own_text_and_show_any_damage(site):
    stream = site.configure(fields={"time": "ts"}).stream()
    groups = ["F", "F", "M", "F", "another", "another"]
    for group in groups:
        stream.send(decisions(1, sex=group))
    column = tables.segments.c
    with site.store.reading() as connection:
        totals = sa.select(column.counts).where(column.facet == "total").order_by(column.id)
        payloads = connection.scalars(totals).all()
    assert segments.decode(payloads)["group"].to_pylist() == groups
    for end in range(len(payloads[1]) // 2, len(payloads[1]) - 16, 50):
        with pytest.raises(segments.DamagedCountsError):
            segments.decode([payloads[0], payloads[1][:end]])


def test_damaged_counts_stop_no_other_work_and_can_be_deleted(site, caplog):
    for records in (decisions()[::2], decisions()[1::2]):
        site.stream(MONDAY + 3 * DAY).send(records)
    with site.store.transaction() as connection:
        connection.execute(tables.segments.update().values(counts=b"no Arrow stream"))
    rollup.roll_up(site.store, site.settings, NOW)
    assert "Damaged counts" in caplog.text
    assert site.run("check").status == site.delete("2024-01-01", "2024-01-05").status == 0
    assert site.backfill(decisions())["counted"] == 300
