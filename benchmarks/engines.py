"""Holds this checkout's alerts, figures and bands against another's, on real logs.

    .venv/bin/python -m benchmarks.engines FOLDER OTHER_CHECKOUT

FOLDER is that of `benchmarks.field`. Each year of a log is backtested, and a daemon is started on
its first 20 weeks. So is a made-up model that has every signal. All that differs is printed.
"""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.field import episodes
from benchmarks.field.product import _model, _table
from benchmarks.measuring import FAIRMON
from monitor.config.durations import DAY, HOUR, WEEK
from tests.cases import logs, product

EVERY_SIGNAL = product.model_with(
    fields={"version": "version", "score": "score"},
    outcome={"field": "decision", "order": ["no", "refer", "yes"]},
    attributes=["group", "sex"],
    intersections=[["group", "sex"]],
    strata=["band"],
    measures=[{"field": "apr", "better": "lower"}],
    truth={"field": "repaid", "favorable": [1], "due": "1d"},
    review={"verdict": {"field": "verdict", "favorable": [1]}, "rating": "rating"},
)


def with_every_signal():
    """A fall, a canary, an overcharge, a thinner group and an outage, in ten weeks."""
    log, rng, day = logs.decisions(70, 4000), np.random.default_rng(0), logs.day
    size = len(log)
    log["version"] = np.where(logs.some(logs.during(log, day(50), day(54)), 0.3), "2", "1")
    log = logs.fallen(log, logs.during(log, day(40), day(43), group="a"), 0.4)
    log = logs.fallen(log, logs.during(log, 0, group="b", version="2"), 0.6)
    log = log.assign(
        decision=np.where(log.approved, "yes", rng.choice(["no", "refer"], size)),
        sex=rng.choice(["f", "m"], size),
        band=rng.choice(["low", "high"], size),
        score=(0.5 * log.approved + 0.5 * rng.random(size)).round(3),
        apr=rng.normal(9, 2, size) + logs.during(log, day(66), group="a"),
        repaid=rng.integers(2, size=size),
        verdict=log.approved ^ (rng.random(size) < 0.1),
        rating=rng.random(size),
    )
    gone = logs.some(logs.during(log, day(58), day(60), group="b"), 0.7)
    return log[~gone & ~logs.during(log, day(63), day(63, 9))]


def cases(folder):
    yield "every signal", EVERY_SIGNAL, with_every_signal(), logs.day(69) + 1000
    for episode in episodes.episodes(folder):
        log = _table(episode, 0)
        log["ts"] = (log.ts - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(seconds=1)
        model = _model(" ".join(FAIRMON), episode, 0)
        yield episode.name, model, log, log.ts.min() // DAY * DAY + 20 * WEEK + 15 * HOUR


def record(folder):
    found = {}
    for name, model, log, now in cases(folder):
        with tempfile.TemporaryDirectory() as home:
            alerts = product.backtest(Path(home), log, [model], "--every", "1h")["alerts"]
            daemon = product.ClockedDaemon(Path(home), [model], now)
            daemon.backfill(log[log.ts < now])
            samples = daemon.start().samples()
            daemon.stop()
        found |= {f"{name}: {alert} {alert.evidence['measure']}": 1 for alert in alerts}
        for sample in samples:
            if {"window", "state"} & sample.labels.keys() and "incident" not in sample.labels:
                found[f"{name}: {sample.name} {' '.join(sample.labels.values())}"] = sample.value
    return found


def recorded_by(checkout, folder):
    """This file runs on the other checkout's code."""
    code = f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", code, folder], cwd=checkout, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    ours = record(folder)
    if len(sys.argv) == 2:
        sys.exit(json.dump(ours, sys.stdout))
    theirs = recorded_by(sys.argv[2], folder)
    for name in sorted(ours.keys() | theirs.keys()):
        if not math.isclose(ours.get(name, math.nan), theirs.get(name, math.nan), rel_tol=1e-4):
            print(f"{name}: {theirs.get(name)} there, {ours.get(name)} here")
    print(f"{len(ours):,} alerts and figures were compared")
