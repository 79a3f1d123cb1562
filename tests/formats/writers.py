"""The same decisions as each kind of producer writes them: lists of (value, headers)."""

import base64
import json
import struct
from datetime import UTC, datetime

from confluent_kafka import schema_registry
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    struct_pb2,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)

FRAMINGS = {
    "id": schema_registry.prefix_schema_id_serializer,
    "guid": lambda payload, _, schema_id: schema_id.guid_to_bytes() + payload,
    "header": schema_registry.header_schema_id_serializer,
}


def avro_record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


AVRO = avro_record(
    "Decision",
    id="string",
    ts={"type": "long", "logicalType": "timestamp-millis"},
    applicant=avro_record(
        "Applicant",
        gender=["null", {"type": "enum", "name": "Gender", "symbols": ["female", "male"]}],
        age="int",
    ),
    score="float",
    approved="boolean",
)

_PEOPLE = """
name: "people.proto" package: "loans" syntax: "proto3"
enum_type { name: "Gender" value { name: "GENDER_UNSPECIFIED" number: 0 }
  value { name: "female" number: 1 } value { name: "male" number: 2 } }
message_type { name: "Applicant"
  field { name: "gender" number: 1 type: TYPE_ENUM type_name: ".loans.Gender" }
  field { name: "age" number: 2 type: TYPE_INT32 } }
"""
_DECISIONS = """
name: "decisions.proto" package: "loans" syntax: "proto3"
dependency: ["people.proto", "google/protobuf/timestamp.proto",
  "google/protobuf/wrappers.proto", "google/protobuf/struct.proto"]
message_type { name: "Decision"
  field { name: "id" number: 1 type: TYPE_STRING }
  field { name: "ts" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "applicant" number: 3 type: TYPE_MESSAGE type_name: ".loans.Applicant" }
  field { name: "score" number: 4 type: TYPE_FLOAT }
  field { name: "approved" number: 5 type: TYPE_BOOL } }
message_type { name: "Outer" nested_type { name: "Unused" } nested_type { name: "Rich"
  field { name: "optional" number: 1 type: TYPE_INT32 oneof_index: 0 proto3_optional: true }
  field { name: "wrapped" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.BoolValue" }
  field { name: "scores" number: 3 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "tags" number: 4 type: TYPE_MESSAGE label: LABEL_REPEATED
    type_name: ".loans.Outer.Rich.TagsEntry" }
  field { name: "extra" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.Struct" }
  field { name: "people" number: 6 type: TYPE_MESSAGE label: LABEL_REPEATED
    type_name: ".loans.Applicant" }
  oneof_decl { name: "_optional" }
  nested_type { name: "TagsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_STRING } } } }
"""
_pool = descriptor_pool.DescriptorPool()
for _module in (timestamp_pb2, wrappers_pb2, struct_pb2):
    _pool.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)
for _text in (_PEOPLE, _DECISIONS):
    _pool.Add(text_format.Parse(_text, descriptor_pb2.FileDescriptorProto()))
Decision = message_factory.GetMessageClass(_pool.FindMessageTypeByName("loans.Decision"))
Rich = message_factory.GetMessageClass(_pool.FindMessageTypeByName("loans.Outer.Rich"))


def serialized(serializer, registry, schema, records, framing="id"):
    """Written by confluent-kafka's own serializers."""
    client = schema_registry.SchemaRegistryClient({"url": registry.url})
    conf = {
        "schema.id.serializer": FRAMINGS[framing],
        "subject.name.strategy": schema_registry.topic_subject_name_strategy,
    }
    if isinstance(schema, dict):
        schema = json.dumps(schema)
    arguments = (client, schema) if serializer is AvroSerializer else (schema, client)
    write = serializer(*arguments, conf=conf)
    contexts = [SerializationContext("decisions", "value", []) for _ in records]
    return [(write(r, c), c.headers or None) for r, c in zip(records, contexts, strict=True)]


def as_json(decisions):
    return [(json.dumps(decision).encode(), None) for decision in decisions]


def as_avro(decisions, registry, framing="id"):
    records = [each | {"ts": datetime.fromtimestamp(each["ts"], UTC)} for each in decisions]
    return serialized(AvroSerializer, registry, AVRO, records, framing)


def as_protobuf(decisions, registry, framing="id"):
    records = [Decision(**each | {"ts": {"seconds": each["ts"]}}) for each in decisions]
    return serialized(ProtobufSerializer, registry, Decision, records, framing)


def as_json_schema(decisions, registry, framing="id"):
    schema = {"title": "Decision", "type": "object"}
    return serialized(JSONSerializer, registry, schema, decisions, framing)


REGISTERED = {"avro": as_avro, "protobuf": as_protobuf, "json_schema": as_json_schema}


def calls_of(decisions):
    """Up to three decisions a call, all of one time."""
    calls = [[]]
    for decision in decisions:
        if calls[-1] and (len(calls[-1]) == 3 or calls[-1][0]["ts"] != decision["ts"]):
            calls.append([])
        calls[-1].append(decision)
    return calls


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def cloud_event(half, call_id, payload, mode="ce_", **attributes):
    """`mode` is the headers' prefix, or "structured"."""
    attributes = {
        "specversion": "1.0",
        "type": f"org.kubeflow.serving.inference.{half}",
        "id": call_id,
        "source": "http://localhost:9081/",
        "inferenceservicename": "credit",
        "namespace": "loans",
        "component": "predictor",
        "metadata": "{}",
    } | attributes
    if mode == "structured":
        binary = isinstance(payload, bytes)
        data = {"data_base64": base64.b64encode(payload).decode()} if binary else {"data": payload}
        return json.dumps(attributes | data).encode(), None
    value = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return value, [(mode + name, text.encode()) for name, text in attributes.items()]


def _v2(side, rows, datatypes, binary):
    tensors, appended = [], b""
    for name, datatype in datatypes.items():
        data = [row[name] if row[name] is not None else "" for row in rows]
        tensor = {"name": name, "shape": [len(rows), 1], "datatype": datatype}
        if not binary:
            tensors.append(tensor | {"data": data})
            continue
        code = {"INT32": "i", "FP32": "f", "BOOL": "?"}.get(datatype)
        packed = b"".join(
            struct.pack(f"<{code}", x) if code else struct.pack("<I", len(x)) + x.encode()
            for x in data
        )
        tensors.append(tensor | {"parameters": {"binary_data_size": len(packed)}})
        appended += packed
    return json.dumps({side: tensors}).encode() + appended if binary else {side: tensors}


def as_kserve(decisions, protocol="v1", mode="ce_"):
    events = []
    for call in calls_of(decisions):
        people = [each["applicant"] for each in call]
        results = [{"score": each["score"], "approved": each["approved"]} for each in call]
        request, response = {"instances": people}, {"predictions": results}
        if protocol != "v1":
            binary = protocol == "v2-binary"
            request = _v2("inputs", people, {"gender": "BYTES", "age": "INT32"}, binary)
            response = _v2("outputs", results, {"score": "FP32", "approved": "BOOL"}, binary)
        for half, payload in (("request", request), ("response", response)):
            events.append(cloud_event(half, call[0]["id"], payload, mode, time=iso(call[0]["ts"])))
    return events


def capture_line(request, response, encoding="CSV", **metadata):
    def part(text):
        data = base64.b64encode(text.encode()).decode() if encoding == "BASE64" else text
        return {"observedContentType": "text/plain", "data": data, "encoding": encoding}

    sides = {"endpointInput": request, "endpointOutput": response}
    capture = {side: part(text) for side, text in sides.items() if text is not None}
    line = {"captureData": capture, "eventMetadata": metadata, "eventVersion": "0"}
    return json.dumps(line).encode()


def as_capture(decisions, encoding):
    """The cases are lists: gender and age in, score and approval out."""
    lines = []
    for call in calls_of(decisions):
        people = [list(each["applicant"].values()) for each in call]
        results = [[each["score"], int(each["approved"])] for each in call]
        if encoding == "JSON":
            sides = json.dumps({"instances": people}), json.dumps({"predictions": results})
        else:
            sides = [
                "".join(f"{'' if a is None else a},{b}\n" for a, b in rows)
                for rows in (people, results)
            ]
        when = iso(call[0]["ts"])
        lines.append(capture_line(*sides, encoding, eventId=call[0]["id"], inferenceTime=when))
    return lines
