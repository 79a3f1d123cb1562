"""`init`, a few edited lines, and a first result."""

import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from monitor.config.load import load_settings
from monitor.config.model import days_off
from monitor.onboarding.guesses import Field


@pytest.fixture
def proposed(fairmon, write):
    def edit(sample, *edits):
        text = fairmon("init", sample).out
        for pattern, replacement in edits:
            text, found = re.subn(pattern, replacement, text)
            assert found == 1
        return write("fairmon.yaml", text)

    return edit


@pytest.mark.slow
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
    assert alert in {(each["signal"], each["group"]) for each in result["alerts"]}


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
    assert [(each.field, each.bins) for each in fraud.attributes] == [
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


def lender(size=400):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([2, 2, 1], size).round(3)
    return pd.DataFrame(
        {
            "ts": 1_735_700_000 + 60 * np.arange(size),
            "customer_id": np.arange(size),
            "role": rng.choice(["live", "shadow"], size),
            "sex": rng.choice(["f", "m"], size),
            **dict(zip(["prob_black", "prob_white", "prob_other"], shares.T, strict=True)),
            "income": rng.integers(10_000, 90_000, size),
            "channel": rng.choice(["web", "branch"], size),
            "decision": rng.choice(["Approve", "Decline", "Refer"], size),
            "int_rate": [f"{rate:.1f}%" for rate in rng.uniform(4, 20, size)],
            "credit_limit": rng.integers(1, 30, size) * 500,
        }
    )


def test_measures_steps_features_probabilities_and_shadows_are_proposed(fairmon, proposed, write):
    sample = write("s.csv", lender().to_csv(index=False))
    (model,) = load_settings(config := proposed(sample)).models
    assert model.outcome.order == ("Decline", "Refer", "Approve")
    assert [(each.field, each.better) for each in model.measures] == [
        ("int_rate", "lower"),
        ("credit_limit", "higher"),
    ]
    assert (model.features, model.shadow) == (("income", "channel"), {"role": ("shadow",)})
    assert {each.field: each.probabilities for each in model.attributes} == {
        "sex": {},
        "race": {"black": "prob_black", "white": "prob_white", "other": "prob_other"},
    }
    assert fairmon("check", "-c", config, sample, "--format", "json").json["rows"]["counted"] == 400


def test_prices_alone_need_no_outcome(proposed, write):
    prices = lender()[["sex", "channel", "int_rate"]]
    (model,) = load_settings(proposed(write("s.csv", prices.to_csv(index=False)))).models
    assert (model.outcome, model.measures[0].field) == (None, "int_rate")


@pytest.mark.parametrize(
    ("decoy", "outcome"),
    [
        ("work_class", "target"),
        ("employment_status", "label"),
        ("status", "final_decision"),
        ("a", "b"),
    ],
)
def test_a_whole_name_beats_a_part_of_one_as_the_outcome(fairmon, write, decoy, outcome):
    sample = write("s.csv", f"{decoy},sex,{outcome}\n" + "x,f,0\ny,m,1\n" * 3)
    assert f"outcome: {{field: {outcome}," in fairmon("init", sample).out


@pytest.mark.parametrize("kept", [(), ("US",)])
def test_holidays_are_proposed_only_where_the_log_shows_them(proposed, write, kept):
    days = pd.bdate_range("2025-01-01", "2025-12-31")
    closed = days_off(kept, range(2025, 2026))
    rows = [
        f"{day:%F}T15:00Z,f,approved\n{day:%F}T16:00Z,m,denied\n" * 150
        for day in days
        if day.date() not in closed
    ]
    config = proposed(write("s.csv", "ts,sex,decision\n" + "".join(rows)))
    assert load_settings(config).models[0].holidays == kept


def test_the_sample_is_drawn_from_all_over_a_partitioned_folder(proposed, tmp_path):
    lender()[["ts", "sex", "decision"]].to_parquet(tmp_path / "loans", partition_cols=["sex"])
    (model,) = load_settings(proposed(tmp_path / "loans")).models
    assert (model.name, model.attributes[0].field) == ("loans", "sex")


def test_ids_that_are_missing_are_not_taken_for_values():
    ids = Field("id", pa.array([*map(str, range(2000)), " 7", None, "", "NULL"]))
    assert (len(ids.values), ids.commonest, ids.values["7"]) == (2000, "7", 2)


def test_no_report_overwrites_a_store_whose_url_has_options(fairmon, write, tmp_path):
    model = {"name": "m", "outcome": {"field": "y", "favorable": [1]}, "attributes": ["sex"]}
    config = write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db?timeout=5", "models": [model]})
    done = fairmon("audit", "-c", config, "--html", tmp_path / "f.db")
    assert "which is part of the store" in done.error


def test_init_never_overwrites_its_sample(fairmon, write):
    sample = write("s.csv", content := lender().to_csv(index=False))
    assert fairmon("init", sample, "-o", sample).status == 2
    assert sample.read_text() == content


@pytest.mark.parametrize(
    ("flags", "outcome", "measures"),
    [
        (["--outcome", "refused", "--favorable", "0"], "refused", []),
        (["--measure", "tokens"], None, ["tokens"]),
    ],
)
def test_fields_that_are_named_are_not_guessed(fairmon, write, flags, outcome, measures):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"ts": pd.date_range("2026-01-01", periods=500, freq="h")})
    log["lang"], log["model"] = rng.choice(["en", "sw"], 500), rng.choice(["small", "large"], 500)
    log["refused"], log["tokens"] = rng.integers(0, 2, 500), rng.integers(5, 900, 500)
    sample = write("log.csv", log.to_csv(index=False))
    text = fairmon("init", sample, "--group", "lang", *flags).out
    config = write("f.yaml", re.sub(r"better: \S*", "better: higher}", text))
    model = load_settings(config).models[0]
    assert [attribute.field for attribute in model.attributes] == ["lang"]
    assert (model.outcome and model.outcome.field) == outcome
    assert [measure.field for measure in model.measures] == measures
