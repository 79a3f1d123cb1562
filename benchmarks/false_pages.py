"""Does the budget of false pages hold? Healthy traffic of many kinds, through the backtest.

    .venv/bin/python -m benchmarks.false_pages [--size 0.25] [--seed 1] [NAME ...]

All figures are for a year, over all signals. An alert that goes on firing reminds once a day.
"""

import argparse
import math
from collections import Counter
from dataclasses import dataclass
from multiprocessing import Pool

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter

from monitor.backtest.replay import replay
from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, YEAR
from monitor.config.model import Model
from monitor.counting.counts import SCHEMA, Facet

MONDAY = 1_704_067_200


@dataclass(frozen=True)
class Scenario:
    name: str
    per_day: float = 12_000
    shares: tuple[float, ...] = (0.55, 0.3, 0.15)
    rate: float = 0.4
    wander: float = 0.01
    """The standard deviation of each group's own log rate."""
    memory: float = 18 * HOUR
    freedom: float = math.inf
    """Of the t distribution that scales each day's wander."""
    cluster: int = 1
    """The largest number of decisions that come together with one outcome."""
    growth: float = 0
    """Of volume, in a week."""
    step: int = HOUR
    every: float = HOUR
    history: str = "8w"
    budget: float = 1
    weeks: int = 34
    scored_from: float = 8 * WEEK
    years: float = 40


SCENARIOS = (
    Scenario("coin-flips", wander=0),
    Scenario("wandering", wander=0.03),
    Scenario("every-15s", step=MINUTE, every=15, weeks=16, years=14),
    Scenario("3-days-of-history", history="3d", weeks=12, scored_from=3 * DAY),
    Scenario("first-8-weeks", weeks=8, scored_from=0),
    Scenario("growing-volume", growth=0.03),
    Scenario("shrinking-volume", growth=-0.02),
    Scenario("budget-0.2", budget=0.2, years=120),
    Scenario("budget-12", budget=12, years=15),
    Scenario("tiny", per_day=60, shares=(0.7, 0.3)),
    Scenario("huge", per_day=3e6, wander=0.003),
    Scenario("rare-outcome", rate=0.01),
    Scenario("clustered", per_day=3000, cluster=6),
    Scenario("heavy-tailed", per_day=30_000, wander=0.025, freedom=4),
    Scenario("week-long-wander", per_day=20_000, wander=0.02, memory=5 * DAY),
    Scenario("three-day-wander", per_day=20_000, wander=0.01, memory=3 * DAY),
    Scenario("sparse-wandering", per_day=600, rate=0.2, wander=0.15, memory=14 * HOUR),
)


def wander(rng, shape, scenario, memory, freedom=math.inf):
    kept = math.exp(-scenario.step / memory)
    shocks = rng.standard_normal(shape) * math.sqrt(1 - kept**2)
    if math.isfinite(freedom):
        days = rng.chisquare(freedom, (shape[0] * scenario.step // DAY, shape[1]))
        shocks *= np.sqrt((freedom - 2) / days).repeat(DAY // scenario.step, axis=0)
    shocks[0] = rng.standard_normal(shape[1])
    return lfilter([1], [1, -kept], shocks, axis=0)


def healthy_counts(scenario, rng):
    times = np.arange(0, scenario.weeks * WEEK, scenario.step)
    shape = len(times), len(scenario.shares)
    rhythm = (1 - 0.6 * np.cos(2 * np.pi * times / DAY)) * np.where(
        times % WEEK < 5 * DAY, 1.1, 0.75
    )
    level = (
        rhythm * (1 + scenario.growth) ** (times / WEEK) * scenario.per_day * scenario.step / DAY
    )
    busy = 0.1 * wander(rng, (len(times), 1), scenario, DAY) + 0.03 * wander(
        rng, shape, scenario, DAY
    )
    expected = np.outer(level, scenario.shares) * np.exp(busy)
    drift = scenario.wander * wander(rng, shape, scenario, scenario.memory, scenario.freedom)
    rate = np.minimum(scenario.rate * np.linspace(1, 0.93, shape[1]) * np.exp(drift), 1)
    n, favorable = np.zeros((2, *shape))
    for size in range(1, scenario.cluster + 1):
        clusters = rng.poisson(expected / scenario.cluster / size)
        n, favorable = n + size * clusters, favorable + size * rng.binomial(clusters, rate)
    row, group = np.nonzero(n)
    names = pa.array([f"g{number}" for number in range(shape[1])]).take(group)
    labels = pa.repeat("group", len(row)), names, pa.repeat("", len(row))
    sums = n[row, group], favorable[row, group], *np.zeros((2, len(row)))
    return pa.table([MONDAY + times[row], *labels, *sums], schema=SCHEMA)


def pages_in(alerts, start, end):
    pages, through = 0, start
    for alert in alerts:
        first, last = max(alert.start, through), alert.end or end
        more = max(math.ceil((last - first) / DAY), 0)
        pages, through = pages + more, first + more * DAY if more else through
    return pages


def one_model(task):
    scenario, seed = task
    model = Model.model_validate(
        {
            "name": "m",
            "outcome": {"field": "approved", "favorable": 1},
            "attributes": [{"field": "group", "reference": "g0"}],
            "history": scenario.history,
            "false_pages_per_year": scenario.budget,
        }
    )
    counts = {Facet.TOTAL: healthy_counts(scenario, np.random.default_rng(seed))}
    start, end = MONDAY + scenario.scored_from, MONDAY + scenario.weeks * WEEK
    alerts = replay(model, counts, scenario.every, MONDAY, end - 1).alerts
    leading = [alert for alert in alerts if not alert.part_of and alert.start >= start]
    pages = [alert for alert in alerts if alert.severity == "page"]
    return Counter(
        years=(end - start) / YEAR,
        incidents=sum(alert.severity == "page" for alert in leading),
        pages=pages_in(pages, start, end),
        tickets=sum(alert.severity == "ticket" and alert.signal != "di_floor" for alert in leading),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--size", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Traffic | Budget | Years | Events that page | With daily reminders | Tickets |")
    print("|---" * 6 + "|")
    with Pool() as pool:
        for scenario in SCENARIOS:
            if options.names and scenario.name not in options.names:
                continue
            each = (scenario.weeks * WEEK - scenario.scored_from) / YEAR
            seeds = range(math.ceil(scenario.years * options.size / each))
            tasks = [(scenario, [options.seed, seed, *scenario.name.encode()]) for seed in seeds]
            found = sum(pool.imap_unordered(one_model, tasks), Counter())
            rates = " | ".join(
                f"{found[key] / found['years']:.2f}" for key in ("events", "pages", "tickets")
            )
            print(
                f"| {scenario.name} | {scenario.budget:g} | {found['years']:.0f} | {rates} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
