"""The files that backfill has counted, by content, for each ledger."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.errors import InputError
from monitor.store.tables import loaded_files


class LoadedFile(NamedTuple):
    digest: str
    ledger: str
    size: int
    """Zero where the digest is not of the bytes, but of the decisions in them."""
    records: int


def sizes(connection: Connection) -> list[int]:
    size = loaded_files.c.size
    query = sa.select(size).where(size > 0).distinct().order_by(size)
    return list(connection.scalars(query))


def find(connection: Connection, digests: Collection[str]) -> list[LoadedFile]:
    query = sa.select(loaded_files).where(loaded_files.c.digest.in_(digests))
    return [LoadedFile(*row) for row in connection.execute(query)]


def record(connection: Connection, files: Iterable[LoadedFile]) -> None:
    try:
        if rows := [file._asdict() for file in files]:
            connection.execute(loaded_files.insert(), rows)
    except sa.exc.IntegrityError:
        raise InputError("another backfill is loading the same file; run this again") from None
