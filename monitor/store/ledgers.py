"""Which ledger a model's settings count in. History outlives each edit that cannot change it."""

import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import DAY, HOUR
from monitor.config.model import Model
from monitor.counting.checks import FAVORABLE, UNFAVORABLE, OutcomeReader, OutcomeReaders
from monitor.counting.counts import FEWEST, OVERFLOW, RARE, Facet, add
from monitor.counting.ledger import (
    OpenLedger,
    Trait,
    definition_of,
    ledger_of,
    local_times,
    traits_of,
)
from monitor.counting.values import key_of
from monitor.store import segments, tables

_ledger, _definition, _segment = tables.ledgers.c, tables.definitions.c, tables.segments.c
_BEGINNING, _STRAY = 0.1, 0.01
"""An outcome is a usual one if, in this first part of the decisions, it is over that share."""


class Ledger(NamedTuple):
    ledger: str
    opened: float
    definition: dict[str, Any]
    """The latest that it has had."""


class Choice(NamedTuple):
    ledger: str
    why_afresh: str | None = None
    """What keeps the settings from going on with the ledger that was last in use."""


class Miscounted(NamedTuple):
    decisions: int
    start: int
    end: int
    """The whole hours that hold them."""


def of_model(connection: Connection, name: str) -> list[Ledger]:
    """Every ledger that the model has had, oldest first."""
    query = sa.select(_ledger.ledger, _ledger.opened, _ledger.definition)
    rows = connection.execute(query.where(_ledger.model == name).order_by(_ledger.opened)).all()
    return [Ledger(row.ledger, row.opened, json.loads(row.definition)) for row in rows]


def recorded(connection: Connection, model: Model) -> str | None:
    """The ledger that a writer has opened for these settings, if any has."""
    query = sa.select(_definition.ledger).where(_definition.digest == ledger_of(model))
    ledger: str | None = connection.scalar(query)
    return ledger


def choose(connection: Connection, model: Model) -> Choice:
    """The ledger that these settings have used before; or else the latest that they can go on with.

    It changes nothing, and also reads a store that has not been upgraded.
    """
    ledgers = {ledger.ledger: ledger for ledger in of_model(connection, model.name)}
    by_digest = _definitions_used(connection, ledgers)
    for key in by_digest.values():
        ledgers[key] = ledgers.pop(key)  # so that the last in use comes last
    digest = ledger_of(model)
    exact = by_digest.get(digest, digest)
    why_afresh = None
    for key, ledger in reversed(ledgers.items()):
        if key == exact:
            return Choice(key, why_afresh)
        if not connection.scalar(sa.select(sa.exists().where(_segment.ledger == key))):
            continue
        is_old = key not in by_digest.values()  # only release 0.1.0 has opened it
        change = next(_changes(connection, ledger, model, is_old), None)
        if change is None and exact not in ledgers:
            return Choice(key, why_afresh)
        why_afresh = why_afresh or change or "these settings were in use before"
    return Choice(digest, why_afresh)


def _definitions_used(connection: Connection, ledgers: Collection[str]) -> dict[str, str]:
    """The ledger of each definition that these have had, by its digest, oldest first."""
    if not (ledgers and sa.inspect(connection).has_table(tables.definitions.name)):
        return {}
    query = sa.select(_definition.digest, _definition.ledger).order_by(_definition.revision)
    return dict(connection.execute(query.where(_definition.ledger.in_(ledgers))).all())


def open_for(connection: Connection, model: Model, revision: int, now: float) -> OpenLedger:
    """Records the choice. The caller holds the store's lock."""
    key = recorded(connection, model) or choose(connection, model).ledger
    digest, definition = ledger_of(model), json.dumps(definition_of(model))
    update = tables.ledgers.update().where(_ledger.ledger == key).values(definition=definition)
    if not connection.execute(update).rowcount:
        row = {"ledger": key, "model": model.name, "definition": definition, "opened": now}
        connection.execute(tables.ledgers.insert(), row | {"upgraded": False})
    connection.execute(tables.definitions.delete().where(_definition.digest == digest))
    connection.execute(
        tables.definitions.insert(), {"digest": digest, "ledger": key, "revision": revision}
    )
    return OpenLedger(key, _traits(connection, model, key, now))


def _traits(connection: Connection, model: Model, key: str, now: float) -> list[Trait]:
    """Traits are only ever added, so that a record's fingerprint outlives the settings."""
    of_ledger = tables.traits.c.ledger == key
    stored = connection.scalar(sa.select(tables.traits.c.traits).where(of_ledger))
    traits = [Trait(*trait) for trait in json.loads(stored or "[]")]
    for trait in traits_of(model):
        if not any(_is_named(model, known.field, trait.field) for known in traits):
            traits.append(trait._replace(since=now if stored else 0))
    if json.dumps(traits) != stored:
        connection.execute(tables.traits.delete().where(of_ledger))
        connection.execute(tables.traits.insert(), {"ledger": key, "traits": json.dumps(traits)})
    return traits


def _changes(connection: Connection, ledger: Ledger, model: Model, is_old: bool) -> Iterator[str]:
    """The ways in which the settings would have counted the ledger's records otherwise."""
    old, new = ledger.definition, definition_of(model)
    if not _matches_all(model, old["match"], new["match"], is_old):
        yield "`match` leaves out records that were counted"
    for setting, before, after in (
        ("fields.time", old["time"], new["time"]),
        ("fields.count", [old["count"]], [new["count"]]),
        ("outcome.unfavorable_count", [old["unfavorable_count"]], [new["unfavorable_count"]]),
    ):
        pairs = zip(before, after, strict=False)
        if len(before) != len(after) or not all(_is_named(model, *pair) for pair in pairs):
            yield f"`{setting}` names another field"
    if _read_apart(old["time_format"], new["time_format"]):
        yield "`fields.time_format` reads the same text as another time"
    if _offsets(old["timezone"]) != _offsets(new["timezone"]):
        spelling = tables.spellings.c.scope == local_times(ledger.ledger).scope
        was_used = connection.scalar(sa.select(sa.exists().where(spelling)))
        if was_used or (old["time"] and not _is_fully_noted(connection, ledger.ledger)):
            yield "`timezone` moves the times that were written without a zone"
    if (old["outcome"], old.get("missing")) != (new["outcome"], new.get("missing")):
        yield from _outcome_changes(connection, ledger, model, new["outcome"])


def _matches_all(
    model: Model, old: dict[str, list[str]], new: dict[str, list[str]], is_old: bool
) -> bool:
    """Whether the new `match` takes every record that the old one took."""
    for field, values in new.items():
        taken = set(values)
        if is_old:  # release 0.1.0 wrote version 1.10 as 1.1
            taken.update(map(key_of, values))
        before = (listed for name, listed in old.items() if _is_named(model, name, field))
        if not any(taken >= set(listed) for listed in before):
            return False
    return True


def _outcome_changes(
    connection: Connection, ledger: Ledger, model: Model, new: dict[str, Any] | None
) -> Iterator[str]:
    old = ledger.definition["outcome"]
    if not (old and new and model.outcome):
        if old or new:
            yield "`outcome` was added or removed"
        return
    if not _is_named(model, old["field"], new["field"]):
        yield f"`outcome` names another field (to rename it, list {old['field']} under `aliases`)"
    same_threshold = all(old[key] == new[key] for key in ("threshold", "favorable_if"))
    if not same_threshold or bool(old["favorable"]) != bool(new["favorable"]):
        yield "`outcome` has another threshold or form"
    if old["favorable"] and new["favorable"]:
        yield from _values_read_otherwise(connection, ledger, model)


def _values_read_otherwise(connection: Connection, ledger: Ledger, model: Model) -> Iterator[str]:
    """A sentence for each outcome that the edit gives another meaning.

    A value that the old settings did not list, and that the history began without, is only a new
    spelling. `miscounted` tells of those.
    """
    old, reader = ledger.definition["outcome"], _reader_of(model)
    listed = dict.fromkeys(old["unfavorable"], UNFAVORABLE)
    listed |= dict.fromkeys(old["favorable"], FAVORABLE)
    counted = {} if _is_fully_noted(connection, ledger.ledger) else dict(listed)
    try:
        outcomes = _outcomes(connection, ledger.ledger)
    except segments.DamagedCountsError:
        yield "its outcomes are damaged, so the edit may change them"
        return
    usual = _usual_values(outcomes)
    for value, favorable in outcomes.groupby("level").favorable.sum().items():
        key = key_of(str(value))
        if key in listed or value in usual:
            counted[str(value)] = listed.get(key, FAVORABLE if favorable else UNFAVORABLE)
    for value, kind in counted.items():
        if reader.kind_of(key_of(value)) != kind:
            was = "favourable" if kind == FAVORABLE else "unfavourable"
            yield f"'{value}' was counted as {was}, and would not be"


def miscounted(connection: Connection, ledger: str, model: Model) -> Miscounted | None:
    """The ledger's decisions that these settings would have counted otherwise, or not at all."""
    if not (model.outcome and model.outcome.favorable):
        return None
    outcomes, reader = _outcomes(connection, ledger), _reader_of(model)
    kind = outcomes.level.map({one: reader.kind_of(key_of(one)) for one in set(outcomes.level)})
    right = outcomes.favorable * (kind == FAVORABLE)
    right += (outcomes.n - outcomes.favorable) * (kind == UNFAVORABLE)
    wrong = outcomes[right < outcomes.n - 0.5]
    if not len(wrong):
        return None
    last = int(wrong.time.max())
    in_days = _segment.ledger == ledger, _segment.step == DAY, _segment.last_bucket >= last
    is_a_day = connection.scalar(
        sa.select(sa.exists().where(*in_days, _segment.facet == Facet.OUTCOME))
    )
    return Miscounted(
        decisions=round((outcomes.n - right).sum()),
        start=int(wrong.time.min()) // HOUR * HOUR,
        end=last // HOUR * HOUR + (DAY if is_a_day else HOUR),
    )


def _reader_of(model: Model) -> OutcomeReader:
    reader = OutcomeReaders.of(model).decision
    assert reader
    return reader


def _outcomes(connection: Connection, ledger: str) -> pd.DataFrame:
    """`n` and `favorable` by `time` and `level`, in order of time."""
    of_outcomes = _segment.ledger == ledger, _segment.facet == Facet.OUTCOME
    payloads = connection.scalars(sa.select(_segment.counts).where(*of_outcomes)).all()
    rows: pd.DataFrame = add([segments.decode(payloads)]).to_pandas()
    # With `order`, each decision stands once under each attribute.
    by_attribute = rows.groupby(["time", "level", "attribute"])[["n", "favorable"]].sum()
    return by_attribute.groupby(["time", "level"]).max().reset_index()


def _usual_values(outcomes: pd.DataFrame) -> set[str]:
    """The values that had a part in the outcomes from the beginning of the history."""
    earlier = outcomes.n.cumsum() - outcomes.n
    last = outcomes.time[earlier <= _BEGINNING * outcomes.n.sum()].max()
    beginning = outcomes[outcomes.time <= last]
    favorable = beginning.favorable.sum()
    rarer_side = min(favorable, beginning.n.sum() - favorable)
    sizes, in_all = beginning.groupby("level").n.sum(), outcomes.groupby("level").n.sum()
    usual = sizes.index[sizes > _STRAY * rarer_side]
    return {value for value in usual if in_all[value] >= FEWEST and value not in (RARE, OVERFLOW)}


def _is_fully_noted(connection: Connection, ledger: str) -> bool:
    """Whether the ledger began after release 0.1.0, which noted neither outcomes nor zones."""
    if not sa.inspect(connection).has_table(tables.definitions.name):
        return False
    return not connection.scalar(sa.select(_ledger.upgraded).where(_ledger.ledger == ledger))


def _is_named(model: Model, old: str | None, new: str | None) -> bool:
    """Whether the field `new` is the former `old`, under that name or another."""
    return old == new or old in model.aliases.get(new or "", ())


def _read_apart(old: str | None, new: str | None) -> bool:
    """Whether two formats read one text as different times.

    A format that cannot read the other's times at all is for a producer that has changed.
    """
    if old is None or new is None or old == new:
        return False
    try:
        text = datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC).strftime(old)
        return datetime.strptime(text, new) != datetime.strptime(text, old)  # noqa: DTZ007
    except ValueError:
        return False


def _offsets(zone: str) -> list[timedelta | None]:
    """The zone's offset in each week since 2000, which is equal for two names of one zone."""
    start = datetime(2000, 1, 1, tzinfo=ZoneInfo(zone))
    return [(start + timedelta(weeks=week)).utcoffset() for week in range(52 * 40)]
