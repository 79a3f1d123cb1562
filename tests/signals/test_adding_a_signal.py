"""A new statistic is learned, stored, judged, exported and backtested from its definition."""

import pytest

from monitor.export.metrics import render_report
from monitor.signals import table
from monitor.signals.cube import TOTALS
from monitor.signals.evaluator import Evaluator
from monitor.signals.report import Metric
from monitor.signals.statistic import Statistic
from monitor.stats.families import PROPORTION
from tests.simulation import MONDAY, Traffic, alerts_of, load, settings_of

W, HOUR = 168, 3600


@pytest.fixture
def _new_signal(monkeypatch):
    rate = Statistic(Metric("group_rate", "Of each group."), TOTALS, PROPORTION, 0.1)
    row = table.Signal("rate_drift", "Rate", table.Topic.SCORES, "{who} {moved}", lambda *_: [rate])
    monkeypatch.setattr(table, "SIGNALS", (*table.SIGNALS, row))
    monkeypatch.setitem(table._BY_NAME, row.name, row)
    monkeypatch.setattr("monitor.signals.incidents.SIGNALS", table.SIGNALS)
    table._budgeted.cache_clear()
    yield
    table._budgeted.cache_clear()


@pytest.mark.usefixtures("_new_signal")
def test_a_signal_takes_one_definition(store):
    settings, now = settings_of(), MONDAY + (3 * W + 12) * HOUR
    frame = Traffic(3 * W + 12).change(None, 3 * W, rate=0.5).frame()
    assert {alert.group for alert in alerts_of(frame, only="rate_drift")} == {"r", "a", "b"}

    load(store, settings, frame, now)
    Evaluator(settings, store).evaluate(now)
    report = Evaluator(settings, store).evaluate(now, current=False)
    metrics = b"".join(render_report(report, (), settings)).decode()
    labels = 'model="loans",signal="rate_drift",attribute="group",group="a"'
    assert f"fairmon_alert_active{{{labels}}} 1\n" in metrics
    assert "fairmon_group_rate_band_lower{" in metrics
