"""The signals on scores, reviews and true outcomes: false alerts, and how soon a change is caught.

.venv/bin/python -m benchmarks.delays [--size 0.25]
"""

import argparse
from multiprocessing import Pool

import numpy as np
import pandas as pd

from monitor.config.durations import DAY, HOUR, WEEK, YEAR
from tests.simulation import MONDAY, alerts_of, settings_of

PER_DAY, REVIEWED, HISTORY = 2400, 0.1, 4 * WEEK
CHANGES = {
    "score_drift": "scores shift by 0.2 standard deviations",
    "review_agreement": "overrides double, from 10%",
    "error_rate_gap": "false positives rise from 20% to 30%",
}
SETTINGS = settings_of(
    fields={"time": "ts", "score": "score"},
    truth={"field": "repaid", "favorable": [1]},
    review={"verdict": {"field": "verdict", "favorable": [1]}, "rating": "rating"},
)


def cases(rng, length, change):
    """From `change` on, a group of 30% changes in all three ways."""
    size = int(length / DAY * PER_DAY)
    ts = np.sort(rng.uniform(0, length, size))
    group = rng.choice(["r", "a", "b"], size, p=[0.55, 0.3, 0.15])
    hit = (group == "a") & (ts >= change)
    mood = rng.normal(0, 0.005, int(length / DAY) + 1)[(ts // DAY).astype(int)]
    score = rng.normal(0.5 + mood + 0.2 * 0.15 * hit, 0.15)
    repaid = rng.random(size) < 0.6
    approved = rng.random(size) < np.where(repaid, 0.8, 0.2 + 0.1 * hit)
    verdict = approved ^ (rng.random(size) < 0.1 * (1 + hit))
    reviews = pd.DataFrame({"verdict": verdict * 1, "rating": score + rng.normal(0, 0.08, size)})
    columns = {"ts": MONDAY + ts, "group": group, "score": score, "repaid": repaid * 1}
    return (
        pd.DataFrame(columns)
        .assign(approved=approved * 1)
        .join(reviews[rng.random(size) < REVIEWED])
    )


def false_alerts(seed):
    alerts = alerts_of(
        cases(np.random.default_rng([0, seed]), HISTORY + YEAR / 2, np.inf), SETTINGS
    )
    return [
        2 * sum(alert.signal == name and alert.start > MONDAY + HISTORY for alert in alerts)
        for name in CHANGES
    ]


def delays(seed):
    rng = np.random.default_rng([1, seed])
    change = HISTORY + rng.uniform(DAY, WEEK)
    alerts = alerts_of(cases(rng, change + 4 * WEEK, change), SETTINGS)
    named = [alert for alert in alerts if alert.group == "a" and alert.start > MONDAY + change]
    return [
        min(
            (alert.start - MONDAY - change for alert in named if alert.signal == name),
            default=np.inf,
        )
        / HOUR
        for name in CHANGES
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1)
    seeds = range(int(40 * parser.parse_args().size))
    with Pool() as pool:
        rates, hours = (
            np.mean(pool.map(false_alerts, seeds), 0),
            np.array(pool.map(delays, seeds)).T,
        )
    print(
        "| Signal | False alerts a year | Change | Caught in four weeks | Median hours |"
        "\n|---|---|---|---|---|"
    )
    for (name, change), rate, waits in zip(CHANGES.items(), rates, hours, strict=True):
        caught = np.isfinite(waits).mean()
        print(f"| `{name}` | {rate:.2f} | {change} | {caught:.0%} | {np.median(waits):.0f} |")
