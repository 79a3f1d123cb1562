"""How far a window's counts lie from what history expects, in standard deviations.

The statistic is the signed root of the likelihood ratio, which stays close to normal at small
counts, scaled down by the noise that history showed beyond coin flips.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from monitor.stats.arrays import Floats

_CONTINUITY = 0.08
"""Counts move this far towards their expectation, or a count of none would look too rare."""
_TINY = 1e-12
_SOLVING_STEPS = 5


@dataclass(frozen=True)
class Comparison:
    """`x` of `n` where `rate` is expected. All arrays broadcast, and NaN means undefined.

    With a reference only the ratio of the two rates is judged, so what moves both is no change.
    """

    x: Floats
    n: Floats
    rate: Floats
    dispersion: Floats
    """The factor by which clusters of related decisions raise the binomial variance."""
    wander: Floats
    """The variance of the log rate that no number of decisions averages away."""
    reference_x: Floats | None = None
    reference_n: Floats | None = None
    reference_rate: Floats | None = None

    @cached_property
    def deviation(self) -> tuple[Floats, Floats]:
        """The statistic, and the standard deviation of the log rate if nothing has changed."""
        return self._deviation(self.x)

    @property
    def expected(self) -> Floats:
        """The `x` at which the deviation is zero."""
        if self.reference_x is None or self.reference_n is None or self.reference_rate is None:
            return self.n * self.rate
        return self.n * self.rate * self.reference_x / (self.reference_n * self.reference_rate)

    @property
    def arrays(self) -> list[Floats]:
        """Those that it was made from, in order."""
        own = [self.x, self.n, self.rate, self.dispersion, self.wander]
        others = self.reference_x, self.reference_n, self.reference_rate
        return own + [other for other in others if other is not None]

    def at(self, index: Any) -> Self:
        """The part that a numpy index picks."""
        return type(self)(*(np.broadcast_to(own, self.x.shape)[index] for own in self.arrays))

    def reaching(self, limits: Floats) -> Floats:
        """The `x` at which the deviation would equal each signed limit, or else 0 or `n`."""
        # On the scale of the cube root the statistic is nearly straight, so secants are quick.
        near = np.cbrt(np.minimum(self.expected, self.n))
        end = np.where(limits < 0, 0, np.cbrt(self.n))
        guess = near * np.exp(np.clip(limits * self.deviation[1], -6, 3) / 3)
        far, near_miss = np.minimum(guess, np.cbrt(self.n)), -limits
        for _ in range(_SOLVING_STEPS):
            miss = self._deviation(far**3)[0] - limits
            step = np.where(
                abs(miss - near_miss) > 1e-9, miss * (far - near) / (miss - near_miss), 0
            )
            near, near_miss = far, miss
            far = np.clip(far - step, 0, np.cbrt(self.n))
        found: Floats = np.where(np.isinf(limits), end, far) ** 3
        return np.where(np.isnan(self.deviation[0]), np.nan, np.minimum(found, self.n))

    def _deviation(self, x: Floats) -> tuple[Floats, Floats]:
        n, other_x, other_n = self.n, self.reference_x, self.reference_n
        if other_x is None or other_n is None or self.reference_rate is None:
            mean = n * self.rate
            gap = x - mean
            x = x - _continuity(gap)
            deviance, change = _deviance(x, n, mean), np.log(x / mean)
            variance = 1 / mean - 1 / n
        else:
            ratio = self.rate / self.reference_rate
            level = _common_level(x, n, other_x, other_n, ratio)
            mean, other_mean = n * ratio * level, other_n * level
            gap = x - mean
            x = x - _continuity(gap)
            other_x = other_x - _continuity(other_x - other_mean)
            deviance = _deviance(x, n, mean) + _deviance(other_x, other_n, other_mean)
            change = np.log(x * other_mean / (mean * other_x))
            variance = 1 / mean - 1 / n + 1 / other_mean - 1 / other_n
        deviance, change = np.maximum(deviance, _TINY), abs(change) + _TINY
        # Close to the profile likelihood over a normal wander of the log rate.
        reach = change * np.minimum(change, np.sqrt(deviance * variance))
        statistic = np.sign(gap) / np.sqrt(self.dispersion / deviance + self.wander / reach)
        return statistic, np.sqrt(self.dispersion * variance + self.wander)


def _continuity(gap: Floats) -> Floats:
    return np.minimum(np.maximum(gap, -_CONTINUITY), _CONTINUITY)


def _common_level(x: Floats, n: Floats, other_x: Floats, other_n: Floats, ratio: Floats) -> Floats:
    """The likeliest reference rate, if the group's is `ratio` times it (Miettinen and Nurminen)."""
    a, b, c = ratio * (n + other_n), ratio * (n + other_x) + x + other_n, x + other_x
    level: Floats = 2 * c / (b + np.sqrt(np.maximum(b * b - 4 * a * c, 0)))
    return np.minimum(level, (1 - 1e-9) / np.maximum(ratio, 1))


def _deviance(x: Floats, n: Floats, mean: Floats) -> Floats:
    rest = np.maximum(n - x, _TINY)
    twice: Floats = 2 * (x * np.log(x / mean + _TINY) + rest * np.log(rest / (n - mean)))
    return twice
