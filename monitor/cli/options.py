"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


CONFIG = typer.Option("--config", "-c", help="The settings file.")

ConfigOption = Annotated[Path, CONFIG]
FormatOption = Annotated[OutputFormat, typer.Option("--format", help="How to print the result.")]
HtmlOption = Annotated[Path | None, typer.Option("--html", help="Write a report to this file.")]
ModelOption = Annotated[str | None, typer.Option("--model", help="Only the model of this name.")]
ModelsOption = Annotated[
    list[str] | None, typer.Option("--model", help="Only this model. Repeat it for several.")
]
FromOption = Annotated[
    str | None, typer.Option("--from", help="The period's start, as 2026-03-01.")
]
ToOption = Annotated[str | None, typer.Option("--to", help="Its end, which is left out.")]
JoinOption = Annotated[
    list[str] | None,
    typer.Option(
        "--join",
        metavar="KIND=FILE",
        help="A file of groups, reviews or outcomes to join by id, as in outcomes=loans.csv.",
    ),
]


def model_named_after(file: Path | str) -> str:
    """The default name, where no settings give one."""
    return Path(file).name.partition(".")[0].strip("-") or "model"
