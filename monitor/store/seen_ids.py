"""The log of hashed ids, numbered in the order of their commits."""

from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.counting.parsing.ids import Hashes
from monitor.store.tables import head, seen_ids

_CHUNK = 100_000
_SMALL = 4096
_row = seen_ids.c
_INSERT = seen_ids.insert()
_ADVANCE = head.update()


def append(connection: Connection, hashes: Hashes, after: int) -> None:
    """The caller holds the store's lock."""
    if len(hashes):
        _insert(connection, hashes, after)
        connection.execute(_ADVANCE, {"ids_seen": after + len(hashes)})


def between(connection: Connection, after: int, through: int) -> Iterator[Hashes]:
    """The hashes numbered in (after, through] that are still kept, oldest first, in chunks."""
    query = sa.select(seen_ids).where(_row.through > after).order_by(_row.through)
    parts = [np.empty(0, np.uint64)]
    for last, size, payload in connection.execute(query).all():
        first = last - size
        parts.append(np.frombuffer(payload, "<u8")[max(after - first, 0) : max(through - first, 0)])
    hashes = np.concatenate(parts)
    return (hashes[start : start + _CHUNK] for start in range(0, len(hashes), _CHUNK))


def tidy(connection: Connection, keep: int) -> None:
    """Forget all but the last `keep`, and join the small rows at the end into one."""
    total = connection.execute(sa.select(head.c.ids_seen).with_for_update()).scalar_one()
    connection.execute(seen_ids.delete().where(_row.through <= total - keep))
    after = connection.scalar(sa.select(sa.func.max(_row.through)).where(_row.size >= _SMALL)) or 0
    if (connection.scalar(sa.select(sa.func.count()).where(_row.through > after)) or 0) > 16:
        hashes = np.concatenate(list(between(connection, after, total)))
        connection.execute(seen_ids.delete().where(_row.through > after))
        _insert(connection, hashes, total - len(hashes))


def _insert(connection: Connection, hashes: Hashes, after: int) -> None:
    row = {"through": after + len(hashes), "size": len(hashes)}
    connection.execute(_INSERT, row | {"hashes": hashes.astype("<u8").tobytes()})
