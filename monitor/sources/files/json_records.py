"""JSON files: one record a line, an array, indented records, or one object that holds a table."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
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
    return bool(_START.match(head, _past(_PREAMBLE, head, 0)))


def _past(filler: re.Pattern[str], text: str, start: int) -> int:
    found = filler.match(text, start)
    return found.end() if found else start


class JsonTable:
    def __init__(self, text: Text, fields: Collection[str], verbatim: Collection[str]) -> None:
        self._text, self._verbatim = text, verbatim
        head = next(text())[0]
        self._start = _past(_PREAMBLE, head, 0)
        first_lines = head[self._start :].split("\n", 20)[:20]
        self._by_line = head[self._start] == "{" and (
            first_lines[0].rstrip().endswith("}")
            or any(re.fullmatch(r"\{.*\}\s*", line) for line in first_lines)
        )
        self._captured = self._by_line and sagemaker.is_capture(first_lines[0].encode())
        self._table: list[Any] = []
        first, *more = [chunk for chunk, _ in islice(self._chunks(), 2)] or [[]]
        self.names = self._names_in(first[:: len(first) // _NAMED_FROM + 1])
        lacks_fields = not fields or len(locate(fields, self.names)) < len(set(fields))
        if len(first) == 1 and not more and lacks_fields and not self._captured:
            self._by_line = False
            self._table = _records_in(next(self._chunks())[0][0])
            self.names = self._names_in(self._table[:_NAMED_FROM]) or self.names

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
        verbatim = [key for field in self._verbatim for key in keys.get(field, ())]
        decoder = (
            sagemaker.CaptureDecoder(paths) if self._captured else JsonDecoder(paths, verbatim)
        )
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
        if self._table:
            return iter([(self._table, 1)])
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
        decode = json.JSONDecoder(
            strict=False, parse_float=str if self._verbatim else None
        ).raw_decode
        text, line, in_array = "", 1, False
        for block, share in self._blocks():
            text += block
            values, at = [], 0
            while (at := _past(_BETWEEN, text, at)) < len(text):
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


def _records_in(document: Any) -> list[Any]:
    """The table in a lone object, as web APIs and pandas' `to_json` write it, if it holds one."""
    match document:
        case {"columns": [*names], "data": [list(), *_] as rows}:
            return [_named(names, row) for row in rows]
        case {"schema": {"fields": _}, "data": [*rows]}:
            return rows
        case dict() if document:
            return _records_under_keys(document)
    return []


def _records_under_keys(document: dict[str, Any]) -> list[Any]:
    parts = list(document.values())
    lists = [part for part in parts if isinstance(part, list) and part and type(part[0]) is dict]
    if lists:
        return lists[0] if len(lists) == 1 else []
    if all(isinstance(part, list) and len(part) == len(parts[0]) > 1 for part in parts):
        return [_named(list(document), list(row)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) for part in parts):
        keys = list({key: None for part in parts for key in part})
        if 4 * sum(map(len, parts)) < 3 * len(keys) * len(parts):
            return []  # one nested record, whose parts have keys of their own
        # The rows' keys are the ones that are numbers, or else the more numerous.
        outer, inner = ((all(map(str.isdecimal, side)), len(side)) for side in (document, keys))
        if outer > inner:
            return parts
        return [{name: part.get(row) for name, part in document.items()} for row in keys]
    return []


def _named(names: list[Any], row: Any) -> dict[str, Any] | None:
    fits = isinstance(row, list) and len(row) == len(names)
    return dict(zip(map(str, names), row, strict=True)) if fits else None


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
