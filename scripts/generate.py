"""Writes the files that are made from others. The Kubernetes manifests need Helm.

.venv/bin/python -m scripts.generate
"""

import json
import re
import subprocess
from itertools import count
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.source import DASHBOARDS
from monitor.config.load import settings_schema

ROOT = Path(__file__).parents[1]
CHART = ROOT / "deploy/helm/fairmon"


def schema() -> dict[Path, str]:
    return {ROOT / "docs/settings.schema.json": json.dumps(settings_schema(), indent=1) + "\n"}


def dashboards() -> dict[Path, str]:
    files = {}
    for builder in DASHBOARDS:
        dashboard = json.loads(JSONEncoder().encode(builder().build()))
        for number, panel in zip(count(1), dashboard["panels"]):
            panel["id"] = number
        for control in (*dashboard["links"], *dashboard["annotations"].get("list", ())):
            del control["placement"]  # the SDK always folds them into a menu
        path = ROOT / f"grafana/dashboards/{builder.__name__}.json"
        files[path] = json.dumps(dashboard, indent=1, sort_keys=True) + "\n"
        compact = json.dumps(dashboard, separators=(",", ":"), sort_keys=True)
        files[CHART / "files/dashboards" / path.name] = compact + "\n"
    return files


def chart_rules() -> dict[Path, str]:
    """A chart can read no file outside its own folder."""
    return {CHART / "files/rules.yml": (ROOT / "deploy/prometheus/rules.yml").read_text()}


def manifests() -> dict[Path, str]:
    """Their namespace is not known until they are applied, so their rules watch every install."""
    values = [
        "prometheus.thisInstallOnly=false",
        "dashboards.enabled=false",
        # `fairmon deploy` fills these links in, or takes them out.
        "grafanaUrl=http://127.0.0.1:3000",
        "runbookUrl=http://127.0.0.1:11980/runbook",
    ]
    command = ["helm", "template", "fairmon", CHART, "--set", ",".join(values)]
    rendered = subprocess.check_output(command, text=True)
    files = {}
    for document in rendered.split("---\n# Source: ")[1:]:
        source, _, text = document.partition("\n")
        path = ROOT / f"deploy/kubernetes/{Path(source).stem}.yml"
        heading = f"# Made from helm/{source} by scripts/generate.py.\n"
        files[path] = heading + re.sub(r"(?m) +$", "", text).strip() + "\n"
    return files


if __name__ == "__main__":
    for generator in (schema, dashboards, chart_rules, manifests):
        for path, text in generator().items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
