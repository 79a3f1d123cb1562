"""Who may ask: holders of the token, or programs on this machine; never another site's page."""

import binascii
import hmac
import logging
import time
from base64 import b64decode
from collections.abc import Callable

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.durations import MINUTE
from monitor.config.settings import is_loopback
from monitor.web.templating import error

log = logging.getLogger(__name__)

_KSERVE_REFUSED = (
    "An event of KServe's logger was refused, and is lost: the logger cannot send a token and"
    " never retries. Send its events to Kafka, with `format: kserve`, or through a proxy that adds"
    " the token"
)
_OPEN = ("/healthz", "/readyz")
_ANOTHER_SITE = "pages of other sites may not call fairmon"
_PROTECTIONS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class Guard:
    def __init__(self, app: ASGIApp, token: Callable[[], SecretStr | None]) -> None:
        self._app, self._token = app, token
        self._next_warning = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_PROTECTIONS]
            await send(message)

        refusal = _refusal(scope, self._token())
        if refusal is None:
            await self._app(scope, receive, send_protected)
            return
        status, message = refusal
        if scope["path"].endswith("/v1/kserve") and message != _ANOTHER_SITE:
            message = _KSERVE_REFUSED
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + MINUTE
                log.warning(message)
        challenge = {"www-authenticate": 'Basic realm="fairmon"'} if status == 401 else None
        await error(scope, status, message, challenge)(scope, receive, send_protected)


def _refusal(scope: Scope, token: SecretStr | None) -> tuple[int, str] | None:
    """The status and the message with which the request is refused, if it is."""
    headers = Headers(scope=scope)
    if _from_another_site(scope["method"], headers):
        return 403, _ANOTHER_SITE
    if token is None:
        # A site can point its own name at loopback, and would then be its own origin.
        if not is_loopback(_host_name(headers.get("host", "localhost"))):
            return 403, "ask for localhost or 127.0.0.1, or set `token` to use other names"
        return None
    has_token = hmac.compare_digest(_credential(headers), token.get_secret_value().encode())
    if not has_token and scope["path"] not in _OPEN:
        return 401, "send the token, as a bearer token or as a password"
    return None


def _from_another_site(method: str, headers: Headers) -> bool:
    site = headers.get("sec-fetch-site")
    if site:
        followed_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not followed_link
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _host_name(host: str) -> str:
    if host.startswith("["):  # an IPv6 address
        return host[1:].partition("]")[0]
    return host.partition(":")[0].lower()


def _credential(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    if scheme.lower() != b"basic":
        return b""
    try:
        return b64decode(value).partition(b":")[2]
    except binascii.Error:
        return b""
