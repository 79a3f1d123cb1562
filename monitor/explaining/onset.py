"""When a change began and ended. An alert comes later than the one and outlasts the other."""

import numpy as np
import pyarrow.compute as pc

from monitor.counting.counts import Counts
from monitor.stats.arrays import Floats
from monitor.stats.rates import Rate, Rates


def by_time(counts: Counts, attribute: str, group: str | None) -> tuple[Floats, Rates]:
    """The attribute's buckets in order, and in each the counts of the group, or of everyone."""
    rows = counts.filter(pc.equal(counts["attribute"], attribute))
    times, bucket = np.unique(rows["time"].to_numpy(), return_inverse=True)
    chosen = 1.0 if group is None else pc.equal(rows["group"], group).to_numpy()
    favorable, n = (
        np.bincount(bucket, rows[name].to_numpy() * chosen, len(times)).astype(float)
        for name in ("favorable", "n")
    )
    return times.astype(float), Rates(favorable, n)


def start_of_rise(shares: Rates) -> int:
    """The bucket from which a share is higher: the likeliest single step up."""
    later_x, later_n = (np.cumsum(counts[::-1])[::-1] for counts in shares)
    earlier_x, earlier_n = later_x[0] - later_x, later_n[0] - later_n

    def log_likelihood(x: Floats, n: Floats) -> Floats:
        return sum((k * np.log(_nonzero(k) / _nonzero(n)) for k in (x, n - x)), np.zeros(len(x)))

    fit = log_likelihood(later_x, later_n) + log_likelihood(earlier_x, earlier_n)
    rose = (later_x * earlier_n > earlier_x * later_n) & (shares.n > 0)
    return int(np.where(rose, fit, -np.inf).argmax())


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
