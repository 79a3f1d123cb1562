"""The ladder of windows, and each series' sums, expected value and score in them."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from monitor.config.durations import HOUR, MINUTE, WEEK, Span
from monitor.signals.cube import RunningSums
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, Places, Times, clipped
from monitor.stats.families import Family

FINE = 4 * HOUR
"""Windows up to this long move by the minute, and longer ones by the hour."""
LONGEST = HOUR * tuning.LADDER_HOURS[-1]
QUARTER = 12 * WEEK
"""The longest period over which the floor is judged, or two versions are compared."""


@lru_cache(maxsize=256)
def ladder(shortest: float, longest: float, exported: tuple[float, ...]) -> Floats:
    """The lengths of a statistic's windows, in order. Each is called a rung."""
    rungs = [MINUTE * minutes for minutes in tuning.LADDER_MINUTES]
    rungs += [HOUR * hours for hours in tuning.LADDER_HOURS]
    watched = {rung for rung in rungs if min(shortest, longest) <= rung <= longest}
    return np.array(sorted({*watched, *exported}), float)


class Windows(NamedTuple):
    """Stretches of time. Each includes its unfinished last bucket."""

    starts: Floats
    ends: Floats
    rungs: Places
    """Which length of its ladder each has."""

    @classmethod
    def ending(cls, ends: Floats, rungs: Places, lengths: Floats) -> "Windows":
        step = np.where(lengths <= FINE, MINUTE, HOUR)[rungs]
        return cls(np.ceil(ends / step) * step - lengths[rungs], ends, rungs)

    @classmethod
    def all_ending(cls, end: float, lengths: Sequence[float] | Floats) -> "Windows":
        """One window of each length."""
        return _all_ending(end, tuple(np.asarray(lengths).tolist()))

    def take(self, chosen: Places | Bools | list[int] | slice) -> "Windows":
        return Windows(self.starts[chosen], self.ends[chosen], self.rungs[chosen])

    def followed_by(self, more: "Windows") -> "Windows":
        starts, ends = np.concatenate([self[:2], more[:2]], axis=1)
        return Windows(starts, ends, np.concatenate([self.rungs, more.rungs]))

    def clear_of(self, spans: Sequence[Sequence[Span]]) -> Bools:
        """For each series, the windows that overlap none of its spans."""
        return clear_of(self.starts, self.ends, spans)


@lru_cache(maxsize=256)
def _all_ending(end: float, lengths: tuple[float, ...]) -> Windows:
    """All models ask for the same ones at an evaluation."""
    return Windows.ending(np.full(len(lengths), end), np.arange(len(lengths)), np.array(lengths))


def clear_of(starts: Floats, ends: Floats, spans: Sequence[Sequence[Span]]) -> Bools:
    """Shaped (series, stretch): whether the stretch overlaps none of that series' spans."""
    clear = np.ones((len(spans), len(ends)), bool)
    for series, its_spans in enumerate(spans):
        for start, end in its_spans:
            clear[series] &= (ends <= start) | (starts >= end)
    return clear


class Level(NamedTuple):
    """A healthy period that windows are compared with. Shaped (..., series, window).

    Where all windows share one level, the last axis has one entry.
    """

    sums: Floats
    value: Floats
    """Without the part that the rhythm of those hours explains."""
    size: Floats

    @classmethod
    def of(cls, family: Family, sums: Floats) -> "Level":
        """The last term of `sums` is n times the rhythm's effect."""
        plain = sums[:-1]
        value = family.level(plain)
        value = value - _effect(family, sums, value)
        return cls(plain, value, family.size(plain))

    def take(self, windows: Places) -> "Level":
        sums, value, size = self
        return Level(sums.take(windows, -1), value.take(windows, -1), size.take(windows, -1))


def _effect(family: Family, sums: Floats, value: Floats) -> Floats:
    """The rhythm's mean effect. Learned at another level, it must not take a ratio to zero."""
    effect: Floats = sums[-1] / np.maximum(sums[0], 1e-9)
    if family.lowest > 0:
        half = value / 2
        return clipped(effect, -half, half)
    return effect


class Contrast(NamedTuple):
    """Windows beside their levels. Shaped (..., series, window)."""

    sums: Floats
    size: Floats
    expected: Floats
    level: Level
    scores: Floats
    """About standard normal if decisions are independent and nothing has changed."""
    widening: Floats
    """What the family's scores were divided by, since the level is an estimate too."""

    @classmethod
    def of(cls, family: Family, sums: Floats, level: Level) -> "Contrast":
        """The last term of `sums` is n times the rhythm's effect."""
        plain = sums[:-1]
        expected = level.value + _effect(family, sums, level.value)
        expected = clipped(expected, family.lowest, family.highest)
        size = family.size(plain)
        widening = np.sqrt(1 + size / level.size)
        scores = family.score(plain, expected, level.sums) / widening
        return cls(plain, size, expected, level, scores, widening)

    def of_rows(self, rows: slice | int) -> "Contrast":
        sums, size, expected, (usual, value, usual_size), scores, widening = self
        level = Level(usual[:, rows], value[rows], usual_size[rows])
        return Contrast(
            sums[:, rows], size[rows], expected[rows], level, scores[rows], widening[rows]
        )

    def take(self, windows: Places) -> "Contrast":
        return Contrast(
            self.sums.take(windows, -1),
            self.size.take(windows, -1),
            self.expected.take(windows, -1),
            self.level if self.level.size.shape[-1] == 1 else self.level.take(windows),
            self.scores.take(windows, -1),
            self.widening.take(windows, -1),
        )


class Past(NamedTuple):
    """What is known of one series' past, beyond its counts."""

    faults: tuple[Span, ...] = ()
    """No level is learned from these."""
    restarts: tuple[float, ...] = ()
    """When a new level was accepted, in order. What came before is no guide to what follows."""


class Pasts:
    """Those of some series."""

    def __init__(self, each: Sequence[Past]) -> None:
        self.faults = [past.faults for past in each] if any(past.faults for past in each) else []
        self.restarts = [(row, time) for row, past in enumerate(each) for time in past.restarts]
        spans = {span for faults in self.faults for span in faults}
        self.edges = {time for _, time in self.restarts}
        """The times at which a healthy stretch begins or ends."""
        self.edges |= {start // HOUR * HOUR for start, _ in spans}
        self.edges |= {math.ceil(end / HOUR) * HOUR for _, end in spans if end < math.inf}


class SeriesSums:
    """The running sums of some series. Their last term is n times the rhythm's effect."""

    def __init__(self, everything: RunningSums, pasts: Pasts) -> None:
        self.everything, self._pasts = everything, pasts

    @cached_property
    def healthy(self) -> RunningSums:
        times, totals = self.everything
        if not self._pasts.faults:
            return self.everything
        return RunningSums.of(times, np.diff(totals) * healthy_buckets(times, self._pasts.faults))

    def recent(self, before: Floats, length: Floats | float) -> Floats:
        """The healthy sums of so long before each of these times, back to the last restart."""
        starts = level_starts(before, length)
        if self._pasts.restarts:
            starts = starts * np.ones((self.everything.totals.shape[1], 1))
            for series, restart in self._pasts.restarts:
                starts[series, (before >= restart) & (starts[series] < restart)] = restart
        return self.healthy.between(starts, before)


def level_starts(before: Floats, length: Floats | float) -> Floats:
    return np.floor((before - length) / HOUR) * HOUR


def healthy_buckets(times: Times | Floats, faults: Sequence[Sequence[Span]]) -> Bools:
    """Faults are taken as whole hours, so that it is the same once minutes have been rolled up."""
    hours = (times // HOUR * HOUR).astype(float)
    return clear_of(hours, hours + HOUR, faults)
