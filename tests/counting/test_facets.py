"""What each setting of a model adds to the counts."""

from collections import Counter as Multiset

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from monitor.config.load import validate
from monitor.config.model import Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import Facet
from monitor.counting.decisions import Bins, bins_of
from monitor.counting.totals import count_all
from monitor.errors import InputError
from monitor.sources.batch import Batch

YES = {"field": "decision", "favorable": ["yes"]}


def model_with(**settings):
    return validate(Model, {"name": "m", "attributes": ["sex"], "outcome": YES} | settings)


def tally_of(model, arrived=None, **columns):
    arrays = {name: pa.array(values) for name, values in columns.items()}
    size = len(next(iter(arrays.values())))
    return count_all([Batch(size, arrays, arrived=arrived)], [model], bucket=None)


def cells(tally, facet, column="n"):
    sums = Multiset()
    for row in tally.counts["m", facet].to_pylist():
        sums[row["group"], row["level"]] += row[column]
    return dict(sums)


@pytest.mark.parametrize("closed_above", [False, True])
@pytest.mark.parametrize("threshold", [None, 0.5, 0.9953, -1043.0])
def test_bins_are_those_of_a_binary_search(threshold, closed_above):
    bins, random = Bins(2, threshold, closed_above), np.random.default_rng(1)
    inner = bins.edges[1:-1]
    anywhere = random.normal(size=20_000) * 10.0 ** random.integers(-9, 14, 20_000)
    beside = [np.nextafter(inner, -np.inf), np.nextafter(inner, np.inf)]
    numbers = np.concatenate([anywhere, inner, *beside, [-0.0]])
    side = "left" if closed_above else "right"
    expected = bins.edges.searchsorted(numbers, side) - (not closed_above)
    assert (bins.of(numbers).codes == expected).all()


@pytest.mark.parametrize(
    ("mean", "deviation"), [(0.995, 0.001), (1040, 3), (0.5, 0.15), (7e9, 1e9)]
)
def test_means_and_percentiles_hold_on_any_scale(mean, deviation):
    scores = np.random.default_rng(2).normal(mean, deviation, 20_000)
    model = model_with(fields={"score": "score"})
    tally = tally_of(model, sex=["F"] * 20_000, decision=["yes"] * 20_000, score=scores)
    table = Breakdown.of(tally.counts["m", Facet.SCORE], "sex")
    assert table.sum.sum() == pytest.approx(scores.sum())
    assert table.squares.sum() == pytest.approx((scores**2).sum())
    found = bins_of(model, Facet.SCORE).percentiles(
        table.levels, table.n, table.moments, [5, 50, 95]
    )
    assert found[:, 0] == pytest.approx(np.percentile(scores, [5, 50, 95]), abs=deviation / 10)


def test_percentiles_of_whole_scores_are_whole():
    model = model_with(fields={"score": "score"})
    tally = tally_of(model, sex=["F"] * 10, decision=["yes"] * 10, score=range(1, 11))
    table = Breakdown.of(tally.counts["m", Facet.SCORE], "sex")
    found = bins_of(model, Facet.SCORE).percentiles(table.levels, table.n, table.moments, [25, 95])
    assert found.ravel().tolist() == [3, 10]


def test_a_measure_needs_no_outcome_and_keeps_what_is_missing():
    model = model_with(outcome=None, measures=[{"field": "apr", "better": "lower"}], missing=[-1])
    tally = tally_of(model, sex=list("FFFMM"), apr=[7.25, 7.21, None, 1e300, -1])
    apr = Facet.measure("apr")
    assert cells(tally, apr) == {
        ("F", "7.2"): 2, ("F", "unknown"): 1, ("M", "unknown"): 1, ("M", "1000000000000000"): 1
    }  # fmt: skip
    assert cells(tally, apr, "sum")["F", "7.2"] == pytest.approx(14.46)


def test_a_feature_may_be_numbers_text_or_both():
    model = model_with(features=["income"])
    tally = tally_of(
        model, sex=["F"] * 4, decision=["yes"] * 4, income=["41000", "n/a", "High", "high"]
    )
    assert cells(tally, Facet.feature("income")) == {
        ("F", "40000"): 1, ("F", "unknown"): 1, ("F", "High"): 2
    }  # fmt: skip


def test_ordered_outcomes_are_counted_by_group_and_others_for_the_model():
    records = {"sex": list("FFMM"), "decision": ["NO", "refer", "yes", "what"]}
    ordered = tally_of(
        model_with(outcome={"field": "decision", "order": ["no", "refer", "yes"]}), **records
    )
    assert cells(ordered, Facet.OUTCOME) == {("F", "no"): 1, ("F", "refer"): 1, ("M", "yes"): 1}
    assert cells(ordered, Facet.TOTAL, "favorable") == {("F", ""): 0, ("M", ""): 1}
    assert ordered.rows.rejected == {"unexpected_outcome": 1}
    assert cells(tally_of(model_with(), **records), Facet.OUTCOME) == {
        ("", value): 1 for value in records["decision"]
    }


@pytest.mark.parametrize("match", [{}, {"role": "live"}])
def test_a_shadow_record_is_never_live_though_it_shares_an_id(match):
    model = model_with(match=match, shadow={"role": "shadow"}, fields={"id": "id", "version": "v"})
    tally = tally_of(
        model, id=[1, 1], role=["live", "shadow"], v=["1", "2"], sex=["F"] * 2, decision=["yes"] * 2
    )
    assert cells(tally, Facet.TOTAL) == {("F", ""): 1}
    assert cells(tally, Facet.VERSION) == {("F", "1"): 1}
    assert cells(tally, Facet.SHADOW) == {("F", "2"): 1}


def test_versions_are_text():
    records = {"sex": ["F"] * 3, "decision": ["yes"] * 3, "v": ["1.1", "1.10", "2.0"]}
    versions = cells(tally_of(model_with(fields={"version": "v"}), **records), Facet.VERSION)
    assert {level for _, level in versions} == {"1.1", "1.10", "2.0"}
    assert tally_of(model_with(match={"v": "1.10"}), **records).rows.counted == 1
    assert tally_of(model_with(match={"v": "2"}), **records).rows.counted == 1


def test_missing_marks_are_no_groups_and_no_refusals():
    tally = tally_of(
        model_with(missing=["Withheld"]),
        sex=["(null)", "Decline to state", "PREFER_NOT_TO_SAY", "withheld", "F", "F"],
        decision=["yes"] * 4 + ["(null)", "Withheld"],
    )
    assert cells(tally, Facet.TOTAL) == {("unknown", ""): 4}
    assert tally.rows.rejected == {"missing_outcome": 2}


@pytest.mark.parametrize(("good", "bad"), [("given", "Not given"), ("+", "-")])
def test_the_opposite_of_the_favourable_value_is_no_missing_mark(good, bad):
    model = model_with(outcome={"field": "decision", "favorable": [good]})
    assert tally_of(model, sex=["F"] * 2, decision=[good, bad]).rows.counted == 2


def test_an_alias_fills_a_field_that_is_empty():
    model = model_with(aliases={"sex": "gender", "id": "key"}, fields={"id": "id"})
    tally = tally_of(
        model, sex=["F", "", None], gender=["M", "M", "F"], id=[1, None, None], key=[7, 2, 1],
        decision=["yes"] * 3,
    )  # fmt: skip
    assert cells(tally, Facet.TOTAL) == {("F", ""): 1, ("M", ""): 1}


def test_a_rule_for_the_reference_is_no_group():
    model = model_with(attributes=[{"field": "sex", "reference": "highest"}])
    assert (model.groupings[0].reference, model.groupings[0].reference_rule) == (None, "highest")
    named = model_with(attributes=[{"field": "sex", "reference": "highest", "groups": "highest"}])
    assert named.groupings[0].reference == "highest"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outcome": None}, "unless there are `measures`"),
        ({"outcome": {"field": "d", "order": ["a"]}}, "two or more"),
        ({"outcome": {"field": "d", "order": ["a", "b"], "favorable": "a"}}, "its last values"),
        ({"aliases": {"gender": "sex"}}, "no setting names the field 'gender'"),
        ({"features": ["a", "a"]}, "stands twice"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        model_with(**settings)


@pytest.mark.parametrize("size", [30, 5000], ids=["one by one", "by profile"])
def test_weighted_moments_are_a_recounts(size):
    random = np.random.default_rng(3)
    columns = {
        name: random.choice(list(values), size) for name, values in (("sex", "FM"), ("race", "abc"))
    }
    columns |= {"decision": random.choice(["yes", "no"], size), "n": random.integers(0, 4, size)}
    frame = pd.DataFrame(columns | {"score": random.choice([0.301, 0.305, 0.7, np.nan], size)})
    model = model_with(attributes=["sex", "race"], fields={"score": "score", "count": "n"})
    tally = tally_of(model, **{name: frame[name].to_numpy() for name in frame})
    scored = frame[frame.n > 0].dropna().assign(level=lambda f: f.score.round(1).astype(str))
    terms = {
        "n": 1,
        "favorable": scored.decision == "yes",
        "sum": scored.score,
        "squares": scored.score**2,
    }
    for column, term in terms.items():
        sums = (
            (scored.n * term).groupby([scored[name], scored.level]).sum()
            for name in ("sex", "race")
        )
        assert cells(tally, Facet.SCORE, column) == pytest.approx(pd.concat(sums).to_dict())


def test_a_code_for_missing_passes_no_threshold():
    model = model_with(outcome={"field": "points", "threshold": 600}, missing=[9999])
    assert tally_of(model, sex=["F"] * 2, points=[700, 9999]).rows.rejected == {
        "missing_outcome": 1
    }


def test_a_flood_of_single_values_keeps_no_real_group_out():
    flood = [f"noise {number}" for number in range(1000)]
    tally = tally_of(model_with(), sex=[*flood, *["F"] * 5], decision=["yes"] * 1005)
    counted = cells(tally, Facet.TOTAL)
    assert (len(counted), counted["F", ""], counted["(overflow)", ""]) == (201, 5, 801)
