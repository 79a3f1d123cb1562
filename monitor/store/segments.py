"""Counts as they lie in the store: Arrow IPC streams, one for each period that a commit touched."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.counting.buckets import fine_since
from monitor.counting.counts import SCHEMA, Counts, Facet
from monitor.store.tables import segments

FIRST_REVISION = sa.func.coalesce(segments.c.first_revision, segments.c.revision)

_TEXT = pa.dictionary(pa.int32(), pa.string())
_PACKED = pa.schema([(f.name, _TEXT if f.type == pa.string() else f.type) for f in SCHEMA])
_PACKED_SCHEMA = _PACKED.serialize().to_pybytes()
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_PLAIN = pa.ipc.IpcWriteOptions(use_threads=False)
_READ = pa.ipc.IpcReadOptions(use_threads=False)


class Series(NamedTuple):
    """The counts that may be added to each other."""

    ledger: str
    facet: Facet
    meaning: str


def period_length(step: int, facet: Facet) -> int:
    """How much time one segment may cover, given the length of its buckets."""
    return {MINUTE: HOUR, HOUR: WEEK if facet is Facet.TOTAL else DAY, DAY: 4 * WEEK}[step]


def to_rows(series: Series, counts: Counts, now: float) -> Iterator[dict[str, Any]]:
    """Rows of the segments table but for `revision`, from counts in the buckets of `now`."""
    time = counts["time"].to_numpy()
    hours_since, minutes_since = fine_since(series.facet, now)
    tier = (time < minutes_since).astype(np.intp) + (time < hours_since)
    steps = (MINUTE, HOUR, DAY)
    length = np.array([period_length(step, series.facet) for step in steps])[tier]
    # Periods start on the hour, which leaves room to carry the tier in the same number.
    place = time // length * length + tier
    if (place != place[0]).any():
        order = np.argsort(place, kind="stable")
        counts, time, place = counts.take(order), time[order], place[order]
    starts = np.flatnonzero(np.diff(place, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(place)], strict=True):
        period, own_tier = divmod(int(place[start]), HOUR)
        yield {
            **series._asdict(),
            "step": steps[own_tier],
            "period": period * HOUR,
            "first_bucket": int(time[start:end].min()),
            "last_bucket": int(time[start:end].max()),
            "cells": end - start,
            "counts": _encode(counts.slice(start, end - start)),
        }


def decode(payloads: Iterable[bytes]) -> Counts:
    return unpack(payloads).cast(SCHEMA)


def unpack(payloads: Iterable[bytes]) -> Counts:
    """With the text packed as dictionaries, which is many times quicker to read."""
    # Opening a stream costs more than reading a small one, so all are spliced into one: each
    # without its schema, whose length it states, and without its end marker.
    bodies = (memoryview(own)[8 + int.from_bytes(own[4:8], "little") : -8] for own in payloads)
    stream = pa.ipc.open_stream(b"".join([_PACKED_SCHEMA, *bodies]), options=_READ)
    return stream.read_all().combine_chunks()


def rename_attributes(counts: Counts, names: Mapping[str, str]) -> Counts:
    """Drops the attributes that are not in `names`. Counts of no attribute pass."""
    names = {"": "", **names}
    index = pc.index_in(counts["attribute"], pa.array(names.keys(), pa.string()))
    renamed = pa.array(names.values(), pa.string()).take(index)
    counts = counts.set_column(1, "attribute", renamed)
    return counts.filter(index.is_valid()) if index.null_count else counts


def _encode(counts: Counts) -> bytes:
    sink = pa.BufferOutputStream()
    options = _COMPRESSED if len(counts) > 100 else _PLAIN
    with pa.ipc.new_stream(sink, _PACKED, options=options) as writer:
        writer.write_table(counts.combine_chunks().cast(_PACKED))
    payload: bytes = sink.getvalue().to_pybytes()
    return payload
