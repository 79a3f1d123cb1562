"""The one way in for streams: a batch is counted, committed, and then shown in the metrics."""

import threading
from collections import Counter as Multiset
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.counting.buckets import as_stored
from monitor.counting.counter import Counter, Intake
from monitor.counting.screening import Deleted
from monitor.counting.totals import Totals
from monitor.daemon.turns import Turns
from monitor.errors import StoreUnavailableError
from monitor.export.health import Health
from monitor.sources.batch import Batch
from monitor.store import joins, rejections
from monitor.store.store import Store
from monitor.store.writer import Commit, Delta, Writer

Clock = Callable[[], float]

# Exported from zero, since Prometheus sees no increase in a series' first sample.
_USUAL_REASONS = (
    "malformed",
    "missing_outcome",
    "bad_time",
    "future_time",
    "duplicate",
    "no_model",
)


class OutdatedError(StoreUnavailableError):
    """Another replica has brought other models. The daemon is about to take them up."""


class Ingest:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        health: Health,
        clock: Clock,
        is_current: Callable[[Connection], bool] = lambda connection: True,
    ) -> None:
        """`is_current` says whether these are still the models that all replicas count."""
        self.store = store
        self.health = health
        self.clock = clock
        self.models = settings.models
        self._writer = Writer(store, settings, now=clock())
        self._counter = counter = Counter(
            settings.models, state=self._writer.state, retention=settings.retention, stream=True
        )
        self.fields = {kind: counter.fields_of(kind) for kind in counter.kinds}
        """The fields to decode, by each kind of record that some model takes."""
        self._is_current = is_current
        self._replicas_checked: int | None = None
        self._writing = threading.Lock()
        self.turns = Turns()

    def list_models(self) -> None:
        """Makes the exported counters list these settings' models, and no others."""
        health = self.health
        health.decisions = {m.name: health.decisions.get(m.name, 0) for m in self.models}
        health.rejected = {**dict.fromkeys(_USUAL_REASONS, 0), **health.rejected}
        health.note_store("writing", None)

    @contextmanager
    def counting(
        self, batch: Batch, position_of: Callable[[int], str], only: Deleted | None = None
    ) -> Iterator[tuple[Connection, Intake]]:
        """Counts a batch, and commits it together with what the block writes, or with nothing.

        The block holds the store's lock. It is where a source moves its position. `position_of`
        says where a row came from, for the list of rejected records. `only` is `Counter.read`'s.
        """
        self.turns.give_way()
        with self._writing:
            now = self.clock()
            delta = None
            # Counting before the lock is taken lets replicas work side by side.
            if not self._writer.shares_joins:
                intake, delta = self._count(batch, now, only)
            with self._writer.committing(delta) as commit:
                self._require_current(commit)
                if commit.delta is None:  # it was left for now, or another writer has spoiled it
                    intake, commit.delta = self._count(batch, now, only)
                yield commit.connection, intake
                rejections.record(commit.connection, intake.rejected, position_of, now)
            self._show_counted(intake)

    def write(self, batch: Batch) -> Intake:
        """Counts and commits a batch whose source keeps no position."""
        with self.counting(batch, str) as (_, intake):
            return intake

    def expire_joins(self, through: float) -> None:
        """Gives up on joins whose time ran out by `through`, up to which all has been read."""
        with self.store.reading() as connection:
            if not joins.any_waiting(connection):
                return
        with self._writing:
            self._writer.look()
            with self._writer.committing(None) as commit:
                self._require_current(commit)
                self._counter.forget_draft()
                commit.delta = self._packed(self._counter.expire(through, self.clock()))
                joins.expire_others(commit.connection, self._writer.state.waiting.keys(), through)

    def _count(self, batch: Batch, now: float, only: Deleted | None) -> tuple[Intake, Delta]:
        self._counter.forget_draft()
        intake = self._counter.read(batch, now, only)
        return intake, self._packed(intake)

    def _packed(self, intake: Intake) -> Delta:
        totals = Totals(self._counter, as_stored(intake.now))
        totals.add(intake)
        return self._writer.pack(totals.packed(), intake.now)

    def _require_current(self, commit: Commit) -> None:
        if commit.replicas_changed != self._replicas_checked:
            if not self._is_current(commit.connection):
                raise OutdatedError("the settings of another replica are being taken up")
            self._replicas_checked = commit.replicas_changed

    def _show_counted(self, intake: Intake) -> None:
        """It replaces the counters and changes none, since a scrape may be reading them."""
        decisions = dict(self.health.decisions)
        rejected = Multiset(self.health.rejected)
        for part in intake.decisions:
            counted = len(part.rows) if part.weight is None else part.weight.sum()
            decisions[part.model.name] = decisions.get(part.model.name, 0) + counted
        rejected.update(intake.rejected.values())
        self.health.decisions, self.health.rejected = decisions, rejected
        if "writing" in self.health.store_problems:
            self.health.note_store("writing", None)
