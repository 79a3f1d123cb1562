"""Alerts, as every report gives them."""

from collections.abc import Sequence
from typing import Any

from monitor.config.durations import format_duration
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Cell, Document, Link, Paragraph, Table
from monitor.export.rendering.json import rfc3339
from monitor.signals.report import Evidence, Incident
from monitor.store.record import Entry


def alert_json(incident: Incident, record: Sequence[Entry] = ()) -> dict[str, Any]:
    """`record` may hold other incidents' entries too. Those of its event's leader are its own."""
    evidence = incident.evidence
    return {
        "model": incident.model,
        "signal": incident.signal,
        "attribute": incident.attribute or None,
        "group": incident.group or None,
        "start": rfc3339(incident.start),
        "end": incident.end and rfc3339(incident.end),
        "id": incident.id,
        "evidence": evidence._asdict() | {"window": format_duration(evidence.window)},
        "baseline_version": incident.baseline_version,
        "settings_hash": incident.settings_hash,
        "severity": incident.severity,
        "part_of": incident.part_of,
        "ended_as": incident.ended_as,
        "planned": incident.planned,
        "onset": incident.onset and rfc3339(incident.onset),
        "noticed": incident.noticed and rfc3339(incident.noticed),
        "record": [
            entry_json(entry)
            for entry in record
            if entry.incident and entry.incident in (incident.id, incident.part_of)
        ],
    }


def entry_json(entry: Entry) -> dict[str, Any]:
    return {"time": rfc3339(entry.time), "by": entry.by, "action": entry.action, "text": entry.text}


def subject(incident: Incident) -> str:
    if incident.attribute:
        return f"{incident.attribute} = {incident.group}"
    return incident.group or "all decisions"


def finding(evidence: Evidence) -> str:
    name = evidence.measure.replace("disparate_impact", "DI").replace("_", " ")
    lower, upper = map(numbers.figure, (evidence.lower, evidence.upper))
    band = f"band {lower} to {upper}"
    if evidence.lower is None or evidence.upper is None:
        band = f"limit {upper if evidence.lower is None else lower}"
    return (
        f"{name} {numbers.figure(evidence.value)} over {format_duration(evidence.window)}, {band}"
    )


def alerts_table(incidents: Sequence[Incident], linked: bool = False) -> Table:
    rows: list[list[Cell]] = [
        [
            Link(own.signal, f"/incidents/{own.id}") if linked else own.signal,
            subject(own),
            numbers.moment(own.start),
            "still firing" if own.end is None else numbers.length(own.end - own.start),
            finding(own.evidence),
        ]
        for own in incidents
    ]
    return Table(["Signal", "Of", "Start", "Lasted", "At its start"], rows)


def listing(incidents: Sequence[Incident]) -> Document:
    table = alerts_table(incidents)
    rows = [[own.id, own.model, *row] for own, row in zip(incidents, table.rows, strict=True)]
    listed = Table(["Id", "Model", *table.headings], rows)
    return Document("Incidents", [listed if rows else Paragraph("None is recorded.")])
