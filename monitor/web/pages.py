"""The routes that people read. Each runs on a worker thread, and imports its drawing when asked."""

import threading

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from monitor.config.model import Model
from monitor.export.rendering.json import dumps
from monitor.export.reports.status import status_of
from monitor.incidents.actions import event_of
from monitor.incidents.events import open_events
from monitor.web.monitor import Monitor


class Pages:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._one_at_a_time = threading.Lock()  # so that readers cannot crowd out counting

    def status(self, _: Request) -> Response:
        monitor = self._monitor
        status = status_of(
            monitor.settings,
            monitor.report,
            open_events(monitor.store, monitor.report) if monitor.report else (),
            monitor.health,
        )
        return Response(dumps(status), media_type="application/json")

    def overview(self, _: Request) -> Response:
        return self._status_page(None)

    def model(self, request: Request) -> Response:
        return self._status_page(self._named(request).name)

    def runbook(self, _: Request) -> Response:
        from monitor.export.reports.runbook import runbook_page

        return HTMLResponse(runbook_page())

    def incident(self, request: Request) -> Response:
        from monitor.explaining.explanation import explain
        from monitor.export.rendering.html import page
        from monitor.export.reports.explanation import document

        settings, store = self._monitor.settings, self._monitor.store
        with self._one_at_a_time:
            found = explain(settings, store, request.path_params["id"], self._monitor.clock())
            if found is None:
                raise HTTPException(404, "no incident has this id")
            return HTMLResponse(page(document(found, event_of(store, found.incident), drawn=True)))

    def card(self, request: Request) -> Response:
        from monitor.export.reports.audit.card import current_card

        with self._one_at_a_time:
            card = current_card(self._monitor.store, self._named(request), self._monitor.clock())
        if card is None:
            raise HTTPException(404, "this model has no decisions yet")
        return Response(card, media_type="text/plain")

    def _named(self, request: Request) -> Model:
        for model in self._monitor.settings.models:
            if model.name == request.path_params["name"]:
                return model
        raise HTTPException(404, "no model has this name")

    def _status_page(self, only: str | None) -> Response:
        from monitor.export.reports.status_page import status_page

        monitor = self._monitor
        with self._one_at_a_time:
            return HTMLResponse(
                status_page(
                    monitor.settings,
                    monitor.report,
                    monitor.health,
                    monitor.store,
                    monitor.curves,
                    only,
                )
            )
