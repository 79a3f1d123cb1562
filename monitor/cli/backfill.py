"""`fairmon backfill`."""

import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import ConfigOption, Format, FormatOption, JoinOption
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.store.store import Store

app = typer.Typer()


@app.command()
def backfill(
    config: ConfigOption,
    files: Annotated[
        list[Path] | None, typer.Argument(help="CSV, JSON, Parquet or Excel; folders; or -.")
    ] = None,
    join: JoinOption = None,
    fill: Annotated[
        bool, typer.Option("--fill", help="Add only the times and attributes that the store lacks.")
    ] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Load history into the store. Loading a file twice counts it once."""
    from monitor.config.load import load_settings
    from monitor.export.rendering.json import dumps
    from monitor.export.rendering.terminal import console, text
    from monitor.store.store import Store

    settings = load_settings(config)
    if not files and not join:
        raise InputError("name the files to load")
    if fill and join:
        raise InputError("--fill takes files of decisions alone; leave out --join")
    settings.require_times()
    with closing(Store(settings.store)) as store:
        result = (
            _fill(store, settings, files or [])
            if fill
            else _load(store, settings, files or [], join)
        )
    if output is Format.JSON:
        print(dumps(result))
        return
    for name, rows in {"decisions": result["rows"], **result.get("joined_rows", {})}.items():
        console.print(text(f"{name}: {rows}"))
    if fill:
        console.print(f"{result['buckets_filled']:,} time buckets lacked counts, and got them")


def _fill(store: "Store", settings: "Settings", files: list[Path]) -> dict[str, Any]:
    from monitor.backfill.filling import fill
    from monitor.export.rendering.terminal import reading_progress

    with reading_progress() as show:
        rows, buckets = fill(store, settings, files, time.time(), show)
    return {"rows": rows, "buckets_filled": buckets}


def _load(
    store: "Store", settings: "Settings", files: list[Path], join: list[str] | None
) -> dict[str, Any]:
    from monitor.backfill.loading import ALREADY_LOADED, Loader
    from monitor.config.joins import Kind
    from monitor.counting.counter import Rows
    from monitor.counting.inputs import parse_joins
    from monitor.export.rendering.terminal import messages, progress, text
    from monitor.sources.files import expand

    paths = expand(files) if files else []
    work = [(kind, path) for kind, given in parse_joins(join) for path in expand([given])]
    work += [(Kind.DECISIONS, path) for path in paths]
    loader, rows = Loader(store, settings, paths, time.time()), {Kind.DECISIONS: Rows()}
    with progress() as bar:
        task = bar.add_task("")
        for number, (kind, path) in enumerate(work, 1):
            bar.update(task, description=f"Loading file {number} of {len(work)}", completed=0)
            rows[kind] = rows.get(kind, Rows()) + loader.load(path, kind, partial(_show, bar, task))
    decisions = rows.pop(Kind.DECISIONS)
    if ALREADY_LOADED in decisions.rejected:
        messages.print(
            "Some rows were loaded before. To count them for a new attribute, use --fill."
        )
    for name in sorted(loader.overlapping):
        messages.print(
            text(f"'{name}' had decisions at these times already, and these were added.")
        )
    return {"rows": decisions} | ({"joined_rows": {k.value: rows[k] for k in rows}} if rows else {})


def _show(bar: Any, task: Any, done: int, total: int) -> None:
    bar.update(task, completed=done, total=total)
