"""Harm raises an alert that lasts as long as it does, and only what is healthy is learned."""

import json
import re
import time

import numpy as np
import pandas as pd
import pytest

from monitor.config.durations import DAY, HOUR, MINUTE
from tests.cases.logs import counted, day, decisions, during, fallen, hourly
from tests.cases.product import having, model_with, pages
from tests.services.daemon import Fairmon, source_of
from tests.services.programs import wait_for

pytestmark = pytest.mark.slow


def test_two_lucky_decisions_do_not_end_an_alert(daemon_at):
    log = decisions(21, 4 * 1440, {"r": (0.5, 0.6), "a": (0.5, 0.6)})
    daemon = daemon_at(day(21), fallen(log, during(log, day(21, -30), group="a"), 0.45))
    (page,) = pages(daemon.firing(), signal="di_drift")
    daemon.evaluate(daemon.now + 15)
    daemon.post(counted(daemon.now, r=(1, 1), a=(1, 1)))
    for _ in range(12):
        daemon.evaluate(daemon.now + 15)
        assert [alert.id for alert in pages(daemon.firing(), signal="di_drift")] == [page.id]
        assert daemon.states("di_drift")["a"] == "out_of_band"


def test_a_fault_that_passed_while_the_daemon_was_down_is_dated_and_notifies(daemon_at, backtest):
    log = decisions(22)
    log = fallen(log, during(log, day(21, 4), day(21, 14), group="a"), 0.7)
    daemon = daemon_at(day(21), log)
    daemon.restart(at=day(22))
    daemon.post(log[during(log, day(21))])
    daemon.evaluate(day(22) + 15)
    (expected,) = pages(backtest(log, "--every", "1m")["alerts"], signal="di_drift")
    (found,) = pages(daemon.incidents(), signal="di_drift")
    assert found.group == "a"
    assert (found.start, found.end) == pytest.approx((expected.start, expected.end), abs=HOUR)
    assert daemon.value("fairmon_alert_info", incident=found.id) == 1
    assert daemon.ok_outside_band() == []


@pytest.mark.parametrize(
    ("hours", "notifies"), [((4, 10), True), ((12, 18), True), ((-40, -34), False)]
)
def test_a_fault_in_the_first_batch_notifies_unless_it_is_history(daemon_at, hours, notifies):
    log = decisions(22)
    log = fallen(log, during(log, *(day(21, hour) for hour in hours), group="a"), 0.7)
    is_late = during(log, day(21, min(hours[0], 0)))
    daemon = daemon_at(day(21, 15), log[~is_late])
    daemon.now = day(22)
    daemon.post(log[is_late])
    daemon.evaluate()
    (page,) = pages(daemon.incidents(), signal="di_drift")
    assert page.end is not None
    assert bool(daemon.samples("fairmon_incident_open", incident=page.id)) == notifies


def test_nightly_batches_with_bad_hours_page_each_night_and_are_not_learned(daemon_at):
    log = decisions(25)
    for night in range(21, 25):
        log = fallen(log, during(log, day(night, 4), day(night, 14), group="a"), 0.7)
    daemon = daemon_at(day(21), log)
    lower, _ = daemon.band(group="a", window="1d")
    for now in daemon.follow(log, day(25), DAY):
        notified = daemon.samples("fairmon_alert_info", signal="di_drift", severity="page")
        assert {sample.labels["group"] for sample in notified} == {"a"}, now
        assert daemon.band(group="a", window="1d")[0] > lower - 0.05
        assert daemon.ok_outside_band() == []


@pytest.mark.parametrize(("days", "bad_days"), [(70, 4), (30, 10)])
def test_a_fault_at_the_end_of_loaded_history_pages(daemon_at, days, bad_days):
    log = decisions(days)
    log = hourly(fallen(log, during(log, day(days - bad_days), group="a"), 0.67))
    daemon = daemon_at(day(days), log)
    assert [page.group for page in pages(daemon.firing(), signal="di_drift")] == ["a"]
    assert daemon.band(group="a", window="1d")[0] > 0.75


def test_bad_weeks_loaded_into_a_frozen_baselines_period_do_not_move_it(daemon_at):
    def accepted():
        (model,) = daemon.command("baseline", "show")["models"]
        return {row["group"]: row["di"] for row in model["disparate_impact"]}

    daemon = daemon_at(day(70), hourly(decisions(70)))
    before, band = accepted(), daemon.band(group="a", window="7d")
    bad = decisions(14, seed=1, start=day(28))
    daemon.backfill(hourly(fallen(bad, bad.group == "a", 0.8)))
    daemon.evaluate(day(70) + 15)
    daemon.restart()
    assert accepted() == pytest.approx(before, abs=0.002)
    assert daemon.band(group="a", window="7d") == pytest.approx(band, abs=0.02)


def test_a_stray_record_does_not_become_the_reference(daemon_at):
    log = decisions(6, start=day(1))
    log = fallen(log, during(log, day(6), group="a"), 0.6)
    daemon = daemon_at(day(0), attributes=["group"])
    daemon.run(pd.concat([counted(day(0), test=(1, 1)), log]), day(7), 6 * HOUR)
    assert daemon.samples("fairmon_reference_info")[0].labels["reference"] == "r"
    assert [page.group for page in pages(daemon.firing(), signal="di_drift")] == ["a"]


def test_a_reference_that_dwindles_is_replaced(backtest):
    log = decisions(84)
    log = fallen(log, during(log, day(80), group="b"), 0.6)
    alerts = backtest(hourly(log[~during(log, day(28), group="r")]), attributes=["group"])["alerts"]
    (page,) = pages(alerts, signal="di_drift")
    assert (page.group, page.evidence["reference"]) == ("b", "a")


def test_a_renamed_outcome_pages_and_its_cause_names_the_new_value(daemon_at):
    log = decisions(15)
    favorable = np.where(log.ts < day(14), "approve", "approved")
    log = log.assign(approved=np.where(log.approved, favorable, "decline"))
    daemon = daemon_at(day(14), log, outcome={"field": "approved", "favorable": ["approve"]})
    daemon.run(log, day(14, 3), HOUR)
    (page,) = pages(daemon.firing(), part_of=None)
    assert page.signal == "outcome_rate"
    assert "ok" not in daemon.states("di_drift").values()
    assert re.search(r"\bapproved\b", json.dumps(daemon.command("explain", page.id)["causes"][0]))


def test_a_fall_for_everybody_pages_once(backtest):
    log = decisions(28)
    alerts = backtest(fallen(log, during(log, day(21)), 0.7))["alerts"]
    (page,) = pages(alerts)
    assert (page.signal, page.group, page.end) == ("outcome_rate", None, None)
    assert day(21) < page.start <= day(21, 4)


@pytest.mark.parametrize("how", ["incident", "baseline"])
def test_accepting_a_harsher_threshold_keeps_the_floor_ticket(daemon_at, how):
    log = decisions(26, 20_000, {"r": (0.5, 0.6), "a": (0.5, 0.46)})
    log = hourly(fallen(log, during(log, day(21), group="a"), 0.13))
    daemon = daemon_at(day(21), log)
    daemon.run(log, day(24), 12 * HOUR)
    (ticket,) = having(daemon.firing(), signal="di_floor")
    (page,) = pages(daemon.firing())
    if how == "incident":
        daemon.command(
            "incident", "close", page.id, "--by", "risk", "--as", "intended", "--text", "x"
        )
    else:
        daemon.command("baseline", "accept", "--reason", "a harsher threshold")
    for _ in daemon.follow(log, day(26), 6 * HOUR):
        assert [alert.id for alert in daemon.firing()] == [ticket.id]


@pytest.mark.parametrize(("mean", "spread"), [(0.5, 0.1), (0.995, 0.001), (1040, 3), (-2e6, 50)])
def test_a_shift_of_scores_is_seen_on_any_scale(daemon_at, mean, spread):
    log = decisions(15, 1500)
    standard = np.random.default_rng(0).normal(size=len(log)) - 2 * during(log, day(14))
    log = log.assign(score=mean + spread * standard)
    daemon = daemon_at(day(14), log, fields={"score": "score"})
    assert having(daemon.firing(), signal="score_drift") == []
    daemon.run(log, day(15), 12 * HOUR)
    assert having(daemon.firing(), signal="score_drift")
    assert daemon.value("fairmon_score_shift", group="", window="1d") < -1


def test_versions_that_are_equal_as_numbers_are_matched_as_written(daemon_at):
    versions = ["1.1", "1.10"]
    daemon = daemon_at(day(1), models=[model_with(name=v, match={"version": v}) for v in versions])
    for size, version in enumerate(versions, 1):
        daemon.post(counted(day(1), r=(size, size)).assign(version=version))
    assert daemon.status()["decisions"] == {"1.1": 1, "1.10": 2}


def test_a_reference_that_never_occurs_is_named_as_the_reason(daemon_at):
    attributes = [{"field": "group", "reference": "Caucasian"}]
    daemon = daemon_at(day(7), decisions(7), attributes=attributes)
    assert set(daemon.states("di_drift").values()) == {"undefined"}
    assert "ok" not in daemon.states("di_floor").values()
    assert "Caucasian" in daemon.page()


def test_a_group_without_decisions_for_hours_is_not_ok(daemon_at):
    log = decisions(1)
    daemon = daemon_at(day(0, 16), log[~during(log, day(0, 10), group="a")])
    assert daemon.states("di_floor")["a"] != "ok"
    assert daemon.states("di_floor")["b"] == "ok"


def test_decisions_that_stop_before_the_first_baseline_are_not_green(daemon_at):
    daemon = daemon_at(day(0))
    daemon.run(decisions(10 / 24), day(0, 16), HOUR)
    assert "ok" not in {sample.labels["state"] for sample in daemon.samples("fairmon_state")}
    assert "stopped at" in daemon.page()


@pytest.mark.parametrize("days_before", [0, 14])
def test_a_clock_that_runs_ahead_is_named(daemon_at, days_before):
    log = decisions(days_before + 1)
    daemon = daemon_at(day(days_before), log if days_before else None)
    for now in day(days_before) + np.arange(1, 13) * 10 * MINUTE:
        made, daemon.now = log[during(log, daemon.now, now)], int(now)
        daemon.post(made.assign(ts=made.ts + 9 * HOUR))
        daemon.evaluate()
    (ticket,) = having(daemon.firing(), signal="data_quality")
    assert "clock" in daemon.page(f"/incidents/{ticket.id}")


def test_kafka_timestamps_in_seconds_are_named_as_a_wrong_clock(kafka, tmp_path):
    topic, model = kafka.create_topic(1), model_with() | {"fields": {}}
    kafka.produce(topic, [b'{"group": "r", "approved": 1}'] * 500, timestamp=int(time.time()))
    with Fairmon(tmp_path, {"source": source_of(kafka, topic), "models": [model]}) as daemon:
        (ticket,) = wait_for(daemon.alerts, "an alert", 30)
        assert ticket["signal"] == "data_quality"
        assert re.search("clock|in seconds", daemon.http.get(f"/incidents/{ticket['id']}").text)
        assert daemon.value("fairmon_records_rejected_total", reason="bad_time") == 500


def test_an_intersection_that_mostly_overflows_is_shown_as_a_problem(daemon_at):
    log, rng = decisions(3, 10_000), np.random.default_rng(0)
    log = log.assign(**{name: rng.integers(55, size=len(log)) for name in ("town", "trade")})
    daemon = daemon_at(day(3), log, attributes=["town", "trade"], intersections=[["town", "trade"]])
    hidden = daemon.value("fairmon_group_decisions", group="(overflow)", window="7d")
    assert hidden > 0.8 * len(log)
    assert re.search("overflow|too many", daemon.page())
