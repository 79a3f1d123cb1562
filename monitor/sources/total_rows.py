"""Rows of totals, which would otherwise count every decision again as a group of its own."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.sources.batch import Batch

TOTALS = r"(?i)^\W*(all|overall|(grand |sub-? ?)?totals?|sum|gesamt|insgesamt|summe)\W*$"
_MOST_ROWS = 50_000
"""A longer table is a log, which has no totals."""


def without_totals(batch: Batch) -> Batch:
    """Rejects the rows that are labelled like totals, where a column of counts adds up to them."""
    if batch.size > _MOST_ROWS:
        return batch
    is_total = np.zeros(batch.size, bool)
    for column in filter(_has_label_of_totals, batch.columns.values()):
        found = pc.match_substring_regex(column.cast(pa.string()), TOTALS)
        labelled = np.asarray(found.fill_null(False))
        if any(_adds_up(counts, labelled) for counts in batch.columns.values()):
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


def _adds_up(column: pa.Array, labelled: NDArray[np.bool_]) -> bool:
    """Whether the column's counts in the `labelled` rows are sums of those in the others."""
    try:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:  # a type that has no text holds no counts
        return False
    is_count = pc.match_substring_regex(text, r"^\d+(\.0+)?$")
    counts = pc.if_else(is_count, text, "0").cast(pa.float64()).fill_null(0).to_numpy()
    totals, parts = counts[labelled], counts[~labelled]
    if not parts.any() or totals.max() <= parts.max():
        return False
    # Subtotals hold each row once more. A lone total may include rows that are withheld.
    return bool(totals.sum() % parts.sum() == 0 or (len(totals) == 1 and totals[0] > parts.sum()))
