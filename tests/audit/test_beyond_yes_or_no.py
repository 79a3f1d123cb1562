"""Measures, ordered outcomes and versions, on frames, files and the store."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.meta_analysis import effectsize_smd
from statsmodels.stats.weightstats import CompareMeans

from monitor import InputError, audit
from monitor.stats.means import Moments, absurd_values, mean_gap

START = 1_704_067_200
JSON = "--format", "json"
APR = {"group": "group", "measure": "apr", "better": "lower"}


def loans(size=2000, gap=0.8, seed=0):
    rng = np.random.default_rng(seed)
    behind = rng.random(size) < 0.3
    apr = rng.normal(12 + gap * behind, 2 + behind).round(2)
    times = START + 60 * np.arange(size)
    return pd.DataFrame({"ts": times, "group": np.where(behind, "A", "R"), "apr": apr})


def released(days=6, share=0.3, harmed="A", loss=1 / 3):
    """Version 1.10 joins 1.1 after two days, in which A fared much worse."""
    rng, size = np.random.default_rng(0), days * 3000
    times = START + np.arange(size) * 86400 // 3000
    late = times >= START + 2 * 86400
    group, new = (
        rng.choice(["R", "A", "B"], size, p=[0.5, 0.3, 0.2]),
        rng.random(size) < share * late,
    )
    rate = np.where(group == "R", 0.6, 0.54) * np.where((group == "A") & ~late, 0.5, 1)
    rate *= 1 - loss * (new & (group == harmed))
    frame = pd.DataFrame({"ts": times, "group": group, "version": np.where(new, "1.10", "1.1")})
    return frame.assign(approved=(rng.random(size) < rate).astype(int))


@pytest.fixture
def both(fairmon, write, tmp_path):
    """Audits a frame as a file and from the store, which must agree in one part of the JSON."""

    def run(frame, part, *flags, **model):
        model = {"name": "m", "fields": {"time": "ts"}, "attributes": ["group"]} | model
        config = write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "models": [model]})
        log = write("log.csv", frame.to_csv(index=False))
        assert fairmon("backfill", log, "-c", config).status == 0
        runs = [fairmon("audit", *files, "-c", config, *flags, *JSON) for files in ([log], [])]
        assert runs[0].status == runs[1].status
        return [json.loads(done.out)[part] for done in runs]

    return run


def test_a_gap_matches_statsmodels():
    frame = loans()
    (gap,) = audit(frame, **APR).to_dict()["measures"]
    a, r = (frame.apr[frame.group == group] for group in "AR")
    assert (gap["group"], gap["reference"], gap["verdict"]) == ("A", "R", "worse")
    assert [gap["mean"], gap["reference_mean"]] == pytest.approx([a.mean(), r.mean()])
    assert gap["ci"] == pytest.approx(CompareMeans.from_data(a, r).tconfint_diff(usevar="unequal"))
    hedges, _ = effectsize_smd(a.mean(), a.std(), len(a), r.mean(), r.std(), len(r))
    assert gap["smd"] == pytest.approx(hedges, rel=1e-3)


def test_the_intervals_of_a_gap_cover_with_unequal_sizes_and_spreads():
    rng, covered = np.random.default_rng(0), np.zeros(2)
    smd = 1 / np.sqrt((59 * 9 + 299 * 4) / 358)
    for _ in range(2000):
        a, r = rng.normal(13, 3, 60), rng.normal(12, 2, 300)
        gap = mean_gap(*(Moments(len(x), x.sum(), x @ x) for x in (a, r)))
        (low, high), (smd_low, smd_high) = gap.interval(), gap.smd_ci
        covered += [low <= 1 <= high, smd_low <= smd <= smd_high]
    assert covered / 2000 == pytest.approx([0.95, 0.95], abs=0.015)


@pytest.mark.parametrize("value", [9999, -1e12, 1e300, 120])
@pytest.mark.parametrize(("gap", "verdict"), [(0, "none_shown"), (0.8, "worse")])
def test_one_absurd_value_neither_decides_nor_blinds(value, gap, verdict):
    frame = loans(gap=gap)
    (clean,) = audit(frame, **APR, reference="R").measures
    frame.loc[len(frame)] = START, "A", value
    result = audit(frame, **APR, reference="R")
    (found,) = result.measures
    assert (found.verdict, found.absurd, found.ci) == (verdict, 1, pytest.approx(clean.ci))
    assert "apr has 1 absurd value" in repr(result)


def test_a_long_tail_and_a_high_price_for_a_whole_group_are_not_absurd():
    values = np.random.default_rng(0).lognormal(0, 1, 20_000)
    group = (np.arange(20_000) < 60).astype(int)
    assert not absurd_values(values, np.ones(20_000), group).any()
    assert not absurd_values(values + 5000 * group, np.ones(20_000), group).any()


def test_the_direction_chooses_the_reference_and_the_gate(fairmon, write):
    log = write("l.csv", loans().to_csv(index=False))
    asked = "--group", "group", "--measure", "apr", "--fail-on", "measure_gap", *JSON
    for better, group in (("lower", "A"), ("higher", "R")):
        done = fairmon("audit", log, *asked, "--better", better)
        assert (done.status, json.loads(done.out)["measures"][0]["group"]) == (1, group)
    assert "--better" in fairmon("audit", log, *asked).error


def test_the_store_gives_a_files_gap(both):
    frame = loans()
    frame.loc[:9, "apr"], frame.loc[10, "apr"] = np.nan, 9999
    (of_file,), (of_store,) = both(
        frame, "measures", measures=[{"field": "apr", "better": "lower"}]
    )
    assert of_store["ci"] == pytest.approx(of_file["ci"])
    assert of_file["n"] + of_file["reference_n"] == 1989


def test_every_step_of_an_ordered_outcome_is_judged(both, fairmon, write):
    counts = {"A": (400, 100, 500), "R": (100, 400, 500)}
    order = ["decline", "refer", "approve"]
    rows = [(START, g, step, n) for g in counts for step, n in zip(order, counts[g], strict=True)]
    frame = pd.DataFrame(rows, columns=["ts", "group", "decision", "n"])
    model = {
        "fields": {"time": "ts", "count": "n"},
        "outcome": {"field": "decision", "order": order},
    }
    of_file, of_store = both(frame, "steps", **model)
    found = [(row["step"], round(row["di"], 3), row["verdict"]) for row in of_file]
    assert (found, of_store) == (
        [("refer", 0.667, "below_floor"), ("approve", 1, "clear")],
        of_file,
    )
    asked = "--group", "group", "--outcome", "decision", "--count", "n", "--order", ",".join(order)
    done = fairmon("audit", write("l.csv", frame.to_csv()), *asked, "--fail-on", "below_floor")
    assert (done.status, "'refer' or better 67% as often as R" in done.out) == (1, True)


@pytest.mark.parametrize(
    ("change", "worse", "status"),
    [({}, ["A"], 1), ({"harmed": "R"}, ["R"], 1), ({"loss": 0}, [], 0)],
)
def test_versions_are_compared_while_both_ran(fairmon, write, change, worse, status):
    log = write("l.csv", released(**change).to_csv(index=False))
    asked = "--group", "group", "--outcome", "approved", "--favorable", "1", "--time", "ts"
    done = fairmon("audit", log, *asked, "--versions", "1.1", "1.10", "--fail-on", "worse", *JSON)
    rows = {row["group"]: row for row in json.loads(done.out)["versions"]}
    assert (done.status, [g for g in rows if rows[g]["verdict"] == "worse"]) == (status, worse)
    assert rows["A"]["old_di"] == pytest.approx(0.9, abs=0.05)
    assert json.loads(done.out)["models"][0]["release"]["start"] == "2024-01-03T00:00:00Z"


def test_a_shadow_is_compared_and_never_counted_as_live(both):
    frame = released()
    frame["role"] = np.where(frame.version == "1.10", "shadow", "live")
    model = {"fields": {"time": "ts", "version": "version"}, "shadow": {"role": "shadow"}}
    model["outcome"] = {"field": "approved", "favorable": [1]}
    for rows in both(frame, "versions", "--versions", "1.1", "1.10", **model):
        assert [row["group"] for row in rows if row["verdict"] == "worse"] == ["A"]


def test_a_group_that_stopped_before_the_release_is_named_as_not_compared(fairmon, write):
    frame = released(loss=0)
    frame.loc[:199, "group"] = "Gone"
    log = write("l.csv", frame.to_csv(index=False))
    asked = "--group", "group", "--outcome", "approved", "--favorable", "1", "--time", "ts"
    asked += "--versions", "1.1", "1.10"
    (model,) = json.loads(fairmon("audit", log, *asked, *JSON).out)["models"]
    assert model["release"]["absent"] == ["group = Gone"]
    shown = " ".join(fairmon("audit", log, *asked).out.split())
    assert "for lack of decisions: group = Gone" in shown


def test_versions_that_never_met_fail_the_gate_and_an_absent_one_is_named(fairmon, write):
    frame = released(share=1)
    log = write("l.csv", frame.to_csv(index=False))
    asked = "--group", "group", "--outcome", "approved", "--favorable", "1", "--time", "ts"
    done = fairmon("audit", log, *asked, "--versions", "1.1", "1.10", "--fail-on", "worse")
    assert (done.status, "never decided side by side" in done.out) == (1, True)
    with pytest.raises(InputError, match=r"its versions are '1\.1', '1\.10'"):
        audit(frame, group="group", outcome="approved", favorable=1, versions=("1.1", "2"))
