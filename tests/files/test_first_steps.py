"""`init`, a few edited lines, and a first result."""

import json
import re

import pytest

from monitor.config.load import load_settings


@pytest.fixture
def proposed(fairmon, write):
    def edit(sample, *edits):
        text = fairmon("init", sample).out
        for pattern, replacement in edits:
            text, found = re.subn(pattern, replacement, text)
            assert found == 1
        return write("fairmon.yaml", text)

    return edit


@pytest.mark.parametrize(
    ("name", "edits", "counted", "alert"),
    [
        (
            "london_stop_search.csv.gz",
            [(r"favorable: \[\]", "favorable: [Arrest]")],
            212_562,
            ("no_data", None),
        ),
        (
            "compas_two_years.csv",
            [
                (r"favorable: \[\]", "favorable: [Low]"),
                (r"field: race\}", "field: race, reference: Caucasian}"),
            ],
            7214,
            ("di_floor", "African-American"),
        ),
        (
            "minneapolis_stops_2017.csv.gz",
            [
                (r"outcome: .*", "outcome: {field: personSearch, favorable: [NO]}"),
                ("timezone: UTC", "timezone: America/Chicago"),
            ],
            51_920 - 8221,
            ("group_mix", "unknown"),
        ),
    ],
)
def test_each_public_log_gives_a_backtest(
    fairmon, proposed, shared_data, name, edits, counted, alert
):
    config = proposed(shared_data / name, *edits)
    result = fairmon("backtest", shared_data / name, "-c", config, "--format", "json").json
    assert result["rows"]["counted"] == counted
    assert alert in {(own["signal"], own["group"]) for own in result["alerts"]}


def test_a_row_of_units_does_not_hide_a_table_of_totals(fairmon, write):
    table = "sex,admitted,rejected\n,(count),(count)\nm,512,313\nf,89,19\nm,353,207\nf,17,8\n"
    proposal = fairmon("init", write("totals.csv", table)).out
    assert "{favorable_count: admitted, unfavorable_count: rejected}" in proposal


def test_tables_that_are_no_logs_are_sent_where_they_belong(fairmon, proposed, shared_data):
    table = shared_data / "berkeley_1973.csv"
    config = proposed(table)
    assert (
        round(
            fairmon("audit", table, "-c", config, "--format", "json").json["comparisons"][0]["di"],
            4,
        )
        == 0.6818
    )
    assert "history needs each decision's time" in fairmon("backtest", table, "-c", config).error
    for name in ("irr_diagnoses.csv", "shrout_fleiss_1979.csv"):
        assert "fairmon agreement" in fairmon("init", shared_data / name).error


def test_nested_records_of_two_models(proposed, write):
    records = [
        {
            "request_id": f"r{number}",
            "customer_id": number,
            "createdAt": 1_735_700_000_000 + number * 1000,
            "model": ["credit", "fraud: v2"][number % 2],
            "model_version": "1.2",
            "applicant": {
                "gender": "fm"[number % 3 > 0],
                "age": 18 + number % 60,
                "birth_date": "1990-01-01",
            },
            "output": {
                "probability": number / 100,
                "decision": ["Approved", "Declined"][number % 5 > 1],
            },
        }
        for number in range(100)
    ]
    credit, fraud = load_settings(
        proposed(write("s.jsonl", "\n".join(map(json.dumps, records))))
    ).models
    assert (credit.match, fraud.name) == ({"model": ("credit",)}, "fraud: v2")
    assert fraud.fields.model_dump(exclude_defaults=True) == {
        "time": ("createdAt",),
        "id": "request_id",
        "version": "model_version",
        "score": "output.probability",
    }
    assert (fraud.outcome.field, fraud.outcome.favorable) == ("output.decision", ("Approved",))
    assert [(own.field, own.bins) for own in fraud.attributes] == [
        ("applicant.gender", ()),
        ("applicant.age", (25, 62)),
    ]


def test_what_cannot_be_known_is_marked_and_must_be_filled_in(fairmon, proposed, write):
    sample = write("s.csv", "date;time;sex;result\n03/04/2025;10:00;f;A\n04/04/2025;11:30;m;B\n")
    config = proposed(sample)
    assert config.read_text().count("# CHOOSE") == 2
    assert "say what is good for the person" in fairmon("check", "-c", config).error
    config = proposed(
        sample,
        (r"favorable: \[\]", "favorable: [A]"),
        ('time_format: ""', 'time_format: "%d/%m/%Y %H:%M"'),
    )
    (model,) = fairmon("check", "-c", config, sample, "--format", "json").json["models"]
    assert model["first"][1] == {
        "record": 2,
        "time": "2025-04-04T11:30:00Z",
        "favorable": False,
        "groups": {"sex": "m"},
    }
    assert "exists already" in fairmon("init", sample, "-o", config).error


@pytest.mark.parametrize(
    ("rows", "lacking"),
    [
        ("f,approved\nm,approved\n", "no field looks like an outcome"),
        ("f,approved\nf,denied\n", "no field looks like a group, with"),
    ],
)
def test_a_sample_that_is_too_uniform_is_told_what_it_lacks(fairmon, write, rows, lacking):
    assert lacking in fairmon("init", write("s.csv", f"gender,decision\n{rows}")).error


def test_check_says_why_records_are_rejected(fairmon, proposed, write):
    rows = [
        "ts,gender,decision",
        *["2025-01-01,f,approved", "2025-01-02,m,denied"] * 5,
        "soon,f,denied",
        "2025-01-03,m,",
    ]
    sample = write("s.csv", "\n".join(rows))
    shown = fairmon("check", "-c", proposed(sample), sample).out
    assert re.search(r"bad_time +1 +11 +The time is absent", shown)
    assert re.search(r"missing_outcome +1 +12", shown)
