"""A model's local time: the kind of day and the hour, which together are a slot."""

import math
import zlib
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.holidays import days_off
from monitor.config.model import Model
from monitor.stats.arrays import Floats, Places, Times

HOLIDAY = 7
"""The kind of day after Monday to Sunday."""
SLOTS = 8 * 24
PARTS = 6
"""Of a day, each with its own effect on a rate."""
_BLOCK = 1024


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
