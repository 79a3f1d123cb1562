"""DI and gaps in measures with other fields held equal, and when that cannot be done."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.measures import MeasureComparison
from monitor.auditing.sample import Column, ControlledRows
from monitor.counting.counts import NO_GROUP, OVERFLOW, UNKNOWN
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.intervals import Interval
from monitor.stats.means import absurd_values, t_interval
from monitor.stats.regression import DesignMatrix, fit_least_squares, fit_logistic

CAVEAT = (
    "A control can itself carry the disparity: if it is unfair, or stands in for the group,"
    " adjusting for it hides a gap and does not explain it."
)
_GOOD_OVERLAP = 0.9
"""With less, an adjusted figure needs a warning."""
_LEAST_OVERLAP = 0.5
"""With less, it would be invented."""


@dataclass(frozen=True)
class Adjustment:
    """How one attribute's adjusted figures came about."""

    overlap: dict[str, float]
    """By group, the share of its decisions whose every control is within the reference's range."""
    separates: bool
    notes: list[str]


class Adjusted(NamedTuple):
    comparisons: list[Comparison]
    gaps: list[MeasureComparison]
    adjustment: Adjustment


def adjust(
    rows: ControlledRows, comparisons: Sequence[Comparison], gaps: Sequence[MeasureComparison]
) -> Adjusted:
    """One attribute's comparisons and gaps, with their adjusted figures filled in."""
    controls, notes = {}, []
    for field, column in rows.controls.items():
        controls[field], said = _cleaned(field, column, rows.n)
        notes += said
    rows = rows._replace(controls=controls)
    rows = rows.take(~_among(rows.groups, NO_GROUP) & (rows.n > 0))

    adjusted, overlap, certain = list(comparisons), dict[str, float](), 0.0
    if comparisons:
        # A few decisions that all went one way say nothing of the controls, and separate the fit.
        alike = [row.group for row in comparisons if not row.judged and row.favorable in (0, row.n)]
        regression = _Regression(rows.take(~_among(rows.groups, alike)), comparisons[0].reference)
        adjusted, certain = regression.adjust_ratios(comparisons)
        if certain:
            notes.append(
                f"The fit separates: the groups and controls settle {certain:,.0f} of"
                f" {rows.n.sum():,.0f} decisions with certainty, and those say nothing about a gap."
            )
        notes += regression.warnings({row.group: row.adjusted_ci for row in adjusted if row.judged})
        overlap = regression.overlap

    adjusted_gaps: list[MeasureComparison] = []
    for field in dict.fromkeys(gap.field for gap in gaps):
        of_field = [gap for gap in gaps if gap.field == field]
        if field in rows.measures:
            measured = rows.take(_ordinary(rows.measures[field], rows.n, rows.groups.codes))
            regression = _Regression(measured, of_field[0].reference)
            of_field = regression.adjust_gaps(of_field)
            notes += regression.warnings({g.group: g.adjusted_ci for g in of_field if g.judged})
            overlap = regression.overlap | overlap
        else:
            notes.append(f"The store cannot adjust {field}: audit a file of the decisions.")
        adjusted_gaps += of_field
    adjustment = Adjustment(overlap, bool(certain), list(dict.fromkeys(notes)))
    return Adjusted(adjusted, adjusted_gaps, adjustment)


class _Regression:
    """Fits the rows, and gives a figure to each group that overlaps enough with the reference."""

    def __init__(self, rows: ControlledRows, reference: str | None) -> None:
        self._rows, self._reference = rows, reference or ""
        self.overlap = _overlap(rows, self._reference)
        self._comparable = {
            group: rows.groups.labels.index(group)
            for group, share in self.overlap.items()
            if share >= _LEAST_OVERLAP
        }

    def adjust_ratios(self, comparisons: Sequence[Comparison]) -> tuple[list[Comparison], float]:
        """Also returns how many decisions are certain, if the fit separates."""
        if not self._comparable:
            return list(comparisons), 0
        fit = fit_logistic(self._design(), self._rows.favorable, self._rows.n)
        ratios = {group: fit.ratios[code] for group, code in self._comparable.items()}
        adjusted = []
        for comparison in comparisons:
            di, ci = ratios.get(comparison.group) or (None, None)
            adjusted.append(replace(comparison, adjusted_di=di, adjusted_ci=ci))
        return adjusted, fit.certain

    def adjust_gaps(self, gaps: Sequence[MeasureComparison]) -> list[MeasureComparison]:
        """The gaps must all be in one measure."""
        if not self._comparable:
            return list(gaps)
        fit = fit_least_squares(self._design(), self._rows.measures[gaps[0].field], self._rows.n)
        terms = {group: fit[code] for group, code in self._comparable.items()}
        adjusted = []
        for gap in gaps:
            term = terms.get(gap.group)
            if term and gap.freedom:
                # A small group limits what is known of its variance, however large the others are.
                ci = t_interval(term.difference, term.error, gap.freedom)
                adjusted.append(replace(gap, adjusted_difference=term.difference, adjusted_ci=ci))
            else:
                adjusted.append(gap)
        return adjusted

    def warnings(self, intervals: Mapping[str, Interval | None]) -> Iterator[str]:
        """Takes the adjusted interval of each group that is judged."""
        for group, interval in intervals.items():
            share, pair = self.overlap.get(group, 0), f"{group} and {self._reference}"
            extent = (
                f"only {share:.0%} of {group}'s decisions have controls within the range of"
                f" {self._reference}'s"
            )
            if share < _LEAST_OVERLAP:
                yield f"{pair} do not overlap: {extent}, so there is no adjusted figure."
                continue
            if share < _GOOD_OVERLAP:
                yield (
                    f"{pair} do not overlap well: {extent}, so the adjusted figure rests partly on"
                    " extrapolation."
                )
            if interval is None:
                yield (
                    f"{group} has no adjusted figure: the fit separates, or the controls tell it"
                    f" from {self._reference} exactly, so that the two do not overlap."
                )

    def _design(self) -> DesignMatrix:
        controls = [
            column.codes if isinstance(column, Categories) else column
            for column in self._rows.controls.values()
        ]
        codes, labels = self._rows.groups
        return DesignMatrix.of(codes, len(labels), labels.index(self._reference), controls)


def _among(values: Categories, labels: Sequence[str]) -> Bools:
    return np.array([label in labels for label in values.labels], bool)[values.codes]


def _cleaned(field: str, column: Column, n: Floats) -> tuple[Column, list[str]]:
    """A control without its absurd values, and what the reader should know of it."""

    def note(cause: str, rows: Bools) -> str:
        size = n[rows].sum()
        return f"{field} {cause} in {size:,.0f} decisions, which are compared with each other."

    if isinstance(column, Categories):
        causes = {UNKNOWN: "is missing", OVERFLOW: "has one of too many rare values"}
        found = [label for label in causes if label in column.labels and column.equals(label).any()]
        return column, [note(causes[label], column.equals(label)) for label in found]
    ordinary = _ordinary(column, n, np.zeros(len(n), np.intp))
    if ordinary.all():
        return column, []
    absurd = n[~ordinary & ~np.isnan(column)].sum()
    cause = f"is missing or absurd ({absurd:,.0f})" if absurd else "is missing"
    return np.where(ordinary, column, np.nan), [note(cause, ~ordinary)]


def _ordinary(numbers: Floats, n: Floats, group: Places) -> Bools:
    """Which numbers are there, and not absurd."""
    ordinary = np.isfinite(numbers)
    given = slice(None) if ordinary.all() else ordinary.copy()
    ordinary[given] = ~absurd_values(numbers[given], n[given], group[given])
    return ordinary


def _overlap(rows: ControlledRows, reference: str) -> dict[str, float]:
    """For each other group that has rows; for none if the reference has no rows."""
    is_reference = rows.groups.equals(reference)
    if not is_reference.any():
        return {}
    inside = np.ones(len(rows.n), bool)
    for column in rows.controls.values():
        inside &= _within_range(column, is_reference)
    codes, labels = rows.groups
    sizes = np.bincount(codes, rows.n, len(labels))
    outside = np.bincount(codes[~inside], rows.n[~inside], len(labels))
    return {
        group: float(1 - outside[code] / sizes[code])
        for code, group in enumerate(labels)
        if sizes[code] and group != reference
    }


def _within_range(column: Column, is_reference: Bools) -> Bools:
    if isinstance(column, Categories):
        occurs = np.zeros(len(column.labels), bool)
        occurs[column.codes[is_reference]] = True
        return occurs[column.codes]
    theirs = column[is_reference]
    inside: Bools = (np.fmin.reduce(theirs) <= column) & (column <= np.fmax.reduce(theirs))
    return inside | np.isnan(column) if np.isnan(theirs).any() else inside
