"""Decisions that are held, since a regression or a quantile must read them again."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from monitor.auditing.column_checks import ColumnReader
from monitor.auditing.question import Choices
from monitor.auditing.sample import (
    ABOVE_MEDIAN,
    BELOW_MEDIAN,
    Column,
    ControlledRows,
    among,
    as_categories,
    combined,
    favorable_step,
    strata_at,
)
from monitor.config.model import Attribute, Model
from monitor.counting.counts import UNKNOWN, Counts, Facet, add
from monitor.counting.decisions import Decisions
from monitor.counting.totals import count
from monitor.counting.values import Categories, Columns
from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats
from monitor.stats.rates import weighted_quantile, weighted_quantiles

_FEW_STRATA = 50
"""Up to this many strata are used as they are: their numbers may well be codes."""
_MOST_STRATA, _LEAST_IN_STRATUM = 100, 20
_LEAST_BINS, _MOST_BINS = 3, 10
_COUNTLESS = 5000
_EXACT_MEDIAN_ROWS = 500_000
"""An exact median takes every score. Past this many rows the score bins stand in."""


class HeldRows:
    """For controls, the strata of a measure or of steps, numeric strata, and the median score."""

    def __init__(self, model: Model, controls: Sequence[str], reader: ColumnReader) -> None:
        self._model, self._controls, self._reader = model, controls, reader
        # Strata that are joined from other records are not in the decisions' columns.
        self._strata = () if model.joins.groups else model.strata
        self._is_fitted = bool(controls or (self._strata and model.measures))
        self._order = model.outcome.order if model.outcome and (controls or self._strata) else ()
        self._steps = self._order[1:] or [favorable_step(model)]
        self._parts: dict[str, list[Column]] = {field: [] for field in (*controls, *self._strata)}
        self._batches: list[Decisions] = []
        self._size = 0

    def add(self, decisions: Decisions, columns: Columns) -> None:
        self._size += len(decisions.rows)
        has_median = Facet.SCORE in decisions.numbers and self._size <= _EXACT_MEDIAN_ROWS
        may_be_binned = any(self._reader.numeric.get(field, True) for field in self._strata)
        if not (self._is_fitted or self._order or may_be_binned or has_median):
            self._batches.clear()
            return
        for field, parts in self._parts.items():
            part = self._reader.read(field, columns, decisions)
            parts.append(_narrowed(part) if isinstance(part, Categories) else part)
        unused = np.broadcast_to(0, decisions.rows.shape)
        groups = {attribute: _narrowed(groups) for attribute, groups in decisions.groups.items()}
        numbers = {
            facet: one
            for facet, one in decisions.numbers.items()
            if facet.kind == "measure" or (facet is Facet.SCORE and has_median)
        }
        levels = {Facet.OUTCOME: _narrowed(decisions.levels[Facet.OUTCOME])} if self._order else {}
        held = replace(decisions, groups=groups, levels=levels, numbers=numbers)
        self._batches.append(replace(held, rows=unused, time=unused))

    @cached_property
    def median(self) -> float | None:
        """Of the scores, for Local Law 144."""
        if not (self._batches and Facet.SCORE in self._batches[-1].numbers):
            return None
        scores = self._numbers(Facet.SCORE)
        given = np.isfinite(scores)
        n = self._n[given]
        return weighted_quantile(scores[given], n, 0.5) if n.any() else None

    def counts(self, known: Collection[str]) -> Iterator[tuple[str, Counts]]:
        """Under a sample's names. Strata that are `known` are counted again only if binned."""
        for step in self._steps if self._model.strata and self._size else ():
            if self.cuts or strata_at(self._model, step) not in known:
                yield strata_at(self._model, step), add(self._by_stratum(step))
        if self.median is not None:
            yield ABOVE_MEDIAN, add(self._by_score(np.greater))
            yield BELOW_MEDIAN, add(self._by_score(np.less))

    def _at(self, step: str | None) -> list[Decisions]:
        """With that step of an ordered outcome, and all better ones, as favourable."""
        if not (step and self._order):
            return self._batches
        reached = self._order[self._order.index(step) :]
        return [
            replace(batch, favorable=among(batch.levels[Facet.OUTCOME], reached))
            for batch in self._batches
        ]

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {field: _whole(self._parts.pop(field)) for field in list(self._parts)}

    @cached_property
    def _n(self) -> Floats:
        return np.concatenate([weights_of(batch) for batch in self._batches])

    def _numbers(self, facet: Facet) -> Floats:
        return np.concatenate([batch.numbers[facet] for batch in self._batches])

    def controlled(self) -> dict[str, ControlledRows]:
        """By attribute. Those whose groups are probabilities have none."""
        if not (self._is_fitted and (batches := self._batches)):
            return {}
        favorable = {
            step: self._n * np.concatenate([batch.favorable for batch in self._at(step)])
            for step in self._steps
        }
        controls = {field: self._columns[field] for field in self._controls}
        measures = {
            one.field: self._numbers(Facet.measure(one.field)) for one in self._model.measures
        }
        strata = {field: self._columns[field] for field in self._strata if measures}
        groups = {
            name: _joined([one.groups[name] for one in batches]) for name in batches[0].groups
        }
        return {
            name: ControlledRows(its, self._n, favorable, controls, measures, strata)
            for name, its in groups.items()
        }

    @cached_property
    def cuts(self) -> dict[str, list[float]]:
        """Of each stratum that is a number with many values. Each cut starts a bin."""
        if not any(self._reader.numeric.get(field) for field in self._strata):
            return {}
        return _cuts({field: self._columns[field] for field in self._strata}, self._n)

    def _by_stratum(self, step: str | None) -> Iterator[Counts]:
        columns, start = {field: self._columns[field] for field in self._strata}, 0
        for batch in self._at(step) if columns else ():
            rows = slice(start, start + len(batch.rows))
            parts = [_labelled(name, columns[name], rows, self.cuts.get(name)) for name in columns]
            yield count(batch, combined(parts))
            start = rows.stop

    def _by_score(self, beats: np.ufunc) -> Iterator[Counts]:
        for batch in self._batches:
            scores = batch.numbers[Facet.SCORE]
            scored = Categories.all("", len(scores)).where(np.isfinite(scores))
            yield count(replace(batch, favorable=beats(scores, self.median)), scored)


def _whole(parts: Sequence[Column]) -> Column:
    categories = [part for part in parts if isinstance(part, Categories)]
    if len(categories) == len(parts):
        return _joined(categories)
    # A batch without any value was read before the column was known to hold numbers.
    return np.concatenate(
        [np.full(len(p.codes), np.nan) if isinstance(p, Categories) else p for p in parts]
    )


def _narrowed(values: Categories) -> Categories:
    """Mostly in a byte a row."""
    return values._replace(codes=values.codes.astype(np.min_scalar_type(-1 - len(values.labels))))


def _joined(parts: Sequence[Categories]) -> Categories:
    labels = list(dict.fromkeys(label for part in parts for label in part.labels))
    codes = [_narrowed(part.under(labels)).codes for part in parts]
    return Categories(np.concatenate(codes), labels)


def weights_of(decisions: Decisions) -> Floats:
    """How many decisions each row stands for. Where that is one, it takes a byte a row."""
    if decisions.weight is None:
        return np.ones(len(decisions.rows), np.uint8)
    return decisions.weight


def will_bin(model: Model, choices: Choices, first: Batch) -> bool:
    """Whether the first batch already shows a stratum to be a number with a great many values."""
    if model.joins.by_kind or model.aliases:
        return False
    columns, reader = Columns(first), ColumnReader(model, choices)
    return any(
        reader.is_numeric(field, columns) and len(np.unique(columns.numbers(field))) > _COUNTLESS
        for field in model.strata
    )


def _cuts(columns: Mapping[str, Column], n: Floats) -> dict[str, list[float]]:
    """Quantiles of the numbers with many values: as many as leave the strata well filled."""
    sizes, to_bin = {}, {}
    for field, column in columns.items():
        if isinstance(column, Categories):
            sizes[field] = len(column.labels)
            continue
        values = np.unique(column)
        sizes[field] = len(values)
        if len(values) > _MOST_BINS:
            to_bin[field] = column, values[~np.isnan(values)]
    if not to_bin or math.prod(sizes.values()) <= _FEW_STRATA:
        return {}
    unbinned = math.prod(size for field, size in sizes.items() if field not in to_bin)
    room = min(_MOST_STRATA, float(n.sum()) / _LEAST_IN_STRATUM) / unbinned
    bins = int(np.clip(room ** (1 / len(to_bin)) + 1e-9, _LEAST_BINS, _MOST_BINS))
    return {
        field: _quantiles(numbers, values, n, bins) for field, (numbers, values) in to_bin.items()
    }


def _quantiles(numbers: Floats, values: Floats, n: Floats, bins: int) -> list[float]:
    """Each is one of the distinct `values`, rounded. A very common value gets a bin of its own."""
    given = ~np.isnan(numbers)
    shares = [step / bins for step in range(1, bins)]
    starts = np.searchsorted(values, weighted_quantiles(numbers[given], n[given], shares))
    starts[1:] += starts[1:] == starts[:-1]
    cuts = values[np.clip(starts, 1, len(values) - 1)]
    # As few digits as leave the bins nearly as they are.
    digits = 2 - math.floor(math.log10(np.ptp(cuts) or np.ptp(values)))
    return sorted({round(cut, digits) for cut in cuts.tolist()})


def _labelled(field: str, column: Column, rows: slice, cuts: Sequence[float] | None) -> Categories:
    if isinstance(column, Categories):
        return column.take(rows)
    numbers = column[rows]
    if cuts is None:
        return as_categories(numbers)
    codes = np.where(np.isnan(numbers), len(cuts) + 1, np.searchsorted(cuts, numbers, side="right"))
    return Categories(codes, [*Attribute(field=field, bins=tuple(cuts)).bin_names, UNKNOWN])
