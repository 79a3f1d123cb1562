"""A Report in Prometheus's text format. What is undefined is left out.

It is written directly, with each series' labels formatted once and kept: prometheus-client takes
ten times as long, which at 100,000 series is most of an evaluation.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.signals.report import Incident, ModelReport, Report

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
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Labels = tuple[str, ...]


def render_report(report: Report | None, settings: Settings) -> bytes:
    gauges = _Gauges()
    for model in settings.models:
        _add_settings(gauges, model)
    for own in report.models if report else ():
        _add_readings(gauges, own)
        _add_verdicts(gauges, own)
    return "".join(
        line for lines in gauges.families.values() if lines[1:] for line in lines
    ).encode()


class _Gauges:
    def __init__(self) -> None:
        self.families: dict[str, list[str]] = {}

    def add(
        self,
        name: str,
        description: str,
        model: str,
        labels: Sequence[str],
        values: Iterable[float | None],
    ) -> None:
        """`labels` come from `_written`."""
        name = f"fairmon_{name}"
        start = f'{name}{{model="{model.translate(_ESCAPES)}"'
        lines = [
            f"{start}{own} {value:.15g}\n"
            for own, value in zip(labels, values, strict=True)
            if value is not None and math.isfinite(value)
        ]
        if lines:
            header = f"# HELP {name} {description}\n# TYPE {name} gauge\n"
            self.families.setdefault(name, [header]).append("".join(lines))


def _written(names: Labels, series: Iterable[Labels]) -> list[str]:
    return [_pairs(names, values) for values in series]


@lru_cache(maxsize=200_000)
def _pairs(names: Labels, values: Labels) -> str:
    pairs = zip(names, values, strict=True)
    return "".join(f',{name}="{value.translate(_ESCAPES)}"' for name, value in pairs) + "}"


def _add_settings(gauges: _Gauges, model: Model) -> None:
    owner = _written(("owner",), [(model.owner,)])
    gauges.add("model_info", "A model that is watched.", model.name, owner, [1])
    gauges.add("floor", "The DI under which di_floor fires.", model.name, ["}"], [model.floor])


def _add_readings(gauges: _Gauges, report: ModelReport) -> None:
    model = report.model
    gauges.add(
        "baseline_version", "The DI baseline in use.", model, ["}"], [report.baseline_version]
    )
    references = _written(("attribute", "reference"), report.references.items())
    ones = [1] * len(references)
    gauges.add(
        "reference_info", "The group that others are compared with.", model, references, ones
    )
    for (name, description, names), parts in report.readings.items():
        for series in parts:
            labels = _written(names, series.labels)
            gauges.add(name, description, model, labels, series.values.tolist())
            for side, edges in (("lower", series.lower), ("upper", series.upper)):
                edge = f"The {side} edge of the band."
                gauges.add(f"{name}_band_{side}", edge, model, labels, edges.tolist())


def _add_verdicts(gauges: _Gauges, report: ModelReport) -> None:
    model, states = report.model, _written((*_ALERT, "state"), report.verdicts)
    gauges.add("state", "The present state of a comparison.", model, states, [1] * len(states))
    firing: dict[Labels, int] = {verdict[:3]: 0 for verdict in report.verdicts}
    for incident in report.firing:
        labels = incident.signal, incident.attribute, incident.group
        firing[labels] = 1
        _add_evidence(gauges, labels, incident)
    gauges.add(
        "alert_active", "Whether the alert fires.", model, _written(_ALERT, firing), firing.values()
    )


def _add_evidence(gauges: _Gauges, labels: Labels, incident: Incident) -> None:
    model, evidence = incident.model, incident.evidence
    facts = incident.id, format_duration(evidence.window), evidence.reference or ""
    info = _written((*_ALERT, "incident", "window", "reference"), [(*labels, *facts)])
    gauges.add("alert_info", "The incident of a firing alert.", model, info, [1])
    for name, field in _EVIDENCE.items():
        description = f"When the alert began: {name.replace('_', ' ')}."
        gauges.add(
            f"alert_{name}",
            description,
            model,
            _written(_ALERT, [labels]),
            [getattr(evidence, field)],
        )
