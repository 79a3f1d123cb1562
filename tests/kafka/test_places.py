"""Where reading resumes, and up to when it is complete, without a broker."""

import pytest

from monitor.daemon.consumer import Log, LogEnds, Survey, plan
from monitor.sources.kafka.client import Partition
from monitor.store.positions import Position

FIRST, SECOND = Partition("t", 0), Partition("t", 1)


@pytest.mark.parametrize(
    ("log", "offset", "lost"),
    [
        (Log("a", 0, 9), 5, []),
        (Log("", 0, 9), 5, []),
        (Log("a", 7, 9), 7, ["retention"]),
        (Log("a", 0, 3), 3, ["truncated"]),
        (Log("b", 0, 9), 0, ["recreated"]),
    ],
)
def test_reading_resumes_where_the_log_allows_and_names_what_was_lost(log, offset, lost):
    stored = {FIRST: Position("a", 5, 0)}
    placed, gaps = plan(stored, Survey(0, {}, {FIRST: log}), {FIRST}, latest=False)
    assert (placed[FIRST].next_offset, [gap.kind for gap in gaps]) == (offset, lost)


def test_latest_skips_a_new_topics_past_but_not_an_added_partitions():
    found = Survey(0, {}, {SECOND: Log("a", 0, 9)})
    assert plan({}, found, {SECOND}, latest=True)[0][SECOND].next_offset == 9
    assert plan({FIRST: Position("a", 5, 0)}, found, {SECOND}, True)[0][SECOND].next_offset == 0


def test_a_position_is_complete_through_the_last_end_that_it_has_passed():
    ends, position, through = LogEnds(), Position("a", 0, 0), []
    for time, end, reached in [(10, 100, 50), (20, 200, 150), (30, 200, 200), (40, 200, 200)]:
        found = Survey(time, {}, {FIRST: Log("a", 0, end)})
        position = ends.advance(FIRST, position, reached, found)
        through.append(position.complete_through)
    assert through == [0, 10, 30, 40]
