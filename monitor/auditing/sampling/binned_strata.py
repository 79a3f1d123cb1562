"""Strata that are numbers with many values, binned by quantile once all rows are read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.auditing.question import Choices
from monitor.auditing.sample import Column, as_categories, combined
from monitor.auditing.sampling.columns import ColumnReader, KeptColumn, narrowed, weights_of
from monitor.config.model import Attribute, Model
from monitor.counting.counts import UNKNOWN, Counts, add
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns
from monitor.counting.totals import count
from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats
from monitor.stats.rates import weighted_quantiles

_FEW_STRATA = 50
"""Up to this many strata are used as they are: their numbers may well be codes."""
_MOST_STRATA, _LEAST_IN_STRATUM = 100, 20
_LEAST_BINS, _MOST_BINS = 3, 10
_COUNTLESS = 5000


class BinnedStrata(NamedTuple):
    counts: Counts
    cuts: dict[str, list[float]]
    """By field. Each cut starts a bin."""


class StrataBinner:
    """Holds the decisions for as long as one of the strata may be a number."""

    def __init__(self, model: Model, reader: ColumnReader) -> None:
        self._reader = reader
        # Strata that are joined from other records are not in the decisions' columns.
        self._columns = {field: KeptColumn() for field in model.strata if not model.joins.groups}
        self._batches: list[Decisions] = []

    def add(self, decisions: Decisions, columns: Columns) -> None:
        if not any(self._reader.numeric.get(field, True) for field in self._columns):
            return
        for field, column in self._columns.items():
            column.add(self._reader.read(field, columns, decisions))
        unused = np.broadcast_to(0, decisions.rows.shape)
        groups = {attribute: narrowed(groups) for attribute, groups in decisions.groups.items()}
        self._batches.append(
            replace(decisions, rows=unused, time=unused, groups=groups, levels={}, numbers={})
        )

    def result(self, already_counted: bool) -> BinnedStrata | None:
        """None if the strata need no bins and are `already_counted` by their values."""
        if not any(self._reader.numeric.get(field) for field in self._columns):
            return None
        columns = {field: column.whole() for field, column in self._columns.items()}
        cuts = _cuts(columns, np.concatenate([weights_of(batch) for batch in self._batches]))
        if already_counted and not cuts:
            return None
        tables, start = [], 0
        for batch in self._batches:
            rows = slice(start, start + len(batch.rows))
            parts = [_labelled(name, columns[name], rows, cuts.get(name)) for name in columns]
            tables.append(count(batch, combined(parts)))
            start = rows.stop
        return BinnedStrata(add(tables), cuts)


def will_bin(model: Model, choices: Choices, first: Batch) -> bool:
    """Whether the first batch already shows a stratum to be a number with a great many values."""
    if model.joins.by_kind or model.aliases:
        return False
    columns, reader = Columns(first), ColumnReader(model, choices)
    return any(
        reader.is_numeric(field, columns) and len(np.unique(columns.numbers(field))) > _COUNTLESS
        for field in model.strata
    )


def _cuts(columns: Mapping[str, Column], n: Floats) -> dict[str, list[float]]:
    """Quantiles of the numbers with many values: as many as leave the strata well filled."""
    sizes, to_bin = {}, {}
    for field, column in columns.items():
        if isinstance(column, Categories):
            sizes[field] = len(column.labels)
            continue
        values = np.unique(column)
        sizes[field] = len(values)
        if len(values) > _MOST_BINS:
            to_bin[field] = column, values[~np.isnan(values)]
    if not to_bin or math.prod(sizes.values()) <= _FEW_STRATA:
        return {}
    unbinned = math.prod(size for field, size in sizes.items() if field not in to_bin)
    room = min(_MOST_STRATA, float(n.sum()) / _LEAST_IN_STRATUM) / unbinned
    bins = int(np.clip(room ** (1 / len(to_bin)) + 1e-9, _LEAST_BINS, _MOST_BINS))
    return {
        field: _quantiles(numbers, values, n, bins) for field, (numbers, values) in to_bin.items()
    }


def _quantiles(numbers: Floats, values: Floats, n: Floats, bins: int) -> list[float]:
    """Each is one of the distinct `values`, rounded. A very common value gets a bin of its own."""
    given = ~np.isnan(numbers)
    shares = [step / bins for step in range(1, bins)]
    starts = np.searchsorted(values, weighted_quantiles(numbers[given], n[given], shares))
    starts[1:] += starts[1:] == starts[:-1]
    cuts = values[np.clip(starts, 1, len(values) - 1)]
    # As few digits as leave the bins nearly as they are.
    digits = 2 - math.floor(math.log10(np.ptp(cuts) or np.ptp(values)))
    return sorted({round(cut, digits) for cut in cuts.tolist()})


def _labelled(field: str, column: Column, rows: slice, cuts: Sequence[float] | None) -> Categories:
    if isinstance(column, Categories):
        return column.take(rows)
    numbers = column[rows]
    if cuts is None:
        return as_categories(numbers)
    codes = np.where(np.isnan(numbers), len(cuts) + 1, np.searchsorted(cuts, numbers, side="right"))
    return Categories(codes, [*Attribute(field=field, bins=tuple(cuts)).bin_names, UNKNOWN])
