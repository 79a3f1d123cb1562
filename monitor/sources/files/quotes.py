"""Cuts delimited text into whole records, so that a stray quote spoils one line and no more."""

import re

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.sources.records import MAX_RECORD_BYTES

BROKEN = "\x00broken"
"""Ends the row, too long for any table, that stands in for a line with a stray quote."""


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
