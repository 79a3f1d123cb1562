"""Kinds of file that are easily misread give the right counts, or a message with the cause."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.errors import InputError

HIRED = "--group", "sex", "--outcome", "result", "--favorable", "hired"
SUMMED = "--group", "sex", "--favorable-count", "hired", "--unfavorable-count", "rejected"
LOG = pd.DataFrame(
    {
        "sex": ["F"] * 5 + ["M"] * 4,
        "result": ["hired"] * 2 + ["rejected"] * 3 + ["hired"] * 3 + ["rejected"],
        "age": [31, 45, 52, 28, 39, 61, 33, 47, 24],
    }
)
MODEL = {"name": "m", "outcome": {"field": "result", "favorable": "hired"}, "attributes": ["sex"]}
RIGHT = {"F": (2, 5), "M": (3, 4)}


def by_group(result):
    """(favourable, all) of each group in an audit's JSON."""
    groups = {}
    for row in result["comparisons"]:
        groups[row["reference"]] = row["reference_favorable"], row["reference_n"]
        groups[row["group"]] = row["favorable"], row["n"]
    return groups


@pytest.fixture
def audited(fairmon, write):
    def run(content, *flags):
        done = fairmon("audit", write("log.dat", content), *flags, "--format", "json")
        return done.error if done.status else by_group(done.json)

    return run


def saved(method, frame=LOG, **options):
    getattr(frame, method)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.mark.parametrize("label", ["All", "Total", "Grand total:", "Overall"])
@pytest.mark.parametrize("method", ["to_csv", "to_excel", "to_parquet"])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_a_row_of_totals_is_no_group(audited, label, method, order):
    table = pd.crosstab(LOG.sex, LOG.result, margins=True, margins_name=label).iloc[order]
    assert audited(saved(method, table), *SUMMED) == RIGHT


def test_subtotals_are_left_out_in_files_and_frames(audited):
    long = pd.crosstab(LOG.sex, LOG.result, margins=True).stack().rename("n").reset_index()
    assert audited(long.to_csv(index=False), *HIRED, "--count", "n") == RIGHT
    result = monitor.audit(long, group="sex", outcome="result", favorable="hired", count="n")
    assert by_group(result.to_dict()) == RIGHT
    assert result.to_dict()["rows"]["rejected"] == {"totals_row": 5}


def test_a_group_that_is_only_called_all_stays(audited):
    log = LOG.replace({"sex": {"F": "All"}})
    assert audited(log.to_csv(index=False), *HIRED) == {"All": (2, 5), "M": (3, 4)}


@pytest.mark.parametrize("corner", [0, 2])
def test_a_merged_cell_holds_for_all_its_rows(audited, corner):
    table = LOG.groupby(["sex", "result"]).size().rename("n").to_frame()
    book = saved("to_excel", table, startrow=corner, startcol=corner)
    assert audited(book, *HIRED, "--count", "n") == RIGHT


def test_a_pivot_table_with_each_label_once_is_refused(audited):
    table = "sex,result,n\nF,hired,2\n,rejected,3\nM,hired,3\n,rejected,1\nTotal,,9\n"
    assert "'sex' is empty below 'F'" in audited(table, *HIRED, "--count", "n")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_file_without_a_header_is_told_so_and_can_be_named(audited, fairmon, write, separator):
    content = LOG.to_csv(index=False, header=False, sep=separator)
    assert "there seems to be no header" in fairmon("init", write("s.data", content)).error
    assert "--columns" in audited(content, "--group", "F", "--outcome", "hired", "--favorable", "x")
    assert audited(content, *HIRED, "--columns", "sex,result,age") == RIGHT


def test_names_replace_a_stated_header(audited):
    content = LOG.to_csv(index=False, header=["a", "b", "c"])
    assert audited(content, *HIRED, "--columns", "sex,result,age", "--header-row", "1") == RIGHT


def test_numbers_alone_are_no_header(fairmon, write):
    assert "no header" in fairmon("init", write("s.data", "2,48,1\n1,12,0\n2,6,1\n")).error


@pytest.mark.parametrize("content", [LOG.to_csv(index=False, sep=" "), LOG.to_string(index=False)])
def test_columns_between_spaces(audited, content):
    assert "--delimiter" in audited(content, *HIRED)
    assert audited(content, *HIRED, "--delimiter", "space") == RIGHT


@pytest.mark.parametrize("version", [114, 118])
def test_stata_by_its_value_labels(audited, version):
    content = saved("to_stata", LOG.astype({"sex": "category"}), version=version)
    assert audited(content, *HIRED) == RIGHT
    assert "Stata" in audited(content[:200], *HIRED)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"$FL2@(#) IBM SPSS STATISTICS \xff", "SPSS"),
        (saved("to_feather"), "Arrow"),
        (saved("to_orc"), "ORC"),
        (saved("to_pickle"), "pickle"),
        (b"SQLite format 3\x00\x10", "--query"),
    ],
    ids=range(5),
)
def test_other_binary_formats_are_named(audited, content, named):
    assert named in audited(content, *HIRED)


@pytest.mark.parametrize(
    "content",
    [
        *(LOG.to_json(orient=orient) for orient in ("columns", "index", "split", "table")),
        LOG.to_json(indent=2),
        json.dumps(LOG.to_dict("list")),
        json.dumps({"count": 9, "next": None, "results": LOG.to_dict("records")}),
    ],
    ids=range(7),
)
def test_a_table_in_one_json_object(audited, fairmon, write, content):
    assert audited(content, *HIRED) == RIGHT
    assert "field: result" in fairmon("init", write("s.json", content)).out


@pytest.mark.parametrize(
    ("scores", "threshold"),
    [
        ("83.7%|9.4%|21%|48.5 %", 50),
        ("83,7 %|9,4 %|21 %|48,5 %", 50),
        ("$1,200.50|$90|$7|$1,000", 1100),
    ],
)
def test_numbers_beside_a_unit(audited, scores, threshold):
    table = pd.DataFrame({"sex": list("FFMM"), "use": scores.split("|")}).to_csv(index=False)
    flags = "--outcome", "use", "--threshold", threshold, "--favorable-if", "at_most"
    assert audited(table, "--group", "sex", *flags) == {"F": (1, 2), "M": (2, 2)}


def test_check_and_audit_agree_on_a_cut_last_row(fairmon, write):
    log = write("log.csv", "sex,result,zone,note\nF,hired,a,x\nM,no,b,y\nM,hired,b")
    config = write("f.yaml", {"models": [MODEL]})
    for command in ("check", "audit"):
        rows = fairmon(command, log, "-c", config, "--format", "json").json["rows"]
        assert (rows["counted"], rows["rejected"]) == (2, {"short_row": 1})


def from_python(columns):
    return by_group(monitor.audit(columns, group="sex", outcome="y", favorable=1).to_dict())


def test_a_models_output_of_one_column_is_a_column():
    hired = (LOG.result == "hired").to_numpy(int)
    assert from_python({"sex": LOG.sex, "y": hired[:, None]}) == RIGHT
    assert from_python({"sex": LOG[["sex"]], "y": hired}) == RIGHT
    with pytest.raises(InputError, match=r"'y' has the shape \(9, 2\)"):
        from_python({"sex": LOG.sex, "y": np.column_stack([hired, 1 - hired])})
    with pytest.raises(InputError, match="'sex', 'y' are no table"):
        from_python({"sex": LOG.sex.tolist(), "y": hired[1:]})


def test_series_with_different_indexes_are_refused():
    shuffled = LOG.sample(frac=1, random_state=0)
    hired = (shuffled.result == "hired").astype(int)
    assert from_python({"sex": shuffled.sex, "y": hired}) == RIGHT
    with pytest.raises(InputError, match="'sex' and 'y' have different indexes"):
        from_python({"sex": shuffled.sex, "y": hired.reset_index(drop=True)})


@pytest.mark.parametrize(
    ("start", "row", "between", "end"),
    [
        ("release,sex,result\n", "{},{},{}", "\n", ""),
        ("release;sex;result\n", "{};{};{}", "\n", ""),
        ("", '{{"release": {}, "sex": "{}", "result": "{}"}}', "\n", ""),
        ("[", '{{"release": {}, "sex": "{}", "result": "{}"}}', ",", "]"),
    ],
    ids=["commas", "semicolons", "JSON Lines", "a JSON array"],
)
def test_the_version_1_10_is_not_1_1(audited, write, start, row, between, end):
    rows = [
        row.format("1.10", sex, result) for sex, result in zip(LOG.sex, LOG.result, strict=True)
    ]
    rows += [row.format("1.1", "F", "hired")] * 3
    config = write("f.yaml", {"models": [MODEL | {"match": {"release": "1.10"}}]})
    assert audited(start + between.join(rows) + end, "-c", config) == RIGHT


@pytest.mark.parametrize("mark", ["(null)", "[NULL]", "?", "#N/A", "-", "Not recorded"])
def test_a_mark_for_no_value_is_neither_a_refusal_nor_a_group(audited, mark):
    content = LOG.to_csv(index=False) + f"F,{mark},30\n{mark},hired,30\n"
    assert audited(content, *HIRED) == RIGHT | {"unknown": (1, 1)}


def test_bins_on_values_that_are_no_numbers_show_one(fairmon, write):
    log = write("log.csv", "age,result\n18-24,hired\n18-24,no\n70,hired\n20,no\n")
    done = fairmon("audit", log, "--group", "age", "--bins", "age=62", *HIRED[2:])
    assert "18-24" in done.out + done.error


def test_a_score_that_equals_a_32_bit_threshold_reaches_it():
    scores = np.where(LOG.result == "hired", 0.7, 0.2).astype(np.float32)
    result = monitor.audit(
        {"sex": LOG.sex, "y": scores}, group="sex", outcome="y", threshold=scores[0]
    )
    assert by_group(result.to_dict()) == RIGHT


def test_percentages_are_not_held_against_a_threshold_under_one(audited):
    flags = "--group", "sex", "--outcome", "p", "--threshold", "0.5"
    assert "45%" in audited("sex,p\nF,45%\nM,80%\n", *flags)


def test_a_category_of_totals_that_no_row_has_is_passed_over():
    sex = pd.Categorical(LOG.sex, ["F", "M", "All"])
    assert from_python({"sex": sex, "y": (LOG.result == "hired").astype(int)}) == RIGHT
