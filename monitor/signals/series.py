"""One family's series in their bands, all rows at once: scores, edges and what people see."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from monitor.config.durations import HOUR
from monitor.signals import privacy
from monitor.signals.cube import Cube, RunningSums
from monitor.signals.report import Alert, Chart, Evidence, Key
from monitor.signals.rhythm import effects_at, slots_of
from monitor.signals.rows import Rows, can_judge
from monitor.signals.rules import Situation
from monitor.signals.statistic import Statistic
from monitor.signals.windows import LONGEST, Contrast, Level, SeriesSums, Windows, level_starts
from monitor.stats import bands, tuning
from monitor.stats.arrays import Bools, Floats, Places, Times, clipped, defined, distinct
from monitor.stats.families import MEAN_DIFFERENCE, PROPORTION, Family, decisions_in

SIDES = np.array([-1.0, 1.0])[:, None, None]
"""A fall, then a rise: the first axis of limits and of edges."""


class Band(NamedTuple):
    """What sets the edges for some windows. Every array ends with the axes (series, window)."""

    sums: Floats
    usual: Floats
    """The sums of each window's level."""
    expected: Floats
    scale: Floats
    """What a family's score is divided by, before it is held against a limit."""
    limits: Floats
    least: Floats
    """For each side, the value up to which a change is too small to matter."""
    excused: Floats
    """The value to which others' gains would bring it. A fall must go so much further."""

    def widened(self, family: Family) -> Floats:
        """The limits, pushed out to where a change is surely larger than the least that matters."""
        possible = clipped(self.least, family.lowest, family.highest)
        values = np.concatenate([possible, self.excused[None]])
        moved = family.moved_to(self._repeated(3), values)
        scores = family.score(moved, self.expected, self.usual[:, None]) / self.scale
        limits = np.fmax(self.limits, SIDES * scores[:2] + tuning.MARGIN)
        limits[0] -= np.fmin(scores[2], 0) * (self.excused < self.expected)
        return np.where(abs(possible - self.least) <= 1e-9, limits, np.inf)

    def edges(self, family: Family) -> Floats:
        """The lower and the upper. A value beyond one has a score beyond its widened limit."""
        limits = self.widened(family)
        scores = SIDES * limits * self.scale
        edges = family.value_at(scores, self._repeated(2), self.expected, self.usual[:, None])
        return np.where(np.isfinite(limits), edges, np.nan)

    def _repeated(self, times: int) -> Floats:
        return self.sums[:, None].repeat(times, axis=1)


class Judged(NamedTuple):
    """Windows and their scores. Arrays are shaped (row, window)."""

    windows: Windows
    contrast: Contrast
    spread: Floats
    """The standard deviation of a healthy score."""
    scores: Floats
    """Standardized by that, and NaN where a window cannot be judged."""

    def take(self, windows: Places) -> "Judged":
        return Judged(
            self.windows.take(windows),
            self.contrast.take(windows),
            self.spread.take(windows, -1),
            self.scores.take(windows, -1),
        )


class _Rhythm(NamedTuple):
    """n times the rhythm's effect, for the rows that have one."""

    rows: Places
    until_hour: RunningSums
    effects_now: Floats


def counts_for(statistic: Statistic, situation: Situation, alerts: Sequence[Alert] = ()) -> Cube:
    """Its source's counts, as far back as its windows and their levels reach."""
    # An alert's onset lies further back than any window, and has a level before it too.
    is_firing = statistic.signal in [alert.signal for alert in alerts if not alert.end]
    reach = max(statistic.longest, situation.schedule.exported[-1], LONGEST * is_firing)
    reach += statistic.level_length if statistic.against == "recent" else 0
    return situation.cube(statistic.source, reach, statistic.lag)


class Series:
    """Statistics of one `kind`, given the alerts so far."""

    def __init__(
        self, statistics: tuple[Statistic, ...], situation: Situation, alerts: Sequence[Alert]
    ) -> None:
        self.statistics, self.situation = statistics, situation
        first, state = statistics[0], situation.state
        self.family, self.lag, self.judged_every = first.family, first.lag, first.judged_every
        self.slot = first.kind
        self._hour = situation.now // HOUR * HOUR
        self._sources = {one: counts_for(one, situation, alerts) for one in statistics}
        began = (situation.looks[0] - self.lag) // HOUR * HOUR
        oldest = began - LONGEST - max(one.level_length for one in statistics) - HOUR
        alerts = [alert for alert in alerts if (alert.end or math.inf) > oldest]
        keys = [cube.keys for cube in self._sources.values()]
        known = statistics, keys, alerts, situation.references, state.baseline, state.acceptances
        self.rows = situation.kept((self.slot, Rows), known, lambda: self._rows(alerts))
        editions = [cube.edition for cube in (situation.totals, *self._sources.values())]
        watched_since = state.progress.watching_since
        self.settled = self.rows, began, self._hour, editions, state.deletions, watched_since
        """While this is the same, so is all that follows from the hours that are over."""

    def _rows(self, alerts: Sequence[Alert]) -> Rows:
        keys = {
            statistic: statistic.series(cube.between(0, 0), self.situation).keys
            for statistic, cube in self.buckets.items()
        }
        return Rows(keys, self.situation, alerts)

    @cached_property
    def buckets(self) -> dict[Statistic, Cube]:
        """What each statistic sums. Twins share theirs."""
        made: dict[object, Cube] = {}
        for one, cube in self._sources.items():
            if (one.source, one.buckets) not in made:
                made[one.source, one.buckets] = (
                    one.buckets(cube, self.situation) if one.buckets else cube
                )
        return {one: made[one.source, one.buckets] for one in self.statistics}

    def judge(self, windows: Windows, level: Level | None = None) -> Judged:
        """Against their usual levels, unless another is given."""
        rows, expected, rungs = self.rows, self.rows.expected, windows.rungs
        starts = distinct(windows.starts)
        sums = self.sums_at(starts, windows.ends, *level_starts(starts, rows.level_lengths))
        in_windows = sums.everything.between(windows.starts, windows.ends)
        found = Contrast.of(self.family, in_windows, level or self._level(sums, starts, windows))
        excess, typical = expected.excess.take(rungs, -1), expected.typical.take(rungs, -1)
        spread = np.sqrt(bands.variance_of(excess, found.size, typical))
        sample = self.situation.model.min_sample
        usable = can_judge(self.family, found, rows.fewest, rows.is_of_counts, sample)
        usable &= expected.watched.take(rungs, -1)
        return Judged(windows, found, spread, np.where(usable, found.scores / spread, np.nan))

    def sums_at(self, *times: Floats) -> SeriesSums:
        """Running sums that are right for all stretches between these times."""
        cuts = distinct(*times, np.array([self._hour, *self.rows.pasts.edges]))
        totals = self._totals_before(cuts)
        rhythm = self.situation.kept((self.slot, _Rhythm), self.settled, self._rhythm)
        if len(rhythm.rows):
            n = totals[0, rhythm.rows]
            in_this_hour = (n - n[:, cuts.searchsorted(self._hour), None]) * (cuts > self._hour)
            effects = rhythm.until_hour.before(cuts) + in_this_hour * rhythm.effects_now
            totals[-1, rhythm.rows] = effects
        return SeriesSums(RunningSums(cuts[:-1], totals), self.rows.pasts)

    def _totals_before(self, cuts: Floats) -> Floats:
        """Shaped (term, row, cut), with room for the rhythm's term."""
        totals = np.zeros((self.family.terms + 1, len(self.rows.all), len(cuts)))
        times = np.ceil(cuts).astype(np.int64)
        before = {
            cube: Cube(times, cube.keys, cube.running.before(times))
            for cube in set(self.buckets.values())
        }
        for statistic, part in self.rows.parts.items():
            cube = before[self.buckets[statistic]]
            totals[:-1, part] = statistic.series(cube, self.situation).sums
        return totals

    def _rhythm(self) -> _Rhythm:
        effects, model = self.rows.expected.effects, self.situation.model
        rows, hour = np.flatnonzero(effects.any(1)), int(self._hour)
        cubes = self.buckets.values() if len(rows) else ()
        cuts = distinct(np.array([hour]), *(one.between(0, hour).times for one in cubes))
        n = np.diff(self._totals_before(cuts.astype(float))[0, rows])
        by_bucket = effects_at(effects[rows], slots_of(model, cuts))
        until_hour = RunningSums.of(cuts[:-1], n * by_bucket[:, :-1])
        return _Rhythm(rows, until_hour, by_bucket[:, -1:].copy())  # a view would keep them all

    def _level(self, sums: SeriesSums, starts: Floats, windows: Windows) -> Level:
        """The accepted one, or that of the healthy weeks before each window."""
        expected = self.rows.expected
        if not len(self.rows.level_lengths):
            return self.rows.accepted_level
        recent = sums.recent(starts, self.rows.level_length)
        # After a long fault or pause, the last healthy weeks lie further back.
        if (is_thin := 4 * recent[0] < expected.earlier[0]).any():
            recent = np.where(is_thin & (expected.earlier_end <= starts), expected.earlier, recent)
        levels = np.where(expected.is_recent, recent, expected.accepted)
        return Level.of(self.family, levels).take(starts.searchsorted(windows.starts))

    def limits(self, judged: Judged) -> Floats:
        """Shaped (side, row, window)."""
        return self.rows.expected.limits.take(judged.windows.rungs, -1)

    def past_limits(self, judged: Judged) -> Bools:
        """Where a row has passed a limit that raises alerts. Nothing else can be outside."""
        falls, rises = self.rows.raising.take(judged.windows.rungs, -1)
        past: Bools = (judged.scores < -falls) | (judged.scores > rises)
        return past

    def outside(self, judged: Judged) -> Bools:
        """Where it has also changed by enough to leave its band."""
        if (past := self.past_limits(judged)).any():
            past &= (SIDES * judged.scores > self.band(judged).widened(self.family)).any(0)
        return past

    def band(self, judged: Judged) -> Band:
        found = judged.contrast
        excused, usual = found.expected.copy(), np.empty(found.sums.shape)
        usual[:] = found.level.sums
        for statistic, part in self.rows.parts.items():
            excuse = statistic.excused
            value = excuse and excuse(
                statistic, found.of_rows(part), judged.windows, self.situation
            )
            if value is not None:
                excused[part] = value
        scale, least = judged.spread * found.widening, self.least_changes(found)
        return Band(found.sums, usual, found.expected, scale, self.limits(judged), least, excused)

    def least_changes(self, found: Contrast) -> Floats:
        """The two values between which a change is too small to tell anybody of."""
        rows, expected = self.rows, found.expected
        change = rows.min_change * self.family.unit(expected, found.level.sums)
        least: Floats = expected + SIDES * change
        if self.family is PROPORTION:
            share, decisions = rows.min_rise
            least[1] = np.maximum(least[1], np.maximum(share, decisions / found.sums[0]))
            halved, doubled = expected / (2 - expected), 2 * expected / (1 + expected)
            least = np.where(rows.must_double, [halved, doubled], least)
        return least

    def shown(self, judged: Judged) -> "Shown":
        found, family = judged.contrast, self.family
        edges = self.band(judged).edges(family)
        figures = np.array([family.value(found.sums), *edges, found.expected])
        figures[1:, np.isnan(judged.scores)] = np.nan
        error = family.error(found.sums, found.expected, found.level.sums)
        for statistic, part in self.rows.parts.items():
            if show := statistic.shown:
                its = found.of_rows(part)
                figures[:, part] = show(figures[:, part], family, its)
                if error is not None:
                    apart = show(np.array([error[part], 0 * error[part]]), family, its)
                    error[part] = apart[0] - apart[1]
        people = np.where(self.rows.is_of_counts, np.inf, decisions_in(family, found.sums))
        return Shown(figures, people, error)

    def trace(self, times: Floats, length: float, level: Level | None = None) -> Floats:
        """What may be shown of one window at each of these times. Shaped (4, row, time)."""
        lengths = self.rows.lengths
        rungs = np.full(len(times), lengths.searchsorted(length))
        windows = Windows.ending(times - self.lag, rungs, lengths)
        return privacy.figures(*self.shown(self.judge(windows, level)))

    def chart(self, row: int, times: Floats, length: float, level: Level | None = None) -> Chart:
        traced = self.trace(times, length, level)[:3, row].tolist()
        values, lower, upper = (list(map(defined, line)) for line in traced)
        return Chart(times.tolist(), values, lower, upper)

    def evidence(self, judged: Judged, row: int, window: int) -> Evidence:
        judged, (statistic, key, *_) = judged.take(np.array([window])), self.rows.all[row]
        found, (figures, people, error) = judged.contrast, self.shown(judged)
        changes = sure_change(self.family, judged)
        if error is not None:
            figures = privacy.figures(figures, people, error)
            changes = privacy.figures(changes, people, found.size**-0.5)  # in deviations
        value, lower, upper, expected = map(defined, figures[:, row, 0].tolist())
        change = float(changes[row, 0])
        if not math.isfinite(change):  # a ratio to a rate of zero
            change = 1e6 * float(np.nan_to_num(np.sign(judged.scores[row, 0])))
        terms = zip(statistic.counts, found.sums[:, row, 0].tolist(), strict=False)
        counts: dict[str, Any] = {"favorable": None} | {name: n for name, n in terms if name}
        evidence = Evidence(
            window=float(self.rows.lengths[judged.windows.rungs[0]]),
            value=value,
            lower=lower,
            upper=upper,
            expected=expected,
            reference=statistic.reference(key, self.situation.references),
            measure=statistic.measure,
            least_change=change,
            stratum=key.level or None,
            detail=statistic.detail,
            slow=statistic.slow,
            **counts,
        )
        if self.family is MEAN_DIFFERENCE:
            return privacy.with_means(evidence, *np.split(found.sums[:6, row, 0], 2))
        return evidence

    def nearest_rungs(self, row: int, lengths: Floats) -> Places:
        (rungs,) = self.rows.expected.on_ladder[row].nonzero()
        nearest: Places = rungs[np.abs(np.log(self.rows.lengths[rungs, None] / lengths)).argmin(0)]
        return nearest

    def decided(self, statistic: Statistic, key: Key) -> Iterator[Times]:
        """For each side of a series, when its buckets with decisions were due."""
        cube = statistic.series(self.buckets[statistic], self.situation)
        for n in cube.of((key,))[:: self.family.terms // self.family.sides, 0]:
            yield cube.times[n > 0] + int(self.lag)


class Shown(NamedTuple):
    """What people see of some windows, with what `privacy` must know of it."""

    figures: Floats
    """The value, the band's two edges and its middle."""
    people: Floats
    error: Floats | None


def sure_change(family: Family, judged: Judged) -> Floats:
    """The change from what was expected, in the family's unit, less what may be luck."""
    found = judged.contrast
    unit = family.unit(found.expected, found.level.sums)
    change = (family.value(found.sums) - found.expected) / unit
    sure: Floats = change * np.maximum(1 - tuning.MARGIN / abs(judged.scores), 0)
    return sure
