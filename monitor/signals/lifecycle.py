"""An alert's life. Every alert starts and ends here, whatever its signal."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal, get_args

from monitor.config.durations import DAY, HOUR
from monitor.counting.counts import KEEP_BAND_HOURS
from monitor.signals import incidents
from monitor.signals.report import Alert, Ending, Key, Plan
from monitor.signals.rules import Breach, Finding, Outlook, Situation, Status
from monitor.signals.state import Acceptance, holds_back
from monitor.signals.table import Topic, is_floor_page, signal_named
from monitor.signals.versions import has_caused
from monitor.stats import tuning

Closing = Literal["fixed", "intended", "false_alarm"]

_ENDINGS: dict[Status, Ending] = {
    Status.CLEAR: "recovered",
    Status.UNKNOWN: "unjudged",
    Status.VOID: "deleted",
    Status.UNWATCHED: "settings",
    Status.ACCEPTED: "intended",
}
_STILL_THERE = ("fixed", "false_alarm", "unjudged")
"""These endings are no evidence that the subject is back."""


def follow(
    alerts: Sequence[Alert], findings: Sequence[Finding], situation: Situation
) -> list[Alert]:
    """The alerts after these findings, which are all of one time."""
    known = {alert.id: alert for alert in alerts}
    outlooks = [finding for finding in findings if isinstance(finding, Outlook)]
    for outlook in sorted(outlooks, key=lambda outlook: outlook.status.value):
        if known[outlook.alert].end is None:
            known |= _by_id(_after(outlook, known))
    raised = [_raised(finding, situation) for finding in findings if isinstance(finding, Breach)]
    subjects = set()
    for alert in sorted(raised, key=incidents.precedence):
        is_known = alert.id in known and known[alert.id].ended_as != "deleted"
        if alert.subject not in subjects and not is_known:
            subjects.add(alert.subject)
            known |= _by_id(_started(alert, list(known.values()), situation))
    return sorted(known.values(), key=lambda alert: alert.start)


def _after(outlook: Outlook, known: dict[str, Alert]) -> list[Alert]:
    alert, time = known[outlook.alert], outlook.time
    if outlook.status in _ENDINGS:
        return [_ended(alert, time, _ENDINGS[outlook.status])]
    ticket = _ticket_after(alert, time)
    members = [other for other in known.values() if other.part_of == alert.id and not other.end]
    moved = [replace(other, part_of=ticket.id) for other in members if other.severity == "ticket"]
    return [_ended(alert, time, "stepped_down"), ticket, *moved]


def _ticket_after(page: Alert, time: float) -> Alert:
    ticket = replace(page, start=time, severity="ticket", follows=page.id, noticed=None)
    return replace(ticket, id=_id_of(ticket))


def _started(alert: Alert, known: Sequence[Alert], situation: Situation) -> list[Alert]:
    """The new alert, and those that change with it."""
    alike = (one for one in known if one.subject == alert.subject and one.ended_as != "deleted")
    earlier = (one for one in alike if one.start <= alert.start)
    last = max(earlier, key=lambda other: other.start, default=None)
    replaced = []
    if last and not last.end and not signal_named(alert.signal).has_level:
        alert = replace(alert, follows=last.id)
        replaced = [_ended(last, alert.start, "stepped_up")]
        known = list((_by_id(known) | _by_id(replaced)).values())
    elif last and _goes_on(last, alert, situation):
        alert = replace(alert, follows=last.id, onset=last.onset)
    elif accepted := _accepted_with(alert, known, situation):
        return [replace(_ended(alert, alert.start, "intended"), part_of=accepted.id)]
    alert = replace(alert, planned=_is_planned(alert, alert.start, situation.state.plans))
    causes = _causes(alert, [one for one in known if not one.end], known, situation)
    # A replay meets some facets by the day.
    grain = DAY if situation.state.progress.replayed_at - alert.start > KEEP_BAND_HOURS else HOUR
    return [*replaced, alert, *incidents.joined(alert, known, causes, grain)]


def _goes_on(ended: Alert, alert: Alert, situation: Situation) -> bool:
    """Whether too few decisions lie between the two to have shown that the subject was back."""
    signal, key = signal_named(alert.signal), Key(alert.attribute, alert.group)
    # A repair of most of a fall looks like one of all of it, at first.
    seemed_back = ended.ended_as == "recovered" and signal.has_level
    is_alike = (ended.evidence.least_change < 0) == (alert.evidence.least_change < 0)
    if not (is_alike and (seemed_back or ended.ended_as in _STILL_THERE)):
        return False
    is_of_gap = key in situation.totals.keys and not signal.is_of_traffic
    cube = situation.totals.select((key,)) if is_of_gap else situation.decisions

    def decisions(start: float, end: float) -> float:
        return float(cube.total(start, end)[0, 0])

    needed = decisions(alert.since, alert.start)
    if not seemed_back:
        needed = tuning.SAME_FAULT * max(needed, decisions(ended.since, ended.start))
    return decisions(ended.end or 0, alert.since) <= needed


def _accepted_with(alert: Alert, known: Sequence[Alert], situation: Situation) -> Alert | None:
    """The leader of an incident that was closed as intended, if the alert is more of that."""
    if not signal_named(alert.signal).has_level:
        return None
    for leader in known:
        if leader.ended_as != "intended" or leader.part_of or _is_overruled(leader, situation):
            continue
        members = [other for other in known if leader.id in (other.id, other.part_of)]
        began = alert.onset if alert.severity == "page" else alert.since
        if began < (leader.until or 0) and incidents.was_seen(leader, members, alert):
            return leader
        if _causes(alert, members, known, situation):
            return leader
    return None


def _causes(
    alert: Alert, among: Sequence[Alert], known: Sequence[Alert], situation: Situation
) -> list[Alert]:
    """Those that account for most of it by the numbers: a worse version, or groups' own falls."""
    releases = (one for one in among if signal_named(one.signal).topic is Topic.RELEASE)
    caused = [release for release in releases if has_caused(release, alert, known, situation)]
    return [*caused, *incidents.making_up(alert, among, situation)]


def review(alerts: Sequence[Alert], situation: Situation) -> list[Alert]:
    """An alert that outlasts its plan or its incident's leader is told in its own right."""
    now = situation.now
    known = _by_id(_without_doubles(_beside_record(alerts, situation), situation))
    firing = [alert for alert in known.values() if alert.end is None and alert.start <= now]
    for alert in firing:
        if alert.planned and not _is_planned(alert, now, situation.state.plans):
            for name in {alert.id, alert.part_of or alert.id} & {one.id for one in firing}:
                known[name] = replace(known[name], planned=False)
    for name in [alert.id for alert in sorted(firing, key=incidents.precedence)]:
        alert = known[name]
        # The floor is slow to clear, and its incident goes on notifying without a leader.
        if not alert.part_of or (is_floor_page(alert) and alert.part_of in known):
            continue
        leader = known.get(alert.part_of)
        # A weaker alert of a fault that was mended takes longer to show that.
        windows = tuning.WINDOWS_TO_FADE if leader and leader.ended_as == "recovered" else 1
        since = now - max(windows * alert.evidence.window, HOUR)
        if not leader or (leader.end or math.inf) <= since or leader.planned > alert.planned:
            for member in list(known.values()):
                is_graver = (member.severity, alert.severity) == ("page", "ticket")
                if member.part_of == alert.part_of and member.end is None and not is_graver:
                    known[member.id] = replace(member, part_of=None if member.id == name else name)
    return list(known.values())


def _beside_record(alerts: Sequence[Alert], situation: Situation) -> Sequence[Alert]:
    """A replay leaves the record as it is. What it finds earlier shares a recorded alert's fate."""
    now, replayed_at = situation.now, situation.state.progress.replayed_at
    for new in [alert for alert in alerts if not (alert.noticed or alert.end)]:
        for old in alerts:
            is_recorded = old.noticed and old.noticed < replayed_at
            if not (is_recorded and old.subject == new.subject and new.start < old.start <= now):
                continue
            is_accepted = old.ended_as == "intended" and not _is_overruled(old, situation)
            if is_accepted and old.end and old.end <= now:
                alerts = close(alerts, new, "intended", old.end, old.until or old.end)
            elif not (old.end or new.part_of) and old.severity in ("page", new.severity):
                leader = old.part_of or old.id
                alerts = [
                    replace(one, part_of=leader)
                    if new.id in (one.id, one.part_of) and one.id != leader
                    else one
                    for one in alerts
                ]
    return alerts


def _without_doubles(alerts: Sequence[Alert], situation: Situation) -> list[Alert]:
    """Late decisions can show that an alert on record began earlier than was known."""
    known, same_as, now = _by_id(alerts), {}, situation.now
    for new in (alert for alert in alerts if not alert.noticed):
        lasted = min(new.end or now, now)
        for old in alerts:
            is_live = old.noticed and old.noticed >= situation.state.progress.replayed_at
            is_live = is_live and old.ended_as != "deleted"
            if is_live and old.subject == new.subject and new.start < old.start <= lasted:
                known[old.id] = replace(old, start=new.start, since=new.since, onset=new.onset)
                same_as[known.pop(new.id).id] = old.id
                break

    def relinked(alert: Alert) -> Alert:
        leader, follows = (same_as.get(name or "", name) for name in (alert.part_of, alert.follows))
        return replace(alert, part_of=None if leader == alert.id else leader, follows=follows)

    return list(map(relinked, known.values())) if same_as else list(alerts)


def close(
    alerts: Sequence[Alert], leader: Alert, closing: Closing, now: float, seen_until: float
) -> list[Alert]:
    """A person closes an incident, and with it those that continue it. The last word stands."""
    names, recovered = {leader.id}, {one.id for one in alerts if one.ended_as == "recovered"}
    for alert in sorted(alerts, key=lambda alert: alert.start):
        if alert.follows in names - recovered:
            names.add(alert.id)

    def closed(alert: Alert) -> Alert:
        if alert.id not in names and alert.part_of not in names:
            return alert
        if alert.ended_as in ("stepped_down", "stepped_up"):
            return alert  # the one that follows it takes the closing
        if closing == "intended":
            if alert.end and alert.ended_as not in _STILL_THERE:
                return alert  # there is no new level to accept
            is_fact = signal_named(alert.signal).is_standing and alert.severity == "ticket"
            if is_fact and alert.id not in names:
                return alert if alert.end else replace(alert, part_of=None)
            return _accepted(alert, alert.end or now, seen_until)
        return _ended(alert, alert.end or now, closing)

    return _with_floor_tickets(alerts, list(map(closed, alerts)))


def accept(alerts: Sequence[Alert], acceptance: Acceptance, seen_until: float) -> list[Alert]:
    """A person takes a period as the normal."""

    def accepted(alert: Alert) -> Alert:
        is_open = has_open_level(alert) or (is_floor_page(alert) and alert.end is None)
        is_covered = is_open and acceptance.covers(alert)
        return _accepted(alert, acceptance.time, seen_until) if is_covered else alert

    return _with_floor_tickets(alerts, list(map(accepted, alerts)))


def _accepted(alert: Alert, time: float, seen_until: float) -> Alert:
    # Of traffic, a person has also seen the time in which nothing came.
    if not signal_named(alert.signal).is_of_traffic:
        alert = replace(alert, seen_until=max(seen_until, alert.start))
    return _ended(alert, time, "intended")


def _with_floor_tickets(before: Sequence[Alert], after: Sequence[Alert]) -> list[Alert]:
    """The floor states a fact, so a page of its that is accepted leaves a ticket.

    That starts later even if nothing has come since the page, as their starts give their order.
    """
    tickets = [
        replace(_ticket_after(was, max(alert.until, was.start + 1)), part_of=None)
        for was, alert in zip(before, after, strict=True)
        if is_floor_page(was) and not was.end and alert.until and alert.ended_as == "intended"
    ]
    return [*after, *tickets]


def _is_overruled(alert: Alert, situation: Situation) -> bool:
    """Whether its level was accepted, and then an earlier one in its place."""
    return alert.ended_as == "intended" and any(
        (alert.end or 0) < last.time and not last.covers(alert)
        for last in situation.state.acceptances[-1:]
    )


def has_open_level(alert: Alert) -> bool:
    return alert.end is None and signal_named(alert.signal).has_level


def under_settings(
    alerts: Sequence[Alert], is_watched: Callable[[Alert], bool], now: float, are_new: bool
) -> list[Alert]:
    """Ends the alerts that are not watched. Settings that `are_new` bring back those that are."""

    def is_back(alert: Alert) -> bool:
        if alert.ended_as != "settings" or now - (alert.end or 0) > tuning.UNJUDGED_AFTER:
            return False
        later = (other for other in alerts if other.start >= (alert.end or 0))
        return is_watched(alert) and not any(other.subject == alert.subject for other in later)

    def kept(alert: Alert) -> Alert:
        if alert.end is None:
            return alert if is_watched(alert) else _ended(alert, now, "settings")
        return replace(alert, end=None, ended_as=None) if are_new and is_back(alert) else alert

    return list(map(kept, alerts))


def until(alerts: Sequence[Alert], now: float, plans: Sequence[Plan]) -> list[Alert]:
    """The alerts without what a clock that ran ahead has dated after `now`.

    The clock may be wrong now instead. So what people have closed stays, and so does harm that is
    under a day ahead. The rest would be raised again from the counts.
    """

    def stands(alert: Alert) -> bool:
        grace = 0 if signal_named(alert.signal).is_of_traffic or alert.follows else DAY
        return alert.start <= now + grace or alert.ended_as in get_args(Closing)

    def undone(alert: Alert) -> Alert:
        alert = replace(alert, noticed=alert.noticed and min(alert.noticed, now))
        if (alert.end or math.inf) > now:  # its plan may have seemed to be over
            alert = replace(alert, planned=_is_planned(alert, alert.start, plans))
        if alert.end is None or alert.end <= now:
            return alert
        if alert.ended_as in ("recovered", "unjudged", "stepped_down", "stepped_up"):
            return replace(alert, end=None, ended_as=None)
        return replace(alert, end=max(now, alert.start))

    kept = _by_id(map(undone, filter(stands, alerts)))
    withdrawn = {alert.id for alert in alerts} - kept.keys()
    return [
        replace(one, part_of=None) if one.part_of in withdrawn else one for one in kept.values()
    ]


def as_faults(alerts: Sequence[Alert], situation: Situation) -> list[Alert]:
    """The alerts as rules see them.

    A band's page and the ticket that it stepped down to are one. A false alarm that came back was
    none, and none is learned as normal until it has had time to come back. Nor is one that lasted
    longer than chance does: it would blind the band to the next fault. One whose decisions were
    deleted says nothing of those that are loaded in their place.
    """
    stepped = (alert for alert in alerts if alert.ended_as == "stepped_down")
    pages = {alert.id: alert for alert in stepped if signal_named(alert.signal).has_level}
    followed, now = {alert.follows for alert in alerts}, situation.now

    def as_fault(alert: Alert) -> Alert:
        if alert.follows in pages:
            alert = replace(alert, start=pages[alert.follows].start)
        if alert.ended_as != "false_alarm":
            return alert
        trial = tuning.SAME_FAULT * max(alert.evidence.window, DAY)
        is_long = (alert.end or 0) - alert.start > tuning.STEPS_DOWN_AFTER
        is_doubted = signal_named(alert.signal).has_level and (
            is_long or now < (alert.end or 0) + trial
        )
        return replace(alert, ended_as="fixed") if is_doubted or alert.id in followed else alert

    return [
        as_fault(alert)
        for alert in alerts
        if alert.id not in pages
        and alert.ended_as != "deleted"
        and not _is_overruled(alert, situation)
    ]


def _raised(breach: Breach, situation: Situation) -> Alert:
    baseline = situation.state.baseline
    alert = Alert(
        id="",
        model=situation.model.name,
        signal=breach.signal,
        attribute=breach.key.attribute,
        group=breach.key.group,
        start=breach.time,
        end=None,
        evidence=breach.evidence,
        baseline_version=baseline.version if baseline else None,
        settings_hash=situation.model.settings_hash,
        severity=breach.severity,
        since=breach.since,
        onset=breach.onset,
        chart=breach.chart,
    )
    return replace(alert, id=_id_of(alert))


def _id_of(alert: Alert) -> str:
    """Replicas that see the same alert give it the same id."""
    evidence = alert.evidence
    figure = evidence.stratum, evidence.measure, evidence.slow
    identity = alert.model, alert.subject, figure, alert.severity, alert.start
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:12]


def _ended(alert: Alert, time: float, how: Ending) -> Alert:
    return replace(alert, end=float(max(time, alert.start)), ended_as=how)


def _is_planned(alert: Alert, time: float, plans: Sequence[Plan]) -> bool:
    return not is_floor_page(alert) and any(holds_back(plan, alert, time) for plan in plans)


def _by_id(alerts: Iterable[Alert]) -> dict[str, Alert]:
    return {alert.id: alert for alert in alerts}
