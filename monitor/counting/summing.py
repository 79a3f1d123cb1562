"""Sums the decisions of one batch into counts, by bucket, level and group.

Each decision is given the number of the cell that it falls in, and `np.bincount` does the rest.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.durations import MINUTE
from monitor.counting.counts import PACKED, Packed, packed_text, text_of
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Codes, Floats, Times, compact

_NO_GROUP = 0
"""The number of the group of a decision that is not counted under an attribute."""

Addends = list[Floats | None]
"""What each decision adds to `n`, with None for one; and for a number, to `sum` and `squares`."""


class Buckets(NamedTuple):
    codes: Codes
    """Each decision's index into `starts`."""
    starts: Times

    @classmethod
    def minutes_of(cls, times: Floats) -> "Buckets":
        minutes = times.astype(np.intp) // MINUTE
        first, last = int(minutes.min()), int(minutes.max())
        if first == last:
            return cls(minutes - first, minutes[:1] * MINUTE)
        codes, used = compact(minutes - first, last - first + 1)
        return cls(codes, (used + first) * MINUTE)

    def moved_to(self, starts: Times) -> "Buckets":
        """Gives each bucket a new start. Those that get the same one merge."""
        if starts is self.starts:
            return self
        distinct, merged = np.unique(starts, return_inverse=True)
        return Buckets(merged[self.codes], distinct)


class Memberships:
    """The groups that decisions fall to under all attributes, numbered once for every facet.

    Decisions with the same groups and outcome share a profile. Where profiles are few, decisions
    are summed by profile first, so that each is touched once and not once an attribute.
    """

    def __init__(self, decisions: Decisions) -> None:
        self._weight = decisions.weight
        self._profile = _profiles(decisions)
        if self._profile is not None:
            decisions = _one_of_each(decisions, self._profile)
        shared = {name: shares.groups for name, shares in decisions.shares.items()}
        by_attribute = decisions.groups | shared

        labels: dict[str, int] = {}
        attribute_of, label_of, slots = [0], [0], []  # each begins with _NO_GROUP's
        for attribute, groups in enumerate(by_attribute.values()):
            first = len(label_of)
            attribute_of += [attribute] * len(groups.labels)
            label_of += [labels.setdefault(label, len(labels)) for label in groups.labels]
            by_code = np.array([*range(2 * first, 2 * len(label_of), 2), _NO_GROUP])
            slots.append(by_code.take(np.atleast_2d(groups.codes)))
        self._attribute_of, self._label_of = np.array([attribute_of, label_of], np.int32)
        self._attributes = text_of(tuple(by_attribute))
        self._labels = text_of(tuple(labels))

        self._slots = np.concatenate(slots) if len(slots) > 1 else slots[0]
        """Twice the group's number, plus one if favourable.

        It has a row for each attribute or share, and a column for each decision or profile.
        """
        self._slots += decisions.favorable
        self._shares = None
        if decisions.shares:
            whole = np.ones((len(decisions.groups), len(decisions.rows)))
            self._shares = np.concatenate([whole, *(s.weight for s in decisions.shares.values())])

    def count(
        self, levels: Categories, buckets: Buckets | None = None, numbers: Floats | None = None
    ) -> Packed:
        """The rows come in order of time. Without `buckets`, everything falls at time 0."""
        kept = levels.codes >= 0 if levels.codes.min(initial=0) < 0 else slice(None)
        level, level_names = levels.codes[kept], levels.labels
        if len(level_names) > 2:
            level, used = compact(level, len(level_names))
            level_names = [level_names[code] for code in used.tolist()]
        starts = buckets.starts if buckets else np.zeros(1, np.int64)
        shape = len(starts) or 1, len(level_names) or 1, len(self._label_of)

        # A layer is one level in one bucket, and has a cell for each group.
        layers = shape[0] * shape[1]
        layer = level
        if buckets and len(starts) > 1:
            layer = buckets.codes[kept] * shape[1] + level
        layer, slots, terms = self._placed(layer, layers, kept, _terms(self._weight, numbers, kept))
        if layers > 1:
            slots = slots + layer * (2 * shape[2])
        cells, sums = _sum_by_cell(slots, layers * shape[2], terms)

        bucket, level, group = np.unravel_index(cells, shape)
        if not group.all():
            counted = group != _NO_GROUP
            bucket, level, group = bucket[counted], level[counted], group[counted]
            sums = [column[counted] for column in sums]
        keys = [
            pa.array(starts[bucket]),
            packed_text(self._attribute_of[group], self._attributes),
            packed_text(self._label_of[group], self._labels),
            packed_text(level.astype(np.int32), text_of(tuple(level_names))),
        ]
        return pa.RecordBatch.from_arrays([*keys, *map(pa.array, sums)], schema=PACKED)

    def _placed(
        self, layer: Codes, layers: int, kept: NDArray[np.bool_] | slice, terms: Addends
    ) -> tuple[Codes, Codes, Addends]:
        """The layers, slots and terms of the kept decisions, or of their sums by profile."""
        if self._shares is not None:
            shares = self._shares[:, kept]
            terms = [shares if term is None else shares * term for term in terms]
        if self._profile is None:
            return layer, self._slots[:, kept], terms
        profile, profiles = self._profile[kept], self._slots.shape[1]
        if layers * profiles <= len(layer):
            pair = layer * profiles + profile
            sums = [np.bincount(pair, term) for term in terms]
            occupied = np.flatnonzero(sums[0])
            terms = [column[occupied].astype(np.float64) for column in sums]
            layer, profile = np.divmod(occupied, profiles)
        return layer, self._slots.take(profile, axis=1), terms


def _profiles(decisions: Decisions) -> Codes | None:
    """Each decision's profile, or None where too few decisions would share one."""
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


def _one_of_each(decisions: Decisions, profile: Codes) -> Decisions:
    """Keeps the groups and the outcome of one decision of each profile."""
    examples = np.empty(profile.max() + 1, np.intp)
    examples[profile] = np.arange(len(profile))
    groups = {name: groups.take(examples) for name, groups in decisions.groups.items()}
    return replace(decisions, groups=groups, favorable=decisions.favorable[examples])


def _terms(
    weight: Floats | None, numbers: Floats | None, kept: NDArray[np.bool_] | slice
) -> Addends:
    if weight is not None:
        weight = weight[kept]
    if numbers is None:
        return [weight]
    numbers = numbers[kept]
    absent = np.isnan(numbers)
    if absent.any():
        numbers = np.where(absent, 0, numbers)
    weighted = numbers if weight is None else numbers * weight
    return [weight, weighted, weighted * numbers]


def _sum_by_cell(slots: Codes, cells: int, terms: Addends) -> tuple[Codes, list[Floats]]:
    """The cells that occur, and their four sums. A slot is 2 * cell, plus one if favourable."""
    flat, used = slots.ravel(), None
    if cells > 2 * len(flat) + 4096:
        renumbered, used = compact(flat >> 1, cells)
        flat, cells = renumbered * 2 + (flat & 1), len(used)

    def by_outcome(term: Floats | None) -> tuple[Floats, Floats]:
        if term is not None and term.size != flat.size:
            term = np.tile(term, len(slots))
        sums = np.bincount(flat, None if term is None else term.ravel(), 2 * cells)
        return sums[::2].astype(np.float64), sums[1::2].astype(np.float64)

    unfavorable, favorable = by_outcome(terms[0])
    occupied = np.logical_or(unfavorable, favorable).nonzero()[0]
    sums = [(unfavorable + favorable)[occupied], favorable[occupied]]
    sums += [np.add(*by_outcome(term))[occupied] for term in terms[1:]]
    if len(terms) == 1:
        sums += [np.zeros(len(occupied))] * 2
    return (occupied if used is None else used[occupied]), sums
