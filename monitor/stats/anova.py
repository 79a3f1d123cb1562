"""Analysis of variance of subjects by raters, with at most one rating in a cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Codes, Floats

_ROUNDING = 1e-13
"""A sum of squares under this share of the total is what rounding left of zero."""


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
