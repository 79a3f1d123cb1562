"""An audit's findings as the daemon may show them, in a model card or a period's report."""

from dataclasses import fields, replace
from typing import Any

from monitor.auditing.analyses.comparisons import Comparison, FloorVerdict
from monitor.auditing.analyses.measures import GapVerdict, MeasureComparison
from monitor.auditing.answers import Evidence, answers_for
from monitor.auditing.findings import Row, of_comparisons, of_measures, ranked
from monitor.auditing.investigation import ModelFindings
from monitor.auditing.notes import notes_on
from monitor.auditing.question import Choices
from monitor.auditing.sample import Sample
from monitor.counting.counts import RARE
from monitor.signals import privacy
from monitor.stats.intervals import Interval, Z

_OF_NOBODY = (
    "model", "attribute", "group", "reference", "step", "field", "better",
    "n", "reference_n", "missing", "absurd", "verdict",
)  # fmt: skip
"""The fields of a row that tell nothing of what anybody got. Any other is blanked for a few."""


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
    evidence = Evidence(steps or comparisons, gaps, strata)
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
