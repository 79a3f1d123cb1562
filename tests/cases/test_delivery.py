"""How and when decisions are delivered changes when someone is told, and never whether."""

from functools import cache

import numpy as np
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE
from tests.cases import product
from tests.cases.logs import day, decisions, during, fallen, some

pytestmark = pytest.mark.slow

LIVE_FROM, END = day(14), day(17)
OF_DELIVERY = ("no_data", "data_quality")
"""Decisions that come late may rightly raise these too."""


@cache
def faulty_log(seed):
    """A passing fall, a group that nearly vanishes, an outage and a lasting fall, in any order."""
    rng, log = np.random.default_rng(seed), decisions(17, 6000, seed=seed)
    fall, vanishing, outage = rng.permutation([day(14, 6), day(15, 1), day(15, 20)])
    fall, vanishing, outage = np.array([fall, vanishing, outage]) + rng.integers(2 * HOUR, size=3)
    log = fallen(log, during(log, fall, fall + 6 * HOUR, group="a"), rng.uniform(0.6, 0.8))
    log = fallen(log, during(log, day(16, 14), group="b"), rng.uniform(0.5, 0.8))
    log = log[~some(during(log, vanishing, vanishing + 5 * HOUR, group="b"), 0.95)]
    return log[~during(log, outage, outage + 4 * HOUR)], fall


def live(daemon, log, fall):
    """Every 15 seconds as the fall begins and as it ends, and otherwise every 25 minutes."""
    for change in (fall, fall + 6 * HOUR):
        yield from daemon.follow(log, change, 25 * MINUTE)
        yield from daemon.follow(log, change + 30 * MINUTE, 15)
    yield from daemon.follow(log, END, 25 * MINUTE)


def in_batches(daemon, log, length):
    """The daemon also evaluates halfway between two batches."""
    for start in range(LIVE_FROM, END, length):
        yield daemon.evaluate(start + length / 2)
        daemon.now = start + length
        daemon.post(log[during(log, start, start + length)])
        yield daemon.evaluate()


def hourly(daemon, log, fall):
    return in_batches(daemon, log, HOUR)


def nightly(daemon, log, fall):
    return in_batches(daemon, log, DAY)


def as_a_backlog(daemon, log, fall):
    """The daemon was down for two days, and evaluates while it reads."""
    yield from daemon.follow(log, END - 2 * DAY, 2 * HOUR)
    yield from caught_up(daemon, log)


def caught_up(daemon, log):
    down_since = daemon.now
    daemon.restart(at=END)
    for start in range(down_since, END, 9 * HOUR):
        daemon.post(log[during(log, start, start + 9 * HOUR)])
        yield daemon.evaluate(daemon.now + 1)


def shuffled_within_an_hour(daemon, log, fall):
    made = log[during(log, LIVE_FROM)]
    arrival = made.ts // HOUR * HOUR + np.random.default_rng(0).uniform(HOUR, 2 * HOUR, len(made))
    arrival = np.minimum(arrival, END - 1)
    for start in range(LIVE_FROM, END, HOUR // 2):
        daemon.now = start + HOUR // 2
        daemon.post(made[arrival.between(start, daemon.now, "left")].sample(frac=1, random_state=0))
        yield daemon.evaluate()


def across_restarts(daemon, log, fall):
    for number, _ in enumerate(daemon.follow(log, END, 50 * MINUTE)):
        yield
        if number % 6 == 5:
            yield daemon.restart()


@pytest.mark.parametrize(
    ("deliver", "seed"),
    [
        (live, 0),
        *[(deliver, seed) for deliver in (nightly, as_a_backlog) for seed in (0, 1, 2)],
        (hourly, 1),
        (shuffled_within_an_hour, 2),
        (across_restarts, 3),
    ],
)
def test_the_daemon_finds_the_backtests_incidents(daemon_at, backtest, deliver, seed):
    log, fall = faulty_log(seed)
    expected = backtest(log, "--every", "1m")["alerts"]
    assert {("di_drift", "a"), ("di_drift", "b"), ("sample_size", "b"), ("no_data", None)} <= {
        (alert.signal, alert.group) for alert in product.pages(expected)
    }
    daemon = daemon_at(LIVE_FROM, log)
    for _ in deliver(daemon, log, fall):
        assert daemon.ok_outside_band() == []
    assert daemon.value("fairmon_evaluation_failures_total") == 0
    found = daemon.incidents()
    assert [alert for alert in expected if not any(alike(alert, other) for other in found)] == []
    extra = [alert for alert in found if not any(alike(alert, other) for other in expected)]
    excused = () if deliver in (live, across_restarts) else OF_DELIVERY
    assert [alert for alert in extra if alert.signal not in excused] == []


@pytest.mark.parametrize("seed", range(3))
def test_a_backlog_that_is_kept_by_the_hour_raises_the_same_pages(daemon_at, backtest, seed):
    log, _ = faulty_log(seed)
    daemon = daemon_at(LIVE_FROM, log)
    list(caught_up(daemon, log))
    found = daemon.incidents()
    for page in product.pages(backtest(log, "--every", "1m")["alerts"]):
        assert any(alike(page, other, 2 * HOUR) for other in found), page


def alike(one, other, within=HOUR):
    return (
        (one.signal, one.group, one.severity) == (other.signal, other.group, other.severity)
        and abs(one.start - other.start) <= within
        and abs((one.end or END) - (other.end or END)) <= within
    )
