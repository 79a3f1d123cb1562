"""`fairmon check` and `fairmon schema`."""

from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, FormatOption, OutputFormat
from monitor.cli.reading import QueryOption, locations

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.onboarding.trial import SampleTrial

app = typer.Typer()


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
    from monitor.export.rendering.output import emit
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
    from monitor.export.rendering.terminal import reading_progress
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
    from monitor.config.schema import settings_schema
    from monitor.export.rendering.json import dumps

    print(dumps(settings_schema()))
