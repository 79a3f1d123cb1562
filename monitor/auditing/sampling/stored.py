"""Samples from the store."""

import math
from collections.abc import Sequence

from monitor.auditing.sample import FACETS, Gathered, Sample
from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.breakdown import Breakdown
from monitor.counting.counter import Rows
from monitor.counting.counts import Counts, Facet
from monitor.counting.ledger import facets_of
from monitor.signals.stored import pinned_references
from monitor.store.store import Store

_BUCKETS = (
    "The store keeps minutes for two days, then hours. Versions, strata, scores and outcomes older"
    " than five weeks are kept by the day. A bucket counts if it starts in the period."
)


def from_store(store: Store, models: Sequence[Model], period: Period) -> Gathered:
    samples = [_sample(store, model, period) for model in models]
    return Gathered(sum((sample.rows for sample in samples), Rows()), samples)


def _sample(store: Store, model: Model, period: Period) -> Sample:
    bounds = [own if math.isfinite(own) else None for own in period.bounds(model.timezone)]
    facets = [facet for facet in facets_of(model) if facet in FACETS]
    counts: dict[str, Counts] = {facet: store.read(model, facet, *bounds) for facet in facets}
    totals, times = counts[Facet.TOTAL], counts[Facet.TOTAL]["time"].to_numpy()
    counted = round(max(Breakdown.of(totals, own.field).n.sum() for own in model.attributes))
    reasons = Breakdown.of(store.read(model, Facet.REJECTED, *bounds), "")
    rejected = {
        level: round(n) for level, n in zip(reasons.levels, reasons.everyone.n, strict=True)
    }
    cuts_buckets = any(own and (own % HOUR or len(facets) > 1) for own in bounds)
    return Sample(
        model,
        "the store",
        Rows(counted + sum(rejected.values()), counted, rejected),
        (float(times.min()), float(times.max())) if len(times) else None,
        counts,
        references=pinned_references(store, model),
        notes=[_BUCKETS] if cuts_buckets else [],
    )
