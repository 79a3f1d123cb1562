"""Writes the files that are made from others: the dashboards, the PrometheusRule and the schema.

.venv/bin/python -m scripts.generate
"""

import json
from itertools import count
from pathlib import Path
from textwrap import indent

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.source.health import health
from grafana.source.model import model
from grafana.source.overview import overview
from monitor.config.schema import settings_schema

ROOT = Path(__file__).parents[1]

_PROMETHEUS_RULE = """\
# Made from prometheus/rules.yml by scripts/generate.py.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fairmon
  labels:
    app.kubernetes.io/name: fairmon
spec:
"""


def generated_files() -> dict[Path, str]:
    rules = (ROOT / "deploy/prometheus/rules.yml").read_text()
    files = {ROOT / "deploy/kubernetes/prometheusrule.yml": _PROMETHEUS_RULE + indent(rules, "  ")}
    files[ROOT / "docs/settings.schema.json"] = json.dumps(settings_schema(), indent=1) + "\n"
    for builder in (overview, model, health):
        dashboard = json.loads(JSONEncoder().encode(builder().build()))
        ids = count(1)
        for outer in dashboard["panels"]:
            for panel in (outer, *outer.get("panels", ())):
                panel["id"] = next(ids)
        for control in (*dashboard["links"], *dashboard["annotations"].get("list", ())):
            del control["placement"]  # the SDK always folds them into a menu
        path = ROOT / f"grafana/dashboards/{builder.__name__}.json"
        files[path] = json.dumps(dashboard, indent=1, sort_keys=True) + "\n"
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
