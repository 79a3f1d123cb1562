"""Holds a statistic's windows against their bands."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from monitor.config.durations import HOUR
from monitor.signals.calendar import effects_at, slots_of
from monitor.signals.report import Evidence, Incident, Keys
from monitor.signals.state import LONGEST, Learned, Situation
from monitor.signals.statistic import Statistic, incidents_about, past_of
from monitor.signals.timeline import places_of
from monitor.signals.windows import FINE, Contrast, Level, SeriesSums, Windows, ladder
from monitor.stats import bands, tuning
from monitor.stats.arrays import Floats, Places
from monitor.stats.families import value_at

SIDES = np.array([-1.0, 1.0])[:, None, None]
"""A fall, then a rise: the first axis of limits and of a band."""


class Judged(NamedTuple):
    """Windows beside their limits. Arrays are shaped (series, window)."""

    windows: Windows
    comparison: Contrast
    spread: Floats
    """The standard deviation of a healthy score."""
    scores: Floats
    """Standardized by that, and NaN where a window cannot be judged."""
    limits: Floats

    def take(self, windows: Places) -> "Judged":
        arrays = (part.take(windows, axis=-1) for part in (self.spread, self.scores, self.limits))
        return Judged(self.windows.take(windows), self.comparison.take(windows), *arrays)


class Judge:
    """One statistic's series at a situation's looks, given the incidents so far."""

    def __init__(
        self, statistic: Statistic, situation: Situation, incidents: Sequence[Incident]
    ) -> None:
        self.statistic, self.situation = statistic, situation
        baseline, schedule = situation.state.baseline, situation.schedule
        self._learned = baseline.statistics.get(statistic.name) if baseline else None
        shortest = max(statistic.shortest, schedule.step)
        exported = schedule.exported if statistic.exported else ()
        self._ladder = ladder(shortest, statistic.longest, exported)
        self.lengths = np.array(self._ladder, float)
        # An alert's onset lies further back than any window, and has a level before it too.
        is_firing = any(not alert.end and alert.signal == statistic.signal for alert in incidents)
        reach = max(self.lengths[-1], LONGEST * is_firing)
        reach += (statistic.against == "recent") * statistic.level_length
        line = situation.timeline(statistic.source, reach, statistic.lag)
        since = situation.looks[0] - statistic.lag - reach - HOUR
        self._line = statistic.series(line.between(since // HOUR * HOUR, situation.now), situation)
        self.keys, self.times = self._line.keys, self._line.times
        recent = [incident for incident in incidents if (incident.end or math.inf) > since]
        self.incidents = incidents_about(statistic, self.keys, situation, recent)
        self._places = places_of(self._learned.keys if self._learned else (), self.keys)

    @property
    def can_alert(self) -> bool:
        """It needs a level, and what is watched only for a rise must have occurred."""
        has_level = self._learned or not isinstance(self.statistic.against, str)
        return bool(
            self.keys and has_level and (self.statistic.rises < 1 or self._line.sums[1].any())
        )

    @cached_property
    def sums(self) -> SeriesSums:
        statistic, situation, learned = self.statistic, self.situation, self._learned
        effects: Floats | float = 0.0
        if learned and learned.effects.any():
            known = learned.effects[self._places] * (self._places >= 0)[:, None]
            effects = effects_at(known, slots_of(situation.model, self.times))
        acceptances = situation.state.acceptances
        pasts = [past_of(alerts, statistic.lag, acceptances) for alerts in self.incidents]
        return SeriesSums.of(statistic.family, self._line, effects, pasts)

    def nearest_rungs(self, lengths: Floats) -> Places:
        rungs: Places = np.abs(np.log(self.lengths[:, None] / lengths)).argmin(0)
        return rungs

    def judge(self, windows: Windows) -> Judged:
        statistic, situation = self.statistic, self.situation
        sums = self.sums.everything.between(windows.starts, windows.ends)
        comparison = Contrast.of(statistic.family, sums, self._level(windows.starts))
        baseline = situation.state.baseline
        looks = (
            max(situation.schedule.step, statistic.step),
            baseline.traffic.spacing if baseline else 1,
        )
        noise, limits = _limits(statistic, self._learned, self.keys, self._ladder, *looks)
        excess, typical = noise.excess[:, windows.rungs], noise.size[:, windows.rungs]
        spread = np.sqrt(bands.variance_of(excess, comparison.size, typical))
        usable = statistic.can_judge(comparison, situation.model) & np.isfinite(
            limits.min(0)[:, :1]
        )
        scores = np.where(usable, comparison.scores / spread, np.nan)
        return Judged(windows, comparison, spread, scores, limits[..., windows.rungs])

    def widened(self, judged: Judged) -> Floats:
        """The limits, pushed out to where a change is surely larger than the least that matters."""
        statistic, comparison, family = self.statistic, judged.comparison, self.statistic.family
        scale, usual = judged.spread * comparison.widening, comparison.level.sums
        least = np.array(statistic.least_changes(comparison))
        possible = (least >= family.lowest - 1e-9) & (least <= family.highest + 1e-9)
        moved = family.moved_to(
            _for_both_sides(comparison.sums), np.clip(least, family.lowest, family.highest)
        )
        needed = SIDES * family.score(moved, comparison.expected, usual[:, None]) / scale
        limits = np.where(possible, np.fmax(judged.limits, needed + tuning.MARGIN), np.inf)
        excused = statistic.excused(comparison, judged.windows, self.situation)
        if excused is not None:
            moved = family.moved_to(comparison.sums, excused)
            limits[0] -= np.fmin(family.score(moved, comparison.expected, usual) / scale, 0)
        return limits

    def shown(self, judged: Judged) -> Floats:
        """The value, the band's edges and its middle, as people see them.

        A value beyond an edge is one whose score is beyond its limit.
        """
        comparison, family = judged.comparison, self.statistic.family
        limits, known = self.widened(judged), np.isfinite(judged.scores)
        scores = SIDES * limits * judged.spread * comparison.widening
        sums, usual = _for_both_sides(comparison.sums), comparison.level.sums[:, None]
        edges = value_at(family, sums, comparison.expected, usual, scores)
        edges = np.where(known & np.isfinite(limits), edges, np.nan)
        expected = np.where(known, comparison.expected, np.nan)
        return self.statistic.shown(
            np.array([family.value(comparison.sums), *edges, expected]), comparison
        )

    def trace(self, times: Floats, length: float) -> Floats:
        """What is shown of one window at each of these times. Shaped (4, series, time)."""
        rungs = np.full(len(times), self.lengths.searchsorted(length))
        judged = self.judge(Windows.ending(times - self.statistic.lag, rungs, self.lengths))
        return np.where(self.statistic.exposes(judged.comparison.sums), np.nan, self.shown(judged))

    def evidence(self, judged: Judged, shown: Floats, series: int, window: int) -> Evidence:
        statistic, comparison, key = self.statistic, judged.comparison, self.keys[series]
        value, lower, upper, expected = map(defined, shown[:, series, window].tolist())
        change = float(sure_change(statistic, comparison, judged.scores)[series, window])
        if not math.isfinite(change):  # a ratio to a rate of zero
            change = 1e6 * float(np.nan_to_num(np.sign(judged.scores[series, window])))
        counts: dict[str, Any] = {
            "favorable": None,
            **statistic.counts(comparison.sums[:, series, window]),
        }
        return Evidence(
            window=float(self.lengths[judged.windows.rungs[window]]),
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

    def _level(self, starts: Floats) -> Level:
        statistic, learned, family = self.statistic, self._learned, self.statistic.family
        if not isinstance(statistic.against, str):
            certain = np.full((len(self.keys), 1), np.inf)
            return Level(certain[None], np.full(certain.shape, statistic.against), certain)
        if not learned:
            return Level.of(family, np.zeros((len(self._line.sums) + 1, len(self.keys), 1)))
        known = (self._places >= 0)[:, None]
        if statistic.against == "accepted":
            return Level.of(family, learned.accepted[:, self._places, None] * known)
        distinct, places = np.unique(starts, return_inverse=True)
        sums = self.sums.recent(distinct, statistic.level_length)
        # After a long fault or pause, the last healthy weeks lie further back.
        earlier = learned.recent[:, self._places, None] * known
        ends = learned.recent_end[self._places, None]
        restarts = np.array([max(past.restarts, default=0) for past in self.sums.pasts])[:, None]
        ended = (restarts < ends) & (ends <= distinct)
        return Level.of(family, np.where(ended & (4 * sums[0] < earlier[0]), earlier, sums)).take(
            places
        )


def defined(number: float) -> float | None:
    return number if math.isfinite(number) else None


def sure_change(statistic: Statistic, comparison: Contrast, scores: Floats) -> Floats:
    """The change from what was expected, in the family's unit, less what may be luck."""
    family, expected = statistic.family, comparison.expected
    change = (family.value(comparison.sums) - expected) / family.unit(
        expected, comparison.level.sums
    )
    sure: Floats = change * np.maximum(1 - tuning.MARGIN / abs(scores), 0)
    return sure


def _for_both_sides(sums: Floats) -> Floats:
    return np.broadcast_to(sums[:, None], (len(sums), 2, *sums.shape[1:]))


@lru_cache(maxsize=4096)
def _limits(
    statistic: Statistic,
    learned: Learned | None,
    keys: Keys,
    lengths: tuple[float, ...],
    step: float,
    spacing: float,
) -> tuple[bands.Noise, Floats]:
    """Each series' noise and limits for each window. One that raises no alert has no limits."""
    hours, places = np.array(lengths) / HOUR, places_of(learned.keys if learned else (), keys)
    noise = (learned.noise if learned else bands.INDEPENDENT).at(hours).of(places)
    steps = np.maximum(
        np.where(hours <= FINE / HOUR, 0, 1), max(step / HOUR, spacing * (spacing > 1))
    )
    normal = [
        bands.normal_limits(
            tuple(hours.tolist()), tuple(steps.tolist()), statistic.budget * (share or 1)
        )
        if share or statistic.exported  # an edge that raises nothing is still shown
        else np.full(len(hours), np.inf)
        for share in (1 - statistic.rises, statistic.rises)
    ]
    # A group of four times the decisions gets twice the budget.
    alerting = np.array([statistic.alerts_for(key) for key in keys], bool)
    weights = np.ones(len(keys))
    if learned:
        weights = np.sqrt(np.maximum(statistic.people(learned.recent)[places] * (places >= 0), 1))
    shares = weights / max(weights @ alerting, 1)
    limits = bands.t_limits(np.array(normal)[:, None], shares[:, None], noise.tail)
    return noise, np.where(alerting[:, None], limits, np.inf)
