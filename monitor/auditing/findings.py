"""The whole investigation of a sample."""

from dataclasses import dataclass, replace

from monitor.auditing.analyses.changes import Change, changes_in, match_groups
from monitor.auditing.analyses.comparisons import (
    Comparison,
    choose_reference,
    compare_groups,
    with_adjusted_p,
)
from monitor.auditing.analyses.features import FeatureGap, rank_features
from monitor.auditing.analyses.local_law_144 import ImpactTable, impact_tables
from monitor.auditing.analyses.reweighing import Weight, reweighing
from monitor.auditing.analyses.strata import Stratified, stratify
from monitor.auditing.analyses.thresholds import ThresholdCurve, threshold_curves
from monitor.auditing.analyses.truth import ErrorRates, error_rates
from monitor.auditing.analyses.what_ifs import WhatIf, what_ifs
from monitor.auditing.answers import Answers, answers_for
from monitor.auditing.contract import Contract, contract_of
from monitor.auditing.notes import notes_on
from monitor.auditing.sample import Gathered, Sample
from monitor.counting.counter import Rows
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.reasons import MEANINGS
from monitor.counting.thresholds import Scale, scale_of
from monitor.errors import InputError


@dataclass(frozen=True)
class Choices:
    highest: bool = False
    """Divide by the best-off group, whatever the settings name."""
    seed: int = 0
    exclude_small: bool = False
    """From Local Law 144's ratios, the categories under 2%."""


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


@dataclass(frozen=True)
class ModelFindings:
    contract: Contract
    answers: Answers
    comparisons: list[Comparison]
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
        return [comparison for own in self.models for comparison in own.comparisons]


def investigate(gathered: Gathered, choices: Choices) -> Findings:
    _require_decisions(gathered)
    return Findings(gathered.rows, [_model(sample, choices) for sample in gathered.samples])


def set_beside(findings: Findings, other: Gathered, name: str, seed: int) -> Findings:
    _require_decisions(other)
    matches = [
        match
        for own, sample in zip(findings.models, other.samples, strict=True)
        for match in match_groups(own.comparisons, own.contract.references, sample, seed)
    ]
    return replace(findings, compared_with=name, changes=tuple(changes_in(matches)))


def _require_decisions(gathered: Gathered) -> None:
    rows = gathered.rows
    if not rows.counted:
        lines = [f"{gathered.samples[0].source} holds no decision to audit: {rows}"]
        lines += [f"  {own}: {MEANINGS[own]}" for own in rows.rejected if own in MEANINGS]
        raise InputError("\n".join(lines))


def _model(sample: Sample, choices: Choices) -> ModelFindings:
    model = sample.model
    references = {
        own.name: choose_reference(sample, own, choices.highest) for own in model.groupings
    }
    comparisons = with_adjusted_p(
        [
            comparison
            for own in model.groupings
            for comparison in compare_groups(sample, own, references[own.name].group, choices.seed)
        ]
    )
    scale = scale_of(model, sample.breakdown(Facet.SCORE)) if model.score_field else None
    attributes = [
        _attribute(sample, name, reference.group, comparisons, scale, choices)
        for name, reference in references.items()
    ]
    pooled = {(own.attribute, each.group): each.di for own in attributes for each in own.strata}
    comparisons = [
        replace(c, stratified_di=pooled.get((c.attribute, c.group))) for c in comparisons
    ]
    return ModelFindings(
        contract_of(sample, references, scale, choices.seed),
        answers_for(
            model,
            comparisons,
            {own.attribute: own.strata for own in attributes},
            {own.attribute: own.features for own in attributes},
        ),
        comparisons,
        attributes,
        [*notes_on(sample, references), *sample.notes],
    )


def _attribute(
    sample: Sample,
    name: str,
    reference: str | None,
    all_comparisons: list[Comparison],
    scale: Scale | None,
    choices: Choices,
) -> AttributeFindings:
    model = sample.model
    comparisons = [own for own in all_comparisons if own.attribute == name]
    groups = [own for own in comparisons if own.group not in NO_GROUP and own.n]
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
