"""Columns that have no type in the settings: controls, strata and features."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from monitor.auditing.question import Choices
from monitor.auditing.sample import Column, ControlledRows
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns, NoAnswers, key_of
from monitor.counting.parsing.vocabulary import Sightings, Vocabulary
from monitor.stats.arrays import Floats
from monitor.stats.oddities import stray_few

MOST_CODES = 20
"""So many numbers beside text are categories, as in 0, 1, 2 and 3+. More are amounts."""
_CELLS_TRIED = 5000


class ColumnReader:
    """Reads any column as numbers or as categories, as the first batch that has a value shows."""

    def __init__(self, model: Model, choices: Choices) -> None:
        self.numeric: dict[str, bool] = {}
        """By field, once that is decided."""
        self._choices = choices
        self._missing = NoAnswers.with_marks(model.missing)
        self._missing_codes = model.missing
        self._vocabulary = Vocabulary()

    def read(
        self, field: str, columns: Columns, decisions: Decisions, pooled: bool = False
    ) -> Column:
        """Rare categories are `pooled` only to describe a column, never to hold it equal."""
        if self.is_numeric(field, columns):
            return columns.recorded_numbers(field, self._missing_codes)[decisions.rows]
        return self._vocabulary.admit(
            f"{pooled}/{field}",
            columns.groups(field).take(decisions.rows),
            Sightings(decisions.time, decisions.weight),
            missing=self._missing,
            enough=math.inf if pooled else 0,
        )

    def is_numeric(self, field: str, columns: Columns) -> bool:
        if self._choices.is_categorical(field):
            self.numeric[field] = False
        if field in self.numeric:
            return self.numeric[field]
        read = columns.numbers(field)
        numbers, others = read[np.isfinite(read)], np.flatnonzero(np.isnan(read))
        tried = columns.raw(field).take(others[:: len(others) // _CELLS_TRIED + 1]).to_pylist()
        written = sum(key_of(str(cell)) not in self._missing for cell in tried if cell is not None)
        texts = len(others) * written / max(len(tried), 1)
        if len(numbers) or texts:
            self.numeric[field] = len(numbers) > texts and bool(
                texts <= stray_few(len(read)) or len(np.unique(numbers)) > MOST_CODES
            )
        return self.numeric.get(field, False)


class ControlKeeper:
    """The rows for a regression, which reads them several times."""

    def __init__(self, model: Model, controls: Sequence[str], reader: ColumnReader) -> None:
        self._reader = reader
        self._controls = {field: KeptColumn() for field in controls}
        has_strata = model.measures and not model.joins.groups
        self._strata = {field: KeptColumn() for field in (model.strata if has_strata else ())}
        self._measures: dict[str, list[Floats]] = {measure.field: [] for measure in model.measures}
        self._groups: dict[str, list[Categories]] = defaultdict(list)
        self._n: list[Floats] = []
        self._favorable: list[Floats] = []

    def add(self, decisions: Decisions, columns: Columns) -> None:
        if not (self._controls or self._strata):
            return
        for field, column in (*self._controls.items(), *self._strata.items()):
            column.add(self._reader.read(field, columns, decisions))
        for field, parts in self._measures.items():
            parts.append(decisions.numbers[Facet.measure(field)])
        for attribute, groups in decisions.groups.items():
            self._groups[attribute].append(narrowed(groups))
        self._n.append(weights_of(decisions))
        self._favorable.append(self._n[-1] * decisions.favorable)

    def result(self) -> dict[str, ControlledRows]:
        """By attribute. Those whose groups are probabilities have none."""
        if not self._n:
            return {}
        n, favorable = np.concatenate(self._n), np.concatenate(self._favorable)
        controls = {field: column.whole() for field, column in self._controls.items()}
        strata = {field: column.whole() for field, column in self._strata.items()}
        measures = {field: np.concatenate(parts) for field, parts in self._measures.items()}
        return {
            attribute: ControlledRows(joined(parts), n, favorable, controls, measures, strata)
            for attribute, parts in self._groups.items()
        }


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
    """Mostly in a byte a row."""
    return values._replace(codes=values.codes.astype(np.min_scalar_type(-1 - len(values.labels))))


def joined(parts: Sequence[Categories]) -> Categories:
    labels = list(dict.fromkeys(label for part in parts for label in part.labels))
    codes = [narrowed(part.under(labels)).codes for part in parts]
    return Categories(np.concatenate(codes), labels)


def weights_of(decisions: Decisions) -> Floats:
    """How many decisions each row stands for. Where that is one, it takes a byte a row."""
    if decisions.weight is None:
        return np.ones(len(decisions.rows), np.uint8)
    return decisions.weight
