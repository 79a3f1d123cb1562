"""Hands each record of a batch to the models that it belongs to, and accounts for every one."""

import time
from collections import Counter as Multiset
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from monitor.config.durations import DAY
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import REMEMBER_IDS
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.extracting.repeats import SeenIds
from monitor.counting.extracting.screening import Period
from monitor.counting.extracting.vocabulary import Vocabulary
from monitor.counting.joining.halves import Pairing
from monitor.counting.parsing.columns import Columns
from monitor.counting.parsing.values import as_text
from monitor.counting.reader import ModelReader, Screened
from monitor.errors import InputError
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

    def __str__(self) -> str:
        reasons = "".join(f", {count:,} {reason}" for reason, count in self.rejected.items())
        return f"{self.read:,} rows read, {self.counted:,} counted{reasons}"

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
    now: float

    @property
    def decisions(self) -> list[Decisions]:
        """Each model's decisions. There are none in a batch of joined records."""
        own = self.batch.kind is Kind.DECISIONS
        return [screened.decisions for screened in self.models if own]

    @property
    def entries(self) -> list[Decisions]:
        """All that the batch adds to the counts: its decisions, and what it joined."""
        return [entry for screened in self.models for entry in screened.entries]

    @property
    def examples(self) -> dict[str, str]:
        """By reason, a value that was at fault. For a user's own terminal: never store or log."""
        examples = {}
        for screened in self.models if self.batch.kind is Kind.DECISIONS else ():
            model = screened.model
            outcome = [model.outcome.field] if model.outcome else []
            times = list(model.fields.time)
            at_fault = {"missing_outcome": outcome, "unexpected_outcome": outcome}
            at_fault |= {"bad_time": times, "future_time": times, "too_old": times}
            for reason in screened.rejected.keys() & at_fault.keys():
                rows = screened.rejected[reason][:100]
                cells = [
                    as_text(screened.columns.raw(f).take(rows)).to_pylist()
                    for f in at_fault[reason]
                ]
                texts = (" ".join(filter(None, row)).strip() for row in zip(*cells, strict=True))
                if example := next(filter(None, texts), None):
                    examples[reason] = example[:80]
        return examples

    @property
    def rows(self) -> Rows:
        return Rows.of(self.batch.size, self.rejected.values())


class Counter:
    """Remembers spellings, ids and joins between batches: give it one stream, or a set of files.

    What it reads is a draft, kept apart from what a store has confirmed.
    """

    def __init__(
        self,
        models: Iterable[Model],
        facets: Collection[Facet] | None = None,
        *,
        remember_ids: int = REMEMBER_IDS,
        retention: float | None = None,
        stream: bool = False,
    ) -> None:
        self.facets = facets
        self.vocabulary = Vocabulary()
        self.ids = SeenIds(remember_ids)
        self._retention = retention or np.inf
        self._readers = [ModelReader(model, facets, self.vocabulary, stream) for model in models]
        self._pairing = Pairing(
            {name for r in self._readers for name in r.with_aliases(r.fields(Kind.DECISIONS))},
            {n for r in self._readers for n in r.with_aliases(filter(None, [r.model.fields.id]))},
        )
        self._joins = [reader.join for reader in self._readers if reader.join]
        self.waiting = [self._pairing.waiting, *(join.waiting for join in self._joins)]

    @property
    def models(self) -> list[Model]:
        return [reader.model for reader in self._readers]

    @property
    def kinds(self) -> set[Kind]:
        """The kinds of record that some model takes."""
        return {kind for reader in self._readers for kind in reader.kinds}

    @property
    def fields(self) -> set[str]:
        return self.fields_of(Kind.DECISIONS)

    @property
    def verbatim(self) -> set[str]:
        """Those that a decoder must give as written: as a number, version 1.10 would be 1.1."""
        return {
            name
            for reader in self._readers
            for name in reader.with_aliases(
                filter(
                    None, [*reader.model.match, *reader.model.shadow, reader.model.fields.version]
                )
            )
        }

    def outcome_values(self, model: Model) -> dict[str, list[str]]:
        """The first values read as `favorable`, `unfavorable`, `missing` and `unexpected`."""
        outcome = self._readers[self.models.index(model)].outcome
        return outcome.values if outcome else {}

    def require_names(self, batch: Batch) -> None:
        """Raise if a file has a field that it needs under none of its names."""
        for reader in self._readers:
            needed = reader.required_fields(batch.kind) if batch.kind in reader.kinds else set()
            for name in needed & set(reader.model.aliases):
                names = sorted(reader.with_aliases([name]))
                if batch.columns.keys().isdisjoint(names):
                    raise InputError(f"there is no column {' or '.join(map(repr, names))}")

    def fields_of(self, kind: Kind) -> set[str]:
        return {field for fields, _ in self._fields_by_model(kind) for field in fields}

    def optional_fields_of(self, kind: Kind) -> set[str]:
        """Those of `fields_of` that a file may lack."""
        required = (fields - optional for fields, optional in self._fields_by_model(kind))
        return self.fields_of(kind).difference(*required)

    def read(self, batch: Batch, now: float | None = None) -> Intake:
        now = time.time() if now is None else now
        if batch.halves is None:
            return self._read(Columns(batch), now)
        return self._read(self._pairing.pair(batch, batch.halves, self.ids, now), now)

    def expire(self, through: float, now: float) -> Intake:
        """Give up on what should have been joined by `through`. Lone responses count now."""
        for join in self._joins:
            join.waiting.expire(through)
        return self._read(self._pairing.expire(through), now)

    def forget_draft(self) -> None:
        self.vocabulary.forget_draft()
        self.ids.forget_draft()
        for waiting in self.waiting:
            if waiting.changed:
                waiting.confirm(waiting.stored)

    def check_outcomes(self) -> None:
        """Raise if a model's `favorable` matches nothing in all that was read."""
        for reader in self._readers:
            reader.check()

    def _fields_by_model(self, kind: Kind) -> Iterator[tuple[set[str], set[str]]]:
        for reader in self._readers:
            if kind in reader.kinds:
                ids = set(filter(None, [reader.id_field(kind)]))
                fields = reader.with_aliases(reader.fields(kind) | ids)
                yield fields, fields - (reader.required_fields(kind) - set(reader.model.aliases))

    def _read(self, columns: Columns, now: float) -> Intake:
        batch = columns.batch
        period = Period(now - self._retention, now + MAX_AHEAD)
        models = []
        for reader in self._readers:
            aliased = reader.columns(columns)
            if (rows := reader.rows(aliased)) is not None:
                models.append(reader.read(aliased, rows, period, self.ids, now))
        for waiting in self.waiting:
            waiting.compact(now)
        left = np.zeros(batch.size, bool)
        left[columns.selection(columns.rows)] = True
        for screened in models:
            left[screened.accepted] = False
        rejected = dict.fromkeys(np.flatnonzero(left).tolist(), "no_model")
        for screened in reversed(models):
            for reason, rows in screened.rejected.items():
                rejected |= dict.fromkeys(rows[left[rows]].tolist(), reason)
        return Intake(batch, models, rejected | dict(batch.unreadable), now)
