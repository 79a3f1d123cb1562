"""What the signals have stored, for pages, reports and commands."""

import math
from dataclasses import fields

import msgspec

from monitor.config.model import Model
from monitor.counting.ledger import attribute_meaning, ledger_of
from monitor.signals.report import Chart, Evidence, Incident
from monitor.store import watches
from monitor.store.store import Store
from monitor.store.watches import Row


def pinned_references(store: Store, model: Model) -> dict[str, str]:
    """By attribute, where the settings name none."""
    with store.reading() as connection:
        state = watches.state(connection, ledger_of(model))
    pins = msgspec.json.decode(state or "{}").get("pins", {})
    meanings = {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}
    return {name: pins[meaning] for name, meaning in meanings.items() if meaning in pins}


def judged_spans(store: Store, model: Model) -> list[tuple[float, float]]:
    """The stretches of time in which DI was judged for at least one group, in order."""
    with store.reading() as connection:
        state = watches.state(connection, ledger_of(model))
    return [(start, end) for start, end in msgspec.json.decode(state or "{}").get("judged", [])]


def find_incident(store: Store, name: str) -> tuple[Incident, str] | None:
    """The incident with this id, and the ledger whose counts raised it."""
    with store.reading() as connection:
        row = watches.incident(connection, name)
    return (incident_of(row), row["ledger"]) if row else None


def incidents_of(
    store: Store, model: str | None, start: float = 0, end: float = math.inf
) -> list[Incident]:
    """Those that fired at some time in the period, oldest first. Without a model, of all."""
    with store.reading() as connection:
        return [
            incident_of(row) for row in watches.incidents_between(connection, model, start, end)
        ]


def incident_of(row: Row) -> Incident:
    values = {field.name: row[field.name] for field in fields(Incident)}
    values["evidence"] = Evidence(**msgspec.json.decode(row["evidence"]))
    values["chart"] = Chart(*msgspec.json.decode(row["chart"])) if row["chart"] else None
    return Incident(**values)


def incident_row(incident: Incident) -> Row:
    return {field.name: getattr(incident, field.name) for field in fields(Incident)} | {
        "evidence": msgspec.json.encode(incident.evidence._asdict()).decode(),
        "chart": msgspec.json.encode(incident.chart).decode() if incident.chart else None,
    }
