"""The commands that run the daemon, and set up what is around it."""

import math
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    ConfigOption,
    FormatOption,
    ModelsOption,
    OutputFormat,
    opened,
    print_result,
    refuse_overwriting,
)
from monitor.errors import InputError, SourceUnavailableError

app = typer.Typer()


_HEAD = 3 * 3600
"""A running Prometheus holds up to so much in memory, and drops what a new block overlaps."""


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 11980,
    fall_after: Annotated[str, typer.Option(help="When the faulty canary starts.")] = "5s",
) -> None:
    """Watch the real daemon catch a faulty release, and close its incident. Nothing is kept."""
    from monitor.config.durations import parse_duration
    from monitor.demo.show import run_demo

    run_demo(port, parse_duration(fall_after))


@app.command()
def sample() -> None:
    """Print a made-up log of lending decisions as CSV, to try the other commands on."""
    from monitor.demo.traffic import sample_log

    print(sample_log(), end="")


@app.command()
def run(config: ConfigOption) -> None:
    """Run the daemon. SIGTERM stops it, and SIGHUP reloads the settings."""
    from monitor.daemon.daemon import serve

    serve(config)


@app.command()
def deploy(
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")],
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Write a route for each of its owners.")
    ] = None,
    url: Annotated[
        str, typer.Option(help="Where a browser reaches fairmon. Alerts link to it.")
    ] = "http://127.0.0.1:11980",
    runbook_url: Annotated[
        str | None, typer.Option(help="Your own copy of the runbook. Default: fairmon's /runbook.")
    ] = None,
    grafana_url: Annotated[
        str | None, typer.Option(help="Where a browser reaches Grafana. Alerts link to it too.")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(help="Where the manifests will be applied. Their rules watch it alone."),
    ] = None,
    prometheus_release: Annotated[
        str, typer.Option(help="The Helm release of kube-prometheus-stack, which selects by it.")
    ] = "kube-prometheus-stack",
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Write out alert rules, routes, dashboards, a Helm chart, manifests and a systemd unit."""
    from monitor.config.load import load_settings
    from monitor.export.deployment import deployment_files, write_files

    settings = load_settings(config) if config else None
    owners = list(dict.fromkeys(settings.owners.values())) if settings else None
    grafana_url = grafana_url or (settings.grafana_url if settings else None)
    files = deployment_files(url, runbook_url, namespace, prometheus_release, owners, grafana_url)
    write_files(files, folder, force)
    for name in files:
        print(folder / name)


@app.command()
def history(
    config: ConfigOption,
    start: Annotated[str, typer.Option("--from", help="As 2026-03-01, or 4w for so long ago.")],
    target: Annotated[Path, typer.Option("--output", "-o", help="The file for promtool.")],
    end: Annotated[
        str | None,
        typer.Option("--to", help="Default: 3 hours ago. Give `now` only for a new Prometheus."),
    ] = None,
    model: ModelsOption = None,
    job: Annotated[str, typer.Option(help="The job in which Prometheus scrapes it.")] = "fairmon",
    namespace: Annotated[str, typer.Option(help="Its namespace, in Kubernetes.")] = "",
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Write past figures and their bands by the hour, for Prometheus to load."""
    from monitor.config.durations import moment_or_age
    from monitor.export.document import rfc3339
    from monitor.export.history import write_history

    with opened(config) as (settings, store):
        settings, now = settings.with_only(model), time.time()
        refuse_overwriting({"-o": target}, [config], settings)
        spans = {
            one.name: (
                moment_or_age(start, one.timezone, now),
                moment_or_age(end, one.timezone, now) if end else now - _HEAD,
            )
            for one in settings.models
        }
        if any(first >= last for first, last in spans.values()):
            raise InputError(f"--from {start} is not before --to {end or '(3 hours ago)'}")
        labels = {"job": job, "namespace": namespace}
        samples = write_history(target, store, settings, spans, labels, now)
    last = min(max(last for _, last in spans.values()), now) // 3600 * 3600
    told = {"file": str(target), "samples": samples, "to": rfc3339(last)}
    print_result(output, told, "history.html", **told, last=last, is_recent=last > now - _HEAD)


@app.command()
def simulate(
    config: ConfigOption,
    history: Annotated[
        bool, typer.Option("--history", help="Fill an empty store with past weeks, and exit.")
    ] = False,
    fall_after: Annotated[
        str | None, typer.Option(help="Start a faulty canary after this long, such as 5m.")
    ] = None,
) -> None:
    """Send the demo's made-up decisions to a trial deployment, until stopped."""
    from monitor.config.durations import parse_duration
    from monitor.config.load import load_settings
    from monitor.demo.feed import Applications, sender, store_history, stream_start
    from monitor.export.terminal import messages
    from monitor.store.store import Store

    settings, now = load_settings(config), time.time()
    with closing(Store(settings.store)) as store:
        if history:
            stored = store_history(store, settings, now)
            messages.print("History is stored." if stored else "The store has decisions already.")
            return
        since = stream_start(store, settings, now)
    canary_at = now + parse_duration(fall_after) if fall_after else math.inf
    applications = Applications(since, canary_at)
    with sender(settings, f"http://{settings.listen}") as send:
        while True:
            try:
                send(applications.due(time.time()))
            except SourceUnavailableError as error:
                messages.print(f"Waiting: {error}")
            time.sleep(0.5)
