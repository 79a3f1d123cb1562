"""Sums one model's decisions by bucket, group and level."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from monitor.counting.counts import PACKED, Counts, Packed, text_of, unpack
from monitor.counting.decisions import Decisions, Times
from monitor.counting.parsing.values import Categories, Codes
from monitor.stats.arrays import Floats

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
    """The groups that decisions fall to under all attributes, numbered once for every facet."""

    def __init__(self, decisions: Decisions) -> None:
        by_attribute = decisions.groups | {
            name: own.groups for name, own in decisions.shares.items()
        }
        labels: dict[str, int] = {}
        attribute_of, label_of, rows = [_NO_GROUP], [_NO_GROUP], []
        for attribute, groups in enumerate(by_attribute.values()):
            first = len(label_of)
            attribute_of += [attribute] * len(groups.labels)
            label_of += [labels.setdefault(label, len(labels)) for label in groups.labels]
            doubled = np.array([*range(2 * first, 2 * len(label_of), 2), _NO_GROUP])
            rows.append(doubled[groups.codes if groups.codes.ndim > 1 else groups.codes[None]])
        self._places = np.concatenate(rows) if rows[1:] else rows[0]
        """Twice the group's number, plus one if favourable: a column for each decision."""
        self._places += decisions.favorable
        self._weight = _weights(decisions)
        self._attribute_of, self._label_of = np.array([attribute_of, label_of], np.int32)
        self._attributes = tuple(by_attribute)
        self._labels = tuple(labels)

    def count(
        self, levels: Categories, buckets: Buckets | None = None, numbers: Floats | None = None
    ) -> Packed:
        """In order of bucket, if those are. Without any, everything falls at time 0."""
        places, weight, level = self._places, self._weight, levels.codes
        bucket, starts = buckets or (None, np.zeros(1, np.int64))
        if level.min(initial=0) < 0:
            kept = level >= 0
            places, level = places[:, kept], level[kept]
            weight = None if weight is None else weight[:, kept]
            bucket = None if bucket is None else bucket[kept]
            numbers = None if numbers is None else numbers[kept]
        labels = levels.labels
        if len(labels) > 2:
            level, used = compact(level, len(labels))
            labels = [labels[code] for code in used.tolist()]

        shape = len(starts) or 1, len(labels) or 1, len(self._label_of)
        if bucket is not None and len(starts) > 1:
            level = bucket * shape[1] + level
        if shape[0] * shape[1] > 1:
            places = places + level * (2 * shape[2])
        cells, sums = _sum(places, shape[0] * shape[1] * shape[2], weight, numbers)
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


def _weights(decisions: Decisions) -> Floats | None:
    """A row for each certain attribute, then for each share of the others."""
    weight, certain = decisions.weight, len(decisions.groups)
    if not decisions.shares:
        return None if weight is None else weight[None].repeat(certain, axis=0)
    whole = np.ones((certain, len(decisions.rows)))
    shares = np.concatenate([whole, *(own.weight for own in decisions.shares.values())])
    return shares if weight is None else shares * weight


def _packed(codes: NDArray[np.int32], labels: tuple[str, ...]) -> pa.DictionaryArray:
    buffers = [None, pa.py_buffer(codes)]
    return pa.DictionaryArray.from_buffers(_TEXT, len(codes), buffers, text_of(labels), 0)


def _sum(
    places: Codes, cells: int, weight: Floats | None, numbers: Floats | None
) -> tuple[Codes, list[Floats]]:
    """The cells that occur and their four sums, from rows of 2 * cell + favourable."""
    used, flat = None, places.ravel()
    if cells > 2 * len(flat) + 4096:
        renumbered, used = compact(flat >> 1, cells)
        flat, cells = renumbered * 2 + (flat & 1), len(used)
    sizes = np.bincount(flat, None if weight is None else weight.ravel(), 2 * cells)
    unfavorable, favorable = sizes[::2], sizes[1::2]
    occupied = np.logical_or(unfavorable, favorable).nonzero()[0]
    good = favorable[occupied].astype(np.float64)
    sums = [good + unfavorable[occupied], good]
    if numbers is None:
        sums += [np.zeros(len(occupied))] * 2
    else:
        numbers = np.where(np.isnan(numbers), 0, numbers)
        for power in (numbers, numbers * numbers):
            terms = np.broadcast_to(power, places.shape) if weight is None else power * weight
            moment = np.bincount(flat, terms.ravel(), 2 * cells).astype(np.float64, copy=False)
            sums.append(moment[2 * occupied] + moment[2 * occupied + 1])
    return occupied if used is None else used[occupied], sums
