"""Gaps between groups with other fields held equal: logistic regression and least squares.

One model is fitted to all groups, with a term for each group but the reference and terms for the
controls. Each row stands for `n` decisions, and intervals take decisions to be independent.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.intervals import Interval, Z

_PART_ROWS = 32_000
"""So few rows stay in the processor's cache while they are worked on."""
_PILOT_ROWS = 100_000
_MOST_STEPS = 40
_SETTLED = 1e-10
"""A fit has converged when its next step, squared and in standard errors, is smaller."""
_CERTAIN = 1e-6
"""A decision is predicted with certainty when the variance of its outcome is smaller."""
_USELESS_VARIANCE = 100
"""Of a term, in log odds. Only a fit that separates gives so large a one."""

NarrowArray = NDArray[Any]
"""A number for each row, in a type that may be narrow to save memory."""


class _Factor(NamedTuple):
    """A category, with a column of zeros and ones for each of its levels."""

    codes: NarrowArray
    columns: slice

    @property
    def levels(self) -> int:
        return int(self.columns.stop - self.columns.start)


class _Number(NamedTuple):
    """A missing number stands at the mean, with a column of its own: nobody is dropped."""

    values: Floats
    mean: float
    spread: float
    has_missing: bool

    @classmethod
    def of(cls, values: Floats) -> "_Number":
        missing = np.isnan(values)
        known = values[~missing] if missing.any() else values
        if not len(known) or known.min() == known.max():
            return cls(values, 0, math.inf, bool(missing.any()))
        return cls(values, float(known.mean()), float(known.std()), bool(missing.any()))

    def columns(self, rows: slice) -> list[NarrowArray]:
        standardized = (self.values[rows] - self.mean) / self.spread
        if not self.has_missing:
            return [standardized]
        missing = np.isnan(standardized)
        return [np.where(missing, 0, standardized), missing]


class _Part(NamedTuple):
    """Some rows of a design matrix X. Counting by level spares multiplying its many zeros."""

    rows: slice
    factors: list[_Factor]
    numbers: Floats
    """The last columns of X, each as a row."""

    def predict(self, terms: Floats) -> Floats:
        """Xb."""
        predicted: Floats = terms[-len(self.numbers) :] @ self.numbers
        for factor in self.factors:
            predicted += terms[factor.columns].take(factor.codes)
        return predicted

    def sums(self, values: Floats) -> Floats:
        """X'y."""
        by_level = [np.bincount(factor.codes, values, factor.levels) for factor in self.factors]
        return np.concatenate([*by_level, self.numbers @ values])

    def add_products(self, products: Floats, weight: NarrowArray) -> None:
        """Adds X'WX to the diagonal of `products` and above it."""
        weighted, first = self.numbers * weight, len(products) - len(self.numbers)
        products[first:, first:] += weighted @ self.numbers.T
        for codes, columns in self.factors:
            levels = np.arange(columns.start, columns.stop)
            by_number = np.array([np.bincount(codes, values, len(levels)) for values in weighted])
            products[columns, first:] += by_number.T
            products[levels, levels] += by_number[0]
        for down, across in combinations(self.factors, 2):
            cells: Places = down.codes * across.levels + across.codes
            by_cell = np.bincount(cells, weight, down.levels * across.levels)
            products[down.columns, across.columns] += by_cell.reshape(down.levels, -1)


@dataclass(frozen=True)
class DesignMatrix:
    """Its columns are the groups, the categories' levels, the intercept, and then the numbers.

    It is never held whole: each part is made from the controls when it is needed.
    """

    factors: list[_Factor]
    numbers: list[_Number]
    used: Bools
    """By column. The intercept stands for the reference and each category's commonest level."""

    @classmethod
    def of(
        cls, group: NarrowArray, groups: int, reference: int, controls: Sequence[NarrowArray]
    ) -> "DesignMatrix":
        """A control is floats, with NaN for a missing number, or the codes of a category."""
        factors, numbers, unused = [_Factor(group, slice(0, groups))], [], [reference]
        for control in controls:
            if control.dtype.kind == "f":
                numbers.append(_Number.of(control))
                continue
            sizes, start = np.bincount(control), factors[-1].columns.stop
            factors.append(_Factor(control, slice(start, start + len(sizes))))
            unused.append(start + sizes.argmax())
        width = factors[-1].columns.stop + 1 + sum(1 + number.has_missing for number in numbers)
        return cls(factors, numbers, ~np.isin(np.arange(width), unused))

    @property
    def groups(self) -> int:
        return self.factors[0].levels

    def every(self, step: int) -> "DesignMatrix":
        """The same columns, for every so many rows."""
        return replace(
            self,
            factors=[factor._replace(codes=factor.codes[::step]) for factor in self.factors],
            numbers=[number._replace(values=number.values[::step]) for number in self.numbers],
        )

    def parts(self) -> Iterator[_Part]:
        for start in range(0, len(self.factors[0].codes), _PART_ROWS):
            rows = slice(start, start + _PART_ROWS)
            factors = [_Factor(codes[rows].astype(np.intp), at) for codes, at in self.factors]
            intercept = np.ones(len(factors[0].codes))
            columns = [column for number in self.numbers for column in number.columns(rows)]
            yield _Part(rows, factors, np.array([intercept, *columns]))

    def products(self, weight: NarrowArray) -> Floats:
        """X'WX."""
        upper = np.zeros((len(self.used), len(self.used)))
        for part in self.parts():
            part.add_products(upper, weight[part.rows])
        return self.completed(upper)

    def completed(self, upper: Floats) -> Floats:
        """X'WX from what the parts added, with zeros for the columns that are not used."""
        products: Floats = (np.triu(upper) + np.triu(upper, 1).T) * np.outer(self.used, self.used)
        return products


class AdjustedRatio(NamedTuple):
    """A group's mean predicted rate, over the same people's in the reference group."""

    di: float
    ci: Interval


class LogisticFit(NamedTuple):
    ratios: list[AdjustedRatio | None]
    """By group. None for the reference, and where nothing is left to compare."""
    certain: float
    """Where the fit separates, the decisions that it predicts with certainty."""


class AdjustedGap(NamedTuple):
    difference: float
    error: float
    """The standard error."""


class _Likelihood(NamedTuple):
    """The negative log likelihood at some terms, with its slope downhill and its curvature."""

    terms: Floats
    loss: float
    score: Floats
    information: Floats


def fit_logistic(design: DesignMatrix, favorable: NarrowArray, n: NarrowArray) -> LogisticFit:
    """By maximum likelihood, with intervals by the delta method."""
    fit = _maximize(design, favorable, n)
    covariance = _inverse(fit.information)
    estimable, certain = _left_to_compare(design, fit.terms, n)
    as_reference = fit.terms.copy()
    as_reference[: design.groups] = 0
    otherwise = _likelihood(design, as_reference, favorable, n)
    granted = np.bincount(design.factors[0].codes, favorable, design.groups)
    ratios: list[AdjustedRatio | None] = []
    for group in range(design.groups):
        # A group's score is its favourable decisions less the predicted ones.
        top, bottom = granted[group] - fit.score[group], granted[group] - otherwise.score[group]
        useful = 0 < covariance[group, group] < _USELESS_VARIANCE
        if not estimable[group] or not useful or min(top, bottom) < _CERTAIN:
            ratios.append(None)
            continue
        # Its row of the information is the gradient of the predicted ones.
        gradient = fit.information[group] / top - otherwise.information[group] / bottom
        gradient[group] = fit.information[group, group] / top
        error = math.sqrt(max(gradient @ covariance @ gradient, 0))
        di, reach = float(top / bottom), math.exp(min(Z * error, 700))
        ratios.append(AdjustedRatio(di, (di / reach, di * reach)))
    return LogisticFit(ratios, certain)


def fit_least_squares(
    design: DesignMatrix, values: Floats, n: NarrowArray
) -> list[AdjustedGap | None]:
    """By group, its term, with an error that is robust to unequal variances (HC1)."""
    products, decisions = design.products(n), float(n.sum())
    inverse, free = _inverse(products), _free_directions(products)
    freedom = decisions - (len(products) - free.shape[1])
    if freedom < 1:
        return [None] * design.groups
    centred = values - values.mean()
    terms = inverse @ sum(part.sums(n[part.rows] * centred[part.rows]) for part in design.parts())
    scatter = np.zeros_like(products)
    for part in design.parts():
        residuals = centred[part.rows] - part.predict(terms)
        part.add_products(scatter, n[part.rows] * residuals**2)
    variances = np.diag(inverse @ design.completed(scatter) @ inverse) * decisions / freedom
    errors, estimable = np.sqrt(np.maximum(variances, 0)), _estimable(free)
    return [
        AdjustedGap(float(terms[group]), float(errors[group])) if estimable[group] else None
        for group in range(design.groups)
    ]


def _maximize(design: DesignMatrix, favorable: NarrowArray, n: NarrowArray) -> _Likelihood:
    """Newton's method, with each step halved until it does no harm."""
    fit = _start(design, favorable, n)
    for _ in range(_MOST_STEPS):
        step = _inverse(fit.information) @ fit.score
        if step @ fit.score < _SETTLED:
            break
        tried = _likelihood(design, fit.terms + step, favorable, n)
        while tried.loss > fit.loss + 1e-9 * (1 + fit.loss):
            step /= 2
            tried = _likelihood(design, fit.terms + step, favorable, n)
        fit = tried
    return fit


def _start(design: DesignMatrix, favorable: NarrowArray, n: NarrowArray) -> _Likelihood:
    """With many rows, the fit to a few of them saves half of the steps over all."""
    stride = len(n) // _PILOT_ROWS
    if stride > 2:
        pilot = _maximize(design.every(stride), favorable[::stride], n[::stride])
        known = np.diag(_inverse(pilot.information)) < _USELESS_VARIANCE
        start = _likelihood(design, pilot.terms * known, favorable, n)
        if start.loss < math.log(2) * n.sum():  # the loss where all terms are zero
            return start
    return _likelihood(design, np.zeros(len(design.used)), favorable, n)


def _likelihood(
    design: DesignMatrix, terms: Floats, favorable: NarrowArray, n: NarrowArray
) -> _Likelihood:
    loss, score, information = 0.0, np.zeros(len(terms)), np.zeros((len(terms), len(terms)))
    for part in design.parts():
        granted, size = favorable[part.rows].astype(float), n[part.rows].astype(float)
        log_odds = np.maximum(part.predict(terms), -700)  # beyond that, the odds overflow
        odds_against = np.exp(-log_odds)
        rate = 1 / (1 + odds_against)
        predicted = size * rate
        loss += float(size @ np.log1p(odds_against) + (size - granted) @ log_odds)
        score += part.sums(granted - predicted)
        part.add_products(information, predicted * (rate * odds_against))
    return _Likelihood(terms, loss, score * design.used, design.completed(information))


def _left_to_compare(design: DesignMatrix, terms: Floats, n: NarrowArray) -> tuple[Bools, float]:
    """Which terms the uncertain decisions pin down and, if the fit separates, the certain ones.

    It separates if some terms rest on certain decisions alone. Otherwise those are just extreme.
    """
    limit = -math.log(_CERTAIN)
    uncertain = np.concatenate([np.abs(part.predict(terms)) < limit for part in design.parts()])
    free = _free_directions(design.products(n * uncertain))
    if uncertain.all() or free.shape[1] == _free_directions(design.products(n)).shape[1]:
        return _estimable(free), 0
    return _estimable(free), float(n[~uncertain].sum())


def _free_directions(products: Floats) -> Floats:
    """As columns, the changes of the terms that leave every prediction as it is."""
    sizes, directions = np.linalg.eigh(products / _scales(products))
    return directions[:, sizes < 1e-10]


def _estimable(free: Floats) -> Bools:
    """False for a term that can have any value, such as a group's that the controls identify."""
    estimable: Bools = (free**2).sum(axis=1) < 1e-8
    return estimable


def _inverse(products: Floats) -> Floats:
    """Controls may repeat each other, so this is the pseudo-inverse."""
    scales, present = _scales(products), np.diag(products) > 0
    inverse: Floats = np.linalg.pinv(products / scales, 1e-12, hermitian=True) / scales
    return inverse * np.outer(present, present)


def _scales(products: Floats) -> Floats:
    """What to divide by, so that large and small columns count alike."""
    scale = np.sqrt(np.maximum(np.diag(products), 1e-150))
    return np.outer(scale, scale)
