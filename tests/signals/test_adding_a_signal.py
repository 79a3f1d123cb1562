"""One new file is learned, stored, judged, exported, backtested and explained."""

import sys

import pytest

from monitor.explaining.explanation import explain
from monitor.export.metrics import render_report
from monitor.signals import kinds
from monitor.signals.evaluator import Evaluator
from tests.simulation import MONDAY, Traffic, alerts_of, load, settings_of

W, HOUR = 168, 3600
NEW_FILE = """
from monitor.signals.gauges.rates import RateGauge
from monitor.signals.judging.signal import Signal
from monitor.signals.report import Metric
from monitor.signals.series.timeline import TOTALS


class Favorable(RateGauge):
    name, terms, signals = "favorable_rate", TOTALS, ("rate_drift",)

    def pairs(self, line, keys, fitted):
        n, favorable = line.of_keys(keys)
        return favorable, n


class RateDrift(Signal):
    name, gauges = "rate_drift", (gauge := Favorable(),)

    def checks(self, view):
        return [check] if (check := self.gauge.check(view)) else []

    def readings(self, view):
        groups = view.groups(self.gauge)
        n, favorable = view.shown(self.gauge, groups)
        series = view.series(self.gauge, groups, favorable / n, self.gauge.check(view))
        yield Metric("favorable_rate", "Of each group."), series


SIGNAL = RateDrift()
"""


@pytest.fixture
def _new_signal(tmp_path, monkeypatch):
    (tmp_path / "rate_drift.py").write_text(NEW_FILE)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    kinds.all_signals.cache_clear()
    yield
    kinds.all_signals.cache_clear()
    sys.modules.pop(f"{kinds.__name__}.rate_drift", None)


@pytest.mark.usefixtures("_new_signal")
def test_a_signal_takes_one_file(store):
    settings, now = settings_of(), MONDAY + (3 * W + 12) * HOUR
    frame = Traffic(3 * W + 12).change(None, 3 * W, rate=0.5).frame()
    assert {own.group for own in alerts_of(frame, only="rate_drift")} == {"r", "a", "b"}

    load(store, settings, frame, now)
    Evaluator(settings, store).evaluate(now)
    report = Evaluator(settings, store).evaluate(now, current=False)
    metrics = render_report(report, settings).decode()
    labels = 'model="loans",signal="rate_drift",attribute="group",group="a"'
    assert f"fairmon_alert_active{{{labels}}} 1\n" in metrics
    assert "fairmon_favorable_rate_band_lower{" in metrics
    incident = next(own for own in report.models[0].firing if own.signal == "rate_drift")
    assert explain(settings, store, incident.id, now).causes
