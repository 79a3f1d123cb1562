"""When a model's decisions come: its local calendar, its week's rhythm, and how many are due."""

import math
import zlib
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import HOUR, WEEK
from monitor.config.model import Model, days_off
from monitor.signals.cube import Cube, RunningSums
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, Places, Times

HOLIDAY = 7
"""The kind of day after Monday to Sunday."""
SLOTS = 8 * 24
PARTS = 6
"""Of a day, each with its own effect on a rate."""
_BLOCK = 1024

_LATEST = 4 * HOUR
"""However long a pause usually is, its end is allowed to be no later than this."""
_LEVELS_FROM = np.array([[WEEK], [tuning.VOLUME_WEEKS * WEEK]])
"""The usual volume is the lower of those of so long before."""


def slots_of(model: Model, times: Times) -> Places:
    """24 times the kind of day, plus the local hour. The times are in order."""
    hours = times // HOUR
    if not len(hours):
        return hours
    first, last = int(hours[0]) // _BLOCK, int(hours[-1]) // _BLOCK
    blocks = [_slots(model.timezone, model.holidays, block) for block in range(first, last + 1)]
    return np.concatenate(blocks).take(hours - first * _BLOCK)


@lru_cache(maxsize=4096)
def _slots(timezone: str, holidays: tuple[str, ...], block: int) -> Places:
    zone, hours = ZoneInfo(timezone), range(block * _BLOCK, (block + 1) * _BLOCK)
    local = [datetime.fromtimestamp(hour * HOUR, zone) for hour in hours]
    closed = days_off(holidays, range(local[0].year, local[-1].year + 1))
    return np.array(
        [(HOLIDAY if time.date() in closed else time.weekday()) * 24 + time.hour for time in local]
    )


def effects_at(effects: Floats, slots: Places) -> Floats:
    """What each series' rhythm adds in these slots: a kind of day's, and a part of the day's."""
    by_slot = effects[:, :8, None] + effects[:, None, 8:].repeat(24 // PARTS, axis=-1)
    return by_slot.reshape(len(effects), SLOTS).take(slots, axis=1)


def hours_between(start: float, end: float) -> Times:
    """The start of each hour that the period touches."""
    return np.arange(start // HOUR, -(-end // HOUR), dtype=np.int64) * HOUR


def turn_of(name: str, time: float, period: float) -> int:
    """Counts periods, from a moment that depends on the name.

    Work that is done once a turn is so spread over many evaluations, for many models.
    """
    return math.floor(time / period + zlib.crc32(name.encode()) / 2**32)


def learn_rhythm(slots: Places, decisions: Floats, healthy: Bools) -> Floats:
    """The usual decisions in each slot, from every hour of a period. A holiday is owed none.

    The median day of its kind sets a day's volume, so that one rush does not. Its spread over the
    hours is that kind's own, steadied by one day's worth of all kinds'. A kind that has not been
    seen yet is NaN, and a last row has the mean of all days.
    """
    day = np.cumsum(np.diff(slots % 24, prepend=24) < 0) - 1
    volumes = np.bincount(day, decisions)
    whole = np.bincount(day, healthy) >= 23
    kinds = np.zeros(len(volumes), np.intp)
    kinds[day] = slots // 24
    used = healthy & (slots < HOLIDAY * 24)
    seen = np.bincount(slots, used, SLOTS).reshape(8, 24)
    counted = np.bincount(slots, decisions * used, SLOTS).reshape(8, 24)
    any_day = counted.sum(0) / np.maximum(seen.sum(0), 1)
    rhythm = np.vstack([np.full((HOLIDAY, 24), np.nan), np.zeros(24), any_day])
    for kind in range(HOLIDAY):
        days = volumes[whole & (kinds == kind)]
        if len(days):
            usual = float(np.median(days))
            shape = (counted[kind] + any_day * usual / max(any_day.sum(), 1e-9)) / (seen[kind] + 1)
            rhythm[kind] = shape * usual / max(shape.sum(), 1e-9)
    return rhythm.ravel()


@dataclass(frozen=True)
class TrafficClock:
    """Time as the traffic keeps it: in the decisions that its rhythm leads one to expect."""

    hours: Floats
    elapsed: Floats
    """The decisions that were expected before each of those."""

    @classmethod
    def of(
        cls, model: Model, rhythm: Floats, decided: Times, start: float, end: float
    ) -> "TrafficClock":
        """A kind of day that is new may be a day off, unless a decision in `decided` shows not."""
        hours = hours_between(start, end)
        slots = slots_of(model, hours)
        expected = rhythm[slots]
        if (unseen := np.isnan(expected)).any():
            midnights = hours - slots % 24 * HOUR
            is_open = decided.searchsorted(hours + HOUR) > decided.searchsorted(midnights)
            expected[unseen] = (rhythm[SLOTS + slots % 24] * is_open)[unseen]
        # When clocks go back, times without a zone put two hours' decisions into one of them.
        repeated = (slots[1:] == slots[:-1]).nonzero()[0]
        expected[repeated] = expected[repeated + 1] = 0
        return cls(np.append(hours, hours[-1] + float(HOUR)), np.append(0, expected.cumsum()))

    def between(self, starts: Floats | Times, ends: Floats | Times) -> Floats:
        until_end = np.interp(ends, self.hours, self.elapsed)
        expected: Floats = until_end - np.interp(starts, self.hours, self.elapsed)
        return expected


class Volumes:
    """A model's decisions over time, beside its rhythm."""

    def __init__(self, decisions: Cube, clock: TrafficClock, since: float = 0) -> None:
        """Its volume before `since` says nothing of the usual one."""
        self.clock = clock
        self.counted = RunningSums(decisions.times, decisions.running.totals[0, 0])
        self._first = max([since, *decisions.times[:1]])

    def usual(self, starts: Floats, ends: Floats, before: Floats | None = None) -> Floats:
        """What the rhythm expects in these periods, at the volume of the weeks `before` each."""
        before = starts if before is None else before
        since = np.maximum(before - _LEVELS_FROM, self._first).ravel()
        before = np.concatenate([before, before])
        levels = self.counted.between(since, before) / self.clock.between(since, before)
        level = np.fmin(*levels.reshape(2, -1))
        if not np.isfinite(level).all():
            level = np.nan_to_num(level, posinf=1)
        usual: Floats = level * self.clock.between(starts, ends)
        return usual

    def missed(self, starts: Floats, ends: Floats, before: Floats) -> Floats:
        """The decisions that were due in these silences. A pause may begin early and end late."""
        slack = np.minimum((ends - starts) * tuning.LATENESS, _LATEST)
        return self.usual(starts + slack, ends - slack, before)
