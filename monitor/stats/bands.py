"""Limits for scores, from a block bootstrap of their own history.

docs/signals.md has the equations.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, Places, clipped, run_starts

LEARNED_HOURS = np.array([1, 3, 8, 24, 72, 168, 336])
"""The window lengths whose past scores are studied. The others are interpolated."""
RESAMPLES = 100
_HOURS_A_YEAR = 8766
_FAINT = 0.1
"""Under about this excess, the ratio of two estimates is noise."""
_HEAVIEST = 1 / 4
"""With four degrees of freedom or fewer, a t distribution has no kurtosis to match."""


class Noise(NamedTuple):
    """What history says of healthy scores. Each is shaped (series, window)."""

    excess: Floats
    """The variance beyond that of independent decisions, in a window of the typical size."""
    size: Floats
    """That typical size."""
    tail: Floats
    """1 / the degrees of freedom of the t distribution that standardized scores follow."""

    def at(self, hours: Floats) -> "Noise":
        """The noise of windows of other lengths. Shorter than an hour counts as an hour."""
        weights = _interpolation(tuple(hours.tolist()))
        variance, size = np.exp(np.log([1 + self.excess, self.size]) @ weights)
        beyond = np.maximum(hours / LEARNED_HOURS[-1], 1)
        return Noise(
            (variance - 1) * beyond ** (tuning.GROWTH / 2), size * beyond, self.tail @ weights
        )

    def of(self, places: Places) -> "Noise":
        """The noise of the series at these places. One at -1 is new, and gets the worst."""
        if (places >= 0).all():
            return Noise(self.excess[places], self.size[places], self.tail[places])
        worst = self.excess.argmax(0), np.arange(self.excess.shape[1])
        known = (places >= 0)[:, None]
        return Noise(
            np.where(known, self.excess[places], self.excess[worst]),
            np.where(known, self.size[places], self.size[worst]),
            np.where(known, self.tail[places], self.tail.max(0)),
        )


INDEPENDENT = Noise(*np.outer([0, 1, 1 / tuning.PRIOR_WINDOWS], LEARNED_HOURS > 0)[:, None])
"""The noise of one series of which history says nothing."""


class PastScores(NamedTuple):
    """The scores of one window length, in order of time."""

    scores: Floats
    """Shaped (series, window), and NaN where a window says nothing."""
    sizes: Floats
    hours: Floats
    """When each window ends."""
    overlap: float
    """How many windows hold the same hour."""


def variance_of(excess: Floats, size: Floats, typical: Floats) -> Floats:
    """A healthy score's variance. Drift weighs more on a larger window; clusters do not."""
    variance: Floats = 1 + excess * _weight(size, typical)
    return variance


def fit_noise(history: list[PastScores], hours: float) -> Noise:
    """Fits a history of so many hours, which has one entry for each of LEARNED_HOURS."""
    excess, size, tail, windows = np.zeros((4, len(history), len(history[0].scores)))
    for rung, (past, length) in enumerate(zip(history, LEARNED_HOURS.tolist(), strict=True)):
        known = np.isfinite(past.scores)
        windows[rung] = known.sum(1) / past.overlap
        excess[rung] = prior = excess[rung - 1] * _growth(excess[:rung], length)
        if windows[rung].any():
            # A block holds several windows, and there are from 8 to 56 blocks.
            block = min(max(3 * length, 24, hours / 56), hours / 8)
            excess[rung], size[rung], tail[rung] = _bootstrap(past, known, prior, block)
        size[rung] = np.where(windows[rung] > 0, size[rung], np.maximum(size[rung - 1], 1))
    # A short history cannot show how rough its drift may get, nor how little it has seen.
    drifting = np.maximum(excess - excess[0], 0) / (1 + excess)
    freedom = 1.5 * windows + hours / 24 + tuning.PRIOR_WINDOWS
    tail = clipped(tail, tuning.ROUGHNESS * drifting**2 + 1 / freedom, _HEAVIEST)
    return Noise(excess.T, size.T, tail.T)


def _growth(excess: Floats, length: float) -> float:
    """By how much to expect the excess to grow to this length, given that of the shorter ones.

    That of clusters does not grow with the window, and that of slow drift in proportion.
    """
    rungs, series = excess.shape
    if rungs < 2:
        return 1
    shorter, last = LEARNED_HOURS[rungs - 2 : rungs].tolist()
    of_shorter, of_last = (excess[-2:].sum(1) / series + _FAINT).tolist()
    power = min(max(math.log(of_last / of_shorter, last / shorter), 0), 1)
    return math.pow(length / last, tuning.GROWTH * power)


def _bootstrap(
    past: PastScores, known: Bools, prior: Floats, block: float
) -> tuple[Floats, Floats, Floats]:
    """Each series' excess variance, typical size and tail, from blocks of so many hours."""
    squares, sizes = np.where(known, past.scores**2, 0), np.where(known, past.sizes, 0)
    typical = (sizes * sizes).sum(1) / np.maximum(sizes.sum(1), 1e-9)
    weights = known * _weight(sizes, np.maximum(typical, 1e-9)[:, None])
    relative = _weight(typical, max(typical.sum() / len(typical), 1e-9))
    prior_weight = tuning.PRIOR_WINDOWS * past.overlap
    pooling, prior_surplus = tuning.POOLING * relative, prior_weight * prior

    def excess_of(surplus: Floats, weight: Floats) -> Floats:
        """`surplus` is by how much the squared scores add up to more than their number."""
        of_all = surplus.sum(-1) / np.maximum(weight @ relative, 1e-9)
        surplus = (1 - tuning.POOLING) * surplus + of_all[..., None] * pooling * weight
        excess: Floats = np.maximum((surplus + prior_surplus) / (weight + prior_weight), 0)
        return excess

    count, weight, capped = known.sum(1), weights.sum(1), squares
    for _ in range(2):
        excess = excess_of(capped.sum(1) - count, weight)
        variances = 1 + excess[:, None] * weights
        caps = tuning.WINSOR**2 * variances
        if (squares <= caps).all():
            break
        capped = np.minimum(squares, caps)
    else:
        excess = excess_of(capped.sum(1) - count, weight)
    standard = capped / variances

    firsts = run_starts((past.hours[-1] - past.hours) // block)
    counts, totals, block_weights, second, fourth = (
        np.add.reduceat(terms, firsts, axis=1, dtype=float)
        for terms in (known, capped, weights, standard, standard * standard)
    )
    # New scores will be divided by an estimate, as these are by each resample's. That adds tail.
    draws = _draws(len(firsts))
    precision = 1 / (1 + excess_of(draws @ (totals - counts).T, draws @ block_weights.T))
    of_estimating = RESAMPLES * (precision**2).sum(0) / precision.sum(0) ** 2
    # The wildest block is left out of the kurtosis: one such day is an accident, two are a habit.
    tame = np.ones(len(firsts))
    tame[fourth.sum(0).argmax()] = 0
    n = counts @ tame
    kurtoses = n * (fourth @ tame) / np.maximum((second @ tame) ** 2, 1e-9)
    kurtosis = max((kurtoses @ n + 3 * prior_weight) / (n.sum() + prior_weight), 3)
    heaviness = kurtosis * of_estimating - 3
    return excess, typical, heaviness / (6 + 4 * heaviness)


def _weight(size: Floats, typical: Floats | float) -> Floats:
    return tuning.CLUSTERED + size * ((1 - tuning.CLUSTERED) / typical)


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
    """For each window, the normal score such that all together raise `alerts` alerts a year.

    `steps` are the hours between looks. The rate of crossings is Siegmund's (1985).
    """
    length, step = np.array(hours), np.array(steps)
    shares = (length / tuning.FAVORED_HOURS + tuning.FAVORED_HOURS / length) ** -0.5
    # A window shorter than the time between looks sees what the next longer one sees.
    shares[:-1] *= np.where(length < step, 1e-3, 1)[:-1]
    rates = tuning.OVERLAP * alerts * shares / shares.sum()
    limit = np.full(len(length), 4.0)
    for _ in range(8):
        seen = _seen(limit * np.sqrt(2 * np.minimum(step / length, 1)))
        looks = _HOURS_A_YEAR / np.maximum(length, step) * limit * seen
        limit = np.sqrt(np.maximum(2 * np.log(looks / rates / np.sqrt(2 * np.pi)), 4))
    return limit


def _seen(x: Floats) -> Floats:
    """Siegmund's nu: the share of a continuous path's crossings that separate looks see."""
    half, normal = x / 2, NormalDist()
    below, density = np.array([(normal.cdf(at), normal.pdf(at)) for at in half.tolist()]).T
    share: Floats = (below - 0.5) / half / (half * below + density)
    return share


def t_limits(normal: Floats, shares: Floats, tail: Floats) -> Floats:
    """The limits of series that get these multiples of the budget, under t with variance 1.

    The quantile is Wallace's (1959) approximation.
    """
    z = np.sqrt(np.maximum(normal**2 - 2 * np.log(shares), 4)) * (8 + 3 * tail) / (8 + tail)
    limits: Floats = np.sqrt(np.expm1(z * z * tail) / tail * (1 - 2 * tail))
    return limits


def silence_limit(missed: Floats, decisions: float, years: float, alerts: float) -> float:
    """How many expected decisions must fail to come for a silence to be an outage.

    `missed` has that number for each silence in history. An exponential tail is fitted to the
    longest, with the very longest capped. Independent decisions would give it a scale of 1.
    """
    poisson = float(np.log(max(decisions / years / alerts, np.e)))
    longest = np.sort(missed)[::-1][: tuning.LONGEST_SILENCES + 1]
    if len(longest) < 3:
        return poisson
    beyond = np.minimum(longest[:-1], longest[1]) - longest[-1]
    fitted = longest[-1] + beyond.mean() * np.log(len(beyond) / years / alerts)
    return max(poisson, float(fitted))


def shrunk_effects(deviations: Floats, weights: Floats, classes: Places, count: int) -> Floats:
    """Each class's mean deviation, kept as far as the classes differ by clearly more than noise.

    Deviations are shaped (series, cell). This is a James-Stein estimate in a one-way layout.
    """
    member = np.eye(count)[classes]
    weight = weights @ member
    means = (weights * deviations) @ member / np.maximum(weight, 1e-9)
    centred = means - ((means * weight).sum(1) / np.maximum(weight.sum(1), 1e-9))[:, None]
    seen, cells = (weight > 0).sum(1), (weights > 0).sum(1)
    freedom = np.maximum(seen - 1, 1)
    within = (weights * (deviations - means[:, classes]) ** 2).sum(1) / np.maximum(cells - seen, 1)
    between = (weight * centred**2).sum(1) / freedom
    # Without an effect, the ratio of the two stays under 1 plus two of its standard deviations.
    chance = (1 + 2 * np.sqrt(2 / freedom)) * within / np.maximum(between, 1e-100)
    kept = np.maximum(1 - chance, 0) * (cells >= 2 * seen)
    # What was seen once is no rhythm.
    effects: Floats = np.where((weights > 0) @ member > 1, centred, 0) * kept[:, None]
    return effects
