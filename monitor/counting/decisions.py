"""Decisions that are ready to be summed, with their groups and their level in each facet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Codes, Floats


class Shares(NamedTuple):
    """Decisions divided between groups. Both have a row per share and a column per decision."""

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
    """All false for a model without an outcome."""
    groups: dict[str, Categories]
    """Each decision's group, under each attribute and intersection."""
    levels: Mapping[Facet, Categories]
    """Its level in each facet. A negative code means that it is not counted in that facet."""
    shares: Mapping[str, Shares] = field(default_factory=dict)
    """It takes the place of `groups` for the attributes that have probabilities."""
    numbers: Mapping[Facet, Floats] = field(default_factory=dict)
    """The number of each facet that is about one. It is NaN for a decision without."""

    def take(self, chosen: Codes | NDArray[np.bool_]) -> "Decisions":
        if chosen.dtype == bool and chosen.all():
            return self
        return Decisions(
            model=self.model,
            rows=self.rows[chosen],
            time=self.time[chosen],
            weight=None if self.weight is None else self.weight[chosen],
            favorable=self.favorable[chosen],
            groups={name: groups.take(chosen) for name, groups in self.groups.items()},
            levels={facet: levels.take(chosen) for facet, levels in self.levels.items()},
            shares={name: shares.take(chosen) for name, shares in self.shares.items()},
            numbers={facet: numbers[chosen] for facet, numbers in self.numbers.items()},
        )
