"""Each part of the method is needed: without it, one of these quick tests fails."""

import numpy as np
import pytest

from monitor.config.durations import DAY, HOUR
from monitor.signals.evaluator import Evaluator
from tests.simulation import MONDAY, Traffic, alerts_of, hour_of, load, settings_of

W = 168
BUSY = {"r": (3000, 0.5), "a": (1500, 0.5)}


def drift_alerts(traffic, **options):
    return alerts_of(traffic.frame(**options), only="di_drift")


def test_a_model_whose_days_differ_gets_wider_bands():
    traffic = Traffic(16 * W, BUSY)
    for day, rate in enumerate(np.random.default_rng(0).normal(1, 0.05, 16 * 7)):
        traffic.change("a", 24 * day, 24 * day + 24, rate=rate)
    assert len([alert for alert in drift_alerts(traffic) if hour_of(alert.start) > 4 * W]) <= 1


def test_weekends_that_are_always_a_little_lower_are_expected_to_be(store):
    traffic, settings, now = Traffic(12 * W), settings_of(), MONDAY + 12 * W * HOUR
    for week in range(12):
        traffic.change("a", week * W + 120, week * W + W, rate=0.94)
    load(store, settings, traffic.frame(), now)
    (evaluator := Evaluator(settings, store)).evaluate(now)
    curve, _ = evaluator.curves("loans", now - np.array([4.0 * DAY, 0]), DAY)
    wednesday, sunday = curve.expected
    assert sunday / wednesday == pytest.approx(0.94, abs=0.025)


def test_a_further_fall_is_a_further_alert():
    traffic = Traffic(5 * W, BUSY).change("a", 4 * W, rate=0.8).change("a", 4 * W + 48, rate=0.5)
    assert [(hour_of(alert.start) - 4 * W) // 24 for alert in drift_alerts(traffic)] == [0, 2]


def test_an_alert_on_weak_evidence_ends_once_the_figure_is_back():
    """A fault that was barely beyond the limit is never as surely unlike what follows it."""
    traffic = Traffic(10 * W).change("a", 8 * W, rate=0.92)
    (raised,) = drift_alerts(traffic, exact_from=7 * W)
    traffic.change("a", hour_of(raised.start), rate=0.975 / 0.92)
    (alert,) = drift_alerts(traffic, exact_from=7 * W)
    assert alert.ended_as == "recovered"
