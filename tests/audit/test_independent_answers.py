"""The audit against published figures, fairlearn, statsmodels and scipy."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy.stats import binom, fisher_exact
from sklearn.metrics import accuracy_score, precision_score, recall_score
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.multitest import multipletests

from monitor import audit
from monitor.stats.rates import Rate, ratio_interval


@pytest.fixture
def public(fairmon, shared_data):
    def run(name, flags):
        result = fairmon("audit", shared_data / name, *flags.split("|"), "--format", "json").json
        return result, {row["group"]: row for row in result["comparisons"]}, result["models"][0]

    return run


def counts(row):
    return row["favorable"], row["n"]


def test_compas(public):
    flags = "--group|race|--outcome|score_text|--favorable|Low|--reference|Caucasian"
    flags += "|--score|decile_score|--truth|two_year_recid|--merited|0"
    _, groups, model = public("compas_two_years.csv", flags)
    row, (race,) = groups["African-American"], model["attributes"]
    assert (*counts(row), row["reference_favorable"], row["reference_n"]) == (
        1522,
        3696,
        1600,
        2454,
    )
    assert round(row["di"], 4) == 0.6316
    by_decile = [round(point["di"], 4) for point in race["thresholds"][0]["points"]]
    assert by_decile == [0.388, 0.504, 0.5741, 0.6316, 0.6806, 0.741, 0.8143, 0.8777, 0.9473]
    # ProPublica's positive is the unfavourable decision, so the two kinds of error swap.
    errors = [
        round(row[rate], 4)
        for row in race["error_rates"][1::-1]
        for rate in ("false_negative_rate", "false_positive_rate")
    ]
    assert errors == [0.4485, 0.2799, 0.2345, 0.4772]


def test_london(public):
    flags = "--group|Officer-defined ethnicity|--outcome|Outcome|--favorable|Arrest"
    _, groups, _ = public("london_stop_search.csv.gz", flags)
    assert {name: counts(row) for name, row in groups.items()} == {
        "Black": (11573, 79008),
        "Asian": (3547, 31337),
        "Other": (1511, 10899),
        "unknown": (707, 4744),
    }
    assert groups["Black"]["di"] == pytest.approx(11573 / 79008 / (12851 / 86574))


def test_minneapolis(public):
    flags = "--group|race|--outcome|personSearch|--favorable|NO|--reference|White"
    result, groups, _ = public("minneapolis_stops_2017.csv.gz", flags)
    assert result["rows"]["rejected"] == {"missing_outcome": 8221}
    assert groups["Black"]["di"] == pytest.approx(12121 / 15220 / (10749 / 11703))


def test_berkeley(public):
    flags = "--group|gender|--favorable-count|admitted|--unfavorable-count|rejected|--strata|dept"
    _, groups, model = public("berkeley_1973.csv", flags)
    (row,) = model["attributes"][0]["strata"]
    assert (round(groups["Female"]["di"], 4), round(groups["Female"]["stratified_di"], 4)) == (
        0.6818,
        1.0583,
    )
    assert [round(value, 4) for value in (*row["ci"], 1 / row["odds_ratio"], row["p_value"])] == [
        0.9704,
        1.1541,
        0.9047,
        0.2323,
    ]
    assert (row["pattern"], model["answers"]["accounted_for"][:4]) == ("mix", "Yes.")


@pytest.fixture(params=range(4))
def generated(request):
    rng, size = np.random.default_rng(request.param), 3000
    frame = pd.DataFrame(
        {"g": rng.choice(list("rab"), size, p=[0.5, 0.3, 0.2]), "s": rng.integers(4, size=size)}
    )
    frame["income"] = rng.normal(-0.6 * (frame.g == "a"), 1)
    frame["noise"] = rng.normal(size=size)
    frame["score"] = (0.5 + 0.12 * frame.income + 0.02 * frame.s + rng.normal(0, 0.05, size)).round(
        2
    )
    frame["y"], frame["truth"] = (frame.score >= 0.5) * 1, (rng.random(size) < frame.score) * 1
    options = {
        "outcome": "y",
        "favorable": 1,
        "strata": "s",
        "score": "score",
        "truth": "truth",
        "merited": 1,
    }
    return frame, lambda **more: audit(frame, **{"group": "g", "reference": "r"} | options | more)


def test_point_values_agree_with_fairlearn(generated):
    frame, run = generated
    rates = {
        "tpr": recall_score,
        "fpr": metrics.false_positive_rate,
        "precision": precision_score,
        "rate": metrics.selection_rate,
    }
    theirs = metrics.MetricFrame(
        metrics=rates, y_true=frame.truth, y_pred=frame.y, sensitive_features=frame.g
    ).by_group
    (attribute,) = run().findings.models[0].attributes
    for row in attribute.error_rates:
        mine = row.true_positive_rate, row.false_positive_rate, row.precision
        assert mine == pytest.approx(tuple(theirs.loc[row.group])[:3])
    pair = frame[frame.g != "b"]
    odds = metrics.equalized_odds_difference(pair.truth, pair.y, sensitive_features=pair.g)
    assert attribute.error_rates[1].equalized_odds == pytest.approx(odds)
    parity = metrics.demographic_parity_ratio(frame.truth, frame.y, sensitive_features=frame.g)
    assert min(row.di for row in run(reference="highest").comparisons) == pytest.approx(parity)
    assert min(row.impact_ratio for row in attribute.local_law_144[0].categories) == pytest.approx(
        parity
    )


def test_tests_agree_with_statsmodels_and_scipy(generated):
    frame, run = generated
    comparisons = run().comparisons
    for row in comparisons:
        pair = frame[frame.g.isin([row.group, "r"])]
        tables = [pd.crosstab(part.g, -part.y).to_numpy() for _, part in pair.groupby("s")]
        assert row.stratified_di == pytest.approx(StratifiedTable(tables).riskratio_pooled)
        assert row.p_value == pytest.approx(fisher_exact(sum(tables)).pvalue)
    adjusted = multipletests([row.p_value for row in comparisons], method="holm")[1]
    assert [row.p_adjusted for row in comparisons] == pytest.approx(adjusted)


def test_features_what_ifs_weights_and_the_median_match_a_recount(generated):
    frame, run = generated
    (attribute,) = run().findings.models[0].attributes
    first = attribute.features[0]
    assert (first.feature, first.gap_share > 0.8) == ("income", True)
    assert first.spread.mean == pytest.approx(frame.income[frame.g == "a"].mean())
    for row in attribute.what_ifs[1:]:
        cuts = row.threshold or frame.g.map(row.thresholds).fillna(0.5)
        granted = (frame.score >= cuts) * 1
        assert row.approvals == granted.sum()
        assert (row.accuracy, row.recall) == pytest.approx(
            (accuracy_score(frame.truth, granted), recall_score(frame.truth, granted))
        )
    weights = {(row.group, row.label == "favorable"): row.weight for row in attribute.reweighing}
    weight = np.array([weights[key] for key in zip(frame.g, frame.truth == 1, strict=True)])
    for group in "rab":
        assert np.average(frame.truth, weights=weight * (frame.g == group)) == pytest.approx(
            frame.truth.mean()
        )
    above = (frame.score > frame.score.median()).groupby(frame.g).sum()
    assert {
        row.category: row.selected for row in attribute.local_law_144[1].categories
    } == above.to_dict()


@pytest.mark.parametrize(("n", "reference_n"), [(10, 10), (10, 60), (25, 25), (60, 10), (200, 200)])
def test_the_interval_covers_the_truth(n, reference_n):
    """Summed over every table that can occur, where DI is defined."""
    limits = {}
    for rate, reference_rate in [
        (0.05, 0.5),
        (0.2, 0.3),
        (0.3, 0.8),
        (0.5, 0.5),
        (0.7, 0.9),
        (0.95, 0.95),
        (0.9, 0.4),
    ]:
        chances = np.outer(
            binom.pmf(range(n + 1), n, rate),
            binom.pmf(range(reference_n + 1), reference_n, reference_rate),
        )
        chances[:, 0] = 0
        covered = 0
        for x, other in np.argwhere(chances > 2e-5).tolist():
            if (x, other) not in limits:
                limits[x, other] = ratio_interval(Rate(x, n), Rate(other, reference_n))
            covered += chances[x, other] * (
                limits[x, other][0] <= rate / reference_rate <= limits[x, other][1]
            )
        assert covered / chances.sum() >= 0.93
