"""A person takes a period as the new normal."""

from dataclasses import replace
from typing import Literal

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import Facet
from monitor.errors import InputError, StoreUnavailableError
from monitor.signals.judging.baseline import Acceptance
from monitor.signals.learning.learner import FIRST_AGE
from monitor.signals.memory import Kept
from monitor.signals.report import Incident
from monitor.signals.series.stored_history import StoredHistory
from monitor.signals.watcher import Watcher
from monitor.store import record
from monitor.store.store import Store

_TRIES = 5


def accept(
    store: Store,
    settings: Settings,
    model: Model,
    period: tuple[float | None, float | None],
    by: str,
    reason: str,
    now: float,
) -> Acceptance:
    """By default from when the alerts that are firing began, or else the latest `history`."""
    for _ in range(_TRIES):
        revision, kept = store.revision(), Kept(store, model, now)
        memory, (start, end) = kept.memory, period
        history = StoredHistory(store, model)
        options = settings.evaluate_every, settings.windows
        watcher = Watcher(model, history, *options, memory)
        firing = [own for own in watcher.alerts.firing if own.signal in watcher.accepting]
        if start is None:
            latest = min(end or now, (store.span(model) or (0, now))[1] + HOUR)
            start = min((own.start for own in firing), default=latest - model.history)
        _require_enough(history, start, min(end or now, now))
        memory.acceptance, memory.baselines = Acceptance(start, end, now, reason), {}
        watcher = Watcher(model, history, *options, memory)
        for incident in firing:
            watcher.alerts.end(incident, now)
        watcher.learn(np.array([now]))
        if kept.save(watcher, now, revision, memory.acceptance):
            with store.transaction() as connection:
                entry = record.Entry(now, model.name, by, "baseline", reason, None, start, end)
                record.add(connection, entry)
            return memory.acceptance
    raise StoreUnavailableError("the baseline kept changing meanwhile; try again")


def close(
    store: Store,
    settings: Settings,
    incident: Incident,
    ending: Literal["fixed", "intended", "false_alarm"],
    by: str,
    text: str,
    now: float,
) -> None:
    """Ends the alert and those that are part of it, and adds that to the record."""
    (model,) = settings.chosen(incident.model)
    kept = Kept(store, model, now)
    options = settings.evaluate_every, settings.windows
    watcher = Watcher(model, StoredHistory(store, model), *options, kept.memory)
    for alert in watcher.alerts.firing:
        if incident.id in (alert.id, alert.part_of):
            watcher.alerts.end(replace(alert, ended_as=ending), now)
    kept.save(watcher, now, store.revision())
    with store.transaction() as connection:
        record.add(connection, record.Entry(now, model.name, by, ending, text, incident.id))


def _require_enough(history: StoredHistory, start: float, end: float) -> None:
    """Accepting less would leave the model unwatched until there is."""
    times = history.counts(Facet.TOTAL, start, end)["time"].to_numpy()
    hours = (np.ptp(times) + HOUR) / HOUR if len(times) else 0
    if hours * HOUR < FIRST_AGE:
        raise InputError(
            f"this period holds {hours:.0f} hours of decisions, and a baseline needs"
            f" {FIRST_AGE // HOUR}: wait, or give an earlier --from"
        )
