"""CSV and its kin, a block at a time. Cells stay text: counting decides what they mean."""

import csv
import re
from collections.abc import Callable, Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.config.reading import FileOptions
from monitor.sources.batch import Batch
from monitor.sources.files.decimals import DecimalMarks
from monitor.sources.files.layout import find_layout
from monitor.sources.files.quotes import BROKEN, RecordCutter
from monitor.sources.names import agreed, locate, require

Text = Callable[[], Iterator[tuple[str, float]]]

_TOTALS = re.compile(r"(grand )?(totals?|sum)\W*", re.IGNORECASE)


class DelimitedTable:
    def __init__(self, text: Text, options: FileOptions, fields: Collection[str]) -> None:
        self._text = text
        self._options = options
        self._layout = layout = find_layout(next(text(), ("", 0))[0], options, fields)
        self.names = layout.names
        mark = re.escape(layout.delimiter)
        nothing = rf'(?:[ \t{mark}]|\xa0|"")*+'
        names = f" *{mark} *".join(f'"?{re.escape(name)} *"?' for name in layout.names)
        self._filler = re.compile(rf"^(?:\ufeff?{names}|```|\x1a)?{nothing}\n", re.M | re.I)

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        require(fields, self.names)

        def rescan(field: str) -> Iterator[pa.Array]:
            return (batch.columns[field] for batch, _ in self._as_written([field]))

        marks = DecimalMarks(self._options.decimal, self._layout.delimiter == ";", rescan)
        for batch, share in self._as_written({*fields, *optional}):
            yield Batch(batch.size, marks.with_points(batch.columns), batch.unreadable), share

    def _as_written(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        places = locate(fields, self.names)
        used = sorted({index for twins in places.values() for index in twins}) or [0]
        for records, share, ending in self._blocks():
            columns, unreadable = self._parse(records, used, ending)
            if size := len(columns[used[0]]):
                named = {f: agreed(f, [columns[i] for i in twins]) for f, twins in places.items()}
                yield Batch(size, named, unreadable), share

    def _blocks(self) -> Iterator[tuple[bytes, float, str | None]]:
        """Whole records. The last block comes with the file's last character."""
        cutter = RecordCutter(self._layout.delimiter, self._layout.width)
        blocks = self._text()
        head, share = next(blocks)
        text = head[self._layout.start :].encode()
        for following, next_share in blocks:
            records, rest = cutter.cut(text, last=False)
            yield records, share, None
            text, share = rest + following.encode(), next_share
        ending = "\n" if text.endswith(b"\n") else ""
        yield cutter.cut(text if ending else text + b"\n", last=True)[0], share, ending

    def _parse(
        self, records: bytes, used: list[int], ending: str | None
    ) -> tuple[dict[int, pa.Array], dict[int, str]]:
        columns, ragged = self._split(records, used)
        if ragged or ending is not None or self._may_hold_filler(columns):
            tidied = self._filler.sub("", records.decode()).encode()
            if len(tidied) < len(records):
                records = tidied
                columns, ragged = self._split(records, used)
        size = len(columns[used[0]]) + len(ragged)
        last = size - 1 if ending is not None else None
        mended, unreadable = {}, {}
        for row, text in ragged.items():
            cells = self._cells(text)
            if fault := self._fault(cells, used[-1], ending if row == last else None):
                unreadable[row] = fault
            else:
                mended[row] = cells
        if last and self._is_totals(records):
            unreadable[last] = "totals_row"
            mended.pop(last, None)
        if not ragged and not unreadable:
            return columns, {}
        regular = np.delete(np.arange(size), list(ragged))
        source = np.full(size, -1)
        source[[*regular, *mended]] = np.arange(len(regular) + len(mended))
        source[list(unreadable)] = -1
        order = pa.array(source, mask=source < 0)
        for index, column in columns.items():
            more = [cells[index] if index < len(cells) else "" for cells in mended.values()]
            columns[index] = pa.concat_arrays([column, pa.array(more, pa.string())]).take(order)
        return columns, unreadable

    def _split(self, records: bytes, used: list[int]) -> tuple[dict[int, pa.Array], dict[int, str]]:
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
                include_columns=list(map(str, used)),
                column_types={str(index): pa.string() for index in used},
            ),
        )
        arrays = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        return dict(zip(used, arrays, strict=True)), ragged

    def _may_hold_filler(self, columns: dict[int, pa.Array]) -> bool:
        """Whether a row is empty, or the header again, in every column that was read."""
        rows = None
        for index, column in reversed(columns.items()):
            cells = pc.utf8_trim(column if rows is None else column.take(rows), " \t\xa0\ufeff")
            name = self.names[index]
            spellings = pa.array(["", name, name.lower(), name.upper()])
            found = pc.indices_nonzero(pc.is_in(cells, spellings))
            rows = found if rows is None else rows.take(found)
            if not len(rows):
                return False
        return True

    def _cells(self, record: str) -> list[str]:
        try:
            return next(csv.reader([record], delimiter=self._layout.delimiter))
        except csv.Error:  # a cell beyond the module's limit
            return [BROKEN]

    def _fault(self, cells: list[str], last_used: int, ending: str | None) -> str | None:
        """Why a row of another width cannot be trusted. `ending` is given for the last row."""
        if cells[-1] == BROKEN:
            return "stray_quote"
        if len(cells) > self._layout.width:
            # With its last cell empty, the row may have been shifted by a stray separator.
            blank_beyond = not "".join(cells[self._layout.width :]).strip()
            return None if blank_beyond and self._options.short_rows == "pad" else "long_row"
        if len(cells) >= len(self.names):
            return None
        if ending == "":  # the file may have been cut off inside this row's last cell
            return None if last_used < len(cells) - 1 else "short_row"
        whole = self._options.short_rows == "pad" or (ending and len(cells) > 1)
        return None if whole else "short_row"

    def _is_totals(self, records: bytes) -> bool:
        line = records.rstrip(b"\n").rpartition(b"\n")[2].decode()
        first = next(filter(None, map(str.strip, self._cells(line))), "")
        return bool(_TOTALS.fullmatch(first)) and records.count(first.encode()) == 1
