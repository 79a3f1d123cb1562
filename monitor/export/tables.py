"""Counts and rows as files for a spreadsheet or a warehouse, a part at a time."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from monitor.config.durations import WEEK, Period
from monitor.config.model import Model
from monitor.counting.counts import KEYS, Facet, add
from monitor.counting.ledger import facets_of
from monitor.errors import InputError
from monitor.export.spreadsheet import write_csv
from monitor.stats.arrays import Floats
from monitor.store.store import Store

_SORTED_BYTES = 32 << 20
"""About so much is sorted in memory at a time."""

_AT_ONCE = 4 * WEEK


def write_table(path: Path, schema: pa.Schema, parts: Iterable[pa.Table], mode: int = 0o666) -> int:
    """Writes the whole file or none, and gives the number of rows."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"-o {path}: the name must end in .csv or .parquet")
    write = write_csv if path.suffix.lower() == ".csv" else _write_parquet
    with whole_or_not_at_all(path, mode) as file:
        return write(file, schema, parts)


@contextmanager
def whole_or_not_at_all(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(unfinished, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
        unfinished.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
    finally:
        unfinished.unlink(missing_ok=True)


def in_order(
    ranked: Iterable[tuple[pa.Table, Floats]], schema: pa.Schema, folder: Path
) -> Iterator[pa.Table]:
    """The rows, from the lowest rank to NaN. They wait in the folder, in files without a name."""
    with ExitStack() as files:
        unsorted, ranks = files.enter_context(TemporaryFile(dir=folder)), [np.empty(0)]
        with pa.ipc.new_stream(unsorted, schema) as stream:
            for table, its_ranks in ranked:
                stream.write_table(table)
                ranks.append(its_ranks)
        order = np.concatenate(ranks).argsort(kind="stable")
        places = np.empty(len(order), np.uint32)
        places[order] = np.arange(len(order), dtype=np.uint32)
        count = unsorted.tell() // _SORTED_BYTES + 1
        size = len(order) // count + 1
        del ranks, order
        piles = [files.enter_context(TemporaryFile(dir=folder)) for _ in range(count)]
        _deal(unsorted, places, piles, size)
        for number, pile in enumerate(piles):
            yield _read(pile).read_all().take(places[places // size == number].argsort())


def _deal(
    unsorted: IO[bytes], places: NDArray[np.uint32], piles: Sequence[IO[bytes]], size: int
) -> None:
    """The first pile gets the rows whose places are the first `size`, and so on."""
    batches, done = _read(unsorted), 0
    with ExitStack() as writing:
        streams = [writing.enter_context(pa.ipc.new_stream(one, batches.schema)) for one in piles]
        for batch in batches:
            numbers = places[done : done + len(batch)] // size
            done += len(batch)
            for number in np.unique(numbers).tolist():
                streams[number].write_batch(batch.filter(numbers == number))


def _read(file: IO[bytes]) -> pa.RecordBatchReader:
    file.seek(0)
    return pa.ipc.open_stream(file)


def _write_parquet(file: object, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    rows = 0
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for table in filter(len, tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def facet_named(name: str, models: Sequence[Model]) -> Facet:
    known = {facet: None for model in models for facet in facets_of(model)}
    for facet in (*known, Facet.REJECTED, Facet.DELAY):
        if facet == name:
            return facet
    raise InputError(f"--facet {name}: the settings give {', '.join(known)}, rejected and delay")


def export(store: Store, models: Sequence[Model], facet: Facet, period: Period, path: Path) -> int:
    """Gives the number of rows."""
    schema = _schema_of(facet)
    parts = (part for model in models for part in _in_parts(store, model, facet, period))
    return write_table(path, schema, (part.select(schema.names).cast(schema) for part in parts))


def _schema_of(facet: Facet) -> pa.Schema:
    texts = ["model", "attribute", "group", *(["level"] if facet is not Facet.TOTAL else [])]
    sums = ["n", "favorable", *(["sum", "squares"] if facet.has_moments else [])]
    return pa.schema(
        {"time": pa.timestamp("s", "UTC")}
        | dict.fromkeys(texts, pa.string())
        | dict.fromkeys(sums, pa.float64())
    )


def _in_parts(store: Store, model: Model, facet: Facet, period: Period) -> Iterator[pa.Table]:
    """A few weeks at a time, in order, with one row for each key."""
    start, end = period.bounds(model.timezone)
    first, last = store.span(model, facet) or (0, -1)
    end = min(end, last + 1)
    for part in range(math.ceil(max(start, first)), math.ceil(end), _AT_ONCE):
        counts = add([store.read_packed(model, facet, part, min(part + _AT_ONCE, end))])
        counts = counts.sort_by([(key, "ascending") for key in KEYS])
        yield counts.append_column("model", pa.repeat(model.name, len(counts)))
