"""The daemon on a broker."""

import json
import random
import signal
import time
from collections import Counter
from contextlib import closing

import pandas as pd
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from monitor.store.store import Store
from tests.formats import traffic, writers
from tests.formats.registry import running_registry
from tests.services.daemon import Fairmon, source_of
from tests.services.programs import wait_for
from tests.simulation import stored

pytestmark = pytest.mark.slow

MODEL = {"name": "m", "outcome": {"field": "approved", "favorable": [1]}, "attributes": ["group"]}
ONE = b'{"group": "a", "approved": 1}'


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


def counted(daemon, expected):
    wait_for(
        lambda: daemon.value("fairmon_decisions_total") == expected, f"{expected} decisions", 120
    )


def as_messages(frame):
    return frame.to_json(orient="records", lines=True).encode().splitlines()


def test_the_london_log_gives_its_published_counts(real_kafka, client, shared_data, tmp_path):
    topic, attribute = real_kafka.create_topic(3), "Officer-defined ethnicity"
    real_kafka.produce(topic, as_messages(pd.read_csv(shared_data / "london_stop_search.csv.gz")))
    model = {"fields": {"time": "Date"}, "outcome": {"field": "Outcome", "favorable": "Arrest"}}
    settings = {
        "source": source_of(real_kafka, topic, client),
        "models": [MODEL | model | {"attributes": [attribute]}],
    }
    with Fairmon(tmp_path, settings) as daemon:
        counted(daemon, 212_562)
    assert {group: counts for (_, group), counts in daemon.stored().items()} == {
        "Black": (79008, 11573),
        "White": (86574, 12851),
        "Asian": (31337, 3547),
        "Other": (10899, 1511),
        "unknown": (4744, 707),
    }


def test_compas_as_three_shuffled_streams_with_a_restart(
    real_kafka, shared_data, tmp_path, fairmon
):
    compas, chance = pd.read_csv(shared_data / "compas_two_years.csv"), random.Random(0)
    topics = {
        column: real_kafka.create_topic(2) for column in ("score_text", "race", "two_year_recid")
    }
    streams = {topic: as_messages(compas[["id", column]]) for column, topic in topics.items()}
    for messages in streams.values():
        messages += chance.sample(messages, 500)
        chance.shuffle(messages)
    model = {
        "name": "compas",
        "fields": {"id": "id"},
        "outcome": {"field": "score_text", "favorable": "Low"},
        "attributes": [{"field": "race", "reference": "Caucasian"}],
        "truth": {"field": "two_year_recid", "favorable": 0, "due": "2y"},
        "joins": {
            "groups": {"topics": topics["race"]},
            "outcomes": {"topics": topics["two_year_recid"]},
        },
    }
    with Fairmon(
        tmp_path, {"source": source_of(real_kafka, topics["score_text"]), "models": [model]}
    ) as daemon:
        for topic, messages in streams.items():
            real_kafka.produce(topic, messages[:4000])
        wait_for(lambda: daemon.value("fairmon_join_waiting", side="record"), "records that wait")
        daemon.stop(signal.SIGKILL)
        for topic, messages in streams.items():
            real_kafka.produce(topic, messages[4000:])
        daemon.start()
        wait_for(
            lambda: (
                [sample.value for sample in daemon.samples("fairmon_join_matched_total")]
                == [7214] * 2
            )
        )
    result = fairmon("audit", "-c", daemon.config, "--format", "json").json
    assert (result["rows"]["counted"], round(result["comparisons"][0]["di"], 4)) == (7214, 0.6316)
    rates = result["models"][0]["attributes"][0]["error_rates"][1::-1]
    errors = [
        round(rate[name], 4)
        for rate in rates
        for name in ("false_negative_rate", "false_positive_rate")
    ]
    assert errors == [0.4485, 0.2799, 0.2345, 0.4772]


@pytest.mark.parametrize(
    "wire", ["json", "avro", "protobuf", "json_schema", "kserve v1", "kserve v2"]
)
def test_the_same_decisions_in_each_wire_format_give_the_same_counts(
    kafka, tmp_path, wire, fairmon
):
    topic, decisions, names = kafka.create_topic(), traffic.decisions(), traffic.RECORD
    with running_registry() as registry:
        if wire.startswith("kserve"):
            form, names, messages = (
                {"type": "kserve"},
                traffic.CALL,
                writers.as_kserve(decisions, wire[-2:]),
            )
        elif wire == "json":
            form, messages = {"type": wire}, writers.as_json(decisions)
        else:
            form = {"type": wire, "schema_registry": registry.url}
            messages = writers.REGISTERED[wire](decisions, registry)
        producer = Producer({"bootstrap.servers": kafka.bootstrap_servers})
        for value, headers in messages:
            producer.produce(topic, value, headers=headers or [])
        producer.flush(30)
        models = traffic.settings_for(names).model_dump(mode="json", exclude_defaults=True)[
            "models"
        ]
        with Fairmon(
            tmp_path, {"source": source_of(kafka, topic, format=form), "models": models}
        ) as daemon:
            counted(daemon, len(decisions))
        if kafka.real:
            sample = f"kafka://{kafka.bootstrap_servers}/{topic}"
            flags = (
                "--wire-format",
                form["type"],
                *(("--schema-registry", registry.url) * (len(form) > 1)),
            )
            assert f"field: {names[2]}" in fairmon("init", sample, *flags).out
            assert fairmon("check", "-c", daemon.config, sample, "--format", "json").json["rows"][
                "counted"
            ] >= len(decisions)
    # In proto3, an age of 0 is what an age that was never set looks like.
    recounted = traffic.recount(decisions, "unknown" if wire == "protobuf" else "<25")
    with closing(Store(daemon.settings.store)) as store:
        for model in daemon.settings.models:
            found = Counter()
            for (_, group), (n, favorable) in stored(store, model).items():
                found.update({(group, "n"): n, (group, "favorable"): favorable})
            expected = pd.Series(recounted)[model.name].groupby(level=[1, 2]).sum()
            assert dict(found) == expected.to_dict()


def test_aborted_records_do_not_count_and_garbage_goes_to_dead_letters(
    real_kafka, client, tmp_path
):
    topic, dead = real_kafka.create_topic(), real_kafka.create_topic()
    producer = Producer(
        {"bootstrap.servers": real_kafka.bootstrap_servers, "transactional.id": topic}
    )
    producer.init_transactions(30)
    for messages, end in (
        ([ONE] * 5, producer.abort_transaction),
        ([ONE, b"\xff", ONE], producer.commit_transaction),
    ):
        producer.begin_transaction()
        for message in messages:
            producer.produce(topic, message)
        producer.flush(30)
        end(30)
    source = source_of(real_kafka, topic, client, dead_letter_topic=dead)
    with Fairmon(tmp_path, {"source": source, "models": [MODEL]}) as daemon:
        counted(daemon, 2)
        wait_for(lambda: daemon.value("fairmon_kafka_lag_records") == 0)
    with closing(
        Consumer({"bootstrap.servers": real_kafka.bootstrap_servers, "group.id": dead})
    ) as reader:
        reader.assign([TopicPartition(dead, 0, 0)])
        letter = reader.poll(30)
    assert (letter.value(), dict(letter.headers())) == (
        b"\xff",
        {"fairmon-reason": b"malformed", "fairmon-position": f"{topic}/0/7".encode()},
    )


def test_lost_offsets_and_a_recreated_topic_are_noticed_and_recorded(
    real_kafka, client, tmp_path, fairmon
):
    topic, admin = real_kafka.create_topic(), real_kafka.confluent_admin()
    real_kafka.produce(topic, [ONE] * 3)
    with Fairmon(
        tmp_path, {"source": source_of(real_kafka, topic, client), "models": [MODEL]}
    ) as daemon:
        counted(daemon, 3)
        daemon.stop()
        real_kafka.produce(topic, [ONE] * 10)
        next(iter(admin.delete_records([TopicPartition(topic, 0, 9)]).values())).result(30)
        daemon.start()
        counted(daemon, 4)
        real_kafka.delete_topic(topic)
        real_kafka.create_topic(name=topic)
        real_kafka.produce(topic, [ONE] * 20)
        counted(daemon, 24)
        wait_for(lambda: daemon.value("fairmon_kafka_gaps_total", kind="recreated") == 1)
    gaps = fairmon("rejected", "-c", daemon.config, "--format", "json").json["gaps"]
    assert sorted((gap["kind"], gap["expected_offset"], gap["resumed_offset"]) for gap in gaps) == [
        ("recreated", 13, 0),
        ("retention", 3, 9),
    ]


def test_counting_over_tls_and_scram_shows_no_password(real_kafka, client, tmp_path):
    topic = real_kafka.create_topic()
    real_kafka.produce(topic, [json.dumps({"group": "a", "approved": 0, "ts": time.time()})])
    secure = {
        "bootstrap_servers": real_kafka.secure_servers,
        "options": real_kafka.secure_options(client),
    }
    with Fairmon(
        tmp_path, {"source": source_of(real_kafka, topic, client, **secure), "models": [MODEL]}
    ) as daemon:
        counted(daemon, 1)
        shown = daemon.http.get("/metrics").text + daemon.http.get("/v1/status").text
    assert real_kafka.password not in shown + daemon.log.read_text()


@pytest.mark.parametrize("granted", [(), ("DESCRIBE",)])
def test_a_forbidden_dead_letter_topic_or_group_stops_no_counting(
    real_kafka, client, tmp_path, granted
):
    topic, dead = real_kafka.create_topic(), real_kafka.create_topic()
    real_kafka.allow(topic, "READ")
    real_kafka.allow(topic, "READ", user="another", resource="GROUP")
    real_kafka.allow(dead, "WRITE", user="another")
    real_kafka.allow(dead, *granted)
    real_kafka.produce(topic, [ONE, b"{", ONE])
    secure = {
        "bootstrap_servers": real_kafka.secure_servers,
        "options": real_kafka.secure_options(client),
    }
    source = source_of(real_kafka, topic, client, dead_letter_topic=dead, **secure)
    with Fairmon(tmp_path, {"source": source, "models": [MODEL]}) as daemon:
        counted(daemon, 2)
        assert daemon.value("fairmon_dead_letters_lost_total") == 1
        real_kafka.allow(dead, "WRITE")
        real_kafka.produce(topic, [b"[", ONE])
        counted(daemon, 3)
        assert daemon.value("fairmon_dead_letters_lost_total") == 1
    assert f"ACLs deny this user the topic '{dead}'" in daemon.log.read_text()


def test_records_that_the_client_cannot_read_are_rejected_by_position(
    real_kafka, client, tmp_path, fairmon
):
    topic = real_kafka.create_topic()
    real_kafka.produce_with_latin_1_header(topic, [ONE] * 3)
    roomy = {"message.max.bytes": 10**9, "compression.type": "zstd"}
    producer = Producer({"bootstrap.servers": real_kafka.bootstrap_servers} | roomy)
    for value in (b" " * (300 << 20), None, ONE):
        producer.produce(topic, value, b"key")
    assert producer.flush(60) == 0
    expected = {f"{topic}/0/3": "too_large"}
    if client == "kafka-python":
        expected[f"{topic}/0/1"] = "bad_header"
    with Fairmon(
        tmp_path, {"source": source_of(real_kafka, topic, client), "models": [MODEL]}
    ) as daemon:
        counted(daemon, 5 - len(expected))
        assert daemon.peak_megabytes() < 450
    rejected = fairmon("rejected", "-c", daemon.config, "--format", "json").json["rejected"]
    assert {record["position"]: record["reason"] for record in rejected} == expected


def test_versions_that_are_json_numbers_are_told_apart_as_written(kafka, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, [ONE[:-1] + b', "v": %s}' % v for v in (b"1.1", b"1.10", b"1.10")])
    models = [MODEL | {"name": version, "match": {"v": version}} for version in ("1.1", "1.10")]
    with Fairmon(tmp_path, {"source": source_of(kafka, topic), "models": models}) as daemon:
        wait_for(lambda: daemon.value("fairmon_decisions_total", model="1.10") == 2)
        assert daemon.value("fairmon_decisions_total", model="1.1") == 1
