"""Names counts by the settings that give them their meaning, so that unlike counts never add up.

A model's counts are kept in a ledger. An edit that would have made other decisions of the same
records opens a new one; `store.ledgers` tells which edits those are. An edit of one attribute or
facet starts that one afresh, and keeps the rest. Nothing is deleted: the old settings find their
counts again.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, Literal, NamedTuple

from monitor.config.model import Grouping, Model, Outcome, intersect
from monitor.counting.counts import DECIDED, Facet
from monitor.counting.values import BLANKS, key_of, version_key
from monitor.counting.vocabulary import Spelling

Renaming = tuple[tuple[str, str], ...]
"""Pairs of a field and the name that earlier settings may have had for it."""


class Trait(NamedTuple):
    """A field by which two decisions of one id, second and outcome are told apart."""

    field: str
    kind: Literal["text", "version", "number"]
    since: float = 0
    """It applies to decisions from this time on, so that earlier ones keep their fingerprints."""


class OpenLedger(NamedTuple):
    key: str
    traits: Sequence[Trait]


def traits_of(model: Model) -> list[Trait]:
    # Groups that can be joined stand in some copies of a decision, and not in others.
    attributes = () if model.joins.groups else model.attributes
    traits = [Trait(a.field, "number" if a.bins else "text") for a in attributes]
    traits += [Trait(measure.field, "number") for measure in model.measures]
    if model.score_field:
        traits.append(Trait(model.score_field, "number"))
    if model.fields.version:
        traits.append(Trait(model.fields.version, "version"))
    if model.outcome and model.outcome.order:
        traits.append(Trait(model.outcome.field, "text"))
    return traits


def local_times(ledger: str) -> Spelling:
    """The mark, stored like a spelling, that a time was read which depends on the model's zone."""
    return Spelling(f"{ledger} times", "local")


def definition_of(model: Model) -> dict[str, Any]:
    """What makes a record one of the model's decisions, when, and favourable or not."""
    definition: dict[str, Any] = {
        "model": model.name,
        "match": {field: sorted(map(version_key, values)) for field, values in model.match.items()},
        "outcome": _outcome(model.outcome, ()) if model.outcome else None,
        "time": list(model.fields.time),
        "time_format": model.fields.time_format,
        "timezone": model.timezone,
        "count": model.fields.count,
        "unfavorable_count": model.outcome.unfavorable_count if model.outcome else None,
    }
    if model.missing:
        definition["missing"] = sorted(map(key_of, model.missing))
    return definition


def ledger_of(model: Model) -> str:
    """The key of a ledger that these settings open. `Store.ledger_of` gives the one in use."""
    return _digest(definition_of(model))


@lru_cache(maxsize=4096)
def facets_of(model: Model) -> Mapping[Facet, tuple[str, ...]]:
    """The facets that the model's decisions are counted in, with the fields that each reads."""
    review = model.review
    verdict = review.verdict.field if review and review.verdict else None
    rating = review.rating if review else None
    reviewer = review.reviewer if review else None
    truth = model.truth.field if model.truth else None
    optional: dict[Facet, Iterable[str | None]] = {
        Facet.OUTCOME: [model.outcome.field] if model.outcome and model.outcome.favorable else [],
        Facet.VERSION: [model.fields.version],
        Facet.SHADOW: [*sorted(model.shadow), model.fields.version] if model.shadow else [],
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
    fields = {facet: read for facet, read in fields.items() if read}
    by_version = {
        received.by(versions): (*fields[versions], *fields[received])
        for versions in (Facet.VERSION, Facet.SHADOW)
        for received in received_facets(model)
        if versions in fields
    }
    return {Facet.TOTAL: (), **fields, **by_version}


def received_facets(model: Model) -> list[Facet]:
    """What people receive beside a favourable decision: a step of the outcome, and each measure."""
    steps = [Facet.OUTCOME] if model.outcome and model.outcome.other_steps else []
    return [*steps, *(Facet.measure(measure.field) for measure in model.measures)]


@lru_cache(maxsize=16_384)
def facet_meaning(model: Model, facet: Facet, renaming: Renaming = ()) -> str:
    """A digest of the settings that define the facet's levels. Stores hold it."""
    if facet.kind == DECIDED:
        return facet_meaning(model, Facet(facet.field), renaming)
    fields = [_renamed(field, renaming) for field in facets_of(model).get(facet, ())]
    if facet is Facet.OUTCOME:
        return _digest(bool(model.outcome and model.outcome.order))
    if facet in (Facet.TRUTH, Facet.TRUTH_DUE) and model.truth:
        due = facet is Facet.TRUTH_DUE and model.outcomes_due
        return _digest([_outcome(model.truth, renaming), due])
    if facet in (Facet.REVIEW, Facet.REVIEWER) and model.review and model.review.verdict:
        return _digest([_outcome(model.review.verdict, renaming), fields])
    # Each attribute's own meaning covers its probabilities.
    return _digest(() if facet is Facet.OVERLAP else fields)


@lru_cache(maxsize=4096)
def attribute_meaning(grouping: Grouping, renaming: Renaming = ()) -> str:
    """The name under which an attribute's counts are stored."""
    rules = [
        (part.bins, part.probabilities, sorted(BLANKS & set(map(key_of, part.declared))))
        for part in grouping.parts
    ]
    names = (_renamed(part.field, renaming) for part in grouping.parts)
    return f"{intersect(*names)}#{_digest(rules)}"


def renamings(model: Model, fields: Sequence[str]) -> Iterator[Renaming]:
    """Each way in which earlier settings may have named these fields."""
    for names in product(*((field, *model.aliases.get(field, ())) for field in fields)):
        yield tuple(zip(fields, names, strict=True))


def _renamed(field: str, renaming: Renaming) -> str:
    return dict(renaming).get(field, field)


def _outcome(outcome: Outcome, renaming: Renaming) -> dict[str, object]:
    return {
        "field": _renamed(outcome.field, renaming),
        "favorable": sorted(map(key_of, outcome.favorable)),
        "unfavorable": sorted(map(key_of, outcome.unfavorable)),
        "threshold": outcome.threshold,
        "favorable_if": outcome.favorable_if,
    }


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
