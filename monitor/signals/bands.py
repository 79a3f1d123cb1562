"""The rule of bands: which windows are due, and whether a series has left its band in one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, YEAR
from monitor.signals.fault import Fault
from monitor.signals.findings import Breach, Check, Finding, Observation, Outlook, Status, absence
from monitor.signals.last_look import LastLook, observe
from monitor.signals.report import Alert, Chart
from monitor.signals.series import Judged, Series, counts_for
from monitor.signals.situation import Situation
from monitor.signals.statistic import Statistic
from monitor.signals.windows import FINE, LONGEST, Contrast, Level, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, distinct

_CHART_POINTS = 48


class BandRule:
    """It judges statistics that are alike in one pass, which takes hardly longer than one."""

    def __init__(self, statistics: Iterable[Statistic]) -> None:
        self.statistics = tuple(statistics)
        self.signals = tuple(dict.fromkeys(one.signal for one in self.statistics))
        self.heeds = tuple({signal for one in self.statistics for signal in one.heeds})
        self._has_states = any(one.has_states for one in self.statistics)

    @classmethod
    def all_for(cls, statistics: Iterable[Statistic]) -> list["BandRule"]:
        alike: dict[object, list[Statistic]] = {}
        for statistic in statistics:
            alike.setdefault(statistic.kind, []).append(statistic)
        return list(map(cls, alike.values()))

    def watches(self, alert: Alert) -> bool:
        return any(statistic.raised(alert) for statistic in self.statistics)

    def check(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> Check:
        if every := self.statistics[0].judged_every:
            looks = looks[looks % every == 0]
        raised = [alert for alert in alerts if alert.end is None and self.watches(alert)]
        if len(looks) or raised or self._has_states:
            return _BandCheck(Series(self.statistics, situation, alerts), alerts, raised, looks)
        for statistic in self.statistics:
            counts_for(statistic, situation)  # or the cache would let them go
        return _NothingDue()


class _NothingDue:
    def findings(self) -> list[Finding]:
        return []

    def observe(self) -> Observation:
        return Observation()


class _BandCheck:
    def __init__(
        self, series: Series, alerts: Sequence[Alert], raised: Sequence[Alert], looks: Floats
    ) -> None:
        self._series, self._alerts, self._raised, self._looks = series, alerts, raised, looks
        self._rows, self._situation, self._lag = series.rows, series.situation, series.lag

    def findings(self) -> list[Finding]:
        faults = (Fault(self._series, *one) for one in self._rows.firing)
        accepted = [found for fault in faults for found in fault.accepted(self._situation.looks)]
        if not len(self._looks):
            return [*accepted]
        # An acceptance has the day before it judged again, in which its author saw these open.
        seen = max((one.time for one in self._situation.state.acceptances if one.end), default=0)
        endings = [outlook for outlook in self._endings() if outlook.time > seen]
        outlooks = [*accepted, *self._by_time(), *endings]
        return [*outlooks, *self._further_falls(), *self._starts(), *self._beyond_accepted()]

    def observe(self) -> Observation:
        series = self._series
        if not self._rows.all:
            return Observation()
        if not series.judged_every:
            return observe(series, self._last_look())
        # Its windows end in hours that are over.
        look = self._situation.kept((series.slot, LastLook), series.settled, self._last_look)
        return observe(series, look)

    def _last_look(self) -> LastLook:
        judged, rungs = self._judged, len(self._rows.lengths)
        if (count := len(judged.windows.ends)) > rungs:
            judged = judged.take(np.arange(count - rungs, count))
        return LastLook.of(self._series, judged)

    @cached_property
    def _judged(self) -> Judged:
        """The windows that decide, and all of the last look, since its state is shown."""
        ends, lengths = self._ends, self._rows.lengths
        if len(ends) == 1:
            return self._series.judge(Windows.all_ending(float(ends[0]), lengths))
        places, rungs = self._wanted.nonzero()
        return self._series.judge(Windows.ending(ends[places], rungs, lengths))

    @cached_property
    def _ends(self) -> Floats:
        every, now = self._series.judged_every, self._situation.now
        looks = self._looks if len(self._looks) else np.array([now - now % every if every else now])
        return looks - self._lag

    @cached_property
    def _due(self) -> Bools:
        """Shaped (statistic, look, rung): the windows that may start or end an alert.

        A window decides at a look if it has gained a bucket, and a long one only on the hour.
        """
        rows, ends = self._rows, self._ends
        step = max(self._situation.schedule.step, self._series.judged_every)
        times = np.ceil(ends - np.array([[0], [step], [max(step, HOUR)]])).astype(np.int64)
        until_end, until_step, until_hour = np.array(
            [cube.times.searchsorted(times) for cube in self._series.buckets.values()]
        ).swapaxes(0, 1)[..., None]
        long = (until_end > until_hour) & ((ends + self._lag) % HOUR == 0)[:, None]
        short = (until_end > until_step) | long
        due: Bools = np.where(rows.lengths <= FINE, short, long) & rows.deciding[:, None]
        return due

    @cached_property
    def _wanted(self) -> Bools:
        """Shaped (look, rung): the windows that are judged."""
        wanted = np.asarray(self._due.any(0))
        wanted[-1] = True
        return wanted

    @cached_property
    def _decides(self) -> Bools:
        """Shaped (row, judged window)."""
        decides: Bools = self._due[:, self._wanted][self._rows.owners]
        return decides

    @cached_property
    def _past(self) -> Bools:
        """The windows that decide, and have passed a limit."""
        past = self._series.past_limits(self._judged)
        return past & self._decides if past.any() else past

    def _starts(self) -> Iterator[Breach]:
        """Those of the first look at which any window leaves its band."""
        if not self._past.any():
            return
        near = self._past & self._judged.windows.clear_of([row.told for row in self._rows.all])
        windows = np.flatnonzero(near.any(0))
        judged = self._judged.take(windows)
        if not (crossed := near[:, windows] & self._series.outside(judged)).any():
            return
        ends = judged.windows.ends
        crossed &= ends == ends[crossed.any(0).argmax()]
        for row in np.flatnonzero(crossed.any(1)).tolist():
            told_until = max((end for _, end in self._rows.all[row].told), default=0)
            yield self._breach(judged, crossed[row], row, told_until)

    def _beyond_accepted(self) -> Iterator[Breach]:
        """A level that was accepted on little evidence would soon have taken in a further fall.

        So for a while, the figure that a person saw counts as exact, with half its fall to spare.
        """
        series, windows = self._series, self._judged.windows
        for alert, row, side in self._rows.intended:
            closed = (alert.end or 0) - self._lag
            young = closed + tuning.SAME_FAULT * max(closed - alert.since, HOUR)
            is_later = (windows.starts >= closed) & (windows.starts < young)
            is_later &= windows.ends < alert.since + LONGEST
            later = windows.take(self._decides[row] & is_later)
            if not (len(later.ends) and self._rows.all[row].statistic.against == "recent"):
                continue
            first = Windows(np.array([alert.since]), np.array([closed]), np.zeros(1, np.intp))
            usual = series.judge(first).contrast.expected
            span = np.array([alert.onset]), np.array([closed])
            sums = series.sums_at(*span).everything.between(*span)
            seen = Level.of(series.family, sums)._replace(size=np.full(usual.shape, np.inf))
            spared = series.judge(later, seen._replace(value=seen.value + (seen.value - usual) / 2))
            crossed = side * spared.scores[row] > series.limits(spared)[int(side > 0), row]
            if crossed.any():
                judged = series.judge(later, seen)
                if (crossed := crossed & series.outside(judged)[row]).any():
                    yield self._breach(judged, crossed, row, math.inf)

    def _breach(self, judged: Judged, crossed: Bools, row: int, earliest: float) -> Breach:
        """That of the window that speaks most strongly, at the first look that has one."""
        (statistic, key, *_), windows = self._rows.all[row], judged.windows
        crossed = crossed & (windows.ends == windows.ends[crossed.argmax()])
        window = int(np.where(crossed, abs(judged.scores[row]), 0).argmax())
        evidence, judged = (
            self._series.evidence(judged, row, window),
            judged.take(np.array([window])),
        )
        time = float(windows.ends[window]) + self._lag
        is_swing = statistic.steps_down and self._has_swung(statistic, time)
        severity = "ticket" if is_swing else statistic.severity
        breach = Breach(
            signal=statistic.signal,
            key=key,
            time=time,
            evidence=evidence,
            since=float(windows.starts[window]),
            onset=self._onset(judged, row, earliest),
            severity="page" if evidence.least_change <= -statistic.large else severity,
            chart=self._chart(row, evidence.window, time),
        )
        sums, usual = judged.contrast.sums[:, row, 0], judged.contrast.level.sums[:, row, 0]
        return statistic.told(statistic, breach, sums, usual) if statistic.told else breach

    def _has_swung(self, statistic: Statistic, time: float) -> bool:
        """Whether a fall of over a week has come back by itself within the last year."""
        return any(
            statistic.raised(alert)
            and alert.ended_as == "recovered"
            and max(alert.start + WEEK, time - YEAR) < (alert.end or 0) <= time
            for alert in self._alerts
        )

    def _onset(self, judged: Judged, row: int, earliest: float) -> float:
        """The bucket from which on the series lies furthest out, near the one window's start."""
        (start,), ends, _ = judged.windows
        times = self._series.buckets[self._rows.all[row].statistic].times.astype(float)
        starts = times[(times >= min(max(2 * start - ends[0], earliest), start)) & (times < ends)]
        sums = self._series.sums_at(starts, ends).everything.between(starts, ends)[:, row]
        scores = Contrast.of(self._series.family, sums, judged.contrast.of_rows(row).level).scores
        # Buckets without any of its decisions tie with the first that has some.
        return float(starts[::-1][np.nan_to_num(scores * judged.scores[row, 0])[::-1].argmax()])

    def _chart(self, row: int, length: float, end: float) -> Chart:
        step = MINUTE if length <= FINE else HOUR
        times = end - min(8 * length, 14 * DAY) * np.linspace(1, 0, _CHART_POINTS)
        times = np.unique(np.minimum(np.ceil(times / step) * step, end))
        return self._series.chart(row, times, length)

    def _endings(self) -> Iterator[Outlook]:
        for alert, row, side in self._rows.firing:
            fault, decides = Fault(self._series, alert, row, side), self._decides[row]
            yield from fault.voided(self._looks)
            yield from fault.faded(distinct(self._judged.windows.ends[decides]))
            if later := fault.later(self._judged, decides):
                yield from fault.recovered(later)

    def _further_falls(self) -> Iterator[Breach]:
        """An open alert must not hide what comes next."""
        for alert, row, side in self._rows.covered:
            fault = Fault(self._series, alert, row, side)
            is_out = self._past[row] & (side * self._judged.scores[row] > 0)
            if not (later := fault.later(self._judged, is_out)):
                continue
            if (deeper := fault.deepened(later)).any():
                yield self._breach(later, deeper, row, math.inf)
            elif alert.severity == "ticket" and (alert, row, side) in self._rows.firing:
                grown = fault.grown(later)
                page = self._breach(later, grown, row, math.inf) if grown.any() else None
                if page and page.severity == "page":
                    yield page

    def _by_time(self) -> Iterator[Outlook]:
        """What holds of its alerts without any new decision."""
        looks, situation = self._looks, self._situation
        for alert in self._raised:
            statistic = next(one for one in self._series.statistics if one.raised(alert))
            if statistic.steps_down and alert.severity == "page":
                for look in looks[looks >= alert.start + tuning.STEPS_DOWN_AFTER][:1].tolist():
                    yield Outlook(alert.id, look, Status.LINGERS)
            if not statistic.is_of_counts:  # for a volume, no decisions are the fault itself
                key = statistic.key_of(alert, situation.references)
                yield from absence(alert, situation, self._series.decided(statistic, key), looks)
