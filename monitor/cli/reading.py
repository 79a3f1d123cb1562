"""What commands that read records share: their sources, and the flags for reading a file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.config.reading import FileOptions
    from monitor.sources.files import Location

SourcesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        help="Files (CSV, JSON, Parquet, Excel), folders, Hive or Delta tables, s3:// and the"
        " like, a database's URL with --query, or - for standard input."
    ),
]
QueryOption = Annotated[
    str | None, typer.Option("--query", metavar="SQL", help="The rows to read from a database.")
]


def locations(addresses: list[str] | None, query: str | None) -> "list[Location]":
    """The sources that a command's arguments name."""
    from monitor.sources.files import Location

    if query is not None and not addresses:
        raise InputError("--query needs a database's URL, such as postgresql://host/name")
    return [Location(address, query) for address in addresses or ()]


@dataclass(frozen=True, kw_only=True)
class FileFlags:
    encoding: Annotated[
        str | None, typer.Option(help="The text encoding, if not UTF-8, such as cp1252.")
    ] = None
    delimiter: Annotated[
        str | None,
        typer.Option(help="What separates cells, if not , ; | or a tab: such as `space`."),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(help="The decimal mark, where numbers like 1,234 leave it open."),
    ] = None
    header_row: Annotated[
        int | None, typer.Option(help="The row that names the columns, if it is not found.")
    ] = None
    columns: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The names, for a file without a header.")
    ] = None
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None
    short_rows: Annotated[
        Literal["reject", "pad"] | None,
        typer.Option(help="pad: rows may leave out the empty cells at their end."),
    ] = None

    def options(self, base: "FileOptions | None" = None) -> "FileOptions":
        """The settings' `files`, given as `base`, overridden by the flags that were set."""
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

    others = [each for name, each in signature(command).parameters.items() if name != "file_flags"]
    flagged.__signature__ = Signature([*others, *flags.values()])  # type: ignore[attr-defined]
    return flagged
