"""Names counts by the settings that give them their meaning, so that unlike counts never add up.

A change to what a decision is (its outcome, time or match) opens a new ledger for the model. A
change to one attribute or facet starts that one afresh, and keeps the rest. Nothing is deleted:
the old settings find their counts again.
"""

import hashlib
import json

from monitor.config.model import Grouping, Model, Outcome
from monitor.counting.counts import Facet
from monitor.counting.values import MISSING, key_of


def definition_of(model: Model) -> dict[str, object]:
    """What makes a record one of the model's decisions, when, and favourable or not."""
    return {
        "model": model.name,
        "match": {field: sorted(map(key_of, values)) for field, values in model.match.items()},
        "outcome": _outcome(model.outcome),
        "time": list(model.fields.time),
        "time_format": model.fields.time_format,
        "timezone": model.timezone,
        "count": model.fields.count,
    }


def ledger_of(model: Model) -> str:
    return _digest(definition_of(model))


def facets_of(model: Model) -> dict[Facet, tuple[str, ...]]:
    """The facets that the model's decisions are counted in, with the fields that each reads."""
    optional = {
        Facet.VERSION: (model.fields.version,) if model.fields.version else (),
        Facet.STRATUM: model.strata,
        Facet.SCORE: (model.score_field,) if model.score_field else (),
        Facet.TRUTH: (model.truth.field,) if model.truth else (),
    }
    return {Facet.TOTAL: ()} | {facet: fields for facet, fields in optional.items() if fields}


def facet_meaning(model: Model, facet: Facet) -> str:
    if facet is Facet.TRUTH and model.truth:
        return _digest(_outcome(model.truth))
    return _digest(facets_of(model).get(facet, ()))


def attribute_meaning(grouping: Grouping) -> str:
    """The name under which an attribute's counts are stored."""
    rules = [
        (part.bins, sorted(MISSING & set(map(key_of, part.declared)))) for part in grouping.parts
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
