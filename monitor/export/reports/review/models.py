"""One model's chapter of the monitoring record."""

from collections.abc import Iterator

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Cell, Heading, Paragraph, Part, Table, facts, section
from monitor.export.reports import alerts
from monitor.export.reports.review.monthly import gap_parts, impact_parts, month_name
from monitor.incidents.incident import Incident
from monitor.incidents.review import ModelReview

_OF_INCIDENTS = ["What happened", "Raised", "Lasted", "First response", "Decided"]
_OF_RECORD = ["When", "Who", "What", "Why"]


def model_parts(review: ModelReview, drawn: bool) -> Iterator[Part]:
    yield Heading(review.name)
    if review.model is None:
        yield Paragraph("It is no longer in the settings. Its incidents and its record stay.")
    else:
        yield _facts(review, review.model)
        yield from impact_parts(review, review.model, drawn)
        yield from gap_parts(review, review.model)

    yield Heading("Incidents", 3)
    incidents = [_incident_row(incident) for incident in review.incidents]
    yield Table(_OF_INCIDENTS, incidents) if incidents else Paragraph("None was raised.", "muted")
    yield from section("What was recorded of them", _OF_RECORD, _record_rows(review))

    yield Heading("What changed", 3)
    changes = _change_rows(review)
    yield Table(_OF_RECORD, changes) if changes else Paragraph("No change is recorded.", "muted")


def _facts(review: ModelReview, model: Model) -> Table:
    total = review.total_decisions
    longest_first = sorted(review.unjudged, key=lambda span: span[0] - span[1])
    unjudged = [
        f"{numbers.moment(start)} to {numbers.moment(end)}"
        for start, end in longest_first
        if end - start >= HOUR
    ]
    by_month = [
        f"{month_name(month.name)} {review.judged_share(month.start, month.end):.0%}"
        for month in review.months
    ]
    ungrouped = [f"{name} {n / total:.1%}" for name, n in review.ungrouped.items() if n]
    estimated = [grouping.name for grouping in model.groupings if grouping.estimated]
    return facts(
        {
            "Owner": model.owner,
            "Decisions": numbers.count(total),
            "Favourable": model.outcome.in_words if model.outcome else None,
            "Versions": alerts.first_few([seen.version for seen in review.versions]),
            "Without a known group": ", ".join(ungrouped),
            "Groups given as probabilities": ", ".join(estimated),
            "Time judged": f"{review.judged_share(*review.span):.1%} ({', '.join(by_month)})",
            "Not judged, for an hour or more": alerts.first_few(unjudged),
            "Settings": f"Floor {model.floor}; zone {model.timezone}; hash {model.settings_hash}",
        }
    )


def _incident_row(incident: Incident) -> list[Cell]:
    leader, response = incident.leader, incident.seconds_to_response
    what = (
        f"{alerts.headline(leader)}. {alerts.finding(leader.evidence)}."
        f" Incident {leader.id}, of {numbers.plural(len(incident.alerts), 'alert')}."
    )
    raised = f"{alerts.severity_badge(incident).text}, {numbers.moment(incident.raised)}"
    lasted = alerts.lasted(incident)
    if incident.end is not None and incident.end < incident.raised:
        lasted += f" from {numbers.moment(incident.start)}; found once it was over"
    responded = "none" if response is None else f"after {numbers.length(response)}"
    decided = f"{alerts.outcome(incident)}; not closed"
    if incident.closing:
        decided = f"{alerts.outcome(incident)} after {numbers.length(incident.seconds_to_decision)}"
    return [what, raised, lasted, responded, decided]


def _record_rows(review: ModelReview) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for incident in review.incidents:
        for entry in incident.record:
            what = f"{alerts.ACTIONS[entry.action]}: incident {incident.leader.id}"
            rows.append([numbers.moment(entry.time), entry.by, what, entry.text])
    return rows


def _change_rows(review: ModelReview) -> list[list[Cell]]:
    changes = []
    for entry in review.changes:
        what = f"{alerts.ACTIONS[entry.action]} {alerts.period_of(entry)}"
        changes.append((entry.time, entry.by, what, entry.text))
    for seen in review.versions:
        if seen.went_live:
            told = f"It made {seen.n:,.0f} decisions, the last at {numbers.moment(seen.last)}."
            changes.append((seen.first, "-", f"Version {seen.version} went live", told))
    return [[numbers.moment(time), who, what, why] for time, who, what, why in sorted(changes)]
