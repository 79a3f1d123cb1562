"""CSV and its kin, a block at a time: cut into records, and split into columns of text."""

import csv
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.batch import MAX_RECORD_BYTES, Batch
from monitor.sources.files.file import ReadText, first_block
from monitor.sources.files.layout import Layout, find_layout
from monitor.sources.tables import TOTALS, encode_repeats, in_one_piece, locate, one_column

BROKEN = "\x00broken"
"""Ends the row, too long for any table, that stands in for a line with a stray quote."""

ColumnsByPlace = dict[int, pa.Array]

_SPACE = "[ '\u2019\xa0\u202f]"
_UNITS = r"[%\p{Sc}\pZ]*"
_SIGN = "[-+\N{MINUS SIGN}]?"
_FIRST_GROUP = r"[1-9]\d{0,2}"
_SPACED_DIGITS = rf"{_FIRST_GROUP}(?:{_SPACE}\d{{3}})+"

_PARSERS = 2
"""Threads. With more, counting could not keep up."""
_TAIL = 1 << 16
"""A shorter block joins the one before it, so that the last block holds the last row."""


class RecordCutter:
    """Parsers let a quote that never closes swallow the rows after it. Here it spoils one line."""

    def __init__(self, delimiter: str, width: int) -> None:
        self._delimiter = ord(delimiter)
        self._broken = f"{delimiter * width}{BROKEN}\n".encode()
        mark = re.escape(delimiter)
        space = "" if delimiter == " " else " *+"
        opened = r'"(?:[^"]++|"")*+'
        bare = rf'(?!")[^{mark}\n]*+'
        cell = rf'{space}(?:{opened}"{space}|{bare})'
        earlier_cells = rf"(?:{cell}{mark}){{0,{2 * width + 8}}}+"
        self._record = re.compile(rf"{earlier_cells}{cell}\n".encode())
        self._unfinished = re.compile(rf"{earlier_cells}{space}{opened}\Z".encode())
        self._cell = re.compile(rf'{space}(?:({opened}"){space}|({bare}))([{mark}\n])'.encode())

    def cut(self, text: bytes, last: bool) -> tuple[bytes, bytes]:
        """The whole records, tidied for a parser, and the rest. The last text must end its line."""
        end = text.rfind(b"\n") + 1
        if len(text) - end > MAX_RECORD_BYTES:
            raise InputError(f"a row is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB")
        lines = text[:end]
        if b'"' not in lines or self._well_quoted(lines):
            return lines, text[end:]
        records, done = [], 0
        while (quote := lines.find(b'"', done)) >= 0:
            line_start = max(lines.rfind(b"\n", done, quote) + 1, done)
            records.append(lines[done:line_start])
            record = self._record.match(lines, line_start)
            may_go_on = not last and end - line_start < MAX_RECORD_BYTES
            if record:
                records.append(self._without_spaces_around_quotes(record[0]))
                done = record.end()
            elif may_go_on and self._unfinished.match(lines, line_start):
                return b"".join(records), text[line_start:]
            else:
                records.append(self._broken)
                done = lines.index(b"\n", line_start) + 1
        return b"".join([*records, lines[done:]]), text[end:]

    def _without_spaces_around_quotes(self, record: bytes) -> bytes:
        return self._cell.sub(rb"\1\2\3", record) if b' "' in record else record

    def _well_quoted(self, lines: bytes) -> bool:
        """Whether quotes open only at a cell's start, and close only at its end.

        Most files with quotes pass, so this must be quick: each byte is a bit in a 64-bit word.
        """
        characters = np.frombuffer(lines, np.uint8)
        quotes = _bits(characters == ord('"'))
        edges = quotes | _bits(characters == self._delimiter) | _bits(characters == ord("\n"))
        # A running XOR, within each word and then across them, marks what follows an opening quote.
        inside = quotes.copy()
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        open_at_end = np.bitwise_xor.accumulate(inside >> 63)
        inside[1:] ^= -open_at_end[:-1]
        after_edge = (edges << 1) | (np.roll(edges, 1) >> 63)
        after_edge[0] |= 1
        before_edge = (edges >> 1) | (np.roll(edges, -1) << 63)
        in_place = (inside & after_edge) | (~inside & before_edge)
        return not open_at_end[-1] and not (quotes & ~in_place).any()


def _bits(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    packed = np.packbits(flags, bitorder="little")
    return np.pad(packed, (0, -len(packed) % 8)).view("<u8")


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


def _whole_cell(number: str) -> str:
    return f"^{_SIGN}{_UNITS}{_SIGN}(?:{number}){_UNITS}$"


def _written_with(mark: str, thousands: str) -> str:
    grouped = rf"{_FIRST_GROUP}(?:{thousands}\d{{3}})+|{_SPACED_DIGITS}"
    return _whole_cell(rf"(?:{grouped})(?:{mark}\d+)?|\d*{mark}\d+(?:[eE][-+]?\d+)?")


_FORMS = {
    "comma": _written_with(mark=",", thousands=r"\."),
    "point": _written_with(mark=r"\.", thousands=","),
}
_THOUSANDS = {"comma": rf"\.|{_SPACE}", "point": f",|{_SPACE}"}
_SPACED = _whole_cell(rf"{_SPACED_DIGITS}(?:\.\d+)?")

_Fits = dict[str, pa.Array]
"""By decimal mark, whether each value is a number with that mark. 1,234 fits both."""
_Columns = Mapping[str, pa.Array]
_Rescan = Callable[[Collection[str]], Iterable[_Columns]]


class DecimalMarks:
    """Reads one file's numbers. 1,234 takes the mark that its column, or else another, shows."""

    def __init__(self, stated: str | None, doubt_points: bool, rescan: _Rescan) -> None:
        self._stated = stated
        self._doubt_points = doubt_points
        """Where semicolons separate, 1.234 is as likely to be a thousand as to be one."""
        self._rescan = rescan
        self._marks: dict[str, str] = {}

    def with_points(self, columns: _Columns) -> dict[str, pa.Array]:
        """The same text columns, with their numbers rewritten. Other cells stay as they are."""
        values = {field: _values(column) for field, column in columns.items()}
        fits = {field: _fits(cells) for field, cells in values.items() if self._may_change(cells)}
        unclear = {}
        for field in fits:
            if not (self._learn(field, fits[field]) or self._stated):
                fitting = values[field].filter(pc.and_(*fits[field].values()))
                if numbers := fitting.filter(pc.match_substring_regex(fitting, "[.,]")):
                    unclear[field] = numbers[0].as_py().strip()
        if unclear:
            self._settle(unclear, values)
        result = dict(columns)
        for field in fits:
            mark = self._stated or self._marks.get(field, "point")
            rewritten = _rewritten(values[field], fits[field], mark)
            if pa.types.is_dictionary(columns[field].type):
                rewritten = pa.DictionaryArray.from_arrays(columns[field].indices, rewritten)
            result[field] = rewritten
        return result

    def _may_change(self, column: pa.Array) -> bool:
        """A quick look at the column's bytes, which spares most columns the patterns."""
        text = column.buffers()[2]
        characters = text.to_pybytes() if text else b""
        if characters.count(b":", 0, 200) > 4:  # times, which are slow to rule out one by one
            return False
        doubts_points = self._doubt_points or "comma" in (self._stated, *self._marks.values())
        doubts_points |= "€".encode() in characters  # € 1.150 is seldom little more than one euro
        if b"," in characters or (b"." in characters and doubts_points):
            return True
        if characters.isascii() and b" " not in characters and b"'" not in characters:
            return False
        return bool(pc.match_substring_regex(column, _SPACED).true_count)

    def _learn(self, field: str, fits: _Fits) -> bool:
        """Whether the field's mark is known by now. The first that its numbers show stays."""
        if mark := _shown_by(fits):
            self._marks.setdefault(field, mark)
        return field in self._marks

    def _settle(self, unclear: Mapping[str, str], values: _Columns) -> None:
        """Each field takes the mark that its whole column shows, or else that the others show."""
        for columns in self._rescan(unclear):
            known = [self._learn(field, _fits(_values(columns[field]))) for field in unclear]
            if all(known):
                return
        shown = set(filter(None, (_shown_by(_fits(column)) for column in values.values())))
        for field, number in unclear.items():
            if field not in self._marks and len(shown) != 1:
                raise InputError(
                    f"the number '{number}' in {field!r} is ambiguous, since its"
                    " mark may be for decimals or for thousands:"
                    " set files.decimal (--decimal) to point or comma"
                )
        self._marks = dict.fromkeys(unclear, min(shown)) | self._marks


def _rewritten(column: pa.Array, fits: _Fits, settled: str) -> pa.Array:
    """A number that fits both marks has the `settled` one."""
    for mark, fit in fits.items():
        rows = (fit if mark == settled else pc.and_not(fit, fits[settled])).fill_null(False)
        if rows.true_count:
            bare = pc.replace_substring_regex(column.filter(rows), _THOUSANDS[mark], "")
            column = pc.replace_with_mask(column, rows, pc.replace_substring(bare, ",", "."))
    return column


def _values(column: pa.Array) -> pa.Array:
    return column.dictionary if pa.types.is_dictionary(column.type) else column


def _fits(column: pa.Array) -> _Fits:
    return {mark: pc.match_substring_regex(column, form) for mark, form in _FORMS.items()}


def _shown_by(fits: _Fits) -> str | None:
    """The mark that more numbers need."""
    commas, points = fits["comma"].true_count, fits["point"].true_count
    if commas == points:
        return None
    return "comma" if commas > points else "point"


class _Block(NamedTuple):
    records: bytes
    share: float
    is_last: bool


class DelimitedReader:
    def __init__(
        self,
        read_text: ReadText,
        options: FileOptions,
        fields: Collection[str],
        verbatim: Collection[str] = (),
    ) -> None:
        """`fields` help to find the separator and the header. `verbatim` ones hold no numbers."""
        self._verbatim = verbatim
        if options.delimiter == "space":
            read_text = partial(_single_spaced, read_text)
            options = options.model_copy(update={"delimiter": " "})
        self._read_text = read_text
        self._options = options
        head = first_block(read_text)
        self._layout = find_layout(head, options, fields)
        self._header_bytes = len(head[: self._layout.start].encode())
        self.names = self._layout.names

    def batches(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        def rescan(unclear: Collection[str]) -> Iterator[Mapping[str, pa.Array]]:
            return (batch.columns for batch, _ in self._as_written(unclear) if batch.size)

        has_semicolons = self._layout.delimiter == ";"
        marks = DecimalMarks(self._options.decimal, has_semicolons, rescan)
        for batch, share in self._as_written(fields):
            if batch.size:
                cells = batch.columns
                numbers = {name: cells[name] for name in cells if name not in self._verbatim}
                yield replace(batch, columns={**cells, **marks.with_points(numbers)}), share

    def _as_written(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        """Threads parse the next blocks while the caller counts this one."""
        pad = self._options.short_rows == "pad"
        parser = RowParser(self._layout, locate(fields, self.names), pad)
        ahead: deque[tuple[Future[Batch], float]] = deque()
        with ThreadPoolExecutor(_PARSERS) as pool:
            for block in self._blocks():
                if block.is_last and not ahead:  # a short file is not worth a thread
                    yield parser.parse(block.records, is_last=True), block.share
                    return
                ahead.append((pool.submit(parser.parse, block.records, block.is_last), block.share))
                while len(ahead) > (0 if block.is_last else _PARSERS):
                    parsed, share = ahead.popleft()
                    yield parsed.result(), share

    def _blocks(self) -> Iterator[_Block]:
        """The text below the header, cut between records."""
        cutter = RecordCutter(self._layout.delimiter, self._layout.width)
        blocks = self._read_text()
        head, share = next(blocks)
        pending = head[self._header_bytes :]
        for following, following_share in blocks:
            if len(following) > _TAIL:
                records, pending = cutter.cut(pending, last=False)
                yield _Block(records, share, is_last=False)
            pending += following
            share = following_share
        records, _ = cutter.cut(pending.removesuffix(b"\n") + b"\n", last=True)
        yield _Block(records, share, is_last=True)


def _single_spaced(read_text: ReadText) -> Iterator[tuple[bytes, float]]:
    """Columns that are aligned by spaces or tabs, with one space between them."""
    for block, share in read_text():
        spaced = re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", block)
        yield re.sub(b"(?m)^ | $", b"", spaced), share
