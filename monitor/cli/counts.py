"""The commands that show, correct and copy what the store holds."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.incidents import ByOption
from monitor.cli.options import (
    ConfigOption,
    FormatOption,
    FromOption,
    ModelOption,
    OutputFormat,
    ToOption,
    refuse_overwriting,
)
from monitor.errors import InputError

app = typer.Typer()
counts = typer.Typer(help="Export the stored counts, or correct them.", no_args_is_help=True)
app.add_typer(counts, name="counts")

ReasonOption = Annotated[str, typer.Option("--reason", help="Why. It is recorded.")]


@counts.command()
def export(
    config: ConfigOption,
    target: Annotated[Path, typer.Option("--output", "-o", help="A .csv or .parquet file.")],
    model: ModelOption = None,
    start: FromOption = None,
    end: ToOption = None,
    facet: Annotated[
        str, typer.Option(help="Divide them further: version, score, measure:FIELD and so on.")
    ] = "total",
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Write the decisions and the favourable ones, by time, model, attribute and group."""
    from monitor.config.durations import Period
    from monitor.config.load import load_settings
    from monitor.export.tables import export, facet_named
    from monitor.store.store import Store

    settings = load_settings(config)
    refuse_overwriting({"-o": target}, [config], settings)
    models = settings.chosen(model)
    chosen = facet_named(facet, models)
    with closing(Store(settings.store, create=False)) as store:
        rows = export(store, models, chosen, Period(start, end), target)
    _say(output, {"file": str(target), "rows": rows}, f"{rows:,} rows are written to {target}.")


@counts.command()
def delete(
    config: ConfigOption,
    model: Annotated[str, typer.Option("--model", help="The model's name.")],
    start: Annotated[str, typer.Option("--from", help="The period's start, as 2026-03-01.")],
    end: Annotated[str, typer.Option("--to", help="Its end, which is left out.")],
    by: ByOption,
    reason: ReasonOption,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Take a period out, so that its corrected file can be loaded."""
    from monitor.config.durations import Period
    from monitor.config.load import load_settings
    from monitor.export.document import rfc3339
    from monitor.store import ledgers
    from monitor.store.deletion import delete_period
    from monitor.store.record import Entry
    from monitor.store.store import Store

    _require_words(by, reason)
    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store:
        with store.reading() as connection:
            counted = ledgers.of_model(connection, model)
        if counted and all(one.name != model for one in settings.models):  # it is retired
            zone = counted[-1].definition["timezone"]
        else:
            zone = settings.chosen(model)[0].timezone
        first, last = Period(start, end).bounds(zone)
        entry = Entry(
            time.time(), model, by.strip(), "delete", reason.strip(), start=first, end=last
        )
        deleted = round(delete_period(store, entry))
    result = {"model": model, "from": rfc3339(first), "to": rfc3339(last), "deleted": deleted}
    has_ids = any(one.name == model and one.fields.id for one in settings.models)
    advice = " Use `backfill --fill` for a corrected file that reaches beyond the period."
    _say(
        output,
        result,
        f"{deleted:,} decisions of {model} from {result['from']} to {result['to']} are deleted."
        f" They may be loaded again.{'' if has_ids else advice}",
    )


@counts.command()
def forget_ids(
    config: ConfigOption,
    by: ByOption,
    reason: ReasonOption,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """After the secret is lost or leaked: drop the hashed ids and waiting records, keep counts."""
    from monitor.config.load import load_settings
    from monitor.store import deletion
    from monitor.store.record import Entry
    from monitor.store.store import Store

    _require_words(by, reason)
    settings = load_settings(config)
    text = f"The hashed ids and the waiting records were dropped: {reason.strip()}"
    entries = [Entry(time.time(), m.name, by.strip(), "settings", text) for m in settings.models]
    with closing(Store(settings.store, create=False)) as store:
        deletion.forget_ids(store, entries)
    _say(output, {"forgotten": True}, "The ids are forgotten. The next start takes a new secret.")


def _require_words(by: str, reason: str) -> None:
    if not (by.strip() and reason.strip()):
        raise InputError("--by and --reason go on the record, so neither may be empty")


def _say(output: OutputFormat, result: object, sentence: str) -> None:
    from monitor.export.document import dumps
    from monitor.export.terminal import console, text

    if output is OutputFormat.JSON:
        print(dumps(result))
    else:
        console.print(text(sentence))


@app.command()
def rejected(
    config: ConfigOption,
    reason: Annotated[str | None, typer.Option(help="Only records rejected for this.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 50,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """List the latest rejected records by position and reason, and any gaps in Kafka."""
    from monitor.config.load import load_settings
    from monitor.export.document import Document
    from monitor.export.output import emit
    from monitor.export.reports import rejected as report
    from monitor.store import positions, rejections
    from monitor.store.store import Store

    store = Store(load_settings(config).store, create=False)
    with closing(store), store.reading() as connection:
        records = rejections.latest(connection, limit, reason)
        gaps = positions.latest_gaps(connection, limit)
    found = report.as_json(records, gaps)
    emit(output, None, lambda: found, lambda: Document("rejected.html", {"listing": found}))


@app.command()
def backup(
    target: Annotated[Path, typer.Argument(help="The new file.")], config: ConfigOption
) -> None:
    """Copy a SQLite store, consistently, even while the daemon runs."""
    from monitor.config.load import load_settings
    from monitor.export.terminal import messages, text
    from monitor.store import fingerprints
    from monitor.store.store import Store

    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store:
        store.back_up(target)
        told = f"The store is copied to {target}."
        if fingerprints.has_secret(store):
            needs = "the settings' `secret`" if settings.secret else fingerprints.secret_path(store)
            told += f" A restore also needs {needs}, which is not in the copy: keep the two apart."
    messages.print(text(told))
