"""Numbers that people receive, and outcomes with more than two values."""

import numpy as np
import pytest

from monitor.config.durations import HOUR
from tests.cases.logs import day, decisions, during, some
from tests.cases.product import pages

APR = {"measures": [{"field": "apr", "better": "lower"}]}
STEPS = ["decline", "refer", "approve"]


def priced(days, rise=0):
    """From day 21, group `a` pays so many points more."""
    log = decisions(days, 1500)
    apr = np.random.default_rng(0).normal(12, 3, len(log)) + rise * during(log, day(21), group="a")
    return log.assign(apr=apr.round(2))


@pytest.mark.parametrize("outcome", [{}, {"outcome": None}], ids=["with an outcome", "without"])
def test_a_groups_price_rises(backtest, outcome):
    (page,) = pages(backtest(priced(28, rise=1), **APR, **outcome)["alerts"])
    assert (page.signal, page.group, page.evidence["detail"]) == ("measure_gap", "a", "apr")
    assert day(21) < page.start <= day(23)


@pytest.mark.parametrize("absurd", [9999, 1e12, -1e12])
def test_one_absurd_price_neither_pages_nor_blinds(backtest, absurd):
    log = priced(28, rise=1)
    for when in (day(10), day(17), day(21)):
        log.loc[during(log, when, group="a").idxmax(), "apr"] = absurd
    (page,) = pages(backtest(log, **APR)["alerts"])
    assert (page.signal, page.group) == ("measure_gap", "a")
    assert day(21, 2) < page.start <= day(23)


def test_the_daemon_exports_the_gap_in_its_units_and_standardized(daemon_at):
    log = priced(23, rise=1.5)
    daemon = daemon_at(day(21), log, **APR)
    assert daemon.states("measure_gap") == {"a": "ok", "b": "ok"}
    for _ in daemon.follow(log, day(23), 6 * HOUR):
        assert daemon.ok_outside_band() == []
    means = log[during(log, day(22))].groupby("group").apr.mean()
    labels = {"group": "a", "field": "apr", "window": "1d"}
    gap = means["a"] - means["r"]
    assert daemon.value("fairmon_measure_gap", **labels) == pytest.approx(gap, abs=0.05)
    assert daemon.value("fairmon_measure_smd", **labels) == pytest.approx(gap / 3, abs=0.05)
    assert [(page.signal, page.group) for page in pages(daemon.firing())] == [("measure_gap", "a")]


@pytest.mark.parametrize(("was", "becomes"), [("approve", "refer"), ("refer", "decline")])
def test_every_step_of_an_ordered_outcome_is_watched(backtest, was, becomes):
    log = decisions(28).drop(columns="approved")
    log["decision"] = np.random.default_rng(0).choice(STEPS, len(log), p=[0.25, 0.3, 0.45])
    log.loc[some(during(log, day(21), group="a", decision=was), 0.6), "decision"] = becomes
    alerts = backtest(log, outcome={"field": "decision", "order": STEPS})["alerts"]
    (page,) = pages(alerts, part_of=None)
    assert (page.signal, page.group) == ("di_drift", "a")
    assert day(21) < page.start <= day(22)
