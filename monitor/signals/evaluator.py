"""Evaluates every model on the store, each alone.

Any number of replicas may run one: the first to see a change records it, and the others take its
word.
"""

import logging
import math
import time
from dataclasses import replace

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, YEAR
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.buckets import fine_since
from monitor.counting.counts import Facet
from monitor.errors import StoreUnavailableError
from monitor.signals import stored, watching
from monitor.signals.cache import CacheFeed, CountsCache
from monitor.signals.curves import Curve, curves_of
from monitor.signals.figures import ScoreFigures
from monitor.signals.report import ModelReport, Report
from monitor.signals.reporting import failed, report_of, waiting
from monitor.signals.state import ModelState, Schedule, whole_of
from monitor.signals.timeline import TOTALS
from monitor.signals.watching import Evaluation
from monitor.stats.arrays import Floats
from monitor.store import record, watches
from monitor.store.store import Store

log = logging.getLogger(__name__)

REPLAYED_DAYS = 91
"""Of the history that it finds, the daemon judges this many of the last days with decisions."""
_FIRST_SECONDS = 45
"""After so long, an evaluation leaves the new models that are left to the next one."""


class Evaluator:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._schedule = Schedule(settings.evaluate_every, settings.windows)
        self._follower = CacheFeed(store, settings.models)
        self._ledgers = {model.name: store.ledger_of(model) for model in settings.models}
        self._states: dict[str, tuple[stored.Saved, ModelState]] = {}
        self._reports: dict[str, ModelReport] = {}
        self._score_figures = {model.name: ScoreFigures() for model in settings.models}

    def evaluate(self, now: float, current: bool = True) -> Report:
        """Unless the counts are `current`, nothing is learned and no alert starts or ends."""
        now, deadline = float(now), time.monotonic() + _FIRST_SECONDS
        self._follower.catch_up()
        with self._store.reading() as connection:
            revisions, periods = watches.revisions(connection), record.periods(connection)
        for model in self._settings.models:
            revision, last = (
                revisions.get(self._ledgers[model.name], 0),
                self._reports.get(model.name),
            )
            if not revision and time.monotonic() > deadline:
                self._reports[model.name] = waiting(model)
                continue
            try:
                report = self._evaluate(
                    model,
                    revision,
                    [entry for entry in periods if entry.model == model.name],
                    now,
                    current,
                )
            except StoreUnavailableError:
                raise
            except Exception as error:
                if not (last and last.failure):
                    log.exception("The model '%s' could not be evaluated", model.name)
                self._follower.forget(model)
                firing = [
                    alert
                    for alert in stored.incidents_of(self._store, model.name, now)
                    if alert.end is None
                ]
                report = failed(model, last, firing, error)
            self._reports[model.name] = report
        return Report(now, list(self._reports.values()))

    def curves(self, name: str, times: Floats, window: float) -> list[Curve]:
        """Each group's DI in its band, with today's noise. Any thread may ask."""
        (model,) = self._settings.chosen(name)
        _, state = self._states.get(name) or (
            None,
            stored.load(self._store, model, times[-1]).state,
        )
        counts = CountsCache(self._store, model)
        return curves_of(watching.situation_at(model, self._schedule, counts, state, times), window)

    def _evaluate(
        self,
        model: Model,
        revision: int,
        periods: list[record.Entry],
        now: float,
        current: bool,
    ) -> ModelReport:
        saved, state = self._states.pop(model.name, (None, ModelState()))
        is_followed, counts = self._follower.has(model), self._follower.cache(model)
        if not saved or saved.revision != revision or not is_followed:
            saved = stored.load(self._store, model, now, saved)
            state = saved.state
            # Counts may have come since the stored state was judged.
            if state.progress.judged_until:
                for facet, since in self._store.changes_of(
                    model, state.progress.counts_revision
                ).items():
                    if facet is Facet.TOTAL:
                        counts.drop(facet, since)
        evaluation, state = None, stored.with_periods(state, periods)
        if current:
            evaluation = self._advance(model, counts, state, now)
            if now_saved := stored.save(self._store, saved, evaluation.state):
                saved, state = now_saved, evaluation.state
            else:  # another replica, or a person, was quicker
                saved, evaluation = stored.load(self._store, model, now, saved), None
                state = saved.state
                counts.drop(Facet.TOTAL, min(state.progress.judged_until or 0, now))
        self._states[model.name] = saved, state
        evaluation = evaluation or watching.observed(model, self._schedule, counts, state, now)
        report = report_of(evaluation, current, self._score_figures[model.name])
        counts.trim()
        return report

    def _advance(
        self, model: Model, counts: CountsCache, state: ModelState, now: float
    ) -> Evaluation:
        """Judges all that is new, by the decisions' own time."""
        before, schedule = state.progress, self._schedule
        judged_until = min(before.judged_until or now, now)
        since = counts.revised(judged_until)
        if since < judged_until - HOUR:  # late decisions also settle the silence before them
            since = min(since, before.last_decision or since)
        progress = replace(before, watching_since=before.watching_since or now)
        is_growing = before.origin is None or (
            now < before.origin + model.history and not state.acceptances
        )
        if is_growing and (before.origin is None or since < before.origin):
            progress = replace(progress, origin=self._origin(model, counts, now))
            since = progress.origin or since
        since = max(since, progress.origin or now, now - 2 * YEAR)
        state = replace(state, progress=progress)
        if state.baseline and state.baseline.settings_hash != model.settings_hash:
            state = replace(state, progress=replace(progress, settings_since=now))
            state = watching.relearned(model, schedule, counts, state, now)
        looks = watching.looks_between(schedule, since, now, fine_since(Facet.TOTAL, now)[1])
        # The last looks run alone, so that catching up leaves no more in the cache than they need.
        earlier = looks < now - HOUR
        for evaluation in watching.advance(model, schedule, counts, state, looks[earlier]):
            state = evaluation.state
        counts.forget_requests()
        *_, evaluation = watching.advance(
            model, schedule, counts, state, np.union1d(looks[~earlier], now)
        )
        state = watching.without_orphans(evaluation)
        incidents = tuple(
            alert if alert.noticed else replace(alert, noticed=now) for alert in state.incidents
        )
        progress = replace(
            state.progress,
            judged_until=now,
            counts_revision=counts.revision or 0,
            last_decision=evaluation.situation.last_decision,
            delays=_delays(evaluation, judged_until),
        )
        return replace(evaluation, state=replace(state, incidents=incidents, progress=progress))

    def _origin(self, model: Model, counts: CountsCache, now: float) -> float | None:
        totals = counts.for_history().timeline(TOTALS, now - 2 * YEAR, now, math.inf)
        decisions = whole_of(totals, model)
        days = np.unique(decisions.times // DAY)[-REPLAYED_DAYS:]
        return (
            watching.origin_of(model, decisions.between(days[0] * DAY, now)) if len(days) else None
        )


def _delays(evaluation: Evaluation, judged_until: float) -> tuple[tuple[float, float], ...]:
    """With today's entry raised, if decisions have come that fill what was taken for a silence."""
    situation, progress = evaluation.situation, evaluation.state.progress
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
