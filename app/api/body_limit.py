"""A limit on request bodies. Starlette's own answers in plain text, where the contract is a problem."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tastegraph.app.api.guard import route_path

MAX_BODY_BYTES = 32 * 2**20
MAX_UPLOAD_BYTES = 8 * 2**30


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self._app(scope, receive, send)
        declared, received = int(dict(scope["headers"]).get(b"content-length", 0)), 0
        limit = MAX_UPLOAD_BYTES if route_path(scope) == "/admin/import" else MAX_BODY_BYTES

        async def receive_within_limit() -> Message:
            nonlocal received
            if declared <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise HTTPException(413, f"the body is over {limit >> 20:,} MiB; send it in parts")

        await self._app(scope, receive_within_limit, send)
