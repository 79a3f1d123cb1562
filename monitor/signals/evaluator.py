"""Evaluates every model on the store, each alone.

Any number of replicas may run one: the first to see a change records it, and the others take its
word.
"""

import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.buckets import fine_since
from monitor.counting.counts import Facet
from monitor.errors import StoreUnavailableError
from monitor.signals import progress, stored, watching
from monitor.signals.cache import CacheFeed, CountsCache
from monitor.signals.curves import Curve, chart_of, curves_of
from monitor.signals.report import Alert, Chart, ModelReport, Report
from monitor.signals.reporting import failed, replaying, report_of
from monitor.signals.score_figures import ScoreFigures
from monitor.signals.situation import Schedule, Situation
from monitor.signals.state import ModelState
from monitor.signals.watching import Evaluation, Watcher
from monitor.signals.windows import FINE
from monitor.stats.arrays import Floats, distinct
from monitor.store import watches
from monitor.store.store import Store

log = logging.getLogger(__name__)

_READERS = 2
"""The threads that read models' counts after a start."""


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
        is_waiting = current and progress.is_replay_due(state) and not self._is_patient()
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
        state, since = progress.resumed(watcher, counts, state, now, is_first)
        if progress.is_replay_due(state) and (is_replay or self._is_patient()):
            state, reached = progress.rewound(watcher.model, counts, state, now)
            is_replay = reached < now
        _, minutes_since = fine_since(Facet.TOTAL, now)
        looks = watching.looks_between(watcher.schedule, min(since, reached), now, minutes_since)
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
        return replace(
            last, state=progress.advanced(last.situation, state, counts.revision, is_first)
        )
