"""How far a window's sums lie from what was expected, for each kind of quantity.

Sums are arrays with the family's terms on the first axis, and `n` first. A score is about standard
normal where decisions are independent, and negative for a fall. NaN is undefined.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from monitor.stats.arrays import Floats
from monitor.stats.rates import Rates, rate_ratio

_TINY = 1e-100
_MOST_STEPS = 12
_SETTLED = 0.02
"""The search for an edge takes one more step once every score is within this share."""


class Family(Protocol):
    lowest: float
    highest: float
    terms: int
    sides: int
    """2 where a group is held against another. Each then has half of the terms."""

    def value(self, sums: Floats) -> Floats: ...

    def level(self, sums: Floats) -> Floats:
        """The value as an expectation for other windows, so never quite 0 or 1."""

    def size(self, sums: Floats) -> Floats:
        """The number of decisions whose sampling noise the value has."""

    def score(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        """`usual` are the sums of a long, healthy period."""

    def moved_to(self, sums: Floats, value: Floats) -> Floats:
        """The sums that the same decisions would have at this value."""

    def unit(self, expected: Floats, usual: Floats) -> Floats:
        """What a change is measured in: the expected value, or a standard deviation."""

    def value_at(self, score: Floats, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        """The value at which the same decisions would get this score: the edge of a band."""

    def error(self, sums: Floats, expected: Floats, usual: Floats) -> Floats | None:
        """The standard error of a value that is made from numbers. None for one of counts."""


class _Share:
    """x for each n."""

    lowest, highest = 1e-9, np.inf
    terms, sides = 2, 1

    def score(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        raise NotImplementedError

    def value(self, sums: Floats) -> Floats:
        value: Floats = sums[1] / sums[0]
        return value

    def size(self, sums: Floats) -> Floats:
        return sums[0, ...]

    def moved_to(self, sums: Floats, value: Floats) -> Floats:
        return np.array([sums[0], sums[0] * value])

    def unit(self, expected: Floats, usual: Floats) -> Floats:
        return expected

    def value_at(self, score: Floats, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        """Where no value would get that score, it gives the lowest or highest that is possible."""
        side = np.sign(score)

        def value(step: Floats) -> Floats:
            """The score of a count rises about evenly with its power 2/3."""
            power = 1 + side * step
            value: Floats = expected * power * np.sqrt(power)
            return value

        def part_of_score(step: Floats) -> Floats:
            return self.score(self.moved_to(sums, value(step)), expected, usual) / score

        bound = np.where(side < 0, 0, self._most(sums, expected))
        last_step = abs(np.cbrt(bound / expected) ** 2 - 1) * (1 - 1e-9)
        guess = abs(score) * np.sqrt(self._relative_variance(sums, expected)) * (2 / 3)
        step = _where_one(part_of_score, guess, last_step)
        return np.where(step >= last_step, bound, value(step))

    def error(self, sums: Floats, expected: Floats, usual: Floats) -> None:
        return None

    def _most(self, sums: Floats, expected: Floats) -> Floats | float:
        """The highest value that is worth trying as an edge."""
        return 1000 * expected

    def _relative_variance(self, sums: Floats, expected: Floats) -> Floats:
        """Of the value over the expected one, for a first guess of an edge."""
        variance: Floats = 1 / (sums[0] * expected)
        return variance


class Proportion(_Share):
    """x of n. The score is the signed root of the binomial likelihood ratio."""

    highest = 1 - 1e-9

    def level(self, sums: Floats) -> Floats:
        level: Floats = (sums[1] + 0.5) / (sums[0] + 1)
        return level

    def score(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        n, x = sums
        mean = n * expected
        return _signed_root(_deviance([x, n - x], [mean, n - mean]), x - mean)

    def _most(self, sums: Floats, expected: Floats) -> float:
        return 1

    def _relative_variance(self, sums: Floats, expected: Floats) -> Floats:
        return (1 - expected) * super()._relative_variance(sums, expected)


class Ratio(_Share):
    """x of n, over another x of n. The likelihood ratio leaves their common level free."""

    terms, sides = 4, 2

    def value(self, sums: Floats) -> Floats:
        n, x, other_n, other_x = sums
        return rate_ratio(Rates(x, n), Rates(other_x, other_n))

    def level(self, sums: Floats) -> Floats:
        n, x, other_n, other_x = sums
        level: Floats = (x + 0.5) / (n + 1) * (other_n + 1) / (other_x + 0.5)
        return level

    def size(self, sums: Floats) -> Floats:
        return _harmonic(sums[0], sums[2])

    def score(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        n, x, other_n, other_x = sums
        # The other's most likely rate at this ratio is the smaller root of a quadratic.
        both = x + other_x
        linear = expected * (n + other_x) + x + other_n
        root = np.sqrt(np.maximum(linear * linear - 4 * expected * (n + other_n) * both, 0))
        rate = 2 * both / (linear + root + _TINY)
        mean, other_mean = n * expected * rate, other_n * rate
        deviance = _deviance(
            [x, n - x, other_x, other_n - other_x],
            [mean, n - mean, other_mean, other_n - other_mean],
        )
        return _signed_root(deviance, x * other_n - expected * other_x * n)

    def moved_to(self, sums: Floats, value: Floats) -> Floats:
        n, _, other_n, other_x = sums
        rate = value * other_x / other_n
        # Past a rate of 1, only the other's fall can raise the ratio.
        return np.array([n, n * np.minimum(rate, 1), other_n, other_x / np.maximum(rate, 1)])

    def _most(self, sums: Floats, expected: Floats) -> Floats:
        """All of the group, over one of the other's."""
        most: Floats = np.maximum(sums[2], 2 * expected)
        return most

    def _relative_variance(self, sums: Floats, expected: Floats) -> Floats:
        n, _, other_n, other_x = sums
        rate = np.minimum(expected * other_x / other_n, 0.99)
        variance: Floats = (1 / rate - 1) / n + 1 / other_x - 1 / other_n
        return variance


class Count(_Share):
    """x events in an exposure of n. The score is the signed root of Poisson's likelihood ratio."""

    def level(self, sums: Floats) -> Floats:
        level: Floats = (sums[1] + 0.5) / sums[0]
        return level

    def score(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        x, mean = sums[1], sums[0] * expected
        return _signed_root(_deviance([x], [mean]) - 2 * (x - mean), x - mean)


class Mean:
    """From n, the sum and the sum of squares. Its score is normal.

    It takes the larger of the usual variance and the window's own, so that a few far values do
    not pass for a move of all.
    """

    lowest, highest = -np.inf, np.inf
    terms, sides = 3, 1

    def value(self, sums: Floats) -> Floats:
        value: Floats = sums[1] / sums[0]
        return value

    def level(self, sums: Floats) -> Floats:
        return self.value(sums)

    def size(self, sums: Floats) -> Floats:
        return sums[0, ...]

    def score(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        score: Floats = (self.value(sums) - expected) / self.error(sums, expected, usual)
        return score

    def value_at(self, score: Floats, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        return expected + score * self.error(sums, expected, usual)

    def moved_to(self, sums: Floats, value: Floats) -> Floats:
        n, total, squares = sums[:3]
        return np.array([n, n * value, squares + n * value**2 - total**2 / n, *sums[3:]])

    def unit(self, expected: Floats, usual: Floats) -> Floats:
        return deviation(usual)

    def error(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        spread = np.fmax(self.unit(expected, usual), self.unit(expected, sums))
        error: Floats = spread / np.sqrt(self.size(sums))
        return error


class MeanDifference(Mean):
    """One mean minus another, from three terms of each."""

    terms, sides = 6, 2

    def value(self, sums: Floats) -> Floats:
        value: Floats = sums[1] / sums[0] - sums[4] / sums[3]
        return value

    def size(self, sums: Floats) -> Floats:
        return _harmonic(sums[0], sums[3])

    def moved_to(self, sums: Floats, value: Floats) -> Floats:
        return super().moved_to(sums, value + sums[4] / sums[3])

    def unit(self, expected: Floats, usual: Floats) -> Floats:
        variance = usual[3] * deviation(usual[:3]) ** 2 + usual[0] * deviation(usual[3:]) ** 2
        unit: Floats = np.sqrt(variance / (usual[0] + usual[3]))
        return unit


class Spread(Mean):
    """The standard deviation. Its log is about normal, with the variance 1 / 2(n - 1)."""

    lowest = _TINY

    def value(self, sums: Floats) -> Floats:
        return deviation(sums)

    def score(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        score: Floats = np.log(self.value(sums) / expected) * np.sqrt(2 * (sums[0] - 1))
        return score

    def value_at(self, score: Floats, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        edge: Floats = expected * np.exp(score / np.sqrt(2 * (sums[0] - 1)))
        return edge

    def moved_to(self, sums: Floats, value: Floats) -> Floats:
        n = sums[0]
        return np.array([n, 0 * n, (n - 1) * np.maximum(value, _TINY) ** 2])

    def error(self, sums: Floats, expected: Floats, usual: Floats) -> Floats:
        return super().error(sums, expected, usual) / math.sqrt(2)


PROPORTION, RATIO, COUNT = Proportion(), Ratio(), Count()
MEAN, MEAN_DIFFERENCE, SPREAD = Mean(), MeanDifference(), Spread()


def decisions_in(family: Family, sums: Floats) -> Floats:
    """Those behind a value: of two sides the smaller, and for a count those due or seen."""
    if family.sides == 2:
        return np.asarray(np.minimum(sums[0], sums[family.terms // 2]))
    return np.asarray(sums.max(0) if family is COUNT else sums[0])


def deviation(sums: Floats) -> Floats:
    """The standard deviation. For a constant it is what rounding can leave, and not zero."""
    n, total, squares = sums[:3]
    variance = np.maximum(squares - total * total / n, 1e-12 * squares + _TINY) / (n - 1)
    result: Floats = np.sqrt(variance)
    return result


def _where_one(rising: Callable[[Floats], Floats], guess: Floats, limit: Floats) -> Floats:
    """Where each of some functions, rising from 0 at 0, reaches 1. At most `limit`.

    This is the secant method, which halves the bracket where it would leave it.
    """
    low, high, at = np.zeros(limit.shape), 2 * limit, np.minimum(guess, limit)
    last, last_miss = low, low - 1
    for _ in range(_MOST_STEPS):
        miss = rising(at) - 1
        is_short, error = miss < 0, abs(miss)
        low, high = np.where(is_short, at, low), np.where(is_short, high, at)
        guess = at - miss * (at - last) / (miss - last_miss)
        guess = np.where((low <= guess) & (guess < high), guess, (low + high) / 2)
        last, last_miss, at = at, miss, np.where(error > 1e-6, np.minimum(guess, limit), at)
        if not ((error > _SETTLED) & (at != last)).any():
            break
    return at


def _harmonic(n: Floats, other_n: Floats) -> Floats:
    return n * other_n / (n + other_n + _TINY)


def _deviance(seen: list[Floats], means: list[Floats]) -> Floats:
    """Twice the sum of x ln(x / mean)."""
    counts = np.maximum(seen, _TINY)
    deviance: Floats = 2 * np.add.reduce(counts * np.log(counts / np.maximum(means, _TINY)))
    return deviance


def _signed_root(deviance: Floats, sign: Floats) -> Floats:
    root: Floats = np.copysign(np.sqrt(abs(deviance)), sign)
    return root
