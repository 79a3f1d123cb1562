"""The routes that people read, and their forms. Each runs on a worker thread."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from monitor.config.durations import DAY, WEEK, YEAR
from monitor.config.model import Model
from monitor.config.periods import Period, parse_moment
from monitor.counting.reasons import MEANINGS
from monitor.errors import InputError, StoreUnavailableError
from monitor.explaining.explanation import explain, unexplained
from monitor.export import links
from monitor.export.rendering.json import dumps, rfc3339
from monitor.export.reports import runbook, status
from monitor.export.reports.alerts import level_of
from monitor.incidents import actions
from monitor.incidents.impact import with_tolls
from monitor.incidents.incident import Incident
from monitor.incidents.sharing import shared_with
from monitor.incidents.stored import (
    find_alert,
    follower_of,
    incident_of,
    incidents_between,
    incidents_of,
    tickets_left,
)
from monitor.signals.plans import holds_back, plans_among
from monitor.signals.report import Alert, ModelReport
from monitor.signals.scope import Scope
from monitor.signals.table import signal_named
from monitor.signals.watching import signals_of
from monitor.store import history, record
from monitor.web import charts, model_view
from monitor.web.first_steps import first_command
from monitor.web.monitor import Monitor
from monitor.web.overview import overview_of
from monitor.web.standing import standing_of
from monitor.web.templating import html, root_of, segment

Form = Mapping[str, str]

MAX_FORM_BYTES = 64 << 10
# A page shows so many, and links to the rest.
_OVERVIEW_CHARTS = 4
_MODEL_CHARTS = 12
_GROUP_ROWS = 100
_INCIDENTS = 50
_ENDED = 10
_EDITS = 3
_FAR_AHEAD = 1000 * YEAR


class Refusal(NamedTuple):
    """A form that was refused. Its page comes back with the problem and with what was typed."""

    typed: Form
    problem: str


class Pages:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._one_at_a_time = threading.Lock()  # so that readers cannot crowd out counting

    def status(self, _: Request) -> Response:
        monitor = self._monitor
        incidents = monitor.evaluation.incidents
        return _json(status.status_of(monitor.settings, monitor.report, incidents, monitor.health))

    def release(self, request: Request) -> Response:
        report = self._reports()[self._model_in(request).name]
        return _json(status.release_json(report, request.query_params.get("version")))

    def card(self, request: Request) -> Response:
        from monitor.export.reports.audit.card import current_card  # Slow to import.

        with self._one_at_a_time:
            card = current_card(self._monitor.store, self._model_in(request), self._monitor.clock())
        if card is None:
            raise HTTPException(404, "this model has no decisions yet")
        return Response(card, media_type="text/plain")

    def runbook(self, request: Request) -> Response:
        return html(request.scope, "runbook.html", body=runbook.whole())

    def overview(self, request: Request) -> Response:
        monitor, reports = self._monitor, list(self._reports().values())
        settings, incidents = monitor.settings, monitor.evaluation.incidents
        first, is_empty, group_charts = settings.models[0], False, None
        with self._one_at_a_time:
            # Without the store, the page still says what is known, and that the store is down.
            with suppress(StoreUnavailableError):
                if not incidents and not any(report.last_decision for report in reports):
                    is_empty = not any(map(monitor.store.span, settings.models))
                if not incidents and len(reports) == 1:
                    group_charts = charts.period_view(
                        monitor, first, reports[0], (), self._now(), most_charts=_OVERVIEW_CHARTS
                    ).charts
            return self._page(
                request,
                "overview.html",
                view=overview_of(settings, reports, incidents, bool(self._problems()), is_empty),
                plans=[plan for report in reports for plan in report.plans],
                charts=group_charts,
                is_empty=is_empty,
                first_model=first,
                rejected={reason: n for reason, n in monitor.health.rejected.items() if n},
                meanings=MEANINGS,
            )

    def model(self, request: Request, refusal: Refusal | None = None) -> Response:
        monitor, model, asked = self._monitor, self._model_in(request), request.query_params
        report, shows_all = self._reports()[model.name], asked.get("groups") == "all"
        incidents = [one for one in monitor.evaluation.incidents if one.leader.model == model.name]
        most_charts = None if shows_all else _MODEL_CHARTS
        with self._one_at_a_time:
            view = charts.period_view(
                monitor, model, report, incidents, self._now(), asked.get("period"), most_charts
            )
            with monitor.store.reading() as connection:
                entries = record.entries(connection, model.name)
            changes = [entry for entry in reversed(entries) if entry.incident is None]
            ended = [
                one for one in reversed(incidents_of(monitor.store, view.alerts, {})) if one.end
            ]
            return self._page(
                request,
                "model.html",
                refusal,
                model=model,
                report=report,
                view=view,
                incidents=incidents,
                standing=standing_of(report, incidents),
                releases=status.releases_of(report),
                details=model_view.detail_tables(model, report, view.window, view.levels),
                sights=model_view.sight_table(report),
                sight_note=model_view.sight_note(report),
                signals=model_view.signal_states(report),
                periods=charts.PERIODS,
                most_rows=None if shows_all else _GROUP_ROWS,
                joins=[join for join in monitor.health.joins if join.model == model.name],
                ended=self._with_tolls(ended[:_ENDED]),
                ended_in_all=len(ended),
                changes=changes,
                recent_edits=_recent_edits(changes, self._now()),
                planning="plan" in asked,
                cancelling=asked.get("cancel"),
                plannable=signals_of(model),
                grafana=self._in_grafana(links.of_model(model.name)),
            )

    def incidents(self, request: Request) -> Response:
        monitor, asked = self._monitor, dict(request.query_params)
        period, problem = Period(), ""
        try:
            period = _days(asked.get("from"), asked.get("to"))
        except InputError as error:
            problem = str(error)
        skip = asked.get("skip", "")
        skipped = int(skip) if skip.isdecimal() and len(skip) < 10 else 0
        live = {incident.leader.id: incident for incident in monitor.evaluation.incidents}
        only = asked.get("model") or None
        with self._one_at_a_time:
            incidents = incidents_between(monitor.store, monitor.settings, only, period)
            incidents = [] if problem else incidents
            names = [model.name for model in monitor.settings.models]
            shown = self._with_tolls(incidents[::-1][skipped : skipped + _INCIDENTS])
            return self._page(
                request,
                "incidents.html",
                Refusal(asked, problem) if problem else None,
                asked=asked,
                step=_INCIDENTS,
                names=sorted({*names, *(incident.leader.model for incident in incidents)}),
                incidents=[live.get(incident.leader.id, incident) for incident in shown],
                skipped=skipped,
                total=len(incidents),
            )

    def incident(self, request: Request, refusal: Refusal | None = None) -> Response:
        monitor, now = self._monitor, self._now()
        with self._one_at_a_time:
            alert = find_alert(monitor.store, request.path_params["id"])
            report = self._reports().get(alert.model)
            live = report if alert.end is None else None
            if report and report.failure:
                explanation = unexplained(alert, now, report.failure)
            else:
                explanation = explain(monitor.settings, monitor.store, alert.id, now)
            (incident,) = with_tolls(
                monitor.store, monitor.settings, [incident_of(monitor.store, alert)], now
            )
            level = level_of(incident, alert, live.present.get(alert.id) if live else None)
            period = min(one.onset for one in incident.alerts), incident.end or now
            with monitor.store.reading() as connection:
                plans = plans_among(record.periods(connection, alert.model))
            return self._page(
                request,
                "incident.html",
                refusal,
                alert=alert,
                signal=signal_named(alert.signal),
                follower=follower_of(monitor.store, alert),
                tickets_left=tickets_left(monitor.store, incident),
                model=self._named(alert.model),
                incident=incident,
                shared=self._shared_with(incident),
                level=level,
                explanation=explanation,
                stopped=live.stopped if live else "",
                is_shadow=bool(report and _is_of_shadow(alert, report)),
                grafana=self._in_grafana(links.of_alert(alert, report, monitor.settings.windows)),
                plans=[plan for plan in plans if holds_back(plan, alert, alert.start)],
                charts=charts.alert_charts(monitor, report, alert, level, now),
                steps=runbook.steps_for(alert, period, root_of(request.scope)),
            )

    async def post_action(self, request: Request) -> Response:
        return await run_in_threadpool(self._act, request, await _read_form(request))

    async def post_plan(self, request: Request) -> Response:
        return await run_in_threadpool(self._plan, request, await _read_form(request))

    def _act(self, request: Request, form: Form) -> Response:
        monitor = self._monitor
        alert = find_alert(monitor.store, request.path_params["id"])
        incidents = [incident_of(monitor.store, alert)]
        incidents += self._shared_with(incidents[0]) if form.get("shared") else []
        reports = self._reports().values()
        present = {name: now for report in reports for name, now in report.present.items()}
        by, text, now = _author(request, form), form.get("text", ""), monitor.clock()
        try:
            action = _action_in(form)
            for one in actions.open_to(action, incidents):
                seen = present.get(one.leader.id)
                actions.act(monitor.store, monitor.settings, one, action, by, text, now, seen)
        except InputError as problem:
            return self.incident(request, Refusal(form, str(problem)))
        return self._done(request, f"incidents/{segment(alert.id)}#record")

    def _plan(self, request: Request, form: Form) -> Response:
        monitor, model = self._monitor, self._model_in(request)
        period = Period(form.get("from") or None, form.get("to") or None)
        by, text, now = _author(request, form), form.get("text", ""), monitor.clock()
        try:
            if "cancel" in form:
                actions.cancel_plan(monitor.store, model.name, form["cancel"], by, text, now)
            else:
                limits = form.get("group"), form.get("signal")
                actions.plan(monitor.store, model, period, by, text, now, *limits)
        except InputError as problem:
            return self.model(request, Refusal(form, str(problem)))
        return self._done(request, f"models/{segment(model.name)}#changes")

    def _done(self, request: Request, path: str) -> Response:
        """Evaluates at once, so that every page and metric shows what was just recorded."""
        self._monitor.evaluation.run()
        return RedirectResponse(root_of(request.scope) + path, 303)

    def _page(
        self, request: Request, template: str, refusal: Refusal | None = None, **context: object
    ) -> Response:
        settings, now = self._monitor.settings, self._now()
        needs_token = bool(settings.token or settings.tokens)
        return html(
            request.scope,
            template,
            400 if refusal else 200,
            typed=refusal.typed if refusal else {},
            problem=refusal.problem if refusal else "",
            visitor=request.user,
            problems=self._problems(),
            now=now,
            refresh=min(max(round(settings.evaluate_every), 5), 60),
            start_of=model_view.start_of,
            card_charts=self._card_charts,
            first_command=partial(
                first_command, url=str(request.base_url), needs_token=needs_token, now=now
            ),
            **context,
        )

    def _shared_with(self, incident: Incident) -> list[Incident]:
        monitor = self._monitor
        return shared_with(incident, monitor.evaluation.incidents, monitor.settings.owners)

    def _card_charts(self, incident: Incident) -> list[charts.Figure]:
        report = self._reports().get(incident.leader.model)
        return charts.card_charts(self._monitor, report, incident, self._now())

    def _in_grafana(self, link: str) -> str | None:
        url = self._monitor.settings.grafana_url
        return url and links.in_grafana(url, link)

    def _with_tolls(self, incidents: Sequence[Incident]) -> list[Incident]:
        monitor = self._monitor
        return with_tolls(monitor.store, monitor.settings, incidents, self._now(), of_all=False)

    def _problems(self) -> list[str]:
        return status.problems_of(self._monitor.report, self._monitor.health)

    def _now(self) -> float:
        """The time that the report is of."""
        report = self._monitor.report
        return report.time if report else self._monitor.clock()

    def _named(self, name: str) -> Model | None:
        return next((model for model in self._monitor.settings.models if model.name == name), None)

    def _model_in(self, request: Request) -> Model:
        name = request.path_params["name"]
        model = self._named(name)
        if model is None:
            raise HTTPException(
                404, f"no model is named '{name}'; a removed model's incidents stay listed"
            )
        return model

    def _reports(self) -> dict[str, ModelReport]:
        """By name, one for each model. One that has not been evaluated yet gets an empty report."""
        report = self._monitor.report
        known = {each.model: each for each in report.models} if report else {}
        names = (model.name for model in self._monitor.settings.models)
        return {name: known.get(name) or ModelReport(name, {}, {}, (), [], None) for name in names}


def _recent_edits(changes: Sequence[record.Entry], now: float) -> list[record.Entry]:
    """The last week's edits of the settings and deletions, which may explain the figures."""
    edits = (entry for entry in changes if history.is_edit(entry) or entry.action == "delete")
    return [entry for entry in edits if now - entry.time < WEEK][:_EDITS]


def _is_of_shadow(alert: Alert, report: ModelReport) -> bool:
    return any(one.shadow and one.new == Scope.of(alert).version for one in report.releases)


def _days(first: str | None, last: str | None) -> Period:
    """In UTC, as the pages show times, and with the last day."""
    start = parse_moment(first, "UTC") if first else 0
    end = parse_moment(last, "UTC") if last else _FAR_AHEAD
    if end < start:
        raise InputError("To is earlier than From")
    start, end = (min(max(time, 0), _FAR_AHEAD) for time in (start, end))
    return Period(rfc3339(start), rfc3339(end + DAY))


def _author(request: Request, form: Form) -> str:
    name: str | None = request.user.name
    return name or form.get("by", "")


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
