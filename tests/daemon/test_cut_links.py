"""Cutting each link raises the matching alert in Prometheus. The rules' waits are shortened."""

import signal
import threading
import time
from contextlib import closing

import psycopg
import pytest
from confluent_kafka import Producer

from monitor.store.store import Store
from tests.services.daemon import Fairmon, source_of
from tests.services.programs import wait_for
from tests.services.stack import alerting
from tests.simulation import MODEL, Traffic, load

IMPATIENT = (r"(?m)^( +)for: \w+", r"\1for: 1s"), (r"> 900\b", "> 8")


@pytest.fixture
def chain(real_kafka, postgres_url, webhook, tmp_path):
    topic, partitions, stopping = real_kafka.create_topic(2), [0, 1], threading.Event()
    producer = Producer({"bootstrap.servers": real_kafka.bootstrap_servers, "log_level": 0})

    def send():
        while not stopping.wait(0.1):
            for partition in list(partitions):
                record = f'{{"ts": {time.time()}, "group": "r", "approved": 1, "n": 1}}'
                producer.produce(topic, record, partition=partition)

    (sender := threading.Thread(target=send)).start()
    daemon = Fairmon(
        tmp_path,
        {
            "source": source_of(real_kafka, topic),
            "store": postgres_url,
            "models": [MODEL],
            "evaluate_every": "2s",
        },
    )
    with daemon, alerting(tmp_path, daemon.address, webhook, rules=IMPATIENT) as prometheus:

        def fires(name, expected=True):
            def matches():
                return expected == any(own["alertname"] == name for own in prometheus.firing())

            wait_for(matches, f"{name} to {'fire' if expected else 'end'}", 120)

        wait_for(lambda: prometheus.query("fairmon_decisions_total > 20"))
        yield daemon, partitions, fires
    stopping.set()
    sender.join()


def test_a_partition_the_broker_the_store_and_the_process(chain, real_kafka, postgres):
    daemon, partitions, fires = chain
    for name, cut, mend in (
        ("FairmonPartitionSilent", partitions.pop, lambda: partitions.append(1)),
        ("FairmonKafkaDown", real_kafka.stop, real_kafka.start),
        ("FairmonStoreDown", postgres.stop, postgres.start),
        ("FairmonDown", lambda: daemon.stop(signal.SIGKILL), daemon.start),
    ):
        fires(name, False)
        cut()
        fires(name)
        mend()
        fires(name, False)


def test_the_scheduled_job(chain, postgres_url):

    _, _, fires = chain
    fires("FairmonStuck", False)
    with psycopg.connect(postgres_url) as connection:
        connection.execute("LOCK TABLE watches")  # only the evaluation reads it
        fires("FairmonStuck")
    fires("FairmonStuck", False)


def test_the_producer(real_kafka, webhook, tmp_path):
    """History flows up to five minutes ago, and the topic has had nothing since."""
    daemon = Fairmon(
        tmp_path, {"source": source_of(real_kafka, real_kafka.create_topic()), "models": [MODEL]}
    )
    history = Traffic(
        15 * 24, {"r": (9000, 0.5)}, start=time.time() // 60 * 60 - 15 * 86_400 - 300, step=60
    )
    with closing(Store(daemon.settings.store)) as store:
        load(store, daemon.settings, history.frame(), time.time())
    with daemon, alerting(tmp_path, daemon.address, webhook):
        (alert,) = wait_for(lambda: webhook.alerts("/operators/page"))
    assert alert["labels"]["alertname"] == "FairmonNoData"
