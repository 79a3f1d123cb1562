"""Score bins that suit any scale without being told it.

Edges are the numbers of two significant digits (0.55, 7, 650), and of one below 0.1, so
probabilities, deciles and credit scores all fall on round thresholds. A bin is named for the edge
that it includes: the lower, or the upper where a score of at most the threshold is favourable.
Summing bins therefore gives the exact counts at any edge taken as the threshold.
"""

from functools import lru_cache

import numpy as np

from monitor.config.model import Model
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Floats

_POSITIVE = [float(f"{digit}e{power}") for power in range(-7, -1) for digit in range(1, 10)]
_POSITIVE += [float(f"{digits}e{power}") for power in range(-2, 8) for digits in range(10, 100)]


def closed_above(model: Model) -> bool:
    """Whether a bin's name is its upper edge."""
    return model.outcome.favorable_if == "at_most"


def live_threshold(model: Model) -> float | None:
    """The threshold on the score that decides the outcome, where the settings state one."""
    return model.outcome.threshold if model.outcome.field == model.score_field else None


def score_bins(scores: Floats, model: Model) -> Categories:
    """The bin of each score. A score that is not a number has the code -1."""
    edges, labels = _edges(live_threshold(model))
    if closed_above(model):
        codes = np.searchsorted(edges[:-1], scores, side="left")
    else:
        codes = np.searchsorted(edges[1:], scores, side="right")
    codes[np.isnan(scores)] = -1
    return Categories(codes, labels)


@lru_cache(maxsize=256)
def _edges(threshold: float | None) -> tuple[Floats, list[str]]:
    edges = np.unique([*_POSITIVE, *np.negative(_POSITIVE), 0.0, threshold or 0.0])
    return edges, [repr(edge).removesuffix(".0") for edge in edges.tolist()]
