"""Sends what waits on SIGTERM, and then lets that signal do what it did before.

uvicorn and multiprocessing.Pool end their processes by it, which skips atexit.
"""

import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import current_process, util
from types import FrameType
from typing import Any

_PATIENCE = 0.2
"""The seconds that a worker's main thread gets to notice the signal by itself."""


class OnSigterm:
    received_in: int | None = None
    _installed_in: int | None = None
    """These are process ids, since a forked child starts afresh."""

    def __init__(self, send: Callable[[], None], previous: Any) -> None:
        self.send, self._previous = send, previous

    @classmethod
    def install(cls, send: Callable[[], None]) -> bool:
        """Installs it, once in a process. False if it cannot: only the main thread may."""
        previous = signal.getsignal(signal.SIGTERM)
        if cls._installed_in == os.getpid() or isinstance(previous, cls):
            return True
        if threading.current_thread() is not threading.main_thread():
            return False
        if previous not in (None, signal.SIG_IGN):  # None is a handler in C, not ours to replace
            handler = cls(send, previous)
            signal.signal(signal.SIGTERM, handler)
            if previous is signal.SIG_DFL and os.name == "posix":
                _Backstop(handler)
        cls._installed_in = os.getpid()
        return True

    def __call__(self, number: int, frame: FrameType | None) -> None:
        OnSigterm.received_in = os.getpid()
        self.send()
        if callable(self._previous):
            self._previous(number, frame)
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


class _Backstop:
    """A pool sends SIGTERM once and then waits for ever, and Python can miss it in two ways.

    It forgets a signal that comes during a fork, so that one is held back until the fork is over.
    And only the main thread runs handlers, which in a worker may be in native code or be waiting
    for the pool's lock. So there another thread does the handler's work.
    """

    def __init__(self, handler: OnSigterm) -> None:
        self._handler, self._forking = handler, threading.local()
        self._wakeup: int | None = None
        os.register_at_fork(
            before=self._hold, after_in_parent=self._release, after_in_child=self._in_child
        )
        util.register_after_fork(self, _Backstop._in_forked_worker)
        if current_process().name != "MainProcess":
            with suppress(OSError, RuntimeError):  # out of files or threads, and `log` never raises
                self._listen()

    def _hold(self) -> None:
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _release(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)

    def _in_child(self) -> None:
        """The child's signals must not reach its parent's thread."""
        if self._wakeup and (inherited := signal.set_wakeup_fd(-1)) != self._wakeup:
            signal.set_wakeup_fd(inherited)
        self._wakeup = None
        self._release()

    def _in_forked_worker(self) -> None:
        signal.set_wakeup_fd(-1)  # that of the parent's event loop
        self._listen()

    def _listen(self) -> None:
        if (taken := signal.set_wakeup_fd(-1)) != -1:  # by an event loop, which wakes by itself
            signal.set_wakeup_fd(taken)
            return
        reader, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup)
        threading.Thread(target=self._stand_in, args=[reader], name="fairmon", daemon=True).start()

    def _stand_in(self, reader: int) -> None:
        while numbers := os.read(reader, 512):
            is_ours = isinstance(signal.getsignal(signal.SIGTERM), OnSigterm)
            if signal.SIGTERM in numbers and is_ours:
                time.sleep(_PATIENCE)
                if OnSigterm.received_in != os.getpid():
                    self._handler.send()
                    # Python lets only the main thread restore the default.
                    ctypes.CDLL(None).signal(signal.SIGTERM, None)
                    os.kill(os.getpid(), signal.SIGTERM)
