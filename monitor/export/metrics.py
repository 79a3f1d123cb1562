"""A Report as Prometheus metrics. What is undefined is left out."""

import math
from collections.abc import Iterator, Sequence

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.signals.report import Incident, ModelReport, Report

_ALERT = ("model", "signal", "attribute", "group")
_EVIDENCE = {
    "value": "value",
    "band_lower": "lower",
    "band_upper": "upper",
    "decisions": "n",
    "favorable": "favorable",
    "reference_decisions": "reference_n",
    "reference_favorable": "reference_favorable",
}


def render_report(report: Report | None, settings: Settings) -> bytes:
    gauges = _Gauges()
    for model in settings.models:
        _add_settings(gauges, model)
    for own in report.models if report else ():
        _add_readings(gauges, own)
        _add_verdicts(gauges, own)
    return generate_latest(gauges)


class _Gauges(Collector):
    def __init__(self) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}

    def family(self, name: str, description: str, labels: Sequence[str]) -> GaugeMetricFamily:
        if name not in self._families:
            self._families[name] = GaugeMetricFamily(f"fairmon_{name}", description, labels=labels)
        return self._families[name]

    def collect(self) -> Iterator[Metric]:
        return (family for family in self._families.values() if family.samples)


def _add(family: GaugeMetricFamily, labels: Sequence[str], value: float | None) -> None:
    if value is not None and math.isfinite(value):
        family.add_metric(labels, value)


def _add_settings(gauges: _Gauges, model: Model) -> None:
    info = gauges.family("model_info", "A model that is watched.", ("model", "owner"))
    _add(info, (model.name, model.owner), 1)
    floor = gauges.family("floor", "The DI under which di_floor fires.", ("model",))
    _add(floor, (model.name,), model.floor)


def _add_readings(gauges: _Gauges, report: ModelReport) -> None:
    model = report.model
    version = gauges.family("baseline_version", "The baseline in use.", ("model",))
    _add(version, (model,), report.baseline_version)
    references = gauges.family(
        "reference_info",
        "The group that others are compared with.",
        ("model", "attribute", "reference"),
    )
    for attribute, reference in report.references.items():
        _add(references, (model, attribute, reference), 1)
    for measure, readings in report.readings.items():
        name, names = measure.name, ("model", *measure.labels)
        values = gauges.family(name, measure.description, names)
        lowers = gauges.family(f"{name}_band_lower", "The lower edge of the band.", names)
        uppers = gauges.family(f"{name}_band_upper", "The upper edge of the band.", names)
        for reading in readings:
            labels = (model, *reading.labels)
            _add(values, labels, reading.value)
            _add(lowers, labels, reading.lower)
            _add(uppers, labels, reading.upper)


def _add_verdicts(gauges: _Gauges, report: ModelReport) -> None:
    states = gauges.family("state", "The present state of a comparison.", (*_ALERT, "state"))
    active = gauges.family("alert_active", "Whether the alert fires.", _ALERT)
    firing = {}
    for signal, attribute, group, state in report.verdicts:
        _add(states, (report.model, signal, attribute, group, state.value), 1)
        firing[report.model, signal, attribute, group] = 0
    for incident in report.firing:
        labels = (report.model, incident.signal, incident.attribute, incident.group)
        firing[labels] = 1
        _add_evidence(gauges, labels, incident)
    for labels, value in firing.items():
        _add(active, labels, value)


def _add_evidence(gauges: _Gauges, labels: Sequence[str], incident: Incident) -> None:
    evidence = incident.evidence
    info = gauges.family(
        "alert_info",
        "The incident of a firing alert.",
        (*_ALERT, "incident", "window", "reference"),
    )
    _add(
        info, (*labels, incident.id, format_duration(evidence.window), evidence.reference or ""), 1
    )
    for name, field in _EVIDENCE.items():
        description = f"When the alert began: {name.replace('_', ' ')}."
        _add(gauges.family(f"alert_{name}", description, _ALERT), labels, getattr(evidence, field))
