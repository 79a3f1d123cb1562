"""Reads alerts and their record from the store, as events."""

from collections.abc import Iterable, Mapping

from monitor.config.periods import Period
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.incidents.events import Event, each_fall_once
from monitor.signals.report import Evidence, Incident, Report
from monitor.signals.stored import find_incident, incidents_of
from monitor.store.record import Entry, entries
from monitor.store.store import Store


class UnknownIncidentError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"no incident has the id '{name}'; `fairmon incident list` shows them")


def find_alert(store: Store, name: str) -> Incident:
    """Takes the alert's id, or the link to its page."""
    path = name.strip().partition("#")[0].partition("?")[0]
    found = find_incident(store, path.rstrip("/").rpartition("/")[2])
    if found is None:
        raise UnknownIncidentError(name)
    return found[0]


def event_of(store: Store, alert: Incident) -> Event:
    """The event that the alert belongs to, with all of its alerts, those that have ended too."""
    leader = find_alert(store, alert.part_of) if alert.part_of else alert
    nearby = incidents_of(store, alert.model, min(alert.start, leader.start))
    members = [other for other in nearby if other.part_of == leader.id]
    return events_of(store, [leader, *members], {})[0]


def events_of(
    store: Store, alerts: Iterable[Incident], present: Mapping[str, Evidence]
) -> list[Event]:
    """Gathers these alerts into events, oldest first. `present` has alerts' figures by id."""
    by_leader: dict[str, list[Incident]] = {}
    for alert in alerts:
        by_leader.setdefault(alert.part_of or alert.id, []).append(alert)
    records = _records(store, by_leader)
    events = []
    for name, members in by_leader.items():
        members.sort(key=lambda alert: (alert.id != name, alert.severity != "page", alert.start))
        leader = members[0] if members[0].id == name else find_alert(store, name)
        events.append(Event(leader, members, records.get(name, ()), present.get(members[0].id)))
    return sorted(events, key=lambda event: event.start)


def _records(store: Store, by_leader: Mapping[str, list[Incident]]) -> dict[str, list[Entry]]:
    """Each event's entries, also those made on an alert before it joined the event."""
    leader_of = {alert.id: name for name, members in by_leader.items() for alert in members}
    records: dict[str, list[Entry]] = {}
    with store.reading() as connection:
        for model in {members[0].model for members in by_leader.values()}:
            for entry in entries(connection, model):
                if entry.incident:
                    name = leader_of.get(entry.incident, entry.incident)
                    records.setdefault(name, []).append(entry)
    return records


def events_between(
    store: Store, settings: Settings, model: str | None, period: Period
) -> list[Event]:
    """The events that fired at some time in the period, oldest first, of removed models too."""
    events = events_of(store, incidents_of(store, model), {})
    if not events:
        settings.chosen(model)  # A misspelt name must not read as "no incidents".
    zones = {each.name: each.timezone for each in settings.models}
    bounds = {zone: period.bounds(zone) for zone in {"UTC", *zones.values()}}

    def overlaps(event: Event) -> bool:
        start, end = bounds[zones.get(event.leader.model, "UTC")]
        return event.start < end and (event.end is None or event.end >= start)

    return [event for event in events if overlaps(event)]


def open_events(store: Store, report: Report) -> list[Event]:
    """The events that fire, or were over before their decisions came. The most urgent is first."""
    alerts = [alert for model in report.models for alert in (*model.firing, *model.missed)]
    present = {name: now for model in report.models for name, now in model.present.items()}
    return sorted(each_fall_once(events_of(store, alerts, present)), key=_urgency)


def _urgency(event: Event) -> tuple[bool, bool, bool, float]:
    return event.planned, event.severity != "page", bool(event.acknowledgement), -event.start
