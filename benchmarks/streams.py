"""Kafka to stored counts, on a real broker, beside Bytewax: the fastest of the peers.

The CPU time of starting up is measured on a tiny topic, and taken off for all.
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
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
"""What each needs beside its own package."""
SCRIPTS = Path(__file__).with_name("peers")
TINY = 100
EVENTS = 1_500_000
ROUNDS = 3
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


@contextmanager
def running_kafka(folder):
    kafka = RealKafka(folder / "kafka")
    kafka.start()
    try:
        yield kafka
    finally:
        kafka.kill()


def topics_of(kafka, messages):
    """By their size: a tiny topic, and one of all the messages."""
    topics = {size: kafka.create_topic(4) for size in (TINY, len(messages))}
    for size, topic in topics.items():
        kafka.produce(topic, messages[:size])
    return topics


class Contestant:
    """`count(size)` counts the topic of that size, and gives the cost of the whole process."""

    def __init__(self, count, events):
        self._count, self._events = count, events
        self._start_up = count(TINY).cpu_seconds
        self.rates, self.megabytes = [], 0

    def run(self):
        cost = self._count(self._events)
        self.rates.append(self._events / (cost.cpu_seconds - self._start_up))
        self.megabytes = max(self.megabytes, cost.megabytes)
        return self

    @property
    def rate(self):
        return np.median(self.rates)

    def __str__(self):
        return f"{self.rate:,.0f} a CPU second, {self.megabytes:.0f} MB"


def peer(name, kafka, topics, frame, folder):
    script, expected = SCRIPTS / f"{name}_counts.py", recount(frame)

    def count(size):
        servers = kafka.bootstrap_servers
        cost = run(python_of(name), script, servers, topics[size], str(size), cwd=folder)
        found = Counter()
        for *groups, decision, n in json.loads(cost.output.splitlines()[-1]):
            for key in zip(ATTRIBUTES, groups, strict=True):
                found.update({(key, 0): n, (key, 1): n * (decision == "approved")})
        assert size == TINY or {key: (found[key, 0], found[key, 1]) for key in expected} == expected
        return cost

    return Contestant(count, len(frame))


def bare_loop(kafka, topics):
    def count(size):
        script = SCRIPTS / "bare_loop.py"
        return run(sys.executable, script, kafka.bootstrap_servers, topics[size], str(size))

    return Contestant(count, max(topics))


def fairmon(kafka, topics, frame, folder, model=MODEL, group_topics=None, **source):
    expected = recount(frame)

    def count(size):
        joins = {"joins": {"groups": {"topics": group_topics[size]}}} if group_topics else {}
        settings = {
            "source": source_of(kafka, topics[size], **{"client": "confluent"} | source),
            "models": [model | joins],
            "evaluate_every": "15s",
        }
        with Fairmon(Path(tempfile.mkdtemp(dir=folder)), settings) as daemon:
            while (daemon.value("fairmon_decisions_total") or 0) < size or is_joining(daemon):
                time.sleep(0.5)
            cost = cost_so_far(daemon.process.pid)
        assert size == TINY or daemon.stored() == expected
        return cost

    return Contestant(count, len(frame))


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
    with running_kafka(folder) as kafka:
        frame = decisions(int(EVENTS * size))
        topics = topics_of(kafka, as_messages(frame))
        ours = fairmon(kafka, topics, frame, folder)
        bytewax = peer("bytewax", kafka, topics, frame, folder)
        for _ in range(ROUNDS):  # in turns, so that a slow spell of the machine falls on both
            ours.run()
            bytewax.run()
        ratio = median_and_range(np.divide(ours.rates, bytewax.rates), ".2f")
        yield (
            f"Kafka to stored counts, {len(frame):,} events, confluent-kafka",
            str(ours),
            f"Bytewax {bytewax.rate:,.0f}: {ratio} times",
        )
        yield from variants(kafka, frame[: len(frame) // 2], folder, ours.rate)


def variants(kafka, frame, folder, json_rate):
    """The slower ways in, each run once on fewer events."""

    def topics(part):
        return topics_of(kafka, as_messages(part))

    def row(work, messages, **settings):
        ours = fairmon(kafka, messages, frame, folder, **settings).run()
        return f"The same, {work}", str(ours), f"{ours.rate / json_rate:.0%} of plain JSON"

    plain = topics(frame)
    ours = fairmon(kafka, plain, frame, folder, client="kafka-python").run()
    bare = bare_loop(kafka, plain).run()
    yield "The same, kafka-python", str(ours), f"{ours.rate / bare.rate:.0%} of its bare read loop"
    yield row("with ten features and a measure", topics(with_features(frame)), model=WITH_FEATURES)
    groupless, groups = topics(frame.drop(columns=ATTRIBUTES)), topics(frame[["id", *ATTRIBUTES]])
    yield row("with the groups in a second topic", groupless, group_topics=groups)
    with running_registry() as registry:
        avro = {"type": "avro", "schema_registry": registry.url}
        yield row("Avro", topics_of(kafka, as_avro(frame, registry)), format=avro)
