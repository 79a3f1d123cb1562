"""A report as a list of parts, written once and shown in a terminal or as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

from markupsafe import Markup


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: str = ""
    """`muted`, or for a callout `note`, `good`, `warn` or `bad`."""
    lead: str = ""
    """Set in bold before the text."""


@dataclass(frozen=True)
class Badge:
    text: str
    tone: str = ""


@dataclass(frozen=True)
class Link:
    text: str
    target: str


Cell = str | Badge | Link
"""Text is escaped, unless it is `Markup`."""


class Numeric(str):
    """The heading of a column of numbers, which is set to the right."""


def numeric(*headings: str) -> list[str]:
    return [Numeric(heading) for heading in headings]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    """Empty headings are not shown."""
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Charts:
    """Only pages show them."""

    figures: Sequence[tuple[str, Markup]]
    """Each with its caption."""


@dataclass(frozen=True)
class Terms:
    """What the words of the table or chart before it mean. Only pages show them."""

    meanings: Mapping[str, str]


Part = Heading | Paragraph | Table | Charts | Terms


@dataclass(frozen=True)
class Document:
    title: str
    parts: Sequence[Part]
    footer: str = (
        "Disparate Impact (DI) is a group's rate of favourable outcomes divided by the reference"
        " group's. It is a signal to investigate, not a ruling."
    )


def section(title: str, headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[Part]:
    """A table under its own heading; nothing without rows."""
    return [Heading(title, 3), Table(headings, rows)] if rows else []


def facts(values: Mapping[str, str | None]) -> Table:
    """Names beside their values, without those that are empty."""
    return Table(["", ""], [[name, value] for name, value in values.items() if value])


@cache
def software() -> str:
    return f"fairmon {version('fairmon')}"
