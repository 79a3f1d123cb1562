"""`fairmon baseline`."""

import time
from getpass import getuser
from typing import Annotated

import typer

from monitor.cli.context import opened, print_result
from monitor.cli.incident import app
from monitor.cli.options import (
    ConfigOption,
    FormatOption,
    FromOption,
    ModelOption,
    OutputFormat,
    ToOption,
)
from monitor.errors import InputError

baseline = typer.Typer(
    help="Show what counts as normal, or accept a new normal.", no_args_is_help=True
)
app.add_typer(baseline, name="baseline")


@baseline.command()
def show(
    config: ConfigOption, model: ModelOption = None, output: FormatOption = OutputFormat.TABLE
) -> None:
    """Show the baselines in use, and each acceptance with its reason."""
    from monitor.export.reports.baselines import baselines_json

    with opened(config) as (settings, store):
        found = [baselines_json(store, each) for each in settings.chosen(model)]
    print_result(output, {"models": found}, "baselines.html", models=found)


@baseline.command()
def accept(
    config: ConfigOption,
    reason: Annotated[str, typer.Option(help="Why, and on whose word. It is recorded.")],
    by: Annotated[str, typer.Option(help="Who accepts it. Default: your login.")] = "",
    model: ModelOption = None,
    start: FromOption = None,
    end: ToOption = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Take a period as the new normal, and end the alerts that the old one raised.

    By default it starts when the firing alerts began, or else it is the latest `history`.
    Without --to, the baseline goes on growing until it is frozen.
    """
    from monitor.config.periods import Period
    from monitor.signals import accepting
    from monitor.stats.arrays import defined

    with opened(config) as (settings, store):
        chosen, *others = settings.chosen(model)
        if others:
            raise InputError("say which model with --model")
        if not reason.strip():
            raise InputError("--reason: say why this is the new normal")
        first, last = map(defined, Period(start, end).bounds(chosen.timezone))
        by = by or getuser()
        accepting.accept(store, settings, chosen, (first, last), by, reason, time.time())
    show(config, chosen.name, output)
