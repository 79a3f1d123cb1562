"""Where the table is in delimited text: its separator, and the header below any title."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from monitor.config.reading import FileOptions
from monitor.errors import InputError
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
        if rows := _rows(head, delimiter, options.header_row or 1):
            header = rows[0] if options.header_row else _header(rows, wanted)
            below = rows[rows.index(header) + 1 :]
            layout = Layout(
                delimiter, header.cells[: header.extent], _width(header, below), header.end
            )
            candidates.append((_fit(layout, header, below, wanted), layout, below))
    if not candidates:
        raise InputError(
            f"there is no row {options.header_row}" if options.header_row else "it is empty"
        )
    _, layout, below = max(candidates, key=lambda candidate: candidate[0])
    if len(below) > 1 and all(row.extent > layout.width for row in below):
        raise InputError(
            f"the header has {layout.width} cells, but the rows have {len(below[0].cells)}: name"
            " each column, and quote the values that hold a separator, such as a decimal comma"
        )
    return layout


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
    return max([likely, *rows], key=lambda row: _found(row, wanted))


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
