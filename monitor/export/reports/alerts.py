"""Alerts and their record, in the words and the JSON that every page and report uses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from monitor.config.durations import format_duration
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Badge, Cell, Document, Paragraph, Table
from monitor.export.rendering.json import rfc3339
from monitor.incidents.events import Event, departure, is_volume
from monitor.signals.report import Evidence, Incident
from monitor.stats.rates import ratio

if TYPE_CHECKING:  # The backtest uses this module, and need not import the store.
    from monitor.store.record import Entry

_HEADLINES = {
    "di_drift": "The {rate} {who} {moved} against {reference}",
    "di_floor": "The {impact} {who} is below the floor",
    "di_trend": "The {rate} {who} {moved} against {reference}",
    "sample_size": "Decisions for {who} fell below the usual number",
    "no_data": "Decisions stopped",
    "group_mix": "The share of decisions for {who} {moved}",
    "outcome_rate": "The {rate} {who} {moved}",
    "measure_gap": "The {detail} of {who} {moved} against {reference}",
    "version_gap": "Version {detail} is worse for {who}",
    "score_drift": "The scores of {who} shifted",
    "review_agreement": "Reviewers depart from the model differently for {who}",
    "error_rate_gap": "The error rates of {who} moved against {reference}",
}
_SIGNALS = {
    "di_drift": "DI drift",
    "di_floor": "DI floor",
    "di_trend": "DI trend",
    "sample_size": "Volume",
    "no_data": "Outage",
    "review_agreement": "Reviews",
}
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
    "clock_share": "Records with a wrong time",
    "late_share": "Late records",
    "rejected_share": "Share of records",
}
ACTIONS = {
    "note": "Note",
    "ack": "Acknowledged",
    "worse": "Got worse",
    "fixed": "Closed as fixed",
    "intended": "Closed as intended",
    "false_alarm": "Closed as a false alarm",
    "plan": "Planned change",
    "baseline": "New baseline accepted",
    "settings": "Settings changed",
    "delete": "Counts deleted",
}
ENDINGS = ACTIONS | {
    "recovered": "Recovered",
    "settings": "Ended by a change of settings",
    "deleted": "Ended by the deletion of its decisions",
}


def alert_json(incident: Incident, record: Sequence["Entry"] = ()) -> dict[str, Any]:
    """From `record`, it takes the entries of this alert and those of its event's leader."""
    return {
        "model": incident.model,
        "signal": incident.signal,
        "attribute": incident.attribute or None,
        "group": incident.group or None,
        "start": rfc3339(incident.start),
        "end": incident.end and rfc3339(incident.end),
        "id": incident.id,
        "evidence": evidence_json(incident.evidence),
        "baseline_version": incident.baseline_version,
        "settings_hash": incident.settings_hash,
        "severity": incident.severity,
        "part_of": incident.part_of,
        "ended_as": incident.ended_as,
        "planned": incident.planned,
        "onset": incident.onset and rfc3339(incident.onset),
        "noticed": incident.noticed and rfc3339(incident.noticed),
        "record": [
            _entry_json(entry)
            for entry in record
            if entry.incident and entry.incident in (incident.id, incident.part_of)
        ],
    }


def alerts_json(events: Sequence[Event]) -> list[dict[str, Any]]:
    return [alert_json(alert, event.record) for event in events for alert in event.alerts]


def evidence_json(evidence: Evidence) -> dict[str, Any]:
    return evidence._asdict() | {"window": format_duration(evidence.window)}


def _entry_json(entry: "Entry") -> dict[str, Any]:
    return {"time": rfc3339(entry.time), "by": entry.by, "action": entry.action, "text": entry.text}


def change_json(entry: "Entry") -> dict[str, Any]:
    """An entry about a model, with the period that was planned, accepted or deleted."""
    period = {"from": entry.start and rfc3339(entry.start), "to": entry.end and rfc3339(entry.end)}
    return {"model": entry.model} | _entry_json(entry) | period


def subject(incident: Incident) -> str:
    if incident.attribute:
        return f"{incident.attribute} = {incident.group}"
    return incident.group or "all decisions"


def headline(incident: Incident) -> str:
    """Who is affected and how, with no figure, so that it stays true while the alert lasts."""
    evidence = incident.evidence
    if incident.signal == "data_quality" and incident.group in _FAULTS:
        return _FAULTS[incident.group]
    pattern = _HEADLINES.get(incident.signal, "{signal} fired for {who}")
    if evidence.measure == "adverse_ratio":
        pattern = "Unfavourable decisions are disproportionately common for {who}"
    step = _step(incident)
    told = pattern.format(
        signal=incident.signal,
        who=subject(incident) if incident.attribute else incident.group or "all groups",
        reference=evidence.reference or "the reference",
        rate=f"chance of {step} for" if step else "favourable rate of",
        impact=f"DI of {step} for" if step else "DI of",
        detail=evidence.detail,
        moved="rose" if (departure(evidence) or 0) > 0 else "fell",
    )
    if evidence.stratum not in (None, subject(incident)):
        told += f", in {evidence.stratum}"
    return f"{told}, slowly over weeks" if evidence.slow else told


def _step(incident: Incident) -> str | None:
    """As in `'refer' or better`, for an alert about a step of an ordered outcome."""
    step = incident.evidence.detail if incident.signal.startswith("di_") else None
    return step and f"'{step}' or better"


def signal_name(signal: str) -> str:
    return _SIGNALS.get(signal, signal.replace("_", " ").capitalize())


def measure_name(evidence: Evidence) -> str:
    if evidence.measure == "measure_gap":
        return f"Gap in {evidence.detail}"
    return _MEASURES.get(evidence.measure, evidence.measure.replace("_", " ").capitalize())


def written(evidence: Evidence, value: float | None) -> str:
    """A value of the evidence's measure, in its unit."""
    if is_volume(evidence):
        return numbers.count(value)
    if evidence.measure.endswith("_share") or "_rate" in evidence.measure:
        return numbers.percent(value)
    return numbers.ratio(value, 2) if measure_name(evidence) == "DI" else numbers.figure(value)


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


def rates_behind(alert: Incident, evidence: Evidence) -> str:
    """The two rates that a ratio is made of, as a sentence. Empty for other measures."""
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


def severity_badge(event: Event) -> Badge:
    if event.planned:
        return Badge("Planned")
    return Badge("Page", "bad") if event.severity == "page" else Badge("Ticket", "warn")


def outcome(event: Event) -> str:
    """Where it stands, or how it ended and on whose word."""
    if event.end is None:
        seen = event.acknowledgement
        return f"Firing, acknowledged by {seen.by}" if seen else "Firing"
    return f"{ending(event)} by {event.closing.by}" if event.closing else ending(event)


def ending(event: Event) -> str:
    """What a person made of an event that has ended, or else what ended it."""
    how = event.closing.action if event.closing else event.leader.ended_as
    return ENDINGS.get(how or "", "Ended")


def lasted(event: Event) -> str:
    return "still firing" if event.end is None else numbers.length(event.end - event.start)


def first_few(names: Sequence[str], most: int = 5) -> str:
    """As in `a, b and 7 more`."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def period_of(entry: "Entry") -> str:
    """What a plan, an acceptance or a deletion covers. Empty for other entries."""
    if entry.start is None:
        return "" if entry.end is None else f"until {numbers.moment(entry.end)}"
    if entry.end is None:
        return f"from {numbers.moment(entry.start)}"
    return f"{numbers.moment(entry.start)} to {numbers.moment(entry.end)}"


def alerts_table(incidents: Sequence[Incident]) -> Table:
    """A row for each event, or for an alert whose event's leader is not among them."""
    names = {incident.id for incident in incidents}
    members: dict[str, list[Incident]] = {}
    for incident in sorted(incidents, key=lambda incident: incident.part_of in names):
        leader = incident.part_of if incident.part_of in names else None
        members.setdefault(leader or incident.id, []).append(incident)
    rows: list[list[Cell]] = []
    for alerts in members.values():
        event = Event(alerts[0], alerts)
        start, figures = numbers.moment(event.start), finding(event.leader.evidence)
        rows.append([_what_happened(event), severity_badge(event), start, lasted(event), figures])
    return Table(["What happened", "Raised as", "Start", "Lasted", "At its start"], rows)


def _what_happened(event: Event) -> str:
    others = len(event.alerts) - 1
    related = f", and {numbers.plural(others, 'related alert')}" if others else ""
    return f"{headline(event.foremost)} ({event.foremost.signal}{related})"


def listing(events: Sequence[Event]) -> Document:
    headings = ["Id", "Model", "Raised as", "What happened", "Start", "Now", "Record"]
    table = Table(headings, [_listed(event) for event in events])
    return Document("Incidents", [table if events else Paragraph("None is recorded.")])


def _listed(event: Event) -> list[Cell]:
    record = [f"{ACTIONS[entry.action]}, {entry.by}: {entry.text}" for entry in event.record]
    return [
        event.leader.id,
        event.leader.model,
        severity_badge(event),
        _what_happened(event),
        numbers.moment(event.start),
        outcome(event),
        "\n".join(record),
    ]
