"""Turns a template into a response, and an error into a page or JSON, as the client wishes."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from urllib.parse import quote

from markupsafe import Markup, escape
from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import Scope

from monitor.config.durations import DAY, MINUTE
from monitor.counting.counts import FEWEST
from monitor.export.rendering import numbers
from monitor.export.rendering.html import environment, render
from monitor.export.reports import alerts, band_charts, explanation
from monitor.incidents.actions import LONGEST_NAME, LONGEST_TEXT
from monitor.incidents.incident import CLOSINGS

segment = partial(quote, safe="")
"""A name as one part of a path."""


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
