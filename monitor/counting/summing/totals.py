"""Adds batches up."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from monitor.config.durations import MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.buckets import every
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import PACKED, SCHEMA, Counts, Facet
from monitor.counting.decisions import Bucketing, Decisions
from monitor.counting.extracting.extraction import FACETS_OF
from monitor.counting.parsing.values import Categories
from monitor.counting.summing.memberships import Buckets, Memberships, compact
from monitor.counting.summing.quality import delays, rejections
from monitor.counting.summing.running_sum import RunningSum
from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats


@dataclass(frozen=True)
class Tally:
    counts: Mapping[tuple[str, Facet], Counts]
    """By model name and facet; there is no entry where nothing was counted."""
    rows: Rows
    spans: Mapping[str, tuple[float, float]]
    """Each model's first and last decision."""


class Totals:
    """A running sum. Without `bucketing`, everything falls in one bucket at time 0."""

    def __init__(self, counter: Counter, bucketing: Bucketing | None) -> None:
        self._counter = counter
        self._bucketing = bucketing
        self._sums: dict[tuple[str, Facet], RunningSum] = defaultdict(RunningSum)
        self.spans: dict[str, tuple[float, float]] = {}
        self._rows = Rows()

    def add(self, batch: Intake) -> None:
        if batch.batch.kind is Kind.DECISIONS:
            self._rows += batch.rows
        for entry in batch.entries:
            self.add_decisions(entry)
        facets = self._counter.facets
        if facets is None or Facet.REJECTED in facets:
            for records in rejections(batch, self._counter.models):
                self._count(records)
        if facets is None or Facet.DELAY in facets:
            for records in delays(batch):
                self._count(records)

    def add_decisions(self, decisions: Decisions) -> None:
        if not len(decisions.rows):
            return
        model = decisions.model
        if decisions.levels and not decisions.levels.keys() & {
            *FACETS_OF[Kind.REVIEWS],
            Facet.SHADOW,
        }:
            first, last = self.spans.get(model.name, (np.inf, -np.inf))
            time = decisions.time
            self.spans[model.name] = min(first, time.min()), max(last, time.max())
        self._count(decisions)

    def packed(self) -> dict[tuple[str, Facet], Counts]:
        """Like `counts`, but in the PACKED schema: smaller, and ready for the store."""
        sums = {key: own.pieces() for key, own in self._sums.items()}
        return {key: pa.Table.from_batches(own, PACKED) for key, own in sums.items() if own}

    def counts(self) -> dict[tuple[str, Facet], Counts]:
        return {key: counts.cast(SCHEMA) for key, counts in self.packed().items()}

    def tally(self) -> Tally:
        return Tally(self.counts(), self._rows, self.spans)

    def _count(self, decisions: Decisions) -> None:
        model, memberships, bucketing = decisions.model, Memberships(decisions), self._bucketing
        minutes = _minutes(decisions.time) if bucketing else None
        for facet, levels in decisions.levels.items():
            buckets = None
            if minutes and bucketing:
                buckets = minutes.under(bucketing(minutes.starts, model.timezone, facet))
            members = memberships
            if facet is Facet.OUTCOME and model.outcome and not model.outcome.order:
                everyone = {"": Categories.all("", len(decisions.rows))}
                members = Memberships(replace(decisions, groups=everyone, shares={}))
            numbers = decisions.numbers.get(facet)
            self._sums[model.name, facet].add(members.count(levels, buckets, numbers))


def count_all(
    batches: Iterable[Batch],
    models: Iterable[Model] | Counter,
    facets: Collection[Facet] | None = None,
    bucket: float | None = MINUTE,
) -> Tally:
    """Counts files or frames in buckets of `bucket` seconds, or with None in a single one."""
    counter = models if isinstance(models, Counter) else Counter(models, facets)
    totals = Totals(counter, every(bucket) if bucket else None)
    for batch in batches:
        totals.add(counter.read(batch))
    counter.check_outcomes()
    return totals.tally()


def _minutes(time: Floats) -> Buckets:
    minute = time.astype(np.intp) // MINUTE
    first, last = int(minute.min()), int(minute.max())
    if first == last:
        return Buckets(minute - first, minute[:1] * MINUTE)
    codes, used = compact(minute - first, last - first + 1)
    return Buckets(codes, (used + first) * MINUTE)
