"""`fairmon backfill`."""

import time
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import ConfigOption, FormatOption, JoinOption, OutputFormat
from monitor.cli.reading import QueryOption, SourcesArgument, locations
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.backfill.reading import Loaded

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
    join: JoinOption = None,
    fill: Annotated[
        bool, typer.Option("--fill", help="Add only the times and attributes that the store lacks.")
    ] = False,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Load history into the store. Loading a file, table or query twice counts each row once."""
    from monitor.backfill import filling, loading
    from monitor.config.load import load_settings
    from monitor.counting.inputs import parse_joins
    from monitor.export.rendering.json import dumps
    from monitor.export.rendering.terminal import reading_progress
    from monitor.store.store import Store

    settings = load_settings(config)
    sources, joins = locations(files, query), parse_joins(join)
    if not sources and not joins:
        raise InputError("name the files to load")
    if fill and joins:
        raise InputError("--fill takes files of decisions alone; leave out --join")
    settings.require_times()
    with closing(Store(settings.store)) as store, reading_progress() as show:
        if fill:
            loaded = filling.fill(store, settings, sources, time.time(), show)
        else:
            loaded = loading.load(store, settings, sources, joins, time.time(), show)
    if output is OutputFormat.JSON:
        print(dumps(_as_json(loaded)))
    else:
        _show(loaded)
    _warn(loaded)


def _as_json(loaded: "Loaded") -> dict[str, Any]:
    result: dict[str, Any] = {"rows": loaded.rows, "outcome_values": loaded.outcome_values}
    if loaded.joined_rows:
        result["joined_rows"] = loaded.joined_rows
    if loaded.buckets_filled is not None:
        result["buckets_filled"] = loaded.buckets_filled
    return result


def _show(loaded: "Loaded") -> None:
    from monitor.counting.reasons import MEANINGS
    from monitor.export.rendering.terminal import console, text

    for name, rows in {"decisions": loaded.rows, **loaded.joined_rows}.items():
        console.print(text(f"{name}: {rows}"))
    for reason, value in loaded.examples.items():
        console.print(text(f"{reason}: {MEANINGS[reason]} One is {value!r}."))
    for model, values in loaded.outcome_values.items():
        seen = {name: ", ".join(map(repr, values.get(kind, ()))) for kind, name in _VALUES.items()}
        lists = (f"{name}: {listed}." for name, listed in seen.items() if listed)
        console.print(text(f"Outcomes of '{model}'. {' '.join(lists)}"))
    if loaded.buckets_filled is not None:
        console.print(f"{loaded.buckets_filled:,} time buckets lacked counts, and got them")


def _warn(loaded: "Loaded") -> None:
    from monitor.counting.counter import ALREADY_LOADED
    from monitor.export.rendering.terminal import messages, text

    if ALREADY_LOADED in loaded.rows.rejected:
        messages.print(
            "Some rows were loaded before. To count them for a new attribute, use --fill."
        )
    for name in sorted(loaded.overlapping):
        messages.print(
            text(f"'{name}' had decisions at these times already, and these were added.")
        )
    if loaded.refusals:
        raise InputError("\n".join(loaded.refusals))
