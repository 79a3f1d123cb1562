"""The option by which commands take files of groups, reviews and outcomes."""

from typing import Annotated

import typer

JoinFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--join",
        metavar="KIND=FILE",
        help="A file of groups, reviews or outcomes to join by id, as in outcomes=loans.csv.",
    ),
]
