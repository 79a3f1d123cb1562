"""`fairmon audit` and `fairmon agreement`."""

import csv
import shlex
import sys
from contextlib import closing
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from monitor.cli.options import (
    CONFIG,
    FileFlags,
    FormatOption,
    FromOption,
    HtmlOption,
    JoinOption,
    ModelOption,
    OutputFormat,
    QueryOption,
    SourcesArgument,
    ToOption,
    locations,
    model_named_after,
    refuse_overwriting,
    with_file_flags,
)
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.auditing.investigation import Findings
    from monitor.auditing.question import Choices, Question
    from monitor.auditing.row_sample import Files
    from monitor.auditing.sample import Gathered
    from monitor.config.durations import Period
    from monitor.config.model import Model
    from monitor.config.settings import Settings
    from monitor.export.document import Document

app = typer.Typer()

Texts = list[str] | None
"""An option that may be repeated."""


class Finding(StrEnum):
    """What `--fail-on` can name."""

    BELOW_FLOOR = "below_floor"
    ADVERSE_GAP = "adverse_gap"
    INCONCLUSIVE = "inconclusive"
    TOO_FEW = "too_few"
    UNDEFINED = "undefined"
    CHANGED = "changed"
    MEASURE_GAP = "measure_gap"
    WORSE = "worse"


def _option(text: str, metavar: str | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=text, metavar=metavar)
    return option


@app.command()
@with_file_flags
def audit(
    files: SourcesArgument = None,
    config: Annotated[Path | None, CONFIG] = None,
    group: Annotated[Texts, _option("A column of groups. Several are also intersected.")] = None,
    outcome: Annotated[str | None, _option("The column of decisions, or of scores.")] = None,
    favorable: Annotated[Texts, _option("A value that is good for the person.")] = None,
    unfavorable: Annotated[
        Texts, _option("A value that is bad for them. Any others are then left out.")
    ] = None,
    missing: Annotated[Texts, _option("A value that means 'not recorded'.")] = None,
    order: Annotated[Texts, _option("Instead: every outcome, worst first.", "no,refer,yes")] = None,
    threshold: Annotated[float | None, _option("Instead: the score that is favourable.")] = None,
    favorable_if: Annotated[
        Literal["at_least", "at_most"] | None, _option("The threshold's good side.")
    ] = None,
    measure: Annotated[Texts, _option("A number that people receive, such as a price.")] = None,
    better: Annotated[
        Texts, _option("Which way that is good for the person.", "lower|higher")
    ] = None,
    reference: Annotated[
        Texts, _option("A group to divide by, or highest (the default) or largest.")
    ] = None,
    bins: Annotated[Texts, _option("Cut a number into groups.", "age=25,62")] = None,
    count: Annotated[str | None, _option("The column that says how many a row stands for.")] = None,
    favorable_count: Annotated[str | None, _option("In a table of totals: the favourable.")] = None,
    unfavorable_count: Annotated[str | None, _option("In a table of totals: the others.")] = None,
    strata: Annotated[Texts, _option("A column that may legitimately explain a gap.")] = None,
    control: Annotated[Texts, _option("A column to hold equal, by regression.")] = None,
    categorical: Annotated[
        Texts, _option("A control or stratum whose numbers are only codes.")
    ] = None,
    numeric: Annotated[
        Texts, _option("A column whose numbers are all amounts, however odd they look.")
    ] = None,
    latest_per: Annotated[
        str | None, _option("The column that names the person. Only their latest row counts.")
    ] = None,
    versions: Annotated[
        tuple[str, str] | None, _option("Two versions to compare, while both ran.", "OLD NEW")
    ] = None,
    version_field: Annotated[
        str | None, _option("Their column. Default: the one with 'version' in its name.")
    ] = None,
    score: Annotated[str | None, _option("The column of scores, for DI at each threshold.")] = None,
    truth: Annotated[str | None, _option("The column of true outcomes.")] = None,
    merited: Annotated[Texts, _option("Its value that merited a favourable decision.")] = None,
    features: Annotated[
        Texts, _option("A column to compare. Default: all, in small files.")
    ] = None,
    time: Annotated[Texts, _option("The column of times; twice for date and time.")] = None,
    floor: Annotated[float | None, _option("Default: 0.8.")] = None,
    min_sample: Annotated[
        int | None, _option("The fewest decisions for a verdict. Default: 50.")
    ] = None,
    start: FromOption = None,
    end: ToOption = None,
    model: ModelOption = None,
    compare: Annotated[
        str | None, _option("Another file or period to set beside.", "FILE|FROM..TO")
    ] = None,
    fail_on: Annotated[
        list[Finding] | None, _option("Exit with 1 on this, or if no group can be judged.")
    ] = None,
    local_law_144: Annotated[
        bool, typer.Option("--local-law-144", help="Give the summary of NYC Local Law 144 instead.")
    ] = False,
    exclude_small: Annotated[
        bool,
        typer.Option("--exclude-small", help="Give it, with categories under 2% excluded."),
    ] = False,
    about: Annotated[
        Texts, _option("A paragraph for that summary, on the tool or the data.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    join: JoinOption = None,
    query: QueryOption = None,
    output: FormatOption = OutputFormat.TABLE,
    html: HtmlOption = None,
    card: Annotated[Path | None, _option("Write the model card to this YAML file.")] = None,
    weights: Annotated[Path | None, _option("Write reweighing weights to this CSV file.")] = None,
    time_format: Annotated[
        str | None, _option("How times are written, if ambiguous, such as %d/%m/%Y.")
    ] = None,
    timezone: Annotated[
        str | None, _option("The zone of times that have none, such as Europe/London.")
    ] = None,
    *,
    file_flags: FileFlags,
) -> None:
    """Investigate differences between groups, in files or, with -c alone, in the store."""
    from monitor.auditing.findings import failure
    from monitor.auditing.investigation import investigate
    from monitor.auditing.question import Question
    from monitor.auditing.row_sample import Files
    from monitor.config.durations import Period
    from monitor.config.load import load_settings
    from monitor.counting.inputs import parse_joins

    if Finding.CHANGED in (fail_on or ()) and not compare:
        raise InputError("--fail-on changed needs --compare")
    if Finding.WORSE in (fail_on or ()) and not versions:
        raise InputError("--fail-on worse needs --versions; for a measure, use measure_gap")
    cuts = dict(map(_cuts, bins or ()))
    question = Question.of(locals() | {"order": _steps(order or []), "bins": cuts})
    settings = load_settings(config) if config else None
    options = file_flags.options(settings.files if settings else None)
    source = Files(locations(files, query), options, parse_joins(join))
    other_period = Period.parse(compare) if compare else None
    other = source
    if compare and not other_period:
        other = replace(source, locations=locations([compare], query))
    read = [*source.locations, *other.locations, *(location for _, location in source.joins)]
    refuse_overwriting(
        {"--html": html, "--card": card, "--weights": weights},
        [config, *(location.path for location in read)],
        settings,
    )
    models = _models(settings, question, model, source)
    if compare and not any(model.outcome for model in models):
        raise InputError("--compare sets DI beside DI, which needs an outcome")
    gathered, beside = _gather(source, settings, models, Period(start, end), question), None
    if compare:
        plainly = replace(question, features=(), control=(), versions=())
        beside = _gather(other, settings, models, other_period or Period(), plainly)
    other_name = compare if other_period else beside and other.name
    findings = investigate(gathered, question, beside, other_name)
    about = (about or []) if question.is_for_local_law else None
    _write(findings, output, html, card, weights, about)
    for each_model in findings.models if fail_on else ():
        if reason := failure(each_model.findings, fail_on or ()):
            typer.echo(f"fairmon: --fail-on: {reason}", err=True)
            raise typer.Exit(1)


def _steps(order: list[str]) -> list[str]:
    """Given once, `--order` is a list with commas. Repeated, its values may hold commas."""
    return order[0].split(",") if len(order) == 1 else order


def _cuts(option: str) -> tuple[str, list[str]]:
    column, _, cuts = option.rpartition("=")
    if not column:
        raise InputError(f"--bins {option}: write the column and its cuts, like age=25,62")
    return column, cuts.split(",")


def _models(
    settings: "Settings | None", question: "Question", name: str | None, source: "Files"
) -> "tuple[Model, ...]":
    if settings is None:
        if not source.locations:
            raise InputError("name a file to audit, or a settings file with -c to audit its store")
        name = name or model_named_after(source.locations[0].name)
        return (question.model(name, source.columns),)
    if question.missing and not source.locations:
        raise InputError("--missing: the store is counted already. Add the value to the settings")
    for model in settings.chosen(name):
        stored = {measure.field for measure in model.measures}
        lacking = [field for field in question.measure if field not in stored]
        if lacking and not source.locations:
            raise InputError(
                f"--measure {lacking[0]}: the store has only those in {model.name}'s `measures`"
            )
    return tuple(question.added_to(model) for model in settings.chosen(name))


def _gather(
    source: "Files",
    settings: "Settings | None",
    models: "tuple[Model, ...]",
    period: "Period",
    choices: "Choices",
) -> "Gathered":
    from monitor.auditing.row_sample import from_rows

    if source.locations or settings is None:
        if not sys.stderr.isatty():  # nobody would see a bar, which is slow to import
            return from_rows(source, models, period, choices)
        from monitor.export.terminal import reading_progress

        with reading_progress() as progress:
            return from_rows(replace(source, progress=progress), models, period, choices)
    if choices.features or source.joins or choices.latest_per:
        raise InputError(
            "--features, --join and --latest-per need files: the store has only counts"
        )
    from monitor.auditing.column_checks import check_stored
    from monitor.auditing.store_sample import from_store
    from monitor.store.store import Store

    with closing(Store(settings.store, create=False)) as store:
        gathered = from_store(store, models, period, choices)
    for sample in gathered.samples:
        check_stored(sample, choices)
    return gathered


def _write(
    findings: "Findings",
    output: OutputFormat,
    html: Path | None,
    card: Path | None,
    weights: Path | None,
    about_local_law: list[str] | None,
) -> None:
    from monitor.export.output import emit, save
    from monitor.export.reports import audit_data

    def document() -> "Document":
        from monitor.export.reports import audit_report

        if about_local_law is None:
            return audit_report.document(findings)
        return audit_report.local_law_document(findings, about_local_law)

    if card:
        from monitor.export.reports.model_card import card as card_of

        save(card, card_of(findings))
    if weights:
        save(weights, audit_data.weights_csv(findings))
    emit(output, html, lambda: audit_data.as_json(findings), document)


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
    from monitor.export.output import emit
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
