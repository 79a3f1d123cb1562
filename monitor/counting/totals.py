"""Sums decisions into counts, by bucket, group and level: those of one batch, and of many."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.durations import MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.buckets import every
from monitor.counting.counter import EARLIEST, REPEATS, Counter, Intake, Rows
from monitor.counting.counts import PACKED, SCHEMA, Counts, Facet, Packed, add, pack, unpack
from monitor.counting.decisions import Bucketing, Decisions
from monitor.counting.extraction import FACETS_OF
from monitor.counting.parsing.values import Categories
from monitor.sources.batch import Batch
from monitor.stats.arrays import Codes, Floats, Times

_NO_GROUP = 0
_TEXT = PACKED.field("group").type


class Buckets(NamedTuple):
    codes: Codes
    """Each decision's index into `starts`."""
    starts: Times

    def under(self, coarser: Times) -> "Buckets":
        """With each start moved to its entry in `coarser`."""
        if coarser is self.starts:
            return self
        starts, bucket = np.unique(coarser, return_inverse=True)
        return Buckets(bucket[self.codes], starts)


class Memberships:
    """The groups that decisions fall to under all attributes, numbered once for every facet.

    Decisions with the same groups and outcome share a profile. Where profiles are few, decisions
    are summed by profile first, so that each is touched once and not once an attribute.
    """

    def __init__(self, decisions: Decisions) -> None:
        self._profile, self._weight = _profiles(decisions), decisions.weight
        if self._profile is not None:
            examples = np.empty(self._profile.max() + 1, np.intp)
            examples[self._profile] = np.arange(len(self._profile))
            groups = {name: groups.take(examples) for name, groups in decisions.groups.items()}
            decisions = replace(decisions, groups=groups, favorable=decisions.favorable[examples])
        by_attribute = decisions.groups | {
            name: shares.groups for name, shares in decisions.shares.items()
        }
        labels: dict[str, int] = {}
        attribute_of, label_of, rows = [_NO_GROUP], [_NO_GROUP], []
        for attribute, members in enumerate(by_attribute.values()):
            first = len(label_of)
            attribute_of += [attribute] * len(members.labels)
            label_of += [labels.setdefault(label, len(labels)) for label in members.labels]
            doubled = np.array([*range(2 * first, 2 * len(label_of), 2), _NO_GROUP])
            rows.append(doubled[np.atleast_2d(members.codes)])
        self._places = np.concatenate(rows) if rows[1:] else rows[0]
        """Twice the group's number, plus one if favourable: a column a decision, or a profile."""
        self._places += decisions.favorable
        self._shares = None
        if decisions.shares:
            whole = np.ones((len(decisions.groups), len(decisions.rows)))
            self._shares = np.concatenate([whole, *(s.weight for s in decisions.shares.values())])
        self._attribute_of, self._label_of = np.array([attribute_of, label_of], np.int32)
        self._attributes = tuple(by_attribute)
        self._labels = tuple(labels)

    def count(
        self, levels: Categories, buckets: Buckets | None = None, numbers: Floats | None = None
    ) -> Packed:
        """In order of bucket, if those are. Without any, everything falls at time 0."""
        kept = levels.codes >= 0 if levels.codes.min(initial=0) < 0 else slice(None)
        level, labels = levels.codes[kept], levels.labels
        if len(labels) > 2:
            level, used = compact(level, len(labels))
            labels = [labels[code] for code in used.tolist()]
        bucket, starts = buckets or (None, np.zeros(1, np.int64))
        shape = len(starts) or 1, len(labels) or 1, len(self._label_of)
        if bucket is not None and len(starts) > 1:
            level = bucket[kept] * shape[1] + level
        terms = _terms(self._weight, numbers, kept)
        if self._profile is None:
            places = self._places[:, kept]
        else:
            profile, profiles = self._profile[kept], self._places.shape[1]
            if shape[0] * shape[1] * profiles <= len(level):
                cell = level * profiles + profile
                by_cell = [np.bincount(cell, term) for term in terms]
                occupied = np.flatnonzero(by_cell[0])
                terms = [term[occupied].astype(np.float64) for term in by_cell]
                level, profile = np.divmod(occupied, profiles)
            places = self._places.take(profile, axis=1)
        if self._shares is not None:
            terms = [self._shares[:, kept] * (1 if term is None else term) for term in terms]
        if shape[0] * shape[1] > 1:
            places = places + level * (2 * shape[2])
        cells, sums = _sum(places, shape[0] * shape[1] * shape[2], terms)
        time, level, group = np.unravel_index(cells, shape)
        if not group.all():
            time, level, group, *sums = (
                column[group != _NO_GROUP] for column in (time, level, group, *sums)
            )
        columns = [
            pa.array(starts[time]),
            _packed(self._attribute_of[group], self._attributes),
            _packed(self._label_of[group], self._labels),
            _packed(level.astype(np.int32), tuple(labels)),
            *map(pa.array, sums),
        ]
        return pa.RecordBatch.from_arrays(columns, schema=PACKED)


def count(decisions: Decisions, levels: Categories, numbers: Floats | None = None) -> Counts:
    """The counts by attribute, group and level, all at time 0."""
    return unpack([Memberships(decisions).count(levels, None, numbers)])


def compact(codes: Codes, size: int) -> tuple[Codes, Codes]:
    """Codes below `size`, renumbered in order without gaps, and the old code of each new one."""
    if size > 4 * len(codes) + 4096:
        renumbered, used = pd.factorize(codes, sort=True)
        return renumbered, used
    occurs = np.zeros(size, bool)
    occurs[codes] = True
    used = occurs.nonzero()[0]
    if len(used) == size:
        return codes, used
    new_code = np.empty(size, np.intp)
    new_code[used] = np.arange(len(used))
    return new_code[codes], used


def _profiles(decisions: Decisions) -> Codes | None:
    """None where too few decisions would share one."""
    sizes = [len(groups.labels) + 1 for groups in decisions.groups.values()]
    possible = 2 * math.prod(sizes)
    if decisions.shares or len(sizes) < 2 or possible > len(decisions.rows) / 4:
        return None
    profile = decisions.favorable.astype(np.intp)
    for size, groups in zip(sizes, decisions.groups.values(), strict=True):
        profile *= size
        profile += groups.codes
        profile += 1
    return compact(profile, possible)[0]


def _terms(
    weight: Floats | None, numbers: Floats | None, kept: NDArray[np.bool_] | slice
) -> list[Floats | None]:
    """What each decision adds to `n`, None for one; and with numbers, to `sum` and `squares`."""
    weight = None if weight is None else weight[kept]
    if numbers is None:
        return [weight]
    numbers = numbers[kept]
    absent = np.isnan(numbers)
    numbers = np.where(absent, 0, numbers) if absent.any() else numbers
    weighted = numbers if weight is None else numbers * weight
    return [weight, weighted, weighted * numbers]


@lru_cache(maxsize=512)
def _text_of(labels: tuple[str, ...]) -> pa.Array:
    return pa.array(labels, pa.string())


def _packed(codes: NDArray[np.int32], labels: tuple[str, ...]) -> pa.DictionaryArray:
    buffers = [None, pa.py_buffer(codes)]
    return pa.DictionaryArray.from_buffers(_TEXT, len(codes), buffers, _text_of(labels), 0)


def _sum(places: Codes, cells: int, terms: list[Floats | None]) -> tuple[Codes, list[Floats]]:
    """The cells that occur and their four sums, from rows of 2 * cell + favourable."""
    used, flat = None, places.ravel()
    if cells > 2 * len(flat) + 4096:
        renumbered, used = compact(flat >> 1, cells)
        flat, cells = renumbered * 2 + (flat & 1), len(used)
    spread = (
        term if term is None else np.broadcast_to(term, places.shape).ravel() for term in terms
    )
    sizes, *moments = (np.bincount(flat, term, 2 * cells) for term in spread)
    occupied = np.logical_or(sizes[::2], sizes[1::2]).nonzero()[0]
    n, *moments = (table[2 * occupied] + table[2 * occupied + 1] for table in (sizes, *moments))
    sums = [n, sizes[2 * occupied + 1], *(moments or [np.zeros_like(n)] * 2)]
    return occupied if used is None else used[occupied], [s.astype(np.float64) for s in sums]


_UNSUMMED_ROWS = 200_000
_LOOSE_PIECES = 16
"""Small pieces that stay for long would leave the heap full of holes."""


class RunningSum:
    """The sum of many batches' counts, in about the memory of the result."""

    def __init__(self) -> None:
        self._summed: list[Packed] = []
        self._unsummed: list[Packed] = []
        self._loose: list[Packed] = []

    def add(self, piece: Packed) -> None:
        """No key may stand twice in it."""
        self._loose += [piece] if len(piece) else []
        if len(self._loose) < _LOOSE_PIECES and _rows(self._loose) <= _UNSUMMED_ROWS:
            return
        self._unsummed += _sum_pieces(self._loose)
        # Summing only when the rest outweighs the last sum keeps the work linear.
        if _rows(self._unsummed) > max(_rows(self._summed), _UNSUMMED_ROWS):
            self.pieces()

    def pieces(self) -> list[Packed]:
        """No key stands in two, and none is empty."""
        if self._unsummed or self._loose:
            pieces = self._summed + self._unsummed + self._loose
            self._summed, self._unsummed, self._loose = [], [], []
            self._summed = _sum_pieces(pieces)
        return self._summed


def _rows(pieces: list[Packed]) -> int:
    return sum(map(len, pieces))


def _sum_pieces(pieces: list[Packed]) -> list[Packed]:
    """Only buckets that several pieces share need adding: in a sorted file, few do.

    It empties `pieces`, so that each is freed as soon as it is split.
    """
    if len(pieces) == 1:
        return [pieces.pop()]
    times = [np.unique(piece["time"].to_numpy()) for piece in pieces]
    buckets, holders = np.unique(np.concatenate(times), return_counts=True)
    alone, shared = [], []
    while pieces:
        piece = pieces.pop(0)
        is_shared = np.isin(piece["time"].to_numpy(), buckets[holders > 1])
        if is_shared.any():
            shared.append(piece.filter(is_shared))
            piece = piece.filter(~is_shared)
        alone.append(piece)
    return list(filter(len, alone + pack(add([pa.Table.from_batches(shared, PACKED)]))))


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
        sums = {key: running.pieces() for key, running in self._sums.items()}
        return {
            key: pa.Table.from_batches(pieces, PACKED) for key, pieces in sums.items() if pieces
        }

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


_POWERS = 33
_DELAYS = [str(sign * 2**power) for sign in (1, -1) for power in range(_POWERS)]


def rejections(intake: Intake, models: Iterable[Model]) -> Iterator[Decisions]:
    """Unreadable records are charged to every model, since any of them may be missing one."""
    unreadable: dict[str, list[int]] = defaultdict(list)
    for row, reason in intake.batch.unreadable.items():
        unreadable[reason].append(row)
    kind = intake.batch.kind
    prefix = "" if kind is Kind.DECISIONS else f"{kind}/"
    by_model = {screened.model.name: screened for screened in intake.models}
    # Files overlap with each other and with the stream as a matter of course.
    harmless = REPEATS if intake.batch.arrived is None else ()
    for model in models:
        screened = by_model.get(model.name)
        reasons_of = screened.rejected.items() if screened else ()
        rejected = {reason: rows for reason, rows in reasons_of if reason not in harmless}
        if unreadable and (kind is Kind.DECISIONS or kind in model.joins.by_kind):
            for reason, rows in unreadable.items():
                rejected[reason] = np.r_[rejected.get(reason, []), rows].astype(np.intp)
        time = _arrivals(intake) if rejected else None
        if rejected and time is None and screened is not None and kind is Kind.DECISIONS:
            time = _filled_in(screened.batch_time, screened.accepted)
        if rejected and time is not None:
            sizes = list(map(len, rejected.values()))
            labels = [prefix + reason for reason in rejected]
            reasons = Categories(np.repeat(np.arange(len(sizes)), sizes), labels)
            faulty = np.concatenate(list(rejected.values()))
            yield _records(model, Facet.REJECTED, time[faulty], reasons)


def delays(intake: Intake) -> Iterator[Decisions]:
    arrivals, stamps = _arrivals(intake), intake.batch.arrived
    if arrivals is None or stamps is None:
        return
    for decisions in intake.decisions:
        if len(decisions.rows):
            arrived = arrivals[decisions.rows]
            dated = decisions.time if decisions.model.fields.time else stamps[decisions.rows]
            delay = arrived - dated
            powers = np.ceil(np.log2(np.clip(abs(delay), 1, 2 ** (_POWERS - 1)))).astype(np.intp)
            powers[delay < -1] += _POWERS
            yield _records(decisions.model, Facet.DELAY, arrived, Categories(powers, _DELAYS))


def _arrivals(intake: Intake) -> Floats | None:
    """A record arrived when its source says so, if that can be true, and otherwise now."""
    stamps = intake.batch.arrived
    if stamps is None:
        return None
    return np.where((stamps >= EARLIEST) & (stamps <= intake.now), stamps, intake.now)


def _records(model: Model, facet: Facet, time: Floats, levels: Categories) -> Decisions:
    nobody, favorable = Categories.all("", len(time)), np.zeros(len(time), bool)
    return Decisions(model, nobody.codes, time, None, favorable, {"": nobody}, {facet: levels})


def _filled_in(time: Floats, counted: Codes) -> Floats | None:
    """Dates a file's rows: by their own time if the counted rows span it, else by a neighbour's."""
    if not len(counted):
        return None
    neighbour = counted.take(np.searchsorted(counted, np.arange(len(time))), mode="clip")
    plausible = (time >= time[counted].min()) & (time <= time[counted].max())
    return np.where(plausible, time, time[neighbour])
