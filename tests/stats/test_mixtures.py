"""Groups that are known only by probability, against least squares and the truth."""

import math

import numpy as np
import pytest

from monitor.stats.rates import Rates, unmixed_rates, unmixed_ratio

RATES = np.array([0.3, 0.6, 0.5])


def people(rng, size=2000):
    chances = rng.dirichlet([0.5, 1, 0.5], size)
    group = (rng.random((size, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return chances, 1.0 * (rng.random(size) < RATES[group])


def overlap(chances, favorable):
    return Rates((chances.T * favorable) @ chances, chances.T @ chances)


def test_the_rates_are_a_regression_on_the_probabilities():
    chances, favorable = people(np.random.default_rng(0))
    rates, _ = unmixed_rates(overlap(chances, favorable))
    assert rates == pytest.approx(np.linalg.lstsq(chances, favorable, rcond=None)[0])


def test_the_interval_covers_the_di_that_weighting_understates():
    rng, covered = np.random.default_rng(1), []
    for _ in range(400):
        chances, favorable = people(rng)
        _, (low, high) = unmixed_ratio(*unmixed_rates(overlap(chances, favorable)), 0, 1)
        covered.append(low <= 0.5 <= high)
    weighted = favorable @ chances / chances.sum(axis=0)
    assert weighted[0] / weighted[1] > 0.7
    assert 0.93 <= np.mean(covered) <= 0.99


def test_probabilities_that_are_the_same_for_everyone_tell_nothing():
    assert unmixed_rates(overlap(np.tile([0.3, 0.7], (100, 1)), np.arange(100) % 2)) is None


def test_a_reference_whose_rate_may_be_zero_leaves_the_interval_open():
    di, ci = unmixed_ratio(np.array([0.2, 0.05]), np.diag([0.001, 0.001]), 0, 1)
    assert (di, ci) == (4, (0, math.inf))
