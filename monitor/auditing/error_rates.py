"""Decisions against true outcomes, as they were and under other thresholds or training weights."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.auditing.comparisons import Comparison
from monitor.auditing.sample import SCORE_TRUTH, Sample
from monitor.counting.breakdown import FOLLOWS, Breakdown, Scale
from monitor.counting.counts import NO_GROUP, Facet
from monitor.stats.rates import (
    Interval,
    Rate,
    Rates,
    Z,
    difference,
    difference_interval,
    disparate_impact,
    pooled,
    rate_limit,
    rate_ratio,
    ratio,
    ratio_estimates,
    whole,
)

_CALIBRATION_BANDS = 10

_NEIGHBOURS = (-0.1, 0.1)
"""Other common thresholds worth showing, as changes in the share of favourable decisions."""

Policy = Literal["as_decided", "common_threshold", "thresholds_by_group"]


@dataclass(frozen=True)
class PointsGap:
    """A group's rate minus the reference's."""

    value: float | None
    ci: Interval | None


@dataclass(frozen=True)
class CalibrationBand:
    first_bin: float
    last_bin: float
    score: float
    """The mean of the bins' edges."""
    n: float
    merited: float
    """The share whose true outcome merited a favourable decision."""
    ci: Interval


@dataclass(frozen=True)
class ErrorRates:
    group: str
    n: float
    """The decisions whose true outcome is known."""
    base_rate: float | None
    true_positive_rate: float | None
    false_negative_rate: float | None
    false_positive_rate: float | None
    precision: float | None
    accuracy: float | None
    equal_opportunity: PointsGap | None
    """In the true-positive rate. This and the other gaps are None for the reference."""
    false_positive_gap: PointsGap | None
    equalized_odds: float | None
    """The larger of those two gaps."""
    predictive_parity: PointsGap | None
    """In precision."""
    calibration: list[CalibrationBand]


def error_rates(sample: Sample, attribute: str, reference: str, seed: int) -> list[ErrorRates]:
    if not sample.model.truth:
        return []
    truth = sample.breakdown(Facet.TRUTH, attribute).onto(["0", "1"])
    calibration = _calibration(sample.breakdown(SCORE_TRUTH, attribute))
    of_reference = _rates(truth[reference])
    rows = []
    for group in sorted(truth.groups, key=lambda group: group != reference):
        merited, unmerited, granted = _rates(truth[group])
        opportunity, false_positive, parity = (
            None if group == reference else _gap(mine, theirs, seed)
            for mine, theirs in zip((merited, unmerited, granted), of_reference, strict=True)
        )
        gaps = [abs(g.value) for g in (opportunity, false_positive) if g and g.value is not None]
        n = whole(merited.n + unmerited.n)
        rows.append(
            ErrorRates(
                group=group,
                n=n,
                base_rate=ratio(merited.n, n),
                true_positive_rate=merited.value,
                false_negative_rate=ratio(merited.unfavorable, merited.n),
                false_positive_rate=unmerited.value,
                precision=granted.value,
                accuracy=ratio(merited.favorable + unmerited.unfavorable, n),
                equal_opportunity=opportunity,
                false_positive_gap=false_positive,
                equalized_odds=max(gaps) if len(gaps) == 2 else None,
                predictive_parity=parity,
                calibration=calibration.get(group, []),
            )
        )
    return rows


def by_truth(scored: Breakdown, levels: list[str]) -> tuple[Breakdown, Breakdown]:
    """The counts by score of those who merited a favourable decision, and of those who did not."""
    return (
        scored.onto([f"{level} 1" for level in levels]),
        scored.onto([f"{level} 0" for level in levels]),
    )


def _gap(group: Rate, reference: Rate, seed: int) -> PointsGap:
    return PointsGap(
        difference(group.value, reference.value), difference_interval(group, reference, seed)
    )


def _rates(counts: Rates) -> tuple[Rate, Rate, Rate]:
    """Granted of the merited, granted of the unmerited, and merited of the granted."""
    unmerited, merited = counts.at(0), counts.at(1)
    return merited, unmerited, Rate(merited.favorable, merited.favorable + unmerited.favorable)


def _calibration(scored: Breakdown) -> dict[str, list[CalibrationBand]]:
    """Each group's curve, in bands of score that are the same for all groups."""
    levels = sorted({level.split()[0] for level in scored.levels}, key=float)
    edges = np.array(levels, float)
    merited, unmerited = by_truth(scored, levels)
    everyone = merited.everyone.n + unmerited.everyone.n
    band = np.arange(len(levels))
    if len(levels) > 2 * _CALIBRATION_BANDS:
        middles = (np.cumsum(everyone) - everyone / 2) / everyone.sum()
        band = (middles * _CALIBRATION_BANDS).astype(np.intp)
    curves = {}
    for group in scored.groups:
        n = merited[group].n + unmerited[group].n
        rates = Rates(merited[group].n, n).summed(band)
        scores = np.bincount(band, n * edges)
        low, high = rate_limit(rates, -Z), rate_limit(rates, Z)
        curves[group] = [
            CalibrationBand(
                first_bin=float(edges[band == index][0]),
                last_bin=float(edges[band == index][-1]),
                score=float(scores[index] / rates.n[index]),
                n=whole(rates.n[index]),
                merited=float(rates.favorable[index] / rates.n[index]),
                ci=(float(low[index]), float(high[index])),
            )
            for index in np.flatnonzero(rates.n)
        ]
    return curves


@dataclass(frozen=True)
class ThresholdPoint:
    threshold: float
    live: bool
    favorable: float
    reference_favorable: float
    di: float | None
    ci: Interval | None


@dataclass(frozen=True)
class ThresholdCurve:
    group: str
    favorable_if: str
    """How a favourable score compares with the threshold: `>=`, `<=`, `>` or `<`."""
    n: float
    reference_n: float
    points: list[ThresholdPoint]


def threshold_curves(
    sample: Sample, attribute: str, reference: str, scale: Scale
) -> list[ThresholdCurve]:
    scores = sample.breakdown(Facet.SCORE, attribute).onto(scale.levels)
    other = scale.granted(scores[reference])
    live = scale.live if scale.agreement >= FOLLOWS else None
    curves = []
    for group in scores.groups:
        if group in (reference, *NO_GROUP):
            continue
        granted = scale.granted(scores[group])
        points = [
            ThresholdPoint(
                threshold=scale.thresholds[index],
                live=index == live,
                favorable=whole(granted.favorable[index]),
                reference_favorable=whole(other.favorable[index]),
                di=di,
                ci=ci,
            )
            for index, (di, ci) in enumerate(ratio_estimates(granted, other))
        ]
        points.sort(key=lambda point: point.threshold)
        curves.append(
            ThresholdCurve(group, scale.operator, whole(granted.n[0]), whole(other.n[0]), points)
        )
    return curves


@dataclass(frozen=True)
class WhatIf:
    """One rule, tried on the decisions that have a score. Changes are from what was decided."""

    kind: Policy
    aim: str
    threshold: float | None
    thresholds: dict[str, float]
    """By group. Any other group keeps its decisions."""
    lowest_di: float | None
    lowest_group: str | None
    approvals: float
    approvals_change: float
    accuracy: float | None
    accuracy_change: float | None
    recall: float | None
    recall_change: float | None


def what_ifs(sample: Sample, comparisons: Sequence[Comparison], scale: Scale) -> list[WhatIf]:
    """The decisions as they were, under other common thresholds, and under thresholds by group."""
    groups = [row.group for row in comparisons if row.judged]
    if not groups:
        return []
    attribute, reference = comparisons[0].attribute, comparisons[0].reference or ""
    scores = sample.breakdown(Facet.SCORE, attribute).onto(scale.levels)
    merited, unmerited = by_truth(sample.breakdown(SCORE_TRUTH, attribute), scale.levels)

    def yields(chosen: Mapping[str, int]) -> tuple[float, float | None, float | None]:
        """The approvals, the accuracy and the recall."""
        everyone, deserving, others = (
            pooled(_replayed(counts, chosen).values()) for counts in (scores, merited, unmerited)
        )
        right = deserving.favorable + others.n - others.favorable
        return everyone.favorable, ratio(right, deserving.n + others.n), deserving.value

    def tried(kind: Policy, aim: str, chosen: Mapping[str, int]) -> WhatIf:
        rates = _replayed(scores, chosen)
        ratios = [(disparate_impact(rates[group], rates[reference]), group) for group in groups]
        lowest = min(((di, group) for di, group in ratios if di is not None), default=(None, None))
        thresholds = {group: scale.thresholds[index] for group, index in chosen.items()}
        (approvals, accuracy, recall), were = yields(chosen), yields({})
        return WhatIf(
            kind=kind,
            aim=aim,
            threshold=next(iter(thresholds.values())) if kind == "common_threshold" else None,
            thresholds={} if kind == "common_threshold" else thresholds,
            lowest_di=lowest[0],
            lowest_group=lowest[1],
            approvals=whole(approvals),
            approvals_change=whole(approvals - were[0]),
            accuracy=accuracy,
            accuracy_change=difference(accuracy, were[1]),
            recall=recall,
            recall_change=difference(recall, were[2]),
        )

    rows, floor = [tried("as_decided", "", {})], sample.model.floor
    is_short = (rows[0].lowest_di or 0) < floor
    granted = {group: scale.granted(scores[group]) for group in (*groups, reference)}
    changes = scale.granted(scores.everyone).favorable - scores.everyone.total.favorable
    lowest = np.fmin.reduce([rate_ratio(granted[group], granted[reference]) for group in groups])
    aims: dict[int, str] = {}
    if is_short and (lowest >= floor).any():
        nearest = np.where(lowest >= floor, np.abs(changes), np.inf).argmin()
        aims[int(nearest)] = "the nearest that lifts every group to the floor"
    for share in _NEIGHBOURS:
        index = int(np.abs(changes - share * scores.everyone.total.n).argmin())
        if index != scale.live:
            aims.setdefault(index, "stricter" if changes[index] < 0 else "more lenient")
    for index, aim in sorted(aims.items()):
        rows.append(tried("common_threshold", aim, dict.fromkeys(scores.groups, index)))
    for aim, target in (("to the floor", floor), ("to equal rates", 1)):
        if is_short and (chosen := dict(_lifting(scores, scale, groups, reference, target))):
            rows.append(tried("thresholds_by_group", aim, chosen))
    return rows


def _replayed(scores: Breakdown, chosen: Mapping[str, int]) -> dict[str, Rate]:
    """Each group's rate. `chosen` gives some a threshold's index; others keep their decisions."""
    rates = defaultdict(lambda: Rate(0, 0), scores.totals)
    for group, reached in zip(scores.groups, scores.n.cumsum(axis=1), strict=True):
        if group in chosen:
            rates[group] = Rate(float(reached[chosen[group]]), rates[group].n)
    return rates


def _lifting(
    scores: Breakdown, scale: Scale, groups: Sequence[str], reference: str, target: float
) -> Iterator[tuple[str, int]]:
    """For each group under the target DI, the strictest threshold at which it gets there."""
    theirs = scores[reference].total
    for group in groups:
        reaches = rate_ratio(scale.granted(scores[group]), theirs) >= target
        if rate_ratio(scores[group].total, theirs) < target and reaches.any():
            yield group, int(reaches.argmax())


@dataclass(frozen=True)
class Weight:
    group: str
    label: Literal["favorable", "unfavorable"]
    of: Literal["truth", "decision"]
    """Which outcome the label is."""
    n: float
    weight: float | None


def reweighing(sample: Sample, attribute: str) -> list[Weight]:
    """Kamiran and Calders' (2012) weights, under which the label is independent of the group.

    A model is trained on true outcomes, so they are the label where there are any.
    """
    truth = sample.breakdown(Facet.TRUTH, attribute).onto(["0", "1"])
    rates = {group: Rate(truth[group].at(1).n, truth[group].total.n) for group in truth.groups}
    of: Literal["truth", "decision"] = "truth" if rates else "decision"
    rates = rates or sample.breakdown(Facet.TOTAL, attribute).totals
    share = pooled(rates.values()).value
    if share is None:
        return []
    weights = []
    for group, rate in rates.items():
        granted, refused = rate.favorable, whole(rate.unfavorable)
        weights += [
            Weight(group, "favorable", of, granted, ratio(rate.n * share, granted)),
            Weight(group, "unfavorable", of, refused, ratio(rate.n * (1 - share), refused)),
        ]
    return weights
