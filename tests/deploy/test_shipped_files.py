"""Each file for deployment, against its own program's checker."""

import json
import os
import re
import subprocess
import sys

import jsonschema
import kubernetes_validate
import pytest
import yaml

from monitor.config.load import load_settings
from monitor.config.schema import settings_schema
from monitor.signals.kinds import all_signals
from monitor.signals.report import PAGING
from scripts.generate import generated_files
from tests.services.programs import require
from tests.services.stack import DEPLOY, ROOT

GROUPS = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
ALERTS = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]


def test_the_rules_pass_their_tests(promtool):
    assert (
        promtool("test", "rules", *(DEPLOY / "prometheus/tests").glob("*.yml")).count("SUCCESS")
        == 3
    )


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("owner=ml_platform_team severity=page", "ml_platform_team-page"),
        ("owner=ml_platform_team severity=ticket", "ml_platform_team-ticket"),
        ("owner=unowned severity=page", "operators-page"),
    ],
)
def test_alerts_are_routed_by_owner_and_severity(amtool, labels, receiver):
    config = f"--config.file={DEPLOY}/alertmanager/alertmanager.yml"
    assert amtool("config", "routes", "test", config, *labels.split()).strip() == receiver


def test_each_signal_has_a_rule_and_a_panel_and_each_alert_a_runbook_entry():
    severities = {
        found[1]: rule["labels"]["severity"]
        for rule in ALERTS
        if (found := re.fullmatch(r'fairmon:alert_firing\{signal="(\w+)"\}', rule["expr"]))
    }
    assert severities == {
        own.name: "page" if own.name in PAGING else "ticket" for own in all_signals()
    }
    panels, runbook = (
        (ROOT / "grafana/dashboards/model.json").read_text(),
        (ROOT / "docs/runbook.md").read_text(),
    )
    assert [name for name in severities if name not in panels] == []
    for rule in ALERTS:
        assert f"### {rule['alert']}\n" in runbook
        assert rule["annotations"]["runbook_url"].endswith(f"#{rule['alert'].lower()}")


def test_generated_files_are_up_to_date():
    assert [path.name for path, text in generated_files().items() if path.read_text() != text] == []


def test_dashboards_come_back_whole_from_grafanas_own_types():
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.cog.plugins import register_default_plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard

    register_default_plugins()

    def keys(node, path=""):
        children = (
            node.items()
            if isinstance(node, dict)
            else enumerate(node)
            if isinstance(node, list)
            else ()
        )
        return {path}.union(*(keys(child, f"{path}/{key}") for key, child in children))

    for path in (ROOT / "grafana/dashboards").glob("*.json"):
        written = json.loads(path.read_text())
        assert (
            keys(written) - keys(json.loads(JSONEncoder().encode(Dashboard.from_json(written))))
            == set()
        )


def test_the_kubernetes_manifests_are_valid():
    manifests = [
        own
        for path in (DEPLOY / "kubernetes").glob("*.yml")
        for own in yaml.safe_load_all(path.read_text())
    ]
    kinds = {own["kind"]: own for own in manifests}
    for own in manifests:
        if "coreos" not in own["apiVersion"]:
            kubernetes_validate.validate(own, "1.31", strict=True)
    assert kinds["PrometheusRule"]["spec"]["groups"] == GROUPS
    monitored, service = kinds["ServiceMonitor"]["spec"], kinds["Service"]
    assert monitored["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitored["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_the_systemd_unit_is_valid(tmp_path):
    unit = re.sub(
        r"=\S*/fairmon ", f"={sys.executable} ", (DEPLOY / "systemd/fairmon.service").read_text()
    )
    (path := tmp_path / "fairmon.service").write_text(unit)
    done = subprocess.run(
        [require("systemd-analyze", install="systemd"), "verify", path],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_the_compose_file_is_valid_and_listens_on_loopback_alone():
    program = require("docker-compose", install="docker-compose")
    environment = os.environ | {
        "FAIRMON_TOKEN": "a-token-of-some-length",
        "GRAFANA_PASSWORD": "secret",
    }
    subprocess.run([program, "config", "--quiet"], cwd=ROOT, env=environment, check=True)
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"].values()
    assert {port.split(":")[0] for own in services for port in own.get("ports", ())} == {
        "127.0.0.1"
    }
    mounts = [volume.split(":")[0] for own in services for volume in own.get("volumes", ())]
    assert [path for path in mounts if "/" in path and not (ROOT / path).exists()] == []


@pytest.mark.parametrize("name", ["deploy/compose/fairmon.yml", "monitor/demo/fairmon.yaml"])
def test_shipped_settings_load_and_fit_the_schema(name, monkeypatch):
    for variable in ("FAIRMON_TOKEN", "FAIRMON_DEMO_FOLDER", "FAIRMON_DEMO_PORT"):
        monkeypatch.setenv(variable, "0" * 16)
    assert load_settings(ROOT / name).models[0].name == "credit_score_v2"
    values = yaml.safe_load((ROOT / name).read_text())
    jsonschema.validate(values, settings_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(values | {"windws": []}, settings_schema())
