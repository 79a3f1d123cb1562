"""A small lender's decisions, and a daemon that has watched them go wrong."""

import time
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd

from monitor.config.durations import DAY, HOUR
from monitor.store.store import Store
from tests.services import clocked
from tests.simulation import load

VICTIM = "Northern islands and the coast"
REGIONS = {"Capital": 0.45, "Midlands": 0.3, VICTIM: 0.245, "Abroad": 0.005}
MODEL = {
    "name": "loans",
    "owner": "credit_risk",
    "fields": {"time": "ts", "version": "version"},
    "outcome": {"field": "decision", "order": ["decline", "refer", "approve"]},
    "attributes": [{"field": "region", "reference": "Capital"}, {"field": "sex", "reference": "M"}],
    "measures": [{"field": "apr", "better": "lower"}],
    "features": ["income", "channel"],
    "strata": ["channel"],
}


def decisions(start, end, seed=0, lost_income=0.0, an_hour=150):
    """That share of one region's incomes is missing, which the model takes for a low one."""
    rng = np.random.default_rng([seed, int(end - start)])
    size = rng.poisson(an_hour * (end - start) / HOUR)
    region = rng.choice(list(REGIONS), size, p=list(REGIONS.values()))
    merit = rng.normal(size=size)
    lost = (region == VICTIM) & (rng.random(size) < lost_income)
    score = np.where(lost, -2, merit) + rng.normal(0, 0.3, size)
    return pd.DataFrame(
        {
            "ts": rng.uniform(start, end, size),
            "version": "4.2",
            "region": region,
            "sex": rng.choice(["F", "M"], size),
            "channel": rng.choice(["web", "branch"], size),
            "income": np.where(lost, np.nan, 40_000 * np.exp(merit / 3)),
            "apr": rng.normal(9, 1.5, size),
            "decision": np.select([score > -0.4, score > -0.8], ["approve", "refer"], "decline"),
        }
    )


def settings_in(folder, **values):
    """Evaluations come only when a test asks for one."""
    return clocked.settings_in(folder, {"models": [MODEL], "evaluate_every": "1h"} | values)


def go_on(daemon, hours, **fault):
    """Adds decisions, and evaluates after each hour of them."""
    for _ in range(hours):
        start, daemon.now = daemon.now, daemon.now + HOUR
        made = decisions(start, daemon.now, seed=int(start - daemon.began) // HOUR, **fault)
        if len(made):
            load(daemon.store, daemon.settings, made, daemon.now)
        daemon.evaluation.run()


@contextmanager
def watching(settings, days=21, hours_left=12):
    """A daemon with a healthy history. Its clock is behind, so that commands come after it."""
    start = time.time() // HOUR * HOUR - hours_left * HOUR
    with closing(Store(settings.store)) as store:
        if days:
            load(store, settings, decisions(start - days * DAY, start), start)
    with clocked.ClockedDaemon(settings, start) as daemon:
        daemon.began = start
        daemon.evaluation.run()
        yield daemon
