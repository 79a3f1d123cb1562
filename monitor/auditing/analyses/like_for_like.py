"""Gaps with other fields held equal. A figure is sound, or it is withheld with the reason."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.measures import MeasureComparison
from monitor.auditing.sample import Column, ControlledRows, among, as_categories, combined
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Bools, Floats, Places, compact
from monitor.stats.intervals import Interval
from monitor.stats.means import MeanGap, absurd_values
from monitor.stats.regression import DesignMatrix, fit_least_squares, fit_logistic
from monitor.stats.significance import ALPHA, normal_p
from monitor.stats.stratified import mantel_haenszel

CAVEAT = (
    "A control can itself carry the disparity: if it is unfair, or stands in for the group,"
    " adjusting for it hides a gap and does not explain it."
)
_GOOD_OVERLAP, _LEAST_OVERLAP = 0.9, 0.5
"""With less than the first, a note says whom a figure is about. With less than the second, it
would be invented."""
_LEAST_KEPT = 0.1
"""A variance inflation factor of ten: the controls all but name the group."""
_MOST_LEVELS = 2000
"""The fit's time grows with the cube of the categories."""
_FEW_LEVELS, _DECISIONS_A_LEVEL = 20, 20
"""With more categories, and fewer decisions in each, a logistic fit's interval is too narrow."""


class Figure(NamedTuple):
    """A DI, or a gap in a measure."""

    value: float
    ci: Interval
    p_value: float
    adverse_ratio: float | None = None
    adverse_ci: Interval | None = None


Figures = dict[str, Figure | str]
"""By group, its figure or why there is none."""
Method = Callable[[str], Figures]
"""Compares the other groups with this one."""
_Fitted = tuple[Mapping[int, Figure | str], Floats]
"""By a group's code, its figure, and how much of its contrast the controls leave."""


@dataclass
class Adjustment:
    """How one attribute's adjusted figures came about."""

    overlap: dict[str, float] = field(default_factory=dict)
    """By group, the share of its decisions whose every control is within the reference's range."""
    separates: bool = False
    notes: list[str] = field(default_factory=list)


def best_off(figures: Figures, groups: Collection[str], better: str | None) -> str | None:
    """Of these groups, the one that is furthest ahead of the reference beyond chance, if any is."""
    level, side = (1, 1) if better is None else (0, -1 if better == "lower" else 1)
    leads = {
        group: side * (figure.value - level)
        for group, figure in figures.items()
        if group in groups and isinstance(figure, Figure) and figure.p_value < ALPHA
    }
    return max((group for group in leads if leads[group] > 0), key=leads.__getitem__, default=None)


def within_strata(strata: Breakdown) -> Method:
    def against(reference: str) -> Figures:
        figures: Figures = {}
        for group in set(strata.groups) - {reference, *NO_GROUP}:
            mine, theirs = strata[group], strata[reference]
            pooled = mantel_haenszel(mine, theirs)
            adverse = mantel_haenszel(mine.flipped(), theirs.flipped())
            figures[group] = f"it and {reference} have no favourable decisions in the same stratum"
            if pooled.di and pooled.ci:
                p = 1 if pooled.p_value is None else pooled.p_value
                figures[group] = Figure(pooled.di, pooled.ci, p, adverse.di, adverse.ci)
            elif pooled.di == 1:  # all were favourable
                figures[group] = Figure(1, (1, 1), 1)
        return figures

    return against


class Regressions:
    """One attribute's rows. Those that lack a control cannot be held equal, and are left out."""

    def __init__(self, rows: ControlledRows, binned: Collection[str]) -> None:
        """The strata that are `binned` for DI are numbers here, since a bin leaves them unequal."""
        self.adjustment = Adjustment()
        self.held_equal = list({**rows.controls, **rows.strata})
        self._rows = rows
        self._is_known = ~among(rows.groups, NO_GROUP) & (rows.n > 0)
        self._controls = list(rows.controls.values())
        self._has_controls = self._complete(rows.controls)
        self._strata = [column for name, column in rows.strata.items() if name in binned]
        if kept := [as_categories(one) for name, one in rows.strata.items() if name not in binned]:
            self._strata.append(combined(kept))
        self._has_strata = self._complete(rows.strata)

    def of_outcome(self, comparisons: Sequence[Comparison]) -> Method | None:
        """They must all be at one step. None without controls, or if that step was not counted."""
        rows, step = self._rows, comparisons[0].step
        if not (self._controls and step in rows.favorable):
            return None
        # A few decisions that all went one way say nothing of the controls, and separate the fit.
        alike = [row.group for row in comparisons if not row.judged and row.favorable in (0, row.n)]
        chosen = self._is_known & ~among(rows.groups, alike)

        def fit(design: DesignMatrix, used: Bools | slice) -> _Fitted:
            n = rows.n[used]
            if _FEW_LEVELS < design.levels > n.sum() / _DECISIONS_A_LEVEL:
                reason = (
                    f"{design.levels:,} categories are too many for a regression on {n.sum():,.0f}"
                    " decisions. Give that column as --strata instead"
                )
                return dict.fromkeys(range(design.groups), reason), np.ones(design.groups)
            fitted = fit_logistic(design, rows.favorable[step][used], n)
            if fitted.certain:
                self.adjustment.separates = True
                self._note(
                    f"The fit separates: the groups and controls settle {fitted.certain:,.0f} of"
                    f" {n.sum():,.0f} decisions with certainty, and those say nothing about a gap."
                )
            figures = {
                group: Figure(di.ratio, di.ci, normal_p(di.z), adverse.ratio, adverse.ci)
                for group, (di, adverse) in fitted.ratios.items()
            }
            return figures, fitted.kept

        return self._method(self._controls, chosen, self._has_controls, fit)

    def of_measure(self, gaps: Sequence[MeasureComparison]) -> Method:
        """The gaps must all be in one measure."""
        rows, measure = self._rows, gaps[0].field
        if measure not in rows.measures:
            return lambda _: {gap.group: "the store cannot adjust it: audit a file" for gap in gaps}
        values = rows.measures[measure]
        chosen = self._is_known & _ordinary(values, rows.n, rows.groups.codes)
        # A small group limits what is known of its variance, however large the others are.
        freedoms = {gap.group: gap.freedom or 1 for gap in gaps}

        def fit(design: DesignMatrix, used: Bools | slice) -> _Fitted:
            fitted, figures = fit_least_squares(design, values[used], rows.n[used]), {}
            for code, group in enumerate(rows.groups.labels):
                freedom = freedoms.get(group, max(freedoms.values())) * fitted.kept[code]
                difference, error = float(fitted.differences[code]), float(fitted.errors[code])
                gap = MeanGap(difference, error, max(freedom, 1), None, None)
                figures[code] = Figure(difference, gap.interval(), gap.p_value)
            return figures, fitted.kept

        complete = self._has_controls & self._has_strata
        return self._method([*self._controls, *self._strata], chosen, complete, fit)

    def _method(
        self,
        columns: Sequence[Column],
        chosen: Bools,
        complete: Bools,
        fit: Callable[[DesignMatrix, Bools | slice], _Fitted],
    ) -> Method:
        """Fits the `chosen` rows that are `complete`, and withholds what that cannot support."""
        (all_codes, labels), all_n = self._rows.groups, self._rows.n
        sizes = np.bincount(all_codes, all_n * chosen, len(labels))
        used = slice(None) if (chosen & complete).all() else chosen & complete
        codes, n = all_codes[used], all_n[used]
        controls = [
            compact(one.codes[used], len(one.labels))[0]
            if isinstance(one, Categories)
            else one[used]
            for one in columns
        ]

        def against(reference: str) -> Figures:
            others = [c for c, group in enumerate(labels) if sizes[c] and group != reference]
            is_reference = Categories(codes, labels).equals(reference)
            if not is_reference.any():
                return {labels[code]: f"{reference} lacks the controls" for code in others}
            inside = np.logical_and.reduce([_within_range(one, is_reference) for one in controls])
            overlap = np.bincount(codes, n * inside, len(labels)) / np.maximum(sizes, 1e-9)
            design = DesignMatrix.of(codes, len(labels), labels.index(reference), controls)
            if design.levels > _MOST_LEVELS:
                reason = (
                    f"the controls have {design.levels:,} categories, of {_MOST_LEVELS:,} at most"
                )
                return {labels[code]: reason for code in others}
            fitted, kept = fit(design, used)
            return {
                labels[code]: self._sound(
                    labels[code], reference, fitted.get(code), float(overlap[code]), kept[code]
                )
                for code in others
            }

        return against

    def _sound(
        self, group: str, reference: str, figure: Figure | str | None, overlap: float, kept: float
    ) -> Figure | str:
        self.adjustment.overlap.setdefault(group, overlap)
        extent = (
            f"only {overlap:.0%} of {group}'s decisions have all controls, and within the range of"
            f" {reference}'s"
        )
        if overlap < _LEAST_OVERLAP:
            return f"{group} and {reference} do not overlap: {extent}"
        if kept < _LEAST_KEPT:
            return f"the controls all but tell it from {reference}, and stand in for the group"
        if isinstance(figure, Figure) and overlap < _GOOD_OVERLAP:
            self._note(f"The adjusted figure says little of some in {group}: {extent}.")
        return figure or "the fit separates, and leaves none of its decisions to compare"

    def _complete(self, columns: Mapping[str, Column]) -> Bools:
        n = self._rows.n
        complete = np.ones(len(n), bool)
        for name, column in columns.items():
            if isinstance(column, Categories):
                given, absurd = ~among(column, NO_GROUP), 0.0
            else:
                given = _ordinary(column, n, np.zeros(len(n), np.int8))
                absurd = n[~given & ~np.isnan(column)].sum()
            if not given.all():
                complete &= given
                self._note(
                    f"{name} is missing{f' or absurd ({absurd:,.0f})' if absurd else ''} in"
                    f" {n[~given].sum():,.0f} decisions. The adjusted figures are without them."
                )
        return complete

    def _note(self, text: str) -> None:
        if text not in self.adjustment.notes:
            self.adjustment.notes.append(text)


def _ordinary(numbers: Floats, n: Floats, group: Places) -> Bools:
    """Which numbers are there, and not absurd."""
    ordinary = np.isfinite(numbers)
    given = slice(None) if ordinary.all() else ordinary.copy()
    ordinary[given] = ~absurd_values(numbers[given], n[given], group[given])
    return ordinary


def _within_range(control: Floats | Places, is_reference: Bools) -> Bools:
    theirs = control[is_reference]
    if control.dtype.kind != "f":
        return np.isin(control, theirs, kind="table")
    inside: Bools = (theirs.min() <= control) & (control <= theirs.max())
    return inside
