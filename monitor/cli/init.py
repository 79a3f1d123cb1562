"""`fairmon init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import model_named_after
from monitor.cli.reading import FileFlags, QueryOption, locations, with_file_flags
from monitor.errors import InputError

app = typer.Typer()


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
    from monitor.export.rendering.output import save
    from monitor.export.rendering.terminal import reading_progress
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
