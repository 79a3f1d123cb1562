"""Runs every analysis on a sample, and holds what they found."""

from dataclasses import dataclass, field, replace

from monitor.auditing.analyses.changes import Change, Match, changes_in, match_groups
from monitor.auditing.analyses.comparisons import Comparison, GroupComparisons, compare_all
from monitor.auditing.analyses.controls import Adjustment, adjust
from monitor.auditing.analyses.features import FeatureGap, rank_features
from monitor.auditing.analyses.local_law_144 import ImpactTable, impact_tables
from monitor.auditing.analyses.measures import MeasureComparison, compare_measures
from monitor.auditing.analyses.reweighing import Weight, reweighing
from monitor.auditing.analyses.strata import Stratified, stratify
from monitor.auditing.analyses.thresholds import ThresholdCurve, threshold_curves
from monitor.auditing.analyses.truth import ErrorRates, error_rates
from monitor.auditing.analyses.versions import ReleaseComparison, VersionComparison, compare_release
from monitor.auditing.analyses.what_ifs import WhatIf, what_ifs
from monitor.auditing.answers import Answers, answers_for
from monitor.auditing.contract import Contract, contract_of
from monitor.auditing.notes import notes_on
from monitor.auditing.question import Choices
from monitor.auditing.sample import Gathered, Sample
from monitor.counting.counter import Rows
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.references import wanted_reference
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
        """Each group under the two versions. A reference is listed only if it lost."""
        return [
            gap
            for model in self.models
            if model.release
            for gap in model.release.groups
            if gap.reference is not None or gap.verdict is ReleaseVerdict.WORSE
        ]


def investigate(gathered: Gathered, choices: Choices) -> Findings:
    gathered.require_decisions()
    return Findings(gathered.rows, [_model(sample, choices) for sample in gathered.samples])


def set_beside(findings: Findings, other: Gathered, name: str, seed: int) -> Findings:
    """Adds how each DI differs from that in other data, for `--compare`."""
    other.require_decisions()
    matches: list[Match] = []
    for model, sample in zip(findings.models, other.samples, strict=True):
        if sample.model.outcome:
            matches += match_groups(model.comparisons, model.contract.references, sample, seed)
    return replace(findings, compared_with=name, changes=tuple(changes_in(matches)))


def _model(sample: Sample, choices: Choices) -> ModelFindings:
    model, seed = sample.model, choices.seed
    wanted = {part.name: wanted_reference(part, choices.reference) for part in model.groupings}
    compared = compare_all(sample, wanted, seed) if model.outcome else GroupComparisons({}, [])
    raw_gaps, measure_notes = compare_measures(sample, wanted)
    scale = None
    if model.outcome and model.score_field:
        scale = scale_of(model, sample.breakdown(Facet.SCORE))

    attributes, comparisons, gaps, control_notes = [], [], [], []
    for name in wanted:
        its_rows = [row for row in compared.comparisons if row.attribute == name]
        its_gaps = [gap for gap in raw_gaps if gap.attribute == name]
        attribute = AttributeFindings(name)
        if model.outcome:
            reference = compared.references[name].group
            attribute = _attribute(sample, name, reference, its_rows, scale, choices)
        like_for_like = {pooled.group: pooled.di for pooled in attribute.strata}
        its_rows = [replace(row, stratified_di=like_for_like.get(row.group)) for row in its_rows]
        if name in sample.controlled:
            its_rows, its_gaps, adjustment = adjust(sample.controlled[name], its_rows, its_gaps)
            attribute = replace(attribute, adjustment=adjustment)
            control_notes += adjustment.notes
        attributes.append(attribute)
        comparisons += its_rows
        gaps += its_gaps

    contract = contract_of(sample, compared.references, scale, seed)
    steps: list[Comparison] = []
    for step in contract.order[1:]:
        if step == contract.step:
            steps += comparisons
        else:
            steps += compare_all(sample, wanted, seed, step).comparisons
    release = compare_release(sample, choices.versions, wanted) if choices.versions else None
    answers = answers_for(
        contract,
        comparisons=steps or comparisons,
        gaps=gaps,
        release=release,
        strata={attribute.attribute: attribute.strata for attribute in attributes},
        features={attribute.attribute: attribute.features for attribute in attributes},
    )
    general_notes = notes_on(sample, choices, comparisons, gaps)
    return ModelFindings(
        contract=contract,
        answers=answers,
        comparisons=comparisons,
        steps=steps,
        measures=gaps,
        release=release,
        attributes=attributes,
        notes=list(dict.fromkeys([*general_notes, *measure_notes, *control_notes, *sample.notes])),
    )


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
    errors = error_rates(sample, name, reference, choices.seed) if model.truth and reference else []
    return AttributeFindings(
        attribute=name,
        strata=[stratify(comparison, strata) for comparison in groups] if strata else [],
        thresholds=threshold_curves(sample, name, reference, scale) if scale and reference else [],
        features=rank_features(sample, comparisons),
        error_rates=errors,
        what_ifs=what_ifs(sample, comparisons, scale) if scale else [],
        reweighing=reweighing(sample, name),
        local_law_144=impact_tables(sample, name, scale, choices.exclude_small),
    )
