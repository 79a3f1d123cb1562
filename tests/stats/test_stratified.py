"""Comparisons within strata, against statsmodels and a recount."""

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.proportion import confint_proportions_2indep

from monitor.stats.rates import Rates
from monitor.stats.significance import homogeneity_p, mantel_haenszel, split_difference

# Admissions to Berkeley's six largest departments in 1973 (Bickel, Hammel and O'Connell 1975).
WOMEN = Rates.of([(89, 108), (17, 25), (202, 593), (131, 375), (94, 393), (24, 341)])
MEN = Rates.of([(512, 825), (353, 560), (120, 325), (138, 417), (53, 191), (22, 373)])


def test_berkeleys_pooled_figures():
    tables = np.array([[side.favorable, side.n - side.favorable] for side in (WOMEN, MEN)])
    expected, found = StratifiedTable(tables), mantel_haenszel(WOMEN, MEN)
    assert found.di == pytest.approx(expected.riskratio_pooled)
    assert found.odds_ratio == pytest.approx(expected.oddsratio_pooled)
    assert found.p_value == pytest.approx(expected.test_null_odds(correction=True).pvalue)


def test_one_stratum_gets_the_usual_interval_and_a_stratum_of_one_side_adds_nothing():
    found = mantel_haenszel(Rates.of([(30, 100), (9, 9)]), Rates.of([(90, 200), (0, 0)]))
    expected = confint_proportions_2indep(30, 100, 90, 200, method="log", compare="ratio")
    assert found.ci == pytest.approx(expected)


def test_the_interval_covers_over_many_small_strata():
    rng = np.random.default_rng(0)
    rates, n = rng.uniform(0.2, 0.9, 80), rng.integers(1, 6, 80).astype(float)

    def drawn(chance):
        return Rates(rng.binomial(n.astype(int), chance).astype(float), n)

    intervals = [mantel_haenszel(drawn(0.8 * rates), drawn(rates)).ci for _ in range(1500)]
    covered = [low <= 0.8 <= high for low, high in intervals]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_cochrans_q():
    effects, variances = np.array([0.1, 0.5, -0.2, 0.3]), np.array([0.02, 0.05, 0.04, 0.1])
    expected = combine_effects(effects, variances).test_homogeneity().pvalue
    assert homogeneity_p(effects, variances) == pytest.approx(expected)
    assert homogeneity_p(effects[:1], variances[:1]) is None


def test_the_mix_and_the_rates_add_up_to_the_difference():
    mix, within = split_difference(WOMEN, MEN)
    assert mix.sum() + within.sum() == pytest.approx(557 / 1835 - 1198 / 2691)
    assert mix.sum() < 0 < within.sum()


def test_with_equal_rates_all_of_a_difference_is_the_mix():
    first, second = Rates.of([(1, 10), (45, 90), (5, 5)]), Rates.of([(8, 80), (10, 20), (0, 0)])
    mix, within = split_difference(first, second)
    assert within == pytest.approx([0, 0, 0])
    assert mix.sum() == pytest.approx(51 / 105 - 18 / 100)
