"""The pages and a quarter's report, with 100 models of 20 groups and 100 days of history."""

import json
import sys
import time
from datetime import UTC, datetime, timedelta
from statistics import median

import httpx

from benchmarks import fleet
from benchmarks.measuring import run
from monitor.config.load import load_settings
from monitor.counting.counts import Facet
from monitor.daemon.daemon import Daemon


def rows(folder, size):
    count, config = round(100 * size), folder / "fairmon.yaml"
    values = {"store": f"sqlite:///{folder}/fairmon.db", "listen": "127.0.0.1:0"}
    values |= {"evaluate_every": "1h", "models": fleet.models_like(fleet.PLAIN, count)}
    config.write_text(json.dumps(values))
    settings = load_settings(config)
    now = fleet.fill(settings, [Facet.TOTAL], days=100)
    with Daemon(settings, lambda: now) as daemon:
        daemon.evaluation.run()
        daemon.evaluation.run()  # The scheduler's own first run is over after this one.
        with httpx.Client(base_url=daemon.url, trust_env=False, timeout=60) as client:
            for path in ("/", "/models/m0", "/models/m0?period=all", "/v1/status"):
                seconds = median(_cpu_seconds(client, path) for _ in range(7))
                yield f"`GET {path}`, {count} models", f"{seconds:.2f} CPU s", ""
    start = datetime.fromtimestamp(now, UTC).date() - timedelta(weeks=13)
    cost = run(
        sys.executable,
        "-m",
        "monitor",
        "report",
        "-c",
        config,
        "--from",
        str(start),
        "--html",
        folder / "report.html",
    )
    yield f"A quarter's report, {count} models", f"{cost.cpu_seconds:.1f} CPU s", ""


def _cpu_seconds(client, path):
    began = time.process_time()
    client.get(path).raise_for_status()
    return time.process_time() - began
