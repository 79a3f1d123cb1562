"""Kafka to stored counts, on a real broker. Start-up is measured on a tiny topic and taken off."""

import io
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from benchmarks.measuring import (
    ATTRIBUTES,
    MODEL,
    as_messages,
    cost_so_far,
    decisions,
    recount,
    run,
)
from monitor.store import joins
from monitor.store.store import Store
from scripts.local_kafka import CACHE
from tests.formats.registry import running_registry
from tests.services.daemon import Fairmon, source_of
from tests.services.kafka import RealKafka

PEERS = {
    "bytewax": ["confluent-kafka", "msgspec"],
    "pathway": ["opentelemetry-sdk<1.39"],
    "quixstreams": [],
}
SCRIPTS = Path(__file__).with_name("peers")
TINY = 100


def python_of(peer):
    folder = CACHE / "peers" / peer
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", peer, *PEERS[peer]], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


def filled(kafka, messages):
    topic = kafka.create_topic(4)
    for start in range(0, len(messages), 200_000):
        kafka.produce(topic, messages[start : start + 200_000])
    return topic


def peer_rate(kafka, python, script, topics, expected, folder):
    small, large = (
        run(python, SCRIPTS / script, kafka.bootstrap_servers, topic, str(size), cwd=folder)
        for size, topic in topics.items()
    )
    if expected:
        found = Counter()
        for *groups, decision, n in json.loads(large.output.splitlines()[-1]):
            for key in zip(ATTRIBUTES, groups, strict=True):
                found.update({(key, 0): n, (key, 1): n * (decision == "approved")})
        assert {key: (found[key, 0], found[key, 1]) for key in expected} == expected
    return max(topics) / (large.cpu_seconds - small.cpu_seconds)


def daemon_rate(folder, settings_of, sizes, expected):
    """Decisions a CPU second, and the peak in megabytes."""
    costs = []
    for size in sizes:
        (own := folder / str(time.monotonic())).mkdir()
        with Fairmon(own, settings_of(size) | {"evaluate_every": "15s"}) as daemon:
            while (daemon.value("fairmon_decisions_total") or 0) < size or is_joining(daemon):
                time.sleep(0.5)
            costs.append(cost_so_far(daemon.process.pid))
    assert daemon.stored() == expected
    return max(sizes) / (costs[1].cpu_seconds - costs[0].cpu_seconds), costs[1].megabytes


def is_joining(daemon):
    """Asks the store: the metric would stand still until the next evaluation."""
    settings = daemon.settings
    with closing(Store(settings.store)) as store, store.reading() as connection:
        return any(own.decisions_waiting for own in joins.status(connection, settings.models))


def as_avro(frame, registry):
    kinds = {"ts": "double", "score": "double", "amount": "long"}
    fields = [{"name": name, "type": kinds.get(name, "string")} for name in frame]
    schema = {"type": "record", "name": "Decision", "fields": fields}
    number = SchemaRegistryClient({"url": registry.url}).register_schema(
        "d", Schema(json.dumps(schema), "AVRO")
    )
    parsed, messages = fastavro.parse_schema(schema), []
    for record in frame.to_dict("records"):
        fastavro.schemaless_writer(buffer := io.BytesIO(), parsed, record)
        messages.append(b"\0" + number.to_bytes(4) + buffer.getvalue())
    return messages


def rows(folder, size):
    kafka = RealKafka(folder / "kafka")
    kafka.start()
    try:
        yield from on(kafka, folder, decisions(int(3_000_000 * size)))
    finally:
        kafka.kill()


def on(kafka, folder, frame):
    expected = recount(frame)

    def topics_of(messages):
        return {size: filled(kafka, messages[:size]) for size in (TINY, len(frame))}

    def ours(topics, client="confluent", **more):
        return daemon_rate(
            folder,
            lambda size: {
                "source": source_of(kafka, topics[size], client, **more),
                "models": [MODEL],
            },
            topics,
            expected,
        )

    topics = topics_of(as_messages(frame))
    rate, peak = ours(topics)
    peers = {
        name: peer_rate(kafka, python_of(name), f"{name}_counts.py", topics, expected, folder)
        for name in PEERS
    }
    beside = ", ".join(f"{name} {own:,.0f}" for name, own in peers.items())
    work = f"Kafka to stored counts, {len(frame):,} events, confluent-kafka"
    yield (
        work,
        f"{rate:,.0f} a CPU second, {peak:.0f} MB",
        f"{beside}: {rate / max(peers.values()):.1f} times the fastest",
    )

    slower, peak = ours(topics, "kafka-python")
    bare = peer_rate(kafka, sys.executable, "bare_loop.py", topics, None, folder)
    yield (
        "The same, kafka-python",
        f"{slower:,.0f}, {peak:.0f} MB",
        f"its bare read loop {bare:,.0f}: {slower / bare:.0%}",
    )

    with running_registry() as registry:
        avro, peak = ours(
            topics_of(as_avro(frame, registry)),
            format={"type": "avro", "schema_registry": registry.url},
        )
    yield "The same, Avro", f"{avro:,.0f}, {peak:.0f} MB", f"{avro / rate:.0%} of JSON"

    bare, groups = (
        topics_of(as_messages(own))
        for own in (frame.drop(columns=ATTRIBUTES), frame[["id", *ATTRIBUTES]])
    )

    def joining(size):
        model = MODEL | {"joins": {"groups": {"topics": groups[size]}}}
        return {"source": source_of(kafka, bare[size], "confluent"), "models": [model]}

    joined, peak = daemon_rate(folder, joining, bare, expected)
    yield (
        "The same, with the groups in a second topic",
        f"{joined:,.0f} decisions, {peak:.0f} MB",
        f"{joined / rate:.0%} of JSON",
    )
