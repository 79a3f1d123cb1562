"""The statistics of agreement, on arrays, against published figures and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.inter_rater import cohens_kappa

from monitor.stats import raters
from monitor.stats.paired import paired_kappa

# Shrout and Fleiss (1979), table 2: six targets and four judges.
JUDGES = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


def fitted(table):
    rated = ~np.isnan(table)
    design = raters.Design(rated.sum(axis=1), np.nonzero(rated)[1], table.shape[1])
    return raters.fit(design, table[rated])


def test_shrout_and_fleiss_mean_squares_and_correlations():
    table, _ = fitted(JUDGES)
    terms = table.between, table.within, table.raters, table.residual
    assert [round(term.mean_square, 2) for term in terms] == [11.24, 6.26, 32.49, 1.02]
    found = [round(form.value, 2) for form in raters.correlations(table).values()]
    assert found == [0.17, 0.29, 0.71, 0.44, 0.62, 0.91]


def test_with_empty_cells_each_effect_is_fitted_after_the_other():
    ratings = JUDGES.copy()
    ratings[[0, 2, 2, 5], [1, 0, 3, 2]] = np.nan
    long = pd.DataFrame(ratings).stack().dropna().rename_axis(["subject", "rater"])
    model = smf.ols("rating ~ C(subject) + C(rater, Sum)", long.reset_index(name="rating")).fit()
    expected = anova_lm(model, typ=2)

    table, effects = fitted(ratings)

    terms = table.subjects, table.raters, table.residual
    assert [term.sum_of_squares for term in terms] == pytest.approx(expected.sum_sq.tolist())
    assert [term.df for term in terms] == expected.df.tolist()
    assert effects.offsets[:3] == pytest.approx(model.params.filter(like="rater").tolist())


@pytest.mark.parametrize(("power", "weights"), [(1, "linear"), (2, "quadratic")])
def test_weighted_kappa_and_its_error(power, weights):
    table = np.array([[20.0, 5, 1], [4, 15, 6], [0, 7, 30]])
    found = raters.cohen(table, raters.credit_by_distance(np.arange(3.0), power))
    expected = cohens_kappa(table, wt=weights)
    assert (found.value, found.standard_error) == pytest.approx(
        (expected.kappa, expected.std_kappa)
    )


def test_kappa_from_running_sums():
    tables = np.random.default_rng(0).integers(1, 50, (5, 2, 2)).astype(float)
    first, second = tables[:, 1].sum(axis=1), tables[:, :, 1].sum(axis=1)
    found = paired_kappa(tables.sum(axis=(1, 2)), first, second, np.trace(tables, 0, 1, 2))
    assert found == pytest.approx([cohens_kappa(table).kappa for table in tables])
