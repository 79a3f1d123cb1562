"""Turns a budget of false pages into a limit for each window of each series.

A page is an alert's start, or a further day for which it fires. The rate at which a moving sum
crosses a high limit is Siegmund's (Sequential Analysis, 1985), with his correction for looking
only now and then.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from monitor.stats.arrays import Floats

_DAY, _YEAR = 86_400, 31_557_600
_OVERLAP = 1.7
"""How fast two windows stop crossing together, by the log of their lengths' ratio."""
_SHOWS_A_FALL = 0.12
"""The variance of a log rate beyond which even a fall to nothing is hard to see."""
_LOWEST_LIMIT, _HIGHEST_LIMIT = 2, 12
_WIDER = np.r_[0, np.geomspace(0.02, 2.2, 24)][:, None, None]
"""Logs of how much the variance may exceed the fit's. The last keeps one wild day in history
from leaving a band so wide that nothing could page."""


class Sharing(NamedTuple):
    """How a series' budget goes to its windows."""

    favours_long: float = 0.25
    """A change that a short window misses is seen by the next in hours; a long one's, in weeks."""
    spare: float = 2
    """Noise cannot be less than coin flips', so where they rule a fit errs only on the wide side.

    Such windows use a fraction of the pages that they are given, and get this many times more.
    """


USUAL_SHARING = Sharing()


class Limits(NamedTuple):
    """In standard deviations, shaped (window, series). Infinity never fires."""

    fall: Floats
    rise: Floats
    hold: Floats
    """The fraction of its limit above which a window keeps an alert firing for another day."""


class Spread(NamedTuple):
    """By window and series: the two parts of the variance of a log rate, and the doubt in it."""

    counting: Floats
    wander: Floats
    doubt: Floats


def limits_for(
    pages: float,
    falls: float,
    windows: Floats,
    every: float,
    spread: Spread,
    weights: Floats | float = 1,
    sharing: Sharing = USUAL_SHARING,
) -> Limits:
    """Shares `pages` a year equally among the series. `falls` is the part spent on falls.

    A window earns its series' budget if it holds enough counts to show a fall, and by `weights`.
    """
    lengths = windows[:, None]
    fresh = _freshness(windows, spread)
    steps = np.gradient(np.log(windows)) if len(windows) > 1 else np.full(1, np.inf)
    unshared = -np.expm1(-_OVERLAP * steps[:, None] * fresh)
    weights = weights * (1 / (1 + (spread.counting / _SHOWS_A_FALL) ** 3) + 0.01)
    weights = weights * (lengths / _DAY) ** sharing.favours_long
    shares = weights / ((weights * unshared).sum(0) + 1e-12) * pages / max(weights.any(0).sum(), 1)
    # The more is given, the purer must the coin flips be.
    purity = (spread.counting / (spread.counting + spread.wander)) ** (2 * sharing.spare)
    shares = shares * sharing.spare**purity
    memory = lengths / fresh
    # Chance leaves a long window slowly, so a wide margin there would page for days.
    hold = 1 - np.clip(0.15 * _DAY / memory, 0.05, 0.35)

    def limit(part: float) -> Floats:
        z = np.full(shares.shape, 4.0)
        for _ in range(3):
            ratio = _cost_over_density(z, memory, hold, every) / (shares * part + 1e-300)
            z = np.sqrt(np.maximum(2 * np.log(ratio / np.sqrt(2 * np.pi)), _LOWEST_LIMIT**2))
        return np.where(
            shares * part > 0, _widened(np.minimum(z, _HIGHEST_LIMIT), spread.doubt), np.inf
        )

    return Limits(limit(falls), limit(1 - falls), hold)


def _freshness(windows: Floats, spread: Spread) -> Floats:
    """How fast the variance falls with length: 1 for coin flips, and near 0 where wander rules."""
    if len(windows) < 2:
        return np.ones(spread.counting.shape)
    slope = np.gradient(np.log(spread.counting + spread.wander), np.log(windows), axis=0)
    fresh: Floats = np.clip(-slope, 0.2, 1)
    return fresh


def _cost_over_density(z: Floats, memory: Floats, hold: Floats, every: float) -> Floats:
    """The pages a year that a limit costs, divided by the normal density there."""
    renewed = np.minimum(every / memory, 1)
    crossings = _YEAR / every * renewed * z * _overshoot(z * np.sqrt(2 * renewed))
    seconds_firing = memory * (1 - hold + 1 / z**2)
    reminders = seconds_firing / _DAY * np.exp(-_DAY / 2 / seconds_firing)
    cost: Floats = crossings * (1 + reminders)
    return cost


def _overshoot(step: Floats) -> Floats:
    half = step / 2
    density = np.exp(-half * half / 2) / np.sqrt(2 * np.pi)
    factor: Floats = (ndtr(half) - 0.5) / half / (half * ndtr(half) + density)
    return factor


def _widened(z: Floats, doubt: Floats) -> Floats:
    """The limit, as rare as `z`, of a normal whose log variance itself varies by `doubt`."""
    squared = np.exp(_WIDER) * (z * z - _WIDER**2 / np.maximum(doubt, 1e-6))
    limit: Floats = np.sqrt(squared.max(0))
    return limit
