"""Counts what is posted over HTTP. Requests that wait together share one commit."""

import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from queue import Empty, SimpleQueue

import msgspec
import numpy as np

from monitor.config.formats import Format
from monitor.config.joins import Kind
from monitor.counting.counter import Rows
from monitor.daemon.ingest import Ingest, OutdatedError
from monitor.errors import InputError, StoreUnavailableError
from monitor.sources.batch import Batch
from monitor.sources.formats import decoder_for, posted_decoder
from monitor.store import receipts
from monitor.store.receipts import Receipt
from monitor.web.monitor import Post

MAX_MESSAGES = 100_000
"""The most records in one commit, unless a single request holds more."""
_MAX_POSTS = 1000
_LINGER = 0.002
"""The seconds for which a commit waits for each further request that is expected."""
_IDLE = 0.1

PendingPost = tuple[Post, Future[bytes]]
PostQueue = SimpleQueue[PendingPost]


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
            return receipts.find_receipts(connection, keys)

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
                if next(iter(receipts.find_receipts(connection, keyed).values()), None) != earlier:
                    raise _AlreadyStoredError
                if earlier:
                    if not intake.rows.counted:
                        raise _NothingDeletedError
                    receipts.remove_receipts(connection, keyed)
                receipts.record_receipts(connection, keyed, arrived)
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
