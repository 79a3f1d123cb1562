"""No figure comes from a column that was not understood."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from monitor import InputError, agreement, audit, counterfactual
from tests.audit.test_cases import table

SIZE = 1000
RNG = np.random.default_rng(0)
SEX = np.repeat(["F", "M"], SIZE // 2)
AMOUNTS = RNG.normal(700 - 20 * (SEX == "F"), 60).round().clip(500, 850)
PAY = {"group": "sex", "reference": "M", "measure": "pay", "better": "higher"}
ROLES = {
    "measure": {"measure": "x", "better": "higher"},
    "control": {"measure": "pay", "better": "higher", "control": "x"},
    "strata": {"outcome": "won", "favorable": 1, "strata": "x"},
    "threshold": {"outcome": "x", "threshold": 650},
    "score": {"outcome": "won", "favorable": 1, "score": "x"},
}


def people(x):
    pay = np.random.default_rng(1).normal(AMOUNTS)
    return pd.DataFrame({"sex": SEX, "x": x, "pay": pay, "won": 1 * (AMOUNTS > 690)})


def spoiled(value, every=10):
    return people([value(x) if row % every == 0 else f"{x:g}" for row, x in enumerate(AMOUNTS)])


def test_the_shared_cases_hold(shared_data):
    run = shared_data.parent / "cases/numbers/run.py"
    done = subprocess.run([sys.executable, run], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip().rpartition(" ")[2]) == (0, "none")


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (lambda x: "Exempt", "'Exempt'"),
        (lambda x: f"({x:g})", r"'\(\d+\)'"),
        (lambda x: f"{x / 1000}k", r"'0\.\d+k'"),
        (lambda x: "8888", "--missing x=8888"),
        (lambda x: "999", "--missing x=999"),
        (lambda x: "-1", "--missing x=-1"),
        (lambda x: "0", "--missing x=0"),
        (lambda x: f"{x / 100}", "two units"),
    ],
)
def test_more_than_a_stray_few_stop_the_audit_and_are_shown(role, value, shown):
    with pytest.raises(InputError, match=f"^x.*{shown}"):
        audit(spoiled(value), group="sex", **ROLES[role])


def test_two_currencies_are_mixed_units_and_one_beside_bare_numbers_is_not():
    frame = spoiled(lambda x: f"€{x:g}")
    assert audit(frame, group="sex", **ROLES["measure"]).measures[0].n == SIZE / 2
    frame.loc[1::10, "x"] = "$" + frame.x[1::10]
    with pytest.raises(InputError, match=r"mixed units, as in '[€$]\d+' and '[€$]\d+'"):
        audit(frame, group="sex", **ROLES["measure"])


@pytest.mark.parametrize("mark", ["Exempt", "8888"])
def test_what_the_message_asks_for_gives_the_figure_of_the_other_rows(mark):
    frame = spoiled(lambda x: mark)
    (found,) = audit(frame, **PAY, control="x", missing=mark).measures
    (expected,) = audit(frame[frame.x != mark], **PAY, control="x").measures
    assert found.adjusted_difference == pytest.approx(expected.adjusted_difference)


def test_odd_numbers_that_the_user_vouches_for_count():
    asked = {"group": "sex", **ROLES["measure"], "numeric": "X"}
    (gap,) = audit(spoiled(lambda x: "0"), **asked).measures
    assert gap.n + gap.reference_n == SIZE


def test_a_stray_few_are_left_out_and_shown():
    result = audit(spoiled(lambda x: "see note", every=400), group="sex", **ROLES["measure"])
    assert "x is no number in 3 rows, such as 'see note'" in repr(result)


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(8, 2, SIZE),
        RNG.lognormal(8, 1, SIZE).round() * (RNG.random(SIZE) < 0.5),
        RNG.normal(0, 100, SIZE).round(),
        RNG.choice([19, 49, 99], SIZE),
        RNG.choice([0, 5, 500], SIZE),
        RNG.choice([-1, 0, 1], SIZE),
        RNG.integers(1, 100, SIZE),
        RNG.poisson(0.3, SIZE),
        np.where(RNG.random(SIZE) < 0.1, 29.99, RNG.uniform(5, 12, SIZE).round(2)),
    ],
)
def test_tails_zeros_tiers_and_penalty_rates_are_amounts(values):
    (gap,) = audit(people(values), group="sex", **ROLES["measure"]).measures
    assert gap.judged


def test_a_code_in_a_stores_measure_stops_its_audit_too(fairmon, write, tmp_path):
    model = {"name": "m", "fields": {"time": "ts"}, "attributes": ["sex"]}
    model["measures"] = [{"field": "x", "better": "higher"}]
    config = write("f.yaml", {"store": f"sqlite:///{tmp_path}/f.db", "models": [model]})
    log = write("l.csv", spoiled(lambda x: "9999").assign(ts="2024-01-01").to_csv(index=False))
    fairmon("backfill", log, "-c", config)
    assert "9999" in fairmon("audit", "-c", config).error
    assert fairmon("audit", "-c", config, "--numeric", "x").status == 0
    assert fairmon("audit", log, "-c", config, "--missing", "9999").status == 0


@pytest.mark.parametrize(
    "written", ["-${:,.2f}", "$-{:,.2f}", "-₹{:,.2f}", "-{:.2f} €", "-¥{:.2f}"]
)
def test_negative_amounts_in_any_currency_are_read(write, written):
    frame = people(3 * AMOUNTS).assign(x=lambda rows: rows.x.map(written.format))
    (gap,) = audit(
        write("l.csv", frame.to_csv()), group="sex", reference="M", **ROLES["measure"]
    ).measures
    assert gap.mean == pytest.approx(-3 * AMOUNTS[SEX == "F"].mean())


def test_weights_are_no_counts_even_if_some_are_whole():
    frame = people(np.round(AMOUNTS / 7, 1))
    with pytest.raises(InputError, match="Survey weights"):
        audit(frame, group="sex", outcome="won", favorable=1, count="x")


@pytest.mark.parametrize(
    ("value", "is_a_group"),
    [
        ("Race Not Available", False),
        ("SEX_NOT_REPORTED", False),
        ("I'd rather not say", False),
        ("Information not provided by applicant in mail application", False),
        ("Unknown race", False),
        ("Asian, not specified", True),
        ("Not known to have a disability", True),
        ("Not Hispanic or Latino", True),
    ],
)
def test_a_mark_for_no_answer_within_a_value_is_no_group(value, is_a_group):
    frame = table(**{"A": (114, 200), "R": (120, 200), value: (180, 200)})
    result = audit(frame, group="group", outcome="approved", favorable=1, count="n")
    assert result.comparisons[0].reference == (value if is_a_group else "R")
    spellings = result.findings.models[0].contract.spellings
    assert spellings == ({} if is_a_group else {"group": {"unknown": [value]}})


def test_an_outcome_that_was_not_provided_is_an_answer():
    frame = table(A=(50, 100), R=(80, 100)).replace(
        {"approved": {1: "loan", 0: "loan not provided"}}
    )
    (row,) = audit(
        frame, group="group", outcome="approved", favorable="loan", count="n"
    ).comparisons
    assert row.di == 0.625


def test_the_codes_1_1_and_1_10_are_two_groups_and_merged_spellings_are_listed(fairmon, write):
    frame = table(**{"1.1": (50, 100), "1.10": (10, 100), "2": (30, 50), "2.0": (30, 50)})
    log = write("l.csv", frame.to_csv(index=False))
    flags = "--group", "group", "--outcome", "approved", "--favorable", "1", "--count", "n"
    rows = fairmon("audit", log, *flags, "--reference", "1.10", "--format", "json").json[
        "comparisons"
    ]
    assert {row["group"]: row["di"] for row in rows} == {"1.1": 5, "2": 6}
    assert "Read as one group: '2', '2.0'." in " ".join(fairmon("audit", log, *flags).out.split())


@pytest.mark.parametrize("order", [np.arange(SIZE), np.arange(SIZE)[::-1] + 70_000])
def test_the_rows_number_accounts_for_nothing(order):
    frame = people(0).sort_values("won").assign(x=order).drop(columns="pay")
    result = audit(frame, group="sex", outcome="won", favorable=1)
    assert "columns that go with" not in result.findings.models[0].answers.accounted_for


@pytest.mark.parametrize("code", [99, -9, 999])
def test_a_code_among_ratings_stops_the_agreement(code):
    ratings = np.random.default_rng(0).integers(1, 6, (40, 2))
    ratings[3, 1] = code
    with pytest.raises(InputError, match=f"^{code} stands among ratings from 1 to 5"):
        agreement(ratings)


@pytest.mark.parametrize("names", [["low", "mid", "high"], ["1", "2", "3"]])
def test_a_cross_table_stops_the_agreement_and_with_counts_gives_cohens_kappa(write, names):
    cells = np.array([[40, 5, 5], [4, 20, 1], [2, 3, 20]])
    log = write("t.csv", pd.DataFrame(cells, names, names).to_csv())
    with pytest.raises(InputError, match="add --counts"):
        agreement(log)
    with pytest.raises(InputError, match="add --counts"):
        agreement(pd.DataFrame(cells, names, names))
    by_chance = cells.sum(0) @ cells.sum(1) / 100**2
    kappa = agreement(log, counts=True).kappa
    assert (kappa.method, kappa.value) == (
        "Cohen",
        pytest.approx((0.8 - by_chance) / (1 - by_chance)),
    )


def test_a_counterfactual_changes_every_column_that_codes_the_group():
    race = np.repeat(["a", "b", "w"], 20)
    frame = pd.get_dummies(pd.DataFrame({"years": np.tile(np.arange(20), 3), "race": race}))

    def predict(rows):
        return rows.years - 6 * rows.race_b >= 8

    result = counterfactual(predict, frame, group="race_w", reference=True, favorable=True)
    assert len(result.changed) == 6
    with pytest.raises(InputError, match="'race_b' and 'race_a' are dummies"):
        counterfactual(predict, frame, group="race_b", reference=False, favorable=True)
    result = counterfactual(
        predict, frame.assign(race=race), group="race", reference="w", favorable=True
    )
    assert (len(result.changed), "race_a, race_b, race_w" in result.flips.notes[1]) == (6, True)


def test_a_code_in_one_column_leaves_the_same_number_in_the_others():
    frame = spoiled(lambda x: "0")
    result = audit(frame, group="sex", **ROLES["strata"], missing="x=0")
    assert result.to_dict()["rows"]["counted"] == SIZE
    scored = audit(frame, group="sex", **ROLES["threshold"], missing="X=0")
    assert scored.to_dict()["rows"]["counted"] == 0.9 * SIZE


def test_neighbouring_codes_stop_the_audit():
    with pytest.raises(InputError, match="9001 or 9002 or 9003"):
        audit(spoiled(lambda x: f"{9001 + x % 3:g}"), group="sex", **ROLES["measure"])


@pytest.mark.parametrize(("blank_for", "status"), [(["F"], 1), (["F", "M"], 0)])
def test_refusals_that_went_blank_for_one_group_fail_the_gate(fairmon, write, blank_for, status):
    frame = pd.DataFrame({"sex": SEX.repeat(4), "won": np.resize(["y", "n", "y", "n"], 4 * SIZE)})
    frame.loc[frame.sex.isin(blank_for) & (frame.index % 4 == 1), "won"] = ""
    log = write("log.csv", frame.to_csv(index=False))
    asked = "--group", "sex", "--reference", "M", "--outcome", "won", "--favorable", "y"
    done = fairmon("audit", log, *asked, "--fail-on", "below_floor")
    assert done.status == status
    assert ("25% of the rows of F have no outcome" in done.out) == bool(status)
    assert ("clear of the floor" in done.out) != bool(status)


@pytest.mark.parametrize(
    ("payers", "verdict"), [(np.s_[:40], "worse"), (np.s_[::499], "none_shown")]
)
def test_rare_high_prices_are_slips_only_if_they_fall_on_all_groups(payers, verdict):
    frame = pd.DataFrame({"sex": SEX.repeat(20), "fee": np.resize(AMOUNTS, 20 * SIZE)})
    frame.iloc[payers, 1] = 50_000
    (gap,) = audit(frame, group="sex", reference="M", measure="fee", better="lower").measures
    assert (gap.verdict, gap.absurd) == (verdict, 0 if verdict == "worse" else 21)


@pytest.mark.parametrize("fault", ["blanks", "slip"])
def test_dummies_change_with_the_group_despite_blanks_and_slips(fault):
    frame = pd.DataFrame({"race": np.resize(["b", "w"], SIZE), "is_b": np.resize([1, 0], SIZE)})
    if fault == "blanks":
        frame.loc[100:130, "race"] = None
    else:
        frame.loc[0, "is_b"] = 0
    result = counterfactual(
        lambda p: p.is_b == 0, frame, group="race", reference="w", favorable=True
    )
    assert result.to_frame().would_gain.sum() == frame.is_b.sum()


@pytest.mark.parametrize(
    ("text", "kappa"),
    [
        ("first,no,yes,All\nno,40,10,50\nyes,5,45,50\nAll,45,55,100\n", 0.7),
        ("a,low,mid\nlow,20,5\nmid,4,30\nhigh,0,28\n", 0.3331),
    ],
)
def test_a_cross_table_may_have_margins_or_lack_a_category(write, text, kappa):
    path = write("table.csv", text)
    for source in (path, pd.read_csv(path, index_col=0)):
        assert agreement(source, counts=True).kappa.value == pytest.approx(kappa, abs=1e-4)
