"""Agreement between raters: the analysis of variance, the intraclass correlations and kappa."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, fdtri

from monitor.stats.arrays import Bools, Codes, Floats
from monitor.stats.rates import TAIL, Z

_ROUNDING = 1e-13
"""A sum of squares under this share of the total is what rounding left of zero."""

FORMS = ("ICC(1,1)", "ICC(2,1)", "ICC(3,1)", "ICC(1,k)", "ICC(2,k)", "ICC(3,k)")
READINGS = ((0.75, "excellent"), (0.6, "good"), (0.4, "fair"), (-math.inf, "poor"))

_CELLS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Design:
    """Who gave each rating. Ratings stand subject by subject, and every subject has one."""

    per_subject: Codes
    rater: Codes
    raters: int

    @property
    def subjects(self) -> int:
        return len(self.per_subject)

    @property
    def empty_cells(self) -> int:
        return self.subjects * self.raters - len(self.rater)

    @cached_property
    def bounds(self) -> Codes:
        """Where each subject's ratings start, and where the last one's end."""
        return np.concatenate([[0], np.cumsum(self.per_subject)])

    @cached_property
    def per_rater(self) -> Codes:
        return np.bincount(self.rater, minlength=self.raters)

    @property
    def ratings_per_subject(self) -> float:
        """Their harmonic mean."""
        uneven = self.empty_cells > 0
        return float(self.subjects / (1 / self.per_subject).sum()) if uneven else self.raters

    def subject_means(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.bounds[:-1]) / self.per_subject

    def rater_means(self, values: Floats) -> Floats:
        return np.bincount(self.rater, values, self.raters) / np.maximum(self.per_rater, 1)

    def within_subjects(self, values: Floats) -> Floats:
        return values - self.subject_means(values).repeat(self.per_subject)

    def take(self, subjects: Codes) -> tuple["Design", Codes]:
        """The design of these subjects, and where each of its ratings stands in this one."""
        sizes = self.per_subject[subjects]
        shifts = self.bounds[subjects] - (np.cumsum(sizes) - sizes)
        places = shifts.repeat(sizes) + np.arange(sizes.sum())
        return Design(sizes, self.rater[places], self.raters), places


class Term(NamedTuple):
    """One row of the table."""

    sum_of_squares: float
    df: float
    replicates: float = 1
    """The mean square estimates the residual variance plus this many times the term's own."""

    @property
    def mean_square(self) -> float:
        return self.sum_of_squares / self.df if self.df > 0 else np.nan


class Anova(NamedTuple):
    subjects: Term
    raters: Term
    residual: Term
    between: Term
    """Between subjects, taking no account of who rated."""
    within: Term
    ratings_per_subject: float


class RaterEffects(NamedTuple):
    offsets: Floats
    """How far above the panel's mean each rater is on the same subjects."""
    panel: Codes
    """Raters are in one panel if a chain of shared subjects links them."""


def fit(design: Design, values: Floats) -> tuple[Anova, RaterEffects]:
    """The analysis of variance of subjects by raters, with at most one rating in a cell.

    Where cells are empty, each effect is fitted after the other (Henderson's method III), so that a
    lenient rater does not make their subjects look better. In a full table this is the usual ANOVA.
    """
    size, subjects = len(values), design.subjects
    centred = values - values.mean()
    means = design.subject_means(centred)
    within = centred - means.repeat(design.per_subject)
    between_squares = float(design.per_subject @ means**2)
    within_squares = _squares(within)
    total = between_squares + within_squares

    rater_sums = np.bincount(design.rater, within, design.raters).astype(np.float64)
    if design.empty_cells:
        effects = _rater_effects(design, rater_sums)
        raters_alone = float(design.per_rater @ design.rater_means(centred) ** 2)
        present = design.per_rater > 0
        raters, panels = int(present.sum()), len(np.unique(effects.panel[present]))
    else:
        effects = RaterEffects(rater_sums / subjects, np.zeros(design.raters, np.intp))
        raters_alone = float(effects.offsets @ rater_sums)
        raters, panels = design.raters, 1
    rater_squares = float(effects.offsets @ rater_sums)
    subject_squares = between_squares + rater_squares - raters_alone

    def term(squares: float, df: int, weight: float | None = None) -> Term:
        """`weight` is how often the term's own variance stands in its sum of squares."""
        squares = squares if squares > _ROUNDING * total else 0.0
        return Term(squares, df, weight / df if weight and df else 1)

    uneven = float(design.per_subject @ design.per_subject) / size
    anova = Anova(
        subjects=term(subject_squares, subjects - panels, size - raters),
        raters=term(rater_squares, raters - panels, size - subjects),
        residual=term(within_squares - rater_squares, size - subjects - raters + panels),
        between=term(between_squares, subjects - 1, size - uneven),
        within=term(within_squares, size - subjects),
        ratings_per_subject=design.ratings_per_subject,
    )
    return anova, effects


def _squares(values: Floats) -> float:
    return float(np.einsum("i,i", values, values))


def _rater_effects(design: Design, rater_sums: Floats) -> RaterEffects:
    """Least squares by conjugate gradients, whose cost follows the ratings and not the cells."""
    from scipy.sparse import coo_array, diags_array  # slow to load, and full tables do without
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import LinearOperator, cg

    shape = (design.raters, design.raters)
    first_rater = design.rater[design.bounds[:-1]].repeat(design.per_subject)
    links = coo_array((np.ones(len(first_rater)), (first_rater, design.rater)), shape=shape)
    panel = connected_components(links, directed=False)[1].astype(np.intp)

    def centred(values: Floats) -> Floats:
        return values - (np.bincount(panel, values) / np.bincount(panel))[panel]

    def explained(offsets: Floats) -> Floats:
        """The last term pins each panel's mean, which the ratings leave open."""
        within = design.within_subjects(offsets[design.rater])
        return np.bincount(design.rater, within, design.raters) + offsets - centred(offsets)

    scaling = diags_array(1 / np.maximum(design.per_rater, 1))
    equations = LinearOperator(shape, explained, dtype=np.float64)  # type: ignore[call-overload, unused-ignore]
    offsets, _ = cg(equations, rater_sums, rtol=1e-12, M=scaling)
    return RaterEffects(centred(offsets), panel)


@dataclass(frozen=True)
class Icc:
    """Whatever is undefined is None."""

    value: float | None
    ci: tuple[float | None, float | None] | None = None
    f: float | None = None
    """Tests that the correlation is zero. None too where the residual is zero."""
    df: tuple[float, float] | None = None
    p_value: float | None = None
    reading: str | None = None
    bootstrap_ci: tuple[float, float] | None = None


def reading(value: float | None) -> str | None:
    """Cicchetti's (1994) words for an ICC or a kappa."""
    if value is None:
        return None
    return next(word for least, word in READINGS if round(value, 12) >= least)


def f_test(term: Term, error: Term) -> tuple[float | None, float | None]:
    """F and its p-value."""
    if error.df <= 0 or term.df <= 0 or not (term.sum_of_squares or error.sum_of_squares):
        return None, None
    if not error.sum_of_squares:
        return None, 0.0
    f = term.mean_square / error.mean_square
    return f, float(fdtrc(term.df, error.df, f))


def correlations(anova: Anova) -> dict[str, Icc]:
    """The six forms of Shrout and Fleiss (1979).

    In a full table the intervals of forms 1 and 3 are exact, and form 2 uses Satterthwaite's
    degrees of freedom, as in that paper. With empty cells the same formulas take the effective
    numbers of replicates, and all intervals are approximate.
    """
    single = [
        _single(anova.between, anova.within),
        _single(anova.subjects, anova.residual, anova.raters),
        _single(anova.subjects, anova.residual),
    ]
    averaged = [_of_mean(icc, anova.ratings_per_subject) for icc in single]
    return dict(zip(FORMS, single + averaged, strict=True))


def _single(subjects: Term, error: Term, raters: Term | None = None) -> Icc:
    """The ICC of a single rating. If `raters` is given, their variance counts as disagreement."""
    if error.df <= 0 or subjects.df <= 0:
        return Icc(None)
    noise = error.mean_square
    if raters:
        noise += (raters.mean_square - error.mean_square) / raters.replicates

    def correlation(quantile: float) -> float | None:
        """The estimate at 1, and a limit at a quantile of F."""
        signal = (subjects.mean_square / quantile - error.mean_square) / subjects.replicates
        return _ratio(signal, signal + noise)

    value = correlation(1)
    if value is None:
        return Icc(None)
    df = _satterthwaite(value, subjects, error, raters) if raters else error.df
    low, high = (correlation(float(fdtri(subjects.df, df, p))) for p in (1 - TAIL, TAIL))
    f, p_value = f_test(subjects, error)
    return Icc(value, (low, high), f, (subjects.df, error.df), p_value, reading(value))


def _satterthwaite(value: float, subjects: Term, error: Term, raters: Term) -> float:
    weight = subjects.replicates * value / raters.replicates
    of_raters = weight * raters.mean_square
    of_error = (1 - value + weight * (raters.replicates - 1)) * error.mean_square
    spread = of_raters**2 / raters.df + of_error**2 / error.df
    return _ratio((of_raters + of_error) ** 2, spread) or error.df


def _of_mean(single: Icc, ratings: float) -> Icc:
    """Spearman and Brown's step from one rating to the mean of several."""

    def stepped(value: float | None) -> float | None:
        if value is None:
            return None
        scale = 1 + (ratings - 1) * value
        return ratings * value / scale if scale >= 1e-12 else None

    value = stepped(single.value)
    ci = None if value is None or not single.ci else (stepped(single.ci[0]), stepped(single.ci[1]))
    return replace(single, value=value, ci=ci, reading=reading(value))


def _ratio(above: float, below: float) -> float | None:
    return above / below if 0 < below < math.inf else None


@dataclass(frozen=True)
class Kappa:
    """Cohen's (1960, 1968) or Fleiss' (1971). Whatever is undefined is None.

    Standard errors do not assume that kappa is zero. Cohen's is that of Fleiss, Cohen and Everitt
    (1969). Fleiss' is Gwet's (2008) linearisation, which lets the number of raters vary by subject.
    """

    method: str
    value: float | None
    ci: tuple[float, float] | None = None
    standard_error: float | None = None
    observed: float | None = None
    expected: float | None = None
    """The agreement that chance would give."""
    reading: str | None = None
    bootstrap_ci: tuple[float, float] | None = None


def credit_by_distance(positions: Floats, power: int) -> Floats:
    """How far each pair of ordered categories counts as agreement: 1 if equal, 0 if farthest."""
    distance = np.abs(positions[:, None] - positions) / np.ptp(positions)
    return np.asarray(1 - distance**power)


def cohen(table: Floats, credit: Floats | None = None) -> Kappa:
    """`table` counts each pair of categories, with the first rater's in rows."""
    credit = np.eye(len(table)) if credit is None else credit
    size = float(table.sum())
    if not size:
        return Kappa("Cohen", None)
    shares = table / size
    by_row, by_column = credit @ shares.sum(axis=0), shares.sum(axis=1) @ credit
    observed, expected = float((shares * credit).sum()), float(shares.sum(axis=1) @ by_row)

    def spread(value: float) -> float:
        influence = credit - (by_row[:, None] + by_column) * (1 - value)
        influence -= (shares * influence).sum()
        return float(np.sqrt((shares * influence**2).sum() / size))

    return _kappa("Cohen", observed, expected, size, spread)


def fleiss(design: Design, categories: Codes, credits: Sequence[Floats]) -> list[Kappa]:
    """One kappa for each table of credit. A subject with one rating informs only chance."""
    sizes, kinds = design.per_subject, len(credits[0])
    shares = np.bincount(categories, (1 / sizes).repeat(sizes), kinds) / design.subjects
    agreeing, by_chance = np.empty((2, len(credits), design.subjects))
    step = _CELLS_AT_ONCE // kinds
    for start in range(0, design.subjects, step):
        part = slice(start, min(start + step, design.subjects))
        votes = _votes(design, categories, kinds, part)
        for index, credit in enumerate(credits):
            agreeing[index, part] = np.einsum("ij,ij->i", votes @ credit, votes)
            by_chance[index, part] = votes @ (credit @ shares)
    paired = sizes > 1
    agreeing = (agreeing - sizes) / np.maximum(sizes * (sizes - 1), 1)
    return [_fleiss(agreeing[at], by_chance[at] / sizes, paired) for at in range(len(credits))]


def _votes(design: Design, categories: Codes, kinds: int, subjects: slice) -> Floats:
    """For each of these subjects, how many raters chose each category."""
    sizes = design.per_subject[subjects]
    chosen = categories[design.bounds[subjects.start] : design.bounds[subjects.stop]]
    cells = np.arange(len(sizes)).repeat(sizes) * kinds + chosen
    return np.bincount(cells, minlength=len(sizes) * kinds).reshape(-1, kinds).astype(float)


def _fleiss(agreeing: Floats, by_chance: Floats, paired: Bools) -> Kappa:
    size, pairs = len(paired), int(paired.sum())
    if pairs < 2:
        return Kappa("Fleiss", None)
    observed, expected = float(agreeing.sum()) / pairs, float(by_chance.mean())

    def spread(value: float) -> float:
        influence = (agreeing - observed * paired) * (size / pairs) - 2 * (1 - value) * by_chance
        return float(influence.std(ddof=1) / np.sqrt(size))

    return _kappa("Fleiss", observed, expected, pairs, spread)


def _kappa(
    method: str, observed: float, expected: float, subjects: float, spread: Callable[[float], float]
) -> Kappa:
    """`spread` gives a kappa's standard error, times the agreement that chance leaves open."""
    if not expected < 1 - 1e-12:
        return Kappa(method, None, observed=observed, expected=expected)
    value = (observed - expected) / (1 - expected)
    error = spread(value) / (1 - expected)
    margin = Z * error
    if error < 1e-9:
        # Subjects that all behave alike do not prove that all would: allow for the largest
        # share of others that so few could have missed.
        margin = (1 - TAIL ** (1 / subjects)) / (1 - expected)
    ci = (max(value - margin, min(value, -1.0)), min(value + margin, 1.0))
    return Kappa(method, value, ci, error, observed, expected, reading(value))
