"""The coefficients against published tables, other libraries and known truth."""

import doctest
import importlib

import numpy as np
import pandas as pd
import pingouin
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.inter_rater import aggregate_raters, cohens_kappa, fleiss_kappa

from monitor import agreement
from monitor.stats.paired import paired_icc
from monitor.stats.raters import FORMS, reading

# Shrout and Fleiss (1979), table 2.
SHROUT_FLEISS = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


def generated(rng, subjects, raters, spread=1.0):
    effects = rng.normal(0, spread, (subjects, 1)) + rng.normal(0, 0.5, raters)
    return effects + rng.normal(0, 0.7, (subjects, raters))


def as_long(table):
    frame = pd.DataFrame(table).rename_axis("subject").reset_index()
    return frame.melt("subject", var_name="rater", value_name="score").dropna()


def values(result):
    return [each.value for each in result.icc.values()]


def test_shrout_and_fleiss_table_gives_the_published_figures():
    result = agreement(SHROUT_FLEISS)
    assert list(result.icc) == list(FORMS)
    assert values(result) == pytest.approx(
        [0.1657, 0.2898, 0.7148, 0.4428, 0.6201, 0.9093], abs=5e-5
    )
    assert result.icc["ICC(2,1)"].ci == pytest.approx((0.0188, 0.7611), abs=5e-5)
    assert result.icc["ICC(3,1)"].ci == pytest.approx((0.3425, 0.9459), abs=5e-5)
    mean_squares = [row.mean_square for row in result.anova]
    assert mean_squares == pytest.approx([11.24, 32.49, 1.02, 6.26], abs=5e-3)


def test_a_constant_offset_lowers_agreement_but_not_consistency():
    result = agreement({"model": [1, 2, 3, 4], "reviewer": [3, 4, 5, 6]})
    assert result.icc["ICC(2,1)"].value == pytest.approx(5 / 11)
    assert (result.icc["ICC(3,1)"].value, result.icc["ICC(3,1)"].ci) == (1, (1, 1))
    assert [(r.offset, r.offset_from_first) for r in result.raters] == [(-1, 0), (1, 2)]


def test_the_five_by_three_table_gives_its_exact_fractions():
    result = agreement([[9, 6, 8], [6, 5, 8], [8, 7, 6], [7, 8, 9], [10, 9, 9]])
    assert result.icc["ICC(2,1)"].value == pytest.approx(25 / 67)
    assert result.icc["ICC(3,1)"].value == pytest.approx(5 / 13)


def test_the_documented_example_runs():
    outcome = doctest.testmod(importlib.import_module("monitor.rating.agreement"))
    assert (outcome.failed, outcome.attempted) == (0, 2)


@pytest.mark.parametrize("seed", range(12))
def test_generated_tables_agree_with_pingouin(seed, monkeypatch):
    monkeypatch.setitem(pingouin.options, "round.column.CI95", None)
    rng = np.random.default_rng(seed)
    table = generated(rng, rng.integers(8, 200), rng.integers(2, 7), rng.uniform(0.5, 3))
    table = table * 10.0 ** rng.integers(-3, 4) + rng.choice([0, 700])
    expected = pingouin.intraclass_corr(as_long(table), "subject", "rater", "score")
    for found, row in zip(agreement(table).icc.values(), expected.itertuples(), strict=True):
        assert (found.value, found.f, found.p_value) == pytest.approx(
            (row.ICC, row.F, row.pval), rel=1e-5
        )
        assert found.df == (row.df1, row.df2)
        assert found.ci == pytest.approx(tuple(row.CI95), rel=1e-5)


@pytest.mark.parametrize("level", [0, 700])
def test_running_sums_give_the_batch_value(level):
    table = generated(np.random.default_rng(1), 5000, 2) + level
    sums = sum(
        np.array([len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y])
        for x, y in (part.T for part in np.array_split(table, 37))
    )
    batch = agreement(table).icc
    assert paired_icc(*sums) == pytest.approx((batch["ICC(2,1)"].value, batch["ICC(3,1)"].value))


def test_an_unbalanced_table_matches_a_least_squares_fit():
    rng = np.random.default_rng(2)
    table = generated(rng, 40, 6)
    table[:, 1:][rng.random((40, 5)) < 0.5] = np.nan
    fitted = smf.ols("score ~ C(subject) + C(rater)", as_long(table)).fit()
    expected = anova_lm(fitted, typ=2)
    result = agreement(table)
    assert [row.sum_of_squares for row in result.anova[:3]] == pytest.approx(list(expected.sum_sq))
    assert [row.df for row in result.anova[:3]] == list(expected.df)
    offsets = [rater.offset_from_first for rater in result.raters[1:]]
    assert offsets == pytest.approx(list(fitted.params.filter(like="rater")))


def test_with_a_pool_of_raters_the_intervals_cover_the_truth():
    rng = np.random.default_rng(3)
    truth = {"ICC(2,1)": 1 / (1 + 0.25 + 0.49), "ICC(3,1)": 1 / (1 + 0.49)}
    results = []
    for _ in range(300):
        table = generated(rng, 150, 20)
        table[rng.random((150, 20)).argsort() >= rng.integers(2, 4, (150, 1))] = np.nan
        results.append(agreement(table).icc)
    for form, value in truth.items():
        assert np.mean([each[form].value for each in results]) == pytest.approx(value, abs=0.01)
        assert np.mean([each[form].ci[0] < value < each[form].ci[1] for each in results]) > 0.91


def test_raters_who_share_no_subjects_leave_only_the_one_way_forms():
    table = generated(np.random.default_rng(4), 30, 2)
    nested = as_long(table).assign(rater=range(60))
    result = agreement(nested, subject="subject", rater="rater", score="score")
    assert result.icc["ICC(1,1)"].value == pytest.approx(agreement(table).icc["ICC(1,1)"].value)
    assert result.icc["ICC(2,1)"].value is result.icc["ICC(3,k)"].value is None
    assert "only ICC(1) applies" in result.notes[-1]


def test_a_missing_rating_is_treated_as_asked_and_counted():
    table = SHROUT_FLEISS.copy()
    table[0, 0] = np.nan
    complete = agreement(table, missing="complete")
    assert values(complete) == pytest.approx(values(agreement(SHROUT_FLEISS[1:])))
    assert (complete.subjects, complete.missing.dropped_subjects) == (5, 1)
    imputed = agreement(table, missing="mean")
    assert values(imputed) == pytest.approx(values(agreement(np.nan_to_num(table, nan=7.4))))
    assert imputed.missing.imputed_ratings == 1
    default = agreement(table)
    assert (default.subjects, default.ratings, default.missing.ratings) == (6, 23, 1)
    assert default.icc["ICC(3,1)"].value == pytest.approx(0.7148, abs=0.03)


def test_a_masked_rating_is_missing():
    masked = np.ma.masked_equal(SHROUT_FLEISS, 10)
    assert agreement(masked) == agreement(masked.filled(np.nan))


def test_the_bootstrap_is_seeded_and_near_the_exact_interval():
    table = generated(np.random.default_rng(5), 400, 3).round()
    result = agreement(table, bootstrap=400)
    assert result == agreement(table, bootstrap=400) != agreement(table, bootstrap=400, seed=1)
    for each in (result.icc["ICC(3,1)"], result.kappa, result.weighted_kappa["quadratic"]):
        assert each.bootstrap_ci == pytest.approx(each.ci, abs=0.012)


@pytest.mark.parametrize(
    ("value", "word"),
    [(0.399, "poor"), (0.4, "fair"), (0.6, "good"), (0.749, "good"), (0.75, "excellent")],
)
def test_each_value_has_its_usual_reading(value, word):
    assert reading(value) == word


@pytest.mark.parametrize("weights", [None, "linear", "quadratic"])
def test_cohens_kappa_agrees_with_statsmodels(weights):
    table = generated(np.random.default_rng(6), 300, 2).round().clip(-2, 2)
    expected = cohens_kappa(pd.crosstab(*table.T).to_numpy(), wt=weights)
    result = agreement(table)
    found = result.weighted_kappa[weights] if weights else result.kappa
    assert (found.value, *found.ci) == pytest.approx(
        (expected.kappa, expected.kappa_low, expected.kappa_upp)
    )


def test_fleiss_kappa_agrees_with_statsmodels_over_many_subjects():
    table = generated(np.random.default_rng(7), 30_000, 4).round().clip(-2, 2)
    expected = fleiss_kappa(aggregate_raters(table)[0])
    assert agreement(table, categories=True).kappa.value == pytest.approx(expected)


def test_fleiss_kappa_with_gaps_has_the_spread_that_it_states():
    rng = np.random.default_rng(8)
    found = []
    for _ in range(300):
        table = (rng.normal(0, 1, (200, 1)) + rng.normal(0, 0.7, (200, 4)) > 0.6).astype(float)
        table[rng.random(table.shape) < 0.4] = np.nan
        found.append(agreement(table).kappa)
    spread = np.std([each.value for each in found])
    assert np.mean([each.standard_error for each in found]) == pytest.approx(spread, rel=0.12)


def test_perfect_agreement_on_few_subjects_has_an_interval_with_width():
    answers = ["yes", "no"] * 3
    kappa = agreement({"a": answers, "b": answers}).kappa
    assert kappa.value == kappa.ci[1] == 1
    assert kappa.ci[0] < 0.2


def test_ordered_names_weigh_like_their_ranks():
    ranks = np.random.default_rng(9).integers(3, size=(50, 2))
    order = ["low", "medium", "high"]
    named = agreement(np.array(order)[ranks], order=order)
    assert named.weighted_kappa == agreement(ranks).weighted_kappa
    assert named.icc is None
