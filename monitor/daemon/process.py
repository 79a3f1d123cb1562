"""The daemon as a process: its log, its signals and its exit."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from queue import Empty, SimpleQueue

from monitor.config.load import load_settings
from monitor.daemon.daemon import Daemon
from monitor.daemon.logs import log_as_json

_TICK = 0.25


def serve(config: Path, on_tick: Callable[[Daemon], None] | None = None) -> None:
    """Returns after SIGTERM or SIGINT. `on_tick` is called a few times a second."""
    caught: SimpleQueue[int] = SimpleQueue()
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: caught.put(number))
    settings = load_settings(config)
    log_as_json(quiet=on_tick is not None)
    # A scrape waits this long for the interpreter each time that it needs it from a busy thread.
    sys.setswitchinterval(0.001)
    gc.freeze()  # so that no collection walks over what was imported
    with Daemon(settings) as daemon:
        while True:
            try:
                number = caught.get(timeout=_TICK)
            except Empty:
                if on_tick:
                    on_tick(daemon)
                continue
            if number in (signal.SIGTERM, signal.SIGINT):
                break
            daemon.reload(lambda: load_settings(config))
    if not daemon.stopped_cleanly:
        os._exit(0)  # the interpreter would wait for the stuck thread
