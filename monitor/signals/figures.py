"""Figures that are exported beside the bands, and raise no alert."""

from collections.abc import Iterator, Mapping

import numpy as np

from monitor.counting.counts import Facet
from monitor.signals import quantities, table
from monitor.signals.facets import TOTALS, Source
from monitor.signals.observing import window_labels
from monitor.signals.report import (
    GROUP_FAVORABLE,
    LABELS,
    MEASURE_GAP,
    MEASURE_SMD,
    Keys,
    Labels,
    Metric,
    Series,
)
from monitor.signals.situation import Situation
from monitor.signals.statistic import beside_references
from monitor.signals.timeline import Timeline, with_whole
from monitor.signals.windows import Windows
from monitor.stats.arrays import Floats
from monitor.stats.families import deviation
from monitor.stats.paired import icc_error, paired_icc, paired_kappa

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

Figures = Iterator[tuple[Metric, Series]]
Banded = Mapping[Metric, list[Series]]


def figures_of(situation: Situation, banded: Banded) -> Figures:
    model = situation.model
    if model.outcome:
        line = _in_windows(situation, TOTALS, model.groups_due)
        n, favorable = line.sums
        people = np.where(n == 0, np.inf, n)  # none of none tells of nobody
        yield GROUP_FAVORABLE, _series(situation, line.keys, favorable, people)
    yield from _of_measures(situation, banded)
    if model.review and model.review.verdict:
        yield from _of_verdicts(situation)
    if model.review and model.review.rating:
        yield from _of_ratings(situation, banded)
    if model.truth:
        line = _in_windows(situation, quantities.TRUTHS, table.truth_lag(model))
        yield TRUE_OUTCOMES, _series(situation, line.keys, line.sums[:2].sum(0), None)
        for metric, n, granted in zip(ERROR_RATES, line.sums[:2], line.sums[2:], strict=True):
            yield metric, _series(situation, line.keys, granted / n, n)


def _in_windows(situation: Situation, source: Source, lag: float) -> Timeline:
    """The source's sums, with an entry for each exported window in the place of buckets."""
    lengths, end = situation.schedule.exported, situation.now - lag
    windows, line = Windows.all_ending(end, lengths), situation.timeline(source, lengths[-1], lag)
    sums = np.empty((*line.sums.shape[:2], len(lengths)))
    for rung, start in enumerate(windows.starts.tolist()):
        sums[..., rung] = line.total(start, end)
    return Timeline(windows.rungs, line.keys, sums)


def _series(
    situation: Situation, keys: Keys, values: Floats, people: Floats | None, *labels: str
) -> Series:
    """`values` and `people` are shaped (key, window)."""
    others = window_labels(situation.schedule.exported, *labels)
    return Series(
        Labels(keys, others), values.T.ravel(), None if people is None else people.T.ravel()
    )


def _beside(situation: Situation, line: Timeline) -> tuple[Keys, Floats, Floats]:
    """The groups that are compared, their sums, and their references'."""
    keys, references = beside_references(line.keys, situation)
    return keys, line.of(keys), line.of(references)


def _of_measures(situation: Situation, banded: Banded) -> Figures:
    """Each gap and its band again, over the window's pooled standard deviation."""
    fences = situation.state.baseline.fences if situation.state.baseline else {}
    for gap in banded.get(MEASURE_GAP, ()):
        _, field = gap.labels.others[0]
        source = table.moments_of(Facet.measure(field), fences)
        line = _in_windows(situation, source, situation.model.groups_due)
        _, group, reference = _beside(situation, line)
        squares = sum((side[0] - 1) * deviation(side) ** 2 for side in (group, reference))
        pooled = np.sqrt(squares / (group[0] + reference[0] - 2)).T.ravel()
        band, error = (part if part is None else part / pooled for part in (gap.band, gap.error))
        yield MEASURE_SMD, Series(gap.labels, gap.values / pooled, gap.people, band, error)


def _of_verdicts(situation: Situation) -> Figures:
    line = _in_windows(situation, quantities.VERDICTS, situation.model.groups_due)
    everyone = with_whole(line, situation.model)
    refused, granted, refused_favorable, granted_favorable = everyone.sums
    n, agreed = refused + granted, refused - refused_favorable + granted_favorable
    yield REVIEWS, _series(situation, everyone.keys, n, None)
    kappa = paired_kappa(n, refused_favorable + granted_favorable, granted, agreed)
    yield KAPPA, _series(situation, everyone.keys, kappa, n)
    keys, group, reference = _beside(situation, line)
    n, reference_n = group[:2].sum(0), reference[:2].sum(0)
    for stage, favorable in (("before", slice(2, 4)), ("after", slice(1, 2))):
        impact = (group[favorable].sum(0) / n) / (reference[favorable].sum(0) / reference_n)
        yield REVIEW_IMPACT, _series(situation, keys, impact, np.minimum(n, reference_n), stage)


def _of_ratings(situation: Situation, banded: Banded) -> Figures:
    line = _in_windows(situation, quantities.RATINGS, situation.model.groups_due)
    line = with_whole(line, situation.model)
    absolute, consistent = paired_icc(*line.sums[:6])

    def with_error(values: Floats, form: str) -> Series:
        series = _series(situation, line.keys, values, line.sums[0], form)
        return series._replace(error=icc_error(values, line.sums[0]).T.ravel())

    series = with_error(absolute, "ICC(2,1)")
    for squared in banded.get(quantities.DISAGREEMENT, ()):
        if squared.band is not None:
            # At the window's spread of cases, ICC(2,1) falls as the squared difference rises.
            lower = np.maximum(1 - (1 - series.values) / squared.values * squared.band[1], -1)
            series = series._replace(band=np.array([lower, np.full(len(lower), np.nan)]))
    yield ICC, series
    yield ICC, with_error(consistent, "ICC(3,1)")
