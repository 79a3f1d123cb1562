"""Limits for scores, from a block bootstrap of their own history."""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from monitor.stats import tuning
from monitor.stats.arrays import Floats, Places

HOURS_A_YEAR = 8766
LEARNED_HOURS = np.array([1, 3, 8, 24, 72, 168, 336])
"""The window lengths whose past scores are studied. The others are interpolated."""
RESAMPLES = 100
_MOST_BLOCKS, _FEWEST_BLOCKS = 56, 8


class Noise(NamedTuple):
    """What history says of healthy scores. Each is shaped (series, window)."""

    excess: Floats
    """The variance beyond that of independent decisions, in a window of the typical size."""
    size: Floats
    """That typical size."""
    tail: Floats
    """1 / the degrees of freedom of the t distribution that standardized scores follow."""

    def at(self, hours: Floats) -> "Noise":
        """For windows of other lengths. Shorter than an hour counts as an hour."""
        weights = _interpolation(tuple(hours.tolist()))
        variance, size = np.exp(np.log([1 + self.excess, self.size]) @ weights)
        beyond = np.maximum(hours / LEARNED_HOURS[-1], 1)
        return Noise((variance - 1) * beyond**tuning.GROWTH, size * beyond, self.tail @ weights)


def noise_for(noise: Noise | None, places: Places, hours: Floats) -> Noise:
    """That of the series at these places. One at -1 is new, and gets the worst of the others'."""
    if noise is None:
        nothing = np.zeros((len(places), len(hours)))
        return Noise(nothing, nothing + 1, nothing + 1 / tuning.PRIOR_WINDOWS)
    excess, size, tail = noise.at(hours)
    worst = excess.argmax(0), np.arange(len(hours))
    known = (places >= 0)[:, None]
    return Noise(
        np.where(known, excess[places], excess[worst]),
        np.where(known, size[places], size[worst]),
        np.where(known, tail[places], tail.max(0)),
    )


class History(NamedTuple):
    """The past scores of one window length, in order of time."""

    scores: Floats
    """Shaped (series, window), and NaN where a window says nothing."""
    sizes: Floats
    ages: Floats
    """Where each window ends, as a fraction of the history."""
    overlap: float
    """How many windows hold the same hour."""


def variance_of(excess: Floats, size: Floats, typical: Floats) -> Floats:
    """Of a score. Drifting rates weigh more on a larger window; clustered decisions do not."""
    variance: Floats = 1 + excess * _weight(size, typical)
    return variance


def _weight(size: Floats, typical: Floats) -> Floats:
    return tuning.MIX + (1 - tuning.MIX) * (size / typical) ** tuning.GAMMA


def fit_noise(histories: list[History], hours: float) -> Noise:
    """From a history of so many hours, with one entry for each of LEARNED_HOURS."""
    series = len(histories[0].scores)
    excess, size, tail = np.zeros((3, series, len(histories)))
    for rung, history in enumerate(histories):
        length = LEARNED_HOURS[rung]
        growth = length / LEARNED_HOURS[rung - 1] if rung else 1
        prior = excess[:, rung - 1] * growth**tuning.GROWTH
        blocks = int(np.clip(hours / max(3 * length, 24), _FEWEST_BLOCKS, _MOST_BLOCKS))
        excess[:, rung], size[:, rung], tail[:, rung] = _bootstrap(history, prior, blocks)
        size[:, rung] = np.where(size[:, rung] > 0, size[:, rung], np.maximum(size[:, rung - 1], 1))
    return Noise(excess, size, tail)


def _bootstrap(history: History, prior: Floats, blocks: int) -> tuple[Floats, Floats, Floats]:
    """The excess variance, typical size and tail of one window length, for each series."""
    known = np.isfinite(history.scores)
    squares, sizes = np.where(known, history.scores**2, 0), np.where(known, history.sizes, 0)
    typical = (sizes * sizes).sum(1) / np.maximum(sizes.sum(1), 1e-9)
    weights = known * _weight(sizes, np.maximum(typical, 1e-9)[:, None])
    prior_weight = tuning.PRIOR_WINDOWS * history.overlap

    def estimate(surplus: Floats, weight: Floats) -> Floats:
        return np.maximum((surplus + prior_weight * prior) / (weight + prior_weight), 0)

    # A wild hour or an unnoticed fault counts for no more than a score of WINSOR.
    excess = estimate((squares - known).sum(1), weights.sum(1))
    for _ in range(2):
        variances = 1 + excess[:, None] * weights
        capped = np.minimum(squares, tuning.WINSOR**2 * variances)
        excess = estimate((capped - known).sum(1), weights.sum(1))
    standard = capped / (1 + excess[:, None] * weights)

    block = np.minimum(history.ages * blocks, blocks - 1).astype(np.intp)
    in_blocks = (
        np.array([capped - known, weights, known, standard, standard**2]) @ np.eye(blocks)[block]
    )
    surplus, weight, count, second, fourth = in_blocks
    draws = _draws(blocks)
    resampled = 1 + estimate(draws @ surplus.T, draws @ weight.T)
    # Scores divided by a resample's variance, as new ones will be by the estimate, have a
    # heavier tail than the same scores divided by the estimate itself.
    precision = 1 / resampled
    of_estimate = (precision**2).mean(0) / precision.mean(0) ** 2
    kept = fourth < fourth.max(1, keepdims=True) if tuning.TRIM else fourth >= 0
    n, second, fourth = ((moment * kept).sum(1) for moment in (count, second, fourth))
    kurtosis = n * fourth / np.maximum(second**2, 1e-9)
    pooled = max((kurtosis * n).sum() + 3 * tuning.TAIL_PRIOR * history.overlap, 0) / (
        n.sum() + tuning.TAIL_PRIOR * history.overlap
    )
    surplus_kurtosis = max(pooled, 3) * of_estimate - 3
    # The t distribution with this kurtosis. A history of few windows cannot show how unsure it is.
    tail = surplus_kurtosis / (6 + 4 * surplus_kurtosis)
    windows = count.sum(1) / history.overlap
    return excess, typical, np.maximum(tail, 1 / (1.5 * (windows + tuning.PRIOR_WINDOWS)))


@lru_cache
def _draws(blocks: int) -> Floats:
    """How often each resample draws each block. Seeded, so that replicas agree."""
    draws = np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES)
    return draws.astype(float)


@lru_cache(maxsize=64)
def _interpolation(hours: tuple[float, ...]) -> Floats:
    known = np.log(LEARNED_HOURS)
    return np.array([np.interp(np.log(hours), known, row) for row in np.eye(len(known))])


@lru_cache(maxsize=4096)
def normal_limits(hours: tuple[float, ...], steps: tuple[float, ...], alerts: float) -> Floats:
    """For each window, the normal score such that all together cross `alerts` times a year.

    `steps` are the hours between looks. The rate of crossings is Siegmund's (1985).
    """
    length, step = np.array(hours), np.array(steps)
    # A long window's alert lasts longer, and so takes more of the budget.
    shares = np.where(length < 1, 0.25, 1) * (length >= step)
    rates = tuning.OVERLAP * alerts * np.maximum(shares, 1e-3) / max(shares.sum(), 1)
    rates /= (1 + length / 24) ** tuning.LONG
    limit = np.full(len(length), 4.0)
    for _ in range(8):
        overshoot = _overshoot(limit * np.sqrt(2 * np.minimum(step / length, 1)))
        looks = HOURS_A_YEAR / np.maximum(length, step) * limit * overshoot
        limit = np.sqrt(np.maximum(2 * np.log(looks / rates / np.sqrt(2 * np.pi)), 4))
    return limit


def _overshoot(x: Floats) -> Floats:
    """Siegmund's nu: the share of a continuous path's crossings that discrete looks see."""
    half = x / 2
    below = np.array([NormalDist().cdf(point) for point in half.tolist()])
    nu: Floats = (
        (below - 0.5) / half / (half * below + np.exp(-half * half / 2) / np.sqrt(2 * np.pi))
    )
    return nu


def t_limits(normal: Floats, tail: Floats) -> Floats:
    """The same tail probability under a t distribution of variance 1 (Wallace, 1959)."""
    z = normal * (8 + 3 * tail) / (8 + tail)
    limits: Floats = np.sqrt(np.expm1(z * z * tail) / tail * (1 - 2 * tail))
    return limits


def silence_limit(missed: Floats, decisions: float, years: float, alerts: float) -> float:
    """How many expected decisions must fail to come for a silence to be an outage.

    `missed` has that number for each silence in history. The longest set the start of an
    exponential tail, which independent decisions would give a scale of 1.
    """
    poisson = np.log(max(decisions / years / alerts, np.e))
    top = np.sort(missed)[::-1][: tuning.GAP_TOP + 1] ** tuning.GAP_POWER
    if len(top) < 2:
        return float(poisson)
    longest, threshold = top[:-1], top[-1]
    if tuning.TRIM and len(longest) > 1:
        longest = np.minimum(longest, longest[1])
    scale = (np.sum(longest - threshold) + tuning.GAP_PRIOR) / (len(longest) + tuning.GAP_PRIOR)
    fitted = threshold + scale * np.log(len(longest) / years / alerts)
    return float(max(poisson, fitted ** (1 / tuning.GAP_POWER)))


def shrunk_effects(deviations: Floats, weights: Floats, classes: Places, count: int) -> Floats:
    """Each class's mean deviation, kept as far as the classes differ by more than noise.

    Deviations are shaped (series, cell). This is the James-Stein estimate of a one-way layout.
    """
    member = np.eye(count)[classes]
    weight = weights @ member
    means = (weights * deviations) @ member / np.maximum(weight, 1e-9)
    overall = (means * weight).sum(1, keepdims=True) / np.maximum(
        weight.sum(1, keepdims=True), 1e-9
    )
    seen, cells = (weight > 0).sum(1), (weights > 0).sum(1)
    within = (weights * (deviations - means[:, classes]) ** 2).sum(1) / np.maximum(cells - seen, 1)
    between = (weight * (means - overall) ** 2).sum(1) / np.maximum(seen - 1, 1)
    kept = np.clip(1 - 2 * within / np.maximum(between, 1e-100), 0, 1) * (cells >= 2 * seen)
    effects: Floats = np.where(weight > 0, means - overall, 0) * kept[:, None]
    return effects
