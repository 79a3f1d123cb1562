"""How finely counts are kept as they age."""

from collections.abc import Callable
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.counting.counts import Facet
from monitor.stats.arrays import Times

Bucketing = Callable[[Times, str, Facet], Times]
"""Takes whole minutes, a time zone and a facet, and gives the start of each minute's bucket."""

KEEP_MINUTES = 2 * DAY
KEEP_HOURS = 35 * DAY
KEEP_BAND_HOURS = 14 * WEEK
"""How long the facets in BANDED keep their hours. TOTAL keeps them for good."""
BANDED = ("version", "stratum", "shadow", "outcome", "measure")
"""The kinds of facet that bands are learned from."""


def fine_since(facet: Facet, now: float) -> tuple[int, int]:
    """Two times: from the first on no bucket is longer than an hour, from the second a minute."""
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
