"""Why an alert fired, as JSON and as a document."""

from typing import Any

from monitor.explaining.cause import Cause
from monitor.explaining.explanation import Explanation
from monitor.explaining.figures import Figure
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Charts,
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    numeric,
    section,
)
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import (
    ACTIONS,
    alert_json,
    finding,
    headline,
    outcome,
    rates_behind,
)
from monitor.export.reports.band_charts import chart_of
from monitor.incidents.incident import Incident
from monitor.signals.report import Alert


def _number(value: float | None) -> str:
    return numbers.ratio(value) if 0.1 <= abs(value or 0) < 10 else numbers.figure(value)


_WRITTEN = {"count": numbers.count, "share": numbers.percent, "number": _number}


def as_json(explanation: Explanation, incident: Incident) -> dict[str, Any]:
    return {
        "incident": alert_json(explanation.alert, incident.record),
        "before": list(map(rfc3339, explanation.before)),
        "during": list(map(rfc3339, explanation.during)),
        "figures": explanation.figures,
        "causes": explanation.causes,
    }


def document(explanation: Explanation, incident: Incident, drawn: bool) -> Document:
    alert, cause = explanation.alert, explanation.likeliest
    began = (
        f"It was raised at {numbers.moment(alert.start)}: {finding(alert.evidence)}."
        f" {rates_behind(alert, alert.evidence)}"
    )
    lead = "The counts show no clear cause."
    if cause:
        lead = f"Likeliest cause: {lowered(cause.title)}."
    parts: list[Part] = [
        Paragraph(began, "bad" if incident.end is None else "note", f"{outcome(incident)}."),
        Paragraph(explanation.causes[0].finding, "note", lead),
    ]
    if drawn and alert.chart:
        parts.append(Charts([chart_of(alert)]))
    if explanation.figures:
        periods = Paragraph(periods_of(explanation), "muted")
        parts += [Heading("The figures"), periods, figures_table(explanation)]
    record = [
        [numbers.moment(entry.time), entry.by, ACTIONS[entry.action], entry.text]
        for entry in incident.record
    ]
    parts += [
        Heading("Causes, the likeliest first"),
        _causes_table(explanation),
        *section("Record", ["When", "Who", "What", "Why"], record),
        Paragraph(provenance(alert), "muted"),
    ]
    return Document(f"{alert.model}: {headline(alert)}", parts)


def lowered(title: str) -> str:
    return title[:1].lower() + title[1:]


def periods_of(explanation: Explanation) -> str:
    before, during = (
        " to ".join(map(numbers.moment, span)) for span in (explanation.before, explanation.during)
    )
    told = f"During is {during}."
    return f"Before is {before}. {told}" if _has_before(explanation.figures) else told


def figures_table(explanation: Explanation) -> Table:
    has_before, rows = _has_before(explanation.figures), []
    for figure in explanation.figures:
        values = [figure.before, figure.during] if has_before else [figure.during]
        rows.append([figure.name, *map(_WRITTEN[figure.unit], values)])
    headings = numeric("Before", "During") if has_before else numeric("During")
    return Table(["", *headings], rows)


def _causes_table(explanation: Explanation) -> Table:
    rows: list[list[Cell]] = [
        [cause.title, weight_badge(cause), cause.finding] for cause in explanation.causes
    ]
    return Table(["Cause", "", "What the counts show"], rows)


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


def _has_before(figures: list[Figure]) -> bool:
    return any(figure.before for figure in figures)
