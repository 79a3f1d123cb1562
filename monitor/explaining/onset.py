"""When a change of DI began and ended. An alert comes later than the one and outlasts the other."""

import numpy as np

from monitor.stats.arrays import Floats
from monitor.stats.rates import Rate, Rates


def furthest_stretch(
    group: Rates, reference: Rates, usual: tuple[Rate, Rate], alerted: int, fell: bool
) -> tuple[int, int]:
    """The buckets, as a half-open range, in which DI lies furthest from its usual level.

    The range starts before the bucket `alerted`, and reaches at least that far.
    """
    expected, expected_reference = (
        side.n * (rate.value or 0) for side, rate in zip((group, reference), usual, strict=True)
    )
    weight = expected * expected_reference / _nonzero(expected + expected_reference)
    # The reference's own surprise is taken off, so that what moves both is no change.
    excess = group.favorable / _nonzero(expected) - reference.favorable / _nonzero(
        expected_reference
    )
    gained = np.r_[0, np.cumsum(weight * (-excess if fell else excess))]
    weights = np.r_[0, np.cumsum(weight)]

    def strongest(first: np.ndarray | int, last: np.ndarray | int) -> int:
        strength = (gained[last] - gained[first]) / np.sqrt(weights[last] - weights[first] + 1)
        return int(np.argmax(strength))

    starts, ends = np.arange(alerted), np.arange(alerted, len(gained))
    last = alerted + strongest(strongest(starts, alerted), ends)
    return strongest(starts, last), last


def _nonzero(counts: Floats) -> Floats:
    return np.maximum(counts, 1e-9)
