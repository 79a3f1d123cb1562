"""The Helm chart, and the manifests that `fairmon deploy` writes."""

import json
import re
import tomllib

import kubernetes_validate
import pytest
import yaml

from scripts.generate import CHART, manifests
from tests.services.stack import DEPLOY, ROOT

RULES = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())


def by_kind(text):
    def kind(manifest):
        return (
            "Dashboards"
            if "grafana_dashboard" in manifest["metadata"]["labels"]
            else manifest["kind"]
        )

    return {kind(manifest): manifest for manifest in yaml.safe_load_all(text) if manifest}


def written(folder):
    return by_kind("---\n".join(path.read_text() for path in folder.glob("kubernetes/*.yml")))


def selects(selector, manifest):
    return selector.items() <= manifest["metadata"]["labels"].items()


def test_the_chart_lints_and_has_the_packages_version(helm):
    helm("lint", "--strict", CHART)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert chart["version"] == chart["appVersion"] == version


def test_the_bare_manifests_are_the_charts(helm):
    assert {path: path.read_text() for path in (DEPLOY / "kubernetes").iterdir()} == manifests()
    assert written(DEPLOY)["PrometheusRule"]["spec"] == RULES


def test_the_chart_brings_the_dashboards_links_to_them_and_can_drop_series(helm, write):
    dropping = [{"sourceLabels": ["__name__"], "regex": "fairmon_score_.*", "action": "drop"}]
    values = {"url": "https://f.example/", "grafanaUrl": "https://g.example"}
    values = write("values.yml", values | {"prometheus": {"metricRelabelings": dropping}})
    rendered = helm("template", "eu", CHART, "--values", values)
    install = by_kind(rendered)
    assert {name: json.loads(text) for name, text in install["Dashboards"]["data"].items()} == {
        f"fairmon-{path.name}": json.loads(
            path.read_text().replace("http://127.0.0.1:11980", "https://f.example")
        )
        for path in (ROOT / "grafana/dashboards").iterdir()
    }
    assert install["ServiceMonitor"]["spec"]["endpoints"][0]["metricRelabelings"] == dropping
    assert ("https://g.example/d/" in rendered, "127.0.0.1" in rendered) == (True, False)
    plain = helm("template", "eu", CHART)
    assert ("dashboard_url" in plain, "#fairmondown" in plain) == (False, False)


@pytest.mark.slow
def test_an_install_with_every_value_set_is_valid(helm, write):
    settings = 'models: [{name: "a {{ b }}"}]\ntoken: ${FAIRMON_TOKEN}\n'
    values = {
        "image": {"tag": "1.0", "pullSecrets": [{"name": "registry"}]},
        "settings": settings,
        "secret": "mine",
        "serviceAccountName": "reader",
        "podAnnotations": {"team": "risk"},
        "nodeSelector": {"pool": "small"},
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "kafka", "secret": {"secretName": "kafka"}}],
        "volumeMounts": [{"name": "kafka", "mountPath": "/etc/kafka"}],
    }
    install = by_kind(helm("template", "eu", CHART, "--values", write("values.yml", values)))
    for kind in ("ConfigMap", "Deployment", "Service"):
        kubernetes_validate.validate(install[kind], "1.31", strict=True)
    assert install["ConfigMap"]["data"] == {"fairmon.yml": settings}
    (endpoint,) = install["ServiceMonitor"]["spec"]["endpoints"]
    assert endpoint["port"] == install["Service"]["spec"]["ports"][0]["name"]
    assert endpoint["authorization"]["credentials"]["name"] == "mine"


def test_a_misspelled_value_is_refused(helm):
    with pytest.raises(AssertionError, match="replica"):
        helm("template", "fairmon", CHART, "--set", "replica=3")


def test_kube_prometheus_stack_selects_the_monitor_and_the_rules(helm, fairmon, tmp_path):
    assert fairmon("deploy", tmp_path, "--prometheus-release", "watch").status == 0
    installs = [
        ("kube-prometheus-stack", written(DEPLOY)),
        ("kube-prometheus-stack", by_kind(helm("template", "fairmon", CHART))),
        ("7", by_kind(helm("template", "a", CHART, "--set", "prometheus.labels.release=7"))),
        ("watch", written(tmp_path)),
        ("watch", by_kind(helm("template", "fairmon", tmp_path / "helm/fairmon"))),
    ]
    for release, install in installs:
        assert selects({"release": release}, install["ServiceMonitor"])
        assert selects({"release": release}, install["PrometheusRule"])


def test_two_releases_in_one_namespace_select_only_their_own(helm):
    installs = [by_kind(helm("template", name, CHART)) for name in ("fairmon", "staging")]
    assert [install["Service"]["metadata"]["name"] for install in installs] == [
        "fairmon",
        "fairmon-staging",
    ]
    for one in installs:
        for other in installs:
            pod = other["Deployment"]["spec"]["template"]
            monitored = one["ServiceMonitor"]["spec"]["selector"]["matchLabels"]
            assert selects(one["Service"]["spec"]["selector"], pod) == (one is other)
            assert selects(monitored, other["Service"]) == (one is other)


def test_every_selector_of_the_rules_names_the_job():
    """The chart narrows the rules to one install by replacing that matcher."""
    expressions = " ".join(rule["expr"] for group in RULES["groups"] for rule in group["rules"])
    unnamed = r'\b(?:up|fairmon[_:]\w+)\b(?!\{job=~"fairmon\.\*")'
    assert re.findall(unnamed, expressions) == []


@pytest.mark.parametrize("by", ["helm", "fairmon deploy"])
def test_production_that_never_started_pages_while_staging_is_up(
    by, helm, promtool, fairmon, write, tmp_path
):
    for namespace in ("production", "staging"):
        url, place = f"https://{namespace}.example", ["--namespace", namespace]
        if by == "helm":
            install = by_kind(helm("template", "fairmon", CHART, *place, "--set", f"url={url}"))
        else:
            assert fairmon("deploy", tmp_path / namespace, *place, "--url", url).status == 0
            install = written(tmp_path / namespace)
        write(f"{namespace}.yml", install["PrometheusRule"]["spec"])
    (down,) = (rule for rule in RULES["groups"][1]["rules"] if rule["alert"] == "FairmonDown")
    expected = {
        "exp_labels": {"job": "fairmon", "namespace": "production", "severity": "page"},
        "exp_annotations": {name: down["annotations"][name] for name in ("summary", "description")},
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": 'up{job="fairmon", namespace="staging"}', "values": "1x5"}],
        "alert_rule_test": [
            {"alertname": "FairmonDown", "eval_time": "3m", "exp_alerts": [expected]}
        ],
    }
    tests = {"rule_files": ["production.yml", "staging.yml"], "tests": [test]}
    assert "SUCCESS" in promtool("test", "rules", write("test.yml", tests))


@pytest.mark.parametrize("grafana", [(), ("--grafana-url", "https://g.example")])
@pytest.mark.parametrize("runbook", [(), ("--runbook-url", "https://r.example")])
def test_the_chart_and_the_command_give_the_same_links(helm, fairmon, tmp_path, grafana, runbook):
    """Each must work without the other, so each takes out the links that would lead nowhere."""
    assert fairmon("deploy", tmp_path, "--url", "https://f.example", *grafana, *runbook).status == 0
    chart, everywhere = tmp_path / "helm/fairmon", "prometheus.thisInstallOnly=false"
    rules = by_kind(helm("template", "fairmon", chart, "--set", everywhere))["PrometheusRule"]
    assert rules["spec"] == written(tmp_path)["PrometheusRule"]["spec"]


def test_the_written_chart_keeps_its_links_and_still_takes_others(helm, fairmon, tmp_path):
    links = ["--url", "https://a.example/", "--runbook-url", "https://wiki.example/fairmon"]
    assert fairmon("deploy", tmp_path, *links).status == 0
    rules = helm("template", "fairmon", tmp_path / "helm/fairmon", "--set", "url=https://b.example")
    assert set(re.findall(r"https?://[^/]+/[a-z]+", rules)) == {
        "https://b.example/incidents",
        "https://wiki.example/fairmon",
    }


@pytest.mark.parametrize("option", ["--namespace", "--prometheus-release", "--url"])
def test_text_that_would_change_a_files_meaning_is_refused(fairmon, tmp_path, option):
    done = fairmon("deploy", tmp_path, option, 'a"} or vector(1)')
    assert (done.status, option in done.error, list(tmp_path.iterdir())) == (2, True, [])
