"""`fairmon affected`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.incident import IdArgument
from monitor.cli.options import ConfigOption, FormatOption, JoinOption, OutputFormat
from monitor.cli.reading import FileFlags, QueryOption, SourcesArgument, locations, with_file_flags
from monitor.errors import InputError

app = typer.Typer()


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
    from monitor.config.load import load_settings
    from monitor.counting.inputs import parse_joins
    from monitor.export.rendering.output import emit
    from monitor.export.rendering.terminal import reading_progress
    from monitor.export.reports import affected as report
    from monitor.export.tables import in_order, write_table
    from monitor.incidents.affected import Search
    from monitor.store.store import Store

    settings, sources, joins = load_settings(config), locations(files, query), parse_joins(join)
    if not sources:
        raise InputError("name the log of decisions, after the incident's id")
    inputs = [Path(one.address) for one in (*sources, *(source for _, source in joins))]
    refuse_overwriting({"-o": target}, [config, *inputs], settings)
    with closing(Store(settings.store, create=False)) as store:
        search = Search(store, settings, name, time.time(), start)
    with reading_progress() as show:
        columns, ranked = search.read(sources, joins, file_flags.options(settings.files), show)
        schema = pa.schema(dict.fromkeys(columns, pa.string()))
        rows = write_table(target, schema, in_order(ranked, schema, target.parent), mode=0o600)
    emit(
        output,
        None,
        lambda: report.as_json(search, target, rows),
        lambda: report.document(search, target, rows),
    )
