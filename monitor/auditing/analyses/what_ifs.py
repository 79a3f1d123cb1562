"""What other thresholds would have cost. Nothing is applied to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.truth import by_truth
from monitor.auditing.sample import SCORE_TRUTH, Sample
from monitor.counting.counts import Facet
from monitor.counting.thresholds import Scale
from monitor.stats.arrays import Floats
from monitor.stats.rates import Rate, Rates, difference, disparate_impact, ratio, whole

GROUP_THRESHOLD_RISK = (
    "Thresholds by group treat two people with the same score differently because of their group."
    " The law forbids that in many places and uses, among them credit and hiring in the United"
    " States. They are shown to size the gap: take legal advice before going further."
)
_NEIGHBOURS = (-0.1, 0.1)
"""Other common thresholds worth showing, as changes in the share of favourable decisions."""
_EVERYONE, _AS_DECIDED = -2, -1
"""The last two places of `_by_choice`."""

Policy = Literal["as_decided", "common_threshold", "thresholds_by_group"]


@dataclass(frozen=True)
class WhatIf:
    """Over the decisions that have a score. Changes are from what was decided."""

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
    judged = [comparison for comparison in comparisons if comparison.judged]
    if not judged:
        return []
    replay = _Replay(sample, judged, scale)
    floor = sample.model.floor
    approvals = scale.granted(replay.scores.everyone).favorable
    decided = replay.scores.everyone.total
    common: dict[int, str] = {}
    short = (replay.lowest({})[0] or 0) < floor
    if short:
        reaching = [
            index
            for index in np.argsort(np.abs(approvals - decided.favorable), kind="stable").tolist()
            if (replay.lowest(replay.for_all(index))[0] or 0) >= floor
        ]
        common |= dict.fromkeys(reaching[:1], "the nearest that lifts every group to the floor")
    for change in _NEIGHBOURS:
        index = int(np.abs(approvals - decided.favorable - change * decided.n).argmin())
        if index != scale.live:
            stricter = approvals[index] < decided.favorable
            common.setdefault(index, "stricter" if stricter else "more lenient")
    rows = [replay.cost("as_decided", "", {})]
    rows += [
        replay.cost("common_threshold", aim, replay.for_all(index))
        for index, aim in sorted(common.items())
    ]
    for aim, target in (("to the floor", floor), ("to equal rates", 1)):
        chosen = replay.lifting(target) if short else {}
        if chosen:
            rows.append(replay.cost("thresholds_by_group", aim, chosen))
    return rows


class _Replay:
    """Replays the decisions with a threshold for each chosen group, given by its index."""

    def __init__(self, sample: Sample, judged: Sequence[Comparison], scale: Scale) -> None:
        attribute = judged[0].attribute
        self._scale = scale
        self._reference = judged[0].reference or ""
        self._groups = [comparison.group for comparison in judged]
        self.scores = sample.breakdown(Facet.SCORE, attribute).onto(scale.levels)
        self._granted = {
            group: _by_choice(self.scores[group])
            for group in (*self.scores.groups, *self._groups, self._reference)
        }
        self._truth = by_truth(sample.breakdown(SCORE_TRUTH, attribute), scale.levels)

    def for_all(self, index: int) -> dict[str, int]:
        return dict.fromkeys(self.scores.groups, index)

    def lowest(self, chosen: Mapping[str, int]) -> tuple[float | None, str | None]:
        other = self._rate(self._reference, chosen)
        ratios = [(disparate_impact(self._rate(g, chosen), other), g) for g in self._groups]
        return min(((di, group) for di, group in ratios if di is not None), default=(None, None))

    def lifting(self, target: float) -> dict[str, int]:
        """For each group under the target DI, the strictest threshold at which it gets there."""
        other = self._rate(self._reference, {})
        chosen = {}
        for group in self._groups:
            di = disparate_impact(self._rate(group, {}), other)
            if di is not None and di < target:
                for index in range(len(self._scale.thresholds)):
                    if (disparate_impact(self._rate(group, {group: index}), other) or 0) >= target:
                        chosen[group] = index
                        break
        return chosen

    def cost(self, kind: Policy, aim: str, chosen: Mapping[str, int]) -> WhatIf:
        approvals, accuracy, recall = self._results(chosen)
        were = self._results({})
        thresholds = {group: self._scale.thresholds[index] for group, index in chosen.items()}
        common = kind == "common_threshold"
        return WhatIf(
            kind,
            aim,
            next(iter(thresholds.values())) if common else None,
            {} if common else thresholds,
            *self.lowest(chosen),
            whole(approvals),
            whole(approvals - were[0]),
            accuracy,
            difference(accuracy, were[1]),
            recall,
            difference(recall, were[2]),
        )

    def _rate(self, group: str, chosen: Mapping[str, int]) -> Rate:
        granted = self._granted[group]
        return Rate(float(granted[chosen.get(group, _AS_DECIDED)]), float(granted[_EVERYONE]))

    def _results(self, chosen: Mapping[str, int]) -> tuple[float, float | None, float | None]:
        approvals = sum(self._rate(group, chosen).favorable for group in self.scores.groups)
        rightly, wrongly = (
            float(
                sum(
                    _by_choice(side[group])[chosen.get(group, _AS_DECIDED)] for group in side.groups
                )
            )
            for side in self._truth
        )
        merited, unmerited = (float(side.n.sum()) for side in self._truth)
        accuracy = ratio(rightly + unmerited - wrongly, merited + unmerited)
        return approvals, accuracy, ratio(rightly, merited)


def _by_choice(rates: Rates) -> Floats:
    """How many each bin's threshold would grant and, last, how many were granted."""
    return np.append(np.cumsum(rates.n), rates.favorable.sum())
