"""How far a group fell short of its expected level, in all and at the worst.

Sums have six terms: the count, the sum and the sum of squares of what the group received, and then
those of the side that it is compared with. Rates are compared by their ratio, and other means by
their difference.
"""

from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Floats

_FEWEST = 30
"""From so many decisions on each side, a stretch's figure is about normal."""
_SURE = 2
"""Standard errors, beside those that allow for trying many stretches."""


class Comparison(NamedTuple):
    is_ratio: bool

    def value(self, sums: Floats) -> Floats:
        mine, theirs = sums[1::3] / sums[::3]
        value: Floats = mine / theirs if self.is_ratio else mine - theirs
        return value

    def excess(self, sums: Floats, level: Floats | float) -> Floats:
        """The group's sum, less what it would be at this level."""
        theirs = sums[4] / sums[3]
        excess: Floats = sums[1] - sums[0] * (theirs * level if self.is_ratio else theirs + level)
        return excess

    def variance(self, sums: Floats, level: Floats | float, usual: Floats) -> Floats:
        """Of the excess, by chance alone. `usual` are sums that show how the numbers spread."""
        mine, theirs = np.maximum(usual[2::3] / usual[::3] - (usual[1::3] / usual[::3]) ** 2, 0)
        if self.is_ratio:
            rate = np.clip(level * usual[4] / usual[3], 0, 1)
            mine, theirs = rate * (1 - rate), theirs * level**2
        variance: Floats = sums[0] * (mine + theirs * sums[0] / sums[3])
        return variance

    def dispersion(self, days: Floats, level: float, usual: Floats) -> float:
        """How many times the variance of chance the excess had on these healthy days."""
        squares = self.excess(days, level) ** 2 / self.variance(days, level, usual)
        squares = squares[np.isfinite(squares)]
        return max(float(squares.mean()), 1) if len(squares) else 1

    def worst(self, sums: Floats, side: int) -> slice:
        """The run of buckets that is surely furthest to that side.

        The furthest of many short runs is mostly luck, so a short one must be clearly further.
        """
        size, whole = sums.shape[1], sums.sum(1)
        lengths = np.unique(np.ceil(size / 2 ** np.arange(0, np.log2(size) + 1, 0.5)).astype(int))
        starts = [np.arange(0, size - length + 1, max(length // 8, 1)) for length in lengths]
        first = np.concatenate(starts)
        last = first + lengths.repeat(list(map(len, starts)))
        totals = np.column_stack([np.zeros(6), sums.cumsum(1)])
        runs, level = totals[:, last] - totals[:, first], self.value(whole)
        error = np.sqrt(self.variance(runs, level, whole)) / runs[0]
        error /= whole[4] / whole[3] if self.is_ratio else 1
        doubt = (_SURE + np.sqrt(2 * np.log(np.maximum(whole[0] / runs[0], 1)))) * error
        sure = side * self.value(runs) - doubt
        sure[~(np.isfinite(sure) & (runs[::3].min(0) >= _FEWEST))] = -np.inf
        best = len(sure) - 1 - int(sure[::-1].argmax())  # of equals, the longest
        return slice(first[best], last[best])
