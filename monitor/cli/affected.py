"""`fairmon affected`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.context import opened, print_result
from monitor.cli.incident import IdArgument, app
from monitor.cli.options import ConfigOption, FormatOption, JoinOption, OutputFormat
from monitor.cli.reading import FileFlags, QueryOption, SourcesArgument, locations, with_file_flags
from monitor.errors import InputError


@app.command()
@with_file_flags
def affected(
    name: IdArgument,
    config: ConfigOption,
    target: Annotated[Path, typer.Option("--output", "-o", help="A .csv or .parquet file.")],
    file_flags: FileFlags,
    files: SourcesArgument = None,
    query: QueryOption = None,
    join: JoinOption = None,
    start: Annotated[
        str | None, typer.Option("--from", help="When the fault began, if you know it better.")
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Write the rows of your own log that an incident may have harmed, for review."""
    import pyarrow as pa

    from monitor.cli.overwriting import refuse_overwriting
    from monitor.counting.inputs import parse_joins
    from monitor.export.rendering.terminal import reading_progress
    from monitor.export.reports import alerts
    from monitor.export.reports.affected import search_json
    from monitor.export.tables import in_order, write_table
    from monitor.incidents.affected import Search

    sources, joins = locations(files, query), parse_joins(join)
    if not sources:
        raise InputError("name the log of decisions, after the incident's id")
    inputs = [Path(one.address) for one in (*sources, *(source for _, source in joins))]
    with opened(config) as (settings, store):
        refuse_overwriting({"-o": target}, [config, *inputs], settings)
        search = Search(store, settings, name, time.time(), start)
    with reading_progress() as show:
        columns, ranked = search.read(sources, joins, file_flags.options(settings.files), show)
        schema = pa.schema(dict.fromkeys(columns, pa.string()))
        rows = write_table(target, schema, in_order(ranked, schema, target.parent), mode=0o600)
    context = {"search": search, "file": target, "listed": rows, "alerts": alerts}
    print_result(output, search_json(search, target, rows), "affected.html", **context)
