"""The routes that people read, and their forms. Each runs on a worker thread."""

import json
import shlex
import threading
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.reasons import MEANINGS
from monitor.errors import InputError, StoreUnavailableError
from monitor.explaining.explanation import explain, unexplained
from monitor.export.rendering.json import dumps, rfc3339
from monitor.export.reports import runbook, status
from monitor.incidents import actions
from monitor.incidents.stored import event_of, events_between, events_of, find_alert
from monitor.signals.report import ModelReport
from monitor.store import record
from monitor.web import charts, model_view
from monitor.web.monitor import Monitor
from monitor.web.overview import overview_of
from monitor.web.templating import html, root_of, segment

Form = Mapping[str, str]

MAX_FORM_BYTES = 64 << 10
_CHARTS, _ROWS, _EVENTS = 12, 100, 50
"""A page shows so many, and links to the rest."""


class Pages:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._one_at_a_time = threading.Lock()  # so that readers cannot crowd out counting

    def status(self, _: Request) -> Response:
        monitor = self._monitor
        events = monitor.evaluation.events
        return _json(status.status_of(monitor.settings, monitor.report, events, monitor.health))

    def release(self, request: Request) -> Response:
        report = self._report_of(self._model_in(request))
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
        monitor, now = self._monitor, self._now()
        settings, events = monitor.settings, monitor.evaluation.events
        found = {report.model: report for report in monitor.report.models} if monitor.report else {}
        reports = [found.get(model.name) or _unevaluated(model) for model in settings.models]
        empty, chart, group_charts = False, None, None
        with self._one_at_a_time:
            # Without the store, the page still says what is known, and that the store is down.
            with suppress(StoreUnavailableError):
                if not events and not any(report.last_decision for report in reports):
                    empty = not any(map(monitor.store.span, settings.models))
                if events:
                    alert = events[0].foremost
                    drawn = charts.alert_charts(monitor, self._readable(alert.model), alert, now)
                    chart = next(iter(drawn), None)
                elif len(reports) == 1:
                    (model,), (report,) = settings.models, reports
                    group_charts = charts.period_view(monitor, model, report, None, 4, now).charts
            return self._page(
                request,
                "overview.html",
                view=overview_of(settings, reports, events, bool(self._problems()), empty),
                chart=chart,
                charts=group_charts,
                empty=empty and self._first_steps(request, settings.models[0]),
                rejected={reason: n for reason, n in monitor.health.rejected.items() if n},
                meanings=MEANINGS,
            )

    def model(self, request: Request, typed: Form | None = None, problem: str = "") -> Response:
        monitor, model, asked = self._monitor, self._model_in(request), request.query_params
        report, everything = self._report_of(model), asked.get("groups") == "all"
        with self._one_at_a_time:
            most = None if everything else _CHARTS
            view = charts.period_view(
                monitor, model, report, asked.get("period"), most, self._now()
            )
            with monitor.store.reading() as connection:
                entries = record.entries(connection, model.name)
            past = events_of(monitor.store, view.alerts, {})
            return self._page(
                request,
                "model.html",
                typed,
                problem,
                model=model,
                report=report,
                view=view,
                standing=status.standing_of(report, view.events),
                releases=status.releases_of(report),
                details=model_view.detail_tables(model, report, view.window),
                signals=model_view.signal_states(report),
                periods=charts.PERIODS,
                most_rows=None if everything else _ROWS,
                empty=not view.has_counts and self._first_steps(request, model),
                joins=[join for join in monitor.health.joins if join.model == model.name],
                ended=[event for event in reversed(past) if event.end is not None],
                changes=[entry for entry in reversed(entries) if entry.incident is None],
                planning="plan" in asked,
            )

    def incidents(self, request: Request) -> Response:
        monitor, asked = self._monitor, dict(request.query_params)
        period = Period(asked.get("from") or None, asked.get("to") or None)
        skip = asked.get("skip", "")
        skipped = int(skip) if skip.isdecimal() and len(skip) < 10 else 0
        live = {event.leader.id: event for event in monitor.evaluation.events}
        with self._one_at_a_time:
            events = events_between(
                monitor.store, monitor.settings, asked.get("model") or None, period
            )
            names = [model.name for model in monitor.settings.models]
            shown = events[::-1][skipped : skipped + _EVENTS]
            return self._page(
                request,
                "incidents.html",
                asked=asked,
                names=sorted({*names, *(event.leader.model for event in events)}),
                events=[live.get(event.leader.id, event) for event in shown],
                skipped=skipped,
                total=len(events),
            )

    def incident(self, request: Request, typed: Form | None = None, problem: str = "") -> Response:
        monitor, now = self._monitor, self._now()
        with self._one_at_a_time:
            alert = find_alert(monitor.store, request.path_params["id"])
            model = self._named(alert.model)
            report = self._report_of(model) if model else None
            if report and report.failure:
                explanation = unexplained(alert, now, report.failure)
            else:
                explanation = explain(monitor.settings, monitor.store, alert.id, now)
            return self._page(
                request,
                "incident.html",
                typed,
                problem,
                alert=alert,
                model=model,
                event=event_of(monitor.store, alert),
                present=report.present.get(alert.id) if report and alert.end is None else None,
                explanation=explanation,
                charts=charts.alert_charts(monitor, self._readable(alert.model), alert, now),
                steps=runbook.steps_for(alert, explanation.during, root_of(request.scope)),
            )

    async def post_action(self, request: Request) -> Response:
        return await run_in_threadpool(self._act, request, await _read_form(request))

    async def post_plan(self, request: Request) -> Response:
        return await run_in_threadpool(self._plan, request, await _read_form(request))

    def _act(self, request: Request, form: Form) -> Response:
        monitor = self._monitor
        alert = find_alert(monitor.store, request.path_params["id"])
        event, model = event_of(monitor.store, alert), self._named(alert.model)
        present = self._report_of(model).present.get(event.leader.id) if model else None
        action = next(
            (name for name in actions.INCIDENT_ACTIONS if name == form.get("action")), None
        )
        try:
            if action is None:
                raise InputError(f"`action` must be one of {', '.join(actions.INCIDENT_ACTIONS)}")
            by, text, now = form.get("by", ""), form.get("text", ""), monitor.clock()
            actions.act(monitor.store, monitor.settings, event, action, by, text, now, present)
        except InputError as refusal:
            return self.incident(request, form, str(refusal))
        return self._done(request, f"incidents/{segment(alert.id)}#record")

    def _plan(self, request: Request, form: Form) -> Response:
        monitor, model = self._monitor, self._model_in(request)
        period = Period(form.get("from") or None, form.get("to") or None)
        try:
            by, text = form.get("by", ""), form.get("text", "")
            actions.plan(monitor.store, model, period, by, text, monitor.clock())
        except InputError as refusal:
            return self.model(request, form, str(refusal))
        return self._done(request, f"models/{segment(model.name)}#changes")

    def _done(self, request: Request, path: str) -> Response:
        """Evaluates at once, so that every page and metric shows what was just recorded."""
        self._monitor.evaluation.run()
        return RedirectResponse(root_of(request.scope) + path, 303)

    def _page(
        self,
        request: Request,
        template: str,
        typed: Form | None = None,
        problem: str = "",
        **context: object,
    ) -> Response:
        """`typed` is a form that was refused for `problem`. It is filled in again."""
        return html(
            request.scope,
            template,
            400 if problem else 200,
            typed=typed or {},
            problem=problem,
            problems=self._problems(),
            now=self._now(),
            refresh=min(max(round(self._monitor.settings.evaluate_every), 5), 60),
            **context,
        )

    def _first_steps(self, request: Request, model: Model) -> tuple[str, str, str, bool]:
        """The model's name, a record to post, where to, and whether that takes the token."""
        example = shlex.quote(json.dumps(_example(model, self._now())))
        return model.name, example, str(request.base_url), self._monitor.settings.token is not None

    def _problems(self) -> list[str]:
        return status.problems_of(self._monitor.report, self._monitor.health)

    def _now(self) -> float:
        """The time that the report is of."""
        report = self._monitor.report
        return report.time if report else self._monitor.clock()

    def _named(self, name: str) -> Model | None:
        return next((model for model in self._monitor.settings.models if model.name == name), None)

    def _readable(self, name: str) -> Model | None:
        """None for a model that is removed, or whose counts have made its evaluation fail."""
        model = self._named(name)
        return model if model and not self._report_of(model).failure else None

    def _model_in(self, request: Request) -> Model:
        name = request.path_params["name"]
        model = self._named(name)
        if model is None:
            raise HTTPException(
                404, f"no model is named '{name}'; a removed model's incidents stay listed"
            )
        return model

    def _report_of(self, model: Model) -> ModelReport:
        reports = self._monitor.report.models if self._monitor.report else []
        return next((each for each in reports if each.model == model.name), _unevaluated(model))


def _unevaluated(model: Model) -> ModelReport:
    return ModelReport(model.name, {}, {}, (), [], None)


def _example(model: Model, now: float) -> dict[str, object]:
    example: dict[str, object] = {field: values[0] for field, values in model.match.items()}
    example |= dict.fromkeys(model.fields.time[:1], rfc3339(now))
    example |= {
        each.field: next(iter(each.bins or each.declared), "a") for each in model.attributes
    }
    numeric = [model.fields.count, *(measure.field for measure in model.measures)]
    example |= dict.fromkeys(filter(None, numeric), 1)
    if model.outcome:
        example[model.outcome.field] = next(
            iter(model.outcome.favorable), model.outcome.threshold or 1
        )
    return example


def _json(value: object) -> Response:
    return Response(dumps(value), media_type="application/json")


async def _read_form(request: Request) -> Form:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            raise HTTPException(413, f"a form is limited to {MAX_FORM_BYTES >> 10} KiB")
    return dict(parse_qsl(body.decode(errors="replace")))
