"""Pairs the requests of an inference log with their responses, before any model reads them."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.durations import HOUR
from monitor.counting.ids import NO_ID, Fingerprints, IdHasher, SeenIds, minutes_of, salt_of
from monitor.counting.joining.status import DECISION
from monitor.counting.joining.waiting import HASH, Waiting, spread, stack
from monitor.counting.parsing.values import Columns
from monitor.sources.batch import Batch, Halves
from monitor.stats.arrays import Codes

HALVES = "halves"
"""The scope in which requests and responses wait for each other."""
HALVES_KEEP = HOUR

_RESPONSE, REQUEST = DECISION, 2
ID_PREFIX = "id "
"""The start of the name of a column of hashed ids."""
_ARRIVED, _FIELD = "arrived", "field "


@dataclass(frozen=True)
class Pairing:
    """A half waits with the text of the fields that the models read, and its ids hashed."""

    fields: Collection[str]
    id_fields: Collection[str]
    waiting: Waiting
    hasher: IdHasher

    def pair(self, batch: Batch, halves: Halves, seen: SeenIds, now: float) -> Columns:
        """The batch with each whole record in the row that completed it, and the rest skipped."""
        keys = self.hasher.hash(halves.key)
        unreadable = dict.fromkeys(np.flatnonzero(keys == NO_ID).tolist(), "missing_id")
        unreadable |= batch.unreadable
        readable = np.delete(np.arange(batch.size), list(unreadable))
        table = self._table(batch)
        pairs = [table.slice(0, 0)]
        completing = [readable[:0]]
        for side, salt in ((REQUEST, "request"), (_RESPONSE, "response")):
            rows = readable[halves.is_response[readable] == (side == _RESPONSE)]
            minutes = minutes_of(np.full(len(rows), now))
            repeated = seen.find_repeats(Fingerprints(HALVES, keys[rows] ^ salt_of(salt), minutes))
            found = self.waiting.find(keys[rows])
            repeated |= found.parts == side
            unreadable |= dict.fromkeys(rows[repeated].tolist(), "duplicate")
            met = ~repeated & (found.parts != 0)
            if met.any():
                self.waiting.remove(found, met)
                self.waiting.note("matched", REQUEST, int(np.count_nonzero(met)))
                new, other = table.take(rows[met]), found.table.filter(met)
                pairs.append(_whole(new, other) if side == _RESPONSE else _whole(other, new))
                completing.append(rows[met])
            alone = rows[~repeated & ~met]
            columns = dict(zip(table.column_names, table.take(alone).columns, strict=True))
            self.waiting.add(side, keys[alone], columns, now)
        whole = np.concatenate(completing)
        paired = replace(batch, unreadable=unreadable, halves=None)
        return _columns(paired, spread(stack(pairs), whole, batch.size), whole)

    def expire(self, through: float) -> Columns:
        """The responses whose request never came: decisions all the same."""
        runs = [run for run in self.waiting.expire(through) if run.parts == _RESPONSE]
        table = stack([pa.table({}), *(run.living() for run in runs)])
        batch = Batch(len(table), {}, arrived=np.full(len(table), through))
        return _columns(batch, table, np.arange(len(table)))

    def _table(self, batch: Batch) -> pa.Table:
        columns = {_ARRIVED: pa.nulls(batch.size, pa.float64())}
        if batch.arrived is not None:
            columns[_ARRIVED] = pa.array(batch.arrived, pa.float64())
        for name, column in batch.columns.items():
            if name in self.id_fields:
                ids = self.hasher.hash(column)
                columns[ID_PREFIX + name] = pa.array(ids, mask=ids == NO_ID)
            if name in self.fields:
                columns[_FIELD + name] = column.cast(pa.string())
        return pa.table(columns)


def _whole(response: pa.Table, request: pa.Table) -> pa.Table:
    """The columns of both. Where both have a value, it is the response's."""
    columns = {name: response[name] for name in response.column_names}
    for name in request.column_names:
        columns[name] = (
            pc.coalesce(columns[name], request[name]) if name in columns else request[name]
        )
    return pa.table(columns).drop_columns(HASH)


def _columns(batch: Batch, table: pa.Table, rows: Codes) -> Columns:
    """The table as the batch's columns, of which only `rows` are to be read."""

    def named(prefix: str) -> dict[str, pa.Array]:
        names = (name for name in table.column_names if name.startswith(prefix))
        return {name.removeprefix(prefix): table[name].combine_chunks() for name in names}

    arrived = batch.arrived
    if arrived is not None and _ARRIVED in table.column_names:
        arrived = pc.coalesce(table[_ARRIVED], pa.array(arrived, pa.float64())).to_numpy()
    ids: dict[Hashable, object] = {
        ("ids", field): column.fill_null(int(NO_ID)).to_numpy()
        for field, column in named(ID_PREFIX).items()
    }
    return Columns(replace(batch, columns=named(_FIELD), arrived=arrived), np.sort(rows), ids)
