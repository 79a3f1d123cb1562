"""A watcher's memory, to and from the store."""

import msgspec

from monitor.config.model import Model
from monitor.counting.ledger import ledger_of
from monitor.signals.judging.baseline import Acceptance, Baseline
from monitor.signals.stored import incident_of, incident_row
from monitor.signals.watcher import REACH, Memory, Watcher
from monitor.store import watches
from monitor.store.store import Store


class Kept:
    """One model's memory, as the store had it at one revision."""

    def __init__(self, store: Store, model: Model, now: float) -> None:
        self._store, self._ledger = store, ledger_of(model)
        with store.reading() as connection:
            stored = watches.load(connection, self._ledger, now - 2 * model.history - REACH)
        self.revision = stored.revision
        self.counts_revision = min(
            (row["counts_revision"] for row in stored.baselines), default=None
        )
        state = msgspec.json.decode(stored.state or "{}")
        accepted = stored.acceptances[-1] if stored.acceptances else None
        self.memory = Memory(
            {
                row["gauge"]: Baseline.decode(row["header"], row["arrays"])
                for row in stored.baselines
            },
            [incident_of(row) for row in stored.incidents],
            state.get("pins", {}),
            Acceptance(*(accepted[name] for name in Acceptance._fields)) if accepted else None,
            state.get("last_version", 0),
        )
        self._saved = self._state()
        self._stored_versions = set(self._versions())

    def save(
        self, watcher: Watcher, now: float, counts_revision: int, accepted: Acceptance | None = None
    ) -> bool:
        """False, with nothing written, if another process has written since."""
        alerts, state = watcher.alerts, self._state()
        if state == self._saved and not alerts.unsaved and not accepted:
            return True
        baselines = [
            dict(zip(("header", "arrays"), own.encode(), strict=True))
            | {"version": own.header.version, "gauge": own.header.gauge}
            | {"time": now, "counts_revision": counts_revision}
            for own in self.memory.baselines.values()
            if own.header.version not in self._stored_versions
        ]
        incidents = [incident_row(alerts.incidents[name]) for name in alerts.unsaved]
        acceptances = [accepted._asdict()] if accepted else []
        changes = watches.Watch(self.revision, state, baselines, incidents, acceptances)
        with self._store.transaction() as connection:
            if not watches.save(connection, self._ledger, changes, self._versions()):
                return False
        self.revision, self._saved = self.revision + 1, state
        self._stored_versions = set(self._versions())
        alerts.unsaved.clear()
        return True

    def _versions(self) -> list[int]:
        return sorted(own.header.version for own in self.memory.baselines.values())

    def _state(self) -> str:
        memory = self.memory
        state = {
            "pins": memory.pins,
            "last_version": memory.last_version,
            "in_use": self._versions(),
        }
        return msgspec.json.encode(state).decode()
