"""What each threshold on the score would decide."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.audit.sample import NO_GROUP, Breakdown, Sample
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.scores import closed_above, live_threshold
from monitor.stats.intervals import Interval, ratio_limits
from monitor.stats.rates import Rates, Vector, whole

FOLLOWS = 0.9
"""The share of decisions that one threshold must reproduce to count as the rule in force."""


class Scale(NamedTuple):
    """The score bins from best to worst. Threshold `i` grants the bins up to and including `i`."""

    levels: list[str]
    thresholds: list[float]
    operator: str
    """How a favourable score compares with the threshold."""
    live: int | None
    """The threshold that the settings state, or else the one that best fits the decisions."""
    agreement: float
    """The share of decisions that the live threshold reproduces."""

    @property
    def higher_is_better(self) -> bool:
        return self.operator.startswith(">")

    def granted(self, rates: Rates) -> Rates:
        """From counts in the order of `levels`, what each threshold would grant."""
        reached = np.cumsum(rates.n)[: len(self.thresholds)]
        return Rates(reached, np.full(len(reached), rates.n.sum()))

    def rule(self, index: int) -> str:
        return f"{self.operator} {self.thresholds[index]:g}"


def scale_of(model: Model, scores: Breakdown) -> Scale | None:
    """None without scores."""
    if not scores.levels:
        return None
    stated = live_threshold(model)
    names = {float(level): level for level in scores.levels}
    if stated is not None:
        names.setdefault(stated, str(stated))
    edges = sorted(names)
    rising = scores.onto([names[edge] for edge in edges]).everyone
    falling = rising.where(slice(None, None, -1))
    if stated is None:
        higher = errors_by_threshold(falling).min() <= errors_by_threshold(rising).min()
    else:
        higher = not closed_above(model)
    ordered = edges[::-1] if higher else edges
    # A bin is named for the edge that it holds. Met from the other side, that edge is left out.
    inclusive = higher != closed_above(model)
    thresholds = ordered if inclusive else ordered[1:]
    errors = errors_by_threshold(falling if higher else rising)[: len(thresholds)]
    if not thresholds:
        return None
    live = int(errors.argmin()) if stated is None else thresholds.index(stated)
    operator = (">" if higher else "<") + "=" * inclusive
    agreement = 1 - float(errors[live] / rising.n.sum())
    return Scale([names[edge] for edge in ordered], thresholds, operator, live, agreement)


def errors_by_threshold(rates: Rates) -> Vector:
    """The decisions that each threshold fails to reproduce, from bins ordered best first."""
    return np.cumsum(rates.n - rates.favorable) + rates.favorable.sum() - np.cumsum(rates.favorable)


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
        own = scale.granted(scores[group])
        points = [
            ThresholdPoint(
                scale.thresholds[index],
                index == live,
                whole(own.favorable[index]),
                whole(other.favorable[index]),
                *estimate,
            )
            for index, estimate in enumerate(estimates(own, other))
        ]
        points.sort(key=lambda point: point.threshold)
        curves.append(
            ThresholdCurve(group, scale.operator, whole(own.n[0]), whole(other.n[0]), points)
        )
    return curves


def estimates(own: Rates, other: Rates) -> list[tuple[float | None, Interval | None]]:
    """DI and its interval at each level."""
    columns = (values.tolist() for values in ratio_limits(own, other))
    return [
        (None, None) if np.isnan(di) else (di, (low, high))
        for di, low, high in zip(*columns, strict=True)
    ]
