"""Reads one model's decisions out of a batch."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.durations import YEAR
from monitor.config.model import Attribute, Model
from monitor.counting import outcomes
from monitor.counting.columns import Columns
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.ledger import facets_of, ledger_of
from monitor.counting.repeats import NO_ID, RecentIds, find_repeats, hash_ids, salt_of
from monitor.counting.scores import score_bins
from monitor.counting.times import TimeReader
from monitor.counting.values import Categories, Codes, key_of
from monitor.counting.vocabulary import Vocabulary

MAX_COUNT = 1e12
_EARLIEST = YEAR  # what is dated 1970 is a timestamp that was never set


class Period(NamedTuple):
    """The times that a record may have."""

    earliest: float
    latest: float


class Screened(NamedTuple):
    """A model's records in a batch: those that count, and by reason those that do not."""

    decisions: Decisions
    rejected: dict[str, Codes]
    batch_time: NDArray[np.float64]


class ModelReader:
    def __init__(
        self, model: Model, facets: Collection[Facet], vocabulary: Vocabulary, stream: bool
    ) -> None:
        self.model = model
        self.outcome = outcomes.OutcomeReader(model.outcome)
        self.truth = outcomes.OutcomeReader(model.truth) if model.truth else None
        self._facets = {facet: f for facet, f in facets_of(model).items() if facet in facets}
        self._groupings = [(grouping.name, grouping.parts) for grouping in model.groupings]
        self._vocabulary = vocabulary
        self._ledger = ledger_of(model)
        self._salt = salt_of(self._ledger)
        self._times = TimeReader(model.timezone, model.fields.time_format, stream=stream)

    @property
    def fields(self) -> set[str]:
        model = self.model
        return {
            *model.match,
            *model.fields.time,
            *filter(None, (model.fields.id, model.fields.count)),
            model.outcome.field,
            *(attribute.field for attribute in model.attributes),
            *(field for fields in self._facets.values() for field in fields),
        }

    def read(
        self, columns: Columns, rows: Codes, period: Period, drafted: RecentIds, stored: RecentIds
    ) -> Screened:
        fields = self.model.fields
        batch_time = self._read_times(columns)
        chosen = _selection(rows, columns)
        time, kind = batch_time[chosen], self.outcome.read(columns, chosen)
        weight = columns.numbers(fields.count)[chosen] if fields.count else None

        faults = {
            "missing_outcome": kind == outcomes.ABSENT,
            "unexpected_outcome": kind == outcomes.UNEXPECTED,
        }
        if fields.time:
            faults["bad_time"] = ~(time >= _EARLIEST)
            faults["future_time"] = time > period.latest
            faults["too_old"] = time < period.earliest
        if weight is not None:
            faults["bad_count"] = ~((weight >= 0) & (weight <= MAX_COUNT)) | (
                np.floor(weight) != weight
            )
        sound = np.ones(len(rows), bool)
        rejected = {}
        for reason, faulty in faults.items():
            if faulty.any() and (faulty := faulty & sound).any():
                rejected[reason] = rows[faulty]
                sound &= ~faulty
        if id_field := fields.id:
            hashes = columns.once(("ids", id_field), lambda: hash_ids(columns.raw(id_field)))[
                chosen
            ]
            named = np.flatnonzero(sound & (hashes != NO_ID))
            repeated = named[find_repeats(hashes[named] ^ self._salt, drafted, stored)]
            if len(repeated):
                rejected["duplicate"] = rows[repeated]
                sound[repeated] = False

        if rejected:
            chosen = rows = rows[sound]
            time, kind = time[sound], kind[sound]
            weight = None if weight is None else weight[sound]
        groups = self._groups(columns, chosen, weight)
        levels = {facet: self._levels(facet, columns, chosen, len(rows)) for facet in self._facets}
        decisions = Decisions(
            self.model, rows, time, weight, kind == outcomes.FAVORABLE, groups, levels
        )
        return Screened(decisions, rejected, batch_time)

    def _read_times(self, columns: Columns) -> NDArray[np.float64]:
        fields = self.model.fields
        if not fields.time:
            arrived = columns.batch.arrived
            return np.zeros(columns.batch.size) if arrived is None else arrived
        rescan = columns.batch.rescan and partial(columns.batch.rescan, fields.time[0])
        return columns.once(
            ("times", fields.time, fields.time_format, self.model.timezone),
            lambda: self._times.read([columns.raw(field) for field in fields.time], rescan),
        )

    def _groups(
        self, columns: Columns, rows: Codes | slice, weight: NDArray[np.float64] | None
    ) -> dict[str, Categories]:
        groups: dict[str, Categories] = {}
        for name, parts in self._groupings:
            scope = f"{self._ledger}/{name}"
            if len(parts) > 1:
                groups[name] = self._vocabulary.combine(scope, [groups[p.field] for p in parts])
            else:
                values = _values_of(parts[0], columns).take(rows)
                declared = {key_of(group) for group in parts[0].declared}
                groups[name] = self._vocabulary.admit(scope, values, weight, declared)
        return groups

    def _levels(self, facet: Facet, columns: Columns, rows: Codes | slice, size: int) -> Categories:
        fields = self._facets[facet]
        if facet is Facet.TOTAL:
            return Categories(np.zeros(size, np.intp), [""])
        if facet is Facet.SCORE:
            return score_bins(columns.numbers(fields[0])[rows], self.model)
        if facet is Facet.TRUTH and self.truth:
            kind = self.truth.read(columns, rows).astype(np.intp)
            return Categories(np.where(kind <= outcomes.FAVORABLE, kind, -1), ["0", "1"])
        parts = [
            self._vocabulary.admit(f"{self._ledger}/{field}", columns.categories(field).take(rows))
            for field in fields
        ]
        if len(parts) == 1:
            return parts[0]
        return self._vocabulary.combine(f"{self._ledger}/{facet}/{'/'.join(fields)}", parts)


def _selection(rows: Codes, columns: Columns) -> Codes | slice:
    """A slice where it will do, since that copies nothing."""
    return slice(None) if len(rows) == columns.batch.size else rows


def _values_of(attribute: Attribute, columns: Columns) -> Categories:
    if not attribute.bins:
        return columns.categories(attribute.field)

    def binned() -> Categories:
        numbers = columns.numbers(attribute.field)
        codes = np.searchsorted(attribute.bins, numbers, side="right")
        codes[np.isnan(numbers)] = len(attribute.bin_names)
        return Categories(codes, [*attribute.bin_names, ""])

    return columns.once(("bins", attribute.field, attribute.bins), binned)
