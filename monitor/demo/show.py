"""The demo: history, live traffic, a faulty release, and the alerts as they come."""

import os
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from monitor.config.load import load_settings
from monitor.daemon.daemon import Daemon
from monitor.daemon.process import serve
from monitor.demo.history import store_history
from monitor.demo.stream import Applications, Send, sender
from monitor.demo.traffic import MODEL, VICTIM
from monitor.export.rendering.terminal import console, text
from monitor.export.reports.alerts import finding, subject
from monitor.signals.report import Incident
from monitor.store.store import Store

SETTINGS = Path(__file__).with_name("fairmon.yaml")


def run_demo(port: int, fall_after: float) -> None:
    with tempfile.TemporaryDirectory(prefix="fairmon-demo-") as folder, ExitStack() as running:
        os.environ.update(FAIRMON_DEMO_FOLDER=folder, FAIRMON_DEMO_PORT=str(port))
        settings, now = load_settings(SETTINGS), time.time()
        console.print(f"Loading four weeks of simulated history for {MODEL}.")
        with closing(Store(settings.store)) as store:
            store_history(store, settings, now)
        serve(SETTINGS, _Narrator(now, time.time() + fall_after, running).tick)


class _Narrator:
    def __init__(self, since: float, fall_at: float, running: ExitStack) -> None:
        self._applications = Applications(since, fall_at)
        self._fall_at, self._fallen = fall_at, False
        self._running = running
        self._send: Send | None = None
        self._told: set[str] = set()

    def tick(self, daemon: Daemon) -> None:
        if self._send is None:
            self._send = self._running.enter_context(sender(daemon.settings, daemon.url))
            console.print(f"Streaming decisions. Open {daemon.url} to watch; Ctrl-C stops.")
        self._send(self._applications.due())
        if not self._fallen and time.time() >= self._fall_at:
            self._fallen = True
            console.print(f"A faulty version goes live: it scores {VICTIM} too low.")
        for model in daemon.report.models if daemon.report else ():
            for incident in model.firing:
                if incident.signal not in self._told:
                    self._told.add(incident.signal)
                    self._announce(incident, daemon.url)

    def _announce(self, incident: Incident, url: str) -> None:
        told = f"{subject(incident)}: {finding(incident.evidence)}."
        console.print(text(f"ALERT {incident.signal}", "bold red"), told)
        console.print(f"      Why: {url}/incidents/{incident.id}")
