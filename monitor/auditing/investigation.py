"""Runs the analyses on each model's sample, and ranks what they find."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from monitor.auditing import findings
from monitor.auditing.analyses.changes import Change, changes_in
from monitor.auditing.analyses.comparisons import (
    Comparison,
    FloorVerdict,
    GroupComparisons,
    compare_all,
)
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
from monitor.auditing.analyses.measures import GapVerdict, MeasureComparison, compare_measures
from monitor.auditing.analyses.strata import Stratified, known_strata, stratify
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
from monitor.auditing.findings import Finding, gravest_verdict
from monitor.auditing.notes import notes_on
from monitor.auditing.question import Choices
from monitor.auditing.sample import Gathered, Sample
from monitor.counting.counter import Rows
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.references import HIGHEST, wanted_reference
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
    wanted = {part.name: wanted_reference(part, choices.reference) for part in model.groupings}
    compared = compare_all(sample, wanted, seed) if model.outcome else GroupComparisons({}, [])
    raw_gaps, notes = compare_measures(sample, wanted)
    scale = None
    if model.outcome and model.score_field:
        scale = scale_of(model, sample.breakdown(Facet.SCORE))
    contract = contract_of(sample, compared.references, scale, choices)

    tests = sum(row.judged for row in compared.comparisons), sum(gap.judged for gap in raw_gaps)
    attributes, comparisons, gaps, adjusted = [], [], [], []
    for name in wanted:
        rows = [row for row in compared.comparisons if row.attribute == name]
        attribute = AttributeFindings(name)
        if model.outcome:
            attribute = _details(
                sample, name, compared.references[name].group, rows, scale, choices
            )
        adjusting = _Adjusting(sample, name, wanted[name], tests)
        comparisons += adjusting.comparisons(rows)
        for measure in contract.measures:
            gaps += adjusting.gaps(
                [g for g in raw_gaps if (g.attribute, g.field) == (name, measure)]
            )
        attributes.append(replace(attribute, adjustment=adjusting.adjustment))
        adjusted += adjusting.findings
        notes += adjusting.notes

    steps: list[Comparison] = []
    for step in contract.order[1:]:
        if step == contract.step:
            steps += comparisons
            continue
        rows = compare_all(sample, wanted, seed, step).comparisons
        for name in wanted:
            adjusting = _Adjusting(sample.at_steps.get(step, sample), name, wanted[name], tests)
            its = [row for row in rows if row.attribute == name]
            steps += adjusting.comparisons(its) if step in sample.at_steps else its
            adjusted += adjusting.findings
            notes += adjusting.notes
    undecided = list({one.key: one for one in findings.of_undecided(comparisons, sample)}.values())
    notes += [f"The figures of {one.group} may mislead: {one.why}." for one in undecided]
    release = compare_release(sample, choices.versions, wanted) if choices.versions else None
    changes = []
    if other and model.outcome:
        changes = changes_in(comparisons, contract.references, other, seed)
    doubted = {(one.attribute, one.group) for one in undecided}
    raw = findings.of_comparisons(steps or comparisons, model)
    found = findings.ranked(
        [
            *(one for one in raw if one.verdict != "clear" or one.key[:2] not in doubted),
            *findings.of_measures(gaps),
            *adjusted,
            *undecided,
            *(findings.of_release(model.name, release) if release else ()),
            *findings.of_changes(changes),
        ]
    )
    notes = [*notes_on(sample, choices, comparisons, gaps), *notes, *sample.notes]
    strata = {attribute.attribute: attribute.strata for attribute in attributes}
    features = {attribute.attribute: attribute.features for attribute in attributes}
    evidence = Evidence(steps or comparisons, gaps, strata, features, release)

    def settled(row: Comparison) -> Comparison:
        verdict = FloorVerdict(gravest_verdict(row, adjusted))
        is_doubted = verdict is FloorVerdict.CLEAR and (row.attribute, row.group) in doubted
        return replace(row, verdict=FloorVerdict.INCONCLUSIVE if is_doubted else verdict)

    return ModelFindings(
        contract=contract,
        findings=found,
        answers=answers_for(contract, found, evidence, has_notes=bool(notes)),
        comparisons=list(map(settled, comparisons)),
        steps=list(map(settled, steps)),
        measures=[replace(gap, verdict=GapVerdict(gravest_verdict(gap, adjusted))) for gap in gaps],
        notes=list(dict.fromkeys(notes)),
        attributes=attributes,
        release=release,
        changes=changes,
    )


class _Adjusting:
    """Fills in one attribute's adjusted figures, and gathers their findings."""

    def __init__(self, sample: Sample, attribute: str, wanted: str, tests: tuple[int, int]) -> None:
        """`tests` are the model's comparisons of DI, and those of measures."""
        self.findings: list[Finding] = []
        self._sample, self._attribute, self._wanted = sample, attribute, wanted
        self._tests = tests
        self._rows = sample.controlled.get(attribute)
        self._regressions = self._rows and Regressions(self._rows, sample.strata_bins)
        self.adjustment = self._regressions.adjustment if self._regressions else None

    @property
    def notes(self) -> list[str]:
        notes = list(self.adjustment.notes if self.adjustment else ())
        for one in self.findings:
            if one.why:
                figure = f"gap in {one.quantity}" if one.better else "DI"
                notes.append(f"{one.group} has no adjusted {figure}: {one.why}.")
        return notes

    def comparisons(self, rows: list[Comparison]) -> list[Comparison]:
        model, binned = self._sample.model, self._sample.strata_bins
        if rows and model.strata:
            strata = known_strata(self._sample, self._attribute)
            held_equal = [f"band of {name}" if name in binned else name for name in model.strata]
            figures = self._figures(rows, within_strata(strata), held_equal)
            harmed = {one.group for one in self.findings if one.is_harm}
            self.findings += [
                one
                for row in rows
                for one in findings.of_strata(
                    model, row, stratify(row, strata), held_equal, self._wanted == HIGHEST
                )
                if one.group not in harmed
            ]
            rows = [replace(row, stratified_di=_of(figures, row.group)[0]) for row in rows]
        if rows and self._regressions and self._sample.controls:
            method = self._regressions.of_outcome(rows)
            figures = self._figures(rows, method, list(self._sample.controls))
            for place, row in enumerate(rows):
                di, ci = _of(figures, row.group)
                rows[place] = replace(row, adjusted_di=di, adjusted_ci=ci)
        return rows

    def gaps(self, gaps: list[MeasureComparison]) -> list[MeasureComparison]:
        """They must all be in one measure."""
        if gaps and self._rows and self._regressions:
            held_equal = list({**self._rows.controls, **self._rows.strata})
            figures = self._figures(gaps, self._regressions.of_measure(gaps), held_equal)
            for place, gap in enumerate(gaps):
                difference, ci = _of(figures, gap.group)
                gaps[place] = replace(gap, adjusted_difference=difference, adjusted_ci=ci)
        return gaps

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
        if self._wanted == HIGHEST:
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
    reference: str | None,
    comparisons: list[Comparison],
    scale: Scale | None,
    choices: Choices,
) -> AttributeFindings:
    model = sample.model
    groups = [row for row in comparisons if row.group not in NO_GROUP and row.n]
    strata = known_strata(sample, name) if model.strata else None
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
