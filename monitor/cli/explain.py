"""`fairmon explain`."""

import time
from contextlib import closing
from typing import Annotated

import typer

from monitor.cli.incident import show_incidents
from monitor.cli.options import ConfigOption, FormatOption, HtmlOption, OutputFormat

app = typer.Typer()


@app.command()
def explain(
    config: ConfigOption,
    incident: Annotated[
        str | None,
        typer.Argument(help="Its id, or the alert's link. Without one, they are listed."),
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
    html: HtmlOption = None,
) -> None:
    """Say why an alert fired."""
    from monitor.cli.overwriting import refuse_overwriting
    from monitor.config.load import load_settings
    from monitor.explaining import explanation
    from monitor.export.rendering.output import emit
    from monitor.export.reports import explanation as export
    from monitor.incidents.impact import with_tolls
    from monitor.incidents.stored import find_alert, incident_of
    from monitor.store.store import Store

    settings = load_settings(config)
    refuse_overwriting({"--html": html}, [config], settings)
    if incident is None:
        show_incidents(settings, output, html)
        return
    with closing(Store(settings.store, create=False)) as store:
        alert = find_alert(store, incident)
        (whole,) = with_tolls(store, settings, [incident_of(store, alert)], time.time())
        found = explanation.explain(settings, store, alert.id, time.time())
    emit(
        output,
        html,
        lambda: export.as_json(found, whole),
        lambda: export.document(found, whole),
    )
