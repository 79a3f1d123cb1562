"""Tables and progress for a terminal. Markup is off, so users' text stays text."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from monitor.export.rendering import document as document_parts
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Document,
    Heading,
    Link,
    Numeric,
    Paragraph,
)

_PIPED_WIDTH = 200
_STYLES = {"muted": "dim", "good": "green", "warn": "yellow", "bad": "red"}


def _console(stderr: bool) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


console = _console(stderr=False)
messages = _console(stderr=True)
"""For progress and warnings."""


def text(value: object, style: str = "") -> Text:
    """The value without control characters, which a terminal would obey. None is a dash."""
    shown = "-" if value is None else str(value)
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in shown), style)


def show(document: Document) -> None:
    console.print(text(document.title, "bold"))
    for part in document.parts:
        match part:
            case Heading():
                style = "bold underline" if part.level < 3 else "bold"
                console.print(text(f"\n{part.text}", style))
            case Paragraph():
                lead = text(f"{part.lead} " if part.lead else "", "bold")
                console.print(Text.assemble(lead, text(part.text, _STYLES.get(part.tone, ""))))
            case document_parts.Table():
                console.print(_table(part))


def _table(part: document_parts.Table) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_header=any(part.headings), collapse_padding=True)
    for heading in part.headings:
        side: JustifyMethod = "right" if isinstance(heading, Numeric) else "left"
        table.add_column(text(heading), justify=side, overflow="fold")
    for row in part.rows:
        table.add_row(*map(_cell, row))
    return table


def _cell(cell: Cell) -> Text:
    if isinstance(cell, Badge):
        return text(cell.text, _STYLES.get(cell.tone, ""))
    return text(cell.text if isinstance(cell, Link) else cell)


def progress() -> Progress:
    """A bar on standard error that leaves nothing behind, and is silent in a pipe."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=messages,
        transient=True,
        disable=not messages.is_terminal,
    )


@contextmanager
def reading_progress() -> Iterator[Callable[[int, int], None]]:
    """Shows a bar, and gives the function that moves it: it takes the bytes read, and all."""
    with progress() as bar:
        task = bar.add_task("Reading")
        yield lambda done, total: bar.update(task, completed=done, total=total)
