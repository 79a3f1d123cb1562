"""Decisions that are ready to be summed, with their groups, shares of groups and bins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import Attribute, Model
from monitor.counting.counts import Facet
from monitor.counting.values import Categories, Columns
from monitor.stats.arrays import Codes, Floats

ESTIMATED = "\0estimated"
"""Stands for the group of a record that has probabilities instead. No value is spelled so."""
OTHER = "other"
"""Takes what the listed probabilities leave."""

_ROUNDING = 0.02
_GRID = 2.0**24
"""Multiples of its inverse fit 32 bits, and add up exactly in any order."""

SUMS = ("n", "x", "y", "xx", "yy", "xy", "dddd")
"""`dddd` is the fourth power of y - x, for the variance of a squared difference."""
MAX_RATING = 1e15
"""A larger number is no rating, and its fourth power would drown every sum."""

LARGEST = 1e15
"""A number beyond it counts as this, so that its square cannot overflow."""
_CELL_SHIFT = 44
"""A float is looked up without its last bits. The rest resolve 0.4%, which is within any bin."""


class Shares(NamedTuple):
    """Decisions divided between groups. Both have a row per share and a column per decision."""

    groups: Categories
    weight: Floats

    def take(self, chosen: Codes | NDArray[np.bool_] | slice) -> "Shares":
        return Shares(self.groups.take(chosen), self.weight[:, chosen])


@dataclass(frozen=True)
class Decisions:
    model: Model
    rows: Codes
    """Where each decision stands in its batch."""
    time: Floats
    """Zero if the source has no times."""
    weight: Floats | None
    """How many decisions each row stands for, if not one. A negative one undoes a count."""
    favorable: NDArray[np.bool_]
    """All false for a model without an outcome."""
    groups: dict[str, Categories]
    """Each decision's group, under each attribute and intersection."""
    levels: Mapping[Facet, Categories]
    """Its level in each facet. A negative code means that it is not counted in that facet."""
    shares: Mapping[str, Shares] = field(default_factory=dict)
    """It takes the place of `groups` for the attributes that have probabilities."""
    numbers: Mapping[Facet, Floats] = field(default_factory=dict)
    """The number of each facet that is about one. It is NaN for a decision without."""

    def take(self, chosen: Codes | NDArray[np.bool_]) -> "Decisions":
        if chosen.dtype == bool and chosen.all():
            return self
        return Decisions(
            model=self.model,
            rows=self.rows[chosen],
            time=self.time[chosen],
            weight=None if self.weight is None else self.weight[chosen],
            favorable=self.favorable[chosen],
            groups={name: groups.take(chosen) for name, groups in self.groups.items()},
            levels={facet: levels.take(chosen) for facet, levels in self.levels.items()},
            shares={name: shares.take(chosen) for name, shares in self.shares.items()},
            numbers={facet: numbers[chosen] for facet, numbers in self.numbers.items()},
        )


def read_probabilities(attribute: Attribute, columns: Columns) -> tuple[Floats, NDArray[np.bool_]]:
    """Returns the shares, and marks the records whose probabilities are impossible.

    The shares have a row for each group, and are NaN for a record without any. Probabilities that
    add up to about one are made to add up to exactly one.
    """
    fields = tuple(attribute.probabilities.values())

    def read() -> tuple[Floats, NDArray[np.bool_]]:
        given = np.nan_to_num(np.stack([columns.numbers(field) for field in fields]))
        total = given.sum(axis=0)
        wrong = (given < 0).any(axis=0) | (total > 1 + _ROUNDING)
        whole = total >= 1 - _ROUNDING
        shares = np.floor(given / np.where(whole, total, 1) * _GRID) / _GRID
        shares[given.argmax(axis=0), np.arange(len(total))] += whole * (1 - shares.sum(axis=0))
        shares[:, wrong | (total == 0)] = np.nan
        return shares, wrong

    return columns.once(("probabilities", fields), read)


def shares_of(certain: Categories, probabilities: Floats, groups: Categories) -> Shares:
    """Gives each decision wholly to its certain group, or divides it by its probabilities.

    `groups` has a code for each row of `probabilities`, and a last one for OTHER.
    """
    estimated = certain.equals(ESTIMATED)
    listed = np.where(estimated, np.nan_to_num(probabilities), 0)
    weight = np.vstack([~estimated, listed, estimated * (1 - listed.sum(axis=0))])
    labels = list(dict.fromkeys([*groups.labels, *certain.labels]))
    certain_codes = np.where(estimated, 0, certain.under(labels).codes)
    codes = np.vstack([certain_codes, np.repeat(groups.codes[:, None], len(certain_codes), axis=1)])
    used = weight.any(axis=1)
    return Shares(Categories(codes[used], labels), weight[used])


def overlaps(decisions: Decisions) -> Iterator[Decisions]:
    """What OVERLAP counts: the decisions once for each group that they may be in."""
    for name, shares in decisions.shares.items():
        for codes, weight in zip(shares.groups.codes, shares.weight, strict=True):
            yield replace(
                decisions,
                weight=weight if decisions.weight is None else weight * decisions.weight,
                groups={},
                shares={name: shares},
                levels={Facet.OVERLAP: Categories(codes, shares.groups.labels)},
            )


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


class Bins:
    """Cuts a number into the levels under which it is counted.

    The edges for scores and measures are the numbers of two significant digits (0.55, 7, 650), and
    of one below 0.1, so probabilities, deciles and credit scores all fall on round thresholds.
    Those for features have one digit. A bin is named for the edge that it includes: the lower, or
    for a score of which at most the threshold is favourable, the upper. Summing bins therefore
    gives the exact counts at any edge taken as the threshold. What happens within a bin is told by
    its moments.
    """

    def __init__(self, digits: int, threshold: float | None = None, closed_above: bool = False):
        self._round_edges, self._cells = _lookup(digits)
        is_round = threshold is None or threshold in self._round_edges
        self._threshold = None if is_round else threshold
        self._closed_above = closed_above
        self.edges = np.union1d(self._round_edges, threshold or 0.0)
        self.labels = [repr(edge).removesuffix(".0") for edge in self.edges.tolist()]

    def of(self, numbers: Floats) -> Categories:
        """The bin of each number, which lies within LARGEST. NaN has the code -1."""
        # Five times quicker than a binary search: look up the leading bits, and compare once.
        codes = self._cells.take(numbers.view(np.int64) >> _CELL_SHIFT).astype(np.intp)
        codes += numbers >= self._round_edges[1:].take(codes)
        if self._threshold is not None:
            codes += numbers >= self._threshold
        if self._closed_above:
            codes += numbers > self.edges.take(codes)
        codes[np.isnan(numbers)] = -1
        return Categories(codes, self.labels)

    def bounds(self, levels: Sequence[str]) -> tuple[Floats, Floats]:
        """The lower and upper edge of the bins of these names."""
        named = np.array(levels, float)
        if self._closed_above:
            return self.edges.take(self.edges.searchsorted(named) - 1, mode="clip"), named
        return named, self.edges.take(self.edges.searchsorted(named, "right"), mode="clip")

    def percentiles(
        self, levels: Sequence[str], n: Floats, moments: Floats, percents: Sequence[float]
    ) -> Floats:
        """Estimates percentiles from the counts by bin. The result is shaped (percent, series).

        `n` is shaped (series, level), and `moments` stacks its `sum` and `squares`.

        Within its bin, a percentile is that of the beta distribution with the bin's mean and
        variance: even for an even spread, a bell for a narrow one, and exact for a single value.
        It is NaN for a series without numbers.
        """
        from scipy.special import betaincinv  # slow to import, and counting does not need it

        if not len(levels):
            return np.full((len(percents), len(n)), np.nan)
        order = np.array(levels, float).argsort()
        lows, highs = (edges[order] for edges in self.bounds(levels))
        n, moments = n[:, order], moments[:, :, order]
        reached = n.cumsum(axis=1)
        rank = np.array(percents)[:, None] / 100 * reached[:, -1]
        found = (reached >= rank[:, :, None]).argmax(axis=2)
        series = np.arange(len(n))
        size = n[series, found]
        low = lows[found]
        width = (highs - lows)[found]
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, mean_square = moments[:, series, found] / size
            centre = (mean - low) / width
            spread = (mean_square - mean**2) / width**2
            weight = np.maximum(centre * (1 - centre) / spread - 1, 1e-3)
            within = 1 - (reached[series, found] - rank) / size
            placed = low + width * betaincinv(centre * weight, (1 - centre) * weight, within)
        values: Floats = np.where((spread > 1e-8) & np.isfinite(placed), placed, mean)
        return values


def bins_of(model: Model, facet: Facet) -> Bins:
    if facet is Facet.SCORE:
        return _bins(2, live_threshold(model), closed_above(model))
    return _bins(2 if facet.kind == "measure" else 1)


def closed_above(model: Model) -> bool:
    """Whether a score bin's name is its upper edge."""
    return model.outcome is not None and model.outcome.favorable_if == "at_most"


def live_threshold(model: Model) -> float | None:
    """The threshold on the score that decides the outcome, where the settings state one."""
    outcome = model.outcome
    return outcome.threshold if outcome and outcome.field == model.score_field else None


_bins = lru_cache(maxsize=256)(Bins)


@cache
def _lookup(digits: int) -> tuple[Floats, NDArray[np.int16]]:
    """The round edges, and by a float's leading bits the bin of the lowest float that has them."""
    positive = {float(f"{first}e{power}") for power in range(-7, 15) for first in range(1, 10)}
    if digits == 2:
        positive |= {float(f"{two}e{power}") for power in range(-2, 14) for two in range(10, 100)}
    upper = np.array(sorted({*positive, LARGEST}))
    edges = np.r_[-upper[::-1], 0.0, upper]
    count = 1 << (63 - _CELL_SHIFT)
    cells = np.empty(2 * count, np.int16)
    # A piece at a time, or making the table would take ten times its size.
    for piece in np.array_split(np.arange(count, dtype=np.int64), 16):
        nearest = (piece << _CELL_SHIFT).view(np.float64)
        farthest = (((piece + 1) << _CELL_SHIFT) - 1).view(np.float64)
        cells[piece] = edges[1:-1].searchsorted(nearest, "right")
        cells[count + piece] = edges[1:-1].searchsorted(-farthest, "right")
    return edges, cells
