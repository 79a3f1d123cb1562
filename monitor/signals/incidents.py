"""Alerts as incidents: their ids, and which of them are one event."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monitor.config.durations import HOUR
from monitor.config.model import Model, intersect
from monitor.signals.report import Evidence, Incident, Key
from monitor.signals.state import Situation
from monitor.signals.statistic import onset_of

_LEADING = (
    *("no_data", "version_gap", "outcome_rate", "di_drift", "measure_gap", "sample_size"),
    *("data_quality", "group_mix", "di_trend", "score_drift", "error_rate_gap", "di_floor"),
    "review_agreement",
)
"""Of alerts that start together, the one that says most about their event comes first."""
_OF_TRAFFIC = ("no_data", "sample_size", "group_mix", "data_quality")


def new_incident(
    model: Model, signal: str, key: Key, start: float, evidence: Evidence, **facts: Any
) -> Incident:
    """Replicas that see the same alert give it the same id."""
    identity = (
        model.name,
        signal,
        *key,
        evidence.detail,
        evidence.measure,
        evidence.slow,
        float(start),
    )
    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    subject = model.name, signal, key.attribute, key.group
    return Incident(name, *subject, start, None, evidence, None, model.settings_hash, **facts)


def follow(
    incidents: Sequence[Incident], changes: Sequence[Incident], situation: Situation
) -> list[Incident]:
    """The incidents after some have ended and others begun, all at one time."""
    known = {incident.id: incident for incident in incidents}
    known |= {change.id: change for change in changes if change.end}
    baseline, subjects = situation.state.baseline, set()
    for alert in sorted((change for change in changes if not change.end), key=_precedence):
        if _subject(alert) in subjects or alert.id in known:
            continue
        subjects.add(_subject(alert))
        # Late decisions can show that an alert on record began earlier than was known.
        if later := _continuation(alert, list(known.values())):
            known[later.id] = replace(later, start=alert.start, onset=alert.onset)
            continue
        planned = any(
            start <= alert.start and onset_of(alert) < end for start, end in situation.state.plans
        )
        alert = replace(
            alert, baseline_version=baseline.version if baseline else None, planned=planned
        )
        known[alert.id] = alert
        known |= _joined(alert, list(known.values()))
    return sorted(known.values(), key=lambda incident: incident.start)


def review(incidents: Sequence[Incident], situation: Situation) -> list[Incident]:
    """An alert that outlasts its plan or its event's leader is told in its own right."""
    known = {incident.id: incident for incident in incidents}
    for name in [alert.id for alert in sorted(incidents, key=_precedence) if alert.end is None]:
        alert = known[name]
        since = situation.now - max(alert.evidence.window, HOUR)  # it needs time to recover too
        if alert.planned and not any(
            start <= situation.now and since < end for start, end in situation.state.plans
        ):
            known[name] = alert = replace(alert, planned=False)
        leader = known.get(alert.part_of or "")
        if alert.part_of and (
            not leader or (leader.end or math.inf) <= since or leader.planned > alert.planned
        ):
            for member in list(known.values()):
                if member.part_of == alert.part_of and member.end is None:
                    known[member.id] = replace(member, part_of=None if member.id == name else name)
    return list(known.values())


def _subject(alert: Incident) -> tuple[str | None, ...]:
    return alert.signal, alert.attribute, alert.group, alert.evidence.detail


def _continuation(alert: Incident, incidents: Sequence[Incident]) -> Incident | None:
    later = (
        other
        for other in incidents
        if _subject(other) == _subject(alert) and onset_of(other) <= alert.start < other.start
    )
    return next(later, None)


def _precedence(alert: Incident) -> tuple[Any, ...]:
    evidence = alert.evidence
    narrowness = len(_parts(alert)), bool(evidence.stratum and alert.signal == "di_drift")
    order = _LEADING.index(alert.signal) if alert.signal in _LEADING else len(_LEADING)
    return alert.severity != "page", order, narrowness, -abs(evidence.least_change), alert.group


def _joined(alert: Incident, incidents: Sequence[Incident]) -> dict[str, Incident]:
    """The incidents that change as a new alert joins the event that explains it, if one does."""
    firing = [other for other in incidents if other.end is None and other.id != alert.id]
    events: dict[str, list[Incident]] = {}
    for other in firing:
        events.setdefault(other.part_of or other.id, []).append(other)
    by_id = {incident.id: incident for incident in incidents}
    fitting = [
        by_id[name]
        for name, members in events.items()
        if name in by_id
        and by_id[name].planned == alert.planned
        and not any(_subject(member) == _subject(alert) for member in members)
        and _is_one_event(by_id[name], members, alert)
    ]
    if not fitting:
        return {}
    leader, changed = min(fitting, key=_precedence), {}
    if alert.severity == "page" and leader.severity == "ticket":
        leader = alert
    else:
        changed[alert.id] = replace(alert, part_of=leader.id)
    # A page also takes in the tickets that came before it, each as an event of its own.
    for other in fitting:
        if other.id != leader.id and other.severity == "ticket" and leader.severity == "page":
            members = {other.id: other} | {member.id: member for member in events[other.id]}
            changed |= {
                name: replace(member, part_of=leader.id) for name, member in members.items()
            }
    return changed


def _is_one_event(leader: Incident, members: Sequence[Incident], alert: Incident) -> bool:
    """They began together, and one accounts for the other."""
    slack = max(leader.evidence.window, alert.evidence.window, HOUR)
    together = onset_of(alert) - slack <= leader.start and onset_of(leader) - slack <= alert.start
    if leader.signal == alert.signal == "di_floor":  # standing facts, each about its own groups
        return (
            bool(_parts(leader) & _parts(alert)) and leader.evidence.detail == alert.evidence.detail
        )
    if (
        not together
        and not _makes_up(leader, alert)
        and not (alert.signal in ("di_floor", "di_trend") and _parts(leader) & _parts(alert))
    ):
        return False
    if "page" in (leader.severity, alert.severity) and leader.severity != alert.severity:
        return _accounts_for(leader, alert, surely=False)
    return any(
        _accounts_for(member, alert, alert.severity == "page")
        for member in [leader, *members]
        if member.severity == alert.severity
    )


def _makes_up(group: Incident, whole: Incident) -> bool:
    """Whether one group's lost approvals are most of those that the whole model has lost."""
    if (whole.signal, whole.attribute) != ("outcome_rate", "") or not group.evidence.usual_rate:
        return False
    lost, lost_in_all = (
        ((usual or 0) * evidence.n - (evidence.favorable or 0)) / evidence.window
        for evidence, usual in (
            (group.evidence, group.evidence.usual_rate),
            (whole.evidence, whole.evidence.expected),
        )
    )
    return 2 * lost > lost_in_all > 0


def _accounts_for(first: Incident, second: Incident, surely: bool) -> bool:
    """Two pages are one event only `surely`, so that a separate fault is never swallowed."""
    kinds = {alert.signal in _OF_TRAFFIC for alert in (first, second)}
    parts, other_parts = _parts(first), _parts(second)
    if parts & other_parts or kinds == {True} or "no_data" in (first.signal, second.signal):
        return True
    if "di_floor" in (first.signal, second.signal) and not surely:
        floor, other = (first, second) if first.signal == "di_floor" else (second, first)
        if floor.start < onset_of(other) or other.signal in _OF_TRAFFIC:
            return False
    if not surely:
        return True
    if kinds != {False}:
        return False
    if not parts or not other_parts or (_reference_rose(first) and _reference_rose(second)):
        return True
    if "version_gap" in (first.signal, second.signal) and first.signal == second.signal:
        return first.evidence.detail == second.evidence.detail
    # Groups of two attributes share people, so one's fall shows in the other, but smaller.
    apart = {field for field, _ in parts} & {field for field, _ in other_parts}
    return not apart and _size(second) < 2 / 3 * _size(first)


def _parts(alert: Incident) -> set[tuple[str, str]]:
    """The groups that it is about: one, or for an intersection several."""
    if not alert.attribute:
        return set()
    joiner = intersect("", "")
    return set(zip(alert.attribute.split(joiner), alert.group.split(joiner), strict=False))


def _size(alert: Incident) -> float:
    value, expected = alert.evidence.value, alert.evidence.expected
    if alert.signal == "measure_gap" or value is None or not expected:
        return abs(alert.evidence.least_change)
    return abs(value / expected - 1)


def _reference_rose(alert: Incident) -> bool:
    """Whether DI fell more by the reference's gain than by the group's loss."""
    evidence = alert.evidence
    if not (evidence.usual_rate and evidence.usual_reference_rate and evidence.reference_n):
        return False
    rates = (
        (evidence.favorable or 0)
        / evidence.n
        * (evidence.reference_favorable or 0)
        / evidence.reference_n
    )
    return rates > evidence.usual_rate * evidence.usual_reference_rate
