"""Counts as they lie in the store: Arrow IPC streams, one for each period that a commit touched."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from monitor.counting.counts import PACKED, Counts, Facet, Packed, with_moments
from monitor.store import ipc
from monitor.store.tables import segments

FIRST_REVISION = sa.func.coalesce(segments.c.first_revision, segments.c.revision)

_VERSION = b"schema"
"""The key under which a stream states its schema: 2 has moments, and 1, the default, has none."""


class Series(NamedTuple):
    """The counts that may be added to each other."""

    ledger: str
    facet: Facet
    meaning: str


def encode(counts: Packed, facet: Facet, compress: bool) -> memoryview:
    """Moments are left out where they are always zero."""
    if facet.has_moments:
        return ipc.encode(counts.replace_schema_metadata({_VERSION: b"2"}), compress)
    return ipc.encode(counts.drop_columns(["sum", "squares"]), compress)


def decode(payloads: Iterable[bytes]) -> Counts:
    """In the order given, with the text packed as dictionaries, which is many times quicker."""
    # Opening a stream costs more than reading a small one, so those of one schema are spliced
    # into one: each without its schema, whose length it states, and without its end marker.
    tables = [PACKED.empty_table()]
    for header, alike in groupby(payloads, lambda p: p[: 8 + int.from_bytes(p[4:8], "little")]):
        bodies = (memoryview(payload)[len(header) : -8] for payload in alike)
        table = ipc.decode(b"".join([header, *bodies])).combine_chunks()
        version = (table.schema.metadata or {}).get(_VERSION, b"1")
        tables.append(with_moments(table) if version == b"1" else table.replace_schema_metadata())
    return pa.concat_tables(tables[1:] or tables).combine_chunks()
