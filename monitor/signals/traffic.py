"""The signals of how many decisions come: sample_size, group_mix and no_data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.counting.counts import NO_GROUP
from monitor.signals.calendar import HOLIDAY, TrafficClock, hours_between, slots_of
from monitor.signals.incidents import new_incident
from monitor.signals.report import WHOLE, Evidence, Incident, Key, Keys, State, Verdict
from monitor.signals.state import Observation, Situation
from monitor.signals.statistic import Statistic, onset_of
from monitor.signals.timeline import Timeline
from monitor.signals.windows import Contrast, RunningSums, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, Times

WAITING = "It waits for the first live decision."
_LATEST = 4 * HOUR
"""However long a pause usually is, its end is allowed to be no later than this."""


@dataclass(frozen=True)
class GroupShare(Statistic):
    """A group's part of its attribute's decisions, which busy and quiet days leave alone."""

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        sizes = line.sums[0]
        return Timeline(
            line.times, line.keys, np.array([_same_attribute(line.keys) @ sizes, sizes])
        )

    def least_changes(self, comparison: Contrast) -> tuple[Floats, Floats]:
        """A group that rises to under 1% is not worth a ticket."""
        lower, upper = super().least_changes(comparison)
        return lower, np.maximum(upper, np.maximum(0.01, 20 / comparison.sums[0]))

    def people(self, sums: Floats) -> Floats:
        return sums[1, ...]

    def counts(self, sums: Floats) -> dict[str, float]:
        return {"n": float(sums[1])}

    def exposes(self, sums: Floats) -> Bools:
        return np.zeros(sums.shape[1:], bool)


@dataclass(frozen=True)
class UnknownShare(GroupShare):
    def alerts_for(self, key: Key) -> bool:
        return key.group in NO_GROUP


@lru_cache(maxsize=1024)
def _same_attribute(keys: Keys) -> Floats:
    attributes = np.array([key.attribute for key in keys], str)
    same: Floats = (attributes[:, None] == attributes).astype(float)
    return same


@dataclass(frozen=True)
class GroupVolume(GroupShare):
    """Judged by its share, and shown as its count."""

    def alerts_for(self, key: Key) -> bool:
        return key.group not in NO_GROUP

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        return _as_counts(values, comparison)

    def excused(self, comparison: Contrast, windows: Windows, situation: Situation) -> Floats:
        """Its share of the window, were its count the usual one."""
        if not (clock := situation.clock):
            return comparison.expected
        usual = usual_decisions(situation.decisions, clock, windows.starts, windows.ends)
        return comparison.expected * np.where(usual > 0, np.fmin(usual / comparison.sums[0], 1), 1)


def _as_counts(values: Floats, comparison: Contrast) -> Floats:
    """The count itself, and its band for so many in all."""
    return np.array([comparison.sums[1], *(values[1:] * comparison.sums[0])])


def usual_decisions(
    decisions: Timeline, clock: TrafficClock, starts: Floats, ends: Floats
) -> Floats:
    """What the rhythm expects in these periods, at the volume of the weeks before each."""
    first = decisions.times[0] if len(decisions.times) else 0
    running = RunningSums.of(decisions.times, decisions.sums[0, 0])
    levels = []
    for length in (WEEK, tuning.VOLUME_WEEKS * WEEK):
        since = np.maximum(starts - length, first)
        levels.append(running.between(since, starts) / clock.between(since, starts))
    usual: Floats = np.nan_to_num(np.fmin(*levels), posinf=1) * clock.between(starts, ends)
    return usual


@dataclass(frozen=True)
class ModelVolume(Statistic):
    """All decisions, by the hour, against what the traffic's rhythm expects."""

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        hours = situation.decisions.in_hours()
        baseline, origin = situation.state.baseline, situation.state.progress.origin or 0
        # A rhythm from a single week fits that week too well to show any noise.
        is_young = not baseline or baseline.time < origin + 2 * WEEK - DAY
        if is_young or not len(hours.times) or not (clock := situation.clock):
            return Timeline(hours.times[:0], (WHOLE,), np.zeros((2, 1, 0)))
        times = hours_between(hours.times[0], situation.now)
        counts, expected = hours.on(times).sums[0, 0], clock.between(times, times + HOUR)
        # A hole is for no_data to judge, and so are the hours in which it begins and ends.
        hole = np.convolve((counts == 0) & (expected >= 5), np.ones(3))[1:-1] > 0
        if started := situation.state.progress.watching_since:  # between history and live traffic
            hole |= abs(times + HOUR / 2 - started) < HOUR
        judged = ~hole & (slots_of(situation.model, times) < HOLIDAY * 24)
        judged &= (counts > 0) | (expected > 0)
        sums = np.array([expected[judged], counts[judged]])[:, None]
        return Timeline(times[judged], (WHOLE,), sums)

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        return _as_counts(values, comparison)

    def counts(self, sums: Floats) -> dict[str, float]:
        return {"n": float(sums[1])}

    def exposes(self, sums: Floats) -> Bools:
        return np.zeros(sums.shape[1:], bool)

    def unjudged(self, sums: Floats, usual: Floats) -> list[tuple[Bools, State, str]]:
        reason = "It takes two weeks of decisions to learn their usual volume."
        return [(usual[0].max(1) <= 0, State.LEARNING, reason)]

    def decisions(self, sums: Floats) -> Floats:
        more: Floats = sums.max(0)
        return more

    def live(self, shown: Floats, situation: Situation) -> Floats:
        """It is judged an hour behind, but exported up to now."""
        lengths = np.array(situation.schedule.exported, float)
        rungs, decisions = np.arange(len(lengths)), situation.decisions
        windows = Windows.ending(np.full(len(lengths), situation.now), rungs, lengths)
        counts = RunningSums.of(decisions.times, decisions.sums[0]).between(*windows[:2])
        usual = (
            usual_decisions(decisions, situation.clock, *windows[:2]) if situation.clock else np.nan
        )
        return np.array([counts, *(shown[1:3] / shown[3] * usual)])

    def concerns(self, incident: Incident, key: Key, references: Mapping[str, str]) -> bool:
        return incident.signal in self.heeds and not incident.attribute


def missed_in(decisions: Timeline, clock: TrafficClock, starts: Floats, ends: Floats) -> Floats:
    """The decisions that were due in these silences. A pause may begin early and end late."""
    slack = np.minimum((ends - starts) * tuning.LATENESS, _LATEST)
    return usual_decisions(decisions, clock, starts + slack, ends - slack)


def _is_usual(times: Times, clock: TrafficClock, starts: Floats, ends: Floats) -> Bools:
    """Whether about those hours were silent on two of the last four weeks' like days.

    The rhythm is a mean, so it expects a batch at each of the hours at which one has come.
    """
    back = DAY * np.arange(1, 29)[:, None]
    alike = 2 * clock.between(starts - back, ends - back) >= clock.between(starts, ends)
    alike &= (starts - back > times[0]) & (ends - back <= starts + DAY)
    alike &= starts - back < times[times.searchsorted(starts) - 1]  # not this silence itself
    silent = np.zeros(alike.shape, bool)
    for shift in (-HOUR, 0, HOUR, 2 * HOUR):
        since = (starts - back + shift) // HOUR * HOUR
        silent |= times.searchsorted(ends - back + shift) == times.searchsorted(since)
    usual: Bools = 15 * (silent & alike).sum(0) > alike.sum(0)
    return usual


class NoData:
    """Decisions stop, for longer than the traffic's own silences explain."""

    signal = "no_data"
    heeds = ("no_data",)

    def check(self, situation: Situation, incidents: Sequence[Incident]) -> "_SilenceCheck":
        return _SilenceCheck(situation, [alert for alert in incidents if alert.signal == "no_data"])


@dataclass(frozen=True)
class _SilenceCheck:
    situation: Situation
    incidents: Sequence[Incident]

    @property
    def _times(self) -> Times:
        decisions = self.situation.decisions
        times: Times = decisions.times[decisions.sums[0, 0] > 0]
        return times

    def changes(self, after: float) -> list[Incident]:
        situation, times = self.situation, self._times
        looks = situation.looks[situation.looks > after]
        for incident in self.incidents:
            if incident.end is None:
                resumed = times[times >= onset_of(incident)]
                ends = (
                    looks[(looks > resumed[0]) & (looks > incident.start)] if len(resumed) else ()
                )
                return [replace(incident, end=float(end), ended_as="recovered") for end in ends[:1]]
        baseline, clock = situation.state.baseline, situation.clock
        if not baseline or not clock or not len(times):
            return []
        # Late decisions may still fill a silence, unless some from after it have come already.
        delay = situation.state.progress.delay
        looks = np.union1d(looks, looks - delay)
        ends, starts = self._silences(looks[looks <= max(times[-1], situation.now - delay)])
        told = [(onset_of(incident), incident.end or math.inf) for incident in self.incidents]
        free = Windows(starts, ends, times).clear_of([told])[0]
        outage = free & (
            missed_in(situation.decisions, clock, starts, ends) > baseline.traffic.silence
        )
        outage[outage] = ~_is_usual(times, clock, starts[outage], ends[outage])
        outage |= free & (ends - starts > baseline.traffic.longest_pause)
        if not outage.any():
            return []
        first = int(outage.argmax())
        start, onset = float(ends[first]), float(starts[first])
        evidence = self._evidence(onset, float(ends[first]))
        return [new_incident(situation.model, "no_data", WHOLE, start, evidence, onset=onset)]

    def observe(self) -> Observation:
        situation = self.situation
        state, reason, present = State.OK, "", {}
        if firing := [incident for incident in self.incidents if incident.end is None]:
            state = State.OUT_OF_BAND
            present = {alert.id: self._evidence(onset_of(alert), situation.now) for alert in firing}
        elif not situation.state.baseline:
            state, reason = State.LEARNING, "It takes a day of decisions to learn when they come."
        elif situation.waiting:
            state, reason = State.LEARNING, WAITING
        elif slots_of(situation.model, np.array([int(situation.now)]))[0] >= HOLIDAY * 24:
            state, reason = State.UNDEFINED, "Today is a holiday, on which no decisions are owed."
        return Observation([Verdict("no_data", "", "", state, reason)], present=present)

    def _silences(self, looks: Floats) -> tuple[Floats, Floats]:
        """The looks that come after a silence worth judging, and when each such silence began."""
        times, progress = self._times, self.situation.state.progress
        last = times.searchsorted(looks) - 1
        looks, last = looks[last >= 0], last[last >= 0]
        gaps = np.diff(times, prepend=times[0] - HOUR)
        # Decisions may come in batches within the hour, which hourly history does not show.
        silent = looks - times[last]
        plausible = silent > 2 * MINUTE
        for place in np.flatnonzero(plausible & (silent < 2 * HOUR)):
            within = times.searchsorted(times[last[place]] - HOUR)
            plausible[place] = silent[place] > 3 * gaps[within : last[place] + 1].max()
        looks, last = looks[plausible], last[plausible]
        starts = (times[last] + np.minimum(gaps[last], HOUR)).astype(float)
        if started := progress.watching_since:
            # Live traffic has a day to begin, wherever the history that was loaded ends.
            following = np.append(times, math.inf)[last + 1]
            starts[(times[last] < started) & (following >= started - HOUR)] = started + DAY
        return looks[looks > starts], starts[looks > starts]

    def _evidence(self, start: float, end: float) -> Evidence:
        situation, expected = self.situation, None
        if clock := situation.clock:
            period = np.array([start]), np.array([end])
            expected = float(usual_decisions(situation.decisions, clock, *period)[0])
        window = math.ceil((end - start) / MINUTE) * MINUTE
        return Evidence(
            window,
            0,
            1,
            None,
            0,
            None,
            measure="model_decisions",
            least_change=-1,
            expected=expected,
        )
