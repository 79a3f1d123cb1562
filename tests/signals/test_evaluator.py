"""The signals on a store, as the daemon runs them."""

import time

import numpy as np
import pandas as pd
import pytest

from monitor.export.metrics import render_report
from monitor.signals.closings import accept
from monitor.signals.evaluator import Evaluator
from monitor.signals.report import DISPARATE_IMPACT, State
from monitor.signals.stored import alerts_between
from monitor.store.rollup import roll_up
from tests.signals.readings import by_labels
from tests.simulation import MONDAY, Traffic, alerts_of, load, settings_of

W, HOUR = 168, 3600
pytestmark = pytest.mark.slow


def states(report, signal="di_drift"):
    return {each.group: each.state for each in report.models[0].verdicts if each.signal == signal}


def firing(report):
    return [
        (each.signal, each.group) for each in report.models[0].firing if each.signal != "di_floor"
    ]


def impact(report, group, window):
    (series,) = report.models[0].readings[DISPARATE_IMPACT]
    value, lower, upper = by_labels(series)["group", group, window]
    return lower, value, upper


def with_history(store, settings, traffic, hours):
    """Loads the first hours, evaluates once, and returns the evaluator and the rest."""
    frame, now = traffic.frame(), traffic.start + hours * HOUR
    load(store, settings, frame[frame.ts < now], now)
    evaluator = Evaluator(settings, store)
    evaluator.evaluate(now)
    return evaluator, frame[frame.ts >= now]


@pytest.mark.parametrize(("every", "step", "hours"), [("1h", 1200, 9 * 24), ("5m", 60, 44)])
def test_the_daemon_and_the_backtest_raise_the_same_alerts(store, every, step, hours):
    settings = settings_of(every=every, history="4d", attributes=["group"])
    groups = {"r": (900, 0.5), "a": (450, 0.47), "b": (200, 0.3)}
    traffic = Traffic(hours, groups, step=step).change("a", hours * 0.6, hours * 0.7, rate=0.4)
    traffic.change(None, hours * 0.76, hours * 0.82, volume=0).change("b", hours * 0.9, volume=0.1)
    frame, evaluator = traffic.frame(), Evaluator(settings, store)
    looks = (
        np.arange(MONDAY, traffic.times[-1] + 1, settings.evaluate_every) + settings.evaluate_every
    )
    for number, now in enumerate(looks):
        load(store, settings, frame[frame.ts.between(now - settings.evaluate_every, now - 1)], now)
        if number % 50 == 49:
            roll_up(store, settings, now)
            evaluator = Evaluator(settings, store)
        evaluator.evaluate(now)

    def facts(alerts):
        return sorted(
            (each.start, each.signal, each.group, each.end, each.evidence.n) for each in alerts
        )

    live = alerts_between(store, "loans", 0)
    assert {each.signal for each in live} >= {"di_drift", "di_floor", "no_data", "sample_size"}
    assert facts(live) == facts(alerts_of(frame, settings))


def test_the_exported_band_is_the_one_that_pages(store):
    settings = settings_of()
    evaluator, rest = with_history(
        store, settings, Traffic(9 * W + 30).change("b", 9 * W, rate=0.7), 9 * W
    )
    for hour in range(9 * W + 1, 9 * W + 31):
        now = MONDAY + hour * HOUR
        load(store, settings, rest[rest.ts == now - HOUR], now)
        report = evaluator.evaluate(now)
        outside = [
            w for w in ("1h", "1d", "7d") if impact(report, "b", w)[1] < impact(report, "b", w)[0]
        ]
        assert firing(report) or not outside
    assert firing(report) == [("di_drift", "b")]
    assert states(report) == {"a": State.OK, "b": State.OUT_OF_BAND}


def test_a_band_is_wider_for_fewer_decisions(store):
    settings = settings_of()
    evaluator, _ = with_history(store, settings, Traffic(9 * W), 9 * W)
    report = evaluator.evaluate(MONDAY + 9 * W * HOUR)
    widths = [
        np.ptp(impact(report, *each))
        for each in (("b", "1h"), ("a", "1h"), ("a", "1d"), ("a", "7d"))
    ]
    assert widths == sorted(widths, reverse=True)


def test_replicas_share_one_incident_and_a_restart_keeps_it(any_store):
    settings, end = settings_of(), MONDAY + (3 * W + 12) * HOUR
    first, rest = with_history(
        any_store, settings, Traffic(3 * W + 12).change("a", 3 * W, rate=0.3), 3 * W
    )
    second = Evaluator(settings, any_store)
    second.evaluate(MONDAY + 3 * W * HOUR)
    load(any_store, settings, rest, end)
    evaluators = first, second, Evaluator(settings, any_store), first
    reports = [
        each.evaluate(end - 9 + seconds).models[0] for seconds, each in enumerate(evaluators)
    ]
    assert (
        len({(tuple(sorted(a.id for a in each.firing)), each.baseline_version) for each in reports})
        == 1
    )
    (drift,) = [each for each in alerts_between(any_store, "loans", 0) if each.signal == "di_drift"]
    assert (drift.noticed, drift.settings_hash) == (end - 9, settings.models[0].settings_hash)
    assert drift.baseline_version <= reports[0].baseline_version


def test_history_that_is_loaded_beside_a_running_daemon_is_learned(store):
    settings, now = settings_of(), MONDAY + 9 * W * HOUR
    frame, evaluator = Traffic(9 * W).frame(), Evaluator(settings, store)
    load(store, settings, frame[frame.ts >= now - 5 * HOUR], now)
    assert states(evaluator.evaluate(now)) == {"a": State.LEARNING, "b": State.LEARNING}
    load(store, settings, frame[frame.ts.between(now - 50 * HOUR, now - 6 * HOUR)], now)
    thin = np.ptp(impact(evaluator.evaluate(now), "a", "1d"))
    load(store, settings, frame[frame.ts < now - 50 * HOUR], now)
    report = evaluator.evaluate(now)
    assert states(report) == {"a": State.OK, "b": State.OK}
    assert np.ptp(impact(report, "a", "1d")) < thin / 1.2


def test_history_from_long_ago_gives_a_baseline(store):
    settings, now = settings_of(attributes=["group"]), MONDAY + 60 * W * HOUR
    load(store, settings, Traffic(9 * W).frame(), now)
    load(store, settings, Traffic(6, start=now - 6 * HOUR).change("a", 0, rate=0.3).frame(), now)
    assert ("di_drift", "a") in firing(Evaluator(settings, store).evaluate(now))


def test_what_cannot_be_judged_is_never_ok(store):
    settings = settings_of(attributes=[{"field": "group", "reference": "r", "groups": ["gone"]}])
    evaluator, _ = with_history(store, settings, Traffic(W, {"r": (300, 0.5), "a": (0.1, 0.5)}), W)
    report = evaluator.evaluate(MONDAY + W * HOUR)
    assert states(report) == {"a": State.TOO_FEW, "gone": State.UNDEFINED}
    assert b"nan" not in b"".join(render_report(report, (), settings)).lower()
    waiting = evaluator.evaluate(MONDAY + (W + 12) * HOUR)
    assert (firing(waiting), set(states(waiting).values())) == ([], {State.STALE})
    assert firing(evaluator.evaluate(MONDAY + (W + 36) * HOUR)) == [("no_data", "")]


def test_a_model_without_decisions_is_learning(store):
    report = Evaluator(settings_of(), store).evaluate(MONDAY)
    assert {each.state for each in report.models[0].verdicts} == {State.LEARNING}


def test_a_changed_reference_or_outcome_never_meets_the_old_baseline(store):
    now = MONDAY + 9 * W * HOUR
    with_history(store, settings_of(), Traffic(9 * W, {"r": (300, 0.5), "a": (150, 0.42)}), 9 * W)
    turned = Evaluator(
        settings_of(attributes=[{"field": "group", "reference": "a"}]), store
    ).evaluate(now)
    assert (states(turned), firing(turned)) == ({"r": State.OK}, [])
    other = Evaluator(settings_of(outcome={"field": "approved", "favorable": [0]}), store).evaluate(
        now
    )
    assert states(other) == {"": State.LEARNING}


def test_accepting_ends_the_alert_and_watches_the_new_level(store):
    settings = settings_of()
    traffic = Traffic(11 * W).change("a", 9 * W, rate=0.85).change("a", 11 * W - 24, rate=0.6)
    evaluator, rest = with_history(store, settings, traffic, 9 * W)
    seen = []
    for day in range(1, 15):
        now = MONDAY + (9 * W + 24 * day) * HOUR
        load(store, settings, rest[rest.ts.between(now - 24 * HOUR, now - 1)], now)
        if day == 8:
            accept(
                store, settings, settings.models[0], (None, None), "risk", "a new policy", now - 1
            )
        seen.append(("di_drift", "a") in firing(evaluator.evaluate(now)))
    assert seen[4:] == [True] * 3 + [False] * 6 + [True]


def test_the_commands_record_the_reason_and_refuse_too_little(store, fairmon, write, tmp_path):
    start = time.time() // HOUR * HOUR - 3 * W * HOUR
    settings = settings_of(f"sqlite:///{tmp_path}/fairmon.db")
    config = write("fairmon.yaml", settings.model_dump(mode="json", exclude_defaults=True))
    with_history(store, settings, Traffic(3 * W, start=start), 3 * W)
    (before,) = fairmon("baseline", "show", "-c", config, "--format", "json").json["models"]
    levels = {each["group"]: each["di"] for each in before["disparate_impact"]}
    assert levels == pytest.approx({"a": 0.94, "b": 1}, abs=0.03)

    def since(hours):
        return pd.Timestamp(start + (3 * W - hours) * HOUR, unit="s").isoformat()

    command = "baseline", "accept", "-c", config, "--reason", "agreed with risk"
    assert "a baseline needs 50" in fairmon(*command, "--from", since(0)).error
    (after,) = fairmon(*command, "--from", since(100), "--to", since(4), "--format", "json").json[
        "models"
    ]
    assert after["version"] > before["version"]
    assert [each["reason"] for each in after["accepted"]] == ["agreed with risk"]
    assert all(each["frozen"] for each in after["disparate_impact"])
    assert "agreed with risk" in fairmon("baseline", "show", "-c", config).out


def test_counts_that_are_behind_are_stale_and_judged_once_they_are_not(store):
    settings, traffic = settings_of(), Traffic(3 * W + 72).change("a", 3 * W, 3 * W + 24, rate=0.3)
    evaluator, rest = with_history(store, settings, traffic, 3 * W)
    middle, end = (MONDAY + (3 * W + hours) * HOUR for hours in (20, 72))
    load(store, settings, rest[rest.ts < middle], end)
    behind = evaluator.evaluate(middle, current=False)
    assert (firing(behind), set(states(behind).values())) == ([], {State.STALE})
    load(store, settings, rest[rest.ts >= middle], end)
    report = evaluator.evaluate(end).models[0]
    (missed,) = [alert for alert in report.missed if alert.signal == "di_drift"]
    assert (missed.group, missed.noticed) == ("a", end)
    assert MONDAY + 3 * W * HOUR < missed.start < missed.end < end


def test_the_floor_has_its_twelve_weeks_however_short_the_history(store):
    settings, now = settings_of(history="1w"), MONDAY + 100 * 24 * HOUR
    frame = pd.DataFrame(
        [
            (MONDAY + (24 * day + 12) * HOUR, group, approved, n)
            for day in range(100)
            for group, approved, n in [
                ("r", 1, 50),
                ("r", 0, 50),
                *[("a", day % 2, 1)] * (day % 3 > 0),
            ]
        ],
        columns=["ts", "group", "approved", "n"],
    )
    load(store, settings, frame, now)
    Evaluator(settings, store).evaluate(now)
    (report,) = Evaluator(settings, store).evaluate(now).models
    assert [verdict.state for verdict in report.verdicts if verdict.signal == "di_floor"] == ["ok"]


@pytest.mark.parametrize("due", [None, "2h"])
def test_a_chart_ends_at_the_exported_value(store, due):
    joins = {"groups": {"due": due}} if due else {}
    settings = settings_of(every="1m", fields={"time": "ts", "count": "n", "id": "id"}, joins=joins)
    frame, now = Traffic(3 * 24 + 0.5, step=600).frame(), MONDAY + (3 * 24 + 0.5) * HOUR
    load(store, settings, frame.assign(id=frame.index), now)
    evaluator = Evaluator(settings, store)
    (series,) = evaluator.evaluate(now).models[0].readings[DISPARATE_IMPACT]
    curve, _ = evaluator.curves("loans", np.linspace(now - 24 * HOUR, now, 50), 24 * HOUR)
    assert curve.values[-1] == pytest.approx(by_labels(series)["group", "a", "1d"][0])
