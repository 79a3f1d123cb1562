"""`fairmon history`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.context import opened, print_result
from monitor.cli.deploy import app
from monitor.cli.options import ConfigOption, FormatOption, ModelsOption, OutputFormat
from monitor.cli.overwriting import refuse_overwriting
from monitor.errors import InputError

_HEAD = 3 * 3600
"""A running Prometheus holds up to so much in memory, and drops what a new block overlaps."""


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
    from monitor.config.periods import moment_or_age
    from monitor.export.history import write_history
    from monitor.export.rendering.json import rfc3339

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
