"""Local Law 144's summary counts people, has all three tables, and could be posted."""

import re
import time

import numpy as np
import pandas as pd
import pytest

from monitor import InputError, audit

GROUPS = "--group", "sex", "--group", "race", "--group", "age"
OUTCOME = "--outcome", "passed", "--favorable", "1"


@pytest.fixture
def funnel():
    """A row for each stage that someone reached. Those who pass the third are hired."""
    rng, size = np.random.default_rng(0), 4000
    people = pd.DataFrame({"applicant": [f"a{number}" for number in range(size)]})
    people["sex"], people["race"] = rng.choice(["F", "M"], size), rng.choice(["b", "w"], size)
    people["age"] = rng.choice(["under 40", "40+", ""], size)
    stages = []
    for day in range(1, 4):
        passed = 1 * (rng.random(len(people)) < np.where(people.sex == "F", 0.62, 0.7))
        stages.append(
            people.assign(day=f"2026-03-0{day}", passed=passed, score=rng.random(len(people)))
        )
        people = people[passed == 1]
    return pd.concat(stages, ignore_index=True)


def ratio_of_women(rows):
    rates = rows.groupby("sex").passed.mean()
    return rates.F / rates.M


def test_repeated_ids_stop_it_and_the_latest_row_of_each_gives_the_ratio(fairmon, write, funnel):
    model = {"name": "hire", "fields": {"id": "applicant", "time": "day"}, "attributes": ["sex"]}
    config = write("f.yaml", {"models": [model | {"outcome": {"field": "passed", "favorable": 1}}]})
    log = write("hire.csv", funnel.sample(frac=1, random_state=0).to_csv(index=False))
    done = fairmon("audit", log, "-c", config, "--local-law-144")
    assert (done.status, done.out) == (2, "")
    assert re.search(r"such as 'a\d+', .* --latest-per applicant", " ".join(done.error.split()))
    flags = "--local-law-144", "--latest-per", "applicant", "--format", "json"
    result = fairmon("audit", log, "-c", config, *flags).json
    (table,) = result["models"][0]["attributes"][0]["local_law_144"]
    ratios = {row["category"]: row["impact_ratio"] for row in table["categories"]}
    assert ratios["F"] == pytest.approx(ratio_of_women(funnel.groupby("applicant").tail(1)))
    assert result["rows"] == {
        "read": len(funnel),
        "counted": 4000,
        "rejected": {"superseded": len(funnel) - 4000},
    }


@pytest.mark.parametrize("batch_rows", [100_000, 700])
def test_the_latest_row_is_the_periods_and_an_undecided_one_is_not_passed_over(
    monkeypatch, funnel, batch_rows
):
    monkeypatch.setattr("monitor.sources.tables.BATCH_ROWS", batch_rows)
    funnel["passed"] = funnel.passed.mask((funnel.index % 7 == 0) & (funnel.day == "2026-03-02"))
    funnel.loc[:9, "applicant"] = None
    asked = {"outcome": "passed", "favorable": 1, "time": "day", "end": "2026-03-03"}
    result = audit(funnel, group="sex", reference="M", **asked, latest_per="applicant")
    inside = funnel[funnel.day < "2026-03-03"]
    latest = pd.concat([inside[:10], inside[10:].groupby("applicant").tail(1)]).dropna(
        subset="passed"
    )
    assert result.findings.rows.counted == len(latest)
    assert result.comparisons[0].di == pytest.approx(ratio_of_women(latest))


def test_the_page_has_the_three_tables_its_date_and_its_source_and_nothing_internal(
    fairmon, write, funnel, tmp_path
):
    log, page = write("hire.csv", funnel.to_csv(index=False)), tmp_path / "summary.html"
    flags = "--latest-per", "applicant", "--score", "score", "--local-law-144", "--html", page
    assert (
        fairmon("audit", log, *GROUPS, *OUTCOME, *flags, "--about", "In use since <May>.").status
        == 0
    )
    html = page.read_text()
    tables = re.findall("<h3>Selection rate by (.*?)</h3>", html)
    assert tables == ["sex", "race", "sex &amp; race"]
    for wanted in (
        time.strftime("%Y-%m-%d", time.gmtime()),
        "hire.csv",
        "since &lt;May&gt;",
        "4,000",
    ):
        assert wanted in html
    for unwanted in ("What if", "floor of", "incomplete", "40+", ">hire<"):
        assert unwanted not in html
    assert "0 applicants are of an unknown category" in html.rpartition("<h3>")[2]


def test_a_required_table_that_is_missing_is_named(fairmon, write, funnel):
    log = write("hire.csv", funnel.to_csv(index=False))
    shown = " ".join(fairmon("audit", log, *GROUPS[:2], *OUTCOME, "--local-law-144").out.split())
    assert "This summary is incomplete." in shown
    assert "race or ethnicity; sex by race or ethnicity." in shown


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda rows: rows.assign(applicant=rows.applicant.mask(rows.index < 900, "0")),
            "applicant=0",
        ),
        (lambda rows: rows.assign(applicant=rows.applicant.str.replace("a1", "A2")), "letter case"),
        (lambda rows: rows.replace("2026-03-02", "2026-03-01")[::-1], "same time and different"),
    ],
)
def test_it_stops_where_it_cannot_tell_people_or_their_latest_rows(funnel, spoil, message):
    asked = {"group": "sex", "outcome": "passed", "favorable": 1, "time": "day"}
    with pytest.raises(InputError, match=message):
        audit(spoil(funnel), **asked, latest_per="applicant")


def test_a_code_for_no_score_is_in_neither_the_median_nor_the_scoring_rates(funnel):
    lacking = (funnel.sex == "F") & (funnel.race == "b")
    coded = funnel.assign(score=funnel.score.mask(lacking, 9999))
    options = {"group": "sex", "outcome": "passed", "favorable": 1, "score": "score"}
    (by_sex,) = audit(coded, **options, missing="score=9999").findings.models[0].attributes
    table, scored = by_sex.local_law_144[1], funnel[~lacking]
    assert table.counted_if.endswith(f"the median, {scored.score.median():.12g}")
    assert {row.category: row.n for row in table.categories} == scored.sex.value_counts().to_dict()
