"""The rule of bands: whether a series has left its band, is back, or has fallen further."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, YEAR
from monitor.signals.last_look import LastLook, observe
from monitor.signals.report import Alert, Chart
from monitor.signals.rules import (
    Breach,
    Check,
    Finding,
    Observation,
    Outlook,
    Situation,
    Status,
    absence,
    deletions_under,
    look_after,
)
from monitor.signals.series import Judged, Series, counts_for, sure_change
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
            closed, seen_until = ((time or 0) - self._lag for time in (alert.end, alert.until))
            young = closed + tuning.SAME_FAULT * max(closed - alert.since, HOUR)
            is_later = (windows.starts >= seen_until) & (windows.starts < young)
            is_later &= windows.ends < alert.since + LONGEST
            later = windows.take(self._decides[row] & is_later)
            if not (len(later.ends) and self._rows.all[row].statistic.against == "recent"):
                continue
            first = Windows(np.array([alert.since]), np.array([seen_until]), np.zeros(1, np.intp))
            usual = series.judge(first).contrast.expected
            span = np.array([alert.onset]), np.array([seen_until])
            sums = series.sums_at(*span).everything.between(*span)
            seen = Level.of(series.family, sums)._replace(size=np.full(usual.shape, np.inf))
            spared = series.judge(later, seen._replace(value=seen.value + (seen.value - usual) / 2))
            crossed = side * spared.scores[row] > series.limits(spared)[int(side > 0), row]
            if crossed.any():
                judged = series.judge(later, seen)
                if (crossed := crossed & series.outside(judged)[row]).any():
                    yield self._breach(judged, crossed, row, math.inf, seen)

    def _breach(
        self, judged: Judged, crossed: Bools, row: int, earliest: float, level: Level | None = None
    ) -> Breach:
        """That of the window that speaks most strongly, at the first look that has one.

        `level` is what the windows were held against, if not their usual ones.
        """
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
            chart=self._chart(row, evidence.window, time, level),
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

    def _chart(self, row: int, length: float, end: float, level: Level | None) -> Chart:
        step = MINUTE if length <= FINE else HOUR
        times = end - min(8 * length, 14 * DAY) * np.linspace(1, 0, _CHART_POINTS)
        times = np.unique(np.minimum(np.ceil(times / step) * step, end))
        return self._series.chart(row, times, length, level)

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
            # A page that it leads would be left without an incident, and notify anew.
            led = (one for one in self._alerts if one.part_of == alert.id and one.end is None)
            leads_a_page = any(one.severity == "page" for one in led)
            if statistic.steps_down and alert.severity == "page" and not leads_a_page:
                for look in looks[looks >= alert.start + tuning.STEPS_DOWN_AFTER][:1].tolist():
                    yield Outlook(alert.id, look, Status.LINGERS)
            if not statistic.is_of_counts:  # for a volume, no decisions are the fault itself
                key = statistic.key_of(alert, situation.references)
                yield from absence(alert, situation, self._series.decided(statistic, key), looks)


class Fault:
    """`side` is -1 for a fall and 1 for a rise. Methods take the windows that decide."""

    def __init__(self, series: Series, alert: Alert, row: int, side: int) -> None:
        self._series, self._alert, self._row, self._side = series, alert, row, side
        self._statistic, self._key, alerts, *_ = series.rows.all[row]
        self._family, self._start = series.family, alert.start - series.lag
        later = (one for one in alerts if one.start > alert.start and one.signal == alert.signal)
        self._further = [(one.since, one.end or math.inf) for one in later]
        """The stretches of the later alerts: of further falls, or of its own in other figures."""
        self._deletions = deletions_under(alert, series.situation)
        self._on_top = [span for span in self._further if span[0] >= self._start - MINUTE]

    def later(self, judged: Judged, chosen: Bools) -> Judged | None:
        """Those of the chosen windows that lie after the alert's start, if any do."""
        starts, ends, _ = judged.windows
        chosen = chosen & (starts >= self._start - MINUTE) & (ends > self._start)
        chosen &= np.isfinite(judged.scores[self._row])
        return judged.take(chosen.nonzero()[0]) if chosen.any() else None

    def recovered(self, later: Judged) -> Iterator[Outlook]:
        """A later window is surely better than the fault, and most of the way back."""
        worse, depth = self._held_against(later, self._batch_of(self._alert.since))
        least = self._series.least_changes(later.contrast)[int(self._side > 0), self._row]
        too_small = self._side * (least - later.contrast.expected[self._row])
        is_near = self._distance(later)[self._row] <= np.maximum(depth / 3, too_small / 2)
        if (is_back := (-worse >= self._limit(later)) & is_near).any():
            is_back &= ~self._outside(later) & ~self._others_show(later)
            yield from self._first(Status.CLEAR, later, is_back)

    def deepened(self, later: Judged) -> Bools:
        """The windows of a further fall: one as far again as the first, or by a third."""
        found, (starts, ends, _) = later.contrast.of_rows(self._row), later.windows
        worse, depth = self._held_against(later, self._start)
        first_fall = depth / self._family.unit(found.expected, found.level.sums)
        unit = self._family.unit(found.expected + self._side * depth, found.level.sums)
        sure = (self._distance(later)[self._row] - depth) / unit * (1 - tuning.MARGIN / worse)
        is_deeper = sure >= np.clip(first_fall, self._statistic.min_change, 1 / 3)
        is_known = starts - self._start >= np.maximum(ends - starts, HOUR)
        again: Bools = is_deeper & (worse > self._limit(later)) & is_known
        return again & self._is_untold(later) & self._outside(later) if again.any() else again

    def grown(self, later: Judged) -> Bools:
        """The windows in which a ticket's fall has become large enough for a page."""
        is_large = sure_change(self._family, later)[self._row] <= -self._statistic.large
        has_stepped_down = self._statistic.steps_down and bool(self._alert.follows)
        grown: Bools = is_large & self._is_untold(later) & (not has_stepped_down)
        return grown

    def faded(self, ends: Floats) -> Iterator[Outlook]:
        """Whether what has come by these times has undone the evidence for the alert.

        A change that was barely beyond the limit can never be as surely unlike what follows it.
        """
        alert, row, start, length = self._alert, self._row, self._start, self._alert.evidence.window
        # What follows a further fall says more of this one than that fall does.
        rest_from = max(
            [start, *(end - self._series.lag for _, end in self._on_top if end < math.inf)]
        )
        # Decisions that were deleted have undone nothing.
        resumed = max([rest_from, *(min(end, time) for end, time in self._deletions)])
        # What had stood for days before a further fall is not undone by one lucky day after it.
        stood = min(min(self._on_top)[0] - start, WEEK) if rest_from > start else 0
        wait = max(min(tuning.WINDOWS_TO_FADE * length, tuning.NEARLY_A_DAY), stood)
        ends = ends[ends >= resumed + wait]
        if not len(ends):
            return
        whole, rest = self._since(alert.since, ends), self._since(self._batch_of(rest_from), ends)
        whole_is_weak = self._is_weak(whole) & (self._score(rest) < tuning.MARGIN)
        rest_is_weak = self._is_weak(rest) & (ends - resumed >= max(length, tuning.NEARLY_A_DAY))
        at_first = self._first_distance()
        distance, is_old = self._distance(rest)[row], ends - start >= tuning.STEPS_DOWN_AFTER
        has_halved = 2 * distance <= at_first
        accepted = self._series.rows.accepted_level
        if (alert.severity == "page" or alert.follows) and accepted.size[row] > 0:
            # After weeks that were luckily good, the accepted level itself looks like a fall.
            luck = self._side * (rest.contrast.level.value - accepted.value)[row]
            has_halved |= (2 * (distance + luck) <= at_first) & is_old
        if (is_back := (whole_is_weak | rest_is_weak) & has_halved).any():
            yield from self._first(Status.CLEAR, rest, is_back & ~self._others_show(rest))
        if alert.severity == "page":
            yield from self._first(Status.LINGERS, rest, rest_is_weak & is_old)

    def voided(self, looks: Floats) -> Iterator[Outlook]:
        """Judges the alert again in the week after a deletion, or after its reference changed."""
        situation = self._series.situation
        changes = [(time, Status.VOID) for _, time in self._deletions]
        if not self._alert.is_against(self._statistic.reference(self._key, situation.references)):
            changes.append((situation.state.progress.settings_since, Status.UNWATCHED))
        for time, status in changes:
            if len(look := look_after(self._alert, time, looks)):
                left = self._since(self._alert.since, look - self._series.lag)
                yield from self._first(status, left, ~(self._score(left) > tuning.MARGIN))

    def accepted(self, looks: Floats) -> Iterator[Outlook]:
        """A person has just accepted an earlier period. It may have been at this level too."""
        situation = self._series.situation
        for _, end, time, _ in situation.state.acceptances[-1:]:
            look = looks[(looks >= time) & (looks <= time + max(situation.schedule.step, HOUR))][:1]
            if end and len(look) and self._alert.start <= time:
                since = self._since(max(self._alert.since, end), look - self._series.lag)
                if self._is_weak(since)[0]:
                    yield Outlook(self._alert.id, time, Status.ACCEPTED)

    def _first_distance(self) -> float:
        """How far out it was when it was raised. Its minutes may be an hour's bucket by now."""
        for since in (self._alert.since, self._alert.since // HOUR * HOUR):
            distance = self._distance(self._since(since, np.array([self._start])))[self._row, 0]
            if np.isfinite(distance):
                return float(distance)
        return math.inf if self._deletions else 0

    def _held_against(self, later: Judged, since: float) -> tuple[Floats, Floats]:
        """How much worse than the fault before it each window scores, and how far out that is."""
        (starts, ends, _), row = later.windows, self._row
        first, until = np.array([since]), starts
        # A further fall is no part of it, or the end of that one would pass for its own.
        if self._on_top:
            times = self._series.buckets[self._statistic].times
            first = np.array([self._bucket_of(since)])
            further = self._bucket_of(max(min(self._on_top)[0], self._start))
            until = np.minimum(starts, np.max([further, *(times[times >= first][:1] + 1)]))
        sums = self._series.sums_at(starts, ends, first, until).everything
        fault = Level.of(self._family, sums.between(first, until)[:, row])
        found = Contrast.of(self._family, sums.between(starts, ends)[:, row], fault)
        depth = self._side * (found.expected - later.contrast.expected[row])
        return self._side * found.scores / later.spread[row], depth

    def _others_show(self, judged: Judged) -> Bools:
        """Whether the other groups still show most of the reference's loss.

        The group in which it was first seen may have fallen too, which is no recovery.
        """
        if self._alert.group == self._key.group:
            return np.zeros(len(judged.windows.ends), bool)
        others = [
            row
            for row, (statistic, _, alerts, *_) in enumerate(self._series.rows.all)
            if statistic is self._statistic and self._alert in alerts and row != self._row
        ]

        def of_others(judged: Judged) -> Floats:
            distances = self._distance(judged)[others]
            sizes = judged.contrast.size[others] * np.isfinite(distances)
            mean: Floats = np.nansum(sizes * distances, 0) / sizes.sum(0)
            return mean

        first = self._since(self._alert.since, np.array([self._start]))
        showed_it = 2 * of_others(first) > self._distance(first)[self._row]
        show_it: Bools = showed_it & (2 * of_others(judged) > of_others(first))
        return show_it

    def _since(self, start: float, ends: Floats) -> Judged:
        rungs = self._series.nearest_rungs(self._row, ends - start)
        return self._series.judge(Windows(np.full(len(ends), start), ends, rungs))

    def _distance(self, judged: Judged) -> Floats:
        """For every row, how far out each window is."""
        return self._side * (self._family.value(judged.contrast.sums) - judged.contrast.expected)

    def _score(self, judged: Judged) -> Floats:
        """Also where the window has too few decisions to raise an alert."""
        score: Floats = self._side * judged.contrast.scores[self._row] / judged.spread[self._row]
        return score

    def _limit(self, judged: Judged) -> Floats:
        limit: Floats = self._series.limits(judged)[:, self._row].min(0)
        return limit

    def _is_weak(self, judged: Judged) -> Bools:
        limit = self._series.limits(judged)[int(self._side > 0), self._row]
        is_weak: Bools = self._score(judged) < tuning.REVIEW * limit
        return is_weak

    def _is_untold(self, judged: Judged) -> Bools:
        is_untold: Bools = judged.windows.clear_of([self._further])[0]
        return is_untold

    def _outside(self, judged: Judged) -> Bools:
        outside: Bools = self._series.outside(judged)[self._row] & (self._score(judged) > 0)
        return outside

    def _first(self, status: Status, judged: Judged, holds: Bools) -> Iterator[Outlook]:
        for end in judged.windows.ends[holds][:1].tolist():
            yield Outlook(self._alert.id, end + self._series.lag, status)

    def _batch_of(self, time: float) -> float:
        """Where a stretch from this time starts.

        It loses the rest of an hour that has been summed. Before a pause, as in a nightly batch,
        that rest may be all there is, so it takes the whole hour.
        """
        times, next_hour = self._series.buckets[self._statistic].times, (time // HOUR + 1) * HOUR
        goes_on = ((times >= next_hour) & (times < next_hour + HOUR)).any()
        return time if goes_on else self._bucket_of(time)

    def _bucket_of(self, time: float) -> float:
        """The start of the bucket that holds this time, which may be an hour's by now."""
        hour, starts = time // HOUR * HOUR, self._series.buckets[self._statistic].times
        within = starts[(starts >= hour) & (starts < hour + HOUR)]
        return hour if within.tolist() == [hour] else time
