"""The pages that people read, and their forms."""

import json
import shlex
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl, quote

from markupsafe import Markup, escape
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import Scope

from monitor.config.durations import DAY, MINUTE, WEEK, YEAR, Period, parse_moment
from monitor.config.model import Model
from monitor.counting.checks import MEANINGS
from monitor.counting.counts import FEWEST
from monitor.errors import InputError, StoreUnavailableError
from monitor.explaining.explanation import explain, unexplained
from monitor.export import alerts, links, numbers, status
from monitor.export.alerts import level_of
from monitor.export.document import Document, dumps, rfc3339
from monitor.export.html import environment, render
from monitor.export.reports import band_charts, explanation, runbook
from monitor.incidents import actions
from monitor.incidents.actions import LONGEST_NAME, LONGEST_TEXT
from monitor.incidents.impact import with_tolls
from monitor.incidents.incident import CLOSINGS, shared_with
from monitor.incidents.stored import (
    find_alert,
    follower_of,
    incident_of,
    incidents_between,
    incidents_of,
    tickets_left,
)
from monitor.signals.report import Alert, ModelReport
from monitor.signals.state import holds_back, plans_among
from monitor.signals.table import Topic, signal_named
from monitor.signals.watcher import signals_of
from monitor.store import history, record
from monitor.web import charts, model_view
from monitor.web.monitor import Monitor, Snapshot
from monitor.web.standings import overview_of, standing_of

segment = partial(quote, safe="")
"""A name as one part of a path."""

Form = Mapping[str, str]
Page = Callable[[Request, Snapshot], Document]
Action = Callable[[Request, Snapshot, Form, float], str]
"""It is given the time, and gives the path of the page that shows what it has recorded."""

MAX_FORM_BYTES = 64 << 10
# A page shows so many, and links to the rest.
_OVERVIEW_CHARTS = 4
_MODEL_CHARTS = 12
_GROUP_ROWS = 100
_INCIDENTS = 50
_ENDED = 10
_EDITS = 3
_FAR_AHEAD = 1000 * YEAR


def _ago(time: float | None, now: float) -> str:
    if time is None:
        return "-"
    return "just now" if now - time < MINUTE else f"{numbers.length(now - time)} ago"


def _when(time: float, now: float) -> str:
    return f"{_clock(time, now)}, {_ago(time, now)}"


def _clock(time: float, now: float) -> str:
    """As in `09:10 UTC`. The day and the year are added unless they are today's."""
    moment, today = datetime.fromtimestamp(time, UTC), datetime.fromtimestamp(now, UTC)
    year = "" if moment.year == today.year else f" {moment.year}"
    day = "" if time // DAY == now // DAY else f"{moment.day} {moment:%b}{year} "
    return f"{day}{moment:%H:%M} UTC"


def _code(text: str) -> Markup:
    """Sets what stands in backticks as code."""
    pieces = text.split("`")
    if len(pieces) % 2 == 0:
        return escape(text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(piece) if i % 2 else piece for i, piece in enumerate(pieces))


environment.filters |= {"ago": _ago, "when": _when, "clock": _clock}
environment.filters |= {"code": _code, "segment": segment}
environment.globals.update(
    alerts=alerts,
    explanations=explanation,
    key=band_charts.key,
    numbers=numbers,
    CLOSINGS=CLOSINGS,
    LONGEST_NAME=LONGEST_NAME,
    LONGEST_TEXT=LONGEST_TEXT,
    FEWEST=FEWEST,
)


def root_of(scope: Scope) -> str:
    """Links are relative, so that they work behind a proxy that serves fairmon under a path."""
    depth: int = scope["raw_path"].count(b"/") - 1
    return "../" * depth or "./"


def html(scope: Scope, template: str, status: int = 200, **context: object) -> Response:
    return HTMLResponse(str(render(template, **context, root=root_of(scope))), status)


def script() -> Response:
    return Response(str(render("live.js")), media_type="text/javascript")


def error(
    scope: Scope, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if "text/html" not in Headers(scope=scope).get("accept", ""):
        return JSONResponse({"error": message}, status, headers)
    title, told = HTTPStatus(status).phrase.capitalize(), message[:1].upper() + message[1:]
    response = html(scope, "error.html", status, title=title, message=told)
    response.headers.update(headers or {})
    return response


def first_command(shown: Snapshot, url: str, model: Model) -> str:
    """It posts a record that the model counts."""
    needs_token = shown.settings.token or shown.settings.tokens
    header = ' -H "Authorization: Bearer $FAIRMON_TOKEN"' if needs_token else ""
    record = shlex.quote(json.dumps(_example(model, shown.now)))
    return f"curl {url}v1/decisions{header} -d {record}"


def _example(model: Model, now: float) -> dict[str, object]:
    example: dict[str, object] = {field: values[0] for field, values in model.match.items()}
    if model.fields.time:
        example[model.fields.time[0]] = rfc3339(now)
    for attribute in model.attributes:
        example[attribute.field] = next(iter(attribute.bins or attribute.declared), "a")
    if model.fields.count:
        example[model.fields.count] = 1
    for measure in model.measures:
        example[measure.field] = 1
    if outcome := model.outcome:
        threshold = 1 if outcome.threshold is None else outcome.threshold
        example[outcome.field] = next(iter(outcome.favorable), threshold)
        if outcome.unfavorable_count:
            example[outcome.unfavorable_count] = 0
    return example


class Pages:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._one_at_a_time = threading.Lock()  # so that readers cannot crowd out counting

    def status(self, _: Request) -> Response:
        shown = Snapshot(self._monitor)
        return _json(status.status_of(shown.settings, shown.report, shown.incidents, shown.health))

    def release(self, request: Request) -> Response:
        shown = Snapshot(self._monitor)
        report = shown.reports[_model_in(request, shown).name]
        return _json(status.release_json(report, request.query_params.get("version")))

    def card(self, request: Request) -> Response:
        from monitor.export.reports.model_card import current_card  # Slow to import.

        model = _model_in(request, Snapshot(self._monitor))
        with self._one_at_a_time:
            card = current_card(self._monitor.store, model, self._monitor.clock())
        if card is None:
            raise HTTPException(404, "this model has no decisions yet")
        return Response(card, media_type="text/plain")

    def runbook(self, request: Request) -> Response:
        return html(request.scope, "runbook.html", body=runbook.whole())

    def show(self, page: Page, request: Request, **refusal: object) -> Response:
        """A refused form comes back with its `problem`, and with what was `typed`."""
        with self._one_at_a_time:
            shown = Snapshot(self._monitor)
            template, its_context = page(request, shown)
            context = {
                "typed": {},
                "problem": "",
                "visitor": request.user,
                "problems": status.problems_of(shown.report, shown.health),
                "now": shown.now,
                "refresh": min(max(round(shown.settings.evaluate_every), 5), 60),
                "start_of": model_view.start_of,
                "card_charts": partial(charts.card_charts, shown),
                "first_command": partial(first_command, shown, str(request.base_url)),
                **its_context,
                **refusal,
            }
            return html(request.scope, template, 400 if context["problem"] else 200, **context)

    async def submit(self, action: Action, page: Page, request: Request) -> Response:
        """Does what the page's form says."""
        form, monitor = await _read_form(request), self._monitor

        def answer() -> Response:
            try:
                path = action(request, Snapshot(monitor), form, monitor.clock())
            except InputError as problem:
                return self.show(page, request, typed=form, problem=str(problem))
            monitor.evaluation.run()  # so that every page and metric shows what was just recorded
            return RedirectResponse(root_of(request.scope) + path, 303)

        return await run_in_threadpool(answer)


def overview_page(_: Request, shown: Snapshot) -> Document:
    settings, incidents, reports = shown.settings, shown.incidents, list(shown.reports.values())
    first, is_empty, group_charts = settings.models[0], False, None
    # Without the store, the page still says what is known, and that the store is down.
    with suppress(StoreUnavailableError):
        if not incidents and not any(report.last_decision for report in reports):
            is_empty = not any(map(shown.store.span, settings.models))
        if not incidents and len(reports) == 1:
            group_charts = charts.period_view(shown, first, None, _OVERVIEW_CHARTS).charts
    is_troubled = bool(status.problems_of(shown.report, shown.health))
    context = {
        "view": overview_of(settings, reports, incidents, is_troubled, is_empty),
        "plans": [plan for report in reports for plan in report.plans],
        "charts": group_charts,
        "empty_model": first if is_empty else None,
        "rejected": {reason: n for reason, n in shown.health.rejected.items() if n},
        "meanings": MEANINGS,
    }
    return Document("overview.html", context)


def model_page(request: Request, shown: Snapshot) -> Document:
    model, asked = _model_in(request, shown), request.query_params
    report, shows_all = shown.reports[model.name], asked.get("groups") == "all"
    most_charts = None if shows_all else _MODEL_CHARTS
    view = charts.period_view(shown, model, asked.get("period"), most_charts)
    with shown.store.reading() as connection:
        entries = record.entries(connection, model.name)
    changes = [entry for entry in reversed(entries) if entry.incident is None]
    ended = [one for one in reversed(incidents_of(shown.store, view.alerts, {})) if one.end]
    context = {
        "model": model,
        "report": report,
        "view": view,
        "standing": standing_of(report, view.incidents),
        "releases": status.releases_of(report),
        "details": model_view.detail_tables(model, report, view.window, view.levels),
        "sights": model_view.sight_table(report),
        "sight_note": model_view.sight_note(report),
        "signals": model_view.signal_states(report),
        "periods": charts.PERIODS,
        "most_rows": None if shows_all else _GROUP_ROWS,
        "joins": [join for join in shown.health.joins if join.model == model.name],
        "ended": with_tolls(shown.store, shown.settings, ended[:_ENDED], shown.now, of_all=False),
        "ended_in_all": len(ended),
        "changes": changes,
        "recent_edits": _recent_edits(changes, shown.now),
        "planning": "plan" in asked,
        "cancelling": asked.get("cancel"),
        "plannable": signals_of(model),
        "grafana": links.in_grafana(shown.settings.grafana_url, links.of_model(model.name)),
    }
    return Document("model.html", context)


def incidents_page(request: Request, shown: Snapshot) -> Document:
    asked, skip = dict(request.query_params), request.query_params.get("skip", "")
    skipped = int(skip) if skip.isdecimal() and len(skip) < 10 else 0
    context = {"asked": asked, "step": _INCIDENTS, "skipped": skipped}
    try:
        period = _days(asked.get("from"), asked.get("to"))
    except InputError as error:
        context |= {"problem": str(error), "names": sorted(shown.models)}
        return Document("incidents.html", context)
    found = incidents_between(shown.store, shown.settings, asked.get("model") or None, period)
    listed = found[::-1][skipped : skipped + _INCIDENTS]
    listed = with_tolls(shown.store, shown.settings, listed, shown.now, of_all=False)
    live = {incident.leader.id: incident for incident in shown.incidents}
    context |= {
        "names": sorted({*shown.models, *(incident.leader.model for incident in found)}),
        "incidents": [live.get(incident.leader.id, incident) for incident in listed],
        "total": len(found),
    }
    return Document("incidents.html", context)


def incident_page(request: Request, shown: Snapshot) -> Document:
    settings, store, now = shown.settings, shown.store, shown.now
    alert = find_alert(store, request.path_params["id"])
    report = shown.reports.get(alert.model)
    if report and report.failure:
        explanation = unexplained(alert, now, report.failure)
    else:
        explanation = explain(settings, store, alert.id, now)
    (incident,) = with_tolls(store, settings, [incident_of(store, alert)], now)
    level = level_of(incident, alert, None if alert.end else shown.present(alert))
    period = min(one.onset for one in incident.alerts), incident.end or now
    with store.reading() as connection:
        plans = plans_among(record.periods(connection, alert.model))
    link = links.of_alert(alert, report, settings.windows)
    context = {
        "alert": alert,
        "signal": signal_named(alert.signal),
        "follower": follower_of(store, alert),
        "tickets_left": tickets_left(store, incident),
        "model": shown.models.get(alert.model),
        "incident": incident,
        "shared": shared_with(incident, shown.incidents, settings.owners),
        "level": level,
        "explanation": explanation,
        "stopped": report.stopped if report and not alert.end else "",
        "is_shadow": report and _is_of_shadow(alert, report),
        "grafana": links.in_grafana(settings.grafana_url, link),
        "plans": [plan for plan in plans if holds_back(plan, alert, alert.start)],
        "charts": charts.alert_charts(shown, alert, level),
        "steps": runbook.steps_for(alert, period, root_of(request.scope)),
    }
    return Document("incident.html", context)


def act(request: Request, shown: Snapshot, form: Form, now: float) -> str:
    settings, store = shown.settings, shown.store
    alert, action = find_alert(store, request.path_params["id"]), _action_in(form)
    incidents = [incident_of(store, alert)]
    if form.get("shared"):
        incidents += shared_with(incidents[0], shown.incidents, settings.owners)
    by, text = _who_and_why(request, form)
    for one in actions.open_to(action, incidents):
        actions.act(store, settings, one, action, by, text, now, shown.present(one.leader))
    return f"incidents/{segment(alert.id)}#record"


def plan(request: Request, shown: Snapshot, form: Form, now: float) -> str:
    model, (by, text) = _model_in(request, shown), _who_and_why(request, form)
    if "cancel" in form:
        actions.cancel_plan(shown.store, model.name, form["cancel"], by, text, now)
    else:
        period = Period(form.get("from") or None, form.get("to") or None)
        actions.plan(
            shown.store, model, period, by, text, now, form.get("group"), form.get("signal")
        )
    return f"models/{segment(model.name)}#changes"


def _model_in(request: Request, shown: Snapshot) -> Model:
    if (name := request.path_params["name"]) not in shown.models:
        problem = f"no model is named '{name}'; a removed model's incidents stay listed"
        raise HTTPException(404, problem)
    return shown.models[name]


def _recent_edits(changes: Sequence[record.Entry], now: float) -> list[record.Entry]:
    """The last week's edits of the settings and deletions, which may explain the figures."""
    edits = (entry for entry in changes if history.is_edit(entry) or entry.action == "delete")
    return [entry for entry in edits if now - entry.time < WEEK][:_EDITS]


def _is_of_shadow(alert: Alert, report: ModelReport) -> bool:
    shadows = [release.new for release in report.releases if release.shadow]
    return signal_named(alert.signal).topic is Topic.RELEASE and alert.evidence.detail in shadows


def _days(first: str | None, last: str | None) -> Period:
    """In UTC, as the pages show times, and with the last day."""
    start = parse_moment(first, "UTC") if first else 0
    end = parse_moment(last, "UTC") if last else _FAR_AHEAD
    if end < start:
        raise InputError("To is earlier than From")
    start, end = (min(max(time, 0), _FAR_AHEAD) for time in (start, end))
    return Period(rfc3339(start), rfc3339(end + DAY))


def _who_and_why(request: Request, form: Form) -> tuple[str, str]:
    return request.user.name or form.get("by", ""), form.get("text", "")


def _action_in(form: Form) -> actions.IncidentAction:
    for action in actions.INCIDENT_ACTIONS:
        if action == form.get("action"):
            return action
    raise InputError(f"`action` must be one of {', '.join(actions.INCIDENT_ACTIONS)}")


def _json(value: object) -> Response:
    return Response(dumps(value), media_type="application/json")


async def _read_form(request: Request) -> Form:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise HTTPException(413, f"a form is limited to {MAX_FORM_BYTES >> 10} KiB")
    return dict(parse_qsl(body.decode(errors="replace")))
