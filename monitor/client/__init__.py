"""Logs decisions to fairmon from inside a model server, without slowing or failing a request."""

import atexit
import dataclasses
import logging
import os
import ssl
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import closing, suppress
from enum import Enum
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from multiprocessing.util import Finalize
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from monitor.client.sigterm import OnSigterm

_SCALARS = frozenset({str, int, float, bool, type(None)})

logger = logging.getLogger(__package__)

_BATCH_BYTES = 512 << 10  # under nginx's default limit
_NEVER_ACCEPTED = (400, 413, 422)
_REQUEST_SECONDS = 30
_LONGEST_PAUSE = 10
_RETRY_SECONDS = 3600  # well within the time for which the daemon knows a batch again
_REPORT_EVERY = 60

__all__ = ["DecisionLog", "Stats"]


def lines_of(decision: Any, fields: dict[str, Any], now: float) -> list[bytes | None]:
    """One line, or for a data frame one a row, each with `fields` added. It never raises.

    None stands for a decision that cannot be encoded.
    """
    try:
        shared = _record(fields)
        rows = [{}] if decision is None else _rows(decision)
    except Exception:
        return [None]
    return [_line(row, shared, now) for row in rows]


def _line(row: Any, shared: dict[str, Any], now: float) -> bytes | None:
    try:
        return _encode({"logged_at": now, **_record(row), **shared})
    except Exception:
        return None


def _rows(decision: Any) -> list[Any]:
    if getattr(decision, "ndim", 1) == 2:
        # By column, since a row would give all its values one type.
        names = list(decision.columns)
        arrays = (decision[name].to_numpy() for name in names)
        columns = [array if array.dtype == object else _plain(array) for array in arrays]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if hasattr(decision, "to_numpy"):
        return [dict(zip(decision.index, decision.to_numpy(), strict=True))]
    return [decision]


def _record(fields: Any) -> dict[str, Any]:
    """An Enum that is not text also gives its name, for settings that say `favorable: [NAME]`."""
    if type(fields) is not dict:
        fields = _as_mapping(fields)
    record = {}
    for key, value in fields.items():
        if type(value) in _SCALARS:
            record[str(key)] = value
            continue
        record[str(key)] = _plain(value)
        name = _enum_name(value)
        if name:
            record[f"{key}:name"] = name
    return record


def _as_mapping(fields: Any) -> Any:
    if hasattr(fields, "_asdict"):
        return fields._asdict()
    if dataclasses.is_dataclass(fields):
        return {field.name: getattr(fields, field.name) for field in dataclasses.fields(fields)}
    return fields


def _enum_name(value: Any) -> str | None:
    """Model servers wrap a prediction in a list of one, so that is looked into."""
    if isinstance(value, Enum):
        return None if isinstance(value.value, str | bytes) else value.name
    single = isinstance(value, list | tuple) or getattr(value, "shape", None) == (1,)
    return _enum_name(next(iter(value))) if single and len(value) == 1 else None


def _plain(value: Any) -> Any:
    """The value as JSON can hold it. msgspec alone would write bytes as base64."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        return _record(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    dtype = str(getattr(value, "dtype", ""))
    if dtype.startswith("datetime64"):  # or it would become a number, which is always in UTC
        return value.astype(str).tolist()
    if dtype in ("float16", "float32"):  # widened directly, 0.7 would be 0.699999988
        return value.astype(str).astype(float).tolist()
    return _plain(value.tolist()) if hasattr(value, "tolist") else value


def _unknown(value: Any) -> Any:
    """What msgspec has no form for is null: it must not cost the decision."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return next((kind(value) for kind in (str, int, float) if isinstance(value, kind)), None)


_encode = msgspec.json.Encoder(enc_hook=_unknown).encode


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


class DecisionLog:
    """Safe to share among threads, and to make before a fork: each process sends its own.

    decisions = DecisionLog("http://127.0.0.1:11980")
    decisions.log(model="credit_score_v2", decision="approved", city_tier="tier_2")
    """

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
        endpoint = Endpoint(url, token)
        self._new_outbox = partial(Outbox, endpoint, send_every, max_waiting_bytes, exit_timeout)
        self._outboxes: dict[int, Outbox] = {}
        OnSigterm.install(_send_all)

    def log(self, decision: Any = None, /, **fields: Any) -> None:
        """Queues a decision, adding the time as `logged_at`. It never raises.

        `decision` is a mapping, a Series, a dataclass or a named tuple; a DataFrame is one decision
        a row. It waits only after SIGTERM, when the process may end at any moment.
        """
        outbox = self._outbox()
        for line in lines_of(decision, fields, time.time()):
            outbox.put(line)
        if OnSigterm.received_in == outbox.pid:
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

    def _outbox(self) -> Outbox:
        # By process id, since servers that fork in C run none of Python's fork hooks.
        pid = os.getpid()
        if pid not in self._outboxes:
            outbox = self._new_outbox()
            if self._outboxes.setdefault(pid, outbox) is outbox:  # no other thread came first
                _close_at_exit(outbox)
        return self._outboxes[pid]


def _close_at_exit(outbox: Outbox) -> None:
    atexit.register(outbox.close)
    Finalize(None, outbox.close, exitpriority=0)  # multiprocessing's workers skip atexit
    Outbox.open.add(outbox)
    if not OnSigterm.install(_send_all):
        logger.warning(
            "SIGTERM may lose the last decisions: make the DecisionLog on this process's main"
            " thread, or call its close() at shutdown"
        )


def _send_all() -> None:
    for outbox in list(Outbox.open):
        if outbox.pid == os.getpid():
            outbox.send_before_the_end()
