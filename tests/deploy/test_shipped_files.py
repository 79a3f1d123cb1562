"""Each file for deployment, against its own program's checker."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

from monitor.config.load import load_settings, settings_schema
from monitor.signals.table import SIGNALS
from scripts import generate
from tests.services.programs import require
from tests.services.stack import DEPLOY, ROOT

GROUPS = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
ALERTS = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]
RUNBOOK = (ROOT / "docs/runbook.md").read_text()
DASHBOARDS = sorted((ROOT / "grafana/dashboards").glob("*.json"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cannot_tell", "health", "signals"])
def test_the_rules_pass_their_tests(promtool, name):
    assert "SUCCESS" in promtool("test", "rules", DEPLOY / f"prometheus/tests/{name}.yml")


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("owner=ml_platform_team severity=page", "ml_platform_team-page"),
        ("owner=ml_platform_team severity=ticket", "ml_platform_team-ticket"),
        ("owner=unowned severity=page", "operators-page"),
        ("alertname=FairmonRemindersOff severity=none", "nobody"),
    ],
)
def test_alerts_are_routed_by_owner_and_severity(amtool, labels, receiver):
    config = f"--config.file={DEPLOY}/alertmanager/alertmanager.yml"
    assert amtool("config", "routes", "test", config, *labels.split()).strip() == receiver


@pytest.mark.parametrize("signal", [signal.name for signal in SIGNALS])
def test_each_signal_has_a_rule_a_panel_and_a_runbook_entry(signal):
    (rule,) = (rule for rule in ALERTS if f'signal="{signal}"' in rule["expr"])
    assert re.search(rf"### {rule['alert']}\n\n\w+, from `{signal}`", RUNBOOK)
    assert any(f"State of {signal}" in path.read_text() for path in DASHBOARDS)


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_each_alert_links_to_a_runbook_entry_with_steps(rule):
    assert rule["annotations"]["runbook_url"].endswith(f"#{rule['alert'].lower()}")
    entry = RUNBOOK.split(f"### {rule['alert']}\n")[1].split("\n#")[0]
    assert "\n2. " in entry or "| Do |" in entry


def test_the_runbooks_commands_and_options_exist(fairmon, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    commands = re.findall(r"(?:`|\$ )fairmon ((?:[a-z]+ ?){1,2})([^`\n]*)", RUNBOOK)
    assert len(commands) > 10
    helps = {name: fairmon(*name.split(), "--help") for name in dict(commands)}
    for name, arguments in commands:
        assert helps[name].status == 0, name
        options = re.findall(r"(?<!\S)--?[a-z-]+", arguments)
        assert [option for option in options if option not in helps[name].out] == [], name


@pytest.mark.parametrize("generator", [generate.schema, generate.dashboards, generate.chart_rules])
def test_generated_files_are_up_to_date(generator):
    assert [path.name for path, text in generator().items() if path.read_text() != text] == []


def test_alerts_link_to_grafana_and_to_the_runbook_only_where_the_link_would_work(
    fairmon, tmp_path
):
    def links(*flags):
        assert fairmon("deploy", tmp_path, "--force", *flags).status == 0
        manifest = yaml.safe_load((tmp_path / "kubernetes/prometheusrule.yml").read_text())
        rules = yaml.safe_load((tmp_path / "prometheus/rules.yml").read_text())
        assert manifest["spec"] == rules
        named = {rule.get("alert"): rule for group in rules["groups"] for rule in group["rules"]}
        down, drift = named["FairmonDown"]["annotations"], named["FairmonNoData"]["annotations"]
        return down.get("runbook_url"), drift.get("dashboard_url")

    assert links() == (None, None)
    runbook, charts = links(
        "--grafana-url", "https://g.example/", "--runbook-url", "https://r.example"
    )
    assert (runbook, "https://g.example/d/{{" in charts) == ("https://r.example#fairmondown", True)


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=FairmonNoData severity=page", "pager"),
        ("alertname=FairmonBelowFloor severity=ticket", "tickets"),
        ("alertname=FairmonRemindersOff severity=none", "nobody"),
        ("alertname=Other severity=page", "default"),
    ],
)
def test_the_manuals_parts_for_an_existing_alertmanager_route_alike(
    amtool, write, labels, receiver
):
    manual = (ROOT / "docs/deploy.md").read_text().split("an Alertmanager of your own")[1]
    parts = yaml.safe_load(manual.split("```yml")[1].split("```")[0])
    parts["route"] |= {"receiver": "default"}
    parts["receivers"] += [{"name": name} for name in ("default", "pager", "tickets")]
    config = f"--config.file={write('own.yml', parts)}"
    assert amtool("config", "routes", "test", config, *labels.split()).strip() == receiver
    shipped = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    assert parts["inhibit_rules"] == shipped["inhibit_rules"][:2]


def test_no_data_source_is_written_into_a_grafana_that_has_its_own(fairmon, tmp_path):
    assert fairmon("deploy", tmp_path).status == 0
    provisioned = [yaml.safe_load(path.read_text()) for path in tmp_path.glob("grafana/**/*.yml")]
    assert [set(document) for document in provisioned] == [{"apiVersion", "providers"}]
    assert "isDefault" not in (DEPLOY / "compose/datasources.yml").read_text()


def test_dashboards_come_back_whole_from_grafanas_own_types():
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.cog.plugins import register_default_plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard

    register_default_plugins()

    def keys(node, path=""):
        if not isinstance(node, dict | list):
            return {path}
        children = node.items() if isinstance(node, dict) else enumerate(node)
        return {path}.union(*(keys(child, f"{path}/{key}") for key, child in children))

    for path in DASHBOARDS:
        written = json.loads(path.read_text())
        read_back = json.loads(JSONEncoder().encode(Dashboard.from_json(written)))
        assert keys(written) - keys(read_back) == set()


def test_the_systemd_unit_is_valid(tmp_path):
    unit = re.sub(
        r"=\S*/fairmon ", f"={sys.executable} ", (DEPLOY / "systemd/fairmon.service").read_text()
    )
    path = tmp_path / "fairmon.service"
    path.write_text(unit)
    done = subprocess.run(
        [require("systemd-analyze", install="systemd"), "verify", path],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["deploy/compose/fairmon.yml", "monitor/demo/fairmon.yaml"])
def test_shipped_settings_load_and_fit_the_schema(name, monkeypatch):
    for variable in ("FAIRMON_TOKEN", "folder", "port"):
        monkeypatch.setenv(variable, "0" * 16)
    assert load_settings(ROOT / name).models[0].name == "credit_score_v2"
    values = yaml.safe_load((ROOT / name).read_text())
    jsonschema.validate(values, settings_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(values | {"windws": []}, settings_schema())
