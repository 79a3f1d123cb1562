"""`fairmon record`."""

from contextlib import closing
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, FormatOption, OutputFormat

app = typer.Typer()
record = typer.Typer(help="Check that the record is as fairmon wrote it.", no_args_is_help=True)
app.add_typer(record, name="record")


@record.command()
def verify(
    config: ConfigOption,
    since: Annotated[
        str | None, typer.Option(metavar="SEAL", help="A seal from an earlier report or log.")
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Exit with 1 if an entry or an incident was changed or removed, and say where."""
    from monitor.config.load import load_settings
    from monitor.export.rendering.document import Document
    from monitor.export.rendering.output import emit
    from monitor.export.reports.alerts import verification_json
    from monitor.store import chain
    from monitor.store.store import Store

    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store, store.reading() as connection:
        found = chain.verify(connection, since)
    emit(
        output,
        None,
        lambda: verification_json(found),
        lambda: Document("verification.html", {"found": found, "since": since}),
    )
    raise typer.Exit(1 if found.problems else 0)
