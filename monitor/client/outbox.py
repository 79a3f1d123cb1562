"""The decisions that wait in a model server, and the thread that posts them to the daemon."""

import atexit
import logging
import os
import ssl
import threading
import time
from collections import Counter, deque
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import ClassVar, NamedTuple
from urllib.parse import urlsplit

import msgspec

logger = logging.getLogger(__package__)

_BATCH_BYTES = 512 << 10  # under nginx's default limit
_NEVER_ACCEPTED = (400, 413, 422)
_REQUEST_SECONDS = 30
_LONGEST_PAUSE = 10
_RETRY_SECONDS = 3600  # well within the time for which the daemon knows a batch again
_REPORT_EVERY = 60


class Stats(NamedTuple):
    """What became of the decisions that this process logged. Each is in one of the four."""

    counted: int
    rejected: dict[str, int]
    """By the daemon, by reason."""
    dropped: dict[str, int]
    """By the client, by reason."""
    waiting: int


class Endpoint:
    """Where the daemon takes decisions."""

    def __init__(self, url: str, token: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("write a URL like http://127.0.0.1:11980, and pass any token apart")
        # Encoding it here loads the codec, which a thread must not be importing during a fork.
        host = parts.hostname.encode("idna").decode()
        self._connect = partial(HTTPConnection, host, parts.port or 80)
        if parts.scheme == "https":
            tls = ssl.create_default_context()
            self._connect = partial(HTTPSConnection, host, parts.port or 443, context=tls)
        self._path = parts.path.rstrip("/").removesuffix("/v1/decisions") + "/v1/decisions"
        self._headers = {"Content-Type": "application/x-ndjson"}
        token = (token or "").strip()
        if token:
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the token must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, body: bytes, key: str) -> dict[str, int] | None:
        """The daemon's rejections once it has stored the batch; None if it never will.

        Any exception means that it is worth trying again, with the same `key`.
        """
        with closing(self._connect(timeout=_REQUEST_SECONDS)) as connection:
            connection.request("POST", self._path, body, {**self._headers, "Idempotency-Key": key})
            response = connection.getresponse()
            if response.status in _NEVER_ACCEPTED:
                return None
            if response.status != 200:
                raise HTTPException(f"status {response.status}")
            answer = msgspec.json.decode(response.read(1 << 20))
            return msgspec.convert(answer["rejected"], dict[str, int])


class Outbox:
    """One process's queue, and the thread that empties it. No I/O may happen under the lock."""

    open: ClassVar[set["Outbox"]] = set()
    """Those that must be emptied before their process ends."""

    def __init__(
        self, endpoint: Endpoint, send_every: float, max_bytes: int, exit_timeout: float
    ) -> None:
        self.pid = os.getpid()
        self._endpoint = endpoint
        self._send_every, self._max_bytes, self._exit_timeout = send_every, max_bytes, exit_timeout

        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        self._bytes = 0
        """Of the lines that wait, the batch that is being sent included."""
        self._queued = 0
        self._settled = 0
        """Of all the lines ever queued, those that have been delivered or given up on."""
        self._flush_through = 0
        self._has_thread = False
        self._closed = False

        self._counted = 0
        self._rejected: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._reporting = threading.RLock()
        self._losses_reported = 0
        self._report_after = 0.0

    def put(self, line: bytes | None) -> None:
        """It never waits for the daemon. None stands for a decision that could not be encoded."""
        with self._changed:
            if self._closed:
                self._dropped["closed"] += 1
            elif line is None:
                self._dropped["unencodable"] += 1
            elif self._bytes + len(line) > self._max_bytes:
                self._dropped["queue_full"] += 1
            else:
                if self._bytes < _BATCH_BYTES <= self._bytes + len(line):
                    self._changed.notify_all()
                self._lines.append(line)
                self._queued += 1
                self._bytes += len(line)
            if not self._has_thread and not self._closed:
                with suppress(RuntimeError):  # no thread to be had now; the next call tries again
                    threading.Thread(target=self._run, name="fairmon", daemon=True).start()
                    self._has_thread = True
        if self._closed:
            self._report_losses()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            queued = self._flush_through = self._queued
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._settled >= queued, timeout)

    def send_before_the_end(self) -> None:
        """The process may now end without another word, so what still waits is logged too."""
        if not self.flush(self._exit_timeout):
            self._exit_timeout = 0  # the daemon is away, and must not hold up the shutdown again
            logger.warning("Decisions that may never reach fairmon: %d", self.stats().waiting)
        self._report_losses()

    def close(self) -> None:
        if self.pid != os.getpid():  # a forked child inherits its parent's exit hooks
            return
        self.flush(self._exit_timeout)
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._dropped += Counter(undelivered=self._queued - self._settled)
            self._settled = self._queued
            self._lines.clear()
            self._changed.notify_all()
        atexit.unregister(self.close)
        Outbox.open.discard(self)
        self._report_losses()

    def stats(self) -> Stats:
        with self._changed:
            waiting = self._queued - self._settled
            return Stats(self._counted, dict(self._rejected), dict(self._dropped), waiting)

    def _run(self) -> None:
        while not self._closed:
            batch = self._next_batch()
            if batch:
                self._deliver(batch)
            self._report_now_and_then()

    def _next_batch(self) -> list[bytes]:
        def due() -> bool:
            is_flushing = self._flush_through > self._settled
            return self._closed or is_flushing or self._bytes >= _BATCH_BYTES

        batch: list[bytes] = []
        size = 0
        with self._changed:
            self._changed.wait_for(due, self._send_every)
            while self._lines and (not batch or size + len(self._lines[0]) < _BATCH_BYTES):
                batch.append(self._lines.popleft())
                size += len(batch[-1]) + 1
        return batch

    def _deliver(self, batch: list[bytes]) -> None:
        """Every attempt carries the same key, so the daemon counts the batch once."""
        body, key = b"\n".join(batch), os.urandom(16).hex()
        give_up = time.monotonic() + _RETRY_SECONDS
        pause, warned = 0.1, None
        while not self._closed and time.monotonic() < give_up:
            try:
                rejected = self._endpoint.post(body, key)
            except Exception as error:
                cause = str(error) if type(error) is HTTPException else type(error).__name__
                if cause != warned:
                    logger.warning("Cannot send decisions to fairmon (%s); retrying", cause)
                warned, pause = cause, min(2 * pause, _LONGEST_PAUSE)
                self._report_now_and_then()
                self._pause(pause)
            else:
                self._settle(batch, rejected, dropped_as="refused")
                return
        self._settle(batch, None, dropped_as="undelivered")

    def _pause(self, seconds: float) -> None:
        """A flush cuts it short, so that a daemon that is back is tried before the exit."""
        with self._changed:
            self._changed.wait(seconds)

    def _settle(self, batch: list[bytes], rejected: dict[str, int] | None, dropped_as: str) -> None:
        """`rejected` is the daemon's answer. Without one, the whole batch is dropped."""
        size = sum(map(len, batch))
        with self._changed:
            if self._closed:
                return
            if rejected is None:
                self._dropped[dropped_as] += len(batch)
            else:
                self._rejected.update(rejected)
                self._counted += len(batch) - sum(rejected.values())
            self._settled += len(batch)
            self._bytes -= size
            self._changed.notify_all()

    def _report_now_and_then(self) -> None:
        if time.monotonic() > self._report_after:
            self._report_losses()

    def _report_losses(self) -> None:
        """Logs the totals, if they have grown."""
        _, rejected, dropped, _ = self.stats()
        rejected.pop("duplicate", None)  # those were counted before
        lost = sum(rejected.values()) + sum(dropped.values())
        with self._reporting:  # closing must not overtake a report that the sender has begun
            if lost > self._losses_reported:
                self._losses_reported = lost
                self._report_after = time.monotonic() + _REPORT_EVERY
                logger.warning("Decisions that fairmon has not counted: %s", dropped | rejected)
