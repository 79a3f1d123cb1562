"""The one reader of files. A format is known by its content, whatever the file's name."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Protocol

import pyarrow as pa

from monitor.config.reading import FileOptions
from monitor.sources.batch import Batch
from monitor.sources.files.delimited import DelimitedTable
from monitor.sources.files.json_records import JsonTable, is_json
from monitor.sources.files.opening import Input, blamed_on, expand
from monitor.sources.names import tidy

__all__ = ["column_names", "expand", "open_bytes", "read_files"]

_DEFAULTS = FileOptions()
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Table(Protocol):
    """A file in any format."""

    names: list[str]

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        """Each batch, with the share of the file that has been read."""


def read_files(
    paths: Iterable[Path | str],
    fields: Collection[str],
    options: FileOptions = _DEFAULTS,
    *,
    optional: Collection[str] = (),
    progress: Callable[[int, int], object] | None = None,
) -> Iterator[Batch]:
    """The files' records, with columns named as in `fields` and `optional`.

    `-` is standard input. Every file must have each of `fields` that is not also `optional`.
    `progress` is told the bytes done and their total.
    """
    sources = [_input(path) for path in expand(paths)]
    required = set(fields) - set(optional)
    wanted = {*fields, *optional}
    done, total = 0, sum(source.size for source in sources)

    def batches(source: Input, chosen: Collection[str]) -> Iterator[tuple[Batch, float]]:
        with blamed_on(source.path):
            table = _open(source, options, required)
            yield from table.batches(required.intersection(chosen), chosen)

    def rescan(field: str) -> Iterator[pa.Array]:
        for source in sources:
            for batch, _ in batches(source, [field]):
                yield from batch.columns.values()

    for source in sources:
        for batch, share in batches(source, wanted):
            yield replace(batch, rescan=rescan)
            if progress:
                progress(done + round(share * source.size), total)
        done += source.size


def column_names(path: Path | str, options: FileOptions = _DEFAULTS) -> list[str]:
    """In the file's order, a repeated name as often as it stands. Nested JSON gives `a.b`."""
    source = _input(expand([path])[0])
    with blamed_on(source.path):
        return [name for name in map(tidy, _open(source, options, ()).names) if name]


def open_bytes(path: Path | str) -> BinaryIO:
    """The file's content, decompressed. Standard input too can be opened any number of times."""
    source = _input(Path(path))
    return source.decompressed(source.stored())


def _input(path: Path) -> Input:
    with blamed_on(path):
        return Input(path)


def _open(source: Input, options: FileOptions, fields: Collection[str]) -> Table:
    with source.decompressed(source.stored()) as file:
        start = file.read(5)
    if start == b"PAR1\x15":
        from monitor.sources.files.parquet import ParquetTable

        return ParquetTable(source)
    if start.startswith(_WORKBOOKS):
        from monitor.sources.files.workbook import open_sheet

        return open_sheet(source, options, fields)
    text = partial(source.text, options.encoding)
    if is_json(next(text(), ("", 0))[0]):
        return JsonTable(text)
    return DelimitedTable(text, options, fields)
