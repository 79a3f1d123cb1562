"""A command's result. Only what is not JSON needs the templates, which are slow to import."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from monitor.errors import InputError
from monitor.export.rendering.json import dumps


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


def emit(
    form: str,
    html: Path | None,
    as_json: Callable[[], object],
    document: Callable[[], Document],
) -> None:
    if html:
        from monitor.export.rendering.html import page

        save(html, page(document()))
    if form == "json":
        print(dumps(as_json()))
    else:
        from monitor.export.rendering.terminal import show

        show(document())


def save(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
