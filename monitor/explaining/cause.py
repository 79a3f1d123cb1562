"""One possible cause of an alert, and the test by which most causes are weighed."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Bools, Floats
from monitor.stats.rates import Rate, Rates

LIKELY = 0.5
"""A cause of at least this weight is called likely."""
SUSPECTED = 0.45
"""The most that a cause weighs where its own evidence could be chance."""
CHANGED = 0.01
"""Two DIs differ if their test gives a p-value of at most this."""
SURE = 4
"""A `rise` of this many standard deviations is no chance."""


@dataclass(frozen=True)
class Cause:
    cause: str
    """Its name in JSON and metrics."""
    title: str
    weight: float | None
    """From 0 to 1: an order, and no probability. None where the counts cannot tell.

    A cause that names what to undo, such as a version or a feature, outweighs one that describes
    the effect, such as a change within strata.
    """
    finding: str
    field: str | None = None
    """The model's input, for the cause `feature`."""

    @property
    def is_likely(self) -> bool:
        return self.weight is not None and self.weight >= LIKELY

    @property
    def is_ruled_out(self) -> bool:
        return self.weight is not None and self.weight < LIKELY / 2

    def if_shown(self, is_shown: bool) -> "Cause":
        """It is not called likely unless the counts show it beyond chance."""
        if is_shown or not self.is_likely:
            return self
        finding = f"{self.finding} On so few decisions, that could be chance."
        return replace(self, weight=SUSPECTED, finding=finding)


class Mix(NamedTuple):
    """The decisions of each group, version or other level, before the change and during it."""

    before: Floats
    during: Floats

    @property
    def is_known(self) -> bool:
        return bool(self.before.any() and self.during.any())

    @property
    def was(self) -> Floats:
        return self.before / (self.before.sum() or 1)

    @property
    def now(self) -> Floats:
        return self.during / (self.during.sum() or 1)

    def rise_of(self, levels: int | Bools) -> float:
        """That of their share together."""
        return rise(*(Rate(n[levels].sum(), n.sum()) for n in self))


def rise(then: Rate, now: Rate) -> float:
    return float(rises(then, now))


def rises(then: Rate | Rates, now: Rate | Rates) -> Floats:
    """How far shares have risen, in standard deviations: the two-proportion z statistic."""
    pooled = (then.favorable + now.favorable + 0.5) / (then.n + now.n + 1)
    spread = np.sqrt(pooled * (1 - pooled) * (1 / np.maximum(then.n, 1) + 1 / np.maximum(now.n, 1)))
    was, share = (side.favorable / np.where(side.n, side.n, np.inf) for side in (then, now))
    return np.asarray((share - was) / spread)
