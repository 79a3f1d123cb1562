"""Counts that only rows can give, since the daemon has no facet for them.

Each counter is given every batch's decisions with `add`, and then asked for its `result`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from monitor.auditing.sample import Column, Feature, MedianSplit, as_categories
from monitor.auditing.sampling.held_rows import weights_of
from monitor.auditing.sampling.understanding import ColumnReader
from monitor.counting.counts import OVERFLOW, Counts, Facet, add
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import Categories, Columns
from monitor.counting.totals import count
from monitor.stats.arrays import Floats
from monitor.stats.rates import weighted_quantile

_EXACT_MEDIAN_ROWS = 500_000
"""An exact median takes every score. Past this many rows the score bins stand in."""
_CELLS_TRIED = 300
_DIGITS = 3
_WHOLE_BELOW = 10_000


class FeatureCounter:
    """Counts by the values of any columns."""

    def __init__(self, fields: Sequence[str], reader: ColumnReader) -> None:
        self._reader = reader
        self._counts = {field: add([]) for field in fields}
        self._sums: dict[str, Counts] = {}

    def add(self, decisions: Decisions, columns: Columns) -> None:
        for field, counts in self._counts.items():
            levels: Column = Categories.all(OVERFLOW, len(decisions.rows))
            if not _names_the_rows(columns.raw(field)):
                levels = self._reader.read(field, columns, decisions, pooled=True)
            if not isinstance(levels, Categories):
                weight = np.nan_to_num(levels) * weights_of(decisions)
                sums = _count_by_group(replace(decisions, weight=weight))
                self._sums[field] = add([self._sums.get(field, sums[:0]), sums])
                levels = _rounded(levels)
            self._counts[field] = add([counts, count(decisions, levels)])

    def result(self) -> dict[str, Feature]:
        return {
            field: Feature(counts, self._sums.get(field)) for field, counts in self._counts.items()
        }


class MedianCounter:
    """Counts the scores above and below the median, for Local Law 144."""

    def __init__(self, score_field: str | None) -> None:
        self._field = score_field
        self._rows = 0
        self._kept: list[tuple[Decisions, Floats]] = []

    def add(self, decisions: Decisions, columns: Columns) -> None:
        self._rows += len(decisions.rows)
        if self._field is None or self._rows > _EXACT_MEDIAN_ROWS:
            self._kept = []
            return
        scores = columns.numbers(self._field)[decisions.rows]
        scored = np.isfinite(scores)
        self._kept.append((replace(decisions, levels={}, numbers={}).take(scored), scores[scored]))

    def result(self) -> MedianSplit | None:
        weights = [weights_of(decisions) for decisions, _ in self._kept]
        if not any(part.any() for part in weights):
            return None
        all_scores = np.concatenate([scores for _, scores in self._kept])
        median = weighted_quantile(all_scores, np.concatenate(weights), 0.5)
        higher, lower = [], []
        for decisions, scores in self._kept:
            higher.append(_count_by_group(replace(decisions, favorable=scores > median)))
            lower.append(_count_by_group(replace(decisions, favorable=scores < median)))
        return MedianSplit(median, add(higher), add(lower))


class ScoreTruthCounter:
    """Counts by score bin and true outcome together. A level is the two, with a space between."""

    def __init__(self) -> None:
        self._tables: list[Counts] = []

    def add(self, decisions: Decisions) -> None:
        if Facet.SCORE not in decisions.levels or Facet.TRUTH not in decisions.levels:
            return
        scores, truth = decisions.levels[Facet.SCORE], decisions.levels[Facet.TRUTH]
        labels = [f"{score} {merited}" for score in scores.labels for merited in truth.labels]
        both = Categories(scores.codes * len(truth.labels) + truth.codes, labels)
        known = both.where((scores.codes >= 0) & (truth.codes >= 0))
        self._tables = [add([*self._tables, count(decisions, known)])]

    def result(self) -> Counts:
        return add(self._tables)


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


def _count_by_group(decisions: Decisions) -> Counts:
    return count(decisions, Categories.all("", len(decisions.rows)))


def _rounded(numbers: Floats) -> Categories:
    """To three significant digits, but with years and other small whole numbers kept apart."""
    size = np.abs(numbers)
    power = np.floor(np.log10(np.clip(size, 1e-12, None))) + 1 - _DIGITS
    step = 10.0 ** np.where(size < _WHOLE_BELOW, np.minimum(power, 0), power)
    # Adding zero turns -0.0 into 0.
    return as_categories(np.round(numbers / step) * step + 0.0)
