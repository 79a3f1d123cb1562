"""Every model's watcher, on the store. Any number of replicas may run one: the first to see a
change records it, and the others take its word."""

from typing import NamedTuple

import numpy as np

from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import Facet
from monitor.counting.ledger import ledger_of
from monitor.signals.curves import Curve, curves_of
from monitor.signals.history import StoredHistory
from monitor.signals.memory import Kept
from monitor.signals.report import ModelReport, Report
from monitor.signals.reporting import report_of
from monitor.signals.watcher import REACH, Watcher
from monitor.stats.arrays import Floats
from monitor.store import watches
from monitor.store.store import Store


class _Watched(NamedTuple):
    kept: Kept
    watcher: Watcher


class Evaluator:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._ledgers = {model.name: ledger_of(model) for model in settings.models}
        self._histories = {model.name: StoredHistory(store, model) for model in settings.models}
        self._watched: dict[str, _Watched] = {}
        self._revised: dict[str, dict[Facet, float]] = {name: {} for name in self._ledgers}
        self._revision: int | None = None

    def evaluate(self, now: float, current: bool = True) -> Report:
        """Unless the counts are `current`, nothing is learned and no alert starts or ends."""
        self._note_changes()
        with self._store.reading() as connection:
            revisions = watches.revisions(connection)
        reports = []
        for model in self._settings.models:
            watched = self._watched.pop(model.name, None)
            if watched and watched.kept.revision != revisions.get(self._ledgers[model.name], 0):
                watched = None
            reports.append(self._evaluate(model, watched, now, current))
        return Report(now, reports)

    def curves(self, name: str, times: Floats, window: float) -> list[Curve]:
        """Each group's DI in the band of the present baseline. Any thread may ask."""
        (model,), settings = self._settings.chosen(name), self._settings
        memory, history = (
            Kept(self._store, model, times[-1]).memory,
            StoredHistory(self._store, model),
        )
        watcher = Watcher(model, history, settings.evaluate_every, settings.windows, memory)
        return curves_of(watcher.view(times), window)

    def _note_changes(self) -> None:
        if self._revision is None:
            self._revision = self._store.revision()
            return
        revision, changes = self._store.changes(self._revision)
        if revision < self._revision:  # restored from a backup
            changes = {(name, facet): 0 for name in self._ledgers for facet in Facet}
        for (name, facet), since in changes.items():
            if name in self._histories:
                self._histories[name].changed(facet, since)
                revised = self._revised[name]
                revised[facet] = min(since, revised.get(facet, since))
        self._revision = revision

    def _evaluate(
        self, model: Model, watched: _Watched | None, now: float, current: bool
    ) -> ModelReport:
        """A watcher is kept only if all that it did was saved."""
        kept, watcher = watched or self._load(model, now)
        times, revised = np.array([now]), self._revised[model.name]
        view = None
        if current:
            watcher.revise(revised, now)
            view = watcher.advance(times)
            if kept.save(watcher, now, self._revision or 0):
                revised.clear()
            else:
                (kept, watcher), view = self._load(model, now), None
        self._watched[model.name] = _Watched(kept, watcher)
        self._histories[model.name].forget_before(REACH)
        return report_of(watcher, view or watcher.view(times), current)

    def _load(self, model: Model, now: float) -> _Watched:
        settings, kept = self._settings, Kept(self._store, model, now)
        history = self._histories[model.name]
        watcher = Watcher(model, history, settings.evaluate_every, settings.windows, kept.memory)
        if kept.counts_revision is not None:  # history may have been loaded since it was learned
            for facet, since in self._store.changes_of(model, kept.counts_revision).items():
                self._revised[model.name].setdefault(facet, since)
        return _Watched(kept, watcher)
