"""Reads alerts and their record from the store, as incidents."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from monitor.config.durations import Period
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.incidents.incident import Incident, each_fall_once
from monitor.signals.incidents import Scope
from monitor.signals.report import Alert, Evidence, Report
from monitor.signals.stored import alerts_between, load_alert
from monitor.signals.table import signal_named
from monitor.store import history, watches
from monitor.store.record import Entry, entries
from monitor.store.store import Store


class UnknownIncidentError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"no incident has the id '{name}'; `fairmon incident list` shows them")


def find_alert(store: Store, name: str) -> Alert:
    """Takes the alert's id, or the link to its page."""
    path = name.strip().partition("#")[0].partition("?")[0]
    found = load_alert(store, path.rstrip("/").rpartition("/")[2])
    if found is None:
        raise UnknownIncidentError(name)
    return found[0]


def incident_of(store: Store, alert: Alert) -> Incident:
    """The incident that the alert belongs to, with all of its alerts, those that have ended too."""
    leader = _leader_of(store, alert)
    nearby = alerts_between(store, alert.model, min(alert.start, leader.start))
    members = [other for other in nearby if other.part_of == leader.id]
    return incidents_of(store, [leader, *members], {})[0]


def _leader_of(store: Store, alert: Alert) -> Alert:
    """One that was deleted behind fairmon's back must not stop all reports and evaluations."""
    found = load_alert(store, alert.part_of) if alert.part_of else None
    return found[0] if found else alert


def models_of(store: Store, settings: Settings, alerts: Sequence[Alert]) -> dict[str, Model]:
    """By id, the latest settings that read each alert's counts, where any are known."""
    with store.reading() as connection:
        ledgers = watches.ledgers_of(connection, [alert.id for alert in alerts])
    found = {}
    for name, its in groupby(alerts, lambda alert: alert.model):
        known = [model for model in settings.models if model.name == name]
        with store.reading() as connection:
            past = history.of_model(connection, name)
        known += [one.model for one in reversed(past)]
        for alert in its:
            scope = Scope.of(alert)
            fitting = [one for one in known if scope.is_counted_by(one)]
            fitting = [one for one in fitting if store.ledger_of(one) == ledgers.get(alert.id)]
            then = [history.at(past, alert.noticed or alert.start)] if past else []
            meant = [scope.meaning(one) for one in then if one in fitting]
            if alike := [one for one in fitting if scope.meaning(one) in meant] or fitting:
                found[alert.id] = alike[0]
    return found


def follower_of(store: Store, alert: Alert) -> Alert | None:
    """The alert that continues this one."""
    later = alerts_between(store, alert.model, alert.end) if alert.end else ()
    return next((other for other in later if other.follows == alert.id), None)


def tickets_left(store: Store, incident: Incident) -> list[Alert]:
    """The floor's open alerts about the groups of an incident that was closed as intended."""
    if not (closing := incident.closing) or closing.action != "intended":
        return []
    groups = [alert.parts for alert in incident.alerts]
    later = alerts_between(store, incident.leader.model, closing.time)
    standing = (one for one in later if one.end is None and signal_named(one.signal).is_standing)
    return [alert for alert in standing if alert.parts in groups]


def incidents_of(
    store: Store, alerts: Iterable[Alert], present: Mapping[str, Evidence]
) -> list[Incident]:
    """Gathers these alerts into incidents, oldest first. `present` has alerts' figures by id."""
    by_leader: dict[str, list[Alert]] = {}
    for alert in alerts:
        by_leader.setdefault(alert.part_of or alert.id, []).append(alert)
    records = _records(store, by_leader)
    incidents = []
    for name, members in by_leader.items():
        members.sort(key=lambda alert: (alert.id != name, alert.severity != "page", alert.start))
        leader = _leader_of(store, members[0])
        incidents.append(
            Incident(leader, members, records.get(name, ()), present.get(members[0].id))
        )
    return sorted(incidents, key=lambda incident: incident.start)


def _records(store: Store, by_leader: Mapping[str, list[Alert]]) -> dict[str, list[Entry]]:
    """Each incident's entries, also those made on an alert before it joined the incident."""
    leader_of = {alert.id: name for name, members in by_leader.items() for alert in members}
    records: dict[str, list[Entry]] = {}
    with store.reading() as connection:
        for model in {members[0].model for members in by_leader.values()}:
            for entry in entries(connection, model):
                if entry.incident:
                    name = leader_of.get(entry.incident, entry.incident)
                    records.setdefault(name, []).append(entry)
    return records


def incidents_between(
    store: Store, settings: Settings, model: str | None, period: Period
) -> list[Incident]:
    """The incidents that fired at some time in the period, oldest first, of removed models too."""
    incidents = incidents_of(store, alerts_between(store, model), {})
    if not incidents:
        settings.chosen(model)  # A misspelt name must not read as "no incidents".
    zones = {each.name: each.timezone for each in settings.models}
    bounds = {zone: period.bounds(zone) for zone in {"UTC", *zones.values()}}

    def overlaps(incident: Incident) -> bool:
        start, end = bounds[zones.get(incident.leader.model, "UTC")]
        return incident.start < end and (incident.end is None or incident.end >= start)

    return [incident for incident in incidents if overlaps(incident)]


def firing_incidents(store: Store, now: float) -> list[Incident]:
    """The open ones, for a command that has no daemon to ask."""
    alerts = [alert for alert in alerts_between(store, None, now) if alert.end is None]
    return incidents_of(store, alerts, {})


def open_incidents(store: Store, report: Report) -> list[Incident]:
    """Those that fire, or were over before their decisions came. The most urgent is first."""
    alerts = [alert for model in report.models for alert in (*model.firing, *model.missed)]
    present = {name: now for model in report.models for name, now in model.present.items()}
    return sorted(each_fall_once(incidents_of(store, alerts, present)), key=_urgency)


def _urgency(incident: Incident) -> tuple[bool, bool, bool, float]:
    return (
        incident.planned,
        incident.severity != "page",
        bool(incident.acknowledgement),
        -incident.start,
    )
