"""Keeps counting from starving the scheduled jobs.

An evaluation lets go of the interpreter in thousands of small array operations. A thread that
counts without a pause takes it each time, and the evaluation then needs twenty times as long.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SHARE = 0.2
"""While a job runs, a counting thread works for no more than this share of the time."""
_LONGEST_WAIT = 2


class Turns:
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
