"""Reads counts from the store."""

import json
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from monitor.config.model import Model
from monitor.counting.counts import PACKED, SCHEMA, Counts, Facet
from monitor.counting.ledger import facet_meaning, ledger_of
from monitor.store import segments
from monitor.store.database import Database
from monitor.store.names import renamed, shown_names
from monitor.store.segments import Series
from monitor.store.tables import head, ledgers
from monitor.store.tables import segments as segment_table

_segment = segment_table.c
_OF_SERIES = [_segment[name] == sa.bindparam(name) for name in Series._fields]
_READ = sa.select(_segment.cells, _segment.counts).where(
    *_OF_SERIES,
    _segment.last_bucket >= sa.bindparam("start"),
    _segment.first_bucket < sa.bindparam("end"),
    sa.bindparam("revision") >= segments.FIRST_REVISION,
)
_FOR_EVER = 2**62
_PART_ROWS = 100_000


class Ledger(NamedTuple):
    """A definition of a model's decisions that has been in use."""

    ledger: str
    opened: float
    definition: dict[str, Any]


class Store(Database):
    def ledger_of(self, model: Model) -> str:
        """The key of the model's history. It outlives edits that change no past count."""
        return ledger_of(model)

    def series_of(self, model: Model, facet: Facet) -> Series:
        return series_of(model, facet)

    def read(
        self, model: Model, facet: Facet, start: float | None = None, end: float | None = None
    ) -> Counts:
        """The buckets that start in [start, end). A key may stand in several rows."""
        return self.read_packed(model, facet, start, end).cast(SCHEMA)

    def read_packed(
        self, model: Model, facet: Facet, start: float | None, end: float | None
    ) -> Counts:
        """With the text as dictionaries."""
        return pa.concat_tables(self.read_parts(model, facet, start, end))

    def read_parts(
        self,
        model: Model,
        facet: Facet,
        start: float | None,
        end: float | None,
        revision: int | None = None,
    ) -> Iterator[Counts]:
        """The same in one part or more, without the segments that began after `revision`.

        The store is read at once, and a part is unpacked only when it is asked for.
        """
        first = -_FOR_EVER if start is None else math.ceil(start)
        limit = _FOR_EVER if end is None else math.ceil(end)
        bounds = {
            "start": first,
            "end": limit,
            "revision": _FOR_EVER if revision is None else revision,
        }
        with self.reading() as connection:
            found = connection.execute(_READ, series_of(model, facet)._asdict() | bounds).all()
        parts: dict[int, list[bytes]] = {0: []}
        rows = 0
        for cells, payload in found:
            parts.setdefault(rows // _PART_ROWS, []).append(payload)
            rows += cells
        return (_unpacked(payloads, model, first, limit) for payloads in parts.values())

    def span(self, model: Model, facet: Facet = Facet.TOTAL) -> tuple[int, int] | None:
        """The starts of the first and the last bucket that hold anything."""
        query = sa.select(sa.func.min(_segment.first_bucket), sa.func.max(_segment.last_bucket))
        with self.reading() as connection:
            series = series_of(model, facet)._asdict()
            first, last = connection.execute(query.where(*_OF_SERIES), series).one()
        return None if first is None else (first, last)

    def revision(self) -> int:
        with self.reading() as connection:
            return int(connection.execute(sa.select(head.c.revision)).scalar_one())

    def changes_of(self, model: Model, since: int) -> dict[Facet, int]:
        """By facet, the earliest of one model's buckets that changed after revision `since`."""
        query = (
            sa.select(_segment.facet, sa.func.min(_segment.first_bucket))
            .where(_segment.ledger == ledger_of(model), _segment.revision > since)
            .group_by(_segment.facet)
        )
        with self.reading() as connection:
            return {Facet(facet): first for facet, first in connection.execute(query).all()}

    def ledgers(self, model_name: str) -> list[Ledger]:
        """Every definition that the model has had, oldest first."""
        query = sa.select(ledgers).where(ledgers.c.model == model_name).order_by(ledgers.c.opened)
        with self.reading() as connection:
            rows = connection.execute(query).all()
        return [Ledger(row.ledger, row.opened, json.loads(row.definition)) for row in rows]


def _unpacked(payloads: list[bytes], model: Model, first: int, limit: int) -> Counts:
    pieces = segments.decode(payloads).to_batches()
    counts = pa.Table.from_batches([renamed(own, shown_names(model)) for own in pieces], PACKED)
    time = counts["time"].to_numpy()
    wanted = (time >= first) & (time < limit)
    return counts if wanted.all() else counts.filter(wanted)


@lru_cache(maxsize=16_384)
def series_of(model: Model, facet: Facet) -> Series:
    return Series(ledger_of(model), facet, facet_meaning(model, facet))
