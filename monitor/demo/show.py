"""The demo: history, live traffic, a faulty canary, and its incident from alert to closing."""

import math
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from string import Template

from monitor.config.load import load_settings
from monitor.daemon.daemon import Daemon
from monitor.daemon.process import serve
from monitor.demo.history import store_history, stream_start
from monitor.demo.stream import Applications, Send, sender
from monitor.demo.traffic import CANARY_SHARE, FAULTY_VERSION, MODEL, VICTIM
from monitor.export.rendering.terminal import console, text
from monitor.export.reports.alerts import finding, headline
from monitor.incidents.incident import Incident
from monitor.incidents.stored import incident_of
from monitor.store.store import Store

SETTINGS = Path(__file__).with_name("fairmon.yaml")


def run_demo(port: int, fall_after: float) -> None:
    with tempfile.TemporaryDirectory(prefix="fairmon-demo-") as folder, ExitStack() as running:
        config = Path(folder) / SETTINGS.name
        template = Template(SETTINGS.read_text("utf-8"))
        config.write_text(template.substitute(folder=folder, port=port), "utf-8")
        settings, now = load_settings(config), time.time()
        console.print(f"Loading four weeks of simulated history for {MODEL}.")
        with closing(Store(settings.store)) as store:
            store_history(store, settings, now)
            applications = Applications(stream_start(store, settings, now))
        serve(config, _Demo(config, applications, fall_after, running).tick)


class _Demo:
    def __init__(
        self, config: Path, applications: Applications, fall_after: float, running: ExitStack
    ) -> None:
        self._config, self._applications = config, applications
        self._fall_after, self._running = fall_after, running
        self._started: tuple[Send, Iterator[None]] | None = None

    def tick(self, daemon: Daemon) -> None:
        if self._started is None:
            send = self._running.enter_context(sender(daemon.settings, daemon.url))
            self._started = send, self._story(daemon)
        send, story = self._started
        send(self._applications.due(time.time()))
        next(story, None)

    def _story(self, daemon: Daemon) -> Iterator[None]:
        """Yields wherever it has to wait, so that the traffic goes on."""
        console.print(f"Streaming decisions. Open {daemon.url} to watch; Ctrl-C stops.")
        self._applications.canary_at = time.time() + self._fall_after
        while time.time() < self._applications.canary_at:
            yield
        console.print(
            f"\nVersion {FAULTY_VERSION} starts as a canary, on {CANARY_SHARE:.0%} of the traffic."
            f" It scores {VICTIM} too low. Watch for the alert."
        )
        while not _paging(daemon):
            yield
        incident = _paging(daemon)[0]
        leader, page = incident.leader, f"{daemon.url}/incidents/{incident.leader.id}"
        _announce(incident, page)
        console.print("\nAcknowledge it on that page, and the canary is rolled back. Or run:")
        self._show_command(["ack", leader.id, "--text", "Rolling back"])

        while not (incident.acknowledgement or incident.closing):
            yield
            incident = incident_of(daemon.store, leader)
        if not incident.closing:
            self._applications.canary_at = math.inf
            console.print(f"\nAcknowledged: no reminders go out. {FAULTY_VERSION} is rolled back.")
            console.print("Now close the incident as fixed, on its page. Or run:")
            self._show_command(["close", leader.id, "--as", "fixed", "--text", "Rolled back"])

        while not incident.closing:
            yield
            incident = incident_of(daemon.store, leader)
        if incident.closing.action == "fixed":
            self._applications.canary_at = math.inf
        console.print(f"\nClosed. Who did what, and why, is on its record: {page}", soft_wrap=True)
        console.print("To try fairmon on your own log, run `fairmon init FILE`. Ctrl-C stops.")

    def _show_command(self, arguments: list[str]) -> None:
        command = [sys.executable, "-m", "monitor", "incident", *arguments]
        command += ["--by", "you", "-c", str(self._config)]
        console.print(f"  {shlex.join(command)}", soft_wrap=True)


def _paging(daemon: Daemon) -> list[Incident]:
    return [incident for incident in daemon.evaluation.incidents if incident.severity == "page"]


def _announce(incident: Incident, page: str) -> None:
    alert = incident.foremost
    told = f"{headline(alert)}: {finding(incident.present or alert.evidence)}."
    console.print(text(f"\nALERT {alert.signal}", "bold red"), told)
    if incident.cause:
        console.print(f"Likeliest cause: {incident.cause.finding}")
    console.print(f"Incident: {page}", soft_wrap=True)
