"""`fairmon simulate`."""

import math
import time
from contextlib import closing
from typing import Annotated

import typer

from monitor.cli.deploy import app
from monitor.cli.options import ConfigOption
from monitor.errors import SourceUnavailableError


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
    from monitor.demo.history import store_history, stream_start
    from monitor.demo.stream import Applications, sender
    from monitor.export.rendering.terminal import messages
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
