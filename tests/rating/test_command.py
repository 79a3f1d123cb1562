"""`fairmon agreement` on files as people keep them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.inter_rater import fleiss_kappa
from typer.testing import CliRunner

from monitor import agreement
from monitor.cli import app
from monitor.errors import InputError

WIDE = "case,Ann,Bo,Cy\nc1,9,6,8\nc2,6,5,8\nc3,8,7,6\nc4,7,8,9\nc5,10,9,9\n"
CELLS = [line.split(",") for line in WIDE.split()]
LONG = "who,judge,mark\n" + "".join(
    f"{row[0]},{CELLS[0][column]},{row[column]}\n" for column in (1, 2, 3) for row in CELLS[1:]
)
COUNTS = "item,low,medium,high\na,4,0,0\nb,0,4,0\nc,0,0,4\nd,3,1,0\ne,0,1,3\nf,4,0,0\n"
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
        (LONG.replace("c1,Ann", "NaN,Ann"), AS_LONG, "row 1 of the ratings has no 'who'"),
        (LONG, AS_LONG[:4], "go together"),
        (LONG, ["--subject", "who"], "--rater and --score"),
        (LONG + "c1,Ann,2\n", AS_LONG, "'Ann' gives 'c1' two different ratings"),
        ("9,6,8\n6,5,8\n8,7,6\n", [], "no header"),
        ("loan,a,b\n901,1,2\n977,2,2\n912,3,3\n", [], "'loan' may number the subjects"),
        ("a,b\n1,\n2,2\n,3\n3,3\n", ["--missing", "mean", "--categories"], "have no mean"),
        ("a,b,office\nyes,yes,Leeds\nno,yes,York\nno,no,York\n", [], "'office' shares no category"),
        ("a,b\nyes,approve\nno,deny\nno,deny\n", [], "'b' shares no category"),
        ("Photo,a,b\n1,7,8\n2,3,4\n3,9,9\n", [], "'Photo' may number the subjects"),
        ("a,b,Photo\n7,8,0\n3,4,1\n9,9,2\n5,5,3\n", [], "'Photo' may number the subjects"),
        ("Photo,a,b\n3,7,8\n1,3,4\n2,9,9\n5,5,5\n4,2,1\n", [], "'Photo' may number the subjects"),
        ("Photo,a,b\n1,7,8\n2,3,4\n4,9,9\n7,5,5\n8,2,1\n", [], "'Photo' may number the subjects"),
        (COUNTS, [], "every row adds up to 4: if each cell counts the raters"),
        (COUNTS.replace(",0", ","), [], "every row adds up to 4"),
        (COUNTS.replace("3", "2.5"), ["--counts"], "whole numbers"),
        (COUNTS.replace("3", "1e9"), ["--counts"], "at most 20,000,000"),
        (COUNTS, ["--counts", "--order", "low,high"], "lists each column"),
        ("a,b\nyes,1\nno,0\nno,1\n", ["--categories", "--raters", "a,b"], "'b' shares no category"),
        ("a,b\nTrue,1\nFalse,2\nTrue,3\n", [], "'a' holds 'True'"),
        ("a,b\nlow,high\nlow,mid\n", ["--order", "low,high"], "'mid', which --order does not"),
    ],
)
def test_bad_ratings_get_a_message_that_names_the_cause(run, content, flags, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(content, *flags)


def test_columns_that_are_all_named_like_summaries_get_a_message():
    with pytest.raises(InputError, match="name the raters with --raters"):
        agreement({"mean": [1, 2, 4], "median": [1, 3, 4]})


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
    assert (page.locator("img").count(), page.locator("figure").count()) == (0, 1)


@pytest.mark.parametrize("width", [390, 700], ids=["phone", "A4"])
def test_the_page_fits_and_names_its_data_settings_and_software(run, tmp_path, page, width):
    run(WIDE.replace("Ann", "A" * 90), "--bootstrap", "100", "--html", str(tmp_path / "r.html"))
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media="print" if width == 700 else "screen")
    page.goto((tmp_path / "r.html").as_uri())
    assert page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.scrolls')]"
        ".every(box => box.scrollWidth <= box.clientWidth)"
    )
    facts = page.inner_text("table.facts")
    assert all(fact in facts for fact in ("ratings.csv", "--bootstrap 100", "fairmon 0."))


@pytest.mark.parametrize(
    ("content", "flags", "answer", "quote"),
    [
        (WIDE, [], "is poor on these ratings. ICC(2,1) is 0.37", "ICC(2,1)"),
        ("a,b\n" + "1,1\n0,0\n" * 99 + "1,0\n", [], "is excellent. Cohen's kappa is 0.99", "kappa"),
        (
            COUNTS,
            ["--counts", "--order", "low,medium,high"],
            "with quadratic weights is",
            "quadratic",
        ),
        (
            "id,r,s\n1,A,1\n1,B,2\n2,C,8\n2,D,9\n",
            ["--rater", "r", "--score", "s"],
            "ICC(1,1) is",
            "ICC(1,1)",
        ),
    ],
)
def test_the_answer_comes_first_with_the_one_coefficient_to_quote(
    run, content, flags, answer, quote
):
    assert answer in " ".join(run(content, *flags).split()).partition("Quote ")[0]
    assert parsed(run(content, *flags, "--format", "json"))["quote"] == quote


def test_the_page_may_not_overwrite_the_ratings(run, tmp_path):
    with pytest.raises(InputError, match="would overwrite"):
        run(WIDE, "--html", str(tmp_path / "ratings.csv"))


@pytest.mark.parametrize(
    "content",
    [
        "model,a,b\n1,2,1\n2,2,3\n3,4,3\n4,4,5\n",
        "a,b,c\n2,1,3\n1,3,1\n3,2,5\n5,4,2\n4,5,4\n",
        "a,b,c\n11,12,10\n15,14,17\n18,19,18\n24,22,25\n30,31,29\n",
    ],
    ids=["named as a rater", "rankings", "sorted by the first"],
)
def test_ratings_that_only_resemble_ids_are_read(run, content):
    assert len(parsed(run(content, "--format", "json"))["raters"]) == 3


@pytest.mark.parametrize("raters", [2, 4])
def test_a_table_of_counts_gives_the_kappa_of_statsmodels(raters):
    counts = np.random.default_rng(0).multinomial(raters, [0.6, 0.3, 0.1], 30)
    assert agreement(counts, counts=True).kappa.value == pytest.approx(fleiss_kappa(counts))
    with pytest.raises(InputError, match="every row adds up"):
        agreement(counts)


def test_counts_with_unequal_totals_get_a_warning(run):
    assert "add --counts" in parsed(run(COUNTS + "g,0,3,0\n", "--format", "json"))["notes"][-1]


@pytest.mark.parametrize("flags", [[], ["--categories", "--raters", "model,reviewer"]])
def test_true_agrees_with_1(run, flags):
    content = (
        "id,model,reviewer\na,True,1\nb,False,0\nc,TRUE,1\nd,true,0\ne,False,0\nf,False,0\ng,,1\n"
    )
    result = parsed(run(content, *flags, "--format", "json"))
    assert result["kappa"]["value"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("categories", [False, True])
def test_true_agrees_with_1_in_a_frame(categories):
    ratings = {"a": [True, False, True, True, False, False], "b": [1.0, 0, 1, 0, 0, 0]}
    assert agreement(ratings, categories=categories).kappa.value == pytest.approx(2 / 3)
