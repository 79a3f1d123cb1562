"""Logs decisions to fairmon from inside a model server, without slowing or failing a request.

decisions = DecisionLog("http://127.0.0.1:11980")
decisions.log(model="credit_score_v2", decision="approved", city_tier="tier_2")
"""

import atexit
import logging
import os
import signal
import ssl
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from types import FrameType
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from monitor.client.encoding import lines_of

logger = logging.getLogger(__name__)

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


class DecisionLog:
    """Safe to share among threads, and to make before a fork: each process sends its own."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:11980",
        token: str | None = None,
        *,
        send_every: float = 1.0,
        max_waiting_bytes: int = 32 << 20,
        exit_timeout: float = 5.0,
    ) -> None:
        """Raises ValueError for an argument that can never work, but makes no connection."""
        if not (send_every > 0 and max_waiting_bytes > 0 and exit_timeout >= 0):
            raise ValueError("send_every, max_waiting_bytes and exit_timeout must be positive")
        self._settings = _Settings(_Daemon(url, token), send_every, max_waiting_bytes, exit_timeout)
        self._outboxes: dict[int, _Outbox] = {}
        _OnSigterm.install()

    def log(self, decision: Any = None, /, **fields: Any) -> None:
        """Queues a decision, adding the time as `logged_at`. It never raises.

        `decision` is a mapping, a Series, a dataclass or a named tuple; a DataFrame is one decision
        a row. It waits only after SIGTERM, when the process may end at any moment.
        """
        lines: Sequence[bytes | None]
        try:
            lines = lines_of(decision, fields, time.time())
        except Exception:
            lines = [None]
        outbox = self._outbox()
        for line in lines:
            outbox.put(line)
        if _OnSigterm.received_in == outbox.pid:
            outbox.send_before_the_end()

    def flush(self, timeout: float = 10.0) -> bool:
        """Sends now. False if some decision logged so far is still waiting after `timeout`."""
        return self._outbox().flush(timeout)

    def close(self) -> None:
        """Flushes for up to `exit_timeout` and drops the rest. It also runs at exit."""
        self._outbox().close()

    def stats(self) -> Stats:
        return self._outbox().stats()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _outbox(self) -> "_Outbox":
        # By process id, since servers that fork in C run none of Python's fork hooks.
        if (outbox := self._outboxes.get(os.getpid())) is None:
            outbox = self._outboxes.setdefault(os.getpid(), _Outbox(self._settings))
            outbox.close_at_exit()
        return outbox


class _OnSigterm:
    """Sends what waits, then lets SIGTERM do what it did before.

    uvicorn and multiprocessing.Pool end their processes by this signal, which skips atexit.
    """

    outboxes: ClassVar[set["_Outbox"]] = set()
    received_in: int | None = None
    _installed_in: int | None = None
    """These are process ids, since a forked child starts afresh."""

    def __init__(self, previous: Any) -> None:
        self._previous = previous

    @classmethod
    def install(cls) -> bool:
        """Once in a process. False if it cannot be: Python allows it only on the main thread."""
        previous = signal.getsignal(signal.SIGTERM)
        if cls._installed_in == os.getpid() or isinstance(previous, cls):
            return True
        if threading.current_thread() is not threading.main_thread():
            return False
        if previous not in (None, signal.SIG_IGN):  # None is a handler in C, not ours to replace
            signal.signal(signal.SIGTERM, cls(previous))
        cls._installed_in = os.getpid()
        return True

    def __call__(self, number: int, frame: FrameType | None) -> None:
        _OnSigterm.received_in = os.getpid()
        for outbox in list(self.outboxes):
            if outbox.pid == os.getpid():
                outbox.send_before_the_end()
        if callable(self._previous):
            self._previous(number, frame)
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


class _Daemon:
    def __init__(self, url: str, token: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("write a URL like http://127.0.0.1:11980, and pass any token apart")
        # Encoding it here loads the codec, which a thread must not be importing during a fork.
        self._host = parts.hostname.encode("idna").decode()
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._port = parts.port or (443 if self._tls else 80)
        self._path = parts.path.rstrip("/").removesuffix("/v1/decisions") + "/v1/decisions"
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the token must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, body: bytes, key: str) -> dict[str, int] | None:
        """The daemon's rejections once it has stored the batch; None if it never will."""
        connection = (
            HTTPSConnection(self._host, self._port, timeout=_REQUEST_SECONDS, context=self._tls)
            if self._tls
            else HTTPConnection(self._host, self._port, timeout=_REQUEST_SECONDS)
        )
        with closing(connection):
            connection.request("POST", self._path, body, {**self._headers, "Idempotency-Key": key})
            response = connection.getresponse()
            if response.status in _NEVER_ACCEPTED:
                return None
            if response.status != 200:
                raise HTTPException(f"status {response.status}")
            answer = msgspec.json.decode(response.read(1 << 20))
            return msgspec.convert(answer["rejected"], dict[str, int])


class _Settings(NamedTuple):
    daemon: _Daemon
    send_every: float
    max_bytes: int
    exit_timeout: float


class _Outbox:
    """One process's queue, and the thread that empties it. No I/O happens under the lock."""

    def __init__(self, settings: _Settings) -> None:
        self.pid = os.getpid()
        self._daemon, self._send_every, self._max_bytes, self._exit_timeout = settings
        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        self._bytes = self._queued = self._settled = self._wanted = self._counted = 0
        self._rejected: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._sending = self._closed = False
        self._reported, self._report_after, self._reporting = 0, 0.0, threading.RLock()

    def close_at_exit(self) -> None:
        atexit.register(self.close)
        if workers := sys.modules.get("multiprocessing.util"):  # they skip atexit
            workers.Finalize(None, self.close, exitpriority=0)
        _OnSigterm.outboxes.add(self)
        if not _OnSigterm.install():
            logger.warning(
                "SIGTERM may lose the last decisions: make the DecisionLog on this process's main"
                " thread, or call its close() at shutdown"
            )

    def put(self, line: bytes | None) -> None:
        with self._changed:
            if line is None or self._closed:
                self._dropped["closed" if self._closed else "unencodable"] += 1
            elif self._bytes + len(line) > self._max_bytes:
                self._dropped["queue_full"] += 1
            else:
                self._lines.append(line)
                self._queued += 1
                self._bytes += len(line)
                if self._bytes - len(line) < _BATCH_BYTES <= self._bytes:
                    self._changed.notify_all()
            if not self._sending and not self._closed:
                with suppress(RuntimeError):  # no thread to be had now; the next call tries again
                    threading.Thread(target=self._run, name="fairmon", daemon=True).start()
                    self._sending = True
        if self._closed:
            self._report_losses()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            wanted = self._wanted = self._queued
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._settled >= wanted, timeout)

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
        _OnSigterm.outboxes.discard(self)
        self._report_losses()

    def stats(self) -> Stats:
        with self._changed:
            waiting = self._queued - self._settled
            return Stats(self._counted, dict(self._rejected), dict(self._dropped), waiting)

    def _run(self) -> None:
        while not self._closed:
            if batch := self._next_batch():
                self._deliver(batch)
            self._report_now_and_then()

    def _next_batch(self) -> list[bytes]:
        def due() -> bool:
            return self._closed or self._bytes >= _BATCH_BYTES or self._wanted > self._settled

        batch, size = list[bytes](), 0
        with self._changed:
            self._changed.wait_for(due, self._send_every)
            while self._lines and (not batch or size + len(self._lines[0]) < _BATCH_BYTES):
                batch.append(self._lines.popleft())
                size += len(batch[-1]) + 1
        return batch

    def _deliver(self, batch: list[bytes]) -> None:
        """Every attempt carries the same key, so the daemon counts the batch once."""
        body, key = b"\n".join(batch), os.urandom(16).hex()
        give_up, pause, warned = time.monotonic() + _RETRY_SECONDS, 0.1, None
        while not self._closed and time.monotonic() < give_up:
            try:
                rejected = self._daemon.post(body, key)
            except Exception as error:
                cause = str(error) if type(error) is HTTPException else type(error).__name__
                if cause != warned:
                    logger.warning("Cannot send decisions to fairmon (%s); retrying", cause)
                warned, pause = cause, min(2 * pause, _LONGEST_PAUSE)
                self._report_now_and_then()
                self._pause(pause)
            else:
                self._settle(batch, rejected, "refused")
                return
        self._settle(batch, None, "undelivered")

    def _pause(self, seconds: float) -> None:
        """A flush cuts it short, so that a daemon that is back is tried before the exit."""
        with self._changed:
            self._changed.wait(seconds)

    def _settle(self, batch: list[bytes], rejected: dict[str, int] | None, otherwise: str) -> None:
        size = sum(map(len, batch))
        with self._changed:
            if self._closed:
                return
            if rejected is None:
                self._dropped[otherwise] += len(batch)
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
            if lost > self._reported:
                self._reported, self._report_after = lost, time.monotonic() + _REPORT_EVERY
                logger.warning("Decisions that fairmon has not counted: %s", dropped | rejected)
