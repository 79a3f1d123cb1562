"""`fairmon incident` and `fairmon plan`."""

import time
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.context import opened, print_result
from monitor.cli.options import (
    ConfigOption,
    FormatOption,
    FromOption,
    ModelOption,
    OutputFormat,
    ToOption,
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
    from monitor.config.periods import Period
    from monitor.export.rendering.document import Document
    from monitor.export.rendering.output import emit
    from monitor.export.reports import alerts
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
    from monitor.config.periods import Period
    from monitor.export.reports import alerts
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
    from monitor.export.reports import alerts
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
    from monitor.export.reports import alerts
    from monitor.incidents import actions
    from monitor.incidents.impact import with_tolls
    from monitor.incidents.sharing import shared_with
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
