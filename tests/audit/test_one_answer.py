"""The first sentence, the colours, the chart, the JSON and the gate tell one story."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from monitor import audit
from tests.audit.test_beyond_yes_or_no import START, released
from tests.audit.test_cases import table

OUTCOME = "--outcome", "approved", "--favorable", "1"
APR = "--measure", "apr", "--better", "lower"
HARMS = {"below_floor", "adverse_gap", "worse", "changed"}


class Report:
    """One audit as a page, as JSON and as an exit status."""

    def __init__(self, done, html):
        self.status, self.error, self.html = done.status, done.error, html
        self.json = json.loads(done.out)
        self.answers = self.json["models"][0]["answers"]
        self.summary = f"{self.answers['headline']} {self.answers['besides']}"
        self.tone = re.search(r'<p class="callout (\w+)"><strong>', html)[1]
        self.chart = html.partition('<div class="forest">')[2].partition("</figure>")[0]

    def badges(self, group):
        """The tones in the group's rows."""
        rows = re.findall(
            rf'<tr><td data-label="Group">(?:\w+ = )?{group}</td>.*?</tr>', self.html, re.S
        )
        return set(re.findall(r'class="badge (\w+)', "".join(rows)))


@pytest.fixture
def report(fairmon, write, tmp_path):
    def run(frame, *flags):
        log, html = write("log.csv", frame.to_csv(index=False)), tmp_path / "report.html"
        done = fairmon("audit", log, *flags, "--format", "json", "--html", html)
        assert done.status < 2, done.error
        return Report(done, html.read_text())

    return run


def borrowers(lead, surcharge=0.0, odds=0.0, size=6000):
    """Women's scores `lead` men's. At one score they pay `surcharge`, and have other `odds`."""
    rng = np.random.default_rng(0)
    woman = rng.random(size) < 0.5
    merit = rng.normal(lead * woman)
    return pd.DataFrame(
        {
            "sex": np.where(woman, "F", "M"),
            "fico": (680 + 40 * merit).round(),
            "band": merit.round().clip(-1, 2),
            "apr": rng.normal(10 - merit + surcharge * woman).round(2),
            "approved": 1 * (rng.random(size) < expit(1.5 * merit - 1 + odds * woman)),
        }
    )


@pytest.mark.parametrize("surcharge", [0.8, 0.4])
@pytest.mark.parametrize("held", [("--control", "fico"), ("--strata", "fico")])
def test_an_overcharge_that_better_scores_hide_leads_and_fails_the_gate(report, surcharge, held):
    flags = "--group", "sex", *APR, *held, "--fail-on", "measure_gap"
    found = report(borrowers(0.8, surcharge), *flags)
    assert (found.status, found.tone) == (1, "bad")
    assert found.answers["headline"].startswith("Like for like, sex = F is the worst off")
    assert found.json["findings"][0]["value"] == pytest.approx(surcharge, abs=0.08)
    assert found.badges("F") >= {"bad"}
    assert "badge good" not in found.html


@pytest.mark.parametrize("reference", [(), ("--reference", "M")])
@pytest.mark.parametrize("held", [("--control", "fico"), ("--strata", "band")])
def test_a_di_that_better_scores_hide_names_the_group_that_loses(report, held, reference):
    flags = "--group", "sex", *OUTCOME, *held, *reference, "--fail-on", "below_floor"
    found = report(borrowers(0.9, odds=-1.2), *flags)
    assert (found.status, found.tone, found.answers["conclusion"]) == (1, "bad", "below_floor")
    assert found.answers["headline"].startswith("Like for like, sex = F is the worst off")
    assert "against F (sex)" in found.answers["difference"]
    assert "good" not in found.badges("F")
    rows = {row["group"]: row["verdict"] for row in found.json["comparisons"]}
    assert rows.get("F", "below_floor") == "below_floor"


def test_a_raw_gap_that_the_controls_account_for_says_that_it_is_raw(report):
    found = report(borrowers(-1), "--group", "sex", *APR, "--control", "fico")
    assert "sex = F is the worst off in the raw figures" in found.summary
    assert "little or none of the gap remains" in found.summary
    assert re.findall(r"<span>(F, [\w ]+) <b>", found.chart) == ["F, raw", "F, like for like"]
    assert "raw: worse" in found.html


def test_the_largest_raw_gap_and_the_only_adjusted_one_are_both_named(report):
    frame = pd.concat([borrowers(-1.5).replace({"sex": {"F": "A"}}), borrowers(0.5, 0.5)])
    found = report(frame, "--group", "sex", "--reference", "M", *APR, "--control", "fico")
    assert found.answers["headline"].startswith("Like for like, sex = F")
    assert "sex = A is worse off in the raw figures" in found.summary


def test_a_rare_harm_that_only_shows_like_for_like_is_found(report):
    rows = [
        (sex, risk, approved, round(n * (rate if not approved else 1 - rate)))
        for sex, risk, n, rate in (
            ("F", "low", 45_000, 0.018),
            ("F", "high", 5000, 0.12),
            ("M", "low", 22_000, 0.006),
            ("M", "high", 28_000, 0.045),
        )
        for approved in (0, 1)
    ]
    frame = pd.DataFrame(rows, columns=["sex", "risk", "approved", "n"])
    for held in ("--strata", "--control"):
        flags = "--group", "sex", *OUTCOME, "--count", "n", held, "risk", "--fail-on", "adverse_gap"
        found = report(frame, *flags)
        assert (found.status, found.json["findings"][0]["group"]) == (1, "F")
        assert found.json["findings"][0]["value"] == pytest.approx(2.85, abs=0.15)


def test_a_worse_release_is_one_finding_and_no_pooled_figure_is_green(report):
    frame = released(share=0.1).iloc[6000:]
    flags = "--group", "group", *OUTCOME, "--time", "ts", "--versions", "1.1", "1.10"
    found = report(frame, *flags)
    assert found.answers["headline"].startswith("Version 1.10 is worse than version 1.1")
    assert (found.html.count('<p class="callout'), found.tone) == (1, "bad")
    assert "Every group" not in found.summary
    assert 'badge good">clear' not in found.html


def test_versions_that_never_met_say_that_waiting_will_not_help(report):
    flags = "--group", "group", *OUTCOME, "--time", "ts", "--versions", "1.1", "1.10"
    frame = released(share=1, loss=0)
    found = report(frame[(frame.group != "A")], *flags)
    assert "waiting will not help" in found.answers["headline"]
    assert (found.tone, "badge good" in found.html, "0 decisions are" in found.html) == (
        "warn",
        False,
        False,
    )


def test_a_model_with_only_a_price_can_pass_a_gate_on_its_release(report):
    frame = released(days=12).assign(
        apr=lambda rows: np.random.default_rng(0).normal(9, 1, len(rows))
    )
    flags = "--group", "group", *APR, "--time", "ts", "--versions", "1.1", "1.10"
    assert report(frame, *flags, "--fail-on", "worse").status == 0


def test_each_answer_names_its_subject():
    counts = {("f", "b"): (1680, 3000), ("m", "b"): (1800, 3000), ("f", "w"): (1830, 3000)}
    counts |= {("m", "w"): (1800, 3000), ("x", "w"): (31, 60)}
    frame = pd.DataFrame([(*key, *sizes) for key, sizes in counts.items()], columns=[*"srxn"])
    result = audit(frame, group=["s", "r"], favorable_count="x", count="n")
    answers = result.findings.models[0].answers
    assert "f & b (s & r)" in answers.difference
    assert answers.size.startswith("s & r = f & b")
    assert answers.accounted_for.startswith("Cannot tell for s & r = f & b")


def test_a_smaller_group_with_a_lower_di_is_said_to_be_passed_over(shared_data):
    log = shared_data / "compas_two_years.csv"
    said = repr(audit(log, group="race", outcome="score_text", favorable="Low"))
    assert said.startswith("race = African-American is the worst off")
    assert re.search(r"race = Native American has the lowest DI, 0.42\d, but is passed over", said)


def test_a_di_just_under_the_floor_has_the_digits_to_show_it(report):
    frame = table(A=(399_000, 1_000_000), R=(500_000, 1_000_000))
    found = report(frame.assign(n=frame.n * 10), "--group", "group", *OUTCOME, "--count", "n")
    assert "79.8% as often" in found.answers["headline"]
    assert "<b>0.798</b>" in found.chart


def test_berkeleys_chart_shows_the_reversal(shared_data):
    counts = {"favorable_count": "admitted", "unfavorable_count": "rejected"}
    html = audit(
        shared_data / "berkeley_1973.csv", group="gender", strata="dept", **counts
    ).to_html()
    drawn = re.findall(r"<span>(Female, [\w ]+) <b>([\d.]+)", html)
    assert drawn == [("Female, raw", "0.68"), ("Female, like for like", "1.06")]


def test_a_change_beside_other_data_leads_and_is_not_green(report, write):
    before = write("before.csv", table(A=(4900, 10_000), R=(5000, 10_000)).to_csv(index=False))
    flags = (
        "--group",
        "group",
        *OUTCOME,
        "--count",
        "n",
        "--compare",
        before,
        "--fail-on",
        "changed",
    )
    found = report(table(A=(4400, 10_000), R=(5000, 10_000)), *flags)
    assert (found.status, found.tone, found.badges("A")) == (1, "bad", {"bad", "muted"})
    assert found.answers["headline"].startswith("DI has changed for group = A")


def drawn_audit(seed):
    """A log, the flags to audit it with, and the group that is harmed like for like, if any."""
    rng = np.random.default_rng(seed)
    size, groups = rng.choice([150, 3000, 12_000]), ["R", "A", "B"][: rng.integers(2, 4)]
    code = rng.choice(len(groups), size, p=rng.dirichlet([8] * len(groups)))
    harmed, kind = rng.integers(len(groups)), rng.choice(["", "rate", "price", "step", "version"])
    merit = rng.normal(rng.normal(0, 0.5, len(groups))[code] * rng.integers(2))
    hit, is_new = code == harmed, rng.random(size) < 0.4
    chance = expit(merit) * np.where(
        hit & ((kind == "rate") | (kind == "version") & is_new), 0.55, 1
    )
    referred = rng.random(size) < np.where(hit & (kind == "step"), 0.1, 0.7)
    frame = pd.DataFrame(
        {
            "ts": START + 20 * np.arange(size),
            "group": np.array(groups)[code],
            "version": np.where(is_new, "new", "old"),
            "merit": merit.round(2),
            "band": (2 * merit).round().clip(-4, 4),
            "decision": np.select([rng.random(size) < chance, referred], ["yes", "refer"], "no"),
            "apr": rng.normal(10 - merit + 0.6 * hit * (kind == "price")).round(2),
        }
    )
    has_outcome = kind in ("rate", "step", "version") or rng.random() < 0.5
    has_measure = kind == "price" or not has_outcome or rng.random() < 0.5
    held = [
        ["--control", "merit"],
        ["--strata", "band"],
        ["--control", "merit", "--strata", "band"],
        [],
    ]
    flags, gates = ["--group", "group", *held[rng.integers(4)]], []
    is_planted = kind in ("rate", "price") and len(flags) > 2 and size > 150
    if has_outcome:
        steps = ["--order", "no,refer,yes"] if rng.random() < 0.5 else ["--favorable", "yes"]
        flags, gates = [*flags, "--outcome", "decision", *steps], ["below_floor", "adverse_gap"]
    if has_measure:
        flags, gates = [*flags, *APR], [*gates, "measure_gap"]
    if kind == "version" or rng.random() < 0.2:
        flags, gates = [*flags, "--time", "ts", "--versions", "old", "new"], [*gates, "worse"]
    if is_named := rng.random() < 0.3:
        flags += ["--reference", "R"]
    flags += [f"--fail-on={gate}" for gate in gates]
    return frame, flags, groups[harmed] if is_planted else None, is_named


@pytest.mark.parametrize("seeds", [range(start, start + 20) for start in range(0, 120, 20)])
def test_no_drawn_report_disagrees_with_itself_or_is_green_over_a_planted_gap(report, seeds):
    for seed in seeds:
        frame, flags, planted, is_named = drawn_audit(seed)
        found = report(frame, *flags)
        findings, (headline, _) = found.json["findings"], (found.answers["headline"], seed)
        harms = [one for one in findings if one["verdict"] in HARMS]
        assert harms == findings[: len(harms)], seed
        assert bool(harms) == (found.tone == "bad") == ("found" in found.error), seed
        assert bool(harms) == ("badge bad" in found.html), seed
        assert found.status == 1 if harms else found.tone != "good" or found.status == 0, seed
        assert found.tone != "good" or "badge warn" not in found.html, seed
        assert found.answers["conclusion"] == findings[0]["verdict"], seed
        if harms:
            assert f"group = {harms[0]['group']}" in headline, seed
        for one in harms:
            assert found.badges(one["group"]) & {"good", "bad"} == {"bad"}, seed
        for row in (*found.json["comparisons"], *found.json["steps"], *found.json["measures"]):
            its = {
                one["verdict"]
                for one in findings
                if (one["group"], one["quantity"])
                == (row["group"], row.get("field") or row["step"] or "di")
                and one["basis"] != "versions"
            }
            assert row["verdict"] in its, seed
            assert not (its & HARMS and row["verdict"] in ("clear", "none_shown")), seed
        if planted:
            assert found.tone != "good", seed
            is_reference = is_named and planted == "R"
            assert is_reference or planted in {one["group"] for one in harms}, seed
