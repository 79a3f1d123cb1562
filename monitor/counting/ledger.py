"""Names counts by the settings that give them their meaning, so that unlike counts never add up.

A change to what a decision is (its outcome, time or match) opens a new ledger for the model. A
change to one attribute or facet starts that one afresh, and keeps the rest. Nothing is deleted:
the old settings find their counts again.
"""

import hashlib
import json
from collections.abc import Iterable

from monitor.config.model import Grouping, Model, Outcome
from monitor.counting.counts import Facet
from monitor.counting.parsing.values import BLANKS, key_of, version_key


def definition_of(model: Model) -> dict[str, object]:
    """What makes a record one of the model's decisions, when, and favourable or not."""
    return {
        "model": model.name,
        "match": {field: sorted(map(version_key, values)) for field, values in model.match.items()},
        "outcome": _outcome(model.outcome) if model.outcome else None,
        "time": list(model.fields.time),
        "time_format": model.fields.time_format,
        "timezone": model.timezone,
        "count": model.fields.count,
        "unfavorable_count": model.outcome.unfavorable_count if model.outcome else None,
    } | ({"shadow": model.shadow} if model.shadow else {})


def ledger_of(model: Model) -> str:
    return _digest(definition_of(model))


def facets_of(model: Model) -> dict[Facet, tuple[str, ...]]:
    """The facets that the model's decisions are counted in, with the fields that each reads."""
    review = model.review
    verdict, rating, reviewer = None, None, None
    if review:
        verdict, rating = review.verdict.field if review.verdict else None, review.rating
        reviewer = review.reviewer
    truth = model.truth.field if model.truth else None
    optional: dict[Facet, Iterable[str | None]] = {
        Facet.OUTCOME: [model.outcome.field] if model.outcome and model.outcome.favorable else [],
        Facet.VERSION: [model.fields.version],
        Facet.SHADOW: [*model.shadow, model.fields.version] if model.shadow else [],
        Facet.STRATUM: model.strata,
        Facet.SCORE: [model.score_field],
        Facet.TRUTH: [truth],
        Facet.TRUTH_DUE: [truth],
        Facet.REVIEW: [verdict],
        Facet.REVIEWER: [verdict, reviewer] if verdict and reviewer else [],
        Facet.RATING: [model.model_rating_field, rating, reviewer] if rating else [],
        Facet.OVERLAP: [a.field for a in model.attributes if a.probabilities],
        **{Facet.measure(measure.field): [measure.field] for measure in model.measures},
        **{Facet.feature(feature): [feature] for feature in model.features},
    }
    fields = {facet: tuple(filter(None, read)) for facet, read in optional.items()}
    return {Facet.TOTAL: ()} | {facet: read for facet, read in fields.items() if read}


def facet_meaning(model: Model, facet: Facet) -> str:
    fields = facets_of(model).get(facet, ())
    if facet is Facet.OUTCOME:
        return _digest(bool(model.outcome and model.outcome.order))
    if facet in (Facet.TRUTH, Facet.TRUTH_DUE) and model.truth:
        return _digest([_outcome(model.truth), facet is Facet.TRUTH_DUE and model.outcomes_due])
    if facet in (Facet.REVIEW, Facet.REVIEWER) and model.review and model.review.verdict:
        return _digest([_outcome(model.review.verdict), fields])
    # Each attribute's own meaning covers its probabilities.
    return _digest(() if facet is Facet.OVERLAP else fields)


def attribute_meaning(grouping: Grouping) -> str:
    """The name under which an attribute's counts are stored."""
    rules = [
        (part.bins, part.probabilities, sorted(BLANKS & set(map(key_of, part.declared))))
        for part in grouping.parts
    ]
    return f"{grouping.name}#{_digest(rules)}"


def _outcome(outcome: Outcome) -> dict[str, object]:
    return {
        "field": outcome.field,
        "favorable": sorted(map(key_of, outcome.favorable)),
        "unfavorable": sorted(map(key_of, outcome.unfavorable)),
        "threshold": outcome.threshold,
        "favorable_if": outcome.favorable_if,
    }


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
