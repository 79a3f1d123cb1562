"""Kafka to stored counts, on a real broker. Start-up is measured on a tiny topic and taken off."""

import io
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import fastavro
import numpy as np
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from benchmarks.measuring import (
    ATTRIBUTES,
    MODEL,
    as_messages,
    cost_so_far,
    decisions,
    median_and_range,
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
ROUNDS = 5
FEATURES = [
    "income",
    "debt",
    "age",
    "tenure",
    "inquiries",
    "usage",
    "term",
    "amount",
    "channel",
    "home",
]
WITH_FEATURES = MODEL | {"features": FEATURES, "measures": [{"field": "apr", "better": "lower"}]}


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
    """Events a CPU second, and the peak in megabytes."""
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
    return max(topics) / (large.cpu_seconds - small.cpu_seconds), large.megabytes


def daemon_rate(folder, settings_of, sizes, expected):
    """Decisions a CPU second, and the peak in megabytes."""
    costs = []
    for size in sizes:
        home = folder / str(time.monotonic())
        home.mkdir()
        with Fairmon(home, settings_of(size) | {"evaluate_every": "15s"}) as daemon:
            while (daemon.value("fairmon_decisions_total") or 0) < size or is_joining(daemon):
                time.sleep(0.5)
            costs.append(cost_so_far(daemon.process.pid))
    assert daemon.stored() == expected
    return max(sizes) / (costs[1].cpu_seconds - costs[0].cpu_seconds), costs[1].megabytes


def is_joining(daemon):
    """Asks the store: the metric would stand still until the next evaluation."""
    settings = daemon.settings
    with closing(Store(settings.store)) as store, store.reading() as connection:
        return any(join.decisions_waiting for join in joins.status(connection, settings.models))


def with_features(frame):
    """Eight numbers, one of them often missing, two texts, and a price."""
    rng, size = np.random.default_rng(), len(frame)
    return frame.assign(
        income=np.where(rng.random(size) < 0.05, np.nan, rng.lognormal(11, 0.6, size).round()),
        debt=rng.lognormal(9, 1, size).round(2),
        age=rng.integers(18, 90, size),
        tenure=rng.exponential(6, size).round(1),
        inquiries=rng.poisson(1.5, size),
        usage=rng.beta(2, 4, size).round(3),
        term=rng.choice([12, 36, 60], size),
        channel=rng.choice(["web", "branch", "broker"], size),
        home=rng.choice(["rent", "mortgage", "owned"], size),
        apr=(24 - 20 * frame.score + rng.normal(0, 1, size)).round(2),
    )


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
        with running_registry() as registry:
            frame = decisions(int(3_000_000 * size))
            runs = contestants(kafka, registry, folder, frame)
            # In turns, so that a slow spell of the machine falls on all alike.
            rounds = [[work() for work in runs.values()] for _ in range(ROUNDS)]
            yield from table(dict(zip(runs, np.swapaxes(rounds, 0, 1), strict=True)), len(frame))
    finally:
        kafka.kill()


def contestants(kafka, registry, folder, frame):
    expected = recount(frame)

    def topics_of(messages):
        return {size: filled(kafka, messages[:size]) for size in (TINY, len(frame))}

    def ours(topics, client="confluent", groups=None, model=MODEL, **more):
        def settings_of(size):
            joins = {"joins": {"groups": {"topics": groups[size]}}} if groups else {}
            return {
                "source": source_of(kafka, topics[size], client, **more),
                "models": [model | joins],
            }

        return partial(daemon_rate, folder, settings_of, topics, expected)

    whole, bare, groups = (
        topics_of(as_messages(part))
        for part in (frame, frame.drop(columns=ATTRIBUTES), frame[["id", *ATTRIBUTES]])
    )
    avro = {"type": "avro", "schema_registry": registry.url}
    return {
        "json": ours(whole),
        "features": ours(topics_of(as_messages(with_features(frame))), model=WITH_FEATURES),
        **{
            name: partial(
                peer_rate, kafka, python_of(name), f"{name}_counts.py", whole, expected, folder
            )
            for name in PEERS
        },
        "kafka-python": ours(whole, "kafka-python"),
        "bare": partial(peer_rate, kafka, sys.executable, "bare_loop.py", whole, None, folder),
        "avro": ours(topics_of(as_avro(frame, registry)), format=avro),
        "join": ours(bare, groups=groups),
    }


def table(results, events):
    """From each one's rate and peak in each round. A ratio is the median, with its range."""

    def figures(name):
        rates, peaks = results[name].T
        return f"{np.median(rates):,.0f} a CPU second, {peaks.max():.0f} MB"

    def ratio(name, other, form):
        return median_and_range(results[name][:, 0] / results[other][:, 0], form)

    peers = {name: np.median(results[name][:, 0]) for name in PEERS}
    beside = ", ".join(f"{name} {rate:,.0f}" for name, rate in peers.items())
    yield (
        f"Kafka to stored counts, {events:,} events, confluent-kafka",
        figures("json"),
        f"{beside}: {ratio('json', max(peers, key=peers.get), '.1f')} times the fastest",
    )
    for work, name, other, of in (
        ("kafka-python", "kafka-python", "bare", "its bare read loop"),
        ("with ten features and a measure", "features", "json", "JSON"),
        ("Avro", "avro", "json", "JSON"),
        ("with the groups in a second topic", "join", "json", "JSON"),
    ):
        yield f"The same, {work}", figures(name), f"{ratio(name, other, '.0%')} of {of}"
