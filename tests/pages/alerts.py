"""Alerts that a test states, for what does not depend on how they are raised."""

from dataclasses import replace

from monitor.config.durations import HOUR
from monitor.signals import stored
from monitor.signals.report import Alert, Evidence
from tests.pages.lender import VICTIM
from tests.simulation import MONDAY

EVIDENCE = Evidence(
    HOUR, 0.7, 0.85, 1.15, 400, 168, "Capital", 1000, 600, "disparate_impact", expected=1
)
ALERT = {
    "id": "a1",
    "model": "loans",
    "signal": "di_drift",
    "attribute": "region",
    "group": VICTIM,
    "start": MONDAY,
    "end": None,
    "baseline_version": 1,
    "settings_hash": "",
}


def alert(**fields):
    """Takes the fields of the alert, and those of its evidence."""
    figures = {name: fields.pop(name) for name in Evidence._fields if name in fields}
    fields, evidence = ALERT | fields, EVIDENCE._replace(**figures)
    onset = fields.get("onset", fields["start"] - evidence.window)
    return Alert(**{"onset": onset, "since": onset} | fields, evidence=evidence)


def store_alerts(store, settings, *alerts):
    model = settings.models[0]
    saved = stored.load(store, model)
    alerts = tuple(replace(each, settings_hash=model.settings_hash) for each in alerts)
    assert stored.save(store, saved, replace(saved.state, alerts=alerts))
