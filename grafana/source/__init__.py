"""The dashboards as code. scripts/generate.py writes them to grafana/dashboards."""

from grafana.source.health import health
from grafana.source.model import measures, model, outcomes, releases, reviews, scores, steps
from grafana.source.overview import overview

DASHBOARDS = (overview, model, releases, measures, steps, scores, reviews, outcomes, health)
