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
    from monitor.export.rendering.terminal import messages, text
    from monitor.store import secret
    from monitor.store.store import Store

    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store:
        store.back_up(target)
        told = f"The store is copied to {target}."
        if secret.has_secret(store):
            needs = "the settings' `secret`" if settings.secret else secret.secret_path(store)
            told += f" A restore also needs {needs}, which is not in the copy: keep the two apart."
    messages.print(text(told))
