"""Holds a statistic's windows against their bands."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from monitor.config.durations import HOUR
from monitor.signals import privacy
from monitor.signals.calendar import effects_at, slots_of
from monitor.signals.edges import SIDES, Band
from monitor.signals.limits import expectation_of
from monitor.signals.report import Alert, Evidence, Key
from monitor.signals.situation import Situation
from monitor.signals.statistic import Compared, Statistic, alerts_about, past_of
from monitor.signals.timeline import Timeline
from monitor.signals.windows import LONGEST, Contrast, Level, SeriesSums, Windows
from monitor.stats import bands, tuning
from monitor.stats.arrays import Bools, Floats, Places, Times, defined


class Judged(NamedTuple):
    """Windows and their scores. Arrays are shaped (series, window)."""

    windows: Windows
    comparison: Contrast
    spread: Floats
    """The standard deviation of a healthy score."""
    scores: Floats
    """Standardized by that, and NaN where a window cannot be judged."""
    limits_by_rung: Floats

    @property
    def limits(self) -> Floats:
        """Shaped (side, series, window)."""
        return self.limits_by_rung.take(self.windows.rungs, -1)

    def take(self, windows: Places) -> "Judged":
        return Judged(
            self.windows.take(windows),
            self.comparison.take(windows),
            self.spread.take(windows, -1),
            self.scores.take(windows, -1),
            self.limits_by_rung,
        )


def counts_for(statistic: Statistic, situation: Situation, signal_is_firing: bool) -> Timeline:
    """Its source's counts, as far back as its windows and their levels reach."""
    reach = _reach(statistic, situation, signal_is_firing)
    return situation.timeline(statistic.source, reach, statistic.lag)


def _reach(statistic: Statistic, situation: Situation, signal_is_firing: bool) -> float:
    # An alert's onset lies further back than any window, and has a level before it too.
    longest = LONGEST if signal_is_firing else 0
    reach = max(float(statistic.lengths(situation.schedule)[-1]), longest)
    return reach + (statistic.level_length if statistic.against == "recent" else 0)


class Judge:
    """One statistic's series at a situation's looks, given the alerts so far."""

    def __init__(self, statistic: Statistic, situation: Situation, alerts: Sequence[Alert]) -> None:
        self.statistic, self.situation = statistic, situation
        self.lengths = statistic.lengths(situation.schedule)
        signal_is_firing = any(
            not alert.end and alert.signal == statistic.signal for alert in alerts
        )
        line = counts_for(statistic, situation, signal_is_firing)
        since = (
            situation.looks[0]
            - statistic.lag
            - _reach(statistic, situation, signal_is_firing)
            - HOUR
        )
        self._line = statistic.series(line.between(since // HOUR * HOUR, situation.now), situation)
        self.keys, self.times = self._line.keys, self._line.times
        recent = [alert for alert in alerts if (alert.end or math.inf) > since]
        self.alerts = alerts_about(statistic, self.keys, situation, recent)
        """For each series, the alerts about it."""
        baseline = situation.state.baseline
        self._expectation = expectation_of(statistic, self.keys, baseline, situation.schedule)

    @property
    def can_alert(self) -> bool:
        """It needs a level, and what is watched only for a rise must have occurred."""
        has_level = self._expectation.learned or self._expectation.level
        has_occurred = self.statistic.rises < 1 or self._line.sums[1].any()
        return bool(self.keys and has_level and has_occurred)

    @cached_property
    def sums(self) -> SeriesSums:
        effects: Floats | float = 0.0
        if self._expectation.effects is not None:
            slots = slots_of(self.situation.model, self.times)
            effects = effects_at(self._expectation.effects, slots)
        lag, acceptances = self.statistic.lag, self.situation.state.acceptances
        pasts = [past_of(alerts, lag, acceptances) for alerts in self.alerts]
        return SeriesSums.of(self._line, effects, pasts)

    @cached_property
    def _is_watched(self) -> Bools:
        """A series that has got a new level waits until that is learned, if its level is fixed."""
        expectation, learned = self._expectation, self._expectation.learned
        if self.statistic.against != "accepted" or not (learned and any(self.alerts)):
            return expectation.watched
        restarts = [max(past.restarts, default=0) for past in self.sums.pasts]
        is_learned: Bools = learned.accepted_start[expectation.places] >= restarts
        return expectation.watched & is_learned[:, None]

    def decided(self, key: Key) -> list[Times]:
        """For each side of a series, when its buckets with decisions were due."""
        sums = self._line.of((key,))[:, 0]
        sides = sums[:: len(sums) // 2] if isinstance(self.statistic, Compared) else sums[:1]
        return [self.times[n > 0] + int(self.statistic.lag) for n in sides]

    def nearest_rungs(self, lengths: Floats) -> Places:
        rungs: Places = np.abs(np.log(self.lengths[:, None] / lengths)).argmin(0)
        return rungs

    def judge(self, windows: Windows, level: Level | None = None) -> Judged:
        """Against their usual levels, unless another is given."""
        statistic, expectation = self.statistic, self._expectation
        sums = self.sums.everything.between(windows.starts, windows.ends)
        level = level or expectation.level or self._recent_level(windows.starts)
        comparison = Contrast.of(statistic.family, sums, level)
        excess = expectation.noise.excess.take(windows.rungs, -1)
        typical = expectation.noise.size.take(windows.rungs, -1)
        spread = np.sqrt(bands.variance_of(excess, comparison.size, typical))
        usable = statistic.can_judge(comparison, self.situation.model) & self._is_watched
        scores = np.where(usable, comparison.scores / spread, np.nan)
        return Judged(windows, comparison, spread, scores, expectation.limits)

    def near_limits(self, judged: Judged) -> Bools:
        """The windows in which a series has passed its lowest limit. No others can be outside."""
        return np.asarray((abs(judged.scores) > self._expectation.lowest_limit).any(0))

    def outside(self, judged: Judged) -> Bools:
        """Shaped (series, window): whether it has left its band on a side that raises alerts."""
        sides, signed = self.statistic.sides, SIDES * judged.scores
        outside = (signed > judged.limits)[sides]
        if outside.any():
            outside = (signed > self.band(judged).widened(self.statistic.family))[sides]
        return np.asarray(outside.any(0))

    def band(self, judged: Judged) -> Band:
        statistic, comparison, family = self.statistic, judged.comparison, self.statistic.family
        scale, usual = judged.spread * comparison.widening, np.empty(comparison.sums.shape)
        usual[:] = comparison.level.sums
        allowance = np.zeros(scale.shape)
        excused = statistic.excused(comparison, judged.windows, self.situation)
        if excused is not None:
            moved = family.moved_to(comparison.sums, excused)
            allowance -= np.fmin(family.score(moved, comparison.expected, usual) / scale, 0)
        least = np.array(statistic.least_changes(comparison))
        return Band(
            comparison.sums, usual, comparison.expected, scale, judged.limits, least, allowance
        )

    def shown(self, judged: Judged, edges: Floats | None = None) -> Floats:
        """The value, the band's two edges and its middle, as people see them."""
        comparison, family = judged.comparison, self.statistic.family
        if edges is None:
            edges = self.band(judged).edges(family)
        values = np.array([family.value(comparison.sums), *edges, comparison.expected])
        values[1:, np.isnan(judged.scores)] = np.nan
        return self.statistic.shown(values, comparison)

    def people_and_error(self, judged: Judged) -> tuple[Floats | None, Floats | None]:
        """What `privacy` must know of each figure of `shown`."""
        statistic, found = self.statistic, judged.comparison
        error = statistic.family.error(found.sums, found.expected, found.level.sums)
        if error is not None:
            error = np.subtract(*statistic.shown(np.array([error, 0 * error]), found))
        return None if statistic.is_of_counts else statistic.decisions(found.sums), error

    def trace(self, times: Floats, length: float) -> Floats:
        """What is shown of one window at each of these times. Shaped (4, series, time)."""
        rungs = np.full(len(times), self.lengths.searchsorted(length))
        judged = self.judge(Windows.ending(times - self.statistic.lag, rungs, self.lengths))
        people, error = self.people_and_error(judged)
        return privacy.figures(self.shown(judged), np.inf if people is None else people, error)

    def evidence(self, judged: Judged, series: int, window: int) -> Evidence:
        judged = judged.take(np.array([window]))
        statistic, comparison, key = self.statistic, judged.comparison, self.keys[series]
        figures, changes = self.shown(judged), sure_change(statistic, comparison, judged.scores)
        people, error = self.people_and_error(judged)
        if people is not None and error is not None:
            figures = privacy.figures(figures, people, error)
            changes = privacy.figures(changes, people, comparison.size**-0.5)  # in deviations
        value, lower, upper, expected = map(defined, figures[:, series, 0].tolist())
        change = float(changes[series, 0])
        if not math.isfinite(change):  # a ratio to a rate of zero
            change = 1e6 * float(np.nan_to_num(np.sign(judged.scores[series, 0])))
        counts: dict[str, Any] = {"favorable": None}
        counts |= statistic.evidence_counts(comparison.sums[:, series, 0])
        return Evidence(
            window=float(self.lengths[judged.windows.rungs[0]]),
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

    def above_accepted(self, series: int, time: float) -> float:
        """By how much the series' level at this time is higher than its accepted one."""
        learned, place = self._expectation.learned, self._expectation.places[series]
        if self._expectation.level or not learned or place < 0:
            return 0
        accepted = Level.of(self.statistic.family, learned.accepted[:, place, None])
        return float(self._recent_level(np.array([time])).value[series, 0] - accepted.value[0])

    def _recent_level(self, starts: Floats) -> Level:
        """The level of the healthy weeks before each of these times."""
        learned, places = self._expectation.learned, self._expectation.places
        family = self.statistic.family
        if not learned:
            return Level.of(family, np.zeros((len(self._line.sums) + 1, len(self.keys), 1)))
        distinct, of_window = np.unique(starts, return_inverse=True)
        sums = self.sums.recent(distinct, self.statistic.level_length)
        # After a long fault or pause, the last healthy weeks lie further back.
        earlier = learned.recent[:, places, None] * (places >= 0)[:, None]
        if (is_thin := 4 * sums[0] < earlier[0]).any():
            ends = learned.recent_end[places, None]
            restarts = np.array([max(past.restarts, default=0) for past in self.sums.pasts])
            still_holds = (restarts[:, None] < ends) & (ends <= distinct)
            sums = np.where(is_thin & still_holds, earlier, sums)
        return Level.of(family, sums).take(of_window)


def sure_change(statistic: Statistic, comparison: Contrast, scores: Floats) -> Floats:
    """The change from what was expected, in the family's unit, less what may be luck."""
    family, expected = statistic.family, comparison.expected
    unit = family.unit(expected, comparison.level.sums)
    change = (family.value(comparison.sums) - expected) / unit
    sure: Floats = change * np.maximum(1 - tuning.MARGIN / abs(scores), 0)
    return sure
