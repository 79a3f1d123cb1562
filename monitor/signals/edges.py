"""The edges of a band: the values at which a window would raise an alert."""

from typing import NamedTuple

import numpy as np

from monitor.stats import tuning
from monitor.stats.arrays import Floats, clipped
from monitor.stats.families import Family

SIDES = np.array([-1.0, 1.0])[:, None, None]
"""A fall, then a rise: the first axis of limits and of edges."""


class Band(NamedTuple):
    """What sets the edges for some windows. Every array ends with the axes (series, window)."""

    sums: Floats
    usual: Floats
    """The sums of each window's level."""
    expected: Floats
    scale: Floats
    """What a family's score is divided by, before it is held against a limit."""
    limits: Floats
    least: Floats
    """For each side, the value up to which a change is too small to matter."""
    excused: Floats
    """The value to which others' gains would bring it. A fall must go so much further."""

    def widened(self, family: Family) -> Floats:
        """The limits, pushed out to where a change is surely larger than the least that matters."""
        possible = clipped(self.least, family.lowest, family.highest)
        values = np.concatenate([possible, self.excused[None]])
        moved = family.moved_to(self._repeated(3), values)
        scores = family.score(moved, self.expected, self.usual[:, None]) / self.scale
        limits = np.fmax(self.limits, SIDES * scores[:2] + tuning.MARGIN)
        limits[0] -= np.fmin(scores[2], 0) * (self.excused < self.expected)
        return np.where(abs(possible - self.least) <= 1e-9, limits, np.inf)

    def edges(self, family: Family) -> Floats:
        """The lower and the upper. A value beyond one has a score beyond its widened limit."""
        limits = self.widened(family)
        scores = SIDES * limits * self.scale
        edges = family.value_at(scores, self._repeated(2), self.expected, self.usual[:, None])
        return np.where(np.isfinite(limits), edges, np.nan)

    def _repeated(self, times: int) -> Floats:
        return self.sums[:, None].repeat(times, axis=1)
