"""Excel and OpenDocument workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import re
import zipfile
from collections import defaultdict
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
_COMMA_NUMBER = re.compile(r"[\W\d]*,\d[\W\d]*")


def open_sheet(source: File, options: FileOptions, fields: Collection[str]) -> DelimitedTable:
    """The sheet that the settings name, or else the only one that has the fields."""
    as_csv = options.model_copy(update={"delimiter": ","})
    tables, failures = {}, []
    for name, sheet in _sheets(source, options.sheet):
        try:
            tables[name] = DelimitedTable(partial(_as_text, sheet, options), as_csv, fields)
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
            is_ods = b"opendocument" in file.read(100)  # the library cannot read its merged cells
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        wanted = [name for name in names if not chosen or folded(name) == folded(chosen)]
        if not wanted:
            raise InputError(
                f"there is no sheet {chosen!r}; the sheets are {', '.join(map(repr, names))}"
            )
        for name in wanted:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
            if sheet.height:
                yield name, sheet
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"this is no readable workbook ({error}); if it is a zip archive, unpack it"
        ) from None


def _as_text(sheet: CalamineSheet, options: FileOptions) -> Iterator[tuple[str, float]]:
    rows, done, commas = _unmerged(sheet), 0, options.decimal == "comma"
    while block := list(islice(rows, _BLOCK_ROWS)):
        text = io.StringIO()
        typed = (cell for row in block for cell in row if type(cell) is str and "," in cell)
        commas = commas or any(map(_COMMA_NUMBER.fullmatch, typed))
        shown = ([_as_shown(cell, commas) for cell in row] for row in block)
        csv.writer(text, lineterminator="\n").writerows(shown)
        done += len(block)
        yield text.getvalue(), min(done / sheet.height, 1)


def _unmerged(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """A label that is merged over several rows stands in each of them."""
    try:
        ranges = sheet.merged_cell_ranges
    except CalamineError:  # OpenDocument
        ranges = []
    first_column = sheet.start[1] if sheet.start else 0
    last_rows: dict[int, dict[int, int]] = defaultdict(dict)
    for (top, left), (bottom, _) in ranges:
        last_rows[top][left - first_column] = bottom
    spanning: dict[int, tuple[Any, int]] = {}
    for number, row in enumerate(sheet.iter_rows()):
        for column, (label, bottom) in spanning.items():
            if number <= bottom:
                row[column] = label
        for column, bottom in last_rows.pop(number, {}).items():
            if 0 <= column < len(row):
                spanning[column] = row[column], bottom
        yield row


def _as_shown(cell: Any, beside_commas: bool) -> Any:
    if isinstance(cell, float):
        # Fifteen digits are all that a spreadsheet shows; beyond them 0.7 may be 0.6999...
        number = f"{cell:.15g}"
        like_thousands = beside_commas and number[-4:-3] == "." and "e" not in number
        return f"{number}0" if like_thousands else number
    if isinstance(cell, timedelta):
        return str(timedelta(seconds=round(cell.total_seconds())))
    return cell.replace("\r", " ") if isinstance(cell, str) else cell
