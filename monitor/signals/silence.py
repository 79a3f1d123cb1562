"""no_data: decisions stop, for longer than the traffic's own silences explain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, Span
from monitor.signals.report import WHOLE, Alert, Chart, Evidence, State, Verdict
from monitor.signals.rhythm import HOLIDAY, TrafficClock, Volumes, slots_of
from monitor.signals.rules import Breach, Check, Finding, Observation, Outlook, Situation, Status
from monitor.signals.windows import clear_of
from monitor.stats.arrays import Bools, Floats, Times, defined

_CHART_POINTS = 48
_VOLUME = "sample_size"
WAITING = "It waits for the first live decision."
_SELDOM = 15
"""A silence that came on no more than one in so many like days is not usual."""
_LONG = DAY
"""An outage that lasts longer silences the same hours on several days, which makes no habit."""


class NoData:
    signal = "no_data"
    signals, heeds = (signal,), (signal, _VOLUME)

    def watches(self, alert: Alert) -> bool:
        return alert.signal == self.signal

    def check(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> Check:
        outages = [alert for alert in alerts if self.watches(alert)]
        losses = [alert for alert in alerts if alert.signal == _VOLUME and not alert.attribute]
        return _SilenceCheck(situation, outages, losses, looks)


@dataclass(frozen=True)
class _SilenceCheck:
    situation: Situation
    outages: Sequence[Alert]
    losses: Sequence[Alert]
    """The alerts about a lower volume of the whole model."""
    looks: Floats

    def findings(self) -> list[Finding]:
        firing = [outage for outage in self.outages if outage.end is None]
        return [*(self._end(firing[0]) if firing else self._start())]

    def observe(self) -> Observation:
        situation = self.situation
        state, reason, present = State.OK, "", {}
        if firing := [outage for outage in self.outages if outage.end is None]:
            state = State.OUT_OF_BAND
            silences = ((one.id, self._evidence(one.onset, situation.now)) for one in firing)
            present = {name: now for name, now in silences if now.expected != 0}
        elif not situation.state.baseline:
            state, reason = State.LEARNING, "It takes a day of decisions to learn when they come."
        elif situation.waiting:
            state, reason = State.LEARNING, WAITING
        elif slots_of(situation.model, np.array([int(situation.now)]))[0] >= HOLIDAY * 24:
            state, reason = State.UNDEFINED, "Today is a holiday, on which no decisions are owed."
        return Observation([Verdict(NoData.signal, "", "", state, reason)], present=present)

    def _end(self, outage: Alert) -> list[Outlook]:
        decided = self.situation.decided
        resumed = decided[decided >= outage.since]
        if not len(resumed):
            return []
        later = self.looks[self.looks > max(resumed[0], outage.start)]
        return [Outlook(outage.id, look, Status.CLEAR) for look in later[:1].tolist()]

    def _start(self) -> list[Breach]:
        situation, decided = self.situation, self.situation.decided
        baseline = situation.state.baseline
        if not baseline or not len(decided):
            return []
        # Late decisions may still fill a silence, unless some from after it have come already.
        delay = situation.state.progress.delay
        looks = np.union1d(self.looks, self.looks - delay) if delay else self.looks
        starts, ends = self._silences(looks[looks <= max(decided[-1], situation.now - delay)])
        if not len(ends) or not (volumes := situation.volumes):
            return []
        told = [(outage.since, outage.end or math.inf) for outage in self.outages]
        (untold,) = clear_of(starts, ends, [told])
        is_outage = untold & (self._missed(volumes, starts, ends) > baseline.traffic.silence)
        if is_outage.any():
            real = [one for one in self.outages if one.ended_as not in ("false_alarm", "intended")]
            long = [(one.since, one.end) for one in real if one.end and one.end - one.since > _LONG]
            is_usual = _is_usual(decided, volumes.clock, starts[is_outage], ends[is_outage], long)
            is_outage[is_outage] = ~is_usual
        is_outage |= untold & (ends - starts > baseline.traffic.longest_pause)
        if not is_outage.any():
            return []
        onset, start = float(starts[is_outage.argmax()]), float(ends[is_outage.argmax()])
        evidence, chart = self._evidence(onset, start), outage_chart(situation, onset, start)
        return [Breach(NoData.signal, WHOLE, start, evidence, onset, onset, chart=chart)]

    def _missed(self, volumes: Volumes, starts: Floats, ends: Floats) -> Floats:
        """While a loss of volume is raised, only what is left of it is due."""
        last = self.situation.decided[self.situation.decided.searchsorted(starts) - 1]
        stopped = _stopped(self.situation, starts)
        missed = volumes.missed(starts, ends, stopped)
        for loss in self.losses:
            during = (loss.since <= last) & (loss.start <= ends) & (starts < (loss.end or math.inf))
            if during.any():
                rest = Volumes(self.situation.decisions, volumes.clock, loss.since)
                of_rest = rest.missed(starts, ends, stopped)
                missed = np.where(during, np.minimum(missed, of_rest), missed)
        return missed

    def _silences(self, looks: Floats) -> tuple[Floats, Floats]:
        """The silences worth judging: when each began, and the look that it has lasted until."""
        decided, progress = self.situation.decided, self.situation.state.progress
        last = decided.searchsorted(looks) - 1
        silent = looks - decided[last]
        is_long = (last >= 0) & (silent > 2 * MINUTE)
        if not is_long.any():
            return looks[:0], looks[:0]
        # Decisions may come in batches within the hour, which hourly history does not show.
        gaps = np.diff(decided, prepend=decided[0] - HOUR)
        is_long &= (silent >= 2 * HOUR) | (silent > 3 * gaps[last])
        for place in (is_long & (silent < 2 * HOUR)).nonzero()[0]:
            hour_before = decided.searchsorted(decided[last[place]] - HOUR)
            is_long[place] = silent[place] > 3 * gaps[hour_before : last[place] + 1].max()
        looks, last = looks[is_long], last[is_long]
        starts = (decided[last] + np.minimum(gaps[last], HOUR)).astype(float)
        if started := progress.watching_since:
            # Live traffic has a day to begin, wherever the history that was loaded ends.
            following = np.append(decided, math.inf)[last + 1]
            starts[(decided[last] < started) & (following >= started - HOUR)] = started + DAY
        # No decisions are owed for a deleted period, and one that was closed is measured anew.
        excused = [(start, min(end, time)) for start, end, time in self.situation.state.deletions]
        excused += [
            (one.since, one.end) for one in self.outages if one.end and one.ended_as != "intended"
        ]
        for start, end in sorted(excused):
            starts = np.where((start < looks) & (starts < end), end, starts)
        return starts[looks > starts], looks[looks > starts]

    def _evidence(self, start: float, end: float) -> Evidence:
        expected = None
        if volumes := self.situation.volumes:
            starts, ends = np.array([[start], [end]])
            expected = float(volumes.usual(starts, ends, _stopped(self.situation, starts))[0])
        return Evidence(
            window=max(math.ceil((end - start) / MINUTE), 1) * MINUTE,  # a clock may go back
            value=0,
            lower=1,
            upper=None,
            n=0,
            favorable=None,
            measure="model_decisions",
            least_change=-1,
            expected=expected,
        )


def _stopped(situation: Situation, onsets: Floats) -> Floats:
    """When the volume was last seen. After a first start or a closing, that is before the onset."""
    last = np.append(math.inf, situation.decided)[situation.decided.searchsorted(onsets)]
    stopped: Floats = np.minimum(onsets, last + HOUR)
    return stopped


def outage_chart(situation: Situation, onset: float, end: float) -> Chart | None:
    """The decisions beside the usual number, from well before the silence."""
    if not situation.volumes:
        return None
    grain = MINUTE if end - onset < HOUR else HOUR
    step = math.ceil((end - onset) / (_CHART_POINTS / 3) / grain) * grain
    ends = np.minimum(math.ceil(end / grain) * grain - step * np.arange(_CHART_POINTS)[::-1], end)
    starts = np.ceil(ends / grain) * grain - step
    counted = situation.decisions.running.between(starts, ends)[0, 0].tolist()
    # The step in which traffic began has no volume before it, and may hold all that ever came.
    is_first = (np.cumsum(counted) > 0) & (situation.decisions.times.searchsorted(starts) == 0)
    stopped = _stopped(situation, np.array([onset]))
    before = np.where(is_first, stopped, np.minimum(starts, stopped))
    usual = situation.volumes.usual(starts, starts + step, before)
    no_edge: list[float | None] = [None] * len(ends)
    return Chart(ends.tolist(), counted, no_edge, no_edge, list(map(defined, usual)), step)


def _is_usual(
    decided: Times, clock: TrafficClock, starts: Floats, ends: Floats, outages: Sequence[Span]
) -> Bools:
    """Whether about those hours were often silent on the last four weeks' like days.

    The rhythm is a mean, so it expects a batch at each of the hours at which one has come.
    """
    back = DAY * np.arange(1, 29)[:, None]
    alike = 2 * clock.between(starts - back, ends - back) >= clock.between(starts, ends)
    alike &= (starts - back > decided[0]) & (ends - back <= starts + DAY)
    alike &= starts - back < decided[decided.searchsorted(starts) - 1]  # not this silence itself
    for start, end in outages:
        alike &= (ends - back <= start) | (starts - back >= end)
    silent = np.zeros(alike.shape, bool)
    for shift in (-HOUR, 0, HOUR, 2 * HOUR):
        since = (starts - back + shift) // HOUR * HOUR
        silent |= decided.searchsorted(ends - back + shift) == decided.searchsorted(since)
    usual: Bools = (silent & alike).sum(0) > alike.sum(0) / _SELDOM
    return usual
