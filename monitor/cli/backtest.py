"""`fairmon backtest`."""

from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, FormatOption, HtmlOption, JoinOption, OutputFormat
from monitor.cli.overwriting import refuse_overwriting
from monitor.cli.reading import QueryOption, SourcesArgument, locations
from monitor.errors import InputError

app = typer.Typer()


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
    from monitor.backtest import running
    from monitor.backtest.injection import Injection
    from monitor.config.durations import parse_duration
    from monitor.config.load import load_settings
    from monitor.counting.inputs import parse_joins
    from monitor.export.rendering.output import emit
    from monitor.export.rendering.terminal import progress, reading_progress
    from monitor.export.reports.backtest import as_json, document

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
        log = running.read_log(settings, sources, joins, seconds, show)
    with progress() as bar:
        task = bar.add_task("Replaying", total=1)
        result = running.backtest(
            settings, log, seconds, injections, lambda share: bar.update(task, completed=share)
        )
    emit(output, html, lambda: as_json(result), lambda: document(result, config))
