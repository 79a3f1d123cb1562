"""Break everything under load, then recount the topic.

FAIRMON_TEST_KILLS=25 runs the long version: 50 kills with each client.
"""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from monitor.counting.counts import Facet
from monitor.store import positions
from monitor.store.store import Store
from tests.services.daemon import Fairmon, source_of
from tests.services.programs import wait_for

KILLS = int(os.environ.get("FAIRMON_TEST_KILLS", "3"))
PARTITIONS, PER_SECOND = 4, 1000
PATIENCE = 180
"""Seconds. A rebalance after a kill is slow on a busy machine."""
MODEL = {
    "name": "m",
    "fields": {"id": "id", "time": "ts"},
    "outcome": {"field": "approved", "favorable": [1]},
    "attributes": ["group"],
}
EDITED = MODEL | {"outcome": MODEL["outcome"] | {"unfavorable": [0]}, "timezone": "Etc/UTC"}
WRONG_DAY = {"--from": "2024-01-01", "--to": "2024-01-02"}
pytestmark = [
    pytest.mark.parametrize("client", ["kafka-python", "confluent"]),
    pytest.mark.timeout(600 + 20 * KILLS),
]


@contextmanager
def under_load(kafka, topic):
    """One message in a hundred is garbage, and one in fifty is sent again, to any partition."""
    stopping, chance = threading.Event(), random.Random(1)
    # It must outlast a broker that is slow to restart: no limit on its queue, and quick retries.
    patient = {"queue.buffering.max.messages": 0, "message.timeout.ms": 0}
    patient |= {"reconnect.backoff.max.ms": 500, "topic.metadata.refresh.interval.ms": 1000}
    producer = Producer({"bootstrap.servers": kafka.bootstrap_servers, "log_level": 0} | patient)

    def send():
        number = 0
        while not stopping.wait(0.05):
            producer.poll(0)
            for _ in range(PER_SECOND // 20):
                number += 1
                record = {
                    "id": number,
                    "ts": time.time(),
                    "group": chance.choice("abc"),
                    "approved": chance.randrange(2),
                }
                message = json.dumps(record)
                if chance.random() < 0.01:
                    message = b"\xff" + chance.randbytes(20)
                for _ in range(1 + (chance.random() < 0.02)):
                    producer.produce(topic, message, partition=chance.randrange(PARTITIONS))

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield producer
        finally:
            stopping.set()
    sending.result()
    # The topic is what is recounted, so a message that never left is no failure.
    producer.flush(60)
    producer.purge()
    producer.flush()


def recount(kafka, topic):
    """The counts, by a plain consumer and the standard library; and each partition's end."""
    options = {
        "bootstrap.servers": kafka.bootstrap_servers,
        "group.id": "recount",
        "enable.partition.eof": True,
    }
    decisions, ends = {}, {}
    with closing(Consumer(options)) as consumer:
        consumer.assign([TopicPartition(topic, number, 0) for number in range(PARTITIONS)])
        while len(ends) < PARTITIONS:
            for message in consumer.consume(10_000, 1):
                if message.error():
                    # Any other error is a broker that has only just restarted, and passes.
                    if message.error().code() == KafkaError._PARTITION_EOF:
                        ends[message.partition()] = message.offset()
                elif message.value().startswith(b"{"):
                    record = json.loads(message.value())
                    decisions[record["id"]] = record["group"], record["approved"]
    counts = Counter(decisions.values())
    by_group = {
        ("group", group): (counts[group, 0] + counts[group, 1], counts[group, 1]) for group in "abc"
    }
    return by_group, ends


def stored_offsets(daemon):
    with closing(Store(daemon.settings.store)) as store, store.reading() as connection:
        stored = positions.read(connection)
    return {partition.number: position.next_offset for partition, position in stored.items()}


def assert_exact(kafka, topic, daemon):
    expected, ends = recount(kafka, topic)
    # Once every partition is read to its end, nothing is left that could still count twice.
    wait_for(lambda: stored_offsets(daemon) == ends, "the daemon to catch up", PATIENCE)
    assert daemon.stored() == expected
    print(f"{sum(n for n, _ in expected.values()):,} decisions, each counted once")


def counts_on(daemon):
    before = daemon.value("fairmon_decisions_total", model="m")
    wait_for(
        lambda: daemon.value("fairmon_decisions_total", model="m") > before,
        "this replica to count",
        PATIENCE,
    )


def kill_at_random(daemons, chance):
    for _ in range(KILLS):
        daemon = chance.choice(daemons)
        time.sleep(chance.uniform(0, 2))
        daemon.stop(signal.SIGKILL)
        if chance.random() < 0.2:  # while it starts, too
            daemon.launch()
            time.sleep(chance.uniform(0.5, 2.5))
            daemon.stop(signal.SIGKILL)
        daemon.start()


def correct_a_day(producer, topic, daemon, chance):
    """Its decisions are counted, deleted by a command that is killed at first, and sent anew."""

    def send(approved):
        for number in range(500):
            record = {"id": f"old{number}", "ts": "2024-01-01T12:00Z", "group": "a"}
            producer.produce(topic, json.dumps(record | {"approved": approved}), partition=0)

    def counted():
        with closing(Store(daemon.settings.store)) as store:
            counts = store.read(daemon.settings.models[0], Facet.TOTAL, 0, 1_704_153_600)
        return counts["n"].to_numpy().sum()

    send(approved=0)
    wait_for(lambda: counted() == 500, "the wrong day to be counted", PATIENCE)
    options = WRONG_DAY | {"-c": daemon.config, "--model": "m", "--by": "me", "--reason": "wrong"}
    command = [sys.executable, "-m", "monitor", "counts", "delete", *chain(*options.items())]
    for _ in range(KILLS // 3):
        with subprocess.Popen(command) as deleting:
            time.sleep(chance.uniform(0.3, 1.5))
            deleting.kill()
        assert counted() in (0, 500)
    subprocess.run(command, check=True)
    assert counted() == 0
    send(approved=1)


def edit_settings(daemon):
    """Harmlessly, and with one more model, so that other replicas must take it up."""
    daemon.configure(models=[EDITED, MODEL | {"name": "added"}])
    daemon.process.send_signal(signal.SIGHUP)


def test_on_sqlite_through_kills_a_full_disk_and_a_second_process(real_kafka, client, tmp_path):
    topic = real_kafka.create_topic(PARTITIONS)
    settings = {"source": source_of(real_kafka, topic, client), "models": [MODEL]}
    with Fairmon(tmp_path, settings) as daemon:
        with under_load(real_kafka, topic) as producer:
            correct_a_day(producer, topic, daemon, random.Random(4))
            edit_settings(daemon)
            kill_at_random([daemon], random.Random(2))
            # No file may grow: writes fail as they do on a full disk.
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            wait_for(lambda: daemon.value("fairmon_store_up") == 0, "the store to fail", PATIENCE)
            resource.prlimit(
                daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2
            )
            counts_on(daemon)
            with Fairmon(tmp_path, settings, "second"):
                time.sleep(4)
        assert_exact(real_kafka, topic, daemon)


def test_replicas_through_kills_a_freeze_and_restarts(
    real_kafka, postgres, postgres_url, client, tmp_path
):
    topic = real_kafka.create_topic(PARTITIONS)
    settings = {
        "source": source_of(real_kafka, topic, client),
        "store": postgres_url,
        "models": [MODEL],
    }
    with ExitStack() as running:
        first = running.enter_context(Fairmon(tmp_path, settings, "first"))
        with under_load(real_kafka, topic) as producer:
            counts_on(first)
            second = running.enter_context(Fairmon(tmp_path, settings, "second"))
            counts_on(second)
            second.process.send_signal(signal.SIGSTOP)
            try:
                wait_for(
                    lambda: len(first.samples("fairmon_kafka_lag_records")) == PARTITIONS,
                    "a takeover",
                    PATIENCE,
                )
            finally:
                second.process.send_signal(signal.SIGCONT)
            edit_settings(second)
            added = partial(first.value, "fairmon_decisions_total", model="added")
            wait_for(added, "agreement", PATIENCE)
            assert first.value("fairmon_settings_agree") == 0
            correct_a_day(producer, topic, first, random.Random(4))
            kill_at_random([first, second], random.Random(3))
            postgres.stop(signal.SIGQUIT)
            postgres.start()
            real_kafka.stop()
            real_kafka.start()
            counts_on(second)
            first.stop()
            assert first.process.returncode == 0
        assert_exact(real_kafka, topic, second)
        first.start()
        total = sum(n for n, _ in first.stored().values())
        for replica in (first, second):
            today = partial(replica.value, "fairmon_model_decisions", model="m", window="1d")
            wait_for(lambda today=today: today() == total - 500, "both to agree", PATIENCE)
