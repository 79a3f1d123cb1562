"""The commands about incidents and their record."""

import time
from contextlib import closing
from datetime import UTC, datetime
from enum import StrEnum
from getpass import getuser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import (
    ConfigOption,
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
    opened,
    print_result,
    with_file_flags,
)
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.incidents.actions import IncidentAction

app = typer.Typer()
incident = typer.Typer(help="List incidents, and record what is done.", no_args_is_help=True)
app.add_typer(incident, name="incident")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="Its id, or the alert's link.")]
ByOption = Annotated[str, typer.Option("--by", help="Who you are. It is recorded.")]
TextOption = Annotated[str, typer.Option("--text", help="What you saw or did, and why.")]


SharedOption = Annotated[
    bool, typer.Option("--shared", help="Also in its owner's other models that have this fault.")
]


class Closing(StrEnum):
    FIXED = "fixed"
    INTENDED = "intended"
    FALSE_ALARM = "false_alarm"


@incident.command("list")
def list_incidents(
    config: ConfigOption,
    model: ModelOption = None,
    start: FromOption = None,
    end: ToOption = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """List incidents with their record, also those of models that were removed."""
    from monitor.config.load import load_settings

    show_incidents(load_settings(config), output, model=model, start=start, end=end)


def show_incidents(
    settings: "Settings",
    output: OutputFormat,
    html: Path | None = None,
    model: str | None = None,
    start: str | None = None,
    end: str | None = None,
) -> None:
    from monitor.config.durations import Period
    from monitor.export import alerts
    from monitor.export.document import Document
    from monitor.export.output import emit
    from monitor.incidents.impact import with_tolls
    from monitor.incidents.stored import incidents_between
    from monitor.store.store import Store

    with closing(Store(settings.store, create=False)) as store:
        found = incidents_between(store, settings, model, Period(start, end))
        found = with_tolls(store, settings, found, time.time(), of_all=output == "json")
    listing = Document("listing.html", {"incidents": found, "left": (), "alerts": alerts})
    emit(output, html, lambda: {"incidents": alerts.alerts_json(found)}, lambda: listing)


@incident.command("ack", help="Say that you have seen it. Reminders stop until it gets worse.")
@incident.command("note", help="Add a note to an incident's record.")
def respond(
    context: typer.Context,
    name: IdArgument,
    config: ConfigOption,
    by: ByOption,
    text: TextOption,
    shared: SharedOption = False,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    _act(config, name, "ack" if context.info_name == "ack" else "note", by, text, shared, output)


@incident.command()
def close(
    name: IdArgument,
    config: ConfigOption,
    by: ByOption,
    ending: Annotated[Closing, typer.Option("--as", help="What it turned out to be.")],
    text: TextOption,
    shared: SharedOption = False,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """End an incident. As `intended`, its new level becomes the normal at once."""
    _act(config, name, ending.value, by, text, shared, output)


@app.command()
def plan(
    config: ConfigOption,
    by: ByOption,
    reason: Annotated[str, typer.Option("--reason", help="What will change, and why.")],
    model: Annotated[str | None, typer.Option(help="The model that will change.")] = None,
    start: Annotated[str | None, typer.Option("--from", help="As 2026-03-01T09:00.")] = None,
    end: Annotated[str | None, typer.Option("--to", help="At most 31 days later.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="ATTRIBUTE=GROUP", help="Only alerts about it.")
    ] = None,
    signal: Annotated[list[str] | None, typer.Option(help="Only this signal's alerts.")] = None,
    cancel: Annotated[str | None, typer.Option(metavar="ID", help="End this plan instead.")] = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Announce a change or a closure. What it raises is recorded, and does not page."""
    from monitor.config.durations import Period
    from monitor.export import alerts
    from monitor.incidents import actions

    if cancel is not None and (start or end or group or signal):
        raise InputError("--cancel ends a whole plan now, so it takes no period, group or signal")
    if cancel is None and not model:
        raise InputError("give --model, --from and --to; or --cancel with a plan's id")
    if len(group or ()) > 1 or len(signal or ()) > 1:
        raise InputError("a plan takes one --group and one --signal: record a plan for each")
    with opened(config) as (settings, store):
        if cancel is not None:
            entry = actions.cancel_plan(store, model, cancel, by, reason, time.time())
        else:
            (chosen,), period = settings.chosen(model), Period(start, end)
            limits = (given[0] if given else None for given in (group, signal))
            entry = actions.plan(store, chosen, period, by, reason, time.time(), *limits)
    print_result(output, alerts.change_json(entry), "plan.html", entry=entry, alerts=alerts)


@app.command()
def drill(
    config: ConfigOption,
    model: Annotated[str, typer.Option(help="The model whose owner is to be paged.")],
    by: ByOption,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Send a model's owner a page that is marked as a test."""
    from monitor.export import alerts
    from monitor.incidents import actions
    from monitor.store import replicas

    with opened(config) as (settings, store):
        (chosen,) = settings.chosen(model)
        entry = actions.drill(store, chosen, by, time.time())
        with store.reading() as connection:
            told = {"owner": chosen.owner, "daemon_runs": replicas.any_running(connection)}
    print_result(output, alerts.change_json(entry) | told, "drill.html", entry=entry, **told)


def _act(
    config: Path,
    name: str,
    action: "IncidentAction",
    by: str,
    text: str,
    shared: bool,
    output: OutputFormat,
) -> None:
    from monitor.export import alerts
    from monitor.incidents import actions
    from monitor.incidents.impact import with_tolls
    from monitor.incidents.incident import shared_with
    from monitor.incidents.stored import find_alert, firing_incidents, incident_of, tickets_left

    now = time.time()
    with opened(config) as (settings, store):
        incidents = [incident_of(store, find_alert(store, name))]
        if shared:
            incidents += shared_with(incidents[0], firing_incidents(store, now), settings.owners)
        for one in actions.open_to(action, incidents):
            seen = actions.present_figures(store, settings, one, now) if action == "ack" else None
            actions.act(store, settings, one, action, by, text, now, seen)
        alert, leaders = find_alert(store, name), [one.leader.id for one in incidents]
        incidents = [incident_of(store, find_alert(store, leader)) for leader in leaders]
        incidents = with_tolls(store, settings, incidents, now)
        left = [ticket for one in incidents for ticket in tickets_left(store, one)]
    told = {"incident": alerts.incident_json(incidents[0], alert), "shared": leaders[1:]}
    print_result(output, told, "listing.html", incidents=incidents, left=left, alerts=alerts)


@app.command()
def explain(
    config: ConfigOption,
    incident: Annotated[
        str | None,
        typer.Argument(help="Its id, or the alert's link. Without one, they are listed."),
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
    html: HtmlOption = None,
) -> None:
    """Say why an alert fired."""
    from monitor.cli.options import refuse_overwriting
    from monitor.config.load import load_settings
    from monitor.explaining import explanation
    from monitor.export.output import emit
    from monitor.export.reports import explanation as export
    from monitor.incidents.impact import with_tolls
    from monitor.incidents.stored import find_alert, incident_of
    from monitor.store.store import Store

    settings = load_settings(config)
    refuse_overwriting({"--html": html}, [config], settings)
    if incident is None:
        show_incidents(settings, output, html)
        return
    with closing(Store(settings.store, create=False)) as store:
        alert = find_alert(store, incident)
        (whole,) = with_tolls(store, settings, [incident_of(store, alert)], time.time())
        found = explanation.explain(settings, store, alert.id, time.time())
    emit(
        output,
        html,
        lambda: export.as_json(found, whole),
        lambda: export.document(found, whole),
    )


@app.command()
@with_file_flags
def affected(
    name: IdArgument,
    config: ConfigOption,
    target: Annotated[Path, typer.Option("--output", "-o", help="A .csv or .parquet file.")],
    file_flags: FileFlags,
    files: SourcesArgument = None,
    query: QueryOption = None,
    join: JoinOption = None,
    start: Annotated[
        str | None, typer.Option("--from", help="When the fault began, if you know it better.")
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Write the rows of your own log that an incident may have harmed, for review."""
    import pyarrow as pa

    from monitor.cli.options import refuse_overwriting
    from monitor.counting.inputs import parse_joins
    from monitor.export import alerts
    from monitor.export.alerts import search_json
    from monitor.export.tables import in_order, write_table
    from monitor.export.terminal import reading_progress
    from monitor.incidents.affected import Search

    sources, joins = locations(files, query), parse_joins(join)
    if not sources:
        raise InputError("name the log of decisions, after the incident's id")
    inputs = [Path(one.address) for one in (*sources, *(source for _, source in joins))]
    with opened(config) as (settings, store):
        refuse_overwriting({"-o": target}, [config, *inputs], settings)
        search = Search(store, settings, name, time.time(), start)
    with reading_progress() as show:
        columns, ranked = search.read(sources, joins, file_flags.options(settings.files), show)
        schema = pa.schema(dict.fromkeys(columns, pa.string()))
        rows = write_table(target, schema, in_order(ranked, schema, target.parent), mode=0o600)
    context = {"search": search, "file": target, "listed": rows, "alerts": alerts}
    print_result(output, search_json(search, target, rows), "affected.html", **context)


baseline = typer.Typer(
    help="Show what counts as normal, or accept a new normal.", no_args_is_help=True
)
app.add_typer(baseline, name="baseline")


@baseline.command()
def show(
    config: ConfigOption, model: ModelOption = None, output: FormatOption = OutputFormat.TABLE
) -> None:
    """Show the baselines in use, and each acceptance with its reason."""
    from monitor.export.status import baselines_json

    with opened(config) as (settings, store):
        found = [baselines_json(store, each) for each in settings.chosen(model)]
    print_result(output, {"models": found}, "baselines.html", models=found)


@baseline.command()
def accept(
    config: ConfigOption,
    reason: Annotated[str, typer.Option(help="Why, and on whose word. It is recorded.")],
    by: Annotated[str, typer.Option(help="Who accepts it. Default: your login.")] = "",
    model: ModelOption = None,
    start: FromOption = None,
    end: ToOption = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Take a period as the new normal, and end the alerts that the old one raised.

    By default it starts when the firing alerts began, or else it is the latest `history`.
    Without --to, the baseline goes on growing until it is frozen.
    """
    from monitor.config.durations import Period
    from monitor.signals import closings
    from monitor.stats.arrays import defined

    with opened(config) as (settings, store):
        chosen, *others = settings.chosen(model)
        if others:
            raise InputError("say which model with --model")
        if not reason.strip():
            raise InputError("--reason: say why this is the new normal")
        first, last = map(defined, Period(start, end).bounds(chosen.timezone))
        by = by or getuser()
        closings.accept(store, settings, chosen, (first, last), by, reason, time.time())
    show(config, chosen.name, output)


@app.command()
def report(
    config: ConfigOption,
    start: FromOption = None,
    end: ToOption = None,
    model: ModelOption = None,
    owner: Annotated[
        list[str] | None, typer.Option(help="Only this owner's models, on one screen.")
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
    html: HtmlOption = None,
) -> None:
    """Write a period's monitoring record. By default it is of the last whole quarter."""
    from monitor.cli.options import refuse_overwriting
    from monitor.config.durations import Period
    from monitor.export.output import emit
    from monitor.export.reports.review import as_json, document
    from monitor.incidents.review import last_quarter, review

    period = Period(start, end) if start or end else last_quarter(datetime.now(UTC).date())
    with opened(config) as (settings, store):
        refuse_overwriting({"--html": html}, [config], settings)
        found = review(store, settings, period, time.time(), model, owner or ())
    emit(output, html, lambda: as_json(found), lambda: document(found, whole=not (html or owner)))


record = typer.Typer(help="Check that the record is as fairmon wrote it.", no_args_is_help=True)
app.add_typer(record, name="record")


@record.command()
def verify(
    config: ConfigOption,
    since: Annotated[
        str | None, typer.Option(metavar="SEAL", help="A seal from an earlier report or log.")
    ] = None,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Exit with 1 if an entry or an incident was changed or removed, and say where."""
    from monitor.export.alerts import verification_json
    from monitor.store.record import verify as verify_chain

    with opened(config) as (_, store), store.reading() as connection:
        found = verify_chain(connection, since)
    print_result(output, verification_json(found), "verification.html", found=found, since=since)
    raise typer.Exit(1 if found.problems else 0)
