"""CSV and its kin, a block at a time. Cells stay text: counting decides what they mean."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from monitor.config.reading import FileOptions
from monitor.sources.batch import Batch
from monitor.sources.files.decimals import DecimalMarks
from monitor.sources.files.layout import find_layout
from monitor.sources.files.opening import ReadText, first_block
from monitor.sources.files.quotes import RecordCutter
from monitor.sources.files.rows import RowParser
from monitor.sources.names import locate

_PARSERS = 2
"""Threads. With more, counting could not keep up."""
_TAIL = 1 << 16
"""A shorter block joins the one before it, so that the last block holds the last row."""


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
