"""Hands each record of a batch to the models that it belongs to, and accounts for every one."""

import time
from collections import Counter as Multiset
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from monitor.config.durations import DAY
from monitor.config.model import Model
from monitor.config.settings import REMEMBER_IDS
from monitor.counting.columns import Columns
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.reader import ModelReader, Period, Screened
from monitor.counting.repeats import RecentIds
from monitor.counting.vocabulary import Vocabulary
from monitor.sources.batch import Batch

MAX_AHEAD = DAY
"""No clock or time zone is wrong by more."""


@dataclass
class Rows:
    """What became of the records: read = counted + rejected."""

    read: int = 0
    counted: int = 0
    rejected: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, size: int, reasons: Collection[str]) -> "Rows":
        return cls(size, size - len(reasons), dict(sorted(Multiset(reasons).items())))

    def __add__(self, other: "Rows") -> "Rows":
        rejected = dict(sorted((Multiset(self.rejected) + Multiset(other.rejected)).items()))
        return Rows(self.read + other.read, self.counted + other.counted, rejected)


@dataclass(frozen=True)
class Intake:
    """A batch, read."""

    batch: Batch
    models: list[Screened]
    rejected: dict[int, str]
    """The reason, by row, for each record that no model counted."""

    @property
    def decisions(self) -> list[Decisions]:
        return [screened.decisions for screened in self.models]

    @property
    def rows(self) -> Rows:
        return Rows.of(self.batch.size, self.rejected.values())


class Counter:
    """Remembers spellings and ids from batch to batch: give it one stream, or one set of files.

    What it reads is a draft, kept apart from what a store has confirmed.
    """

    def __init__(
        self,
        models: Iterable[Model],
        facets: Collection[Facet] = frozenset(Facet),
        *,
        remember_ids: int = REMEMBER_IDS,
        retention: float | None = None,
        stream: bool = False,
    ) -> None:
        self.facets = facets
        self.vocabulary = Vocabulary()
        self.drafted_ids = RecentIds(remember_ids)
        self.stored_ids = RecentIds(remember_ids)
        self._retention = retention or np.inf
        self._readers = [ModelReader(model, facets, self.vocabulary, stream) for model in models]

    @property
    def models(self) -> list[Model]:
        return [reader.model for reader in self._readers]

    @property
    def fields(self) -> set[str]:
        return {field for reader in self._readers for field in reader.fields}

    def read(self, batch: Batch, now: float | None = None) -> Intake:
        now = time.time() if now is None else now
        period = Period(now - self._retention, now + MAX_AHEAD)
        columns = Columns(batch)
        models = [
            reader.read(columns, rows, period, self.drafted_ids, self.stored_ids)
            for reader in self._readers
            if len(rows := columns.matching(reader.model.match))
        ]
        counted = np.zeros(batch.size, bool)
        for screened in models:
            counted[screened.decisions.rows] = True
        rejected = dict.fromkeys(np.flatnonzero(~counted).tolist(), "no_model")
        for screened in reversed(models):
            for reason, rows in screened.rejected.items():
                rejected |= dict.fromkeys(rows[~counted[rows]].tolist(), reason)
        return Intake(batch, models, rejected | dict(batch.unreadable))

    def forget_draft(self) -> None:
        self.vocabulary.forget_draft()
        self.drafted_ids = RecentIds(self.drafted_ids.capacity)

    def check_outcomes(self) -> None:
        """Raise if a model's `favorable` matches nothing in all that was read."""
        for reader in self._readers:
            reader.outcome.check()
            if reader.truth:
                reader.truth.check()
