"""Gaps between groups with other fields held equal: logistic regression and least squares.

One model is fitted to all groups, with a term for each group but the reference and terms for the
controls. Each row stands for `n` decisions, and intervals take decisions to be independent.
A number enters as a straight line, unless it would move a group's term to let the line bend, and
its slope depend on the other controls.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.rates import Interval, Z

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
_MOVED = 0.5
"""Standard errors. An interval that is off by no more still covers 92% of the time."""
_FEWEST_BENDS, _MOST_BENDS = 3, 12
_TAIL_ROWS, _TAIL_SHARE = 20, 0.002
"""At least so much lies beyond the outermost bend."""
_MOST_SLOPES = 30
"""Of products between the controls."""

NarrowArray = NDArray[Any]
"""A number for each row, in a type that may be narrow to save memory."""


class _Factor(NamedTuple):
    """A category, with a column of zeros and ones for each of its levels."""

    codes: NarrowArray
    columns: slice

    @property
    def levels(self) -> int:
        return int(self.columns.stop - self.columns.start)


class _Product:
    """A number times another, or times 1 within one level of a category. Made as it is read."""

    def __init__(self, number: "_Number", other: "_Number | tuple[NarrowArray, int]") -> None:
        self._number, self._other = number, other

    def __getitem__(self, rows: slice | Places) -> Floats:
        values, edges = self._number
        if isinstance(self._other, _Number):
            factor = self._other.values[rows] - self._other.edges[0]
        else:
            factor = self._other[0][rows] == self._other[1]
        product: Floats = (values[rows] - edges[0]) * factor
        return product


class _Number(NamedTuple):
    """A number, with a column for each straight stretch between its `edges`."""

    values: Floats | _Product
    edges: Floats

    def bent(self, sample: Places, size: int) -> "_Number":
        """The bends are even in normal scores, since a skewed number curves most in its tail."""
        normal = NormalDist()
        reach = normal.inv_cdf(min(max(_TAIL_ROWS / size, _TAIL_SHARE), 1 / 4))
        bends = int(np.clip(size ** (1 / 3) / 1.5, _FEWEST_BENDS, _MOST_BENDS))
        shares = [normal.cdf(score) for score in np.linspace(reach, -reach, bends)]
        inner = np.quantile(self.values[sample], shares, method="nearest")
        return self._replace(edges=np.union1d(self.edges, inner))


class _Part(NamedTuple):
    """Some rows of a design matrix X. Counting by level spares multiplying its many zeros."""

    rows: slice | Places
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
    unused: list[int]
    """The columns of the reference and each category's commonest level: the intercept's."""

    @classmethod
    def of(
        cls, group: NarrowArray, groups: int, reference: int, controls: Sequence[NarrowArray]
    ) -> "DesignMatrix":
        """A control is finite floats, or the codes of a category."""
        factors, numbers, unused = [_Factor(group, slice(0, groups))], [], [reference]
        for control in controls:
            if control.dtype.kind == "f":
                numbers.append(_Number(control, np.unique([control.min(), control.max()])))
                continue
            sizes, start = np.bincount(control), factors[-1].columns.stop
            factors.append(_Factor(control, slice(start, start + len(sizes))))
            unused.append(start + sizes.argmax())
        return cls(factors, numbers, unused)

    @property
    def used(self) -> Bools:
        """By column."""
        stretches = sum(len(number.edges) - 1 for number in self.numbers)
        return ~np.isin(np.arange(self.factors[-1].columns.stop + 1 + stretches), self.unused)

    @property
    def levels(self) -> int:
        """Of all categories together."""
        return sum(factor.levels for factor in self.factors[1:])

    @property
    def size(self) -> int:
        return len(self.factors[0].codes)

    @property
    def groups(self) -> int:
        return self.factors[0].levels

    def bent(self, sample: Places) -> "DesignMatrix":
        """With bends, and with slopes that depend on the other controls, as a loan's cost does."""
        products = [_Product(*pair) for pair in combinations(self.numbers, 2)]
        for factor in sorted(self.factors[1:], key=lambda factor: factor.levels):
            levels = [(factor.codes, level) for level in range(1, factor.levels)]
            if len(products) + len(levels) * len(self.numbers) <= _MOST_SLOPES:
                products += [_Product(number, level) for number in self.numbers for level in levels]
        slopes = [_Number(product, np.array([0, np.inf])) for product in products[:_MOST_SLOPES]]
        return replace(self, numbers=[one.bent(sample, self.size) for one in self.numbers] + slopes)

    def every(self, step: int) -> "DesignMatrix":
        """The same columns, for every so many rows."""
        return replace(
            self,
            factors=[factor._replace(codes=factor.codes[::step]) for factor in self.factors],
            numbers=[number._replace(values=number.values[::step]) for number in self.numbers],
        )

    def parts(self, sample: Places | None = None) -> Iterator[_Part]:
        """Of all rows, or of these."""
        stretches = [(one.values, *ends) for one in self.numbers for ends in pairwise(one.edges)]
        for start in range(0, self.size if sample is None else len(sample), _PART_ROWS):
            places = slice(start, start + _PART_ROWS)
            rows = places if sample is None else sample[places]
            factors = [_Factor(codes[rows].astype(np.intp), at) for codes, at in self.factors]
            numbers = np.empty((1 + len(stretches), len(factors[0].codes)))
            numbers[0] = 1
            for column, (values, low, high) in zip(numbers[1:], stretches, strict=True):
                np.clip(values[rows], low, high, out=column)
                column -= low
            yield _Part(rows, factors, numbers)

    def products(self, weight: NarrowArray) -> Floats:
        """X'WX."""
        upper = np.zeros((len(self.used), len(self.used)))
        for part in self.parts():
            part.add_products(upper, weight[part.rows])
        return self.completed(upper)

    def completed(self, upper: Floats) -> Floats:
        """X'WX from what the parts added, with zeros for the columns that are not used."""
        used = self.used
        products: Floats = (np.triu(upper) + np.triu(upper, 1).T) * np.outer(used, used)
        return products


class AdjustedRatio(NamedTuple):
    """A group's mean predicted rate, over the same people's in the reference group."""

    ratio: float
    error: float
    """The standard error of its logarithm."""

    @property
    def z(self) -> float:
        return math.log(self.ratio) / max(self.error, 1e-12)

    @property
    def ci(self) -> Interval:
        reach = math.exp(min(Z * self.error, 700))
        return self.ratio / reach, self.ratio * reach


class LogisticFit(NamedTuple):
    ratios: dict[int, tuple[AdjustedRatio, AdjustedRatio]]
    """By group, of the favourable and the unfavourable rate, where some are left to compare."""
    certain: float
    """Where the fit separates, the decisions that it predicts with certainty."""
    kept: Floats
    """By group, the share of its contrast with the reference that the controls leave."""


class LeastSquaresFit(NamedTuple):
    differences: Floats
    errors: Floats
    kept: Floats
    """As in LogisticFit. The others mean nothing where it is zero."""


class _Likelihood(NamedTuple):
    """The negative log likelihood at some terms, with its slope downhill and its curvature."""

    terms: Floats
    loss: float
    score: Floats
    information: Floats


def fit_logistic(design: DesignMatrix, favorable: NarrowArray, n: NarrowArray) -> LogisticFit:
    """By maximum likelihood, with intervals by the delta method."""
    fit = _maximize(design, favorable, n)

    def residuals(part: _Part) -> tuple[Floats, Floats]:
        rate = 1 / (1 + np.exp(-np.maximum(part.predict(fit.terms), -700)))
        predicted = n[part.rows] * rate
        return favorable[part.rows] - predicted, predicted * (1 - rate)

    if bent := _bent(design, residuals, np.diag(_inverse(fit.information))):
        design, fit = bent, _maximize(bent, favorable, n)
    covariance, products = _inverse(fit.information), design.products(n)
    estimable, certain = _left_to_compare(design, fit.terms, n, products)
    as_reference = fit.terms.copy()
    as_reference[: design.groups] = 0
    otherwise = _likelihood(design, as_reference, favorable, n)
    granted = np.bincount(design.factors[0].codes, favorable, design.groups)

    def ratio(group: int, top: float, bottom: float) -> AdjustedRatio:
        # A group's row of the information is the gradient of its predicted decisions.
        gradient = fit.information[group] / top - otherwise.information[group] / bottom
        gradient[group] = fit.information[group, group] / top
        return AdjustedRatio(top / bottom, math.sqrt(max(gradient @ covariance @ gradient, 0)))

    ratios = {}
    for group, size in enumerate(np.diag(products)[: design.groups].tolist()):
        # A group's score is its favourable decisions less the predicted ones.
        top, bottom = (float(granted[group] - one.score[group]) for one in (fit, otherwise))
        is_useful = estimable[group] and 0 < covariance[group, group] < _USELESS_VARIANCE
        if is_useful and min(top, bottom, size - top, size - bottom) >= _CERTAIN:
            ratios[group] = ratio(group, top, bottom), ratio(group, size - top, size - bottom)
    return LogisticFit(ratios, certain, _kept(design, products, n))


def fit_least_squares(design: DesignMatrix, values: Floats, n: NarrowArray) -> LeastSquaresFit:
    """Each group's term, with an error that is robust to unequal variances (HC1)."""
    centred, decisions = values - values.mean(), float(n.sum())

    def solved(design: DesignMatrix) -> tuple[Floats, Floats, Floats]:
        products = design.products(n)
        inverse = _inverse(products)
        terms = inverse @ sum(one.sums(n[one.rows] * centred[one.rows]) for one in design.parts())
        scatter = np.zeros_like(products)
        for part in design.parts():
            misses = centred[part.rows] - part.predict(terms)
            part.add_products(scatter, n[part.rows] * misses**2)
        freedom = decisions - (len(products) - _free_directions(products).shape[1])
        variances = ((inverse @ design.completed(scatter)) * inverse).sum(1).clip(0)
        kept = _kept(design, products, n) * (freedom >= 1)
        return terms, variances * decisions / max(freedom, 1), kept

    terms, variances, kept = solved(design)

    def residuals(part: _Part) -> tuple[Floats, Floats]:
        return n[part.rows] * (centred[part.rows] - part.predict(terms)), n[part.rows]

    if bent := _bent(design, residuals, variances):
        terms, variances, kept = solved(bent)
    return LeastSquaresFit(terms[: design.groups], np.sqrt(variances[: design.groups]), kept)


def _bent(
    design: DesignMatrix, residuals: Callable[[_Part], tuple[Floats, Floats]], variances: Floats
) -> DesignMatrix | None:
    """The design with bends, if one Newton step from the straight fit moves a group's term.

    `residuals` gives each row's residual and weight. A sample is enough for the curvature.
    """
    sample = np.arange(design.size)
    if design.size > _PILOT_ROWS:
        sample = np.sort(np.random.default_rng(0).integers(design.size, size=_PILOT_ROWS))
    bent = design.bent(sample)
    width = len(bent.used)
    if width == len(design.used):
        return None
    score, upper = np.zeros(width), np.zeros((width, width))
    for straight, part in zip(design.parts(), bent.parts(), strict=True):
        score += part.sums(residuals(straight)[0])
    for straight, part in zip(design.parts(sample), bent.parts(sample), strict=True):
        part.add_products(upper, residuals(straight)[1])
    step = _inverse(bent.completed(upper)) @ score * len(sample) / design.size
    moved = step[: design.groups] ** 2 > _MOVED**2 * variances[: design.groups]
    return bent if moved.any() else None


def _kept(design: DesignMatrix, products: Floats, n: NarrowArray) -> Floats:
    """One over each group's variance inflation factor, and zero where the controls name it."""
    groups = slice(design.groups)
    sizes = np.diag(products)[groups]
    alone = 1 / np.maximum(sizes, 1e-9) + 1 / (n.sum() - sizes.sum())
    adjusted = np.diag(_inverse(products))[groups]
    is_known = _estimable(_free_directions(products))[groups] & (adjusted > 0)
    kept: Floats = np.divide(alone, adjusted, out=np.zeros(design.groups), where=is_known)
    return kept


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
        known[design.factors[-1].columns.stop :] = True  # a slope's variance depends on its unit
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


def _left_to_compare(
    design: DesignMatrix, terms: Floats, n: NarrowArray, products: Floats
) -> tuple[Bools, float]:
    """Which terms the uncertain decisions pin down and, if the fit separates, the certain ones.

    It separates if some terms rest on certain decisions alone. Otherwise those are just extreme.
    """
    limit = -math.log(_CERTAIN)
    uncertain = np.concatenate([np.abs(part.predict(terms)) < limit for part in design.parts()])
    free = _free_directions(products if uncertain.all() else design.products(n * uncertain))
    if uncertain.all() or free.shape[1] == _free_directions(products).shape[1]:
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
