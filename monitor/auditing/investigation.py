"""Each model's results: its findings, notes on what they lack, and what the daemon may show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import groupby
from typing import Any

import numpy as np

from monitor.auditing import findings
from monitor.auditing.answers import Answers, Evidence, answers_for
from monitor.auditing.comparisons import Change, Comparison, FloorVerdict, changes_in, compare_all
from monitor.auditing.error_rates import (
    ErrorRates,
    ThresholdCurve,
    Weight,
    WhatIf,
    error_rates,
    reweighing,
    threshold_curves,
    what_ifs,
)
from monitor.auditing.findings import Finding, Row, of_comparisons, of_measures, ranked
from monitor.auditing.like_for_like import (
    Adjustment,
    FeatureGap,
    Figure,
    Figures,
    Method,
    Regressions,
    Stratified,
    group_ahead,
    known_strata,
    rank_features,
    strata_names,
    stratify,
    within_strata,
)
from monitor.auditing.local_law_144 import ImpactTable, impact_tables
from monitor.auditing.measures import GapVerdict, MeasureComparison, compare_measures
from monitor.auditing.question import Choices
from monitor.auditing.sample import STORE, Contract, Gathered, Sample, contract_of, favorable_step
from monitor.auditing.versions import ReleaseComparison, VersionComparison, compare_release
from monitor.counting.breakdown import (
    HIGHEST,
    Reference,
    Scale,
    known_groups,
    scale_of,
    wanted_reference,
)
from monitor.counting.counter import Rows
from monitor.counting.counts import NO_GROUP, OVERFLOW, RARE, UNKNOWN, Facet
from monitor.signals import privacy
from monitor.sources.tables import folded
from monitor.stats.floor import best_off, judge_floor
from monitor.stats.rates import Interval, Z, pooled
from monitor.stats.releases import ReleaseVerdict

_GROUPS_SHOWN = 20

_OF_NOBODY = (
    "model", "attribute", "group", "reference", "step", "field", "better",
    "n", "reference_n", "missing", "absurd", "verdict",
)  # fmt: skip
"""The fields of a row that tell nothing of what anybody got. Any other is blanked for a few."""


def notes_on(
    sample: Sample,
    choices: Choices,
    comparisons: Sequence[Comparison],
    gaps: Sequence[MeasureComparison],
) -> Iterator[str]:
    model = sample.model
    if not sample.breakdown(Facet.TOTAL).groups:
        return
    rows: list[Comparison | MeasureComparison] = [*comparisons, *gaps]
    references = {row.attribute: row.reference for row in reversed(rows)}
    for grouping in model.groupings:
        name = grouping.name
        totals = sample.breakdown(Facet.TOTAL, name).totals
        if totals and references.get(name) not in (None, *totals):
            listed = ", ".join(list(totals)[:_GROUPS_SHOWN])
            yield f"No decision has {name} = {references[name]}. Its groups are {listed}."
        if OVERFLOW in totals:
            share = totals[OVERFLOW].n / pooled(totals.values()).n
            yield (
                f"{name} has too many values to compare them all: {share:.1%} of decisions are"
                f" under {OVERFLOW}, and are not judged. Merge values, or cut numbers into bins."
            )
        if choices.control and grouping.estimated:
            yield f"{name} is not adjusted for the controls: its groups are probabilities."
        if model.strata and model.measures and name not in sample.controlled:
            yield f"Measures by {name} are not compared within strata: that takes their rows."
    yield from hidden_by_references(sample, comparisons)
    has_steps = model.outcome and len(model.outcome.order) > 2
    if has_steps and (model.strata or choices.control) and sample.source == STORE:
        yield "Only the favourable step is compared like for like: the others take the rows."
    yield from _empty_fields(sample)
    typed = set(map(folded, [*choices.control, *model.strata, *sample.features]))
    for name in choices.categorical:
        if folded(name) not in typed:
            yield f"--categorical {name} changes nothing: it is no control, stratum or feature."


def on_withheld(findings: Sequence[Finding]) -> Iterator[str]:
    for one in findings:
        if one.why and one.held_equal:
            figure = f"gap in {one.quantity}" if one.better else "DI"
            yield f"{one.group} has no adjusted {figure}: {one.why}."
        elif one.why:
            yield f"The figures of {one.group} may mislead: {one.why}."


def hidden_by_references(sample: Sample, comparisons: Sequence[Comparison]) -> list[str]:
    names = (grouping.name for grouping in sample.model.groupings)
    return [text for name in names for text in _hidden_by_reference(sample, name, comparisons)]


def _hidden_by_reference(
    sample: Sample, attribute: str, comparisons: Sequence[Comparison]
) -> Iterator[str]:
    """Against a reference that is not the best off, a group under the floor can look fine."""
    rows = {row.group: row for row in comparisons if row.attribute == attribute}
    groups, rates = known_groups(sample.breakdown(Facet.TOTAL, attribute))
    best = int(best_off(rates, sample.model.min_sample)) if groups else -1
    if best < 0 or groups[best] not in rows:  # the reference itself has no row
        return
    standing = judge_floor(rates, sample.model.floor, sample.model.min_sample)
    is_harmed = (standing.below | standing.adverse) & ~privacy.are_few(rates.n)
    hidden = [
        f"{groups[index]} (DI {standing.di[index]:.3f}) is below the floor"
        if standing.below[index]
        else f"{groups[index]} gets an unfavourable decision far more often"
        for index in np.flatnonzero(is_harmed)
        if _is_unflagged(rows.get(groups[index]))
    ]
    if hidden:
        yield (
            f"The reference for {attribute} is not the best-off group, {groups[best]}. Against"
            f" that, {'; '.join(hidden)}. Use --reference highest to see it."
        )


def _is_unflagged(row: Comparison | None) -> bool:
    """The reference has no row, and a card's row has no rate if that would expose people."""
    return row is None or (row.rate is not None and not row.harmed)


def _empty_fields(sample: Sample) -> Iterator[str]:
    model = sample.model
    for attribute in model.attributes:
        if sample.breakdown(Facet.TOTAL, attribute.field).groups == [UNKNOWN]:
            wanted = "a number to put in its bins" if attribute.bins else "a value"
            yield f"No decision's {attribute.field} has {wanted}."
    if model.score_field and not sample.breakdown(Facet.SCORE).levels:
        yield f"No decision has a number in {model.score_field}, so no threshold is tried."
    if model.truth and not sample.breakdown(Facet.TRUTH).levels:
        yield f"No decision has a true outcome in {model.truth.field}, so there are no error rates."
    for measure in model.measures:
        counts = sample.breakdown(Facet.measure(measure.field))
        missing = counts.onto([UNKNOWN]).n.sum()
        if missing == counts.n.sum():
            yield f"No decision has a number in {measure.field}, so there is no gap in it."
        elif missing:
            yield f"{missing:,.0f} decisions have no number in {measure.field}, and are in no mean."
    strata = sample.breakdown(Facet.STRATUM)
    for level, cause in ((UNKNOWN, "lack a stratum"), (OVERFLOW, "are in rare strata")):
        if level in strata.levels:
            size = strata.onto([level]).n.sum()
            yield f"{size:,.0f} decisions {cause}. DI like for like is without them."


@dataclass(frozen=True)
class AttributeFindings:
    """What may account for one attribute's gaps. A list is empty where its input is lacking."""

    attribute: str
    strata: list[Stratified] = field(default_factory=list)
    thresholds: list[ThresholdCurve] = field(default_factory=list)
    features: list[FeatureGap] = field(default_factory=list)
    error_rates: list[ErrorRates] = field(default_factory=list)
    what_ifs: list[WhatIf] = field(default_factory=list)
    reweighing: list[Weight] = field(default_factory=list)
    local_law_144: list[ImpactTable] = field(default_factory=list)
    adjustment: Adjustment | None = None


@dataclass(frozen=True)
class ModelFindings:
    contract: Contract
    findings: list[Finding]
    answers: Answers
    comparisons: list[Comparison]
    steps: list[Comparison]
    """Of an ordered outcome, the comparisons at every step; those above are among them."""
    measures: list[MeasureComparison]
    notes: list[str]
    attributes: Sequence[AttributeFindings] = ()
    release: ReleaseComparison | None = None
    changes: Sequence[Change] = ()


@dataclass(frozen=True)
class Findings:
    rows: Rows
    models: list[ModelFindings]
    compared_with: str | None = None

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for model in self.models for comparison in model.comparisons]

    @property
    def steps(self) -> list[Comparison]:
        return [comparison for model in self.models for comparison in model.steps]

    @property
    def measures(self) -> list[MeasureComparison]:
        return [gap for model in self.models for gap in model.measures]

    @property
    def versions(self) -> list[VersionComparison]:
        """Each group under the two versions. A reference is listed only if it lost."""
        return [
            gap
            for model in self.models
            if model.release
            for gap in model.release.groups
            if gap.reference is not None or gap.verdict is ReleaseVerdict.WORSE
        ]


def investigate(
    gathered: Gathered,
    choices: Choices,
    other: Gathered | None = None,
    other_name: str | None = None,
) -> Findings:
    """`other` is the data of `--compare`."""
    gathered.require_decisions()
    if other:
        other.require_decisions()
    beside = other.samples if other else [None] * len(gathered.samples)
    pairs = zip(gathered.samples, beside, strict=True)
    return Findings(gathered.rows, [_model(*pair, choices) for pair in pairs], other_name)


def _model(sample: Sample, other: Sample | None, choices: Choices) -> ModelFindings:
    model, seed = sample.model, choices.seed
    wanted = {part.name: wanted_reference(part, choices.rule) for part in model.groupings}
    references, raw_rows = compare_all(sample, wanted, seed) if model.outcome else ({}, [])
    raw_gaps, notes = compare_measures(sample, wanted)
    scale = None
    if model.outcome and model.score_field:
        scale = scale_of(model, sample.breakdown(Facet.SCORE))
    contract = contract_of(sample, references, scale, choices)

    tests = sum(row.judged for row in raw_rows), sum(gap.judged for gap in raw_gaps)
    adjusting = _Adjusting(sample, wanted, tests)
    rows: list[Comparison] = []
    for step in contract.order[1:] if contract.order else (None,):
        at_step = raw_rows if step == contract.step else compare_all(sample, wanted, seed, step)[1]
        rows += adjusting.comparisons(at_step)
    gaps = adjusting.gaps(raw_gaps)
    comparisons = [row for row in rows if row.step == contract.step]
    attributes = []
    for name in wanted:
        details = _details(sample, name, references.get(name), comparisons, scale, choices)
        attributes.append(adjusting.added_to(details))
    release = compare_release(sample, choices.versions, wanted) if choices.versions else None
    changes = []
    if other and model.outcome:
        changes = changes_in(comparisons, contract.references, other, seed)
    found = findings.ranked(
        [
            *findings.of_comparisons(rows, model),
            *findings.of_measures(gaps),
            *adjusting.findings,
            *(findings.of_release(model.name, release) if release else ()),
            *findings.of_changes(changes),
        ]
    )
    notes += [note for one in attributes if one.adjustment for note in one.adjustment.notes]
    notes += on_withheld(found)
    notes = [*notes_on(sample, choices, comparisons, gaps), *notes, *sample.notes]
    strata = {attribute.attribute: attribute.strata for attribute in attributes}
    features = {attribute.attribute: attribute.features for attribute in attributes}
    hidden = hidden_by_references(sample, comparisons)
    evidence = Evidence(rows, gaps, strata, features, release, hidden)
    rows = findings.with_gravest_verdicts(rows, adjusting.findings)
    return ModelFindings(
        contract=contract,
        findings=found,
        answers=answers_for(contract, found, evidence, has_notes=bool(notes)),
        comparisons=[row for row in rows if row.step == contract.step],
        steps=rows if contract.order else [],
        measures=findings.with_gravest_verdicts(gaps, adjusting.findings),
        notes=list(dict.fromkeys(notes)),
        attributes=attributes,
        release=release,
        changes=changes,
    )


class _Adjusting:
    """Fills in the figures like for like, and gathers their findings."""

    def __init__(self, sample: Sample, wanted: Mapping[str, str], tests: tuple[int, int]) -> None:
        """`tests` are the model's comparisons of DI, and those of measures."""
        self.findings: list[Finding] = []
        self._sample, self._wanted, self._tests = sample, wanted, tests
        self._regressions = {
            attribute: Regressions(rows, sample.strata_bins)
            for attribute, rows in sample.controlled.items()
        }
        self._strata: dict[tuple[str, str | None], list[Stratified]] = {}

    def comparisons(self, rows: list[Comparison]) -> Iterator[Comparison]:
        """They must all be at one step."""
        for attribute, its in groupby(rows, lambda row: row.attribute):
            yield from self._with_controls(attribute, self._within_strata(attribute, list(its)))

    def gaps(self, gaps: list[MeasureComparison]) -> list[MeasureComparison]:
        adjusted = []
        for (attribute, _), alike in groupby(gaps, lambda gap: (gap.attribute, gap.field)):
            its, figures = list(alike), Figures()
            if regressions := self._regressions.get(attribute):
                figures = self._figures(its, regressions.of_measure(its), regressions.held_equal)
            for gap in its:
                difference, ci = _of(figures, gap.group)
                adjusted.append(replace(gap, adjusted_difference=difference, adjusted_ci=ci))
        return adjusted

    def added_to(self, details: AttributeFindings) -> AttributeFindings:
        regressions = self._regressions.get(details.attribute)
        strata = self._strata.get((details.attribute, favorable_step(self._sample.model)), [])
        adjustment = regressions.adjustment if regressions else None
        return replace(details, strata=strata, adjustment=adjustment)

    def _within_strata(self, attribute: str, rows: list[Comparison]) -> list[Comparison]:
        model, strata = self._sample.model, known_strata(self._sample, attribute, rows[0].step)
        if strata is None:
            return rows
        held_equal = strata_names(model.strata, self._sample.strata_bins)
        figures = self._figures(rows, within_strata(strata), held_equal)
        harmed = {one.key for one in self.findings if one.is_harm}
        self._strata[attribute, rows[0].step] = []
        for row in [row for row in rows if row.group not in NO_GROUP and row.n]:
            pooled, is_best_off = stratify(row, strata), self._wanted[attribute] == HIGHEST
            self._strata[attribute, row.step].append(pooled)
            found = findings.of_strata(model, row, pooled, held_equal, is_best_off)
            self.findings += [one for one in found if one.key not in harmed]
        return [replace(row, stratified_di=_of(figures, row.group)[0]) for row in rows]

    def _with_controls(self, attribute: str, rows: list[Comparison]) -> Iterator[Comparison]:
        regressions, figures = self._regressions.get(attribute), Figures()
        if regressions and (method := regressions.of_outcome(rows)):
            figures = self._figures(rows, method, list(self._sample.controls))
        for row in rows:
            di, ci = _of(figures, row.group)
            yield replace(row, adjusted_di=di, adjusted_ci=ci)

    def _figures(
        self,
        rows: Sequence[Comparison] | Sequence[MeasureComparison],
        method: Method,
        held_equal: Sequence[str],
    ) -> Figures:
        reference, judged = rows[0].reference or "", [row.group for row in rows if row.judged]
        figures = against = method(reference)
        better = rows[0].better if isinstance(rows[0], MeasureComparison) else None
        tests = float(self._tests[better is not None])
        # Where the reference is the best off, another group may be that like for like.
        if self._wanted[rows[0].attribute] == HIGHEST:
            tests *= max((len(judged) + 1) / 2, 1)
            if ahead := group_ahead(figures, judged, better):
                reference, against = ahead, method(ahead)
        if judged:
            model = self._sample.model
            self.findings += findings.of_adjusted(
                model, rows, against, reference, held_equal, tests
            )
        return figures


def _of(figures: Figures, group: str) -> tuple[float | None, tuple[float, float] | None]:
    figure = figures.get(group)
    return (figure.value, figure.ci) if isinstance(figure, Figure) else (None, None)


def _details(
    sample: Sample,
    name: str,
    reference: Reference | None,
    comparisons: list[Comparison],
    scale: Scale | None,
    choices: Choices,
) -> AttributeFindings:
    """A model without an outcome has no `reference` for DI, and none of these."""
    if reference is None:
        return AttributeFindings(name)
    rows, group = [row for row in comparisons if row.attribute == name], reference.group
    return AttributeFindings(
        attribute=name,
        thresholds=threshold_curves(sample, name, group, scale) if scale and group else [],
        features=rank_features(sample, rows),
        error_rates=error_rates(sample, name, group, choices.seed) if group else [],
        what_ifs=what_ifs(sample, rows, scale) if scale else [],
        reweighing=reweighing(sample, name),
        local_law_144=impact_tables(sample, name, scale, choices.exclude_small),
    )


def published(findings: ModelFindings, sample: Sample) -> ModelFindings:
    """The sentences are written again from the rows that are left, so that they tell no more."""
    comparisons = list(map(_published_row, findings.comparisons))
    steps = list(map(_published_row, findings.steps))
    gaps = list(map(published_gap, findings.measures))
    strata = {attribute.attribute: attribute.strata for attribute in findings.attributes}
    # The raw findings on DI stay as they were, since a row's verdict may be the adjusted one.
    shown = {(row.attribute, row.group) for row in comparisons if row.di is not None}
    of_di = [
        one for one in findings.findings if not one.better and (one.attribute, one.group) in shown
    ]
    hidden = [row for row in steps or comparisons if (row.attribute, row.group) not in shown]
    found = ranked([*of_di, *of_comparisons(hidden, sample.model), *of_measures(gaps)])
    notes = [*notes_on(sample, Choices(), comparisons, gaps), *sample.notes]
    unseen = hidden_by_references(sample, comparisons)
    evidence = Evidence(steps or comparisons, gaps, strata, hidden=unseen)
    answers = answers_for(findings.contract, found, evidence, bool(notes))
    return ModelFindings(findings.contract, found, answers, comparisons, steps, gaps, notes)


def published_gap(gap: MeasureComparison) -> MeasureComparison:
    people = min(gap.n, gap.reference_n)
    if gap.group == RARE or privacy.are_few(people) or not gap.ci:
        verdict = GapVerdict.TOO_FEW if gap.judged else gap.verdict
        return replace(_blanked(gap), verdict=verdict)
    error = (gap.ci[1] - gap.ci[0]) / (2 * Z)
    smd_error = (1 / gap.n + 1 / gap.reference_n) ** 0.5

    def rounded(interval: Interval | None, error: float) -> Interval | None:
        if interval is None:
            return None
        low, high = privacy.figures(interval, people, error).tolist()
        return low, high

    return replace(
        _blanked(gap),
        mean=privacy.figure(gap.mean, people, error),
        reference_mean=privacy.figure(gap.reference_mean, people, error),
        difference=privacy.figure(gap.difference, people, error),
        ci=rounded(gap.ci, error),
        smd=privacy.figure(gap.smd, people, smd_error),
        smd_ci=rounded(gap.smd_ci, smd_error),
        # In full, these two would give the exact means back.
        freedom=gap.freedom and float(f"{gap.freedom:.2g}"),
        p_adjusted=gap.p_adjusted and float(f"{gap.p_adjusted:.1g}"),
    )


def _published_row(row: Comparison) -> Comparison:
    if row.group != RARE and not privacy.are_few(min(row.n, row.reference_n)):
        return row
    verdict = FloorVerdict.TOO_FEW if row.judged else row.verdict
    advice = row.advice if verdict is FloorVerdict.UNDEFINED else ""
    return replace(_blanked(row), verdict=verdict, advice=advice)


def _blanked(row: Row) -> Row:
    blanks: dict[str, Any] = {one.name: None for one in fields(row) if one.name not in _OF_NOBODY}
    return replace(row, **blanks)
