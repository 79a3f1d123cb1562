"""Logs decisions to fairmon from inside a model server, without slowing or failing a request."""

import atexit
import os
import signal
import sys
import threading
import time
from functools import partial
from types import FrameType
from typing import Any, Self

from monitor.client.encoding import lines_of
from monitor.client.outbox import Endpoint, Outbox, Stats, logger

__all__ = ["DecisionLog", "Stats"]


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
        _OnSigterm.install()

    def log(self, decision: Any = None, /, **fields: Any) -> None:
        """Queues a decision, adding the time as `logged_at`. It never raises.

        `decision` is a mapping, a Series, a dataclass or a named tuple; a DataFrame is one decision
        a row. It waits only after SIGTERM, when the process may end at any moment.
        """
        outbox = self._outbox()
        for line in lines_of(decision, fields, time.time()):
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
    multiprocessing = sys.modules.get("multiprocessing.util")
    if multiprocessing:  # its workers skip atexit
        multiprocessing.Finalize(None, outbox.close, exitpriority=0)
    Outbox.open.add(outbox)
    if not _OnSigterm.install():
        logger.warning(
            "SIGTERM may lose the last decisions: make the DecisionLog on this process's main"
            " thread, or call its close() at shutdown"
        )


class _OnSigterm:
    """Sends what waits, then lets SIGTERM do what it did before.

    uvicorn and multiprocessing.Pool end their processes by this signal, which skips atexit.
    """

    received_in: int | None = None
    _installed_in: int | None = None
    """These are process ids, since a forked child starts afresh."""

    def __init__(self, previous: Any) -> None:
        self._previous = previous

    @classmethod
    def install(cls) -> bool:
        """Installs it, once in a process. False if it cannot: only the main thread may."""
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
        for outbox in list(Outbox.open):
            if outbox.pid == os.getpid():
                outbox.send_before_the_end()
        if callable(self._previous):
            self._previous(number, frame)
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
