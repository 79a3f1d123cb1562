"""Counts that only rows can give, since the daemon has no facet for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from monitor.auditing.sample import SCORE_TRUTH, Column, as_categories, sum_of
from monitor.auditing.sampling.held_rows import weights_of
from monitor.auditing.sampling.understanding import ColumnReader
from monitor.counting.counts import OVERFLOW, Counts, Facet
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import Categories, Columns
from monitor.counting.totals import count
from monitor.stats.arrays import Floats

_CELLS_TRIED = 300
_DIGITS = 3
_WHOLE_BELOW = 10_000


def extra_counts(
    decisions: Decisions, columns: Columns, features: Sequence[str], reader: ColumnReader
) -> Iterator[tuple[str, Counts]]:
    """One batch's counts by any columns, and by score and true outcome, under a sample's names."""
    size = len(decisions.rows)
    for field in features:
        levels: Column = Categories.all(OVERFLOW, size)
        if not _names_the_rows(columns.raw(field)):
            levels = reader.read(field, columns, decisions, pooled=True)
        if not isinstance(levels, Categories):
            weight = np.nan_to_num(levels) * weights_of(decisions)
            yield sum_of(field), count(replace(decisions, weight=weight), Categories.all("", size))
            levels = _rounded(levels)
        yield Facet.feature(field), count(decisions, levels)
    if Facet.SCORE in decisions.levels and Facet.TRUTH in decisions.levels:
        scores, truth = decisions.levels[Facet.SCORE], decisions.levels[Facet.TRUTH]
        labels = [f"{score} {merited}" for score in scores.labels for merited in truth.labels]
        both = Categories(scores.codes * len(truth.labels) + truth.codes, labels)
        yield SCORE_TRUTH, count(decisions, both.where((scores.codes >= 0) & (truth.codes >= 0)))


def _names_the_rows(column: pa.Array) -> bool:
    """Whether it holds ids, comments or the rows' numbers, which can go with any gap."""
    first = column[:_CELLS_TRIED]
    if len(first.unique()) < len(first):
        return False
    if np.isnan(to_numbers(first, True)).all():
        return len(first) == _CELLS_TRIED
    numbers = to_numbers(column)
    are_serial = not (numbers % 1).any() and np.ptp(numbers) < 2 * len(numbers)
    return bool(are_serial and len(np.unique(numbers)) == len(numbers))


def _rounded(numbers: Floats) -> Categories:
    """To three significant digits, but with years and other small whole numbers kept apart."""
    size = np.abs(numbers)
    power = np.floor(np.log10(np.clip(size, 1e-12, None))) + 1 - _DIGITS
    step = 10.0 ** np.where(size < _WHOLE_BELOW, np.minimum(power, 0), power)
    # Adding zero turns -0.0 into 0.
    return as_categories(np.round(numbers / step) * step + 0.0)
