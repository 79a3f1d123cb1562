"""Harm that is old, deep, planned or inside a release is raised all the same."""

import numpy as np
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.daemon import evaluation
from monitor.errors import InputError
from monitor.store import record
from tests.cases.logs import day, decisions, during, fallen, hourly, some
from tests.cases.product import having, model_with, models_for, pages
from tests.cases.test_alert_life import (
    VERSIONED,
    close,
    falling,
    leading_page,
    listed,
    moment,
    notifying,
)

WHY = "--by", "risk", "--reason", "why"
APR = [{"field": "apr", "better": "lower"}]
ORDERED = {"field": "decision", "order": ["decline", "refer", "approve"]}


def harmed(days, since, fall=0.15, ramp=1):
    log = decisions(days, 3000)
    depth = fall * np.clip((log.ts - day(since)) / (ramp * DAY), 0, 1) * (log.group == "a")
    refused = np.random.default_rng(1).random(len(log)) < depth
    return hourly(log.assign(approved=log.approved.mask(refused, 0)))


def still_open(alerts):
    return {(alert.signal, alert.group, alert.severity) for alert in alerts if alert.end is None}


@pytest.mark.parametrize(("days", "ramp"), [(240, 1), (270, 180), (200, 1)])
def test_old_harm_is_open_as_in_the_backtest(daemon_at, backtest, days, ramp):
    log = harmed(days, 90, ramp=ramp)
    expected = still_open(backtest(log)["alerts"])
    assert "a" in {group for _, group, _ in expected}
    assert still_open(daemon_at(day(days), log).firing()) == expected


def test_older_history_is_replayed_and_only_what_is_still_wrong_notifies(daemon_at):
    log = harmed(202, 90)
    log = log[~during(log, day(40), day(42), group="b")]
    daemon = daemon_at(day(200), log[log.ts >= day(120)])
    daemon.run(log, day(201), 12 * HOUR)
    assert daemon.firing() == []
    daemon.backfill(log[log.ts < day(120)])
    daemon.evaluate()
    assert notifying(daemon) == [("di_drift", "a")]
    assert [alert["ended_as"] for alert in listed(daemon, signal="sample_size")] == ["recovered"]


@pytest.mark.parametrize("how", [None, "fixed", "intended"])
def test_a_replay_leaves_the_record_and_what_was_accepted(daemon_at, how):
    log = decisions(203, 3000)
    log = fallen(log, during(log, day(90), group="a"), 0.15)
    log = hourly(fallen(log, during(log, day(190), group="a"), 0.25))
    daemon = daemon_at(day(200), log[log.ts >= day(120)])
    page = leading_page(daemon)
    if how:
        close(daemon, page, how)
    (before,) = listed(daemon, id=page.id)
    daemon.backfill(log[log.ts < day(120)])
    daemon.run(log, day(203), DAY)
    (after,) = listed(daemon, id=page.id)
    assert after | {name: before[name] for name in ("impact", "worst")} == before
    told = {None: 1, "fixed": 2, "intended": 0}  # after `fixed`, each of the two falls is news
    assert notifying(daemon, severity="page") == [("di_drift", "a")] * told[how]


def test_other_models_are_evaluated_during_a_replay(daemon_at, monkeypatch):
    monkeypatch.setattr(evaluation, "_REPLAY_SECONDS", 1e-9)
    live = decisions(15, 6000, start=day(186))
    live = fallen(live, during(live, day(200), group="a"), 0.4)
    models, (old, live) = models_for({"old": harmed(200, 90), "live": live})
    daemon = daemon_at(day(200), live, models=models)
    daemon.backfill(old)
    daemon.now = day(200, 12)
    daemon.post(live[during(live, day(200), daemon.now)])
    assert daemon._daemon.evaluation.run()
    assert {alert.model for alert in daemon.firing()} == {"live"}
    assert daemon.states("di_drift", model="old") == {"": "learning"}
    daemon.evaluate()
    assert {alert.model for alert in pages(daemon.firing())} == {"live", "old"}


def accept(daemon, first, last):
    daemon.command("baseline", "accept", "--from", moment(first), "--to", moment(last), *WHY)
    daemon.evaluate(daemon.now + 15)


@pytest.mark.parametrize("was_accepted", [False, True])
def test_accepted_healthy_months_are_held_against_the_present_at_once(daemon_at, was_accepted):
    daemon = daemon_at(day(200), harmed(200, 90))
    page = leading_page(daemon)
    if was_accepted:
        close(daemon, page, "intended")
        assert daemon.firing() == []
        daemon.evaluate(daemon.now + MINUTE)
    accept(daemon, day(0), day(90))
    assert notifying(daemon, severity="page") == [("di_drift", "a")]


def test_an_accepted_period_at_the_present_level_ends_the_alert(daemon_at):
    log = decisions(120, 3000)
    log = hourly(fallen(log, ~during(log, day(30), day(110)) & (log.group == "a"), 0.15))
    daemon = daemon_at(day(120), log[log.ts >= day(30)])
    page = leading_page(daemon)
    daemon.backfill(log[log.ts < day(30)])
    accept(daemon, day(0), day(30))
    assert listed(daemon, id=page.id)[0]["ended_as"] == "intended"
    assert pages(daemon.firing()) == []


def refusing(days, since, fall=1, group="b", per_day=20_000):
    log = decisions(days, per_day)
    return fallen(log, during(log, since, group=group), fall)


@pytest.mark.parametrize(("settings", "severity"), [({}, "page"), ({"page_below": 0}, "ticket")])
def test_a_new_model_that_refuses_a_group_pages_in_its_first_hour(daemon_at, settings, severity):
    daemon = daemon_at(day(0, 9), **settings)
    daemon.run(refusing(1, day(0)), day(0, 10), 10 * MINUTE)
    assert notifying(daemon) == notifying(daemon, severity=severity) == [("di_floor", "b")]
    assert "not new" not in daemon.page(f"/incidents/{daemon.firing()[0].id}")


def test_a_new_model_that_refuses_its_named_reference_pages_until_that_is_mended(daemon_at):
    log = decisions(2, 20_000)
    log = fallen(log, during(log, 0, day(0, 10), group="r"), 1)
    daemon = daemon_at(day(0, 9))
    daemon.run(log, day(0, 10), 20 * MINUTE)
    assert notifying(daemon) == notifying(daemon, severity="page") == [("di_floor", "r")]
    assert "all other groups" in daemon.page(f"/incidents/{daemon.firing()[0].id}")
    daemon.run(log, day(1, 12), 12 * HOUR)
    assert having(daemon.firing(), signal="di_floor") == []


@pytest.mark.parametrize("accepted_by", ["closing", "baseline"])
@pytest.mark.parametrize(("further", "expected"), [(0, []), (0.4, [("di_drift", "a")])])
def test_accepting_a_level_does_not_accept_a_batch_that_is_still_on_its_way(
    daemon_at, accepted_by, further, expected
):
    log = falling(per_day=20_000, fall=0.25)
    log = fallen(log, during(log, day(14, 16), group="a"), further)
    daemon = daemon_at(day(14), log)
    daemon.run(log, day(14, 16), 4 * HOUR)
    page = leading_page(daemon)
    (seen,) = listed(daemon, id=page.id)
    daemon.now = day(15)
    if accepted_by == "closing":
        close(daemon, page, "intended")
    else:
        daemon.command("baseline", "accept", "--model", "loans", *WHY)
    daemon.post(log[during(log, day(14, 16), day(15))])
    daemon.evaluate(day(15) + MINUTE)
    assert notifying(daemon, severity="page", attribute="group") == expected
    (closed,) = listed(daemon, id=page.id)
    assert (closed["impact"], closed["worst"]) == (seen["impact"], seen["worst"])


@pytest.mark.parametrize("hours", [1, 10])
def test_a_further_fall_in_a_late_batch_pages_after_a_floor_page_was_intended(daemon_at, hours):
    """After one hour, nothing has come since the page was raised."""
    log = refusing(1, day(0), 0.65, per_day=40_000)
    log = fallen(log, during(log, day(0, hours), group="b"), 0.9)
    daemon = daemon_at(day(0))
    daemon.run(log, day(0, hours), 5 * HOUR)
    page, daemon.now = leading_page(daemon), day(0, 18)
    close(daemon, page, "intended")
    daemon.post(log[during(log, day(0, hours), day(0, 14))])
    daemon.evaluate(day(0, 18) + MINUTE)
    assert [one.severity for one in having(daemon.firing(), signal="di_floor")] == ["page"]
    assert [group for _, group in notifying(daemon, severity="page")] == ["b"]


def test_a_further_fall_pages_minutes_after_a_floor_page_was_intended(daemon_at):
    log = refusing(1, day(0), 0.65, per_day=400_000)
    log = fallen(log, during(log, day(0, 10), group="b"), 0.95)
    daemon = daemon_at(day(0, 9))
    daemon.run(log, day(0, 10), 30 * MINUTE)
    close(daemon, leading_page(daemon), "intended")
    daemon.run(log, day(0, 10) + 10 * MINUTE, 5 * MINUTE)
    assert notifying(daemon, severity="page") == [("di_floor", "b")]


def test_an_overcharge_of_months_is_raised_again_after_its_closing(daemon_at):
    log = decisions(201, 1000)
    log["apr"] = np.random.default_rng(0).normal(9, 1, len(log)) + 2 * during(
        log, day(60), group="a"
    )
    daemon = daemon_at(day(200), log, measures=APR)
    close(daemon, leading_page(daemon), "fixed")
    daemon.run(log, day(201), 12 * HOUR)
    assert notifying(daemon, severity="page") == [("measure_gap", "a")]


def test_of_two_versions_that_begin_together_the_higher_number_is_the_new_one(backtest):
    log = decisions(1, 20_000).assign(version="2.10")
    log.loc[some(during(log, 0), 0.3), "version"] = "2.9"
    log = fallen(log, during(log, 0, group="a", version="2.10"), 0.4)
    alerts = having(backtest(log, **VERSIONED)["alerts"], signal="version_gap", group="a")
    assert [alert.evidence["detail"] for alert in alerts] == ["2.10"]


def test_a_di_that_wavers_around_a_half_pages_once(backtest):
    log = decisions(20, 20_000)
    log = fallen(log, during(log, 0, group="b"), 0.35)
    log = fallen(log, (log.ts // (3 * DAY) % 2 == 0) & during(log, day(1), group="b"), 0.45)
    ticket, page = having(backtest(hourly(log))["alerts"], signal="di_floor")
    assert (ticket.severity, ticket.end) == ("ticket", page.start)
    assert (page.severity, page.end) == ("page", None)


def test_a_floor_page_that_was_intended_is_a_ticket_until_di_falls_further(daemon_at):
    log = refusing(6, day(0), 0.65)
    log = fallen(log, during(log, day(5), group="b"), 0.6)
    daemon = daemon_at(day(0))
    daemon.run(log, day(0, 12), 3 * HOUR)
    close(daemon, leading_page(daemon), "intended")
    for _ in daemon.follow(log, day(5), 12 * HOUR):
        assert still_open(daemon.firing()) == {("di_floor", "b", "ticket")}
    daemon.run(log, day(6), 6 * HOUR)
    assert pages(daemon.firing(), signal="di_floor")
    assert len(notifying(daemon, severity="page")) == 1


def plan(daemon, days, *limits, start=None):
    period = (
        "--from",
        moment(start or daemon.now),
        "--to",
        moment((start or daemon.now) + days * DAY),
    )
    made = daemon.command("plan", "--model", "loans", *period, *WHY, *limits)
    daemon.evaluate()
    return made


@pytest.mark.parametrize(
    ("limits", "fall", "expected"),
    [
        ((), 1, [("di_floor", "b")]),
        ((), 0.3, []),
        (("--group", "Group = B"), 0.3, []),
        (("--group", "group=a"), 0.3, [("di_drift", "b")]),
        (("--signal", "sample_size"), 0.3, [("di_drift", "b")]),
    ],
)
def test_a_plan_holds_back_only_what_it_covers(daemon_at, limits, fall, expected):
    log = refusing(15, day(14, 2), fall)
    daemon = daemon_at(day(14), hourly(log))
    plan(daemon, 3, *limits)
    daemon.run(log, day(15), 6 * HOUR)
    assert notifying(daemon, severity="page") == expected


def test_a_plan_shows_while_it_holds_and_can_be_cancelled(daemon_at):
    log = refusing(15, day(14, 2), 0.3)
    daemon = daemon_at(day(14), hourly(log))
    first, second = plan(daemon, 3), plan(daemon, 2, "--group", "group=b")
    assert plan(daemon, 3)["id"] == first["id"]
    daemon.run(log, day(14, 12), 6 * HOUR)
    assert "new alerts about group = b do not page" in daemon.page()
    daemon.command("plan", "--cancel", first["id"], *WHY)
    daemon.evaluate()
    assert [one["id"] for one in daemon.status()["models"][0]["plans"]] == [second["id"]]
    assert notifying(daemon, severity="page") == []
    daemon.http.post("/models/loans", data={"cancel": second["id"], "by": "me", "text": "why"})
    assert notifying(daemon, severity="page") == [("di_drift", "b")]
    assert "is planned" not in daemon.page()
    with pytest.raises(InputError, match="cancelled already"):
        daemon.command("plan", "--cancel", first["id"], "--by", "another", "--reason", "Late")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (("--from", "2024-01-02", "--to", "2072-01-03"), "31 days at most"),
        (("--from", "0001-01-01", "--to", "9999-12-31"), "31 days at most"),
        (("--from", "2023-12-01", "--to", "2023-12-02"), "is over"),
        (("--from", "2024-01-02", "--to", "2024-01-03", "--group", "group=x"), "no group 'x'"),
        (("--from", "2024-01-02", "--to", "2024-01-03", "--group", "a"), "ATTRIBUTE=GROUP"),
        (("--from", "2024-01-02", "--to", "2024-01-03", "--signal", "drift"), "no signal 'drift'"),
    ],
)
def test_a_plan_that_cannot_be_meant_is_refused(daemon_at, arguments, told):
    with pytest.raises(InputError, match=told):
        daemon_at(day(1), decisions(1)).command("plan", "--model", "loans", *arguments, *WHY)


def test_a_stored_plan_is_honoured_for_31_days(daemon_at):
    log = hourly(refusing(47, day(20), 0.3, per_day=3000))
    daemon = daemon_at(day(14), log)
    with daemon._daemon.store.transaction() as connection:
        record.add(
            connection, record.Entry(day(14), "loans", "me", "plan", "-", None, day(14), 4e9)
        )
    daemon.restart()
    daemon.run(log, day(44, 23), 8 * DAY)
    assert notifying(daemon) == []
    daemon.run(log, day(45, 1), DAY)
    assert notifying(daemon, severity="page") == [("di_drift", "b")]


def test_everybodys_fall_from_60_to_39_percent_pages(backtest):
    log = decisions(16, 6000)
    (page,) = pages(backtest(hourly(fallen(log, during(log, day(14)), 0.35)))["alerts"])
    assert page.signal == "outcome_rate"


def release(harm=None, per_day=40_000):
    """Two days, of which the second has a canary."""
    log, rng = decisions(2, per_day).assign(version="1"), np.random.default_rng(0)
    log.loc[some(during(log, day(1)), 0.4), "version"] = "2"
    hit = during(log, 0, group="a", version="2")
    refers = (rng.random(len(log)) < 0.6) & ~(hit & (harm == "refer"))
    log["decision"] = np.select([log.approved == 1, refers], ["approve", "refer"], "decline")
    return log.assign(apr=rng.normal(9, 2, len(log)).round(2) + 2 * (hit & (harm == "apr")))


@pytest.mark.parametrize(
    ("harm", "settings"),
    [
        ("apr", {"measures": APR}),
        ("apr", {"measures": APR, "outcome": None}),
        ("apr", {"measures": APR, "shadow": {"version": "2"}, "outcome": ORDERED}),
        ("refer", {"measures": APR, "outcome": ORDERED}),
    ],
)
def test_a_release_is_judged_on_all_that_people_receive(daemon_at, backtest, harm, settings):
    log = release(harm)
    log.loc[log.index[-1], "apr"] = 1e9
    daemon = daemon_at(day(2), log, **VERSIONED, **settings)
    live = daemon.http.get("/v1/releases/loans").json()
    assert (live["verdict"], live["quantity"]) == ("worse", harm)
    versions = "--versions", "1", "2"
    for rows in (
        live["versions"],
        daemon.command("audit", "--from", "2024-01-01", *versions)["versions"],
        daemon.command("audit", daemon.config.with_name("history.parquet"), *versions)["versions"],
        backtest(log, **VERSIONED, **settings)["models"][0]["versions"],
    ):
        assert ("a", "worse", harm) in [(r["group"], r["verdict"], r["quantity"]) for r in rows]
    assert daemon.value("fairmon_version_verdict", group="a", verdict="worse", quantity=harm) == 1
    (alert,) = having(daemon.firing(), signal="version_gap", group="a")
    assert len(notifying(daemon)) == 1
    assert harm in daemon.page(f"/incidents/{alert.id}")
    assert "Worse" in daemon.page("/models/loans")


def test_a_harmless_release_is_no_worse_in_every_quantity(daemon_at):
    settings = VERSIONED | {"measures": APR, "outcome": ORDERED}
    live = daemon_at(day(2), release(per_day=200_000), **settings).http.get("/v1/releases/loans")
    assert live.json()["verdict"] == "no_worse"
    for row in live.json()["versions"]:
        assert [one["quantity"] for one in row["quantities"]] == ["di", "refer", "apr"]


def test_counts_from_before_a_measure_was_kept_are_judged_on_di_and_say_so(daemon_at):
    daemon = daemon_at(day(2), release(per_day=200_000), **VERSIONED)
    daemon.configure(models=[model_with(measures=APR, **VERSIONED)])
    daemon.reload()
    row = daemon.http.get("/v1/releases/loans").json()["versions"][0]
    assert (row["verdict"], row["not_counted"]) == ("no_worse", ["apr"])
    assert "too old to judge it on apr" in daemon.page("/models/loans")


def test_a_canary_after_three_weeks_of_hourly_versions_pages(daemon_at):
    log = decisions(22, 6000)
    log["version"] = (log.ts.clip(upper=day(21)) // HOUR).astype(str)
    log.loc[some(during(log, day(21, 2)), 0.1), "version"] = "canary"
    log = fallen(log, during(log, 0, group="a", version="canary"), 1)
    daemon = daemon_at(day(21), hourly(log), **VERSIONED)
    daemon.run(log, day(22), 4 * HOUR)
    assert pages(daemon.firing(), signal="version_gap", group="a")


def test_ok_says_how_small_a_fall_would_show(daemon_at, backtest):
    log = decisions(63, 800)
    daemon = daemon_at(day(56), log)
    groups = {row["group"]: row["smallest_fall"] for row in daemon.status()["models"][0]["groups"]}
    (seen,) = groups["b"]
    assert seen["week"] < groups["b"][0]["day"] < 1
    assert f"{seen['week']:.0%} to show in a week" in daemon.page("/models/loans")

    def is_paged(fall):
        alerts = backtest(hourly(fallen(log, during(log, day(56), group="b"), fall)))["alerts"]
        return bool(pages(alerts, signal="di_drift"))

    assert [is_paged(factor * seen["week"]) for factor in (0.3, 2)] == [False, True]


def test_everybodys_fall_pages_months_after_a_groups_was_accepted(daemon_at):
    log = decisions(101, 3000, {"r": (0.4, 0.8), "a": (0.6, 0.8)})
    log = fallen(log, during(log, day(14), group="a"), 0.35)
    log = hourly(fallen(log, during(log, day(100)), 0.42))
    daemon = daemon_at(day(15), log)
    close(daemon, leading_page(daemon), "intended")
    daemon.run(log, day(101), 30 * DAY)
    assert ("outcome_rate", "") in notifying(daemon, severity="page")
