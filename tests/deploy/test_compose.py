"""The compose stack's steps, replayed in its order as processes on loopback, without Docker."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from graphlib import TopologicalSorter

import pytest
import yaml

from monitor.config.durations import WEEK
from tests.services.daemon import Fairmon, source_of
from tests.services.grafana import Dashboard
from tests.services.programs import Server, require, wait_for
from tests.services.stack import DEPLOY, ROOT, alerting

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
TOKEN = "a-token-of-some-length"
# How long before the traffic the history ends. Containers take about a minute to start.
START_UP = 180


def command_of(service, config):
    command = SERVICES[service]["command"].replace("/etc/fairmon/fairmon.yml", str(config))
    return shlex.split(command)


@pytest.mark.slow
def test_nobody_is_told_anything_before_the_canary_and_the_dashboards_have_a_past(
    kafka, webhook, fairmon, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    settings = yaml.safe_load((DEPLOY / "compose/fairmon.yml").read_text())
    settings |= {"source": source_of(kafka, kafka.create_topic(3), "confluent"), "token": TOKEN}
    daemon = Fairmon(tmp_path, settings)
    needs = {name: service.get("depends_on", ()) for name, service in SERVICES.items()}
    simulate = [sys.executable, "-m", "monitor", *command_of("traffic", daemon.config)]
    traffic = Server(simulate, tmp_path / "traffic.log", lambda: True)

    with ExitStack() as running:
        for service in TopologicalSorter(needs).static_order():
            if service == "history":
                with monkeypatch.context() as earlier:
                    earlier.setattr(time, "time", lambda clock=time.time: clock() - START_UP)
                    assert fairmon(*command_of("history", daemon.config)).status == 0
            elif service == "past":
                assert fairmon(*command_of("past", daemon.config)).status == 0
            elif service == "past-blocks":
                flag, script = shlex.split(SERVICES[service]["command"])
                script = script.replace(" /prometheus", " prometheus.data").replace("/fairmon/", "")
                subprocess.run([SERVICES[service]["entrypoint"], flag, script], check=True)
            elif service == "traffic":
                running.enter_context(traffic)
            elif service == "fairmon":
                running.enter_context(daemon)
            elif service == "prometheus":
                stack = alerting(tmp_path, daemon.address, webhook, TOKEN)
                prometheus = running.enter_context(stack)

        sound = 'fairmon_state{signal="sample_size", state="ok"}[10m]'
        wait_for(lambda: prometheus.query(f"count_over_time({sound}) > 20"), "judged volumes", 120)
        assert prometheus.query("max_over_time(fairmon_alert_active[10m]) == 1") == []
        assert webhook.received == []
        now = time.time()
        panels = Dashboard(
            "model", prometheus, (now - WEEK, now, 1200), attribute="gender"
        ).panels()
        assert [len(line["values"]) for (line,) in panels["DI: female"]] == [WEEK // 1200 + 1] * 4


def test_the_file_is_valid_and_listens_on_loopback_alone():
    program = require("docker-compose", install="docker-compose")
    environment = os.environ | {"FAIRMON_TOKEN": TOKEN, "GRAFANA_PASSWORD": "secret"}
    subprocess.run([program, "config", "--quiet"], cwd=ROOT, env=environment, check=True)
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    volumes = [volume for service in SERVICES.values() for volume in service.get("volumes", ())]
    mounts = [volume.split(":")[0] for volume in volumes]
    assert [path for path in mounts if "/" in path and not (ROOT / path).exists()] == []
