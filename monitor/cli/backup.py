"""`fairmon backup`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption

app = typer.Typer()


@app.command()
def backup(
    target: Annotated[Path, typer.Argument(help="The new file.")], config: ConfigOption
) -> None:
    """Copy a SQLite store, consistently, even while the daemon runs."""
    from monitor.config.load import load_settings
    from monitor.export.rendering.terminal import messages
    from monitor.store.store import Store

    with closing(Store(load_settings(config).store, create=False)) as store:
        store.back_up(target)
    messages.print(f"The store is copied to {target}.")
