"""How alerts go on, end and come back: by themselves, by people's word, and past edits."""

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.signals import evaluator
from tests.cases.logs import (
    GROUPS,
    counted,
    day,
    decided_at,
    decisions,
    during,
    fallen,
    hourly,
    some,
)
from tests.cases.product import MODEL, having, model_with, pages

ONSET = day(14)
VERSIONED = {"fields": {"version": "version"}}


def listed(daemon, **wanted):
    """All alerts on record, as JSON."""
    alerts = daemon.command("incident", "list")["incidents"]
    return [alert for alert in alerts if wanted.items() <= alert.items()]


def close(daemon, alert, how):
    daemon.command("incident", "close", alert.id, "--as", how, "--by", "on-call", "--text", "why")
    daemon.evaluate()


def notifying(daemon, **labels):
    found = daemon.samples("fairmon_incident_open", **labels)
    return sorted((each.labels["signal"], each.labels["group"]) for each in found)


def leading_page(daemon):
    (page,) = pages(daemon.firing(), part_of=None)
    return page


def moment(time):
    return pd.Timestamp(time, unit="s").strftime("%Y-%m-%dT%H:%M:%SZ")


def falling(days=16, since=ONSET, fall=0.4, per_day=6000):
    log = decisions(days, per_day)
    return fallen(log, during(log, since, group="a"), fall)


@pytest.mark.parametrize("history", [7, 10])
def test_a_group_that_vanishes_for_good_has_one_open_alert(backtest, history):
    log = hourly(decisions(60))
    alerts = backtest(log[~during(log, day(history), group="b")])["alerts"]
    assert [alert.end for alert in having(alerts, signal="sample_size", group="b")] == [None]


def test_a_lower_volume_steps_down_to_a_ticket_and_is_never_ok(daemon_at):
    log = decisions(45)
    log = hourly(log[~some(during(log, day(28)), 0.75)])
    daemon = daemon_at(day(28), log)
    daemon.run(log, day(44), 2 * DAY)
    page, ticket = listed(daemon, signal="sample_size")
    assert (page["severity"], page["ended_as"]) == ("page", "stepped_down")
    assert (ticket["severity"], ticket["follows"], ticket["end"]) == ("ticket", page["id"], None)
    assert (ticket["start"], ticket["onset"]) == (page["end"], page["onset"])
    assert daemon.states("sample_size")[""] == "out_of_band"
    assert notifying(daemon, severity="page") == []


def with_canary(since, end, per_day=100_000, fall=0.55):
    log = decisions((end - day(14)) / DAY, per_day, start=day(14)).assign(version="1")
    log.loc[some(during(log, since), 0.2), "version"] = "2"
    history = hourly(decisions(14, per_day).assign(version="1"))
    return pd.concat([history, fallen(log, during(log, since, group="a", version="2"), fall)])


@pytest.mark.parametrize("how", ["fixed", "false_alarm"])
@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_a_closed_release_is_raised_again_if_it_keeps_running(daemon_at, how, is_withdrawn):
    log, closed = with_canary(day(14), day(14, 8)), day(14, 2) + 20 * MINUTE
    if is_withdrawn:
        log = log[~during(log, closed + MINUTE, version="2")]
    daemon = daemon_at(day(14), log, **VERSIONED)
    daemon.run(log, closed, HOUR)
    first = leading_page(daemon)
    assert "has ended" not in daemon.page("/v1/status")
    close(daemon, first, how)
    daemon.run(log, day(14, 8), HOUR)
    again = listed(daemon, signal="version_gap", end=None)
    assert [alert["follows"] for alert in again] == ([] if is_withdrawn else [first.id])


@pytest.mark.slow
def test_a_release_that_was_intended_stays_silent_as_it_grows_but_a_further_fall_pages(daemon_at):
    log = with_canary(day(14), day(14, 20))
    grown = some(during(log, day(14, 8), version="1"), 0.7, seed=1)
    log = fallen(log.assign(version=log.version.mask(grown, "2")), grown & (log.group == "a"), 0.55)
    log = fallen(log, during(log, day(14, 16), group="a"), 0.6)
    daemon = daemon_at(day(14), log, **VERSIONED)
    assert any(daemon.firing() for _ in daemon.follow(log, day(14, 4), 5 * MINUTE))
    assert having(daemon.firing(), signal="di_drift") == []
    close(daemon, leading_page(daemon), "intended")
    for _ in daemon.follow(log, day(14, 16), 20 * MINUTE):
        assert notifying(daemon, severity="page") == []
    daemon.run(log, day(14, 17), 20 * MINUTE)
    assert notifying(daemon, severity="page") == [("di_drift", "a")]


@pytest.mark.slow
@pytest.mark.parametrize("after", [0, 3, 20])
def test_a_quick_acceptance_does_not_hide_the_next_fall(daemon_at, after):
    rng, start = np.random.default_rng(after), day(14, 10) + 7 * MINUTE

    def minutes(first, count, rate):
        sizes = {"r": (2000, 0.6), "a": (1000, rate)}
        return pd.concat(
            counted(time, **{name: (rng.binomial(n, p), n) for name, (n, p) in sizes.items()})
            for time in first + MINUTE * np.arange(count)
        )

    hours = [
        counted(
            day(0, hour),
            r=(rng.binomial(120_000, 0.6), 120_000),
            a=(rng.binomial(60_000, 0.6), 60_000),
        )
        for hour in range(14 * 24 + 10)
    ]
    daemon = daemon_at(start, pd.concat([*hours, minutes(day(14, 10), 7, 0.6)]))
    first_fall = minutes(start, 60, 0.51)
    assert any(daemon.firing() for _ in daemon.follow(first_fall, start + 20 * MINUTE, MINUTE))
    close(daemon, leading_page(daemon), "intended")
    daemon.run(first_fall, daemon.now + after * MINUTE, MINUTE)
    assert daemon.firing() == []
    daemon.run(minutes(daemon.now, 10, 0.42), daemon.now + 10 * MINUTE, MINUTE)
    assert notifying(daemon, severity="page") == [("di_drift", "a")]


@pytest.mark.parametrize("hours_between", [0, 12])
def test_the_last_of_two_closings_stands(daemon_at, hours_between):
    log = falling(18)
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 12), 4 * HOUR)
    page = leading_page(daemon)
    close(daemon, page, "false_alarm")
    daemon.run(log, daemon.now + hours_between * HOUR, 4 * HOUR)
    close(daemon, page, "intended")
    for _ in daemon.follow(log, day(17), 8 * HOUR):
        assert pages(daemon.firing()) == []


def test_a_drift_that_goes_on_after_its_closing_follows_the_first_with_its_onset(daemon_at):
    onset = day(14, 9) + 37 * MINUTE
    log = falling(15, onset, fall=0.9, per_day=50_000)
    daemon = daemon_at(day(14, 9), log)
    daemon.run(log, day(14, 11), 30 * MINUTE)
    first = leading_page(daemon)
    close(daemon, first, "fixed")
    daemon.run(log, day(14, 12), 30 * MINUTE)
    old, new = listed(daemon, signal="di_drift")
    assert (new["follows"], new["onset"], old["onset"]) == (first.id, *[moment(onset)] * 2)
    assert f"incidents/{old['id']}" in daemon.page(f"/incidents/{new['id']}")
    assert f"incidents/{new['id']}" in daemon.page(f"/incidents/{old['id']}")


def test_a_new_fault_long_after_a_closing_follows_nothing(daemon_at):
    log = decisions(20, 6000)
    log = fallen(
        log, during(log, day(14), day(14, 8), group="a") | during(log, day(19), group="a"), 0.7
    )
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 8), 4 * HOUR)
    close(daemon, leading_page(daemon), "fixed")
    daemon.run(log, day(20), DAY)
    assert [alert["follows"] for alert in listed(daemon, signal="di_drift")] == [None, None]


def test_an_outage_that_goes_on_after_its_closing_is_raised_again(daemon_at):
    log = decisions(15)
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 6), 3 * HOUR)
    daemon.evaluate(day(14, 10))
    first = leading_page(daemon)
    close(daemon, first, "fixed")
    daemon.evaluate(day(14, 14))
    assert [alert["follows"] for alert in listed(daemon, signal="no_data", end=None)] == [first.id]


RENAMED = model_with(attributes=[{"field": "tier", "reference": "r"}], aliases={"tier": ["group"]})
MISTYPED = model_with(outcome={"field": "approved", "favorable": [11]})


@pytest.mark.parametrize(
    "edits", [[RENAMED], [MISTYPED, MODEL], [model_with(attributes=["n"]), MODEL]]
)
def test_an_incident_goes_on_past_an_edit_that_keeps_its_subject_or_is_undone(daemon_at, edits):
    log = falling()
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 12), 4 * HOUR)
    page = leading_page(daemon)
    for model in edits:
        daemon.configure(models=[model])
        daemon.reload()
        daemon.deliver(log, daemon.now + MINUTE)
    for _ in daemon.follow(log, day(15), 3 * HOUR):
        assert leading_page(daemon).id == page.id
    assert "do not read the counts" not in daemon.page(f"/incidents/{page.id}")


def test_a_mistyped_floor_is_no_recovery(daemon_at):
    log = falling(since=day(0))
    daemon = daemon_at(day(14), log)
    for floor, ending in ((0.08, "settings"), (0.8, None)):
        daemon.configure(models=[model_with(floor=floor)])
        daemon.reload()
        daemon.deliver(log, daemon.now + 2 * HOUR)
        assert [alert["ended_as"] for alert in listed(daemon)] == [ending]


def test_a_steps_floor_ticket_ends_with_the_order(daemon_at):
    log = decisions(15)
    refers = np.random.default_rng(0).random(len(log)) < np.where(log.group == "a", 0, 0.9)
    log["decision"] = np.select([log.approved == 1, refers], ["yes", "refer"], "no")
    ordered = {"field": "decision", "order": ["no", "refer", "yes"]}
    daemon = daemon_at(day(14), log, outcome=ordered)
    assert notifying(daemon) == [("di_floor", "a")]
    daemon.configure(models=[model_with(outcome={"field": "decision", "favorable": ["yes"]})])
    daemon.reload()
    daemon.deliver(log, day(14, 1))
    assert [alert["ended_as"] for alert in listed(daemon)] == ["settings"]


def test_a_gap_ends_unjudged_four_weeks_after_its_group_and_the_loss_stays_open(backtest):
    log = hourly(falling(230, day(28), per_day=1000, fall=0.6))
    alerts = backtest(log[~during(log, day(31), group="a")])["alerts"]
    ends = {alert.signal: alert.end for alert in having(alerts, group="a")}
    assert ends.pop("sample_size") is None
    assert ends == pytest.approx(
        dict.fromkeys(("di_drift", "di_floor"), day(31) + 4 * WEEK), abs=HOUR
    )


def test_a_thin_release_gets_one_verdict_from_the_audit_the_backtest_and_the_daemon(
    daemon_at, backtest
):
    log = decisions(100, 30, {"r": (0.5, 0.6), "a": (0.5, 0.6)}).assign(version="1")
    log.loc[some(during(log, day(58)), 0.4), "version"] = "2"
    log = fallen(log, during(log, 0, group="a", version="2"), 0.7)
    daemon = daemon_at(day(100), log, **VERSIONED)

    def of_group(rows):
        (row,) = [row for row in rows if row["group"] == "a"]
        return row["verdict"], np.round([row["new_di"], *row["ci"]], 9).tolist()

    audited = daemon.command("audit", "--from", "2024-01-01", "--versions", "1", "2")["versions"]
    live = daemon.http.get("/v1/releases/loans").json()["versions"]
    assert of_group(live)[0] == "worse"
    assert of_group(live) == of_group(audited)
    assert of_group(live) == of_group(backtest(log, **VERSIONED)["models"][0]["versions"])


@pytest.mark.parametrize("seed", range(8))
def test_one_groups_fall_is_one_incident_about_that_group(backtest, seed):
    log = decisions(16, 20_000, {"r": (0.3, 0.6), "a": (0.7, 0.6)}, seed=seed)
    log = fallen(log, during(log, day(14, 9), group="a"), 0.9)
    alerts = backtest(log[log.ts < day(14, 20)], "--every", "1m")["alerts"]
    assert [(page.signal, page.group) for page in pages(alerts, part_of=None)] == [
        ("di_drift", "a")
    ]


def test_everybodys_fall_is_still_told_beside_one_groups(backtest):
    log = falling(18, fall=0.9)
    alerts = backtest(fallen(log, during(log, day(16)), 0.7))["alerts"]
    assert {page.signal for page in pages(alerts, part_of=None)} == {"di_drift", "outcome_rate"}


def test_deleted_hours_are_no_outage(daemon_at):
    log = decisions(22)
    daemon = daemon_at(day(20), log)
    daemon.run(log, day(21, 12), 6 * HOUR)
    period = "--from", moment(day(20, 20)), "--to", moment(day(21, 4))
    daemon.command("counts", "delete", "--model", "loans", *period, "--by", "me", "--reason", "bad")
    daemon.run(log, day(21, 18), 3 * HOUR)
    assert listed(daemon) == []


@pytest.mark.parametrize("ahead", [3 * HOUR, 30 * DAY])
@pytest.mark.parametrize("restarts", [False, True])
def test_what_a_clock_that_ran_ahead_raised_is_withdrawn(daemon_at, ahead, restarts):
    log = falling(since=day(14, 14))
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 12), 6 * HOUR)
    daemon.evaluate(day(14, 12) + ahead)
    assert notifying(daemon) == [("no_data", "")]
    daemon.restart(at=day(14, 12)) if restarts else daemon.evaluate(day(14, 12))
    assert listed(daemon) == []
    daemon.run(log, day(15, 6), 3 * HOUR)
    assert notifying(daemon) == [("di_drift", "a")]
    assert daemon.value("fairmon_evaluation_failures_total") == 0


def test_a_week_without_a_daemon_was_not_judged(daemon_at):
    log = decisions(29)
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(17), 12 * HOUR)
    daemon.restart(at=day(24))
    daemon.post(log[during(log, day(17), day(24))])
    daemon.run(log, day(28), 12 * HOUR)
    (model,) = daemon.command("report", "--from", "2024-01-15", "--to", "2024-01-29")["models"]
    assert model["judged_share"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("hours", "signal", "most"), [(0, "di_drift", 1), (24, "no_data", 3)])
def test_healthy_monthly_batches_keep_to_the_budget(backtest, hours, signal, most):
    """It takes two pauses and a new baseline to learn that a batch which lasts a day is monthly."""
    groups, false_pages = GROUPS | {"a": (0.3, 0.39)}, []
    for seed in range(9):
        months = pd.date_range("2024-01-01 02:00", periods=12, freq="MS").as_unit("s").asi8
        times = months[:, None] + np.linspace(0, hours * HOUR, 9000)
        log = hourly(decided_at(times.ravel(), groups, seed))
        false_pages.append(len(pages(backtest(log)["alerts"], signal=signal, part_of=None)))
    assert np.mean(false_pages) <= most, false_pages


def test_an_overcharged_reference_is_one_page_that_names_it(backtest):
    log = decisions(16)
    log["apr"] = np.random.default_rng(0).normal(9, 2, len(log)) + during(log, ONSET, group="r")
    (page,) = pages(backtest(log, measures=[{"field": "apr", "better": "lower"}])["alerts"])
    assert (page.group, page.end) == ("r", None)
    assert page.evidence["value"] >= page.evidence["upper"] > 0


def test_a_page_is_not_accepted_with_a_lesser_incident_that_was_closed_before_it_fired(daemon_at):
    log = decisions(16, 6000)
    log = log[~some(during(log, day(14), group="a"), 0.6)]
    log = fallen(log, during(log, day(14, 4), group="a"), 0.35)
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 6), 2 * HOUR)
    assert {alert.signal for alert in daemon.firing()} == {"sample_size"}
    close(daemon, leading_page(daemon), "intended")
    daemon.run(log, day(15, 12), 6 * HOUR)
    assert notifying(daemon, severity="page") == [("di_drift", "a")]


def test_the_first_fall_stays_open_when_a_deeper_one_is_mended(backtest):
    log = falling(20, fall=0.25, per_day=20_000)
    alerts = backtest(fallen(log, during(log, day(15), day(19), group="a"), 0.95))["alerts"]
    assert [alert.end is None for alert in having(alerts, signal="di_drift")] == [True, False]


def test_a_fall_at_one_step_is_raised_while_an_alert_about_the_group_is_open(backtest):
    groups = {"r": (0.5, 0.1), "a": (0.5, 0.1)}
    log = decisions(18, 20_000, groups)
    log["decision"] = np.where(some(log.approved == 0, 0.9), "refer", "no")
    log.loc[log.approved == 1, "decision"] = "yes"
    log.loc[some(during(log, ONSET, group="a", decision="yes"), 0.5), "decision"] = "refer"
    log.loc[some(during(log, day(17), group="a", decision="refer"), 0.5), "decision"] = "no"
    outcome = {"field": "decision", "order": ["no", "refer", "yes"]}
    first, second = having(backtest(hourly(log), outcome=outcome)["alerts"], signal="di_drift")
    assert (first.evidence["detail"], first.end) == (None, None)
    assert (second.evidence["detail"], second.part_of) == ("refer", None)
    assert day(17) < second.start <= day(17, 3)


def test_a_groups_fall_is_raised_while_an_alert_about_the_reference_is_open(backtest):
    log = decisions(18, 20_000)
    log = fallen(log, during(log, ONSET, group="r"), 0.3)
    log = fallen(log, during(log, day(17), group="b"), 0.8)
    leaders = pages(backtest(hourly(log))["alerts"], part_of=None)
    assert [(one.group, one.end) for one in leaders] == [("r", None), ("b", None)]


def test_harm_whose_first_day_is_deleted_and_loaded_again_has_not_recovered(daemon_at):
    log = falling(days=16, since=day(14, 12), per_day=60_000)
    daemon = daemon_at(day(14), pd.concat([hourly(log[log.ts < day(14)]), log[log.ts >= day(14)]]))
    daemon.run(log, day(15, 20), 4 * HOUR)
    period = "--model", "loans", "--from", moment(day(14)), "--to", moment(day(15))
    page = leading_page(daemon)
    daemon.command("counts", "delete", *period, "--by", "on-call", "--reason", "why")
    daemon.evaluate()
    daemon.backfill(log[during(log, day(14), day(15))])
    daemon.evaluate(daemon.now + MINUTE)
    assert [alert["ended_as"] for alert in listed(daemon, id=page.id)] == [None]


@pytest.mark.parametrize(("until", "ended_as"), [(day(15), "deleted"), (day(16), None)])
def test_the_floors_alert_ends_with_its_decisions_unless_others_show_it(daemon_at, until, ended_as):
    log = decisions(16, 6000)
    log = hourly(fallen(log, during(log, day(14, 2), until, group="a"), 0.7))
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(15) if ended_as else day(15, 12), 6 * HOUR)
    firing = [alert.id for alert in daemon.firing() if alert.signal == "di_floor"]
    period = "--model", "loans", "--from", moment(day(14)), "--to", moment(day(15))
    daemon.command("counts", "delete", *period, "--by", "on-call", "--reason", "why")
    daemon.evaluate(daemon.now + MINUTE)
    assert [alert["ended_as"] for one in firing for alert in listed(daemon, id=one)] == [ended_as]


def test_harm_that_is_deleted_and_loaded_again_is_raised_again(daemon_at):
    log = decisions(16, 6000)
    log = hourly(fallen(log, during(log, day(14, 2), group="a"), 0.7))
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(15), 6 * HOUR)
    before = {(alert.signal, alert.severity) for alert in daemon.firing()}
    period = "--model", "loans", "--from", moment(day(14)), "--to", moment(day(15))
    daemon.command("counts", "delete", *period, "--by", "on-call", "--reason", "why")
    daemon.evaluate(daemon.now + MINUTE)
    assert daemon.firing() == []
    daemon.backfill(log[during(log, day(14), day(15))])
    daemon.evaluate(daemon.now + MINUTE)
    assert {(alert.signal, alert.severity) for alert in daemon.firing()} == before
    assert notifying(daemon) == [("di_drift", "a")]
    assert daemon.command("record", "verify")["problems"] == []


def test_the_floors_page_steps_down_when_what_made_it_one_is_deleted(daemon_at):
    log = decisions(16, 6000, GROUPS | {"a": (0.3, 0.39)})
    log = hourly(fallen(log, during(log, day(14, 2), day(15), group="a"), 0.9))
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(15, 12), 6 * HOUR)
    assert pages(daemon.firing(), signal="di_floor")
    period = "--model", "loans", "--from", moment(day(14)), "--to", moment(day(15))
    daemon.command("counts", "delete", *period, "--by", "on-call", "--reason", "why")
    daemon.evaluate(daemon.now + MINUTE)
    assert [alert.severity for alert in having(daemon.firing(), signal="di_floor")] == ["ticket"]


def test_a_lower_volume_that_leads_an_outage_does_not_leave_it_to_page_anew(backtest):
    log = decisions(80, 1000)
    log = log[~(some(during(log, day(50)), 0.9) | during(log, day(65), day(79)))]
    alerts = pages(backtest(hourly(log))["alerts"])
    assert having(alerts, signal="no_data")
    assert [page.start // DAY * DAY for page in having(alerts, part_of=None)] == [day(50), day(65)]


def test_a_fall_is_not_left_to_di_while_the_reference_is_absent(backtest):
    log = decisions(40)
    log = fallen(log[~during(log, day(30), group="r")], during(log, day(38), group="b"), 1)
    (page,) = pages(backtest(hourly(log))["alerts"], signal="outcome_rate")
    assert day(38) < page.start < day(39)


@pytest.mark.parametrize(("others_lose", "incidents"), [(0.3, 1), (0.7, 2)])
def test_the_volume_that_a_group_has_lost_is_not_paged_again(backtest, others_lose, incidents):
    log = decisions(38, 20_000)
    log = log[~some(during(log, day(35), group="a"), 0.95)]
    log = log[~some(during(log, day(37)), others_lose)]
    alerts = pages(backtest(hourly(log))["alerts"], signal="sample_size")
    assert {alert.group for alert in alerts} == {"a", None}
    assert len(having(alerts, part_of=None)) == incidents


def test_a_slight_fall_of_the_others_does_not_make_one_groups_everybodys(backtest):
    log = decisions(16, 20_000)
    log = fallen(fallen(log, during(log, day(15), group="a"), 0.95), during(log, day(15)), 0.12)
    assert {(one.signal, one.group) for one in pages(backtest(hourly(log))["alerts"])} == {
        ("di_drift", "a"),
        ("di_floor", "a"),
    }


def test_a_false_alarm_is_not_learned_as_normal_before_it_could_come_back(daemon_at):
    log = decisions(41, 8000)
    log = hourly(fallen(log, during(log, day(8)), 0.75))
    daemon = daemon_at(day(40), log)
    first = leading_page(daemon)
    close(daemon, first, "false_alarm")
    daemon.run(log, day(40, 6), HOUR)
    assert [alert["follows"] for alert in listed(daemon, end=None)] == [first.id]


def test_a_fall_in_both_versions_as_a_canary_begins_is_not_the_canarys(daemon_at):
    began = day(14, 1) + 49 * MINUTE
    log = with_canary(began, day(14, 3), per_day=400_000, fall=0)
    log = fallen(log, during(log, began, group="b"), 0.8)
    daemon = daemon_at(day(14), log, **VERSIONED)
    daemon.run(log, day(14, 3), 10 * MINUTE)
    assert listed(daemon, signal="version_gap") == []
    assert leading_page(daemon).group == "b"


def test_a_page_goes_on_under_another_reference_that_shows_its_gap_too(daemon_at):
    log = falling()
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 12), 4 * HOUR)
    page = leading_page(daemon)
    daemon.configure(models=[model_with(attributes=[{"field": "group", "reference": "b"}])])
    daemon.reload()
    for _ in daemon.follow(log, day(15), 3 * HOUR):
        assert leading_page(daemon).id == page.id


def test_a_gap_that_the_new_reference_shares_ends_with_the_settings_and_is_back_with_them(
    daemon_at,
):
    log = falling()
    log = fallen(log, during(log, ONSET, group="b"), 0.4)
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(15), 6 * HOUR)
    (page,) = pages(daemon.firing(), signal="di_drift", group="a")
    for reference, ending in (("b", "settings"), ("r", None)):
        attributes = [{"field": "group", "reference": reference}]
        daemon.configure(models=[model_with(attributes=attributes)])
        daemon.reload()
        daemon.deliver(log, daemon.now + 2 * MINUTE)
        assert [alert["ended_as"] for alert in listed(daemon, id=page.id)] == [ending]


def test_what_is_left_after_a_partial_repair_follows_the_page(daemon_at):
    log = falling(19, fall=0.15, per_day=20_000)
    log = hourly(fallen(log, during(log, ONSET, day(15), group="a"), 0.8))
    first, rest = listed(daemon_at(day(19), log), signal="di_drift")
    assert (first["ended_as"], rest["follows"], rest["end"]) == ("recovered", first["id"], None)


def test_one_groups_fall_in_one_stratum_is_one_page(backtest):
    log = decisions(16, 20_000)
    log["region"] = np.random.default_rng(0).choice(["east", "west", "north"], len(log))
    log = fallen(log, during(log, ONSET, group="a", region="east"), 0.9)
    alerts = backtest(hourly(log), strata=["region"])["alerts"]
    assert [(one.signal, one.group) for one in pages(alerts, part_of=None)] == [("di_drift", "a")]


@pytest.mark.parametrize("how", ["fixed", "false_alarm"])
def test_a_closing_is_no_recovery_until_decisions_show_one(daemon_at, how):
    log = decisions(16, 6000)
    log = fallen(log, during(log, ONSET, day(14, 12), group="a"), 0.95)
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 12), 4 * HOUR)
    close(daemon, leading_page(daemon), how)
    signals = "di_drift", "di_floor"
    assert [daemon.states(signal)["a"] for signal in signals] == ["inconclusive"] * 2
    daemon.run(log, day(15, 13), 12 * HOUR)
    assert {daemon.states(signal)["a"] for signal in signals} <= {"recovered", "ok"}


def test_the_old_mix_is_no_change_when_a_group_is_back_after_five_weeks(backtest):
    log = hourly(decisions(120, 6000))
    alerts = backtest(log[~during(log, day(70), day(103), group="b")])["alerts"]
    assert [one for one in having(alerts, signal="group_mix") if one.start > day(103)] == []


def test_a_gap_that_is_still_there_when_its_group_returns_follows_the_unjudged_one(daemon_at):
    log = falling(52, fall=0.6, per_day=3000)
    log = hourly(log[~during(log, day(16), day(50), group="a")])
    first, second = listed(daemon_at(day(52), log), signal="di_drift")
    assert (first["ended_as"], second["follows"]) == ("unjudged", first["id"])


def test_a_slight_release_pages_once_it_is_grave(backtest):
    log = with_canary(day(14), day(16), per_day=600_000, fall=0.04)
    log = fallen(log, during(log, day(15, 12), group="a", version="2"), 0.9)
    alerts = having(backtest(hourly(log), **VERSIONED)["alerts"], signal="version_gap")
    assert [alert.severity for alert in alerts if alert.group == "a"][-2:] == ["ticket", "page"]


def test_a_floor_tickets_present_figure_is_under_the_floor(daemon_at):
    log = falling(15, day(14, 12), fall=0.6, per_day=60_000)
    daemon = daemon_at(day(14, 12), log)
    daemon.run(log, day(14, 14), 30 * MINUTE)
    (ticket,) = [one for one in daemon.status()["alerts"] if one["signal"] == "di_floor"]
    assert ticket["present"]["value"] < 0.8


def test_a_deletion_during_an_evaluation_is_no_outage(daemon_at, monkeypatch):
    log = decisions(22)
    daemon = daemon_at(day(21, 12), log)
    period = "--model", "loans", "--from", moment(day(20, 20)), "--to", moment(day(21, 4))
    resumed = evaluator.resumed

    def deleting_first(*arguments):
        monkeypatch.undo()
        daemon.command("counts", "delete", *period, "--by", "me", "--reason", "bad")
        return resumed(*arguments)

    monkeypatch.setattr(evaluator, "resumed", deleting_first)
    daemon.restart()
    daemon.run(log, day(21, 18), 3 * HOUR)
    assert listed(daemon) == []


def test_weeks_that_were_closed_as_a_false_alarm_do_not_hide_the_next_fault(daemon_at):
    log = hourly(decisions(82, 6000))
    log = log[~(during(log, day(30), day(47), group="b") | during(log, day(80), group="b"))]
    daemon = daemon_at(day(49), log)
    (first,) = pages(daemon.incidents(), signal="sample_size")
    close(daemon, first, "false_alarm")
    daemon.run(log, day(82), 11 * DAY)
    assert notifying(daemon) == [("sample_size", "b")]


def test_a_second_long_loss_of_volume_is_a_ticket_and_a_far_deeper_one_pages(backtest):
    log = decisions(130)
    losses = (day(42), day(58), 0.6), (day(84), day(94), 0.6), (day(124), day(130), 0.9)
    for start, end, loss in losses:
        log = log[~some(during(log, start, end), loss)]
    alerts = having(backtest(hourly(log))["alerts"], signal="sample_size")
    raised = [
        {one.severity for one in alerts if start < one.start < end} for start, end, _ in losses
    ]
    assert "page" in raised[0] & raised[2]
    assert raised[1] == {"ticket"}


def test_the_empty_hours_of_a_thin_models_loss_are_part_of_that_loss(backtest):
    log = decided_at(np.random.default_rng(0).uniform(day(0), day(94), 94 * 300))
    for start, end, loss in (day(42), day(58), 0.6), (day(84), day(94), 0.95):
        log = log[~some(during(log, start, end), loss)]
    alerts = having(backtest(hourly(log))["alerts"], signal="sample_size", severity="page")
    assert [one for one in alerts if day(84) < one.start < day(87)]


def test_the_pauses_of_a_lower_volume_are_no_outages_but_its_end_is(backtest):
    log = decisions(70, 300)
    log = log[~(some(during(log, day(56, 9)), 0.9) | during(log, day(61), day(66)))]
    alerts = backtest(log, "--every", "10m")["alerts"]
    (outage,) = pages(alerts, signal="no_data")
    assert day(61) < outage.start < day(62)
    assert [page.start // DAY * DAY for page in pages(alerts, part_of=None)] == [day(56), day(61)]


def test_an_outage_after_an_old_history_expects_the_volume_that_it_had(daemon_at):
    daemon = daemon_at(day(40), decisions(21, 24_000))
    daemon.evaluate(day(42))
    (outage,) = daemon.status()["alerts"]
    assert outage["evidence"]["expected"] > 10
    assert outage["present"]["expected"] == pytest.approx(24_000, rel=0.05)


def test_a_backlog_after_weeks_of_downtime_ends_no_alert(daemon_at):
    log = hourly(falling(52, fall=0.6, per_day=3000))
    daemon = daemon_at(day(16), log)
    daemon.restart(day(50))
    daemon.evaluate()
    daemon.run(log, day(50, 2), HOUR)
    assert [alert["end"] for alert in listed(daemon, signal="di_drift")] == [None]


def test_a_level_that_is_accepted_on_a_day_off_is_that_of_the_days_before(daemon_at):
    log = decisions(8, 20_000)
    log = fallen(log, during(log, 0, group="a"), 0.6)
    log = fallen(log, during(log, day(7), group="a"), 0.8)
    log = hourly(log[~during(log, day(5), day(7))])
    daemon = daemon_at(day(6, 20), log)
    (page,) = listed(daemon, signal="di_floor", severity="page", end=None)
    daemon.command("incident", "close", page["id"], "--as", "intended", "--by", "x", "--text", "y")
    daemon.run(log, day(7, 12), 12 * HOUR)
    assert listed(daemon, signal="di_floor", severity="page", end=None)
