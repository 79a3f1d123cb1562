"""`fairmon rejected`."""

from contextlib import closing
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, Format, FormatOption

app = typer.Typer()


@app.command()
def rejected(
    config: ConfigOption,
    reason: Annotated[str | None, typer.Option(help="Only records rejected for this.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to list.")] = 50,
    output: FormatOption = Format.TABLE,
) -> None:
    """List the latest rejected records by position and reason, and any gaps in Kafka."""
    from monitor.config.load import load_settings
    from monitor.export.rendering.document import Document, Paragraph, Part, section
    from monitor.export.rendering.json import rfc3339
    from monitor.export.rendering.output import emit
    from monitor.store import positions, rejections
    from monitor.store.store import Store

    store = Store(load_settings(config).store, create=False)
    with closing(store), store.reading() as connection:
        records = rejections.latest(connection, limit, reason)
        gaps = positions.latest_gaps(connection, limit)
    found = {
        name: [entry._asdict() | {"time": rfc3339(entry.time)} for entry in entries]
        for name, entries in (("rejected", records), ("gaps", gaps))
    }
    parts: list[Part] = [] if records else [Paragraph("No rejected record is listed.")]
    for name, entries in found.items():
        rows = [[str(value) for value in own.values()] for own in entries]
        parts += section(name.title(), [*entries[0]] if entries else [], rows)
    emit(output, None, lambda: found, lambda _: Document("What was not counted", parts))
