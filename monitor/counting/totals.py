"""The running totals of decisions, rejected records and delays, for each model and facet."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from monitor.config.durations import MINUTE, Span
from monitor.config.model import Model
from monitor.config.records import Kind
from monitor.counting.checks import EARLIEST, REPEATS
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import (
    PACKED,
    SCHEMA,
    Bucketing,
    Counts,
    Facet,
    Packed,
    add_packed,
    cells_of,
    every,
    in_use,
    numbered,
    packed_columns,
    sums_by,
    text_of,
    unpack,
)
from monitor.counting.decisions import Decisions
from monitor.counting.facts import JOINED_FACETS
from monitor.counting.values import Categories
from monitor.sources.batch import Batch
from monitor.stats.arrays import Codes, Floats, Times

_MANY = 500
"""The fewest decisions that are worth summing by profile first."""

_POWERS = 33
_DELAYS = [str(sign * 2**power) for sign in (1, -1) for power in range(_POWERS)]

_OF_REVIEWS = JOINED_FACETS[Kind.REVIEWS]
_OUTSIDE_SPAN = {*_OF_REVIEWS, *(facet.by_decision for facet in _OF_REVIEWS), Facet.SHADOW}
"""Their entries do not bear the time of a live decision."""
_UNSUMMED_ROWS = 200_000
_LEAST_ROWS = _UNSUMMED_ROWS // 16
"""What the smallest piece counts for: many that stay for long leave the heap full of holes."""


def count_facets(
    decisions: Decisions, bucketing: Bucketing | None
) -> Iterator[tuple[Facet, Packed]]:
    """The counts of each facet that the decisions have levels in."""
    model, by_group = decisions.model, Memberships(decisions)
    times = decisions.time if bucketing else np.zeros(len(decisions.time))
    minute, minutes = numbered(times.astype(np.int64) // MINUTE)
    minutes *= MINUTE
    for facet, levels in decisions.levels.items():
        bucket = minute
        starts = bucketing(minutes, model.timezone, facet) if bucketing else minutes
        if starts is not minutes:
            starts, merged = np.unique(starts, return_inverse=True)
            bucket = merged[minute]
        memberships = by_group
        if facet is Facet.OUTCOME and model.outcome and not model.outcome.order:
            memberships = Memberships(replace(decisions, groups={}, shares={}))
        yield facet, memberships.count(levels, bucket, starts, decisions.numbers.get(facet))


class Memberships:
    """The groups that decisions fall to under all attributes, numbered once for every facet.

    Decisions with the same groups and outcome share a profile. Where profiles are few, decisions
    are summed by profile first, so that each is touched once and not once an attribute.
    """

    def __init__(self, decisions: Decisions) -> None:
        size = len(decisions.rows)
        self._weight = np.ones(size) if decisions.weight is None else decisions.weight
        self._favorable = decisions.favorable
        groups = decisions.groups | {name: one.groups for name, one in decisions.shares.items()}
        groups = groups or {"": Categories.all("", size)}

        self._profile: Codes | None = None
        sizes = [len(one.labels) + 1 for one in groups.values()]
        if not decisions.shares and size >= max(8 * math.prod(sizes), _MANY):
            keys = [*(g.codes + 1 for g in groups.values()), decisions.favorable.astype(np.intp)]
            self._profile, (*by_profile, favorable) = cells_of(keys, [*sizes, 2])
            self._favorable = favorable == 1
            for (name, one), codes in zip(groups.items(), by_profile, strict=True):
                groups[name] = Categories(codes - 1, one.labels)

        self._attributes = text_of(tuple(groups))
        # In order, so that one commit's dictionary is mostly the same as the next one's.
        labels = sorted({label for one in groups.values() for label in one.labels}) or [""]
        self._labels = text_of(tuple(labels))
        # These have a row for each attribute or share, and a column for each decision or profile.
        rows = [np.atleast_2d(one.under(labels).codes) for one in groups.values()]
        codes = np.concatenate(rows)
        self._attribute = np.arange(len(rows)).repeat(list(map(len, rows)))[:, None]
        self._group = np.maximum(codes, 0)
        self._share = (codes >= 0).astype(np.float64)
        if decisions.shares:
            estimated = np.concatenate([one.weight for one in decisions.shares.values()])
            self._share[len(decisions.groups) :] *= estimated

    def count(
        self, levels: Categories, bucket: Codes, starts: Times, numbers: Floats | None
    ) -> Packed:
        """The rows come in order of time. `bucket` is each decision's index into `starts`."""
        terms, level = [self._weight], levels.codes
        if level.min(initial=0) < 0:
            terms, level = [self._weight * (level >= 0)], np.maximum(level, 0)
        if numbers is not None:
            if np.isnan(numbers).any():
                numbers = np.nan_to_num(numbers)
            weighted = terms[0] * numbers
            terms += [weighted, weighted * numbers]
        names = levels.labels or [""]
        if len(names) > 2:
            level, names = in_use(level, names)

        group, share, favorable, profile = self._group, self._share, self._favorable, self._profile
        if profile is not None:
            shape = len(starts), len(names), len(favorable)
            if math.prod(shape) <= len(profile):
                cell = (bucket * shape[1] + level) * shape[2] + profile
                by_cell = [np.bincount(cell, term) for term in terms]
                occupied = np.flatnonzero(by_cell[0])
                terms = [column[occupied].astype(np.float64) for column in by_cell]
                bucket, level, profile = np.unravel_index(occupied, shape)
            group, share = group.take(profile, axis=1), share.take(profile, axis=1)
            favorable = favorable[profile]
        terms.insert(1, terms[0] * favorable)
        labels = self._attributes, self._labels, text_of(tuple(names))
        (bucket, *keys), sums = sums_by(
            keys=[bucket, self._attribute, group, level],
            sizes=[len(starts), *map(len, labels)],
            terms=[share * term for term in terms],
        )
        return packed_columns(starts[bucket], zip(keys, labels, strict=True), sums)


def rejections(intake: Intake, models: Iterable[Model]) -> Iterator[Decisions]:
    """Unreadable records are charged to every model, since any of them may be missing one."""
    if not (intake.batch.unreadable or any(screened.rejected for screened in intake.models)):
        return
    kind, arrivals = intake.batch.kind, _arrivals(intake)
    unreadable: dict[str, list[int]] = defaultdict(list)
    for row, reason in intake.batch.unreadable.items():
        unreadable[reason].append(row)
    # Files overlap with each other and with the stream as a matter of course.
    harmless = REPEATS if arrivals is None else ()
    by_name = {screened.model.name: screened for screened in intake.models}
    for model in models:
        screened = by_name.get(model.name)
        rejected = {}
        if screened:
            rejected = {why: rows for why, rows in screened.rejected.items() if why not in harmless}
        if unreadable and (kind is Kind.DECISIONS or kind in model.joins.by_kind):
            for reason, rows in unreadable.items():
                rejected[reason] = np.r_[rejected.get(reason, []), rows].astype(np.intp)
        if not rejected:
            continue
        if arrivals is not None:
            yield _rejected(model, kind, rejected, arrivals)
        elif screened and len(screened.accepted) and kind is Kind.DECISIONS:
            times = _dated_by_neighbours(screened.batch_time, screened.accepted)
            yield _rejected(model, kind, rejected, times)


def delays(intake: Intake) -> Iterator[Decisions]:
    """The seconds from each decision to its arrival, rounded up to a power of two."""
    arrivals, stamps = _arrivals(intake), intake.batch.arrived
    if arrivals is None or stamps is None:
        return
    for decisions in intake.decisions:
        if len(decisions.rows):
            arrived = arrivals[decisions.rows]
            dated = decisions.time if decisions.model.fields.time else stamps[decisions.rows]
            delay = arrived - dated
            powers = np.ceil(np.log2(abs(delay).clip(1, 2 ** (_POWERS - 1)))).astype(np.intp)
            powers[delay < -1] += _POWERS
            yield _records(decisions.model, Facet.DELAY, arrived, Categories(powers, _DELAYS))


def _arrivals(intake: Intake) -> Floats | None:
    """A record arrived when its source says so, if that can be true, and otherwise now."""
    stamps = intake.batch.arrived
    if stamps is None:
        return None
    return np.where((stamps >= EARLIEST) & (stamps <= intake.now), stamps, intake.now)


def _dated_by_neighbours(times: Floats, counted: Codes) -> Floats:
    """A file's row keeps its time if the counted rows span it, and else gets the next one's."""
    neighbour = counted.take(np.searchsorted(counted, np.arange(len(times))), mode="clip")
    plausible = (times >= times[counted].min()) & (times <= times[counted].max())
    return np.where(plausible, times, times[neighbour])


def _rejected(model: Model, kind: Kind, by_reason: dict[str, Codes], times: Floats) -> Decisions:
    prefix = "" if kind is Kind.DECISIONS else f"{kind}/"
    codes = np.repeat(np.arange(len(by_reason)), [len(rows) for rows in by_reason.values()])
    reasons = Categories(codes, [prefix + reason for reason in by_reason])
    rows = np.concatenate(list(by_reason.values()))
    return _records(model, Facet.REJECTED, times[rows], reasons)


def _records(model: Model, facet: Facet, times: Floats, levels: Categories) -> Decisions:
    rows, favorable = np.arange(len(times)), np.zeros(len(times), bool)
    return Decisions(model, rows, times, None, favorable, groups={}, levels={facet: levels})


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
