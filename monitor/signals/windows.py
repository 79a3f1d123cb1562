"""The ladder of windows, and each series' sums, expected value and score in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.config.durations import HOUR, MINUTE, WEEK, Span
from monitor.signals.timeline import Timeline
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
        rungs = np.arange(len(lengths))
        return cls.ending(np.full(len(lengths), end), rungs, np.asarray(lengths, float))

    def take(self, chosen: Places | Bools | list[int]) -> "Windows":
        return Windows(self.starts[chosen], self.ends[chosen], self.rungs[chosen])

    def clear_of(self, spans: Sequence[Sequence[Span]]) -> Bools:
        """For each series, the windows that overlap none of its spans."""
        return clear_of(self.starts, self.ends, spans)


def clear_of(starts: Floats, ends: Floats, spans: Sequence[Sequence[Span]]) -> Bools:
    """Shaped (series, stretch): whether the stretch overlaps none of that series' spans."""
    clear = np.ones((len(spans), len(ends)), bool)
    for series, its_spans in enumerate(spans):
        for start, end in its_spans:
            clear[series] &= (ends <= start) | (starts >= end)
    return clear


class RunningSums:
    """Sums buckets over any stretches of time.

    `rows` has the buckets on its last axis. With `effects`, the sums have one more term: the
    first one, times those.
    """

    def __init__(self, times: Times, rows: Floats, effects: Floats | float | None = None) -> None:
        self.times, self._rows, self._effects = times, rows, effects
        self._weighted = rows[0] * effects if isinstance(effects, np.ndarray) else None
        self._running: Floats | None = None

    def between(self, starts: Floats, ends: Floats) -> Floats:
        """Times are the same for all series, or shaped (series, window)."""
        first, last = self._places(starts), self._places(ends)
        # A backtest asks for thousands of windows. A daemon asks for twenty, and then it is many
        # times quicker to add up the buckets between their edges than to accumulate them all.
        is_few = 16 * first.shape[-1] < len(self.times) and self._rows.size > 5000
        if is_few and self._running is None and first.size:
            cuts = np.union1d(first, last)
            running = self._accumulated(cuts)
            first, last = cuts.searchsorted(first), cuts.searchsorted(last)
        else:
            if self._running is None:
                self._running = self._accumulated()
            running = self._running
        return _at(running, last) - _at(running, first)

    def of_series(self, series: int) -> "RunningSums":
        effects = self._effects[series] if isinstance(self._effects, np.ndarray) else self._effects
        return RunningSums(self.times, self._rows[:, series], effects)

    def _places(self, times: Floats) -> Places:
        return self.times.searchsorted(np.ceil(times).astype(np.int64))

    def _accumulated(self, cuts: Places | None = None) -> Floats:
        """What came before each bucket, or between the first of `cuts` and each."""

        def accumulate(rows: Floats, out: Floats) -> None:
            if cuts is not None:
                rows = np.add.reduceat(rows[..., : cuts[-1]], cuts[:-1], axis=-1)
            rows.cumsum(axis=-1, out=out[..., 1:])

        shape = [*self._rows.shape[:-1], len(self.times) + 1 if cuts is None else len(cuts)]
        if self._effects is not None:
            shape[0] += 1
        running = np.zeros(shape)
        accumulate(self._rows, running if self._effects is None else running[:-1])
        if self._weighted is not None:
            accumulate(self._weighted, running[-1])
        return running


def _at(running: Floats, places: Places) -> Floats:
    if places.ndim == 1:
        return running.take(places, axis=-1)
    return np.take_along_axis(running, places[None], axis=-1)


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


@dataclass(frozen=True)
class SeriesSums:
    """The running sums of one statistic's series: of all buckets, and of the healthy ones."""

    everything: RunningSums
    healthy: RunningSums
    pasts: Sequence[Past]

    @classmethod
    def of(cls, line: Timeline, effects: Floats | float, pasts: Sequence[Past]) -> "SeriesSums":
        """`effects` is what the rhythm adds to the value, for each series and bucket, or zero."""
        everything = healthy = RunningSums(line.times, line.sums, effects)
        if any(past.faults for past in pasts):
            healthy = RunningSums(
                line.times, line.sums * healthy_buckets(line.times, pasts), effects
            )
        return cls(everything, healthy, pasts)

    def recent(self, before: Floats, length: float) -> Floats:
        """The healthy sums of so long before each of these times, back to the last restart."""
        starts = (before - length) // HOUR * HOUR
        if any(past.restarts for past in self.pasts):
            starts = np.tile(starts, (len(self.pasts), 1))
            for series, past in enumerate(self.pasts):
                for restart in past.restarts:
                    starts[series, (before >= restart) & (starts[series] < restart)] = restart
        return self.healthy.between(starts, before)


def healthy_buckets(times: Times, pasts: Sequence[Past]) -> Bools:
    """Faults are taken as whole hours, so that it is the same once minutes have been rolled up."""
    hours = (times // HOUR * HOUR).astype(float)
    return clear_of(hours, hours + HOUR, [past.faults for past in pasts])
