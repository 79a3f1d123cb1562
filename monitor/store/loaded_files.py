"""The files and tables that backfill has counted, by content, for each ledger."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import MINUTE
from monitor.counting.ids import MinuteRanges, joined
from monitor.errors import InputError
from monitor.store.tables import loaded_files

_file = loaded_files.c
_DIGESTS_A_QUERY = 10_000
_RACE = "another command has just loaded this file or deleted its period; run this again"


class LoadedFile(NamedTuple):
    digest: str
    ledger: str
    """The ledger and the kind of record, with a slash between."""
    size: int
    """Zero where the digest is not of the bytes: see `monitor.backfill.digests`."""
    records: int
    first: float | None = None
    last: float | None = None
    """The times of its first and last decision, where they are known."""
    deleted: str | None = None
    """`deleted_spans` as JSON."""

    @property
    def deleted_spans(self) -> MinuteRanges:
        """The minutes that were deleted since it was loaded, and which it may be loaded for."""
        return [(start, end) for start, end in json.loads(self.deleted or "[]")]


NO_MARK = LoadedFile(digest="", ledger="", size=0, records=0)
"""Stands for a file of which nothing has been loaded."""


def sizes(connection: Connection) -> list[int]:
    query = sa.select(_file.size).where(_file.size > 0).distinct().order_by(_file.size)
    return list(connection.scalars(query))


def find(connection: Connection, digests: Sequence[str]) -> list[LoadedFile]:
    found: list[LoadedFile] = []
    for start in range(0, len(digests), _DIGESTS_A_QUERY):
        chosen = _file.digest.in_(digests[start : start + _DIGESTS_A_QUERY])
        found += map(LoadedFile._make, connection.execute(sa.select(loaded_files).where(chosen)))
    return found


def beginning_with(connection: Connection, digest: str) -> list[LoadedFile]:
    query = sa.select(loaded_files).where(_file.digest.startswith(digest))
    return list(map(LoadedFile._make, connection.execute(query)))


def replace(connection: Connection, old: Iterable[LoadedFile], new: Iterable[LoadedFile]) -> None:
    """Raises InputError if another command has changed `old`, or has added one of `new`."""
    for file in old:
        unchanged = _is(file) & (_file.deleted == file.deleted)
        if not connection.execute(loaded_files.delete().where(unchanged)).rowcount:
            raise InputError(_RACE)
    rows = [file._asdict() for file in new]
    try:
        if rows:
            connection.execute(loaded_files.insert(), rows)
    except sa.exc.IntegrityError:
        raise InputError(_RACE) from None


def free(connection: Connection, ledger: str, start: int, end: int) -> None:
    """Lets each file be loaded again for this period, and joined records for any."""
    query = sa.select(loaded_files).where(_file.ledger.startswith(f"{ledger}/"))
    for file in [LoadedFile(*row) for row in connection.execute(query)]:
        first, last = file.first or 0, file.last or float("inf")
        if not file.ledger.endswith("/decisions") or (start <= first and last < end):
            connection.execute(loaded_files.delete().where(_is(file)))
        elif first < end and last >= start:
            deleted = joined([*file.deleted_spans, (start // MINUTE, end // MINUTE)])
            connection.execute(
                loaded_files.update().where(_is(file)), {"deleted": json.dumps(deleted)}
            )


def _is(file: LoadedFile) -> sa.ColumnElement[bool]:
    return (_file.digest == file.digest) & (_file.ledger == file.ledger)
