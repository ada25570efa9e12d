"""What a worker takes on: a readable address, a body within its limit, and only so many requests at once."""

from urllib.parse import unquote_to_bytes

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tastegraph.app.api.bodies import LARGE_BYTES
from tastegraph.app.api.guard import route_path
from tastegraph.app.api.problems import RETRY, problem

MAX_BODY_BYTES, MAX_UPLOAD_BYTES = 32 * 2**20, 8 * 2**30
MAX_REQUESTS, MAX_LARGE_REQUESTS = 512, 32
_NEVER_SHED = frozenset({"/healthz", "/readyz", "/metrics"})


class Admission:
    """Large requests have a limit of their own, so that they cannot take every place.

    A request takes its place only once its body has come, or has proved large. So one that stalls before then holds
    up nobody.
    """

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
            declared, chunked = int(headers.get(b"content-length", 0)), b"transfer-encoding" in headers
            limit = MAX_UPLOAD_BYTES if route_path(scope) == "/admin/import" else MAX_BODY_BYTES
            if declared > limit:
                return await problem(413, _too_large(limit))(scope, receive, send)
            if declared or chunked:
                beginning, more = b"", True
                while more and len(beginning) <= LARGE_BYTES:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        return None
                    beginning, more = beginning + message.get("body", b""), message.get("more_body", False)
                large, receive = len(beginning) > LARGE_BYTES, replaying(beginning, more, receive)
                receive = _limited(receive, limit) if chunked else receive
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


def replaying(body: bytes, more: bool, receive: Receive) -> Receive:
    """Gives what was already received, and then the rest."""
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": more}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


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
