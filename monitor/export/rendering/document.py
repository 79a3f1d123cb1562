"""A report before it is rendered, so that a command that prints JSON needs no templates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from markupsafe import Markup


class Document(NamedTuple):
    template: str
    """It holds the report's prose, as HTML that starts with its title."""
    context: Mapping[str, object]


@dataclass(frozen=True)
class Badge:
    text: str
    tone: str = ""

    def __html__(self) -> str:
        return Markup('<span class="badge {}">{}</span>').format(self.tone, self.text)


@cache
def software() -> str:
    return f"fairmon {version('fairmon')}"
