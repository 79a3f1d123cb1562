"""A Report as metrics. Labels rarely change, so each set is written once and kept."""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.export.exposition import Gauges, written
from monitor.signals.report import Incident, Labels, ModelReport, Report, Verdict
from monitor.stats.arrays import Floats

_ALERT = ("signal", "attribute", "group")
_EVIDENCE = {
    "value": "value",
    "band_lower": "lower",
    "band_upper": "upper",
    "decisions": "n",
    "favorable": "favorable",
    "reference_decisions": "reference_n",
    "reference_favorable": "reference_favorable",
}
_NO_LABELS = written((), [()])


def render_report(report: Report | None, settings: Settings) -> bytes:
    gauges = Gauges()
    for model in settings.models:
        _add_settings(gauges, model)
    for own in report.models if report else ():
        _add_readings(gauges, own)
        _add_verdicts(gauges, own)
    return gauges.render()


def _add_settings(gauges: Gauges, model: Model) -> None:
    owner = written(("owner",), [(model.owner,)])
    gauges.add("model_info", "A model that is watched.", model.name, owner, [1])
    gauges.add("floor", "The DI under which di_floor fires.", model.name, _NO_LABELS, [model.floor])


def _add_readings(gauges: Gauges, report: ModelReport) -> None:
    model, version = report.model, report.baseline_version
    gauges.add("baseline_version", "The DI baseline in use.", model, _NO_LABELS, [version])
    references = written(("attribute", "reference"), report.references.items())
    ones = [1] * len(references)
    gauges.add(
        "reference_info", "The group that others are compared with.", model, references, ones
    )
    for (name, description, names), parts in report.readings.items():
        for series in parts:
            labels = _of_series(names, series.labels)
            gauges.add(name, description, model, labels, series.values)
            if series.band is not None:
                band = series.band() if callable(series.band) else series.band
                for side, edges in zip(("lower", "upper"), band, strict=True):
                    edge = f"The {side} edge of the band."
                    gauges.add(f"{name}_band_{side}", edge, model, labels, edges)


@lru_cache(maxsize=16_384)
def _of_series(names: tuple[str, ...], labels: Labels) -> pa.StringArray:
    return written(names, labels.listed())


def _add_verdicts(gauges: Gauges, report: ModelReport) -> None:
    firing = tuple((own.signal, own.attribute, own.group) for own in report.firing)
    model, (states, alerts, active) = report.model, _of_verdicts(report.verdicts, firing)
    gauges.add("state", "The present state of a comparison.", model, states, np.ones(len(states)))
    gauges.add("alert_active", "Whether the alert fires.", model, alerts, active)
    for labels, incident in zip(firing, report.firing, strict=True):
        _add_evidence(gauges, labels, incident)


@lru_cache(maxsize=2048)
def _of_verdicts(
    verdicts: tuple[Verdict, ...], firing: tuple[tuple[str, str, str], ...]
) -> tuple[pa.StringArray, pa.StringArray, Floats]:
    """The labels of the states, and those of the alerts with their values."""
    active = dict.fromkeys((own[:3] for own in verdicts), 0.0) | dict.fromkeys(firing, 1.0)
    states = written((*_ALERT, "state"), [verdict[:4] for verdict in verdicts])
    return states, written(_ALERT, active), np.array([*active.values()])


def _add_evidence(gauges: Gauges, alert: tuple[str, ...], incident: Incident) -> None:
    model, evidence, labels = incident.model, incident.evidence, written(_ALERT, [alert])
    facts = incident.id, format_duration(evidence.window), evidence.reference or ""
    info = written((*_ALERT, "incident", "window", "reference"), [(*alert, *facts)])
    gauges.add("alert_info", "The incident of a firing alert.", model, info, [1])
    for name, field in _EVIDENCE.items():
        description = f"When the alert began: {name.replace('_', ' ')}."
        gauges.add(f"alert_{name}", description, model, labels, [getattr(evidence, field)])
