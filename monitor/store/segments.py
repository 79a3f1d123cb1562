"""Counts and fingerprints as they lie in the store: Arrow IPC streams, a row for each period."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.counting.counts import (
    PACKED,
    Counts,
    Facet,
    Packed,
    add_packed,
    fine_since,
    pack,
    text_of,
    with_moments,
)
from monitor.counting.ids import Fingerprints
from monitor.errors import InputError
from monitor.store.tables import segments

FIRST_REVISION = sa.func.coalesce(segments.c.first_revision, segments.c.revision)

_VERSION = b"schema"
"""The key under which a stream states its schema: 2 has moments, and 1, the default, has none."""
_FEW_CELLS = 100
"""So few are not worth compressing."""
_PLAIN = pa.ipc.IpcWriteOptions(use_threads=False)
_SMALLEST = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_QUICKEST = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
"""For segments of minutes: they are many and short-lived, and zstd takes long to start."""
_FEW_CELLS_FOR_NOW = 1000
"""Too few to compress in the present hour, which roll-up is about to write again."""
_READ = pa.ipc.IpcReadOptions(use_threads=False)


class SeriesKey(NamedTuple):
    """The counts that may be added to each other."""

    ledger: str
    facet: Facet
    meaning: str


class DamagedCountsError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "some of the stored counts are damaged; restore a backup, or take a period that holds"
            " all of them out with `fairmon counts delete` and load it again"
        )


def to_bytes(table: pa.Table | pa.RecordBatch, compress: bool = False) -> memoryview:
    return _stream(table, _SMALLEST if compress else _PLAIN)


def _stream(table: pa.Table | pa.RecordBatch, options: pa.ipc.IpcWriteOptions) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.RecordBatchStreamWriter(sink, table.schema, options=options) as writer:
        writer.write(table)
    return memoryview(sink.getvalue())


def from_bytes(payload: bytes) -> pa.Table:
    return pa.ipc.open_stream(payload, options=_READ).read_all()


def encode(counts: Packed, compress: bool, step: int = HOUR) -> memoryview:
    """`step` is the length of the buckets. Moments are left out where they are all zero."""
    compression = _QUICKEST if step == MINUTE else _SMALLEST
    if counts["squares"].to_numpy().any() or counts["sum"].to_numpy().any():
        counts = counts.replace_schema_metadata({_VERSION: b"2"})
    else:
        counts = counts.drop_columns(["sum", "squares"])
    return _stream(counts, compression if compress else _PLAIN)


def decode(payloads: Iterable[bytes]) -> Counts:
    """The segments' rows in the order given. Text stays packed, which is many times quicker."""
    tables = []
    for schema, alike in groupby(payloads, lambda p: p[: 8 + int.from_bytes(p[4:8], "little")]):
        try:
            table = from_bytes(b"".join(_spliced(schema, alike))).combine_chunks()
        except (pa.ArrowException, OSError, EOFError):
            raise DamagedCountsError from None
        version = (table.schema.metadata or {}).get(_VERSION, b"1")
        tables.append(with_moments(table) if version == b"1" else table.replace_schema_metadata())
    return pa.concat_tables(tables or [PACKED.empty_table()]).combine_chunks()


def _spliced(schema: bytes, payloads: Iterable[bytes]) -> Iterator[bytes | memoryview]:
    """Segments of one schema as one stream, since a small one's messages cost more than its rows.

    A segment is its schema, three dictionaries, its rows and an end marker. A dictionary that is
    the same as the last segment's need not be read again.
    """
    yield schema
    dictionaries = [b"none yet"] * 3
    for payload in payloads:
        start = len(schema)
        for column, last in enumerate(dictionaries):
            if not payload.startswith(last, start):
                rest = pa.BufferReader(memoryview(payload)[start:])
                pa.ipc.read_message(rest)
                dictionaries[column] = payload[start : start + rest.tell()]
                yield dictionaries[column]
            start += len(dictionaries[column])
        yield memoryview(payload)[start:-8]


def relabelled(counts: Packed, column: str, label: Callable[[str], str | None]) -> Packed:
    """Replaces the text in a column. Rows whose new text is None are dropped."""
    values = counts[column]
    old = values.dictionary.to_pylist()
    new = list(map(label, old))
    if new == old:
        return counts
    code_of = {text: code for code, text in enumerate(dict.fromkeys(new))}
    codes = values.indices
    if len(code_of) < len(new):
        codes = np.array([code_of[text] for text in new], np.int32)[codes.to_numpy()]
    texts = text_of(tuple("(dropped)" if text is None else text for text in code_of))
    place = PACKED.get_field_index(column)
    values = pa.DictionaryArray.from_arrays(codes, texts, safe=False)
    counts = counts.set_column(place, PACKED.field(place), values)
    return counts.filter(np.asarray(codes) != code_of[None]) if None in code_of else counts


def without_unused_text(part: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    """Some rows of a table keep its dictionaries, and so the values of all its other rows."""
    for place, field in enumerate(part.schema):
        if pa.types.is_dictionary(field.type):
            values = part.column(place).cast(pa.string()).cast(field.type)
            part = part.set_column(place, field, values)
    return part


def fingerprint_table(parts: Sequence[Fingerprints]) -> pa.Table:
    scopes = {scope: code for code, scope in enumerate({part.scope for part in parts})}
    codes = np.array([scopes[part.scope] for part in parts], np.int32)
    codes = codes.repeat([len(part.hashes) for part in parts])
    hashes = pa.array(np.concatenate([part.hashes for part in parts]))
    minutes = pa.array(np.concatenate([part.minutes for part in parts]))
    scope = pa.DictionaryArray.from_arrays(pa.array(codes), text_of(tuple(scopes)), safe=False)
    return pa.Table.from_arrays([hashes, minutes, scope], ["hash", "minute", "scope"])


def fingerprint_row(table: pa.Table) -> dict[str, Any]:
    """A row of `seen_ids`, but for `through` and `loaded`."""
    minutes = table["minute"].to_numpy()
    return {
        "size": len(table),
        "first": int(minutes.min()),
        "last": int(minutes.max()),
        "hashes": to_bytes(table, compress=len(table) > _FEW_CELLS),
    }


class _Period(NamedTuple):
    step: int
    """The length of its buckets."""
    start: int


def to_rows(
    series: SeriesKey, counts: Counts, now: float, names: Mapping[str, str] | None = None
) -> Iterator[dict[str, Any]]:
    """The rows but for `revision`, from counts in the buckets of `now`.

    `names` are those under which the attributes are stored, if they do not have them yet.
    """
    by_period = defaultdict(list)
    for piece in filter(len, pack(counts)):
        for period, first, last, part in _cut(piece, series.facet, now):
            by_period[period].append((first, last, part))
    for period, parts in by_period.items():
        firsts, lasts, pieces = zip(*parts, strict=True)
        piece = pieces[0] if len(pieces) == 1 else without_unused_text(pa.concat_batches(pieces))
        if names:
            piece = relabelled(piece, "attribute", lambda name: names.get(name) if name else "")
        is_open = period.step == MINUTE and now < period.start + HOUR
        compress = len(piece) > (_FEW_CELLS_FOR_NOW if is_open else _FEW_CELLS)
        yield {
            **series._asdict(),
            "step": period.step,
            "period": period.start,
            "first_bucket": min(firsts),
            "last_bucket": max(lasts),
            "cells": len(piece),
            "counts": encode(piece, compress, period.step),
            "hourly": None if is_open else _hourly(piece, period),
        }


def _hourly(piece: Packed, period: _Period) -> memoryview | None:
    """An hour's minutes as one bucket, if they are many enough for that to be quicker to read."""
    if period.step != MINUTE or len(piece) <= _FEW_CELLS_FOR_NOW:
        return None
    in_hour = piece.set_column(0, "time", pa.repeat(period.start, len(piece)))
    summed = add_packed(pa.Table.from_batches([in_hour]))
    return encode(summed, len(summed) > _FEW_CELLS, MINUTE)


def _cut(piece: Packed, facet: Facet, now: float) -> Iterator[tuple[_Period, int, int, Packed]]:
    """Each period, with its first and last bucket and its counts."""
    time = piece.column(0).to_numpy()
    first, last = int(time.min()), int(time.max())
    period = _period_of(first, facet, now)
    if period == _period_of(last, facet, now):
        yield period, first, last, piece
        return
    buckets = np.unique(time)
    by_period = defaultdict(list)
    for bucket in buckets.tolist():
        by_period[_period_of(bucket, facet, now)].append(bucket)
    number = np.searchsorted([starts[0] for starts in by_period.values()], time, side="right")
    if (number[1:] < number[:-1]).any():
        piece = piece.take(np.argsort(number, kind="stable"))
    edges = pairwise(np.bincount(number).cumsum().tolist())
    for (period, starts), (start, end) in zip(by_period.items(), edges, strict=True):
        yield period, starts[0], starts[-1], without_unused_text(piece.slice(start, end - start))


def _period_of(bucket: int, facet: Facet, now: float) -> _Period:
    hours_since, minutes_since = fine_since(facet, now)
    if bucket >= minutes_since:
        step, length = MINUTE, HOUR
    elif bucket >= hours_since:
        step, length = HOUR, WEEK if facet is Facet.TOTAL else DAY
    else:
        step, length = DAY, 4 * WEEK
    return _Period(step, bucket // length * length)
