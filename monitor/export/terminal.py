"""Tables and progress for a terminal. Markup is off, so users' text stays text."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_PIPED_WIDTH = 200


def _console(stderr: bool) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


console = _console(stderr=False)
messages = _console(stderr=True)
"""For progress and warnings."""


def text(value: object, style: str = "") -> Text:
    """Without control characters, which a terminal would obey. None is a dash."""
    shown = "-" if value is None else str(value)
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in shown), style)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> Table:
    """A heading that starts with `>` is aligned right."""
    result = Table(title=title and text(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for heading in headings:
        right = heading.startswith(">")
        result.add_column(
            text(heading.removeprefix(">")), justify="right" if right else "left", overflow="fold"
        )
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return result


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
