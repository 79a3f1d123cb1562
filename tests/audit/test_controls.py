"""Adjusted figures against statsmodels and against the truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from monitor import InputError, audit
from monitor.stats.regression import DesignMatrix, fit_least_squares, fit_logistic

ASKED = {"group": "group", "outcome": "approved", "favorable": 1, "reference": "R"}
TERMS = "C(group, Treatment('R')) + income + C(region)"


def people(size=3000, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.choice(["R", "A", "B"], size, p=[0.5, 0.3, 0.2])
    income = rng.normal(50_000 - 8000 * (group == "A"), 10_000)
    region = np.where(rng.random(size) < 0.3 + 0.3 * (group == "B"), "north", "south")
    odds = (income - 48_000) / 10_000 - 0.7 * (region == "north")
    frame = pd.DataFrame({"group": group, "income": income, "region": region, "fair": expit(odds)})
    frame["chance"] = expit(odds - 0.4 * (group == "A"))
    frame["approved"] = (rng.random(size) < frame.chance).astype(int)
    return frame.assign(apr=rng.normal(12 - odds + 0.5 * (group == "A"), 1 + (group == "A")))


def test_adjusted_di_matches_statsmodels():
    frame = people()
    fit = smf.logit(f"approved ~ {TERMS}", frame).fit(disp=0)
    for row in audit(frame, **ASKED, control=["income", "region"], features=[]).comparisons:
        actual = fit.model.exog[frame.group == row.group]
        otherwise = actual * ["group" not in name for name in fit.model.exog_names]

        def log_di(terms, actual=actual, otherwise=otherwise):
            return np.log([expit(actual @ terms).mean() / expit(otherwise @ terms).mean()])

        delta = fit._get_wald_nonlinear(log_di)
        assert row.adjusted_di == pytest.approx(np.exp(delta.predicted()[0]))
        assert row.adjusted_ci == pytest.approx(np.exp(delta.conf_int()[0]), rel=1e-5)


def test_an_adjusted_gap_matches_statsmodels():
    frame = people()
    fit = smf.ols(f"apr ~ {TERMS}", frame).fit(cov_type="HC1", use_t=True)
    asked = {"measure": "apr", "better": "lower", "control": ["income", "region"]}
    for gap in audit(frame, group="group", reference="R", **asked).measures:
        term = f"C(group, Treatment('R'))[T.{gap.group}]"
        assert gap.adjusted_difference == pytest.approx(fit.params[term])
        assert gap.adjusted_ci == pytest.approx(fit.conf_int().loc[term].tolist(), abs=5e-4)


@pytest.mark.slow
def test_adjusted_intervals_cover():
    covered, runs = np.zeros(2), 600
    for seed in range(runs):
        frame, n = people(600, seed), np.ones(600)
        group = pd.Categorical(frame.group, ["R", "A", "B"]).codes.astype(int)
        design = DesignMatrix.of(
            group, 3, 0, [frame.income.to_numpy(), pd.factorize(frame.region)[0]]
        )
        low, high = fit_logistic(design, frame.approved.to_numpy(float), n).ratios[1][0].ci
        gap, error, _ = (one[1] for one in fit_least_squares(design, frame.apr.to_numpy(), n))
        truth = frame.chance[group == 1].sum() / frame.fair[group == 1].sum()
        covered += [low <= truth <= high, abs(gap - 0.5) <= 1.97 * error]
    assert covered / runs == pytest.approx([0.95, 0.95], abs=0.02)


def test_rows_of_counts_and_the_store_give_what_single_rows_give(fairmon, write, tmp_path):
    frame = people()
    expected = [row.adjusted_ci for row in audit(frame, **ASKED, control="region").comparisons]
    counts = frame.groupby(["group", "region", "approved"]).size().rename("n").reset_index()
    model = {"name": "m", "fields": {"time": "ts", "count": "n"}, "strata": ["region"]}
    model |= {"outcome": {"field": "approved", "favorable": [1]}, "attributes": ["group"]}
    config = write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "models": [model]})
    log = write("l.csv", counts.assign(ts="2024-01-01").to_csv(index=False))
    fairmon("backfill", log, "-c", config)
    for files in ([log], []):
        done = fairmon("audit", *files, "-c", config, "--control", "region", "--format", "json")
        found = [row["adjusted_ci"] for row in done.json["comparisons"]]
        assert np.array(found) == pytest.approx(np.array(expected))
    assert "audit a file" in fairmon("audit", "-c", config, "--control", "income").error


@pytest.mark.parametrize(
    ("control", "said"),
    [
        (lambda f: f.income + 1e6 * (f.group == "A"), "A and R do not overlap"),
        (lambda f: np.where(f.group == "A", "east", f.region), "A and R do not overlap"),
        (lambda f: f.approved + f.chance / 2, "The fit separates"),
    ],
)
def test_no_figure_is_invented(control, said):
    result = audit(people().assign(x=control), **ASKED, control="x")
    assert next(row for row in result.comparisons if row.group == "A").adjusted_di is None
    assert said in repr(result)
    assert "A control can itself carry the disparity" in repr(result)


def test_a_category_that_settles_its_decisions_leaves_the_others_their_figure():
    frame = people()
    frame.loc[:99, ["region", "approved"]] = "barred", 0
    result = audit(frame, **ASKED, control=["income", "region"])
    without = audit(frame[100:], **ASKED, control=["income", "region"])
    assert result.comparisons[0].adjusted_ci == pytest.approx(without.comparisons[0].adjusted_ci)
    assert "settle 100 of 3,000 decisions" in repr(result)


def test_missing_absurd_repeated_and_constant_controls_change_little():
    frame = people()
    clean = audit(frame, **ASKED, control="income").comparisons[0].adjusted_di
    frame.loc[:9, "income"], frame.loc[10, "income"] = np.nan, 1e12
    frame = frame.assign(twice=2 * frame.income, one=1)
    result = audit(frame, **ASKED, control=["income", "twice", "one"])
    assert result.comparisons[0].adjusted_di == pytest.approx(clean, abs=0.01)
    assert "income is missing or absurd (1) in 11 decisions" in repr(result)


def test_numbers_that_are_codes_can_be_taken_as_categories():
    frame = people()
    frame["region"] = np.where(frame.income > 60_000, "west", frame.region)
    coded = frame.assign(region=frame.region.map({"north": 2, "south": 1, "west": 3}))
    expected = audit(frame, **ASKED, control="region").comparisons[0].adjusted_di
    found = audit(coded, **ASKED, control="region", categorical="region").comparisons[0]
    assert found.adjusted_di == pytest.approx(expected)
    with pytest.raises(InputError, match="it is the outcome"):
        audit(frame, **ASKED, control="approved")


def test_categorical_finds_its_column_in_any_case_and_says_if_it_finds_none():
    frame = people().assign(Branch=lambda frame: frame.income.rank() % 5)
    result = audit(frame, **ASKED, control="Branch", categorical=["branch", "brunch"], features=[])
    assert result.findings.models[0].contract.controls == {"Branch": "category"}
    assert result.findings.models[0].notes == [
        "--categorical brunch changes nothing: it is no control, stratum or feature."
    ]


def test_a_missing_control_is_noted_once_for_all_attributes():
    frame = people().assign(sex=lambda frame: np.where(frame.index % 2, "f", "m"))
    frame.loc[:9, "income"], frame.loc[:4, "sex"] = np.nan, None
    result = audit(frame, **ASKED | {"group": ["group", "sex"]}, control="income")
    assert [note for note in result.findings.models[0].notes if "missing" in note] == [
        "income is missing in 10 decisions. The adjusted figures are without them."
    ]


def test_rows_in_several_batches_give_what_one_batch_gives(monkeypatch):
    frame = people().sort_values("region", ignore_index=True)
    frame.loc[:499, "income"] = np.nan  # so the first batch cannot show that it is a number
    asked = ASKED | {"control": ["income", "region"], "strata": "income", "features": []}
    whole = audit(frame, **asked).to_frame()[["adjusted_di", "stratified_di"]]
    monkeypatch.setattr("monitor.sources.tables.BATCH_ROWS", 500)
    batched = audit(frame, **asked).to_frame()[["adjusted_di", "stratified_di"]]
    assert whole.notna().all(axis=None)
    pd.testing.assert_frame_equal(batched, whole)
