"""A command's result, in the forms that were asked for."""

from collections.abc import Callable
from pathlib import Path

from monitor.errors import InputError
from monitor.export.document import Document, dumps


def emit(
    form: str,
    html: Path | None,
    as_json: Callable[[], object],
    document: Callable[[], Document],
) -> None:
    if html:
        from monitor.export.html import page

        save(html, page(document()))
    if form == "json":
        print(dumps(as_json()))
    else:
        from monitor.export.terminal import show

        show(document())


def save(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
