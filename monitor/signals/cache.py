"""Each model's recent counts: read from the store once, and then kept up with what is committed.

There is one rule. New segments are added to what is held; after any other change, what is held is
dropped from that time on and read again.
"""

import logging
import math
import weakref
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from monitor.config.durations import FOR_EVER, HOUR, MINUTE
from monitor.config.model import Model
from monitor.counting.counts import CountRows, Counts, Facet, over_time
from monitor.counting.ledger import facets_of
from monitor.errors import StoreUnavailableError
from monitor.signals.census import Census
from monitor.signals.cube import TOTALS, Cube, RunningSums, Source, whole_of
from monitor.stats.arrays import Times
from monitor.store.store import Store, news_since, shown_names

log = logging.getLogger(__name__)

_MATERIAL = 0.05
"""An hour is judged again once late decisions make up this share of it."""
_SPARE = 80
"""The buckets that may be added before more room is needed: an hour's minutes, and some."""
_SEGMENTS_AT_ONCE = 8000
"""About so many new segments are read at a time, which bounds memory after a busy while."""


class _Held:
    """A source's counts from `start` on, by the minute from `minutes_since`, valid before `end`.

    Only running sums are held, which halves the memory. They are changed in place, between
    evaluations. A copy at each would take a sixth of its time.
    """

    def __init__(self, cube: Cube, start: float, minutes_since: float) -> None:
        self.start, self.minutes_since = start, minutes_since
        self.end: float = FOR_EVER
        self._keep(cube)

    def add(self, added: Cube, present_hour: float) -> None:
        if not len(added.times):
            return
        cube, kept = self.cube, int(self.cube.times.searchsorted(added.times[0]))
        tail = Cube.sum_of([cube.between(added.times[0], FOR_EVER), added])
        if tail.keys != cube.keys or kept + len(tail.times) >= self._totals.shape[-1]:
            self._keep(Cube.sum_of([cube, added]))
        else:
            edition = cube.edition if added.times[0] >= present_hour else object()
            self._write(np.concatenate([cube.times[:kept], tail.times]), tail, edition)

    def trim(self, start: float, minutes_since: float) -> None:
        if (start, minutes_since) != (self.start, self.minutes_since):
            self.start, self.minutes_since = start, minutes_since
            self._keep(self.cube.between(start, FOR_EVER).in_hours(minutes_since).occupied())

    def _keep(self, cube: Cube) -> None:
        *shape, size = cube.sums.shape
        # With each bucket's totals side by side in memory, a window's are read at once.
        self._totals = np.zeros((size + _SPARE + 1, *shape)).transpose(1, 2, 0)
        self._write(cube.times, cube, object())

    def _write(self, times: Times, tail: Cube, edition: object) -> None:
        """Replaces the last buckets, and carries the running sums on through them."""
        size, kept = len(times), len(times) - len(tail.times)
        self._totals[..., kept + 1 : size + 1] = tail.sums
        changed = self._totals[..., kept : size + 1]
        changed.cumsum(-1, out=changed)
        running = RunningSums(times, self._totals[..., : size + 1])
        self.cube = Cube(times, tail.keys, running, edition)


class CountsCache:
    """One model's counts. Unless a `CacheFeed` tells it the news, it is good for one evaluation."""

    def __init__(self, store: Store, model: Model, revision: int | None = None) -> None:
        self.revision = revision
        this = weakref.proxy(self)  # in a cycle, its arrays would long outlive a page
        self._census = Census(model, lambda facet: this._whole_history(facet), live=True)
        self._store, self._model = store, model
        self._held: dict[Source, _Held] = {}
        self.kept: dict[Hashable, tuple[object, Any]] = {}
        self._present_hour = 0.0
        self._asked: dict[Source, tuple[float, float]] = {}
        """Since the last trim, each source's earliest start and its earliest minute."""
        self._added: list[Cube] = []
        self._late: dict[int, float] = {}
        """By hour, the decisions that came after it was judged."""
        self._changed = math.inf
        self._uncounted: set[Facet] = set()
        """The facets whose census lacks a change."""
        self._history: CountsCache | None = None

    @property
    def facets(self) -> set[Facet]:
        return {source.facet for source in self._held} | self._census.facets

    def cube(self, source: Source, start: float, end: float, minutes_since: float) -> Cube:
        earliest, finest = self._asked.get(source, (math.inf, math.inf))
        self._asked[source] = min(start, earliest), min(minutes_since, finest)
        self._present_hour = max(self._present_hour, end // HOUR * HOUR)
        held = self._held.get(source)
        if not held or start < held.start:
            cube = self._read(source, start, minutes_since)
            held = self._held[source] = _Held(cube, start, minutes_since)
        elif minutes_since < held.minutes_since or held.end < FOR_EVER:
            again = min(held.end, minutes_since) if minutes_since < held.minutes_since else held.end
            again = max(again // HOUR * HOUR, held.start)
            minutes_since = min(minutes_since, held.minutes_since)
            still_valid = held.cube.between(held.start, again).occupied()
            cube = Cube.sum_of([still_valid, self._read(source, again, minutes_since)])
            held = self._held[source] = _Held(cube, held.start, minutes_since)
        return held.cube.between(start, end)

    def summed(self, facet: Facet, start: float, end: float) -> CountRows:
        parts = self._store.read_parts(self._model, facet, start, end, self.revision, end)
        return self._census.named(facet, over_time(parts))

    def for_history(self) -> "CountsCache":
        """The same one until the next trim, since catching up learns many baselines in a row."""
        if not self._history:
            self._history = CountsCache(self._store, self._model, self.revision)
            self._history._census = self._census
        return self._history

    def add(self, news: Mapping[Facet, CountRows], unknown_since: Mapping[Facet, int]) -> None:
        """Takes in what changed since `revision`: counts, and from when to read a facet again."""
        renamed = [self._census.add(facet, rows) for facet, rows in news.items()]
        for source, held in self._held.items():
            if source.facet in news:
                rows = self._census.named(source.facet, news[source.facet])
                added = source.cube(rows, held.minutes_since, held.cube.keys)
                held.add(added.between(held.start, held.end), self._present_hour)
                if source == TOTALS:
                    self._added.append(whole_of(added, self._model))
        for facet in unknown_since.keys() & self.facets:
            self.drop(facet, unknown_since[facet])
            self._uncounted.add(facet)
        if any(renamed):
            self._drop_names()

    def move_to(self, revision: int) -> None:
        """Says that all news up to this revision have been added."""
        self.revision, uncounted, self._uncounted = revision, self._uncounted, set()
        if [facet for facet in uncounted if self._census.recount(facet)]:
            self._drop_names()

    def drop(self, facet: Facet, since: float) -> None:
        """Has the facet read again from this time on, and judged again."""
        self._changed = min(self._changed, since)
        for source, held in self._held.items():
            if source.facet == facet:
                held.end = min(held.end, since)

    def take_earliest_change(self, judged_until: float, origin: float) -> tuple[float, bool]:
        """From when the counts have changed enough to be judged again, and whether any are older.

        Asking for it takes that as done. A stray from before the origin has nothing judged again.
        """
        since, self._changed = min(self._changed, judged_until), math.inf
        has_older = since < origin
        for cube in self._added:
            for time, size in zip(cube.times.tolist(), cube.sums[0, 0].tolist(), strict=True):
                if time < origin:
                    has_older = True
                elif size and time >= judged_until - 5 * MINUTE:
                    since = min(since, time)
                elif size:
                    hour = time // HOUR * HOUR
                    self._late[hour] = self._late.get(hour, 0) + abs(size)
        if self._added and self._late and TOTALS in self._held:
            totals = self._held[TOTALS].cube.between(min(self._late), judged_until)
            hours = whole_of(totals, self._model).in_hours()
            sizes = dict(zip(hours.times.tolist(), hours.sums[0, 0].tolist(), strict=True))
            for hour, size in self._late.items():
                if size >= _MATERIAL * sizes.get(hour, 0):
                    since = min(since, hour)
        self._added = []
        self._late = {hour: size for hour, size in self._late.items() if hour < since}
        return since, has_older

    def trim(self) -> None:
        """Keeps only what was asked for since the last call, and no finer than that."""
        for source, held in list(self._held.items()):
            if source in self._asked:
                held.trim(*self._asked[source])
            else:
                del self._held[source]
        self._asked, self._history = {}, None

    def forget_requests(self) -> None:
        self._asked = {}

    def _drop_names(self) -> None:
        """Has all read again under the census's new names. That changes no past judgement."""
        for held in self._held.values():
            held.end = held.start

    def _read(self, source: Source, start: float, minutes_since: float) -> Cube:
        parts = self._store.read_parts(
            self._model, source.facet, start, None, self.revision, minutes_since
        )
        named = (self._census.named(source.facet, CountRows.of(part)) for part in parts)
        return Cube.sum_of([source.cube(rows, minutes_since) for rows in named])

    def _whole_history(self, facet: Facet) -> Iterator[Counts]:
        return self._store.read_parts(self._model, facet, None, None, self.revision, FOR_EVER)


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
        head, caches, revision = self._store.revision(), self._caches, self._revision
        # Half of the news must not pass for all of it, so a failure leaves no cache.
        self._caches, self._revision = {}, head
        if not caches or head < revision:  # or the store went back to a backup
            return
        commits = max(_SEGMENTS_AT_ONCE // len(self._owners), 1)
        try:
            while revision + commits < head:
                self._take_news(caches, revision, revision + commits)
                revision += commits
            # The last read is open-ended, since roll-up may have summed older and newer segments.
            self._revision = max(self._take_news(caches, revision, FOR_EVER), head)
            for cache in caches.values():
                cache.move_to(self._revision)
        except StoreUnavailableError:
            raise
        except Exception:
            log.exception("New counts could not be read; each model now reads its own")
            return
        self._caches = caches

    def _take_news(self, caches: dict[str, CountsCache], revision: int, until: int) -> int:
        """Gives the newest revision that it saw."""
        facets = {facet for cache in caches.values() for facet in cache.facets}
        news = news_since(self._store, revision, facets, until)
        rows = CountRows.of(news.added)
        added: dict[Model, dict[Facet, CountRows]] = defaultdict(dict)
        unknown: dict[Model, dict[Facet, int]] = defaultdict(dict)
        for series, part in news.rows.items():
            if model := self._owners.get(series):
                added[model][series.facet] = rows.take(part).renamed(shown_names(model))
        for series, since in news.unknown_since.items():
            if model := self._owners.get(series):
                unknown[model][series.facet] = since
        for model in {*added, *unknown}:
            if model.name in caches:
                caches[model.name].add(added[model], unknown[model])
        return news.revision
