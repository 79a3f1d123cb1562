import base64
import json
from datetime import date, datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from monitor.config.load import validate
from monitor.config.model import Model
from monitor.config.settings import Format
from monitor.counting.totals import count_all
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.formats import decoder_for
from tests.formats import writers
from tests.formats.traffic import RECORD, cells, decisions, recount, settings_for, tallied, unzip
from tests.formats.writers import FRAMINGS, REGISTERED, Decision, Rich, avro_record, serialized


def format_of(registry, **options):
    return Format(type="avro", schema_registry={"url": registry.url, "options": options})


def decode(registry, messages, fields=RECORD):
    return decoder_for(format_of(registry), fields).decode(*unzip(messages))


def test_a_topic_that_mixes_every_type_and_framing_counts_like_the_recount(registry):
    sent = decisions()
    kinds = [(write, framing) for write in REGISTERED.values() for framing in FRAMINGS]
    messages = writers.as_json(sent[9::10])
    for at, (write, framing) in enumerate(kinds):
        messages += write(sent[at::10], registry, framing)
    batch = decode(registry, messages[::2] + messages[1::2])
    assert tallied(count_all([batch], settings_for(RECORD).models)) == recount(sent)


@pytest.mark.parametrize("write", REGISTERED.values())
def test_a_bad_message_is_rejected_alone_and_a_known_schema_is_not_fetched_again(registry, write):
    good = write(decisions(1), registry)[0][0]
    bad = {
        None: "empty",
        good[:3]: "malformed",
        good[:-1]: "malformed",
        good + b"\xff": "malformed",
        good + bytes(5 << 20): "too_large",
        b"\0\0\0\3\0" + good[5:]: "unknown_schema",
        b"\0\xff\xff\xff\xff" + good[5:]: "unknown_schema",
        b"\1" + bytes(20): "unknown_schema",
        b"garbage": "malformed",
    }
    decoder = decoder_for(format_of(registry), ["id"])
    batch = decoder.decode([*bad, good])
    assert batch.unreadable == dict(enumerate(bad.values()))
    assert cells(batch)["id"] == [None] * len(bad) + ["d0"]
    registry.failure = 500
    assert cells(decoder.decode([good])) == {"id": ["d0"]}


@pytest.mark.parametrize("failure", ["hang up", 401, 404, 429, 503])
def test_a_registry_in_trouble_is_a_reason_to_wait_and_rejects_nothing(registry, failure):
    values, _ = unzip(writers.as_protobuf(decisions(2), registry))
    decoder = decoder_for(format_of(registry), ["id"])
    registry.failure = failure
    with pytest.raises(SourceUnavailableError, match="the schema registry"):
        decoder.decode(values)
    registry.failure = None
    assert cells(decoder.decode(values)) == {"id": ["d0", "d1"]}


def test_garbage_that_looks_like_a_guid_does_not_stall_on_an_older_registry(registry):
    registry.knows_guids = False
    assert decode(registry, [(b"\1" * 30, None)]).unreadable == {0: "unknown_schema"}


def test_a_schema_that_cannot_be_parsed_is_named_as_the_reason(registry):
    registry.register("broken", {"schema": '{"type": "nonsense"}'})
    assert decode(registry, [(b"\0\0\0\0\1\0", None)]).unreadable == {0: "bad_schema"}


def test_options_reach_the_client_and_no_error_shows_them(registry):
    values, _ = unzip(writers.as_avro(decisions(1), registry))
    registry.authorization = "Basic dXNlcjpzM2NyZXQ="
    right = format_of(registry, **{"basic.auth.user.info": "user:s3cret", "timeout": "20"})
    assert not decoder_for(right, ["id"]).decode(values).unreadable
    with pytest.raises(InputError, match="options") as error:
        decoder_for(format_of(registry, timeout="s3cret"), ["id"])
    assert "s3cret" not in f"{error.value} {right!r}"
    with pytest.raises(InputError, match="basic.auht"):  # noqa: RUF043
        decoder_for(format_of(registry, **{"basic.auht": "x"}), ["id"])


@pytest.mark.parametrize(
    "written", ["avro", {"schema_registry": "http://127.0.0.1:1"}, {"type": "JSON-Schema"}]
)
def test_a_type_and_a_registry_must_come_together(written):
    with pytest.raises(InputError, match="schema_registry"):
        validate(Format, written)


def test_avro_schemas_evolve_and_refer_to_others(registry):
    person = avro_record("Person", weight=["null", "float"])
    registry.register("person", {"schema": json.dumps(person), "schemaType": "AVRO"})
    newer = avro_record(
        "Decision",
        who="Person",
        day={"type": "int", "logicalType": "date"},
        local={"type": "long", "logicalType": "local-timestamp-millis"},
        sum={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        scores={"type": "array", "items": "float"},
        id="string",
    )
    schema = Schema(json.dumps(newer), "AVRO", [SchemaReference("Person", "person", 1)])
    record = {
        "who": {"weight": 0.7},
        "day": date(2026, 3, 4),
        "local": datetime.fromisoformat("2026-03-04T05:06"),
        "sum": Decimal("12.50"),
        "scores": [0.3, 0.7],
        "id": "new",
    }
    messages = writers.as_avro(decisions(1), registry)
    messages += serialized(AvroSerializer, registry, schema, [record])
    assert cells(
        decode(registry, messages, ["id", "who.weight", "day", "local", "sum", "scores.1"])
    ) == {
        "id": ["d0", "new"],
        "who.weight": [None, 0.7],
        "day": [None, "2026-03-04"],
        "local": [None, "2026-03-04 05:06:00"],
        "sum": [None, "12.50"],
        "scores.1": [None, 0.7],
    }


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        ({"type": "enum", "name": "Nothing", "symbols": []}, b"\0"),
        ({"type": "fixed", "name": "Huge", "size": 2**70}, b"\0"),
        ("string", b"\2\xff"),
    ],
)
def test_many_avro_records_that_cannot_be_read_are_only_rejected(registry, kind, payload):
    registry.register("odd", {"schema": json.dumps(avro_record("Odd", odd=kind))})
    batch = decode(registry, [(b"\0\0\0\0\1" + payload, None)] * 100)
    assert batch.unreadable == dict.fromkeys(range(100), "malformed")


def test_avro_messages_that_would_read_well_end_to_end_are_each_judged_alone(registry):
    registry.register("one", {"schema": json.dumps(avro_record("One", id="string"))})
    good = b"\4ok"
    for bad in (
        [good + good],
        [good + bytes(8) + b"\2" + good],
        [good[:2], good[2:]],
        [b"", good + good],
        [b"\x1cok"],  # its length takes in the whole of the next message
    ):
        payloads = [good] * 150 + bad + [good] * 99
        batch = decode(registry, [(b"\0\0\0\0\1" + payload, None) for payload in payloads], ["id"])
        assert batch.unreadable == dict.fromkeys(range(150, 150 + len(bad)), "malformed")
        assert cells(batch)["id"] == ["ok"] * 150 + [None] * len(bad) + ["ok"] * 99


def test_an_avro_record_nested_without_end_is_rejected(registry):
    registry.register("chain", {"schema": json.dumps(avro_record("Link", next=["null", "Link"]))})
    message = b"\0\0\0\0\1" + b"\2" * 1_000_000 + b"\0"
    assert decode(registry, [(message, None)]).unreadable[0] in ("too_deep", "malformed")


@pytest.mark.parametrize("framing", FRAMINGS)
def test_protobuf_tells_an_unset_field_from_a_zero_in_a_nested_type(registry, framing):
    full = Rich(
        optional=0,
        wrapped={"value": False},
        scores=[0.3, 0.7],
        tags={"region": "north"},
        extra={"a": {"b": "deep"}},
        people=[{"gender": "male"}],
    )
    expected = {
        "optional": [0, None],
        "wrapped": [False, None],
        "scores.1": [0.7, None],
        "tags.region": ["north", None],
        "extra.a.b": ["deep", None],
        "people.0.gender": ["male", None],
        "people.0.age": [0, None],
        "absent": [None, None],
    }
    messages = serialized(ProtobufSerializer, registry, Rich, [full, Rich()], framing)
    batch = decode(registry, messages, expected)
    assert (cells(batch), batch.unreadable) == (expected, {})


@pytest.mark.parametrize("write", REGISTERED.values())
def test_a_sample_shows_every_field_of_the_readable_records(registry, write):
    messages = [*write(decisions(3), registry), (b"garbage", None)]
    records = decoder_for(format_of(registry), ()).records(*unzip(messages))
    assert [set(record) for record in records] == [set(decisions(1)[0])] * 3


def read_unset_protobuf(registry, **changes):
    model = {
        "name": "m",
        "fields": {"score": "score"},
        "outcome": {"field": "approved", "favorable": True},
        "attributes": [{"field": "applicant.age", "bins": [25]}],
    }
    messages = serialized(ProtobufSerializer, registry, Decision, [Decision(applicant={})] * 2)
    fields = ["applicant.age", "score", "approved"]
    decoder = decoder_for(format_of(registry), fields, [validate(Model, model | changes)])
    return {field: found[0] for field, found in cells(decoder.decode(*unzip(messages))).items()}


def test_an_unset_protobuf_number_is_missing_but_a_false_outcome_is_a_refusal(registry, caplog):
    assert read_unset_protobuf(registry) == {
        "applicant.age": None,
        "score": None,
        "approved": False,
    }
    assert [record.args for record in caplog.records if "`optional`" in record.msg] == [
        ("applicant.age", "missing"),
        ("approved", "a value"),
        ("score", "missing"),
    ]


@pytest.mark.parametrize(("joins", "expected"), [({}, None), ({"outcomes": {}}, False)])
def test_a_false_truth_in_protobuf_counts_only_in_a_record_of_its_own(registry, joins, expected):
    found = read_unset_protobuf(
        registry,
        fields={"id": "id"},
        outcome={"field": "score", "threshold": 0.5},
        truth={"field": "approved", "favorable": True, "due": "1w"},
        attributes=["applicant.age"],
        joins=joins,
    )
    assert found == {"approved": expected, "score": 0, "applicant.age": 0}


@pytest.mark.parametrize(
    ("zero", "expected"),
    [("GENDER_UNKNOWN", None), ("UNKNOWN_GENDER", None), ("GENDER_NOT_SET", None), ("X", "X")],
)
def test_a_protobuf_enum_that_means_not_recorded_is_no_group(registry, zero, expected):
    file = FileDescriptorProto(name="p.proto", syntax="proto3")
    gender = file.enum_type.add(name="Gender")
    for number, name in enumerate([zero, "F", "SEX_UNKNOWN"]):
        gender.value.add(name=name, number=number)
    file.message_type.add(name="P").field.add(
        name="g", number=1, type="TYPE_ENUM", type_name=".Gender"
    )
    text = base64.b64encode(file.SerializeToString()).decode()
    registry.register("p", {"schema": text, "schemaType": "PROTOBUF"})
    messages = [(b"\0\0\0\0\1\0" + body, None) for body in (b"", b"\x08\1", b"\x08\2")]
    assert cells(decode(registry, messages, ["g"])) == {"g": [expected, "F", None]}


def test_a_registry_that_gives_protobuf_only_as_text_is_explained_and_waited_for(registry):
    values, _ = unzip(writers.as_protobuf(decisions(1), registry))
    decoder = decoder_for(format_of(registry), ["id"])
    registry.serializes = False
    with pytest.raises(SourceUnavailableError, match=r"Redpanda does before 25\.2"):
        decoder.decode(values)
    registry.serializes = True
    assert cells(decoder.decode(values)) == {"id": ["d0"]}


@pytest.mark.parametrize(
    ("base", "logical", "raw"),
    [
        ("int", "date", 2**31 - 1),
        ("long", "local-timestamp-millis", 2**62),
        ("int", "time-millis", 2**30),
    ],
)
def test_an_avro_date_out_of_range_is_a_missing_value(registry, base, logical, raw):
    schema = avro_record("D", id="string", ends=["null", {"type": base, "logicalType": logical}])
    registry.register("d", {"schema": json.dumps(schema)})
    fastavro.schemaless_writer(body := BytesIO(), schema, {"id": "a", "ends": raw})
    messages = [(b"\0\0\0\0\1" + body.getvalue(), None)]
    assert cells(decode(registry, messages, ["id", "ends"])) == {"ends": [None], "id": ["a"]}
    records = decoder_for(format_of(registry), ()).records(*unzip(messages))
    assert records == [{"id": "a", "ends": None}]
