"""Each signal's causes, on counts whose fault is known. The alerts are given, not raised."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from monitor.config.durations import DAY, HOUR
from monitor.counting.counts import Facet, with_moments
from monitor.explaining.explanation import explain
from monitor.store.writer import Writer
from tests.pages.alerts import alert, store_alerts
from tests.pages.lender import MODEL, VICTIM, decisions, settings_in
from tests.simulation import MONDAY, load

ONSET = MONDAY + 3 * DAY + 9 * HOUR + 600
NOW = ONSET + 6 * HOUR
BEFORE, DURING = decisions(MONDAY, ONSET), decisions(ONSET, NOW, an_hour=400)
PLAIN = {"outcome": {"field": "decision", "favorable": ["approve"]}}
WHOLE = {"attribute": "", "group": "", "reference": None}


@pytest.fixture
def explained(store, tmp_path):
    def run(during, signal, before=BEFORE, model=None, undated=0, **fields):
        settings = settings_in(tmp_path, models=[MODEL | (model or {})])
        load(store, settings, pd.concat([before, during], ignore_index=True), NOW)
        if undated:
            add_records(store, settings, Facet.REJECTED, "bad_time", undated)
        raised = alert(signal=signal, start=NOW, onset=ONSET, window=6 * HOUR, **fields)
        store_alerts(store, settings, raised)
        return explain(settings, store, raised.id, NOW)

    return run


def add_records(store, settings, facet, level, n):
    row = {"time": [ONSET + 60], "attribute": [""], "group": [""], "level": [level]}
    counts = with_moments(pa.table(row | {"n": [float(n)], "favorable": [0.0]}))
    Writer(store, settings).add({("loans", facet): counts}, NOW)


def figures(explanation):
    return {figure.name: (figure.before, figure.during) for figure in explanation.figures}


def of_victim(frame, share=1.0):
    return (frame["region"] == VICTIM) & (np.random.default_rng(1).random(len(frame)) < share)


def declined(frame, hit):
    return frame.assign(decision=frame["decision"].mask(hit, "decline"))


def test_a_missing_feature_is_named_with_its_share_and_its_time(explained):
    during = decisions(ONSET, NOW, lost_income=0.48, an_hour=4000)
    cause = explained(during, "di_drift").likeliest
    assert (cause.cause, cause.field) == ("feature", "income")
    share = round(100 * during["income"][during["region"] == VICTIM].isna().mean())
    assert f"income has been missing for {share}% of this group since 09:10 UTC" in cause.finding


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [("income", 0.0, "income has been 0 for"), ("channel", "N0NE", "channel has been 'N0NE' for")],
)
def test_a_stuck_feature_is_named_with_its_value(explained, field, value, words):
    hit = of_victim(DURING, 0.5)
    during = declined(DURING, hit).assign(**{field: DURING[field].mask(hit, value)})
    assert words in explained(during, "di_drift").likeliest.finding


def test_a_shift_that_stays_inside_one_bin_is_seen_by_its_mean(explained):
    def with_income(frame, lift):
        return frame.assign(income=1040 + np.random.default_rng(2).normal(0, 3, len(frame)) + lift)

    hit = of_victim(DURING)
    during = with_income(declined(DURING, of_victim(DURING, 0.5)), 6 * hit)
    cause = explained(during, "di_drift", before=with_income(BEFORE, 0)).likeliest
    assert cause.finding.startswith("The mean of income for this group has been 1,04")


def test_healthy_features_are_not_blamed(explained):
    causes = explained(declined(DURING, of_victim(DURING, 0.5)), "di_drift").causes
    assert [cause.weight for cause in causes if cause.cause == "feature"] == [0]
    assert causes[0].cause == "all_strata"


def test_outcome_rate_names_the_new_value(explained):
    during = DURING.replace({"decision": {"approve": "approved"}})
    found = explained(during, "outcome_rate", model=PLAIN, **WHOLE)
    assert "'approved' is new" in found.likeliest.finding
    assert figures(found)["Favourable rate"] == (pytest.approx(0.65, abs=0.02), 0)


def test_outcome_rate_gives_each_groups_rate(explained):
    during = declined(DURING, of_victim(DURING))
    found = figures(explained(during, "outcome_rate", model=PLAIN, **WHOLE))
    assert found[f"Favourable rate of {VICTIM}"] == (pytest.approx(0.65, abs=0.03), 0)
    assert found["Favourable rate of Capital"] == pytest.approx((0.65, 0.65), abs=0.04)


@pytest.mark.parametrize("days_later", [0, 5])
@pytest.mark.parametrize(("other_stops", "cause"), [(False, "producer"), (True, "source")])
def test_no_data_tells_one_models_stop_from_a_shared_one(
    store, tmp_path, days_later, other_stops, cause
):
    models = [MODEL | {"name": name, "match": {"model": name}} for name in ("loans", "cards")]
    settings, now = settings_in(tmp_path, models=models), NOW + days_later * DAY
    cards = BEFORE if other_stops else pd.concat([BEFORE, DURING])
    log = pd.concat([BEFORE.assign(model="loans"), cards.assign(model="cards")], ignore_index=True)
    load(store, settings, log, now)
    raised = alert(
        signal="no_data", start=ONSET + 50 * 60, end=NOW, onset=ONSET, window=50 * 60, **WHOLE
    )
    store_alerts(store, settings, raised)
    assert explain(settings, store, raised.id, now).likeliest.cause == cause


def test_no_data_says_since_when_and_asks_about_no_campaign(explained):
    found = explained(DURING[:0], "no_data", **WHOLE)
    assert found.during[0] == pytest.approx(ONSET, abs=300)
    assert [cause.cause for cause in found.causes] == ["producer", "period", "clock"]
    assert figures(found)["Decisions an hour"] == (pytest.approx(150, rel=0.05), 0)


def test_no_data_names_the_rejections_that_took_the_decisions_place(explained):
    during = DURING.assign(decision=DURING["decision"].where(DURING.index == len(DURING) - 1))
    during.loc[len(during) - 1, "ts"] = NOW + 60
    cause = explained(during, "no_data", **WHOLE).likeliest
    assert "`missing_outcome`" in cause.finding


def test_a_standing_gap_has_no_before_and_is_compared_like_for_like(explained):
    hit = of_victim(DURING, 0.6)
    during = DURING.assign(channel=np.where(hit | (DURING.index % 10 == 0), "branch", "web"))
    during = declined(during, during["channel"] == "branch")
    found = explained(during, "di_floor", before=BEFORE[:0])
    assert [cause.cause for cause in found.causes[:2]] == ["standing_gap", "mix"]
    assert figures(found)["DI"][0] is None


def test_a_fault_in_one_stratum_has_that_stratums_figures(explained):
    hit = of_victim(DURING) & (DURING["channel"] == "web")
    found = explained(declined(DURING, hit), "di_drift", stratum="channel = web")
    assert (found.likeliest.cause, "web" in found.likeliest.finding) == ("one_stratum", True)
    assert figures(found)["DI in channel = web"] == (pytest.approx(1, abs=0.06), 0)


def test_a_step_of_an_ordered_outcome_has_that_steps_figures(explained):
    hit = of_victim(DURING) & (DURING["decision"] == "refer")
    found = explained(declined(DURING, hit), "di_drift", detail="refer")
    before, during = figures(found)[f"Rate of 'refer' or better of {VICTIM}"]
    assert (before, during) == pytest.approx((0.78, 0.65), abs=0.04)


def test_measure_gap_gives_the_means(explained):
    during = DURING.assign(apr=DURING["apr"] + 2 * of_victim(DURING), version="4.3")
    found = explained(during, "measure_gap", detail="apr")
    assert figures(found)["Gap in apr"] == pytest.approx((0, 2), abs=0.2)
    assert "Version 4.3" in found.likeliest.finding


def test_version_gap_sets_the_versions_side_by_side(explained):
    canary = DURING.index % 5 == 0
    during = declined(DURING, canary & of_victim(DURING))
    during["version"] = np.where(canary, "4.3", "4.2")
    found = explained(during, "version_gap", detail="4.3")
    assert found.likeliest.finding.startswith("Version 4.3 gives 0% of this group")
    assert figures(found)["DI under 4.2"] == (None, pytest.approx(1, abs=0.12))


def test_data_quality_names_a_clock_that_is_ahead(explained, store, tmp_path):
    add_records(store, settings_in(tmp_path), Facet.DELAY, "-32768", 500)
    cause = explained(DURING, "data_quality", **WHOLE).likeliest
    assert cause.cause == "clock"
    assert "4.6 to 9.1 hours ahead" in cause.finding


def test_nothing_is_told_of_the_outcomes_of_a_few(explained):
    few = DURING[DURING["region"] == VICTIM][:3].assign(decision="decline")
    found = explained(pd.concat([DURING[DURING["region"] != VICTIM], few]), "di_drift")
    assert figures(found)[f"Favourable rate of {VICTIM}"][1] is figures(found)["DI"][1] is None
    assert {"chance", "all_strata", "feature"}.isdisjoint(cause.cause for cause in found.causes)


def test_a_slow_drift_is_set_beside_the_first_weeks_and_not_the_latest(explained):
    history = decisions(ONSET - 60 * DAY, ONSET, an_hour=20)
    drifted = of_victim(history, 0.3) & (history["ts"] > ONSET - 30 * DAY)
    during = declined(DURING, of_victim(DURING, 0.3))
    found = explained(during, "di_trend", before=declined(history, drifted), slow=True)
    assert figures(found)["DI"] == pytest.approx((1, 0.7), abs=0.08)


def test_a_slow_drift_is_set_beside_the_level_that_was_closed_as_intended(store, tmp_path):
    settings, accepted = settings_in(tmp_path), ONSET - 30 * DAY
    history = decisions(ONSET - 60 * DAY, ONSET, an_hour=20)
    lowered = declined(history, of_victim(history, 0.3) & (history["ts"] > accepted))
    load(store, settings, pd.concat([lowered, DURING], ignore_index=True), NOW)
    step = alert(id="step", start=accepted, end=accepted + DAY, ended_as="intended")
    drift = alert(signal="di_trend", start=NOW, onset=ONSET, slow=True)
    store_alerts(store, settings, step, drift)
    before, _ = figures(explain(settings, store, drift.id, NOW))["DI"]
    assert before == pytest.approx(0.7, abs=0.08)


def test_no_di_tells_the_outcomes_of_a_tiny_reference(explained):
    is_reference = DURING["region"] == "Capital"
    found = explained(pd.concat([DURING[~is_reference], DURING[is_reference][:3]]), "di_drift")
    assert not [cause for cause in found.causes if "DI went" in cause.finding]


def test_unreadable_times_are_named_beside_as_many_usual_rejections(explained):
    usual = BEFORE.assign(decision=BEFORE["decision"].mask(BEFORE.index % 10 == 0))
    counted = explained(DURING, "data_quality", before=usual, **WHOLE, undated=200)
    assert "have a time that is unreadable" in counted.likeliest.finding


def test_outcome_rate_in_one_stratum_has_that_stratums_rate(explained):
    during = declined(DURING, DURING["channel"] == "web")
    found = explained(during, "outcome_rate", attribute="channel", group="web", reference=None)
    assert found.likeliest.finding == "The change is confined to channel = web."
    assert figures(found)["Favourable rate"] == (pytest.approx(0.65, abs=0.03), 0)
