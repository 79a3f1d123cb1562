"""What people do about an incident. The commands and the pages' forms both come here."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

from monitor.config.durations import DAY, YEAR, Period
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.values import group_key, key_of
from monitor.errors import InputError
from monitor.incidents.incident import Incident, departure
from monitor.signals import closings
from monitor.signals.cache import CountsCache
from monitor.signals.cube import TOTALS
from monitor.signals.evaluator import Evaluator
from monitor.signals.report import Evidence, Key
from monitor.signals.state import LONGEST_PLAN, plans_among
from monitor.signals.watcher import signals_of
from monitor.store import ledgers, record, watches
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
        closings.close(store, settings, leader, action, by, text, now)


def open_to(action: IncidentAction, incidents: Sequence[Incident]) -> Sequence[Incident]:
    """The one that notified for others may have ended, while they still need acknowledging."""
    return [one for one in incidents if action != "ack" or one.end is None] or incidents


def drill(store: Store, model: Model, by: str, now: float) -> Entry:
    by, text = _who_and_why(by, f"A test page for {model.owner}.")
    return _add(store, Entry(now, model.name, by, "drill", text))


def plan(
    store: Store,
    model: Model,
    period: Period,
    by: str,
    reason: str,
    now: float,
    group: str | None = None,
    signal: str | None = None,
) -> Entry:
    """Records a planned change, perhaps for one signal or one group, as in `sex=female`."""
    by, reason = _who_and_why(by, reason)
    start, end = period.bounds(model.timezone)
    if not math.isfinite(end - start):
        raise InputError("a planned change needs both its start and its end")
    if end <= now:
        raise InputError("this period is over. To say what an incident was, close it")
    if end - start > LONGEST_PLAN:
        raise InputError(
            f"a plan lasts {LONGEST_PLAN // DAY} days at most, and this one would last"
            f" {math.ceil((end - start) / DAY):,}. If the change is to stay, close its incident"
            " as intended"
        )
    signals = signals_of(model)
    if signal and signal not in signals:
        raise InputError(f"this model has no signal '{signal}'; it has {', '.join(signals)}")
    entry = Entry(now, model.name, by, "plan", reason, start=start, end=end, signal=signal or None)
    if group:
        key = _group_named(store, model, group, now)
        entry = entry._replace(attribute=key.attribute, group=key.group)
    with store.reading() as connection:
        known = plans_among(record.periods(connection, model.name))
    # A form that is sent twice must not leave a twin that outlives a cancellation.
    for twin in known:
        if twin.end == end and twin.entry._replace(time=now, id=None) == entry:
            return twin.entry
    return _add(store, entry)


def cancel_plan(
    store: Store, model: str | None, name: str, by: str, reason: str, now: float
) -> Entry:
    """What the plan held back, and still fires, then notifies."""
    by, reason = _who_and_why(by, reason)
    with store.reading() as connection:
        plans = {str(one.entry.id): one for one in plans_among(record.periods(connection, model))}
    if not (found := plans.get(name.strip())):
        raise InputError(
            f"{model or 'the store'} has no plan '{name}'; a model's page lists its plans"
        )
    entry = found.entry._replace(time=now, by=by, action="cancel", text=reason, plan=found.entry.id)
    with store.reading() as connection:
        if found.limit <= now and not record.repeated(connection, entry):
            raise InputError("this plan has been cancelled already, or is long over")
    return _add(store, entry)


def _group_named(store: Store, model: Model, text: str, now: float) -> Key:
    """A mistyped group would leave the real one to page, so it must be one that is known."""
    field, _, value = map(str.strip, text.partition("="))
    attributes = {key_of(attribute.field): attribute for attribute in model.attributes}
    if not (value and (attribute := attributes.get(key_of(field)))):
        names = ", ".join(attribute.field for attribute in model.attributes)
        raise InputError(
            f"give the group as ATTRIBUTE=GROUP, with one of these attributes: {names}"
        )
    seen = CountsCache(store, model).cube(TOTALS, now - YEAR, now, math.inf).keys
    groups = [key.group for key in seen if key.attribute == attribute.field]
    for group in [*groups, *attribute.declared] or [value]:
        if group_key(group) == group_key(value):
            return Key(attribute.field, group)
    names = ", ".join((groups or attribute.declared)[:20])
    raise InputError(
        f"{attribute.field} has no group '{value}'. It has {names};"
        " list one that is still to come under the attribute's `groups`"
    )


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
    return by, text


def _add(store: Store, entry: Entry) -> Entry:
    with store.transaction() as connection:
        if entry.action in ("plan", "cancel"):  # every daemon is to load the model's plans again
            for ledger in ledgers.of_model(connection, entry.model):
                watches.outdate(connection, ledger.ledger)
        return record.add(connection, entry)
