"""Training weights that would even out the groups. Nothing is applied to a model."""

from dataclasses import dataclass
from typing import Literal

from monitor.auditing.sample import Sample
from monitor.counting.counts import Facet
from monitor.stats.rates import Rate, pooled, ratio, whole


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
