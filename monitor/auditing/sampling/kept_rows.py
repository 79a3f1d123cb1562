"""The rows that an audit must hold at once: to fit a regression, or to bin strata by quantile."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from monitor.auditing.sample import Choices, Column, Records
from monitor.config.model import Attribute, Model, intersect
from monitor.counting.counts import OVERFLOW, UNKNOWN, Counts, Facet, add
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns, Vocabulary, key_of, missing_keys
from monitor.counting.totals import count
from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats
from monitor.stats.rates import weighted_quantile

_MOSTLY = 0.9
_SAMPLED = 5000
_FEW_STRATA = 50
"""Up to this many strata are used as they are: their numbers may well be codes."""
_MOST_STRATA, _LEAST_IN_STRATUM = 100, 20
_LEAST_BINS, _MOST_BINS = 3, 10


class ColumnReader:
    """Reads any column as numbers or as categories, as the first batch that has a value shows."""

    def __init__(self, model: Model, categorical: Collection[str]) -> None:
        self.numeric = dict.fromkeys(categorical, False)
        self._missing = missing_keys(model.missing)
        self._missing_codes = model.missing
        self._vocabulary = Vocabulary()

    def read(self, field: str, columns: Columns, decisions: Decisions) -> Column:
        if self.is_numeric(field, columns):
            numbers = columns.recorded_numbers(field, self._missing_codes)[decisions.rows]
            return np.where(np.isinf(numbers), np.nan, numbers)
        values = columns.categories(field).take(decisions.rows)
        return self._vocabulary.admit(field, values, decisions.weight, missing=self._missing)

    def is_numeric(self, field: str, columns: Columns) -> bool:
        if field in self.numeric:
            return self.numeric[field]
        is_number = np.isfinite(columns.numbers(field))
        others = np.flatnonzero(~is_number)
        cells = columns.raw(field).take(others[:: len(others) // _SAMPLED + 1]).to_pylist()
        text = [cell is not None and key_of(str(cell)) not in self._missing for cell in cells]
        texts = len(others) * np.mean(text or [False])
        if texts or is_number.any():
            self.numeric[field] = is_number.sum() >= _MOSTLY * (is_number.sum() + texts)
        return self.numeric.get(field, False)


class KeptRows:
    def __init__(self, model: Model, choices: Choices, reader: ColumnReader) -> None:
        self._model, self._controls, self._reader = model, choices.controls, reader
        # Strata that are joined from other records are not in the decisions' columns.
        self._strata = () if model.joins.groups else model.strata
        self._decisions: list[Decisions] = []
        self._columns: dict[str, list[Column]] = {
            field: [] for field in (*self._controls, *self._strata)
        }

    def add(self, decisions: Decisions, columns: Columns) -> None:
        if not self._controls and not any(self._reader.numeric.get(f, True) for f in self._strata):
            return
        for field, parts in self._columns.items():
            parts.append(_narrow(self._reader.read(field, columns, decisions)))
        nothing = np.broadcast_to(0, decisions.rows.shape)
        measures = {f: numbers for f, numbers in decisions.numbers.items() if f.kind == "measure"}
        self._decisions.append(
            replace(
                decisions,
                rows=nothing,
                time=nothing,
                groups={name: _narrow_codes(groups) for name, groups in decisions.groups.items()},
                levels={},
                numbers=measures if self._controls else {},
            )
        )

    def records(self) -> dict[str, Records]:
        """By attribute. Those whose groups are probabilities have none."""
        if not self._controls or not self._decisions:
            return {}
        n = np.concatenate([weights_of(part) for part in self._decisions])
        favorable = n * np.concatenate([part.favorable for part in self._decisions])
        controls = {field: self._whole(field) for field in self._controls}
        measures = {
            field: np.concatenate([part.numbers[Facet.measure(field)] for part in self._decisions])
            for field in (measure.field for measure in self._model.measures)
        }
        return {
            name: Records(
                _joined([part.groups[name] for part in self._decisions]),
                n,
                favorable,
                controls,
                measures,
            )
            for name in self._decisions[0].groups
        }

    def binned_strata(self, counted: bool) -> tuple[Counts, dict[str, list[float]]] | None:
        """The counts by stratum and each number's cuts; None if those `counted` will do."""
        if not any(self._reader.numeric.get(field) for field in self._strata):
            return None
        n = np.concatenate([weights_of(part) for part in self._decisions])
        columns = {field: self._whole(field) for field in self._strata}
        cuts = _cuts(columns, n)
        if counted and not cuts:
            return None
        parts = [_labelled(field, column, cuts.get(field)) for field, column in columns.items()]
        codes, labels = _combined(parts)
        ends = np.cumsum([len(part.rows) for part in self._decisions])
        batches = zip(self._decisions, np.split(codes, ends[:-1]), strict=True)
        return add(count(part, Categories(levels, labels)) for part, levels in batches), cuts

    def _whole(self, field: str) -> Column:
        parts = self._columns[field]
        if not self._reader.numeric.get(field):
            return _joined([part for part in parts if isinstance(part, Categories)])
        # A batch without any value was read before the column was known to hold numbers.
        return np.concatenate(
            [np.full(len(p.codes), np.nan) if isinstance(p, Categories) else p for p in parts]
        )


def will_bin(model: Model, choices: Choices, first: Batch) -> bool:
    """Whether the first batch already shows a stratum to be a number with a great many values."""
    if model.joins.by_kind or model.aliases:
        return False
    columns, reader = Columns(first), ColumnReader(model, choices.categorical)
    return any(
        reader.is_numeric(field, columns) and len(np.unique(columns.numbers(field))) > _SAMPLED
        for field in model.strata
    )


def weights_of(decisions: Decisions) -> Floats:
    return np.ones(len(decisions.rows)) if decisions.weight is None else decisions.weight


def _narrow(column: Column) -> Column:
    return _narrow_codes(column) if isinstance(column, Categories) else column


def _narrow_codes(values: Categories) -> Categories:
    return Categories(values.codes.astype(np.int16), values.labels)


def _joined(parts: Sequence[Categories]) -> Categories:
    labels = list(dict.fromkeys(label for part in parts for label in part.labels))
    return Categories(np.concatenate([part.under(labels).codes for part in parts]), labels)


def _cuts(columns: dict[str, Column], n: Floats) -> dict[str, list[float]]:
    """Quantiles of the numbers with many values: as many as leave the strata well filled."""
    sizes = {
        field: len(column.labels if isinstance(column, Categories) else np.unique(column))
        for field, column in columns.items()
    }
    many = {
        field: column
        for field, column in columns.items()
        if not isinstance(column, Categories) and sizes[field] > _MOST_BINS
    }
    if not many or np.prod(list(sizes.values()), dtype=float) <= _FEW_STRATA:
        return {}
    others = np.prod([size for field, size in sizes.items() if field not in many], dtype=float)
    room = min(_MOST_STRATA, n.sum() / _LEAST_IN_STRATUM) / others
    bins = int(np.clip(room ** (1 / len(many)) + 1e-9, _LEAST_BINS, _MOST_BINS))
    return {field: _quantiles(numbers, n, bins) for field, numbers in many.items()}


def _quantiles(numbers: Floats, n: Floats, bins: int) -> list[float]:
    """Each is a value that occurs, and starts a bin. A very common value gets a bin of its own."""
    given = ~np.isnan(numbers)
    values, codes = np.unique(numbers[given], return_inverse=True)
    weights = np.bincount(codes, n[given]).astype(float)
    quantiles = [weighted_quantile(values, weights, step / bins) for step in range(1, bins)]
    starts = np.searchsorted(values, quantiles)
    starts[1:] += starts[1:] == starts[:-1]
    cuts = values[np.clip(starts, 1, len(values) - 1)]
    # As few digits as leave the bins nearly as they are.
    digits = 2 - int(np.floor(np.log10(np.ptp(cuts) or np.ptp(values))))
    return sorted({round(cut, digits) for cut in cuts.tolist()})


def _labelled(field: str, column: Column, cuts: Sequence[float] | None) -> Categories:
    if isinstance(column, Categories):
        return column
    if cuts is None:
        values, codes = np.unique(column, return_inverse=True)
        return Categories(codes, [UNKNOWN if np.isnan(v) else f"{v:.12g}" for v in values])
    codes = np.where(np.isnan(column), len(cuts) + 1, np.searchsorted(cuts, column, side="right"))
    return Categories(codes, [*Attribute(field=field, bins=tuple(cuts)).bin_names, UNKNOWN])


def _combined(parts: Sequence[Categories]) -> Categories:
    """Named as the counter names strata, but without its limit on their number."""
    shape = [len(part.labels) for part in parts]
    cells, codes = np.unique(
        np.ravel_multi_index([part.codes for part in parts], shape), return_inverse=True
    )
    labels = []
    for cell in zip(*np.unravel_index(cells, shape), strict=True):
        names = [part.labels[code] for part, code in zip(parts, cell, strict=True)]
        labels.append(
            next((name for name in (UNKNOWN, OVERFLOW) if name in names), intersect(*names))
        )
    return Categories(codes, labels)
