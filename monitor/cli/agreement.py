"""`fairmon agreement`."""

import csv
from pathlib import Path
from typing import Annotated, Literal

import typer

from monitor.cli.options import Format, FormatOption, HtmlOption
from monitor.cli.reading import FileFlags, with_file_flags

app = typer.Typer()


@app.command()
@with_file_flags
def agreement(
    file: Annotated[Path, typer.Argument(help="The ratings; - is standard input.")],
    subject: Annotated[
        str | None, typer.Option(help="The column that says who or what was rated.")
    ] = None,
    rater: Annotated[
        str | None, typer.Option(help="With a row for each rating: the column of raters.")
    ] = None,
    score: Annotated[
        str | None, typer.Option(help="With a row for each rating: the column of ratings.")
    ] = None,
    raters: Annotated[
        str | None,
        typer.Option(help="With a column for each rater: which, as a,b,c. Default: all."),
    ] = None,
    categories: Annotated[
        bool, typer.Option("--categories", help="Read numbers as names of categories.")
    ] = False,
    order: Annotated[
        str | None,
        typer.Option(help="The categories from lowest to highest, as a,b,c, for weighted kappa."),
    ] = None,
    missing: Annotated[
        Literal["all", "complete", "mean"],
        typer.Option(help="Use all ratings, only complete cases, or a rater's mean for a gap."),
    ] = "all",
    bootstrap: Annotated[
        int, typer.Option(metavar="DRAWS", help="Add intervals from resampling subjects.")
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    output: FormatOption = Format.TABLE,
    html: HtmlOption = None,
    *,
    file_flags: FileFlags,
) -> None:
    """Measure how well raters agree: ICC and kappa."""
    from monitor.export.rendering.output import emit
    from monitor.export.reports.agreement.report import document
    from monitor.rating.agreement import agreement as measure

    result = measure(
        file,
        subject=subject,
        rater=rater,
        score=score,
        raters=_listed(raters),
        categories=categories,
        order=_listed(order),
        missing=missing,
        bootstrap=bootstrap,
        seed=seed,
        files=file_flags.options(),
    )
    emit(output, html, lambda: result, lambda drawn: document(result, file.name, drawn))


def _listed(names: str | None) -> list[str]:
    """A name that holds a comma is written in double quotes."""
    return [name.strip() for name in next(csv.reader([names or ""], skipinitialspace=True))]
