"""Whose decisions an alert is about, which alerts are one incident, and which of them leads it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from monitor.config.durations import HOUR, WEEK
from monitor.config.model import Model
from monitor.signals.report import DI, Alert, Key
from monitor.signals.rules import Situation
from monitor.signals.table import LEAST_LOSS_OF_VOLUME, SIGNALS, Topic, is_floor_page, signal_named
from monitor.stats import tuning


class Scope(NamedTuple):
    attribute: str
    group: str
    """These two are empty for everybody."""
    quantity: str
    """What they received: `di` for a favourable decision, a step, or a measure's field."""
    stratum: str | None
    """As in `region = North`."""
    version: str | None

    @classmethod
    def of(cls, alert: Alert) -> "Scope":
        evidence, topic = alert.evidence, signal_named(alert.signal).topic
        if topic is Topic.RELEASE:
            return cls(alert.attribute, alert.group, evidence.quantity or DI, None, evidence.detail)
        if topic is Topic.RATE and alert.attribute:  # its stratum stands in the place of a group
            return cls("", "", DI, f"{alert.attribute} = {alert.group}", None)
        return cls(alert.attribute, alert.group, evidence.detail or DI, evidence.stratum, None)

    def meaning(self, model: Model) -> object:
        """What these settings take its group and its measure to be."""
        bins = [
            part.bins for one in model.groupings if one.name == self.attribute for part in one.parts
        ]
        return bins, [one.better for one in model.measures if one.field == self.quantity]

    def is_counted_by(self, model: Model) -> bool:
        steps = (DI, *model.outcome.order) if model.outcome else (DI,)
        return (
            self.attribute in ("", *(grouping.name for grouping in model.groupings))
            and self.quantity in (*steps, *(measure.field for measure in model.measures))
            and (not self.stratum or self.stratum.partition(" = ")[0] in model.strata)
        )


def precedence(alert: Alert) -> tuple[Any, ...]:
    """Of alerts that start together, the one that says most about their incident comes first."""
    evidence = alert.evidence
    # A group's share moves only if the loss of volume is its own.
    is_whole_volume = _topic(alert) is Topic.VOLUME and not alert.parts
    narrowness = is_whole_volume, len(alert.parts), bool(evidence.stratum and evidence.reference)
    size = -abs(evidence.least_change)
    return (
        alert.severity != "page",
        SIGNALS.index(signal_named(alert.signal)),
        narrowness,
        size,
        alert.group,
    )


def joined(
    alert: Alert, alerts: Sequence[Alert], causes: Sequence[Alert], grain: float
) -> list[Alert]:
    """The alerts that change as a new one joins the incident that explains it, if one does.

    `causes` are known to account for it, whenever they began. Starts are known to `grain`.
    """
    incidents: dict[str, list[Alert]] = {}
    for other in alerts:
        if other.end is None:
            incidents.setdefault(other.part_of or other.id, []).append(other)
    causing = {cause.part_of or cause.id for cause in causes}

    def is_further_fall(leader: Alert) -> bool:
        """A slow alert also comes again as its long window fills with a fall that is known."""
        is_again = any(member.subject == alert.subject for member in incidents[leader.id])
        return is_again and not (alert.evidence.slow and leader.id in causing)

    fitting = [
        leader
        for leader in alerts
        if leader.id in incidents
        and (leader.planned == alert.planned or (alert.planned and leader.severity == "page"))
        and not is_further_fall(leader)
        and (leader.id in causing or is_one(leader, incidents[leader.id], alert, grain))
    ]
    if not fitting:
        return []
    leader, changed = min(fitting, key=precedence), []
    if alert.severity == "page" and leader.severity == "ticket":
        leader = alert
    else:
        changed.append(replace(alert, part_of=leader.id))
    # A page also takes in the tickets that came before it, each as an incident of its own.
    for other in fitting:
        if other.id != leader.id and other.severity == "ticket" and leader.severity == "page":
            changed += [replace(one, part_of=leader.id) for one in (other, *incidents[other.id])]
    return changed


def is_one(leader: Alert, members: Sequence[Alert], alert: Alert, grain: float = HOUR) -> bool:
    """They began together, and one accounts for the other."""
    slack = max(leader.evidence.window, alert.evidence.window, grain)
    if alert.severity == "page" and alert.is_of_measure != leader.is_of_measure:
        slack = 0  # a price that moves after a rate's page, or the other way round, is news
    began, leader_began = (min(one.since, one.onset) for one in (alert, leader))
    together = began - slack <= leader.start and leader_began - slack <= alert.start
    share_a_group, is_standing = bool(leader.parts & alert.parts), _is_standing(alert)
    if is_standing and _is_standing(leader):  # each is about its own groups
        are_pages = together and leader.severity == alert.severity == "page"
        return share_a_group and (are_pages or leader.evidence.detail == alert.evidence.detail)
    if is_floor_page(alert):
        is_standing = _topic(leader) in (Topic.DI, Topic.RELEASE)
    follows_slowly = (is_standing or alert.evidence.slow) and share_a_group
    if not (together or follows_slowly):
        return False
    if leader.severity != alert.severity:
        return _accounts_for(leader, alert, surely=False)
    return any(
        _accounts_for(member, alert, surely=alert.severity == "page")
        for member in [leader, *members]
        if member.severity == alert.severity
    )


def was_seen(leader: Alert, members: Sequence[Alert], alert: Alert) -> bool:
    """Whether a person who saw the incident has seen what the alert says, from another side."""
    if any(one.subject == alert.subject for one in members) or not is_one(leader, members, alert):
        return False
    if alert.severity == "ticket":
        return True

    def shows(page: Alert) -> bool:
        if _topic(page) is Topic.RELEASE and page.parts & alert.parts:
            return False  # what a version costs its own group can be worked out
        is_alike = page.evidence.measure == alert.evidence.measure
        return is_alike and _size(alert) <= 2 * _size(page)

    return any(shows(one) for one in members if one.severity == "page")


def _is_standing(alert: Alert) -> bool:
    return signal_named(alert.signal).is_standing


def _topic(alert: Alert) -> Topic:
    return signal_named(alert.signal).topic


def making_up(whole: Alert, alerts: Sequence[Alert], situation: Situation) -> list[Alert]:
    """The pages about one attribute's groups that have lost most of what the whole model has."""
    if whole.attribute:
        return []
    if _topic(whole) is Topic.VOLUME:
        return _making_up_volume(whole, alerts, situation)
    if _topic(whole) is not Topic.RATE:
        return []
    by_attribute: dict[str, dict[str, Alert]] = {}
    for alert in alerts:
        evidence = alert.evidence
        is_of_all = not (evidence.detail or evidence.stratum)
        if evidence.usual_rate and is_of_all and alert.severity == "page":
            by_attribute.setdefault(alert.attribute, {})[alert.group] = alert
    fall = (whole.evidence.expected or 0) - (whole.evidence.value or 0)
    for groups in by_attribute.values():
        if 2 * sum(_part_of(whole, alert, situation) for alert in groups.values()) > fall > 0:
            return list(groups.values())
    return []


def _making_up_volume(whole: Alert, alerts: Sequence[Alert], situation: Situation) -> list[Alert]:
    """A loss of the other groups that would page by itself is a fault of its own."""
    pages = [one for one in alerts if _topic(one) is Topic.VOLUME and one.severity == "page"]
    window = whole.since, whole.since + whole.evidence.window
    before = whole.since - tuning.VOLUME_WEEKS * WEEK, whole.since
    expected, seen = whole.evidence.expected or 0, whole.evidence.n
    for attribute in sorted({page.attribute for page in pages} - {""}):
        groups = {Key(attribute, one.group): one for one in pages if one.attribute == attribute}
        theirs = situation.totals.select(tuple(groups))
        share = theirs.total(*before)[0].sum() / max(situation.decisions.total(*before)[0, 0], 1)
        due_of_others = expected * (1 - share)
        others_lost = due_of_others - (seen - theirs.total(*window)[0].sum())
        if others_lost < min((expected - seen) / 2, LEAST_LOSS_OF_VOLUME * due_of_others):
            return list(groups.values())
    return []


def _part_of(whole: Alert, group: Alert, situation: Situation) -> float:
    """How far a group's loss lowers the whole model's rate, against a level that takes it in."""
    evidence, key = group.evidence, Key(group.attribute, group.group)
    own = situation.totals.select((key,)).total(whole.since, whole.start)[0, 0]
    in_all = situation.decisions.total(whole.since, whole.start)[0, 0]
    lost = (evidence.usual_rate or 0) - (evidence.favorable or 0) / evidence.n
    age = 0 if whole.evidence.slow else (whole.since - group.since) / situation.model.history
    return float(lost * own / max(in_all, 1) * min(max(1 - age, 0), 1))


def _accounts_for(first: Alert, second: Alert, surely: bool) -> bool:
    """Two pages are one incident only `surely`, so that a separate fault is never swallowed."""
    both = first, second
    of_traffic = [signal_named(one.signal).is_of_traffic for one in both]
    if first.parts & second.parts or all(of_traffic):
        return True
    if any(of_traffic) and any(signal_named(one.signal).guards_groups for one in both):
        # A ticket about traffic may come with a page about harm, but never the other way round.
        traffic, harm = both if of_traffic[0] else both[::-1]
        return (traffic.severity, harm.severity) == ("ticket", "page")
    if not surely:
        floor, other = both if _is_standing(first) else both[::-1]
        return not _is_standing(floor) or floor.start >= other.since
    if any(of_traffic):
        return False
    is_later = not second.parts and second.since >= first.start
    if (_topic(first), _topic(second)) == (Topic.DI, Topic.RATE) and is_later:
        return False  # it takes the numbers of `making_up`
    if not first.parts or not second.parts or all(map(reference_rose, both)):
        return True
    if all(_topic(one) is Topic.RELEASE for one in both):
        return first.evidence.detail == second.evidence.detail
    # Groups of two attributes share people, so one's fall shows in the other, but smaller.
    share_a_field = {field for field, _ in first.parts} & {field for field, _ in second.parts}
    return not share_a_field and _size(second) < 2 / 3 * _size(first)


def _size(alert: Alert) -> float:
    value, expected = alert.evidence.value, 1 if _is_standing(alert) else alert.evidence.expected
    if alert.is_of_measure or value is None or not expected:
        return abs(alert.evidence.least_change)
    return abs(value / expected - 1)


def reference_rose(alert: Alert) -> bool:
    """Whether DI fell more by the reference's gain than by the group's loss."""
    evidence = alert.evidence
    if not (evidence.usual_rate and evidence.usual_reference_rate and evidence.reference_n):
        return False
    rate = (evidence.favorable or 0) / evidence.n
    reference_rate = (evidence.reference_favorable or 0) / evidence.reference_n
    return rate * reference_rate > evidence.usual_rate * evidence.usual_reference_rate
