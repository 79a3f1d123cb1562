"""Prometheus and Alertmanager on the files in deploy/, with other addresses and shorter waits."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.services.prometheus import Alertmanager, Prometheus

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def _copy(source, folder, changes):
    text = source.read_text()
    for pattern, replacement in changes:
        text, found = re.subn(pattern, replacement, text)
        assert found, f"{source} no longer has {pattern}"
    path = folder / source.name
    path.write_text(text)
    return path


@contextmanager
def alerting(folder, address, webhook, token="none", rules=(), routes=(), files=DEPLOY):
    """Yields Prometheus, which scrapes `address`. Alerts go to `webhook`.

    `rules` and `routes` are further changes to those files, as pairs of pattern and replacement.
    Every wait becomes a second, unless `routes` gives it in milliseconds.
    """
    shutil.copy(files / "alertmanager/fairmon.tmpl", folder)
    waits = (r"(group_wait|group_interval): \d+[sm]\b", r"\1: 1s")
    pager = ("http://pager:8080", webhook.url)
    (folder / "token").write_text(token)
    with Alertmanager(
        _copy(files / "alertmanager/alertmanager.yml", folder, [*routes, waits, pager])
    ) as alertmanager:
        _copy(files / "prometheus/rules.yml", folder, rules)
        changes = [
            ("15s", "1s"),
            ("alertmanager:9093", alertmanager.address),
            ("fairmon:11980", address),
            ("/run/secrets/fairmon_token", str(folder / "token")),
        ]
        with Prometheus(_copy(files / "prometheus/prometheus.yml", folder, changes)) as prometheus:
            yield prometheus
