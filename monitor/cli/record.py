"""`fairmon record`."""

from typing import Annotated

import typer

from monitor.cli.context import opened, print_result
from monitor.cli.incident import app
from monitor.cli.options import ConfigOption, FormatOption, OutputFormat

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
    from monitor.export.reports.alerts import verification_json
    from monitor.store import chain

    with opened(config) as (_, store), store.reading() as connection:
        found = chain.verify(connection, since)
    print_result(output, verification_json(found), "verification.html", found=found, since=since)
    raise typer.Exit(1 if found.problems else 0)
