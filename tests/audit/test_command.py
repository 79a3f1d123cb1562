import csv
import doctest
import re
import subprocess
import sys

import pandas as pd
import pytest
import yaml

from monitor import InputError, api, audit
from monitor.config.reading import FileOptions
from tests.simulation import MODEL, Traffic

FLAGS = "--group", "group", "--outcome", "approved", "--favorable", "1", "--count", "n"
NAMES = "<script>alert(1)</script>", "=1+1", "[bold]$x$\x1b[2J"


@pytest.fixture
def frame():
    groups = {"r": (300, 0.5)} | dict.fromkeys(NAMES, (100, 0.45))
    return Traffic(96, groups).change(NAMES[0], 48, rate=0.5).frame()


@pytest.fixture
def log(write, frame):
    return write("log.csv", frame.to_csv(index=False))


def test_the_same_input_gives_the_same_bytes_in_any_process(log):
    command = [sys.executable, "-m", "monitor", "audit", log, *FLAGS, "--format", "json"]
    assert subprocess.check_output(command) == subprocess.check_output(command)


def test_names_stay_text_in_every_output(fairmon, log, tmp_path, page):
    html, card, weights = (tmp_path / name for name in ("a.html", "card.yaml", "w.csv"))
    shown = fairmon("audit", log, *FLAGS, "--html", html, "--card", card, "--weights", weights).out
    assert ("[bold]$x$" in shown, "\x1b" in shown) == (True, False)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(html.as_uri())
    assert (page.locator("script").count(), requests) == (0, [html.as_uri()])
    assert NAMES[0] in page.inner_text("table")
    written = yaml.safe_load(card.read_text())
    assert list(written) == ["model", "evaluation", "disparate_impact", "findings", "review"]
    assert {row["group"] for row in written["disparate_impact"]} >= set(NAMES[:2])
    assert (written["review"]["conclusion"], written["review"]["owner"]) == (
        "below_floor",
        "unowned",
    )
    assert "'=1+1" in {row["group"] for row in csv.DictReader(weights.read_text().splitlines())}


def test_a_file_the_store_and_a_frame_give_the_same_numbers(fairmon, write, log, frame, tmp_path):
    config = write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "models": [MODEL]})
    assert fairmon("backfill", log, "-c", config).status == 0
    period = "--from", "2024-01-02", "--to", "2024-01-04T06:00", "--format", "json"
    of_file, of_store = (
        fairmon("audit", *files, "-c", config, *period).json for files in ([log], [])
    )
    options = {"group": "group", "outcome": "approved", "favorable": 1, "count": "n", "time": "ts"}
    of_frame = audit(frame, **options, start="2024-01-02", end="2024-01-04T06:00", name="loans")
    assert of_file["comparisons"] == of_store["comparisons"] == of_frame.to_dict()["comparisons"]
    assert (
        of_frame.to_frame().n.sum()
        == frame[(frame.group != "r") & frame.ts.between(1704153600, 1704347999)].n.sum()
    )
    assert "&lt;script&gt;" in of_frame._repr_html_()


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 0),
        (["--fail-on", "below_floor"], 1),
        (["--fail-on", "below_floor", "--floor", "0.5"], 0),
        (["--fail-on", "below_floor", "--min-sample", "1000000"], 1),
        (["--fail-on", "changed"], 2),
    ],
)
def test_only_a_gate_fails_on_a_finding_and_it_fails_when_it_cannot_tell(
    fairmon, log, flags, status
):
    assert fairmon("audit", log, *FLAGS, *flags).status == status


def test_two_periods_or_files_are_set_side_by_side(fairmon, write, log, frame):
    early = write("early.csv", frame[frame.ts < 1704240000].to_csv(index=False))
    for other in ("..2024-01-03", early):
        flags = "--time", "ts", "--from", "2024-01-03", "--compare", other
        changes = fairmon("audit", log, *FLAGS, *flags, "--format", "json").json["changes"]
        assert [row["group"] for row in changes if row["p_adjusted"] < 1e-4] == [NAMES[0]]
    assert fairmon("audit", log, *FLAGS, *flags, "--fail-on", "changed").status == 1


def test_groups_are_intersected_binned_and_small_ones_excluded_on_request():
    rows = [(sex, age, won, n) for sex in "fm" for age, n in ((30, 500), (70, 5)) for won in (0, 1)]
    frame = pd.DataFrame(rows, columns=["sex", "age", "won", "n"])
    options = {
        "outcome": "won",
        "favorable": 1,
        "count": "n",
        "bins": {"age": [62]},
        "exclude_small": True,
    }
    both = audit(frame, group=["sex", "age"], **options).findings.models[0].attributes[2]
    excluded = {row.category for row in both.local_law_144[0].categories if row.excluded}
    assert (both.attribute, excluded) == ("sex & age", {"f & >=62", "m & >=62"})


def test_groups_that_are_probabilities_widen_the_interval(fairmon, write):
    rows = [
        "p_a,p_r,approved,n",
        "0.8,0.2,1,340",
        "0.8,0.2,0,660",
        "0.2,0.8,1,460",
        "0.2,0.8,0,540",
    ]
    race = {"field": "race", "reference": "r", "probabilities": {"a": "p_a", "r": "p_r"}}
    config = write("f.yaml", {"models": [MODEL | {"fields": {"count": "n"}, "attributes": [race]}]})
    row = fairmon("audit", write("l.csv", "\n".join(rows)), "-c", config, "--format", "json").json[
        "comparisons"
    ][0]
    assert (round(row["di"], 3), row["unmixed_di"]) == (0.835, pytest.approx(0.6))
    assert row["ci"][0] < 0.6 < 0.835 < row["ci"][1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--group", "race", *FLAGS[2:]], "the columns are 'ts', 'group', 'approved', 'n'"),
        (FLAGS[:2], "say what to compare"),
        ([*FLAGS, "--from", "2024-01-02"], "--time"),
        ([*FLAGS, "--group", "Group"], "--group names a column twice"),
        ([*FLAGS, "--bins", "25,62"], "--bins 25,62: write the column and its cuts"),
        ([*FLAGS, "--bins", "age=25"], "'age' is no --group"),
        ([*FLAGS, "--time", "group"], "bad_time: The time is absent or cannot be read"),
        ([*FLAGS[:2], "--outcome", "group", "--threshold", "1"], "is no number where a threshold"),
        ([*FLAGS, "--time", "ts", "--from", "2030-01-01"], "no decision to audit"),
    ],
)
def test_a_mistake_is_named(fairmon, log, flags, message):
    done = fairmon("audit", log, *flags)
    assert (done.status, done.out) == (2, "")
    assert message in done.error


@pytest.mark.parametrize(
    ("flags", "notes"),
    [
        ([], []),
        (
            ["--score", "grade"],
            [
                "No decision has a number in grade, so no threshold is tried.",
                "grade is no number in 2 rows, such as 'A', 'B'. They count as not recorded.",
            ],
        ),
        (
            ["--bins", "sex=1"],
            [
                "No decision's sex has a number to put in its bins.",
                "sex is no number in 2 rows, such as 'f', 'm'. They count as not recorded.",
            ],
        ),
        (
            ["--truth", "repaid", "--merited", "1"],
            ["No decision has a true outcome in repaid, so there are no error rates."],
        ),
    ],
)
def test_a_column_that_gives_nothing_is_named(fairmon, write, flags, notes):
    log = write("l.csv", "sex,hired,grade,repaid\nf,1,A,\nm,0,B,\n")
    asked = "--group", "sex", "--outcome", "hired", "--favorable", "1", "--format", "json"
    assert fairmon("audit", log, *asked, *flags).json["models"][0]["notes"] == notes


def test_a_group_whose_name_starts_with_a_sign_keeps_it_as_a_heading(fairmon, write, tmp_path):
    rows = "70,0,low\n" * 60 + "70,1,high\n" * 20 + "30,0,low\n" * 30 + "30,1,high\n" * 90
    log, html = write("l.csv", f"age,hired,income\n{rows}"), tmp_path / "a.html"
    asked = "--group", "age", "--bins", "age=62", "--outcome", "hired", "--favorable", "1"
    assert re.search(r"Column +>=62 +<62", fairmon("audit", log, *asked, "--html", html).out)
    assert "<th>&gt;=62</th>" in html.read_text()


def test_decisions_past_the_limit_on_groups_are_not_passed_over_in_silence():
    table = {"town": [f"t{number}" for number in range(1000)], "won": [0, 1] * 500}
    result = audit(table, group="town", outcome="won", favorable=1)
    (overflow,) = (row.n for row in result.comparisons if row.group == "(overflow)")
    (note,) = result.findings.models[0].notes
    assert f"{overflow / 1000:.1%} of decisions are under (overflow)" in note


def test_highest_may_be_given_for_each_group():
    table = {"a": ["x", "y"], "b": ["p", "q"], "won": [40, 90], "n": [200, 100]}
    options = {"favorable_count": "won", "count": "n", "reference": ["highest", "highest"]}
    result = audit(table, group=["a", "b"], **options)
    assert [row.reference for row in result.comparisons] == ["y", "q", "y & q"]


def test_python_can_settle_what_a_file_leaves_ambiguous(write):
    text = "day;town;won;lost\n03/04/2025;Köln;6;4\n04/04/2025;Bonn;16;4\n"
    result = audit(
        write("l.csv", text.encode("cp1252")),
        group=pd.Index(["town"]),
        favorable_count="won",
        unfavorable_count="lost",
        time="day",
        time_format="%d/%m/%Y",
        files=FileOptions(encoding="cp1252"),
    )
    assert [(row.group, row.di) for row in result.comparisons] == [("Köln", 0.75)]
    assert result.to_dict()["models"][0]["contract"]["start"] == "2025-04-03T00:00:00Z"


def test_python_takes_numbered_columns_and_none_for_no_choice():
    frame = pd.DataFrame([("a", 1, 6), ("a", 0, 4), ("r", 1, 16), ("r", 0, 4)])
    options = {"group": 0, "outcome": 1, "favorable": 1, "count": 2}
    assert audit(frame, **options, reference=None, strata=None).comparisons[0].di == 0.75
    assert list(audit(frame[:2], **options).to_frame().di) == []
    for mistake in ({"seed": -1}, {"bins": [25]}):
        with pytest.raises(InputError, match=next(iter(mistake))):
            audit(frame, **options, **mistake)


def test_python_names_the_groups_of_pandas_cut_as_pandas_does():
    frame = pd.DataFrame({"age": [20, 20, 50, 50, 200], "ok": [1, 1, 1, 0, 0]})
    frame["age"] = pd.cut(frame.age, [0, 30, 99])
    result = audit(frame, group="age", outcome="ok", favorable=1, reference=pd.Interval(0, 30))
    assert [(row.group, row.di) for row in result.comparisons][:1] == [("(30, 99]", 0.5)]
    with pytest.raises(InputError, match="a Series is no table"):
        audit(frame.ok, group="age", outcome="ok", favorable=1)


def test_the_example_in_the_docstring():
    assert doctest.testmod(api) == (0, 6)


def test_a_gate_on_change_fails_when_no_group_is_in_both(fairmon, write):
    def log(name, first, second):
        return write(name, "sex,hired\n" + f"{first},1\n{first},0\n{second},1\n{second},0\n" * 50)

    now, before = log("now.csv", "f", "m"), log("before.csv", "female", "male")
    asked = "audit", now, "--group", "sex", "--outcome", "hired", "--favorable", "1"
    done = fairmon(*asked, "--fail-on", "changed", "--compare", before)
    assert done.status == 1
    assert "no group's DI could be compared" in done.error
    assert fairmon(*asked, "--fail-on", "changed", "--compare", now).status == 0


def test_an_audit_imports_no_library_that_it_does_not_use(write):
    log = write("log.csv", "sex,hired,age\n" + "f,1,30\nf,0,40\nm,1,50\nm,0,35\n" * 50)
    asked = ["--group", "sex", "--outcome", "hired", "--favorable", "1", "--control", "age"]
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "audit", log, *asked]
    done = subprocess.run([*command, "--format", "json"], capture_output=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {"scipy", "jinja2", "rich", "sqlalchemy"}


def test_a_column_of_ids_accounts_for_nothing():
    people = {"sex": ["f", "m"] * 500, "hired": [0, 1, 0, 1, 1, 1, 0, 0] * 125}
    people["key"] = [f"person-{number}" for number in range(1000)]
    result = audit(people, group="sex", outcome="hired", favorable=1)
    [key] = result.findings.models[0].attributes[0].features
    assert (key.feature, key.gap_share) == ("key", 0)
    assert [share.value for share in key.shares] == ["(overflow)"]
