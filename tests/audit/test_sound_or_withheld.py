"""Adjusted intervals against the truth, where a plain regression would miss it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from monitor import audit

GAP, ODDS = 0.3, -0.4


def blanks(rng, behind):
    merit = rng.normal(-0.8 * behind)
    return merit, np.where(rng.random(len(merit)) < 0.15 + 0.2 * behind, np.nan, merit)


def hundreds_of_levels(rng, behind):
    levels = np.sort(rng.normal(size=300))
    level = (300 * expit(rng.normal(-0.8 * behind, 1.6))).astype(int)
    return levels[level], np.char.add("job ", level.astype(str))


def curved(rng, behind):
    age = rng.normal(0, np.where(behind, 1.3, 0.8))
    return 1 - 0.7 * age**2, 45 + 10 * age


def skewed(rng, behind):
    merit = rng.normal(-0.8 * behind)
    return merit, np.exp(10 + 1.5 * merit)


def nearly_the_group(rng, behind):
    title = behind ^ (rng.random(len(behind)) < 0.04)
    return 1.0 * title, np.where(title, "Ms", "Mr")


def drawn(kind, seed, size):
    """A frame, and A's true DI like for like."""
    rng = np.random.default_rng(seed)
    behind = rng.random(size) < 0.4
    merit, control = kind(rng, behind)
    chance = expit(merit + ODDS * behind)
    frame = pd.DataFrame({"group": np.where(behind, "A", "R"), "x": control})
    frame["won"] = 1 * (rng.random(size) < chance)
    frame["price"] = rng.normal(10 - merit + GAP * behind)
    judged = behind & frame.x.notna()
    return frame, chance[judged].sum() / expit(merit[judged]).sum()


ASKED = {"group": "group", "reference": "R", "features": []}
PRICE, OUTCOME = {"measure": "price", "better": "lower"}, {"outcome": "won", "favorable": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "size", "runs"),
    [
        (blanks, 2000, 200),
        (curved, 2000, 200),
        (skewed, 2000, 200),
        (nearly_the_group, 2000, 200),
        (hundreds_of_levels, 7000, 60),
    ],
)
def test_intervals_with_a_control_cover_the_truth(kind, size, runs):
    covered = np.zeros(2)
    for seed in range(runs):
        frame, di = drawn(kind, seed, size)
        result = audit(frame, **ASKED, **PRICE, **OUTCOME, control="x")
        intervals = result.measures[0].adjusted_ci, result.comparisons[0].adjusted_ci
        covered += [
            low <= truth <= high for truth, (low, high) in zip((GAP, di), intervals, strict=True)
        ]
    print(kind.__name__, covered / runs)
    assert (covered / runs >= 0.95 - 2.5 * np.sqrt(0.05 / runs)).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [skewed, hundreds_of_levels, blanks])
def test_intervals_of_a_gap_within_strata_cover_the_truth(kind):
    frames = (drawn(kind, seed, 1500)[0] for seed in range(100))
    intervals = [
        audit(frame, **ASKED, **PRICE, strata="x").measures[0].adjusted_ci for frame in frames
    ]
    covered = np.mean([low <= GAP <= high for low, high in intervals])
    print(kind.__name__, covered)
    assert covered >= 0.89


def test_a_curve_that_matters_only_in_a_large_log_is_found_there():
    rng, size = np.random.default_rng(0), 600_000
    behind = rng.random(size) < 0.4
    x = rng.normal(0, np.where(behind, 1.3, 0.8))
    price = rng.normal(x + 0.02 * x**2)
    frame = {"group": np.where(behind, "A", "R"), "x": x, "price": price}
    low, high = audit(frame, **ASKED, **PRICE, control="x").measures[0].adjusted_ci
    assert low < 0 < high


@pytest.mark.parametrize(
    ("control", "asked", "reason"),
    [
        (
            lambda f: np.where((f.group == "A") ^ (f.index < 5), "Ms", "Mr"),
            PRICE,
            "stand in for the group",
        ),
        (lambda f: f.x.where((f.group == "R") | (f.index % 3 == 0)), PRICE, "have all controls"),
        (lambda f: "job " + (f.index % 2500).astype(str), PRICE, "2,500 categories"),
        (lambda f: "job " + (f.index % 800).astype(str), OUTCOME, "as --strata instead"),
    ],
)
def test_a_figure_that_cannot_be_sound_is_withheld_and_the_gate_does_not_pass(
    fairmon, write, control, asked, reason
):
    frame = drawn(skewed, 0, 10_000)[0].assign(x=control)
    frame[["price", "won"]] = frame[["price", "won"]].sample(frac=1, random_state=0).to_numpy()
    flags = [f"--{name}={value}" for name, value in asked.items()]
    gate = "measure_gap" if asked is PRICE else "below_floor"
    log = write("l.csv", frame.to_csv(index=False))
    done = fairmon(
        "audit",
        log,
        "--group",
        "group",
        "--reference=R",
        *flags,
        "--control",
        "x",
        "--fail-on",
        gate,
    )
    shown = " ".join(done.out.split())
    assert (done.status, "could be judged like for like" in done.error) == (1, True)
    assert "Cannot tell among cases with the same x" in shown
    assert reason in shown


def test_decisions_without_a_stratum_do_not_carry_the_raw_gap_into_di():
    frame, _ = drawn(blanks, 0, 20_000)
    frame["x"] = frame.x.round().clip(-2, 2)
    with_blanks, without = (
        audit(rows, **ASKED, **OUTCOME, strata="x").comparisons[0]
        for rows in (frame, frame.dropna())
    )
    assert with_blanks.stratified_di == pytest.approx(without.stratified_di)


@pytest.mark.parametrize("product", ["control", "strata"])
def test_a_cost_that_is_an_amount_times_a_products_rate_shows_no_gap(product):
    rng = np.random.default_rng(0)
    behind = rng.random(10_000) < 0.5
    card = rng.random(len(behind)) < 0.3 + 0.4 * behind
    amount = rng.lognormal(8.5 - 0.5 * behind, 0.5)
    frame = pd.DataFrame({"group": np.where(behind, "A", "R"), "amount": amount})
    frame["product"] = np.where(card, "card", "car")
    frame["price"] = rng.normal(amount * np.where(card, 0.2, 0.05), 20)
    held = {"control": ["amount"], "strata": []}
    held[product].append("product")
    (gap,) = audit(frame, **ASKED, **PRICE, **held).measures
    assert -2 < gap.adjusted_ci[0] < 0 < gap.adjusted_ci[1] < 2


def counted(rows, *names):
    return pd.DataFrame(rows, columns=["group", *names, "n"])


@pytest.mark.parametrize("held", ["control", "strata"])
def test_every_step_is_judged_like_for_like(held):
    shares = {
        ("A", "hi"): (40, 65),
        ("A", "lo"): (10, 34),
        ("R", "hi"): (10, 95),
        ("R", "lo"): (40, 50),
    }
    rows = [
        (*cell, outcome, size * percent)
        for cell, (size, kept) in shares.items()
        for outcome, percent in (("decline", 100 - kept), ("refer", kept - 20), ("approve", 20))
    ]
    asked = {"outcome": "won", "order": ["decline", "refer", "approve"], "count": "n", held: "band"}
    result = audit(counted(rows, "band", "won"), **ASKED, **asked)
    first = result.to_dict()["findings"][0]
    assert (first["quantity"], first["basis"], first["verdict"]) == (
        "refer",
        "like_for_like",
        "below_floor",
    )
    assert 0.67 < first["value"] < 0.75
    assert [row.verdict for row in result.steps] == ["below_floor", "clear"]
    assert f"{first['value']:.3f}" in result.to_dict()["models"][0]["answers"]["accounted_for"]


def test_one_stratum_far_below_the_floor_is_not_pooled_away():
    rows = [
        ("A", "card", 1, 7300),
        ("A", "card", 0, 700),
        ("R", "card", 1, 6800),
        ("R", "card", 0, 1200),
    ]
    rows += [
        ("A", "home", 1, 400),
        ("A", "home", 0, 1600),
        ("R", "home", 1, 1000),
        ("R", "home", 0, 1000),
    ]
    result = audit(counted(rows, "loan", "won"), **ASKED, **OUTCOME, count="n", strata="loan")
    answers = result.to_dict()["models"][0]["answers"]
    assert (result.comparisons[0].verdict, answers["tone"]) == ("below_floor", "bad")
    assert "whose loan is home" in answers["headline"]
    assert "40% as often" in answers["headline"]
    assert "basis: like_for_like" in result.card()
