"""The dashboards as code. scripts/generate.py writes them to grafana/dashboards."""
