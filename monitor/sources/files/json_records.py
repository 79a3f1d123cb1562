"""JSON files: one record a line, an array, indented records, or one object that holds a table."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from monitor.errors import InputError
from monitor.sources.batch import MAX_RECORD_BYTES, Batch, pick_keys, to_columns
from monitor.sources.files.file import ReadText, first_block
from monitor.sources.formats.inference import captured_cases, is_capture, read_calls, sample_calls
from monitor.sources.formats.plain_json import JsonDecoder
from monitor.sources.tables import locate, one_column, paths_in, require

_PREAMBLE = re.compile(r"(?:\s++|(?://|#|```).*+)*+")
"""Comments, and the fence of text that was copied from Markdown."""
_START = re.compile(r'\{\s*["}\']|\[\s*[\[{\]]')
_BETWEEN = re.compile(r"(?:[\s,]++|//.*+\n|```.*+)*+")
_NAMED_FROM = 1000
"""Records whose keys are looked at for another spelling of a field."""

_Chunks = Iterator[tuple[list[Any], float]]
"""Records, a block's worth at a time, each with the share of the file that has been read."""


def is_json(head: str) -> bool:
    return bool(_START.match(head, _past(_PREAMBLE, head, 0)))


class JsonReader:
    """Lines go to a decoder as bytes, so a bad one harms no other. Other layouts are parsed."""

    def __init__(
        self, read_text: ReadText, required: Collection[str], verbatim: Collection[str]
    ) -> None:
        """The `required` fields tell whether a lone object is a record, or holds the table."""
        self._read_text, self._required, self._verbatim = read_text, required, verbatim
        head = first_block(read_text)
        start = _past(_PREAMBLE, head, 0)
        self._preamble_bytes = len(head[:start].encode())
        first_lines = head[start:].split("\n", 20)[:20]
        self._by_line = _is_one_record_a_line(first_lines)
        self._is_capture = self._by_line and is_capture(first_lines[0].encode())
        self._inner_table: list[Any] = []

        chunks = (chunk for chunk, _ in self._chunks())
        first = next(chunks, [])
        self.names = self._names_in(first[:: len(first) // _NAMED_FROM + 1])
        is_lone_object = len(first) == 1 and not any(islice(chunks, 1))
        lacks_fields = not required or len(locate(required, self.names)) < len(set(required))
        if is_lone_object and lacks_fields and not self._is_capture:
            self._by_line = False
            documents, _ = next(self._chunks())
            self._inner_table = _table_in(documents[0])
            self.names = self._names_in(self._inner_table[:_NAMED_FROM]) or self.names

    def batches(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        """A key may first appear late, so a field is missing only once all has been read."""
        places = locate(fields, self.names)
        keys = {field: [field] for field in fields}
        keys |= {field: [self.names[index] for index in places[field]] for field in places}
        unseen, is_empty = set(self._required).intersection(fields) - set(places), True
        for batch, share in self._decoded(keys):
            if share == 1 and not self.names and len(batch.unreadable) == batch.size:
                raise InputError("no record in it is a valid JSON object")
            columns = {
                field: one_column(field, [batch.columns[key] for key in keys[field]])
                for field in fields
            }
            unseen = {field for field in unseen if columns[field].null_count == batch.size}
            is_empty = False
            yield replace(batch, columns=columns), share
        if not is_empty:
            require(unseen, self.names)

    def _decoded(self, keys: dict[str, list[str]]) -> Iterator[tuple[Batch, float]]:
        """`keys` are each field's spellings in this file, and name the batches' columns."""
        paths = {key for spellings in keys.values() for key in spellings}
        verbatim = [key for field in self._verbatim for key in keys.get(field, ())]
        decoder = JsonDecoder(paths, verbatim)
        for chunk, share in self._chunks():
            if self._is_capture:
                yield read_calls(captured_cases, chunk, sorted(paths)), share
            elif self._by_line:
                yield decoder.decode(chunk), share
            else:
                yield _batch_of(chunk, paths), share

    def _names_in(self, chunk: Sequence[Any]) -> list[str]:
        if self._is_capture:
            return paths_in(sample_calls(captured_cases, chunk))
        if self._by_line:
            return paths_in(JsonDecoder(()).records(chunk))
        return paths_in(record for record in chunk if isinstance(record, dict))

    def _chunks(self) -> _Chunks:
        if self._inner_table:
            return iter([(self._inner_table, 1)])
        chunks = self._lines() if self._by_line else self._values()
        return ((chunk, share) for chunk, share in chunks if chunk)

    def _blocks(self) -> Iterator[tuple[bytes, float]]:
        """The text after its preamble, and then an empty block to mark the end."""
        start = self._preamble_bytes
        for block, share in self._read_text():
            yield block[start:], share
            start = 0
        yield b"", 1

    def _lines(self) -> _Chunks:
        rest = b""
        for block, share in self._blocks():
            lines = (rest + (block or b"\n")).split(b"\n")
            rest = lines.pop()[: MAX_RECORD_BYTES + 1]  # enough to be rejected as too large
            # Lines that were cut from an array still end in its commas.
            records = [line.rstrip(b" \t`,") for line in lines]
            yield list(filter(None, records)), share

    def _values(self) -> _Chunks:
        """The elements of an array, or values that simply follow each other."""
        parser = json.JSONDecoder(strict=False, parse_float=str if self._verbatim else None)
        text, line, in_array = "", 1, False
        for block, share in self._blocks():
            text += block.decode()
            values, at = [], 0
            while (at := _past(_BETWEEN, text, at)) < len(text):
                if text[at] == ("]" if in_array else "["):
                    in_array, at = not in_array, at + 1
                    continue
                try:
                    value, at = parser.raw_decode(text, at)
                except RecursionError:
                    raise InputError("a record is nested too deeply") from None
                except ValueError as error:
                    if block and len(text) - at <= MAX_RECORD_BYTES:
                        break  # the next block may complete it
                    raise _invalid(error, line, has_more=bool(block)) from None
                values.append(value)
            line += text.count("\n", 0, at)
            text = text[at:]
            yield values, share
        if in_array:
            raise InputError("the JSON array never ends: the file seems cut short")


def _past(filler: re.Pattern[str], text: str, start: int) -> int:
    found = filler.match(text, start)
    return found.end() if found else start


def _is_one_record_a_line(first_lines: list[str]) -> bool:
    """Any whole line will do, since the first may be the broken one."""
    is_whole = (line.startswith("{") and line.rstrip().endswith("}") for line in first_lines)
    return first_lines[0].startswith("{") and any(is_whole)


def _table_in(document: Any) -> list[Any]:
    """The records in a lone object, as web APIs and pandas' `to_json` write them, if it has any."""
    match document:
        case {"columns": [*names], "data": [list(), *_] as rows}:
            return [_named(names, row) for row in rows]
        case {"schema": {"fields": _}, "data": [*rows]}:
            return rows
        case dict() if document:
            return _table_under_keys(document)
    return []


def _table_under_keys(document: dict[str, Any]) -> list[Any]:
    parts = list(document.values())
    tables = [part for part in parts if isinstance(part, list) and part and type(part[0]) is dict]
    if tables:  # {"count": 2, "results": [{...}, {...}]}
        return tables[0] if len(tables) == 1 else []
    if all(isinstance(part, list) and len(part) == len(parts[0]) > 1 for part in parts):
        return [_named(list(document), list(row)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) for part in parts):
        return _table_of_objects(document)
    return []


def _table_of_objects(document: dict[str, dict[str, Any]]) -> list[Any]:
    """Each inner object is a row, as in {"0": {"sex": "F"}}, or a column: {"sex": {"0": "F"}}."""
    parts = list(document.values())
    inner_keys = list(dict.fromkeys(key for part in parts for key in part))
    if sum(map(len, parts)) < 0.75 * len(inner_keys) * len(parts):
        return []  # one nested record, whose parts have keys of their own

    def like_rows(keys: Collection[str]) -> tuple[bool, int]:
        """The rows' keys are the ones that are numbers, or else the more numerous."""
        return all(map(str.isdecimal, keys)), len(keys)

    if like_rows(document) > like_rows(inner_keys):
        return parts
    return [{name: column.get(row) for name, column in document.items()} for row in inner_keys]


def _named(names: list[Any], row: Any) -> dict[str, Any] | None:
    fits = isinstance(row, list) and len(row) == len(names)
    return dict(zip(map(str, names), row, strict=True)) if fits else None


def _batch_of(values: Sequence[Any], paths: Collection[str]) -> Batch:
    unreadable = {row: "malformed" for row, value in enumerate(values) if type(value) is not dict}
    records = [value if type(value) is dict else {} for value in values]
    return Batch(len(records), to_columns(pick_keys(records, paths)), unreadable)


def _invalid(error: ValueError, first_line: int, has_more: bool) -> InputError:
    if not isinstance(error, json.JSONDecodeError):
        return InputError("a number in it has too many digits")
    ran_out = error.msg.startswith("Unterminated") or error.pos > len(error.doc) - 8
    if has_more and ran_out:
        return InputError(
            f"a record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB: the file must be"
            " an array of records, or have one record a line"
        )
    return InputError(f"line {first_line + error.lineno - 1} is not valid JSON: {error.msg}")
