"""One model's decisions in one batch, and their counts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.model import Model
from monitor.counting.counts import SCHEMA, Counts, Facet
from monitor.counting.values import Categories, Codes
from monitor.stats.arrays import Floats

Times = NDArray[np.int64]
Bucketing = Callable[[Times, str, Facet], Times]
"""From whole minutes, a time zone and a facet, the start of each minute's bucket."""


class Shares(NamedTuple):
    """Decisions divided between groups. Both have a row a share, and a column a decision."""

    groups: Categories
    weight: Floats

    def take(self, chosen: Codes | NDArray[np.bool_] | slice) -> "Shares":
        return Shares(self.groups.take(chosen), self.weight[:, chosen])


@dataclass(frozen=True)
class Decisions:
    model: Model
    rows: Codes
    """Where each decision stands in its batch."""
    time: Floats
    """Zero if the source has no times."""
    weight: Floats | None
    """How many decisions each row stands for, if not one. A negative one undoes a count."""
    favorable: NDArray[np.bool_]
    groups: Mapping[str, Categories]
    """By attribute or intersection."""
    levels: Mapping[Facet, Categories]
    """By facet. A negative code means that the decision is not counted in that facet."""
    shares: Mapping[str, Shares] = field(default_factory=dict)
    """Like `groups`, for the attributes and intersections that have probabilities."""

    def take(self, chosen: Codes | NDArray[np.bool_]) -> "Decisions":
        return replace(
            self,
            rows=self.rows[chosen],
            time=self.time[chosen],
            weight=None if self.weight is None else self.weight[chosen],
            favorable=self.favorable[chosen],
            groups={name: groups.take(chosen) for name, groups in self.groups.items()},
            levels={facet: levels.take(chosen) for facet, levels in self.levels.items()},
            shares={name: shares.take(chosen) for name, shares in self.shares.items()},
        )

    def count(self, levels: Categories, buckets: tuple[Codes, Times] | None = None) -> Counts:
        """The counts by attribute, group and level; by bucket too if given each row's and all."""
        bucket, starts = buckets or (np.zeros(len(self.rows), np.intp), np.zeros(1, np.int64))
        kept = slice(None) if levels.codes.min(initial=0) >= 0 else levels.codes >= 0
        level, used = compact(levels.codes[kept], len(levels.labels))
        place = (bucket[kept] * len(used) + level) * 2 + self.favorable[kept]
        places = len(starts) * len(used) * 2
        weight = None if self.weight is None else self.weight[kept]

        cells, sums = [], []
        attributes: list[str] = []
        labels: list[str] = []
        for attribute, (groups, share) in self._memberships():
            codes, own_weight = groups.codes[..., kept], weight
            if share is not None:
                own_weight = (share[:, kept] * (1 if weight is None else weight)).ravel()
            # The code -1 gets places of its own, below the first group's, and is cut off.
            own, summed = _sum(
                (codes * places + (place + places)).ravel(),
                (len(groups.labels) + 1) * places,
                own_weight,
            )
            present = own >= places // 2
            own, summed = own[present] - places // 2, summed[present]
            cells.append(own + len(labels) * (places // 2))
            sums.append(summed)
            labels += groups.labels
            attributes += [attribute] * len(groups.labels)
        group, time, level = np.unravel_index(
            np.concatenate(cells), (len(labels) or 1, len(starts) or 1, len(used) or 1)
        )
        unfavorable, favorable = np.concatenate(sums).T
        group_codes = pa.array(group)
        columns = [
            starts[time],
            pa.array(attributes, pa.string()).take(group_codes),
            pa.array(labels, pa.string()).take(group_codes),
            pa.array([levels.labels[code] for code in used.tolist()], pa.string()).take(level),
            unfavorable + favorable,
            favorable,
        ]
        return pa.table(columns, schema=SCHEMA)

    def _memberships(self) -> list[tuple[str, tuple[Categories, Floats | None]]]:
        certain = {name: (groups, None) for name, groups in self.groups.items()}
        return [*certain.items(), *self.shares.items()]


def compact(codes: Codes, size: int) -> tuple[Codes, Codes]:
    """Codes below `size`, renumbered without gaps, and the old code of each new one."""
    if size > 4 * len(codes) + 4096:
        renumbered, used = pd.factorize(codes)
        return renumbered, used
    occurs = np.zeros(size, bool)
    occurs[codes] = True
    if occurs.all():
        return codes, np.arange(size)
    return (np.cumsum(occurs) - 1)[codes], np.flatnonzero(occurs)


def _sum(places: Codes, size: int, weight: Floats | None) -> tuple[Codes, Floats]:
    """The cells that occur and their two counts, from places of 2 * cell + favourable."""
    cells = None
    if size > 4 * len(places) + 4096:
        renumbered, cells = pd.factorize(places >> 1)
        places, size = renumbered * 2 + (places & 1), 2 * len(cells)
    pairs = np.bincount(places, weight, size).reshape(-1, 2)
    occupied = np.flatnonzero((pairs[:, 0] != 0) | (pairs[:, 1] != 0))
    return occupied if cells is None else cells[occupied], pairs[occupied].astype(np.float64)
