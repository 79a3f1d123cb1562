"""The `fairmon` command. Commands import their work when called, so that `--help` is quick."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from monitor.errors import InputError, StoreUnavailableError

app = typer.Typer(
    help="Watches production models for real changes in outcomes between groups.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_COMMANDS = (
    "demo init check run backfill backtest audit explain baseline agreement rejected backup deploy"
    " simulate"
)
for _name in _COMMANDS.split():
    if find_spec(f"monitor.cli.{_name}"):
        app.add_typer(import_module(f"monitor.cli.{_name}").app)


def main() -> None:
    try:
        app()
    except (InputError, StoreUnavailableError) as error:
        print(f"fairmon: {error}", file=sys.stderr)
        sys.exit(2)
