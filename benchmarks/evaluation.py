"""A hundred models of twenty groups, with every signal and a year stored."""

import asyncio
import threading
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.measuring import cost_so_far, median_seconds
from benchmarks.posts import post_all
from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.counting.buckets import as_stored
from monitor.counting.counts import SCHEMA, Facet
from monitor.counting.ratings import SUMS
from monitor.store.store import Store
from monitor.store.writer import Draft, Writer
from tests.services.daemon import Fairmon
from tests.services.programs import wait_for

GROUPS, PER_HOUR = 20, 300
PLAIN = {
    "fields": {"time": "ts"},
    "outcome": {"field": "approved", "favorable": [1]},
    "attributes": ["group"],
}
FULL = PLAIN | {
    "fields": {"time": "ts", "score": "score"},
    "truth": {"field": "paid", "favorable": [1]},
    "review": {"verdict": {"field": "verdict", "favorable": [1]}, "rating": "rating"},
}
BINARY = {"0": (0.5, 0.2), "1": (0.5, 0.8)}
LEVELS = {
    Facet.TOTAL: {"": (1, 0.5)},
    Facet.SCORE: {f"{edge / 100:g}": (1 / 50, edge >= 50) for edge in range(25, 75)},
    Facet.TRUTH: BINARY,
    Facet.TRUTH_DUE: BINARY,
    Facet.REVIEW: BINARY,
    Facet.RATING: {
        f"{name} unknown": (share, 0)
        for name, share in zip(SUMS, (1, 0.5, 0.5, 0.27, 1.77, 0.27, 3.4), strict=True)
    },
}
"""Each level's share of a group's decisions, and its favourable rate."""


def stored_counts(facet, now, rng, days=365, groups=GROUPS):
    """In the buckets that the store would have by now."""
    minutes = np.arange(now - days * DAY, now, MINUTE) // MINUTE * MINUTE
    times, lengths = np.unique(as_stored(now)(minutes, "UTC", facet), return_counts=True)
    shares, rates = np.array(list(LEVELS[facet].values()), float).T
    expected = lengths[:, None, None] * MINUTE / HOUR * PER_HOUR * np.ones((groups, 1))
    n = rng.poisson(expected) * shares if facet is Facet.RATING else rng.poisson(expected * shares)
    at, group, level = cells = np.nonzero(n)
    names = (
        pa.array([f"g{own}" for own in range(groups)]).take(group),
        pa.array(list(LEVELS[facet])).take(level),
    )
    counts = n[cells].astype(float), rng.binomial(n[cells].astype(int), rates[level]).astype(float)
    return pa.table([times[at], pa.repeat("group", len(at)), *names, *counts], schema=SCHEMA)


def fill(daemon, facets):
    settings, now, rng = daemon.settings, int(time.time()), np.random.default_rng()
    counts = {facet: stored_counts(facet, now, rng) for facet in facets}
    with closing(Store(settings.store)) as store:
        writer = Writer(store, settings)
        for model in settings.models:
            draft = Draft(
                {(model.name, facet): own for facet, own in counts.items()}, lambda _: None
            )
            writer.commit(lambda draft=draft: draft, now)


def traffic(daemon, stopping, each, pause):
    """Every model gets decisions between any two evaluations."""
    rng, models = np.random.default_rng(), len(daemon.values["models"])
    while not stopping.wait(pause):
        kinds = rng.integers([GROUPS, 50, 2, 5, 3], size=(each, 5)).tolist()
        lines = [
            f'{{"model":{own % models},"ts":{time.time()},"group":"g{group}",'
            f'"score":0.{25 + score},"approved":{(yes := score // 25)},'
            f'"paid":{yes ^ (not rare)},"verdict":{yes ^ (not rare)},'
            f'"rating":{(25 + score) / 100 + 1.5 * (2 * sign - 1) * bool(far)}}}'
            for own, (group, score, sign, rare, far) in enumerate(kinds)
        ]
        asyncio.run(post_all(daemon.address, ["\n".join(lines).encode()], 1))


def under_traffic(daemon, each, pause, work):
    stopping = threading.Event()
    (thread := threading.Thread(target=traffic, args=(daemon, stopping, each, pause))).start()
    try:
        return work()
    finally:
        stopping.set()
        thread.join()


def health(daemon, name):
    text = daemon.http.get("/metrics").text
    found = text.partition(f"\nfairmon_{name} ")[2].partition("\n")[0]
    return float(found) if found else None


def evaluations(daemon, count):
    seen = {health(daemon, "evaluation_duration_seconds"): None}
    while len(seen) <= count:
        time.sleep(2)
        seen[health(daemon, "evaluation_duration_seconds")] = None
    return float(np.median(list(seen)[1:]))


def scrapes(daemon):
    times = []
    for _ in range(300):
        start = time.perf_counter()
        body = daemon.http.get("/metrics").content
        times.append(time.perf_counter() - start)
        time.sleep(0.05)
    return body.count(b"\nfairmon_"), np.quantile(times, 0.99)


def gauges_seconds(series):
    gauge = Gauge(
        "value",
        "A value.",
        ["model", "attribute", "group", "window"],
        registry=(registry := CollectorRegistry()),
    )
    for number in range(series):
        gauge.labels(number // 500, "group", number % 500, "1h").set(number / 7)
    return median_seconds(lambda: generate_latest(registry), 3)


def rows(folder, size):
    count = int(100 * size)
    for name, model, facets in (
        ("decisions alone", PLAIN, [Facet.TOTAL]),
        ("all signals", FULL, LEVELS),
    ):
        (own := folder / name).mkdir()
        models = [
            model | {"name": f"m{number}", "match": {"model": number}} for number in range(count)
        ]
        daemon = Fairmon(own, {"models": models, "evaluate_every": "15s"})
        fill(daemon, facets)
        with daemon:
            under_traffic(
                daemon,
                1000,
                1,
                lambda d=daemon: wait_for(
                    lambda: health(d, "evaluation_duration_seconds"), timeout=900
                ),
            )
            first = health(daemon, "evaluation_duration_seconds")
        start = time.perf_counter()
        with daemon:
            ready = time.perf_counter() - start
            under_traffic(
                daemon,
                1000,
                1,
                lambda d=daemon: wait_for(
                    lambda: health(d, "evaluation_duration_seconds"), timeout=900
                ),
            )
            evaluated = time.perf_counter() - start
            seconds = under_traffic(daemon, 1000, 2, lambda d=daemon: evaluations(d, 5))
            series, slow = under_traffic(daemon, 10_000, 0, lambda d=daemon: scrapes(d))
            peak = cost_so_far(daemon.process.pid).megabytes
        stored = sum(path.stat().st_size for path in own.glob("*.db*")) / 1e9
        work = f"{count} models of {GROUPS} groups, {name}"
        yield (
            f"Evaluation of {work}",
            f"{seconds:.2f} s; {peak:,.0f} MB; a store of {stored:.2f} GB",
            "",
        )
        yield (
            "Its restart",
            f"ready in {ready:.1f} s, evaluated in {evaluated:.1f} s;"
            f" {first:.0f} s to learn all baselines",
            "",
        )
        theirs = gauges_seconds(series)
        yield (
            f"Its scrape under full load, {series:,} series",
            f"{slow * 1e3:.0f} ms at the 99th percentile",
            f"prometheus-client {theirs * 1e3:,.0f} ms: {theirs / slow:.0f} times",
        )
