"""The analysis template: its query on a real Prometheus, and its limits."""

import re
import time

import pytest
import yaml

from monitor.config.durations import DAY, parse_duration
from tests.services.exporter import Exporter
from tests.services.programs import wait_for
from tests.services.prometheus import Prometheus
from tests.services.stack import DEPLOY

pytestmark = pytest.mark.slow

TEMPLATE = yaml.safe_load((DEPLOY / "argo/analysistemplate.yml").read_text())["spec"]
VERDICTS = {
    "2.0": ["no_worse", "no_worse"],
    "2.1": ["no_worse", "inconclusive"],
    "2.10": ["no_worse", "worse", "inconclusive"],
}


def measure(prometheus, **arguments):
    """What Argo Rollouts makes of one measurement."""
    (metric,) = TEMPLATE["metrics"]
    values = {"job": "fairmon", "namespace": "production", "model": "loans"} | arguments
    assert {argument["name"] for argument in TEMPLATE["args"]} == {*values, "prometheus"}
    query = metric["provider"]["prometheus"]["query"]
    (sample,) = prometheus.query(re.sub(r"{{args\.(\w+)}}", lambda name: values[name[1]], query))
    holds = f"result[0] == {sample['value'][1]}"
    phases = {metric["failureCondition"]: "Failed", metric["successCondition"]: "Successful"}
    return phases.get(holds, "Inconclusive")


def exporter(age):
    def samples():
        yield "last_evaluation_timestamp_seconds", {}, time.time() - age
        yield "evaluate_every_seconds", {}, 15
        for version, groups in VERDICTS.items():
            for group, present in enumerate(groups):
                for verdict in ("worse", "no_worse", "inconclusive"):
                    labels = {"model": "loans", "group": str(group), "new": version}
                    yield "version_verdict", labels | {"verdict": verdict}, verdict == present

    return Exporter(samples)


def test_only_a_fresh_verdict_of_no_worse_for_every_group_lets_a_rollout_go_on(write):
    with exporter(age=0) as sound, exporter(age=3600) as stuck:
        targets = [
            {"targets": [sound.address], "labels": {"namespace": "production"}},
            {"targets": [stuck.address], "labels": {"namespace": "stuck"}},
        ]
        job = {"job_name": "fairmon", "scrape_interval": "1s", "static_configs": targets}
        with Prometheus(write("prometheus.yml", {"scrape_configs": [job]})) as prometheus:
            wait_for(lambda: len(prometheus.query("up == 1")) == 2, "both scrapes")
            assert measure(prometheus, version="2.0") == "Successful"
            assert measure(prometheus, version="2.1") == "Inconclusive"
            assert measure(prometheus, version="2.10") == "Failed"
            assert measure(prometheus, version="never seen") == "Inconclusive"
            assert measure(prometheus, version="2.0", model="another") == "Inconclusive"
            assert measure(prometheus, version="2.0", namespace="stuck") == "Inconclusive"


def test_the_analysis_is_valid_for_a_step_and_ends_by_pausing():
    """Argo refuses a step without `count`, and pauses only once `inconclusiveLimit` is passed."""
    (metric,) = TEMPLATE["metrics"]
    assert metric["count"] > metric["inconclusiveLimit"] >= metric["failureLimit"]
    assert metric["inconclusiveLimit"] * parse_duration(metric["interval"]) == 3 * DAY


def test_a_day_without_prometheus_rolls_no_release_back():
    (metric,) = TEMPLATE["metrics"]
    seconds_between_errors = 10
    assert metric["consecutiveErrorLimit"] * seconds_between_errors > DAY
