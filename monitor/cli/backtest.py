"""`fairmon backtest`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, Format, FormatOption, HtmlOption, JoinOption

app = typer.Typer()


@app.command()
def backtest(
    files: Annotated[
        list[Path], typer.Argument(help="CSV, JSON, Parquet or Excel; folders; or -.")
    ],
    config: ConfigOption,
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
    output: FormatOption = Format.TABLE,
    html: HtmlOption = None,
) -> None:
    """Show the alerts that the daemon would have raised on past decisions."""
    from monitor.backtest import running
    from monitor.backtest.injection import Injection
    from monitor.backtest.replay import bucket_for
    from monitor.config.durations import parse_duration
    from monitor.config.load import load_settings
    from monitor.counting.counter import Counter
    from monitor.counting.inputs import parse_joins, read_inputs
    from monitor.counting.summing.totals import count_all
    from monitor.errors import InputError
    from monitor.export.rendering.output import emit
    from monitor.export.rendering.terminal import progress, reading_progress
    from monitor.export.reports import backtest as export

    settings, seconds = load_settings(config), parse_duration(every)
    settings.require_times()
    if not seconds:
        raise InputError("--every: give a time above zero, such as 1h")
    injections = [Injection.parse(text) for text in inject or ()]
    counter = Counter(settings.models, remember_ids=settings.remember_ids)
    with reading_progress() as read:
        batches = read_inputs(counter, files, parse_joins(join), settings.files, read)
        tally = count_all(batches, counter, bucket=bucket_for(seconds, settings.models))
    with progress() as bar:
        task = bar.add_task("Replaying", total=1)
        result = running.backtest(
            settings, tally, seconds, injections, lambda share: bar.update(task, completed=share)
        )
    emit(output, html, lambda: export.as_json(result), lambda drawn: export.document(result, drawn))
