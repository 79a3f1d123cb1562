"""The alerts of one event, with what people have done about it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from monitor.config.periods import Period
from monitor.config.settings import Settings
from monitor.explaining.cause import Cause
from monitor.signals.report import SMALLEST_SHOWN, Evidence, Incident, Report, Severity
from monitor.signals.stored import find_incident, incidents_of
from monitor.store.record import Entry, entries
from monitor.store.store import Store

CLOSINGS = ("fixed", "intended", "false_alarm")

_WORSE_BY = 1.5
"""An acknowledged alert is worse once it is this many times as far from what was expected."""
_LEAST_NOISE = 0.05
"""Of the expected value. It stands in for the band's width where a band has one edge only."""


@dataclass(frozen=True)
class Event:
    leader: Incident
    """It gives the event its id, even once it has ended and other alerts go on."""
    alerts: Sequence[Incident]
    """The leader first, if it is among them, and then pages before tickets."""
    record: Sequence[Entry] = ()
    present: Evidence | None = None
    """The figures of the first alert as they stand now."""
    cause: Cause | None = None

    @property
    def foremost(self) -> Incident:
        return self.alerts[0]

    @property
    def severity(self) -> Severity:
        return "page" if any(alert.severity == "page" for alert in self.alerts) else "ticket"

    @property
    def planned(self) -> bool:
        return all(alert.planned for alert in self.alerts)

    @property
    def start(self) -> float:
        return min(alert.start for alert in (self.leader, *self.alerts))

    @property
    def end(self) -> float | None:
        ends = [alert.end for alert in self.alerts if alert.end is not None]
        return max(ends) if len(ends) == len(self.alerts) else None

    @property
    def acknowledgement(self) -> Entry | None:
        """The latest, unless the event has got worse since."""
        changes = self._acknowledged_or_worse()
        return changes[-1] if changes and changes[-1].action == "ack" else None

    @property
    def escalation(self) -> int:
        """How often it got worse after an acknowledgement. Replicas may each have recorded that."""
        actions = [entry.action for entry in self._acknowledged_or_worse()]
        return list(pairwise(actions)).count(("ack", "worse"))

    @property
    def closing(self) -> Entry | None:
        return next(reversed(self._of_leader(CLOSINGS)), None)

    def has_got_worse(self) -> bool:
        """Whether its figure has moved much further since it was acknowledged."""
        seen = self.acknowledgement
        if seen is None or self.end is not None:
            return False
        if self.present is None or self.foremost.id != self.leader.id:
            return False
        then = departure(self.leader.evidence) if seen.value is None else seen.value
        now = departure(self.present)
        if then is None or now is None or now * then < 0:
            return False
        return abs(now) > max(_WORSE_BY * abs(then), abs(then) + _noise(self.present))

    def _acknowledged_or_worse(self) -> list[Entry]:
        return self._of_leader(("ack", "worse"))

    def _of_leader(self, actions: Sequence[str]) -> list[Entry]:
        """What was decided of a ticket does not hold for the page that has since taken it in."""
        of_leader = (entry for entry in self.record if entry.incident == self.leader.id)
        return [entry for entry in of_leader if entry.action in actions]


def events_of(
    store: Store, alerts: Iterable[Incident], present: Mapping[str, Evidence]
) -> list[Event]:
    """In the order in which they began."""
    by_leader: dict[str, list[Incident]] = {}
    for alert in alerts:
        by_leader.setdefault(alert.part_of or alert.id, []).append(alert)
    if not by_leader:
        return []
    records: dict[str | None, list[Entry]] = {}
    leaders = {alert.id: name for name, members in by_leader.items() for alert in members}
    with store.reading() as connection:
        for entry in entries(connection):
            records.setdefault(leaders.get(entry.incident or "", entry.incident), []).append(entry)
    events = []
    for name, members in by_leader.items():
        members.sort(key=lambda alert: (alert.id != name, alert.severity != "page", alert.start))
        found = None if members[0].id == name else find_incident(store, name)
        leader = found[0] if found else members[0]
        events.append(Event(leader, members, records.get(name, ()), present.get(members[0].id)))
    return sorted(events, key=lambda event: event.start)


def events_between(
    store: Store, settings: Settings, model: str | None, period: Period
) -> list[Event]:
    """Those that fired at some time in the period, oldest first, of removed models too."""
    events = events_of(store, incidents_of(store, model), {})
    if not events:
        settings.chosen(model)  # A misspelt name must not read as "no incidents".
    zones = {each.name: each.timezone for each in settings.models}
    bounds = {zone: period.bounds(zone) for zone in {"UTC", *zones.values()}}

    def overlaps(event: Event) -> bool:
        start, end = bounds[zones.get(event.leader.model, "UTC")]
        return event.start < end and (event.end is None or event.end >= start)

    return list(filter(overlaps, events))


def open_events(store: Store, report: Report) -> list[Event]:
    """Those that fire, or were over before their decisions came. The most urgent is first."""
    alerts = [alert for model in report.models for alert in (*model.firing, *model.missed)]
    present = {name: now for model in report.models for name, now in model.present.items()}
    return sorted(events_of(store, alerts, present), key=_urgency)


def _urgency(event: Event) -> tuple[bool, bool, bool, float]:
    return event.planned, event.severity != "page", bool(event.acknowledgement), -event.start


def is_volume(evidence: Evidence) -> bool:
    return evidence.measure.endswith("decisions")


def without_people(evidence: Evidence) -> Evidence:
    """Of a tiny group or reference, only the number of decisions is left."""
    if is_volume(evidence) or evidence.measure == "group_share":
        return evidence
    if evidence.n < SMALLEST_SHOWN:
        evidence = evidence._replace(value=None, favorable=None)
    if evidence.reference_n is not None and evidence.reference_n < SMALLEST_SHOWN:
        evidence = evidence._replace(value=None, reference_favorable=None)
    return evidence


def departure(evidence: Evidence) -> float | None:
    """The value minus what was expected. For volumes, which vary by the hour, as a fraction."""
    expected = _expected(evidence)
    if evidence.value is None or expected is None:
        return None
    return (evidence.value - expected) / _unit(evidence)


def _noise(evidence: Evidence) -> float:
    expected = _expected(evidence) or 0
    reaches = [abs(edge - expected) for edge in _edges(evidence)]
    return max(min(reaches, default=0), _LEAST_NOISE * abs(expected)) / _unit(evidence)


def _unit(evidence: Evidence) -> float:
    return (_expected(evidence) or 1) if is_volume(evidence) else 1


def _expected(evidence: Evidence) -> float | None:
    edges = _edges(evidence)
    if evidence.expected is not None or not edges:
        return evidence.expected
    return sum(edges) / len(edges)


def _edges(evidence: Evidence) -> list[float]:
    return [edge for edge in (evidence.lower, evidence.upper) if edge is not None]
