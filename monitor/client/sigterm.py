"""Sends what waits on SIGTERM, and then lets that signal do what it did before.

uvicorn and multiprocessing.Pool end their processes by it, which skips atexit.
"""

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
        self._send, self._previous = send, previous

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
                _keep_workers_terminable(handler)
        cls._installed_in = os.getpid()
        return True

    def __call__(self, number: int, frame: FrameType | None) -> None:
        OnSigterm.received_in = os.getpid()
        self._send()
        if callable(self._previous):
            self._previous(number, frame)
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


def _keep_workers_terminable(handler: OnSigterm) -> None:
    """A pool sends SIGTERM once and then waits for ever, and Python can miss it in two ways.

    It forgets a signal that comes during a fork, so that one is held back until the fork is over.
    And it runs no handler while the main thread waits for a lock that it had just been woken for.
    """
    forking = threading.local()

    def hold() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def in_forked_worker(_: OnSigterm) -> None:
        signal.set_wakeup_fd(-1)  # it is the parent's
        _interrupt_after_sigterm()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)
    util.register_after_fork(handler, in_forked_worker)
    if current_process().name != "MainProcess":
        with suppress(OSError, RuntimeError):  # out of files or threads, and `log` never raises
            _interrupt_after_sigterm()


def _interrupt_after_sigterm() -> None:
    """Ends the main thread's wait with SIGURG, which by default does nothing."""
    if (taken := signal.set_wakeup_fd(-1)) != -1:  # by an event loop, which wakes by itself
        signal.set_wakeup_fd(taken)
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)

    def watch() -> None:
        while numbers := os.read(reader, 512):
            if signal.SIGTERM in numbers:
                time.sleep(_PATIENCE)
                signal.pthread_kill(main_thread, signal.SIGURG)

    main_thread = threading.get_ident()
    if signal.getsignal(signal.SIGURG) is signal.SIG_DFL:
        signal.signal(signal.SIGURG, lambda *_: None)
    threading.Thread(target=watch, name="fairmon-sigterm", daemon=True).start()
