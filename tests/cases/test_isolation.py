"""One model's fault, one odd record or a reload stops nothing else."""

import sqlite3
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest

from monitor.config.durations import HOUR
from tests.cases.logs import counted, day, decisions, during, fallen, hourly
from tests.cases.product import models_for, pages

YEAR_1980 = 315_532_800


@pytest.fixture
def falling():
    log = decisions(15)
    return hourly(fallen(log, during(log, day(14), group="a"), 0.6))


def test_absurd_counts_in_one_model_leave_the_other_watched(daemon_at, falling):
    absurd = pd.concat([counted(day(14, -hours), r=(2**31 - 1, 2**31 - 1)) for hours in (26, 24)])
    models, (healthy, absurd) = models_for({"loans": falling, "new": absurd})
    daemon = daemon_at(day(14), healthy, models)
    daemon.post(absurd)
    daemon.run(healthy, day(14, 6), 3 * HOUR)
    daemon.restart()
    assert [page.group for page in pages(daemon.firing(), model="loans")] == ["a"]
    assert "ok" not in daemon.states("di_drift", model="new").values()


def test_a_model_with_damaged_counts_is_stale_alone_and_named(daemon_at, falling):
    models, (healthy, other) = models_for({"loans": falling, "damaged": hourly(decisions(14))})
    daemon = daemon_at(day(14), other, models)
    daemon.stop()
    damage_every_segment(daemon.config.with_name("fairmon.db"))
    daemon.backfill(healthy[healthy.ts < day(14)])
    daemon.start()
    daemon.run(healthy, day(14, 6), 3 * HOUR)
    assert [page.group for page in pages(daemon.firing(), model="loans")] == ["a"]
    assert {s.labels["state"] for s in daemon.samples("fairmon_state", model="damaged")} == {
        "stale"
    }
    evaluated = daemon.samples("fairmon_model_evaluation_ok")
    assert {sample.labels["model"]: sample.value for sample in evaluated} == {
        "loans": 1,
        "damaged": 0,
    }


def damage_every_segment(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE segments SET counts = substr(counts, 1, 40)")


@pytest.mark.parametrize("runner", ["daemon", "backtest"])
def test_memory_follows_the_occupied_hours(daemon_at, backtest, runner):
    log = hourly(decisions(7, groups=dict.fromkeys("rabcdefghijklmnopqst", (1, 0.6))))
    log = pd.concat([counted(YEAR_1980, a=(1, 1)), log.astype({"group": str})])
    tracemalloc.start()
    try:
        if runner == "daemon":
            assert "ok" in daemon_at(day(7), log).states("di_drift").values()
        else:
            assert any(row["day"] for row in backtest(log)["models"][0]["smallest_fall"])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 150e6


def test_the_daemon_is_healthy_throughout_a_reload(daemon_at, falling):
    daemon, answers = daemon_at(day(14), falling), set()
    with ThreadPoolExecutor(1) as pool:
        reloading = pool.submit(daemon.reload)
        while not reloading.done():
            answers.add(daemon.http.get("/healthz").status_code)
        reloading.result()
    assert answers == {200}
