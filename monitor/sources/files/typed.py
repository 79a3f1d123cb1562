"""Formats with typed columns, Parquet and Stata: a batch at a time, and only the used columns."""

import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files.file import File
from monitor.sources.tables import (
    BATCH_ROWS,
    columns_for,
    flattened,
    has_few_values,
    names_in,
    read_frame,
    roots_of,
)

_FIRST_ROWS = 1000
_TEXT = (pa.string(), pa.large_string())


class ParquetReader:
    def __init__(self, source: File) -> None:
        self._source = source
        with source.open_seekable() as file:
            parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            self._metadata, self._schema = parquet.metadata, parquet.schema_arrow
            first = flattened(self._schema.empty_table())
            if any(map(pa.types.is_nested, first.schema.types)):  # only rows show what those hold
                first = flattened(self._first_rows(parquet, self._schema.names))
            self.names = names_in(first)

    def batches(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        names = self._schema.names
        roots = sorted({names[index] for index in roots_of(fields, names)})
        with self._source.open_seekable() as file:
            reopen = partial(pq.ParquetFile, file, metadata=self._metadata, pre_buffer=False)
            repeating = self._repeating_text(reopen(buffer_size=1 << 16), roots)
            parquet = reopen(buffer_size=1 << 20, read_dictionary=repeating)
            done = 0
            for batch in parquet.iter_batches(BATCH_ROWS, columns=roots, use_threads=False):
                done += batch.num_rows
                table = flattened(pa.Table.from_batches([batch]))
                columns = columns_for(fields, table, self.names)
                yield Batch(batch.num_rows, columns), done / self._metadata.num_rows

    def _repeating_text(self, parquet: pq.ParquetFile, names: list[str]) -> list[str]:
        """The text columns of few values, which are quickest to read and count as dictionaries."""
        text = [each.name for each in self._schema if each.name in names and each.type in _TEXT]
        if not text or self._metadata.num_rows < 10 * _FIRST_ROWS:
            return []
        first = self._first_rows(parquet, text)
        columns = zip(first.column_names, first.columns, strict=True)
        return [name for name, column in columns if has_few_values(column)]

    def _first_rows(self, parquet: pq.ParquetFile, names: list[str]) -> pa.Table:
        for batch in parquet.iter_batches(_FIRST_ROWS, columns=names, use_threads=False):
            return pa.Table.from_batches([batch])
        return self._schema.empty_table()


class StataReader:
    """Values are read as Stata shows them: by their labels, where they have any."""

    def __init__(self, source: File) -> None:
        self._source = source
        with self._reader() as reader:
            self.names = list(reader.variable_labels())

    def batches(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        with self._reader() as reader:
            for frame in reader:
                for batch in read_frame(frame, (), optional=fields):
                    yield batch, 0

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        try:
            with (
                self._source.open_seekable() as file,
                pd.read_stata(file, chunksize=BATCH_ROWS) as reader,
            ):
                yield reader
        except (ValueError, struct.error) as error:
            message = f"this Stata file cannot be read ({error}): export it as CSV"
            raise InputError(message) from None
