"""`fairmon rejected`."""

from contextlib import closing
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, FormatOption, OutputFormat

app = typer.Typer()


@app.command()
def rejected(
    config: ConfigOption,
    reason: Annotated[str | None, typer.Option(help="Only records rejected for this.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 50,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """List the latest rejected records by position and reason, and any gaps in Kafka."""
    from monitor.config.load import load_settings
    from monitor.export.rendering.document import Document
    from monitor.export.rendering.output import emit
    from monitor.export.reports import rejected as report
    from monitor.store import positions, rejections
    from monitor.store.store import Store

    store = Store(load_settings(config).store, create=False)
    with closing(store), store.reading() as connection:
        records = rejections.latest(connection, limit, reason)
        gaps = positions.latest_gaps(connection, limit)
    found = report.as_json(records, gaps)
    emit(output, None, lambda: found, lambda: Document("rejected.html", {"listing": found}))
