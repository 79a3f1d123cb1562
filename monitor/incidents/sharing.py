"""One cause that hits many models, such as a feed that stops: one card, and one page an owner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from monitor.config.durations import HOUR
from monitor.incidents.incident import Incident, departure
from monitor.signals.table import signal_named


def by_cause(incidents: Sequence[Incident]) -> list[list[Incident]]:
    """Sets of at most one incident a model. They keep the order of their first members."""
    by_kind: dict[object, list[dict[str, Incident]]] = {}
    found = []
    for incident in incidents:
        alike = by_kind.setdefault(_kind(incident), [])
        joined = next((its for its in alike if _fits(incident, its)), {})
        if not joined:
            alike.append(joined)
            found.append(joined)
        joined[incident.leader.model] = incident
    return [list(its.values()) for its in found]


def shared_with(
    incident: Incident, firing: Sequence[Incident], owners: Mapping[str, str]
) -> list[Incident]:
    """The same owner's open incidents in other models that seem to have its cause."""
    owner = owners.get(incident.leader.model)
    others = [
        one
        for one in firing
        if one.leader.model != incident.leader.model and owners.get(one.leader.model) == owner
    ]
    return by_cause([incident, *others])[0][1:]


class Tellers:
    """Chooses the incident whose notification stands for an owner's others of the same cause.

    It stays chosen after its own end, or each model that recovered would page for the next. That is
    kept in memory: after a restart, one more notification goes out.
    """

    def __init__(self, owners: Mapping[str, str]) -> None:
        self._owners = owners
        self._told_by: dict[tuple[str, str], str] = {}

    def marked(self, incidents: Sequence[Incident]) -> list[Incident]:
        # One that has got worse is news of its own.
        telling = [one for one in incidents if one.notifies and not one.escalation]
        names = set(map(_as_notified, telling))
        self._told_by = told_by = {name: by for name, by in self._told_by.items() if name in names}
        by_owner: dict[str | None, list[Incident]] = {}
        for incident in sorted(telling, key=lambda one: (one.raised, one.leader.id)):
            by_owner.setdefault(self._owners.get(incident.leader.model), []).append(incident)
        tellers = {(teller, severity) for (_, severity), teller in told_by.items()}
        for its in (its for own in by_owner.values() for its in by_cause(own)):
            first = next((one for one in its if _as_notified(one) in tellers), its[0])
            teller, seen = told_by.get(_as_notified(first), first.leader.id), first.acknowledgement
            for one in its:
                is_news = seen and one.raised > seen.time
                if not (one is first or is_news or _as_notified(one) in tellers):
                    told_by.setdefault(_as_notified(one), teller)
        return [replace(one, told_by=told_by.get(_as_notified(one))) for one in incidents]


def _as_notified(incident: Incident) -> tuple[str, str]:
    """A page that becomes a ticket, or the other way round, is another alert to Alertmanager."""
    return incident.leader.id, incident.severity


def _kind(incident: Incident) -> object:
    alert = incident.foremost
    signal, fell = signal_named(alert.signal), (departure(alert.evidence) or -1) < 0
    topic = "volume" if signal.is_of_volume else signal.topic
    people = alert.attribute, alert.group, alert.evidence.stratum
    return incident.severity, incident.planned, topic, fell, alert.evidence.detail, people


def _fits(incident: Incident, by_model: Mapping[str, Incident]) -> bool:
    """They began together."""
    one, first = incident.foremost, next(iter(by_model.values())).foremost
    began = max(min(alert.since, alert.onset) for alert in (one, first))
    return began <= min(one.start, first.start) + HOUR and one.model not in by_model
