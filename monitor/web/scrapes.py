"""`/metrics`. An evaluation's part is compressed once, however many scrapes ask for it."""

import re
import threading
import zlib
from collections.abc import AsyncIterator

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from monitor.export.exposition import Text
from monitor.web.monitor import Monitor

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_TAKES_GZIP = re.compile(r"\bgzip\b(?! *; *q=0(\.0*)? *(,|$))", re.IGNORECASE)
_FASTEST, _GZIP = 1, 31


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
