"""Where the table is in delimited text: its separator, and the header below any title."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import eq
from typing import NamedTuple

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.tables import TOTALS, folded, tidy

_DELIMITERS = "\t;|,"
"""Where two fit equally the comma loses, since it also stands in numbers and names."""
_ROWS_LOOKED_AT = 200
_NUMERIC = re.compile(r"[-+]?[\d.,][\d.,:/T Z+-]*")
"""A number, a date or a time."""
_NOTE = re.compile(r"#.+|.+:|```.*")
_DECLARED = re.compile(r'"?sep=([!#-~\t])"?\n', re.IGNORECASE)
"""The first line by which Excel is told the separator."""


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
    """The character after it."""

    @property
    def filled(self) -> int:
        """How many cells hold anything."""
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """How many cells there are up to the last that holds anything."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1]:
            extent -= 1
        return extent

    @property
    def labels(self) -> int:
        """How many different cells could be names."""
        return len({cell for cell in self.cells if cell and not _NUMERIC.fullmatch(cell)})


class _Fit(NamedTuple):
    """How well a separator suits the text. Higher is better, and earlier counts for more."""

    fields_found: int
    has_several_columns: bool
    regular_rows: int
    is_lone_column_with_commas: bool
    """A lone column shows no separator, so it has the usual one."""


class _Candidate(NamedTuple):
    fit: _Fit
    layout: Layout
    below: list[_Row]


def find_layout(head: str, options: FileOptions, fields: Collection[str]) -> Layout:
    """The layout in which most of `fields` are found, and else the most regular one."""
    declared = _DECLARED.match(head)
    delimiters = options.delimiter or (declared[1] if declared else _DELIMITERS)
    wanted = set(map(folded, fields))
    # A separator that is absent can make only a lone column, so it is tried only for one.
    candidates = _candidates(head, [each for each in delimiters if each in head], options, wanted)
    if not any(candidate.fit.has_several_columns for candidate in candidates):
        candidates = _candidates(head, delimiters, options, wanted)
    if not candidates and options.header_row:
        raise InputError(f"there is no row {options.header_row}")
    if not candidates:
        raise InputError("it is empty")
    best = max(candidates, key=lambda candidate: candidate.fit)
    _refuse_misreading(best.layout, best.below, options, wanted)
    return best.layout


def _candidates(
    head: str, delimiters: Iterable[str], options: FileOptions, wanted: set[str]
) -> list[_Candidate]:
    rows = {each: _rows(head, each, first=options.header_row or 1) for each in delimiters}
    return [_candidate(each, rows[each], options, wanted) for each in rows if rows[each]]


def _candidate(
    delimiter: str, rows: list[_Row], options: FileOptions, wanted: set[str]
) -> _Candidate:
    if options.header_row:
        header, below = rows[0], rows[1:]
    elif options.columns:
        header, below = _Row(cells=[], number=0, end=0), rows
    else:
        header = _header(rows, wanted)
        below = rows[rows.index(header) + 1 :]
    if options.columns:
        header = replace(header, cells=list(map(tidy, options.columns)))
    names, width = header.cells[: header.extent], _width(header, below)
    fit = _Fit(
        fields_found=_found(header, wanted),
        has_several_columns=header.filled > 1,
        regular_rows=sum(len(row.cells) == width for row in below),
        is_lone_column_with_commas=header.filled == 1 and delimiter == ",",
    )
    return _Candidate(fit, Layout(delimiter, names, width, start=header.end), below)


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
    """Whether a supposed header is only another row.

    A name does not come again in its column, and is no number above other numbers.
    """
    names = list(map(folded, cells))
    rows = [row.cells[: len(cells)] for row in below if len(row.cells) >= len(cells)]
    rows = [row for row in rows if not all(map(eq, map(folded, row), names))]  # the header again
    numbers = recurring = 0
    for cell, column in zip(cells, zip(*rows, strict=True), strict=False):
        above_numbers = any(column) and all(map(_NUMERIC.fullmatch, filter(None, column)))
        is_word = any(map(str.isalpha, cell)) and folded(cell) not in ("na", "nan", "null")
        if above_numbers and _NUMERIC.fullmatch(cell):
            numbers += 1
        elif above_numbers and is_word:
            return False
        elif cell and cell in column:
            recurring += 1
    if numbers == len(cells):  # but columns may be numbered, or named by years
        ascending = sorted(set(cells), key=lambda cell: (len(cell), cell))
        return cells != ascending
    return recurring > 0 and 2 * (numbers + recurring) > len(cells)


def _is_outline(rows: list[_Row]) -> bool:
    """Whether each label in the first column stands once, above rows of counts that lack it."""
    rows = [row for row in rows if not re.match(TOTALS, row.cells[0])]
    labels = [row.cells[0] for row in rows if row.cells[0]]
    first_column = "".join("x" if row.cells[0] else " " for row in rows)
    has_gaps = bool(re.fullmatch("(x +){2,}", first_column))
    has_counts = all(_NUMERIC.fullmatch(row.cells[row.extent - 1]) for row in rows)
    return has_gaps and has_counts and len(set(labels)) == len(labels)


def _spaced_alike(name: str, below: list[_Row]) -> bool:
    return " " in name and bool(below) and all(" " in row.cells[0] for row in below)


def _rows(head: str, delimiter: str, first: int) -> list[_Row]:
    """The first rows that hold anything, from the row with the number `first` on."""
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
            if number >= first and any(row.cells):
                rows.append(row)
            if len(rows) == _ROWS_LOOKED_AT:
                break
    return rows


def _found(row: _Row, wanted: set[str]) -> int:
    return len(wanted.intersection(map(folded, row.cells))) if wanted else 0


def _header(rows: list[_Row], wanted: set[str]) -> _Row:
    """The likely header, unless another row names more of the wanted fields."""
    likely = _likely_header(rows)
    if _found(likely, wanted) == len(wanted):
        return likely
    best = max([likely, *rows], key=lambda row: _found(row, wanted))
    return likely if _is_data(best.cells, [row for row in rows if row is not best]) else best


def _likely_header(rows: list[_Row]) -> _Row:
    """The first row that is as full as any, since titles and notes are narrower than the table."""
    table = [row for row in rows if not _NOTE.fullmatch(row.cells[0])] or rows
    lengths = Counter(len(row.cells) for row in table if len(row.cells) > 1)
    usual = max(lengths, key=lambda length: (lengths[length], length), default=1)
    fullest = max(row.filled for row in table if len(row.cells) <= usual)
    # An index that was saved with the table has no name.
    index = next(i for i, row in enumerate(table) if row.filled + (not row.cells[0]) >= fullest)
    first = table[index]
    above, below = table[max(index - 1, 0)], table[min(index + 1, len(table) - 1)]

    # Headings that span several columns may stand over the names.
    below_is_names = below.filled == below.labels == fullest and below.labels > table[-1].labels
    if first.filled < fullest and below_is_names:
        return below
    # A header that leaves some columns unnamed is less full than its first row.
    above_is_names = above.labels == above.filled and above.labels > first.labels
    if above.number == first.number - 1 and 2 * above.filled > fullest and above_is_names:
        return above
    return first


def _width(header: _Row, below: list[_Row]) -> int:
    """The header's, unless the rows differ from it by empty cells at the end."""
    stated = len(header.cells)
    fitting = [row for row in below if row.extent <= stated and len(row.cells) >= header.extent]
    widths = Counter(len(row.cells) for row in fitting)
    return max(widths, key=lambda width: (widths[width], width == stated), default=stated)
