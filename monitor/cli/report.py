"""`fairmon report`."""

import time
from datetime import UTC, datetime
from typing import Annotated

import typer

from monitor.cli.context import opened
from monitor.cli.incident import app
from monitor.cli.options import (
    ConfigOption,
    FormatOption,
    FromOption,
    HtmlOption,
    ModelOption,
    OutputFormat,
    ToOption,
)


@app.command()
def report(
    config: ConfigOption,
    start: FromOption = None,
    end: ToOption = None,
    model: ModelOption = None,
    owner: Annotated[
        list[str] | None, typer.Option(help="Only this owner's models, on one screen.")
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
    html: HtmlOption = None,
) -> None:
    """Write a period's monitoring record. By default it is of the last whole quarter."""
    from monitor.cli.overwriting import refuse_overwriting
    from monitor.config.periods import Period
    from monitor.export.rendering.output import emit
    from monitor.export.reports.review import as_json, document
    from monitor.incidents.review import last_quarter, review

    period = Period(start, end) if start or end else last_quarter(datetime.now(UTC).date())
    with opened(config) as (settings, store):
        refuse_overwriting({"--html": html}, [config], settings)
        found = review(store, settings, period, time.time(), model, owner or ())
    emit(output, html, lambda: as_json(found), lambda: document(found, whole=not (html or owner)))
