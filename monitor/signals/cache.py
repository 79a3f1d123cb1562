"""Each model's recent counts: read from the store once, and then kept up with what is committed.

There is one rule. New segments are added to what is held; after any other change, what is held is
dropped from that time on and read again.
"""

import logging
import math
from collections.abc import Collection
from dataclasses import dataclass

from monitor.config.durations import HOUR, MINUTE
from monitor.config.model import Model
from monitor.counting.counts import Counts, Facet, over_time
from monitor.counting.ledger import facets_of
from monitor.errors import StoreUnavailableError
from monitor.signals.state import whole_of
from monitor.signals.timeline import TOTALS, CountRows, Source, Timeline
from monitor.store.news import news_since
from monitor.store.store import Store, shown_names

log = logging.getLogger(__name__)

_MATERIAL = 0.05
"""An hour is judged again once late decisions make up this share of it."""


@dataclass
class _Held:
    """From `start` on, and by the minute from `minutes_since`. It is valid before `end`."""

    line: Timeline
    start: float
    minutes_since: float
    end: float = math.inf


class CountsCache:
    """One model's counts. Unless a `Follower` tells it the news, it is good for one evaluation."""

    def __init__(self, store: Store, model: Model, revision: int | None = None) -> None:
        self.revision = revision
        self._store, self._model = store, model
        self._held: dict[Source, _Held] = {}
        self._asked: dict[Source, tuple[float, float]] = {}
        self._added: list[Timeline] = []
        self._late: dict[int, float] = {}
        self._changed = math.inf
        self._history: CountsCache | None = None

    @property
    def facets(self) -> set[Facet]:
        return {source.facet for source in self._held}

    def timeline(self, source: Source, start: float, end: float, minutes_since: float) -> Timeline:
        earliest, finest = self._asked.get(source, (math.inf, math.inf))
        self._asked[source] = min(start, earliest), min(minutes_since, finest)
        held = self._held.get(source)
        if not held or start < held.start:
            line = self._read(source, start, minutes_since)
            held = self._held[source] = _Held(line, start, minutes_since)
        elif minutes_since < held.minutes_since or held.end < math.inf:
            again = min(held.end, minutes_since if minutes_since < held.minutes_since else math.inf)
            again, fine = (
                max(again // HOUR * HOUR, held.start),
                min(minutes_since, held.minutes_since),
            )
            line = held.line.between(held.start, again).plus(self._read(source, again, fine))
            held = self._held[source] = _Held(line, held.start, fine)
        return held.line.between(start, end)

    def summed(self, facet: Facet, start: float, end: float) -> Counts:
        return over_time(self._store.read_parts(self._model, facet, max(start, 0), end))

    def for_history(self) -> "CountsCache":
        """The same one until the next trim, since catching up learns many baselines in a row."""
        self._history = self._history or CountsCache(self._store, self._model, self.revision)
        return self._history

    def add(self, facet: Facet, rows: CountRows) -> None:
        for source, held in self._held.items():
            if source.facet == facet:
                added = source.timeline(rows, held.minutes_since)
                held.line = held.line.plus(added.between(held.start, min(held.end, 2**40)))
                if source == TOTALS:
                    self._added.append(whole_of(added, self._model))

    def drop(self, facet: Facet, since: float) -> None:
        self._changed = min(self._changed, since)
        for source, held in self._held.items():
            if source.facet == facet:
                held.end = min(held.end, since)

    def revised(self, judged_until: float) -> float:
        """The time from which the counts have changed enough to be judged again.

        Asking for it takes that as done.
        """
        since, self._changed = min(self._changed, judged_until), math.inf
        for line in self._added:
            for time, size in zip(line.times.tolist(), line.sums[0, 0].tolist(), strict=True):
                if size and time >= judged_until - 5 * MINUTE:
                    since = min(since, time)
                elif size:
                    self._late[time // HOUR * HOUR] = self._late.get(time // HOUR * HOUR, 0) + abs(
                        size
                    )
        if self._added and self._late and (held := self._held.get(TOTALS)):
            hours = whole_of(
                held.line.between(min(self._late), judged_until), self._model
            ).in_hours()
            sizes = dict(zip(hours.times.tolist(), hours.sums[0, 0].tolist(), strict=True))
            since = min(
                [
                    since,
                    *(
                        hour
                        for hour, size in self._late.items()
                        if size >= _MATERIAL * sizes.get(hour, 0)
                    ),
                ]
            )
        self._added, self._late = (
            [],
            {hour: size for hour, size in self._late.items() if hour < since},
        )
        return since

    def trim(self) -> None:
        """Keeps only what was asked for since the last call, and no finer than that."""
        for source, held in list(self._held.items()):
            if source not in self._asked:
                del self._held[source]
            elif (asked := self._asked[source]) != (held.start, held.minutes_since):
                line = held.line.between(asked[0], 2**40).in_hours(asked[1]).occupied()
                line = Timeline(line.times.copy(), line.keys, line.sums.copy())
                self._held[source] = _Held(line, *asked, held.end)
        self._asked, self._history = {}, None

    def forget_requests(self) -> None:
        self._asked = {}

    def _read(self, source: Source, start: float, minutes_since: float) -> Timeline:
        parts = self._store.read_parts(
            self._model, source.facet, max(start, 0), None, self.revision
        )
        line, *others = (source.timeline(CountRows.of(part), minutes_since) for part in parts)
        for other in others:
            line = line.plus(other)
        return line


class CacheFeed:
    """Keeps every model's cache up with the store, by one read of what is new."""

    def __init__(self, store: Store, models: Collection[Model]) -> None:
        self._store, self._revision = store, 0
        self._caches: dict[str, CountsCache] = {}
        self._owners = {
            store.series_of(model, facet): model
            for model in models
            for facet in (*facets_of(model), Facet.REJECTED, Facet.DELAY)
        }

    def cache(self, model: Model) -> CountsCache:
        if model.name not in self._caches:
            self._caches[model.name] = CountsCache(self._store, model, self._revision)
        return self._caches[model.name]

    def has(self, model: Model) -> bool:
        return model.name in self._caches

    def forget(self, model: Model) -> None:
        self._caches.pop(model.name, None)

    def catch_up(self) -> None:
        head, caches = self._store.revision(), self._caches
        # Half of the news must not pass for all of it, so a failure leaves no cache.
        self._caches, revision, self._revision = {}, self._revision, head
        if not caches or head < revision:  # or the store went back to a backup
            return
        try:
            self._revision = self._take_news(caches, revision)
        except StoreUnavailableError:
            raise
        except Exception:
            log.exception("New counts could not be read; each model now reads its own")
            return
        for cache in caches.values():
            cache.revision = self._revision
        self._caches = caches

    def _take_news(self, caches: dict[str, CountsCache], revision: int) -> int:
        news = news_since(
            self._store, revision, {facet for cache in caches.values() for facet in cache.facets}
        )
        rows = CountRows.of(news.added)
        for series in news.since:
            if (model := self._owners.get(series)) and (cache := caches.get(model.name)):
                if series.facet in cache.facets and series in news.unknown_since:
                    cache.drop(series.facet, news.unknown_since[series])
                if its_rows := news.rows.get(series):
                    cache.add(series.facet, rows.take(its_rows).renamed(shown_names(model)))
        return news.revision
