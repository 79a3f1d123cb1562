"""Messages to columns, beside each format's usual Python library; and the cost of logging."""

import json
import time
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import SerializationContext

from monitor.client import DecisionLog
from monitor.config.settings import Format
from monitor.sources.formats import decoder_for
from tests.formats import writers
from tests.formats.registry import running_registry, serving
from tests.formats.traffic import CALL, RECORD, decisions, unzip

CONTEXT = SerializationContext("decisions", "value")
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


def microseconds(work, each):
    """The least CPU time of three runs, in this thread."""
    times = []
    for _ in range(3):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return min(times) / each * 1e6


def compared(name, ours, peer, theirs):
    return name, f"{ours:.1f} µs", f"{peer}: {theirs:.1f} µs, {theirs / ours:.1f} times as long"


def registered(kind, registry, sent, deserialize, id_of):
    values, headers = unzip(writers.REGISTERED[kind](sent, registry))
    decoder = decoder_for(Format(type=kind, schema_registry={"url": registry.url}), RECORD)

    def ours():
        return decoder.decode(values, headers)

    def theirs():
        return [deserialize(value, CONTEXT) for value in values]

    assert ours().columns["id"].to_pylist() == list(map(id_of, theirs()))
    mine, peer = (microseconds(work, len(values)) for work in (ours, theirs))
    return compared(f"A message of {kind.title()}", mine, "confluent-kafka's deserializer", peer)


def kserve(protocol, sent):
    values, headers = unzip(writers.as_kserve(sent, protocol))
    decoder = decoder_for(Format(type="kserve"), CALL)
    assert decoder.decode(values, headers).size == 2 * len(sent)
    ours = microseconds(lambda: decoder.decode(values, headers), len(values))
    parsing = microseconds(lambda: list(map(json.loads, values)), len(values))
    return (
        f"An event of KServe {protocol}, with two cases",
        f"{ours:.1f} µs",
        f"`json.loads` of its payload alone: {parsing:.1f} µs",
    )


def logging_rows(sent):
    """The time that a model server's own thread spends."""
    records = [each | each["applicant"] | {"applicant": None} for each in sent]
    frame, opener = pd.DataFrame(records), build_opener(ProxyHandler({}))
    with serving(lambda request, body: (200, {"rejected": {}})) as url, DecisionLog(url) as log:

        def post_each():
            for record in records[:100]:
                opener.open(Request(url, json.dumps(record).encode())).close()

        one = microseconds(lambda: [log.log(**record) for record in records], len(records))
        row = microseconds(lambda: log.log(frame), len(records))
        posted = microseconds(post_each, len(records[:100]))
        assert log.flush()
        assert log.stats().counted == 6 * len(records)
    yield compared("`DecisionLog.log` of a decision", one, "a post with urllib", posted)
    yield "`DecisionLog.log` of a frame, for each row", f"{row:.1f} µs", ""


def rows(folder, size):
    sent = decisions(int(10_000 * size))
    with running_registry() as registry:
        client = SchemaRegistryClient({"url": registry.url})
        avro = AvroDeserializer(client, conf=BY_TOPIC)
        protobuf = ProtobufDeserializer(writers.Decision, BY_TOPIC)
        yield registered("avro", registry, sent, avro, lambda record: record["id"])
        yield registered("protobuf", registry, sent, protobuf, lambda message: message.id)
    yield kserve("v1", sent)
    yield kserve("v2", sent)
    yield from logging_rows(sent)
