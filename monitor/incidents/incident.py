"""An incident, and those of other models that share its cause. It needs no store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, NamedTuple

from monitor.config.durations import HOUR
from monitor.explaining.cause import Cause
from monitor.signals.incidents import Scope
from monitor.signals.report import Alert, Evidence, Severity
from monitor.signals.table import is_floor_page, signal_named

if TYPE_CHECKING:
    from monitor.store.record import Entry

CLOSINGS = ("fixed", "intended", "false_alarm")

_WORSE_BY = 1.5
"""An acknowledged alert is worse once it is this many times as far from what was expected."""
_LEAST_NOISE = 0.05
"""This share of the expected value is taken for noise, however narrow the band."""


class Impact(NamedTuple):
    """From the onset to the end, or to now."""

    decisions: int
    unfavorable: int | None
    """None for a measure."""
    lost: float
    """The favourable decisions that were due and not given, or the sum of a measure's excess."""
    lost_ci: tuple[float, float]


class Toll(NamedTuple):
    worst: Evidence
    impact: Impact | None = None
    """None unless people lost by it."""


@dataclass(frozen=True)
class Incident:
    leader: Alert
    """It gives the incident its id, even once it has ended and other alerts go on."""
    alerts: Sequence[Alert]
    """The leader first, if it is among them, and then pages before tickets."""
    record: Sequence["Entry"] = ()
    present: Evidence | None = None
    """The figures of the first alert as they stand now."""
    cause: Cause | None = None
    fell_again: bool = False
    """A later incident notifies of its further fall, so this one need not."""
    told_already: bool = False
    """It is the further fall of an open incident, which has notified that it got worse."""
    told_by: str | None = None
    """The incident of another model whose notification stands for this one too."""
    tolls: Mapping[str, Toll] = field(default_factory=dict)
    """By alert, where they have been worked out."""

    @property
    def foremost(self) -> Alert:
        """The alert that the incident is described by."""
        return self.alerts[0]

    @property
    def harms(self) -> list[Alert]:
        """The alerts whose people it counts: one for each group of one attribute, so none twice."""
        of_people = [
            one for one in (self.leader, *self.alerts) if signal_named(one.signal).guards_groups
        ]
        by_group: dict[str, Alert] = {}
        for alert in of_people:
            scope, known = Scope.of(alert), by_group.get(Scope.of(alert).group)
            is_alike = scope._replace(group="") == Scope.of(of_people[0])._replace(group="")
            # The floor does not know the level from which a group fell.
            if is_alike and (not known or _is_floor(known) > _is_floor(alert)):
                by_group[scope.group] = alert
        # What is lacking to the floor cannot be added to what was lost.
        found = list(by_group.values())
        return [alert for alert in found if _is_floor(alert) == _is_floor(found[0])]

    @property
    def telling(self) -> list[Alert]:
        """The alerts that its impact and its worst level come from."""
        return [self.leader, self.foremost, *self.harms]

    @property
    def impact(self) -> Impact | None:
        tolls = (self.tolls.get(alert.id) for alert in self.harms)
        impacts = [toll.impact for toll in tolls if toll and toll.impact]
        if not impacts:
            return None
        decisions, unfavorable, lost, limits = zip(*impacts, strict=True)
        low, high = map(sum, zip(*limits, strict=True))
        refused = None if None in unfavorable else sum(unfavorable)
        return Impact(sum(decisions), refused, sum(lost), (low, high))

    def worst(self, alert: Alert) -> Evidence | None:
        return self.tolls[alert.id].worst if alert.id in self.tolls else None

    @property
    def severity(self) -> Severity:
        return "page" if any(alert.severity == "page" for alert in self.alerts) else "ticket"

    @property
    def planned(self) -> bool:
        return all(alert.planned for alert in self.alerts)

    @property
    def pages(self) -> bool:
        return self.severity == "page" and not self.planned

    @property
    def notifies(self) -> bool:
        return not self.planned and not self.told_already

    @property
    def start(self) -> float:
        return min(alert.start for alert in (self.leader, *self.alerts))

    @property
    def end(self) -> float | None:
        ends = [alert.end for alert in self.alerts if alert.end is not None]
        return max(ends) if len(ends) == len(self.alerts) else None

    @property
    def acknowledgement(self) -> "Entry | None":
        """The latest acknowledgement, unless the incident has got worse since."""
        changes = self.entries("ack", "worse")
        return changes[-1] if changes and changes[-1].action == "ack" else None

    @property
    def escalation(self) -> int:
        """How often it got worse after an acknowledgement. Replicas may each have recorded that."""
        actions = [entry.action for entry in self.entries("ack", "worse")]
        return list(pairwise(actions)).count(("ack", "worse"))

    @property
    def closing(self) -> "Entry | None":
        closings = self.entries(*CLOSINGS)
        return closings[-1] if closings else None

    @property
    def is_accepted(self) -> bool:
        """`baseline accept` also ends an incident, and writes nothing in its record."""
        return self.end is not None and self.leader.ended_as == "intended"

    @property
    def raised(self) -> float:
        """When it could first be seen. That is after `start` if its decisions came late."""
        return self.leader.noticed or self.start

    @property
    def was_over_when_found(self) -> bool:
        return self.end is not None and self.end < self.raised

    @property
    def seconds_to_response(self) -> float | None:
        """Until a person first wrote in its record."""
        times = [entry.time for entry in self.record if entry.action != "worse"]
        return max(times[0] - self.raised, 0) if times else None

    @property
    def seconds_to_decision(self) -> float | None:
        return max(self.closing.time - self.raised, 0) if self.closing else None

    def entries(self, *actions: str) -> list["Entry"]:
        """Only the leader's: a ticket's acknowledgement does not bind the page that took it in."""
        of_leader = (entry for entry in self.record if entry.incident == self.leader.id)
        return [entry for entry in of_leader if entry.action in actions]

    def has_got_worse(self) -> bool:
        """Whether its figure has moved much further since it was acknowledged, and that is news."""
        seen = self.acknowledgement
        if seen is None or self.end is not None or self.fell_again:
            return False
        deep = [alert.noticed or alert.start for alert in self.alerts if is_floor_page(alert)]
        if deep and min(deep) > seen.time:
            return True
        if self.present is None or self.foremost.id != self.leader.id:
            return False
        then = departure(self.leader.evidence) if seen.value is None else seen.value
        now = departure(self.present)
        if then is None or now is None or now * then < 0:
            return False
        return abs(now) > max(_WORSE_BY * abs(then), abs(then) + _noise(self.present))


def _is_floor(alert: Alert) -> bool:
    return signal_named(alert.signal).is_standing


def each_fall_once(incidents: Sequence[Incident]) -> list[Incident]:
    """Marks open incidents, given oldest first, so that a further fall sends one notification.

    Such a fall both makes the first incident worse and raises an alert of its own, in either order.
    Whichever comes first notifies.
    """
    by_subject: dict[tuple[object, ...], list[Incident]] = {}
    for incident in incidents:
        if incident.end is None and not incident.planned:
            by_subject.setdefault(_subject(incident.leader), []).append(incident)
    fell_again, told_already = set(), set()
    for alike in by_subject.values():
        for first, second in combinations(alike, 2):
            if _has_told_of(first, second):
                told_already.add(second.leader.id)
            elif first.severity == "ticket" or second.severity == "page":
                fell_again.add(first.leader.id)
    return [
        replace(
            incident,
            fell_again=incident.leader.id in fell_again,
            told_already=incident.leader.id in told_already,
        )
        for incident in incidents
    ]


def _subject(alert: Alert) -> tuple[object, ...]:
    """What two falls of one figure have in common."""
    evidence = alert.evidence
    figure = evidence.measure, evidence.detail, evidence.stratum
    fell = (departure(evidence) or 0) < 0
    return alert.model, alert.signal, alert.attribute, alert.group, figure, fell


def _has_told_of(first: Incident, second: Incident) -> bool:
    """Whether `first` got worse between the time that `second` began and the time it was raised."""
    if first.severity == "ticket" and second.severity == "page":
        return False
    alert = second.leader
    # An onset is only known to within the window that raised the alert.
    began = alert.since - max(alert.evidence.window, HOUR)
    raised = alert.noticed or alert.start
    return any(began <= entry.time < raised for entry in first.entries("worse"))


def is_volume(evidence: Evidence) -> bool:
    return evidence.measure.endswith("decisions")


def departure(evidence: Evidence) -> float | None:
    """The value minus what was expected. Volumes vary by the hour, so theirs is a fraction."""
    expected = _expected(evidence)
    if evidence.value is None or expected is None:
        return None
    return (evidence.value - expected) / _unit(evidence)


def is_worse(alert: Alert, evidence: Evidence, than: Evidence) -> bool:
    """Whether it lies further out, on the side to which the alert went."""
    distance = departure(evidence) or 0
    side = departure(alert.evidence) or distance
    return side * (distance - (departure(than) or 0)) > 0


def _noise(evidence: Evidence) -> float:
    """The distance from the expected value to the band's nearer edge, in `departure`'s unit."""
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
