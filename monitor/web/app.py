"""The routes."""

import time
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from monitor.config.joins import Kind
from monitor.errors import InputError, StoreUnavailableError
from monitor.incidents.stored import UnknownIncidentError
from monitor.sources.formats import TooLargeError
from monitor.web.guard import Guard
from monitor.web.intake import PostRoutes
from monitor.web.monitor import Monitor
from monitor.web.pages import (
    Pages,
    act,
    incident_page,
    incidents_page,
    model_page,
    overview_page,
    plan,
)
from monitor.web.scrapes import Scrapes
from monitor.web.templating import error, script

_FIRST_EVALUATION_SECONDS = 2.5
"""Records are taken without waiting longer than this for the first evaluation."""


def make_app(monitor: Monitor) -> ASGIApp:
    intake, pages = PostRoutes(monitor), Pages(monitor)

    async def healthz(request: Request) -> Response:
        if not monitor.alive:
            return error(request.scope, 503, "a thread has died")
        return JSONResponse({"status": "ok"})

    async def readyz(request: Request) -> Response:
        # A failed write does not count: only the next request could show that it has passed.
        is_readable = "evaluating" not in monitor.health.store_problems
        has_waited = time.time() - monitor.health.started > _FIRST_EVALUATION_SECONDS
        if not is_readable or not (monitor.report or has_waited):
            return error(request.scope, 503, "the store has not been read")
        return JSONResponse({"status": "ok"})

    routes = [
        *(Route(f"/v1/{route}", intake.post, methods=["POST"]) for route in (*Kind, "kserve")),
        Route("/metrics", Scrapes(monitor).get),
        Route("/healthz", healthz),
        Route("/readyz", readyz),
        Route("/", partial(pages.show, overview_page)),
        Route("/v1/status", pages.status),
        Route("/runbook", pages.runbook),
        Route("/live.js", lambda _: script()),
        Route("/v1/releases/{name:path}", pages.release),
        Route("/incidents", partial(pages.show, incidents_page)),
        Route("/incidents/{id}", partial(pages.show, incident_page)),
        Route("/incidents/{id}", partial(pages.submit, act, incident_page), methods=["POST"]),
        Route("/models/{name:path}/card.yaml", pages.card),
        Route("/models/{name:path}", partial(pages.show, model_page)),
        Route("/models/{name:path}", partial(pages.submit, plan, model_page), methods=["POST"]),
    ]
    failures = (HTTPException, InputError, StoreUnavailableError, ClientDisconnect, Exception)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _answer_failure))
    return Guard(app, lambda: monitor.settings)


async def _answer_failure(request: Request, failure: Exception) -> Response:
    scope = request.scope
    match failure:
        case HTTPException():
            return error(scope, failure.status_code, failure.detail, failure.headers)
        case UnknownIncidentError():
            return error(scope, 404, str(failure))
        case TooLargeError():
            return error(scope, 413, str(failure))
        case InputError() | ClientDisconnect():
            return error(scope, 400, str(failure))
        case StoreUnavailableError():
            message = "the store cannot be used now; try again shortly"
            return error(scope, 503, message, {"retry-after": "5"})
    return error(scope, 500, "fairmon failed; its log says where")
