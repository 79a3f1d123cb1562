"""Inference calls, each of which may decide many cases, as one record a case."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from monitor.sources.batch import Batch
from monitor.sources.cells import child, to_columns, unwrapped
from monitor.sources.formats.tensors import is_tensors, tensor_rows
from monitor.sources.records import Record, UnreadableError, read_each

MAX_CASES = 100_000

_LONGEST_SHARED = 1000
_HOLDERS = ("instances", "predictions", "dataframe_records", "inputs", "outputs")
_MAX_CELLS = 2_000_000
"""Cases times keys. A value that all cases share would otherwise multiply without bound."""


class Payload(NamedTuple):
    """A request or a response."""

    cases: list[Any]
    holder: str | None = None
    """The key that holds the cases, such as `predictions`."""
    beside: Mapping[str, Any] = {}
    """The payload's other keys."""

    def records(self, side: str) -> list[Record]:
        """Each case under `side`, and its share of every other key under `side.key`."""
        if self.holder is None:
            return [{side: case} for case in self.cases]
        columns: Record = {side: self.cases, f"{side}.{self.holder}": self.cases}
        columns |= {f"{side}.{key}": value for key, value in self.beside.items()}
        return rows_of(columns, len(self.cases))


def payload_of(document: Any, binary: bytes = b"") -> Payload:
    """Finds the cases. A document of no known layout is a single case."""
    if type(document) is not dict:
        return Payload(limited(document) if type(document) is list else [document])
    holder = next((key for key in ("dataframe_split", *_HOLDERS) if key in document), None)
    if holder is None:
        return Payload([document])
    held = document[holder]
    size = column_length(held) if type(held) is dict else None
    if is_tensors(held):
        return Payload(tensor_rows(held, binary, MAX_CASES))
    if holder == "dataframe_split":
        names = list(map(str, held["columns"]))
        cases = [dict(zip(names, row, strict=True)) for row in limited(held["data"])]
    elif size is not None:
        cases = rows_of(held, size)
    else:
        cases = limited(held) if type(held) is list else [held]
    return Payload(cases, holder, {key: document[key] for key in document if key != holder})


def column_length(document: Record) -> int | None:
    """The length of its values, if all are lists of one length."""
    lengths = {len(value) if type(value) is list else None for value in document.values()}
    return lengths.pop() if len(lengths) == 1 else None


def rows_of(document: Record, size: int) -> list[Record]:
    """Cuts columns into rows. A list of that size has an item for each; all share the rest."""
    if size > MAX_CASES or size * len(document) > _MAX_CELLS:
        raise UnreadableError("too_large")
    columns = [
        value if type(value) is list and len(value) == size else [_bounded(value)] * size
        for value in document.values()
    ]
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def limited(cases: list[Any]) -> list[Any]:
    """The same cases, unless they are too many for one call."""
    if len(cases) > MAX_CASES:
        raise UnreadableError("too_large")
    return cases


def event_of_each(attributes: Mapping[str, Any], ids: Iterable[str], cases: int) -> list[Record]:
    """Each case's `event`: its call's attributes. Of several cases, `ids` end in the position."""
    shared = _bounded(attributes)
    if cases == 1:
        return [shared]
    named = [(name, shared[name]) for name in ids if shared.get(name) is not None]
    return [shared | {name: f"{value}/{at}" for name, value in named} for at in range(cases)]


def read_calls(
    read: Callable[[Any], list[Record]], messages: Iterable[Any], fields: Sequence[str]
) -> Batch:
    """A row for each record that `read` finds, or one rejected row for a message that it cannot.

    Only the fields are kept of each message, so memory holds one parsed payload at a time.
    """
    getters = list(map(_getter, fields))

    def rows(message: Any) -> list[list[Any]]:
        return [[get(record) for get in getters] for record in read(message)]

    by_message, unreadable = read_each(rows, messages, [[None] * len(fields)])
    origin = np.repeat(np.arange(len(by_message)), np.fromiter(map(len, by_message), np.intp))
    first_rows = np.searchsorted(origin, list(unreadable)).tolist()
    table = list(chain.from_iterable(by_message))
    cells = {field: [row[at] for row in table] for at, field in enumerate(fields)}
    reasons = dict(zip(first_rows, unreadable.values(), strict=True))
    return Batch(len(table), to_columns(cells), reasons, origin=origin)


def sample_calls(read: Callable[[Any], list[Record]], messages: Iterable[Any]) -> list[Record]:
    """The records in full, but for a case's second name, such as `response.predictions`."""
    by_message, _ = read_each(read, messages, [])
    return [
        {key: value for key, value in record.items() if key.partition(".")[2] not in _HOLDERS}
        for record in chain.from_iterable(by_message)
    ]


def _getter(field: str) -> Callable[[Record], Any]:
    """`response.score` is `score` inside the case or, failing that, beside it."""
    if "." not in field:
        return lambda record: _single(record.get(field), ())
    side, key, *rest = field.split(".")
    inside, beside = [key, *rest], f"{side}.{key}"

    def get(record: Record) -> Any:
        value = _single(record.get(side), inside)
        return _single(record[beside], rest) if value is None and beside in record else value

    return get


def _single(value: Any, path: Sequence[str]) -> Any:
    """The one value at a path of keys and list positions, or None."""
    for step in path:
        value = child(value, step)
    value = unwrapped(value)
    return None if type(value) is dict else value


def _bounded(value: Any) -> Any:
    """What all cases share is copied into every row, so a long text would multiply."""
    if type(value) is dict:
        return {key: _bounded(inner) for key, inner in value.items() if inner is not None}
    if type(value) is list:
        return list(map(_bounded, value[:_LONGEST_SHARED]))
    return value[:_LONGEST_SHARED] if type(value) is str else value
