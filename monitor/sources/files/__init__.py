"""The one reader of stored records: files, tables and queries.

`locations` finds the files that a path or URL stands for. Each is opened by the reader of its
format, which is known by the file's first bytes, whatever its name.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import pyarrow as pa

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.batch import Batch, concatenate
from monitor.sources.files.delimited import DelimitedReader
from monitor.sources.files.file import File, blamed_on, first_block
from monitor.sources.files.json_records import JsonReader, is_json
from monitor.sources.files.locations import AnyLocation, FileOrQuery, Location, parts_of
from monitor.sources.tables import locate, require, tidy, without_totals

__all__ = ["AnyLocation", "Location", "column_names", "parts_of", "read_files", "total_bytes"]

_DEFAULTS = FileOptions()
_QUERY_SIZE = 1000
"""Stands in for a query's bytes in the progress."""
_FEW_ROWS = 10_000

_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OLD_STATA = [bytes([version, order, 1, 0]) for version in range(104, 116) for order in (1, 2)]
_STATA = (b"<stata_dta>", *_OLD_STATA)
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


class Reader(Protocol):
    """An opened file in any format, or the result of a query."""

    names: list[str]
    """Of its columns, as they are written."""

    def batches(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        """Each batch, of those fields that it has, with the share that has been read."""


def read_files(
    sources: Iterable[AnyLocation],
    fields: Collection[str],
    options: FileOptions = _DEFAULTS,
    *,
    optional: Collection[str] = (),
    verbatim: Collection[str] = (),
    progress: Callable[[int, int], object] | None = None,
) -> Iterator[Batch]:
    """The sources' records, with columns named as in `fields` and `optional`.

    `-` is standard input. Every file must have each of `fields` that is not also `optional`.
    Numbers in the `verbatim` fields stay as written.
    `progress` is told the work done and its total.
    """
    parts = parts_of(sources)
    wanted, required = {*fields, *optional}, set(fields) - set(optional)
    sizes = [part.size if isinstance(part, File) else _QUERY_SIZE for part in parts]

    def rescan(field: str) -> Iterator[pa.Array]:
        for part in parts:
            for batch, _ in _read(part, options, {field}, required):
                yield from batch.columns.values()

    def batches() -> Iterator[Batch]:
        done, total = 0, sum(sizes)
        for part, size in zip(parts, sizes, strict=True):
            for batch, share in _read(part, options, wanted, required, verbatim):
                yield batch
                if progress:
                    progress(done + round(share * size), total)
            done += size

    for batch in _joining_small(batches()) if len(parts) > 1 else batches():
        yield replace(batch, rescan=rescan)


def column_names(source: AnyLocation, options: FileOptions = _DEFAULTS) -> list[str]:
    """In the first file's order, a repeated name as often as it stands. Nested JSON gives `a.b`."""
    part = parts_of([source])[0]
    with blamed_on(part):
        names = [name for name in map(tidy, _open(part, options, ()).names) if name]
    in_folders = part.folder_values if isinstance(part, File) else {}
    return names + [name for name in in_folders if not locate([name], names)]


def total_bytes(sources: Iterable[AnyLocation]) -> int | None:
    """The files' size as they are stored. None if a query is among them."""
    parts = parts_of(sources)
    sizes = [part.size for part in parts if isinstance(part, File)]
    return sum(sizes) if len(sizes) == len(parts) else None


def _read(
    part: FileOrQuery,
    options: FileOptions,
    wanted: set[str],
    required: set[str],
    verbatim: Collection[str] = (),
) -> Iterator[tuple[Batch, float]]:
    """The `wanted` columns. The `required` ones tell which sheet, and which row is the header."""
    in_folders = _in_folders(part, wanted | required)
    with blamed_on(part):
        reader = _open(part, options, required - in_folders.keys(), verbatim)
        # A column in the file wins over a folder of its name.
        constant = (wanted & in_folders.keys()) - locate(wanted, reader.names).keys()
        in_file = wanted - constant
        if not isinstance(reader, JsonReader):  # which knows its names only at the end
            require(required & in_file, reader.names)
        for number, (batch, share) in enumerate(reader.batches(in_file)):
            added = {field: _repeated(in_folders[field], batch.size) for field in constant}
            whole = replace(batch, columns={**batch.columns, **added})
            # A table that has totals is short enough for one batch.
            yield (without_totals(whole) if number == 0 else whole), share


def _joining_small(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Counting a batch has a fixed cost, which would be most of the work for small files."""
    held: list[Batch] = []
    rows = 0
    for batch in batches:
        ready = _joinable(batch) if batch.size < _FEW_ROWS else batch
        if held and (ready.size >= _FEW_ROWS or _types(ready) != _types(held[0])):
            yield concatenate(held)
            held, rows = [], 0
        held.append(ready)
        rows += ready.size
        if rows >= _FEW_ROWS:
            yield concatenate(held)
            held, rows = [], 0
    if held:
        yield concatenate(held)


def _joinable(batch: Batch) -> Batch:
    """Decodes dictionaries, which may hold more values together than their codes have room for."""
    columns = {
        field: column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        for field, column in batch.columns.items()
    }
    return Batch(batch.size, columns, batch.unreadable)


def _types(batch: Batch) -> dict[str, pa.DataType]:
    return {field: column.type for field, column in batch.columns.items()}


def _in_folders(part: FileOrQuery, fields: Collection[str]) -> dict[str, str | None]:
    """The value that the file's folders give each of these fields, if they give it one."""
    if not isinstance(part, File):
        return {}
    named = {**part.folder_values, **_variant_in(part.identity)}
    names, values = list(named), list(named.values())
    return {field: values[places[0]] for field, places in locate(fields, names).items()}


def _variant_in(path: str) -> dict[str, str]:
    """SageMaker captures into ENDPOINT/VARIANT/yyyy/mm/dd/hh. Its records name no variant."""
    found = re.search(r"([^/]+)/\d{4}/\d\d/\d\d/\d\d/[^/]+$", path)
    return {"event.variant": found[1]} if found else {}


def _repeated(value: str | None, size: int) -> pa.Array:
    if value is None:
        return pa.nulls(size, pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), pa.array([value], pa.string()))


def _open(
    part: FileOrQuery, options: FileOptions, fields: Collection[str], verbatim: Collection[str] = ()
) -> Reader:
    """The readers are imported here, since each brings a library that is slow to load."""
    if isinstance(part, Location):
        from monitor.sources.files.queries import open_query

        return open_query(part)
    with part.open_content() as file:
        start = file.read(16)
    if start.startswith(_PARQUET):
        from monitor.sources.files.typed import ParquetReader

        return ParquetReader(part)
    if start.startswith(_STATA):
        from monitor.sources.files.typed import StataReader

        return StataReader(part)
    if start.startswith(_WORKBOOKS):
        from monitor.sources.files.workbook import open_sheet

        return open_sheet(part, options, fields)
    for signs, what in _REFUSED.items():
        if start.startswith(signs):
            raise InputError(f"this is {what}")
    read_text = partial(part.text_blocks, options.encoding)
    if is_json(first_block(read_text)):
        return JsonReader(read_text, fields, verbatim)
    return DelimitedReader(read_text, options, fields, verbatim)
