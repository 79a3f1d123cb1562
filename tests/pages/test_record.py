"""`fairmon incident`, `fairmon plan` and `fairmon report`."""

import re
from datetime import date

import pandas as pd
import pytest
from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

from monitor.config.durations import DAY, HOUR
from monitor.incidents import actions, review
from monitor.incidents.stored import find_alert, incident_of
from tests.pages.alerts import alert, store_alerts
from tests.pages.lender import MODEL, VICTIM, decisions, settings_in
from tests.simulation import MONDAY, load

FEBRUARY = MONDAY + 31 * DAY
QUARTER = "--from", "2024-01-01", "--to", "2024-04-01"
JSON = "--format", "json"


@pytest.fixture
def settings(store, tmp_path):
    settings = settings_in(tmp_path)
    store_alerts(
        store,
        settings,
        alert(id="over", start=FEBRUARY, end=FEBRUARY + DAY, ended_as="recovered"),
        alert(id="part", start=FEBRUARY, end=FEBRUARY + HOUR, part_of="over", signal="di_floor"),
        alert(id="gone", model="retired", start=MONDAY, end=MONDAY + HOUR, ended_as="settings"),
    )
    return settings


@pytest.fixture
def run(fairmon, write, settings):
    config = write("f.yaml", {"store": settings.store, "models": [MODEL]})
    return lambda *arguments: fairmon(*arguments, "-c", config)


def test_a_note_on_any_alert_goes_to_its_incident_with_who_and_why(run):
    link = "http://127.0.0.1:11980/incidents/part#record"
    assert run("incident", "note", link, "--by", "on-call", "--text", "[b]Seen").status == 0
    listed = run("incident", "list", "--model", "loans", *JSON).json["incidents"]
    assert [(each["id"], each["part_of"]) for each in listed] == [("over", None), ("part", "over")]
    (entry,) = listed[0]["record"]
    assert (entry["by"], entry["action"], entry["text"]) == ("on-call", "note", "[b]Seen")
    assert "[b]Seen" in run("incident", "list").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("note", "over", "--by", " ", "--text", "x"), "say who"),
        (("note", "over", "--by", "x", "--text", ""), "say why"),
        (("note", "over", "--by", "x", "--text", "x" * 5000), "limited to"),
        (("note", "over", "--by", "\udcff", "--text", "x"), "not UTF-8"),
        (("note", "nothing", "--by", "x", "--text", "x"), "no incident has the id"),
        (("ack", "over", "--by", "x", "--text", "x"), "has ended"),
        (("list", "--model", "laons"), "no model is named"),
    ],
)
def test_what_cannot_be_recorded_is_refused_with_its_reason(run, arguments, words):
    refused = run("incident", *arguments)
    assert (refused.status, words in refused.error) == (2, True)
    assert not any(each["record"] for each in run("incident", "list", *JSON).json["incidents"])


def test_a_removed_models_incident_is_listed_explained_and_can_be_closed(run):
    listed = run("incident", "list", "--to", "2024-01-02", *JSON).json["incidents"]
    assert [(each["id"], each["ended_as"]) for each in listed] == [("gone", "settings")]
    assert "settings of that time" in run("explain", "gone").out
    why = "--by", "risk", "--text", "Model retired"
    closed = run("incident", "close", "gone", "--as", "fixed", *why, *JSON).json["incident"]
    assert closed["record"][0]["action"] == "fixed"


def test_a_plan_is_in_the_report_of_the_period_that_it_covers(run, monkeypatch):
    monkeypatch.setattr("time.time", lambda: MONDAY - 1)
    period = "--from", "2024-03-01", "--to", "2024-03-02T12:00"
    planned = run("plan", "--model", "loans", *period, "--by", "risk", "--reason", "Move", *JSON)
    monkeypatch.undo()
    assert planned.json["to"] == "2024-03-02T12:00:00Z"
    assert run("report", *QUARTER, *JSON).json["models"][0]["changes"] == [planned.json]


def test_the_report_gives_each_months_figures_and_what_was_decided(run, store, settings, tmp_path):
    january = decisions(MONDAY, FEBRUARY, an_hour=20)
    february = decisions(FEBRUARY, FEBRUARY + 29 * DAY, lost_income=0.5, an_hour=20)
    lone = january[:1].assign(region="Island of one")
    load(store, settings, pd.concat([january, february, lone]), FEBRUARY + 90 * DAY)
    incident = incident_of(store, find_alert(store, "over"))
    actions.act(store, settings, incident, "note", "on-call", "Looking", FEBRUARY + HOUR)
    actions.act(store, settings, incident, "fixed", "risk", "Feed mended", FEBRUARY + 2 * DAY)

    loans, retired = run("report", *QUARTER, "--html", tmp_path / "r.html", *JSON).json["models"]
    by_month = {(each["month"], each["group"]): each for each in loans["comparisons"]}
    rates = (february["decision"] == "approve").groupby(february["region"]).mean()
    fallen = by_month["2024-02", VICTIM]
    assert fallen["di"] == pytest.approx(rates[VICTIM] / rates["Capital"])
    assert (by_month["2024-01", VICTIM]["verdict"], fallen["verdict"]) == ("clear", "below_floor")
    assert "Island of one" not in str(loans) + (tmp_path / "r.html").read_text()
    assert [month["decisions"] for month in loans["months"]] == [len(january) + 1, len(february), 0]
    gap = next(g for g in loans["measures"] if (g["month"], g["group"]) == ("2024-02", VICTIM))
    sides = (DescrStatsW(february["apr"][february["region"] == g]) for g in (VICTIM, "Capital"))
    means = CompareMeans(*sides)
    rounding = means.std_meandiff_separatevar / 5
    assert gap["ci"] == pytest.approx(means.tconfint_diff(usevar="unequal"), abs=rounding)
    (incident,) = loans["incidents"]
    assert (incident["seconds_to_response"], incident["seconds_to_decision"]) == (HOUR, 2 * DAY)
    assert (loans["judged_share"], retired["removed"]) == (0, True)
    text = (tmp_path / "r.html").read_text()
    for words in (
        "1 group below the floor",
        "Closed as fixed by risk after 2 days",
        "fairmon 0.",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("before", "during", "went_live"),
    [(["1", "2"], ["1", "2"], []), (["1"], ["2"], ["2"]), ([], ["1"], [])],
)
def test_only_a_version_that_came_in_the_period_went_live(
    run, store, settings, before, during, went_live
):
    made = [decisions(FEBRUARY - DAY, FEBRUARY, an_hour=5).assign(version=v) for v in before]
    made += [decisions(FEBRUARY, FEBRUARY + DAY, an_hour=5).assign(version=v) for v in during]
    load(store, settings, pd.concat(made, ignore_index=True), FEBRUARY + 2 * DAY)
    told = run("report", "--from", "2024-02-01", "--to", "2024-03-01").out
    assert re.findall(r"Version (\S+) went live", told) == went_live


def test_one_clear_model_does_not_speak_for_another_whose_groups_are_all_unknown(
    fairmon, write, store, tmp_path
):
    models = [MODEL | {"name": name, "attributes": ["sex"]} for name in ("known", "blank")]
    made = decisions(MONDAY, MONDAY + DAY)
    for model, rows in zip(models, (made, made.assign(sex=None)), strict=True):
        settings = settings_in(tmp_path, models=[model])
        load(store, settings, rows, MONDAY + DAY)
    config = write("f.yaml", {"store": settings.store, "models": models})
    told = fairmon("report", *QUARTER, "-c", config).out
    assert "No DI could be worked out for blank." in told
    assert "was clear of the floor" not in told


def test_months_that_are_clear_do_not_speak_over_an_alert_of_the_floor(run, store, settings):
    load(store, settings, decisions(FEBRUARY, FEBRUARY + 2 * DAY), FEBRUARY + 2 * DAY)
    told = " ".join(run("report", *QUARTER).out.split())
    assert "1 incident found one below it for a time" in told


def test_a_period_without_decisions_is_not_called_clear(run):
    assert "Cannot tell." in run("report", *QUARTER).out
    assert "has not begun" in run("report", "--from", "2999-01-01").error


def test_time_judged_counts_only_the_spans_within_the_period():
    found = review.ModelReview("loans", None, (0, 100), [], [], judged=[(10, 30), (50, 100)])
    assert (found.judged_share(0, 100), found.judged_share(20, 60)) == (0.7, 0.5)
    assert found.unjudged == [(0, 10), (30, 50)]


@pytest.mark.parametrize("today", [date(2026, 1, 1), date(2026, 3, 31)])
def test_the_default_period_is_the_last_whole_quarter(today):
    assert review.last_quarter(today) == ("2025-10-01", "2026-01-01")
