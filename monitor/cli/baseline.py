"""`fairmon baseline`."""

import time
from contextlib import closing
from getpass import getuser
from typing import Annotated

import typer

from monitor.cli.options import (
    ConfigOption,
    FormatOption,
    FromOption,
    ModelOption,
    OutputFormat,
    ToOption,
)
from monitor.errors import InputError

app = typer.Typer(
    name="baseline",
    help="Show what counts as normal, or accept a new normal.",
    no_args_is_help=True,
)


@app.command()
def show(
    config: ConfigOption, model: ModelOption = None, output: FormatOption = OutputFormat.TABLE
) -> None:
    """Show the baselines in use, and each acceptance with its reason."""
    from monitor.config.load import load_settings
    from monitor.export.rendering.document import Document
    from monitor.export.rendering.output import emit
    from monitor.export.reports import baselines
    from monitor.store.store import Store

    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store:
        found = [baselines.summary(store, each, time.time()) for each in settings.chosen(model)]
    emit(
        output,
        None,
        lambda: {"models": found},
        lambda: Document("baselines.html", {"models": found}),
    )


@app.command()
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
    from monitor.config.load import load_settings
    from monitor.config.periods import Period
    from monitor.signals import accepting
    from monitor.stats.arrays import defined
    from monitor.store.store import Store

    settings = load_settings(config)
    chosen, *others = settings.chosen(model)
    if others:
        raise InputError("say which model with --model")
    if not reason.strip():
        raise InputError("--reason: say why this is the new normal")
    first, last = map(defined, Period(start, end).bounds(chosen.timezone))
    with closing(Store(settings.store, create=False)) as store:
        accepting.accept(
            store, settings, chosen, (first, last), by or getuser(), reason, time.time()
        )
    show(config, chosen.name, output)
