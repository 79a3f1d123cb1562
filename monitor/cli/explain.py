"""`fairmon explain`."""

import time
from contextlib import closing
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, Format, FormatOption, HtmlOption
from monitor.errors import InputError

app = typer.Typer()


@app.command()
def explain(
    config: ConfigOption,
    incident: Annotated[
        str | None,
        typer.Argument(help="Its id, or the alert's link. Without one, they are listed."),
    ] = None,
    output: FormatOption = Format.TABLE,
    html: HtmlOption = None,
) -> None:
    """Say why an alert fired."""
    from monitor.config.load import load_settings
    from monitor.explaining import explanation
    from monitor.export.rendering.output import emit
    from monitor.export.reports import alerts
    from monitor.export.reports import explanation as export
    from monitor.signals.stored import incidents_of
    from monitor.store.store import Store

    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store:
        if incident is None:
            known = [own for model in settings.models for own in incidents_of(store, model.name, 0)]
            emit(
                output,
                html,
                lambda: {"incidents": list(map(alerts.alert_json, known))},
                lambda _: alerts.listing(known),
            )
            return
        name = incident.rstrip("/").rpartition("/")[2]
        found = explanation.explain(settings, store, name, time.time())
        if found is None:
            raise InputError(f"no incident has the id '{incident}'; leave it out to list them")
        emit(
            output,
            html,
            lambda: export.as_json(found),
            lambda drawn: export.document(found, settings, store, drawn),
        )
