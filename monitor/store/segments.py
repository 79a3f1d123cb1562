"""Counts as they lie in the store: Arrow IPC streams, one for each period that a commit touched."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from monitor.counting.counts import PACKED, Counts, Facet
from monitor.store import ipc
from monitor.store.tables import segments

FIRST_REVISION = sa.func.coalesce(segments.c.first_revision, segments.c.revision)

_PACKED_SCHEMA = PACKED.serialize().to_pybytes()


class Series(NamedTuple):
    """The counts that may be added to each other."""

    ledger: str
    facet: Facet
    meaning: str


def decode(payloads: Iterable[bytes]) -> Counts:
    """With the text packed as dictionaries, which is many times quicker to read."""
    # Opening a stream costs more than reading a small one, so all are spliced into one: each
    # without its schema, whose length it states, and without its end marker.
    bodies = (memoryview(own)[8 + int.from_bytes(own[4:8], "little") : -8] for own in payloads)
    return ipc.decode(b"".join([_PACKED_SCHEMA, *bodies])).combine_chunks()
