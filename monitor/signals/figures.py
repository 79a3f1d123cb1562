"""Figures that are exported beside the bands, and raise no alert."""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.counting.breakdown import FOLLOWS, Breakdown, scale_of
from monitor.counting.counts import NO_GROUP, CountRows, Facet
from monitor.counting.decisions import bins_of
from monitor.signals import quantities, table
from monitor.signals.cube import TOTALS, Binned, Cube, Source, places_of, with_whole
from monitor.signals.last_look import window_labels
from monitor.signals.report import (
    GROUP_FAVORABLE,
    LABELS,
    MEASURE_GAP,
    MEASURE_MEAN,
    MEASURE_SMD,
    WHOLE,
    Key,
    Keys,
    Labels,
    Metric,
    Reading,
)
from monitor.signals.rhythm import turn_of
from monitor.signals.rules import Situation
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
"""A window is read again once it has moved by this share, or its decisions by twice that."""
_SHARE_OF_TIME = 0.01
_LEAST_SECONDS = 0.15
"""When an evaluation has spent this on reading bins, further models wait for the next."""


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


class _Kept(NamedTuple):
    stamp: object
    start: float
    decisions: float
    figures: list[tuple[Metric, Reading]]


class ScoreFigures:
    """Every model's figures. They raise no alert and take every bin, so they are kept a while."""

    def __init__(self, evaluate_every: float) -> None:
        self._kept: dict[str, dict[float, _Kept]] = {}
        self._allowed = max(_SHARE_OF_TIME * evaluate_every, _LEAST_SECONDS)
        self._spent = 0.0
        self._served: set[str] = set()
        """The models that have had their turn in this round, which may last several evaluations."""
        self._is_round_over = True

    def begin_evaluation(self) -> None:
        if self._is_round_over:
            self._served.clear()
        self._spent, self._is_round_over = 0, True

    def of(self, situation: Situation) -> Figures:
        name = situation.model.name
        by_length = self._kept.setdefault(name, {})
        if situation.model.score_field and name not in self._served:
            if self._spent < self._allowed:
                self._served.add(name)
                self._refresh(situation, by_length)
            else:
                self._is_round_over = False
        for kept in by_length.values():
            yield from kept.figures

    def _refresh(self, situation: Situation, by_length: dict[float, _Kept]) -> None:
        model, baseline = situation.model, situation.state.baseline
        lengths, end = situation.schedule.exported, situation.now - model.groups_due

        def decisions_since(start: float) -> float:
            return float(situation.decisions.total(start, end)[0, 0])

        def has_grown(kept: _Kept) -> bool:
            gained = abs(decisions_since(kept.start) - kept.decisions)
            return gained > 2 * _FRESH * kept.decisions

        for length, start in zip(lengths, Windows.all_ending(end, lengths).starts, strict=True):
            stamp = baseline and baseline.version, turn_of(model.name, end, _FRESH * length)
            kept = by_length.get(length)
            if not kept or kept.stamp != stamp or has_grown(kept):
                began = time.perf_counter()
                counts = situation.counts.summed(Facet.SCORE, start, end)
                figures = list(_of_window(situation, counts, format_duration(length)))
                by_length[length] = _Kept(stamp, start, decisions_since(start), figures)
                self._spent += time.perf_counter() - began


def _of_window(situation: Situation, counts: CountRows, window: str) -> Figures:
    model, baseline = situation.model, situation.state.baseline
    for grouping in model.groupings:
        scores = Breakdown.of_rows(counts, grouping.name)
        if scores.n.any():
            yield PERCENTILE, _percentiles(model, grouping.name, scores, window)
            yield from _at_thresholds(situation, grouping.name, scores, window)
    deciles = baseline.deciles if baseline else None
    # Scores that nearly all share one bin have no deciles to tell apart.
    if deciles and len(deciles.edges) > 2 and len(counts.time):
        source = Binned(Facet.SCORE, edges=tuple(deciles.edges.tolist()))
        cube = with_whole(source.cube(counts), model)
        now, places = cube.sums[..., 0].T, places_of(deciles.keys, cube.keys)
        index = np.where(places >= 0, _stability_index(now, deciles.counts[places]), np.nan)
        yield (
            PSI,
            Reading(Labels(cube.keys, ((window,),)), index[None, :, None], now.sum(1)[:, None]),
        )


def _percentiles(model: Model, attribute: str, scores: Breakdown, window: str) -> Reading:
    """Those of each group. The first attribute's also give those of the whole model."""
    keys = tuple(Key(attribute, group) for group in scores.groups)
    n, moments = scores.n, np.array([scores.sum, scores.squares])
    if attribute == model.groupings[0].name:
        keys, n = (*keys, WHOLE), np.vstack([n, n.sum(0)])
        moments = np.concatenate([moments, moments.sum(1, keepdims=True)], axis=1)
    percentiles = bins_of(model, Facet.SCORE).percentiles(scores.levels, n, moments, _PERCENTS)
    labels = Labels(keys, tuple((window, str(percent)) for percent in _PERCENTS))
    sums = np.array([n.sum(1), *moments.sum(2)])
    # Each of a few people's percentiles would be one person's score.
    people = np.outer(sums[0], [min(percent, 100 - percent) / 100 for percent in _PERCENTS])
    return Reading(
        labels, percentiles.T[None], people, (deviation(sums) / np.sqrt(sums[0]))[:, None]
    )


def _stability_index(now: Floats, then: Floats) -> Floats:
    """The PSI of each row, over the deciles that hold anything."""
    used = (now + then) != 0
    first, second = ((n + 0.5) / ((n + 0.5) * used).sum(1)[:, None] for n in (now, then))
    index: Floats = ((first - second) * np.log(first / second) * used).sum(1)
    return index


def _at_thresholds(situation: Situation, attribute: str, scores: Breakdown, window: str) -> Figures:
    scale, reference = scale_of(situation.model, scores), situation.references.get(attribute)
    if scale is None or scale.live is None or reference not in scores.groups:
        return
    if scale.agreement < FOLLOWS:  # the decisions do not follow from a threshold
        return
    scores = scores.onto(scale.levels)
    everyone = scale.granted(scores.everyone)
    shares = everyone.favorable / everyone.n
    nearest = abs(shares - (shares[scale.live] + _NEIGHBOURS)[:, None]).argmin(1)
    near, sizes = sorted({*nearest.tolist(), scale.live}), scores.n.sum(1, keepdims=True)
    granted, place = scores.n.cumsum(1)[:, near], scores.groups.index(reference)
    ratios = rate_ratio(Rates(granted, sizes), Rates(granted[place], sizes[place]))
    rows = [row for row, group in enumerate(scores.groups) if group not in (reference, *NO_GROUP)]
    keys = tuple(Key(attribute, scores.groups[row]) for row in rows)
    others = tuple((window, f"{scale.thresholds[index]:g}") for index in near)
    people = np.minimum(sizes[rows], sizes[place])
    yield AT_THRESHOLD, Reading(Labels(keys, others), ratios[None, rows], people)
