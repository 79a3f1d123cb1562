"""What other thresholds or training weights would do. Nothing is applied to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.truth import by_truth
from monitor.auditing.sample import SCORE_TRUTH, Sample
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.thresholds import FOLLOWS, Scale
from monitor.stats.intervals import Interval, ratio_estimates
from monitor.stats.rates import Rate, difference, disparate_impact, pooled, ratio, whole

_NEIGHBOURS = (-0.1, 0.1)
"""Other common thresholds worth showing, as changes in the share of favourable decisions."""

Policy = Literal["as_decided", "common_threshold", "thresholds_by_group"]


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
    judged = [comparison for comparison in comparisons if comparison.judged]
    if not judged:
        return []
    replay, floor = _Replay(sample, judged, scale), sample.model.floor
    decided = replay.scores.everyone.total
    changes = scale.granted(replay.scores.everyone).favorable - decided.favorable
    is_short = not replay.reaches(floor, {})
    aims: dict[int, str] = {}
    if is_short:
        for index in np.argsort(np.abs(changes), kind="stable").tolist():
            if replay.reaches(floor, replay.for_all(index)):
                aims[index] = "the nearest that lifts every group to the floor"
                break
    for share in _NEIGHBOURS:
        index = int(np.abs(changes - share * decided.n).argmin())
        if index != scale.live:
            aims.setdefault(index, "stricter" if changes[index] < 0 else "more lenient")
    rows = [replay.cost("as_decided", "", {})]
    for index, aim in sorted(aims.items()):
        rows.append(replay.cost("common_threshold", aim, replay.for_all(index)))
    for aim, target in (("to the floor", floor), ("to equal rates", 1)):
        chosen = replay.lifting(target) if is_short else {}
        if chosen:
            rows.append(replay.cost("thresholds_by_group", aim, chosen))
    return rows


class _Grants:
    """How many of each group's decisions every threshold would grant."""

    def __init__(self, scores: Breakdown) -> None:
        self.n = float(scores.n.sum())
        self._decided = scores.totals
        self._reached = dict(zip(scores.groups, scores.n.cumsum(axis=1).tolist(), strict=True))

    def rate(self, group: str, chosen: Mapping[str, int]) -> Rate:
        decided = self._decided.get(group, Rate(0, 0))
        if group in chosen and group in self._reached:
            return Rate(self._reached[group][chosen[group]], decided.n)
        return decided

    def total(self, chosen: Mapping[str, int]) -> float:
        return sum(self.rate(group, chosen).favorable for group in self._decided)


class _Replay:
    """Replays the decisions under other thresholds.

    `chosen` gives a threshold's index for some groups. The others keep their decisions.
    """

    def __init__(self, sample: Sample, judged: Sequence[Comparison], scale: Scale) -> None:
        attribute = judged[0].attribute
        self._thresholds = scale.thresholds
        self._reference = judged[0].reference or ""
        self._groups = [comparison.group for comparison in judged]
        self.scores = sample.breakdown(Facet.SCORE, attribute).onto(scale.levels)
        merited, unmerited = by_truth(sample.breakdown(SCORE_TRUTH, attribute), scale.levels)
        self._all = _Grants(self.scores)
        self._merited, self._unmerited = _Grants(merited), _Grants(unmerited)

    def for_all(self, index: int) -> dict[str, int]:
        return dict.fromkeys(self.scores.groups, index)

    def reaches(self, floor: float, chosen: Mapping[str, int]) -> bool:
        return (self._lowest(chosen)[0] or 0) >= floor

    def lifting(self, target: float) -> dict[str, int]:
        """For each group under the target DI, the strictest threshold at which it gets there."""
        chosen = {}
        for group in self._groups:
            di = self._di(group, {})
            if di is not None and di < target:
                for index in range(len(self._thresholds)):
                    if (self._di(group, {group: index}) or 0) >= target:
                        chosen[group] = index
                        break
        return chosen

    def cost(self, kind: Policy, aim: str, chosen: Mapping[str, int]) -> WhatIf:
        thresholds = {group: self._thresholds[index] for group, index in chosen.items()}
        common = kind == "common_threshold"
        lowest_di, lowest_group = self._lowest(chosen)
        return WhatIf(
            kind=kind,
            aim=aim,
            threshold=next(iter(thresholds.values())) if common else None,
            thresholds={} if common else thresholds,
            lowest_di=lowest_di,
            lowest_group=lowest_group,
            approvals=whole(self._all.total(chosen)),
            approvals_change=whole(self._all.total(chosen) - self._all.total({})),
            accuracy=self._accuracy(chosen),
            accuracy_change=difference(self._accuracy(chosen), self._accuracy({})),
            recall=self._recall(chosen),
            recall_change=difference(self._recall(chosen), self._recall({})),
        )

    def _di(self, group: str, chosen: Mapping[str, int]) -> float | None:
        reference = self._all.rate(self._reference, chosen)
        return disparate_impact(self._all.rate(group, chosen), reference)

    def _lowest(self, chosen: Mapping[str, int]) -> tuple[float | None, str | None]:
        ratios = [(self._di(group, chosen), group) for group in self._groups]
        return min(((di, group) for di, group in ratios if di is not None), default=(None, None))

    def _accuracy(self, chosen: Mapping[str, int]) -> float | None:
        right = self._merited.total(chosen) + self._unmerited.n - self._unmerited.total(chosen)
        return ratio(right, self._merited.n + self._unmerited.n)

    def _recall(self, chosen: Mapping[str, int]) -> float | None:
        return ratio(self._merited.total(chosen), self._merited.n)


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
