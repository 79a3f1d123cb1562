"""Counts that only a file or a frame can give: by any column, and about the median score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.auditing.sample import Feature, MedianSplit
from monitor.auditing.sampling.kept_rows import ColumnReader, weights_of
from monitor.counting.counts import UNKNOWN, Counts, add
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns
from monitor.counting.totals import count
from monitor.stats.arrays import Floats
from monitor.stats.rates import weighted_quantile

EXACT_MEDIAN_ROWS = 500_000
"""An exact median takes every score. Past this many rows the score bins stand in."""
_DIGITS = 3
_WHOLE_BELOW = 10_000


class FeatureCounter:
    def __init__(self, fields: Sequence[str], reader: ColumnReader) -> None:
        self._counts = dict.fromkeys(fields, add([]))
        self._sums: dict[str, Counts] = {}
        self._reader = reader

    def add(self, decisions: Decisions, columns: Columns) -> None:
        for field, counts in self._counts.items():
            levels = self._reader.read(field, columns, decisions)
            if not isinstance(levels, Categories):
                weight = np.nan_to_num(levels) * weights_of(decisions)
                sums = count(replace(decisions, weight=weight), _one(decisions))
                self._sums[field] = add([self._sums.get(field, sums[:0]), sums])
                levels = _rounded(levels)
            self._counts[field] = add([counts, count(decisions, levels)])

    def result(self) -> dict[str, Feature]:
        return {
            field: Feature(counts, self._sums.get(field)) for field, counts in self._counts.items()
        }


def _rounded(numbers: Floats) -> Categories:
    """To three significant digits, but with years and other small whole numbers kept apart."""
    size = np.abs(numbers)
    power = np.floor(np.log10(np.clip(size, 1e-12, None))) + 1 - _DIGITS
    step = 10.0 ** np.where(size < _WHOLE_BELOW, np.minimum(power, 0), power)
    values, codes = np.unique(np.round(numbers / step) * step + 0.0, return_inverse=True)
    return Categories(codes, [UNKNOWN if np.isnan(v) else f"{v:.6g}" for v in values])


class MedianCounter:
    def __init__(self, score_field: str | None) -> None:
        self._field = score_field
        self._rows = 0
        self._kept: list[tuple[Decisions, Floats]] = []

    def add(self, decisions: Decisions, columns: Columns) -> None:
        self._rows += len(decisions.rows)
        if self._field is None or self._rows > EXACT_MEDIAN_ROWS:
            self._kept = []
            return
        scores = columns.numbers(self._field)[decisions.rows]
        scored = np.isfinite(scores)
        self._kept.append((replace(decisions, levels={}, numbers={}).take(scored), scores[scored]))

    def result(self) -> MedianSplit | None:
        weights = np.concatenate([[], *(weights_of(decisions) for decisions, _ in self._kept)])
        if not weights.any():
            return None
        median = weighted_quantile(
            np.concatenate([scores for _, scores in self._kept]), weights, 0.5
        )
        higher, lower = (
            add(
                count(replace(decisions, favorable=beyond(scores, median)), _one(decisions))
                for decisions, scores in self._kept
            )
            for beyond in (np.greater, np.less)
        )
        return MedianSplit(median, higher, lower)


def _one(decisions: Decisions) -> Categories:
    return Categories(np.zeros(len(decisions.rows), np.intp), [""])
