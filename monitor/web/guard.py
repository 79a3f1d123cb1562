"""Who may ask what: holders of a token, or programs on this machine; never another site's page."""

import binascii
import hmac
import logging
import time
from base64 import b64decode
from collections.abc import Callable
from typing import NamedTuple

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.durations import MINUTE
from monitor.config.settings import Right, Settings, is_loopback
from monitor.web.pages import error

log = logging.getLogger(__name__)

_KSERVE_REFUSED = (
    "An event of KServe's logger was refused, and is lost: the logger cannot send a token and"
    " never retries. Send its events to Kafka, with `format: kserve`, or through a proxy that adds"
    " the token"
)
_OPEN = ("/healthz", "/readyz")
_ANOTHER_SITE = "pages of other sites may not call fairmon"
_OTHER_NAME = "ask for localhost or 127.0.0.1, or set `token` to use other names"
_NO_TOKEN = "send the token, as a bearer token or as a password"
_PROTECTIONS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


_RIGHTS = {"send": "send records", "read": "read", "act": "read, and write the record"}


class Visitor(NamedTuple):
    """It stands in the request's scope, under `user`."""

    name: str | None = None
    """What the record calls them. Without one, they say it themselves."""
    may_act: bool = True


class Guard:
    def __init__(self, app: ASGIApp, settings: Callable[[], Settings]) -> None:
        self._app, self._settings = app, settings
        self._next_warning = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_PROTECTIONS]
            await send(message)

        found = _admitted(scope, self._settings())
        if isinstance(found, Visitor):
            await self._app({**scope, "user": found}, receive, send_protected)
            return
        status, message = found
        if scope["path"].endswith("/v1/kserve") and message in (_NO_TOKEN, _OTHER_NAME):
            message = _KSERVE_REFUSED
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + MINUTE
                log.warning(message)
        challenge = {"www-authenticate": 'Basic realm="fairmon"'} if status == 401 else None
        await error(scope, status, message, challenge)(scope, receive, send_protected)


def _admitted(scope: Scope, settings: Settings) -> Visitor | tuple[int, str]:
    """Who asks, or else the status and the message with which they are refused."""
    headers = Headers(scope=scope)
    if _from_another_site(scope["method"], headers):
        return 403, _ANOTHER_SITE
    if not (settings.token or settings.tokens):
        # A site can point its own name at loopback, and would then be its own origin.
        is_local = is_loopback(_host_name(headers.get("host", "localhost")))
        return Visitor() if is_local else (403, _OTHER_NAME)
    sent = _credential(headers)

    def is_sent(token: SecretStr | None) -> bool:
        return token is not None and hmac.compare_digest(sent, token.get_secret_value().encode())

    if scope["path"] in _OPEN or is_sent(settings.token):
        return Visitor()
    token = next((one for one in settings.tokens if is_sent(one.token)), None)
    if token is None:
        return 401, _NO_TOKEN
    if not token.allows(_right_for(scope)):
        return 403, f"the token of {token.name} may only {_RIGHTS[token.may]}"
    # A proxy that adds its header, and does not replace it, puts it last.
    named = ["", *headers.getlist(token.name_from or "")][-1]
    name = named.encode("latin-1").decode(errors="replace").strip()
    return Visitor(name or token.name, token.allows("act"))


def _right_for(scope: Scope) -> Right:
    if scope["method"] in ("GET", "HEAD"):
        return "read"
    return "send" if scope["path"].startswith("/v1/") else "act"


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
