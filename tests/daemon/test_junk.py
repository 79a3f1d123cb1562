"""A shifted column fills fields with values that are no groups. The daemon is a real process."""

import time

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR
from tests.cases.logs import arrivals, during, fallen
from tests.services.daemon import Fairmon
from tests.services.programs import wait_for

pytestmark = pytest.mark.slow

MODEL = {
    "name": "loans",
    "fields": {"time": "ts", "version": "version", "score": "score"},
    "outcome": {"field": "decision", "favorable": ["approved"]},
    "attributes": [{"field": "race", "reference": "white"}, "sex"],
    "intersections": [["race", "sex"]],
    "strata": ["band"],
    "measures": [{"field": "apr", "better": "lower"}],
    "features": ["channel"],
}
VALUES = {
    "race": ["white", "white", "black", "asian"],
    "sex": ["f", "m"],
    "band": ["low", "middle", "high"],
    "version": ["1.0"],
    "channel": ["web", "branch"],
}
EVERY_FIELD = [*VALUES, "decision"]


def loans(times, seed=0):
    rng, size = np.random.default_rng(seed), len(times)
    return pd.DataFrame(
        {field: rng.choice(values, size) for field, values in VALUES.items()}
        | {"ts": times, "approved": (rng.random(size) < 0.6).astype(int)}
        | {"score": rng.random(size).round(3), "apr": rng.normal(9, 2, size).round(2)}
    )


def written(log):
    return log.assign(decision=np.where(log.pop("approved"), "approved", "denied"))


def junk(start, values, fields, repeats=1):
    """For an hour, each of these fields has so many values that come `repeats` times each."""
    rng, size = np.random.default_rng(1), values * repeats
    rows = written(loans(np.sort(start + rng.integers(HOUR, size=size)), seed=1))
    for field in fields:
        rows[field] = [f"junk-{field}-{number}" for number in rng.permutation(size) % values]
    return rows


@pytest.fixture
def started(fairmon, tmp_path):
    """A daemon that has evaluated this history."""
    daemons = []

    def start(*logs):
        folder = tmp_path / str(len(daemons))
        folder.mkdir()
        daemons.append(daemon := Fairmon(folder, {"models": [MODEL]}))
        pd.concat(logs).to_parquet(folder / "history.parquet")
        assert fairmon("backfill", folder / "history.parquet", "-c", daemon.config).status == 0
        daemon.start()
        wait_for(lambda: daemon.samples("fairmon_state"), "an evaluation")
        return daemon

    yield start
    for daemon in daemons:
        daemon.stop()


def states(daemon, signal):
    found = daemon.samples("fairmon_state", signal=signal, attribute="race")
    return {sample.labels["group"]: sample.labels["state"] for sample in found}


def test_an_hour_of_junk_costs_next_to_nothing_two_days_later(started):
    now = int(time.time())
    log = written(loans(arrivals(12, 3000, start=now - 12 * DAY)))
    clean, soiled = started(log), started(log, junk(now - 2 * DAY, 2000, ["race"]))
    assert soiled.peak_megabytes() < 600
    metrics = soiled.http.get("/metrics").text
    assert "junk" not in metrics
    assert len(metrics) < 1.3 * len(clean.http.get("/metrics").text)
    assert states(soiled, "di_drift").items() >= states(clean, "di_drift").items()


@pytest.mark.parametrize(("values", "repeats"), [(20_000, 1), (4000, 6), (400, 60)])
def test_with_junk_in_every_field_real_groups_are_judged_and_a_fault_pages(
    started, values, repeats
):
    now = int(time.time())
    log = loans(arrivals(21, 6000, start=now - 21 * DAY))
    log = written(fallen(log, during(log, now - 8 * HOUR, race="black"), 0.7))
    is_late = during(log, now - 8 * HOUR)
    daemon = started(log[~is_late], junk(now - 2 * DAY, values, EVERY_FIELD, repeats))
    live = junk(now - HOUR, values, EVERY_FIELD, repeats).replace("^junk", "more", regex=True)
    for rows in np.array_split(np.arange(len(live)), 10):
        daemon.post(live.iloc[rows].to_dict("records"))
    daemon.post(log[is_late].to_dict("records"))

    def is_paging():
        pages = [alert for alert in daemon.alerts() if alert["severity"] == "page"]
        return ("di_drift", "black") in {(alert["signal"], alert["group"]) for alert in pages}

    wait_for(is_paging, "a page for the group that lost")
    assert states(daemon, "di_drift")["asian"] == "ok"
    for path in ("/", "/models/loans", "/models/loans/card.yaml", "/v1/releases/loans"):
        assert daemon.http.get(path).is_success
    assert daemon.http.get(f"/incidents/{daemon.alerts()[0]['id']}").is_success
    assert daemon.peak_megabytes() < 1000
