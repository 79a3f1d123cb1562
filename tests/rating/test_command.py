"""`fairmon agreement` on files as people keep them."""

import json
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from monitor import agreement
from monitor.cli import app
from monitor.errors import InputError

WIDE = "case,Ann,Bo,Cy\nc1,9,6,8\nc2,6,5,8\nc3,8,7,6\nc4,7,8,9\nc5,10,9,9\n"
CELLS = [line.split(",") for line in WIDE.split()]
LONG = "who,judge,mark\n" + "".join(
    f"{row[0]},{CELLS[0][column]},{row[column]}\n" for column in (1, 2, 3) for row in CELLS[1:]
)
AS_LONG = ["--subject", "who", "--rater", "judge", "--score", "mark"]


@pytest.fixture
def run(tmp_path):
    def run(content, *flags):
        path = tmp_path / "ratings.csv"
        path.write_text(content)
        result = CliRunner().invoke(app, ["agreement", str(path), *flags], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def parsed(output):
    return json.loads(output, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (WIDE, ["--subject", "case"]),
        (WIDE, []),
        (WIDE.replace("case", "loan"), []),
        (WIDE, ["--raters", "ann, BO,Cy"]),
        ("Marks, spring\n\n" + WIDE.replace(",", ";").replace(";6", ";6,0"), []),
        (re.sub(r",(\d+)", r",\g<1>0%", WIDE), []),
        (WIDE + "Total,40,35,40\n", []),
        (WIDE + "Average,8,7,8\n", []),
        (WIDE + "c6,,NA,\n", []),
        (WIDE.replace("\n", ",7\n").replace("Cy,7", "Cy,Mean"), []),
        (LONG, AS_LONG),
        (LONG, AS_LONG[2:]),
        (LONG.replace("c2,Bo", "C2 ,BO") + "c1,Ann,9\nc1,Di,\n", AS_LONG),
    ],
)
def test_each_layout_gives_the_same_result(run, content, flags):
    result = parsed(run(content, *flags, "--format", "json"))
    assert result["icc"]["ICC(2,1)"]["value"] == pytest.approx(25 / 67)
    assert [rater["name"].lower() for rater in result["raters"]] == ["ann", "bo", "cy"]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("case,Ann\n1,3\n2,4\n", [], "only one rater, 'Ann'"),
        ("a,b\n3,3\n3,3\n3,3\n", [], "constant, all '3'"),
        ("a,b\nyes,YES\nyes,yes\n", [], "constant, all 'yes'"),
        ("a,b\n3,4\n3,4\n3,4\n", [], "each rater gives every subject the same rating"),
        ("a,b\n3,4\n", [], "at least two subjects"),
        ("a,b\n", [], "no ratings"),
        ("a,b\n,NA\n", [], "no ratings"),
        (WIDE.replace("c3,8,7", "c3,8,seven"), [], "'Bo' holds 'seven' in row 3"),
        (WIDE.replace("c3,8,7", "c3,8,70%"), [], "'Bo' holds '70%' in row 3"),
        (WIDE.replace("c3,8,7", "c3,8,inf"), [], "'Bo' holds 'inf' in row 3"),
        (WIDE.replace("c3,8,7", "c3,8,1e200"), [], "beyond"),
        (WIDE.replace("c3,8,7,6", "c3,8"), [], "row 3 of the ratings has too few cells"),
        (WIDE.replace("c3", "c2"), [], "'c2' in several rows"),
        (WIDE.replace("c3", ""), [], "row 3 of the ratings has no 'case'"),
        (WIDE, ["--subject", "loan"], "loan"),
        (WIDE, ["--bootstrap", "5"], "from 100"),
        (LONG, AS_LONG[:4], "go together"),
        (LONG, ["--subject", "who"], "--rater and --score"),
        (LONG + "c1,Ann,2\n", AS_LONG, "'Ann' gives 'c1' two different ratings"),
        ("9,6,8\n6,5,8\n8,7,6\n", [], "starts with numbers"),
        ("loan,a,b\n901,1,2\n977,2,2\n912,3,3\n", [], "'loan' may number the subjects"),
        ("a,b\n1,\n2,2\n,3\n3,3\n", ["--missing", "mean", "--categories"], "have no mean"),
        ("a,b,office\nyes,yes,Leeds\nno,yes,York\nno,no,York\n", [], "'office' shares no category"),
        ("a,b\nyes,approve\nno,deny\nno,deny\n", [], "'b' shares no category"),
        ("a,b\nlow,high\nlow,mid\n", ["--order", "low,high"], "'mid', which --order does not"),
    ],
)
def test_bad_ratings_get_a_message_that_names_the_cause(run, content, flags, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(content, *flags)


def test_the_published_tables_give_their_figures(run, shared_data):
    numbers = parsed(run((shared_data / "shrout_fleiss_1979.csv").read_text(), "--format", "json"))
    assert numbers["icc"]["ICC(2,1)"]["ci"] == pytest.approx([0.0188, 0.7611], abs=5e-5)
    diagnoses = parsed(run((shared_data / "irr_diagnoses.csv").read_text(), "--format", "json"))
    assert diagnoses["kappa"]["value"] == pytest.approx(0.4302, abs=5e-5)
    assert diagnoses["icc"] is None


def test_an_offset_is_shown_and_an_infinite_f_is_null(run):
    content = "model,reviewer\n1,3\n2,4\n3,5\n4,6\n"
    assert "'reviewer' rates 2 higher than 'model'" in run(content)
    consistency = parsed(run(content, "--format", "json"))["icc"]["ICC(3,1)"]
    assert (consistency["value"], consistency["f"], consistency["p_value"]) == (1, None, 0)


def test_a_frame_gives_what_its_file_gives(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text(LONG)
    columns = {"subject": "who", "rater": "judge", "score": "mark"}
    assert agreement(pd.read_csv(path), **columns) == agreement(path, **columns)


def test_a_frames_own_labels_name_its_columns():
    frame = pd.DataFrame(CELLS[1:], columns=[10, 11, 12, 13])
    for named in ({"subject": 10, "raters": None}, {"raters": frame.columns[1:]}):
        assert agreement(frame, **named).icc["ICC(2,1)"].value == pytest.approx(25 / 67)
    with pytest.raises(InputError, match="seed"):
        agreement(frame, subject=10, bootstrap=100, seed=-1)


def test_the_page_shows_a_raters_name_as_text(run, tmp_path, page):
    name = "<img src=x>[bold]"
    assert name in run(WIDE.replace("Ann", name), "--html", str(tmp_path / "report.html"))
    page.goto((tmp_path / "report.html").as_uri())
    assert name in page.inner_text("main")
    assert "0.3731" in page.inner_text("main")
    assert (page.locator("img").count(), page.locator("svg").count()) == (0, 1)
