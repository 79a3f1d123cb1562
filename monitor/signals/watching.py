"""Takes one model through time. The daemon and the backtest both run exactly this."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.config.durations import HOUR, WEEK, Span
from monitor.config.model import Model
from monitor.signals import incidents as events
from monitor.signals import learning
from monitor.signals.catalog import statistics_of, steps_of
from monitor.signals.floor import Floor
from monitor.signals.following import BandDetector
from monitor.signals.releases import VersionGap
from monitor.signals.report import Incident
from monitor.signals.state import Check, CountsReader, Detector, ModelState, Schedule, Situation
from monitor.signals.timeline import Timeline
from monitor.signals.traffic import NoData
from monitor.stats.arrays import Floats

_SERIES_LOOKS = 40_000
"""A run of looks times the model's groups stays under this, which bounds memory."""


@dataclass(frozen=True)
class Evaluation:
    """A run of looks under one baseline, and the state after it."""

    situation: Situation
    checks: Sequence[Check]
    state: ModelState


def detectors_of(model: Model, state: ModelState, only: str | None = None) -> list[Detector]:
    fences = state.baseline.fences if state.baseline else {}
    detectors: list[Detector] = [NoData(), *map(BandDetector, statistics_of(model, fences))]
    detectors += [Floor(source, step) for source, step in steps_of(model)]
    if model.outcome and (model.fields.version or model.shadow):
        detectors.append(VersionGap())
    return [detector for detector in detectors if only in (None, detector.signal)]


def situation_at(
    model: Model, schedule: Schedule, counts: CountsReader, state: ModelState, looks: Floats
) -> Situation:
    situation = Situation(model, schedule, counts, state, {}, looks)
    references = learning.references_of(model, situation.totals, state.progress.pins)
    situation.references.update(references)
    return situation


def advance(
    model: Model,
    schedule: Schedule,
    counts: CountsReader,
    state: ModelState,
    looks: Floats,
    only: str | None = None,
) -> Iterator[Evaluation]:
    """Learns, judges and follows the incidents at each of these times, a run at a time."""
    while len(looks):
        with np.errstate(all="ignore"):
            state, until = _learn(model, schedule, counts, state, float(looks[0]), only)
            groups = (
                len(state.baseline.statistics["group_decisions"].keys)
                if state.baseline and "group_decisions" in state.baseline.statistics
                else 20
            )
            size = max(min(int(looks.searchsorted(until)), _SERIES_LOOKS // groups), 1)
            evaluation = _judge(situation_at(model, schedule, counts, state, looks[:size]), only)
        yield evaluation
        state, looks = evaluation.state, looks[size:]


def _learn(
    model: Model,
    schedule: Schedule,
    counts: CountsReader,
    state: ModelState,
    now: float,
    only: str | None,
) -> tuple[ModelState, float]:
    """The state with the baseline that is due at `now`, and the time until which it serves."""
    progress, baseline = state.progress, state.baseline
    if progress.origin is None:
        return state, math.inf
    # Baselines are learned more often while a level or the settings are young.
    restarts = [progress.settings_since, *(accepted.start for accepted in state.acceptances)]
    restarts += [incident.start for incident in state.incidents if incident.ended_as == "intended"]
    since = max([progress.origin, *(time for time in restarts if time <= now)]) // HOUR * HOUR
    due, following = learning.last_learning(since, now), learning.next_learning(since, now)
    if due is None and (baseline or since == progress.origin):
        return state, following
    due = due or now // HOUR * HOUR
    # A late decision sends the looks back a little, which must not undo what was just learned.
    is_current = baseline and due <= baseline.time <= now + 2 * HOUR
    if any(grouping.reference is None for grouping in model.groupings):
        weekly = now - (now - due) % WEEK
        following = min(following, weekly + WEEK)
        if weekly != progress.pinned_at:
            totals = Situation(model, schedule, counts, state, {}, np.array([weekly])).totals
            pins = learning.choose_references(model, totals, progress.pins, weekly)
            if pins != progress.pins:
                due, is_current = weekly, False
            state = replace(state, progress=replace(progress, pins=pins, pinned_at=weekly))
    return state if is_current else relearned(model, schedule, counts, state, due, only), following


@np.errstate(all="ignore")
def relearned(
    model: Model,
    schedule: Schedule,
    counts: CountsReader,
    state: ModelState,
    now: float,
    only: str | None = None,
) -> ModelState:
    """With a new baseline, from the whole hours before `now`."""
    progress = replace(state.progress, last_version=state.progress.last_version + 1)
    state = replace(state, progress=progress)
    situation = situation_at(
        model, schedule, counts.for_history(), state, np.array([now // HOUR * HOUR])
    )
    return replace(state, baseline=learning.learn(situation, progress.last_version, only))


def _judge(situation: Situation, only: str | None) -> Evaluation:
    """Alerts start and end in order of time, since each changes what is healthy after it."""
    state = situation.state
    detectors, incidents = detectors_of(situation.model, state, only), list(state.incidents)
    checks = [detector.check(situation, incidents) for detector in detectors]
    pending = [check.changes(-math.inf) for check in checks]
    while changes := [change for found in pending for change in found]:
        time = min(change.end or change.start for change in changes)
        due = [change for change in changes if (change.end or change.start) == time]
        incidents = events.follow(incidents, due, situation)
        signals = {change.signal for change in due}
        for place, detector in enumerate(detectors):
            if not signals.isdisjoint(detector.heeds):
                checks[place] = detector.check(situation, incidents)
                pending[place] = checks[place].changes(time)
    incidents = events.review(incidents, situation)
    progress = replace(state.progress, judged=_judged(situation, incidents))
    state = replace(state, incidents=tuple(incidents), progress=progress)
    return Evaluation(situation, checks, state)


@np.errstate(all="ignore")
def observed(
    model: Model, schedule: Schedule, counts: CountsReader, state: ModelState, now: float
) -> Evaluation:
    """What the state makes of one look. It changes nothing."""
    situation = situation_at(model, schedule, counts, state, np.array([now]))
    checks = [detector.check(situation, state.incidents) for detector in detectors_of(model, state)]
    return Evaluation(situation, checks, state)


def without_orphans(evaluation: Evaluation) -> ModelState:
    """Ends the alerts that the settings no longer watch."""
    situation, state = evaluation.situation, evaluation.state
    if all(incident.end for incident in state.incidents):
        return state
    model, references = situation.model, situation.references
    detectors = detectors_of(model, state)
    attributes = {"", *(grouping.name for grouping in model.groupings), *model.strata}

    def is_watched(alert: Incident) -> bool:
        raised = [
            detector.statistic
            for detector in detectors
            if isinstance(detector, BandDetector) and detector.statistic.raised(alert)
        ]
        if alert.attribute not in attributes or not any(
            detector.signal == alert.signal for detector in detectors
        ):
            return False
        if alert.signal in ("no_data", "di_floor", "version_gap"):
            return True
        reference = references.get(alert.attribute)
        return bool(raised) and (
            not alert.evidence.reference
            or reference in (None, alert.evidence.reference, alert.group)
        )

    incidents = tuple(
        alert
        if alert.end or is_watched(alert)
        else replace(alert, end=max(situation.now, alert.start), ended_as="settings")
        for alert in state.incidents
    )
    return replace(state, incidents=incidents)


def _judged(situation: Situation, incidents: Sequence[Incident]) -> tuple[Span, ...]:
    """The stretches in which the model was judged, with this run of looks if it was."""
    spans, baseline = situation.state.progress.judged, situation.state.baseline
    end = situation.now
    if situation.waiting and situation.last_decision:
        end = min(end, situation.last_decision + HOUR)
    enough = baseline and any(
        (learned.recent[0] >= situation.model.min_sample).any()
        for name, learned in baseline.statistics.items()
        if name.startswith(("disparate_impact", "measure_gap"))
    )
    start = float(situation.looks[0]) - max(situation.schedule.step, HOUR)
    start = max(start, situation.state.progress.watching_since or start)
    if not baseline or not enough or not situation.last_decision or end <= start:
        return spans
    merged = [(start, end)]
    for span in spans:
        if span[0] <= merged[0][1] and span[1] >= merged[0][0]:
            merged[0] = min(span[0], merged[0][0]), max(span[1], merged[0][1])
        else:
            merged.append(span)
    for outage in (incident for incident in incidents if incident.signal == "no_data"):
        first, last = outage.onset or outage.start, outage.end or math.inf
        pieces = (
            piece
            for start, end in merged
            for piece in ((start, min(end, first)), (max(start, last), end))
        )
        merged = [piece for piece in pieces if piece[0] < piece[1]]
    return tuple(sorted(merged))


def looks_between(schedule: Schedule, start: float, end: float, minutes_since: float = 0) -> Floats:
    """The times after `start` and up to `end`. Before `minutes_since` there are only hours."""
    step = schedule.step
    hours = np.arange(start // HOUR + 1, end // HOUR + 1) * HOUR if step < HOUR else ()
    first = max(start, minutes_since) if step < HOUR else start
    steps = np.arange(first // step + 1, end // step + 1) * step
    looks: Floats = np.union1d(hours, steps).astype(float)
    return looks


def origin_of(model: Model, decisions: Timeline) -> float | None:
    """The hour in which traffic began. A few stray records long before the rest do not count."""
    times, reached = decisions.times, decisions.sums[0, 0].cumsum()
    if not len(times):
        return None
    enough = min(int(reached.searchsorted(model.min_sample)), len(times) - 1)
    pauses = np.flatnonzero(np.diff(times[: enough + 1]) > 4 * WEEK)
    return float(times[pauses[-1] + 1 if len(pauses) else 0] // HOUR * HOUR)
