"""Each request's id, its latency and its line in the log. A route is named by its pattern, which holds no id."""

import logging
import random
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tastegraph.app.runtime import logs

_log = logging.getLogger(__name__)

_GIVEN_ID = re.compile(rb"[\w.:=+/-]{1,128}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})
_CLIENT_LEFT = 499
"""The status of a request that ended with no answer, as in nginx's logs."""
_SLOW_SECONDS, _LINES_A_SECOND = 1.0, 10


class Observer:
    """Without `log_all` it logs failures, slow requests and admins' changes, and only a few in any second."""

    def __init__(self, app: ASGIApp, *, log_all: bool) -> None:
        self._app, self._log_all, self._random = app, log_all, random.Random()
        self._second, self._lines = 0, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, id = time.perf_counter(), _CLIENT_LEFT, dict(scope["headers"]).get(b"x-request-id")
        if not (id and _GIVEN_ID.fullmatch(id)):
            id = b"%016x" % self._random.getrandbits(64)
        logs.request_id.set(id.decode())

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], (b"x-request-id", id)]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            seconds, method = time.perf_counter() - started, scope["method"]
            method, route = (
                method if method in _METHODS else "other",
                getattr(scope.get("route"), "path_format", "none"),
            )
            scope["state"]["service"].metrics.requests(method, route, status).observe(seconds)
            notable = status >= 400 or seconds > _SLOW_SECONDS or (method != "GET" and route.startswith("/admin"))
            if self._log_all or (notable and self._has_room(started)):
                fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
                fields |= {"cause": scope["state"]["cause"]} if "cause" in scope["state"] else {}
                _log.log(logging.ERROR if status >= 500 else logging.INFO, "request", extra={"fields": fields})

    def _has_room(self, now: float) -> bool:
        self._second, self._lines = int(now), self._lines + 1 if int(now) <= self._second else 1
        return self._lines <= _LINES_A_SECOND
