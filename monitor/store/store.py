"""Reads counts from the store: those of a period, or those since a revision."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import FOR_EVER, HOUR
from monitor.config.model import Model
from monitor.counting.counts import PACKED, SCHEMA, UNKNOWN, Counts, Facet
from monitor.counting.ledger import (
    attribute_meaning,
    facet_meaning,
    facets_of,
    renamings,
)
from monitor.counting.values import NoAnswers, group_key
from monitor.store import ledgers, segments, tables
from monitor.store.database import Database
from monitor.store.segments import SeriesKey, relabelled
from monitor.store.tables import deletions, head
from monitor.store.tables import segments as segment_table

_segment, _deletion = segment_table.c, deletions.c
_RAISE_REVISION = head.update().values(revision=head.c.revision + 1)
_HEAD = sa.select(head)
_OF_SERIES = [
    _segment.ledger == sa.bindparam("ledger"),
    _segment.facet == sa.bindparam("facet"),
    _segment.meaning.in_(sa.bindparam("meanings", expanding=True)),
]
_SUMMED = 6
"""An hour's minutes have about so many times the rows of their sum, or more."""
_BY_THE_HOUR = sa.and_(
    _segment.hourly.is_not(None),
    _segment.period >= sa.bindparam("start"),
    _segment.period < sa.bindparam("minutes_since"),
)
_READ = sa.select(
    sa.case((_BY_THE_HOUR, _segment.cells // _SUMMED), else_=_segment.cells),
    sa.case((_BY_THE_HOUR, _segment.hourly), else_=_segment.counts),
).where(
    *_OF_SERIES,
    _segment.last_bucket >= sa.bindparam("start"),
    _segment.first_bucket < sa.bindparam("end"),
    sa.bindparam("revision") >= segments.FIRST_REVISION,
)
_PART_ROWS = 100_000

_LARGEST = 5000
"""Larger segments come from loading history, of which a reader needs only a part."""


class Store(Database):
    @cached_property
    def _ledgers(self) -> dict[Model, str]:
        return {}

    def ledger_of(self, model: Model) -> str:
        """The key of the model's history. It outlives edits that change no past count."""
        if model not in self._ledgers:
            with self.reading() as connection:
                key = ledgers.recorded(connection, model)
                if key is None:
                    return ledgers.choose(connection, model).ledger
            self._ledgers[model] = key
        return self._ledgers[model]

    def series_of(self, model: Model, facet: Facet) -> SeriesKey:
        """Where the model's new counts go."""
        return SeriesKey(self.ledger_of(model), facet, meanings_of(model, facet)[0])

    def _place(self, model: Model, facet: Facet) -> dict[str, Any]:
        meanings = meanings_of(model, facet)
        return {"ledger": self.ledger_of(model), "facet": facet, "meanings": meanings}

    def read(
        self, model: Model, facet: Facet, start: float | None = None, end: float | None = None
    ) -> Counts:
        """The buckets that start in [start, end). A key may stand in several rows."""
        return self.read_packed(model, facet, start, end).cast(SCHEMA)

    def read_packed(
        self, model: Model, facet: Facet, start: float | None, end: float | None
    ) -> Counts:
        """The same, with the text as dictionaries."""
        return pa.concat_tables(self.read_parts(model, facet, start, end))

    def read_parts(
        self,
        model: Model,
        facet: Facet,
        start: float | None,
        end: float | None,
        revision: int | None = None,
        minutes_since: float = 0,
    ) -> Iterator[Counts]:
        """The same in one part or more, without the segments that began after `revision`.

        Whole hours before `minutes_since` may come as one bucket. The store is read at once, and a
        part is unpacked only when it is asked for.
        """
        first = -FOR_EVER if start is None else math.ceil(start)
        limit = FOR_EVER if end is None else math.ceil(end)
        bounds = {
            "start": first,
            "end": limit,
            "minutes_since": int(min(minutes_since, limit)) // HOUR * HOUR,
            "revision": FOR_EVER if revision is None else revision,
        }
        place = self._place(model, facet)
        with self.reading() as connection:
            found = connection.execute(_READ, place | bounds).all()
        parts: dict[int, list[bytes]] = {0: []}
        rows = 0
        for cells, payload in found:
            parts.setdefault(rows // _PART_ROWS, []).append(payload)
            rows += cells
        return (_unpacked(payloads, model, first, limit) for payloads in parts.values())

    def span(self, model: Model, facet: Facet = Facet.TOTAL) -> tuple[int, int] | None:
        """The starts of the first and the last bucket that hold anything."""
        query = sa.select(sa.func.min(_segment.first_bucket), sa.func.max(_segment.last_bucket))
        place = self._place(model, facet)
        with self.reading() as connection:
            first, last = connection.execute(query.where(*_OF_SERIES), place).one()
        return None if first is None else (first, last)

    def revision(self) -> int:
        with self.reading() as connection:
            return int(connection.execute(sa.select(head.c.revision)).scalar_one())

    def changes_of(self, model: Model, since: int) -> dict[Facet, int]:
        """By facet, the earliest of one model's buckets that changed after revision `since`."""
        ledger = self.ledger_of(model)
        added = sa.select(_segment.facet, _segment.first_bucket.label("first"))
        deleted = sa.select(_deletion.facet, _deletion.start)
        changes = sa.union_all(
            added.where(_segment.ledger == ledger, _segment.revision > since),
            deleted.where(_deletion.ledger == ledger, _deletion.revision > since),
        ).subquery()
        query = sa.select(changes.c.facet, sa.func.min(changes.c.first)).group_by(changes.c.facet)
        with self.reading() as connection:
            return {Facet(facet): first for facet, first in connection.execute(query).all()}


def lock(connection: Connection) -> sa.Row[Any]:
    """Takes the lock that puts all writers in one order. Gives `head`, with the new revision."""
    connection.execute(_RAISE_REVISION)
    return connection.execute(_HEAD).one()


@lru_cache(maxsize=16_384)
def meanings_of(model: Model, facet: Facet) -> list[str]:
    """The present one first, then those that it had under its fields' other names."""
    ways = renamings(model, facets_of(model).get(facet, ()))
    return list(dict.fromkeys(facet_meaning(model, facet, renaming) for renaming in ways))


@lru_cache(maxsize=4096)
def shown_names(model: Model) -> dict[str, str]:
    """From each name under which an attribute may be stored, to the one that is shown."""
    former = {
        attribute_meaning(grouping, renaming): grouping.name
        for grouping in model.groupings
        for renaming in renamings(model, [part.field for part in grouping.parts])
    }
    return former | {attribute_meaning(grouping): grouping.name for grouping in model.groupings}


@lru_cache(maxsize=4096)
def _regrouping(model: Model) -> Callable[[str], str]:
    """A value may have come to mean "not recorded" since it was stored."""
    declared = {group_key(group) for attribute in model.attributes for group in attribute.declared}
    missing = NoAnswers.with_marks(model.missing)

    def group_of(stored: str) -> str:
        keys = set(map(group_key, stored.split(" & "))) - declared
        return UNKNOWN if stored and any(key in missing for key in keys) else stored

    return group_of


def _unpacked(payloads: list[bytes], model: Model, first: int, limit: int) -> Counts:
    names, group_of = shown_names(model), _regrouping(model)

    pieces = segments.decode(payloads).to_batches()
    pieces = [
        relabelled(p, "attribute", lambda name: names.get(name) if name else "") for p in pieces
    ]
    counts = pa.Table.from_batches([relabelled(p, "group", group_of) for p in pieces], PACKED)
    time = counts["time"].to_numpy()
    wanted = (time >= first) & (time < limit)
    return counts if wanted.all() else counts.filter(wanted)


class News(NamedTuple):
    revision: int
    unknown_since: dict[SeriesKey, int]
    """The earliest bucket whose change is not all in `added`, and which must be read again."""
    added: Counts
    """Packed, with the attributes under their stored names."""
    rows: dict[SeriesKey, slice]
    """Each series' part of `added`."""


def news_since(
    store: Database, revision: int, facets: Collection[Facet], until: int = FOR_EVER
) -> News:
    """What changed after `revision`, up to and with `until`. Only `facets` are unpacked.

    One statement reads it all, so it is the whole of some commits and nothing of the others.
    """
    segment, deletion = tables.segments.c, tables.deletions.c
    # A sum that roll-up made may hold what the reader already has.
    addable = (revision < segments.FIRST_REVISION) & (segment.cells <= _LARGEST)
    payload = sa.case((addable & segment.facet.in_(facets), segment.counts))
    named = segment.ledger, segment.facet, segment.meaning
    query = sa.select(*named, segment.revision, segment.first_bucket, segment.cells, payload)
    deleted = sa.select(deletion.ledger, deletion.facet, deletion.meaning, deletion.revision)
    deleted = deleted.add_columns(deletion.start, sa.literal_column("0"), sa.null())
    query = query.where(segment.revision > revision, segment.revision <= until)
    deleted = deleted.where(deletion.revision > revision, deletion.revision <= until)
    with store.reading() as connection:
        found: Sequence[Any] = connection.execute(sa.union_all(query, deleted)).all()
    by_series: dict[tuple[str, str, str], list[tuple[int, int, int, bytes | None]]] = {}
    for ledger, facet, meaning, newest, first, cells, counts in found:
        by_series.setdefault((ledger, facet, meaning), []).append((newest, first, cells, counts))

    unknown_since: dict[SeriesKey, int] = {}
    rows, end = {}, 0
    payloads: list[bytes] = []
    # By facet, since segments of one schema are unpacked together when they stand together.
    for (ledger, facet, meaning), parts in sorted(by_series.items(), key=lambda item: item[0][1]):
        series, start = SeriesKey(ledger, Facet(facet), meaning), end
        for newest, first, cells, counts in parts:
            revision = max(revision, newest)
            if counts is None:
                unknown_since[series] = min(first, unknown_since.get(series, first))
            else:
                payloads.append(counts)
                end += cells
        if end > start:
            rows[series] = slice(start, end)
    return News(revision, unknown_since, segments.decode(payloads), rows)
