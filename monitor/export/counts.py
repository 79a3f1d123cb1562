"""The stored counts as a file for a spreadsheet or a warehouse."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from monitor.config.durations import WEEK
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.counts import KEYS, Facet, add
from monitor.counting.ledger import facets_of
from monitor.errors import InputError
from monitor.export.tables import write_table
from monitor.store.store import Store

_AT_ONCE = 4 * WEEK


def facet_named(name: str, models: Sequence[Model]) -> Facet:
    known = {facet: None for model in models for facet in facets_of(model)}
    for facet in (*known, Facet.REJECTED, Facet.DELAY):
        if facet == name:
            return facet
    raise InputError(f"--facet {name}: the settings give {', '.join(known)}, rejected and delay")


def export(store: Store, models: Sequence[Model], facet: Facet, period: Period, path: Path) -> int:
    """Gives the number of rows."""
    schema = _schema_of(facet)
    parts = (part for model in models for part in _in_parts(store, model, facet, period))
    return write_table(path, schema, (part.select(schema.names).cast(schema) for part in parts))


def _schema_of(facet: Facet) -> pa.Schema:
    texts = ["model", "attribute", "group", *(["level"] if facet is not Facet.TOTAL else [])]
    sums = ["n", "favorable", *(["sum", "squares"] if facet.has_moments else [])]
    return pa.schema(
        {"time": pa.timestamp("s", "UTC")}
        | dict.fromkeys(texts, pa.string())
        | dict.fromkeys(sums, pa.float64())
    )


def _in_parts(store: Store, model: Model, facet: Facet, period: Period) -> Iterator[pa.Table]:
    """A few weeks at a time, in order, with one row for each key."""
    start, end = period.bounds(model.timezone)
    first, last = store.span(model, facet) or (0, -1)
    end = min(end, last + 1)
    for part in range(math.ceil(max(start, first)), math.ceil(end), _AT_ONCE):
        counts = add([store.read_packed(model, facet, part, min(part + _AT_ONCE, end))])
        counts = counts.sort_by([(key, "ascending") for key in KEYS])
        yield counts.append_column("model", pa.repeat(model.name, len(counts)))
