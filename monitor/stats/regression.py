"""Gaps between groups with other fields held equal: logistic regression and least squares.

One model is fitted to all groups, with a term for each group but the reference and terms for the
controls. Intervals take decisions to be independent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.intervals import Interval, Z

_STEPS = 40
_PART = 100_000
_SETTLED = 1e-7
"""A fit has converged when no decision's log odds move by more."""
_CERTAIN = 1e-6
_USELESS_ERROR = 10
"""In log odds. Only a fit that separates gives a group's term such a standard error."""

Control = Floats | Places
"""A number for each row, with NaN where it is missing; or the code of a category."""


class DesignMatrix(NamedTuple):
    """The first columns stand for the groups; the reference's is the intercept."""

    matrix: sparse.csr_array
    group: Places
    groups: int

    @classmethod
    def of(
        cls, group: Places, groups: int, reference: int, controls: Sequence[Control]
    ) -> "DesignMatrix":
        """A missing number stands at the mean, with a term of its own: nobody is dropped."""
        # Every row has the intercept, its group, and one entry for each control.
        columns = np.empty((len(group), 2 + len(controls)), np.int32)
        values = np.ones(columns.shape)
        columns[:, 0], columns[:, 1], values[:, 1] = reference, group, group != reference
        width = groups
        for place, control in enumerate(controls, 2):
            if control.dtype.kind == "f":
                missing = np.isnan(control)
                columns[:, place] = width + missing
                values[:, place] = np.where(missing, 1, _standardized(control, ~missing))
                width += 2
            else:
                sizes = np.bincount(control)
                columns[:, place] = width + control
                values[:, place] = control != sizes.argmax()  # the commonest is the intercept's
                width += len(sizes)
        starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
        matrix = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(group), width))
        matrix.eliminate_zeros()
        return cls(matrix, group, groups)

    def products(self, weight: Floats) -> Floats:
        """X'WX, in parts, since each step copies its part."""
        products = np.zeros((self.matrix.shape[1],) * 2)
        for start in range(0, len(weight), _PART):
            part = self.matrix[start : start + _PART]
            weighted = part.copy()
            weighted.data *= np.repeat(weight[start : start + _PART], np.diff(part.indptr))
            products += (part.T @ weighted).toarray()
        return products

    def estimable(self, weight: Floats) -> list[bool]:
        """False for a group that the controls identify, whose term can have any value."""
        products = self.products(weight)
        scale = np.sqrt(np.maximum(np.diag(products), 1e-300))
        sizes, axes = np.linalg.eigh(products / np.outer(scale, scale))
        free = axes[: self.groups, sizes < 1e-10]
        estimable: list[bool] = ((free**2).sum(axis=1) < 1e-8).tolist()
        return estimable


class AdjustedRatio(NamedTuple):
    di: float
    ci: Interval


class LogisticFit(NamedTuple):
    ratios: list[AdjustedRatio | None]
    """By group: its mean predicted rate over the same people's in the reference group."""
    certain: float
    """Where the fit separates, the decisions that its terms predict with certainty."""


def fit_logistic(design: DesignMatrix, favorable: Floats, n: Floats) -> LogisticFit:
    """Newton's method, on rows that each stand for `n` decisions. Intervals by the delta method."""
    matrix = design.matrix
    terms, odds = np.zeros(matrix.shape[1]), np.zeros(len(n))
    for _ in range(_STEPS):
        rate = expit(odds)
        covariance = _inverse(design.products(n * rate * expit(-odds)))
        step = covariance @ (matrix.T @ (favorable - n * rate))
        move, deviance = matrix @ step, _deviance(odds, favorable, n)
        while _deviance(odds + move, favorable, n) > deviance + 1e-9 * (1 + deviance):
            step, move = step / 2, move / 2
        terms, odds = terms + step, odds + move
        if np.abs(move).max() < _SETTLED:
            break
    rate = expit(odds)
    # Terms grow without end where the fit separates. Elsewhere a certain rate is just extreme.
    drifting = (np.abs(move) > 1e-3) | (np.abs(terms).max() > 30)
    certain = float(n[drifting & (rate * (1 - rate) < _CERTAIN)].sum())
    ratios: list[AdjustedRatio | None] = []
    for group, estimable in enumerate(design.estimable(n)):
        rows = np.flatnonzero(design.group == group)
        if not estimable or not 0 < covariance[group, group] < _USELESS_ERROR**2:
            ratios.append(None)
            continue
        actual, otherwise = rate[rows], expit(odds[rows] - terms[group])
        top, bottom = n[rows] @ actual, n[rows] @ otherwise
        if min(top, bottom) < _CERTAIN:
            ratios.append(None)
            continue
        bottom_slopes = n[rows] * otherwise * (1 - otherwise) / bottom
        gradient = matrix[rows].T @ (n[rows] * actual * (1 - actual) / top - bottom_slopes)
        gradient[group] += bottom_slopes.sum()
        reach = math.exp(min(Z * math.sqrt(max(gradient @ covariance @ gradient, 0)), 700))
        di = float(top / bottom)
        ratios.append(AdjustedRatio(di, (di / reach, di * reach)))
    return LogisticFit(ratios, certain)


def fit_least_squares(
    design: DesignMatrix, values: Floats, n: Floats
) -> list[tuple[float, float] | None]:
    """By group, its term and that term's standard error, robust to unequal variances (HC1)."""
    centred = values - np.average(values, weights=n)
    products = design.products(n)
    inverse = _inverse(products)
    terms = inverse @ (design.matrix.T @ (n * centred))
    freedom = n.sum() - round(float(np.trace(inverse @ products)))
    if freedom < 1:
        return [None] * design.groups
    residuals = centred - design.matrix @ terms
    covariance = inverse @ design.products(n * residuals**2) @ inverse * n.sum() / freedom
    return [
        (float(terms[group]), math.sqrt(max(covariance[group, group], 0))) if estimable else None
        for group, estimable in enumerate(design.estimable(n))
    ]


def _standardized(numbers: Control, given: Bools) -> Floats:
    known = numbers[given]
    if not len(known) or known.min() == known.max():
        return np.zeros(len(numbers))
    scaled: Floats = (numbers - known.mean()) / known.std()
    return scaled


def _inverse(products: Floats) -> Floats:
    """Controls may repeat each other, so this is the pseudo-inverse, with columns scaled alike."""
    scale = np.sqrt(np.maximum(np.diag(products), 1e-150))
    scales = np.outer(scale, scale)
    inverse: Floats = np.linalg.pinv(products / scales, 1e-12, hermitian=True) / scales
    return inverse


def _deviance(odds: Floats, favorable: Floats, n: Floats) -> float:
    return float(n @ np.logaddexp(0, odds) - favorable @ odds)
