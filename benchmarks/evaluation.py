"""A running daemon with a hundred models of twenty groups, and a year stored."""

import asyncio
import threading
import time
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection

import numpy as np
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.fleet import (
    FULL,
    GROUPS,
    LEVELS,
    PLAIN,
    dated,
    fill,
    judge_history,
    models_like,
    undated,
)
from benchmarks.measuring import cost_so_far, median_seconds
from benchmarks.posts import post_all
from monitor.counting.counts import Facet
from monitor.store.store import Store
from tests.services.daemon import Fairmon
from tests.services.programs import wait_for

FLEETS = (
    ("decisions alone", 100, PLAIN, [Facet.TOTAL]),
    ("all signals", 100, FULL, LEVELS),
)


@cache
def decisions():
    """So many that those drawn for one model are about independent, and raise no alerts."""
    return undated(500_000, 1).replace(b'"model":0', b'"model":M').splitlines(keepends=True)


@contextmanager
def traffic(daemon, each, pause):
    """Every model gets decisions in every request. Gives a list of the seconds that each took."""
    models = len(daemon.values["models"])
    lines = decisions()
    size, rng = each // models, np.random.default_rng()

    def request():
        starts = rng.integers(len(lines) - size - 1, size=models).tolist()
        parts = (b"".join(lines[start : start + size]) for start in starts)
        return b"".join(part.replace(b":M", b":%d" % model) for model, part in enumerate(parts))

    stopping, waits = threading.Event(), []

    def post():
        while not stopping.wait(pause):
            body, start = dated(request(), time.time()), time.perf_counter()
            asyncio.run(post_all(daemon.address, [body], 1))
            waits.append(time.perf_counter() - start)

    (thread := threading.Thread(target=post)).start()
    try:
        yield waits
    finally:
        stopping.set()
        thread.join()


def scrape(daemon):
    with closing(HTTPConnection(daemon.address)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()


def last_evaluation_seconds(daemon):
    found = scrape(daemon).rpartition(b"\nfairmon_evaluation_duration_seconds ")
    return float(found[2].partition(b"\n")[0]) if found[1] else None


def first_evaluation_seconds(daemon):
    with traffic(daemon, 1000, 2):
        return wait_for(lambda: last_evaluation_seconds(daemon), timeout=900)


def evaluations(daemon, count):
    seen = {last_evaluation_seconds(daemon): None}
    while len(seen) <= count:
        time.sleep(7)
        seen[last_evaluation_seconds(daemon)] = None
    return list(seen)[1:]


def scrapes(daemon):
    times = []
    for _ in range(300):
        start = time.perf_counter()
        body = scrape(daemon)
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


def of_fleet(daemon, work, learning):
    start = time.perf_counter()
    with daemon:
        ready = time.perf_counter() - start
        first = first_evaluation_seconds(daemon)
        with traffic(daemon, 1000, 2) as waits:
            seconds = evaluations(daemon, 7)
        with traffic(daemon, 10_000, 0) as busy_waits:
            busy = evaluations(daemon, 4)
            series, slow = scrapes(daemon)
        peak = cost_so_far(daemon.process.pid).megabytes
    yield (
        f"Evaluation of {work}",
        f"{np.median(seconds):.2f} s, at most {max(seconds):.2f}",
        f"a request meanwhile {np.median(waits):.2f} s, at most {max(waits):.2f}",
    )
    yield (
        f"The same under full load, {10_000 / np.mean(busy_waits):,.0f} decisions a second",
        f"{np.median(busy):.2f} s, at most {max(busy):.2f}; {peak:,.0f} MB at the peak",
        f"a request meanwhile {np.median(busy_waits):.2f} s, at most {max(busy_waits):.2f}",
    )
    yield (
        "Its restart",
        f"ready in {ready:.1f} s; the first evaluation takes {first:.1f} s",
        f"meeting one model for the first time takes {learning:.1f} s",
    )
    theirs = gauges_seconds(series)
    yield (
        f"Its scrape under full load, {series:,} series",
        f"{slow * 1e3:.0f} ms at the 99th percentile",
        f"prometheus-client {theirs * 1e3:,.0f} ms: {theirs / slow:.0f} times",
    )


def rows(folder, size):
    decisions()  # made now, and not while a daemon is timed
    for name, count, model, facets in FLEETS:
        (home := folder / f"{name} {count}").mkdir()
        models = models_like(model, int(count * size))
        daemon = Fairmon(home, {"models": models, "evaluate_every": "15s"})
        now, start = fill(daemon.settings, facets), time.perf_counter()
        with closing(Store(daemon.settings.store)) as store:
            judge_history(store, daemon.settings, now)
        learning = time.perf_counter() - start
        stored = sum(path.stat().st_size for path in home.glob("*.db*")) / 1e9
        work = f"{len(models)} models of {GROUPS} groups, {name}, {stored:.2f} GB stored"
        yield from of_fleet(daemon, work, learning)
