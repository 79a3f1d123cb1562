"""The rule of bands: whether a series has left its band, and whether it is back."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, Span
from monitor.signals.findings import Breach, Check, Finding, Observation, Outlook, Status, absence
from monitor.signals.last_look import LastLook, observe
from monitor.signals.report import Alert, Chart
from monitor.signals.series import Judged, Series, counts_for, sure_change
from monitor.signals.situation import Situation
from monitor.signals.statistic import Statistic
from monitor.signals.windows import FINE, LONGEST, Contrast, Level, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, defined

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
            return _BandCheck(Series(self.statistics, situation, alerts), raised, looks)
        for statistic in self.statistics:
            counts_for(statistic, situation)  # or the cache would let them go
        return _NothingDue()


class _NothingDue:
    def findings(self) -> list[Finding]:
        return []

    def observe(self) -> Observation:
        return Observation()


class _BandCheck:
    def __init__(self, series: Series, raised: Sequence[Alert], looks: Floats) -> None:
        self._series, self._raised, self._looks = series, raised, looks
        self._rows, self._situation, self._lag = series.rows, series.situation, series.lag

    def findings(self) -> list[Finding]:
        if not len(self._looks):
            return []
        findings = [*self._by_time(), *self._deleted()]
        if self._rows.all and self._windows[1].any():
            for alert, row in self._rows.firing:
                findings += self._faded(alert, row)
                findings += self._recovered(alert, row)
            for alert, row in self._rows.covered:
                findings += self._worse(alert, row)
            findings += self._starts()
            findings += self._beyond_accepted()
        return findings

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
    def _windows(self) -> tuple[Windows, Bools]:
        """The windows to judge, and for each row those that may start or end an alert.

        A window decides at a look if it has gained a bucket, and a long one only on the hour. The
        last look has all its windows, since its state is shown.
        """
        rows, every, now = self._rows, self._series.judged_every, self._situation.now
        step = max(self._situation.schedule.step, every)
        looks = self._looks if len(self._looks) else np.array([now - now % every if every else now])
        ends = looks - self._lag
        times = np.ceil(ends - np.array([[0], [step], [max(step, HOUR)]])).astype(np.int64)
        until_end, until_step, until_hour = np.array(
            [cube.times.searchsorted(times) for cube in self._series.buckets.values()]
        ).swapaxes(0, 1)[..., None]
        long = (until_end > until_hour) & (looks % HOUR == 0)[:, None]
        short = (until_end > until_step) | long
        decides = np.where(rows.lengths <= FINE, short, long) & rows.deciding[:, None]
        wanted = decides.any(0)
        wanted[-1] = True
        places, rungs = wanted.nonzero()
        return Windows.ending(ends[places], rungs, rows.lengths), decides[:, wanted][rows.owners]

    @cached_property
    def _judged(self) -> Judged:
        return self._series.judge(self._windows[0])

    @cached_property
    def _past(self) -> Bools:
        return self._series.past_limits(self._judged)

    def _starts(self) -> Iterator[Breach]:
        """Those of the first look at which any window leaves its band."""
        near = self._windows[1] & self._past
        if not near.any():
            return
        near &= self._judged.windows.clear_of([row.told for row in self._rows.all])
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
        series, (windows, decides) = self._series, self._windows
        for alert, row in self._rows.intended:
            closed = (alert.end or 0) - self._lag
            young = closed + tuning.SAME_FAULT * max(closed - alert.since, HOUR)
            is_later = (windows.starts >= closed) & (windows.starts < young)
            later = windows.take(decides[row] & is_later & (windows.ends < alert.since + LONGEST))
            if not (len(later.ends) and self._rows.all[row].statistic.against == "recent"):
                continue
            first = Windows(np.array([alert.since]), np.array([closed]), np.zeros(1, np.intp))
            usual, onset = series.judge(first).contrast.expected, np.array([alert.onset])
            sums = series.sums_at(onset, first.ends).everything.between(onset, first.ends)
            seen = Level.of(series.family, sums)._replace(size=np.full(usual.shape, np.inf))
            spared = series.judge(later, seen._replace(value=seen.value + (seen.value - usual) / 2))
            side = self._side(alert, row)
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
        breach = Breach(
            signal=statistic.signal,
            key=key,
            time=time,
            evidence=evidence,
            since=float(windows.starts[window]),
            onset=self._onset(judged, row, earliest),
            severity="page" if evidence.least_change <= -statistic.large else statistic.severity,
            chart=self._chart(row, evidence.window, time),
        )
        sums, usual = judged.contrast.sums[:, row, 0], judged.contrast.level.sums[:, row, 0]
        return statistic.told(statistic, breach, sums, usual) if statistic.told else breach

    def _onset(self, judged: Judged, row: int, earliest: float) -> float:
        """The bucket from which on the series lies furthest out, near the one window's start."""
        (start,), ends, _ = judged.windows
        times = self._series.buckets[self._rows.all[row].statistic].times.astype(float)
        starts = times[(times >= min(max(2 * start - ends[0], earliest), start)) & (times < ends)]
        sums, level = self._series.sums_of(row, starts, ends), judged.contrast.of_rows(row).level
        scores = Contrast.of(self._series.family, sums, level).scores
        return float(starts[np.nan_to_num(scores * judged.scores[row, 0]).argmax()])

    def _chart(self, row: int, length: float, end: float) -> Chart:
        step = MINUTE if length <= FINE else HOUR
        times = end - min(8 * length, 14 * DAY) * np.linspace(1, 0, _CHART_POINTS)
        times = np.unique(np.minimum(np.ceil(times / step) * step, end))
        traced = self._series.trace(times, length)[:3, row].tolist()
        values, lower, upper = (list(map(defined, line)) for line in traced)
        return Chart(times.tolist(), values, lower, upper)

    def _side(self, alert: Alert, row: int) -> int:
        statistic, key, *_ = self._rows.all[row]
        return statistic.side_of(alert, key, self._situation.references)

    def _recovered(self, alert: Alert, row: int) -> Iterator[Outlook]:
        """A later window is surely better than the fault, and most of the way back."""
        series, side = self._series, self._side(alert, row)
        if not (judged := self._later(alert, row)):
            return
        worse, fault = self._against_fault(alert, row, judged, alert.since)
        found, limit = judged.contrast.of_rows(row), series.limits(judged)[:, row].min(0)
        away = side * (series.family.value(found.sums) - found.expected)
        least = side * (series.least_changes(judged.contrast)[int(side > 0), row] - found.expected)
        is_back = (-side * worse >= limit) & (away <= np.maximum(side * fault / 3, least / 2))
        if is_back.any() and (is_back := is_back & ~self._outside(judged, row, side)).any():
            yield Outlook(alert.id, judged.windows.ends[is_back.argmax()] + self._lag, Status.CLEAR)

    def _worse(self, alert: Alert, row: int) -> Iterator[Breach]:
        """A further alert needs a fall as far again as the first, or by a third."""
        series, statistic, side = (
            self._series,
            self._rows.all[row].statistic,
            self._side(alert, row),
        )
        judged = self._later(alert, row, side * self._judged.scores[row] > 0, self._past[row])
        if not judged:
            return
        family, found, windows = series.family, judged.contrast.of_rows(row), judged.windows
        start, expected, usual = alert.start - self._lag, found.expected, found.level.sums
        worse, fault = self._against_fault(alert, row, judged, start)
        needed = np.clip(side * fault / family.unit(expected, usual), statistic.min_change, 1 / 3)
        deeper = side * (family.value(found.sums) - expected - fault)
        deeper /= family.unit(expected + fault, usual)
        is_new = windows.clear_of([self._further(alert, row)])[0]
        again = is_new & (side * worse > series.limits(judged)[:, row].min(0))
        again &= deeper * (1 - tuning.MARGIN / abs(worse)) >= needed
        again &= windows.starts - start >= np.maximum(windows.ends - windows.starts, HOUR)
        if again.any() and (again := again & self._outside(judged, row, side)).any():
            yield self._breach(judged, again, row, math.inf)
        elif alert.severity == "ticket" and (alert, row) in self._rows.firing:
            grown = is_new & (sure_change(family, judged)[row] <= -statistic.large)
            page = self._breach(judged, grown, row, math.inf) if grown.any() else None
            if page and page.severity == "page":
                yield page

    def _later(self, alert: Alert, row: int, *conditions: Bools) -> Judged | None:
        """The windows that decide since the alert's start, if there are any."""
        (windows, decides), start = self._windows, alert.start - self._lag
        later = decides[row] & (windows.starts >= start - MINUTE) & (windows.ends > start)
        later &= np.logical_and.reduce([np.isfinite(self._judged.scores[row]), *conditions])
        return self._judged.take(later.nonzero()[0]) if later.any() else None

    def _outside(self, judged: Judged, row: int, side: int) -> Bools:
        outside: Bools = self._series.outside(judged)[row] & (side * judged.scores[row] > 0)
        return outside

    def _further(self, alert: Alert, row: int) -> list[Span]:
        """The stretches of the falls that came on top of the alert's."""
        later = (one for one in self._rows.all[row].alerts if one.start > alert.start)
        return [(one.since, one.end or math.inf) for one in later if one.signal == alert.signal]

    def _against_fault(
        self, alert: Alert, row: int, judged: Judged, since: float
    ) -> tuple[Floats, Floats]:
        """Each window's score against the fault before it, and how far out that fault is."""
        starts, ends, _ = judged.windows
        until, first = starts, np.array([since])
        # A further fall is no part of it, or the end of that one would pass for its own.
        if further := self._further(alert, row):
            until = np.minimum(starts, max(min(further)[0], alert.start - self._lag))
        sums, family = (
            self._series.sums_at(starts, ends, first, until).everything,
            self._series.family,
        )
        fault = Level.of(family, sums.between(first, until)[:, row])
        found = Contrast.of(family, sums.between(starts, ends)[:, row], fault)
        return found.scores / judged.spread[row], found.expected - judged.contrast.expected[row]

    def _faded(self, alert: Alert, row: int) -> Iterator[Outlook]:
        """Whether what has come since has undone the evidence for the alert.

        A change that was barely beyond the limit can never be as surely unlike what follows it.
        """
        series, side, length = self._series, self._side(alert, row), alert.evidence.window
        onset, start, (windows, decides) = alert.since, alert.start - self._lag, self._windows
        # Decisions that were deleted have undone nothing.
        deletions = self._situation.state.deletions
        gaps = [min(end, time) for first, end, time in deletions if first < start and onset < end]
        ends, resumed = np.unique(windows.ends[decides[row]]), max([start, *gaps])
        ends = ends[ends >= resumed + min(tuning.WINDOWS_TO_FADE * length, tuning.NEARLY_A_DAY)]
        if not len(ends):
            return

        def since(time: float, ends: Floats) -> tuple[Bools, Floats, Floats, Level]:
            """Whether all since then is well inside its band; its score, distance and level."""
            rungs = series.nearest_rungs(row, ends - time)
            judged = series.judge(Windows(np.full(len(ends), time), ends, rungs))
            found = judged.contrast.of_rows(row)
            score = side * found.scores / judged.spread[row]
            away = side * (series.family.value(found.sums) - found.expected)
            limit = series.limits(judged)[int(side > 0), row]
            return score < tuning.REVIEW * limit, score, away, found.level

        whole_is_weak, _, away_in_all, _ = since(onset, np.append(start, ends))
        rest_is_weak, score, away, level = since(start, ends)
        whole_is_weak = whole_is_weak[1:] & (score < tuning.MARGIN)
        is_held = onset > series.buckets[self._rows.all[row].statistic].times[0]
        first_distance = np.nan_to_num(away_in_all[0], nan=np.inf if is_held else 0)
        rest_is_weak &= ends - resumed >= max(length, tuning.NEARLY_A_DAY)
        has_halved, is_old = 2 * away <= first_distance, ends - start >= tuning.STEPS_DOWN_AFTER
        accepted = self._rows.accepted_level
        if (alert.severity == "page" or alert.follows) and accepted.size[row] > 0:
            # After weeks that were luckily good, the accepted level itself looks like a fall.
            from_accepted = away + side * (level.value - accepted.value[row])
            has_halved |= (2 * from_accepted <= first_distance) & is_old
        outlooks = {Status.CLEAR: (whole_is_weak | rest_is_weak) & has_halved}
        if alert.severity == "page":
            outlooks[Status.LINGERS] = rest_is_weak & is_old
        for status, holds in outlooks.items():
            if holds.any():
                yield Outlook(alert.id, ends[holds.argmax()] + self._lag, status)

    def _deleted(self) -> Iterator[Outlook]:
        """Judges an alert again in the week after some of its decisions were deleted."""
        series, looks, deletions = self._series, self._looks, self._situation.state.deletions
        for (alert, row), (start, end, time) in product(self._rows.firing, deletions):
            look = looks[(looks >= time) & (looks < time + WEEK)][:1]
            if len(look) and start < alert.start <= time and alert.since < end:
                starts, ends = np.array([alert.since]), look - self._lag
                left = series.judge(Windows(starts, ends, series.nearest_rungs(row, look - starts)))
                score = left.contrast.scores[row, 0] / left.spread[row, 0]
                if not self._side(alert, row) * score > tuning.MARGIN:
                    yield Outlook(alert.id, float(look[0]), Status.VOID)

    def _by_time(self) -> Iterator[Finding]:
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
