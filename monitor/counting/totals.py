"""Adds batches up."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from monitor.config.durations import MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.buckets import every
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import PACKED, SCHEMA, Counts, Facet
from monitor.counting.decisions import Bucketing, Decisions
from monitor.counting.extraction import FACETS_OF
from monitor.counting.join import JoinStatus
from monitor.counting.running_sum import RunningSum
from monitor.counting.summing import Buckets, compact
from monitor.counting.values import Categories, Codes
from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats


@dataclass(frozen=True)
class Tally:
    counts: Mapping[tuple[str, Facet], Counts]
    """By model name and facet; there is no entry where nothing was counted."""
    rows: Rows
    spans: Mapping[str, tuple[float, float]]
    """Each model's first and last decision."""
    joined_rows: Mapping[Kind, Rows] = field(default_factory=dict)
    """What `rows` is for decisions, for each other kind that was read."""
    joins: Sequence[JoinStatus] = ()


class Totals:
    """A running sum. Without `bucketing`, everything falls in one bucket at time 0."""

    def __init__(self, counter: Counter, bucketing: Bucketing | None) -> None:
        self._counter = counter
        self._bucketing = bucketing
        self._sums: dict[tuple[str, Facet], RunningSum] = defaultdict(RunningSum)
        self.spans: dict[str, tuple[float, float]] = {}
        self._rows: dict[Kind, Rows] = defaultdict(Rows)

    def add(self, batch: Intake) -> None:
        self._rows[batch.batch.kind] += batch.rows
        for entry in batch.entries:
            self.add_decisions(entry)
        if Facet.REJECTED in self._counter.facets:
            self._add_rejections(batch)
        if Facet.DELAY in self._counter.facets and (arrived := batch.batch.arrived) is not None:
            for decisions in batch.decisions:
                if decisions.model.fields.time:
                    self._add_delays(decisions, arrived[decisions.rows])

    def add_decisions(self, decisions: Decisions) -> None:
        if not len(decisions.rows):
            return
        model = decisions.model
        if not decisions.levels.keys() & FACETS_OF[Kind.REVIEWS]:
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
        joined = dict(self._rows)
        return Tally(
            self.counts(),
            joined.pop(Kind.DECISIONS, Rows()),
            self.spans,
            joined,
            self._counter.join_status(),
        )

    def _add_rejections(self, batch: Intake) -> None:
        """Unreadable records are charged to every model, since any of them may be missing one."""
        unreadable: dict[str, list[int]] = defaultdict(list)
        for row, reason in batch.batch.unreadable.items():
            unreadable[reason].append(row)
        kind = batch.batch.kind
        prefix = "" if kind is Kind.DECISIONS else f"{kind}/"
        screened = {own.model.name: own for own in batch.models}
        for model in self._counter.models:
            own = screened.get(model.name)
            rejected: dict[str, Codes] = dict(own.rejected) if own else {}
            if unreadable and (kind is Kind.DECISIONS or kind in model.joins.by_kind):
                for reason, rows in unreadable.items():
                    rejected[reason] = np.r_[rejected.get(reason, []), rows].astype(np.intp)
            time = batch.batch.arrived
            if rejected and time is None and own is not None and kind is Kind.DECISIONS:
                time = _filled_in(own.batch_time, own.accepted)
            if rejected and time is not None:
                sizes = list(map(len, rejected.values()))
                labels = [prefix + reason for reason in rejected]
                reasons = Categories(np.repeat(np.arange(len(sizes)), sizes), labels)
                faulty = np.concatenate(list(rejected.values()))
                self._add_records(model, Facet.REJECTED, time[faulty], reasons)

    def _add_delays(self, decisions: Decisions, arrived: Floats) -> None:
        powers = np.ceil(np.log2(np.maximum(arrived - decisions.time, 1))).astype(np.intp)
        labels = [str(2**power) for power in range(powers.max(initial=0) + 1)]
        self._add_records(decisions.model, Facet.DELAY, arrived, Categories(powers, labels))

    def _add_records(self, model: Model, facet: Facet, time: Floats, levels: Categories) -> None:
        if size := len(time):
            nobody = Categories.all("", size)
            groups, favorable = {"": nobody}, np.zeros(size, bool)
            self._count(
                Decisions(model, nobody.codes, time, None, favorable, groups, {facet: levels})
            )

    def _count(self, decisions: Decisions) -> None:
        model, memberships = decisions.model, decisions.memberships()
        minutes = _minutes(decisions.time) if self._bucketing else None
        for facet, levels in decisions.levels.items():
            buckets = minutes and self._buckets(minutes, model, facet)
            self._sums[model.name, facet].add(memberships.count(levels, buckets))

    def _buckets(self, minutes: Buckets, model: Model, facet: Facet) -> Buckets:
        assert self._bucketing
        coarser = self._bucketing(minutes.starts, model.timezone, facet)
        if coarser is minutes.starts:
            return minutes
        starts, bucket = np.unique(coarser, return_inverse=True)
        return Buckets(bucket[minutes.codes], starts)


def count_all(
    batches: Iterable[Batch],
    models: Iterable[Model] | Counter,
    facets: Collection[Facet] = frozenset(Facet),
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


def _filled_in(time: Floats, counted: Codes) -> Floats | None:
    """Dates a file's rows: by their own time if the counted rows span it, else by a neighbour's."""
    if not len(counted):
        return None
    neighbour = counted.take(np.searchsorted(counted, np.arange(len(time))), mode="clip")
    plausible = (time >= time[counted].min()) & (time <= time[counted].max())
    return np.where(plausible, time, time[neighbour])
