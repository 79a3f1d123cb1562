"""Excel and OpenDocument workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from typing import Any, BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.files.delimited import DelimitedReader
from monitor.sources.files.file import File
from monitor.sources.tables import folded, locate

_MAX_UNPACKED = 1 << 30
"""A sheet is held in memory whole."""
_BLOCK_ROWS = 20_000
_COMMA_NUMBER = re.compile(r"[\W\d]*,\d[\W\d]*")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_Row = list[Any]
_Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of its first cell, and of its last."""


def open_sheet(source: File, options: FileOptions, fields: Collection[str]) -> DelimitedReader:
    """The sheet that the settings name, or else the only one that has the fields."""
    as_csv = options.model_copy(update={"delimiter": ","})
    readers, failures = {}, []
    for name, blocks in _sheets_as_csv(source, options).items():
        try:
            readers[name] = DelimitedReader(blocks.__iter__, as_csv, fields)
        except InputError as error:
            failures.append(f"sheet {name!r}: {error}")
    if not readers:
        raise InputError(failures[0] if failures else "it is empty")

    def fit(name: str) -> tuple[int, bool]:
        columns = readers[name].names
        return len(locate(fields, columns)), len(columns) > 1

    best = max(map(fit, readers))
    fitting = [name for name in readers if fit(name) == best]
    has_all_fields = best[0] == len(set(fields))
    if len(fitting) > 1 and has_all_fields:
        raise InputError(
            f"the sheets {', '.join(map(repr, fitting))} could each be meant:"
            " set files.sheet (--sheet) to one"
        )
    return readers[fitting[0]]


@lru_cache(maxsize=1)  # a command opens a file several times, and unpacking it is most of the work
def _sheets_as_csv(source: File, options: FileOptions) -> dict[str, list[tuple[bytes, float]]]:
    """By name, each sheet that holds anything, in the blocks that `ReadText` gives."""
    try:
        with source.open_seekable() as file:
            _refuse_too_large(file)
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
            sheets = {}
            for name in _chosen(workbook.sheet_names, options.sheet):
                rows = _unmerged(*_sheet(workbook, name, file))
                blocks = list(_as_csv(rows, options.decimal == "comma"))
                sheets[name] = [(text, done / len(blocks)) for done, text in enumerate(blocks, 1)]
        return {name: blocks for name, blocks in sheets.items() if blocks}
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(
            f"this is no readable workbook ({error}); if it is a zip archive, unpack it"
        ) from None


def _refuse_too_large(file: BinaryIO) -> None:
    packed = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
    if sum(part.file_size for part in packed) > _MAX_UNPACKED:
        raise InputError("workbooks are limited to 1 GiB unpacked: save it as CSV")


def _chosen(names: list[str], stated: str | None) -> list[str]:
    chosen = [name for name in names if not stated or folded(name) == folded(stated)]
    if not chosen:
        listed = ", ".join(map(repr, names))
        raise InputError(f"there is no sheet {stated!r}; the sheets are {listed}")
    return chosen


def _sheet(
    workbook: CalamineWorkbook, name: str, file: BinaryIO
) -> tuple[CalamineSheet, list[_Range]]:
    """The sheet, and its merged cells."""
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        return sheet, sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        return sheet, _merged_in_opendocument(zipfile.ZipFile(file).read("content.xml"), name)


def _merged_in_opendocument(content: bytes, sheet: str) -> list[_Range]:
    """The cells that span several rows, which the library cannot tell."""
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return []
    merged, top = [], 0
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag == f"{_ODS}table-row":
            left = 0
            for cell in element:
                bottom = top + _ods_number(cell, "rows-spanned") - 1
                if bottom > top:
                    merged.append(((top, left), (bottom, left)))
                left += _ods_number(cell, "columns-repeated")
            top += _ods_number(element, "rows-repeated")
            element.clear()
        elif element.tag == f"{_ODS}table":
            if element.get(f"{_ODS}name") == sheet:
                break
            merged, top = [], 0
    return merged


def _ods_number(element: ElementTree.Element, name: str) -> int:
    number = element.get(f"{_ODS}number-{name}", "1")
    return int(number) if number.isdecimal() else 1


def _unmerged(sheet: CalamineSheet, merged: list[_Range]) -> Iterator[_Row]:
    """The rows. A label that is merged over several of them stands in each."""
    if sheet.start is None:
        return
    _, first_column = sheet.start
    starting_in: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, left), (bottom, _) in merged:
        starting_in[top].append((left - first_column, bottom))
    spanning: dict[int, tuple[Any, int]] = {}
    for number, row in enumerate(sheet.iter_rows()):
        for column, (label, bottom) in spanning.items():
            if number <= bottom:
                row[column] = label
        for column, bottom in starting_in.pop(number, ()):
            if 0 <= column < len(row):
                spanning[column] = row[column], bottom
        yield row


def _as_csv(rows: Iterator[_Row], has_decimal_commas: bool) -> Iterator[bytes]:
    while block := list(islice(rows, _BLOCK_ROWS)):
        has_decimal_commas = has_decimal_commas or _has_decimal_commas(block)
        text = io.StringIO()
        shown = ([_as_shown(cell, has_decimal_commas) for cell in row] for row in block)
        csv.writer(text, lineterminator="\n").writerows(shown)
        yield text.getvalue().encode()


def _has_decimal_commas(rows: Iterable[_Row]) -> bool:
    """Whether a number was typed as text, with a comma."""
    with_commas = (cell for row in rows for cell in row if type(cell) is str and "," in cell)
    return any(map(_COMMA_NUMBER.fullmatch, with_commas))


def _as_shown(cell: Any, beside_decimal_commas: bool) -> Any:
    if type(cell) is str:
        return cell.replace("\r", " ")
    if type(cell) is float:
        # Fifteen digits are all that a spreadsheet shows; beyond them 0.7 may be 0.6999...
        number = f"{cell:.15g}"
        if beside_decimal_commas and number[-4:-3] == "." and "e" not in number:
            return f"{number}0"  # or 1.234 would be read as a thousand
        return number
    if type(cell) is timedelta:
        return str(timedelta(seconds=round(cell.total_seconds())))
    return cell
