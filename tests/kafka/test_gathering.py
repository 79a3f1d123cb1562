from types import SimpleNamespace

import pytest

from monitor.sources.formats.plain_json import JsonDecoder
from monitor.sources.kafka.gathering import Gathered
from monitor.sources.kafka.kafka_python import KafkaPythonClient

NOW = 1_800_000_000


def message(value=b"{}", partition=0, offset=0, sent=NOW):
    return SimpleNamespace(value=value, partition=partition, offset=offset, timestamp=sent * 1000)


def gathered(*polls):
    messages = Gathered("t", KafkaPythonClient.parts, JsonDecoder(["a"]), keeps=False)
    for poll in polls:
        messages.add(poll)
    return messages


def test_positions_hold_through_gaps_and_partitions_that_take_turns():
    polls = [[(0, 5), (0, 6), (0, 7)], [(0, 8), (0, 11)], [(1, 0), (2, 40), (1, 2)], [(2, 41)]]
    messages = gathered(*([message(partition=p, offset=o) for p, o in own] for own in polls))
    assert list(map(messages.position, range(messages.count))) == [
        f"t/{partition}/{offset}" for own in polls for partition, offset in own
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (b"1", b"2.5", [1, None, 2.5]),
        (b"null", b"7", [None, None, 7]),
        (b"true", b'"no"', ["true", None, "no"]),
        (b"9007199254740993", b"0.5", ["9007199254740993", None, "0.5"]),
    ],
)
def test_polls_whose_values_differ_in_type_make_one_batch(first, second, expected):
    polls = [message(b'{"a": %s}' % first)], [message(b"{"), message(b'{"a": %s}' % second)]
    batch = gathered(*polls).batch(NOW)
    assert batch.columns["a"].to_pylist() == expected
    assert batch.unreadable == {1: "malformed"}


def test_a_message_without_a_believable_timestamp_arrived_now():
    messages = gathered([message(sent=NOW - 9), message(sent=-1)], [message(sent=NOW + 9)])
    assert messages.batch(NOW).arrived.tolist() == [NOW - 9, NOW, NOW]
