"""Alerts and their record, in the words and the JSON that every page and report uses."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from monitor.config.durations import format_duration
from monitor.export import numbers
from monitor.export.document import Badge, rfc3339
from monitor.incidents.incident import Incident, departure, is_volume, is_worse
from monitor.signals.incidents import Scope, reference_rose
from monitor.signals.report import DI, MEASURE_GAP, Alert, Evidence, Judgement
from monitor.signals.table import Topic, signal_named
from monitor.stats.rates import ratio

if TYPE_CHECKING:  # The backtest uses this module, and need not import the store.
    from monitor.store.record import Entry, Verification

_MOST_DIGITS = 6
_FAULTS = {
    "rejected": "More records than usual were rejected",
    "repeated": "More records than usual were sent twice",
    "late": "More records than usual came late",
    "clock": "Decisions are dated by a wrong clock",
}
_MEASURES = {
    "disparate_impact": "DI",
    "group_decisions": "Decisions",
    "model_decisions": "Decisions",
    "group_share": "Share of decisions",
    "favorable_rate": "Favourable rate",
    "adverse_ratio": "Ratio of unfavourable rates",
    "score_shift": "Shift in standard deviations",
    "score_spread": "Change of the scores' spread",
    "override_rate_to_favorable": "Overrides to favourable",
    "override_rate_to_unfavorable": "Overrides to unfavourable",
    "override_rate_in_all": "Overrides",
    "clock_share": "Records with a wrong time",
    "late_share": "Late records",
    "rejected_share": "Share of records",
}
_STRETCHES = {
    "Now": "the last",
    "At its worst": "the alert's worst",
    "At its start": "the alert's first",
}
ACTIONS = {
    "note": "Note",
    "ack": "Acknowledged",
    "worse": "Got worse",
    "fixed": "Closed as fixed",
    "intended": "Closed as intended",
    "false_alarm": "Closed as a false alarm",
    "plan": "Planned change",
    "cancel": "Plan cancelled",
    "baseline": "New baseline accepted",
    "settings": "Settings",
    "delete": "Counts deleted",
    "drill": "Pager tested",
}
ENDINGS = ACTIONS | {
    "recovered": "Recovered",
    "stepped_down": "Stepped down to a ticket",
    "stepped_up": "Became a page",
    "unjudged": "Ended unjudged, after four weeks without decisions",
    "settings": "Ended by a change of settings",
    "deleted": "Ended by the deletion of its decisions",
}
VERDICTS = {
    "worse": Badge("Worse", "bad"),
    "inconclusive": Badge("Inconclusive", "warn"),
    "no_worse": Badge("No worse", "good"),
}
"""On a release, the gravest first."""

if TYPE_CHECKING:
    from monitor.incidents.affected import Search


def alert_json(alert: Alert, record: Sequence["Entry"] = ()) -> dict[str, Any]:
    """From `record`, it takes the entries of this alert and those of its incident's leader."""
    return {
        "model": alert.model,
        "signal": alert.signal,
        "attribute": alert.attribute or None,
        "group": alert.group or None,
        "start": rfc3339(alert.start),
        "end": alert.end and rfc3339(alert.end),
        "id": alert.id,
        "evidence": evidence_json(alert.evidence),
        "baseline_version": alert.baseline_version,
        "settings_hash": alert.settings_hash,
        "severity": alert.severity,
        "part_of": alert.part_of,
        "follows": alert.follows,
        "ended_as": alert.ended_as,
        "planned": alert.planned,
        "onset": rfc3339(alert.onset),
        "noticed": alert.noticed and rfc3339(alert.noticed),
        "record": [
            _entry_json(entry)
            for entry in record
            if entry.incident and entry.incident in (alert.id, alert.part_of)
        ],
    }


def incident_json(incident: Incident, alert: Alert) -> dict[str, Any]:
    """One of its alerts. The leader's impact is the whole incident's."""
    worst, impact = incident.tolls.get(alert.id, (None, None))
    impact = incident.impact if alert.id == incident.leader.id else impact
    toll = {"worst": worst and worst.value, "impact": impact and impact._asdict()}
    return alert_json(alert, incident.record) | toll


def alerts_json(incidents: Sequence[Incident]) -> list[dict[str, Any]]:
    return [incident_json(incident, alert) for incident in incidents for alert in incident.alerts]


def evidence_json(evidence: Evidence) -> dict[str, Any]:
    return evidence._asdict() | {"window": format_duration(evidence.window)}


def _entry_json(entry: "Entry") -> dict[str, Any]:
    return {"time": rfc3339(entry.time), "by": entry.by, "action": entry.action, "text": entry.text}


def change_json(entry: "Entry") -> dict[str, Any]:
    """An entry about a model, with the period that was planned, accepted or deleted."""
    period = {"from": entry.start and rfc3339(entry.start), "to": entry.end and rfc3339(entry.end)}
    change = {"model": entry.model} | _entry_json(entry) | period
    if entry.action in ("plan", "cancel"):
        scope = {name: getattr(entry, name) for name in ("attribute", "group", "signal")}
        change |= {"id": str(entry.plan or entry.id), **scope}
    return change


def verification_json(found: "Verification") -> dict[str, Any]:
    amendments = [
        {"link": link.place, "id": link.name, "model": link.state.model, "event": link.event}
        for link in found.amendments
    ]
    return found._asdict() | {"ok": not found.problems, "amendments": amendments}


def subject(alert: Alert) -> str:
    if alert.attribute:
        return f"{alert.attribute} = {alert.group}"
    return alert.group or "all decisions"


def headline(alert: Alert) -> str:
    """Who is affected and how, with no figure, so that it stays true while the alert lasts."""
    evidence = alert.evidence
    pattern = signal_named(alert.signal).headline
    if evidence.measure == "adverse_ratio":
        pattern = "Unfavourable decisions are disproportionately common for {who}"
    step = _step(alert)
    told = pattern.format(
        fault=_FAULTS.get(alert.group, "More records than usual were faulty"),
        who=subject(alert) if alert.attribute else alert.group or "all groups",
        reference=evidence.reference or "the reference",
        rate=f"chance of {step} for" if step else "favourable rate of",
        impact=f"DI of {step} for" if step else "DI of",
        detail=evidence.detail,
        moved="rose" if (departure(evidence) or 0) > 0 else "fell",
    )
    if evidence.stratum not in (None, subject(alert)):
        told += f", in {evidence.stratum}"
    if evidence.quantity and evidence.quantity != DI:
        told += f", in {quantity_name(evidence.quantity, alert.is_of_measure)}"
    return f"{told}, slowly over weeks" if evidence.slow else told


def within(incident: Incident) -> str:
    """Where everybody's rate is what fired first, a group that has lost more than the others."""
    if signal_named(incident.foremost.signal).topic is Topic.RATE:
        for alert in incident.alerts:
            if signal_named(alert.signal).sees_gaps and alert.severity == "page":
                return f"It hits one group harder. {headline(alert)}."
    return ""


def _step(alert: Alert) -> str | None:
    """As in `'refer' or better`, for an alert about a step of an ordered outcome."""
    step = alert.evidence.detail if signal_named(alert.signal).topic is Topic.DI else None
    if alert.evidence.quantity not in (None, DI) and not alert.is_of_measure:
        step = alert.evidence.quantity
    return step and f"'{step}' or better"


def quantity_name(quantity: str, is_measure: bool) -> str:
    """As in `DI`, `DI of 'refer' or better` or `the gap in apr`."""
    if is_measure:
        return f"the gap in {quantity}"
    return "DI" if quantity == DI else f"DI of '{quantity}' or better"


def judged_figure(judgement: Judgement, value: float | None) -> str:
    return numbers.figure(value) if judgement.is_measure else numbers.ratio(value, 2)


def change_in_words(found: Judgement) -> str:
    """From the old version to the new, as in `34% to 74% lower`. Empty if it has no limits."""
    if not found.ci or math.isinf(found.ci[1]):
        return ""
    low, high = found.ci if found.is_measure else (limit - 1 for limit in found.ci)
    least, most = (
        numbers.figure(abs(one), 2) if found.is_measure else f"{abs(one):.0%}"
        for one in (low, high)
    )
    if low < 0 < high:
        return f"between {least} lower and {most} higher"
    return f"{most} to {least} lower" if low < 0 else f"{least} to {most} higher"


def signal_name(signal: str) -> str:
    return signal_named(signal).title


def measure_name(evidence: Evidence) -> str:
    if evidence.measure == MEASURE_GAP.name:
        return f"Gap in {evidence.quantity or evidence.detail}"
    return _MEASURES.get(evidence.measure, evidence.measure.replace("_", " ").capitalize())


def figure_name(alert: Alert) -> str:
    """As in `DI of 'refer' or better, for sex = female in region = north`."""
    evidence, step = alert.evidence, _step(alert)
    name = f"{measure_name(evidence)} of {step}" if step else measure_name(evidence)
    name += f", for {subject(alert)}" if alert.attribute else ""
    return name if evidence.stratum in (None, subject(alert)) else f"{name} in {evidence.stratum}"


def is_share(evidence: Evidence) -> bool:
    return evidence.measure.endswith("_share") or "_rate" in evidence.measure


def written(evidence: Evidence, value: float | None) -> str:
    """A value of the evidence's measure, in its unit, and never rounded onto its band's edge."""
    if is_volume(evidence):
        return numbers.count(value)
    write, digits = numbers.figure, 3
    if is_share(evidence):
        write, digits = numbers.percent, 1
    elif measure_name(evidence) == "DI":
        write, digits = numbers.ratio, 2
    edges = [edge for edge in (evidence.lower, evidence.upper) if edge != evidence.value]
    if evidence.expected is not None and None in edges:  # then the edge is not shown
        edges = []
    while digits < _MOST_DIGITS and write(evidence.value, digits) in (
        write(e, digits) for e in edges
    ):
        digits += 1
    return write(value, digits)


def expectation(evidence: Evidence) -> str:
    """The band, as in `0.84 to 1.05` or `at least 0.80`."""
    lower, upper = written(evidence, evidence.lower), written(evidence, evidence.upper)
    one_sided = evidence.lower is None or evidence.upper is None
    if evidence.expected is not None and (one_sided or is_volume(evidence)):
        return f"about {written(evidence, evidence.expected)}"
    if not one_sided:
        return f"{lower} to {upper}"
    if evidence.lower is not None:
        return f"at least {lower}"
    return "-" if evidence.upper is None else f"at most {upper}"


def finding(evidence: Evidence) -> str:
    """As in `DI 0.35 over 2 hours, expected 0.84 to 1.05`."""
    value, window = written(evidence, evidence.value), numbers.length(evidence.window)
    told = f"{measure_name(evidence)} {value} over {window}"
    if is_volume(evidence):
        told = f"{value if evidence.value else 'No'} decisions in {window}"
    elif evidence.value is None:
        told = f"Too few decisions in {window} for a figure"
    expected = expectation(evidence)
    return told if expected == "-" else f"{told}, expected {expected}"


def rates_behind(alert: Alert, evidence: Evidence) -> str:
    """The two rates of a ratio or the two means of a gap, as a sentence. Empty for the rest."""
    if evidence.mean is not None and evidence.reference_mean is not None:
        mean, other_mean = numbers.told_apart(evidence.mean, evidence.reference_mean)
        return (
            f"On average, {evidence.quantity or evidence.detail} was {mean} for {alert.group} and"
            f" {other_mean} for {evidence.reference}."
        )
    rate = ratio(evidence.favorable, evidence.n)
    other = ratio(evidence.reference_favorable, evidence.reference_n)
    if rate is None or other is None:
        return ""
    whose = f"of {evidence.n:,.0f} decisions for {alert.group}"
    others = f"of {numbers.count(evidence.reference_n)} for {evidence.reference}"
    if evidence.measure == "adverse_ratio":
        return f"{1 - rate:.1%} {whose} were unfavourable, against {1 - other:.1%} {others}."
    if evidence.measure != "disparate_impact":
        return ""
    told = f"{rate:.0%} {whose} were {_step(alert) or 'favourable'}, against {other:.0%} {others}."
    usual, usual_other = evidence.usual_rate, evidence.usual_reference_rate
    if usual and usual_other:
        return f"{told} Usually it is {usual:.0%} against {usual_other:.0%}."
    return told


def impact_of(incident: Incident) -> str:
    """As a sentence. It is empty unless people lost by the incident."""
    if not (impact := incident.impact):
        return ""
    first, groups = incident.harms[0], [Scope.of(alert).group for alert in incident.harms]
    lost, low, high = numbers.to_their_doubt(impact.lost, *impact.lost_ci)
    whose = f" for {numbers.first_few(groups)}" if all(groups) else " in all groups"
    if impact.unfavorable is None:
        return (
            f"In {numbers.plural(impact.decisions, 'decision')}{whose}, {Scope.of(first).quantity}"
            f" was about {numbers.figure(impact.lost / impact.decisions, 2)} worse than expected."
            f" That is {lost} in all ({low} to {high})."
        )
    what = f"outcomes of {step}" if (step := _step(first)) else "favourable outcomes"
    how = (
        "are lacking to reach the floor" if signal_named(first.signal).is_standing else "were lost"
    )
    if reference_rose(first):
        how = f"are lacking to keep up with the rise for {first.evidence.reference}"
    among = f"{impact.unfavorable:,} {'worse' if step else 'unfavourable'} ones{whose}"
    return f"About {lost} {what} {how} ({low} to {high}), among {among}."


class Level(NamedTuple):
    """The figure that stands for an alert. It is outside its range."""

    when: str
    evidence: Evidence
    lately: str = ""
    """What its latest window shows, if that is not outside."""

    @property
    def is_now(self) -> bool:
        return self.when == "Now"

    @property
    def stretch(self) -> str:
        """As in `over the last 2 hours`."""
        return f"over {_STRETCHES[self.when]} {numbers.length(self.evidence.window)}"

    def __str__(self) -> str:
        return f"{self.when}: {finding(self.evidence)}"


def level_of(incident: Incident, alert: Alert, present: Evidence | None = None) -> Level:
    """Its figure now, or else at its worst, as in `Now: DI 0.35 over 2 hours, expected ...`."""
    present = present or (incident.present if alert.id == incident.foremost.id else None)
    if present and present.is_outside:
        return Level("Now", present)
    lately = ""
    if present and present.value is not None:
        lately = (
            f"Over the last {numbers.length(present.window)} it was"
            f" {written(present, present.value)}. That is too little to be sure that it is over."
        )
    if (worst := incident.worst(alert)) and worst != alert.evidence:
        return Level("At its worst", worst, lately)
    return Level("At its start", alert.evidence, lately)


def worse_before(incident: Incident, alert: Alert, shown: Evidence) -> Evidence | None:
    """Its worst, if that is further out than this. Volumes of two windows do not compare."""
    worst = incident.worst(alert)
    return worst if worst and not is_volume(worst) and is_worse(alert, worst, shown) else None


def severity_badge(incident: Incident) -> Badge:
    if incident.planned:
        return Badge("Planned")
    return Badge("Page", "bad") if incident.severity == "page" else Badge("Ticket", "warn")


def outcome(incident: Incident) -> str:
    """Where it stands, or how it ended and on whose word."""
    if incident.end is None:
        seen = incident.acknowledgement
        return f"Firing, acknowledged by {seen.by}" if seen else "Firing"
    return f"{ending(incident)} by {incident.closing.by}" if incident.closing else ending(incident)


def ending(incident: Incident) -> str:
    """What a person made of an incident that has ended, or else what ended it."""
    how = incident.closing.action if incident.closing else incident.leader.ended_as
    return ENDINGS.get(how or "", "Ended")


def lasted(incident: Incident) -> str:
    return "still firing" if incident.end is None else numbers.length(incident.end - incident.start)


def period_of(entry: "Entry") -> str:
    """What a plan, an acceptance or a deletion covers. Empty for other entries."""
    if entry.start is None:
        return "" if entry.end is None else f"until {numbers.moment(entry.end)}"
    if entry.end is None:
        return f"from {numbers.moment(entry.start)}"
    period = f"{numbers.moment(entry.start)} to {numbers.moment(entry.end)}"
    return f"{period} (only alerts {scope})" if (scope := scope_of(entry)) else period


def scope_of(plan: "Entry") -> str:
    """As in `of Volume about sex = female`. Empty if it covers the whole model."""
    limits = (
        plan.signal and f"of {signal_name(plan.signal)}",
        plan.group and f"about {plan.attribute} = {plan.group}",
    )
    return " ".join(filter(None, limits))


def what_happened(incident: Incident) -> str:
    others = len(incident.alerts) - 1
    related = f", and {numbers.plural(others, 'related alert')}" if others else ""
    return f"{headline(incident.foremost)} ({incident.foremost.signal}{related})"


def search_json(search: "Search", file: Path, listed: int) -> dict[str, Any]:
    scope, (start, end) = search.scope, search.span
    return {
        "incident": incident_json(search.incident, search.alert),
        "file": str(file),
        "candidates": listed,
        "lacking": search.lacking,
        "from": rfc3339(start),
        "to": rfc3339(end),
        "attribute": scope.attribute or None,
        "groups": list(filter(None, search.periods)),
        "quantity": scope.quantity,
        "stratum": scope.stratum,
        "version": scope.version,
        "rows": search.rows,
    }
