"""Bins for numbers that suit any scale without being told it.

The edges for scores and measures are the numbers of two significant digits (0.55, 7, 650), and of
one below 0.1, so probabilities, deciles and credit scores all fall on round thresholds. Those for
features have one digit. A bin is named for the edge that it includes: the lower, or for a score of
which at most the threshold is favourable, the upper. Summing bins therefore gives the exact counts
at any edge taken as the threshold. What happens within a bin is told by its moments.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Floats

LARGEST = 1e15
"""A number beyond it counts as this, so that its square cannot overflow."""
_CELL_SHIFT = 44
"""A float is looked up without its last bits. The rest resolve 0.4%, which is within any bin."""


class Bins:
    def __init__(self, digits: int, threshold: float | None = None, closed_above: bool = False):
        self._round_edges, self._cells = _lookup(digits)
        is_round = threshold is None or threshold in self._round_edges
        self._threshold = None if is_round else threshold
        self._closed_above = closed_above
        self.edges = np.union1d(self._round_edges, threshold or 0.0)
        self.labels = [repr(edge).removesuffix(".0") for edge in self.edges.tolist()]

    def of(self, numbers: Floats) -> Categories:
        """The bin of each number, which lies within LARGEST. NaN has the code -1."""
        # Five times quicker than a binary search: look up the leading bits, and compare once.
        codes = self._cells.take(numbers.view(np.int64) >> _CELL_SHIFT).astype(np.intp)
        codes += numbers >= self._round_edges[1:].take(codes)
        if self._threshold is not None:
            codes += numbers >= self._threshold
        if self._closed_above:
            codes += numbers > self.edges.take(codes)
        codes[np.isnan(numbers)] = -1
        return Categories(codes, self.labels)

    def bounds(self, levels: Sequence[str]) -> tuple[Floats, Floats]:
        """The lower and upper edge of the bins of these names."""
        named = np.array(levels, float)
        if self._closed_above:
            return self.edges.take(self.edges.searchsorted(named) - 1, mode="clip"), named
        return named, self.edges.take(self.edges.searchsorted(named, "right"), mode="clip")

    def percentiles(
        self, levels: Sequence[str], n: Floats, moments: Floats, percents: Sequence[float]
    ) -> Floats:
        """Estimates percentiles from the counts by bin. The result is shaped (percent, series).

        `n` is shaped (series, level), and `moments` stacks its `sum` and `squares`.

        Within its bin, a percentile is that of the beta distribution with the bin's mean and
        variance: even for an even spread, a bell for a narrow one, and exact for a single value.
        It is NaN for a series without numbers.
        """
        from scipy.special import betaincinv  # slow to import, and counting does not need it

        if not len(levels):
            return np.full((len(percents), len(n)), np.nan)
        order = np.array(levels, float).argsort()
        lows, highs = (edges[order] for edges in self.bounds(levels))
        n, moments = n[:, order], moments[:, :, order]
        reached = n.cumsum(axis=1)
        rank = np.array(percents)[:, None] / 100 * reached[:, -1]
        found = (reached >= rank[:, :, None]).argmax(axis=2)
        series = np.arange(len(n))
        size = n[series, found]
        low = lows[found]
        width = (highs - lows)[found]
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, mean_square = moments[:, series, found] / size
            centre = (mean - low) / width
            spread = (mean_square - mean**2) / width**2
            weight = np.maximum(centre * (1 - centre) / spread - 1, 1e-3)
            within = 1 - (reached[series, found] - rank) / size
            placed = low + width * betaincinv(centre * weight, (1 - centre) * weight, within)
        values: Floats = np.where((spread > 1e-8) & np.isfinite(placed), placed, mean)
        return values


def bins_of(model: Model, facet: Facet) -> Bins:
    if facet is Facet.SCORE:
        return _bins(2, live_threshold(model), closed_above(model))
    return _bins(2 if facet.kind == "measure" else 1)


def closed_above(model: Model) -> bool:
    """Whether a score bin's name is its upper edge."""
    return model.outcome is not None and model.outcome.favorable_if == "at_most"


def live_threshold(model: Model) -> float | None:
    """The threshold on the score that decides the outcome, where the settings state one."""
    outcome = model.outcome
    return outcome.threshold if outcome and outcome.field == model.score_field else None


_bins = lru_cache(maxsize=256)(Bins)


@cache
def _lookup(digits: int) -> tuple[Floats, NDArray[np.int16]]:
    """The round edges, and by a float's leading bits the bin of the lowest float that has them."""
    positive = {float(f"{first}e{power}") for power in range(-7, 15) for first in range(1, 10)}
    if digits == 2:
        positive |= {float(f"{two}e{power}") for power in range(-2, 14) for two in range(10, 100)}
    upper = np.array(sorted({*positive, LARGEST}))
    edges = np.r_[-upper[::-1], 0.0, upper]
    count = 1 << (63 - _CELL_SHIFT)
    cells = np.empty(2 * count, np.int16)
    # A piece at a time, or making the table would take ten times its size.
    for piece in np.array_split(np.arange(count, dtype=np.int64), 16):
        nearest = (piece << _CELL_SHIFT).view(np.float64)
        farthest = (((piece + 1) << _CELL_SHIFT) - 1).view(np.float64)
        cells[piece] = edges[1:-1].searchsorted(nearest, "right")
        cells[count + piece] = edges[1:-1].searchsorted(-farthest, "right")
    return edges, cells
