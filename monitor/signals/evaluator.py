"""Evaluates every model on the store, each alone, past late counts, edits and wrong clocks.

Any number of replicas may run one: the first to see a change records it, and the others take its
word.
"""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, Span
from monitor.config.model import Model, intersect
from monitor.config.settings import Settings
from monitor.counting.counts import Facet, fine_since
from monitor.errors import StoreUnavailableError
from monitor.signals import lifecycle, stored
from monitor.signals.cache import CacheFeed, CountsCache
from monitor.signals.cube import TOTALS, whole_of
from monitor.signals.curves import Curve, chart_of, curves_of
from monitor.signals.figures import ScoreFigures
from monitor.signals.report import Alert, Chart, ModelReport, Report
from monitor.signals.rules import Schedule, Situation
from monitor.signals.state import ModelState
from monitor.signals.table import Topic, signal_named, statistics_of
from monitor.signals.verdicts import failed, replaying, report_of
from monitor.signals.watcher import Evaluation, Watcher, is_watched, looks_between, origin_of
from monitor.signals.windows import FINE
from monitor.stats import tuning
from monitor.stats.arrays import Floats, distinct
from monitor.store import watches
from monitor.store.store import Store

log = logging.getLogger(__name__)

_READERS = 2
"""The threads that read models' counts after a start."""

_MORE_HISTORY = 1.05
"""History is replayed again once it has grown by this factor."""
_CLOCKS_DIFFER = 10 * MINUTE
"""By so much may one replica's time be behind another's, without any clock being wrong."""
_SAVED_EVERY = HOUR
"""So far may the stored progress be behind a daemon that runs."""


class Evaluator:
    def __init__(self, settings: Settings, store: Store, patience: float = math.inf) -> None:
        """An evaluation spends `patience` seconds on replays, and leaves the rest to the next."""
        self._settings, self._store, self._patience = settings, store, patience
        self._replay_seconds = 0.0
        self._replays: dict[str, tuple[ModelState, float]] = {}
        """By model, the state of an unfinished replay and the time that it has reached."""
        self._schedule = Schedule(settings.evaluate_every, settings.windows)
        self._feed = CacheFeed(store, settings.models)
        self._ledgers = {model.name: store.ledger_of(model) for model in settings.models}
        self._states: dict[str, tuple[stored.Saved, ModelState]] = {}
        """By model, its state as the store has it and as it is now."""
        self._advanced: set[str] = set()
        self._reports: dict[str, ModelReport] = {}
        self._score_figures = ScoreFigures(settings.evaluate_every)

    def evaluate(self, now: float, current: bool = True) -> Report:
        """Unless the counts are `current`, nothing is learned and no alert starts or ends."""
        now, self._replay_seconds = float(now), 0
        self._feed.catch_up()
        self._score_figures.begin_evaluation()
        with self._store.reading() as connection:
            revisions = watches.revisions(connection)

        def report_on(model: Model) -> ModelReport:
            revision = revisions.get(self._ledgers[model.name], 0)
            if not revision and model.name not in self._replays and not self._is_patient():
                return replaying(model, [])
            try:
                return self._evaluate(model, revision, now, current)
            except StoreUnavailableError:
                raise
            except Exception as error:
                return self._failed(model, now, error)

        models = self._settings.models
        # A model's first evaluation is mostly unpacking, for which Arrow lets other threads run.
        # Later ones are mostly Python, and threads would only wait for each other.
        if sum(not self._feed.has(model) for model in models) > 1:
            with ThreadPoolExecutor(_READERS, "evaluation") as pool:
                reports = list(pool.map(report_on, models))
        else:
            reports = list(map(report_on, models))
        self._reports = {report.model: report for report in reports}
        return Report(now, reports)

    def curves(self, name: str, times: Floats, window: float) -> list[Curve]:
        """Each group's DI in its band, with today's noise. Any thread may ask."""
        return curves_of(self._past(name, times, window), window)

    def chart(self, alert: Alert, times: Floats, window: float) -> Chart | None:
        """The same for an alert's own figure."""
        return chart_of(self._past(alert.model, times, window), alert, window)

    def _past(self, name: str, times: Floats, window: float) -> Situation:
        (model,) = self._settings.chosen(name)
        known = self._states.get(name)
        state = known[1] if known else stored.load(self._store, model).state
        # An unfinished hour's bucket holds just what is due only if the window ends now.
        ends_now = not model.groups_due and times[-1] >= (state.progress.judged_until or 0)
        if in_hours := bool(ends_now and window >= 2 * FINE):
            times = np.union1d(times // HOUR * HOUR, times[-1])
        counts = CountsCache(self._store, model)
        return Situation(model, self._schedule, counts, state, times, in_hours=in_hours)

    def _failed(self, model: Model, now: float, error: Exception) -> ModelReport:
        last = self._reports.get(model.name)
        if not (last and last.failure):
            log.exception("The model '%s' could not be evaluated", model.name)
        self._feed.forget(model)
        self._replays.pop(model.name, None)
        alerts = stored.alerts_between(self._store, model.name, now)
        return failed(model, last, [alert for alert in alerts if alert.end is None], error)

    def _evaluate(self, model: Model, revision: int, now: float, current: bool) -> ModelReport:
        saved, state = self._states.pop(model.name, (None, ModelState()))
        is_cached, counts = self._feed.has(model), self._feed.cache(model)
        watcher = Watcher(model, self._schedule, counts)
        if not saved or saved.revision != revision or not is_cached:
            saved = stored.load(self._store, model, saved)
            state = saved.state
            self._replays.pop(model.name, None)
            if state.progress.judged_until:  # counts may have come since
                changes = self._store.changes_of(model, state.progress.counts_revision)
                counts.drop(Facet.TOTAL, changes.get(Facet.TOTAL, math.inf))
        evaluation = None
        if current:
            if not (evaluation := self._advance(watcher, counts, state, now)):
                self._states[model.name] = saved, state
                counts.trim()
                return replaying(model, [alert for alert in state.alerts if alert.end is None])
            if now_saved := stored.save(self._store, saved, evaluation.state):
                saved, state = now_saved, evaluation.state
                self._advanced.add(model.name)
            else:  # another replica, or a person, was quicker
                saved, evaluation = stored.load(self._store, model, saved), None
                state = saved.state
                counts.drop(Facet.TOTAL, min(state.progress.judged_until or 0, now))
        self._states[model.name] = saved, state
        evaluation = evaluation or watcher.observe(state, now)
        report = report_of(evaluation, current, self._score_figures)
        counts.trim()
        # It was judged as it stands, while others had their turn.
        is_waiting = current and is_replay_due(state) and not self._is_patient()
        return replace(report, is_replaying=True) if is_waiting else report

    def _is_patient(self) -> bool:
        return self._replay_seconds < self._patience

    def _advance(
        self, watcher: Watcher, counts: CountsCache, state: ModelState, now: float
    ) -> Evaluation | None:
        """Judges all that is new, by the decisions' own time. None while a replay goes on."""
        name, began = watcher.model.name, time.monotonic()
        is_first, is_replay = name not in self._advanced, name in self._replays
        state, reached = self._replays.pop(name, (state, now))
        state, since = resumed(watcher, counts, state, now, is_first)
        if is_replay_due(state) and (is_replay or self._is_patient()):
            state, reached = rewound(watcher.model, counts, state, now)
            is_replay = reached < now
        _, minutes_since = fine_since(Facet.TOTAL, now)
        looks = looks_between(watcher.schedule, min(since, reached), now, minutes_since)
        # The last looks run alone, so that catching up leaves no more in the cache than they need.
        is_earlier = looks < now - HOUR
        for evaluation in watcher.advance(state, looks[is_earlier]):
            state, reached = evaluation.state, evaluation.situation.now
            del evaluation
            if is_replay and reached < since:
                self._replay_seconds += time.monotonic() - began
                began = time.monotonic()
                if not self._is_patient():
                    self._replays[name] = state, reached
                    return None
        counts.forget_requests()
        *_, last = watcher.advance(state, distinct(looks[~is_earlier], np.array([now])))
        state = last.state
        if is_replay:
            state = replace(state, progress=replace(state.progress, replayed_at=now))
        return replace(last, state=advanced(last.situation, state, counts.revision, is_first))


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
    alerts = lifecycle.under_settings(
        state.alerts, lambda alert: is_watched(alert, situation), now, is_first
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
    alerts = tuple(lifecycle.until(state.alerts, now, state.plans))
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
    origin = origin_of(model, decisions)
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
