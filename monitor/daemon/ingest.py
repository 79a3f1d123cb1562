"""The one way in for streams: a batch is counted, committed, and then shown in the metrics."""

import threading
from collections import Counter
from collections.abc import Callable

from sqlalchemy import Connection

from monitor.config.settings import Settings
from monitor.counting.counter import Intake
from monitor.errors import StoreUnavailableError
from monitor.export.health import Health
from monitor.sources.batch import Batch
from monitor.store.store import Store
from monitor.store.writer import Writer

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


class Ingest:
    def __init__(self, settings: Settings, store: Store, health: Health, clock: Clock) -> None:
        self.store, self.health, self.clock = store, health, clock
        self._writer = Writer(store, settings)
        self._showing = threading.Lock()
        counter = self._writer.counter
        self.fields = {kind: counter.fields_of(kind) for kind in counter.kinds}
        """By each kind of record that some model takes."""
        self.verbatim = frozenset(counter.verbatim)
        self.expire_joins = self._writer.expire
        self._models = [model.name for model in settings.models]

    def show(self) -> None:
        """Make the counters list these settings' models, and no others."""
        health = self.health
        health.decisions = {name: health.decisions.get(name, 0) for name in self._models}
        health.rejected = {**dict.fromkeys(_USUAL_REASONS, 0), **health.rejected}

    def write(
        self,
        batch: Batch,
        position_of: Callable[[int], str],
        checkpoint: Callable[[Connection, Intake], None] | None,
    ) -> Intake:
        health = self.health
        try:
            intake = self._writer.write(batch, self.clock(), position_of, checkpoint)
        except StoreUnavailableError as error:
            health.note_store("writing", str(error))
            raise
        with self._showing:
            health.note_store("writing", None)
            decisions, rejected = dict(health.decisions), Counter(health.rejected)
            for own in intake.decisions:
                counted = len(own.rows) if own.weight is None else own.weight.sum()
                decisions[own.model.name] = decisions.get(own.model.name, 0) + counted
            rejected.update(intake.rejected.values())
            health.decisions, health.rejected = decisions, rejected
        return intake
