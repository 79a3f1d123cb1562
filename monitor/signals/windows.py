"""The ladder of windows, and each series' sums, expected value and score in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.config.durations import HOUR, MINUTE, Span
from monitor.signals.timeline import Timeline
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, Places, Times
from monitor.stats.families import Family

FINE = 4 * HOUR
"""Windows up to this long move by the minute, and longer ones by the hour."""


@lru_cache(maxsize=256)
def ladder(shortest: float, longest: float, exported: tuple[float, ...]) -> tuple[float, ...]:
    rungs = [MINUTE * minutes for minutes in tuning.LADDER_MINUTES]
    rungs += [HOUR * hours for hours in tuning.LADDER_HOURS]
    watched = {rung for rung in rungs if min(shortest, longest) <= rung <= longest}
    return tuple(sorted({*watched, *exported}))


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

    def take(self, chosen: Places | Bools | list[int]) -> "Windows":
        return Windows(self.starts[chosen], self.ends[chosen], self.rungs[chosen])

    def clear_of(self, spans: Sequence[Sequence[Span]]) -> Bools:
        """For each series, the windows that overlap none of its spans."""
        clear = np.ones((len(spans), len(self.ends)), bool)
        for series, its_spans in enumerate(spans):
            for start, end in its_spans:
                clear[series] &= (self.ends <= start) | (self.starts >= end)
        return clear


class RunningSums(NamedTuple):
    times: Times
    sums: Floats
    """Shaped (term, series, bucket + 1): what came before each bucket."""

    @classmethod
    def of(cls, times: Times, rows: Floats, effects: Floats | float | None = None) -> "RunningSums":
        """With `effects` there is one more term: the first, times those."""
        if effects is None:
            sums = np.zeros((*rows.shape[:-1], len(times) + 1))
            np.cumsum(rows, axis=-1, out=sums[..., 1:])
            return cls(times, sums)
        sums = np.zeros((len(rows) + 1, *rows.shape[1:-1], len(times) + 1))
        np.cumsum(rows, axis=-1, out=sums[:-1, ..., 1:])
        if np.any(effects):
            np.cumsum(rows[0] * effects, axis=-1, out=sums[-1, ..., 1:])
        return cls(times, sums)

    def before(self, times: Floats) -> Floats:
        """Times are the same for all series, or shaped (series, window)."""
        places = self.times.searchsorted(np.ceil(times).astype(np.int64))
        if places.ndim == 1:
            return self.sums.take(places, axis=-1)
        return np.take_along_axis(self.sums, places[None], axis=-1)

    def of_series(self, series: int) -> "RunningSums":
        return RunningSums(self.times, self.sums[:, series])

    def between(self, starts: Floats, ends: Floats) -> Floats:
        return self.before(ends) - self.before(starts)


class Level(NamedTuple):
    """A healthy period that windows are compared with. Shaped (..., series, window)."""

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
        return Level(*(part.take(windows, axis=-1) for part in self))


def _effect(family: Family, sums: Floats, value: Floats) -> Floats:
    """The rhythm's mean effect. Learned at another level, it must not take a ratio to zero."""
    effect: Floats = sums[-1] / np.maximum(sums[0], 1e-9)
    return np.clip(effect, -value / 2, value / 2) if family.lowest > 0 else effect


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
        plain = sums[:-1]
        expected = level.value + _effect(family, sums, level.value)
        expected = np.clip(expected, family.lowest, family.highest)
        size = family.size(plain)
        widening = np.sqrt(1 + size / level.size)
        scores = family.score(plain, expected, level.sums) / widening
        return cls(plain, size, expected, level, scores, widening)

    def take(self, windows: Places) -> "Contrast":
        sums, size, expected, scores, widening = (
            part.take(windows, axis=-1)
            for part in (self.sums, self.size, self.expected, self.scores, self.widening)
        )
        level = self.level if self.level.size.shape[-1] == 1 else self.level.take(windows)
        return Contrast(sums, size, expected, level, scores, widening)


@dataclass(frozen=True)
class Past:
    """What is known of one series' past, beyond its counts."""

    faults: tuple[Span, ...] = ()
    """No level is learned from these."""
    restarts: tuple[float, ...] = ()
    """When a new level was accepted, in order. What came before is no guide to what follows."""


@dataclass(frozen=True)
class SeriesSums:
    """The running sums of one statistic's series: of all buckets, and of the healthy ones."""

    family: Family
    everything: RunningSums
    healthy: RunningSums
    pasts: Sequence[Past]

    @classmethod
    def of(
        cls, family: Family, line: Timeline, effects: Floats | float, pasts: Sequence[Past]
    ) -> "SeriesSums":
        """`effects` is what the rhythm adds to the value, for each series and bucket."""
        everything = healthy = RunningSums.of(line.times, line.sums, effects)
        if any(past.faults for past in pasts):
            healthy = RunningSums.of(
                line.times, line.sums * healthy_buckets(line.times, pasts), effects
            )
        return cls(family, everything, healthy, pasts)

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
    return Windows(hours, hours + HOUR, times).clear_of([past.faults for past in pasts])
