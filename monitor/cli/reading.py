"""The flags that settle what a file leaves ambiguous, for commands that run without settings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from monitor.config.reading import FileOptions


@dataclass(frozen=True, kw_only=True)
class FileFlags:
    encoding: Annotated[
        str | None, typer.Option(help="The text encoding, if not UTF-8, such as cp1252.")
    ] = None
    delimiter: Annotated[
        str | None,
        typer.Option(help="What separates cells, if not a comma, semicolon, tab or bar."),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(help="The decimal mark, where numbers like 1,234 leave it open."),
    ] = None
    header_row: Annotated[
        int | None, typer.Option(help="The row that names the columns, if it is not found.")
    ] = None
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None
    short_rows: Annotated[
        Literal["reject", "pad"] | None,
        typer.Option(help="pad: rows may leave out the empty cells at their end."),
    ] = None

    def options(self, base: "FileOptions | None" = None) -> "FileOptions":
        """`base`, the settings' `files`, with the flags that were given laid over it."""
        from monitor.config.load import validate
        from monitor.config.reading import FileOptions

        given = {name: flag for name, flag in vars(self).items() if flag is not None}
        return validate(FileOptions, (base.model_dump() if base else {}) | given)


def with_file_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these flags in place of its `file_flags`. Typer has no groups of options."""
    flags = signature(FileFlags).parameters

    @wraps(command)
    def flagged(**options: Any) -> None:
        given = FileFlags(**{name: options.pop(name) for name in flags})
        command(**options, file_flags=given)

    own = [each for name, each in signature(command).parameters.items() if name != "file_flags"]
    flagged.__signature__ = Signature([*own, *flags.values()])  # type: ignore[attr-defined]
    return flagged
