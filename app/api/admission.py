"""What a worker takes on: a readable address, a body within its limit, and only so many requests at once."""

from urllib.parse import unquote_to_bytes

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tastegraph.app.api.guard import route_path
from tastegraph.app.api.problems import RETRY, problem

MAX_BODY_BYTES, MAX_UPLOAD_BYTES = 32 * 2**20, 8 * 2**30
MAX_REQUESTS, MAX_LARGE_REQUESTS = 512, 32
_LARGE_BYTES = 64 * 2**10
_NEVER_SHED = frozenset({"/healthz", "/readyz", "/metrics"})


class Admission:
    """Large requests have a limit of their own, so that they cannot take every place."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._requests, self._large = app, 0, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if not _is_utf8(scope["raw_path"] + b"?" + scope["query_string"]):
            return await problem(422, "The address is not UTF-8. Percent-encode ids as UTF-8.")(scope, receive, send)
        large = False
        if scope["method"] != "GET":
            headers = dict(scope["headers"])
            declared = int(headers.get(b"content-length", 0))
            limit = MAX_UPLOAD_BYTES if route_path(scope) == "/admin/import" else MAX_BODY_BYTES
            if declared > limit:
                return await problem(413, _too_large(limit))(scope, receive, send)
            if b"transfer-encoding" in headers:
                receive = _limited(receive, limit)
            large = declared > _LARGE_BYTES or b"transfer-encoding" in headers
        if large and self._large >= MAX_LARGE_REQUESTS:
            detail = f"{self._large} large requests are under way. Send fewer at once."
            return await problem(429, detail, RETRY)(scope, receive, send)
        if self._requests >= MAX_REQUESTS and route_path(scope) not in _NEVER_SHED:
            return await problem(503, "The server is overloaded. Try again shortly.", RETRY)(scope, receive, send)
        self._requests, self._large = self._requests + 1, self._large + large
        try:
            await self._app(scope, receive, send)
        finally:
            self._requests, self._large = self._requests - 1, self._large - large


def _is_utf8(address: bytes) -> bool:
    """The server would replace what is not, and so take different ids for one."""
    try:
        (unquote_to_bytes(address) if b"%" in address else address).decode()
    except UnicodeDecodeError:
        return False
    return True


def _limited(receive: Receive, limit: int) -> Receive:
    """For a body of undeclared length. Starlette's own limit answers in plain text, where the contract is a problem."""
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        if (received := received + len(message.get("body", b""))) > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return receive_within_limit


def _too_large(limit: int) -> str:
    return f"body: it is over {limit >> 20:,} MiB; send it in parts"
