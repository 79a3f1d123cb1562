"""Every model's watcher, on the store. Any number of replicas may run one: the first to see a
change records it, and the others take its word."""

from typing import NamedTuple

import numpy as np

from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.ledger import ledger_of
from monitor.signals.curves import Curve, curves_of
from monitor.signals.judging.bands import Bands
from monitor.signals.memory import Kept
from monitor.signals.report import ModelReport, Report
from monitor.signals.reporting import report_of
from monitor.signals.series.follower import Follower
from monitor.signals.series.stored_history import StoredHistory
from monitor.signals.watcher import Watcher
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
        self._follower = Follower(store, settings.models)
        self._watched: dict[str, _Watched] = {}

    def evaluate(self, now: float, current: bool = True) -> Report:
        """Unless the counts are `current`, nothing is learned and no alert starts or ends."""
        self._follower.catch_up()
        with self._store.reading() as connection:
            revisions = watches.revisions(connection)
        reports, bands = [], Bands()
        for model in self._settings.models:
            watched = self._watched.pop(model.name, None)
            if watched and watched.kept.revision != revisions.get(self._ledgers[model.name], 0):
                watched = None
            watched = watched or self._load(model, now)
            reports.append(self._evaluate(watched, now, current, bands))
        bands.settle()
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

    def _evaluate(self, watched: _Watched, now: float, current: bool, bands: Bands) -> ModelReport:
        """A watcher is kept only if all that it did was saved."""
        kept, watcher = watched
        model, times, view = watcher.model, np.array([now]), None
        if current:
            revised = self._follower.revised[model.name]
            watcher.revise(revised, now)
            view = watcher.advance(times)
            if kept.save(watcher, now, self._follower.revision):
                revised.clear()
            else:
                (kept, watcher), view = self._load(model, now), None
        self._watched[model.name] = _Watched(kept, watcher)
        view = view or watcher.view(times)
        view.bands = bands
        report = report_of(watcher, view, current)
        self._follower.histories[model.name].tidy()
        return report

    def _load(self, model: Model, now: float) -> _Watched:
        settings, kept = self._settings, Kept(self._store, model, now)
        history = self._follower.histories[model.name]
        watcher = Watcher(model, history, settings.evaluate_every, settings.windows, kept.memory)
        if kept.counts_revision is not None:  # history may have been loaded since it was learned
            for facet, since in self._store.changes_of(model, kept.counts_revision).items():
                self._follower.note_revised(model.name, facet, since)
        return _Watched(kept, watcher)
