"""The flags that settle what a file leaves ambiguous, for commands that run without settings."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from monitor.config.reading import FileOptions


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class ShortRows(StrEnum):
    REJECT = "reject"
    PAD = "pad"


EncodingOption = Annotated[
    str | None, typer.Option(help="The text encoding, if not UTF-8, such as cp1252.")
]
DelimiterOption = Annotated[
    str | None, typer.Option(help="What separates cells, if not a comma, semicolon, tab or bar.")
]
DecimalOption = Annotated[
    Decimal | None, typer.Option(help="The decimal mark, where numbers like 1,234 leave it open.")
]
HeaderRowOption = Annotated[
    int | None, typer.Option(help="The row that names the columns, if it is not found.")
]
SheetOption = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
ShortRowsOption = Annotated[
    ShortRows | None, typer.Option(help="pad: rows may leave out the empty cells at their end.")
]
TimeFormatOption = Annotated[
    str | None, typer.Option(help="How times are written, if ambiguous, such as %d/%m/%Y.")
]
TimezoneOption = Annotated[
    str | None, typer.Option(help="The zone of times that have none, such as Europe/London.")
]


def file_options(base: "FileOptions | None" = None, **flags: object) -> "FileOptions":
    """`base`, the settings' `files`, with the flags that were given laid over it."""
    from monitor.config.load import validate
    from monitor.config.reading import FileOptions

    given = {name: flag for name, flag in flags.items() if flag is not None}
    return validate(FileOptions, (base.model_dump() if base else {}) | given)
