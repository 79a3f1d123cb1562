"""Keeps every model's history up with the store, by one read of what is new."""

from collections.abc import Collection

from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.signals.series.cells import Cells
from monitor.signals.series.stored_history import StoredHistory
from monitor.store.names import shown_names
from monitor.store.news import News, news_since
from monitor.store.store import Store, series_of


class Follower:
    def __init__(self, store: Store, models: Collection[Model]) -> None:
        self.revision = 0
        self.histories = {model.name: StoredHistory(store, model) for model in models}
        self.revised: dict[str, dict[Facet, float]] = {name: {} for name in self.histories}
        """By model and facet, the earliest change since its owner last cleared them."""
        self._store, self._in_step = store, False
        self._owners = {series_of(model, facet): model for model in models for facet in Facet}

    def catch_up(self) -> None:
        head = self._store.revision()
        restored_from_backup = head < self.revision
        if self._in_step and not restored_from_backup:
            facets = {facet for own in self.histories.values() for facet in own.facets}
            news = news_since(self._store, self.revision, facets)
            self._in_step = False  # half of the news must not pass for all of it
            self._take(news)
            self.revision = news.revision
        else:
            for series, model in self._owners.items():
                self.histories[model.name].drop(series.facet, 0)
                if self.revision:
                    self.note_revised(model.name, series.facet, 0)
            self.revision = head
        for history in self.histories.values():
            history.move_to(self.revision)
        self._in_step = True

    def note_revised(self, model: str, facet: Facet, since: float) -> None:
        revised = self.revised[model]
        revised[facet] = min(since, revised.get(facet, since))

    def _take(self, news: News) -> None:
        cells = Cells.of(news.added)
        for series, since in news.since.items():
            if (model := self._owners.get(series)) is None:
                continue
            history = self.histories[model.name]
            self.note_revised(model.name, series.facet, since)
            if series in news.unknown_since:
                history.drop(series.facet, news.unknown_since[series])
            if rows := news.rows.get(series):
                history.add(series.facet, cells.take(rows).renamed(shown_names(model)))
