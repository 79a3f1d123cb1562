"""Intervals of rates, against published tables, scipy and statsmodels."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from monitor.stats.rates import (
    Rate,
    Rates,
    Z,
    difference_interval,
    drawn_bounds,
    rate_limit,
    ratio_bounds,
    ratio_estimates,
    ratio_interval,
)

LARGE = [(Rate(560, 700), Rate(480, 800)), (Rate(90, 3000), Rate(2000, 40_000))]


@pytest.mark.parametrize(
    ("rate", "limits"),
    [
        (Rate(81, 263), (0.2535, 0.3682)),
        (Rate(15, 148), (0.0598, 0.1644)),
        (Rate(0, 20), (0, 0.2005)),
        (Rate(1, 29), (0.0018, 0.1963)),
    ],
)
def test_wilsons_limits_are_newcombes(rate, limits):
    """Newcombe (1998), Statistics in Medicine 17, 857: the score method with the correction."""
    found = [rate_limit(Rates.of([rate]), z)[0] for z in (-Z, Z)]
    assert found == pytest.approx(limits, abs=5e-5)
    by_scipy = stats.binomtest(rate.favorable, rate.n).proportion_ci(method="wilsoncc")
    assert found == pytest.approx(by_scipy)


@pytest.mark.parametrize(("group", "reference"), LARGE)
def test_large_samples_get_the_score_interval(group, reference):
    of_ratio, of_difference = (
        confint_proportions_2indep(*group, *reference, method="score", compare=compare)
        for compare in ("ratio", "diff")
    )
    closed_form = np.ravel(ratio_bounds(Rates.of([group]), Rates.of([reference])))
    assert closed_form == pytest.approx(of_ratio, abs=0.04 * np.ptp(of_ratio))
    assert ratio_interval(group, reference) == pytest.approx(of_ratio, abs=0.06 * np.ptp(of_ratio))
    assert difference_interval(group, reference) == pytest.approx(
        of_difference, abs=0.06 * np.ptp(of_difference)
    )


@pytest.mark.parametrize(("n", "rate", "reference_rate"), [(15, 0.1, 0.5), (60, 0.7, 0.95)])
def test_the_closed_form_covers_over_every_possible_sample(n, rate, reference_rate):
    mine, theirs = np.meshgrid(np.arange(n + 1.0), np.arange(2 * n + 1.0))
    chance = stats.binom.pmf(mine, n, rate) * stats.binom.pmf(theirs, 2 * n, reference_rate)
    sizes = np.full(mine.shape, float(n))
    low, high = ratio_bounds(Rates(mine, sizes), Rates(theirs, 2 * sizes))
    assert chance[low > rate / reference_rate].sum() <= 0.025
    assert chance[high < rate / reference_rate].sum() <= 0.025


def test_a_groups_draws_do_not_depend_on_the_other_groups():
    groups, reference = [Rate(5, 40), Rate(0, 0), Rate(70, 90)], Rate(50, 100)
    z = np.full(3, Z)
    low, high = drawn_bounds(Rates.of(groups), Rates.of([reference] * 3), z, z, seed=4)
    assert (low[2], high[2]) == pytest.approx(ratio_interval(groups[2], reference, 4), rel=2e-3)
    assert np.isnan([low[1], high[1]]).all()


def test_equal_counts_still_get_an_interval_with_width():
    low, high = ratio_interval(Rate(30, 60), Rate(30, 60))
    assert low < 0.8 < 1.25 < high


def test_an_undefined_ratio_is_none():
    found = ratio_estimates(Rates.of([(0, 0), (3, 9), (0, 9)]), Rates.of([(4, 8), (0, 8), (4, 8)]))
    assert found[:2] == [(None, None)] * 2
    assert found[2][0] == found[2][1][0] == 0 < found[2][1][1]
