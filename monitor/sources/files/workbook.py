"""Excel and OpenDocument workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.files.delimited import DelimitedTable
from monitor.sources.files.opening import File
from monitor.sources.names import folded, locate

MAX_UNPACKED = 1 << 30
"""A sheet is held in memory whole."""
_BLOCK_ROWS = 20_000


def open_sheet(source: File, options: FileOptions, fields: Collection[str]) -> DelimitedTable:
    """The sheet that the settings name, or else the only one that has the fields."""
    as_csv = options.model_copy(update={"delimiter": ","})
    tables, failures = {}, []
    for name, sheet in _sheets(source, options.sheet):
        try:
            tables[name] = DelimitedTable(partial(_as_text, sheet), as_csv, fields)
        except InputError as error:
            failures.append(InputError(f"sheet {name!r}: {error}"))
    if not tables:
        raise failures[0] if failures else InputError("it is empty")

    def fit(name: str) -> tuple[int, bool]:
        return len(locate(fields, tables[name].names)), len(tables[name].names) > 1

    best = max(map(fit, tables))
    first, *others = (name for name in tables if fit(name) == best)
    if others and best[0] == len(set(fields)):
        raise InputError(
            f"the sheets {', '.join(map(repr, [first, *others]))} could each be meant:"
            " set files.sheet (--sheet) to one"
        )
    return tables[first]


def _sheets(source: File, chosen: str | None) -> Iterator[tuple[str, CalamineSheet]]:
    try:
        with source.seekable() as file:
            if zipfile.is_zipfile(file):
                unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
                if unpacked > MAX_UNPACKED:
                    raise InputError("workbooks are limited to 1 GiB unpacked: save it as CSV")
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        wanted = [name for name in names if not chosen or folded(name) == folded(chosen)]
        if not wanted:
            raise InputError(
                f"there is no sheet {chosen!r}; the sheets are {', '.join(map(repr, names))}"
            )
        for name in wanted:
            sheet = workbook.get_sheet_by_name(name)
            if sheet.height:
                yield name, sheet
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"this is no readable workbook ({error}); if it is a zip archive, unpack it"
        ) from None


def _as_text(sheet: CalamineSheet) -> Iterator[tuple[str, float]]:
    rows, done = sheet.iter_rows(), 0
    while block := list(islice(rows, _BLOCK_ROWS)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_as_shown, row) for row in block)
        done += len(block)
        yield text.getvalue(), min(done / sheet.height, 1)


def _as_shown(cell: Any) -> Any:
    if isinstance(cell, float):
        # Fifteen digits are all that a spreadsheet shows; beyond them 0.7 may be 0.6999...
        number = f"{cell:.15g}"
        return f"{number}0" if number[-4:-3] == "." and "e" not in number else number
    if isinstance(cell, timedelta):
        return str(timedelta(seconds=round(cell.total_seconds())))
    return cell.replace("\r", " ") if isinstance(cell, str) else cell
