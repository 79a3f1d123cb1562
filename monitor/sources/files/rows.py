"""Splits whole records into columns, and judges the rows that do not fit the table."""

import csv
import re
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.sources.batch import Batch
from monitor.sources.files.layout import Layout
from monitor.sources.files.quotes import BROKEN
from monitor.sources.frames import encode_repeats, in_one_piece
from monitor.sources.names import one_column
from monitor.sources.total_rows import TOTALS

ColumnsByPlace = dict[int, pa.Array]


class RowParser:
    """Safe to share among threads. A row is ragged if it has another width than the table."""

    def __init__(self, layout: Layout, places: Mapping[str, list[int]], pad: bool) -> None:
        """`places` are each field's columns. With `pad`, a row may lack its last cells."""
        self._layout = layout
        self._places = places
        self._pad = pad
        self._used = sorted({index for indexes in places.values() for index in indexes}) or [0]
        mark = re.escape(layout.delimiter)
        header = f" *{mark} *".join(f'"?{re.escape(name)} *"?' for name in layout.names)
        nothing = rf'(?:[ \t\xa0{mark}]|"")*+'
        self._filler = re.compile(rf"^(?:{header}|```|\x1a)?{nothing}\n", re.M | re.I)
        """Lines that are no records: empty ones, and the header again where files were joined."""

    def parse(self, records: bytes, is_last: bool) -> Batch:
        """`is_last` says that these records end the table, which is where totals stand."""
        columns, ragged = self._split(records)
        if self._may_hold_filler(columns, ragged):
            tidied = self._filler.sub("", records.decode()).encode()
            if len(tidied) < len(records):
                records = tidied
                columns, ragged = self._split(records)
        size = len(columns[self._used[0]]) + len(ragged)
        mended, unreadable = {}, {}
        for row, text in ragged.items():
            cells = self._cells(text)
            fault = self._fault(cells)
            if fault:
                unreadable[row] = fault
            else:
                mended[row] = cells
        if is_last and size > 1 and self._ends_in_totals(records):
            unreadable[size - 1] = "totals_row"
        if ragged or unreadable:
            columns = _in_file_order(columns, size, ragged, mended, unreadable)
        by_field = {
            field: one_column(field, [columns[index] for index in indexes])
            for field, indexes in self._places.items()
        }
        return Batch(size, by_field, unreadable)

    def _split(self, records: bytes) -> tuple[ColumnsByPlace, dict[int, str]]:
        """The used columns of the rows that have the table's width, and the text of the others."""
        ragged: dict[int, str] = {}

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(records or b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self._layout.width))),
                block_size=len(records) + 2,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                include_columns=list(map(str, self._used)),
                column_types={str(index): pa.string() for index in self._used},
            ),
        )
        columns = (encode_repeats(in_one_piece(cells)) for cells in table.columns)
        return dict(zip(self._used, columns, strict=True)), ragged

    def _may_hold_filler(self, columns: ColumnsByPlace, ragged: dict[int, str]) -> bool:
        """A quick test, which spares most blocks the slow search for filler."""
        if any(self._filler.match(f"{text}\n") for text in ragged.values()):
            return True
        suspects = None
        # Dictionaries come first, since their few values mostly settle it.
        for index in sorted(columns, key=lambda i: not pa.types.is_dictionary(columns[i].type)):
            name, column = self._layout.names[index], columns[index]
            spellings = pa.array(["", name, name.lower(), name.upper(), name.title()])
            values = getattr(column, "dictionary", column)
            like_filler = pc.is_in(pc.utf8_trim(values, " \t\xa0"), spellings)
            if not like_filler.true_count:
                return False
            if values is not column:
                like_filler = like_filler.take(column.indices)
            suspects = like_filler if suspects is None else pc.and_(suspects, like_filler)
            if not suspects.true_count:
                return False
        return True

    def _cells(self, record: str) -> list[str]:
        try:
            return next(csv.reader([record], delimiter=self._layout.delimiter))
        except csv.Error:  # a cell beyond the module's limit
            return [BROKEN]

    def _fault(self, cells: list[str]) -> str | None:
        """Why a ragged row cannot be trusted, or None if it can."""
        if cells[-1] == BROKEN:
            return "stray_quote"
        if len(cells) > self._layout.width:
            # Even if the surplus is empty, a stray separator may have shifted the cells.
            surplus = "".join(cells[self._layout.width :]).strip()
            return "long_row" if surplus or not self._pad else None
        return None if self._pad or len(cells) >= len(self._layout.names) else "short_row"

    def _ends_in_totals(self, records: bytes) -> bool:
        """Whether the last row begins with a label such as `Total`, and no other row does."""
        line = records.rstrip(b"\n").rpartition(b"\n")[2].decode()
        label = next(filter(None, map(str.strip, self._cells(line))), "")
        if not re.match(TOTALS, label):
            return False
        beginning = line[: line.find(label) + len(label)]
        return records.count(f"\n{beginning}".encode()) == 1


def _in_file_order(
    columns: ColumnsByPlace,
    size: int,
    ragged: Collection[int],
    mended: Mapping[int, list[str]],
    unreadable: Collection[int],
) -> ColumnsByPlace:
    """`columns` lack the ragged rows. Mended ones go back in place; unreadable ones are null."""
    regular = np.delete(np.arange(size), list(ragged))
    source = np.full(size, -1)
    source[regular] = np.arange(len(regular))
    source[list(mended)] = len(regular) + np.arange(len(mended))
    source[list(unreadable)] = -1
    order = pa.array(source, mask=source < 0)
    whole = {}
    for index, column in columns.items():
        more = [cells[index] if index < len(cells) else "" for cells in mended.values()]
        parts = [column.cast(pa.string()), pa.array(more, pa.string())]
        whole[index] = encode_repeats(pa.concat_arrays(parts).take(order))
    return whole
