"""What a person decides: a period is the new normal, or an incident is closed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.errors import InputError, StoreUnavailableError
from monitor.signals import stored
from monitor.signals.cache import CountsCache
from monitor.signals.facets import TOTALS
from monitor.signals.report import WITHOUT_LEVEL, Alert
from monitor.signals.situation import Schedule
from monitor.signals.state import Acceptance, ModelState
from monitor.signals.statistic import accepted_from
from monitor.signals.timeline import whole_of
from monitor.signals.watching import Watcher
from monitor.store.record import Entry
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
) -> None:
    """Takes a period as the model's normal.

    By default it starts with the change behind the firing alerts, or is the latest `history`.
    """

    def decide(state: ModelState) -> tuple[ModelState, Entry]:
        firing = [alert for alert in state.alerts if not alert.end]
        firing = [alert for alert in firing if alert.signal not in WITHOUT_LEVEL]
        start, end = period
        if start is None:
            latest = min(end or now, (store.span(model) or (0, now))[1] + HOUR)
            start = max(map(accepted_from, firing), default=latest - model.history)
        if period != (None, None) or not firing:
            _require_enough(store, model, start, min(end or now, now))
        ended = {
            alert.id: replace(alert, end=max(now, alert.start), ended_as="intended")
            for alert in firing
        }
        state = replace(
            state,
            alerts=tuple(ended.get(alert.id, alert) for alert in state.alerts),
            acceptances=(*state.acceptances, Acceptance(start, end, now, reason)),
            progress=replace(state.progress, origin=state.progress.origin or start // HOUR * HOUR),
        )
        entry = Entry(now, model.name, by, "baseline", reason, None, start, end)
        return _relearned(store, settings, model, state, now), entry

    _record(store, model, now, decide)


def close(
    store: Store,
    settings: Settings,
    alert: Alert,
    ending: Literal["fixed", "intended", "false_alarm"],
    by: str,
    text: str,
    now: float,
) -> None:
    """Ends the alert and those that are part of it, and adds that to the record.

    A group that is below the floor stays so, whatever is said of the change that took it there.
    """
    entry = Entry(now, alert.model, by, ending, text, alert.id)
    model = next((model for model in settings.models if model.name == alert.model), None)
    found = stored.load_alert(store, alert.id)
    if not model or not found or found[1] != store.ledger_of(model):
        stored.close_retired(store, entry)
        return

    def closed(alert: Alert) -> Alert:
        if alert.id != alert.id:
            if alert.part_of != alert.id or alert.ended_as not in (None, "recovered"):
                return alert
            if alert.signal == "di_floor" and ending == "intended":
                return alert if alert.end else replace(alert, part_of=None)
        if alert.end and ending == "intended":
            return alert  # it has recovered, so there is no new level to accept
        return replace(alert, end=alert.end or max(now, alert.start), ended_as=ending)

    def decide(state: ModelState) -> tuple[ModelState, Entry]:
        state = replace(state, alerts=tuple(map(closed, state.alerts)))
        if ending == "intended":
            state = _relearned(store, settings, model, state, now)
        return state, entry

    _record(store, model, now, decide)


def _record(
    store: Store, model: Model, now: float, decide: Callable[[ModelState], tuple[ModelState, Entry]]
) -> None:
    """Decides again on the newer state, if a daemon has written meanwhile."""
    for _ in range(_TRIES):
        saved = stored.load(store, model, now)
        state, entry = decide(saved.state)
        if stored.save(store, saved, state, [entry]):
            return
    raise StoreUnavailableError("the model's incidents kept changing meanwhile; try again")


def _relearned(
    store: Store, settings: Settings, model: Model, state: ModelState, now: float
) -> ModelState:
    schedule = Schedule(settings.evaluate_every, settings.windows)
    return Watcher(model, schedule, CountsCache(store, model)).relearn(state, now)


def _require_enough(store: Store, model: Model, start: float, end: float) -> None:
    totals = CountsCache(store, model).timeline(TOTALS, start, end, start)
    decisions = whole_of(totals, model).sums[0].sum()
    if decisions < model.min_sample:
        raise InputError(
            f"this period holds {decisions:.0f} decisions, and a baseline needs"
            f" {model.min_sample} (min_sample): give a longer one"
        )
