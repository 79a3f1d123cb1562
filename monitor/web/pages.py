"""The routes that people read. Each runs on a worker thread, and imports its drawing when asked."""

import threading

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from monitor.export.json import dumps
from monitor.export.status import status_of
from monitor.web.monitor import Monitor


class Pages:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._one_at_a_time = threading.Lock()  # so that readers cannot crowd out counting

    def status(self, _: Request) -> Response:
        monitor = self._monitor
        status = status_of(monitor.settings, monitor.report, monitor.health)
        return Response(dumps(status), media_type="application/json")

    def overview(self, _: Request) -> Response:
        return self._status_page(None)

    def model(self, request: Request) -> Response:
        name = request.path_params["name"]
        if all(model.name != name for model in self._monitor.settings.models):
            raise HTTPException(404, "no model has this name")
        return self._status_page(name)

    def runbook(self, _: Request) -> Response:
        from monitor.export.runbook import runbook_page

        return HTMLResponse(runbook_page())

    def incident(self, request: Request) -> Response:
        from monitor.export.explain import incident_page

        monitor = self._monitor
        with self._one_at_a_time:
            page = incident_page(monitor.settings, monitor.store, request.path_params["id"])
        if page is None:
            raise HTTPException(404, "no incident has this id")
        return HTMLResponse(page)

    def card(self, request: Request) -> Response:
        from monitor.export.card import current_card

        monitor, name = self._monitor, request.path_params["name"]
        with self._one_at_a_time:
            card = current_card(monitor.settings, monitor.store, name, monitor.clock())
        if card is None:
            raise HTTPException(404, "no model of this name has decisions")
        return Response(card, media_type="text/plain")

    def _status_page(self, only: str | None) -> Response:
        from monitor.export.status_page import status_page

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
