"""Finding, running and waiting for outside programs."""

import os
import shutil
import signal
import subprocess
import time
from http.server import ThreadingHTTPServer
from threading import Thread

import httpx
import pytest

from scripts.local_kafka import free_ports

# Set by .ci/run, which installs every program: there, a missing one is a failure.
ALL_REQUIRED = bool(os.environ.get("FAIRMON_TEST_REQUIRE_PROGRAMS"))


def require(*names, install, path=None):
    """The path of a program that goes by any of `names`. Without it, the test is skipped."""
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    return (pytest.fail if ALL_REQUIRED else pytest.skip)(f"no {names[0]}: install {install}")


def free_port():
    return free_ports(1)[0]


def wait_for(condition, what="the condition", timeout=60):
    """Polls until `condition()` is truthy, and returns that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return value


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


class LocalServer(ThreadingHTTPServer):
    """An HTTP server in this process, on a free port of loopback. It runs as a context manager."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Server:
    """A child process that can be stopped and started again. Its output goes to `log`."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, ready, **popen):
        self.command, self.log, self.ready, self.popen = command, log, ready, popen
        self.process = None

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        if self.running:
            return
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.popen)
        try:
            wait_for(lambda: not self.running or self.ready(), f"{self.command[0]} to start")
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        assert self.running, f"{self.command[0]} did not start:\n{self.log.read_text()[-2000:]}"

    def stop(self, how=None):
        if self.running:
            self.process.send_signal(how or self.stop_signal)
            self.process.wait(60)

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
