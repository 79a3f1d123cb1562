from types import SimpleNamespace

import pytest

from monitor.config.records import Kind
from monitor.sources.formats.plain_json import JsonDecoder
from monitor.sources.kafka.client import Partition, Unreadable
from monitor.sources.kafka.kafka_python import KafkaPythonClient
from monitor.sources.kafka.messages import TopicMessages

NOW = 1_800_000_000


def message(value=b"{}", partition=0, offset=0, sent=NOW):
    place = {"partition": partition, "offset": offset, "timestamp": sent * 1000}
    return SimpleNamespace(key=b"k", value=value, headers=[], serialized_value_size=0, **place)


def gathered(*polls):
    messages = TopicMessages(
        "t", Kind.DECISIONS, KafkaPythonClient.parts, JsonDecoder(["a"]), keeps=True
    )
    for poll in polls:
        messages.add(poll)
    return messages


def test_positions_hold_through_gaps_and_partitions_that_take_turns():
    polls = [[(0, 5), (0, 6), (0, 7)], [(0, 8), (0, 11)], [(1, 0), (2, 40), (1, 2)], [(2, 41)]]
    messages = gathered(*([message(partition=p, offset=o) for p, o in poll] for poll in polls))
    batch = messages.batch(NOW)
    assert [messages.position(batch, row) for row in range(batch.size)] == [
        f"t/{partition}/{offset}" for poll in polls for partition, offset in poll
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


def test_a_message_without_a_timestamp_arrived_now():
    messages = gathered([message(sent=NOW - 9), message(sent=-1)], [message(sent=NOW + 9)])
    assert messages.batch(NOW).arrived.tolist() == [NOW - 9, NOW, NOW + 9]


def test_a_tombstone_is_no_record_but_an_empty_message_is_a_bad_one():
    poll = [message(None, offset=0), message(b"", offset=1), message(offset=2)]
    messages = gathered([message(None)], poll)
    batch = messages.batch(NOW)
    assert (batch.size, batch.unreadable) == (2, {0: "empty"})
    assert messages.position(batch, 0) == "t/0/1"


def test_dead_letters_copy_what_is_faulty_and_name_what_cannot_be_copied():
    messages = gathered([message(b"{", offset=3), message(offset=4)])
    messages.reject(Unreadable(Partition("t", 2), 9, "too_large"))
    messages.add([message(b"[", offset=5)])
    batch = messages.batch(NOW)
    letters = messages.dead_letters(batch, {**batch.unreadable, 1: "duplicate"})
    assert [(letter.value, *dict(letter.headers).values()) for letter in letters] == [
        (b"{", b"malformed", b"t/0/3"),
        (b"", b"too_large", b"t/2/9"),
        (b"[", b"malformed", b"t/0/5"),
    ]
