"""The pages and the commands about incidents, with 100 models of 20 groups and 100 days of history.

Every model has had an incident, and every tenth has one now.
"""

import json
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from statistics import median

import httpx
import numpy as np
import pyarrow as pa

from benchmarks import fleet
from benchmarks.measuring import FAIRMON, run
from monitor.config.durations import DAY, HOUR
from monitor.config.load import load_settings
from monitor.counting.counts import Facet, with_moments
from monitor.daemon.daemon import Daemon
from monitor.store.store import Store
from monitor.store.writer import Writer


def rows(folder, size):
    count, config = round(100 * size), folder / "fairmon.yaml"
    values = {
        "store": f"sqlite:///{folder}/fairmon.db",
        "listen": "127.0.0.1:0",
        "evaluate_every": "1h",
        "models": fleet.models_like(fleet.PLAIN, count),
    }
    config.write_text(json.dumps(values))
    settings = load_settings(config)
    now = fleet.fill(settings, [Facet.TOTAL], days=100)
    with closing(Store(settings.store)) as store:
        add_refusals(store, settings, settings.models, now - 30 * DAY, now)
        fleet.judge_history(store, settings, now - 6 * HOUR)
        add_refusals(store, settings, settings.models[::10], now - 3 * HOUR, now)

    with (
        Daemon(settings, lambda: now) as daemon,
        httpx.Client(base_url=daemon.url, trust_env=False, timeout=60) as client,
    ):
        daemon.evaluation.run()
        daemon.evaluation.run()  # The scheduler's own first run is over after this one.
        incident = next(
            incident.leader.id for incident in daemon.evaluation.incidents if not incident.end
        )
        for path in (
            "/",
            "/models/m0",
            "/models/m0?period=all",
            "/incidents",
            "/incidents/ID",
            "/v1/status",
        ):
            seconds = median(cpu_seconds(client, path.replace("ID", incident)) for _ in range(7))
            yield f"`GET {path}`, {count} models", f"{seconds:.2f} CPU s", ""

    quarter_ago = datetime.fromtimestamp(now, UTC).date() - timedelta(weeks=13)
    commands = {
        "`incident list`": ["incident", "list"],
        "`explain ID`": ["explain", incident],
        "A quarter's report": ["report", "--from", str(quarter_ago), "--html", folder / "q.html"],
        "The same in the terminal": ["report", "--from", str(quarter_ago)],
    }
    for name, arguments in commands.items():
        cost = run(*FAIRMON, *arguments, "-c", config)
        yield (
            f"{name}, {count} models",
            f"{cost.cpu_seconds:.1f} CPU s, {cost.megabytes:.0f} MB",
            "",
        )


def add_refusals(store, settings, models, start, now):
    """For four hours, one group gets as many decisions again, all of them unfavourable."""
    hours = start // HOUR * HOUR + HOUR * np.arange(4)
    row = {"attribute": "group", "group": "g1", "level": "", "n": 1.0 * fleet.PER_HOUR}
    table = pa.Table.from_pylist([{"time": hour} | row | {"favorable": 0.0} for hour in hours])
    counts = {(model.name, Facet.TOTAL): with_moments(table) for model in models}
    Writer(store, settings).add(counts, now)


def cpu_seconds(client, path):
    began = time.process_time()
    client.get(path).raise_for_status()
    return time.process_time() - began
