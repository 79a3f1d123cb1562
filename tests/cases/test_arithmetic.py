"""Small inputs with known answers, as /metrics shows them."""

import numpy as np
import pandas as pd
import pytest

from tests.cases.logs import counted, day, decisions

NOW = day(1)


@pytest.fixture
def given(daemon_at):
    def post(*logs, **settings):
        daemon = daemon_at(NOW, **settings)
        daemon.post(pd.concat(logs))
        daemon.evaluate(NOW + 15)
        return daemon

    return post


@pytest.mark.parametrize(
    ("group", "reference", "di", "floor"),
    [
        ((6, 10), (8, 10), 0.75, "too_few"),
        ((60, 100), (75, 100), 0.8, "ok"),
        ((0, 10), (5, 10), 0, "too_few"),
        ((0, 5), (0, 5), None, "undefined"),
        ((2, 5), (0, 5), None, "undefined"),
        ((1, 1), (10, 20), None, "too_few"),
        ((4, 40), (2000, 10_000), 0.5, "too_few"),
        ((200, 2000), (2000, 10_000), 0.5, "out_of_band"),
        ((30_000, 100_000), (360_000, 900_000), 0.75, "out_of_band"),
    ],
)
def test_di_and_the_floors_state(given, group, reference, di, floor):
    attribute = {"field": "group", "reference": "r", "groups": ["a", "r"]}
    daemon = given(counted(NOW, a=group, r=reference), attributes=[attribute])
    assert daemon.value("fairmon_disparate_impact", group="a", window="1h") == pytest.approx(di)
    assert daemon.value("fairmon_group_decisions", group="a", window="1h") == group[1]
    assert daemon.states("di_floor")["a"] == floor


def test_spellings_are_one_group_and_missing_values_are_unknown(given):
    names = ["Male", "male ", "MALE", 1, 1.0, "1", None, "", "NA"]
    daemon = given(pd.DataFrame({"ts": NOW, "group": names, "approved": 1, "n": 2}))
    sizes = daemon.samples("fairmon_group_decisions", window="1h")
    found = {sample.labels["group"].lower(): sample.value for sample in sizes if sample.value}
    assert found == {"male": 6, "1": 6, "unknown": 6}


def test_a_missing_outcome_and_a_date_in_2099_are_rejected_and_move_nothing(given):
    odd = pd.DataFrame({"ts": [NOW, 4_070_908_800], "group": "a", "approved": [None, 0], "n": 50})
    daemon = given(counted(NOW, a=(6, 10), r=(8, 10)), odd)
    assert daemon.status()["rejected"] == {"missing_outcome": 1, "future_time": 1}
    assert daemon.value("fairmon_disparate_impact", group="a", window="1h") == pytest.approx(0.75)


def test_a_flood_of_group_names_is_capped_and_real_groups_are_still_judged(given):
    flood = pd.DataFrame(
        {"ts": NOW, "group": np.arange(100_000).astype(str), "approved": 1, "n": 1}
    )
    real = pd.DataFrame(
        {"ts": NOW, "group": ["a", "r"] * 500, "approved": [0, 1, 1, 1] * 250, "n": 1}
    )
    daemon = given(flood)
    daemon.post(real)
    daemon.evaluate(NOW + 30)
    sizes = daemon.samples("fairmon_group_decisions", window="1h")
    assert len(sizes) < 300
    assert sum(sample.value for sample in sizes) == 101_000
    assert daemon.value("fairmon_disparate_impact", group="a", window="1h") == pytest.approx(
        0.5, 0.1
    )


def test_an_empty_stretch_in_history_is_skipped(daemon_at):
    log = decisions(28)
    daemon = daemon_at(day(28), log[~log.ts.between(day(10), day(17))])
    lower, upper = daemon.band(group="a", window="1d")
    assert 0.75 < lower < 1 < upper < 1.35
    assert daemon.states("di_drift")["a"] == "ok"
