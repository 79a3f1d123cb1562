"""DI and gaps in measures with other fields held equal, and when that cannot be done."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.measures import MeasureComparison
from monitor.auditing.sample import Column, Records
from monitor.counting.counts import NO_GROUP, OVERFLOW, UNKNOWN
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Bools, Floats
from monitor.stats.intervals import Interval
from monitor.stats.means import MeanGap, absurd_values

if TYPE_CHECKING:
    from monitor.stats.regression import DesignMatrix

CAVEAT = (
    "A control can itself carry the disparity: if it is unfair, or stands in for the group,"
    " adjusting for it hides a gap and does not explain it."
)
_THIN, _NONE = 0.9, 0.5
"""Overlap that needs a warning, and overlap at which an adjusted figure would be invented."""


@dataclass(frozen=True)
class Adjustment:
    """How one attribute's adjusted figures came about."""

    overlap: dict[str, float]
    """By group, the share of its decisions whose every control is within the reference's range."""
    separates: bool
    notes: list[str]


def adjust(
    records: Records, comparisons: Sequence[Comparison], gaps: Sequence[MeasureComparison]
) -> tuple[list[Comparison], list[MeasureComparison], Adjustment]:
    """One attribute's comparisons and gaps, with their adjusted figures filled in."""
    known = ~np.isin(records.groups.labels, NO_GROUP)[records.groups.codes]
    records = records.take(known & (records.n > 0))
    controls, notes = {}, []
    for field, column in records.controls.items():
        controls[field], said = _usable(field, column, records.n)
        notes += said
    records = records._replace(controls=controls)
    # A few decisions that all went one way say nothing of the controls, and would separate the fit.
    alike = [row.group for row in comparisons if not row.judged and row.favorable in (0, row.n)]
    informative = ~np.isin(records.groups.labels, alike)[records.groups.codes]
    fit = _Fit(records.take(informative), comparisons[0].reference if comparisons else None)
    adjusted, certain = _adjusted_comparisons(fit, comparisons)
    overlap = fit.overlap
    if certain:
        notes.append(
            f"The fit separates: the groups and controls settle {certain:,.0f} of"
            f" {records.n.sum():,.0f} decisions with certainty, and those say nothing about a gap."
        )
    notes += fit.warnings({row.group: row.adjusted_ci for row in adjusted if row.judged})
    adjusted_gaps: list[MeasureComparison] = []
    for field in dict.fromkeys(gap.field for gap in gaps):
        of_field = [gap for gap in gaps if gap.field == field]
        if field not in records.measures:
            notes.append(f"The store cannot adjust {field}: audit a file of the decisions.")
            adjusted_gaps += of_field
            continue
        measured = records.take(_ordinary(records.measures[field], records.groups, records.n))
        fit = _Fit(measured, of_field[0].reference)
        of_field = _adjusted_gaps(fit, of_field)
        notes += fit.warnings({gap.group: gap.adjusted_ci for gap in of_field if gap.judged})
        adjusted_gaps += of_field
        overlap = fit.overlap | overlap
    return adjusted, adjusted_gaps, Adjustment(overlap, bool(certain), list(dict.fromkeys(notes)))


class _Fit:
    """Records with their reference, and how far each group's controls overlap with its."""

    def __init__(self, records: Records, reference: str | None) -> None:
        self.records, self._name = records, reference
        codes, labels = records.groups
        sizes = np.bincount(codes, records.n, len(labels))
        self.codes = {label: code for code, label in enumerate(labels) if sizes[code]}
        self._reference = self.codes.get(reference or "")
        self.overlap: dict[str, float] = {}
        if self._reference is not None:
            inside = _within_range(records.controls, codes == self._reference)
            shared = np.bincount(codes, records.n * inside, len(labels))
            self.overlap = {
                group: float(shared[code] / sizes[code])
                for group, code in self.codes.items()
                if group != reference
            }

    @property
    def comparable(self) -> set[str]:
        return {group for group, share in self.overlap.items() if share >= _NONE}

    def design(self) -> "DesignMatrix":
        from monitor.stats.regression import DesignMatrix  # scipy.sparse is slow to import

        assert self._reference is not None
        controls = [
            column.codes if isinstance(column, Categories) else column
            for column in self.records.controls.values()
        ]
        codes, labels = self.records.groups
        return DesignMatrix.of(codes, len(labels), self._reference, controls)

    def warnings(self, intervals: Mapping[str, Interval | None]) -> Iterator[str]:
        """For the groups that are judged, given their adjusted intervals."""
        for group, interval in intervals.items():
            share = self.overlap.get(group, 0)
            if share < _THIN:
                result = "there is no adjusted figure"
                if share >= _NONE:
                    result = "the adjusted figure rests partly on extrapolation"
                yield (
                    f"{group} and {self._name} do not overlap{' well' if share >= _NONE else ''}:"
                    f" only {share:.0%} of {group}'s decisions have controls within the range of"
                    f" {self._name}'s, so {result}."
                )
            if share >= _NONE and interval is None:
                yield (
                    f"{group} has no adjusted figure: the fit separates, or the controls tell it"
                    f" from {self._name} exactly, so that the two do not overlap."
                )


def _adjusted_comparisons(
    fit: _Fit, comparisons: Sequence[Comparison]
) -> tuple[list[Comparison], float]:
    if not fit.comparable:
        return list(comparisons), 0
    from monitor.stats.regression import fit_logistic

    ratios, certain = fit_logistic(fit.design(), fit.records.favorable, fit.records.n)
    found = {group: ratios[fit.codes[group]] for group in fit.comparable}
    adjusted = []
    for comparison in comparisons:
        di, ci = found.get(comparison.group) or (None, None)
        adjusted.append(replace(comparison, adjusted_di=di, adjusted_ci=ci))
    return adjusted, certain


def _adjusted_gaps(fit: _Fit, gaps: Sequence[MeasureComparison]) -> list[MeasureComparison]:
    if not fit.comparable:
        return list(gaps)
    from monitor.stats.regression import fit_least_squares

    terms = fit_least_squares(fit.design(), fit.records.measures[gaps[0].field], fit.records.n)
    found = {group: terms[fit.codes[group]] for group in fit.comparable}
    adjusted = []
    for gap in gaps:
        term = found.get(gap.group)
        if term and gap.freedom:
            # A small group limits what is known of its variance, however large the others are.
            interval = MeanGap(term[0], term[1], gap.freedom, None, None).interval()
            adjusted.append(replace(gap, adjusted_difference=term[0], adjusted_ci=interval))
        else:
            adjusted.append(gap)
    return adjusted


def _usable(field: str, column: Column, n: Floats) -> tuple[Column, list[str]]:
    """A control without its absurd values, and what the reader should know of it."""
    if isinstance(column, Categories):
        causes = {UNKNOWN: "is missing", OVERFLOW: "has one of too many rare values"}
        return column, [
            f"{field} {cause} in {n[column.equals(label)].sum():,.0f} decisions, which are compared"
            " with each other."
            for label, cause in causes.items()
            if column.equals(label).any()
        ]
    ordinary = _ordinary(column, Categories.all("", len(n)), n)
    if ordinary.all():
        return column, []
    absurd = n[~ordinary & ~np.isnan(column)].sum()
    note = (
        f"{field} is missing{f' or absurd ({absurd:,.0f})' if absurd else ''} in"
        f" {n[~ordinary].sum():,.0f} decisions, which are compared with each other."
    )
    return np.where(ordinary, column, np.nan), [note]


def _ordinary(numbers: Floats, groups: Categories, n: Floats) -> Bools:
    """Which numbers are there, and not absurd."""
    given = np.isfinite(numbers)
    ordinary = given.copy()
    ordinary[given] = ~absurd_values(numbers[given], n[given], groups.codes[given])
    return ordinary


def _within_range(controls: Mapping[str, Column], reference: Bools) -> Bools:
    inside = np.ones(len(reference), bool)
    for column in controls.values():
        if isinstance(column, Categories):
            inside &= np.isin(column.codes, np.unique(column.codes[reference]))
            continue
        theirs = column[reference]
        low, high = np.fmin.reduce(theirs), np.fmax.reduce(theirs)
        inside &= (low <= column) & (column <= high) | np.isnan(column) & np.isnan(theirs).any()
    return inside
