"""Ratings in the one shape that the statistics take, and what is done about missing ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from monitor.errors import InputError
from monitor.stats.anova import Design
from monitor.stats.arrays import Floats

Missing = Literal["all", "complete", "mean"]
MAX_IMPUTED = 20_000_000


@dataclass(frozen=True)
class RatingSet:
    """All ratings in one array, subject by subject. `design` says who gave each."""

    design: Design
    values: Floats
    """Numbers, or indices into `categories`."""
    raters: list[str]
    """Empty for a table of counts, which does not say who gave a rating."""
    categories: list[str] | None = None
    notes: tuple[str, ...] = ()
    """What the reader had to decide or leave out."""

    def with_notes_first(self, notes: Sequence[str]) -> "RatingSet":
        return replace(self, notes=(*notes, *self.notes))


@dataclass(frozen=True)
class Gaps:
    """The missing ratings, and what became of them."""

    method: Missing
    ratings: int
    subjects: int
    """How many lack a rating."""
    dropped_subjects: int = 0
    imputed_ratings: int = 0


def treat_missing(ratings: RatingSet, method: Missing) -> tuple[RatingSet, Gaps]:
    if method not in ("all", "complete", "mean"):
        raise InputError(f"missing: '{method}' is none of all, complete and mean")
    design = ratings.design
    if not ratings.raters:
        return ratings, Gaps("all", 0, 0)
    incomplete = design.per_subject < design.raters
    gaps = Gaps(method, design.empty_cells, int(incomplete.sum()))
    if method == "all" or not gaps.ratings:
        return ratings, gaps
    if method == "mean":
        return _with_rater_means(ratings), replace(gaps, imputed_ratings=gaps.ratings)
    if design.subjects - gaps.subjects < 2:
        raise InputError(
            f"{gaps.subjects:,} of {design.subjects:,} subjects lack a rating, which leaves fewer"
            " than two complete cases: leave out --missing to use all the ratings"
        )
    complete, places = design.take(np.flatnonzero(~incomplete))
    kept = replace(ratings, design=complete, values=ratings.values[places])
    return kept, replace(gaps, dropped_subjects=gaps.subjects)


def full_design(subjects: int, raters: int) -> Design:
    return Design(np.full(subjects, raters), np.tile(np.arange(raters), subjects), raters)


def _with_rater_means(ratings: RatingSet) -> RatingSet:
    design = ratings.design
    if ratings.categories is not None:
        raise InputError("categories have no mean: use --missing complete, or leave it out")
    if design.empty_cells > MAX_IMPUTED:
        raise InputError(
            f"{design.empty_cells:,} ratings lack, and at most {MAX_IMPUTED:,} are imputed:"
            " leave out --missing to use the ratings that there are"
        )
    table = np.tile(design.rater_means(ratings.values), (design.subjects, 1))
    table[np.arange(design.subjects).repeat(design.per_subject), design.rater] = ratings.values
    return replace(ratings, design=full_design(*table.shape), values=table.ravel())
