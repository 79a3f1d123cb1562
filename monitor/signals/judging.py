"""Holds a statistic's windows against their bands: which alerts start, and which end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from monitor.config.durations import DAY, HOUR, format_duration
from monitor.signals.calendar import slots_of
from monitor.signals.incidents import new_incident
from monitor.signals.report import (
    SMALLEST_SHOWN,
    Chart,
    Evidence,
    Incident,
    Labels,
    Series,
    State,
    Verdict,
)
from monitor.signals.state import Observation, Situation
from monitor.signals.statistic import (
    Statistic,
    effects_at,
    judgeable,
    onset_of,
    pasts_of,
    told_already,
)
from monitor.signals.timeline import places_of
from monitor.signals.windows import FINE, Comparison, Level, SeriesSums, Windows, ladder
from monitor.stats import bands, tuning
from monitor.stats.arrays import Bools, Floats
from monitor.stats.families import value_at

_SIDES = np.array([-1.0, 1.0])[:, None, None]
_CHART_POINTS = 48


class Judged(NamedTuple):
    """Windows beside their bands. Arrays are shaped (series, window)."""

    windows: Windows
    comparison: Comparison
    spread: Floats
    """The standard deviation of a healthy score."""
    scores: Floats
    """Standardized by that, and NaN where a window cannot be judged."""
    limits: Floats
    """For a fall, then for a rise."""


@dataclass(frozen=True)
class BandDetector:
    statistic: Statistic

    @property
    def signal(self) -> str:
        return self.statistic.signal

    @property
    def heeds(self) -> tuple[str, ...]:
        return self.statistic.heeds

    def check(self, situation: Situation, incidents: Sequence[Incident]) -> "BandCheck":
        return BandCheck(self.statistic, situation, incidents)


class BandCheck:
    def __init__(
        self, statistic: Statistic, situation: Situation, incidents: Sequence[Incident]
    ) -> None:
        self.statistic, self.situation = statistic, situation
        baseline, schedule = situation.state.baseline, situation.schedule
        self._learned = baseline.statistics.get(statistic.name) if baseline else None
        shortest = max(statistic.shortest, schedule.step)
        exported = schedule.exported if statistic.exported else ()
        self.lengths = np.array(ladder(shortest, statistic.longest, exported), float)

        reach = self.lengths[-1] + (statistic.against == "recent") * statistic.level_length
        line = situation.timeline(statistic.source, reach, statistic.lag)
        line = statistic.series(line, situation)
        since = situation.looks[0] - reach - HOUR
        self._incidents = [
            incident
            for incident in incidents
            if incident.signal in statistic.heeds and (incident.end or math.inf) > since
        ]
        self.keys, self._times = line.keys, line.times
        self._places = places_of(self._learned.keys if self._learned else (), line.keys)
        effects: Floats | float = 0.0
        if self._learned and self._learned.effects.any():
            known = self._learned.effects[self._places] * (self._places >= 0)[:, None]
            effects = effects_at(known, slots_of(situation.model, line.times))
        pasts = pasts_of(statistic, line.keys, situation, self._incidents)
        self._sums = SeriesSums.of(statistic.family, line, effects, pasts)
        self._told = told_already(statistic, line.keys, situation, self._incidents)
        self._alerting = np.array([statistic.alerts_for(key) for key in self.keys], bool)[:, None]

    def judge(self, windows: Windows) -> Judged:
        statistic = self.statistic
        sums = self._sums.everything.between(windows.starts, windows.ends)
        comparison = Comparison.of(statistic.family, sums, self._level(windows.starts))
        noise, limits = self._limits
        excess, typical = noise.excess[:, windows.rungs], noise.size[:, windows.rungs]
        spread = np.sqrt(bands.variance_of(excess, comparison.size, typical))
        usable = judgeable(statistic, comparison, self.situation.model) & self._alerting
        scores = np.where(usable, comparison.scores / spread, np.nan)
        return Judged(windows, comparison, spread, scores, limits[..., windows.rungs])

    def band(self, judged: Judged) -> Floats:
        """The lower and the upper edge, as the family's values. A value beyond one alerts."""
        comparison, family = judged.comparison, self.statistic.family
        scale = judged.spread * comparison.widening
        expected, usual = comparison.expected, comparison.level.sums
        limits = self._widened(judged)
        sums = np.broadcast_to(comparison.sums[:, None], (len(comparison.sums), *limits.shape))
        edges = value_at(family, sums, expected, usual[:, None], _SIDES * limits * scale)
        return np.where(np.isfinite(judged.scores) & np.isfinite(limits), edges, np.nan)

    def changes(self, after: float) -> list[Incident]:
        if not self.keys:
            return []
        windows = self._deciding(after - self.statistic.lag)
        firing = list(self._firing())
        if not len(windows.ends) or not (firing or self._can_judge):
            return []
        judged = self.judge(windows)
        changed = [change for alert in firing for change in self._course(judged, *alert)]
        return changed + list(self._starts(judged))

    def observe(self) -> Observation:
        statistic, situation, firing = self.statistic, self.situation, list(self._firing())
        observation = Observation()
        if not self.keys or not (statistic.stated or firing):
            return observation
        end = situation.now - (statistic.step and situation.now % statistic.step) - statistic.lag
        rungs = np.arange(len(self.lengths))
        judged = self.judge(Windows.ending(np.full(len(rungs), end), rungs, self.lengths))
        shown = self._shown(judged)
        for incident, series in firing:
            rung = int(np.abs(self.lengths - incident.evidence.window).argmin())
            evidence = self._evidence(judged, shown, series, rung)
            observation.present[incident.id] = statistic.turned(incident, evidence)
        outside = (shown[0] < shown[1]) | (shown[0] > shown[2])
        if statistic.exported:
            exported = situation.schedule.exported
            rungs = self.lengths.searchsorted(exported)
            shown = np.where(statistic.exposes(judged.comparison.sums), np.nan, shown)
            shown = statistic.live(shown[..., rungs], situation)
            outside[:, rungs] |= (shown[0] < shown[1]) | (shown[0] > shown[2])
            shown = shown.swapaxes(1, 2).reshape(3, -1)
            others = tuple((format_duration(length), *statistic.labels) for length in exported)
            series_shown = Series(Labels(self.keys, others), shown[0], shown[1:])
            observation.readings.append((statistic.metric, series_shown))
        if statistic.stated:
            observation.verdicts = self._verdicts(judged, outside)
        return observation

    def trace(self, times: Floats, length: float) -> Floats:
        """Shaped (4, series, time): the value, the band's edges and its middle, as shown."""
        rungs = np.full(len(times), self.lengths.searchsorted(length))
        judged = self.judge(Windows.ending(times - self.statistic.lag, rungs, self.lengths))
        return np.where(self.statistic.exposes(judged.comparison.sums), np.nan, self._shown(judged))

    def _shown(self, judged: Judged) -> Floats:
        comparison = judged.comparison
        expected = np.where(np.isfinite(judged.scores), comparison.expected, np.nan)
        values = self.statistic.family.value(comparison.sums)
        return self.statistic.shown(np.array([values, *self.band(judged), expected]), comparison)

    @property
    def _can_judge(self) -> bool:
        return bool(self._learned) or not isinstance(self.statistic.against, str)

    def _level(self, starts: Floats) -> Level:
        statistic, learned = self.statistic, self._learned
        family, terms = statistic.family, len(self._sums.everything.sums)
        if not isinstance(statistic.against, str):
            certain = np.full((len(self.keys), 1), np.inf)
            return Level(certain[None], np.full(certain.shape, statistic.against), certain)
        if not learned:
            return Level.of(family, np.zeros((terms, len(self.keys), 1)))
        known = (self._places >= 0)[:, None]
        if statistic.against == "accepted":
            return Level.of(family, learned.accepted[:, self._places, None] * known)
        distinct, places = np.unique(starts, return_inverse=True)
        sums = self._sums.recent(distinct, statistic.level_length)
        # After a long fault or pause, the last healthy weeks lie further back.
        earlier = learned.recent[:, self._places, None] * known
        ended = learned.recent_end[self._places, None] <= distinct
        level = Level.of(family, np.where(ended & (4 * sums[0] < earlier[0]), earlier, sums))
        return Level(*(part.take(places, axis=-1) for part in level))

    @cached_property
    def _limits(self) -> tuple[bands.Noise, Floats]:
        """Each series' noise and limits, for each length of window."""
        statistic, baseline = self.statistic, self.situation.state.baseline
        hours = self.lengths / HOUR
        noise = bands.noise_for(self._learned.noise if self._learned else None, self._places, hours)
        step = max(self.situation.schedule.step, statistic.step) / HOUR
        steps = np.where(self.lengths <= FINE, step, max(step, 1))
        if baseline and baseline.spacing > 1:
            steps = np.maximum(steps, baseline.spacing)
        each = statistic.budget / max(self._judged_series, 1)
        normal = [
            bands.normal_limits(tuple(hours.tolist()), tuple(steps.tolist()), each * share)
            if share
            else np.full(len(hours), np.inf)
            for share in (1 - statistic.rises, statistic.rises)
        ]
        return noise, bands.t_limits(np.array(normal)[:, None], noise.tail)

    @property
    def _judged_series(self) -> int:
        """How many share the budget."""
        if not (learned := self._learned):
            return len(self.keys)
        enough = learned.recent[0] >= self.situation.model.min_sample
        return sum(
            is_enough and self.statistic.alerts_for(key)
            for key, is_enough in zip(learned.keys, enough.tolist(), strict=True)
        )

    def _widened(self, judged: Judged) -> Floats:
        """The limits, pushed out to where a change is surely larger than the least that matters."""
        comparison, family = judged.comparison, self.statistic.family
        least = np.array(self.statistic.least_changes(comparison, judged.windows, self.situation))
        possible = (least >= family.lowest - 1e-9) & (least <= family.highest + 1e-9)
        sums = np.broadcast_to(comparison.sums[:, None], (len(comparison.sums), *least.shape))
        moved = family.moved_to(sums, np.clip(least, family.lowest, family.highest))
        scores = family.score(moved, comparison.expected, comparison.level.sums[:, None])
        needed = _SIDES * scores / judged.spread / comparison.widening + tuning.MARGIN
        return np.where(possible, np.fmax(judged.limits, needed), np.inf)

    def _deciding(self, after: float) -> Windows:
        """At each look, the windows that have gained a bucket. Long ones decide on the hour."""
        looks, times = self.situation.looks, self._times
        step = max(self.situation.schedule.step, self.statistic.step)
        ends = (
            looks[looks % self.statistic.step == 0] if self.statistic.step else looks
        ) - self.statistic.lag
        ends = ends[ends > after]
        before = times.searchsorted(ends)
        gained = [before > times.searchsorted(ends - since) for since in (step, max(step, HOUR))]
        on_the_hour = (ends + self.statistic.lag) % HOUR == 0
        deciding = np.where(
            self.lengths <= FINE, gained[0][:, None], (gained[1] & on_the_hour)[:, None]
        )
        places, rungs = np.nonzero(deciding)
        return Windows.ending(ends[places], rungs, self.lengths)

    def _firing(self) -> Iterator[tuple[Incident, int]]:
        for incident in self._incidents:
            if incident.end is None and self.statistic.raised(incident):
                key = self.statistic.key_of(incident, self.situation.references)
                if key in self.keys:
                    yield incident, self.keys.index(key)

    def _starts(self, judged: Judged) -> Iterator[Incident]:
        free = judged.windows.clear_of(self._told) & (judged.comparison.sums[0] >= SMALLEST_SHOWN)
        crossed = (_SIDES * judged.scores > judged.limits).any(0) & free
        if not crossed.any():
            return
        chosen = np.flatnonzero(crossed.any(0))
        judged = self.judge(judged.windows.take(chosen))
        crossed = (_SIDES * judged.scores > self._widened(judged)).any(0) & free[:, chosen]
        ends = np.where(crossed, judged.windows.ends, np.inf)
        for series in np.flatnonzero(crossed.any(1) & (ends.min(1) == ends.min())).tolist():
            strength = np.where(ends[series] == ends.min(), abs(judged.scores[series]), 0)
            yield self._opened(judged.windows.take([int(strength.argmax())]), series)

    def _opened(self, window: Windows, series: int) -> Incident:
        statistic, judged = self.statistic, self.judge(window)
        start, length = float(window.ends[0]) + statistic.lag, float(self.lengths[window.rungs[0]])
        times = start - min(8 * length, 14 * DAY) * np.linspace(1, 0, _CHART_POINTS)
        times = np.unique(
            np.minimum(np.ceil(times / (step := 60 if length <= FINE else HOUR)) * step, start)
        )
        traced = self.trace(times, length)[:3, series].tolist()
        lines = [[value if math.isfinite(value) else None for value in line] for line in traced]
        incident = new_incident(
            self.situation.model,
            statistic.signal,
            self.keys[series],
            start,
            self._evidence(judged, self._shown(judged), series, 0),
            severity=statistic.severity,
            onset=float(window.starts[0]),
            chart=Chart(times.tolist(), *lines),
        )
        comparison = judged.comparison
        return statistic.worded(
            incident, comparison.sums[:, series, 0], comparison.level.sums[:, series, 0]
        )

    def _evidence(self, judged: Judged, shown: Floats, series: int, place: int) -> Evidence:
        statistic, comparison, key = self.statistic, judged.comparison, self.keys[series]
        values = statistic.family.value(comparison.sums)
        value, lower, upper, expected = (
            number if math.isfinite(number) else None for number in shown[:, series, place].tolist()
        )
        unit = statistic.family.unit(comparison.expected, comparison.level.sums)
        luck = np.minimum(tuning.MARGIN / abs(judged.scores), 1)
        change = np.nan_to_num((values - comparison.expected) / unit * (1 - luck))[series, place]
        counts: dict[str, Any] = {"favorable": None} | statistic.counts(
            comparison.sums[:, series, place]
        )
        return Evidence(
            window=float(self.lengths[judged.windows.rungs[place]]),
            value=value,
            lower=lower,
            upper=upper,
            expected=expected,
            reference=statistic.reference(key, self.situation.references),
            measure=statistic.measure,
            least_change=float(change),
            stratum=key.level or None,
            detail=statistic.detail,
            slow=statistic.slow,
            **counts,
        )

    def _course(self, judged: Judged, incident: Incident, series: int) -> Iterator[Incident]:
        """Each later window is held against the fault itself: it has recovered, or fallen again."""
        statistic, family = self.statistic, self.statistic.family
        onset, start = onset_of(incident, statistic.lag), incident.start - statistic.lag
        windows, comparison = judged.windows, judged.comparison
        later = np.flatnonzero(
            (windows.starts >= start - 60)
            & (windows.ends > start)
            & np.isfinite(judged.scores[series])
        )
        if not len(later):
            return
        windows, running = windows.take(later), self._sums.everything.of_series(series)
        side = -1 if statistic.fell(incident, self.situation.references) else 1
        sums = running.between(windows.starts, windows.ends)
        value, spread = family.value(sums[:-1]), judged.spread[series, later]
        expected = comparison.expected[series, later]
        level = Level(
            *(
                np.broadcast_to(part, (*part.shape[:-1], len(judged.windows.ends)))[
                    ..., series, later
                ]
                for part in comparison.level
            )
        )
        limit = judged.limits[:, series, later].min(0)
        noise, limits = self._limits

        def against_fault(since: float) -> tuple[Comparison, Floats]:
            fault = running.between(np.full(len(later), since), windows.starts)
            found = Comparison.of(family, sums, Level.of(family, fault)._replace(sums=level.sums))
            return found, fault

        # The evidence for the fault, as a share of what raising an alert takes.
        found, fault = against_fault(onset)
        of_fault = Comparison.of(family, fault, level)
        rung = np.abs(
            np.log(self.lengths[:, None] / np.maximum(windows.starts - onset, 60))
        ).argmin(0)
        variance = bands.variance_of(
            noise.excess[series, rung], of_fault.size, noise.size[series, rung]
        )
        strength = side * of_fault.scores / np.sqrt(variance) / limits[:, series, rung].min(0)
        better = -side * found.scores / spread >= limit * np.minimum(tuning.RECOVERY * strength, 1)
        back = 3 * side * (value - expected) <= side * (found.expected - expected)
        least = np.array(statistic.least_changes(comparison, judged.windows, self.situation))
        least = np.broadcast_to(least, (2, *judged.scores.shape))[(side + 1) // 2, series, later]
        back |= 2 * side * (value - expected) <= side * (least - expected)
        recovered = (better | (strength < tuning.EXPLAINED)) & back
        if recovered.any():
            end = float(windows.ends[recovered.argmax()]) + statistic.lag
            yield replace(incident, end=end, ended_as="recovered")

        if any(other.start > incident.start and place == series for other, place in self._firing()):
            return
        found, _ = against_fault(start)
        unit = family.unit(expected, level.sums)
        first = side * (found.expected - expected) / unit
        further = side * (value - found.expected) / family.unit(found.expected, level.sums)
        scores = side * found.scores / spread
        again = (
            (scores > limit)
            & (
                further * (1 - tuning.MARGIN / scores)
                >= np.clip(first, statistic.min_change, 1 / 3)
            )
            & (side * judged.scores[series, later] > limit)
            & (windows.starts - start >= np.maximum(windows.ends - windows.starts, HOUR))
            & (sums[0] >= SMALLEST_SHOWN)
        )
        if again.any():
            strongest = np.where(again & (windows.ends == windows.ends[again.argmax()]), scores, 0)
            yield self._opened(windows.take([int(strongest.argmax())]), series)

    def _verdicts(self, judged: Judged, outside: Bools) -> list[Verdict]:
        statistic, comparison = self.statistic, judged.comparison
        min_sample = self.situation.model.min_sample
        enough = statistic.decisions(comparison.sums) >= min_sample
        known = np.isfinite(judged.scores)
        free = judged.windows.clear_of(self._told)
        firing = np.array([any(end == math.inf for _, end in spans) for spans in self._told], bool)
        its_own = any(
            alert.signal == statistic.signal and not alert.end for alert in self._incidents
        )
        usual = np.broadcast_to(comparison.level.sums, (len(comparison.level.sums), *known.shape))
        cases = [
            (firing & its_own, State.OUT_OF_BAND, ""),
            (firing, State.UNDEFINED, "Another alert about it is firing, and stands for this one."),
            *statistic.unjudged(comparison.sums, usual),
            (
                ~enough.any(1),
                State.TOO_FEW,
                f"It has under {min_sample} decisions in {format_duration(self.lengths[-1])}.",
            ),
            (
                ~known.any(1),
                State.LEARNING,
                "It has no baseline yet, which takes a day of decisions.",
            ),
            (
                (outside & free).any(1),
                State.INCONCLUSIVE,
                "It is outside its band, which the next full hour will confirm or not.",
            ),
            (
                outside.any(1),
                State.RECOVERED,
                "A longer window still holds an alert that has ended.",
            ),
        ]
        first = np.array([*(case[0] for case in cases), np.ones(len(self.keys), bool)]).argmax(0)
        states = [*(case[1:] for case in cases), (State.OK, "")]
        verdicts = []
        for key, case in zip(self.keys, first.tolist(), strict=True):
            if statistic.alerts_for(key):
                state, reason = states[case]
                if "{" in reason:
                    reference = statistic.reference(key, self.situation.references)
                    reason = reason.format(reference=reference or "the rest")
                verdicts.append(Verdict(statistic.signal, key.attribute, key.group, state, reason))
        return verdicts
