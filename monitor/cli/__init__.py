"""The `fairmon` command. Commands import their work when called, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from monitor.cli import audits, counts, deployment, incidents, logs
from monitor.errors import InputError, StoreUnavailableError

app = typer.Typer(
    help="Watches production models for real changes in outcomes between groups.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _module in (logs, deployment, audits, incidents, counts):
    app.add_typer(_module.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fairmon {version('fairmon')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    # Arrays here are small: BLAS's threads would only spin, and Arrow's own pool keep freed memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports and batches make many objects without cycles, which the collector need not walk.
    gc.set_threshold(200_000)
    # At exit it would walk every imported object several times: a quarter of a short command.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (InputError, StoreUnavailableError) as error:
        print(f"fairmon: {error}", file=sys.stderr)
        sys.exit(2)
