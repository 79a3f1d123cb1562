"""Hands each record of a batch to the models that it belongs to, and accounts for every one."""

import time
from collections import Counter as Multiset
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.fields import with_aliases
from monitor.counting.joining.halves import HALVES, Pairing
from monitor.counting.model_reader import ModelReader, Screened
from monitor.counting.parsing.values import Columns
from monitor.counting.screening import Deleted, TimeLimits
from monitor.counting.state import CounterState
from monitor.errors import InputError
from monitor.sources.batch import Batch


@dataclass
class Rows:
    """What became of the records: read = counted + rejected."""

    read: int = 0
    counted: int = 0
    rejected: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, size: int, reasons: Collection[str]) -> "Rows":
        """`reasons` has one entry for each record that was rejected."""
        return cls(size, size - len(reasons), dict(sorted(Multiset(reasons).items())))

    def __str__(self) -> str:
        reasons = "".join(f", {count:,} {reason}" for reason, count in self.rejected.items())
        return f"{self.read:,} rows read, {self.counted:,} counted{reasons}"

    def __add__(self, other: "Rows") -> "Rows":
        rejected = dict(sorted((Multiset(self.rejected) + Multiset(other.rejected)).items()))
        return Rows(self.read + other.read, self.counted + other.counted, rejected)


@dataclass(frozen=True)
class Intake:
    """What all models made of one batch."""

    batch: Batch
    models: list[Screened]
    """One for each model that has records in the batch."""
    rejected: dict[int, str]
    """The reason, by row, for each record that no model counted."""
    now: float

    @property
    def decisions(self) -> list[Decisions]:
        """Each model's decisions. There are none in a batch of joined records."""
        if self.batch.kind is not Kind.DECISIONS:
            return []
        return [screened.decisions for screened in self.models]

    @property
    def examples(self) -> dict[str, str]:
        """A value that was at fault, for each reason. Show it, but never store or log it."""
        examples = {}
        for screened in self.models if self.batch.kind is Kind.DECISIONS else ():
            for reason in screened.rejected:
                if example := screened.example(reason):
                    examples[reason] = example
        return examples

    @property
    def rows(self) -> Rows:
        return Rows.of(self.batch.size, self.rejected.values())


class Counter:
    """Reads batches for all models. Give it one stream, or one set of files.

    It remembers spellings, ids and waiting records from batch to batch, in its `state`.
    """

    def __init__(
        self,
        models: Iterable[Model],
        facets: Collection[Facet] | None = None,
        *,
        state: CounterState | None = None,
        retention: float | None = None,
        stream: bool = False,
    ) -> None:
        """`facets` default to all. `state` is a store's, for counts that are to be stored."""
        self.models = list(models)
        self.facets = facets
        self.state = state or CounterState(self.models)
        self._retention = retention or np.inf
        self._readers: dict[Kind, dict[str, ModelReader]] = {Kind.DECISIONS: {}}
        """By each kind of record, those of the models that take it."""
        for model in self.models:
            reader = ModelReader(model, facets, self.state, stream)
            for kind in reader.fields:
                self._readers.setdefault(kind, {})[model.name] = reader
        self.kinds = set(self._readers)
        self.fields = self.fields_of(Kind.DECISIONS)
        self._pairing = Pairing(
            fields=self._value_names(Kind.DECISIONS),
            id_fields=self.id_names(Kind.DECISIONS),
            waiting=self.state.waiting[HALVES],
            hasher=self.state.hasher,
        )

    def read(self, batch: Batch, now: float | None = None, only: Deleted | None = None) -> Intake:
        """Give `only` for a batch that was counted before: all but what was deleted is rejected."""
        now = time.time() if now is None else now
        if batch.halves is None:
            columns = Columns(batch)
        else:
            columns = self._pairing.pair(batch, batch.halves, self.state.ids, now)
        return self._read(columns, TimeLimits(now, now - self._retention, only))

    def expire(self, through: float, now: float) -> Intake:
        """Gives up on what should have been joined by `through`. Lone responses count now."""
        for scope in self.state.waiting.keys() - {HALVES}:
            self.state.waiting[scope].expire(through)
        limits = TimeLimits(now, now - self._retention, only=None)
        return self._read(self._pairing.expire(through), limits)

    def forget_draft(self) -> None:
        """Goes back to what the store has confirmed."""
        self.state.vocabulary.forget_draft()
        self.state.ids.forget_draft()
        for waiting in self.state.waiting.values():
            if waiting.changed:
                waiting.confirm(waiting.stored)

    def fields_of(self, kind: Kind) -> set[str]:
        """Every name that is read, aliases included."""
        return self._value_names(kind) | self.id_names(kind)

    def optional_fields_of(self, kind: Kind) -> set[str]:
        """The names that a file may lack. `require_names` checks the fields with aliases."""
        optional = self.fields_of(kind)
        for reader in self._readers_of(kind):
            optional -= reader.fields[kind].required - reader.model.aliases.keys()
        return optional

    def require_names(self, batch: Batch) -> None:
        """Raises InputError if a file has a field that it needs under none of its names."""
        for reader in self._readers_of(batch.kind):
            for needed in reader.fields[batch.kind].required & reader.model.aliases.keys():
                names = with_aliases(reader.model, [needed])
                if batch.columns.keys().isdisjoint(names):
                    raise InputError(f"there is no column {' or '.join(map(repr, names))}")

    def outcome_values(self, model: Model) -> dict[str, list[str]]:
        """The first values read as `favorable`, `unfavorable`, `missing` and `unexpected`."""
        outcome = self._readers[Kind.DECISIONS][model.name].outcomes.decision
        return outcome.values if outcome else {}

    def check_outcomes(self) -> None:
        """Raises InputError if a model's `favorable` matches nothing in all that was read."""
        for reader in self._readers_of(Kind.DECISIONS):
            for outcome in filter(None, reader.outcomes):
                outcome.check()

    def _read(self, columns: Columns, limits: TimeLimits) -> Intake:
        found = (reader.read(columns, limits) for reader in self._readers_of(columns.batch.kind))
        models = [screened for screened in found if screened]
        for waiting in self.state.waiting.values():
            waiting.compact(limits.now)
        return Intake(columns.batch, models, _counted_by_none(columns, models), limits.now)

    def _readers_of(self, kind: Kind) -> Iterable[ModelReader]:
        return self._readers.get(kind, {}).values()

    def _value_names(self, kind: Kind) -> set[str]:
        return {name for one in self._readers_of(kind) for name in one.fields[kind].values}

    def id_names(self, kind: Kind) -> set[str]:
        return {name for one in self._readers_of(kind) for name in one.fields[kind].ids}


def _counted_by_none(columns: Columns, models: list[Screened]) -> dict[int, str]:
    """The reason for each such row. Where several models reject it, the first one's is given."""
    uncounted = np.zeros(columns.batch.size, bool)
    uncounted[columns.selection(columns.rows)] = True
    for screened in models:
        uncounted[columns.selection(screened.accepted)] = False
    reasons = dict.fromkeys(np.flatnonzero(uncounted).tolist(), "no_model")
    for screened in reversed(models):
        for reason, rows in screened.rejected.items():
            reasons |= dict.fromkeys(rows[uncounted[rows]].tolist(), reason)
    return reasons | dict(columns.batch.unreadable)
