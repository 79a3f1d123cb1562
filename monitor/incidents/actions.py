"""What people do about an incident. The commands and the pages' forms both come here."""

import math
from typing import Literal, get_args

from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.incidents.incident import Incident, departure
from monitor.signals import accepting
from monitor.signals.evaluator import Evaluator
from monitor.signals.report import Evidence
from monitor.store import record, watches
from monitor.store.record import Entry
from monitor.store.store import Store

IncidentAction = Literal["note", "ack", "fixed", "intended", "false_alarm"]
INCIDENT_ACTIONS: tuple[IncidentAction, ...] = get_args(IncidentAction)
LONGEST_NAME = 200
LONGEST_TEXT = 4000


def present_figures(
    store: Store, settings: Settings, incident: Incident, now: float
) -> Evidence | None:
    """Evaluates the incident's model without saving, for a command that has no daemon to ask."""
    models = tuple(model for model in settings.models if model.name == incident.leader.model)
    if not models:
        return None
    evaluator = Evaluator(settings.model_copy(update={"models": models}), store)
    return evaluator.evaluate(now, current=False).models[0].present.get(incident.leader.id)


def act(
    store: Store,
    settings: Settings,
    incident: Incident,
    action: IncidentAction,
    by: str,
    text: str,
    now: float,
    present: Evidence | None = None,
) -> None:
    """Acts on the whole incident. `present` is what an acknowledgement has seen of its leader.

    An incident that has ended can still be closed, to record what it was.
    """
    by, text = _who_and_why(by, text)
    leader = incident.leader
    if action == "ack" and incident.end is not None:
        raise InputError(
            "this incident has ended, so it sends no reminders; add a note or close it"
        )
    if action == "note" or action == "ack":
        seen = departure(present) if action == "ack" and present else None
        _add(store, Entry(now, leader.model, by, action, text, leader.id, value=seen))
    else:
        accepting.close(store, settings, leader, action, by, text, now)


def plan(store: Store, model: Model, period: Period, by: str, reason: str, now: float) -> Entry:
    """Records a planned change. Alerts that begin in its period do not page."""
    by, reason = _who_and_why(by, reason)
    start, end = period.bounds(model.timezone)
    if not math.isfinite(end - start):
        raise InputError("a planned change needs both its start and its end")
    entry = Entry(now, model.name, by, "plan", reason, None, start, end)
    ledger = store.ledger_of(model)
    with store.transaction() as connection:
        watches.outdate(connection, ledger)
        record.add(connection, entry)
    return entry


def _who_and_why(by: str, text: str) -> tuple[str, str]:
    by, text = " ".join(by.split()), text.strip().replace("\r\n", "\n")
    if not by:
        raise InputError("say who you are: the record names a person for each entry")
    if not text:
        raise InputError("say why: the record keeps a reason for each entry")
    if len(by) > LONGEST_NAME or len(text) > LONGEST_TEXT:
        raise InputError(
            f"a name is limited to {LONGEST_NAME} characters, and a text to {LONGEST_TEXT:,}"
        )
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in by + text):
        raise InputError("the name or the text holds bytes that are not UTF-8 text")
    return by, text


def _add(store: Store, entry: Entry) -> None:
    with store.transaction() as connection:
        record.add(connection, entry)
