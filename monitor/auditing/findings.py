"""The whole investigation of a sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from monitor.auditing.analyses.changes import Change, changes_in, match_groups
from monitor.auditing.analyses.comparisons import (
    HIGHEST,
    Comparison,
    Reference,
    at_step,
    choose_reference,
    compare_groups,
    with_adjusted_p,
)
from monitor.auditing.analyses.controls import Adjustment, adjust
from monitor.auditing.analyses.features import FeatureGap, rank_features
from monitor.auditing.analyses.local_law_144 import ImpactTable, impact_tables
from monitor.auditing.analyses.measures import MeasureComparison, measure_gaps, with_verdicts
from monitor.auditing.analyses.reweighing import Weight, reweighing
from monitor.auditing.analyses.strata import Stratified, stratify
from monitor.auditing.analyses.thresholds import ThresholdCurve, threshold_curves
from monitor.auditing.analyses.truth import ErrorRates, error_rates
from monitor.auditing.analyses.versions import ReleaseComparison, VersionComparison, compare_release
from monitor.auditing.analyses.what_ifs import WhatIf, what_ifs
from monitor.auditing.answers import Answers, answers_for
from monitor.auditing.contract import Contract, contract_of
from monitor.auditing.notes import notes_on
from monitor.auditing.sample import Choices, Gathered, Sample
from monitor.counting.breakdown import Breakdown
from monitor.counting.counter import Rows
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.reasons import MEANINGS
from monitor.counting.thresholds import Scale, scale_of
from monitor.errors import InputError
from monitor.stats.releases import ReleaseVerdict


@dataclass(frozen=True)
class AttributeFindings:
    attribute: str
    strata: list[Stratified]
    thresholds: list[ThresholdCurve]
    features: list[FeatureGap]
    error_rates: list[ErrorRates]
    what_ifs: list[WhatIf]
    reweighing: list[Weight]
    local_law_144: list[ImpactTable]
    adjustment: Adjustment | None = None


@dataclass(frozen=True)
class ModelFindings:
    contract: Contract
    answers: Answers
    comparisons: list[Comparison]
    steps: list[Comparison]
    """Of an ordered outcome, the comparisons at every step; those above are among them."""
    measures: list[MeasureComparison]
    release: ReleaseComparison | None
    attributes: list[AttributeFindings]
    notes: list[str]


@dataclass(frozen=True)
class Findings:
    rows: Rows
    models: list[ModelFindings]
    compared_with: str | None = None
    changes: tuple[Change, ...] = ()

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
        """Like `comparisons`, without the references, unless it is they who lost."""
        return [
            gap
            for model in self.models
            if model.release
            for gap in model.release.groups
            if gap.reference is not None or gap.verdict is ReleaseVerdict.WORSE
        ]


def investigate(gathered: Gathered, choices: Choices) -> Findings:
    _require_decisions(gathered)
    return Findings(gathered.rows, [_model(sample, choices) for sample in gathered.samples])


def set_beside(findings: Findings, other: Gathered, name: str, seed: int) -> Findings:
    _require_decisions(other)
    matches = [
        match
        for model, sample in zip(findings.models, other.samples, strict=True)
        if sample.model.outcome
        for match in match_groups(model.comparisons, model.contract.references, sample, seed)
    ]
    return replace(findings, compared_with=name, changes=tuple(changes_in(matches)))


def _require_decisions(gathered: Gathered) -> None:
    rows = gathered.rows
    if rows.counted:
        return
    lines = [f"{gathered.samples[0].source} holds no decision to audit: {rows}"]
    for reason in rows.rejected:
        example = gathered.examples.get(reason)
        if reason in MEANINGS:
            lines.append(
                f"  {reason}: {MEANINGS[reason]}" + (f" One is {example!r}." if example else "")
            )
    raise InputError("\n".join(lines))


def _model(sample: Sample, choices: Choices) -> ModelFindings:
    model = sample.model
    wanted = {
        grouping.name: choices.reference or grouping.reference or grouping.reference_rule or HIGHEST
        for grouping in model.groupings
    }
    references: dict[str, Reference] = {}
    comparisons: list[Comparison] = []
    if model.outcome:
        totals = {name: sample.breakdown(Facet.TOTAL, name) for name in wanted}
        references, comparisons = _compare(sample, totals, wanted, choices.seed)
    measures, measure_notes = _measures(sample, wanted)
    scale = None
    if model.outcome and model.score_field:
        scale = scale_of(model, sample.breakdown(Facet.SCORE))
    attributes, adjusted, adjusted_measures = [], [], []
    for name in wanted:
        rows = [row for row in comparisons if row.attribute == name]
        gaps = [gap for gap in measures if gap.attribute == name]
        attribute = AttributeFindings(name, [], [], [], [], [], [], [])
        if model.outcome:
            attribute = _attribute(sample, name, references[name].group, rows, scale, choices)
        pooled = {stratified.group: stratified.di for stratified in attribute.strata}
        rows = [replace(row, stratified_di=pooled.get(row.group)) for row in rows]
        if name in sample.records:
            rows, gaps, adjustment = adjust(sample.records[name], rows, gaps)
            attribute = replace(attribute, adjustment=adjustment)
        attributes.append(attribute)
        adjusted += rows
        adjusted_measures += gaps
    contract = contract_of(sample, references, scale, choices.seed)
    adjusted = [replace(row, step=contract.step) for row in adjusted]
    steps = [
        row
        for step in contract.order[1:]
        for row in (adjusted if step == contract.step else _at_step(sample, contract, step, wanted))
    ]
    release = compare_release(sample, choices.versions, wanted) if choices.versions else None
    answers = answers_for(
        contract,
        steps or adjusted,
        adjusted_measures,
        release,
        {attribute.attribute: attribute.strata for attribute in attributes},
        {attribute.attribute: attribute.features for attribute in attributes},
    )
    notes = [*notes_on(sample, choices, adjusted, adjusted_measures), *measure_notes]
    notes += [note for part in attributes if part.adjustment for note in part.adjustment.notes]
    notes = list(dict.fromkeys([*notes, *sample.notes]))
    return ModelFindings(
        contract, answers, adjusted, steps, adjusted_measures, release, attributes, notes
    )


def _compare(
    sample: Sample, totals: Mapping[str, Breakdown], wanted: Mapping[str, str], seed: int
) -> tuple[dict[str, Reference], list[Comparison]]:
    model, references, comparisons = sample.model, {}, []
    for grouping in model.groupings:
        name = grouping.name
        references[name] = choose_reference(totals[name], wanted[name], model.min_sample)
        overlap = sample.breakdown(Facet.OVERLAP, name)
        comparisons += compare_groups(
            model, grouping, totals[name], references[name], seed, overlap
        )
    return references, with_adjusted_p(comparisons, references)


def _at_step(
    sample: Sample, contract: Contract, step: str, wanted: Mapping[str, str]
) -> list[Comparison]:
    totals = {
        name: at_step(sample.breakdown(Facet.OUTCOME, name), contract.order, step)
        for name in wanted
    }
    # How probabilities overlap is counted only for the favourable outcome.
    _, comparisons = _compare(replace(sample, counts={}), totals, wanted, contract.seed)
    return [replace(comparison, step=step) for comparison in comparisons]


def _measures(
    sample: Sample, wanted: Mapping[str, str]
) -> tuple[list[MeasureComparison], list[str]]:
    model, gaps, notes = sample.model, [], []
    for measure in model.measures:
        for grouping in model.groupings:
            name = grouping.name
            counts = sample.breakdown(Facet.measure(measure.field), name)
            found, said = measure_gaps(model, name, measure, counts, wanted[name])
            gaps += found
            notes += said if len(grouping.parts) == 1 else []
    return with_verdicts(gaps), notes


def _attribute(
    sample: Sample,
    name: str,
    reference: str | None,
    comparisons: list[Comparison],
    scale: Scale | None,
    choices: Choices,
) -> AttributeFindings:
    model = sample.model
    groups = [row for row in comparisons if row.group not in NO_GROUP and row.n]
    strata = sample.breakdown(Facet.STRATUM, name) if model.strata else None
    return AttributeFindings(
        name,
        [stratify(comparison, strata) for comparison in groups] if strata else [],
        threshold_curves(sample, name, reference, scale) if scale and reference else [],
        rank_features(sample, comparisons),
        error_rates(sample, name, reference, choices.seed) if model.truth and reference else [],
        what_ifs(sample, comparisons, scale) if scale else [],
        reweighing(sample, name),
        impact_tables(sample, name, scale, choices.exclude_small),
    )
