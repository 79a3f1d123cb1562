"""Columns that have no type in the settings: controls, strata and features."""

from collections.abc import Collection, Sequence

import numpy as np

from monitor.auditing.sample import Column
from monitor.config.model import Model
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns, key_of, missing_keys
from monitor.counting.parsing.vocabulary import Sightings, Vocabulary
from monitor.sources.names import folded
from monitor.stats.arrays import Floats

_MOSTLY = 0.9
_CELLS_TRIED = 5000


class ColumnReader:
    """Reads any column as numbers or as categories, as the first batch that has a value shows."""

    def __init__(self, model: Model, categorical: Collection[str]) -> None:
        self.numeric: dict[str, bool] = {}
        """By field, once that is decided."""
        self._categorical = set(map(folded, categorical))
        self._missing_keys = missing_keys(model.missing)
        self._missing_codes = model.missing
        self._vocabulary = Vocabulary()

    def read(self, field: str, columns: Columns, decisions: Decisions) -> Column:
        if self.is_numeric(field, columns):
            numbers = columns.recorded_numbers(field, self._missing_codes)[decisions.rows]
            return np.where(np.isinf(numbers), np.nan, numbers)
        values = columns.categories(field).take(decisions.rows)
        sightings = Sightings(decisions.time, decisions.weight)
        return self._vocabulary.admit(field, values, sightings, missing=self._missing_keys)

    def is_numeric(self, field: str, columns: Columns) -> bool:
        if folded(field) in self._categorical:
            self.numeric[field] = False
        if field in self.numeric:
            return self.numeric[field]
        is_number = np.isfinite(columns.numbers(field))
        numbers, others = int(is_number.sum()), np.flatnonzero(~is_number)
        tried = columns.raw(field).take(others[:: len(others) // _CELLS_TRIED + 1]).to_pylist()
        written = sum(key_of(str(c)) not in self._missing_keys for c in tried if c is not None)
        texts = len(others) * written / max(len(tried), 1)
        if numbers or texts:
            self.numeric[field] = numbers >= _MOSTLY * (numbers + texts)
        return self.numeric.get(field, False)


class KeptColumn:
    """A column that is held for all batches."""

    def __init__(self) -> None:
        self._parts: list[Column] = []

    def add(self, part: Column) -> None:
        self._parts.append(narrowed(part) if isinstance(part, Categories) else part)

    def whole(self) -> Column:
        """Lets go of the parts, so call it once."""
        parts, self._parts = self._parts, []
        categories = [part for part in parts if isinstance(part, Categories)]
        if len(categories) == len(parts):
            return joined(categories)
        # A batch without any value was read before the column was known to hold numbers.
        return np.concatenate(
            [np.full(len(p.codes), np.nan) if isinstance(p, Categories) else p for p in parts]
        )


def narrowed(values: Categories) -> Categories:
    """In two bytes a row. A vocabulary admits far fewer values than those can number."""
    return Categories(values.codes.astype(np.int16), values.labels)


def joined(parts: Sequence[Categories]) -> Categories:
    labels = list(dict.fromkeys(label for part in parts for label in part.labels))
    codes = [narrowed(part.under(labels)).codes for part in parts]
    return Categories(np.concatenate(codes), labels)


def weights_of(decisions: Decisions) -> Floats:
    """How many decisions each row stands for. Where that is one, it takes a byte a row."""
    if decisions.weight is None:
        return np.ones(len(decisions.rows), np.uint8)
    return decisions.weight
