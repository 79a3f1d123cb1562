"""Figures that are exported beside the bands, and raise no alert."""

import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from monitor.config.durations import format_duration
from monitor.counting.bins import bins_of
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, Counts, Facet
from monitor.counting.thresholds import FOLLOWS, scale_of
from monitor.signals import catalog, quantities
from monitor.signals.report import (
    GROUP_FAVORABLE,
    LABELS,
    MEASURE_GAP,
    MEASURE_SMD,
    SMALLEST_SHOWN,
    WHOLE,
    Key,
    Keys,
    Labels,
    Metric,
    Series,
)
from monitor.signals.state import Situation
from monitor.signals.statistic import beside_references
from monitor.signals.timeline import TOTALS, Binned, CountRows, Source, Timeline, places_of
from monitor.signals.windows import Windows
from monitor.stats.arrays import Floats
from monitor.stats.families import deviation
from monitor.stats.paired import paired_icc, paired_kappa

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
PERCENTILE = Metric(
    "score_percentile", "The score that this percent are under.", (*LABELS, "percent")
)
PSI = Metric("score_psi", "The population stability index, over the baseline's deciles.")
AT_THRESHOLD = Metric(
    "disparate_impact_at_threshold", "DI if this were the threshold.", (*LABELS, "threshold")
)

_PERCENTS = (5, 25, 50, 75, 95)
_NEIGHBOURS = np.array([-0.2, -0.1, 0, 0.1, 0.2])
"""Thresholds to show, as changes in the share of favourable decisions."""
_FRESH = 0.05
"""A window's score bins are read again once it has moved, or its size has changed, by this much."""

Figures = Iterator[tuple[Metric, Series]]
Banded = Mapping[Metric, list[Series]]


def figures_of(situation: Situation, banded: Banded) -> Figures:
    model = situation.model
    if model.outcome:
        line = _in_windows(situation, TOTALS, model.groups_due)
        n, favorable = line.sums
        yield (
            GROUP_FAVORABLE,
            _series(situation, line.keys, np.where(n == 0, 0, _hidden(favorable, n))),
        )
    yield from _of_measures(situation, banded)
    if model.review and model.review.verdict:
        yield from _of_verdicts(situation)
    if model.review and model.review.rating:
        yield from _of_ratings(situation, banded)
    if model.truth:
        line = _in_windows(situation, quantities.TRUTHS, catalog.truth_lag(model))
        yield TRUE_OUTCOMES, _series(situation, line.keys, line.sums[:2].sum(0))
        for metric, n, granted in zip(ERROR_RATES, line.sums[:2], line.sums[2:], strict=True):
            yield metric, _series(situation, line.keys, _hidden(granted / n, n))


def _exported(situation: Situation, lag: float) -> Windows:
    lengths = np.array(situation.schedule.exported, float)
    return Windows.ending(
        np.full(len(lengths), situation.now - lag), np.arange(len(lengths)), lengths
    )


def _in_windows(situation: Situation, source: Source, lag: float) -> Timeline:
    """With one entry for each exported window in the place of buckets."""
    line, windows = (
        situation.timeline(source, situation.schedule.exported[-1], lag),
        _exported(situation, lag),
    )
    line = line.between(windows.starts[-1], situation.now - lag)
    holds = line.times[:, None] >= windows.starts
    return Timeline(windows.rungs, line.keys, line.sums @ holds)


def _series(situation: Situation, keys: Keys, values: Floats, *labels: str) -> Series:
    """From values shaped (key, window)."""
    others = tuple((format_duration(length), *labels) for length in situation.schedule.exported)
    return Series(Labels(keys, others), values.T.ravel())


def _hidden(values: Floats, *sizes: Floats) -> Floats:
    """Without those that would tell of a few people."""
    return np.where(np.min(sizes, axis=0) < SMALLEST_SHOWN, np.nan, values)


def _beside(situation: Situation, line: Timeline) -> tuple[Keys, Floats, Floats]:
    keys, others = beside_references(
        situation.model, line.keys, tuple(situation.references.items())
    )
    return keys, line.of(keys), line.of(others)


def _of_measures(situation: Situation, banded: Banded) -> Figures:
    """Each gap and its band again, over the window's pooled standard deviation."""
    baseline = situation.state.baseline
    for gap in banded.get(MEASURE_GAP, ()):
        source = catalog.moments_of(
            Facet.measure(gap.labels.others[0][1]), baseline.fences if baseline else {}
        )
        line = _in_windows(situation, source, situation.model.groups_due)
        _, group, reference = _beside(situation, line)
        squares = sum((side[0] - 1) * deviation(side) ** 2 for side in (group, reference))
        pooled = np.sqrt(squares / (group[0] + reference[0] - 2)).T.ravel()
        yield (
            MEASURE_SMD,
            Series(
                gap.labels, gap.values / pooled, None if gap.band is None else gap.band / pooled
            ),
        )


def _of_verdicts(situation: Situation) -> Figures:
    line = _in_windows(situation, quantities.VERDICTS, situation.model.groups_due)
    everyone = quantities.with_whole(line, situation.model)
    refused, granted, refused_favorable, granted_favorable = everyone.sums
    n, agreed = refused + granted, refused - refused_favorable + granted_favorable
    yield REVIEWS, _series(situation, everyone.keys, n)
    kappa = paired_kappa(n, refused_favorable + granted_favorable, granted, agreed)
    yield KAPPA, _series(situation, everyone.keys, _hidden(kappa, n))
    keys, *sides = _beside(situation, line)
    sizes = [side[:2].sum(0) for side in sides]
    for stage, terms in (("before", [2, 3]), ("after", [1])):
        rate, reference_rate = (
            side[terms].sum(0) / size for side, size in zip(sides, sizes, strict=True)
        )
        yield REVIEW_IMPACT, _series(situation, keys, _hidden(rate / reference_rate, *sizes), stage)


def _of_ratings(situation: Situation, banded: Banded) -> Figures:
    line = _in_windows(situation, quantities.RATINGS, situation.model.groups_due)
    line = quantities.with_whole(line, situation.model)
    absolute, consistent = (_hidden(icc, line.sums[0]) for icc in paired_icc(*line.sums[:6]))
    series = _series(situation, line.keys, absolute, "ICC(2,1)")
    for squared in banded.get(quantities.DISAGREEMENT, ()):
        if squared.band is not None:
            # At the window's spread of cases, ICC(2,1) falls as the squared difference rises.
            lower = np.maximum(1 - (1 - series.values) / squared.values * squared.band[1], -1)
            series = series._replace(band=np.array([lower, np.full(len(lower), np.nan)]))
    yield ICC, series
    yield ICC, _series(situation, line.keys, consistent, "ICC(3,1)")


class ScoreFigures:
    """Percentiles, PSI and DI at other thresholds. They read every bin, so are kept a while."""

    def __init__(self) -> None:
        self._kept: dict[float, tuple[object, list[tuple[Metric, Series]]]] = {}

    def of(self, situation: Situation) -> Figures:
        model, baseline = situation.model, situation.state.baseline
        if not model.score_field:
            return
        # Models take their turns at different times, or one evaluation would read all their weeks.
        turn = zlib.crc32(model.name.encode()) / 2**32
        windows = _exported(situation, model.groups_due)
        for length, start, end in zip(situation.schedule.exported, *windows[:2], strict=True):
            size = situation.decisions.total(start, end)[0, 0]
            moved, grown = end / length / _FRESH + turn, np.log1p(max(size, 0)) / _FRESH + turn
            stamp = baseline and baseline.version, moved // 1, grown // 1
            if self._kept.get(length, (None,))[0] != stamp:
                counts = situation.counts.summed(Facet.SCORE, start, end)
                self._kept[length] = (
                    stamp,
                    list(_of_scores(situation, counts, format_duration(length))),
                )
            yield from self._kept[length][1]


def _of_scores(situation: Situation, counts: Counts, window: str) -> Figures:
    model, baseline = situation.model, situation.state.baseline
    for number, grouping in enumerate(model.groupings):
        scores = Breakdown.of(counts, grouping.name)
        if scores.moments is None or not scores.n.any():
            continue
        keys, n, moments = (
            tuple(Key(grouping.name, group) for group in scores.groups),
            scores.n,
            scores.moments,
        )
        if number == 0:
            keys, n = (*keys, WHOLE), np.vstack([n, n.sum(0)])
            moments = np.concatenate([moments, moments.sum(1, keepdims=True)], axis=1)
        percentiles = bins_of(model, Facet.SCORE).percentiles(scores.levels, n, moments, _PERCENTS)
        labels = Labels(keys, tuple((window, str(percent)) for percent in _PERCENTS))
        yield PERCENTILE, Series(labels, _hidden(percentiles, n.sum(1)).ravel())
        yield from _at_thresholds(situation, grouping.name, scores, window)
    # Scores that nearly all share one bin have no deciles to tell apart.
    if baseline and (deciles := baseline.deciles) and len(deciles.edges) > 2 and len(counts):
        line = Binned(Facet.SCORE, edges=tuple(deciles.edges.tolist())).timeline(
            CountRows.of(counts)
        )
        line = quantities.with_whole(line, model)
        now, places = line.sums[..., 0].T, places_of(deciles.keys, line.keys)
        index = np.where(places >= 0, _stability_index(now, deciles.counts[places]), np.nan)
        yield PSI, Series(Labels(line.keys, ((window,),)), _hidden(index, now.sum(1)))


def _stability_index(now: Floats, then: Floats) -> Floats:
    """Of each row, over the deciles that hold anything."""
    used = (now + then) != 0
    first, second = ((n + 0.5) / ((n + 0.5) * used).sum(1)[:, None] for n in (now, then))
    index: Floats = ((first - second) * np.log(first / second) * used).sum(1)
    return index


def _at_thresholds(situation: Situation, attribute: str, scores: Breakdown, window: str) -> Figures:
    scale, reference = scale_of(situation.model, scores), situation.references.get(attribute)
    if (
        scale is None
        or scale.live is None
        or scale.agreement < FOLLOWS
        or reference not in scores.groups
    ):
        return
    scores = scores.onto(scale.levels)
    everyone = scale.granted(scores.everyone)
    shares = everyone.favorable / everyone.n
    nearest = abs(shares - (shares[scale.live] + _NEIGHBOURS)[:, None]).argmin(1)
    near, sizes = sorted({*nearest.tolist(), scale.live}), scores.n.sum(1, keepdims=True)
    rates = _hidden(scores.n.cumsum(1)[:, near] / sizes, sizes)
    ratios = rates / rates[scores.groups.index(reference)]
    rows = [row for row, group in enumerate(scores.groups) if group not in (reference, *NO_GROUP)]
    keys = tuple(Key(attribute, scores.groups[row]) for row in rows)
    others = tuple((window, f"{scale.thresholds[index]:g}") for index in near)
    yield AT_THRESHOLD, Series(Labels(keys, others), ratios[rows].T.ravel())
