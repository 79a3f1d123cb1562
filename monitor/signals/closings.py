"""What a person decides: a period is the new normal, or an incident is closed."""

from collections.abc import Callable
from dataclasses import replace

from monitor.config.durations import HOUR, MINUTE
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import bucket_length
from monitor.errors import InputError, StoreUnavailableError
from monitor.signals import lifecycle, stored
from monitor.signals.cache import CountsCache
from monitor.signals.cube import TOTALS, whole_of
from monitor.signals.report import Alert
from monitor.signals.rules import Schedule
from monitor.signals.state import Acceptance, ModelState
from monitor.signals.watcher import Watcher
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
        firing = list(filter(lifecycle.has_open_level, state.alerts))
        start, end = period
        if start is None:
            latest = min(end or now, (store.span(model) or (0, now))[1] + HOUR)
            start = max((alert.level_from for alert in firing), default=latest - model.history)
        if period != (None, None) or not firing:
            _require_enough(store, model, start, min(end or now, now))
        acceptance, progress = Acceptance(start, end, now, reason), state.progress
        progress = replace(progress, origin=progress.origin or start // HOUR * HOUR)
        if end and progress.judged_until:
            latest = min(progress.judged_until, progress.last_decision or now)
            progress = replace(progress, judged_until=latest - (now - acceptance.judged_from))
        state = replace(
            state,
            alerts=tuple(
                lifecycle.accept(state.alerts, acceptance, _seen_until(store, model, now))
            ),
            acceptances=(*state.acceptances, acceptance),
            progress=progress,
        )
        entry = Entry(now, model.name, by, "baseline", reason, None, start, end)
        return _relearned(store, settings, model, state, now), entry

    _record(store, model, decide)


def close(
    store: Store,
    settings: Settings,
    alert: Alert,
    ending: lifecycle.Closing,
    by: str,
    text: str,
    now: float,
) -> None:
    """Closes the incident that the alert leads, and adds that to the record."""
    entry = Entry(now, alert.model, by, ending, text, alert.id)
    model = next((model for model in settings.models if model.name == alert.model), None)
    found = stored.load_alert(store, alert.id)
    if not model or not found or found[1] != store.ledger_of(model):
        stored.close_retired(store, entry)
        return

    def decide(state: ModelState) -> tuple[ModelState, Entry]:
        alerts = lifecycle.close(state.alerts, alert, ending, now, _seen_until(store, model, now))
        state = replace(state, alerts=tuple(alerts))
        if ending == "intended":
            state = _relearned(store, settings, model, state, now)
        return state, entry

    _record(store, model, decide)


def _seen_until(store: Store, model: Model, now: float) -> float:
    """The end of the last bucket that has decisions. The present minute may still gain some."""
    _, last = store.span(model) or (0, now)
    return min(last + bucket_length(last, now), now // MINUTE * MINUTE)


def _record(
    store: Store, model: Model, decide: Callable[[ModelState], tuple[ModelState, Entry]]
) -> None:
    """Decides again on the newer state, if a daemon has written meanwhile."""
    for _ in range(_TRIES):
        saved = stored.load(store, model)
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
    totals = CountsCache(store, model).cube(TOTALS, start, end, start)
    decisions = whole_of(totals, model).sums[0].sum()
    if decisions < model.min_sample:
        raise InputError(
            f"this period holds {decisions:.0f} decisions, and a baseline needs"
            f" {model.min_sample} (min_sample): give a longer one"
        )
