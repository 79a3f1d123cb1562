"""How soon a bad canary pages, and how often a harmless one is called worse.

    .venv/bin/python -m benchmarks.canaries [--releases 200] [--seed 0]

A model makes 6,000 decisions a day in three groups. After four weeks a new version takes 5% of
them, for four more. The bad version takes a third of the approvals of a group of 30%.
Harmless releases are also tried on a model with three outcomes and two measures, one of them
skewed, at 1,000 decisions a day: a fifth of them, for two weeks.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from monitor.config.durations import DAY
from tests.cases.logs import day, decisions, during, fallen, hourly, some
from tests.cases.product import backtest, having, models_for, pages

RELEASE = day(28)


def release(seed, fall):
    log = decisions(56, 6000, seed=seed)
    canary = some(during(log, RELEASE), 0.05, seed)
    log["version"] = pd.Categorical.from_codes(canary.astype(int), ["1", "2"])
    return hourly(fallen(log, canary & (log.group == "a"), fall))


def alerts_of_each(folder, logs, **settings):
    models, marked = models_for({f"m{i}": log for i, log in enumerate(logs)}, **settings)
    alerts = backtest(folder, pd.concat(marked), models)["alerts"]
    return [having(alerts, model=model["name"]) for model in models]


def median_days(folder, releases, seed=0):
    """To the page for the group: by `version_gap`, and by `di_drift` without versions."""
    logs = [release(seed + i, 1 / 3) for i in range(releases)]
    medians = []
    for signal, fields in (("version_gap", {"version": "version"}), ("di_drift", {})):
        delays = []
        for alerts in alerts_of_each(folder, logs, fields=fields):
            starts = [page.start for page in pages(alerts, signal=signal, group="a")]
            delays.append(min((t - RELEASE for t in starts if t > RELEASE), default=np.inf))
        medians.append(float(np.median(delays)) / DAY)
    return medians


def called_worse(folder, releases, seed=0):
    """How many releases that change nothing are called worse, at any time and for any group."""
    logs = [release(seed + i, 0) for i in range(releases)]
    found = alerts_of_each(folder, logs, fields={"version": "version"})
    return sum(bool(having(alerts, signal="version_gap")) for alerts in found)


def priced_release(seed):
    log, rng = decisions(14, 1000, seed=seed), np.random.default_rng([seed, 3])
    refers = rng.random(len(log)) < 0.5
    return log.assign(
        version=np.where(some(during(log, day(0, 2)), 0.2, seed), "2", "1"),
        decision=np.select([log.approved == 1, refers], ["approve", "refer"], "decline"),
        apr=rng.normal(9, 2, len(log)) + (log.group == "a"),
        limit=rng.lognormal(8, 1, len(log)),
    )


def called_worse_in_anything(folder, releases, seed=0):
    settings = {
        "fields": {"version": "version"},
        "outcome": {"field": "decision", "order": ["decline", "refer", "approve"]},
        "measures": [{"field": "apr", "better": "lower"}, {"field": "limit", "better": "higher"}],
    }
    found = (
        alerts_of_each(folder, [priced_release(seed + i)], **settings) for i in range(releases)
    )
    return sum(bool(having(alerts, signal="version_gap")) for (alerts,) in found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--releases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    releases, seed = options.releases, options.seed * options.releases
    with tempfile.TemporaryDirectory(prefix="fairmon-benchmark-") as folder:
        medians = median_days(Path(folder), releases, seed)
        for signal, days in zip(("version_gap", "di_drift alone"), medians, strict=True):
            delay = f"{days:.1f} days" if np.isfinite(days) else "over four weeks"
            print(f"A bad canary pages by {signal} after {delay} at the median.")
        worse = called_worse(Path(folder), releases, seed)
        print(f"Of {releases} harmless releases, {worse} were ever called worse.")
        worse = called_worse_in_anything(Path(folder), 2 * releases, 2 * seed)
        print(f"Of {2 * releases} with steps and measures, {worse} were.")


if __name__ == "__main__":
    main()
