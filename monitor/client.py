"""Logs decisions to fairmon from inside a model server, without slowing or failing a request.

decisions = DecisionLog("http://127.0.0.1:11980")
decisions.log(model="credit_score_v2", decision="approved", city_tier="tier_2")
"""

import atexit
import logging
import os
import ssl
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

logger = logging.getLogger(__name__)

_BATCH_BYTES = 512 << 10  # under nginx's default limit
_NEVER_ACCEPTED = (400, 413, 422)
_REQUEST_SECONDS = 30
_LONGEST_PAUSE = 10
_RETRY_SECONDS = 3600  # well within the time for which the daemon knows a batch again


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
        self._outbox_settings = (_Daemon(url, token), send_every, max_waiting_bytes)
        self._exit_timeout = exit_timeout
        self._outboxes: dict[int, _Outbox] = {}

    def log(self, decision: Mapping[str, Any] | None = None, /, **fields: Any) -> None:
        """Queues one decision, adding the time as `logged_at`. Never waits and never raises."""
        try:
            line = _encode({"logged_at": time.time(), **(decision or {}), **fields})
        except Exception:
            line = None
        self._outbox().put(line)

    def flush(self, timeout: float = 10.0) -> bool:
        """Sends now. False if some decision logged so far is still waiting after `timeout`."""
        return self._outbox().flush(timeout)

    def close(self) -> None:
        """Flushes for up to `exit_timeout` and drops the rest. It also runs at exit."""
        self._outbox().close(self._exit_timeout)
        atexit.unregister(self.close)

    def stats(self) -> Stats:
        return self._outbox().stats()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _outbox(self) -> "_Outbox":
        # By process id, since servers that fork in C run none of Python's fork hooks.
        if (outbox := self._outboxes.get(os.getpid())) is None:
            outbox = self._outboxes.setdefault(os.getpid(), _Outbox(*self._outbox_settings))
            atexit.register(self.close)
            if workers := sys.modules.get("multiprocessing.util"):  # they skip atexit
                workers.Finalize(None, self.close, exitpriority=0)
        return outbox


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


class _Outbox:
    """One process's queue, and the thread that empties it. No I/O happens under the lock."""

    def __init__(self, daemon: _Daemon, send_every: float, max_bytes: int) -> None:
        self._daemon, self._send_every, self._max_bytes = daemon, send_every, max_bytes
        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        self._bytes = self._queued = self._settled = self._wanted = self._counted = 0
        self._rejected: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._sending = self._closed = False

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
            if not self._sending:
                with suppress(RuntimeError):  # no thread to be had now; the next call tries again
                    threading.Thread(target=self._run, name="fairmon", daemon=True).start()
                    self._sending = True

    def flush(self, timeout: float) -> bool:
        with self._changed:
            wanted = self._wanted = self._queued
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._settled >= wanted, timeout)

    def close(self, timeout: float) -> None:
        self.flush(timeout)
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._dropped += Counter(undelivered=self._queued - self._settled)
            self._settled = self._queued
            self._lines.clear()
            self._changed.notify_all()
        self._report_drops()

    def stats(self) -> Stats:
        with self._changed:
            waiting = self._queued - self._settled
            return Stats(self._counted, dict(self._rejected), dict(self._dropped), waiting)

    def _run(self) -> None:
        reported, report_after = 0, 0.0
        while not self._closed:
            if batch := self._next_batch():
                self._deliver(batch)
            dropped = sum(self.stats().dropped.values())
            if dropped > reported and time.monotonic() > report_after and not self._closed:
                reported, report_after = dropped, time.monotonic() + 60
                self._report_drops()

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

    def _report_drops(self) -> None:
        if dropped := self.stats().dropped:
            logger.warning("Decisions that did not reach fairmon, by reason: %s", dropped)


def _plain(value: Any) -> Any:
    """NumPy, pandas and PyTorch values. Anything else is null: it must not cost the decision."""
    if getattr(value, "shape", None) == () and str(value.dtype) in ("float16", "float32"):
        return float(str(value))  # widened directly, 0.7 would be 0.699999988
    if str(getattr(value, "dtype", "")).startswith("datetime64"):
        return str(value)
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    return next((kind(value) for kind in (str, int, float) if isinstance(value, kind)), None)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
