"""The rule of bands: whether a statistic's series has left its band, and whether it is back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Span
from monitor.signals import observing
from monitor.signals.findings import Breach, Check, Finding, Observation, Outlook, Status, absence
from monitor.signals.judging import Judge, Judged, counts_for, sure_change
from monitor.signals.report import Alert, Chart
from monitor.signals.situation import Situation
from monitor.signals.statistic import Statistic
from monitor.signals.windows import FINE, LONGEST, Contrast, Level, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, defined

_CHART_POINTS = 48
_CLOSED = ("fixed", "intended")
_NEARLY_A_DAY = 22 * HOUR
"""An alert whose evidence has faded ends before it has been a day."""


@dataclass(frozen=True)
class BandRule:
    statistic: Statistic

    @property
    def signal(self) -> str:
        return self.statistic.signal

    @property
    def heeds(self) -> tuple[str, ...]:
        return self.statistic.heeds

    def watches(self, alert: Alert) -> bool:
        return self.statistic.raised(alert)

    def check(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> Check:
        statistic = self.statistic
        if statistic.judged_every:
            looks = looks[looks % statistic.judged_every == 0]
        raised = [alert for alert in alerts if alert.end is None and statistic.raised(alert)]
        if len(looks) or raised or statistic.has_states:
            return _BandCheck(Judge(statistic, situation, alerts), raised, looks)
        counts_for(statistic, situation, signal_is_firing=False)  # or the cache would let them go
        return _NothingDue()


def observe_all(checks: Sequence[Check]) -> list[Observation]:
    """Each check's observation. It is quicker than asking each, as bands are solved together."""
    banded = [check for check in checks if isinstance(check, _BandCheck) and check.is_shown]
    observations = observing.observe([check.last_look for check in banded])
    found = dict(zip(map(id, banded), observations, strict=True))
    return [found.get(id(check)) or check.observe() for check in checks]


class _NothingDue:
    def findings(self) -> list[Finding]:
        return []

    def observe(self) -> Observation:
        return Observation()


class _BandCheck:
    def __init__(self, judge: Judge, raised: Sequence[Alert], looks: Floats) -> None:
        self._judge, self._raised, self._looks = judge, raised, looks
        self._statistic, self._situation = judge.statistic, judge.situation
        self._firing = [
            (alert, series)
            for series, alerts in enumerate(judge.alerts)
            for alert in alerts
            if alert.end is None
            and judge.statistic.raised(alert)
            and judge.statistic.key_of(alert, judge.situation.references) == judge.keys[series]
        ]

    def findings(self) -> list[Finding]:
        findings = [*self._by_time(), *self._deleted()]
        if (self._firing or self._judge.can_alert) and self._windows[1].any():
            for alert, series in self._firing:
                findings += self._faded(alert, series)
                findings += self._recovered_or_worse(alert, series)
            findings += self._starts()
            findings += self._beyond_accepted()
        return findings

    def observe(self) -> Observation:
        return observing.observe([self.last_look])[0] if self.is_shown else Observation()

    @property
    def is_shown(self) -> bool:
        return bool(self._judge.keys and (self._statistic.has_states or self._firing))

    @property
    def last_look(self) -> observing.LastLook:
        latest, rungs = self._judged, len(self._judge.lengths)
        if (count := len(latest.windows.ends)) > rungs:
            latest = latest.take(np.arange(count - rungs, count))
        return observing.LastLook(self._judge, latest, self._firing, self._covered_spans)

    @cached_property
    def _windows(self) -> tuple[Windows, Bools]:
        """The windows to judge, and which of them may start or end an alert.

        A window decides at a look if it has gained a bucket, and a long one only on the hour. The
        last look has all its windows, since its state is shown.
        """
        statistic, times, lengths = self._statistic, self._judge.times, self._judge.lengths
        now, step = self._situation.now, max(self._situation.schedule.step, statistic.judged_every)
        last_look = now - now % statistic.judged_every if statistic.judged_every else now
        looks = self._looks if len(self._looks) else np.array([last_look])
        ends = looks - statistic.lag
        buckets = times.searchsorted(ends)
        long = (buckets > times.searchsorted(ends - max(step, HOUR))) & (looks % HOUR == 0)
        short = long | (buckets > times.searchsorted(ends - step))
        decides = np.where(lengths <= FINE, short[:, None], long[:, None])
        decides &= (lengths >= statistic.shortest) & bool(len(self._looks))
        wanted = decides.copy()
        wanted[-1] = True
        places, rungs = wanted.nonzero()
        return Windows.ending(ends[places], rungs, lengths), decides[wanted]

    @cached_property
    def _judged(self) -> Judged:
        return self._judge.judge(self._windows[0])

    def _covered_spans(self) -> list[list[Span]]:
        """For each series, the stretches that no window of a new alert may overlap."""
        state, lag = self._situation.state, self._statistic.lag
        common = [(accepted.start, accepted.start) for accepted in state.acceptances]
        if self._statistic.severity == "ticket":  # an incident that a person closed needs no more
            common += [
                (incident.since, incident.end)
                for incident in state.alerts
                if incident.end and incident.severity == "page" and incident.ended_as in _CLOSED
            ]
        return [
            common + [(alert.since, (alert.end or math.inf) - lag) for alert in alerts]
            for alerts in self._judge.alerts
        ]

    def _starts(self) -> Iterator[Breach]:
        """Those of the first look at which any window leaves its band."""
        near = self._windows[1] & self._judge.near_limits(self._judged)
        if not near.any():
            return
        judged = self._judged.take(near.nonzero()[0])
        crossed = judged.windows.clear_of(self._covered_spans())
        if not crossed.any():
            return
        crossed &= self._judge.outside(judged)
        ends = judged.windows.ends
        crossed &= ends == ends[crossed.any(0).argmax()]
        for series in np.flatnonzero(crossed.any(1)).tolist():
            told_until = max((end for _, end in self._covered_spans()[series]), default=0)
            yield self._breach(judged, crossed[series], series, told_until)

    def _beyond_accepted(self) -> Iterator[Breach]:
        """A level that was accepted on little evidence would soon have taken in a further fall.

        So for a while, the figure that a person saw counts as exact, with half its fall to spare.
        """
        statistic, judge, (windows, decides) = self._statistic, self._judge, self._windows
        for series, alerts in enumerate(judge.alerts if statistic.against == "recent" else ()):
            if not (alerts and alerts[-1].ended_as == "intended" and statistic.raised(alerts[-1])):
                continue
            alert = alerts[-1]
            closed = (alert.end or 0) - statistic.lag
            young = closed + tuning.SAME_FAULT * max(closed - alert.since, HOUR)
            is_later = (windows.starts >= closed) & (windows.starts < young)
            later = windows.take(decides & is_later & (windows.ends < alert.since + LONGEST))
            if not len(later.ends):
                continue
            first = Windows(np.array([alert.since]), np.array([closed]), np.zeros(1, np.intp))
            usual = judge.judge(first).comparison.expected
            sums = judge.sums.everything.between(np.array([alert.onset]), first.ends)
            seen = Level.of(statistic.family, sums)._replace(size=np.full(usual.shape, np.inf))
            spared = judge.judge(later, seen._replace(value=seen.value + (seen.value - usual) / 2))
            side = self._side(alert)
            crossed = side * spared.scores[series] > spared.limits[int(side > 0), series]
            if crossed.any():
                judged = judge.judge(later, seen)
                if (crossed := crossed & judge.outside(judged)[series]).any():
                    yield self._breach(judged, crossed, series, math.inf)

    def _breach(self, judged: Judged, crossed: Bools, series: int, earliest: float) -> Breach:
        """That of the window that speaks most strongly, at the first look that has one."""
        judge, statistic, windows = self._judge, self._statistic, judged.windows
        crossed = crossed & (windows.ends == windows.ends[crossed.argmax()])
        window = int(np.where(crossed, abs(judged.scores[series]), 0).argmax())
        evidence, judged = judge.evidence(judged, series, window), judged.take(np.array([window]))
        time = float(windows.ends[window]) + statistic.lag
        breach = Breach(
            signal=statistic.signal,
            key=judge.keys[series],
            time=time,
            evidence=evidence,
            since=float(windows.starts[window]),
            onset=self._onset(judged, series, earliest),
            severity="page" if evidence.least_change <= -statistic.large else statistic.severity,
            chart=self._chart(series, evidence.window, time),
        )
        sums, usual = judged.comparison.sums, judged.comparison.level.sums
        return statistic.worded(breach, sums[:, series, 0], usual[:, series, 0])

    def _onset(self, judged: Judged, series: int, earliest: float) -> float:
        """The bucket from which on the series lies furthest out, near the one window's start."""
        (start,), (end,), _ = judged.windows
        times, level = self._judge.times, judged.comparison.level
        starts = times[(times >= min(max(2 * start - end, earliest), start)) & (times < end)]
        running = self._judge.sums.everything.of_series(series)
        sums = running.between(starts.astype(float), np.full(len(starts), end))
        level = Level(level.sums[:, series], level.value[series], level.size[series])
        scores = Contrast.of(self._statistic.family, sums, level).scores
        return float(starts[np.nan_to_num(scores * judged.scores[series, 0]).argmax()])

    def _chart(self, series: int, length: float, end: float) -> Chart:
        step = MINUTE if length <= FINE else HOUR
        times = end - min(8 * length, 14 * DAY) * np.linspace(1, 0, _CHART_POINTS)
        times = np.unique(np.minimum(np.ceil(times / step) * step, end))
        traced = self._judge.trace(times, length)[:3, series].tolist()
        values, lower, upper = (list(map(defined, line)) for line in traced)
        return Chart(times.tolist(), values, lower, upper)

    def _side(self, alert: Alert) -> int:
        """-1 for an alert about a fall, and 1 for a rise."""
        return -1 if self._statistic.fell(alert, self._situation.references) else 1

    def _recovered_or_worse(self, alert: Alert, series: int) -> Iterator[Finding]:
        """Holds each later window against the fault itself."""
        statistic, family, side = self._statistic, self._statistic.family, self._side(alert)
        start, (windows, decides) = alert.start - statistic.lag, self._windows
        later = decides & (windows.starts >= start - MINUTE) & (windows.ends > start)
        later &= np.isfinite(self._judged.scores[series])
        if not later.any():
            return
        judged = self._judged.take(later.nonzero()[0])
        windows, comparison = judged.windows, judged.comparison
        running = self._judge.sums.everything.of_series(series)
        sums = running.between(windows.starts, windows.ends)
        limit = judged.limits_by_rung[:, series].min(0)[windows.rungs]
        expected, usual = comparison.expected[series], comparison.level.sums[:, series]
        away = side * (family.value(sums[:-1]) - expected)

        # A further fall is no part of it, or the end of that one would pass for its own.
        raised = filter(statistic.raised, self._judge.alerts[series])
        further = [(one.since, one.end or math.inf) for one in raised if one.start > alert.start]
        until = max(min(further)[0], start) if further else math.inf

        def against_fault(since: float) -> tuple[Floats, Floats]:
            """How much worse than the fault each window scores, and how far out the fault is."""
            fault = running.between(np.full(len(away), since), np.minimum(windows.starts, until))
            found = Contrast.of(family, sums, Level.of(family, fault))
            return side * found.scores / judged.spread[series], side * (found.expected - expected)

        worse, fault = against_fault(alert.since)
        least = np.broadcast_to(statistic.least_changes(comparison)[side > 0], judged.scores.shape)
        is_back = away <= np.maximum(fault / 3, side * (least[series] - expected) / 2)
        if (better := (-worse >= limit) & is_back).any():
            yield Outlook(alert.id, windows.ends[better.argmax()] + statistic.lag, Status.CLEAR)

        if any(other.start > alert.start and place == series for other, place in self._firing):
            return
        # A further alert needs a fall as far again as the first, or by a third.
        worse, fault = against_fault(start)
        needed = np.clip(fault / family.unit(expected, usual), statistic.min_change, 1 / 3)
        deeper = (away - fault) / family.unit(expected + side * fault, usual)
        outside = (side * judged.scores[series] > limit) & windows.clear_of([further])[0]
        again = outside & (worse > limit) & (deeper * (1 - tuning.MARGIN / worse) >= needed)
        again &= windows.starts - start >= np.maximum(windows.ends - windows.starts, HOUR)
        if again.any() and (again := again & self._judge.outside(judged)[series]).any():
            yield self._breach(judged, again, series, math.inf)
        elif alert.severity == "ticket":
            change = sure_change(statistic, comparison, judged.scores)[series]
            if (grown := outside & (change <= -statistic.large)).any():
                page = self._breach(judged, grown, series, math.inf)
                if page.severity == "page":
                    yield page

    def _faded(self, alert: Alert, series: int) -> Iterator[Outlook]:
        """Whether what has come since has undone the evidence for the alert.

        A change that was barely beyond the limit can never be as surely unlike what follows it.
        """
        judge, side, length = self._judge, self._side(alert), alert.evidence.window
        onset, start = alert.since, alert.start - self._statistic.lag
        windows, decides = self._windows
        ends = np.unique(windows.ends[decides])
        ends = ends[ends >= start + min(tuning.WINDOWS_TO_FADE * length, _NEARLY_A_DAY)]
        if not len(ends):
            return

        def since(time: float, ends: Floats) -> tuple[Bools, Floats, Floats]:
            """Whether all since then is well inside its band, its score, and how far out it is."""
            rungs = judge.nearest_rungs(ends - time)
            judged = judge.judge(Windows(np.full(len(ends), time), ends, rungs))
            found = judged.comparison
            score = side * found.scores[series] / judged.spread[series]
            away = side * (self._statistic.family.value(found.sums) - found.expected)[series]
            limit = judged.limits_by_rung[int(side > 0), series, rungs]
            return score < tuning.REVIEW * limit, score, away

        whole_is_weak, _, away_in_all = since(onset, np.append(start, ends))
        rest_is_weak, score, away = since(start, ends)
        whole_is_weak = whole_is_weak[1:] & (score < tuning.MARGIN)
        first_distance = np.nan_to_num(away_in_all[0], nan=np.inf if onset > judge.times[0] else 0)
        rest_is_weak &= ends - start >= max(length, _NEARLY_A_DAY)
        has_halved, is_old = 2 * away <= first_distance, ends - start >= tuning.STEPS_DOWN_AFTER
        if (alert.severity == "page" or alert.follows) and is_old.any():
            # After weeks that were luckily good, the accepted level itself looks like a fall.
            from_accepted = away + side * judge.above_accepted(series, start)
            has_halved |= (2 * from_accepted <= first_distance) & is_old
        outlooks = {Status.CLEAR: (whole_is_weak | rest_is_weak) & has_halved}
        if alert.severity == "page":
            outlooks[Status.LINGERS] = rest_is_weak & is_old
        for status, holds in outlooks.items():
            if holds.any():
                yield Outlook(alert.id, ends[holds.argmax()] + self._statistic.lag, status)

    def _deleted(self) -> Iterator[Outlook]:
        """Judges an alert again in the week after some of its decisions were deleted."""
        judge, looks = self._judge, self._looks
        for (alert, series), (start, end, time) in product(
            self._firing, self._situation.state.deletions
        ):
            look = looks[(looks >= time) & (looks < time + WEEK)][:1]
            if len(look) and start < alert.start <= time and alert.since < end:
                starts, ends = np.array([alert.since]), look - self._statistic.lag
                left = judge.judge(Windows(starts, ends, judge.nearest_rungs(look - starts)))
                score = left.comparison.scores[series, 0] / left.spread[series, 0]
                if not self._side(alert) * score > tuning.MARGIN:
                    yield Outlook(alert.id, float(look[0]), Status.VOID)

    def _by_time(self) -> Iterator[Finding]:
        """What holds of its alerts without any new decision."""
        statistic, judge, looks = self._statistic, self._judge, self._looks
        for alert in self._raised:
            if statistic.steps_down and alert.severity == "page":
                for look in looks[looks >= alert.start + tuning.STEPS_DOWN_AFTER][:1].tolist():
                    yield Outlook(alert.id, look, Status.LINGERS)
            if not statistic.is_of_counts:  # for a volume, no decisions are the fault itself
                key = statistic.key_of(alert, self._situation.references)
                yield from absence(alert, self._situation, judge.decided(key), looks)
