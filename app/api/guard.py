"""Who may call what. Plain ASGI, so that it runs before a body is read and costs almost nothing."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tastegraph.app.api import sign_in
from tastegraph.app.api.problems import problem

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class Guard:
    """Closed by default: a path that is not public needs a key, if there is one to need."""

    def __init__(self, app: ASGIApp, api_key: str | None, admin_key: str) -> None:
        self._app = app
        self._api_key = api_key.encode() if api_key else None
        self._admin_key = admin_key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        path = route_path(scope)
        if path in PUBLIC_PATHS or path.startswith("/static/"):
            return None
        headers = dict(scope["headers"])
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if hmac.compare_digest(key, self._admin_key) or sign_in.is_valid(key, self._admin_key):
            return None
        is_client = self._api_key is not None and hmac.compare_digest(key, self._api_key)
        if path.startswith("/admin"):
            if is_client:
                return problem(403, "The API key does not open /admin. Send the admin key.")
            return problem(401, "Send the admin key as `Authorization: Bearer KEY`.", _CHALLENGE)
        if self._api_key is None:
            return _refuse_web_pages(headers)
        return None if is_client else problem(401, "Send the API key as `Authorization: Bearer KEY`.", _CHALLENGE)


def route_path(scope: Scope) -> str:
    """The path as the router matches it: without any proxy prefix."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _refuse_web_pages(headers: dict[bytes, bytes]) -> Response | None:
    """With no key to ask for, keep out the pages that the user's browser has open, DNS rebinding included."""
    host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
    if not _names_loopback(host):
        return problem(403, "Host: without TASTEGRAPH_API_KEY, only localhost and loopback addresses are served.")
    if origin is not None and origin.partition(b"://")[2] != host:
        return problem(403, "Origin: without TASTEGRAPH_API_KEY, requests from other sites are refused.")
    return None


@lru_cache(64)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
    except ValueError:
        return False
