"""Runs the analyses on each model's sample, and ranks what they find."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from monitor.auditing import findings
from monitor.auditing.analyses.changes import Change, changes_in
from monitor.auditing.analyses.comparisons import Comparison, compare_all
from monitor.auditing.analyses.features import FeatureGap, rank_features
from monitor.auditing.analyses.like_for_like import (
    Adjustment,
    Figure,
    Figures,
    Method,
    Regressions,
    best_off,
    within_strata,
)
from monitor.auditing.analyses.local_law_144 import ImpactTable, impact_tables
from monitor.auditing.analyses.measures import MeasureComparison, compare_measures
from monitor.auditing.analyses.strata import Stratified, known_strata, strata_names, stratify
from monitor.auditing.analyses.truth import ErrorRates, error_rates
from monitor.auditing.analyses.versions import ReleaseComparison, VersionComparison, compare_release
from monitor.auditing.analyses.what_ifs import (
    ThresholdCurve,
    Weight,
    WhatIf,
    reweighing,
    threshold_curves,
    what_ifs,
)
from monitor.auditing.answers import Answers, Evidence, answers_for
from monitor.auditing.contract import Contract, contract_of
from monitor.auditing.findings import Finding
from monitor.auditing.notes import notes_on, on_withheld
from monitor.auditing.question import Choices
from monitor.auditing.sample import Gathered, Sample, favorable_step
from monitor.counting.counter import Rows
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.references import HIGHEST, Reference, wanted_reference
from monitor.counting.thresholds import Scale, scale_of
from monitor.stats.releases import ReleaseVerdict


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
    evidence = Evidence(rows, gaps, strata, features, release)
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
            if ahead := best_off(figures, judged, better):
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
