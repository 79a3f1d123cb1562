"""How finely counts are kept as they age."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.counting.counts import Facet
from monitor.counting.decisions import Bucketing
from monitor.stats.arrays import Times

KEEP_MINUTES = 2 * DAY
KEEP_HOURS = 35 * DAY
KEEP_BAND_HOURS = 14 * WEEK
"""For the facets in BANDED. TOTAL's hours are kept for good."""
BANDED = ("version", "stratum", "shadow", "outcome", "measure")
"""The kinds of facet that bands are learned from."""


def fine_since(facet: Facet, now: float) -> tuple[int, int]:
    """The times from which buckets are hours at most, and minutes."""
    keep = KEEP_BAND_HOURS if facet.startswith(BANDED) else KEEP_HOURS
    hours = 0 if facet is Facet.TOTAL else int(now - keep) // DAY * DAY
    return hours, int(now - KEEP_MINUTES) // HOUR * HOUR


def as_stored(now: float) -> Bucketing:
    """Minutes, then hours, then days in the model's time zone."""

    def starts(minutes: Times, timezone: str, facet: Facet) -> Times:
        hours_since, minutes_since = fine_since(facet, now)
        if minutes.min(initial=minutes_since) >= minutes_since:
            return minutes
        buckets = np.where(minutes < minutes_since, minutes // HOUR * HOUR, minutes)
        old = minutes < hours_since
        if old.any():
            buckets[old] = day_starts(buckets[old], ZoneInfo(timezone))
        return buckets

    return starts


def every(seconds: float = MINUTE) -> Bucketing:
    """Buckets of one length, a whole number of minutes."""
    return lambda minutes, timezone, facet: minutes // int(seconds) * int(seconds)


def day_starts(hours: Times, zone: ZoneInfo) -> Times:
    """The first whole hour of each one's local day."""
    first, last = (datetime.fromtimestamp(hour, zone).date() for hour in (hours.min(), hours.max()))
    days = (first + timedelta(days) for days in range((last - first).days + 1))
    midnights = np.array([datetime.combine(day, time(), zone).timestamp() for day in days])
    starts = (np.ceil(midnights / HOUR) * HOUR).astype(np.int64)
    days_of: Times = starts[np.searchsorted(starts, hours, side="right") - 1]
    return days_of
