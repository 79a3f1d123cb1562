"""The small files in ../shared/cases/files, each with the result that its README gives as right."""

import re
import runpy
from pathlib import Path

import pytest

from monitor.errors import InputError
from tests.files.test_misread_kinds import by_group

CASES = Path(__file__).parents[3] / "shared" / "cases" / "files"
APPROVED = "--group sex --outcome decision --favorable approved"
HMDA = "other_outcomes.csv --group race --outcome action_taken --favorable 1"

pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="../shared/cases/files is absent")


@pytest.fixture
def run(fairmon, monkeypatch):
    monkeypatch.chdir(CASES)
    return lambda command: fairmon(*command.split())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    list(
        {
            f"unpadded_dates.csv {APPROVED} --time day --time-format %m%d%Y --to 2024-02-01": {
                "F": (1, 2),
                "M": (1, 1),
            },
            "totals_as_group.csv --group sex"
            " --favorable-count hired --unfavorable-count rejected": {
                "Female": (120, 300),
                "Male": (220, 400),
            },
            "missing_marks.csv --group sex --outcome consent --favorable Y --reference M": {
                "F": (4, 5),
                "M": (8, 10),
                "unknown": (1, 1),
            },
            f"delta_table.d {APPROVED} --reference M": {"F": (0, 6), "M": (5, 6)},
            f"merged_cells.xlsx {APPROVED} --count n": {"F": (60, 150), "M": (120, 150)},
            "version_1_10.csv -c version_1_10.yaml": {"F": (1, 4), "M": (4, 4)},
            f"{HMDA} --unfavorable 3": {"A": (6, 8), "B": (6, 8)},
            "no_header.data --columns a,b,sex,y --group sex --outcome y --favorable high": {
                "Female": (1, 3),
                "Male": (2, 3),
            },
            "space_separated.txt --delimiter space --group SEX --outcome CLASS --favorable 1": {
                "F": (2, 4),
                "M": (3, 4),
            },
            f"hive_partition.d {APPROVED}": {"F": (3, 6), "M": (5, 6)},
            f"stat_package.dta {APPROVED}": {"F": (3, 6), "M": (5, 6)},
            "percent_scores.csv --group home --outcome utilisation --threshold 50"
            " --favorable-if at_most": {"rent": (1, 2), "own": (2, 2)},
            "time_forms.csv --group home --outcome status --favorable paid"
            " --time issue_d --from 2015-11-01 --to 2015-12-02": {"rent": (2, 3), "own": (2, 2)},
            f"json_shapes.json {APPROVED}": {"F": (1, 2), "M": (2, 2)},
        }.items()
    ),
    ids=lambda value: value.split(".")[0] if isinstance(value, str) else "",
)
def test_counts(run, arguments, expected):
    assert by_group(run(f"audit {arguments} --format json").json) == expected


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"audit {HMDA}", r"[Uu]nfavourable.*3.*4.*6|[Uu]nfavourable.*6.*3.*4"),
        (
            "audit bins_on_bands.csv --group age --bins age=62 --outcome action --favorable 1",
            "25-34",
        ),
        ("audit no_header.data --group Female --outcome low --favorable high", "no header"),
        ("init no_header.data", "no header"),
        ("init space_separated.txt", "--delimiter"),
        ("init init_outcome.csv", "outcome: {field: target"),
        ("check -c cut_last_row.yaml cut_last_row.csv", "3 counted"),
        ("audit -c cut_last_row.yaml cut_last_row.csv", "3 counted"),
        ("agreement ids_as_rater.csv", r"0\.95|--subject"),
        ("agreement count_table.csv", "counts"),
        ("agreement true_against_1.csv --categories --raters model,reviewer", r"0\.6(67|7)"),
    ],
)
def test_messages(run, command, said):
    done = run(command)
    assert re.search(said, done.out + done.error)


@pytest.mark.parametrize(
    ("script", "printed"),
    [("float32_threshold.py", "F 2 3 against 3 3\n"), ("column_shape.py", "F 1 2 against 2 2\n")],
)
def test_from_python(capsys, script, printed):
    runpy.run_path(str(CASES / script))
    assert capsys.readouterr().out == printed


def test_series_with_different_indexes():
    with pytest.raises(InputError, match="different indexes"):
        runpy.run_path(str(CASES / "series_index.py"))
