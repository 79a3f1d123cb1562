"""Each harm pages once, for whom it hits, and for as long as it lasts."""

import numpy as np
import pytest

from tests.cases.logs import day, decisions, during, fallen, hourly, some
from tests.cases.product import having, pages

pytestmark = pytest.mark.slow

RARE_HARM = {"r": (0.5, 0.99), "a": (0.3, 0.99), "b": (0.2, 0.99)}


@pytest.fixture
def told(backtest):
    """The signal and group of each page that leads an incident, and whether it still fires."""

    def run(log, **settings):
        leaders = pages(backtest(log, **settings)["alerts"], part_of=None)
        return [(page.signal, page.group, page.end is None) for page in leaders]

    return run


def test_everybody_is_approved(told):
    log = decisions(28, 1500)
    log.loc[during(log, day(21)), "approved"] = 1
    assert told(log) == [("outcome_rate", None, True)]


@pytest.mark.parametrize(
    ("hit", "fall", "page"),
    [({"group": "a"}, 0.04, ("di_drift", "a", True)), ({}, 0.02, ("outcome_rate", None, True))],
)
def test_a_rare_harm_multiplies(told, hit, fall, page):
    log = decisions(35, groups=RARE_HARM)
    assert told(fallen(log, during(log, day(28), **hit), fall)) == [page]


def test_the_reference_gets_no_approval_at_all(told):
    log = decisions(24, 1500)
    assert told(fallen(log, during(log, day(21), group="r"), 1)) == [("di_drift", "r", True)]


def test_a_group_of_ten_a_day_gets_no_approval_at_all(told):
    log = decisions(63, 1000, {"r": (0.6, 0.6), "a": (0.39, 0.6), "b": (0.01, 0.6)})
    assert told(fallen(log, during(log, day(56), group="b"), 1)) == [("di_drift", "b", True)]


def test_a_fall_that_begins_on_the_fourth_day_is_never_learned(told):
    log = decisions(30)
    assert told(fallen(log, during(log, day(3), group="a"), 0.3)) == [("di_drift", "a", True)]


def test_a_fall_after_a_long_pause_is_held_against_the_time_before_it(told):
    log = decisions(150, 1000)
    log = fallen(log, during(log, day(140), group="a"), 0.4)
    found = told(log[~during(log, day(30), day(140))])
    assert found[0] == ("no_data", None, False)
    assert found[1:] in ([("di_drift", "a", True)], [("di_trend", "a", True)])


def test_two_faults_at_once_are_two_incidents(told):
    log = decisions(24)
    log = fallen(log, during(log, day(21), group="a"), 0.6)
    found = told(log[~some(during(log, day(21), group="b"), 0.9)])
    assert sorted(found) == [("di_drift", "a", True), ("sample_size", "b", True)]


def test_a_fall_in_an_intersection_leads_those_in_its_groups(told):
    log = decisions(28)
    log["sex"] = np.random.default_rng(0).choice(["f", "m"], len(log))
    log = hourly(fallen(log, during(log, day(21), group="b", sex="f"), 0.5))
    found = told(log, attributes=["group", "sex"], intersections=[["group", "sex"]])
    assert found == [("di_drift", "b & f", True)]


def with_bad_version(days, hit, rolled_out=np.inf, rolled_back=np.inf):
    log = decisions(days).assign(version="1")
    new = some(during(log, day(14), rolled_back), 0.2) | during(log, rolled_out)
    log.loc[new, "version"] = "2"
    return hourly(fallen(log, new & (log.group == hit), 0.5))


@pytest.mark.parametrize(
    ("log", "page"),
    [
        ({"days": 20, "hit": "r"}, ("version_gap", "r", True)),
        ({"days": 24, "hit": "a", "rolled_back": day(17)}, ("version_gap", "a", False)),
    ],
    ids=["against the reference", "rolled back"],
)
def test_a_bad_canary(told, log, page):
    assert told(with_bad_version(**log), fields={"version": "version"}) == [page]


def test_a_bad_canary_that_is_rolled_out_pages_for_as_long_as_it_runs(backtest):
    log = with_bad_version(60, "a", rolled_out=day(17))
    assert pages(backtest(log, fields={"version": "version"})["alerts"], group="a", end=None)


def with_measure(usual, change):
    """From day 21, `change` is applied to group `a`'s numbers."""
    log, rng = decisions(28, 1500), np.random.default_rng(0)
    numbers = usual(rng, len(log))
    return log.assign(x=np.where(during(log, day(21), group="a"), change(rng, numbers), numbers))


@pytest.mark.parametrize(
    ("better", "usual", "change"),
    [
        ("higher", lambda rng, n: rng.lognormal(9, 1, n).round(), lambda rng, x: 0.7 * x),
        ("lower", lambda rng, n: np.full(n, 9.9), lambda rng, x: rng.choice([9.9, 19.9], len(x))),
        (
            "lower",
            lambda rng, n: rng.normal(12, 1, n),
            lambda rng, x: x * rng.choice([1, 10], len(x), p=[0.95, 0.05]),
        ),
    ],
    ids=["a skewed limit falls by 30%", "one price becomes two", "one in twenty pays tenfold"],
)
def test_a_measure_gets_worse(backtest, better, usual, change):
    result = backtest(with_measure(usual, change), measures=[{"field": "x", "better": better}])
    (page,) = pages(result["alerts"])
    assert (page.signal, page.group, page.end) == ("measure_gap", "a", None)
    assert day(21) < page.start < day(25)


def test_a_price_that_rises_for_everybody_is_no_gap(backtest):
    log = decisions(28, 1500)
    log["x"] = np.random.default_rng(0).normal(12, 1, len(log)) + 6 * during(log, day(21))
    alerts = backtest(log, measures=[{"field": "x", "better": "lower"}])["alerts"]
    assert having(alerts, signal="measure_gap") == []


def test_a_measure_that_goes_missing_for_a_group_is_not_ok(daemon_at):
    log = with_measure(lambda rng, n: rng.normal(12, 1, n), lambda rng, x: x * np.nan)
    daemon = daemon_at(day(23), log, measures=[{"field": "x", "better": "lower"}])
    assert daemon.states("measure_gap")["a"] != "ok"
    assert daemon.states("measure_gap")["b"] == "ok"
