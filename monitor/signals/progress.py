"""Carries a model's state from one evaluation to the next: past late counts, edits and clocks."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, Span
from monitor.config.model import Model, intersect
from monitor.signals import following, watching
from monitor.signals.cache import CountsCache
from monitor.signals.cube import whole_of
from monitor.signals.report import Alert
from monitor.signals.situation import Situation
from monitor.signals.sources import TOTALS
from monitor.signals.state import ModelState
from monitor.signals.table import Topic, signal_named, statistics_of
from monitor.signals.watching import Watcher
from monitor.stats import tuning

_MORE_HISTORY = 1.05
"""History is replayed again once it has grown by this factor."""
_CLOCKS_DIFFER = 10 * MINUTE
"""By so much may one replica's time be behind another's, without any clock being wrong."""
_SAVED_EVERY = HOUR
"""So far may the stored progress be behind a daemon that runs."""


def resumed(
    watcher: Watcher, counts: CountsCache, state: ModelState, now: float, is_first: bool
) -> tuple[ModelState, float]:
    """The state to go on from, and the time from which the model must be judged.

    An evaluation `is_first` after a start, or a change of the settings.
    """
    model = watcher.model
    if (state.progress.judged_until or 0) > now + _CLOCKS_DIFFER or is_first:
        state = _without_future(state, now + _CLOCKS_DIFFER, now)
    progress = state.progress
    judged_until = min(progress.judged_until or now, now)
    origin, watching_since = progress.origin, progress.watching_since or now
    since, has_older = counts.take_earliest_change(judged_until, origin or 0)
    progress = replace(progress, watching_since=watching_since)
    if _was_down(judged_until, now, is_first):
        progress = replace(progress, downtime=(judged_until, now))
    if has_older or since < min(judged_until - DAY, watching_since):
        first, loaded = _history(model, counts, watching_since, now)
        if (first or now) < (origin or 0) or loaded > _MORE_HISTORY * (progress.loaded or 0):
            progress = replace(progress, loaded=None)
    if since < judged_until - HOUR:  # late decisions also settle the silence before them
        since = min(since, progress.last_decision or since)
    state = replace(state, progress=progress)
    if is_first:
        state = _renamed(state, model)
    if state.baseline and state.baseline.settings_hash != model.settings_hash:
        state = watcher.relearn(replace(state, progress=replace(progress, settings_since=now)), now)
    situation = watcher.situation(state, np.array([now]))
    alerts = following.under_settings(
        state.alerts, lambda alert: watching.is_watched(alert, situation), now, is_first
    )
    return replace(state, alerts=tuple(alerts)), max(since, origin or now)


def is_replay_due(state: ModelState) -> bool:
    return state.progress.loaded is None or state.progress.origin is None


def rewound(
    model: Model, counts: CountsCache, state: ModelState, now: float
) -> tuple[ModelState, float]:
    """The state from which all of the model's history is judged again, and from when."""
    progress = state.progress
    first, loaded = _history(model, counts, progress.watching_since or now, now)
    if first is None:
        return state, now
    origin = min(first, progress.origin or first)
    state = replace(
        state, progress=replace(progress, origin=origin, loaded=loaded, replayed_at=now)
    )
    if state.acceptances:  # a person has answered for what came before
        return state, max(first, min(state.acceptances[-1].judged_from, now))
    # A frozen level whose counts have expired cannot be learned again.
    return replace(state, baseline=None if first == origin else state.baseline), first


def advanced(
    situation: Situation, state: ModelState, revision: int | None, is_first: bool
) -> ModelState:
    """The state after an evaluation, which has judged the counts of that revision."""
    now, progress = situation.now, state.progress
    judged_until = min(progress.judged_until or now, now)
    was_down = _was_down(judged_until, now, is_first)
    progress = replace(
        progress,
        judged_until=now,
        counts_revision=revision or 0,
        last_decision=situation.last_decision,
        delays=progress.delays if was_down else _delays(situation, judged_until),
        judged=_judged_spans(situation, state.alerts, now if was_down else judged_until),
    )
    alerts = (alert if alert.noticed else replace(alert, noticed=now) for alert in state.alerts)
    return replace(state, alerts=tuple(alerts), progress=progress)


def _was_down(judged_until: float, now: float, is_first: bool) -> bool:
    return is_first and now - judged_until > _SAVED_EVERY + _CLOCKS_DIFFER


def _without_future(state: ModelState, limit: float, now: float) -> ModelState:
    """Takes back what a clock that has since been corrected dated after the limit."""
    progress, baseline = state.progress, state.baseline
    times = [progress.judged_until or 0, *(alert.end or alert.start for alert in state.alerts)]
    if max(times) <= limit:
        return state
    progress = replace(
        progress,
        origin=progress.origin if (progress.origin or 0) <= now else None,
        judged_until=now,
        pinned_at=0,
        watching_since=min(progress.watching_since or now, now),
        replayed_at=min(progress.replayed_at, now),
        settings_since=min(progress.settings_since, now),
        last_decision=None,
        delays=(),
        judged=tuple(_excluding(progress.judged, now, math.inf)),
    )
    # A frozen level stays, so the baseline is only marked as due.
    if baseline and baseline.time > now:
        baseline = replace(baseline, time=0)
    alerts = tuple(following.until(state.alerts, now, state.plans))
    return replace(state, progress=progress, baseline=baseline, alerts=alerts)


def _renamed(state: ModelState, model: Model) -> ModelState:
    """Calls each field as the settings now do."""
    names = {alias: name for name, aliases in model.aliases.items() for alias in aliases}
    joiner = intersect("", "")

    def attribute(name: str) -> str:
        return joiner.join(names.get(part, part) for part in name.split(joiner))

    def renamed(alert: Alert) -> Alert:
        evidence = alert.evidence
        if evidence.stratum:
            field, is_equal, value = evidence.stratum.partition(" = ")
            evidence = evidence._replace(stratum=attribute(field) + is_equal + value)
        if signal_named(alert.signal).topic is Topic.MEASURE:
            evidence = evidence._replace(detail=attribute(evidence.detail or ""))
        if evidence.quantity:
            evidence = evidence._replace(quantity=attribute(evidence.quantity))
        return replace(alert, attribute=attribute(alert.attribute), evidence=evidence)

    return replace(state, alerts=tuple(map(renamed, state.alerts))) if names else state


def _history(
    model: Model, counts: CountsCache, until: float, now: float
) -> tuple[float | None, float]:
    """When traffic began, and the decisions from then to the day before `until`."""
    decisions = whole_of(counts.for_history().cube(TOTALS, 0, now, math.inf), model)
    origin = watching.origin_of(model, decisions)
    return origin, float(decisions.total(origin or now, until - DAY)[0, 0])


def _delays(situation: Situation, judged_until: float) -> tuple[tuple[float, float], ...]:
    """The last days' delays. Today's is raised if decisions have filled an apparent silence."""
    progress = situation.state.progress
    if progress.last_decision is None:
        return progress.delays
    times = situation.decisions.times
    newer = times[times >= progress.last_decision + MINUTE]
    if not len(newer):
        return progress.delays
    delays, today = dict(progress.delays), situation.now // DAY
    delay = max(judged_until - float(newer[0]) - MINUTE, 0) // MINUTE * MINUTE
    delays[today] = max(delays.get(today, 0), delay)
    return tuple(delays.items())[-7:]


def _judged_spans(situation: Situation, alerts: Sequence[Alert], start: float) -> tuple[Span, ...]:
    """The stretches in which the model was judged, with the time since `start` if it was."""
    progress, baseline = situation.state.progress, situation.state.baseline
    if not baseline or not situation.last_decision:
        return progress.judged
    has_enough = any(
        (baseline.statistics[one.name].recent[0] >= situation.model.min_sample).any()
        for one in statistics_of(situation.model, baseline.fences)
        if signal_named(one.signal).sees_gaps and one.name in baseline.statistics
    )
    start, end = max(start, (progress.origin or 0) + tuning.NEARLY_A_DAY), situation.now
    if situation.waiting:
        end = min(end, situation.last_decision + HOUR)
    if not has_enough or end <= start:
        return progress.judged
    spans = _including(progress.judged, start, end)
    for alert in alerts:
        if signal_named(alert.signal).topic is Topic.OUTAGE:
            spans = _excluding(spans, alert.since, alert.end or math.inf)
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
