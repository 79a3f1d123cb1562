"""Each model's settings over time, and what an edit does to its stored counts."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.ledger import facets_of
from monitor.store import ledgers, record, segments, tables, watches
from monitor.store.record import Entry
from monitor.store.store import lock, meanings_of, shown_names

WATCHED = "The daemon watches it from now on."
_LOADED = "Its history is loaded under these settings."
UPGRADED = "The store is upgraded, and its settings stay as they were."
_FIRST_WORDS = WATCHED, _LOADED, UPGRADED
_BACKFILL = "fairmon backfill"

_segment, _model, _alert = tables.segments.c, tables.models.c, watches.alerts.c
_SETTING_OF = {
    Facet.OUTCOME: "outcome.order",
    Facet.VERSION: "fields.version",
    Facet.SHADOW: "shadow",
    Facet.STRATUM: "strata",
    Facet.SCORE: "fields.score",
    Facet.TRUTH: "truth",
    Facet.TRUTH_DUE: "truth",
    Facet.REVIEW: "review",
    Facet.REVIEWER: "review",
    Facet.RATING: "review",
}
_RETIRED = "It is no longer in the settings. Its incidents end, and its counts and record stay."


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


def consequences(connection: Connection, models: Sequence[Model]) -> dict[str, list[str]]:
    """Says for each model what would start afresh under these settings. It changes nothing."""
    if not sa.inspect(connection).has_table(tables.ledgers.name):
        return {}
    found = {model.name: list(_afresh(connection, model)) for model in models}
    watched = sa.select(tables.ledgers.c.model)
    if sa.inspect(connection).has_table(tables.models.name) and _in_force(connection):
        watched = sa.select(_model.name)
    found |= {name: [_RETIRED] for name in connection.scalars(watched) if name not in found}
    return {name: texts for name, texts in found.items() if texts}


def to_correct(connection: Connection, models: Sequence[Model]) -> dict[str, str]:
    """Says, by model, which decisions were counted before their outcome's spelling was listed."""
    found = {}
    for model in models if sa.inspect(connection).has_table(tables.ledgers.name) else ():
        with suppress(segments.DamagedCountsError):  # the model's evaluation reports that
            ledger = ledgers.choose(connection, model).ledger
            if wrong := ledgers.miscounted(connection, ledger, model):
                start, end = (datetime.fromtimestamp(one, UTC) for one in (wrong.start, wrong.end))
                found[model.name] = (
                    f"Decisions that were counted the old way, and stay so: {wrong.decisions:,}."
                    " To correct them, run `fairmon counts delete -c FILE --model"
                    f" {shlex.quote(model.name)} --from {start:%Y-%m-%dT%H:%MZ} --to"
                    f" {end:%Y-%m-%dT%H:%MZ} --by WHO --reason WHY`. Then load that period"
                    " again, with --fill if the file reaches beyond it."
                )
    return found


def put_in_force(
    connection: Connection, models: Sequence[Model], by: str, now: float, spare: set[str]
) -> list[record.Entry]:
    """Records what the daemon's new settings change, and ends the alerts that they orphan.

    `spare` names the models of other daemons that use the store.
    """
    revision = lock(connection).revision
    before = _in_force(connection)
    effects = consequences(connection, models)
    entries, rows = [], []
    for model in models:
        settings = model.model_dump(mode="json")
        old, told = before.get(model.name), effects.pop(model.name, [])
        changed = changes(connection, model)
        if old is None or changed:
            told = [changed, *(told or ["The history is kept."] * bool(old))]
            if _reads_outcomes_anew(old, settings):
                told += to_correct(connection, [model]).values()
            text = " ".join(filter(None, told if old else [WATCHED, *told]))
            entries.append(entry_of(model, by, text, now))
        ledger = ledgers.open_for(connection, model, revision, now).key
        rows.append({"name": model.name, "ledger": ledger, "settings": json.dumps(settings)})
    retired = effects.keys() - spare
    entries += [record.Entry(now, name, by, "settings", _RETIRED) for name in retired]
    spare = spare - {model.name for model in models}
    connection.execute(tables.models.delete().where(_model.name.not_in(spare)))
    connection.execute(tables.models.insert(), rows)
    for entry in entries:
        record.add(connection, entry)
    end_orphans(connection, now)
    return entries


def _reads_outcomes_anew(old: dict[str, object] | None, new: dict[str, object]) -> bool:
    """A model that no daemon has had may have been loaded under other settings."""
    return old is None or any(old.get(key) != new[key] for key in ("outcome", "missing"))


def _in_force(connection: Connection) -> dict[str, dict[str, object]]:
    rows = connection.execute(sa.select(_model.name, _model.settings))
    return {name: json.loads(settings) for name, settings in rows}


def end_orphans(connection: Connection, now: float) -> None:
    """Ends the alerts that were raised under settings which are no longer in force."""
    orphaned = _alert.end.is_(None), _alert.ledger.not_in(sa.select(_model.ledger))
    # So that a replica which has not yet seen the new settings cannot save them as open.
    for ledger in connection.scalars(sa.select(_alert.ledger).where(*orphaned).distinct()).all():
        watches.outdate(connection, ledger)
    watches.amend(connection, {"end": now, "ended_as": "settings"}, *orphaned)


def _afresh(connection: Connection, model: Model) -> Iterator[str]:
    """A sentence for the whole model if it starts afresh, or else one for each part that does."""
    choice = ledgers.choose(connection, model)
    if choice.why_afresh:
        earlier = {ledger.ledger for ledger in ledgers.of_model(connection, model.name)}
        goes_back = choice.ledger in earlier
        what = "go back to those of earlier settings" if goes_back else "start afresh"
        yield (
            f"Its counts, baselines and alerts {what}: {choice.why_afresh}. Open incidents end and"
            " stay on record, and the old settings still find the old counts."
        )
        return
    newest = sa.select(_segment.meaning, _segment.counts).where(_segment.ledger == choice.ledger)
    newest = newest.order_by(_segment.revision.desc(), _segment.last_bucket.desc()).limit(1)
    settings = []
    for facet in facets_of(model):
        row = connection.execute(newest.where(_segment.facet == facet)).first()
        if row and facet is Facet.TOTAL:
            # The model's evaluation reports damage, which must not keep the others from starting.
            with suppress(segments.DamagedCountsError):
                yield from _attributes_afresh(model, row.counts)
        elif row and row.meaning not in meanings_of(model, facet):
            settings.append(_SETTING_OF[Facet(facet.kind)])
    for setting in dict.fromkeys(settings):
        yield f"The counts by `{setting}` start afresh. `backfill --fill` adds their past."


def _attributes_afresh(model: Model, newest: bytes) -> Iterator[str]:
    stored = segments.decode([newest])["attribute"].unique().to_pylist()
    kept = set(map(shown_names(model).get, stored))
    for grouping in model.groupings:
        if grouping.name not in kept:
            yield f"The attribute '{grouping.name}' starts afresh. `backfill --fill` adds its past."
