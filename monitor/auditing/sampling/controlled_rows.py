"""The rows for `--control`. A regression reads them several times, so they are held in memory."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from monitor.auditing.sample import ControlledRows
from monitor.auditing.sampling.columns import ColumnReader, KeptColumn, joined, narrowed, weights_of
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns
from monitor.stats.arrays import Floats


class ControlKeeper:
    def __init__(self, model: Model, controls: Sequence[str], reader: ColumnReader) -> None:
        self._reader = reader
        self._controls = {field: KeptColumn() for field in controls}
        self._measures: dict[str, list[Floats]] = {measure.field: [] for measure in model.measures}
        self._groups: dict[str, list[Categories]] = defaultdict(list)
        self._n: list[Floats] = []
        self._favorable: list[Floats] = []

    def add(self, decisions: Decisions, columns: Columns) -> None:
        if not self._controls:
            return
        for field, column in self._controls.items():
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
        measures = {field: np.concatenate(parts) for field, parts in self._measures.items()}
        return {
            attribute: ControlledRows(joined(parts), n, favorable, controls, measures)
            for attribute, parts in self._groups.items()
        }
