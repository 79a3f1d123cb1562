"""Sums the decisions of one batch into counts, by bucket, level and group."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.config.durations import MINUTE
from monitor.counting.buckets import Bucketing
from monitor.counting.counts import (
    Facet,
    Packed,
    cells_of,
    in_use,
    numbered,
    packed_columns,
    sums_by,
    text_of,
)
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Codes, Floats, Times

_MANY = 500
"""The fewest decisions that are worth summing by profile first."""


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
