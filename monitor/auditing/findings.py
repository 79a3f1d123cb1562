"""The whole investigation of a sample."""

from dataclasses import dataclass, replace

from monitor.auditing.answers import Answers, answers_for
from monitor.auditing.comparisons import Comparison, adjusted, choose_reference, compare_groups
from monitor.auditing.contract import Contract, contract_of
from monitor.auditing.features import FeatureGap, rank_features
from monitor.auditing.local_law_144 import ImpactTable, impact_tables
from monitor.auditing.sample import Gathered, Sample
from monitor.auditing.strata import Stratified, stratify
from monitor.auditing.thresholds import ThresholdCurve, threshold_curves
from monitor.auditing.truth import ErrorRates, error_rates
from monitor.auditing.what_ifs import Weight, WhatIf, reweighing, what_ifs
from monitor.counting.counter import Rows
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.thresholds import Scale, scale_of
from monitor.errors import InputError
from monitor.stats.significance import change_p, holm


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
class Change:
    """One comparison, in the audited data and in what it is set beside."""

    model: str
    attribute: str
    group: str
    di: float | None
    n: float
    other_di: float | None
    other_n: float
    p_adjusted: float | None
    """That DI is the same in both; by Holm's method, over all rows."""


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
    """The other data is divided by the same references."""
    _require_decisions(other)
    changes, tests = [], {}
    for mine, sample in zip(findings.models, other.samples, strict=True):
        for grouping in sample.model.groupings:
            own = {c.group: c for c in mine.comparisons if c.attribute == grouping.name}
            totals = sample.breakdown(Facet.TOTAL, grouping.name)
            reference = mine.contract.references[grouping.name].group or ""
            theirs = compare_groups(sample, grouping, totals.spelling(reference), seed)
            spelled = {totals.spelling(group): group for group in own}
            matched = {spelled.get(c.group, c.group): c for c in theirs}
            for group in own | matched:
                first, second = own.get(group), matched.get(group)
                here, there = [(c.di, c.n) if c else (None, 0) for c in (first, second)]
                changes.append(
                    Change(
                        sample.model.name,
                        grouping.name,
                        group,
                        here[0],
                        here[1],
                        there[0],
                        there[1],
                        None,
                    )
                )
                if first and second and None not in (first.di, second.di):
                    p = change_p((first.own, first.other), (second.own, second.other))
                    tests[len(changes) - 1] = 1.0 if p is None else p
    for place, p in zip(tests, holm(list(tests.values())), strict=True):
        changes[place] = replace(changes[place], p_adjusted=p)
    return replace(findings, compared_with=name, changes=tuple(changes))


def _require_decisions(gathered: Gathered) -> None:
    if not gathered.rows.counted:
        source = gathered.samples[0].source
        raise InputError(f"{source} holds no decision to audit: {gathered.rows}")


def _model(sample: Sample, choices: Choices) -> ModelFindings:
    model = sample.model
    references = {
        own.name: choose_reference(sample, own, choices.highest) for own in model.groupings
    }
    comparisons = adjusted(
        [
            comparison
            for own in model.groupings
            for comparison in compare_groups(sample, own, references[own.name][0], choices.seed)
        ]
    )
    scale = scale_of(model, sample.breakdown(Facet.SCORE)) if model.score_field else None
    attributes = [
        _attribute(
            sample, name, reference, [c for c in comparisons if c.attribute == name], scale, choices
        )
        for name, (reference, _) in references.items()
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
        [*_absent_references(sample, references), *sample.notes],
    )


def _attribute(
    sample: Sample,
    name: str,
    reference: str | None,
    comparisons: list[Comparison],
    scale: Scale | None,
    choices: Choices,
) -> AttributeFindings:
    model, groups = sample.model, [c for c in comparisons if c.group not in NO_GROUP and c.n]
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


def _absent_references(sample: Sample, references: dict[str, tuple[str | None, str]]) -> list[str]:
    notes = []
    for name, (reference, _) in references.items():
        groups = sample.breakdown(Facet.TOTAL, name).groups
        if groups and reference not in (None, *groups):
            notes.append(
                f"No decision has {name} = {reference}. Its groups are {', '.join(groups[:20])}."
            )
    return notes
