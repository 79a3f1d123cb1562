"""The one way in for streams: a batch, or the requests that wait together, in one commit."""

import threading
import time
from bisect import bisect_right
from collections import Counter as Multiset
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from queue import Empty, SimpleQueue

import msgspec
import numpy as np
from sqlalchemy import Connection

from monitor.config.records import Kind
from monitor.config.settings import Format, Settings
from monitor.counting.checks import Deleted
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import as_stored
from monitor.counting.totals import Totals
from monitor.errors import InputError, StoreUnavailableError
from monitor.export.status import Health
from monitor.sources.batch import Batch
from monitor.sources.formats import decoder_for, posted_decoder
from monitor.store import joins, positions, rejections
from monitor.store.positions import Receipt
from monitor.store.store import Store
from monitor.store.writer import Commit, Delta, Writer
from monitor.web.monitor import Post

_SHARE = 0.2
"""While a job runs, a counting thread works for no more than this share of the time."""
_LONGEST_WAIT = 2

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

MAX_MESSAGES = 100_000
"""The most records in one commit, unless a single request holds more."""
_MAX_POSTS = 1000
_LINGER = 0.002
"""The seconds for which a commit waits for each further request that is expected."""
_IDLE = 0.1

PendingPost = tuple[Post, Future[bytes]]
PostQueue = SimpleQueue[PendingPost]


class Turns:
    """Keeps counting from starving the scheduled jobs.

    An evaluation lets go of the interpreter in thousands of small array operations. A thread that
    counts without a pause takes it each time, and the evaluation then needs twenty times as long.
    """

    def __init__(self) -> None:
        self._jobs = 0
        self._changed = threading.Condition()
        self._last_turn = threading.local()

    @contextmanager
    def job(self) -> Iterator[None]:
        """Gives the block priority over counting."""
        with self._changed:
            self._jobs += 1
        try:
            yield
        finally:
            with self._changed:
                self._jobs -= 1
                self._changed.notify_all()

    def give_way(self) -> None:
        """Called before each batch. It waits only while a job runs, and this thread is busy."""
        began, cpu_then = getattr(self._last_turn, "times", (0, 0))
        next_turn = began + (time.thread_time() - cpu_then) / _SHARE
        with self._changed:
            patience = min(next_turn - time.monotonic(), _LONGEST_WAIT)
            self._changed.wait_for(lambda: not self._jobs, patience)
        self._last_turn.times = time.monotonic(), time.thread_time()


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


class _AlreadyStoredError(Exception):
    """Another replica stored one of these requests first."""


class _NothingDeletedError(Exception):
    """A request came again, and none of its records lies in a deleted period."""


class PostWriter:
    def __init__(self, ingest: Ingest, queue: PostQueue) -> None:
        self._ingest = ingest
        self._queue = queue
        self._crowd = 1
        """How many requests are worth a short wait, going by those of the last commit."""
        self._routes = {
            kind.value: (kind, posted_decoder(fields, ingest.models))
            for kind, fields in ingest.fields.items()
        }
        kserve = decoder_for(Format(type="kserve"), ingest.fields[Kind.DECISIONS])
        self._routes["kserve"] = Kind.DECISIONS, kserve

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            for route, requests in self._take().items():
                try:
                    answers = self._answer(route, [post for post, _ in requests])
                except OutdatedError:
                    for request in requests:  # the next settings' writer takes them
                        self._queue.put(request)
                    stopping.wait(0.1)
                except Exception as error:
                    if isinstance(error, StoreUnavailableError):
                        self._ingest.health.note_store("writing", str(error))
                    for _, future in requests:
                        future.set_exception(error)
                else:
                    self._crowd += self._queue.qsize()
                    for (_, future), answer in zip(requests, answers, strict=True):
                        future.set_result(answer)

    def _take(self) -> dict[str, list[PendingPost]]:
        """Takes the requests for the next commit, by route. They can no longer be cancelled."""
        by_route = defaultdict(list)
        size = 0
        for taken in range(_MAX_POSTS):
            patience = _LINGER if taken else _IDLE
            try:
                post, future = self._queue.get(block=taken < self._crowd, timeout=patience)
            except Empty:
                break
            if _is_awaited(future):
                by_route[post.route].append((post, future))
            size += len(post.messages)
            if size >= MAX_MESSAGES:
                break
        self._crowd = max(sum(map(len, by_route.values())), 1)
        return by_route

    def _answer(self, route: str, posts: Sequence[Post]) -> list[bytes]:
        """A request that was stored before gets the answer that it got then."""
        names = [post.key or index for index, post in enumerate(posts)]
        waiting = dict(zip(names, posts, strict=True))  # of two with one key, one is written
        answers: dict[str | int, bytes] = {}
        while waiting:
            with suppress(_AlreadyStoredError):
                for key, receipt in self._receipts(waiting.values()).items():
                    answers[key] = self._repeated(route, waiting[key], receipt)
                    del waiting[key]
                if waiting:
                    written = self._write(route, list(waiting.values()))
                    answers.update(zip(waiting, written, strict=True))
                break
        return [answers[name] for name in names]

    def _receipts(self, posts: Iterable[Post]) -> dict[str, Receipt]:
        keys = [post.key for post in posts if post.key]
        if not keys:
            return {}
        with self._ingest.store.reading() as connection:
            return positions.find_receipts(connection, keys)

    def _repeated(self, route: str, post: Post, receipt: Receipt) -> bytes:
        """Counts those of its records again whose period has been deleted since."""
        with suppress(_NothingDeletedError):
            if receipt.deleted:
                return self._write(route, [post], receipt)[0]
        return receipt.answer

    def _write(
        self, route: str, posts: Sequence[Post], earlier: Receipt | None = None
    ) -> list[bytes]:
        """Commits the requests' records together with their answers, and returns those.

        With the `earlier` receipt of a single request, only what was deleted since counts.
        """
        arrived = earlier.time if earlier else self._ingest.clock()
        batch, starts = self._decode(route, posts, arrived)

        def position_of(row: int) -> str:
            start = starts[bisect_right(starts, row) - 1]
            return f"POST /v1/{route}, record {row - start + 1}"

        only = earlier.deleted if earlier else None
        with self._ingest.counting(batch, position_of, only) as (connection, intake):
            answers = _answers(starts, intake.rejected)
            keyed = {post.key: text for post, text in zip(posts, answers, strict=True) if post.key}
            if keyed:
                if next(iter(positions.find_receipts(connection, keyed).values()), None) != earlier:
                    raise _AlreadyStoredError
                if earlier:
                    if not intake.rows.counted:
                        raise _NothingDeletedError
                    positions.remove_receipts(connection, keyed)
                positions.record_receipts(connection, keyed, arrived)
        return answers

    def _decode(self, route: str, posts: Sequence[Post], now: float) -> tuple[Batch, list[int]]:
        """One batch of all the requests; and the row at which each starts, then the batch's end."""
        if route not in self._routes:
            raise InputError(f"no model takes {route}: add `joins: {{{route}: {{}}}}` to one")
        kind, decoder = self._routes[route]
        messages = list(chain.from_iterable(post.messages for post in posts))
        headers = None
        if decoder.needs_headers:
            headers = [post.headers for post in posts for _ in post.messages]
        batch = decoder.decode(messages, headers)
        starts = list(accumulate((len(post.messages) for post in posts), initial=0))
        if batch.origin is not None:
            starts = np.searchsorted(batch.origin, starts).tolist()
        return replace(batch, arrived=np.full(batch.size, now), kind=kind), starts


def refuse_rest(queue: PostQueue) -> None:
    while not queue.empty():
        _, future = queue.get()
        if _is_awaited(future):
            future.set_exception(StoreUnavailableError("the daemon is stopping"))


def _is_awaited(future: Future[bytes]) -> bool:
    """Whether the client still waits. A request that was put back in the queue is running."""
    return future.running() or future.set_running_or_notify_cancel()


def _answers(starts: list[int], rejected: Mapping[int, str]) -> list[bytes]:
    """Says of each request what became of its records, as JSON."""
    reasons: list[list[str]] = [[] for _ in starts[1:]]
    for row, reason in rejected.items():
        reasons[bisect_right(starts, row) - 1].append(reason)
    sizes = (end - start for start, end in pairwise(starts))
    return [msgspec.json.encode(rows) for rows in map(Rows.of, sizes, reasons)]
