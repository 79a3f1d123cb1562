"""Roll-up with many series, and beside other writers."""

import pytest
import sqlalchemy as sa

from monitor.store import rollup, tables
from tests.simulation import MONDAY, stored
from tests.store.ingesting import DAY, LOANS, NOW, decisions, recount


def segments_in(store):
    with store.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.segments))


def send_singly(site, records):
    stream = site.stream()
    for record in records:
        stream.send([record])


def test_many_models_are_rolled_up_in_a_few_transactions(site):
    site.configure({"models": [LOANS | {"name": f"m{number}"} for number in range(20)]})
    records, commits = decisions(8, ts=NOW), []
    send_singly(site, records)
    sa.event.listen(site.store.engine, "commit", commits.append)
    rollup.roll_up(site.store, site.settings, NOW)
    assert (segments_in(site.store), len(commits)) == (20 * 3, 2)
    assert all(stored(site.store, model) == recount(records) for model in site.settings.models)


def test_segments_after_the_given_revision_are_left(site):
    records = decisions(10, ts=NOW)
    send_singly(site, records[:8])
    through = site.store.revision()
    send_singly(site, records[8:])
    rollup.roll_up(site.store, site.settings, NOW, through)
    assert (segments_in(site.store), site.counts()) == (3 * (1 + 2), recount(records))


@pytest.mark.parametrize(("cells_at_once", "segments"), [(10_000, 3), (40, 12)])
def test_hours_that_aged_during_downtime_are_summed_together(
    site, monkeypatch, cells_at_once, segments
):
    monkeypatch.setattr(rollup, "_AGED_CELLS_AT_ONCE", cells_at_once)
    records = decisions(200, days=1)
    site.stream(MONDAY + DAY).send(records)
    before = segments_in(site.store)
    rollup.roll_up(site.store, site.settings, NOW)
    assert segments_in(site.store) <= segments < before
    assert site.counts() == recount(records)


def meanwhile(action):
    """A `stopping` that never stops, and runs the action once the first sum has been made."""
    calls = []

    def stopping():
        calls.append(None)
        if len(calls) == 2:
            action()
        return False

    return stopping


def test_of_two_roll_ups_at_once_only_one_replaces_the_segments(any_site):
    records, store, settings = decisions(8, ts=NOW), any_site.store, any_site.settings
    send_singly(any_site, records)
    other = meanwhile(lambda: rollup.roll_up(store, settings, NOW))
    rollup.roll_up(store, settings, NOW, stopping=other)
    assert (segments_in(store), any_site.counts()) == (3, recount(records))


def test_a_roll_up_brings_back_nothing_that_was_deleted_meanwhile(any_site):
    send_singly(any_site, decisions(8, ts=NOW))
    deletion = meanwhile(lambda: any_site.delete("2024-01-11", "2024-01-12"))
    rollup.roll_up(any_site.store, any_site.settings, NOW, stopping=deletion)
    assert segments_in(any_site.store) == 0
