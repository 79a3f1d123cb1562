"""Why an alert fired, as JSON and as a document."""

import sys
from typing import Any

from monitor.explaining.cause import Cause
from monitor.explaining.explanation import Explanation, Figure
from monitor.export import alerts, numbers
from monitor.export.document import Badge, Document, rfc3339
from monitor.export.reports.band_charts import chart_of
from monitor.incidents.incident import Incident
from monitor.signals.report import Alert


def written(figure: Figure, value: float | None) -> str:
    if figure.unit == "number":
        return numbers.ratio(value) if 0.1 <= abs(value or 0) < 10 else numbers.figure(value)
    return numbers.count(value) if figure.unit == "count" else numbers.percent(value)


def as_json(explanation: Explanation, incident: Incident) -> dict[str, Any]:
    return {
        "incident": alerts.incident_json(incident, explanation.alert),
        "before": list(map(rfc3339, explanation.before)),
        "during": list(map(rfc3339, explanation.during)),
        "figures": explanation.figures,
        "causes": explanation.causes,
    }


def document(explanation: Explanation, incident: Incident) -> Document:
    view = {"alerts": alerts, "explanations": sys.modules[__name__], "chart_of": chart_of}
    return Document("explanation.html", {"explanation": explanation, "incident": incident, **view})


def lowered(title: str) -> str:
    return title[:1].lower() + title[1:]


def weight_badge(cause: Cause) -> Badge:
    if cause.cause == "business":
        return Badge("open")
    if cause.weight is None:
        return Badge("cannot tell", "warn")
    if cause.is_likely:
        return Badge("likely", "bad")
    return Badge("no sign") if cause.is_ruled_out else Badge("in part", "warn")


def provenance(alert: Alert) -> str:
    return (
        f"Incident {alert.id}, signal {alert.signal}, baseline version"
        f" {alert.baseline_version or 'none'}, settings {alert.settings_hash}."
    )
