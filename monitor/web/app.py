"""The HTTP server and its routes."""

import os
import re
import socket
import threading
import time
import zlib
from collections.abc import AsyncIterator
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from monitor.config.records import Kind
from monitor.errors import InputError, StoreUnavailableError
from monitor.export.metrics import Text
from monitor.incidents.stored import UnknownIncidentError
from monitor.sources.formats import TooLargeError
from monitor.web.guard import Guard
from monitor.web.intake import PostRoutes
from monitor.web.monitor import Monitor
from monitor.web.pages import (
    Pages,
    act,
    error,
    incident_page,
    incidents_page,
    model_page,
    overview_page,
    plan,
    script,
)

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_TAKES_GZIP = re.compile(r"\bgzip\b(?! *; *q=0(\.0*)? *(,|$))", re.IGNORECASE)
_FASTEST, _GZIP = 1, 31

_FIRST_EVALUATION_SECONDS = 2.5
"""Records are taken without waiting longer than this for the first evaluation."""

MAX_CONNECTIONS = 2000
_DRAIN_SECONDS = 2


class Scrapes:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._lock = monitor, threading.Lock()
        self._plain: list[Text] | None = None
        self._compressor, self._begun = zlib.compressobj(), b""

    async def get(self, request: Request) -> Response:
        evaluated, health = self._monitor.metrics(), self._monitor.health.render()
        parts, headers = [*evaluated, health], {"vary": "accept-encoding"}
        if _TAKES_GZIP.search(request.headers.get("accept-encoding", "")):
            parts = await run_in_threadpool(self._compressed, evaluated, health)
            headers["content-encoding"] = "gzip"

        async def uncopied() -> AsyncIterator[Text]:
            for part in parts:
                yield part

        headers["content-length"] = str(sum(map(len, parts)))
        return StreamingResponse(uncopied(), headers=headers, media_type=_EXPOSITION)

    def _compressed(self, evaluated: list[Text], health: Text) -> list[Text]:
        """One stream, since many clients read only the first of several."""
        with self._lock:
            if evaluated is not self._plain:
                self._plain, self._compressor = evaluated, zlib.compressobj(_FASTEST, wbits=_GZIP)
                self._begun = b"".join(map(self._compressor.compress, evaluated))
            begun, compressor = self._begun, self._compressor.copy()
        return [begun, compressor.compress(health) + compressor.flush()]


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


class Server:
    """Takes its port at once, so that a port in use is an error before anything else starts."""

    def __init__(self, app: ASGIApp, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise InputError(f"listen: {host}:{port} cannot be used: {cause}") from None
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[self._socket]], name="http", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Lets the requests in hand be answered."""
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(_DRAIN_SECONDS + 1)
        else:
            self._socket.close()
