"""Harm must not pass for fine because of who is compared with whom."""

import json

import numpy as np
import pandas as pd
import pytest

from monitor import audit
from tests.audit.test_cases import table
from tests.simulation import MODEL

FLAGS = "--group", "group", "--outcome", "approved", "--favorable", "1", "--count", "n"
JSON = "--format", "json"


def audited(frame, **more):
    options = {"group": "group", "outcome": "approved", "favorable": 1, "count": "n"}
    return audit(frame, **options | more)


def saved(write, **groups):
    return write("log.csv", table(**groups).to_csv(index=False))


def test_compas_fails_the_gate_by_default(fairmon, shared_data):
    flags = "--group", "race", "--outcome", "score_text", "--favorable", "Low", *JSON
    done = fairmon(
        "audit", shared_data / "compas_two_years.csv", *flags, "--fail-on", "below_floor"
    )
    verdicts = {row["group"]: row["verdict"] for row in json.loads(done.out)["comparisons"]}
    assert (done.status, verdicts["African-American"]) == (1, "below_floor")


@pytest.mark.parametrize(
    ("flags", "group", "di"),
    [([], "F", 0.708), (["highest"], "F", 0.708), (["largest"], "M", 1.412), (["F"], "M", 1.412)],
)
def test_the_larger_group_can_be_the_one_that_loses(fairmon, write, flags, group, di):
    log = saved(write, F=(3060, 6000), M=(2880, 4000))
    result = fairmon("audit", log, *FLAGS, *JSON, *(f"--reference={f}" for f in flags)).json
    assert [(row["group"], round(row["di"], 3)) for row in result["comparisons"]] == [(group, di)]
    assert any("F (DI 0.708)" in note for note in result["models"][0]["notes"]) == (group == "M")


@pytest.mark.parametrize("own", [(200, 1000), (0, 1000), (4, 40), (900, 1000)])
def test_the_headline_names_a_reference_that_is_the_one_harmed(fairmon, write, own):
    log = saved(write, F=own, M=(990, 1000), X=(989, 1000))
    answers = fairmon("audit", log, *FLAGS, *JSON, "--reference=F").json["models"][0]["answers"]
    assert "Against that, F " in answers["headline"]
    assert answers["tone"] == "warn"


@pytest.mark.parametrize(("rule", "reference"), [(None, "M"), ("highest", "M"), ("largest", "F")])
def test_the_settings_take_the_same_rules(fairmon, write, rule, reference):
    attribute = {"field": "group"} | ({"reference": rule} if rule else {})
    model = MODEL | {"fields": {"count": "n"}, "attributes": [attribute]}
    log, config = saved(write, F=(306, 600), M=(288, 400)), write("f.yaml", {"models": [model]})
    result = fairmon("audit", log, "-c", config, *JSON).json
    assert result["comparisons"][0]["reference"] == reference


def test_a_rare_harm_is_an_adverse_gap(fairmon, write):
    log = saved(write, R=(9900, 10000), A=(4720, 5000))
    done = fairmon("audit", log, *FLAGS, *JSON, "--fail-on", "adverse_gap")
    (row,) = json.loads(done.out)["comparisons"]
    assert (done.status, row["verdict"], row["adverse_ratio"]) == (1, "adverse_gap", 5.6)
    assert 4 < row["adverse_ci"][0] < 5.6 < row["adverse_ci"][1] < 7.5
    assert "5.6 times as often" in json.loads(done.out)["models"][0]["answers"]["headline"]


def test_more_of_a_rare_harm_never_passes_the_gate(fairmon, write):
    for favorable in (190, 162, 100):  # clear of the floor, astride it, and below it
        log = saved(write, R=(9900, 10000), A=(favorable, 200))
        assert fairmon("audit", log, *FLAGS, "--fail-on", "adverse_gap").status == 1


def test_a_small_group_with_no_approvals_is_named_first():
    result = audited(table(Ref=(2500, 5000), Big=(2000, 4000), Tiny=(0, 45)))
    tiny = next(row for row in result.comparisons if row.group == "Tiny")
    assert (tiny.verdict, tiny.ci) == ("below_floor", (0, pytest.approx(0.14, abs=0.02)))
    assert repr(result).startswith("group = Tiny is the worst off")


def test_the_size_is_that_of_the_worst_gap_under_any_attribute():
    rates = {("f", "b"): 300, ("m", "b"): 500, ("f", "w"): 690, ("m", "w"): 700}
    frame = pd.DataFrame([(*key, x, 1000) for key, x in rates.items()], columns=[*"srxn"])
    answers = (
        audit(frame, group=["s", "r"], favorable_count="x", count="n").findings.models[0].answers
    )
    assert answers.size.startswith("s & r = f & b gets a favourable decision in 30.0%")


def test_equal_groups_seldom_differ_from_the_luckiest():
    rng, found = np.random.default_rng(0), 0
    for _ in range(60):
        groups = {f"g{index}": (x, 200) for index, x in enumerate(rng.binomial(200, 0.5, 10))}
        found += any(row.differs for row in audited(table(**groups)).comparisons)
    assert found <= 6


def test_those_who_decline_to_state_are_no_category(fairmon, write):
    log = saved(write, **{"F": (266, 500), "M": (322, 500), "Decline to state": (30, 30)})
    result = fairmon("audit", log, *FLAGS, *JSON).json
    (found,) = result["models"][0]["attributes"][0]["local_law_144"]
    ratios = {row["category"]: round(row["impact_ratio"], 3) for row in found["categories"]}
    assert (ratios, found["unknown"]) == ({"F": 0.826, "M": 1}, 30)
    shown = " ".join(fairmon("audit", log, *FLAGS, "--local-law-144").out.split())
    assert "under 2% of all 1,030 applicants" in shown
    assert "Local Law" not in fairmon("audit", log, *FLAGS).out


def test_numeric_strata_are_binned_in_whatever_order_rows_come():
    rng = np.random.default_rng(0)
    behind = rng.random(8000) < 0.3
    income, age = rng.normal(50 - 10 * behind, 10), rng.integers(18, 80, 8000)
    frame = pd.DataFrame(
        {"group": np.where(behind, "A", "R"), "income": income, "age": age, "n": 1}
    )
    frame["approved"] = (rng.random(8000) < 1 / (1 + np.exp((50 - income) / 10))).astype(int)
    results = [audited(f, strata=["income", "age"]) for f in (frame, frame.sort_values("income"))]
    (row,) = results[0].comparisons
    assert row.di < 0.7 < 0.92 < row.stratified_di < 1.08
    assert results[1].comparisons == [row]
    assert "income is a number with many values, so it is binned" in results[0].to_html()


def test_a_few_numbered_strata_stay_as_they_are():
    frame = pd.concat(table(A=(5, 10), R=(6, 10)).assign(branch=code) for code in range(30))
    (pooled,) = audited(frame, strata="branch").findings.models[0].attributes[0].strata
    assert len(pooled.strata) == 30


def test_the_result_lists_what_it_took_each_outcome_for(fairmon, write):
    rows = {"A,1": 6, "A,3": 2, "B,1": 6, "B,3": 2, "B,4": 5, "B,6": 3, "B,9": 1, "B,NA": 1}
    log = write("l.csv", "race,action\n" + "".join(f"{row}\n" * n for row, n in rows.items()))
    asked = "--group", "race", "--outcome", "action", "--favorable", "1", "--missing", "9"
    shown = " ".join(fairmon("audit", log, *asked).out.split())
    assert "Counted as unfavourable: 3, 4, 6. Taken as missing, and left out: 9, NA." in shown
    result = fairmon("audit", log, *asked, "--unfavorable", "3", *JSON).json
    assert result["comparisons"][0]["di"] == 1
    assert result["models"][0]["contract"]["outcome_values"]["unexpected"] == ["4", "6"]


@pytest.mark.parametrize("option", ["--html", "--card", "--weights"])
@pytest.mark.parametrize("target", ["log.csv", "f.yaml", "f.db", "f.db-wal", "soft", "hard", "w"])
def test_no_output_overwrites_an_input(fairmon, write, tmp_path, option, target):
    log = saved(write, A=(6, 10), R=(8, 10))
    model = MODEL | {"fields": {"count": "n"}}
    config = write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "models": [model]})
    (tmp_path / "f.db").write_text("counts")
    (tmp_path / "soft").symlink_to(config)
    (tmp_path / "hard").hardlink_to(log)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    second = "--card" if option == "--html" else "--html"
    done = fairmon("audit", log, "-c", config, option, tmp_path / target, second, tmp_path / "w")
    assert (done.status, "would overwrite" in done.error) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
