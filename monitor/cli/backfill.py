"""`fairmon backfill`."""

import time
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import ConfigOption, FormatOption, JoinOption, ModelsOption, OutputFormat
from monitor.cli.reading import QueryOption, SourcesArgument, locations
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.backfill.loader import BackfillResult

app = typer.Typer()

_VALUES = {
    "favorable": "Favourable",
    "unfavorable": "Unfavourable",
    "missing": "Missing",
    "unexpected": "In neither list, and rejected",
}


@app.command()
def backfill(
    config: ConfigOption,
    files: SourcesArgument = None,
    query: QueryOption = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Queries under one name read the same records."),
    ] = None,
    join: JoinOption = None,
    model: ModelsOption = None,
    fill: Annotated[
        bool, typer.Option("--fill", help="Add only the times and attributes that the store lacks.")
    ] = False,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Load history into the store. Loading a file, table or query twice counts each row once."""
    from monitor.backfill.filling import fill_gaps
    from monitor.backfill.loading import load_sources
    from monitor.config.load import load_settings
    from monitor.counting.inputs import parse_joins
    from monitor.export.rendering.json import dumps
    from monitor.export.rendering.terminal import reading_progress
    from monitor.store import history
    from monitor.store.store import Store

    settings = load_settings(config).with_only(model)
    sources, joins = locations(files, query), parse_joins(join)
    if not sources and not joins:
        raise InputError("name the files to load")
    if source is not None:
        if query is None or not source.strip():
            raise InputError("--source takes a name for the records that --query reads")
        sources = [replace(location, source=source.strip()) for location in sources]
    if fill and joins:
        raise InputError("--fill takes files of decisions alone; leave out --join")
    settings.require_times()
    with closing(Store(settings.store)) as store, reading_progress() as show:
        if fill:
            result = fill_gaps(store, settings, sources, time.time(), show)
        else:
            result = load_sources(store, settings, sources, joins, time.time(), show)
        loaded = list(filter(store.span, settings.models))
        with store.transaction() as connection:
            history.note_loading(connection, loaded, time.time())
    if output is OutputFormat.JSON:
        print(dumps(_as_json(result)))
    else:
        _show(result)
    _warn(result)


def _as_json(result: "BackfillResult") -> dict[str, Any]:
    document: dict[str, Any] = {"rows": result.rows, "outcome_values": result.outcome_values}
    if result.joined_rows:
        document["joined_rows"] = result.joined_rows
    if result.buckets_filled is not None:
        document["buckets_filled"] = result.buckets_filled
    return document


def _show(result: "BackfillResult") -> None:
    from monitor.counting.reasons import MEANINGS
    from monitor.export.rendering.terminal import console, text

    for name, rows in {"decisions": result.rows, **result.joined_rows}.items():
        console.print(text(f"{name}: {rows}"))
    for reason, value in result.examples.items():
        console.print(text(f"{reason}: {MEANINGS[reason]} One is {value!r}."))
    for model, values in result.outcome_values.items():
        sentences = [
            f"{name}: {', '.join(map(repr, values[kind]))}."
            for kind, name in _VALUES.items()
            if values.get(kind)
        ]
        console.print(text(f"Outcomes of '{model}'. {' '.join(sentences)}"))
    if result.buckets_filled is not None:
        console.print(f"{result.buckets_filled:,} time buckets lacked counts, and got them")


def _warn(result: "BackfillResult") -> None:
    from monitor.counting.reasons import ALREADY_LOADED
    from monitor.export.rendering.terminal import messages, text

    if ALREADY_LOADED in result.rows.rejected:
        messages.print("Some rows were loaded before. If an attribute is new since, use --fill.")
    for name in sorted(result.overlapping):
        messages.print(
            text(
                f"'{name}' had decisions at these times already, and these were added. If they are"
                " the same ones, delete the period and load it once. With `fields.id`, or for"
                " queries with the same --source, each would have counted once."
            )
        )
    if result.refusals:
        raise InputError("\n".join(result.refusals))
