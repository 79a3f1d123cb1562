"""Counts what is posted over HTTP. Requests that wait together share one commit."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, chain
from queue import Empty, SimpleQueue

import msgspec
import numpy as np

from monitor.config.formats import Format
from monitor.config.joins import Kind
from monitor.counting.counter import Rows
from monitor.daemon.ingest import Ingest, OutdatedError
from monitor.errors import InputError, StoreUnavailableError
from monitor.sources.formats import decoder_for, posted_decoder
from monitor.store import receipts
from monitor.web.monitor import Post

MAX_MESSAGES = 100_000
"""In one commit, unless a single request holds more."""
_MAX_POSTS = 1000
_LINGER = 0.002

PostQueue = SimpleQueue[tuple[Post, Future[bytes]]]


class _AnsweredError(Exception):
    """Another replica stored one of these requests first."""


class PostWriter:
    def __init__(self, ingest: Ingest, waiting: PostQueue) -> None:
        self._ingest, self._waiting = ingest, waiting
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
            for route, waiting in self._take().items():
                try:
                    answers = self._answer(route, [post for post, _ in waiting])
                except OutdatedError:
                    for post_and_answer in waiting:
                        self._waiting.put(post_and_answer)
                    stopping.wait(0.1)
                except Exception as error:
                    for _, future in waiting:
                        future.set_exception(error)
                else:
                    self._crowd += self._waiting.qsize()
                    for (_, future), answer in zip(waiting, answers, strict=True):
                        future.set_result(answer)

    def _take(self) -> dict[str, list[tuple[Post, Future[bytes]]]]:
        by_route = defaultdict(list)
        size = 0
        for taken in range(_MAX_POSTS):
            try:
                post, future = self._waiting.get(taken < self._crowd, _LINGER if taken else 0.1)
            except Empty:
                break
            if future.running() or future.set_running_or_notify_cancel():
                by_route[post.route].append((post, future))
            size += len(post.messages)
            if size >= MAX_MESSAGES:
                break
        self._crowd = max(sum(map(len, by_route.values())), 1)
        return by_route

    def _answer(self, route: str, posts: Sequence[Post]) -> list[bytes]:
        """A request that was stored before gets the answer that it got then."""
        names = [post.key or index for index, post in enumerate(posts)]
        answers: dict[str | int, bytes] = {}
        new = dict(zip(names, posts, strict=True))
        while new:
            keys = [post.key for post in new.values() if post.key]
            if keys:
                with self._ingest.store.reading() as connection:
                    answers.update(receipts.find(connection, keys).items())
            new = {name: post for name, post in new.items() if name not in answers}
            with suppress(_AnsweredError):
                written = self._write(route, [*new.values()]) if new else []
                answers.update(zip(new, written, strict=True))
                break
        return [answers[name] for name in names]

    def _write(self, route: str, posts: Sequence[Post]) -> list[bytes]:
        if route not in self._routes:
            raise InputError(f"no model takes {route}: add `joins: {{{route}: {{}}}}` to one")
        (kind, decoder), now = self._routes[route], self._ingest.clock()
        messages = list(chain.from_iterable(post.messages for post in posts))
        headers = [p.headers for p in posts for _ in p.messages] if decoder.needs_headers else None
        batch = decoder.decode(messages, headers)
        starts = np.array([0, *accumulate(len(post.messages) for post in posts)])
        if batch.origin is not None:
            starts = np.searchsorted(batch.origin, starts)
        batch = replace(batch, arrived=np.full(batch.size, now), kind=kind)

        def position_of(row: int) -> str:
            return f"POST /v1/{route}, record {row - starts[starts <= row].max() + 1}"

        with self._ingest.counting(batch, position_of) as (connection, intake):
            reasons: list[list[str]] = [[] for _ in posts]
            owners = np.searchsorted(starts, [*intake.rejected], side="right") - 1
            for owner, reason in zip(owners.tolist(), intake.rejected.values(), strict=True):
                reasons[owner].append(reason)
            answers = list(
                map(msgspec.json.encode, map(Rows.of, np.diff(starts).tolist(), reasons))
            )
            keyed = {p.key: answer for p, answer in zip(posts, answers, strict=True) if p.key}
            if keyed:
                if receipts.find(connection, keyed):
                    raise _AnsweredError
                receipts.record(connection, keyed, now)
        return answers


def refuse_rest(waiting: PostQueue) -> None:
    while not waiting.empty():
        _, future = waiting.get()
        if future.running() or future.set_running_or_notify_cancel():
            future.set_exception(StoreUnavailableError("the daemon is stopping"))
