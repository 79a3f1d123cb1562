"""Healthy traffic keeps the budget. Seeded, so that a change of the method shows here."""

from collections import Counter

import pytest
from scipy.stats import poisson

from benchmarks.false_pages import SCENARIOS, one_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["coin-flips", "wandering", "clustered", "week-long-wander"])
def test_false_alerts_stay_within_the_budget(name):
    (scenario,) = [scenario for scenario in SCENARIOS if scenario.name == name]
    found = sum((one_model((scenario, seed)) for seed in range(14)), Counter())
    assert max(found["events"], found["tickets"]) <= poisson.ppf(0.95, found["years"])
