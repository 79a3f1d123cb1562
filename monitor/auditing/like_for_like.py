"""Gaps with other columns held equal: within strata, feature by feature, and by regression."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

import numpy as np

from monitor.auditing.comparisons import Comparison, RateComparison
from monitor.auditing.measures import MeasureComparison
from monitor.auditing.sample import (
    Column,
    ControlledRows,
    Sample,
    among,
    as_categories,
    combined,
    strata_at,
    sum_of,
)
from monitor.config.model import intersect
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.values import Categories
from monitor.stats.arrays import Bools, Floats, Places, compact
from monitor.stats.means import MeanGap, absurd_values
from monitor.stats.rates import Interval, Rates, ratio, ratio_estimates, weighted_quantiles
from monitor.stats.regression import DesignMatrix, fit_least_squares, fit_logistic
from monitor.stats.significance import (
    ALPHA,
    MantelHaenszel,
    homogeneity_p,
    log_rates,
    mantel_haenszel,
    normal_p,
    split_difference,
)

_LITTLE = 1 / 3
"""What is left of a gap when it counts as accounted for."""

_SLICES = 20
_RARE = 20
"""Values on fewer decisions are pooled: a column of ids would otherwise account for any gap."""
_VALUES_SHOWN = 5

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


class Pattern(StrEnum):
    EVERY_STRATUM = "every_stratum"
    FEW_STRATA = "few_strata"
    MIX = "mix"
    HIDDEN_BY_MIX = "hidden_by_mix"
    NO_GAP = "no_gap"
    CANNOT_TELL = "cannot_tell"


@dataclass(frozen=True)
class Stratum(RateComparison):
    stratum: str


@dataclass(frozen=True)
class Stratified:
    """One group against its reference, pooled over the strata."""

    group: str
    pattern: Pattern
    di: float | None
    """Mantel and Haenszel's, as are the interval, the odds ratio and the p-value."""
    ci: Interval | None
    odds_ratio: float | None
    p_value: float | None
    homogeneity_p: float | None
    mix_share: float | None
    strata_with_gap: list[str]
    shared: int
    """The strata in which both have decisions."""
    no_lower: int
    """Those of them in which the group's rate is at least the reference's."""
    in_hard_strata: tuple[float | None, float | None]
    """The group's and the reference's share of decisions in strata with an under-average rate."""
    strata: list[Stratum]


def strata_names(strata: Sequence[str], binned: Collection[str]) -> list[str]:
    return [f"band of {name}" if name in binned else name for name in strata]


def known_strata(sample: Sample, attribute: str, step: str | None) -> Breakdown | None:
    """Decisions without a stratum, or in one of too many, are not alike."""
    if (facet := strata_at(sample.model, step)) not in sample.counts:
        return None
    strata = sample.breakdown(facet, attribute)
    return strata.onto([level for level in strata.levels if level not in NO_GROUP])


def stratify(comparison: Comparison, strata: Breakdown) -> Stratified:
    group, reference = strata[comparison.group], strata[comparison.reference or ""]
    rows = list(_each_stratum(strata.levels, group, reference))
    pooled = mantel_haenszel(group, reference)
    alike_p = _homogeneity_p(group, reference)
    telling_di = (comparison.di if comparison.differs else pooled.di) or 0
    gapped = np.array([_shows_gap(row, under=telling_di < 1) for row in rows], bool)
    few = alike_p is not None and alike_p < ALPHA and _rest_is_level(group, reference, gapped)
    shared, everyone = (group.n > 0) & (reference.n > 0), strata.everyone
    no_lower = shared & (group.favorable * reference.n >= reference.favorable * group.n)
    hard = everyone.favorable * everyone.n.sum() < everyone.favorable.sum() * everyone.n
    return Stratified(
        group=comparison.group,
        pattern=_pattern(comparison, pooled, few),
        di=pooled.di,
        ci=pooled.ci,
        odds_ratio=pooled.odds_ratio,
        p_value=pooled.p_value,
        homogeneity_p=alike_p,
        mix_share=mix_share(group, reference) if comparison.differs else None,
        strata_with_gap=[row.stratum for row in compress(rows, gapped)],
        shared=int(shared.sum()),
        no_lower=int(no_lower.sum()),
        in_hard_strata=(_share(group, hard), _share(reference, hard)),
        strata=[row for row in rows if row.n or row.reference_n],
    )


def _shows_gap(stratum: Stratum, under: bool) -> bool:
    """Whether its whole interval lies on that side of 1."""
    if stratum.ci is None:
        return False
    return stratum.ci[1] < 1 if under else stratum.ci[0] > 1


def _share(rates: Rates, strata: Bools) -> float | None:
    return ratio(float(rates.n[strata].sum()), float(rates.n.sum()))


def _each_stratum(names: list[str], group: Rates, reference: Rates) -> Iterator[Stratum]:
    for index, (di, ci) in enumerate(ratio_estimates(group, reference)):
        mine, theirs = group.at(index), reference.at(index)
        yield Stratum(mine.n, mine.favorable, theirs.n, theirs.favorable, di, ci, names[index])


def _homogeneity_p(group: Rates, reference: Rates) -> float | None:
    shared = (group.n > 0) & (reference.n > 0) & (group.favorable + reference.favorable > 0)
    log, variance = log_rates(group.where(shared))
    reference_log, reference_variance = log_rates(reference.where(shared))
    return homogeneity_p(log - reference_log, variance + reference_variance)


def mix_share(group: Rates, reference: Rates) -> float | None:
    """The share of the difference in rates that comes of the groups' different mix of strata."""
    if not group.n.any() or not reference.n.any():
        return None
    mix, within = (float(part.sum()) for part in split_difference(group, reference))
    return ratio(mix, round(mix + within, 12))


def _pattern(comparison: Comparison, pooled: MantelHaenszel, few: bool) -> Pattern:
    if not comparison.judged or pooled.di is None or comparison.di is None:
        return Pattern.CANNOT_TELL
    remains = pooled.p_value is not None and pooled.p_value < ALPHA
    moved = pooled.ci is not None and not pooled.ci[0] <= comparison.di <= pooled.ci[1]
    if not comparison.differs:
        if remains and moved:
            return Pattern.HIDDEN_BY_MIX
        return Pattern.FEW_STRATA if few else Pattern.NO_GAP
    if moved and _left(pooled.di, comparison.di) < (_LITTLE if remains else 1 / 2):
        return Pattern.MIX
    if few:
        return Pattern.FEW_STRATA
    return Pattern.EVERY_STRATUM if remains else Pattern.CANNOT_TELL


def _rest_is_level(group: Rates, reference: Rates, gapped: Bools) -> bool:
    """Whether the strata without a gap of their own, taken together, have little of one either."""
    inside = mantel_haenszel(group.where(gapped), reference.where(gapped)).di
    rest = mantel_haenszel(group.where(~gapped), reference.where(~gapped)).di
    return inside is not None and rest is not None and _left(rest, inside) < _LITTLE


def _left(di: float, gap: float) -> float:
    """How much of the gap `di` keeps, on the scale of logarithms."""
    return ratio(math.log(max(di, 1e-3)), math.log(max(gap, 1e-3))) or 0


@dataclass(frozen=True)
class Quartiles:
    """The mean is exact; quantiles are to three significant digits."""

    mean: float
    q25: float
    median: float
    q75: float


@dataclass(frozen=True)
class ValueShare:
    value: str
    group: float
    reference: float


@dataclass(frozen=True)
class FeatureGap:
    group: str
    feature: str
    gap_share: float | None
    """The share of the difference in rates that goes with this feature alone. Shares overlap."""
    adjusted_di: float | None
    """DI among decisions alike in this feature."""
    spread: Quartiles | None
    reference_spread: Quartiles | None
    shares: list[ValueShare]
    """The values whose shares differ most. Of a number, only the share that is missing."""


def rank_features(sample: Sample, comparisons: Sequence[Comparison]) -> list[FeatureGap]:
    """For each judged comparison of one attribute, the features that account for most first."""
    facets = {name: Facet.feature(name) for name in sample.features}
    if (strata := sample.counts.get(Facet.STRATUM)) and len(strata.n):
        # The strata together are one more feature.
        facets.setdefault(intersect(*sample.model.strata), Facet.STRATUM)
    judged = [comparison for comparison in comparisons if comparison.judged]
    gaps = [gap for name in facets if judged for gap in _gaps(sample, name, facets[name], judged)]
    place = {comparison.group: index for index, comparison in enumerate(judged)}
    return sorted(gaps, key=lambda gap: (place[gap.group], -(gap.gap_share or 0), gap.feature))


def _gaps(
    sample: Sample, name: str, facet: Facet, judged: Sequence[Comparison]
) -> Iterator[FeatureGap]:
    counts = sample.breakdown(facet, judged[0].attribute)
    values = np.full(len(counts.levels), np.nan)
    if sum_of(name) in sample.counts:
        values[:] = [np.nan if level in NO_GROUP else float(level) for level in counts.levels]
    is_number = np.isfinite(values)

    def spread(group: str) -> Quartiles | None:
        n = counts[group].n[is_number]
        if not n.any():
            return None
        q25, median, q75 = weighted_quantiles(values[is_number], n, (0.25, 0.5, 0.75))
        total = sample.breakdown(sum_of(name), judged[0].attribute)[group].n.sum()
        return Quartiles(float(total / n.sum()), q25, median, q75)

    reference_name = judged[0].reference or ""
    reference, reference_spread = counts[reference_name], spread(reference_name)
    for comparison in judged:
        group = counts[comparison.group]
        slices = _slices(values, group.n + reference.n)
        mine, theirs = group.summed(slices), reference.summed(slices)
        yield FeatureGap(
            group=comparison.group,
            feature=name,
            gap_share=mix_share(mine, theirs) if comparison.differs else None,
            adjusted_di=mantel_haenszel(mine, theirs).di,
            spread=spread(comparison.group),
            reference_spread=reference_spread,
            shares=_most_different(counts.levels, ~is_number, group.n, reference.n),
        )


def _most_different(
    levels: list[str], wanted: Bools, n: Floats, reference_n: Floats
) -> list[ValueShare]:
    """Of the wanted levels, those whose share differs most between the two sides."""
    found = np.flatnonzero(wanted & (n + reference_n != 0))
    mine, theirs = n[found] / n.sum(), reference_n[found] / reference_n.sum()
    order = np.lexsort((-mine, -np.abs(mine - theirs).round(9)))[:_VALUES_SHOWN]
    return [ValueShare(levels[found[at]], float(mine[at]), float(theirs[at])) for at in order]


def _slices(values: Floats, n: Floats) -> Places:
    """The slice of each level: numbers in parts of equal size, and other values each its own."""
    slices = np.where(n < _RARE, _SLICES, _SLICES + 1 + np.arange(len(n)))
    order = np.argsort(values)[: np.isfinite(values).sum()]
    total = n[order].sum()
    if total:
        parts = np.clip(total // _RARE, 1, _SLICES)
        middles = (np.cumsum(n[order]) - n[order] / 2) / total
        slices[order] = np.minimum(middles * parts, parts - 1)
    return slices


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


def group_ahead(figures: Figures, groups: Collection[str], better: str | None) -> str | None:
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
