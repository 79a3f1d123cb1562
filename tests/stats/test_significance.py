"""Tests of significance, against scipy and statsmodels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from monitor.stats.rates import Rate
from monitor.stats.significance import change_p, holm, permutation_p


@given(st.lists(st.integers(0, 300), min_size=4, max_size=4))
def test_the_permutation_test_is_fishers(cells):
    a, b, c, d = cells
    p = permutation_p(Rate(a, a + b), Rate(c, c + d))
    if a + b and c + d:
        assert p == pytest.approx(stats.fisher_exact([[a, b], [c, d]]).pvalue, rel=1e-6)
    else:
        assert p is None


@pytest.mark.parametrize("n", [10**7, 10**10])
def test_huge_counts_get_the_chi_square_tests_answer(n):
    more = round(n**0.5)
    table = [[n // 2 + more, n // 2 - more], [n // 2, n // 2]]
    expected = stats.chi2_contingency(table).pvalue
    assert permutation_p(Rate(n // 2 + more, n), Rate(n // 2, n)) == pytest.approx(expected, 1e-3)


def test_holm_passes_over_the_tests_that_were_not_made():
    p_values = (np.random.default_rng(0).random(12) ** 4).tolist()
    adjusted = holm([None, *p_values, None])
    assert adjusted[0] is adjusted[-1] is None
    assert adjusted[1:-1] == pytest.approx(multipletests(p_values, method="holm")[1])


def test_an_unchanged_di_is_called_changed_one_time_in_twenty():
    """Both rates halve, which leaves their ratio as it was."""
    rng, sizes = np.random.default_rng(0), [400, 900, 300, 1200]
    p_values = []
    for counts in rng.binomial(sizes, [0.4, 0.6, 0.2, 0.3], (3000, 4)).tolist():
        rates = tuple(map(Rate, counts, sizes))
        p_values.append(change_p(rates[:2], rates[2:]))
    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.012)
