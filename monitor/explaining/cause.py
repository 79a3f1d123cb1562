"""One possible cause, weighed."""

from dataclasses import dataclass

LIKELY = 0.5


@dataclass(frozen=True)
class Cause:
    cause: str
    title: str
    weight: float | None
    """From 0 to 1: an order, and no probability. None where the counts cannot tell."""
    finding: str
