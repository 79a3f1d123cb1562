"""Which of a statistic's alerts start and end, and the state that each of its series is in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, Span, format_duration
from monitor.signals.incidents import new_incident
from monitor.signals.judging import SIDES, Judge, Judged, defined, sure_change
from monitor.signals.report import Chart, Incident, Labels, Series, State, Verdict
from monitor.signals.state import Observation, Situation
from monitor.signals.statistic import Statistic, onset_of
from monitor.signals.windows import FINE, Contrast, Level, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats

_CHART_POINTS = 48
_NEARLY_A_DAY = 22 * HOUR
"""An alert that is in doubt ends before it has been a day."""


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
        return BandCheck(Judge(self.statistic, situation, incidents))


class BandCheck:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._statistic, self._situation = judge, judge.statistic, judge.situation
        references = judge.situation.references
        self._firing = [
            (alert, series)
            for series, alerts in enumerate(judge.incidents)
            for alert in alerts
            if alert.end is None
            and judge.statistic.raised(alert)
            and judge.statistic.key_of(alert, references) == judge.keys[series]
        ]

    def changes(self, after: float) -> list[Incident]:
        if not (self._firing or self._judge.can_alert):
            return []
        changes = [end for alert, _ in self._firing for end in self._settled(alert)]
        windows = self._deciding(after)
        if len(windows.ends):
            is_latest = windows.ends[0] == self._end  # as it mostly is for a daemon
            judged = self._latest.take(windows.rungs) if is_latest else self._judge.judge(windows)
            for alert, series in self._firing:
                changes += [
                    *self._doubted(windows.ends, alert, series),
                    *self._course(judged, alert, series),
                ]
            changes += self._starts(judged)
        return changes

    def observe(self) -> Observation:
        judge, statistic, situation, observation = (
            self._judge,
            self._statistic,
            self._situation,
            Observation(),
        )
        if not judge.keys or not (statistic.stated or self._firing):
            return observation
        judged = self._latest
        shown = judge.shown(judged)
        for alert, series in self._firing:
            lasted = max(alert.evidence.window, min(self._end - onset_of(alert), DAY))
            rung = max(int(judge.lengths.searchsorted(lasted, "right")) - 1, 0)
            observation.present[alert.id] = statistic.turned(
                alert, judge.evidence(judged, shown, series, rung)
            )
        outside = (shown[0] < shown[1]) | (shown[0] > shown[2])
        if statistic.exported:
            exported = situation.schedule.exported
            rungs = judge.lengths.searchsorted(exported)
            shown = np.where(statistic.exposes(judged.comparison.sums), np.nan, shown)
            shown = statistic.live(shown[..., rungs], situation)
            # An edge that raises no alert counts only where somebody can see it.
            outside &= (judged.scores < 0) | (statistic.rises > 0)
            outside[:, rungs] |= (shown[0] < shown[1]) | (shown[0] > shown[2])
            values, *band = shown.swapaxes(1, 2).reshape(3, -1)
            others = tuple((format_duration(length), *statistic.labels) for length in exported)
            observation.readings.append(
                (statistic.metric, Series(Labels(judge.keys, others), values, np.array(band)))
            )
        if statistic.stated and (len(judge.times) or situation.state.baseline):
            observation.verdicts = self._verdicts(judged, outside)
        return observation

    @property
    def _end(self) -> float:
        """Where the windows of the last look end."""
        now, step = self._situation.now, self._statistic.step
        return now - (step and now % step) - self._statistic.lag

    @cached_property
    def _latest(self) -> Judged:
        lengths = self._judge.lengths
        rungs = np.arange(len(lengths))
        return self._judge.judge(Windows.ending(np.full(len(rungs), self._end), rungs, lengths))

    def _told(self) -> list[list[Span]]:
        """For each series, the stretches that no window of a new alert may overlap."""
        state, lag = self._situation.state, self._statistic.lag
        common = [(accepted.start, accepted.start) for accepted in state.acceptances]
        if self._statistic.severity == "ticket":  # an event that a person closed needs no more
            common += [
                (onset_of(event), event.end)
                for event in state.incidents
                if event.end
                and event.ended_as in ("fixed", "intended")
                and event.severity == "page"
            ]
        return [
            common + [(onset_of(alert), (alert.end or math.inf) - lag) for alert in alerts]
            for alerts in self._judge.incidents
        ]

    def _deciding(self, after: float) -> Windows:
        """At each look, the windows that have gained a bucket. Long ones decide on the hour."""
        statistic, times, lengths = self._statistic, self._judge.times, self._judge.lengths
        looks = self._situation.looks
        looks = looks[(looks > after) & (looks % (statistic.step or 1) < 1)]
        step, ends = max(self._situation.schedule.step, statistic.step), looks - statistic.lag
        before = times.searchsorted(ends)
        long = (before > times.searchsorted(ends - max(step, HOUR))) & (looks % HOUR == 0)
        short = long | (before > times.searchsorted(ends - step))
        places, rungs = np.nonzero(
            np.where(lengths <= FINE, short[:, None], long[:, None])
            & (lengths >= statistic.shortest)
        )
        return Windows.ending(ends[places], rungs, lengths)

    def _starts(self, judged: Judged) -> Iterator[Incident]:
        """The alerts of the first look at which any window leaves its band."""
        rises = self._statistic.rises
        sides = [side for side, share in enumerate((1 - rises, rises)) if share]
        crossed = (SIDES * judged.scores > judged.limits)[sides].any(0)
        if crossed.any():
            crossed &= judged.windows.clear_of(self._told())
        if not crossed.any():
            return
        chosen = crossed.any(0)
        judged = judged.take(np.flatnonzero(chosen))
        crossed = crossed[:, chosen] & (SIDES * judged.scores > self._judge.widened(judged))[
            sides
        ].any(0)
        crossed &= judged.windows.ends == judged.windows.ends[crossed.any(0).argmax()]
        for series in np.flatnonzero(crossed.any(1)).tolist():
            yield self._opened(judged, crossed[series], series)

    def _opened(self, judged: Judged, crossed: Bools, series: int) -> Incident:
        """From the window that speaks most strongly, at the first look at which any crossed."""
        judge, statistic, windows = self._judge, self._statistic, judged.windows
        crossed = crossed & (windows.ends == windows.ends[crossed.argmax()])
        judged = judge.judge(
            windows.take([int(np.where(crossed, abs(judged.scores[series]), 0).argmax())])
        )
        evidence = judge.evidence(judged, judge.shown(judged), series, 0)
        start, step = (
            float(judged.windows.ends[0]) + statistic.lag,
            MINUTE if evidence.window <= FINE else HOUR,
        )
        times = start - min(8 * evidence.window, 14 * DAY) * np.linspace(1, 0, _CHART_POINTS)
        times = np.unique(np.minimum(np.ceil(times / step) * step, start))
        values, lower, upper = (
            list(map(defined, line))
            for line in judge.trace(times, evidence.window)[:3, series].tolist()
        )
        incident = new_incident(
            self._situation.model,
            statistic.signal,
            judge.keys[series],
            start,
            evidence,
            severity="page" if evidence.least_change <= -statistic.large else statistic.severity,
            onset=float(judged.windows.starts[0]),
            chart=Chart(times.tolist(), values, lower, upper),
        )
        sums, usual = judged.comparison.sums, judged.comparison.level.sums
        return statistic.worded(incident, sums[:, series, 0], usual[:, series, 0])

    def _side(self, alert: Incident) -> int:
        return -1 if self._statistic.fell(alert, self._situation.references) else 1

    def _course(self, judged: Judged, alert: Incident, series: int) -> Iterator[Incident]:
        """Each later window is held against the fault itself: it has recovered, or fallen again."""
        statistic, family, side = self._statistic, self._statistic.family, self._side(alert)
        start = alert.start - statistic.lag
        later = (judged.windows.starts >= start - MINUTE) & (judged.windows.ends > start)
        if not (later := later & np.isfinite(judged.scores[series])).any():
            return
        judged = judged.take(np.flatnonzero(later))
        windows, comparison = judged.windows, judged.comparison
        running = self._judge.sums.everything.of_series(series)
        sums, limit = running.between(windows.starts, windows.ends), judged.limits[:, series].min(0)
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
        if (recovered := (-worse >= limit) & is_back).any():
            yield replace(
                alert,
                end=float(windows.ends[recovered.argmax()]) + statistic.lag,
                ended_as="recovered",
            )

        if any(other.start > alert.start and place == series for other, place in self._firing):
            return
        # It has fallen as far again as at first, or by a third.
        worse, fault = against_fault(start)
        first = np.clip(fault / family.unit(expected, usual), statistic.min_change, 1 / 3)
        further = (away - fault) / family.unit(expected + side * fault, usual)
        again = (worse > limit) & (further * (1 - tuning.MARGIN / worse) >= first)
        again &= windows.starts - start >= np.maximum(windows.ends - windows.starts, HOUR)
        outside = side * judged.scores[series] > limit
        if (again & outside).any():
            yield self._opened(judged, again & outside, series)
        elif alert.severity == "ticket":
            grown = outside & (
                sure_change(statistic, comparison, judged.scores)[series] <= -statistic.large
            )
            if grown.any() and (page := self._opened(judged, grown, series)).severity == "page":
                yield page

    def _doubted(self, looks: Floats, alert: Incident, series: int) -> Iterator[Incident]:
        """Its end, once what has come since has undone the evidence for it.

        A change that was barely beyond the limit can never be as surely unlike what follows it.
        """
        judge, side, window = self._judge, self._side(alert), alert.evidence.window
        onset, start = onset_of(alert), alert.start - self._statistic.lag
        looks = np.unique(looks[looks >= start + min(6 * window, _NEARLY_A_DAY)])
        if not len(looks):
            return

        def since(time: float) -> tuple[Bools, Floats, Floats]:
            """Whether all since then is well inside its band, its score, and how far out it is."""
            judged = judge.judge(
                Windows(np.full(len(looks), time), looks, judge.nearest_rungs(looks - time))
            )
            found = judged.comparison
            score = side * found.scores[series] / judged.spread[series]
            away = side * (self._statistic.family.value(found.sums) - found.expected)[series]
            return score < tuning.REVIEW * judged.limits[int(side > 0), series], score, away

        (whole_is_weak, _, _), (rest_is_weak, score, away) = since(onset), since(start)
        whole_is_weak &= score < tuning.MARGIN
        raising = judge.judge(
            Windows(np.array([onset]), np.array([start]), np.zeros(1, np.intp))
        ).comparison
        first = side * (self._statistic.family.value(raising.sums) - raising.expected)[series, 0]
        has_halved = 2 * away <= np.nan_to_num(first, nan=np.inf if onset > judge.times[0] else 0)
        rest_is_weak &= looks - start >= max(window, _NEARLY_A_DAY)
        is_old = looks - start >= max(4 * window, 7 * DAY)
        if (
            doubted := ((whole_is_weak | rest_is_weak) & has_halved) | (rest_is_weak & is_old)
        ).any():
            yield replace(
                alert,
                end=float(looks[doubted.argmax()]) + self._statistic.lag,
                ended_as="recovered",
            )

    def _settled(self, alert: Incident) -> Iterator[Incident]:
        looks = self._situation.looks
        for look in looks[looks >= alert.start + self._statistic.settles][:1].tolist():
            yield replace(alert, end=look)

    def _verdicts(self, judged: Judged, outside: Bools) -> list[Verdict]:
        statistic, comparison, judge = self._statistic, judged.comparison, self._judge
        min_sample, known = self._situation.model.min_sample, np.isfinite(judged.scores)
        firing = [{alert.signal for alert in alerts if not alert.end} for alerts in judge.incidents]
        usual = np.broadcast_to(comparison.level.sums, (len(comparison.level.sums), *known.shape))
        too_few = f"It has under {min_sample} decisions in {format_duration(judge.lengths[-1])}."
        untold = outside & judged.windows.clear_of(self._told()) if outside.any() else outside
        cases = [
            (np.array([statistic.signal in signals for signals in firing]), State.OUT_OF_BAND, ""),
            (
                np.array(list(map(bool, firing))),
                State.UNDEFINED,
                "Another alert about it stands for this one.",
            ),
            *statistic.unjudged(comparison.sums, usual),
            (statistic.decisions(comparison.sums).max(1) < min_sample, State.TOO_FEW, too_few),
            (~known.any(1), State.LEARNING, "It has too little history to be compared with yet."),
            (untold.any(1), State.INCONCLUSIVE, "It is outside its band, but has raised no alert."),
            (
                outside.any(1),
                State.RECOVERED,
                "A longer window still holds an alert that has ended.",
            ),
            (np.ones(len(firing), bool), State.OK, ""),
        ]
        verdicts = []
        for key, case in zip(
            judge.keys, np.argmax([case[0] for case in cases], 0).tolist(), strict=True
        ):
            if statistic.alerts_for(key):
                _, state, reason = cases[case]
                if "{" in reason:
                    reference = statistic.reference(key, self._situation.references)
                    reason = reason.format(reference=reference or "which is not chosen yet")
                verdicts.append(Verdict(statistic.signal, key.attribute, key.group, state, reason))
        return verdicts
