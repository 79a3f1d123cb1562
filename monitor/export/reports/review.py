"""The monitoring record, as JSON and for its templates."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from statistics import median
from typing import Any, TypeVar

from monitor.auditing.measures import MeasureComparison
from monitor.auditing.measures import decimals_for as decimals_for
from monitor.config.durations import HOUR
from monitor.export import alerts
from monitor.export.alerts import alert_json, change_json, headline, incident_json
from monitor.export.charts import Axis
from monitor.export.document import Badge, Document, rfc3339, software
from monitor.export.numbers import moment
from monitor.incidents.incident import Incident
from monitor.incidents.review import ModelReview, MonthlyImpact, Review
from monitor.signals.table import signal_named

VERDICTS = {
    "below_floor": Badge("below the floor", "bad"),
    "adverse_gap": Badge("adverse gap", "bad"),
    "inconclusive": Badge("inconclusive", "warn"),
    "too_few": Badge("too few", "muted"),
    "clear": Badge("", "accent"),
}
"""The words and the colour of each, the gravest first."""
BAR = Axis(0.4, 1.3)
LEAST_JUDGED = 0.99
_MOST_UNGROUPED = 0.1
_OF_A_GAP = "attribute", "group", "reference", "field", "n", "difference", "ci", "absurd"
_Figure = TypeVar("_Figure", MonthlyImpact, MeasureComparison)


def as_json(review: Review) -> dict[str, Any]:
    return {
        "software": software(),
        "made": rfc3339(review.made),
        "seal": review.record.seal,
        "record_problems": review.record.problems,
        "models": list(map(_model_json, review.models)),
    }


def _model_json(review: ModelReview) -> dict[str, Any]:
    model, (start, end) = review.model, review.span
    unjudged = [[rfc3339(first), rfc3339(last)] for first, last in review.unjudged]
    return {
        "name": review.name,
        "removed": review.is_removed,
        "owner": model and model.owner,
        "floor": model and model.floor,
        "settings_hash": model and model.settings_hash,
        "from": rfc3339(start),
        "to": rfc3339(end),
        "judged_share": model and review.judged_share(start, end),
        "unjudged": unjudged if model else [],
        "months": [
            {
                "month": month.name,
                "decisions": review.decisions[month.name],
                "judged_share": review.judged_share(month.start, month.end),
                "floor": review.in_force[month.name].floor,
                "settings_hash": review.in_force[month.name].settings_hash,
            }
            for month in review.months
        ],
        "ungrouped": review.ungrouped,
        "comparisons": review.impacts,
        "measures": [
            {"month": month} | {name: getattr(gap, name) for name in _OF_A_GAP}
            for month, gap in review.gaps
        ],
        "incidents": [_incident_json(incident, start) for incident in review.incidents],
        "changes": [change_json(entry) for entry in review.changes],
        "versions": [
            seen._asdict() | {"first": rfc3339(seen.first), "last": rfc3339(seen.last)}
            for seen in review.versions
        ],
    }


def _incident_json(incident: Incident, start: float) -> dict[str, Any]:
    return incident_json(incident, incident.leader) | {
        "raised_before": incident.start < start,
        "headline": headline(incident.leader),
        "alerts": [alert_json(alert) for alert in incident.alerts],
        "seconds_to_response": incident.seconds_to_response,
        "seconds_to_decision": incident.seconds_to_decision,
    }


class Summary:
    def __init__(self, reviews: Sequence[ModelReview]) -> None:
        failing = [(one.name, months) for one in reviews for months in _failing(one)]
        self.failing = sorted(failing, key=lambda one: _gravity(one[1][0]))
        """Each group's model, and the months in which it failed. The worst come first."""
        self.verdicts = Counter(impact.verdict for one in reviews for impact in one.impacts)
        self.without_di = [
            one.name
            for one in reviews
            if one.model
            and one.model.outcome
            and all(i.verdict == "reference" for i in one.impacts)
        ]
        self.ungrouped = [
            f"{attribute} in {one.name} ({n / one.total_decisions:.0%})"
            for one in reviews
            for attribute, n in one.ungrouped.items()
            if n > _MOST_UNGROUPED * one.total_decisions
        ]
        firing = [(its, its.start >= one.span[0]) for one in reviews for its in one.incidents]
        self.incidents = [incident for incident, is_new in firing if is_new]
        self.earlier = [incident for incident, is_new in firing if not is_new]
        self.of_floor = [
            one
            for one, _ in firing
            if any(signal_named(alert.signal).is_standing for alert in one.alerts)
        ]
        unanswered = (one for one, _ in firing if one.seconds_to_response is None)
        self.unanswered = sorted(
            (one for one in unanswered if not (one.planned or one.is_accepted)),
            key=lambda one: (one.end is not None, one.severity != "page", one.start),
        )
        self.endings = Counter(
            "still firing" if one.end is None else alerts.ending(one).lower()
            for one in self.incidents
        )
        waits = [incident.seconds_to_response for incident in self.incidents]
        responses = [seconds for seconds in waits if seconds is not None]
        self.response = median(responses) if responses else None
        watched = [one for one in reviews if one.model and not one.is_removed]
        shares = sorted((one.judged_share(*one.span), one.name) for one in watched)
        self.partly_judged = [
            f"{name} ({part:.0%})" for part, name in shares if part < LEAST_JUDGED
        ]


def document(review: Review, whole: bool) -> Document:
    """Unless it is to be `whole`, a terminal gets only the summary."""
    ordered = sorted(review.models, key=lambda one: (not _failing(one), not one.incidents))
    context = review._asdict() | {"reviews": ordered, "summary": Summary(ordered)}
    view = {"whole": whole, "view": sys.modules[__name__], "alerts": alerts}
    return Document("review/summary.html", context | view)


def month_name(month: str) -> str:
    return f"{date.fromisoformat(f'{month}-01'):%b %Y}"


def month_names(months: Iterable[str]) -> list[str]:
    return list(map(month_name, months))


def gravest_verdict(review: ModelReview) -> Badge:
    verdicts = {impact.verdict for impact in review.impacts} - {"reference"}
    if verdicts == {"clear"}:
        return Badge("clear", "good")
    if verdicts == {"clear", "too_few"}:
        return Badge("clear where judged")
    gravest = (badge for verdict, badge in VERDICTS.items() if verdict in verdicts)
    return next(gravest, Badge("cannot tell", "warn"))


def impacts_by_group(impacts: Iterable[MonthlyImpact]) -> dict[str, dict[str, MonthlyImpact]]:
    """The worst come first."""
    return by_group((impact.month, impact) for impact in sorted(impacts, key=_gravity))


def _gravity(impact: MonthlyImpact) -> tuple[bool, bool, float]:
    di = math.inf if impact.di is None else impact.di
    return not impact.is_failing, impact.verdict == "too_few", di


def by_group(figures: Iterable[tuple[str, _Figure]]) -> dict[str, dict[str, _Figure]]:
    """And by month. Groups stand in the order in which they first come."""
    groups: dict[str, dict[str, _Figure]] = {}
    for month, figure in figures:
        groups.setdefault(f"{figure.attribute} = {figure.group}", {})[month] = figure
    return groups


def longest_unjudged(review: ModelReview) -> list[str]:
    spans = sorted(review.unjudged, key=lambda span: span[0] - span[1])
    return [f"{moment(start)} to {moment(end)}" for start, end in spans if end - start >= HOUR]


def changes(review: ModelReview) -> list[tuple[float, str, str, str]]:
    """When, who, what and why."""
    rows = [
        (one.time, one.by, f"{alerts.ACTIONS[one.action]} {alerts.period_of(one)}", one.text)
        for one in review.changes
    ]
    for seen in review.versions:
        if seen.went_live:
            told = f"It made {seen.n:,.0f} decisions, the last at {moment(seen.last)}."
            rows.append((seen.first, "-", f"Version {seen.version} went live", told))
    return sorted(rows)


def _failing(review: ModelReview) -> list[list[MonthlyImpact]]:
    failing = impacts_by_group(impact for impact in review.impacts if impact.is_failing)
    return [list(months.values()) for months in failing.values()]
