"""A model's state, to and from the store."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.config.durations import HOUR, Span
from monitor.config.model import Model
from monitor.counting.ledger import attribute_meaning
from monitor.signals import privacy
from monitor.signals.report import Alert, Chart, Evidence
from monitor.signals.rhythm import turn_of
from monitor.signals.state import Acceptance, Baseline, ModelState, Progress, plans_among
from monitor.store import record, watches
from monitor.store.store import Store
from monitor.store.watches import Row


class Saved(NamedTuple):
    """A model's state as the store has it at one revision."""

    ledger: str
    revision: int
    state: ModelState


def load(store: Store, model: Model, known: Saved | None = None) -> Saved:
    ledger = known.ledger if known else store.ledger_of(model)
    with store.reading() as connection:
        watch, periods = watches.load(connection, ledger), record.periods(connection, model.name)
    deletions = (entry for entry in periods if entry.action == "delete")
    state = ModelState(
        _progress(watch.state),
        _BASELINES.decode(watch.baseline) if watch.baseline else None,
        tuple(map(_alert, watch.alerts)),
        tuple(Acceptance(*(row[name] for name in Acceptance._fields)) for row in watch.acceptances),
        plans_among(periods),
        tuple((entry.start or 0, entry.end or math.inf, entry.time) for entry in deletions),
    )
    return Saved(ledger, watch.revision, state)


def save(
    store: Store, saved: Saved, state: ModelState, entries: Sequence[record.Entry] = ()
) -> Saved | None:
    """Gives None, with nothing written, if another process has written since.

    Progress alone is written once an hour: after a restart that hour is judged again, alike.
    """
    before, known = saved.state, {alert.id: alert for alert in saved.state.alerts}
    alerts = [_row(alert) for alert in state.alerts if known.get(alert.id) != alert]
    is_relearned = state.baseline is not before.baseline
    acceptances = [accepted._asdict() for accepted in state.acceptances[len(before.acceptances) :]]
    has_moved = _gist(state.progress, saved.ledger) != _gist(before.progress, saved.ledger)
    withdrawn = known.keys() - {alert.id for alert in state.alerts}
    if not (alerts or withdrawn or is_relearned or acceptances or entries or has_moved):
        return saved
    changes = watches.Watch(
        revision=saved.revision,
        state=msgspec.json.encode(state.progress).decode(),
        baseline=_encoded(state.baseline) if is_relearned else None,
        alerts=alerts,
        acceptances=acceptances,
        withdrawn=withdrawn,
    )
    with store.transaction() as connection:
        if not watches.save(connection, saved.ledger, changes):
            return None
        for entry in entries:
            record.add(connection, entry)
    return Saved(saved.ledger, saved.revision + 1, state)


def close_retired(store: Store, entry: record.Entry) -> None:
    """Closes an alert that no daemon follows any more, since its settings are gone."""
    with store.transaction() as connection:
        watches.end(connection, entry.incident or "", entry.time, entry.action)
        record.add(connection, entry)


def pinned_references(store: Store, model: Model) -> dict[str, str]:
    """By attribute, the reference that fairmon chose because the settings name none."""
    pins = _stored_progress(store, model).pins
    meanings = {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}
    return {name: pins[meaning] for name, meaning in meanings.items() if meaning in pins}


def judged_spans(store: Store, model: Model) -> list[Span]:
    """The stretches of time in which at least one group was judged, in order."""
    return list(_stored_progress(store, model).judged)


def load_alert(store: Store, name: str) -> tuple[Alert, str] | None:
    """The alert with this id as it may be shown, and the ledger whose counts raised it."""
    with store.reading() as connection:
        row = watches.alert(connection, name)
    return (privacy.of_alert(_alert(row)), row["ledger"]) if row else None


def alerts_between(
    store: Store, model: str | None, start: float = 0, end: float = math.inf
) -> list[Alert]:
    """Those that fired at some time in the period, oldest first. Without a model, of all."""
    with store.reading() as connection:
        rows = watches.alerts_between(connection, model, start, end)
    return [privacy.of_alert(_alert(row)) for row in rows]


def ended_unwatched(store: Store, since: float) -> list[Alert]:
    with store.reading() as connection:
        return [privacy.of_alert(_alert(row)) for row in watches.ended_unwatched(connection, since)]


def _gist(progress: Progress, ledger: str) -> Progress:
    """Leaves out what changes at every evaluation, and keeps of the time only its hour."""
    hour = turn_of(ledger, progress.judged_until or 0, HOUR)
    return replace(
        progress, judged_until=hour, counts_revision=0, last_decision=None, judged=(), delays=()
    )


def _stored_progress(store: Store, model: Model) -> Progress:
    ledger = store.ledger_of(model)
    with store.reading() as connection:
        return _progress(watches.state(connection, ledger))


def _progress(text: str | None) -> Progress:
    return msgspec.json.decode(text or "{}", type=Progress)


def _alert(row: Row) -> Alert:
    values = {field.name: row[field.name] for field in fields(Alert)}
    values["onset"], values["since"] = (row[name] or row["start"] for name in ("onset", "since"))
    values["evidence"] = Evidence(**msgspec.json.decode(row["evidence"]))
    values["chart"] = Chart(*msgspec.json.decode(row["chart"])) if row["chart"] else None
    return Alert(**values)


def _row(alert: Alert) -> Row:
    return {field.name: getattr(alert, field.name) for field in fields(Alert)} | {
        "evidence": msgspec.json.encode(alert.evidence._asdict()).decode(),
        "chart": msgspec.json.encode(alert.chart).decode() if alert.chart else None,
    }


def _encoded(baseline: Baseline | None) -> bytes:
    return msgspec.msgpack.encode(baseline, enc_hook=_packed) if baseline else b""


def _packed(array: Any) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return array.dtype.str, array.shape, array.tobytes()


def _unpacked(_: type, packed: Any) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape)


_BASELINES = msgspec.msgpack.Decoder(Baseline, dec_hook=_unpacked)
