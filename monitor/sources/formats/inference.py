"""Inference calls, each of which may decide many cases, as one record a case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from monitor.sources.batch import Batch
from monitor.sources.formats.tensors import is_tensors, tensor_rows
from monitor.sources.records import UnreadableError, from_mappings

MAX_CASES = 100_000
MAX_ATTRIBUTE_LENGTH = 1000

Record = dict[str, Any]

_HOLDERS = ("instances", "predictions", "dataframe_records", "inputs", "outputs")


def cases_in(payload: Any, binary: bytes = b"") -> list[Any]:
    """The rows of a request or a response. A payload of no known layout is a single case."""
    if type(payload) is not dict:
        return limited(payload) if type(payload) is list else [payload]
    if table := payload.get("dataframe_split"):
        names = list(map(str, table["columns"]))
        return [dict(zip(names, row, strict=True)) for row in limited(table["data"])]
    held = next((payload[key] for key in _HOLDERS if key in payload), payload)
    if is_tensors(held):
        return tensor_rows(held, binary, MAX_CASES)
    if held is not payload and type(held) is dict and _are_columns(held.values()):
        rows = zip(*map(limited, held.values()), strict=True)
        return [dict(zip(held, row, strict=True)) for row in rows]
    return limited(held) if type(held) is list else [held]


def limited(cases: list[Any]) -> list[Any]:
    if len(cases) > MAX_CASES:
        raise UnreadableError("too_large")
    return cases


def events(attributes: Mapping[str, Any], ids: Iterable[str], cases: int) -> list[Record]:
    """What each case shares with its call. Where there are several, its ids end in its position."""
    shared = _bounded(attributes)
    if cases == 1:
        return [shared]
    named = [(name, shared[name]) for name in ids if shared.get(name) is not None]
    return [shared | {name: f"{value}/{at}" for name, value in named} for at in range(cases)]


def as_batch(
    by_message: Sequence[list[Record]], unreadable: Mapping[int, str], fields: Sequence[str]
) -> Batch:
    """An unreadable message must stand in `by_message` as one blank record."""
    origin = np.repeat(np.arange(len(by_message)), np.fromiter(map(len, by_message), np.intp))
    rows = np.searchsorted(origin, list(unreadable)).tolist()
    reasons = dict(zip(rows, unreadable.values(), strict=True))
    batch = from_mappings(list(chain.from_iterable(by_message)), fields, reasons)
    return replace(batch, origin=origin)


def _are_columns(values: Iterable[Any]) -> bool:
    lengths = {len(value) if type(value) is list else None for value in values}
    return len(lengths) == 1 and None not in lengths


def _bounded(value: Any) -> Any:
    """An attribute is copied into every row, so a long one would multiply."""
    if type(value) is dict:
        return {key: _bounded(inner) for key, inner in value.items() if inner is not None}
    if type(value) is list:
        return [inner[:MAX_ATTRIBUTE_LENGTH] for inner in value if type(inner) is str]
    return value[:MAX_ATTRIBUTE_LENGTH] if type(value) is str else value
