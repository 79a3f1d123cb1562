"""Reads counts from the store."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow.compute as pc
import sqlalchemy as sa

from monitor.config.model import Model
from monitor.counting.counts import Counts, Facet
from monitor.counting.ledger import attribute_meaning, facet_meaning, ledger_of
from monitor.store import segments
from monitor.store.database import Database
from monitor.store.segments import Series
from monitor.store.tables import head, ledgers
from monitor.store.tables import segments as segment_table

_segment = segment_table.c
_OF_SERIES = [_segment[name] == sa.bindparam(name) for name in Series._fields]
_READ = sa.select(_segment.counts).where(
    *_OF_SERIES,
    _segment.last_bucket >= sa.bindparam("start"),
    _segment.first_bucket < sa.bindparam("end"),
)
_FOR_EVER = 2**62


class Ledger(NamedTuple):
    """A definition of a model's decisions that has been in use."""

    ledger: str
    opened: float
    definition: dict[str, Any]


class Store(Database):
    def read(
        self, model: Model, facet: Facet, start: float | None = None, end: float | None = None
    ) -> Counts:
        """The buckets that start in [start, end). A key may stand in several rows."""
        first = -_FOR_EVER if start is None else -int(-start // 1)
        limit = _FOR_EVER if end is None else -int(-end // 1)
        with self.reading() as connection:
            bounds = {"start": first, "end": limit}
            payloads = connection.scalars(_READ, series_of(model, facet)._asdict() | bounds).all()
        counts = segments.decode(payloads)
        if len(counts) and (start is not None or end is not None):
            time = counts["time"]
            counts = counts.filter(pc.and_(pc.greater_equal(time, first), pc.less(time, limit)))
        names = {stored: name for name, stored in stored_names(model).items()}
        return segments.rename_attributes(counts, names)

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

    def changes(self, since: int) -> tuple[int, dict[tuple[str, Facet], int]]:
        """The revision, and by model and facet the earliest bucket changed after `since`."""
        changed = (
            sa.select(_segment.ledger, _segment.facet, _segment.first_bucket)
            .where(_segment.revision > since)
            .subquery()
        )
        query = (
            sa.select(ledgers.c.model, changed.c.facet, sa.func.min(changed.c.first_bucket))
            .join_from(changed, ledgers, ledgers.c.ledger == changed.c.ledger)
            .group_by(ledgers.c.model, changed.c.facet)
        )
        revision = self.revision()
        with self.reading() as connection:
            rows = connection.execute(query).all()
        return revision, {(model, Facet(facet)): first for model, facet, first in rows}

    def ledgers(self, model_name: str) -> list[Ledger]:
        """Every definition that the model has had, oldest first."""
        query = sa.select(ledgers).where(ledgers.c.model == model_name).order_by(ledgers.c.opened)
        with self.reading() as connection:
            rows = connection.execute(query).all()
        return [Ledger(row.ledger, row.opened, json.loads(row.definition)) for row in rows]


@lru_cache(maxsize=16_384)
def series_of(model: Model, facet: Facet) -> Series:
    return Series(ledger_of(model), facet, facet_meaning(model, facet))


@lru_cache(maxsize=4096)
def stored_names(model: Model) -> dict[str, str]:
    return {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}
