"""What the monitor sees now, as `/v1/status` and the status page give it."""

import math
from typing import Any, NamedTuple

from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.export.health import Health
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import alert_json
from monitor.signals.report import (
    DISPARATE_IMPACT,
    GROUP_DECISIONS,
    GROUP_FAVORABLE,
    Metric,
    ModelReport,
    Report,
    State,
)

Json = dict[str, Any]


class Reading(NamedTuple):
    value: float | None = None
    lower: float | None = None
    upper: float | None = None


_ABSENT = Reading()


def status_of(settings: Settings, report: Report | None, health: Health) -> Json:
    models = {model.name: model for model in settings.models}
    reports = [own for own in report.models if own.model in models] if report else []
    return {
        "time": report and rfc3339(report.time),
        "problems": problems_of(report, health),
        "alerts": [alert_json(incident) for own in reports for incident in own.firing],
        "models": [_model(models[own.model], own) for own in reports],
        "decisions": {model: round(count) for model, count in health.decisions.items()},
        "rejected": {reason: count for reason, count in health.rejected.items() if count},
        "joins": [own._asdict() for own in health.joins],
    }


def problems_of(report: Report | None, health: Health) -> list[str]:
    """Why the monitor itself may not be believed."""
    problems = sorted(set(health.store_problems.values()))
    if health.kafka and health.kafka.problem:
        problems.append(health.kafka.problem)
    if report is None:
        problems.append("nothing has been evaluated yet")
    elif not health.current:
        problems.append("the counts are not up to date, so no alert starts or ends")
    if not health.reload_ok:
        problems.append("the settings file was refused, and the old settings are in force")
    return problems


def _model(model: Model, report: ModelReport) -> Json:
    states: dict[tuple[str, str], dict[str, State]] = {}
    for signal, attribute, group, state, _ in report.verdicts:
        states.setdefault((attribute, group), {})[signal] = state
    ratios, sizes, favorable = (
        _readings(report, measure)
        for measure in (DISPARATE_IMPACT, GROUP_DECISIONS, GROUP_FAVORABLE)
    )
    windows: dict[tuple[str, str], Json] = {}
    for labels in sizes | ratios:
        attribute, group, window = labels
        ratio, size = ratios.get(labels, _ABSENT), sizes.get(labels, _ABSENT)
        windows.setdefault((attribute, group), {})[window] = {
            "di": ratio.value,
            "band": _band(ratio),
            "n": size.value,
            "n_band": _band(size),
            "favorable": favorable.get(labels, _ABSENT).value,
        }
    groups = [
        {
            "attribute": attribute,
            "group": group,
            "reference": report.references.get(attribute),
            "states": states.get((attribute, group), {}),
            "windows": own,
        }
        for (attribute, group), own in windows.items()
    ]
    return {
        "name": model.name,
        "owner": model.owner,
        "floor": model.floor,
        "baseline_version": report.baseline_version,
        "states": states.get(("", ""), {}),
        "groups": groups,
    }


def _readings(report: ModelReport, measure: Metric) -> dict[tuple[str, ...], Reading]:
    return {
        labels: Reading(*(own if math.isfinite(own) else None for own in numbers))
        for series in report.readings.get(measure, ())
        for labels, numbers in series.by_labels().items()
    }


def _band(reading: Reading) -> list[float | None] | None:
    return None if reading.lower is reading.upper is None else [reading.lower, reading.upper]
