"""Alerts as alerts: their ids, and which of them are one incident."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monitor.config.durations import HOUR
from monitor.config.model import Model, intersect
from monitor.signals.report import Alert, Evidence, Key
from monitor.signals.situation import Situation

_LEADING = (
    *("no_data", "version_gap", "outcome_rate", "di_drift", "measure_gap", "sample_size"),
    *("data_quality", "group_mix", "di_trend", "score_drift", "error_rate_gap", "di_floor"),
    "review_agreement",
)
"""Of alerts that start together, the one that says most about their incident comes first."""
_OF_TRAFFIC = ("no_data", "sample_size", "group_mix", "data_quality")


def new_alert(
    model: Model, signal: str, key: Key, start: float, evidence: Evidence, **facts: Any
) -> Alert:
    """Replicas that see the same alert give it the same id."""
    identity = model.name, signal, *key, evidence.detail, evidence.measure, evidence.slow, start
    return Alert(
        id=hashlib.sha256(repr(identity).encode()).hexdigest()[:12],
        model=model.name,
        signal=signal,
        attribute=key.attribute,
        group=key.group,
        start=start,
        end=None,
        evidence=evidence,
        baseline_version=None,
        settings_hash=model.settings_hash,
        **facts,
    )


def recovered(alert: Alert, end: float) -> Alert:
    return replace(alert, end=float(end), ended_as="recovered")


def onset_of(alert: Alert) -> float:
    """When its change began, by the decisions' own time."""
    return alert.onset or alert.start


def follow(alerts: Sequence[Alert], changes: Sequence[Alert], situation: Situation) -> list[Alert]:
    """The alerts after some have ended and others begun, all at one time."""
    known = {alert.id: alert for alert in alerts}
    known |= {change.id: change for change in changes if change.end}
    baseline, subjects = situation.state.baseline, set()
    version = baseline.version if baseline else None
    for alert in sorted((change for change in changes if not change.end), key=_precedence):
        if _subject(alert) in subjects or alert.id in known:
            continue
        subjects.add(_subject(alert))
        # Late decisions can show that an alert on record began earlier than was known.
        if later := _continuation(alert, list(known.values())):
            known[later.id] = replace(later, start=alert.start, onset=alert.onset)
            continue
        planned = _is_planned(situation, onset_of(alert), alert.start)
        alert = replace(alert, baseline_version=version, planned=planned)
        known[alert.id] = alert
        known |= _joined(alert, list(known.values()))
    return sorted(known.values(), key=lambda alert: alert.start)


def review(alerts: Sequence[Alert], situation: Situation) -> list[Alert]:
    """An alert that outlasts its plan or its incident's leader is told in its own right."""
    known, now = {alert.id: alert for alert in alerts}, situation.now
    firing = sorted((alert for alert in alerts if alert.end is None), key=_precedence)
    for name in [alert.id for alert in firing]:
        alert = known[name]
        since = now - max(alert.evidence.window, HOUR)  # it needs time to recover too
        if alert.planned and not _is_planned(situation, since, now):
            known[name] = alert = replace(alert, planned=False)
        if not alert.part_of:
            continue
        leader = known.get(alert.part_of)
        if not leader or (leader.end or math.inf) <= since or leader.planned > alert.planned:
            for member in list(known.values()):
                if member.part_of == alert.part_of and member.end is None:
                    known[member.id] = replace(member, part_of=None if member.id == name else name)
    return list(known.values())


def _is_planned(situation: Situation, first: float, last: float) -> bool:
    return any(start <= last and first < end for start, end in situation.state.plans)


def _subject(alert: Alert) -> tuple[str | None, ...]:
    return alert.signal, alert.attribute, alert.group, alert.evidence.detail


def _continuation(alert: Alert, alerts: Sequence[Alert]) -> Alert | None:
    later = (
        other
        for other in alerts
        if _subject(other) == _subject(alert) and onset_of(other) <= alert.start < other.start
    )
    return next(later, None)


def _precedence(alert: Alert) -> tuple[Any, ...]:
    evidence = alert.evidence
    narrowness = len(_parts(alert)), bool(evidence.stratum and alert.signal == "di_drift")
    order = _LEADING.index(alert.signal) if alert.signal in _LEADING else len(_LEADING)
    return alert.severity != "page", order, narrowness, -abs(evidence.least_change), alert.group


def _joined(alert: Alert, alerts: Sequence[Alert]) -> dict[str, Alert]:
    """The alerts that change as a new alert joins the incident that explains it, if one does."""
    firing = [other for other in alerts if other.end is None and other.id != alert.id]
    incidents: dict[str, list[Alert]] = {}
    for other in firing:
        incidents.setdefault(other.part_of or other.id, []).append(other)
    by_id = {alert.id: alert for alert in alerts}
    fitting = [
        by_id[name]
        for name, members in incidents.items()
        if name in by_id
        and by_id[name].planned == alert.planned
        and not any(_subject(member) == _subject(alert) for member in members)
        and _is_one_incident(by_id[name], members, alert)
    ]
    if not fitting:
        return {}
    leader, changed = min(fitting, key=_precedence), {}
    if alert.severity == "page" and leader.severity == "ticket":
        leader = alert
    else:
        changed[alert.id] = replace(alert, part_of=leader.id)
    # A page also takes in the tickets that came before it, each as an incident of its own.
    for other in fitting:
        if other.id != leader.id and other.severity == "ticket" and leader.severity == "page":
            members = {other.id: other} | {member.id: member for member in incidents[other.id]}
            changed |= {
                name: replace(member, part_of=leader.id) for name, member in members.items()
            }
    return changed


def _is_one_incident(leader: Alert, members: Sequence[Alert], alert: Alert) -> bool:
    """They began together, and one accounts for the other."""
    slack = max(leader.evidence.window, alert.evidence.window, HOUR)
    together = onset_of(alert) - slack <= leader.start and onset_of(leader) - slack <= alert.start
    share_a_group = bool(_parts(leader) & _parts(alert))
    if leader.signal == alert.signal == "di_floor":  # standing facts, each about its own groups
        return share_a_group and leader.evidence.detail == alert.evidence.detail
    follows_slowly = alert.signal in ("di_floor", "di_trend") and share_a_group
    if not (together or follows_slowly or _makes_up(leader, alert)):
        return False
    if leader.severity != alert.severity:
        return _accounts_for(leader, alert, surely=False)
    return any(
        _accounts_for(member, alert, surely=alert.severity == "page")
        for member in [leader, *members]
        if member.severity == alert.severity
    )


def _makes_up(group: Alert, whole: Alert) -> bool:
    """Whether one group's lost approvals are most of those that the whole model has lost."""
    if (whole.signal, whole.attribute) != ("outcome_rate", "") or not group.evidence.usual_rate:
        return False
    lost = _approvals_lost(group.evidence, group.evidence.usual_rate)
    return 2 * lost > _approvals_lost(whole.evidence, whole.evidence.expected or 0) > 0


def _approvals_lost(evidence: Evidence, usual_rate: float) -> float:
    """For each second of its window."""
    return (usual_rate * evidence.n - (evidence.favorable or 0)) / evidence.window


def _accounts_for(first: Alert, second: Alert, surely: bool) -> bool:
    """Two pages are one incident only `surely`, so that a separate fault is never swallowed."""
    signals = first.signal, second.signal
    of_traffic = [signal in _OF_TRAFFIC for signal in signals]
    parts, other_parts = _parts(first), _parts(second)
    if parts & other_parts or all(of_traffic) or "no_data" in signals:
        return True
    if not surely:
        if "di_floor" not in signals:
            return True
        floor, other = (first, second) if first.signal == "di_floor" else (second, first)
        return floor.start >= onset_of(other) and other.signal not in _OF_TRAFFIC
    if any(of_traffic):
        return False
    if not parts or not other_parts or (_reference_rose(first) and _reference_rose(second)):
        return True
    if signals == ("version_gap", "version_gap"):
        return first.evidence.detail == second.evidence.detail
    # Groups of two attributes share people, so one's fall shows in the other, but smaller.
    share_a_field = {field for field, _ in parts} & {field for field, _ in other_parts}
    return not share_a_field and _size(second) < 2 / 3 * _size(first)


def _parts(alert: Alert) -> set[tuple[str, str]]:
    """The groups that it is about: one, or for an intersection several."""
    if not alert.attribute:
        return set()
    joiner = intersect("", "")
    return set(zip(alert.attribute.split(joiner), alert.group.split(joiner), strict=False))


def _size(alert: Alert) -> float:
    value, expected = alert.evidence.value, alert.evidence.expected
    if alert.signal == "measure_gap" or value is None or not expected:
        return abs(alert.evidence.least_change)
    return abs(value / expected - 1)


def _reference_rose(alert: Alert) -> bool:
    """Whether DI fell more by the reference's gain than by the group's loss."""
    evidence = alert.evidence
    if not (evidence.usual_rate and evidence.usual_reference_rate and evidence.reference_n):
        return False
    rate = (evidence.favorable or 0) / evidence.n
    reference_rate = (evidence.reference_favorable or 0) / evidence.reference_n
    return rate * reference_rate > evidence.usual_rate * evidence.usual_reference_rate
