"""The monitoring record as JSON."""

from collections.abc import Sequence
from typing import Any

from monitor.export.rendering.document import software
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import alert_json, change_json, headline
from monitor.incidents.incident import Incident
from monitor.incidents.review import ModelReview


def as_json(reviews: Sequence[ModelReview], now: float) -> dict[str, Any]:
    models = [_model_json(review) for review in reviews]
    return {"software": software(), "made": rfc3339(now), "models": models}


def _model_json(review: ModelReview) -> dict[str, Any]:
    model, (start, end) = review.model, review.span
    unjudged = [[rfc3339(first), rfc3339(last)] for first, last in review.unjudged]
    return {
        "name": review.name,
        "removed": model is None,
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
            }
            for month in review.months
        ],
        "ungrouped": review.ungrouped,
        "comparisons": review.impacts,
        "measures": review.gaps,
        "incidents": [_incident_json(incident) for incident in review.incidents],
        "changes": [change_json(entry) for entry in review.changes],
        "versions": [
            seen._asdict() | {"first": rfc3339(seen.first), "last": rfc3339(seen.last)}
            for seen in review.versions
        ],
    }


def _incident_json(incident: Incident) -> dict[str, Any]:
    return alert_json(incident.leader, incident.record) | {
        "headline": headline(incident.leader),
        "alerts": [alert_json(alert) for alert in incident.alerts],
        "seconds_to_response": incident.seconds_to_response,
        "seconds_to_decision": incident.seconds_to_decision,
    }
