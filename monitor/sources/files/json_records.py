"""JSON files: one record a line, an array of records, or indented records one after another."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files.opening import Text
from monitor.sources.formats import sagemaker
from monitor.sources.formats.plain_json import JsonDecoder
from monitor.sources.names import agreed, locate, paths_in, require
from monitor.sources.records import MAX_RECORD_BYTES, from_mappings

_PREAMBLE = re.compile(r"(?:\s++|(?://|#|```).*+)*+")
_START = re.compile(r'\{\s*["}\']|\[\s*[\[{\]]')
_BETWEEN = re.compile(r"(?:[\s,\ufeff]++|//.*+\n|```.*+)*+")
_NAMED_FROM = 1000
"""Records whose keys are looked at for another spelling of a field."""


def is_json(head: str) -> bool:
    return bool(_START.match(head, _start_of(head)))


def _start_of(head: str) -> int:
    preamble = _PREAMBLE.match(head)
    return preamble.end() if preamble else 0


class JsonTable:
    def __init__(self, text: Text) -> None:
        self._text = text
        head = next(text())[0]
        self._start = _start_of(head)
        first_lines = head[self._start :].split("\n", 20)[:20]
        self._by_line = head[self._start] == "{" and (
            first_lines[0].rstrip().endswith("}")
            or any(re.fullmatch(r"\{.*\}\s*", line) for line in first_lines)
        )
        self._captured = self._by_line and sagemaker.is_capture(first_lines[0].encode())
        chunk = next(self._chunks(), ([], 0))[0]
        self.names = self._names_in(chunk[:: len(chunk) // _NAMED_FROM + 1])

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        """A key may first appear late, so a field is missing only once all has been read."""
        wanted = {*fields, *optional}
        places = locate(wanted, self.names)
        keys = {
            field: [self.names[i] for i in places.get(field, [])] or [field] for field in wanted
        }
        paths = {key for spellings in keys.values() for key in spellings}
        decoder = (sagemaker.CaptureDecoder if self._captured else JsonDecoder)(paths)
        unseen, empty = set(fields) - set(places), True
        for chunk, share in self._chunks():
            batch = decoder.decode(chunk) if self._by_line else _batch_of(chunk, paths)
            columns = {f: agreed(f, [batch.columns[k] for k in keys[f]]) for f in wanted}
            unseen = {field for field in unseen if columns[field].null_count == batch.size}
            empty = False
            if share == 1 and not self.names and len(batch.unreadable) == batch.size:
                raise InputError("no record in it is a valid JSON object")
            yield replace(batch, columns=columns), share
        if not empty:
            require(unseen, self.names)

    def _names_in(self, chunk: Sequence[Any]) -> list[str]:
        if self._captured:
            return paths_in(sagemaker.sample_records(chunk))
        if self._by_line:
            return paths_in(JsonDecoder(()).records(chunk))
        return paths_in(record for record in chunk if isinstance(record, dict))

    def _chunks(self) -> Iterator[tuple[list[Any], float]]:
        chunks = self._lines() if self._by_line else self._values()
        return ((chunk, share) for chunk, share in chunks if chunk)

    def _blocks(self) -> Iterator[tuple[str, float]]:
        """The text, and then an empty block."""
        for index, (block, share) in enumerate(self._text()):
            yield block[0 if index else self._start :], share
        yield "", 1

    def _lines(self) -> Iterator[tuple[list[bytes], float]]:
        rest = b""
        for block, share in self._blocks():
            *lines, rest = (rest + (block or "\n").encode()).split(b"\n")
            rest = rest[: MAX_RECORD_BYTES + 1]  # enough to be rejected as too large
            if "\ufeff" in block or "},\n" in block:  # files that were joined, or cut from an array
                lines = [line.removeprefix(b"\xef\xbb\xbf").removesuffix(b",") for line in lines]
            yield [line for line in lines if len(line) > 200 or line.strip(b" \t`")], share

    def _values(self) -> Iterator[tuple[list[Any], float]]:
        decode = json.JSONDecoder(strict=False).raw_decode
        text, line, in_array = "", 1, False
        for block, share in self._blocks():
            text += block
            values, at = [], 0
            while (between := _BETWEEN.match(text, at)) and (at := between.end()) < len(text):
                if text[at] == ("]" if in_array else "["):
                    in_array, at = not in_array, at + 1
                    continue
                try:
                    value, at = decode(text, at)
                except RecursionError:
                    raise InputError("a record is nested too deeply") from None
                except ValueError as error:
                    if block and len(text) - at <= MAX_RECORD_BYTES:
                        break  # the next block may complete it
                    raise _invalid(error, line, cut_off=bool(block)) from None
                values.append(value)
            line += text.count("\n", 0, at)
            text = text[at:]
            yield values, share
        if in_array:
            raise InputError("the JSON array never ends: the file seems cut short")


def _batch_of(values: Sequence[Any], paths: Collection[str]) -> Batch:
    unreadable = {row: "malformed" for row, value in enumerate(values) if type(value) is not dict}
    return from_mappings([v if type(v) is dict else {} for v in values], paths, unreadable)


def _invalid(error: ValueError, first_line: int, cut_off: bool) -> InputError:
    if not isinstance(error, json.JSONDecodeError):
        return InputError("a number in it has too many digits")
    if cut_off and (error.msg.startswith("Unterminated") or error.pos > len(error.doc) - 8):
        return InputError(
            f"a record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB: the file must be"
            " an array of records, or have one record a line"
        )
    return InputError(f"line {first_line + error.lineno - 1} is not valid JSON: {error.msg}")
