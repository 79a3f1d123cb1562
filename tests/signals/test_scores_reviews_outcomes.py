import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from monitor import agreement
from monitor.explaining.explanation import _quantile, explain
from monitor.signals.evaluator import Evaluator
from monitor.stats.rates import Rates
from tests.signals.readings import by_labels
from tests.simulation import MONDAY, alerts_of, hour_of, load, settings_of

pytestmark = pytest.mark.slow

W, HOUR = 168, 3600
CHANGE = 5 * W
EVERYTHING = {
    "fields": {"time": "ts", "score": "score"},
    "truth": {"field": "repaid", "favorable": [1]},
    "review": {
        "verdict": {"field": "verdict", "favorable": [1]},
        "rating": "rating",
        "reviewer": "who",
    },
    "history": "4w",
}
SETTINGS = settings_of(**EVERYTHING)


def cases(shift=0, overrides=1, false_positives=0, offset=0, noise=1, hours=7 * W, scale=1):
    """Group a changes in these ways after five weeks."""
    rng, size = np.random.default_rng(1), hours * 200
    ts = np.sort(rng.uniform(MONDAY, MONDAY + hours * HOUR, size))
    group = rng.choice(["r", "a"], size, p=[0.6, 0.4])
    hit = (group == "a") & (ts >= MONDAY + CHANGE * HOUR)
    score = rng.normal(0.5 + 0.15 * shift * hit, 0.15)
    repaid = rng.random(size) < 0.6
    approved = rng.random(size) < np.where(repaid, 0.8, 0.2 + false_positives * hit)
    reviewed = rng.random(size) < 0.2
    overridden = rng.random(size) < 0.1 * np.where(hit, overrides, 1)
    rating = score + rng.normal(offset * hit, 0.08 * np.where(hit, noise, 1))
    columns = {
        "ts": ts,
        "group": group,
        "score": score * scale,
        "repaid": repaid * 1,
        "approved": approved * 1,
    }
    reviews = {
        "verdict": (approved ^ overridden) * 1,
        "rating": rating * scale,
        "who": rng.integers(5, size=size),
    }
    return pd.DataFrame(columns).join(pd.DataFrame(reviews)[reviewed])


def test_healthy_cases_raise_nothing():
    assert alerts_of(cases(), SETTINGS) == []


@pytest.mark.parametrize(
    ("change", "signal", "measure", "within"),
    [
        ({"shift": 0.2}, "score_drift", "score_shift", 24),
        ({"shift": 0.2, "scale": 900}, "score_drift", "score_shift", 24),
        ({"overrides": 2}, "review_agreement", "override_rate", 96),
        ({"offset": 0.03}, "review_agreement", "review_offset", 48),
        ({"noise": 1.5}, "review_agreement", "review_disagreement", 48),
        ({"false_positives": 0.1}, "error_rate_gap", "false_positive_rate_gap", 72),
    ],
)
def test_a_change_is_caught_for_its_group(change, signal, measure, within):
    (alert,) = [found for found in alerts_of(cases(**change), SETTINGS, only=signal) if found.group]
    assert (alert.group, alert.end) == ("a", None)
    assert alert.evidence.measure.startswith(measure)
    assert CHANGE < hour_of(alert.start) <= CHANGE + within


def readings(report):
    return {
        (measure.name, *labels[1:]): value
        for measure, parts in report.models[0].readings.items()
        for series in parts
        for labels, (value, *_) in by_labels(series).items()
    }


def test_the_live_figures_are_those_of_the_batch(store):
    frame, now = cases(hours=3 * 24), MONDAY + 72 * HOUR
    frame["approved"] = (frame.score >= 0.5) * 1
    load(store, SETTINGS, frame, now)
    live = readings(Evaluator(SETTINGS, store).evaluate(now))
    found = frame[frame.group == "a"]
    reviewed = found.dropna()
    batch = agreement(reviewed[["score", "rating"]]).icc
    for form in ("ICC(2,1)", "ICC(3,1)"):
        assert live["review_icc", "a", "7d", form] == pytest.approx(batch[form].value)
    assert live["review_kappa", "a", "7d"] == pytest.approx(
        cohen_kappa_score(reviewed.approved, reviewed.verdict)
    )
    lifted = (reviewed.verdict > reviewed.approved).mean()
    assert live["override_rate", "a", "7d", "to_favorable"] == pytest.approx(lifted)
    after = frame.groupby("group").verdict.mean()
    assert live["review_disparate_impact", "a", "7d", "after"] == pytest.approx(after.a / after.r)
    assert live["false_positive_rate", "a", "7d"] == pytest.approx(
        found[found.repaid == 0].approved.mean()
    )
    assert live["score_percentile", "a", "7d", "75"] == pytest.approx(
        found.score.quantile(0.75), abs=0.01
    )
    assert live["score_psi", "a", "7d"] < 0.01
    thresholds = [
        float(key[3]) for key in live if key[:3] == ("disparate_impact_at_threshold", "a", "7d")
    ]
    assert (len(thresholds), sorted(thresholds)[2]) == (5, 0.5)
    rates = (frame.score >= max(thresholds)).groupby(frame.group).mean()
    assert live[
        "disparate_impact_at_threshold", "a", "7d", f"{max(thresholds):g}"
    ] == pytest.approx(rates.a / rates.r)


@pytest.mark.parametrize("due", [2, 40])
def test_outcomes_that_are_still_due_do_not_bias_the_gap(store, due):
    """Group a's bad outcomes come at once, and all others when they are due."""
    settings = settings_of(
        fields={"time": "ts"}, truth={"field": "repaid", "favorable": [1], "due": f"{due}d"}
    )
    hours = (due + 21) * 24
    frame, now = cases(hours=hours), MONDAY + hours * HOUR
    quick = (frame.group == "a") & (frame.repaid == 0) & (frame.approved == 1)
    frame["repaid"] = frame.repaid.where(quick | (frame.ts < now - due * 24 * HOUR))
    load(store, settings, frame, now)
    report = Evaluator(settings, store).evaluate(now)
    assert abs(readings(report)["false_positive_rate_gap", "a", "7d"]) < 0.02
    assert [
        found.state for found in report.models[0].verdicts if found.signal == "error_rate_gap"
    ] == ["ok"]


def test_each_signals_incident_is_explained_with_its_own_figures(store):
    frame = cases(shift=0.5, overrides=3, false_positives=0.2, hours=CHANGE + 48)
    evaluator = Evaluator(SETTINGS, store)
    for start, end in ((0, CHANGE), (CHANGE, CHANGE + 48)):
        now = MONDAY + end * HOUR
        load(store, SETTINGS, frame[frame.ts.between(MONDAY + start * HOUR, now)], now)
        firing = {
            found.signal: found.id
            for found in evaluator.evaluate(now).models[0].firing
            if found.group == "a"
        }
    for signal, name in (
        ("score_drift", "Score at 50%"),
        ("review_agreement", "Overridden to favourable"),
        ("error_rate_gap", "False positives of a"),
    ):
        (figure,) = [
            found
            for found in explain(SETTINGS, store, firing[signal], now).figures
            if found.name == name
        ]
        assert figure.during > 1.1 * figure.before

    # The table keeps the rules of the metrics: an ICC is rounded, and a tail needs five people.
    table = explain(SETTINGS, store, firing["review_agreement"], now).figures
    (icc,) = [found.before for found in table if found.name == "ICC(2,1)"]
    assert icc == pytest.approx(round(icc, 5), abs=1e-12)
    levels, few = ["0.1", "0.9"], Rates(np.zeros(2), np.array([39.0, 1.0]))
    assert _quantile(levels, few, 0.5) == 0.1
    assert _quantile(levels, few, 0.95) is None
