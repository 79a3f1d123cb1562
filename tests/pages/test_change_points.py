"""The searches for a change, against a plain search of every possibility."""

import numpy as np
import pytest
from scipy.stats import binom
from statsmodels.stats.proportion import proportions_ztest

from monitor.explaining.alert_counts import furthest_stretch, start_of_rise
from monitor.explaining.cause import rise
from monitor.stats.rates import Rate, Rates


def drawn(rng, rates, an_hour):
    n = rng.poisson(an_hour, len(rates))
    return Rates(rng.binomial(n, rates).astype(float), n.astype(float))


@pytest.mark.parametrize("seed", range(5))
def test_a_rise_starts_at_the_split_of_greatest_binomial_likelihood(seed):
    shares = drawn(np.random.default_rng(seed), np.repeat([0.1, 0.2], [40, 20]), an_hour=30)

    def likelihood(split):
        parts = shares.where(slice(split)), shares.where(slice(split, None))
        return sum(binom.logpmf(*part, part.total.value).sum() for part in parts)

    assert start_of_rise(shares) == max(range(1, 60), key=likelihood)


@pytest.mark.parametrize(("during", "fell"), [(0.3, True), (0.8, False)])
def test_the_stretch_is_the_groups_own_fault_and_not_a_move_of_both_groups(during, fell):
    rng, both = np.random.default_rng(0), np.repeat([1, 0.5, 1], [10, 20, 70])
    group = drawn(rng, both * np.repeat([0.6, during, 0.6], [50, 20, 30]), an_hour=1000)
    reference = drawn(rng, both * 0.6, an_hour=1000)
    usual = Rate(600, 1000), Rate(600, 1000)
    assert furthest_stretch(group, reference, usual, alerted=55, fell=fell) == (50, 70)


def test_a_rise_is_the_two_proportion_z_statistic():
    z, _ = proportions_ztest([260, 400], [1000, 2000])
    assert rise(Rate(400, 2000), Rate(260, 1000)) == pytest.approx(z, rel=1e-3)
    assert rise(Rate(0, 0), Rate(0, 0)) == 0
