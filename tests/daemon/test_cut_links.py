"""Cutting each link raises the matching alert in Prometheus. The rules' waits are shortened."""

import signal
import threading
import time
from contextlib import closing

import psycopg
import pytest
from confluent_kafka import Producer

from monitor.store.store import Store
from tests.services.clocked import ClockedDaemon, settings_in
from tests.services.daemon import Fairmon, source_of
from tests.services.programs import wait_for
from tests.services.stack import alerting
from tests.simulation import MODEL, Traffic, load

pytestmark = pytest.mark.slow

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

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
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
                return expected == any(alert["alertname"] == name for alert in prometheus.firing())

            wait_for(matches, f"{name} to {'fire' if expected else 'end'}", 120)

        wait_for(lambda: prometheus.query("fairmon_decisions_total > 20"))
        yield daemon, partitions, fires
    stopping.set()
    sender.join()


def test_the_scheduled_job_a_partition_the_broker_the_store_and_the_process(
    chain, real_kafka, postgres, postgres_url
):
    daemon, partitions, fires = chain
    fires("FairmonStuck", False)
    with psycopg.connect(postgres_url) as connection:
        connection.execute("LOCK TABLE watches")  # only the evaluation reads it
        fires("FairmonStuck")
    fires("FairmonStuck", False)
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


def test_the_producer(real_kafka, webhook, tmp_path):
    """One live decision follows the history, and then the topic is silent for ten minutes."""
    topic, now = real_kafka.create_topic(), time.time() // 60 * 60
    settings = settings_in(tmp_path, {"source": source_of(real_kafka, topic), "models": [MODEL]})
    history = Traffic(22 * 24, {"r": (9000, 0.5)}, start=now - 22 * 86_400, step=60)
    with closing(Store(settings.store)) as store:
        load(store, settings, history.frame(), now)
    with ClockedDaemon(settings, now) as daemon, alerting(tmp_path, daemon.address, webhook):
        daemon.move_to(now)
        real_kafka.produce(topic, [f'{{"ts": {now}, "group": "r", "approved": 1, "n": 1}}'])
        wait_for(lambda: daemon.health.decisions.get("loans"), "the live decision")
        daemon.move_to(now + 600)
        (alert,) = wait_for(lambda: webhook.alerts("/operators/page"))
    assert alert["labels"]["alertname"] == "FairmonNoData"
