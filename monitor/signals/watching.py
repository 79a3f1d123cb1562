"""Takes one model through time. The daemon and the backtest both run exactly this."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.config.durations import HOUR, WEEK, Span
from monitor.config.model import Model
from monitor.signals import incidents, learning, references
from monitor.signals.catalog import statistics_of, steps_of
from monitor.signals.floor import Floor
from monitor.signals.following import BandDetector
from monitor.signals.judging import counts_for
from monitor.signals.releases import VersionGap, has_versions
from monitor.signals.report import WITHOUT_LEVEL, Alert
from monitor.signals.silence import NoData
from monitor.signals.situation import Check, CountsReader, Detector, Schedule, Situation
from monitor.signals.state import ModelState
from monitor.signals.timeline import Timeline
from monitor.stats.arrays import Floats

_SERIES_LOOKS = 40_000
"""A run of looks times a statistic's series stays under this, which bounds memory."""


@dataclass(frozen=True)
class Evaluation:
    """A run of looks under one baseline, and the state after it."""

    situation: Situation
    checks: Sequence[Check]
    state: ModelState


@dataclass(frozen=True)
class Watcher:
    """Judges one model's counts. It keeps nothing: states go in and come out."""

    model: Model
    schedule: Schedule
    counts: CountsReader
    only: str | None = None
    """The one signal to watch, if not all."""

    def advance(self, state: ModelState, looks: Floats) -> Iterator[Evaluation]:
        """Learns, judges and follows the alerts at each of these times, a run at a time."""
        while len(looks):
            with np.errstate(all="ignore"):
                state, until = self._with_due_baseline(state, float(looks[0]))
                count = max(int(looks.searchsorted(until)), 1)
                if count > 1:
                    count = min(count, _most_looks(self.situation(state, looks[:1]), self.only))
                evaluation = self._judge(self.situation(state, looks[:count]))
            yield evaluation
            state, looks = evaluation.state, looks[count:]
            del evaluation  # or two runs would be in memory at once

    @np.errstate(all="ignore")
    def observe(self, state: ModelState, now: float) -> Evaluation:
        """One look at which nothing is learned, and no alert starts or ends."""
        situation, no_looks = self.situation(state, np.array([now])), np.empty(0)
        detectors = detectors_of(self.model, state)
        checks = [detector.check(situation, state.alerts, no_looks) for detector in detectors]
        return Evaluation(situation, checks, state)

    @np.errstate(all="ignore")
    def relearn(self, state: ModelState, now: float) -> ModelState:
        """The state with a new baseline, from the whole hours before `now`."""
        progress = replace(state.progress, last_version=state.progress.last_version + 1)
        state, looks = replace(state, progress=progress), np.array([now // HOUR * HOUR])
        counts = self.counts.for_history()
        situation = Situation(self.model, self.schedule, counts, state, looks, in_hours=True)
        return replace(state, baseline=learning.learn(situation, progress.last_version, self.only))

    def situation(self, state: ModelState, looks: Floats) -> Situation:
        return Situation(self.model, self.schedule, self.counts, state, looks)

    def _with_due_baseline(self, state: ModelState, now: float) -> tuple[ModelState, float]:
        """The state with the baseline that is due at `now`, and the time until which it serves."""
        progress, baseline = state.progress, state.baseline
        if progress.origin is None:
            return state, math.inf
        # Baselines are learned more often while a level or the settings are young.
        restarts = [progress.settings_since, *(accepted.start for accepted in state.acceptances)]
        restarts += [alert.start for alert in state.alerts if alert.ended_as == "intended"]
        since = max([progress.origin, *(time for time in restarts if time <= now)]) // HOUR * HOUR
        due, until = learning.times_around(since, now)
        if due is None and (baseline or since == progress.origin):
            return state, until
        due = due or now // HOUR * HOUR
        # A late decision sends the looks back a little, which must not undo what was just learned.
        is_current = baseline and due <= baseline.time <= now + 2 * HOUR
        if any(grouping.reference is None for grouping in self.model.groupings):
            weekly = now - (now - due) % WEEK
            until = min(until, weekly + WEEK)
            if weekly != progress.pinned_at:
                totals = self.situation(state, np.array([weekly])).totals
                pins = references.pinned(self.model, totals, progress.pins, weekly)
                if pins != progress.pins:
                    due, is_current = weekly, False
                state = replace(state, progress=replace(progress, pins=pins, pinned_at=weekly))
        return state if is_current else self.relearn(state, due), until

    def _judge(self, situation: Situation) -> Evaluation:
        """Alerts start and end in order of time, since each changes what is healthy after it."""
        state, looks = situation.state, situation.looks
        detectors, alerts = detectors_of(self.model, state, self.only), list(state.alerts)
        checks = [detector.check(situation, alerts, looks) for detector in detectors]
        pending = [check.changes() for check in checks]
        while changes := [change for found in pending for change in found]:
            time = min(change.end or change.start for change in changes)
            due = [change for change in changes if (change.end or change.start) == time]
            alerts = incidents.follow(alerts, due, situation)
            signals = {change.signal for change in due}
            for place, detector in enumerate(detectors):
                if not signals.isdisjoint(detector.heeds):
                    checks[place] = detector.check(situation, alerts, looks[looks > time])
                    pending[place] = checks[place].changes()
        alerts = incidents.review(alerts, situation)
        progress = replace(state.progress, judged=_judged_spans(situation, alerts))
        state = replace(state, alerts=tuple(alerts), progress=progress)
        return Evaluation(situation, checks, state)


def detectors_of(model: Model, state: ModelState, only: str | None = None) -> list[Detector]:
    fences = state.baseline.fences if state.baseline else {}
    detectors: list[Detector] = [NoData(), *map(BandDetector, statistics_of(model, fences))]
    detectors += [Floor(source, step) for source, step in steps_of(model)]
    if has_versions(model):
        detectors.append(VersionGap())
    return [detector for detector in detectors if only in (None, detector.signal)]


def _most_looks(situation: Situation, only: str | None) -> int:
    series = len(situation.totals.keys)
    for detector in detectors_of(situation.model, situation.state, only):
        if isinstance(detector, BandDetector) and detector.statistic.source.by_level:
            series = max(series, len(counts_for(detector.statistic, situation, False).keys))
    return max(_SERIES_LOOKS // max(series, 1), 1)


def without_orphans(evaluation: Evaluation) -> ModelState:
    """The evaluation's state, with those alerts ended that the settings no longer watch."""
    situation, state = evaluation.situation, evaluation.state
    alerts = tuple(
        alert
        if alert.end or _is_watched(alert, situation)
        else replace(alert, end=max(situation.now, alert.start), ended_as="settings")
        for alert in state.alerts
    )
    return replace(state, alerts=alerts)


def _is_watched(alert: Alert, situation: Situation) -> bool:
    model = situation.model
    attributes = {"", *(grouping.name for grouping in model.groupings), *model.strata}
    detectors = detectors_of(model, situation.state, alert.signal)
    if alert.attribute not in attributes or not detectors:
        return False
    if alert.signal in WITHOUT_LEVEL:
        return True
    reference = situation.references.get(alert.attribute)
    if alert.evidence.reference and reference not in (None, alert.evidence.reference, alert.group):
        return False
    return any(
        isinstance(each, BandDetector) and each.statistic.raised(alert) for each in detectors
    )


def _judged_spans(situation: Situation, alerts: Sequence[Alert]) -> tuple[Span, ...]:
    """The stretches in which the model was judged, with this run of looks if it was."""
    progress, baseline = situation.state.progress, situation.state.baseline
    if not baseline or not situation.last_decision:
        return progress.judged
    has_enough = any(
        (learned.recent[0] >= situation.model.min_sample).any()
        for name, learned in baseline.statistics.items()
        if name.startswith(("disparate_impact", "measure_gap"))
    )
    start = float(situation.looks[0]) - max(situation.schedule.step, HOUR)
    start, end = max(start, progress.watching_since or start), situation.now
    if situation.waiting:
        end = min(end, situation.last_decision + HOUR)
    if not has_enough or end <= start:
        return progress.judged
    spans = _including(progress.judged, start, end)
    for alert in alerts:
        if alert.signal == "no_data":
            spans = _excluding(spans, incidents.onset_of(alert), alert.end or math.inf)
    return tuple(sorted(spans))


def _including(spans: Sequence[Span], start: float, end: float) -> list[Span]:
    apart = []
    for first, last in spans:
        if first <= end and last >= start:
            start, end = min(first, start), max(last, end)
        else:
            apart.append((first, last))
    return [*apart, (start, end)]


def _excluding(spans: Sequence[Span], start: float, end: float) -> list[Span]:
    before = [(first, min(last, start)) for first, last in spans]
    after = [(max(first, end), last) for first, last in spans]
    return [(first, last) for first, last in before + after if first < last]


def looks_between(schedule: Schedule, start: float, end: float, minutes_since: float = 0) -> Floats:
    """The times after `start` and up to `end`. Before `minutes_since` there are only hours."""

    def multiples(step: float, after: float) -> Floats:
        return np.arange(after // step + 1, end // step + 1, dtype=float) * step

    if schedule.step >= HOUR:
        return multiples(schedule.step, start)
    return np.union1d(multiples(HOUR, start), multiples(schedule.step, max(start, minutes_since)))


def origin_of(model: Model, decisions: Timeline) -> float | None:
    """The hour in which traffic began. A few stray records long before the rest do not count."""
    times, reached = decisions.times, decisions.sums[0, 0].cumsum()
    if not len(times):
        return None
    enough = min(int(reached.searchsorted(model.min_sample)), len(times) - 1)
    pauses = np.flatnonzero(np.diff(times[: enough + 1]) > 4 * WEEK)
    return float(times[pauses[-1] + 1 if len(pauses) else 0] // HOUR * HOUR)
