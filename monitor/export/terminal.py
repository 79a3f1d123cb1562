"""Reports and progress for a terminal."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html.parser import HTMLParser

from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from monitor.export.document import Document

_PIPED_WIDTH = 200
_STYLES = {"muted": "dim", "good": "green", "warn": "yellow", "bad": "red"}
_STYLES |= {"h1": "bold", "h2": "bold underline", "h3": "bold", "strong": "bold"}
_FOR_PAGES = "aside", "figure", "footer"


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
    from monitor.export.html import render  # slow to import, and progress needs none

    _Printer().feed(render(document.template, **document.context, drawn=False))


class _Printer(HTMLParser):
    """Prints a report's headings, paragraphs and tables."""

    def __init__(self) -> None:
        super().__init__()
        self._text, self._styles, self._hidden = Text(), [""], 0
        self._table, self._row = Table(), list[Text]()
        self._side: JustifyMethod = "left"

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        kinds = [*(dict(attrs).get("class") or "").split(), tag]
        style = next((_STYLES[kind] for kind in kinds if kind in _STYLES), "")
        self._hidden += tag in _FOR_PAGES
        if tag in ("h1", "h2", "h3", "p", "th", "td"):
            self._text, self._styles = Text("\n" * (tag in ("h2", "h3"))), [style]
            self._side = "right" if "number" in kinds else "left"
        elif tag in ("strong", "span"):
            self._styles.append(style)
        elif tag == "br":
            self._text.append("\n")
        elif tag == "table":
            self._table = Table(box=box.SIMPLE_HEAD, show_header=False, collapse_padding=True)

    def handle_data(self, data: str) -> None:
        words = re.sub("[ \n]+", " ", data)
        follows_space = self._text.plain[-1:] in " \n"
        self._text.append(text(words.lstrip() if follows_space else words, self._styles[-1]))

    def handle_endtag(self, tag: str) -> None:
        self._hidden -= tag in _FOR_PAGES
        if tag in ("strong", "span"):
            self._styles.pop()
        elif tag in ("h1", "h2", "h3", "p", "th", "td"):
            done, self._text = self._text, Text()
            done.rstrip()
            if tag == "th":
                self._table.add_column(done, justify=self._side, overflow="fold")
                self._table.show_header = True
            elif tag == "td":
                self._row.append(done)
            elif not self._hidden:
                console.print(done)
        elif tag == "tr" and self._row:
            while len(self._table.columns) < len(self._row):
                self._table.add_column(overflow="fold")
            self._table.add_row(*self._row)
            self._row = []
        elif tag == "table":
            console.print(self._table)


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
