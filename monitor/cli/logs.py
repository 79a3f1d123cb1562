"""The commands that read a log of decisions, to propose, try or load it."""

import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import (
    ConfigOption,
    FileFlags,
    FormatOption,
    HtmlOption,
    JoinOption,
    ModelsOption,
    OutputFormat,
    QueryOption,
    SourcesArgument,
    locations,
    model_named_after,
    refuse_overwriting,
    with_file_flags,
)
from monitor.errors import InputError

app = typer.Typer()

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.onboarding.trial import SampleTrial


if TYPE_CHECKING:
    from monitor.backfill.loader import BackfillResult


_VALUES = {
    "favorable": "Favourable",
    "unfavorable": "Unfavourable",
    "missing": "Missing",
    "unexpected": "In neither list, and rejected",
}


@app.command()
@with_file_flags
def init(
    sample: Annotated[
        str, typer.Argument(help="A file, folder or URL of decisions, or kafka://host:port/topic.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write. Default: standard output."),
    ] = None,
    group: Annotated[list[str] | None, typer.Option(help="A field of groups.")] = None,
    outcome: Annotated[str | None, typer.Option(help="The field of the decision.")] = None,
    measure: Annotated[
        list[str] | None, typer.Option(help="A field with a number that people receive.")
    ] = None,
    favorable: Annotated[
        list[str] | None, typer.Option(help="A value of the outcome that is good for the person.")
    ] = None,
    wire_format: Annotated[
        str, typer.Option(help="Of a topic: json, avro, protobuf, json_schema or kserve.")
    ] = "json",
    schema_registry: Annotated[
        str | None, typer.Option(help="Its URL, for Avro or Protobuf.")
    ] = None,
    query: QueryOption = None,
    *,
    file_flags: FileFlags,
) -> None:
    """Propose settings from a sample of decisions. What you name is not guessed."""
    from monitor.export.output import save
    from monitor.export.terminal import reading_progress
    from monitor.onboarding import sample as samples
    from monitor.onboarding.guesses import Guesses
    from monitor.onboarding.proposal import propose

    if output and output.exists():
        raise InputError(f"{output} exists already; choose another name")
    options = file_flags.options()
    kafka = samples.topic_of(sample, wire_format, schema_registry)
    (source,) = locations([sample], query)
    batch = samples.from_topic(kafka) if kafka else samples.from_files(source, options)
    guesses = Guesses(batch, group or (), outcome, measure or ())
    holidays = None
    if not kafka:
        with reading_progress() as show:
            holidays = samples.holidays_in(source, guesses, options, show)
    name = model_named_after(Path("model" if sample == "-" else source.name))
    settings = propose(
        guesses, name, kafka=kafka, files=options, favorable=favorable or (), holidays=holidays
    )
    if output:
        save(output, settings)
    else:
        sys.stdout.write(settings)
    marks = settings.count("# CHOOSE")
    left = f" Left to CHOOSE: {marks}." if marks else ""
    print(f"Proposed from {batch.size:,} records.{left}", file=sys.stderr)


@app.command()
def check(
    config: ConfigOption,
    sample: Annotated[
        str | None, typer.Argument(help="A file or URL of decisions, or kafka://host:port/topic.")
    ] = None,
    query: QueryOption = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Validate the settings, say what they would start afresh, and show how they read a sample."""
    from monitor.config.load import load_settings
    from monitor.export.output import emit
    from monitor.export.reports import check as report
    from monitor.onboarding.trial import preview
    from monitor.sources.kafka import connect

    settings = load_settings(config)
    if settings.source:
        connect(settings.source.kafka).close()  # checks its options, and asks no broker
    trial = None if sample is None else _try_out(settings, sample, query)
    found = preview(settings)
    emit(output, None, lambda: report.as_json(found, trial), lambda: report.document(found, trial))


def _try_out(settings: "Settings", sample: str, query: str | None) -> "SampleTrial":
    from monitor.counting.counter import Counter
    from monitor.counting.inputs import read_inputs
    from monitor.export.terminal import reading_progress
    from monitor.onboarding.sample import as_configured, from_topic, topic_of
    from monitor.onboarding.trial import try_out

    topic = topic_of(sample)
    counter = Counter(settings.models, stream=topic is not None)
    if topic:
        if settings.source:
            topic = as_configured(topic, settings.source.kafka)
        return try_out(counter, [from_topic(topic, list(counter.fields), settings.models)])
    with reading_progress() as read:
        sources = locations([sample], query)
        return try_out(counter, read_inputs(counter, sources, [], settings.files, read))


@app.command()
def schema() -> None:
    """Print the settings' JSON Schema, for an editor."""
    from monitor.config.load import settings_schema
    from monitor.export.document import dumps

    print(dumps(settings_schema()))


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
    from monitor.backfill.loads import fill_gaps, load_sources
    from monitor.config.load import load_settings
    from monitor.counting.inputs import parse_joins
    from monitor.export.document import dumps
    from monitor.export.terminal import reading_progress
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
    from monitor.counting.checks import MEANINGS
    from monitor.export.terminal import console, text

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
    from monitor.counting.checks import ALREADY_LOADED
    from monitor.export.terminal import messages, text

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


@app.command()
def backtest(
    config: ConfigOption,
    files: SourcesArgument = None,
    query: QueryOption = None,
    every: Annotated[str, typer.Option(help="The time between evaluations.")] = "1h",
    inject: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP:FALL[@TIME]",
            help="Lower a group's favourable rate, as in race=Black:50%, and time the page."
            " Without a time, several are tried.",
        ),
    ] = None,
    join: JoinOption = None,
    output: FormatOption = OutputFormat.TABLE,
    html: HtmlOption = None,
) -> None:
    """Show the alerts that the daemon would have raised on past decisions."""
    from monitor.backtest import results
    from monitor.backtest.injection import Injection
    from monitor.config.durations import parse_duration
    from monitor.config.load import load_settings
    from monitor.counting.inputs import parse_joins
    from monitor.export.output import emit
    from monitor.export.reports.backtest import as_json, document
    from monitor.export.terminal import progress, reading_progress

    sources, joins = locations(files, query), parse_joins(join)
    if not sources:
        raise InputError("name the decisions to replay: a file, a folder or a URL")
    settings, seconds = load_settings(config), parse_duration(every)
    settings.require_times()
    if not seconds:
        raise InputError("--every: give a time above zero, such as 1h")
    injections = [Injection.parse(text) for text in inject or ()]
    read = [*sources, *(source for _, source in joins)]
    refuse_overwriting({"--html": html}, [config, *(source.path for source in read)], settings)
    with reading_progress() as show:
        log = results.read_log(settings, sources, joins, seconds, show)
    with progress() as bar:
        task = bar.add_task("Replaying", total=1)
        result = results.backtest(
            settings, log, seconds, injections, lambda share: bar.update(task, completed=share)
        )
    emit(output, html, lambda: as_json(result), lambda: document(result, config))
