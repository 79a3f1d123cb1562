"""Prometheus and Alertmanager on the files in deploy/, with other addresses and shorter waits."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.services.prometheus import Alertmanager, Prometheus

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def _copy(name, folder, *changes):
    text = (DEPLOY / name).read_text()
    for pattern, replacement in changes:
        text, found = re.subn(pattern, replacement, text)
        assert found, f"{name} no longer has {pattern}"
    (path := folder / Path(name).name).write_text(text)
    return path


@contextmanager
def alerting(folder, daemon, webhook, *rule_changes):
    """Yields Prometheus, scraping `daemon`. Alerts go to `webhook`."""
    shutil.copy(DEPLOY / "alertmanager/fairmon.tmpl", folder)
    waits = (r"(group_wait|group_interval): \w+", r"\1: 1s")
    routes = _copy(
        "alertmanager/alertmanager.yml", folder, waits, ("http://pager:8080", webhook.url)
    )
    (token := folder / "token").write_text(daemon.values.get("token", "none"))
    with Alertmanager(routes) as alertmanager:
        _copy("prometheus/rules.yml", folder, *rule_changes)
        config = _copy(
            "prometheus/prometheus.yml",
            folder,
            ("15s", "1s"),
            ("alertmanager:9093", alertmanager.address),
            ("fairmon:11980", daemon.address),
            ("/run/secrets/fairmon_token", str(token)),
        )
        with Prometheus(config) as prometheus:
            yield prometheus
