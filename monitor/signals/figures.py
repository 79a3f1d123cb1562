"""Figures that are exported beside the bands, and raise no alert."""

from collections.abc import Iterator, Mapping

import numpy as np

from monitor.counting.counts import Facet
from monitor.signals import quantities, table
from monitor.signals.cube import Cube, with_whole
from monitor.signals.last_look import window_labels
from monitor.signals.report import (
    GROUP_FAVORABLE,
    LABELS,
    MEASURE_GAP,
    MEASURE_MEAN,
    MEASURE_SMD,
    Keys,
    Labels,
    Metric,
    Reading,
)
from monitor.signals.situation import Situation
from monitor.signals.sources import TOTALS, Source
from monitor.signals.statistic import beside_reference
from monitor.signals.windows import Windows
from monitor.stats.arrays import Floats
from monitor.stats.families import deviation
from monitor.stats.paired import icc_error, paired_icc, paired_kappa
from monitor.stats.rates import Rates, rate_ratio

REVIEWS = Metric("reviews", "Reviewers' verdicts in the window.")
KAPPA = Metric("review_kappa", "Cohen's kappa of the model's and the reviewers' verdicts.")
REVIEW_IMPACT = Metric(
    "review_disparate_impact", "DI among the reviewed cases.", (*LABELS, "stage")
)
ICC = Metric("review_icc", "Of the model's and the reviewers' ratings.", (*LABELS, "form"))
TRUE_OUTCOMES = Metric("true_outcomes", "Decisions whose true outcome is due and known.")
ERROR_RATES = (
    Metric("false_positive_rate", "Favourable decisions among those who did not merit one."),
    Metric("true_positive_rate", "Favourable decisions among those who merited one."),
)

Figures = Iterator[tuple[Metric, Reading]]
Banded = Mapping[Metric, list[Reading]]


def figures_of(situation: Situation, banded: Banded) -> Figures:
    model = situation.model
    if model.outcome:
        cube = _in_windows(situation, TOTALS, model.groups_due)
        n, favorable = cube.sums
        people = np.where(n == 0, np.inf, n)  # none of none tells of nobody
        yield GROUP_FAVORABLE, _reading(situation, cube.keys, favorable, people)
    yield from _of_measures(situation, banded)
    if model.review and model.review.verdict:
        yield from _of_verdicts(situation)
    if model.review and model.review.rating:
        yield from _of_ratings(situation, banded)
    if model.truth:
        cube = _in_windows(situation, quantities.TRUTHS, table.truth_lag(model))
        yield TRUE_OUTCOMES, _reading(situation, cube.keys, cube.sums[:2].sum(0), None)
        for metric, n, granted in zip(ERROR_RATES, cube.sums[:2], cube.sums[2:], strict=True):
            yield metric, _reading(situation, cube.keys, granted / n, n)


def _in_windows(situation: Situation, source: Source, lag: float) -> Cube:
    """The source's sums, with a bucket for each exported window."""
    lengths = situation.schedule.exported
    starts, ends, _ = Windows.all_ending(situation.now - lag, lengths)
    return situation.cube(source, lengths[-1], lag).in_windows(starts, ends)


def _reading(
    situation: Situation, keys: Keys, values: Floats, people: Floats | None, *labels: str
) -> Reading:
    columns = window_labels(situation.schedule.exported, *labels)
    return Reading(Labels(keys, columns), values[None], people)


def _of_measures(situation: Situation, banded: Banded) -> Figures:
    """Each group's mean, and each gap and its band over the pooled standard deviation."""
    fences = situation.state.baseline.fences if situation.state.baseline else {}
    for gap in banded.get(MEASURE_GAP, ()):
        _, field = gap.labels.others[0]
        source = table.moments_of(Facet.measure(field), fences)
        cube = _in_windows(situation, source, situation.model.groups_due)
        n, total, _ = cube.sums
        means = _reading(situation, cube.keys, total / n, n, field)
        yield MEASURE_MEAN, means._replace(error=deviation(cube.sums) / np.sqrt(n))
        group, reference = np.split(beside_reference(cube, situation).sums, 2)
        squares = sum((side[0] - 1) * deviation(side) ** 2 for side in (group, reference))
        pooled = np.sqrt(squares / (group[0] + reference[0] - 2))
        error = None if gap.error is None else gap.error / pooled
        yield MEASURE_SMD, gap._replace(figures=gap.figures / pooled, error=error)


def _of_verdicts(situation: Situation) -> Figures:
    cube = _in_windows(situation, quantities.VERDICTS, situation.model.groups_due)
    everyone = with_whole(cube, situation.model)
    refused, granted, refused_favorable, granted_favorable = everyone.sums
    n, agreed = refused + granted, refused - refused_favorable + granted_favorable
    yield REVIEWS, _reading(situation, everyone.keys, n, None)
    kappa = paired_kappa(n, refused_favorable + granted_favorable, granted, agreed)
    yield KAPPA, _reading(situation, everyone.keys, kappa, n)
    compared = beside_reference(cube, situation)
    group, reference = compared.sums[:4], compared.sums[4:]
    n, reference_n = group[:2].sum(0), reference[:2].sum(0)
    people = np.minimum(n, reference_n)
    for stage, favorable in (("before", slice(2, 4)), ("after", slice(1, 2))):
        granted, reference_granted = group[favorable].sum(0), reference[favorable].sum(0)
        impact = rate_ratio(Rates(granted, n), Rates(reference_granted, reference_n))
        yield REVIEW_IMPACT, _reading(situation, compared.keys, impact, people, stage)


def _of_ratings(situation: Situation, banded: Banded) -> Figures:
    cube = _in_windows(situation, quantities.RATINGS, situation.model.groups_due)
    cube = with_whole(cube, situation.model)
    absolute, consistent = paired_icc(*cube.sums[:6])

    def with_error(values: Floats, form: str) -> Reading:
        reading = _reading(situation, cube.keys, values, cube.sums[0], form)
        return reading._replace(error=icc_error(values, cube.sums[0]))

    reading = with_error(absolute, "ICC(2,1)")
    for disagreement in banded.get(table.DISAGREEMENT, ()):
        # At the window's spread of cases, ICC(2,1) falls as the squared difference rises.
        squared, _, upper = disagreement.figures
        lower = np.maximum(1 - (1 - absolute) / squared * upper, -1)
        reading = reading._replace(figures=np.array([absolute, lower, lower * np.nan]))
    yield ICC, reading
    yield ICC, with_error(consistent, "ICC(3,1)")
