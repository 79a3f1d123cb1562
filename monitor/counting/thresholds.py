"""The thresholds that the score bins allow, and the one that the decisions follow."""

from typing import NamedTuple

import numpy as np

from monitor.config.model import Model
from monitor.counting.bins import closed_above, live_threshold
from monitor.counting.breakdown import Breakdown
from monitor.stats.arrays import Floats
from monitor.stats.rates import Rates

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
        """What each threshold would grant. `rates` must be in the order of `levels`."""
        reached = np.cumsum(rates.n)[: len(self.thresholds)]
        return Rates(reached, np.full(len(reached), rates.n.sum()))

    def rule(self, index: int) -> str:
        return f"{self.operator} {self.thresholds[index]:g}"


def scale_of(model: Model, scores: Breakdown) -> Scale | None:
    """Reads the scale off the counts by score bin. None if they allow no threshold."""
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
    inclusive = bool(higher) != closed_above(model)
    thresholds = ordered if inclusive else ordered[1:]
    errors = errors_by_threshold(falling if higher else rising)[: len(thresholds)]
    if not thresholds:
        return None
    live = int(errors.argmin()) if stated is None else thresholds.index(stated)
    operator = (">" if higher else "<") + "=" * inclusive
    agreement = 1 - float(errors[live] / rising.n.sum())
    return Scale([names[edge] for edge in ordered], thresholds, operator, live, agreement)


def errors_by_threshold(rates: Rates) -> Floats:
    """The decisions that each threshold fails to reproduce, from bins ordered best first."""
    errors: Floats = (
        np.cumsum(rates.n - rates.favorable) + rates.favorable.sum() - np.cumsum(rates.favorable)
    )
    return errors
