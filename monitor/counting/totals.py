"""The running totals of many batches, for each model and facet."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from monitor.config.durations import MINUTE, Span
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.arrivals import delays, rejections
from monitor.counting.buckets import Bucketing, every
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import PACKED, SCHEMA, Counts, Facet, Packed, add_packed, unpack
from monitor.counting.decisions import Decisions
from monitor.counting.facts import JOINED_FACETS
from monitor.counting.parsing.values import Categories
from monitor.counting.summing import Memberships, count_facets
from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats

_OUTSIDE_SPAN = {*JOINED_FACETS[Kind.REVIEWS], Facet.SHADOW}
"""Their entries do not bear the time of a live decision."""
_UNSUMMED_ROWS = 200_000
_LEAST_ROWS = _UNSUMMED_ROWS // 16
"""What the smallest piece counts for: many that stay for long leave the heap full of holes."""


@dataclass(frozen=True)
class Tally:
    counts: Mapping[tuple[str, Facet], Counts]
    """By model name and facet; there is no entry where nothing was counted."""
    rows: Rows
    spans: Mapping[str, Span]
    """Each model's first and last decision."""


class Totals:
    """Adds up what a counter has read. Without `bucketing`, all falls in one bucket at time 0."""

    def __init__(self, counter: Counter, bucketing: Bucketing | None) -> None:
        self._counter = counter
        self._bucketing = bucketing
        self._sums: dict[tuple[str, Facet], _GrowingSum] = defaultdict(_GrowingSum)
        self._rows = Rows()
        self.spans: dict[str, Span] = {}

    def add(self, intake: Intake) -> None:
        if intake.batch.kind is Kind.DECISIONS:
            self._rows += intake.rows
        for screened in intake.models:
            for entry in screened.entries:
                self.add_decisions(entry)
        facets = self._counter.facets
        for records in (*rejections(intake, self._counter.models), *delays(intake)):
            if facets is None or not records.levels.keys().isdisjoint(facets):
                self._count(records)

    def add_decisions(self, decisions: Decisions) -> None:
        if not len(decisions.rows):
            return
        if decisions.levels and _OUTSIDE_SPAN.isdisjoint(decisions.levels):
            name, times = decisions.model.name, decisions.time
            first, last = self.spans.get(name, (np.inf, -np.inf))
            self.spans[name] = min(first, times.min()), max(last, times.max())
        self._count(decisions)

    def packed(self) -> dict[tuple[str, Facet], Counts]:
        """The counts in the PACKED schema, which is smaller and ready for the store."""
        tables = {}
        for key, total in self._sums.items():
            if pieces := total.pieces():
                tables[key] = pa.Table.from_batches(pieces, PACKED)
        return tables

    def counts(self) -> dict[tuple[str, Facet], Counts]:
        return {key: counts.cast(SCHEMA) for key, counts in self.packed().items()}

    def tally(self) -> Tally:
        return Tally(self.counts(), self._rows, self.spans)

    def _count(self, decisions: Decisions) -> None:
        for facet, counts in count_facets(decisions, self._bucketing):
            self._sums[decisions.model.name, facet].add(counts)


def count(decisions: Decisions, levels: Categories, numbers: Floats | None = None) -> Counts:
    """The counts by attribute, group and level, all at time 0."""
    bucket, starts = np.zeros(len(decisions.rows), np.intp), np.zeros(1, np.int64)
    return unpack([Memberships(decisions).count(levels, bucket, starts, numbers)])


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


class _GrowingSum:
    """The sum of many batches' counts, in about the memory of the result."""

    def __init__(self) -> None:
        self._pieces: list[Packed] = []
        self._summed = self._unsummed = 0

    def add(self, piece: Packed) -> None:
        """No key may stand twice in the piece."""
        if len(piece):
            self._pieces.append(piece)
            self._unsummed += max(len(piece), _LEAST_ROWS)
        # Summing only when the rest outweighs the last sum keeps the work linear.
        if self._unsummed > max(self._summed, _UNSUMMED_ROWS):
            self.pieces()

    def pieces(self) -> list[Packed]:
        """No key stands in two, and none is empty."""
        if self._unsummed and len(self._pieces) > 1:
            self._pieces = _sum_pieces(self._pieces)
            self._summed, self._unsummed = sum(map(len, self._pieces)), 0
        return self._pieces


def _sum_pieces(pieces: list[Packed]) -> list[Packed]:
    """Adds up the buckets that several pieces share. In a sorted file, few are shared.

    In a shuffled file all are. Adding takes several times the memory of its rows, so it goes a
    stretch of time at a time. It empties `pieces`, so that each is freed as soon as it is split.
    """
    times = [np.unique(piece["time"].to_numpy()) for piece in pieces]
    buckets, holders = np.unique(np.concatenate(times), return_counts=True)
    is_shared = holders > 1
    stretches = 1 + sum(map(len, pieces)) // _UNSUMMED_ROWS
    # The shared buckets are dealt evenly into stretches from 1 on. The others make up stretch 0.
    stretch_of_bucket = 1 + is_shared.cumsum() * stretches // (is_shared.sum() + 1)
    stretch_of_bucket[~is_shared] = 0
    by_stretch = defaultdict(list)
    while pieces:
        piece = pieces.pop(0)
        stretch_of_row = stretch_of_bucket[buckets.searchsorted(piece["time"].to_numpy())]
        for stretch in np.flatnonzero(np.bincount(stretch_of_row)).tolist():
            inside = stretch_of_row == stretch
            by_stretch[stretch].append(piece if inside.all() else piece.filter(inside))
    summed = by_stretch.pop(0, [])
    for stretch in sorted(by_stretch):
        summed.append(add_packed(pa.Table.from_batches(by_stretch.pop(stretch), PACKED)))
    return [piece for piece in summed if len(piece)]
