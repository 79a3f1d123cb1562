"""The one reader of stored records: files, tables and queries.

A file's format is known by its content, whatever its name.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import pyarrow as pa

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files.delimited import DelimitedTable
from monitor.sources.files.json_records import JsonTable, is_json
from monitor.sources.files.locations import Location, Part, Source, parts_of
from monitor.sources.files.opening import File, blamed_on, path_of
from monitor.sources.frames import without_totals
from monitor.sources.names import locate, tidy

__all__ = [
    "File",
    "Location",
    "Part",
    "Source",
    "blamed_on",
    "column_names",
    "parts_of",
    "path_of",
    "read_files",
    "total_bytes",
]

_DEFAULTS = FileOptions()
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STATA = (b"<stata_dta>", *(bytes([v, order, 1, 0]) for v in range(104, 116) for order in (1, 2)))
_EXPORT = "export it as CSV or Parquet"
_REFUSED = {
    (b"$FL2", b"$FL3"): f"an SPSS file: {_EXPORT}",
    (bytes(12) + b"\xc2\xea\x81\x60", b"HEADER RECORD***"): f"a SAS file: {_EXPORT}",
    (b"RDX2\n", b"RDX3\n", b"X\n\x00\x00"): f"an R data file: {_EXPORT}",
    (b"ARROW1", b"ORC\x11", b"ORC\n", b"Obj\x01"): f"an Arrow, ORC or Avro file: {_EXPORT}",
    (b"\x80\x04\x95", b"\x80\x05\x95", b"\x89HDF"): f"a pickle or HDF5 file: {_EXPORT}",
    (b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!"): "an xz, 7z or RAR archive: unpack it",
    (b"SQLite format 3",): "a SQLite database: name it as sqlite:///PATH, with --query",
}


class InputTable(Protocol):
    """A file in any format, or the result of a query."""

    names: list[str]

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        """Each batch, with the share of the whole that has been read."""


def read_files(
    sources: Iterable[Source],
    fields: Collection[str],
    options: FileOptions = _DEFAULTS,
    *,
    optional: Collection[str] = (),
    verbatim: Collection[str] = (),
    progress: Callable[[int, int], object] | None = None,
) -> Iterator[Batch]:
    """The sources' records, with columns named as in `fields` and `optional`.

    `-` is standard input. Every file must have each of `fields` that is not also `optional`.
    JSON numbers in the `verbatim` fields stay as written.
    `progress` is told the work done and its total.
    """
    parts = parts_of(sources)
    required = set(fields) - set(optional)
    sizes = [part.size if isinstance(part, File) else 1000 for part in parts]
    done, total = 0, sum(sizes)

    def rescan(field: str) -> Iterator[pa.Array]:
        for part in parts:
            for batch, _ in _read(part, options, required, [field]):
                yield from batch.columns.values()

    for part, size in zip(parts, sizes, strict=True):
        for batch, share in _read(part, options, required, {*fields, *optional}, verbatim):
            yield replace(batch, rescan=rescan)
            if progress:
                progress(done + round(share * size), total)
        done += size


def column_names(source: Source, options: FileOptions = _DEFAULTS) -> list[str]:
    """In the first file's order, a repeated name as often as it stands. Nested JSON gives `a.b`."""
    part = parts_of([source])[0]
    with blamed_on(part):
        names = [name for name in map(tidy, _open(part, options, ()).names) if name]
    in_folders = part.folder_values if isinstance(part, File) else {}
    return names + [name for name in in_folders if not locate([name], names)]


def total_bytes(sources: Iterable[Source]) -> int | None:
    """As stored. None if a query is among them."""
    parts = parts_of(sources)
    sizes = [part.size for part in parts if isinstance(part, File)]
    return sum(sizes) if len(sizes) == len(parts) else None


def _read(
    part: Part,
    options: FileOptions,
    required: set[str],
    wanted: Collection[str],
    verbatim: Collection[str] = (),
) -> Iterator[tuple[Batch, float]]:
    values = part.folder_values if isinstance(part, File) else {}
    places = locate({*required, *wanted}, list(values))
    with blamed_on(part):
        table = _open(part, options, required - set(places), verbatim)
        constants = {
            field: list(values.values())[places[field][0]]
            for field in wanted
            if field in places and not locate([field], table.names)
        }
        inside = set(wanted) - set(constants)
        for number, (batch, share) in enumerate(table.batches(required & inside, inside)):
            columns = {field: _repeated(value, batch.size) for field, value in constants.items()}
            whole = replace(batch, columns={**batch.columns, **columns})
            # Only a table that fits in one batch can be added up.
            yield whole if number else without_totals(whole), share


def _repeated(value: str | None, size: int) -> pa.Array:
    if value is None:
        return pa.nulls(size, pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), pa.array([value], pa.string()))


def _open(
    part: Part, options: FileOptions, fields: Collection[str], verbatim: Collection[str] = ()
) -> InputTable:
    """The readers are imported here, since each brings a library that is slow to load."""
    if isinstance(part, Location):
        from monitor.sources.files.queries import open_query

        return open_query(part)
    with part.content() as file:
        start = file.read(16)
    if start.startswith(b"PAR1\x15"):
        from monitor.sources.files.typed import ParquetTable

        return ParquetTable(part)
    if start.startswith(_STATA):
        from monitor.sources.files.typed import StataTable

        return StataTable(part)
    if start.startswith(_WORKBOOKS):
        from monitor.sources.files.workbook import open_sheet

        return open_sheet(part, options, fields)
    for signs, what in _REFUSED.items():
        if start.startswith(signs):
            raise InputError(f"this is {what}")
    text = partial(part.text, options.encoding)
    if is_json(next(text(), ("", 0))[0]):
        return JsonTable(text, fields, verbatim)
    return DelimitedTable(text, options, fields)
