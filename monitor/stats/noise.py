"""How much a healthy series varies over windows of any length, learned from its history.

The model has three parts: binomial noise times a dispersion, wander that forgets itself within
hours or days, and wander that takes weeks. It is fitted to the differences between neighbouring
blocks of history, and draws from the fitted model carry the fit's own uncertainty into every
window.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from monitor.stats.arrays import Floats
from monitor.stats.contrasts import BLOCKS, Hours, Sums, energies, residuals
from monitor.stats.deviation import Comparison

KNOTS = np.exp2(np.arange(-6, 11, dtype=np.float64))
"""The window lengths, in hours, at which noise is tabulated."""

_DRAWS = 200
_MEMORIES = np.geomspace(1.2, 260, 12)
"""Hours over which the quick wander may forget."""
_MEMORY_PRIOR = np.array([6, 6, 7, 8, 9, 10, 10, 10, 10, 9, 8, 7]) / 100
_OWN_PACE = 0.1
"""The prior probability that a series' memory is not that of the others."""
_INDEPENDENCE = 0.7
"""What another series' evidence counts for: they share a reference, and so part of their noise."""
_SLOW_MEMORY = 400.0
_NO_SLOW_WANDER = 0.98
_LARGE_WANDER = 0.5
"""The standard deviation of a log rate beyond which the prior falls away."""
_ROUGH_DAYS = 0.105
"""Variance of the log of wander's variance, always allowed for: weeks can hide a rough day."""
_PRIOR_PAIRS = 3


class Caution(NamedTuple):
    """How a fit treats what history leaves open."""

    no_wander: float = 0.25
    """The prior probability that a series has no quick wander."""
    doubt: float = 1.7
    """How soon, as windows grow, all of the fit's doubt widens their bands."""


USUAL_CAUTION = Caution()


class Noise(NamedTuple):
    """Shaped (knot, series), but for the dispersion."""

    dispersion: Floats
    wander: Floats
    """The variance of a window's log rate about the baseline, beyond its dispersed counts."""
    doubt: Floats
    """The variance of the log of a window's variance: how heavy the tails are."""
    inflation: Floats
    """How many times more neighbouring blocks differ than coin flips would."""


def _mean_variance(hours: Floats, memory: Floats | float) -> Floats:
    """The variance of the mean, over `hours`, of unit wander."""
    spans = hours / memory
    variance: Floats = 2 * (spans + np.expm1(-spans)) / spans**2
    return variance


def _contrast(hours: Floats, memory: Floats | float) -> Floats:
    return 2 * hours * (_mean_variance(hours, memory) - _mean_variance(2 * hours, memory))


def _candidates() -> Floats:
    """Rows of quick size, memory, slow size and prior. Sizes are in an hour's binomial variance."""

    def sizes(absent: float, count: int) -> list[tuple[float, float]]:
        spread = np.geomspace(1e-3, 1e4, count)
        return [(0.0, absent), *((size, (1 - absent) / count * 2) for size in spread)]

    memories = zip(_MEMORIES, _MEMORY_PRIOR, strict=True)
    grid = product(sizes(0.5, 36), memories, sizes(_NO_SLOW_WANDER, 6))
    return np.array([(q, m, s, a * b * c) for (q, a), (m, b), (s, c) in grid]).T


_QUICK, _MEMORY, _SLOW, _PRIOR = _candidates()
_HAS_MEMORY = (_MEMORY[:, None] == _MEMORIES).astype(float)


def _shapes(hours: Floats) -> Floats:
    lengths = hours[:, None]
    shapes: Floats = (
        1 + _QUICK * _contrast(lengths, _MEMORY) + _SLOW * _contrast(lengths, _SLOW_MEMORY)
    )
    return shapes


_SHAPES, _KNOT_SHAPES = _shapes(BLOCKS), _shapes(KNOTS).T
_LOG_SHAPES, _INVERSE_SHAPES, _LOG_PRIOR = np.log(_SHAPES), 1 / _SHAPES, np.log(_PRIOR)
# History cannot show what happens within an hour, so minutes are taken to be as rough as it.
_IN_HOURS = np.maximum(KNOTS, 1)
_KNOT_WANDER = (
    _QUICK[:, None] * _mean_variance(_IN_HOURS, _MEMORY[:, None])
    + _SLOW[:, None] * _mean_variance(_IN_HOURS, _SLOW_MEMORY)
) + (_QUICK * _contrast(np.ones(1), _MEMORY))[:, None] * (1 / KNOTS - 1 / _IN_HOURS)


def fit_noise(own: Hours, reference: Hours | None, caution: Caution = USUAL_CAUTION) -> Noise:
    """Of each series alone, or of its ratio to its reference."""
    sums, span = Sums(own, reference), _span(own.n)
    energy, pairs = energies(sums, len(span))
    whole = np.nan_to_num(residuals(sums.in_blocks(sums.hours))[1][0], nan=1, posinf=1)
    hourly = whole * span

    count = pairs.sum(0)[:, None] + _PRIOR_PAIRS
    dispersions = (energy.T @ _INVERSE_SHAPES + _PRIOR_PAIRS) / count
    size = (_QUICK + _SLOW) * dispersions * (hourly[:, None] / _LARGE_WANDER**2)
    log_posterior = (
        _LOG_PRIOR
        + logit(caution.no_wander) * (_QUICK == 0)
        - 1.5 * np.log1p(size)
        - (pairs.T @ _LOG_SHAPES + count * np.log(dispersions)) / 2
    )
    drawn = _draw(_with_shared_memory(log_posterior))
    scale = np.take_along_axis(dispersions, drawn, 1)
    dispersion = np.maximum(scale, 1)

    of_baseline = _QUICK[drawn] * _mean_variance(span[:, None], _MEMORY[drawn])
    of_baseline += _SLOW[drawn] * _mean_variance(span[:, None], _SLOW_MEMORY)
    wander = scale[..., None] * (_KNOT_WANDER[drawn] + of_baseline[..., None])
    log_variance = np.log(dispersion[..., None] * (1 / KNOTS + 1 / span[:, None, None]) + wander)
    variance, typical = np.exp(log_variance.mean(1)).T, np.exp(np.log(dispersion).mean(1))
    beyond = np.maximum(variance - typical / KNOTS[:, None], 0)

    share = np.clip(wander.mean(1).T / variance, 0, 1)
    rough = _ROUGH_DAYS * np.minimum(72 / KNOTS[:, None], 1) * share
    tails = np.maximum(_tails(sums, typical, beyond * hourly, beyond / variance), rough)
    return Noise(
        dispersion=typical,
        wander=beyond * hourly,
        doubt=(log_variance.var(1).T + 2 / count.T) * _unsure(span, caution.doubt) + tails,
        inflation=(dispersion[..., None] * _KNOT_SHAPES[drawn]).mean(1).T,
    )


def _unsure(span: Floats, haste: float) -> Floats:
    """The part of the fit's doubt that widens a band: all of it, once a window nears the history.

    The fit's draws spread mostly towards the wide side, so shorter windows need less.
    """
    part: Floats = np.clip(haste * (np.maximum(KNOTS, 24)[:, None] / span) ** 0.6, 0.1, 1)
    return part


def _span(n: Floats) -> Floats:
    """The hours from each series' first count to the end."""
    hours: Floats = len(n) - (n > 0).argmax(0).astype(float)
    return hours


def _with_shared_memory(log_posterior: Floats) -> Floats:
    """A model's groups tend to wander at one pace, so each learns from what the others show."""
    posterior = np.exp(log_posterior - log_posterior.max(1, keepdims=True))
    evidence = np.log(posterior @ _HAS_MEMORY / (_PRIOR @ _HAS_MEMORY) + 1e-300)
    others = (evidence.sum(0) - evidence) * _INDEPENDENCE
    odds = np.exp(others - others.max(1, keepdims=True))
    odds /= (odds * _MEMORY_PRIOR).sum(1, keepdims=True)
    shared: Floats = log_posterior + np.log(_OWN_PACE + (1 - _OWN_PACE) * odds) @ _HAS_MEMORY.T
    return shared


def _draw(log_posterior: Floats) -> np.typing.NDArray[np.intp]:
    """Evenly spaced draws of each series' candidates."""
    mass = np.exp(log_posterior - log_posterior.max(1, keepdims=True)).cumsum(1)
    points = (np.arange(_DRAWS) + 0.5) / _DRAWS
    return np.array([row.searchsorted(points * row[-1]) for row in mass])


def _tails(sums: Sums, dispersion: Floats, wander: Floats, share: Floats) -> Floats:
    """The doubt that the kurtosis of blocks of 1, 4 and 16 hours shows beyond chance."""
    excess = np.zeros(wander.shape)
    for scale in (0, 2, 4):
        x, n, mean, *other = sums.in_blocks(int(BLOCKS[scale]))
        knot = int(KNOTS.searchsorted(BLOCKS[scale]))
        reference = (other[0], other[1], other[2] / other[1]) if other else ()
        z = Comparison(x, n, mean / n, dispersion, wander[knot], *reference).deviation[0]
        known = np.isfinite(z)
        squares, count = np.where(known, z * z, 0), known.sum(0) + 1e-9
        kurtosis = (squares**2).sum(0) / count / np.maximum(squares.sum(0) / count, 0.8) ** 2
        independent = count / (1 + share[knot] ** 4 * 8 / BLOCKS[scale])
        found = np.maximum(kurtosis - 3 - 1.5 * np.sqrt(24 / independent), 0)
        # Averaging thins tails; within an hour they are heavier than hours can show.
        lengths = BLOCKS[scale] / KNOTS[:, None]
        excess = np.maximum(excess, found * np.minimum(lengths, 4 if scale == 0 else 1))
    doubt: Floats = np.log1p(excess / 3)
    return doubt
