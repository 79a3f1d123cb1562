"""What each hour of the week is like: its rates, and its volume. Slot 0 is Monday's first hour."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.stats.arrays import Floats
from monitor.stats.contrasts import Hours
from monitor.stats.noise import KNOTS, USUAL_CAUTION, Caution, Noise, fit_noise

SLOTS = 168
Slots = NDArray[np.intp]
WEEKEND = np.arange(SLOTS) >= 120

_ANGLE = 2 * np.pi * (np.arange(SLOTS) + 0.5) / 24
_FEATURES = np.stack(
    [WEEKEND, np.cos(_ANGLE), np.sin(_ANGLE), np.cos(2 * _ANGLE), np.sin(2 * _ANGLE)], axis=1
)
_FEATURE_KNOTS = KNOTS.searchsorted([64, 16, 16, 8, 8])
"""The block length at which noise could pass for each feature."""
_HAS_RHYTHM = 0.25
_USUAL_EFFECT, _LARGEST_EFFECT = 0.05, 0.5


class Rates(NamedTuple):
    """A series' baseline. The last axis is the series."""

    rate: Floats
    """By slot."""
    reference_rate: Floats
    weekend_share: Floats
    """The part of history that fell on weekends."""
    weekend_doubt: Floats
    """The variance of the weekend's effect on the log rate."""
    noise: Noise


def fold(hours: Floats, slots: Slots) -> Floats:
    """Sums (hour, series) into (slot, series)."""
    series = hours.shape[1]
    places = (slots[:, None] * series + np.arange(series)).ravel()
    return np.bincount(places, hours.ravel(), SLOTS * series).reshape(SLOTS, series).astype(float)


def fit_rates(
    own: tuple[Floats, Floats],
    reference: tuple[Floats, Floats] | None,
    slots: Slots,
    caution: Caution = USUAL_CAUTION,
) -> Rates:
    """From hourly (x, n). A rhythm is kept only as far as the series' noise cannot explain it."""
    x, n = (fold(hours, slots) for hours in own)
    common = np.ones(x.shape)
    if reference:
        other_x, other_n = (fold(hours, slots) for hours in reference)
        flat = _scaled(common, other_x, other_n)
        effects, _, centre = _regress(other_x / (other_n * flat) - 1, other_n * flat / (1 - flat))
        common = _scaled(_shape(effects, centre), other_x, other_n)
    plain = _scaled(common, x, n)
    excess, variance = x / (n * plain) - 1, (1 - plain) / (n * plain)
    if reference:
        excess = excess - (other_x / (other_n * common) - 1)
        variance = variance + (1 - common) / (other_n * common)
    effects, errors, centre = _regress(excess, 1 / variance)

    rate = _scaled(common * _shape(effects, centre), x, n)
    against = Hours(*reference, reference[1] * common[slots]) if reference else None
    noise = fit_noise(Hours(*own, own[1] * rate[slots]), against, caution)

    effects, doubts = _shrink(effects, errors, noise.inflation[_FEATURE_KNOTS])
    within_day = doubts[1:].sum(0) / 2 / (1 + (KNOTS[:, None] / 12) ** 2)
    noise = noise._replace(wander=noise.wander + within_day)
    rate = _scaled(common * _shape(effects, centre), x, n)
    return Rates(rate, common, centre[0], doubts[0], noise)


def _scaled(shape: Floats, x: Floats, n: Floats) -> Floats:
    """Rates of this shape that add up to the counts. None is 0 or 1, which nothing could leave."""
    total = n.sum(0) + 1
    rate = shape * (np.clip(x.sum(0), 0.5, total - 1.5) + 1e-9) / ((n * shape).sum(0) + 1e-9)
    mean = np.clip(x.sum(0) / total, 0.5 / total, 1 - 1 / total)
    bounded: Floats = np.clip(rate, mean / 10, 1 - (1 - mean) / 10)
    return bounded


def _regress(excess: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """By feature and series: the effect, its variance under coin flips, and the feature's mean."""
    known = np.isfinite(excess) & np.isfinite(weights)
    excess, weights = np.where(known, excess, 0), np.where(known, weights, 0)
    centre = _FEATURES.T @ weights / (weights.sum(0) + 1e-9)
    centred = _FEATURES - centre.T[:, None]
    weighted = centred.swapaxes(1, 2) * weights.T[:, None]
    covariance = np.linalg.inv(weighted @ centred + np.eye(len(centre)) / _LARGEST_EFFECT**2)
    effects = covariance @ weighted @ excess.T[..., None]
    return effects[..., 0].T, covariance.diagonal(0, 1, 2).T, centre


def _shape(effects: Floats, centre: Floats) -> Floats:
    shape: Floats = np.maximum(1 + _FEATURES @ effects - (centre * effects).sum(0), 0.1)
    return shape


def _shrink(effects: Floats, errors: Floats, inflation: Floats) -> tuple[Floats, Floats]:
    """Posterior means and variances, where an effect is either absent or of the usual size."""
    errors = errors * inflation
    size = _USUAL_EFFECT**2 + np.maximum(effects**2 - 4 * errors, 0)
    kept = size / (size + errors)
    evidence = (effects**2 / errors * kept + np.log1p(-kept)) / 2
    present = 1 / (1 + (1 / _HAS_RHYTHM - 1) * np.exp(-evidence))
    means = present * kept * effects
    return means, present * kept * errors + present * (1 - present) * (kept * effects) ** 2


def weekly_profile(x: Floats, exposure: Floats, prior: float) -> Floats:
    """`x` for each unit of exposure, from sums by slot. A pattern needs about `prior` counts."""
    x, exposure = x.reshape(7, 24, -1), exposure.reshape(7, 24, -1)
    profile = np.ones(x.shape) * (x.sum((0, 1)) + 0.5) / (exposure.sum((0, 1)) + 1e-9)

    def refine(days: slice, axes: tuple[int, ...], trust: float = 1) -> None:
        seen = x[days].sum(axes, keepdims=True)
        expected = (exposure[days] * profile[days]).sum(axes, keepdims=True)
        profile[days] *= 1 + trust * (seen - expected) / (expected + prior)

    refine(slice(7), (0,))
    for days in (slice(5), slice(5, 7)):
        refine(days, (0, 1))
        refine(days, (0,))
    refine(slice(7), (1,), 0.8)
    refine(slice(7), (), 0.5)
    by_slot: Floats = profile.reshape(SLOTS, -1)
    return by_slot
