"""`fairmon audit`."""

from contextlib import ExitStack, closing
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.cli.options import (
    CONFIG,
    Format,
    FormatOption,
    FromOption,
    HtmlOption,
    JoinOption,
    ModelOption,
    ToOption,
    model_named_after,
)
from monitor.cli.reading import FileFlags, with_file_flags
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.auditing.findings import Findings
    from monitor.auditing.question import Question
    from monitor.auditing.sample import Gathered
    from monitor.auditing.sampling.inputs import Files
    from monitor.config.model import Model
    from monitor.config.periods import Period
    from monitor.config.settings import Settings

app = typer.Typer()


class Finding(StrEnum):
    BELOW_FLOOR = "below_floor"
    INCONCLUSIVE = "inconclusive"
    TOO_FEW = "too_few"
    UNDEFINED = "undefined"
    CHANGED = "changed"


def _option(text: str, metavar: str | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=text, metavar=metavar)
    return option


@app.command()
@with_file_flags
def audit(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="CSV, JSON, Parquet or Excel; or -. Default: the store."),
    ] = None,
    config: Annotated[Path | None, CONFIG] = None,
    group: Annotated[
        list[str] | None, _option("A column of groups. Several are also intersected.")
    ] = None,
    outcome: Annotated[str | None, _option("The column of decisions, or of scores.")] = None,
    favorable: Annotated[list[str] | None, _option("A value that is good for the person.")] = None,
    threshold: Annotated[float | None, _option("Instead: the score at which it is.")] = None,
    favorable_if: Annotated[
        Literal["at_least", "at_most"] | None, _option("The threshold's good side.")
    ] = None,
    reference: Annotated[
        list[str] | None, _option("A group to divide by, or highest. Default: the largest.")
    ] = None,
    bins: Annotated[list[str] | None, _option("Cut a number into groups.", "age=25,62")] = None,
    count: Annotated[str | None, _option("The column that says how many a row stands for.")] = None,
    favorable_count: Annotated[str | None, _option("In a table of totals: the favourable.")] = None,
    unfavorable_count: Annotated[str | None, _option("In a table of totals: the others.")] = None,
    strata: Annotated[
        list[str] | None, _option("A column that may legitimately explain a gap.")
    ] = None,
    score: Annotated[str | None, _option("The column of scores, for DI at each threshold.")] = None,
    truth: Annotated[str | None, _option("The column of true outcomes.")] = None,
    merited: Annotated[
        list[str] | None, _option("Its value that merited a favourable decision.")
    ] = None,
    features: Annotated[
        list[str] | None, _option("A column to compare. Default: all, in small files.")
    ] = None,
    time: Annotated[
        list[str] | None, _option("The column of times; twice for date and time.")
    ] = None,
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
    exclude_small: Annotated[
        bool,
        typer.Option(
            "--exclude-small", help="Leave categories under 2% out of Local Law 144's ratios."
        ),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    join: JoinOption = None,
    output: FormatOption = Format.TABLE,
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
    """Investigate differences between groups, in files or in the store."""
    from monitor.auditing.findings import Choices, investigate, set_beside
    from monitor.auditing.question import Question
    from monitor.auditing.sampling.inputs import Files
    from monitor.config.load import load_settings
    from monitor.config.periods import Period
    from monitor.counting.inputs import parse_joins

    if Finding.CHANGED in (fail_on or ()) and not compare:
        raise InputError("--fail-on changed needs --compare")
    question = Question(
        groups=group or (),
        outcome=outcome,
        favorable=favorable or (),
        threshold=threshold,
        favorable_if=favorable_if,
        references=reference or (),
        bins=dict(map(_cuts, bins or ())),
        count=count,
        favorable_count=favorable_count,
        unfavorable_count=unfavorable_count,
        strata=strata or (),
        score=score,
        truth=truth,
        merited=merited or (),
        time=time or (),
        time_format=time_format,
        timezone=timezone,
        floor=floor,
        min_sample=min_sample,
    )
    settings = load_settings(config) if config else None
    models = _models(settings, question, model, files or [])
    options = file_flags.options(settings.files if settings else None)
    source, period = Files(files or [], options, parse_joins(join)), Period(start, end)
    gathered = _gather(source, settings, models, period, features)
    findings = investigate(gathered, Choices(question.highest, seed, exclude_small))
    if compare:
        if other_period := Period.parse(compare):
            other = _gather(source, settings, models, other_period, [])
        else:
            source = replace(source, paths=[Path(compare)])
            other, compare = _gather(source, settings, models, Period(), []), source.name
        findings = set_beside(findings, other, compare, seed)
    _write(findings, output, html, card, weights)
    if fail_on and (reason := _failure(findings, fail_on)):
        typer.echo(f"fairmon: --fail-on: {reason}", err=True)
        raise typer.Exit(1)


def _cuts(option: str) -> tuple[str, list[str]]:
    column, _, cuts = option.rpartition("=")
    if not column:
        raise InputError(f"--bins {option}: write the column and its cuts, like age=25,62")
    return column, cuts.split(",")


def _models(
    settings: "Settings | None", question: "Question", name: str | None, files: list[Path]
) -> "tuple[Model, ...]":
    from monitor.auditing.question import Question

    if settings is None:
        if not files:
            raise InputError("name a file to audit, or a settings file with -c to audit its store")
        return (question.model(name or model_named_after(files[0])),)
    if question != Question(references=question.references if question.highest else ()):
        raise InputError(
            "with -c the settings say what to compare; only --reference highest may be added"
        )
    return settings.chosen(name)


def _gather(
    source: "Files",
    settings: "Settings | None",
    models: "tuple[Model, ...]",
    period: "Period",
    features: list[str] | None,
) -> "Gathered":
    from monitor.auditing.sampling.inputs import sample_of
    from monitor.export.rendering.terminal import reading_progress

    with ExitStack() as stack:
        if source.paths or settings is None:
            source = replace(source, progress=stack.enter_context(reading_progress()))
            return sample_of(source, models, period, features)
        if features or source.joins:
            raise InputError("--features and --join need files: the store holds only counts")
        from monitor.auditing.sampling.stored import from_store
        from monitor.store.store import Store

        store = stack.enter_context(closing(Store(settings.store, create=False)))
        return from_store(store, models, period)


def _write(
    findings: "Findings", output: Format, html: Path | None, card: Path | None, weights: Path | None
) -> None:
    from monitor.export.rendering.output import emit, save
    from monitor.export.reports.audit import data, report

    if card:
        from monitor.export.reports.audit.card import card as card_of

        save(card, card_of(findings))
    if weights:
        save(weights, data.weights_csv(findings))
    emit(
        output, html, lambda: data.as_json(findings), lambda drawn: report.document(findings, drawn)
    )


def _failure(findings: "Findings", fail_on: list[Finding]) -> str | None:
    found = {own.verdict.value for own in findings.comparisons}
    if any(own.differs for own in findings.changes):
        found.add(Finding.CHANGED)
    if hits := [own for own in fail_on if own in found]:
        return f"found {', '.join(hits)}"
    if not all(any(own.judged for own in model.comparisons) for model in findings.models):
        return "no group could be judged"
    return None
