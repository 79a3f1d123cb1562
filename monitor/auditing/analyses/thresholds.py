"""What each threshold on the score would decide."""

from dataclasses import dataclass

from monitor.auditing.sample import Sample
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.thresholds import FOLLOWS, Scale
from monitor.stats.intervals import Interval, ratio_estimates
from monitor.stats.rates import whole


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
