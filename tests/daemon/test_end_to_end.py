"""Kafka, fairmon, Prometheus, Alertmanager and a webhook, on the files that are shipped."""

import json
import re
import time
from contextlib import closing

import pytest
import yaml

from monitor.demo.feed import Applications, store_history
from monitor.store.store import Store
from tests.services.clocked import ClockedDaemon, settings_in
from tests.services.daemon import source_of
from tests.services.programs import wait_for
from tests.services.stack import DEPLOY, ROOT, alerting

pytestmark = pytest.mark.slow

PAGES = "/ml_platform_team/page"
TOKEN = "a-token-of-some-length"
# These need a lost offset, or what the tests in tests/deploy and tests/cases set up.
ABSENT = re.compile(
    r"fairmon_(kafka_last_gap|version_|measure_|.*_at_step|drill|incident_(worst|shared|unwatched))"
)


def two_faults(record):
    if record["age"] == 67:
        return None
    return record | {"decision": "declined"} if record["city_tier"] == "tier_3" else record


def metrics_that_rules_and_panels_name():
    paths = [DEPLOY / "prometheus/rules.yml", *(ROOT / "grafana/dashboards").glob("*.json")]
    names = {name for path in paths for name in re.findall(r"\bfairmon_\w+", path.read_text())}
    return {name for name in names if not ABSENT.match(name)}


def test_a_fall_and_a_vanished_group_page_by_name_and_resolve(kafka, webhook, promtool, tmp_path):
    topic, start = kafka.create_topic(2), time.time() // 60 * 60
    values = yaml.safe_load((DEPLOY / "compose/fairmon.yml").read_text())
    values |= {"source": source_of(kafka, topic, "confluent"), "token": TOKEN}
    settings = settings_in(tmp_path, values)
    with closing(Store(settings.store)) as store:
        store_history(store, settings, start)
    joined = {"name": "joined", "match": {"model": "joined"}, "joins": {"groups": {}}}
    values["models"].append(values["models"][0] | joined | {"fields": {"id": "id", "score": "s"}})
    daemon = ClockedDaemon(settings_in(tmp_path, values), start)
    applications = Applications(start, seed=1)

    def counted():
        return sum(daemon.health.decisions.values())

    def play(until, minutes, fault=lambda record: record):
        """A minute at a time. The clock moves only once that minute's decisions are counted."""
        for _ in range(minutes):
            records = list(filter(None, map(fault, applications.due(daemon.now + 60))))
            total = counted() + len(records)
            kafka.produce(topic, map(json.dumps, records))
            wait_for(lambda total=total: counted() == total, "the minute to be counted")
            daemon.move_to(daemon.now + 60)
            if until():
                break
        daemon.wait_for_rules(prometheus)

    def paging():
        return {alert.group for alert in daemon.report.models[0].firing if alert.severity == "page"}

    def paged(name, status="firing"):
        alerts = webhook.alerts(PAGES, status)
        return [alert for alert in alerts if alert["labels"]["alertname"] == name]

    with daemon, alerting(tmp_path, daemon.address, webhook, TOKEN) as prometheus:
        play(paging, 3)
        assert prometheus.query('fairmon_state{signal="di_drift", state="ok"}')
        assert prometheus.firing() == []

        play(lambda: paging() >= {"tier_3", ">=62"}, 10, two_faults)
        (drift,) = wait_for(lambda: paged("FairmonDisparateImpactDrift"), "the drift page")
        (volume,) = wait_for(lambda: paged("FairmonGroupVolumeLow"), "the volume page")
        assert (drift["labels"]["group"], volume["labels"]["group"]) == ("tier_3", ">=62")
        figures = r"DI 0[.\d]* against tier_1, band 0\.\d+ to .* Likeliest cause: \w"
        assert re.search(figures, drift["annotations"]["description"])
        exported = prometheus.get("/api/v1/label/__name__/values")["data"]
        assert metrics_that_rules_and_panels_name() - set(exported) == set()
        promtool("check", "metrics", input=daemon.request("GET", "/metrics").text)

        play(lambda: not paging(), 30)
        for name in ("FairmonDisparateImpactDrift", "FairmonGroupVolumeLow"):
            wait_for(lambda name=name: paged(name, "resolved"), f"{name} to resolve")
    assert sorted(alert["labels"]["group"] for alert in webhook.alerts(PAGES)) == [">=62", "tier_3"]
