"""Figures of the scores' distribution: percentiles, PSI, and DI at other thresholds."""

import time
from typing import NamedTuple

import numpy as np

from monitor.config.durations import format_duration
from monitor.config.model import Model
from monitor.counting.bins import bins_of
from monitor.counting.breakdown import Breakdown
from monitor.counting.count_rows import CountRows
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.thresholds import FOLLOWS, scale_of
from monitor.signals.calendar import turn_of
from monitor.signals.cube import places_of, with_whole
from monitor.signals.figures import Figures
from monitor.signals.report import LABELS, WHOLE, Key, Labels, Metric, Reading
from monitor.signals.situation import Situation
from monitor.signals.sources import Binned
from monitor.signals.windows import Windows
from monitor.stats.arrays import Floats
from monitor.stats.families import deviation
from monitor.stats.rates import Rates, rate_ratio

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
