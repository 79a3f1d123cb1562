"""Kafka, fairmon, Prometheus, Alertmanager and a webhook, on the files that are shipped."""

import json
import re
import threading
import time
from contextlib import closing, contextmanager

import yaml
from confluent_kafka import Producer

from monitor.demo.history import store_history
from monitor.demo.stream import Applications
from monitor.store.store import Store
from tests.services.daemon import Fairmon, source_of
from tests.services.programs import wait_for
from tests.services.stack import DEPLOY, ROOT, alerting

PAGES = "/ml_platform_team/page"
ONLY_AFTER_A_FAULT = {"fairmon_kafka_last_gap_timestamp_seconds"}


@contextmanager
def flowing(kafka, topic, since):
    """Yields a dict: its `fault` changes a record, or drops it by returning None."""
    control, stopping = {"fault": lambda record: record}, threading.Event()
    producer, applications = (
        Producer({"bootstrap.servers": kafka.bootstrap_servers}),
        Applications(since, float("inf")),
    )

    def send():
        while not stopping.wait(0.2):
            for record in filter(None, map(control["fault"], applications.due())):
                producer.produce(topic, json.dumps(record))
            producer.flush(10)

    (thread := threading.Thread(target=send)).start()
    try:
        yield control
    finally:
        stopping.set()
        thread.join()


def queries_of(dashboard):
    panels = [panel for outer in dashboard["panels"] for panel in (outer, *outer.get("panels", ()))]
    return [
        (panel["title"], target["expr"]) for panel in panels for target in panel.get("targets", ())
    ]


def filled_in(query):
    values = {
        "job": "fairmon",
        "model": "credit_score_v2",
        "attribute": "city_tier",
        "group": "tier_3",
        "window": "1h",
    }
    values |= {
        "__rate_interval": "1m",
        "__range": "1h",
        "__interval": "1m",
        "instance": ".*",
        "owner": ".*",
    }
    return re.sub(r"\$\{?(\w+)\}?", lambda found: values.get(found[1], found[0]), query)


def check_panels_and_rules(prometheus, daemon):
    dashboards = [
        json.loads(path.read_text()) for path in (ROOT / "grafana/dashboards").glob("*.json")
    ]
    queries = [query for dashboard in dashboards for query in queries_of(dashboard)]
    named = set(
        re.findall(r"\bfairmon_\w+", (DEPLOY / "prometheus/rules.yml").read_text() + repr(queries))
    )
    exported = set(prometheus.get("/api/v1/label/__name__/values")["data"])
    assert named - exported <= ONLY_AFTER_A_FAULT
    empty = {title for title, query in queries if not prometheus.query(filled_in(query))}
    assert empty <= {"Alerts about the monitor"}, empty


def test_a_fall_and_a_vanished_group_page_by_name_and_resolve(kafka, webhook, promtool, tmp_path):
    topic = kafka.create_topic(2)
    settings = yaml.safe_load((DEPLOY / "compose/fairmon.yml").read_text())
    settings |= {"source": source_of(kafka, topic, "confluent"), "token": "a-token-of-some-length"}
    joined = {
        "name": "joined",
        "match": {"model": "joined"},
        "fields": {"id": "id", "score": "score"},
        "joins": {"groups": {}},
    }
    daemon, now = Fairmon(tmp_path, settings), time.time()
    with closing(Store(daemon.settings.store)) as store:
        store_history(store, daemon.settings, now)
    daemon.configure(models=[*settings["models"], settings["models"][0] | joined])

    def paged(name, status="firing"):
        return [own for own in webhook.alerts(PAGES, status) if own["labels"]["alertname"] == name]

    with (
        flowing(kafka, topic, now) as traffic,
        daemon,
        alerting(tmp_path, daemon.address, webhook, settings["token"]) as prometheus,
    ):
        wait_for(lambda: prometheus.query('fairmon_state{signal="di_drift", state="ok"}'))
        time.sleep(15)
        assert webhook.received == []

        def faults(record):
            if record["age"] == 67:
                return None
            return record | {"decision": "declined"} if record["city_tier"] == "tier_3" else record

        traffic["fault"] = faults
        drift = wait_for(lambda: paged("FairmonDisparateImpactDrift"), "the drift page", 150)[0]
        volume = wait_for(lambda: paged("FairmonGroupVolumeLow"), "the volume page", 150)[0]
        check_panels_and_rules(prometheus, daemon)
        traffic["fault"] = lambda record: record
        assert (drift["labels"]["group"], volume["labels"]["group"]) == ("tier_3", ">=62")
        assert re.search(
            r"DI 0[.\d]*, band 0\.\d+ to .* reference tier_1", drift["annotations"]["description"]
        )
        link = drift["annotations"]["incident_url"].removeprefix("http://127.0.0.1:11980")
        assert "Likeliest cause" in daemon.http.get(link).text
        assert 'id="fairmondisparateimpactdrift"' in daemon.http.get("/runbook").text
        promtool("check", "metrics", input=daemon.http.get("/metrics").text)
        for name in ("FairmonDisparateImpactDrift", "FairmonGroupVolumeLow"):
            wait_for(lambda name=name: paged(name, "resolved"), f"{name} to resolve", 240)
    assert {own["labels"]["group"] for own in webhook.alerts(PAGES)} == {"tier_3", ">=62"}
