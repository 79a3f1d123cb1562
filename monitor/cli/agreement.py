"""`fairmon agreement`."""

import csv
import shlex
from typing import Annotated, Any, Literal

import typer

from monitor.cli.options import FormatOption, HtmlOption, OutputFormat
from monitor.cli.overwriting import refuse_overwriting
from monitor.cli.reading import FileFlags, QueryOption, locations, with_file_flags

app = typer.Typer()


@app.command()
@with_file_flags
def agreement(
    file: Annotated[
        str, typer.Argument(help="The ratings: a file, a URL, or - for standard input.")
    ],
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
    counts: Annotated[
        bool,
        typer.Option(
            "--counts", help="Each column is a category, and each cell a number of raters."
        ),
    ] = False,
    missing: Annotated[
        Literal["all", "complete", "mean"],
        typer.Option(help="Use all ratings, only complete cases, or a rater's mean for a gap."),
    ] = "all",
    bootstrap: Annotated[
        int, typer.Option(metavar="DRAWS", help="Add intervals from resampling subjects.")
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    query: QueryOption = None,
    output: FormatOption = OutputFormat.TABLE,
    html: HtmlOption = None,
    *,
    file_flags: FileFlags,
) -> None:
    """Measure how well raters agree: ICC and kappa."""
    from monitor.export.rendering.output import emit
    from monitor.export.reports.agreement import document
    from monitor.rating.agreement import agreement as measure

    [source] = locations([file], query)
    refuse_overwriting({"--html": html}, [source.path])
    options: dict[str, Any] = {
        "subject": subject,
        "rater": rater,
        "score": score,
        "raters": raters,
        "order": order,
        "missing": missing,
        "bootstrap": bootstrap,
        "seed": seed,
    }
    switches: dict[str, Any] = {"categories": categories, "counts": counts}
    keywords = options | switches
    keywords.update(raters=_listed(raters), order=_listed(order), files=file_flags.options())
    result = measure(source, **keywords)
    typed = _as_typed(options | vars(file_flags) | switches)
    emit(output, html, lambda: result, lambda: document(result, source.name, typed))


def _as_typed(options: dict[str, object]) -> str:
    """The options that are set, as someone would type them to repeat the command."""
    words = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value and (name, value) != ("missing", "all"):
            words += [flag] if value is True else [flag, str(value)]
    return shlex.join(words)


def _listed(names: str | None) -> list[str]:
    """A name that holds a comma is written in double quotes."""
    return [name.strip() for name in next(csv.reader([names or ""], skipinitialspace=True))]
