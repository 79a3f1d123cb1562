"""When a statistic's alerts start and end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Span
from monitor.signals import observing
from monitor.signals.incidents import new_alert, onset_of, recovered
from monitor.signals.judging import Judge, Judged, counts_for, sure_change
from monitor.signals.report import Alert, Chart
from monitor.signals.situation import Check, Observation, Situation
from monitor.signals.statistic import Statistic
from monitor.signals.windows import FINE, Contrast, Level, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, defined

_CHART_POINTS = 48
_CLOSED = ("fixed", "intended")
_NEARLY_A_DAY = 22 * HOUR
"""An alert whose evidence has faded ends before it has been a day."""


@dataclass(frozen=True)
class BandDetector:
    """Raises an alert when one of a statistic's series leaves its band."""

    statistic: Statistic

    @property
    def signal(self) -> str:
        return self.statistic.signal

    @property
    def heeds(self) -> tuple[str, ...]:
        return self.statistic.heeds

    def check(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> Check:
        statistic = self.statistic
        if statistic.judged_every:
            looks = looks[looks % statistic.judged_every == 0]
        has_alert = any(alert.end is None and statistic.raised(alert) for alert in alerts)
        if len(looks) or has_alert or statistic.has_states:
            return _BandCheck(Judge(statistic, situation, alerts), looks)
        counts_for(statistic, situation, signal_is_firing=False)  # or the cache would let them go
        return _NothingDue()


def observe_all(checks: Sequence[Check]) -> list[Observation]:
    """Each check's observation. It is quicker than asking each, as bands are solved together."""
    banded = [check for check in checks if isinstance(check, _BandCheck) and check.is_shown]
    observations = observing.observe([check.last_look for check in banded])
    found = dict(zip(map(id, banded), observations, strict=True))
    return [found.get(id(check)) or check.observe() for check in checks]


class _NothingDue:
    def changes(self) -> list[Alert]:
        return []

    def observe(self) -> Observation:
        return Observation()


class _BandCheck:
    def __init__(self, judge: Judge, looks: Floats) -> None:
        self._judge, self._looks = judge, looks
        self._statistic, self._situation = judge.statistic, judge.situation
        self._firing = [
            (alert, series)
            for series, alerts in enumerate(judge.alerts)
            for alert in alerts
            if alert.end is None
            and judge.statistic.raised(alert)
            and judge.statistic.key_of(alert, judge.situation.references) == judge.keys[series]
        ]

    def changes(self) -> list[Alert]:
        if not (self._firing or self._judge.can_alert):
            return []
        changes = [end for alert, _ in self._firing for end in self._settled(alert)]
        _, decides = self._windows
        if not decides.any():
            return changes
        for alert, series in self._firing:
            changes += self._faded(alert, series)
            changes += self._recovered_or_worse(alert, series)
        return [*changes, *self._starts()]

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
                (onset_of(incident), incident.end)
                for incident in state.alerts
                if incident.end and incident.severity == "page" and incident.ended_as in _CLOSED
            ]
        return [
            common + [(onset_of(alert), (alert.end or math.inf) - lag) for alert in alerts]
            for alerts in self._judge.alerts
        ]

    def _starts(self) -> Iterator[Alert]:
        """The alerts of the first look at which any window leaves its band."""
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
            yield self._opened(judged, crossed[series], series)

    def _opened(self, judged: Judged, crossed: Bools, series: int) -> Alert:
        """The alert of the window that speaks most strongly, at the first look that has one."""
        judge, statistic, windows = self._judge, self._statistic, judged.windows
        crossed = crossed & (windows.ends == windows.ends[crossed.argmax()])
        window = int(np.where(crossed, abs(judged.scores[series]), 0).argmax())
        evidence = judge.evidence(judged, series, window)
        start = float(windows.ends[window]) + statistic.lag
        alert = new_alert(
            self._situation.model,
            statistic.signal,
            judge.keys[series],
            start,
            evidence,
            severity="page" if evidence.least_change <= -statistic.large else statistic.severity,
            onset=float(windows.starts[window]),
            chart=self._chart(series, evidence.window, start),
        )
        comparison = judged.comparison.take(np.array([window]))
        sums, usual = comparison.sums[:, series, 0], comparison.level.sums[:, series, 0]
        return statistic.worded(alert, sums, usual)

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

    def _recovered_or_worse(self, alert: Alert, series: int) -> Iterator[Alert]:
        """Holds each later window against the fault itself. Gives its end, or a further alert."""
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

        def against_fault(since: float) -> tuple[Floats, Floats]:
            """How much worse than the fault each window scores, and how far out the fault is."""
            fault = running.between(np.full(len(away), since), windows.starts)
            found = Contrast.of(family, sums, Level.of(family, fault))
            return side * found.scores / judged.spread[series], side * (found.expected - expected)

        worse, fault = against_fault(onset_of(alert))
        least = np.broadcast_to(statistic.least_changes(comparison)[side > 0], judged.scores.shape)
        is_back = away <= np.maximum(fault / 3, side * (least[series] - expected) / 2)
        if (better := (-worse >= limit) & is_back).any():
            yield recovered(alert, windows.ends[better.argmax()] + statistic.lag)

        if any(other.start > alert.start and place == series for other, place in self._firing):
            return
        # A further alert needs a fall as far again as the first, or by a third.
        worse, fault = against_fault(start)
        needed = np.clip(fault / family.unit(expected, usual), statistic.min_change, 1 / 3)
        further = (away - fault) / family.unit(expected + side * fault, usual)
        outside = side * judged.scores[series] > limit
        again = outside & (worse > limit) & (further * (1 - tuning.MARGIN / worse) >= needed)
        again &= windows.starts - start >= np.maximum(windows.ends - windows.starts, HOUR)
        if again.any():
            yield self._opened(judged, again, series)
        elif alert.severity == "ticket":
            change = sure_change(statistic, comparison, judged.scores)[series]
            if (grown := outside & (change <= -statistic.large)).any():
                page = self._opened(judged, grown, series)
                if page.severity == "page":
                    yield page

    def _faded(self, alert: Alert, series: int) -> Iterator[Alert]:
        """Gives the alert's end, once what has come since has undone the evidence for it.

        A change that was barely beyond the limit can never be as surely unlike what follows it.
        """
        judge, side, length = self._judge, self._side(alert), alert.evidence.window
        onset, start = onset_of(alert), alert.start - self._statistic.lag
        windows, decides = self._windows
        ends = np.unique(windows.ends[decides])
        ends = ends[ends >= start + min(6 * length, _NEARLY_A_DAY)]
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
        has_halved, is_old = 2 * away <= first_distance, ends - start >= max(4 * length, WEEK)
        if alert.severity == "page" and ends[-1] >= start + WEEK:
            # After weeks that were luckily good, the accepted level itself looks like a fall.
            from_accepted = away + side * judge.above_accepted(series, start)
            has_halved |= (2 * from_accepted <= first_distance) & (ends >= start + WEEK)
        faded = ((whole_is_weak | rest_is_weak) & has_halved) | (rest_is_weak & is_old)
        if faded.any():
            yield recovered(alert, ends[faded.argmax()] + self._statistic.lag)

    def _settled(self, alert: Alert) -> Iterator[Alert]:
        """Gives the alert's end, once its level has lasted long enough to be the new one."""
        looks = self._situation.looks
        for look in looks[looks >= alert.start + self._statistic.settles][:1].tolist():
            yield replace(alert, end=look)
