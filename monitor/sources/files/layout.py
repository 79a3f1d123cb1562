"""Where the table is in delimited text: its separator, and the header below any title."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.frames import TOTALS
from monitor.sources.names import folded, tidy

_DELIMITERS = "\t;|,"
"""Where two fit equally the comma loses, since it also stands in numbers and names."""
_ROWS = 200
_NUMERIC = re.compile(r"[-+]?[\d.,][\d.,:/T Z+-]*")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    """Up to the last column that has a name."""
    width: int
    """The cells in a row, unnamed ones at its end included."""
    start: int
    """The character at which the rows begin."""


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    number: int
    end: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        return max(index + 1 for index, cell in enumerate(self.cells) if cell)

    @property
    def labels(self) -> int:
        return len({cell for cell in self.cells if cell and not _NUMERIC.fullmatch(cell)})


def find_layout(head: str, options: FileOptions, fields: Collection[str]) -> Layout:
    """The layout in which most of `fields` are found, and else the most regular one."""
    declared = re.match(r'"?sep=([!#-~\t])"?\n', head, re.IGNORECASE)
    wanted = set(map(folded, fields))
    candidates = []
    for delimiter in options.delimiter or (declared[1] if declared else _DELIMITERS):
        rows = _rows(head, delimiter, options.header_row or 1)
        if not rows:
            continue
        if options.columns and not options.header_row:
            rows.insert(0, _Row([], 0, 0))
        header = rows[0] if options.header_row or options.columns else _header(rows, wanted)
        below = rows[rows.index(header) + 1 :]
        if options.columns:
            header = replace(header, cells=list(map(tidy, options.columns)))
        layout = Layout(delimiter, header.cells[: header.extent], _width(header, below), header.end)
        candidates.append((_fit(layout, header, below, wanted), layout, below))
    if not candidates:
        raise InputError(
            f"there is no row {options.header_row}" if options.header_row else "it is empty"
        )
    _, layout, below = max(candidates, key=lambda candidate: candidate[0])
    _refuse_misreading(layout, below, options, wanted)
    return layout


def _refuse_misreading(
    layout: Layout, below: list[_Row], options: FileOptions, wanted: set[str]
) -> None:
    if len(below) > 1 and all(row.extent > layout.width for row in below):
        raise InputError(
            f"the header has {layout.width} cells, but the rows have {len(below[0].cells)}: name"
            " each column, and quote the values that hold a separator, such as a decimal comma"
        )
    if not (options.header_row or options.columns) and _is_data(layout.names, below):
        raise InputError(
            f"there seems to be no header, since {', '.join(layout.names[:8])!r} is like the rows"
            " below it: name the columns with files.columns (--columns a,b,c) or, if these are"
            " their names, set files.header_row (--header-row) to its number"
        )
    if len(layout.names) == 1 and not options.delimiter and _spaced_alike(layout.names[0], below):
        raise InputError(
            f"{layout.names[0][:80]!r} is read as a single column: if spaces separate the cells,"
            " set files.delimiter (--delimiter) to space"
        )
    if folded(layout.names[0]) in wanted and _is_outline(below):
        raise InputError(
            f"{layout.names[0]!r} is empty below {below[0].cells[0]!r} and its other values,"
            " as in a pivot table: repeat the value in every row"
        )


def _is_data(cells: list[str], below: list[_Row]) -> bool:
    """A name does not come again in its column, and is no number above other numbers."""
    rows = [row.cells for row in below if len(row.cells) >= len(cells)]
    rows = [row for row in rows if list(map(folded, row[: len(cells)])) != list(map(folded, cells))]
    numbers = recurring = 0
    for cell, column in zip(cells, zip(*rows, strict=False), strict=False):
        of_numbers = all(map(_NUMERIC.fullmatch, filter(None, column))) and any(column)
        if of_numbers and _NUMERIC.fullmatch(cell):
            numbers += 1
        elif (
            of_numbers and any(map(str.isalpha, cell)) and folded(cell) not in ("na", "nan", "null")
        ):
            return False
        else:
            recurring += bool(cell) and cell in column
    if numbers == len(cells):  # but columns may be numbered, or named by years
        return cells != sorted(set(cells), key=lambda cell: (len(cell), cell))
    return recurring > 0 and 2 * (numbers + recurring) > len(cells)


def _is_outline(rows: list[_Row]) -> bool:
    """Each label in the first column stands once, above rows that go without it."""
    rows = [row for row in rows if not re.match(TOTALS, row.cells[0])]
    labels = [row.cells[0] for row in rows if row.cells[0]]
    pattern = "".join("x" if row.cells[0] else " " for row in rows)
    has_counts = all(_NUMERIC.fullmatch(row.cells[row.extent - 1]) for row in rows)
    return (
        has_counts and len(set(labels)) == len(labels) and bool(re.fullmatch("(x +){2,}", pattern))
    )


def _spaced_alike(name: str, below: list[_Row]) -> bool:
    return " " in name and bool(below) and all(" " in row.cells[0] for row in below)


def _fit(layout: Layout, header: _Row, below: list[_Row], wanted: set[str]) -> tuple[int, ...]:
    """Higher is better, and earlier counts for more."""
    regular = sum(len(row.cells) == layout.width for row in below)
    # A lone column shows no separator, so it has the usual one.
    usual = header.filled == 1 and layout.delimiter == ","
    return _found(header, wanted), header.filled > 1, regular, usual


def _rows(head: str, delimiter: str, first: int) -> list[_Row]:
    """The first rows that hold anything."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(r".+\n?|\n", head):
            end = line.end()
            yield line[0]

    rows: list[_Row] = []
    with suppress(csv.Error):  # a quote that never closes
        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=delimiter != " ")
        for number, cells in enumerate(reader, 1):
            row = _Row(list(map(tidy, cells)), number, end)
            if number >= first and row.filled:
                rows.append(row)
            if len(rows) == _ROWS:
                break
    return rows


def _found(row: _Row, wanted: set[str]) -> int:
    return len(wanted.intersection(map(folded, row.cells))) if wanted else 0


def _header(rows: list[_Row], wanted: set[str]) -> _Row:
    likely = _likely_header(rows)
    if _found(likely, wanted) == len(wanted):
        return likely
    best = max([likely, *rows], key=lambda row: _found(row, wanted))
    return likely if _is_data(best.cells, [row for row in rows if row is not best]) else best


def _likely_header(rows: list[_Row]) -> _Row:
    """The first row that is as full as any, since titles and notes are narrower than the table."""
    table = [row for row in rows if not re.fullmatch(r"#.+|.+:|```.*", row.cells[0])] or rows
    lengths = Counter(len(row.cells) for row in table if len(row.cells) > 1)
    usual = max(lengths, key=lambda length: (lengths[length], length), default=1)
    fullest = max(row.filled for row in table if len(row.cells) <= usual)
    # An index that was saved with the table has no name.
    index = next(i for i, row in enumerate(table) if row.filled + (not row.cells[0]) >= fullest)
    header, above = table[index], table[max(index - 1, 0)]
    below = table[min(index + 1, len(table) - 1)]
    if header.filled < fullest == below.filled == below.labels > table[-1].labels:
        return below  # under a row of headings that span several columns
    partly_named = above.number == header.number - 1 and 2 * above.filled > fullest
    return above if partly_named and above.labels == above.filled > header.labels else header


def _width(header: _Row, below: list[_Row]) -> int:
    """The header's, unless the rows differ from it by empty cells at the end."""
    lengths = Counter(
        len(row.cells)
        for row in below
        if row.extent <= len(header.cells) and len(row.cells) >= header.extent
    )
    return max(
        lengths, key=lambda n: (lengths[n], n == len(header.cells)), default=len(header.cells)
    )
