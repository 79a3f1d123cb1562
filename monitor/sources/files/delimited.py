"""CSV and its kin, a block at a time. Cells stay text: counting decides what they mean."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from monitor.config.reading import FileOptions
from monitor.sources.batch import Batch
from monitor.sources.files.decimals import DecimalMarks
from monitor.sources.files.layout import find_layout
from monitor.sources.files.opening import Text
from monitor.sources.files.quotes import RecordCutter
from monitor.sources.files.rows import Block, RowParser
from monitor.sources.names import locate, require

_PARSERS = 2
"""Threads. With more, counting could not keep up."""
_TAIL = 1 << 16
"""A shorter block joins the one before it, so that the last block holds the last row."""


class DelimitedTable:
    def __init__(self, text: Text, options: FileOptions, fields: Collection[str]) -> None:
        if options.delimiter == "space":
            text = partial(_single_spaced, text)
            options = options.model_copy(update={"delimiter": " "})
        self._text = text
        self._options = options
        self._layout = find_layout(next(text(), ("", 0))[0], options, fields)
        self.names = self._layout.names

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        require(fields, self.names)

        def rescan(field: str) -> Iterator[pa.Array]:
            return (batch.columns[field] for batch, _ in self._as_written([field]) if batch.size)

        marks = DecimalMarks(self._options.decimal, self._layout.delimiter == ";", rescan)
        for batch, share in self._as_written({*fields, *optional}):
            if batch.size:
                yield Batch(batch.size, marks.with_points(batch.columns), batch.unreadable), share

    def _as_written(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        pad = self._options.short_rows == "pad"
        parser = RowParser(self._layout, locate(fields, self.names), pad)
        ahead: deque[tuple[Future[Batch], float]] = deque()
        with ThreadPoolExecutor(_PARSERS) as pool:
            for block, share in self._blocks():
                ahead.append((pool.submit(parser.parse, block), share))
                while len(ahead) > (0 if block.last else _PARSERS):
                    parsed, share = ahead.popleft()
                    yield parsed.result(), share

    def _blocks(self) -> Iterator[tuple[Block, float]]:
        cutter = RecordCutter(self._layout.delimiter, self._layout.width)
        blocks = self._text()
        head, share = next(blocks)
        text = head[self._layout.start :].encode()
        for following, next_share in blocks:
            rest = text
            if len(following) > _TAIL:
                records, rest = cutter.cut(text, last=False)
                yield Block(records), share
            text, share = rest + following.encode(), next_share
        records, _ = cutter.cut(text.removesuffix(b"\n") + b"\n", last=True)
        yield Block(records, last=True), share


def _single_spaced(text: Text) -> Iterator[tuple[str, float]]:
    """Columns that are aligned by spaces or tabs, with one space between them."""
    for block, share in text():
        spaced = re.sub(r'("[^"\n]*")|[ \t]+', lambda found: found[1] or " ", block)
        yield re.sub("(?m)^ | $", "", spaced), share
