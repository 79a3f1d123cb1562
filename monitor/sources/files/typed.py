"""Formats with typed columns, Parquet and Stata: a batch at a time, and only the used columns."""

import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files.opening import File
from monitor.sources.frames import BATCH_ROWS, flattened, names_in, pick, read_frame, roots_of
from monitor.sources.names import require


class ParquetTable:
    def __init__(self, source: File) -> None:
        self._source = source
        with source.seekable() as file:
            parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            self._schema = parquet.schema_arrow
            first = self._schema.empty_table()
            if any(pa.types.is_nested(kind) for kind in flattened(first).schema.types):
                batch = next(parquet.iter_batches(1000, use_threads=False), None)
                first = first if batch is None else pa.Table.from_batches([batch])
            self.names = names_in(flattened(first))

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        require(fields, self.names)
        wanted = {*fields, *optional}
        roots = sorted({self._schema.names[i] for i in roots_of(wanted, self._schema.names)})
        with self._source.seekable() as file:
            parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            done = 0
            for batch in parquet.iter_batches(BATCH_ROWS, columns=roots, use_threads=False):
                done += batch.num_rows
                columns = pick(flattened(pa.Table.from_batches([batch])), wanted, self.names)
                yield Batch(batch.num_rows, columns), done / parquet.metadata.num_rows


class StataTable:
    """Values are read as Stata shows them: by their labels, where they have any."""

    def __init__(self, source: File) -> None:
        self._source = source
        with self._reader() as reader:
            self.names = list(reader.variable_labels())

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        require(fields, self.names)
        with self._reader() as reader:
            for frame in reader:
                for batch in read_frame(frame, fields, optional=optional):
                    yield batch, 0

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        from pandas.io.stata import StataReader

        try:
            with self._source.seekable() as file, StataReader(file, chunksize=BATCH_ROWS) as reader:
                yield reader
        except (ValueError, struct.error) as error:
            raise InputError(
                f"this Stata file cannot be read ({error}): export it as CSV"
            ) from None
