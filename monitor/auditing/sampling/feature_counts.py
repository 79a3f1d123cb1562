"""Counts that only a file or a frame can give: by any column, and about the median score."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.auditing.sample import Feature, MedianSplit
from monitor.counting.counts import UNKNOWN, Counts, add
from monitor.counting.decisions import Decisions
from monitor.counting.extracting.vocabulary import Vocabulary
from monitor.counting.parsing.columns import Columns
from monitor.counting.parsing.values import MISSING, Categories, key_of
from monitor.counting.summing.memberships import count
from monitor.stats.arrays import Floats
from monitor.stats.rates import weighted_quantile

EXACT_MEDIAN_ROWS = 500_000
"""An exact median takes every score. Past this many rows the score bins stand in."""
_MOSTLY = 0.9
_DIGITS = 3
_WHOLE_BELOW = 10_000


class FeatureCounter:
    def __init__(self, fields: Sequence[str]) -> None:
        self._counts: dict[str, list[Counts]] = {field: [] for field in fields}
        self._sums: dict[str, list[Counts]] = {field: [] for field in fields}
        self._numeric: dict[str, bool] = {}
        self._vocabulary = Vocabulary()

    def add(self, decisions: Decisions, columns: Columns) -> None:
        for field, parts in self._counts.items():
            if self._is_numeric(field, columns):
                numbers = columns.numbers(field)[decisions.rows]
                levels = _rounded(numbers)
                weight = np.nan_to_num(numbers) * _weights(decisions)
                self._sums[field].append(count(replace(decisions, weight=weight), _one(decisions)))
            else:
                values = columns.categories(field).take(decisions.rows)
                levels = self._vocabulary.admit(field, values, decisions.weight)
            parts[:] = [add([*parts, count(decisions, levels)])]

    def result(self) -> dict[str, Feature]:
        return {
            field: Feature(add(parts), add(self._sums[field]) if self._numeric.get(field) else None)
            for field, parts in self._counts.items()
        }

    def _is_numeric(self, field: str, columns: Columns) -> bool:
        """As the first batch that has any value shows."""
        if field not in self._numeric:
            codes, labels = columns.categories(field)
            given = np.array([key_of(label) not in MISSING for label in labels])[codes]
            if given.any():
                self._numeric[field] = np.isfinite(columns.numbers(field)[given]).mean() >= _MOSTLY
        return self._numeric.get(field, False)


def _rounded(numbers: Floats) -> Categories:
    """To three significant digits, but with years and other small whole numbers kept apart."""
    size = np.abs(numbers)
    power = np.floor(np.log10(np.clip(size, 1e-12, None))) + 1 - _DIGITS
    step = 10.0 ** np.where(size < _WHOLE_BELOW, np.minimum(power, 0), power)
    values, codes = np.unique(np.round(numbers / step) * step + 0.0, return_inverse=True)
    return Categories(codes, [UNKNOWN if np.isnan(own) else f"{own:.6g}" for own in values])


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
        self._kept.append((replace(decisions, levels={}).take(scored), scores[scored]))

    def result(self) -> MedianSplit | None:
        weights = np.concatenate([[], *(_weights(decisions) for decisions, _ in self._kept)])
        if not weights.any():
            return None
        median = weighted_quantile(np.concatenate([own for _, own in self._kept]), weights, 0.5)
        higher, lower = (
            add(
                count(replace(decisions, favorable=beyond(scores, median)), _one(decisions))
                for decisions, scores in self._kept
            )
            for beyond in (np.greater, np.less)
        )
        return MedianSplit(median, higher, lower)


def _weights(decisions: Decisions) -> Floats:
    return np.ones(len(decisions.rows)) if decisions.weight is None else decisions.weight


def _one(decisions: Decisions) -> Categories:
    return Categories(np.zeros(len(decisions.rows), np.intp), [""])
