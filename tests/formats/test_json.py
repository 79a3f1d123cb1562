import enum
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.client import lines_of
from monitor.config.load import validate
from monitor.config.model import Model
from monitor.config.settings import Format
from monitor.errors import InputError
from monitor.sources.batch import MAX_RECORD_BYTES, to_column
from monitor.sources.formats import (
    MAX_BODY_BYTES,
    TooLargeError,
    decoder_for,
    plain_json,
    posted_decoder,
    split_body,
)
from monitor.sources.formats.plain_json import MAX_BODY_RECORDS, MAX_DEPTH, JsonDecoder
from tests.formats.traffic import cells


def nested(depth):
    return b'{"a": 5, "unused": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


BAD = {
    "no value": (None, "empty"),
    "nothing": (b"", "empty"),
    "cut short": (b'{"a": 1', "malformed"),
    "two records": (b'{"a": 1}{"a": 2}', "malformed"),
    "an array": (b'[{"a": 1}]', "malformed"),
    "null": (b"null", "malformed"),
    "not UTF-8": (b'{"a": "\xff"}', "malformed"),
    "endless number": (b'{"a": ' + b"9" * 5000 + b"}", "malformed"),
    "just too deep": (nested(MAX_DEPTH + 1), "too_deep"),
    "far too deep": (nested(1_000_000), "too_deep"),
    "too large": (b'{"a": "' + b"x" * MAX_RECORD_BYTES + b'"}', "too_large"),
}


@pytest.mark.parametrize("other_field", ["b", 'needs "quotes"'])
@pytest.mark.parametrize(("message", "reason"), BAD.values(), ids=BAD)
def test_a_bad_message_is_rejected_alone(message, reason, other_field):
    batch = JsonDecoder(["a", other_field]).decode([message, b'{"a": 1}', message, b'{"a": 2}'])
    assert batch.unreadable == {0: reason, 2: reason}
    assert cells(batch)["a"] == [None, 1, None, 2]


@pytest.mark.parametrize(
    "message",
    [
        nested(MAX_DEPTH),
        b'{"a": 5, "text": "\\\\\\"' + b"[" * 2000 + b'"}',
        b'{"a": 5, "income": NaN, "ratio": -Infinity}',
        b'\xef\xbb\xbf{"a": 5}\r\n',
        b'{"a": 5, "name": "\\ud83d"}',
    ],
    ids=["at the limit", "brackets in text", "NaN", "byte-order mark", "half an emoji"],
)
def test_an_oddity_outside_the_fields_costs_no_record(message):
    batch = JsonDecoder(["a"]).decode([message])
    assert (cells(batch), batch.unreadable) == ({"a": [5]}, {})


def test_dots_reach_into_objects_and_lists_and_other_shapes_read_as_missing():
    records = [
        {"who": {"sex": "f", "home": {"zip": 1}}, "out": [{"p": 0.1}, {"p": 0.9}]},
        {"who.sex": "m", "who": {"home": "none"}, "out": {"1": {"p": 0.5}}},
        {"who": ["f"], "out": []},
        {"who": 2**70, "out": float("nan")},
    ]
    decoder = JsonDecoder(["who.sex", "who.home.zip", "out.1.p"])
    batch = decoder.decode([json.dumps(record).encode() for record in records])
    assert not batch.unreadable
    assert cells(batch) == {
        "who.sex": ["f", "m", None, None],
        "who.home.zip": [1, None, None, None],
        "out.1.p": [0.9, 0.5, None, None],
    }


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 1.5, None], [1.0, 1.5, None]),
        ([0.5, True], ["0.5", "true"]),
        ([True, 1], ["true", "1"]),
        (["1", 1, {"a": 1}], ["1", "1", None]),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
        ([1, 2**64], ["1", "18446744073709551616"]),
        ([[0.7], [[0.2]], [1, 2], []], [0.7, 0.2, None, None]),
        (["\ud800", "é"], ["\\ud800", "é"]),
    ],
)
def test_no_value_changes_because_of_its_neighbours(values, expected):
    assert to_column(values).to_pylist() == expected


def read_body(body):
    batch = JsonDecoder(["a"]).decode(split_body(body))
    return [batch.unreadable.get(row, value) for row, value in enumerate(cells(batch)["a"])]


extras = st.recursive(
    st.none() | st.floats() | st.text('[]{},"\\\n é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('{"'), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(extras, max_size=5), st.sampled_from([None, 0, 2]), st.sampled_from(["\n", "\r\n"]))
def test_every_layout_of_a_body_gives_the_same_records(extras, indent, newline):
    records = [{"a": number, "x": extra} for number, extra in enumerate(extras)]
    in_turn = "\n\n".join(json.dumps(record, indent=indent) for record in records)
    for text in (json.dumps(records, indent=indent), in_turn, f"\ufeff\n{in_turn}\n"):
        assert read_body(text.replace("\n", newline).encode()) == list(range(len(records)))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b'{"a":1}\n{"a":\n{"a":3}', [1, "malformed", 3]),
        (b'{"a":\n{"a":2}\n{"a":3}', ["malformed", 2, 3]),
        (b'{"a":"x\n{"a":2}\n{"a":"y\n{"a":4}', ["malformed", 2, "malformed", 4]),
        (b'{"a":\n{"a":2}\n{"a":3}}\n{"a":4}', ["malformed", 2, "malformed", 4]),
        (b'[INFO] starting\n{"a":2}', ["malformed", 2]),
        (b'[\n{"a":2}\n{"a":3}', ["malformed", 2, 3]),
        (b'title\n{"a":2}', ["malformed", 2]),
        (b'[{"a":1}, {"a":oops}, 7, {"a":4},]', [1, "malformed", "malformed", 4]),
        (b'[{"a":1},{"a":2}]\n[{"a":3}]', [1, 2, 3]),
        (b'{\n "a": 1\n}\n{\n "a": "cut\n{\n "a": 3\n}', [1, "malformed", 3]),
        (b'{"a": 1, "x": {"y": 2}\n, "z": 3}', [1]),
        (b'[{"a":1},' + nested(100_000) + b',{"a":3}]', [1, "too_deep", 3]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_line_or_element_is_rejected_alone(body, expected):
    assert read_body(body) == expected


@pytest.mark.parametrize(
    "body", [b'[{"a":1},{"a":2', b'[\n{"a":1},\n{"a":,\n{"a":3}\n]', b"[" * 9999]
)
def test_an_array_whose_records_cannot_be_told_apart_is_refused_whole(body):
    with pytest.raises(InputError, match="nothing was counted"):
        split_body(body)


@pytest.mark.parametrize(
    ("unit", "times"),
    [(b" ", MAX_BODY_BYTES + 1), (b"{}\n", MAX_BODY_RECORDS + 1), (b"1,", MAX_BODY_RECORDS + 1)],
)
def test_a_body_past_a_limit_is_refused(unit, times):
    body = unit * times
    with pytest.raises(TooLargeError, match="send it in parts"):
        split_body(b"[" + body + b"1]" if unit == b"1," else body)


def model(**changes):
    values = {"name": "m", "outcome": {"field": "y", "favorable": "ok"}, "attributes": ["g"]}
    return validate(Model, values | changes)


@pytest.mark.parametrize("settings", [{"fields": {"version": "m.v"}}, {"match": {"m.v": "1.10"}}])
def test_a_version_that_is_a_json_number_arrives_as_written(settings):
    versions = [b"1.10", b"1.1", b"2.0", b"3", b'"v4"', b"[5.50]", b"null", b'6.0, "x": NaN']
    messages = [b'{"score": 0.50, "m": {"v": %s}}' % version for version in versions]
    batch = decoder_for(Format(), ["m.v", "score"], [model(**settings)]).decode(messages)
    assert cells(batch) == {
        "m.v": ["1.10", "1.1", "2.0", "3", "v4", "5.50", None, "6.0"],
        "score": [0.5] * len(versions),
    }


@pytest.mark.parametrize("extra", [b"", b', "x": NaN'], ids=["strict", "lenient"])
def test_memory_holds_few_large_records_at_a_time(monkeypatch, extra):
    monkeypatch.setattr(plain_json, "_PART_BYTES", 20_000)
    record = b'{"a": [' + b"[]," * 5000 + b"[]]" + extra + b"}"

    def peak(messages):
        tracemalloc.start()
        assert JsonDecoder(["a"]).decode(messages).size == len(messages)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak([record] * 8) < 1.5 * peak([record])


@pytest.mark.parametrize(("favorable", "expected"), [("ok", ["OK", "2"]), ("1", [1, 2])])
def test_a_posted_enum_is_read_as_the_settings_write_it(favorable, expected):
    verdict = enum.Enum("Verdict", ["OK"])
    lines = [line for y in (verdict.OK, 2) for line in lines_of({"out": {"y": y}}, {}, 0)]
    outcome = {"field": "out.y", "favorable": favorable}
    batch = posted_decoder(["out.y"], [model(outcome=outcome)]).decode(lines)
    assert cells(batch) == {"out.y": expected}


@pytest.mark.parametrize("first", [b'{"b": 2, "x": 0, "a": 1}', b"[]", b"\xff", None])
def test_the_first_messages_order_of_keys_changes_no_value(first):
    batch = decoder_for(Format(), ["a", "b"]).decode([first, *[b'{"a": 1, "b": 2}'] * 200])
    assert [set(batch.columns[name][1:].to_pylist()) for name in "ab"] == [{1}, {2}]
