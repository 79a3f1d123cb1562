"""Gaps in means against scipy and pingouin, and absurd values against their definition."""

import numpy as np
import pingouin
import pytest
from scipy import stats

from monitor.stats.means import Moments, absurd_values, mean_gap


def moments(values):
    return Moments(len(values), float(np.sum(values)), float(np.sum(np.square(values))))


@pytest.mark.parametrize("size", [2, 9, 500])
def test_a_gap_is_welchs_and_its_size_is_cohens(size):
    rng = np.random.default_rng(size)
    group, reference = rng.normal(11, 3, size), rng.normal(10, 1, 60)
    gap = mean_gap(moments(group), moments(reference))
    expected = stats.ttest_ind(group, reference, equal_var=False)
    assert (gap.freedom, gap.p_value) == pytest.approx((expected.df, expected.pvalue))
    assert gap.interval() == pytest.approx(expected.confidence_interval())
    assert gap.smd == pytest.approx(pingouin.compute_effsize(group, reference, eftype="cohen"))


def test_where_nothing_varies_only_a_real_difference_is_a_gap():
    assert mean_gap(moments([0.1] * 3), moments([0.1] * 7)).p_value > 0.05
    assert mean_gap(moments([2.0] * 3), moments([1.0] * 7)).p_value == 0
    assert mean_gap(moments([2.0]), moments([1.0] * 7)) is None


@pytest.mark.parametrize("price", [0.1, 19.99, 12.7, 1234.56])
def test_one_price_for_all_is_never_a_gap_whatever_its_sums_round_to(price):
    for size in range(50, 5000, 97):
        gap = mean_gap(Moments(size, *running_sums(price, size)), moments([price] * 3000))
        assert (gap.difference, gap.p_value) == (0, 1)


def running_sums(value, size):
    return np.cumsum([value] * size)[-1], np.cumsum([value**2] * size)[-1]


@pytest.mark.parametrize("size", [30, 1000, 50_000])
def test_slips_on_either_side_are_absurd_and_nothing_else_is(size):
    values = np.random.default_rng(0).normal(12, 2, size)
    values[[3, 7]] = 9999, -999
    found = absurd_values(values, np.ones(size), np.arange(size) % 2)
    assert np.flatnonzero(found).tolist() == [3, 7]


def test_a_far_value_that_is_common_in_its_group_is_kept_there_alone():
    values, n = np.array([10.0, 11, 12, 500, 11, 500]), np.array([3000.0, 3000, 3000, 1, 100, 40])
    found = absurd_values(values, n, np.array([0, 0, 0, 0, 1, 1]))
    assert found.tolist() == [False, False, False, True, False, False]
