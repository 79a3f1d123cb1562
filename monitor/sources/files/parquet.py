"""Parquet, a batch at a time and only in the columns that are used."""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from monitor.sources.batch import Batch
from monitor.sources.files.opening import Input
from monitor.sources.frames import BATCH_ROWS, flattened, names_in, pick, roots_of
from monitor.sources.names import require


class ParquetTable:
    def __init__(self, source: Input) -> None:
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
