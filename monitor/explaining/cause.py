"""One possible cause of an alert, and the test by which most causes are weighed."""

import math
from dataclasses import dataclass, replace

from monitor.stats.rates import Rate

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
    """From 0 to 1: an order, and no probability. None where the counts cannot tell."""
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


def rise(then: Rate, now: Rate) -> float:
    """How far a share has risen, in standard deviations: the two-proportion z statistic."""
    pooled = (then.favorable + now.favorable + 0.5) / (then.n + now.n + 1)
    spread = math.sqrt(pooled * (1 - pooled) * (1 / max(then.n, 1) + 1 / max(now.n, 1)))
    return ((now.value or 0) - (then.value or 0)) / spread
