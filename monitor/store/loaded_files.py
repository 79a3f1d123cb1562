"""The files that backfill has counted, by content, for each ledger."""

import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.config.durations import MINUTE
from monitor.counting.ids import Spans, joined
from monitor.errors import InputError
from monitor.store.tables import loaded_files

_file = loaded_files.c
_RACE = "another command has just loaded this file or deleted its period; run this again"


class LoadedFile(NamedTuple):
    digest: str
    ledger: str
    size: int
    """Zero where the digest is not of the bytes, but of the decisions in them."""
    records: int
    first: float | None = None
    last: float | None = None
    """The times of its first and last decision, where they are known."""
    deleted: str | None = None
    note: str | None = None

    @property
    def deleted_spans(self) -> Spans:
        """The minutes that were deleted since it was loaded, and which it may be loaded for."""
        return [(start, end) for start, end in json.loads(self.deleted or "[]")]


def sizes(connection: Connection) -> list[int]:
    query = sa.select(_file.size).where(_file.size > 0).distinct().order_by(_file.size)
    return list(connection.scalars(query))


def find(connection: Connection, digests: Collection[str]) -> list[LoadedFile]:
    query = sa.select(loaded_files).where(_file.digest.in_(digests))
    return [LoadedFile(*row) for row in connection.execute(query)]


def record(connection: Connection, files: Iterable[LoadedFile]) -> None:
    try:
        if rows := [file._asdict() for file in files]:
            connection.execute(loaded_files.insert(), rows)
    except sa.exc.IntegrityError:
        raise InputError(_RACE) from None


def mark_restored(connection: Connection, files: Iterable[LoadedFile]) -> None:
    """Their deleted minutes have been loaded again."""
    for file in files:
        unchanged = _is(file) & (_file.deleted == file.deleted)
        if not connection.execute(
            loaded_files.update().where(unchanged), {"deleted": None}
        ).rowcount:
            raise InputError(_RACE)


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
