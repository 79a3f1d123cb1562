"""The dashboards as code. scripts/generate.py writes them to grafana/dashboards."""

from grafana.source.health import health
from grafana.source.model import evidence, model
from grafana.source.overview import overview

DASHBOARDS = (overview, model, evidence, health)
