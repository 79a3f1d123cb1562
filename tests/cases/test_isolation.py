"""One model's fault, one odd record or a reload stops nothing else."""

from concurrent.futures import ThreadPoolExecutor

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


def test_the_daemon_is_healthy_throughout_a_reload(daemon_at, falling):
    daemon, answers = daemon_at(day(14), falling), set()
    with ThreadPoolExecutor(1) as pool:
        reloading = pool.submit(daemon.reload)
        while not reloading.done():
            answers.add(daemon.http.get("/healthz").status_code)
        reloading.result()
    assert answers == {200}
