"""Small inputs with known answers. Each stands for a kind of fault that fairness tools have."""

import numpy as np
import pandas as pd
import pytest

from monitor import InputError, audit
from tests.simulation import MODEL


def table(**groups):
    """Each group as (favourable, n)."""
    rows = [(g, y, n) for g, (x, size) in groups.items() for y, n in ((1, x), (0, size - x))]
    return pd.DataFrame(rows, columns=["group", "approved", "n"])


def compared(frame, **more):
    options = {
        "group": "group",
        "outcome": "approved",
        "favorable": 1,
        "reference": "R",
        "count": "n",
    }
    return {row.group: row for row in audit(frame, **options | more).comparisons}


@pytest.fixture
def audited(fairmon, write):
    def run(content, **model):
        settings = MODEL | {"fields": {}, "attributes": ["group"]} | model
        config = model.pop("text", None) or {"models": [settings]}
        return fairmon(
            "audit", write("log.csv", content), "-c", write("f.yaml", config), "--format", "json"
        )

    return run


def test_the_favourable_value_the_group_and_the_reference_are_named(fairmon, write):
    path = write("log.csv", table(A=(6, 10), R=(8, 10)).to_csv(index=False))
    flags = "--group", "group", "--outcome", "approved", "--favorable", "1", "--reference", "R"
    shown = fairmon("audit", path, *flags, "--count", "n").out
    assert all(words in shown for words in ("0.7500", "approved is 1", "group, against R", " A "))


def test_exactly_four_fifths_is_not_below_the_floor():
    row = compared(table(A=(60, 100), R=(75, 100)))["A"]
    assert (row.di, row.below_floor, row.verdict) == (0.8, False, "inconclusive")


def test_a_true_zero_has_an_interval_with_width():
    row = compared(table(A=(0, 10), R=(5, 10)))["A"]
    assert row.di == row.ci[0] == 0 < 0.3 < row.ci[1]


@pytest.mark.parametrize("favorable", [0, 2])
def test_a_reference_rate_of_zero_is_undefined(favorable):
    row = compared(table(A=(favorable, 5), R=(0, 5), C=(1, 1)))["A"]
    assert (row.di, row.ci, row.below_floor, row.advice) == (
        None,
        None,
        None,
        "reference rate is zero",
    )


def test_a_declared_group_that_is_absent_is_undefined(audited):
    result = audited(
        "group,approved\nR,1\nR,0\n", attributes=[{"field": "group", "groups": ["A"]}]
    ).json
    assert [(row["group"], row["di"], row["advice"]) for row in result["comparisons"]] == [
        ("A", None, "group absent")
    ]


def test_a_group_of_one_is_listed_as_too_few():
    row = compared(table(A=(1, 1), R=(10, 20)))["A"]
    assert (row.verdict, row.more_needed) == ("too_few", 49)
    assert row.ci[1] - row.ci[0] > 1


@pytest.mark.parametrize(
    ("counts", "advice"),
    [((4, 40), "keep observing"), ((20, 200), "read the interval"), ((200, 2000), "investigate")],
)
def test_the_same_ratio_weighs_more_with_more_decisions(counts, advice):
    row = compared(table(A=counts, R=(2000, 10_000)))["A"]
    assert (row.di, row.advice) == (0.5, advice)


def test_a_million_decisions():
    row = compared(table(A=(30_000, 100_000), R=(360_000, 900_000)))["A"]
    assert row.ci == pytest.approx((0.743, 0.757), abs=0.001)


def test_unknowns_are_counted_with_the_range_that_they_allow():
    frame = table(A=(45, 100), R=(50, 100), U=(10, 40)).replace({"group": {"U": None}})
    found = compared(frame)
    assert (found["A"].di, found["unknown"].n) == (0.9, 40)
    assert found["A"].unknown_range == pytest.approx((0.63, 1.30), abs=0.005)


def test_a_missing_outcome_is_rejected_and_never_unfavourable(audited):
    result = audited("group,approved\nR,1\nR,1\nA,1\nA,\n").json
    assert result["rows"] == {"read": 4, "counted": 3, "rejected": {"missing_outcome": 1}}
    assert result["comparisons"][0]["di"] == 1


@pytest.mark.parametrize("spellings", [[1, 1.0, "1"], ["Male", "male ", "MALE"]])
def test_spellings_of_a_group_are_one_group(spellings):
    frame = pd.DataFrame({"group": [*spellings, "R"], "approved": 1, "n": 1})
    assert [row.n for row in compared(frame).values()] == [3]


@pytest.mark.parametrize(("written", "di"), [("NO", 2), ("yes", 0)])
def test_a_value_that_yaml_reads_as_a_boolean_matches_the_text(audited, written, di):
    outcome = f"{{field: out, favorable: [{written}]}}"
    text = (
        f"models: [{{name: m, attributes: [{{field: group, reference: R}}], outcome: {outcome}}}]"
    )
    assert audited("group,out\nR,YES\nR,NO\nA,no\n", text=text).json["comparisons"][0]["di"] == di


def test_a_full_stop_after_a_typed_outcome_changes_nothing():
    frame = pd.DataFrame({"group": ["A", "R"], "approved": ["Hired.", "hired"], "n": 1})
    assert compared(frame, favorable="hired")["A"].di == 1


def test_a_favourable_value_that_never_occurs_is_an_error_with_those_that_do():
    with pytest.raises(InputError, match="the values seen are 'yes', 'no'"):
        compared(table(A=(1, 2), R=(1, 2)).replace({"approved": {1: "yes", 0: "no"}}))


def test_na_is_a_group_only_if_it_is_declared(audited):
    log = "group,approved\nNA,1\nNA,0\nEU,1\n"
    (row,) = audited(log, attributes=[{"field": "group", "reference": "NA"}]).json["comparisons"]
    assert (row["reference"], row["reference_n"]) == ("NA", 2)
    assert [(row["group"], row["n"]) for row in audited(log).json["comparisons"]] == [
        ("unknown", 2)
    ]


def test_a_header_may_stand_twice_if_its_columns_agree_or_are_unused(audited):
    assert audited("group,approved,group,x,x\nR,1,R,1,2\nA,1,A,3,4\n").status == 0
    assert "'group' stands 2 times" in audited("group,approved,group\nR,1,A\nA,1,A\n").error


def test_a_flood_of_group_names_is_capped_and_real_groups_are_still_seen():
    flood = pd.DataFrame({"group": [f"x{i}" for i in range(100_000)], "approved": 1, "n": 1})
    found = compared(pd.concat([flood, table(A=(300, 1000), R=(600, 1000))]))
    assert len(found) < 400
    assert found["A"].di == 0.5
    assert sum(row.n for row in found.values()) == 101_000
    assert found["(overflow)"].n > 99_000


def test_di_at_each_threshold():
    np.random.seed(42)
    scores = np.r_[np.random.normal(0.55, 0.15, 1000), np.random.normal(0.45, 0.15, 1000)]
    frame = {"group": ["A"] * 1000 + ["R"] * 1000, "score": scores}
    result = audit(frame, group="group", outcome="score", threshold=0.5, reference="R")
    (curve,) = result.findings.models[0].attributes[0].thresholds
    by_threshold = {row.threshold: round(row.di or 0, 4) for row in curve.points}
    assert [by_threshold[row] for row in (0.3, 0.4, 0.5, 0.6, 0.7)] == [
        1.1185,
        1.275,
        1.6122,
        2.0739,
        2.8182,
    ]
    assert [row.threshold for row in curve.points if row.live] == [0.5]
    assert 3e-27 < result.comparisons[0].p_value < 9e-27
