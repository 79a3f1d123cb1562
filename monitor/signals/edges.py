"""The edges of a band: the values at which a window would raise an alert."""

from collections.abc import Sequence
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
    allowance: Floats
    """How much further a fall must go, since others' gains explain a part of it."""

    def widened(self, family: Family) -> Floats:
        """The limits, pushed out to where a change is surely larger than the least that matters."""
        possible = clipped(self.least, family.lowest, family.highest)
        moved = family.moved_to(self._for_both_sides, possible)
        needed = SIDES * family.score(moved, self.expected, self.usual[:, None]) / self.scale
        limits = np.fmax(self.limits, needed + tuning.MARGIN)
        limits[0] += self.allowance
        return np.where(abs(possible - self.least) <= 1e-9, limits, np.inf)

    def edges(self, family: Family) -> Floats:
        """The lower and the upper. A value beyond one has a score beyond its widened limit."""
        limits = self.widened(family)
        scores = SIDES * limits * self.scale
        edges = family.value_at(scores, self._for_both_sides, self.expected, self.usual[:, None])
        return np.where(np.isfinite(limits), edges, np.nan)

    @property
    def _for_both_sides(self) -> Floats:
        return self.sums[:, None].repeat(2, axis=1)


def edges_of(bands: Sequence[tuple[Family, Band]]) -> list[Floats]:
    """The edges of bands that have equally many windows.

    Those of one family are searched for at once, which takes hardly longer than one alone.
    """
    found: dict[int, Floats] = {}
    for family in {family for family, _ in bands}:
        alike = {place: band for place, (its, band) in enumerate(bands) if its is family}
        joined = Band(*(np.concatenate(arrays, -2) for arrays in zip(*alike.values(), strict=True)))
        edges, start = joined.edges(family), 0
        for place, band in alike.items():
            end = start + len(band.expected)
            found[place], start = edges[:, start:end], end
    return [found[place] for place in range(len(bands))]
