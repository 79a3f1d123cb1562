"""Running sums of the model's rating x and the reviewer's y: all that an ICC needs."""

from dataclasses import replace

import numpy as np

from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns
from monitor.stats.arrays import Floats

SUMS = ("n", "x", "y", "xx", "yy", "xy", "dddd")
"""`dddd` is the fourth power of y - x, for the variance of a squared difference."""
MAX_RATING = 1e15
"""A larger number is no rating, and its fourth power would drown every sum."""


def read_ratings(columns: Columns, field: str) -> Floats:
    """Each record's rating, or NaN."""

    def read() -> Floats:
        numbers = columns.numbers(field)
        return np.where(abs(numbers) <= MAX_RATING, numbers, np.nan)

    return columns.once(("ratings", field), read)


def as_sums(rated: Decisions, x: Floats, y: Floats, reviewers: Categories) -> Decisions:
    """Repeats each decision for each of SUMS, with its term of that sum as its weight."""
    terms = np.array([np.ones(len(x)), x, y, x * x, y * y, x * y, (y - x) ** 4])
    weight = terms if rated.weight is None else terms * rated.weight
    codes = np.arange(len(SUMS))[:, None] * len(reviewers.labels) + reviewers.codes
    labels = [f"{name} {reviewer}" for name in SUMS for reviewer in reviewers.labels]
    return replace(
        rated.take(np.arange(terms.size) % len(x)),
        weight=weight.ravel(),
        levels={Facet.RATING: Categories(codes.ravel(), labels)},
    )
