"""Each model's settings over time. They stand in the record, and so in its chain."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from monitor.config.model import Model
from monitor.store import ledgers, record
from monitor.store.record import Entry

WATCHED = "The daemon watches it from now on."
_LOADED = "Its history is loaded under these settings."
UPGRADED = "The store is upgraded, and its settings stay as they were."
_FIRST_WORDS = WATCHED, _LOADED, UPGRADED
_BACKFILL = "fairmon backfill"


class InForce(NamedTuple):
    since: float
    model: Model


def of_model(connection: Connection, name: str) -> list[InForce]:
    """Oldest first, without the first tries that were loaded anew before any daemon ran."""
    entries = record.with_settings(connection, name)
    found = [InForce(one.time, Model.model_validate_json(one.settings or "")) for one in entries]
    tries = next((at for at, entry in enumerate(entries) if entry.by != _BACKFILL), len(found) - 1)
    kept = [ledgers.recorded(connection, one.model) for one in found[: tries + 1]]
    return [one for at, one in enumerate(found) if at >= tries or kept[at] == kept[tries]]


def at(history: Sequence[InForce], time: float) -> Model:
    """The settings in force just before that time, or else the earliest."""
    return next((one.model for one in reversed(history) if one.since < time), history[0].model)


def note_loading(connection: Connection, models: Iterable[Model], now: float) -> None:
    """Until a daemon has had a model, its history is judged by the settings that loaded it."""
    for model in models:
        authors = {entry.by for entry in record.with_settings(connection, model.name)}
        if authors <= {_BACKFILL} and (text := changes(connection, model)):
            record.add(connection, entry_of(model, _BACKFILL, f"{_LOADED} {text}", now))


def is_edit(entry: Entry) -> bool:
    """Whether it tells of a change of settings, and not merely of what they are."""
    return entry.action == "settings" and not entry.text.startswith(_FIRST_WORDS)


def entry_of(model: Model, by: str, text: str, now: float) -> Entry:
    return Entry(now, model.name, by, "settings", text, settings=model.model_dump_json())


def changes(connection: Connection, model: Model) -> str:
    """How the settings differ from the last on record, as a sentence. Empty if they do not."""
    if not (entries := record.with_settings(connection, model.name)):
        stated = model.model_dump(mode="json", exclude_defaults=True, exclude={"name"})
        return "; ".join(f"`{key}` is {_written(value)}" for key, value in stated.items()) + "."
    # A setting that an earlier release lacked had its default.
    old = Model.model_validate_json(entries[-1].settings or "").model_dump(mode="json")
    changed = "; ".join(_changes("", old, model.model_dump(mode="json")))
    return changed and f"Changed: {changed}."


def _changes(key: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _changes(f"{key}.{name}" if key else name, old.get(name), new.get(name))
    elif old != new:
        yield f"`{key}` from {_written(old)} to {_written(new)}"


def _written(value: Any) -> str:
    """As in YAML, without the keys that are empty."""
    if isinstance(value, dict) and value:
        given = {key: one for key, one in value.items() if one not in (None, [], {})}
        return "{" + ", ".join(f"{key}: {_written(one)}" for key, one in given.items()) + "}"
    if isinstance(value, list) and value:
        return f"[{', '.join(map(_written, value))}]"
    return "nothing" if value in (None, [], {}) else str(value)
