"""How much neighbouring blocks of history differ, for blocks of 1, 2, 4, ... hours.

The blocks overlap, as in the maximal-overlap wavelet variance: eight weeks hold few long ones, and
a fixed grid would see a swing or miss it by the luck of where it fell.
"""

from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Floats, Places

BLOCKS = np.exp2(np.arange(10, dtype=np.float64))

_SHIFTS = 4
"""Placements of a block within its own length. More would tell nothing new."""
_STRETCH = 16
"""The hours that the block bootstrap keeps together."""
_OVERLAP_GAIN = 0.75
"""The variance of a sum over overlapping blocks, as a part of that over separate ones."""


class Hours(NamedTuple):
    """History shaped (hour, series): `x` of `n` where `mean` was expected."""

    x: Floats
    n: Floats
    mean: Floats


class Sums:
    """Of a series' hours, and then of its reference's, over any stretches."""

    def __init__(self, own: Hours, reference: Hours | None) -> None:
        hours = np.array([*own, *(reference or ())])
        self.hours = hours.shape[1]
        self._running = np.pad(hours.cumsum(1), [(0, 0), (1, 0), (0, 0)])

    def between(self, starts: Places, ends: Places) -> Floats:
        """Shaped (field, stretch, series). Stretches are cut at the ends of history."""
        first, last = (self._running.take(own, 1, mode="clip") for own in (starts, ends))
        sums: Floats = last - first
        return sums

    def in_blocks(self, length: int) -> Floats:
        starts = np.arange(0, self.hours, length)
        return self.between(starts, starts + length)


def residuals(sums: Floats) -> tuple[Floats, Floats]:
    """Each block's relative excess and its binomial variance."""
    x, n, mean, *reference = sums
    if not reference:
        return x / mean - 1, 1 / mean - 1 / n
    other_x, other_n, other_mean = reference
    # What moves both series alike changes the variance too; small blocks cannot tell it.
    common = (x + other_x + 20) / (mean + other_mean + 20)
    mean, other_mean = mean * common, other_mean * common
    variance = 1 / mean - 1 / n + 1 / other_mean - 1 / other_n
    return x / mean - other_x / other_mean, np.maximum(variance, 1e-4 / n)


def energies(sums: Sums, series: int) -> tuple[Floats, Floats]:
    """By block length: the sum of squared, standardized differences, and how many it is worth."""
    energy, pairs = np.zeros((2, len(BLOCKS), series))
    by_stretch = np.zeros((sums.hours // _STRETCH + 1, series))
    for scale, length in enumerate(BLOCKS[sums.hours > BLOCKS].astype(int).tolist()):
        middles, weight, squares = _differences(sums, length)
        energy[scale], pairs[scale] = (weight * squares).sum(0), weight.sum(0)
        if length < _STRETCH:
            relative = weight * (squares * pairs[scale] / (energy[scale] + 1e-9) - 1)
            np.add.at(by_stretch, middles // _STRETCH, relative)
    # The variance over all resamplings of the stretches, which needs no draws.
    resampled = (by_stretch**2).sum(0)
    expected = 2 * _OVERLAP_GAIN * pairs[BLOCKS < _STRETCH].sum(0) + 1
    trust = 1 / np.maximum(resampled / expected, 1)
    return energy * trust, pairs * trust


def _differences(sums: Sums, length: int) -> tuple[Places, Floats, Floats]:
    """Where each two blocks meet, their weight, and their squared, standardized difference."""
    step = max(length // _SHIFTS, 1)
    middles = np.arange(max(length // 2, 1), sums.hours - (length - 1) // 2, step)
    before, its_variance = residuals(sums.between(middles - length, middles))
    after, variance = residuals(sums.between(middles, middles + length))
    variance = variance + its_variance
    squares = (before - after) ** 2 / variance
    known = np.isfinite(squares) & np.isfinite(variance)
    # A block says less about a variance if it has few counts, or if history's end cuts it short.
    whole = np.minimum(np.minimum(middles, sums.hours - middles) / length, 1)[:, None]
    weight = whole / (1 + variance / 4) * step / (2 * length)
    return middles, np.where(known, weight, 0), np.where(known, squares, 0)
