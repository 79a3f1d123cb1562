"""The ladder of windows, and sums over them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.counting.buckets import day_starts
from monitor.counting.decisions import Times
from monitor.signals.series.history import Extent
from monitor.stats.arrays import Floats
from monitor.stats.rhythm import SLOTS, Slots

LADDER = (
    *(MINUTE * minutes for minutes in (1, 2, 4, 7, 12, 20, 35)),
    *(HOUR * hours for hours in (1, 2, 3, 4, 6, 8, 12, 17, 24, 34)),
    *(DAY * days for days in (2, 3, 4, 5, 7, 10, 14, 20, 28)),
)
FINE = 4 * HOUR
"""Windows up to this long move by the minute, and longer ones by the hour."""


@lru_cache(maxsize=256)
def ladder(shortest: float, longest: float, exported: tuple[float, ...]) -> tuple[float, ...]:
    """A window shorter than the time between looks would leave decisions unseen."""
    rungs = {length for length in LADDER if min(shortest, longest) <= length <= longest}
    return tuple(sorted({*rungs, *exported}))


@dataclass(frozen=True, eq=False)
class Windows:
    """Each length of window at each of a run of times. A window includes the unfinished bucket."""

    lengths: Floats
    starts: Floats
    """Shaped (time, window)."""
    ends: Floats
    lag: float
    """How long before the time of an evaluation its windows end."""
    fine: bool = True
    """Whether they need counts by the minute."""

    @classmethod
    def at(cls, times: Floats, lengths: Iterable[float], lag: float = 0) -> "Windows":
        ends, spans = times - lag, np.array(list(lengths), float)
        step = np.where(spans <= FINE, MINUTE, HOUR)
        starts = np.ceil(ends[:, None] / step) * step - spans
        return cls(spans, starts, ends, lag, bool((spans <= FINE).any() or (ends % HOUR).any()))

    @classmethod
    def of_days(cls, times: Floats, lengths: Iterable[float], lag: float, zone: str) -> "Windows":
        """Of whole local days, for counts so old that the store keeps no finer ones."""
        spans = np.array([length for length in lengths if length % DAY == 0], float)
        ends = day_starts(((times - lag) // HOUR * HOUR).astype(np.int64), ZoneInfo(zone))
        within_first = (ends[:, None] - spans + DAY // 2).astype(np.int64)
        starts = day_starts(within_first, ZoneInfo(zone))
        return cls(spans, starts.astype(float), ends.astype(float), lag, fine=False)

    @cached_property
    def listed(self) -> tuple[float, ...]:
        """The lengths, as a key."""
        return tuple(self.lengths.tolist())

    @cached_property
    def extent(self) -> Extent:
        start, end = float(self.starts[0].min()) // HOUR * HOUR, float(self.ends[-1])
        minutes_since = max((float(self.ends[0]) - FINE) // HOUR * HOUR, start)
        return Extent(start, minutes_since if self.fine else end, end)

    def sum(self, times: Times, rows: Floats) -> Floats:
        """From (..., bucket, series) to (..., time, window, series)."""
        firsts, ends = times.searchsorted(self.starts), times.searchsorted(self.ends)
        running = np.zeros((*rows.shape[:-2], len(times) + 1, rows.shape[-1]))
        np.cumsum(rows, axis=-2, out=running[..., 1:, :])
        return running.take(ends[:, None], axis=-2) - running.take(firsts, axis=-2)

    def holding(self, times: Times) -> Floats:
        """At the last time, 1 where a window holds a bucket. Shaped (window, bucket)."""
        inside: Floats = (times >= self.starts[-1, :, None]) * (times < self.ends[-1]).astype(float)
        return inside

    @cached_property
    def edges(self) -> Times:
        """They cut the extent's minutes into the fewest pieces that no window or hour splits."""
        _, since, end = self.extent
        starts = self.starts[-1][self.starts[-1] >= since]
        edges: Times = np.unique(np.ceil([*starts, *np.arange(since, end, HOUR), end]).astype(int))
        return edges

    @cached_property
    def holding_pieces(self) -> Floats:
        return self.holding(self.edges[:-1])

    @cached_property
    def past(self) -> bytes:
        """The same while each window holds the same hours before the extent's minutes."""
        since = self.extent.minutes_since
        return np.append(np.minimum(self.starts[-1], since), since).tobytes()


def slots_of(times: Times, timezone: str) -> Slots:
    """The local hour of the week of each of these times, which are in order."""
    hours = times // HOUR
    if not len(hours):
        return hours
    first, last = int(hours[0]) // SLOTS, int(hours[-1]) // SLOTS
    weeks = np.concatenate([_week_of_slots(timezone, week) for week in range(first, last + 1)])
    return weeks[hours - first * SLOTS]


@lru_cache(maxsize=4096)
def _week_of_slots(timezone: str, week: int) -> Slots:
    zone, hours = ZoneInfo(timezone), range(week * SLOTS, (week + 1) * SLOTS)
    local = (datetime.fromtimestamp(hour * HOUR, zone) for hour in hours)
    return np.array([own.weekday() * 24 + own.hour for own in local])
