"""`fairmon check` and `fairmon schema`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, Format, FormatOption

app = typer.Typer()


@app.command()
def check(
    config: ConfigOption,
    sample: Annotated[
        str | None, typer.Argument(help="A file of decisions, or kafka://host:port/topic.")
    ] = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Validate the settings, and show how they read a sample."""
    from monitor.config.load import load_settings
    from monitor.export.rendering.document import Document
    from monitor.export.rendering.output import emit
    from monitor.sources.kafka.client import connect

    settings = load_settings(config)
    if settings.source:
        connect(settings.source.kafka).close()  # checks its options, and asks no broker
    if sample is None:
        names = [model.name for model in settings.models]
        title = f"The settings are valid. Models: {', '.join(names)}."
        emit(
            output,
            None,
            lambda: {"models": [{"model": own} for own in names]},
            lambda _: Document(title, []),
        )
        return

    from monitor.counting.counter import Counter
    from monitor.counting.inputs import read_inputs
    from monitor.export.rendering.terminal import reading_progress
    from monitor.export.reports import check as export
    from monitor.onboarding.sample import as_configured, from_topic, topic_of
    from monitor.onboarding.trial import try_out

    topic = topic_of(sample)
    counter = Counter(settings.models, stream=topic is not None)
    if topic and settings.source:
        topic = as_configured(topic, settings.source.kafka)
    with reading_progress() as read:
        files = read_inputs(counter, [Path(sample)], [], settings.files, read)
        trial = try_out(counter, [from_topic(topic, list(counter.fields))] if topic else files)
    emit(output, None, lambda: export.as_json(trial), lambda _: export.document(trial))


@app.command()
def schema() -> None:
    """Print the settings' JSON Schema, for an editor."""
    from monitor.config.schema import settings_schema
    from monitor.export.rendering.json import dumps

    print(dumps(settings_schema()))
