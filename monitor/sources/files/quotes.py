"""Cuts delimited text into whole records, so that a stray quote spoils one line and no more.

Parsers let a quote that never closes swallow the rows after it, and say nothing.
"""

import re

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.sources.records import MAX_RECORD_BYTES

BROKEN = "\x00broken"
"""Ends the row, too long for any table, that stands in for a line with a stray quote."""


class RecordCutter:
    def __init__(self, delimiter: str, width: int) -> None:
        mark = re.escape(delimiter).encode()
        self._delimiter = ord(delimiter)
        space = b"" if delimiter == " " else b" *+"
        quoted = rb'"(?:[^"]++|"")*+"'
        bare = rb'(?!")[^%b\n]*+' % mark
        cell = rb"%b(?:%b%b|%b)" % (space, quoted, space, bare)
        cells = rb"(?:%b%b){0,%d}+" % (cell, mark, 2 * width + 8)
        self._record = re.compile(rb"%b%b\n" % (cells, cell))
        self._unfinished = re.compile(rb'%b%b"(?:[^"]++|"")*+\Z' % (cells, space))
        self._cell = re.compile(rb"%b(?:(%b)%b|(%b))([%b\n])" % (space, quoted, space, bare, mark))
        self._broken = f"{delimiter * width}{BROKEN}\n".encode()

    def cut(self, text: bytes, last: bool) -> tuple[bytes, bytes]:
        """The whole records, tidied for a parser, and the rest. The last text ends its line."""
        end = text.rfind(b"\n") + 1
        if len(text) - end > MAX_RECORD_BYTES:
            raise InputError(f"a row is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB")
        lines = text[:end]
        if b'"' not in lines or self._well_quoted(lines):
            return lines, text[end:]
        records, start = [], 0
        while (quote := lines.find(b'"', start)) >= 0:
            line = max(lines.rfind(b"\n", start, quote) + 1, start)
            records.append(lines[start:line])
            record = self._record.match(lines, line)
            if record:
                spaced = b' "' in record[0]
                records.append(self._cell.sub(rb"\1\2\3", record[0]) if spaced else record[0])
                start = record.end()
            elif not last and end - line < MAX_RECORD_BYTES and self._unfinished.match(lines, line):
                return b"".join(records), text[line:]
            else:
                records.append(self._broken)
                start = lines.index(b"\n", line) + 1
        return b"".join([*records, lines[start:]]), text[end:]

    def _well_quoted(self, lines: bytes) -> bool:
        """Whether quotes open only at a cell's start and close only at its end, a bit a byte."""
        characters = np.frombuffer(lines, np.uint8)
        quotes = _bits(characters == ord('"'))
        edges = quotes | _bits(characters == self._delimiter) | _bits(characters == ord("\n"))
        inside = quotes.copy()
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        open_at_end = np.bitwise_xor.accumulate(inside >> 63)
        inside[1:] ^= -open_at_end[:-1]
        after_edge = edges << 1 | np.roll(edges, 1) >> 63
        after_edge[0] |= 1
        before_edge = edges >> 1 | np.roll(edges, -1) << 63
        stray = quotes & ~(inside & after_edge | ~inside & before_edge)
        return not open_at_end[-1] and not stray.any()


def _bits(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    packed = np.packbits(flags, bitorder="little")
    return np.pad(packed, (0, -len(packed) % 8)).view("<u8")
