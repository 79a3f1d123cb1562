"""Turns a budget of false pages into a limit for each window of each series.

A page is an alert's start, or a further day for which it fires. The rate at which a moving sum
crosses a high limit is Siegmund's (Sequential Analysis, 1985), with his correction for looking
only now and then.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from monitor.stats.deviation import Floats

_DAY, _YEAR = 86_400, 31_557_600
_NORMAL_LIMITS = np.linspace(8, 2, 61)
_OVERLAP = 1.7
"""How fast two windows stop crossing together, by the log of their lengths' ratio."""


class Limits(NamedTuple):
    """In standard deviations, shaped (window, series). Infinity never fires."""

    fall: Floats
    rise: Floats
    hold: Floats
    """The fraction of its limit above which a window keeps an alert firing."""


def limits_for(
    pages: float, falls: float, windows: Floats, every: float, weights: Floats, doubt: Floats
) -> Limits:
    """Shares `pages` a year equally among the series, and by `weights` among a series' windows.

    `falls` is the part that is spent on falls. `doubt` widens a limit as Student's t does.
    """
    weights = weights * _spacing(windows)[:, None]
    shares = weights / (weights.sum(0) + 1e-12) * pages / max(weights.any(0).sum(), 1)
    costs = _log_costs(tuple(windows), every)

    def limit(part: float) -> Floats:
        wanted = np.log(shares * part + 1e-300)
        normal = [np.interp(w, cost, _NORMAL_LIMITS) for w, cost in zip(wanted, costs, strict=True)]
        return np.where(shares * part > 0, _student(np.array(normal), doubt), np.inf)

    return Limits(limit(falls), limit(1 - falls), _hold(windows)[:, None])


def usefulness(windows: Floats, counting: Floats, wander: Floats) -> Floats:
    """Weights by window and series, from the two parts of the variance of a log rate.

    A window earns budget if it holds enough counts to show a fall, and if being longer has
    made it sharper. Where wander rules, a longer one sees little more, and later.
    """
    variance = counting + wander
    sharper = -np.gradient(np.log(variance), np.log(windows), axis=0) if windows[1:].any() else 1
    weights: Floats = np.clip(sharper, 0.3, 1) / (1 + (counting / 0.15) ** 3) + 0.01
    return weights


def _hold(windows: Floats) -> Floats:
    """Chance leaves a long window slowly, so a wide margin there would page for days."""
    return 1 - np.clip(0.5 * _DAY / windows, 0.12, 0.35)


def _spacing(windows: Floats) -> Floats:
    """The part of each window's crossings that its neighbours do not share."""
    steps = np.gradient(np.log(windows)) if len(windows) > 1 else np.full(1, np.inf)
    spacing: Floats = -np.expm1(-_OVERLAP * steps)
    return spacing


@lru_cache(maxsize=256)
def _log_costs(lengths: tuple[float, ...], every: float) -> Floats:
    """The log of the pages a year that each window would cost at each of the normal limits."""
    windows, z = np.array(lengths)[:, None], _NORMAL_LIMITS
    renewed = np.minimum(every / windows, 1)
    crossings = _YEAR / every * renewed * z * _density(z) * _overshoot(z * np.sqrt(2 * renewed))
    seconds_firing = windows * (1 - _hold(windows) + 1 / z**2)
    reminders = seconds_firing / _DAY * np.exp(-_DAY / 2 / seconds_firing)
    costs: Floats = np.log(crossings * (1 + reminders) * _spacing(windows[:, 0])[:, None])
    return costs


def _density(z: Floats) -> Floats:
    density: Floats = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return density


def _overshoot(step: Floats) -> Floats:
    half = step / 2
    factor: Floats = (ndtr(half) - 0.5) / half / (half * ndtr(half) + _density(half))
    return factor


def _student(z: Floats, doubt: Floats) -> Floats:
    """The quantile, as rare as `z`, of a normal whose log variance itself varies by `doubt`."""
    freedom = np.maximum(1 + 2 / doubt, 3)
    squared = freedom * np.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2)
    quantile: Floats = np.sqrt(squared * np.exp(-1 / freedom))
    return quantile
