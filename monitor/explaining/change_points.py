"""Where a series of counts changes."""

import numpy as np

from monitor.counting.count_rows import CountRows
from monitor.counting.parsing.values import Categories
from monitor.stats.arrays import Floats
from monitor.stats.rates import Rate, Rates


def by_time(rows: CountRows, attribute: str, group: str | None) -> tuple[Floats, Rates]:
    """The attribute's buckets in order, and in each the counts of the group, or of everyone."""
    rows = rows.take(Categories(rows.attribute, rows.attributes).equals(attribute))
    times, bucket = np.unique(rows.time, return_inverse=True)
    chosen = group is None or Categories(rows.group, rows.groups).equals(group)
    return times.astype(float), Rates(rows.favorable * chosen, rows.n * chosen).summed(bucket)


def start_of_rise(shares: Rates) -> int:
    """The bucket from which a share is higher: the single step up of greatest likelihood."""
    later = Rates(np.cumsum(shares.favorable[::-1])[::-1], np.cumsum(shares.n[::-1])[::-1])
    earlier = Rates(later.favorable[0] - later.favorable, later.n[0] - later.n)
    fit = _log_likelihood(earlier) + _log_likelihood(later)
    rose = (later.favorable * earlier.n > earlier.favorable * later.n) & (shares.n > 0)
    return int(np.where(rose, fit, -np.inf).argmax())


def furthest_stretch(
    group: Rates, reference: Rates, usual: tuple[Rate, Rate], alerted: int, fell: bool
) -> tuple[int, int]:
    """The buckets, as a half-open range, in which DI lies furthest from its usual level.

    The range starts before the bucket `alerted`, and reaches at least that far.
    """
    group_expected = group.n * (usual[0].value or 0)
    reference_expected = reference.n * (usual[1].value or 0)
    weight = group_expected * reference_expected / _nonzero(group_expected + reference_expected)
    # The reference's own surprise is taken off, so that what moves both is no change.
    excess = group.favorable / _nonzero(group_expected)
    excess -= reference.favorable / _nonzero(reference_expected)
    running_excess = np.r_[0, np.cumsum(weight * (-excess if fell else excess))]
    running_weight = np.r_[0, np.cumsum(weight)]

    def strongest(first: np.ndarray | int, last: np.ndarray | int) -> int:
        spread = np.sqrt(running_weight[last] - running_weight[first] + 1)
        return int(np.argmax((running_excess[last] - running_excess[first]) / spread))

    starts, ends = np.arange(alerted), np.arange(alerted, len(running_excess))
    rough_start = strongest(starts, alerted)
    last = alerted + strongest(rough_start, ends)
    return strongest(starts, last), last


def _log_likelihood(rates: Rates) -> Floats:
    """Of each entry's counts at their own rate."""
    fit = np.zeros(len(rates.n))
    for count in (rates.favorable, rates.n - rates.favorable):
        fit += count * np.log(_nonzero(count) / _nonzero(rates.n))
    return fit


def _nonzero(counts: Floats) -> Floats:
    return np.maximum(counts, 1e-9)
