"""A watcher's memory, to and from the store."""

from dataclasses import asdict

import msgspec

from monitor.config.model import Model
from monitor.counting.ledger import attribute_meaning, ledger_of
from monitor.signals.judging.baseline import Acceptance, Baseline
from monitor.signals.report import Evidence, Incident
from monitor.signals.watcher import REACH, Memory, Watcher
from monitor.store import watches
from monitor.store.store import Store
from monitor.store.watches import Row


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
        incidents = [_row(alerts.incidents[name]) for name in alerts.unsaved]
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


def pinned_references(store: Store, model: Model) -> dict[str, str]:
    """By attribute, where the settings name none."""
    with store.reading() as connection:
        pins = msgspec.json.decode(watches.state(connection, ledger_of(model)) or "{}").get(
            "pins", {}
        )
    meanings = {own.name: attribute_meaning(own) for own in model.groupings}
    return {name: pins[meaning] for name, meaning in meanings.items() if meaning in pins}


def find_incident(store: Store, name: str) -> tuple[Incident, str] | None:
    """The incident with this id, and the ledger whose counts raised it."""
    with store.reading() as connection:
        row = watches.incident(connection, name)
    return (incident_of(row), row["ledger"]) if row else None


def incidents_of(store: Store, model: Model, since: float) -> list[Incident]:
    with store.reading() as connection:
        return [
            incident_of(row) for row in watches.incidents_since(connection, ledger_of(model), since)
        ]


def incident_of(row: Row) -> Incident:
    fields = {name: value for name, value in row.items() if name != "ledger"}
    fields["evidence"] = Evidence(**msgspec.json.decode(row["evidence"]))
    return Incident(**fields)


def _row(incident: Incident) -> Row:
    return asdict(incident) | {
        "evidence": msgspec.json.encode(incident.evidence._asdict()).decode()
    }
