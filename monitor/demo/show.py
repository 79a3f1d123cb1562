"""The demo: history, live traffic, a faulty canary, and its incident from alert to closing."""

import math
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from string import Template

from monitor.config.load import load_settings
from monitor.daemon.daemon import Daemon, serve
from monitor.demo.feed import Applications, Send, sender, store_history, stream_start
from monitor.demo.traffic import CANARY_SHARE, FAULTY_VERSION, MODEL, VICTIM
from monitor.export.alerts import finding, headline, level_of
from monitor.export.terminal import console, text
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

        @cache
        def started(daemon: Daemon) -> tuple[Send, Iterator[None]]:
            send = running.enter_context(sender(daemon.settings, daemon.url))
            return send, _story(daemon, config, applications, fall_after)

        def tick(daemon: Daemon) -> None:
            send, story = started(daemon)
            send(applications.due(time.time()))
            next(story, None)

        serve(config, tick)


def _story(
    daemon: Daemon, config: Path, applications: Applications, fall_after: float
) -> Iterator[None]:
    """Yields wherever it has to wait, so that the traffic goes on."""
    console.print(f"Streaming decisions. Open {daemon.url} to watch; Ctrl-C stops.")
    applications.canary_at = time.time() + fall_after
    while time.time() < applications.canary_at:
        yield
    console.print(
        f"\nVersion {FAULTY_VERSION} starts as a canary, on {CANARY_SHARE:.0%} of the traffic."
        f" It scores {VICTIM} too low. Watch for the alert."
    )
    while not (paging := [one for one in daemon.evaluation.incidents if one.severity == "page"]):
        yield
    incident = paging[0]
    leader, page = incident.leader, f"{daemon.url}/incidents/{incident.leader.id}"
    _announce(incident, page)
    console.print("\nAcknowledge it on that page, and the canary is rolled back. Or run:")
    _show_command(config, "ack", leader.id, "--text", "Rolling back")

    while not (incident.acknowledgement or incident.closing):
        yield
        incident = incident_of(daemon.store, leader)
    if not incident.closing:
        applications.canary_at = math.inf
        console.print(f"\nAcknowledged: no reminders go out. {FAULTY_VERSION} is rolled back.")
        console.print("Now close the incident as fixed, on its page. Or run:")
        _show_command(config, "close", leader.id, "--as", "fixed", "--text", "Rolled back")

    while not incident.closing:
        yield
        incident = incident_of(daemon.store, leader)
    if incident.closing.action == "fixed":
        applications.canary_at = math.inf
    console.print(f"\nClosed. Who did what, and why, is on its record: {page}", soft_wrap=True)
    console.print("To try fairmon on your own log, run `fairmon init FILE`. Ctrl-C stops.")


def _show_command(config: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "monitor", "incident", *arguments]
    console.print(f"  {shlex.join([*command, '--by', 'you', '-c', str(config)])}", soft_wrap=True)


def _announce(incident: Incident, page: str) -> None:
    alert = incident.foremost
    told = f"{headline(alert)}: {finding(level_of(incident, alert).evidence)}."
    console.print(text(f"\nALERT {alert.signal}", "bold red"), told)
    if incident.cause:
        console.print(f"Likeliest cause: {incident.cause.finding}")
    console.print(f"Incident: {page}", soft_wrap=True)
