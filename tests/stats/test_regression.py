"""The regressions against statsmodels, on arrays."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from monitor.stats import regression
from monitor.stats.regression import DesignMatrix, fit_least_squares, fit_logistic

REFERENCE = 1


def rows(size=4000, seed=0):
    """Three groups, two categories, and two numbers."""
    rng = np.random.default_rng(seed)
    group, region, channel = rng.integers(3, size=size), *rng.integers([[5], [2]], size=(2, size))
    income, age = rng.normal(50 - 5 * group, 10), rng.uniform(18, 80, size)
    odds = (income - 45) / 10 + age / 100 - region / 4 + channel / 2 - 0.4 * (group == 0)
    dense = np.column_stack(
        [
            group == 0,
            group == 2,
            np.ones(size),
            pd.get_dummies(region, drop_first=True),
            channel,
            income,
            age,
        ]
    ).astype(float)
    return group, [region, income, channel, age], dense, odds, rng


def expected_ratio(fit, members, n):
    otherwise = members.copy()
    otherwise[:, :2] = 0

    def log_di(terms):
        return np.log([n @ expit(members @ terms) / (n @ expit(otherwise @ terms))])

    delta = fit._get_wald_nonlinear(log_di)
    return np.exp([delta.predicted()[0], *delta.conf_int()[0]])


@pytest.mark.parametrize("pilot_rows", [100_000, 400])
def test_adjusted_ratios_of_rows_of_counts(monkeypatch, pilot_rows):
    monkeypatch.setattr(regression, "_PILOT_ROWS", pilot_rows)
    monkeypatch.setattr(regression, "_PART_ROWS", 1500)
    group, controls, dense, odds, rng = rows()
    n = rng.integers(1, 5, len(group))
    favorable = rng.binomial(n, expit(odds))
    outcomes = np.column_stack([favorable, n - favorable])
    expected = sm.GLM(outcomes, dense, sm.families.Binomial()).fit(tol=1e-12)

    fit = fit_logistic(DesignMatrix.of(group, 3, REFERENCE, controls), favorable, n)

    assert REFERENCE not in fit.ratios
    assert fit.certain == 0
    for code in (0, 2):
        di, _ = fit.ratios[code]
        members = group == code
        assert [di.ratio, *di.ci] == pytest.approx(
            expected_ratio(expected, dense[members], n[members]), rel=1e-5
        )


def test_adjusted_gaps_with_unequal_variances(monkeypatch):
    monkeypatch.setattr(regression, "_PART_ROWS", 1500)
    group, controls, dense, odds, rng = rows()
    price = 1e6 + rng.normal(odds, 1 + group)
    expected = sm.OLS(price, dense).fit(cov_type="HC1")

    design = DesignMatrix.of(group, 3, REFERENCE, controls)
    fit = fit_least_squares(design, price, np.ones(len(price), np.uint8))

    assert fit.kept[REFERENCE] == 0
    assert fit.differences[[0, 2]] == pytest.approx(expected.params[:2])
    assert fit.errors[[0, 2]] == pytest.approx(expected.bse[:2])


@pytest.mark.parametrize("pilot_rows", [100_000, 400])
@pytest.mark.parametrize("outcome", [0, 1])
@pytest.mark.parametrize("share", [0.02, 0.6])
def test_a_level_with_one_outcome_is_as_good_as_absent(monkeypatch, pilot_rows, outcome, share):
    monkeypatch.setattr(regression, "_PILOT_ROWS", pilot_rows)
    group, (_, income, *_), _, odds, rng = rows()
    barred = rng.random(len(group)) < share
    favorable = np.where(barred, outcome, rng.random(len(group)) < expit(odds)).astype(float)
    dense = np.column_stack([group == 0, group == 2, np.ones(len(group)), income])
    rest = sm.Logit(favorable[~barred], dense[~barred]).fit(disp=0)
    members = dense[~barred & (group == 0)]
    settled = outcome * (barred & (group == 0)).sum()
    actual, otherwise = (rest.predict(members * [kept, 1, 1, 1]).sum() for kept in (1, 0))

    design = DesignMatrix.of(group, 3, REFERENCE, [barred.astype(int), income])
    fit = fit_logistic(design, favorable, np.ones(len(group)))

    assert fit.certain == barred.sum()
    assert fit.ratios[0][0].ratio == pytest.approx((actual + settled) / (otherwise + settled))


def test_a_group_that_a_control_identifies_has_no_figure():
    group, (_, income, *_), _, odds, rng = rows()
    design = DesignMatrix.of(group, 3, REFERENCE, [income, (group == 2).astype(int)])
    n = np.ones(len(group))
    ratios = fit_logistic(design, 1.0 * (rng.random(len(n)) < expit(odds)), n).ratios
    gaps = fit_least_squares(design, rng.normal(odds), n)
    assert list(ratios) == np.flatnonzero(gaps.kept).tolist() == [0]


@pytest.mark.parametrize("size", [200, 20_000])
def test_a_threshold_on_a_control_leaves_nothing_to_compare(size):
    group, (_, income, *_), *_ = rows(size)
    design = DesignMatrix.of(group, 3, REFERENCE, [income])
    fit = fit_logistic(design, 1.0 * (income > 45), np.ones(size))
    assert fit.ratios == {}
    assert fit.certain >= 0.99 * size


def test_an_extreme_control_is_no_separation():
    group, (_, income, *_), _, odds, rng = rows()
    favorable = 1.0 * (rng.random(len(group)) < expit(odds))
    income[0], favorable[0] = 500, 1
    fit = fit_logistic(DesignMatrix.of(group, 3, REFERENCE, [income]), favorable, np.ones(4000))
    assert fit.certain == 0
    assert 0 in fit.ratios
