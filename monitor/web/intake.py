"""The routes that take records."""

import asyncio
import gzip
import hashlib
import io
import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from monitor.errors import InputError
from monitor.sources.formats import MAX_BODY_BYTES, TooLargeError, split_body
from monitor.web.monitor import Monitor, Post

MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
"""The limit on the bodies of all the requests in hand together."""
BODY_SECONDS = 60

_TOO_LARGE = f"a request is limited to {MAX_BODY_BYTES >> 20} MiB; send several"


class PostRoutes:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._held = 0

    async def post(self, request: Request) -> Response:
        route = request.scope["path"].rpartition("/")[2]
        held: list[int] = []
        try:
            body = await self._read(request, held)
            key = _receipt_key(route, request.headers.get("idempotency-key"), body)
            if route == "kserve":
                headers = [(name.decode("latin-1"), value) for name, value in request.headers.raw]
                post = Post(route, [body], headers, key)
            else:
                post = Post(route, split_body(body), None, key)
            answer = await asyncio.wrap_future(self._monitor.submit(post))
        finally:
            self._held -= sum(held)
        return Response(answer, media_type="application/json")

    async def _read(self, request: Request, held: list[int]) -> bytes:
        """The unpacked body. What it counts towards MAX_HELD_BYTES is noted in `held`."""
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise TooLargeError(_TOO_LARGE)
        chunks, size = [], 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    size += len(chunk)
                    if size > MAX_BODY_BYTES:
                        raise TooLargeError(_TOO_LARGE)
                    held.append(self._hold(len(chunk)))
                    chunks.append(chunk)
        except TimeoutError:
            raise HTTPException(408, f"the body took over {BODY_SECONDS} seconds") from None
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding == "identity":
            return b"".join(chunks)
        if encoding != "gzip":
            raise HTTPException(415, "Content-Encoding may be gzip, or absent")
        body = _gunzip(b"".join(chunks))
        held.append(self._hold(max(len(body) - size, 0)))
        return body

    def _hold(self, size: int) -> int:
        if self._held + size > MAX_HELD_BYTES:
            raise HTTPException(429, "too much is waiting to be stored", {"retry-after": "1"})
        self._held += size
        return size


def _receipt_key(route: str, idempotency_key: str | None, body: bytes) -> str | None:
    """It covers the body, so that a key that is used again by mistake loses no records."""
    if not idempotency_key:
        return None
    digest = hashlib.sha256(f"{route} {idempotency_key}\n".encode())
    digest.update(body)
    return digest.hexdigest()


def _gunzip(packed: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(packed)) as file:
            body = file.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError("the body is not whole gzip") from None
    if len(body) > MAX_BODY_BYTES:
        raise TooLargeError(_TOO_LARGE)
    return body
