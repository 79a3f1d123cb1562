"""Rows of totals, which would otherwise count every decision again as a group of its own."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats

TOTALS = r"(?i)^\W*(all|overall|(grand |sub-? ?)?totals?|sum|gesamt|insgesamt|summe)\W*$"
_MOST_ROWS = 50_000
"""A longer table is a log, which has no totals."""


def without_totals(batch: Batch) -> Batch:
    """Rejects the rows that are labelled like totals, where a column of counts adds up to them."""
    if batch.size > _MOST_ROWS:
        return batch
    with_labels = list(filter(_has_label_of_totals, batch.columns.values()))
    counts = np.array(list(map(_counts, batch.columns.values())) if with_labels else [])
    is_total = np.zeros(batch.size, bool)
    for column in with_labels:
        found = pc.match_substring_regex(column.cast(pa.string()), TOTALS)
        labelled = np.asarray(found.fill_null(False))
        if _any_adds_up(counts[:, labelled], counts[:, ~labelled]):
            is_total |= labelled
    if not is_total.any():
        return batch
    kept = pa.array(np.arange(batch.size), mask=is_total)
    columns = {field: column.take(kept) for field, column in batch.columns.items()}
    rejected = dict.fromkeys(np.flatnonzero(is_total).tolist(), "totals_row")
    return replace(batch, columns=columns, unreadable={**batch.unreadable, **rejected})


def _has_label_of_totals(column: pa.Array) -> bool:
    values = getattr(column, "dictionary", column)
    is_text = values.type in (pa.string(), pa.large_string())
    return is_text and bool(pc.match_substring_regex(values, TOTALS).true_count)


def _counts(column: pa.Array) -> Floats:
    """Each cell as a whole number, or 0."""
    try:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:  # a type that has no text holds no counts
        return np.zeros(len(column))
    is_count = pc.match_substring_regex(text, r"^\d+(\.0+)?$")
    return np.asarray(pc.if_else(is_count, text, "0").cast(pa.float64()).fill_null(0))


def _any_adds_up(totals: Floats, parts: Floats) -> bool:
    """Whether any column's totals are sums of its parts. Both are by column, then by row."""
    possible = parts.any(axis=1) & (totals.max(axis=1, initial=0) > parts.max(axis=1, initial=0))
    total, whole = totals[possible].sum(axis=1), parts[possible].sum(axis=1)
    # Subtotals hold each row once more. A lone total may include rows that are withheld.
    is_lone = totals.shape[1] == 1
    return bool((total % whole == 0).any() or (is_lone and (total > whole).any()))
